//! Each kind of request, against go-judge, a bare start of the same program, and bubblewrap.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::baselines::{PYTHON, Runner, Workspace, source};
use crate::go_judge::GoJudge;
use crate::table::Bound::{Faster, Within};
use crate::table::{Table, by_turns, percentile};
use crate::{Bench, CASES, Judge, sum_case};

/// How many cases a request brings with it.
const SENT_CASES: usize = 100;
/// What a request to go-judge costs, as a multiple of a bare start. This stands in for a go-judge that is not there.
const GO_JUDGE_IN_C: f64 = 6.0;
const GO_JUDGE_IN_PYTHON: f64 = 1.25;
const SUM_IN_PYTHON: &str = "a, b = map(int, input().split())\nprint(a + b)\n";

/// A row's name, how many times faster than go-judge it must be, and its work.
type Row<'a> = (&'a str, f64, &'a mut dyn FnMut() -> f64);

/// The other ways to run one language's program.
struct Peers<'a> {
    workspace: &'a Workspace,
    runners: [Runner; 2],
    go_judge: Option<(GoJudge, Vec<&'a str>, Value)>,
    stand_in: f64,
    /// How many starts make one round.
    count: usize,
}

thread_local! {
    static LAST_NUMBER: Cell<usize> = const { Cell::new(1_000_000) };
}

/// Returns a number that no request has had before.
fn new_number() -> usize {
    LAST_NUMBER.replace(LAST_NUMBER.get() + 1)
}

fn median(count: usize, mut once: impl FnMut() -> f64) -> f64 {
    percentile((0..count).map(|_| once()), 50)
}

impl Judge {
    /// Returns the time of a lone execution on a new input.
    pub fn execute(&mut self, (name, text): (&str, &str), is_recorded: bool) -> f64 {
        let ((input, answer), source) = (sum_case(new_number()), json!({"name": name, "content": {"text": text}}));
        let request = json!({"source": source, "stdin": {"text": input}, "record": is_recorded});
        let (report, time) = self.client.timed("POST /v1/executions", &request);
        assert!(report["verdict"] == "AC" && report["cases"][0]["stdout"] == answer, "{report}");
        time.as_secs_f64() * 1e3
    }

    /// Returns the time per case of an unrecorded run on new cases.
    fn per_sent_case(&mut self, (name, text): (&str, &str)) -> f64 {
        let case = |number| {
            let (input, answer) = sum_case(new_number());
            json!({"name": format!("{number}"), "input": {"text": input}, "answer": {"text": answer}})
        };
        let (cases, source) =
            (Vec::from_iter((0..SENT_CASES).map(case)), json!({"name": name, "content": {"text": text}}));
        let request = json!({"problem": {"cases": cases}, "source": source, "record": false});
        let (report, time) = self.client.timed("POST /v1/runs", &request);
        assert_eq!(report["passed"], SENT_CASES, "{report}");
        time.as_secs_f64() * 1e3 / SENT_CASES as f64
    }
}

impl Peers<'_> {
    fn compare(mut self, rows: &mut [Row<'_>], table: &mut Table) {
        let (workspace, count) = (self.workspace, self.count);
        let mut of_runners = self.runners.each_ref().map(|runner| move || median(count, || runner.once(workspace, 0)));
        let mut of_go_judge = self.go_judge.as_mut().map(|(client, arguments, files)| {
            move || median(count, || client.once(arguments, files, sum_case(new_number())))
        });
        let mut works: Vec<&mut dyn FnMut() -> f64> = rows.iter_mut().map(|(.., work)| work as _).collect();
        works.extend(of_runners.iter_mut().map(|work| work as &mut dyn FnMut() -> f64));
        works.extend(of_go_judge.iter_mut().map(|work| work as &mut dyn FnMut() -> f64));
        let times = by_turns(&mut works);
        let (ours, theirs) = times.split_at(rows.len());
        let (name, go_judge) = match theirs.get(2) {
            Some(&time) => ("go-judge".to_owned(), time),
            None => (format!("{}× a bare start", self.stand_in), theirs[0] * self.stand_in),
        };
        for ((work, least, _), &time) in rows.iter().zip(ours) {
            table.ratio(&format!("{work}, against {name}"), time, go_judge, Faster(*least));
        }
        println!("| one bare start, and one under bubblewrap | | {:.3} ms, {:.3} ms | | |", theirs[0], theirs[1]);
    }
}

pub fn in_c(Bench { workspace, one_slot, two_slots, table }: &mut Bench) {
    one_slot.store_sums("sums", CASES);
    let (text, judge) = (source("SUM"), RefCell::new(one_slot));
    let sum = ("sum.c", text.as_str());
    let go_judge = GoJudge::from_env().map(|mut client| {
        let files = client.compile(&text);
        (client, vec!["a"], files)
    });
    let runners = [workspace.bare(), workspace.bubblewrap()];
    let rows: &mut [Row<'_>] = &mut [
        ("a C case of a stored problem", 3.0, &mut || judge.borrow_mut().per_case("sums", sum)),
        ("a new C case in the request, unrecorded", 2.5, &mut || median(5, || judge.borrow_mut().per_sent_case(sum))),
        ("the same at 2 slots", 2.5, &mut || median(5, || two_slots.per_sent_case(sum))),
        ("a lone C execution, unrecorded", 1.5, &mut || median(200, || judge.borrow_mut().execute(sum, false))),
        ("the same, recorded and synced", 1.0, &mut || median(200, || judge.borrow_mut().execute(sum, true))),
    ];
    Peers { workspace, runners, go_judge, stand_in: GO_JUDGE_IN_C, count: 200 }.compare(rows, table);
}

