//! A daemon with one stored problem, `sum`, and short ways to use its ledger.

use serde_json::{Value, json};

use super::{Daemon, Folder, Said, Setup};

pub const RIGHT: &str = "read a b; echo $((a + b))\n";
pub const ALSO_RIGHT: &str = "read a b; echo $((b + a))\n";
/// It passes the second case by luck.
pub const WRONG: &str = "read a b; echo $((a - b))\n";
/// It passes until the problem gets `NEGATIVE_CASE`.
pub const ABSOLUTE: &str = "read a b; s=$((a + b)); echo ${s#-}\n";
pub const NEGATIVE_CASE: [(&str, &str); 2] = [("3.in", "-4 1\n"), ("3.ans", "-3\n")];
/// The example solution's file, and its name.
pub const REFERENCE: &str = "submissions/accepted/sum.sh";
pub const NAME: &str = "accepted/sum.sh";
pub const LIMITS: &str = "[limits]\ncpu = '30s'\n";

pub struct Bank {
    pub daemon: Daemon,
    pub problem: Folder,
}

/// The id that a reply gives under this key.
#[track_caller]
pub fn id(reply: &Value, key: &str) -> String {
    reply[key].as_str().unwrap_or_else(|| panic!("no {key} in {reply:#}")).to_owned()
}

/// Returns the text at a JSON pointer in each item.
#[track_caller]
pub fn column(items: &[Value], pointer: &str) -> Vec<String> {
    items
        .iter()
        .map(|it| it.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("no {pointer} in {it}")).into())
        .collect()
}

pub fn source(text: &str) -> Value {
    json!({"name": "sum.sh", "content": {"text": text}})
}

impl Bank {
    pub fn open() -> Self {
        Self::with(Setup::default())
    }

    pub fn with(setup: Setup) -> Self {
        let problem = Folder::with(&[
            ("1.in", "2 3\n"),
            ("1.ans", "5\n"),
            ("2.in", "7 0\n"),
            ("2.ans", "7\n"),
            ("problem.toml", LIMITS),
            (REFERENCE, RIGHT),
        ]);
        let bank = Self { daemon: setup.start(), problem };
        bank.edit(&[]);
        bank
    }

    /// Writes these files, and adds the folder again.
    pub fn edit(&self, files: &[(&str, &str)]) -> Value {
        files.iter().for_each(|(name, content)| drop(self.problem.write(name, content)));
        let said = self.ctl(&format!("--json problem add sum {}", self.problem.path()));
        assert_eq!(said.status, 0, "{said:?}");
        said.json()
    }

    /// Splits the command at spaces.
    pub fn ctl(&self, command: &str) -> Said {
        self.daemon.ctl(&command.split_whitespace().collect::<Vec<_>>())
    }

    pub fn json(&self, command: &str) -> Value {
        self.ctl(&format!("--json {command}")).json()
    }

    /// Saves a source outside the problem.
    pub fn file(&self, text: &str) -> String {
        self.daemon.folder.write(&format!("{}/sum.sh", crate::binding::sha256(text.as_bytes())), text)
    }

    pub fn review(&self, text: &str, flags: &str) -> String {
        id(&self.json(&format!("review sum {} {flags}", self.file(text))), "review")
    }

    pub fn run(&self, text: &str, flags: &str) -> String {
        id(&self.json(&format!("run sum {} {flags}", self.file(text))), "run")
    }

    /// Submits a source over HTTP, with a student's label.
    #[track_caller]
    pub fn submit(&self, student: impl ToString, text: &str) -> Value {
        let request = json!({"problem": "sum", "source": source(text), "labels": {"student": student.to_string()}});
        let response = self.daemon.http("POST /v1/runs", request);
        assert_eq!(response.status, 200, "{response:?}");
        response.json()
    }

    /// Lists runs over HTTP, newest first.
    #[track_caller]
    pub fn runs(&self, query: &str) -> Vec<Value> {
        let reply = self.daemon.http(&format!("GET /v1/runs?limit=1000&{query}"), "").json();
        reply["runs"].as_array().unwrap_or_else(|| panic!("{reply}")).clone()
    }

    /// Writes these files, and adds the folder as a draft.
    pub fn draft(&self, files: &[(&str, &str)]) -> Value {
        files.iter().for_each(|(name, content)| drop(self.problem.write(name, content)));
        self.json(&format!("problem add sum {} --draft", self.problem.path()))
    }

    pub fn accept(&self, result: &str, review: &str, run: &str, flags: &str) -> Said {
        self.ctl(&format!("--json accept {result} --review {review} --run {run} {flags}"))
    }

    /// Reviews with these flags, runs and accepts. Gives the ids of the review and the run.
    #[track_caller]
    pub fn settle(&self, result: &str, text: &str, flags: &str) -> (String, String) {
        let (review, run) = (self.review(text, flags), self.run(text, ""));
        assert_eq!(self.accept(result, &review, &run, "").json()["outcome"], "accepted");
        (review, run)
    }

    pub fn standing(&self, result: &str) -> Value {
        self.json(&format!("status --result {result}"))["results"][0].clone()
    }
}
