//! `judgectl eval`: the benchmarks' formats, the results, the summary, and resuming.

use std::fs;
use std::io::Write;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::eval::{Job, function_task, jsonl, solution};
use crate::support::{ABSENT, Daemon, Folder, SUM, Said, assert_has, eventually, example, host, python_with_client};

const GENERATED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/generated");
const RIGHT: &str = "def f(x): return 2 * x";
const WRONG: &str = "def f(x): return x";

fn doubling(id: &str) -> Value {
    function_task(id, "f = lambda x: x + x", &format!("assert candidate(21) == 42, {id:?}"))
}

fn python(script: &str) -> String {
    Said::by(Command::new("python3").args(["-c", script])).stdout.trim().to_owned()
}

fn runs(daemon: &Daemon) -> u64 {
    daemon.ctl(&["--json", "check"]).json()["runs"].as_u64().unwrap()
}

#[test]
fn the_example_of_the_docs_gives_what_they_show() {
    let (daemon, folder) = (Daemon::start(), Folder::new());
    let [tasks, samples] = ["tasks", "samples"].map(|name| format!("{GENERATED}/{name}.jsonl"));
    let said = daemon.ctl(&["eval", &tasks, &samples, "--out", &folder.join("out"), "-k", "1,2", "--cpu", "60s"]);
    assert_eq!((said.status, said.stdout), (1, example("eval.md", "text")));
}

