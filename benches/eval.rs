//! `judgectl eval` on HumanEval, against the unsandboxed `human-eval` package, and as the job grows (docs/benchmarks.md).
//!
//! HUMAN_EVAL_PYTHON names a Python that has that package, which has the data set in it.

#[expect(dead_code, reason = "it needs only a daemon")]
mod support;
#[path = "speed/table.rs"]
mod table;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::support::Daemon;
use self::table::Bound::{Faster, Within};
use self::table::{Table, by_turns, millis, percentile};

const FIND: &str = "import json, os, sys, human_eval.data as d; \
    print(json.dumps([os.path.realpath(sys.executable), d.HUMAN_EVAL, list(d.read_problems().values())]))";
const BASELINE: &str = "import sys; from human_eval.evaluation import evaluate_functional_correctness as evaluate; \
    assert evaluate(sys.argv[1], k=[1], n_workers=2)['pass@1'] == 1";

const REPLIES: usize = 256;
const REPLIES_FOR_A_TASK: usize = 8;
const TESTS: usize = 20;
/// Two workers, which start one interpreter with no sandbox for each test.
const POOL: &str = r#"
import json, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
def passes(item):
    code, tests = item["response"].split("\n")[1], item["task"]["input_output"]
    run = lambda text: subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True).stdout
    return all(run(text) == answer for text, answer in zip(tests["inputs"], tests["outputs"]))
assert all(ThreadPoolExecutor(2).map(passes, json.load(open("batch"))["items"]))
"#;

fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Each task's reference in turn. With a comment after it, no two are identical.
fn write_samples(path: &Path, tasks: &[Value], count: usize, differ: bool) {
    let sample = |task: &Value| {
        let comment = if differ { format!("\n# {}\n", uuid::Uuid::new_v4()) } else { String::new() };
        let completion = task["canonical_solution"].as_str().unwrap().to_owned() + &comment;
        format!("{}\n", json!({"task_id": task["task_id"], "completion": completion}))
    };
    fs::write(path, tasks.iter().cycle().take(count).map(sample).collect::<String>()).unwrap();
}

/// Gives the time of a job in which all must pass, and the client's peak memory in MiB.
fn eval(daemon: &[&str], [tasks, samples, cache]: [&Path; 3]) -> (f64, f64) {
    let work = folder();
    let mut command = Command::new(env!("CARGO_BIN_EXE_judgectl"));
    command.args(daemon).args(["eval", "--out=out"]).args([tasks, samples]).current_dir(&work);
    command.env("XDG_CACHE_HOME", work.path().join(cache)).stdout(Stdio::null()).stderr(Stdio::null());
    let mut watcher = None;
    let time = millis(|| {
        let mut job = command.spawn().unwrap();
        let pid = job.id();
        watcher = Some(std::thread::spawn(move || peak_memory(pid)));
        assert!(job.wait().unwrap().success(), "{command:?}");
    });
    (time, watcher.unwrap().join().unwrap())
}

