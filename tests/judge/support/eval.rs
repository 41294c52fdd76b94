//! Jobs for `judgectl eval`.

use std::fs;

use serde_json::{Value, json};

use super::{Daemon, Folder, Said};

/// Time is plentiful, unless a job's flags say otherwise.
const ROOMY: [[&str; 2]; 2] = [["--cpu", "60s"], ["--wall", "100s"]];

pub struct Job<'a> {
    daemon: &'a Daemon,
    pub folder: Folder,
}

pub fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// In HumanEval's shape. `test` is the body of `check`, and the reference is the whole of `f`.
pub fn function_task(id: &str, reference: &str, test: &str) -> Value {
    let test = format!("def check(candidate):\n    {}\n", test.replace('\n', "\n    "));
    json!({"task_id": id, "prompt": "", "entry_point": "f", "canonical_solution": reference, "test": test})
}

pub fn solution(id: &str, code: &str) -> Value {
    json!({"task_id": id, "solution": code})
}

impl<'a> Job<'a> {
    pub fn new(daemon: &'a Daemon, tasks: &[Value], samples: &[Value]) -> Self {
        Self { daemon, folder: Folder::with(&[("tasks", &jsonl(tasks)), ("samples", &jsonl(samples))]) }
    }

    /// `arguments` are all but `--out`.
    pub fn command(&self, arguments: &str) -> std::process::Command {
        let mut command = self.daemon.command(&["--json", "eval", "--out", "out"]);
        command.args(ROOMY.into_iter().filter(|_| !arguments.contains("--cpu")).flatten());
        command.args(arguments.split_whitespace()).current_dir(self.folder.path());
        command
    }

    pub fn run(&self, flags: &str) -> Said {
        Said::by(&mut self.command(&format!("tasks samples {flags}")))
    }

    pub fn text(&self) -> String {
        fs::read_to_string(self.folder.join("out")).unwrap_or_default()
    }

    pub fn results(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn verdicts(&self) -> String {
        self.results().iter().map(|line| line["verdict"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

/// Judges each solution on the task, and checks its verdict and that its detail has these words.
#[track_caller]
pub fn assert_judged(daemon: &Daemon, task: &Value, flags: &str, table: &[(&str, &str, &str)]) -> Vec<Value> {
    let samples: Vec<_> = table.iter().map(|(code, ..)| solution(task["task_id"].as_str().unwrap(), code)).collect();
    let job = Job::new(daemon, std::slice::from_ref(task), &samples);
    let (said, results) = (job.run(flags), job.results());
    assert_eq!(results.len(), table.len(), "{said:?}");
    for ((code, verdict, words), result) in table.iter().zip(&results) {
        let detail = result["judged"]["detail"].as_str().unwrap_or_default();
        assert!(
            result["verdict"] == *verdict && detail.contains(words),
            "{code}\nwanted {verdict}, {words:?}: {result:#}"
        );
    }
    results
}