pub fn in_python(Bench { workspace, table, .. }: &mut Bench) {
    let judge = RefCell::new(Judge::with_config(1, &format!("languages.python.requires = [{PYTHON:?}]")));
    judge.borrow_mut().store_sums("sums", 200);
    workspace.write("sum.py", SUM_IN_PYTHON);
    let files = json!({"sum.py": {"content": SUM_IN_PYTHON}});
    let go_judge = GoJudge::from_env().map(|client| (client, vec![PYTHON, "sum.py"], files));
    let new_source = || judge.borrow_mut().execute(("sum.py", &format!("{SUM_IN_PYTHON}# {}\n", new_number())), false);
    let rows: &mut [Row<'_>] = &mut [
        ("a Python case of a stored problem", 4.0, &mut || {
            judge.borrow_mut().per_case("sums", ("sum.py", SUM_IN_PYTHON))
        }),
        ("a lone Python execution of a new source, unrecorded", 3.0, &mut || median(50, new_source)),
    ];
    Peers { workspace, runners: workspace.in_python(), go_judge, stand_in: GO_JUDGE_IN_PYTHON, count: 30 }
        .compare(rows, table);
}

pub fn with_numpy(Bench { workspace, table, .. }: &mut Bench) {
    let config = format!("[languages.python]\nrequires = [{PYTHON:?}]\npackages = ['numpy']");
    let (mut judge, text) = (Judge::with_config(1, &config), format!("import numpy\n{SUM_IN_PYTHON}"));
    judge.store_sums("sums", SENT_CASES);
    workspace.write("sum.py", &text);
    let [bare, _] = workspace.in_python();
    let times = by_turns(&mut [&mut || judge.per_case("sums", ("sum.py", &text)), &mut || {
        median(3, || bare.once(workspace, 0))
    }]);
    table.ratio("a Python case that imports numpy, against a bare start", times[0], times[1], Faster(4.0));
}

/// One client sends a request of about 50 MiB, which is parsed and then refused. Meanwhile another client asks for the
/// daemon's health again and again.
pub fn beside_a_large_body(Bench { table, .. }: &mut Bench) {
    let Judge { client: mut other, daemon } = Judge::start(1);
    let case =
        |number| json!({"name": format!("{number}"), "input": {"text": "1\n".repeat(1_700)}, "answer": {"text": ""}});
    let (cases, source) = (Vec::from_iter((0..10_000).map(case)), json!({"name": "a", "content": {"text": ""}}));
    let body = json!({"problem": {"cases": cases}, "source": source, "language": "none", "record": false}).to_string();
    let (mut sender, mut totals) = (daemon.connect(), Vec::new());
    let longest_wait = by_turns(&mut [&mut || {
        std::thread::scope(|scope| {
            let (sending, mut longest) =
                (scope.spawn(|| sender.send("POST /v1/runs", "", body.as_bytes())), Duration::ZERO);
            while !sending.is_finished() {
                longest = longest.max(other.timed("GET /v1/health", &Value::Null).1);
                std::thread::sleep(Duration::from_millis(1));
            }
            let (_, reply, time) = sending.join().unwrap();
            assert_eq!(reply["code"], "unknown_language", "{reply}");
            totals.push(time.as_secs_f64() * 1e3);
            longest.as_secs_f64() * 1e3
        })
    }]);
    let total = percentile(totals.into_iter().skip(1), 50);
    table.ratio("another client's longest wait, against a request of 50 MiB", longest_wait[0], total, Within(0.1));
}

/// Measures the daemon's own process, and so leaves out the launchers and the programs. A host with 64 slots has 16 runtime
/// threads. At the bounds, 50,000 cases or 10,000 requests a second keep half of them busy.
pub fn daemons_time(Bench { two_slots, table, .. }: &mut Bench) {
    two_slots.store_sums("sums", CASES);
    let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(two_slots.daemon.process.id().cast_signed())).unwrap();
    let (text, judge) = (source("SUM"), RefCell::new(two_slots));
    let micros_per = |count: usize, work: &dyn Fn(&mut Judge) -> f64| {
        let before = Duration::from(clock.now().unwrap());
        work(&mut judge.borrow_mut());
        (Duration::from(clock.now().unwrap()) - before).as_secs_f64() * 1e6 / count as f64
    };
    let times =
        by_turns(&mut [&mut || micros_per(CASES, &|judge| judge.per_case("sums", ("sum.c", &text))), &mut || {
            micros_per(500, &|judge| median(500, || judge.execute(("sum.c", &text), false)))
        }]);
    table.figure("the daemon's CPU time for a case", times[0], 160.0, "µs");
    table.figure("the daemon's CPU time for an unrecorded request", times[1], 800.0, "µs");
}
