//! The stream of finished runs and of changes in standing.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::binding::toy_toolchain;
use crate::support::bank::{ABSOLUTE, Bank, NEGATIVE_CASE, RIGHT, column, id, source};
use crate::support::network::Networked;
use crate::support::{Setup, assert_has};

/// A client that prints a stream. It is killed when it is dropped.
struct Listener(Child, Lines<BufReader<ChildStdout>>);

impl Listener {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn curl(judge: &Networked, token: &str, last_event: &str) -> Self {
        let (bearer, last_event) = (format!("Authorization: Bearer {token}"), format!("Last-Event-ID: {last_event}"));
        let url = judge.url() + "/v1/events";
        Self::start(Command::new("curl").args([
            "-qsN",
            "--noproxy",
            "*",
            "-m",
            "120",
            "-H",
            &bearer,
            "-H",
            &last_event,
            &url,
        ]))
    }

    /// Reads one server-sent event. Returns null if the stream has ended.
    fn next(&mut self) -> Value {
        let mut event = Value::Null;
        for line in self.1.by_ref().map(Result::unwrap) {
            match line.split_once(": ") {
                Some(("data", data)) => event["data"] = serde_json::from_str(data).unwrap(),
                Some((field @ ("id" | "event"), value)) => event[field] = value.into(),
                _ if line.is_empty() && !event.is_null() => break,
                _ => {}
            }
        }
        event
    }

    fn next_json(&mut self) -> Value {
        serde_json::from_str(&self.1.next().unwrap().unwrap()).unwrap()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn past(bank: &Bank, after: &str) -> Vec<Value> {
    let said = bank.ctl(&format!("--json events --no-follow --after {after}"));
    assert_eq!(said.status, 0, "{said:?}");
    said.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn event(kind: &str, state: &str, student: &str) -> Value {
    json!({"event": kind, "data": {"standing": {"state": state}, "labels": {"student": student}}})
}

#[test]
fn a_backend_hears_of_its_own_runs_and_resumes_after_a_restart() {
    let mut judge = Networked::start("");
    let token = judge.add_token("web", "backend");
    let submit = |judge: &Networked, student: &str| {
        judge.ctl(&token, &format!("--json run sum {} --label student={student}", judge.bank.file(ABSOLUTE))).json()
    };
    submit(&judge, "before");
    let mut listener = Listener::curl(&judge, &token, "");
    assert_has(&listener.next(), json!({"event": "ready", "data": null}));
    judge.bank.submit("another's", RIGHT);
    let run = submit(&judge, "1");
    let finished = listener.next();
    assert_has(
        &finished,
        json!({"event": "run", "data": {"run": run["run"], "verdict": "AC", "standing": {"state": "valid"}}}),
    );

    judge.bank.draft(&NEGATIVE_CASE);
    judge.bank.json("problem publish sum");
    let first = listener.next();
    assert_has(&first, event("standing", "stale", "1"));
    assert_eq!(first["data"]["standing"], json!({"state": "stale", "reasons": ["oracle_changed"]}));
    judge.bank.daemon.restart();
    judge.bank.json("rejudge sum --runs");

    // The listener resumes in the middle of one change.
    let mut listener = Listener::curl(&judge, &token, &id(&first, "id"));
    assert_has(&listener.next(), event("standing", "stale", "before"));
    for student in ["before", "1"] {
        let new = listener.next();
        assert_has(&new, event("run", "valid", student));
        assert!(new["data"]["verdict"] == "WA" && new["data"]["replaces"].is_string(), "{new}");
    }
    assert_has(&listener.next(), json!({"event": "ready"}));
    judge.bank.json("token revoke web");
    assert_eq!(listener.next(), Value::Null);
}

#[test]
fn resuming_from_any_id_gives_exactly_the_later_events_and_no_id_is_used_twice() {
    let bank = Bank::open();
    (0..205).for_each(|student| drop(bank.submit(student, RIGHT)));
    bank.edit(&[("2.ans", "8\n")]);
    bank.submit("late", RIGHT);
    bank.edit(&[("2.ans", "7\n")]);
    let all = past(&bank, "0");
    let kinds = [("run", 205), ("standing", 205), ("run", 1), ("standing", 206), ("ready", 1)];
    assert_eq!(column(&all, "/event"), kinds.iter().flat_map(|&(kind, count)| vec![kind; count]).collect::<Vec<_>>());
    for at in [0, 199, 204, 205, 404, 409, 410, 411, 615, 616] {
        assert_eq!(past(&bank, &id(&all[at], "id")), all[at + 1..], "after the event {at}");
    }

    bank.submit("gone", RIGHT);
    let last = id(past(&bank, "0").last().unwrap(), "id");
    bank.json("erase --label student=gone");
    bank.submit("new", RIGHT);
    assert_has(&json!(past(&bank, &last)), json!([event("run", "valid", "new"), {"event": "ready"}]));
    for unknown in ["99999", "1.x", "x"] {
        bank.ctl(&format!("events --after {unknown}")).assert_failed(2, "no event with that id");
    }
}

#[test]
fn a_changed_toolchain_is_announced_and_judgectl_follows_across_a_restart() {
    let (home, config) = toy_toolchain();
    let mut bank = Bank::with(Setup { config, ..Setup::default() });
    let mut listener = Listener::start(&mut bank.daemon.command(&["--json", "events"]));
    assert_has(&listener.next_json(), json!({"event": "ready"}));
    let request = json!({"problem": "sum", "source": source(RIGHT), "language": "toy", "labels": {"student": "1"}});
    bank.daemon.http("POST /v1/runs", request);
    assert_has(&listener.next_json(), event("run", "valid", "1"));
    home.write("lib/word", "upgraded");
    assert_has(
        &listener.next_json(),
        json!({"event": "standing", "data": {"standing": {"reasons": ["environment_changed"]}}}),
    );
    bank.daemon.restart();
    assert_has(&listener.next_json(), json!({"event": "ready"}));
    bank.submit(2, RIGHT);
    assert_has(&listener.next_json(), event("run", "valid", "2"));
}
