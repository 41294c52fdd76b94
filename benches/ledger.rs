//! What `accept`, `status`, a page of runs and publishing cost on a large store, against one a hundredth its size.
//!
//! Problems, reviews and results go in through the socket. The runs would take hours that way, so
//! they are copies of a real one, written straight to the database; `check` then has to pass.

#[expect(dead_code, reason = "only the soak uses TCP")]
mod support;

use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::ToSql;
use serde_json::{Value, json};

use self::support::{Connection, Daemon};

const PROBLEMS: [usize; 2] = [100, 10_000];
const CASES: usize = 3;
/// For each problem.
const RUNS: usize = 100;
const RESULTS: usize = 5;
/// Of each problem's runs, this many go to one popular problem instead.
const POPULAR_RUNS: usize = 10;
const RUNS_OF_A_STUDENT: usize = 100;
const PAGE: usize = 50;
const SAMPLES: usize = 2_000;
const MAX_RATIO: f64 = 2.0;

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

    fn add_problem(&mut self, problem: usize, answer: &str, draft: bool) {
        let case = |case: usize| json!({"name": case.to_string(), "input": {"text": format!("{}", problem + case)}, "answer": {"text": answer}});
        self.client.call(
            &format!("PUT /v1/problems/p{problem}?draft={draft}"),
            json!({"cases": (0..CASES).map(case).collect::<Vec<_>>()}),
        );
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
        (0..problems).for_each(|problem| store.add_problem(problem, "ok", false));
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
        let cohort = "INSERT OR IGNORE INTO cohorts VALUES (NULL, ?1, 'sh', ?1 ->> '$.terms.problem', 'valid', 1)";
        let copy = [
            "INSERT INTO runs (id, finished, verdict, candidate, oracle, environment, report, submitted_by)
             VALUES (?1 ->> 'run', ?1 ->> '$.provenance.finished', 'AC', ?1 ->> '$.binding.candidate',
                     ?1 ->> '$.binding.oracle', ?1 ->> '$.binding.environment', ?1, 'uid:0')",
            "INSERT INTO run_summaries VALUES (?1 ->> 'run', ?3, ?1 ->> '$.provenance.finished', 'uid:0', 'AC',
             (SELECT id FROM cohorts WHERE record = ?2), NULL, 0,
             json_object('source', 'a', 'cause', 'exited', 'passed', 3, 'total', 3, 'labels', ?1 -> 'labels'))",
            "INSERT INTO run_labels SELECT ?1 ->> 'run', key, value, ?1 ->> '$.provenance.finished' FROM json_each(?1, '$.labels')",
        ];
        let students = problems * RUNS / RUNS_OF_A_STUDENT;
        for turn in 0..RUNS {
            let transaction = database.transaction().unwrap();
            for number in turn * problems..(turn + 1) * problems {
                let review = &reviews[if turn >= RUNS - POPULAR_RUNS { 0 } else { number % reviews.len() }];
                let (problem, binding) = (&review["problem"], &review["binding"]);
                (report["run"], report["problem"], report["binding"]) =
                    (run(number).into(), problem.clone(), binding.clone());
                report["labels"] =
                    json!({"student": ((number + turn) % students).to_string(), "contest": (turn / 10).to_string()});
                // The popular problem's runs are the oldest.
                let second = 1_700_000_000 + (number + POPULAR_RUNS * problems) % (RUNS * problems);
                report["provenance"]["finished"] =
                    format!("{:.3}", Timestamp::from_second(second.try_into().unwrap()).unwrap()).into();
                let terms = json!({"problem": problem, "version": 1, "oracle": binding["oracle"], "environment": binding["environment"]});
                let record = json!({"language": "sh", "terms": terms}).to_string();
                transaction.prepare_cached(cohort).unwrap().execute([&record]).unwrap();
                for sql in copy {
                    let mut statement = transaction.prepare_cached(sql).unwrap();
                    let values: [&dyn ToSql; 3] = [&report.to_string(), &record, &(number.cast_signed() + 2)];
                    let count = statement.parameter_count();
                    statement.execute(&values[..count]).unwrap();
                }
            }
            transaction.commit().unwrap();
        }
        for (number, review) in reviews.iter().enumerate() {
            store.accept(format!("r{number}"), &review["review"], &run(number));
        }
        (1..problems).step_by(2).for_each(|problem| store.add_problem(problem, "no", false));
        let unaccepted =
            |problem: usize| run(problem + reviews.len() * (1 + problem % ((RUNS - POPULAR_RUNS) / RESULTS - 1)));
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

fn page(store: &mut Store, query: &str) -> Duration {
    let (reply, time) = store.client.timed(&format!("GET /v1/runs?limit={PAGE}&{query}"), &Value::Null);
    assert_eq!(reply["runs"].as_array().unwrap().len(), PAGE, "{query}");
    time
}

/// Publishes a version of the popular problem that makes all of its runs stale, or valid again.
fn publish(store: &mut Store, sample: usize) -> Duration {
    store.add_problem(0, ["no", "ok"][sample % 2], true);
    let (reply, time) = store.client.timed("POST /v1/problems/p0/publish", &json!({}));
    assert_eq!(reply["published"], true);
    time
}

fn main() -> ExitCode {
    let (mut stores, mut within) = (PROBLEMS.map(Store::fill), true);
    println!("{:28}{:>24}{:>24}{:>8}", "", "small: median, p99", "large: median, p99", "ratio");
    // `status` goes first, while each problem still has the same number of results.
    type Measure = fn(&mut Store, usize) -> Duration;
    let measures: [(&str, Measure); 10] = [
        ("status", status),
        ("runs of a problem", |store, sample| page(store, &format!("problem=p{}", store.problem(sample)))),
        ("runs of the popular problem", |store, _| page(store, "problem=p0")),
        ("runs of a student", |store, sample| page(store, &format!("label=student%3D{}", store.problem(sample)))),
        ("runs of a contest", |store, sample| page(store, &format!("label=contest%3D{}", sample % 9))),
        ("stale runs", |store, _| page(store, "state=stale")),
        ("valid runs", |store, _| page(store, "state=valid")),
        ("stale runs of a problem", |store, sample| {
            page(store, &format!("state=stale&problem=p{}", store.problem(sample) | 1))
        }),
        ("accept", accept),
        ("publish", publish),
    ];
    for (name, measure) in measures {
        let mut times = [Vec::new(), Vec::new()];
        for sample in 0..SAMPLES {
            for (store, times) in stores.iter_mut().zip(&mut times) {
                times.push(measure(store, sample));
            }
        }
        times.iter_mut().for_each(|times| times.sort());
        let ratio = times[1][SAMPLES / 2].div_duration_f64(times[0][SAMPLES / 2]);
        let [small, large] =
            times.map(|times| format!("{:.2?}, {:.2?}", times[SAMPLES / 2], times[SAMPLES * 99 / 100]));
        println!("{name:28}{small:>24}{large:>24}{ratio:>8.2}");
        within &= ratio <= MAX_RATIO;
    }
    for (store, problems) in stores.iter_mut().zip(PROBLEMS) {
        let (reply, time) = store.client.timed("POST /v1/erase", &json!({"labels": {"student": "7"}}));
        println!("with {problems} problems, erasing {} runs took {time:.1?}", reply["erased"]);
    }
    if !within {
        eprintln!("a ratio is above {MAX_RATIO}");
    }
    ExitCode::from(u8::from(!within))
}
