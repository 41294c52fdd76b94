//! What `accept` and one problem's `status` cost on a large store, against one a hundredth its size.
//!
//! Problems, reviews and results go in through the socket. The runs would take hours that way, so
//! they are copies of a real one, written straight to the database; `check` then has to pass.

mod support;

use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Value, json};

use self::support::{Connection, Daemon};

const PROBLEMS: [usize; 2] = [100, 10_000];
const CASES: usize = 3;
/// For each problem.
const RUNS: usize = 100;
const RESULTS: usize = 5;
const SAMPLES: usize = 2_000;
const MOST_RATIO: f64 = 2.0;

/// It has no toolchain, whose files would take longer to look at than the store does.
const CONFIG: &str = r#"
[languages.sh]
extensions = ["sh"]
source = "main.sh"
requires = []
run.command = ["/bin/sh", "{program}/{source}"]
"#;

struct Store {
    client: Connection,
    daemon: Daemon,
    /// For each problem, a review and a run that match.
    pairs: Vec<(Value, String)>,
}

impl Store {
    fn start() -> Self {
        // One store's connection is idle while the other is filled.
        let daemon = Daemon::start(&format!("client_timeout = '1h'{CONFIG}"));
        Self { client: daemon.connect(), daemon, pairs: Vec::new() }
    }

    fn add_problem(&mut self, problem: usize, answer: &str) {
        let case = |case: usize| json!({"name": case.to_string(), "input": {"text": format!("{}", problem + case)}, "answer": {"text": answer}});
        self.client
            .call(&format!("PUT /v1/problems/p{problem}"), json!({"cases": (0..CASES).map(case).collect::<Vec<_>>()}));
    }

    fn accept(&mut self, result: String, review: &Value, run: &str) -> Duration {
        let (reply, time) =
            self.client.timed("POST /v1/accept", &json!({"result": result, "review": review, "run": run}));
        assert_eq!(reply["outcome"], "accepted", "{reply}");
        time
    }

    /// Everything goes in by turns, so that no problem's rows lie together. Every second problem ends up stale.
    fn fill(problems: usize) -> Self {
        let mut store = Self::start();
        (0..problems).for_each(|problem| store.add_problem(problem, "ok"));
        let request = |number: usize| {
            let source = json!({"name": "a.sh", "content": {"text": format!("echo ok # {}", number / problems)}});
            json!({"problem": format!("p{}", number % problems), "source": source})
        };
        let reviews: Vec<_> =
            (0..problems * RESULTS).map(|number| store.client.call("POST /v1/reviews", request(number))).collect();
        let mut report = store.client.call("POST /v1/runs", request(0));
        assert_eq!(report["verdict"], "AC");

        let run = |number: usize| format!("{number:032x}");
        let mut database = rusqlite::Connection::open(store.daemon.folder.path().join("state/judged.db")).unwrap();
        for turn in 0..RUNS {
            let transaction = database.transaction().unwrap();
            for number in turn * problems..(turn + 1) * problems {
                let review = &reviews[number % reviews.len()];
                (report["run"], report["problem"]) = (run(number).into(), review["problem"].clone());
                report["binding"] = review["binding"].clone();
                let sql = "INSERT INTO runs (id, finished, verdict, candidate, oracle, environment, report, uid)
                           VALUES (?1 ->> 'run', ?1 ->> '$.provenance.finished', 'AC', ?1 ->> '$.binding.candidate',
                                   ?1 ->> '$.binding.oracle', ?1 ->> '$.binding.environment', ?1, 0)";
                transaction.prepare_cached(sql).unwrap().execute([report.to_string()]).unwrap();
            }
            transaction.commit().unwrap();
        }
        for (number, review) in reviews.iter().enumerate() {
            store.accept(format!("r{number}"), &review["review"], &run(number));
        }
        (1..problems).step_by(2).for_each(|problem| store.add_problem(problem, "no"));
        let unaccepted = |problem: usize| run(problem + reviews.len() * (1 + problem % (RUNS / RESULTS - 1)));
        store.pairs = (0..problems).map(|problem| (reviews[problem]["review"].clone(), unaccepted(problem))).collect();

        let (found, time) = store.client.timed("POST /v1/check", &Value::Null);
        assert_eq!(found["faults"], json!([]));
        let size = store.daemon.folder.path().join("state/judged.db").metadata().unwrap().len() >> 20;
        println!(
            "{problems} problems, {} runs, {} results: {size} MiB, checked in {time:.1?}",
            found["runs"], found["results"]
        );
        store
    }

    /// A prime stride visits the problems in no order that the store has.
    fn problem(&self, sample: usize) -> usize {
        sample * 7_919 % self.pairs.len()
    }
}

fn status(store: &mut Store, sample: usize) -> Duration {
    let problem = store.problem(sample);
    let (reply, time) = store.client.timed(&format!("GET /v1/results?problem=p{problem}"), &Value::Null);
    assert_eq!(reply["results"][RESULTS - 1]["state"], ["valid", "stale"][problem % 2]);
    time
}

fn accept(store: &mut Store, sample: usize) -> Duration {
    let (review, run) = store.pairs[store.problem(sample) / 2 * 2].clone();
    store.accept(format!("{:08x}", sample.wrapping_mul(2_654_435_761) % (1 << 32)), &review, &run)
}

fn main() -> ExitCode {
    let (mut stores, mut within) = (PROBLEMS.map(Store::fill), true);
    println!("{:8}{:>24}{:>24}{:>8}", "", "small: median, p99", "large: median, p99", "ratio");
    // `status` goes first, while each problem still has the same number of results.
    for (name, measure) in [("status", status as fn(&mut Store, usize) -> Duration), ("accept", accept)] {
        let mut times = [Vec::new(), Vec::new()];
        for sample in 0..SAMPLES {
            for (store, times) in stores.iter_mut().zip(&mut times) {
                times.push(measure(store, sample));
            }
        }
        times.iter_mut().for_each(|times| times.sort());
        let ratio = times[1][SAMPLES / 2].div_duration_f64(times[0][SAMPLES / 2]);
        let [small, large] =
            times.map(|times| format!("{:.0?}, {:.0?}", times[SAMPLES / 2], times[SAMPLES * 99 / 100]));
        println!("{name:8}{small:>24}{large:>24}{ratio:>8.2}");
        within &= ratio <= MOST_RATIO;
    }
    if !within {
        eprintln!("a ratio is above {MOST_RATIO}");
    }
    ExitCode::from(u8::from(!within))
}
