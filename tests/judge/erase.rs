//! Erasing leaves nothing of a student in the state folder.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::SIGKILL;
use serde_json::json;
use walkdir::WalkDir;

use crate::binding::sha256;
use crate::support::bank::{Bank, NEGATIVE_CASE, RIGHT, column, id, source};
use crate::support::{Daemon, assert_has, eventually, host};

const STUDENT: &str = "ada.lovelace@example.org";

/// Returns the files in the state folder that contain this text.
pub fn traces(daemon: &Daemon, text: &str) -> Vec<PathBuf> {
    let files = WalkDir::new(daemon.state()).into_iter().flatten().filter(|it| it.file_type().is_file());
    let has_it =
        |path: &PathBuf| fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some());
    files.map(walkdir::DirEntry::into_path).filter(has_it).collect()
}

#[test]
fn nothing_of_the_student_remains_and_everything_of_the_others_does() {
    let bank = Bank::open();
    let (label, file) = (format!("--label student={STUDENT}"), |name, text: &str| bank.daemon.folder.write(name, text));
    // Other rows on both sides make SQLite move the student's rows between pages.
    for number in 0..60 {
        bank.submit(number, &format!("{RIGHT}# classmate {number}"));
        bank.submit(
            STUDENT,
            &format!("echo MARK-output-{number} {}; echo MARK-stderr >&2 # MARK-source", "x".repeat(number * 9)),
        );
    }
    bank.submit(STUDENT, &format!("{RIGHT}# classmate 7"));
    let compiled = file("MARK-name.c", "int puts(const char *); int main() { puts(\"MARK-binary\"); }");
    let run = id(&bank.json(&format!("run sum {compiled} {label} --key MARK-key --share MARK-share")), "run");
    bank.json(&format!("replay {run}"));
    bank.json(&format!("run sum {} {label}", file("broken.c", "MARK-diagnostic")));
    bank.json(&format!("run sum {} {label} --no-record", file("once.sh", "# MARK-unrecorded")));
    bank.json(&format!(
        "exec {} {label} --stdin {} --file {} -- MARK-argument",
        file("up.sh", "tr a-z A-Z"),
        file("in", "MARK-stdin"),
        file("f", "MARK-file")
    ));
    let case = json!({"name": "MARK-case", "input": {"text": "MARK-input"}, "answer": {"text": "MARK-answer"}});
    bank.daemon.http(
        "POST /v1/runs",
        json!({"problem": {"cases": [case]}, "source": source(""), "labels": {"student": STUDENT}}),
    );
    bank.edit(&NEGATIVE_CASE);
    assert_has(&bank.json(&format!("rejudge --runs {label}")), json!({"rejudged": 63}));
    bank.json(&format!("run sum {} {label} --detach", bank.file("sleep 27.5 # MARK-unfinished")));

    let digest = sha256(&fs::read(&compiled).unwrap());
    assert!(bank.daemon.blob("MARK-STDIN").exists());
    for (text, place) in [
        ("MARK-binary", "judged.builds"),
        ("MARK-source", "judged.builds"),
        (STUDENT, "judged.db"),
        (&digest, "judged.db"),
    ] {
        assert!(
            traces(&bank.daemon, text).iter().any(|path| path.to_str().unwrap().contains(place)),
            "no {text} in {place}"
        );
    }
    assert_has(&bank.json(&format!("erase {label} --dry-run")), json!({"erased": 130, "refused": []}));
    assert_has(&bank.json(&format!("erase {label}")), json!({"erased": 130, "refused": []}));
    for text in ["MARK", STUDENT, &digest, &run] {
        assert_eq!(traces(&bank.daemon, text), [] as [PathBuf; 0], "{text}");
    }

    let others = bank.runs("");
    assert_eq!((others.len(), column(&others, "/labels/student").contains(&STUDENT.to_owned())), (60, false));
    assert!(traces(&bank.daemon, "classmate 7").iter().any(|path| path.to_str().unwrap().contains("judged.builds")));
    assert_has(&bank.json("check"), json!({"faults": []}));
    assert_has(
        bank.json("history")["entries"].as_array().unwrap().last().unwrap(),
        json!({"event": "erased", "keys": ["student"], "runs": 130}),
    );
    assert_has(&bank.json("rejudge sum --runs"), json!({"rejudged": 60, "errors": []}));
}

#[test]
fn an_erasure_stops_a_job_from_judging_the_students_source() {
    let bank = Bank::open();
    bank.submit(STUDENT, &format!("grep -q -e - /dev/stdin && sleep 28.5; {RIGHT}# MARK"));
    bank.edit(&NEGATIVE_CASE);
    let job = id(&bank.json("rejudge sum --runs --detach"), "job");
    let is_asleep = || host::descendants(bank.daemon.pid()).iter().any(|it| it.command == "sleep 28.5 ");
    eventually("the job to judge the run", || is_asleep().then_some(()));
    assert_has(&bank.json(&format!("erase --label student={STUDENT}")), json!({"erased": 1}));
    assert_eq!((is_asleep(), traces(&bank.daemon, "MARK")), (false, Vec::new()));
    assert_has(&bank.json(&format!("job wait {job}")), json!({"state": "done", "rejudged": 0, "errors": []}));
}

#[test]
fn an_accepted_result_is_refused_by_name_and_the_other_runs_go() {
    let bank = Bank::open();
    let (review, run) = (bank.review(RIGHT, ""), id(&bank.submit(1, RIGHT), "run"));
    bank.accept("prize", &review, &run, "");
    bank.submit(1, "echo other");
    let said = bank.ctl("--json erase --label student=1");
    said.assert_failed(1, &format!("the run {run} cannot be erased, because it is the accepted result prize"));
    assert_has(&said.json(), json!({"erased": 1, "refused": [{"run": run, "result": "prize"}]}));
    assert_eq!(column(&bank.runs(""), "/run"), [run]);
    assert_has(&bank.standing("prize"), json!({"state": "valid"}));
    assert_has(&bank.daemon.http("POST /v1/erase", json!({"labels": {}})).json(), json!({"code": "invalid_request"}));
}

#[test]
fn an_erasure_that_a_crash_interrupts_is_finished_by_the_next_daemon() {
    let mut bank = Bank::open();
    bank.submit(STUDENT, "echo MARK");
    // An open snapshot keeps the daemon from emptying the write-ahead log, which is its last step.
    let reader = rusqlite::Connection::open(bank.daemon.state().join("judged.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM runs").unwrap();
    let mut client = bank.daemon.command(&["erase", "--label", &format!("student={STUDENT}")]).spawn().unwrap();
    eventually("the run to go", || bank.runs("").is_empty().then_some(()));
    host::signal(bank.daemon.pid(), SIGKILL);
    assert!(!client.wait().unwrap().success());
    reader.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    drop(reader);
    assert!(!traces(&bank.daemon, STUDENT).is_empty());
    bank.daemon.start_again();
    eventually("the traces to go", || {
        ["MARK", STUDENT].iter().all(|it| traces(&bank.daemon, it).is_empty()).then_some(())
    });
}

#[test]
fn a_garbage_collection_takes_a_sources_build_with_it() {
    let bank = Bank::open();
    bank.submit(1, "echo MARK");
    assert!(traces(&bank.daemon, "echo MARK").iter().any(|path| path.to_str().unwrap().contains("judged.builds")));
    bank.json("gc --older-than 0s");
    assert_eq!(traces(&bank.daemon, "echo MARK"), [] as [PathBuf; 0]);
}