/// Returns a process's peak memory in MiB, once it has ended.
fn peak_memory(pid: u32) -> f64 {
    let read = || {
        std::thread::sleep(Duration::from_millis(20));
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    std::iter::from_fn(read).last().unwrap() / 1024.0
}

/// Returns the times of a batch of replies: through `POOL`, as rows of CodeContests, and as rows of APPS. With APPS, the judge
/// puts that benchmark's imports before each program, which the pool does not do.
fn batch_of_replies(daemon: &Daemon, interpreter: &str) -> Vec<f64> {
    let tests = |n: usize| -> (Vec<_>, Vec<_>) {
        (0..TESTS).map(|test| (format!("{n} {test}\n"), format!("{}\n", n + test))).unzip()
    };
    let program = |n: usize| format!("print(sum(map(int, input().split())))  # {n}\n");
    let batch = |row: fn(Vec<String>, Vec<String>) -> Value| {
        let item = |n: usize| {
            let (inputs, outputs) = tests(n / REPLIES_FOR_A_TASK);
            json!({"task": row(inputs, outputs), "response": format!("```python\n{}```", program(n))})
        };
        json!({"items": Vec::from_iter((0..REPLIES).map(item))})
    };
    let code_contests = batch(|inputs, outputs| json!({"public_tests": {"input": inputs, "output": outputs}}));
    let (apps, work) =
        (batch(|inputs, outputs| json!({"input_output": {"inputs": inputs, "outputs": outputs}})), folder());
    fs::write(work.path().join("batch"), apps.to_string()).unwrap();
    let score = |request: &Value| {
        let (reply, time) = daemon.connect().timed("POST /v1/scores", request);
        assert!(reply["scores"].as_array().unwrap().iter().all(|score| score["tests_passed"] == TESTS), "{reply}");
        time.as_secs_f64() * 1e3
    };
    let pool = || assert!(Command::new(interpreter).args(["-c", POOL]).current_dir(&work).status().unwrap().success());
    let rounds = [(); 3].map(|()| [millis(pool), score(&code_contests), score(&apps)]);
    (0..3).map(|work| percentile(rounds.iter().map(|round| round[work]), 50)).collect()
}

fn main() -> ExitCode {
    let python = std::env::var("HUMAN_EVAL_PYTHON").expect("scripts/bench sets HUMAN_EVAL_PYTHON");
    let found = Command::new(&python).args(["-c", FIND]).output().unwrap();
    let (interpreter, file, tasks): (String, String, Vec<Value>) = serde_json::from_slice(&found.stdout).unwrap();
    let (desk, file, mut table) = (folder(), Path::new(&file), Table::default());
    let [canonical, others, few, many, known] =
        ["canonical", "others", "few", "many", "known"].map(|it| desk.path().join(it));
    for (path, count) in [(&canonical, tasks.len()), (&others, tasks.len()), (&few, 1_000), (&many, 10_000)] {
        write_samples(path, &tasks, count, *path != canonical);
    }

    // The judge gets the baseline's own interpreter. The `python3` on the PATH may be another, or a version manager's script.
    let daemon = Daemon::start(&format!("slots = 2\nlanguages.python.requires = [{interpreter:?}]"));
    let [config, socket] = ["config", "socket"].map(|it| format!("--{it}={}", daemon.folder.path().join(it).display()));
    let (local, new) = (["--local", &config, "--state=state"], Path::new("cache"));
    let baseline = || {
        let mut command = Command::new(&python);
        assert!(command.args(["-c", BASELINE]).arg(&canonical).output().unwrap().status.success());
    };
    let times = by_turns(&mut [
        &mut || millis(baseline),
        &mut || eval(&local, [file, &canonical, new]).0,
        &mut || eval(&local, [file, &others, &known]).0,
        &mut || eval(&local, [file, &others, new]).0,
        &mut || {
            write_samples(&others, &tasks, tasks.len(), true);
            eval(&[&socket], [file, &others, &known]).0
        },
    ]);
    println!("| work | judged | baseline | ratio | bound |\n|---|---|---|---|---|");
    table.ratio("HumanEval's references, against `human-eval`", times[1], times[0], Within(1.0));
    table.ratio("other solutions, once the references have run", times[2], times[0], Within(1.0));
    table.ratio("other solutions, with the references' first run", times[3], times[0], Within(2.0));
    table.ratio("other solutions, on a daemon that is already running", times[4], times[0], Within(0.5));

    let [before, large, after] = [&few, &many, &few].map(|samples| eval(&[&socket], [file, samples, &known]));
    let (small, memory) = ((before.0 + after.0) / 2_000.0, before.1.max(after.1));
    table.ratio("a sample among 10,000, against one among 1,000", large.0 / 10_000.0, small, Within(1.1));
    table.figure(
        "the client's memory at 10,000, within a tenth of that at 1,000",
        large.1,
        (memory * 11.0).round() / 10.0,
        "MiB",
    );
    let times = batch_of_replies(&daemon, &interpreter);
    table.ratio("256 replies with 20 tests each, against a pool of interpreters", times[1], times[0], Faster(3.0));
    table.ratio("the same with the imports of APPS, against the pool without", times[2], times[0], Faster(2.5));
    println!("\nAt 1,000 it is {memory:.1} MiB. {} missed", table.misses);
    ExitCode::from(u8::from(table.misses > 0))
}