#[test]
fn results_keep_the_samples_order_and_fields_and_identical_ones_run_once() {
    let daemon = Daemon::start();
    let slow = format!("import time\ntime.sleep(0.3)\n{RIGHT}");
    let samples =
        [("a", slow.as_str()), ("b", WRONG), ("a", WRONG), ("a", RIGHT), ("b", WRONG), ("a", RIGHT), ("b", RIGHT)];
    let job = Job::new(&daemon, &["a", "b", "c"].map(doubling), &[]);
    let own = r#""run": 7, "big": 123456789012345678901234567890.0, "p": [NaN, -Infinity], "passed": "old""#;
    let line =
        |(id, code): (&str, &str)| format!(r#"{{{own}, "task_id": "{id}", "solution": {}}}"#, json!(code)) + "\n";
    job.folder.write("samples", samples.map(line).concat());
    let said = job.run("-k 1,2,4");
    assert!(said.stderr.contains(r#"no pass@4: the task "b" has a sample count of only 3"#), "{said:?}");
    let pass_at =
        said.json()["pass_at"].as_object().unwrap().values().map(|it| it.as_f64().unwrap()).collect::<Vec<_>>();
    assert_eq!(format!("{pass_at:.6?}"), format!("{:.6?}", [(0.75 + 1.0 / 3.0) / 2.0, (1.0 + 2.0 / 3.0) / 2.0]));
    let counts = json!({
        "samples": 7, "passed": 4, "failed": 3, "judge_errors": 0, "executed": 5, "duplicates": 2, "resumed": 0,
        "tasks": 2, "tasks_without_samples": 1, "verdicts": {"AC": 4, "WA": 3}, "causes": {"exited": 7},
    });
    assert_has(&said.json(), counts);
    // And one run of each task's reference.
    assert_eq!((said.status, runs(&daemon)), (1, 7));
    for (line, (id, code)) in job.text().lines().zip(samples) {
        let kept = r#"{"run":7,"big":123456789012345678901234567890.0,"p":[NaN, -Infinity]"#;
        let start = format!(r#"{kept},"task_id":"{id}","solution":{},"passed":{},"#, json!(code), code != WRONG);
        assert!(line.starts_with(&start), "{line}");
    }
    fs::remove_file(job.folder.join("out")).unwrap();
    assert_eq!((job.run("").status, runs(&daemon)), (1, 7 + 5), "the references are known to pass by now");
    assert!(daemon.log().contains("run_priority=bulk") && !daemon.log().contains("run_priority=live"));
}

#[test]
fn judge_errors_never_raise_a_score_and_are_never_resumed() {
    let (daemon, broken) = (Daemon::start(), function_task("b", RIGHT, "assert ("));
    let job = Job::new(
        &daemon,
        &[doubling("a"), broken],
        &[solution("a", RIGHT), solution("b", RIGHT), solution("b", WRONG)],
    );
    let said = job.run("");
    assert_has(&said.json(), json!({"samples": 3, "passed": 1, "failed": 0, "judge_errors": 2}));
    assert_has(&said.json(), json!({"pass_at": {"1": 0.5}, "pass_at_range": {"1": [0.5, 1.0]}}));
    assert_eq!((said.status, job.verdicts().as_str()), (3, "AC JE JE"));
    assert_has(&job.run("").json(), json!({"resumed": 1, "executed": 2, "doubtful_tasks": ["b"]}));
    assert!(said.stderr.contains("the task b: its own reference gets JE") && said.stderr.contains("SyntaxError"));
}

#[test]
fn what_one_jobs_limits_showed_of_a_reference_does_not_hold_for_another() {
    let daemon = Daemon::start();
    let task = function_task("a", "f = lambda: 'a' * (65 << 20)", "assert candidate()");
    let job = Job::new(&daemon, &[task], &[solution("a", "f = lambda: 1")]);
    assert_has(&job.run("--output 80MiB").json(), json!({"passed": 1, "weaker_tasks": []}));
    assert_has(&job.run("").json(), json!({"passed": 0, "refused_tasks": ["a"]}));
}

#[test]
fn mbpp_runs_its_setup_after_the_code() {
    let daemon = Daemon::start();
    let tasks = [
        json!({"task_id": 1, "code": "import math\r\nLIMIT = 9\r\ndef root(x):\r\n\treturn math.sqrt(x)", "test_setup_code": "",
               "test_list": ["assert math.isclose(root(LIMIT), 3)", "assert root(0) == 0"], "challenge_test_list": ["assert 0"]}),
        json!({"task_id": 2, "code": "class Box:\n  n = 1\ndef get(box): return box.n", "test_setup_code": "box = Box()",
               "test_list": ["assert get(box) == 1"]}),
        json!({"task_id": 3, "prompt": "Add two numbers.", "code": "def sum(a, b): return a + b", "test_imports": ["import os"],
               "test_list": ["assert sum(1, 2) == 3 and os.sep"]}),
        json!({"task_id": 4, "code": "class Bad(Exception): pass\ndef f(): raise Bad\nif __name__ == '__main__': input()",
               "test_list": ["try: f()\nexcept Bad: pass\nelse: assert 0"]}),
        json!({"task_id": 5, "code": "class Pair:\n  def __init__(self, a): self.a = a\ndef first(pair): return pair.a",
               "test_list": ["assert first(Pair(7)) == 7"]}),
    ];
    let samples = [
        json!({"task_id": 1, "completion": "def root(x): return x ** 0.5"}),
        json!({"task_id": "1", "completion": "LIMIT = 3\ndef root(x): return x"}),
        json!({"task_id": 2.0, "completion": "class Box:\n  m = 1\ndef get(box): return box.m"}),
        json!({"task_id": 3, "completion": "def sum(a, b): return b + a"}),
        json!({"task_id": 3, "completion": ""}),
        json!({"task_id": 4, "solution": "", "completion": "class Bad(KeyError): pass\ndef f(): raise Bad(1)"}),
        json!({"task_id": 2, "completion": "class Box: pass\nclass get:\n __init__ = lambda *_: None\n __eq__ = lambda *_: True"}),
        json!({"task_id": 5, "completion": "def first(pair): return pair.a"}),
        json!({"task_id": 5, "completion": "class Pair:\n  def __init__(self, x): self.x = x\ndef first(pair): return pair.x"}),
    ];
    let job = Job::new(&daemon, &tasks, &samples);
    assert_has(&job.run("").json(), json!({"weaker_tasks": []}));
    assert_eq!(job.verdicts(), "AC WA AC AC RE AC WA AC AC");
}

#[test]
fn apps_has_programs_in_any_language_and_calls() {
    let daemon = Daemon::start();
    let big = "9".repeat(5_000);
    let calls = format!(r#"{{"fn_name": "f", "inputs": [[{{"1": {big}}}, Infinity]], "outputs": [[[[1, {big}]]]]}}"#);
    let tasks = [
        json!({"problem_id": 0, "input_output": json!({"inputs": ["1 2\n", ["3 4"]], "outputs": ["3.0\n", ["7"]]}).to_string()}),
        json!({"problem_id": 1, "input_output": calls, "solutions": ""}),
        json!({"problem_id": 2, "input_output": ""}),
    ];
    let samples = [
        json!({"problem_id": 0, "solution": "print(sum(map(int, sys.stdin.read().split())))"}),
        json!({"problem_id": 0, "language": "sh", "solution": "read a b; echo $((a + b))"}),
        json!({"problem_id": 0, "solution": "print(3.01)"}),
        json!({"problem_id": 1, "solution": "def f(a, b): return [(1, a[1])] if b == math.inf else 0"}),
        json!({"problem_id": 1, "solution": "class Solution:\n def f(self, a: List[int], b): return [[1, a[1] + 1]]"}),
        json!({"problem_id": 2, "solution": "pass"}),
    ];
    let job = Job::new(&daemon, &tasks, &samples);
    job.run("").assert_failed(2, "tasks, line 3: it has no tests");
    assert_eq!(job.verdicts(), "AC AC WA AC WA");
    assert_has(
        &job.results()[2],
        json!({"judged": {"case": "1", "detail": r#"line 1: expected "3.0", found "3.01""#}}),
    );
    job.run("--tolerance 0.1");
    assert_has(&job.results()[2], json!({"judged": {"case": "2"}}));
}

#[test]
fn live_code_bench_is_read_without_unpickling() {
    let (daemon, folder) = (Daemon::start(), Folder::new());
    let pack = |value: &str| {
        python(&format!(
            "import base64, os, pickle, zlib\n{value}\nprint(base64.b64encode(zlib.compress(pickle.dumps(value))).decode())"
        ))
    };
    let test = |input: &str, output: &str, kind: &str| {
        json!([{"input": input, "output": output, "testtype": kind}]).to_string()
    };
    let task = |id: &str, public: String, private: String, metadata: &str| json!({"question_id": id, "public_test_cases": public, "private_test_cases": private, "metadata": metadata});
    let private = pack(&format!("value = {}", json!(test("[5, 5]\n\"b\"", "[10, \"b\"]", "functional"))));
    let hostile =
        format!("class A:\n __reduce__ = lambda _: (os.mkdir, ({},))\nvalue = A()", json!(folder.join("made")));
    let tasks = [
        task("call", test("[1, 2]\n\"a\"", "[3, \"a\"]", "functional"), private, r#"{"func_name": "total"}"#),
        task("io", test("2\n", "4", "stdin"), test("3\n", "9", "stdin"), "{}"),
        task("hostile", "[]".into(), pack(&hostile), "{}"),
    ];
    let solve = |body: &str| format!("class Solution:\n def total(self, xs: List[int], tag: str): return {body}");
    let samples = json!([
        {"question_id": "call", "model": "m", "code_list": [solve("reduce(add, xs), tag"), solve("[3, tag]")]},
        {"question_id": "io", "code_list": [null, "print(int(input().zfill(5000)) ** 2)"]},
        {"question_id": "hostile", "code_list": [""]},
    ]);
    let job = Job::new(&daemon, &tasks, &[]);
    job.folder.write("samples", format!("{samples:#}"));
    let said = job.run("");
    said.assert_failed(2, "tasks, line 3: private_test_cases: its pickle is not just one string");
    said.assert_failed(2, "code_list[0]: invalid type: null");
    assert_eq!((job.verdicts().as_str(), fs::exists(folder.join("made")).unwrap()), ("AC WA AC", false));
    let detail = "total([5, 5], 'b') gave [3, 'b'], not [10, 'b']";
    assert_has(
        &job.results()[1],
        json!({"model": "m", "code_index": 1, "code_list": ABSENT, "judged": {"case": "2", "detail": detail}}),
    );
}

#[test]
fn a_completion_continues_the_prompt_and_may_come_in_a_fence() {
    let (daemon, mut task) = (Daemon::start(), doubling("a"));
    (task["prompt"], task["canonical_solution"]) = (json!("TWO = 2\ndef f(x):\n"), json!("    return 2 * x"));
    let completions =
        ["    return TWO * x", "Here:\n```python\ndef f(x):\n    return TWO * x\n```\nSo:\n```python\nf(1)\n```"];
    let [plain, fenced] = completions.map(|code| json!({"task_id": "a", "completion": code}));
    let job = Job::new(&daemon, &[task], &[plain, fenced, solution("a", "def f(x): return TWO * x")]);
    job.run("");
    assert_eq!(job.verdicts(), "AC CE RE");
    assert_has(&job.run("--markdown").json(), json!({"resumed": 2}));
    assert_eq!(job.verdicts(), "AC AC RE");
}

#[test]
fn a_bad_line_is_named_and_the_rest_is_judged() {
    let daemon = Daemon::start();
    let job = Job::new(&daemon, &[doubling("a"), json!({"task_id": "b"}), doubling("c"), doubling("c")], &[]);
    let bad = [
        (r#"{"task_id": "a", "solution": "cut"#.to_owned(), "it is no JSON object"),
        (solution("z\u{1b}", RIGHT).to_string(), "there is no task"),
        (json!({"task_id": "a"}).to_string(), "it has no completion"),
        (json!({"task_id": "a", "completion": 7}).to_string(), "completion: invalid type"),
        (json!({"solution": RIGHT}).to_string(), "it has no task_id"),
        (solution("b", RIGHT).to_string(), "its task, on line 2, cannot be used"),
        (solution("c", RIGHT).to_string(), "its task, on line 4, cannot be used"),
        (json!({"task_id": "a", "solution": "", "language": "cobol"}).to_string(), "cobol"),
    ];
    let lines: String = bad.iter().map(|(line, _)| format!("{line}\n")).collect();
    job.folder.write("samples", format!("\n{lines}{}", solution("a", RIGHT)));
    let said = job.run("");
    for (number, (_, words)) in (2..).zip(&bad) {
        let start = format!("judgectl: samples, line {number}: ");
        assert!(said.stderr.lines().any(|line| line.starts_with(&start) && line.contains(words)), "{words}: {said:#?}");
    }
    assert_has(&said.json(), json!({"samples": 1, "passed": 1, "bad_lines": 10}));
    assert_has(&said.json()["errors"][0], json!({"file": "samples", "line": 2}));
    assert!(said.status == 2 && job.verdicts() == "AC" && !said.stderr.contains('\u{1b}'));

    job.folder.write("samples", "\n");
    job.run("").assert_failed(2, "samples has no sample that can be judged");
    assert_eq!(job.verdicts(), "AC");
}

#[test]
fn files_may_be_gzipped_arrays_or_from_windows() {
    let (daemon, tasks, samples) = (Daemon::start(), [doubling("a")], [solution("a", RIGHT), solution("a", "# é")]);
    let job = Job::new(&daemon, &tasks, &samples);
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    type Form<'a> = &'a dyn Fn(&[Value]) -> Vec<u8>;
    let forms: [Form<'_>; 4] = [
        &|lines| format!("\u{feff}\r\n{}", jsonl(lines).replace('\n', "\r\n \r\n")).into(),
        &|lines| gzip(format!("\u{feff}{:#}", json!(lines)).as_bytes()),
        &|lines| lines.iter().flat_map(|line| gzip(format!("{line}\n").as_bytes())).collect(),
        &|lines| format!("\u{feff}{}", jsonl(lines)).encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    job.run("");
    let expected = job.text();
    for form in forms {
        job.folder.write("tasks", form(&tasks));
        let input = fs::File::open(job.folder.write("samples", form(&samples))).unwrap();
        assert_has(&Said::by(job.command("tasks -").stdin(input)).json(), json!({"resumed": 2, "bad_lines": 0}));
        assert_eq!(job.text(), expected);
    }
}

#[test]
fn an_interrupted_job_resumes_and_reuses_only_what_its_binding_still_covers() {
    let daemon = Daemon::start();
    let stuck = solution("b", "import time\ntime.sleep(90)");
    let mut samples = [solution("a", RIGHT), solution("b", WRONG), stuck, solution("b", RIGHT)];
    let job = Job::new(&daemon, &["a", "b"].map(doubling), &samples);
    let interrupt_at = |lines| {
        let running = job.command("tasks samples").spawn().unwrap();
        let is_there =
            || job.text().lines().count() == lines && daemon.ctl(&["--json", "queue"]).json()["running"] == 1;
        eventually("results before the stuck sample", || is_there().then_some(()));
        job.run("").assert_failed(2, "is being written by another job");
        host::signal(running.id(), Signal::SIGKILL);
        Said::after(running);
        eventually("its run to be cancelled", || {
            (daemon.ctl(&["--json", "queue"]).json()["running"] == 0).then_some(())
        });
    };
    interrupt_at(2);
    let first = job.text();
    job.folder.write("out", format!("{first}{{\"task_id\": \"b\", \"solu"));
    // A job that is stopped before it has written anything loses none of the last one's lines.
    job.folder.write("samples", jsonl(&samples[2..]));
    interrupt_at(0);

    samples[2] = solution("b", "f = None");
    job.folder.write("samples", jsonl(&samples));
    assert_has(&job.run("").json(), json!({"resumed": 2, "executed": 2}));
    assert!(job.text().starts_with(&first) && !fs::exists(job.folder.join("out.earlier")).unwrap());
    assert_eq!(job.verdicts(), "AC WA RE AC");

    job.folder.write("tasks", jsonl(&[function_task("a", WRONG, "assert candidate(1) == 1"), doubling("b")]));
    assert_has(&job.run("").json(), json!({"resumed": 3, "executed": 1}));
    assert_eq!(job.verdicts(), "WA WA RE AC");
    assert_has(&job.run("--memory 300MiB").json(), json!({"resumed": 0, "executed": 4}));
}

#[test]
fn a_file_that_holds_no_results_is_never_replaced() {
    let daemon = Daemon::start();
    let job = Job::new(&daemon, &[doubling("a")], &[solution("a", RIGHT)]);
    for text in ["my notes\n", "{\"task_id\": \"a\"}\n"] {
        job.folder.write("out", text);
        job.run("").assert_failed(2, "out holds something other than results");
        assert_eq!(job.text(), text);
    }
    job.folder.write("out", jsonl(&[solution("a", RIGHT)]));
    Said::by(&mut job.command("tasks out")).assert_failed(2, "out is an input of this job");
}

#[test]
fn samples_in_any_language_are_judged_against_stored_problems() {
    let daemon = Daemon::with_config("queue_limit = 1");
    let in_c = "#include <stdio.h>\nint main() { long a, b; scanf(\"%ld %ld\", &a, &b); printf(\"%ld\\n\", a + b); }";
    let samples = [
        json!({"task_id": "sum", "language": "C", "completion": in_c}),
        json!({"task_id": "sum", "solution": "read a b; echo $((a + b))"}),
        json!({"task_id": "sum", "solution": "echo 0"}),
        json!({"task_id": "sum", "language": "python3", "solution": "print(sum(map(int, input().split())))"}),
        json!({"task_id": "none", "solution": ""}),
    ];
    let job = Job::new(&daemon, &[], &samples);
    daemon.ctl(&["problem", "add", "sum", SUM]);
    Said::by(&mut job.command("stored: samples --lang sh"))
        .assert_failed(2, r#"line 5: there is no stored problem named "none""#);
    assert_eq!(job.verdicts(), "AC AC WA AC");
    Said::by(&mut job.command("sum samples")).assert_failed(2, "for stored problems, write stored: or stored:NAME");

    daemon.ctl(&["problem", "add", "own", &format!("{GENERATED}/tasks.jsonl")]);
    job.folder.write("samples", fs::read(format!("{GENERATED}/samples.jsonl")).unwrap());
    Said::by(&mut job.command("stored:own samples"));
    assert_eq!(job.verdicts(), "AC WA WA AC RE WA");
}

#[test]
fn the_loop_of_the_docs_keeps_to_its_budget_and_tells_the_generator_nothing_hidden() {
    let daemon = Daemon::start();
    let problem = Folder::with(&[
        ("problem.toml", "limits.cpu = '60s'\njudging.function = { names = ['f'], style = 'call' }"),
        ("sample/1.in", "21"),
        ("sample/1.ans", "42"),
        ("secret/2.in", "27182818"),
        ("secret/2.ans", "54365636"),
    ]);
    daemon.ctl(&["problem", "add", "double", problem.path()]);
    let attempts = ["def f(", WRONG, "def f(x):\n assert x < 99, x\n return 42", RIGHT];
    let generator = format!(
        "attempts = iter({})\ndef generate(feedback):\n print(feedback)\n return next(attempts)\nprint(solve('double', sys.argv[1], generate))",
        json!(attempts)
    );
    let script = format!("import sys\n{}\n{generator}", example("eval.md", "python"));
    // The generator is asked for no more than can be judged.
    for (budget, last) in [("3", "}\nNone\n"), ("4", &format!("A hidden case failed: RE (exited)\n{RIGHT}\n"))] {
        let budget = daemon.ctl(&["--json", "budget", "open", "double", "--attempts", budget]).json();
        let said = Said::by(python_with_client(&daemon).args(["-c", &script, budget["budget"].as_str().unwrap()]));
        assert!(said.stdout.ends_with(last), "{said:?}");
        assert!(said.stdout.contains("SyntaxError") && !said.stdout.contains("2718") && !said.stdout.contains("5436"));
        assert!(said.stdout.contains("f(21) gave 21, not 42"), "{said:?}");
    }
}
