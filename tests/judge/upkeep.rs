//! The store over time: upgrades, damage, backups and garbage collection.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal::SIGTERM;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::binding::sha256;
use crate::support::bank::{ALSO_RIGHT, Bank, RIGHT, WRONG, id, source};
use crate::support::{Daemon, Folder, Said, Setup, assert_has, eventually, host};

fn database(bank: &Bank) -> Connection {
    Connection::open(bank.daemon.state().join("judged.db")).unwrap()
}

pub fn overwrite(path: &Path, content: &str) {
    fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
    fs::write(path, content).unwrap();
}

/// Calls `work` while `load` is called again and again.
fn under<T>(load: impl Fn(usize) + Sync, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| (0..).take_while(|_| !done.load(Ordering::Relaxed)).for_each(&load));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn state_with_blobs(contents: &[&str]) -> Folder {
    let state = Folder::new();
    for content in contents {
        let hex = sha256(content.as_bytes());
        state.write(&format!("blobs/{}/{}", &hex[..2], &hex[2..]), content);
    }
    state
}

/// Returns a state folder as the release of schema 4 wrote it, and a connection to its database.
fn state_of_schema_4() -> (Folder, Connection) {
    let state = state_with_blobs(&[RIGHT, "sleep 2; echo 5\n", "2 3\n", "5\n"]);
    let old = Connection::open(state.join("judged.db")).unwrap();
    old.execute_batch(concat!(
        "PRAGMA foreign_keys = OFF;",
        include_str!("../../src/store/1.sql"),
        include_str!("../../src/store/2.sql"),
        include_str!("../../src/store/3.sql"),
        include_str!("../../src/store/4.sql"),
        include_str!("schema-4.sql"),
        "PRAGMA user_version = 4"
    ))
    .unwrap();
    (state, old)
}

/// Returns an old report as it is shown now.
fn with_new_fields(report: &Value) -> Value {
    let mut report = report.clone();
    (report["labels"], report["provenance"]["admitted"], report["provenance"]["started"]) =
        (json!({}), Value::Null, Value::Null);
    report
}

#[test]
fn every_kind_of_record_of_schema_4_keeps_its_caller() {
    let (state, old) = state_of_schema_4();
    old.execute_batch(
        "DELETE FROM queue;
         UPDATE runs SET uid = NULL;
         UPDATE budgets SET record = json_set(record, '$.holder', 7);
         INSERT INTO uploads VALUES (7, 'sha256:0', strftime('%Y-%m-%dT%H:%M:%fZ'));
         INSERT INTO revocations SELECT id, json_object('uid', 7, 'user', NULL, 'at', '2026', 'note', 'why') FROM reviews;
         INSERT INTO current_environments SELECT 'sh', json_object('environment', json(manifest), 'host', 'a',
             'adopted', json_object('uid', 7, 'user', NULL, 'at', '2026')) FROM environments",
    )
    .unwrap();
    let daemon = Setup { state: Some(state.path().into()), ..Setup::default() }.start();
    let json = |command: &[&str]| daemon.ctl(&[&["--json"], command].concat()).json();
    assert_has(&json(&["check"]), json!({"runs": 1, "faults": []}));
    assert_has(&json(&["runs"]), json!({"runs": [{"principal": "unknown", "uid": null}]}));
    assert_has(&json(&["budget", "list"]), json!({"budgets": [{"holder": 7, "opened": {"principal": "uid:0"}}]}));
    assert_has(&json(&["reviews"]), json!({"reviews": [{"revoked": {"principal": "uid:7", "uid": 7, "note": "why"}}]}));
    let upload = old.query_row("SELECT principal || ' ' || digest FROM uploads", [], |row| row.get::<_, String>(0));
    assert_eq!(upload.unwrap(), "uid:7 sha256:0");
}

#[test]
fn the_runs_of_schema_4_are_listed_as_before_and_their_inputs_and_outputs_are_kept() {
    let (state, old) = state_of_schema_4();
    old.execute_batch(include_str!("schema-4-runs.sql")).unwrap();
    let as_execution = r#"UPDATE queue SET budget = NULL, record = json_set(record, '$.budget', NULL, '$.problem', NULL),
        plan = json_set(plan, '$.task', json('{"Execute": {"stdin": null}}')) RETURNING run"#;
    let queued: String = old.query_row(as_execution, [], |row| row.get(0)).unwrap();
    let daemon = Setup { state: Some(state.path().into()), ..Setup::default() }.start();
    let json = |command: &[&str]| daemon.ctl(&[&["--json"], command].concat()).json();
    assert_has(&json(&["wait", &queued]), json!({"verdict": "AC", "cases": [{"stdout": "5\n"}]}));

    let runs = json(&["runs"])["runs"].as_array().unwrap().clone();
    for wanted in [
        json!({"verdict": "JE", "cause": "cancelled", "cancelled": true, "passed": 1, "total": 2, "problem": "sum", "source": "h.sh"}),
        json!({"verdict": "WA", "cause": "exited", "passed": 1, "total": 2, "problem": "sum", "source": "a.sh"}),
        json!({"verdict": "CE", "cause": "exited", "passed": 0, "total": 1, "problem": null, "source": "x.bad"}),
        json!({"verdict": "AC", "cause": "exited", "passed": 1, "total": 1, "problem": null, "source": "a.sh"}),
    ] {
        assert!(runs.iter().any(|run| crate::support::has(run, &wanted)), "wanted {wanted} in {runs:#?}");
    }
    let samples = "SELECT record ->> 'samples_passed' FROM run_summaries WHERE verdict = 'JE'";
    assert_eq!(old.query_row(samples, [], |row| row.get::<_, u32>(0)).unwrap(), 1);

    // The fixture has none of these runs' blobs, so a check names each blob that they still need.
    let faults = json(&["check"])["faults"].to_string();
    assert!(["aaa\n", "bbb\n"].iter().all(|content| faults.contains(&sha256(content.as_bytes()))), "{faults}");
}

#[test]
fn a_state_of_schema_4_opens_whole_and_its_queued_run_is_judged() {
    let (state, old) = state_of_schema_4();
    let text = |query| old.query_row(query, [], |row| row.get::<_, String>(0)).unwrap();
    let [report, queued, budget] =
        ["SELECT report FROM runs", "SELECT run FROM queue", "SELECT id FROM budgets"].map(text);
    let report: Value = serde_json::from_str(&report).unwrap();

    let daemon = Setup { state: Some(state.path().into()), ..Setup::default() }.start();
    let json = |command: &[&str]| daemon.ctl(&[&["--json"], command].concat()).json();
    let mut shown = json(&["show", &id(&report, "run")]);
    assert_has(
        &shown.as_object_mut().unwrap().remove("standing").unwrap(),
        json!({"state": "stale", "reasons": ["environment_changed"]}),
    );
    assert_eq!(shown, with_new_fields(&report));
    assert_has(&json(&["wait", &queued]), json!({"verdict": "AC", "problem": "sum", "version": 1, "budget": budget}));
    assert_has(&json(&["budget", "show", &budget]), json!({"attempts": 2, "spent": [{"run": queued}]}));
    assert_has(&json(&["check"]), json!({"runs": 2, "blobs": 4, "faults": []}));
    let by_root = json!({"principal": "uid:0", "uid": 0, "user": "root"});
    assert_has(&json(&["history"]), json!({"entries": [by_root, by_root, by_root, by_root]}));
    assert_has(&json(&["problem", "list"]), json!({"problems": [{"problem": "sum", "version": 1, "added": by_root}]}));
    assert_has(&json(&["reviews"]), json!({"reviews": [{"binding": report["binding"], "reviewed": by_root}]}));
    assert_has(
        &json(&["runs"]),
        json!({"runs": [{"run": queued, "principal": "uid:0"}, {"principal": "uid:0", "uid": 0}]}),
    );
    assert_eq!(text("SELECT principal || ' ' || key || ' ' || run FROM keys"), format!("uid:0 once {queued}"));
    let status = json(&["status"]);
    assert_has(
        &status,
        json!({"results": [{"result": "first", "state": "stale", "reasons": ["environment_changed"]}]}),
    );
    for change in ["sandbox revision 3 → ", "attribution revision 2 → ", "system call policy changed"] {
        assert!(status.to_string().contains(change), "{status:#}");
    }
    assert_has(
        &json(&["runs", "--problem", "sum", "--state", "stale"]),
        json!({"runs": [{"run": report["run"], "language": "sh"}]}),
    );
    assert_has(&json(&["rejudge", "--runs"]), json!({"rejudged": 1, "flipped": [], "errors": []}));
}

#[test]
fn a_state_of_schema_1_opens_whole_and_its_digests_keep_their_meaning() {
    let state = state_with_blobs(&[RIGHT, "2 3\n", "5.0\n", "5\n"]);
    let old = Connection::open(state.join("judged.db")).unwrap();
    old.execute_batch(concat!(
        include_str!("../../src/store/1.sql"),
        include_str!("schema-1.sql"),
        "PRAGMA user_version = 1"
    ))
    .unwrap();
    let mut query = old.prepare("SELECT report FROM runs ORDER BY id").unwrap();
    let reports: Vec<String> = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    assert_eq!(reports.len(), 2);

    let daemon = Setup { state: Some(state.path().into()), ..Setup::default() }.start();
    assert_has(&daemon.ctl(&["--json", "gc", "--older-than", "36500d"]).json(), json!({"runs": 0, "blobs": 0}));
    assert_has(&daemon.ctl(&["--json", "check"]).json(), json!({"runs": 2, "blobs": 4, "faults": []}));
    for report in reports.iter().map(|report| serde_json::from_str::<Value>(report).unwrap()) {
        assert_eq!(daemon.ctl(&["--json", "show", &id(&report, "run")]).json(), with_new_fields(&report));
        let binding = json!({"candidate": report["binding"]["candidate"], "oracle": report["binding"]["oracle"]});
        assert_has(
            &daemon.ctl(&["--json", "replay", &id(&report, "run")]).json(),
            json!({"same": true, "report": {"binding": binding}}),
        );
    }
}

#[test]
fn the_history_and_what_it_tells_of_cannot_be_changed() {
    let bank = Bank::open();
    let (review, _) = bank.settle("r", RIGHT, "");
    bank.ctl(&format!("revoke {review}"));
    bank.run(RIGHT, &format!("--budget {}", id(&bank.json("budget open sum --attempts 1"), "budget")));
    let events = ["version_added", "reviewed", "accepted", "revoked", "budget_opened"];
    assert_has(
        &bank.json("history"),
        json!({"entries": events.map(|event| json!({"event": event, "problem": "sum"}))}),
    );
    for table in ["history", "versions", "reviews", "revocations", "results", "attempts"] {
        for sql in [format!("DELETE FROM {table}"), format!("UPDATE {table} SET record = ''")] {
            assert!(database(&bank).execute(&sql, []).unwrap_err().to_string().contains("append-only"), "{sql}");
        }
    }
}

#[test]
fn a_long_history_comes_whole() {
    let bank = Bank::open();
    for number in 0..1_005 {
        bank.daemon.http("POST /v1/accept", json!({"result": number.to_string(), "review": "a", "run": "b"}));
    }
    let entries: Vec<_> = (1..=1_006).map(|number| json!({"number": number})).collect();
    assert_has(&bank.json("history"), json!({"entries": entries}));
}

#[test]
fn a_damaged_blob_is_je_and_no_wrong_verdict_until_its_content_is_added_again() {
    let bank = Bank::open();
    let run = || bank.json(&format!("run sum {}", bank.file(WRONG)));
    assert_eq!(run()["verdict"], "WA");
    // With this answer the wrong program would pass.
    overwrite(&bank.daemon.blob("5\n"), "-1");
    fs::remove_file(bank.daemon.blob(RIGHT)).unwrap();
    assert_eq!(run()["verdict"], "JE");
    let (said, digest) = (bank.ctl("--json check"), |content: &str| sha256(content.as_bytes()));
    let faults = [
        format!("the blob sha256:{} is damaged", digest("5\n")),
        format!("the blob sha256:{} is missing", digest(RIGHT)),
    ];
    assert_eq!((said.status, &said.json()["faults"]), (1, &json!(faults)));

    assert_eq!(bank.edit(&[])["outcome"], "unchanged");
    assert_eq!((bank.ctl("check").status, &run()["verdict"]), (0, &json!("WA")));
}

#[test]
fn a_blob_that_is_damaged_during_a_run_is_je_too() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let run = daemon.begin(problem.path(), &problem.program("sleeps"), "");
    let program = host::await_program(daemon.pid(), "sleeps");
    overwrite(&daemon.blob("ok\n"), "no\n");
    host::signal(program.pid, SIGTERM);
    let report = Said::after(run).json();
    assert_has(&report, json!({"verdict": "JE"}));
    assert!(report["error"].as_str().unwrap().contains(&sha256(b"ok\n")), "{report}");
}

#[test]
fn a_run_starts_again_if_a_blob_was_edited_and_restored_but_not_if_it_was_sent_again() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let run = daemon.begin(problem.path(), &problem.program("sleeps"), "");
    let first = host::await_program(daemon.pid(), "sleeps").pid;
    ["no\n", "ok\n"].iter().for_each(|content| overwrite(&daemon.blob("ok\n"), content));
    host::signal(first, SIGTERM);
    let second = eventually("it to start again", || {
        Some(host::await_program(daemon.pid(), "sleeps").pid).filter(|&it| it != first)
    });
    daemon.upload("in\n");
    host::signal(second, nix::sys::signal::SIGINT);
    assert_has(&Said::after(run).json(), json!({"cases": [{"signal": 2}]}));
}

#[test]
fn a_blob_that_is_sent_again_stays_the_file_that_sandboxes_mount_but_counts_as_new() {
    let daemon = Daemon::start();
    let send = || {
        daemon.upload("7");
        // While it is open, no other file can get its inode.
        let file = fs::File::open(daemon.blob("7")).unwrap();
        (file.metadata().unwrap(), file)
    };
    let ((first, _open), (second, _)) = (send(), send());
    assert_eq!(second.ino(), first.ino());
    assert!(second.modified().unwrap() > first.modified().unwrap());
}

#[test]
fn a_blob_that_several_send_at_once_is_never_replaced() {
    let daemon = Daemon::start();
    for content in (0..40).map(|number| number.to_string()) {
        let send = || {
            daemon.upload(&content);
            fs::File::open(daemon.blob(&content)).unwrap()
        };
        let files = std::thread::scope(|threads| [(); 8].map(|()| threads.spawn(send)).map(|it| it.join().unwrap()));
        assert_eq!(files.map(|file| file.metadata().unwrap().nlink()), [1; 8]);
    }
}

#[test]
fn check_finds_each_kind_of_damage_to_the_database() {
    for (damage, fault) in [
        ("DELETE FROM runs", "a reference leads nowhere: results to runs"),
        ("UPDATE runs SET report = json_set(report, '$.verdict', 'AC')", "in runs, the row of"),
        ("UPDATE runs SET report = '{'", "a stored record is damaged"),
        ("UPDATE oracles SET manifest = json_remove(manifest, '$.cases[0]')", "in oracles, the row of"),
        ("UPDATE environments SET manifest = json_set(manifest, '$.limits.pids', 1)", "in environments, the row of"),
        (
            "DROP TRIGGER versions_no_update; UPDATE versions SET manifest = json_remove(manifest, '$.cases[0]')",
            "in versions",
        ),
        (
            "DROP TRIGGER results_no_update; UPDATE results SET record = json_set(record, '$.verdict', 'AC')",
            "a result disagrees",
        ),
        ("DROP TRIGGER history_no_delete; DELETE FROM history WHERE number = 2", "the history has gaps"),
    ] {
        let bank = Bank::open();
        bank.settle("r", WRONG, "");
        assert_has(&bank.json("check"), json!({"versions": 1, "runs": 1, "reviews": 1, "results": 1, "faults": []}));
        database(&bank).execute_batch(&format!("PRAGMA foreign_keys = OFF; {damage}")).unwrap();
        let said = bank.ctl("check");
        assert!(said.status == 1 && said.stdout.contains(fault), "{damage}: {said:?}");
    }
}

#[test]
fn a_backup_taken_under_load_restores_all_that_came_before_it() {
    let (bank, out) = (Bank::open(), Folder::new());
    bank.settle("before", RIGHT, "");
    let archive = out.join("backup.tar");
    let load = |number| {
        bank.settle(&format!("during{number}"), &format!("{RIGHT}#{number}"), "");
        bank.ctl("gc --older-than 0s");
    };
    under(load, || {
        eventually("the load", || bank.standing("during1").as_object().map(drop));
        assert_eq!(bank.ctl(&format!("backup {archive}")).status, 0);
    });
    assert_eq!(fs::metadata(&archive).unwrap().mode() & 0o777, 0o600);
    bank.ctl(&format!("backup {archive}")).assert_failed(2, "replaces nothing");

    fs::create_dir(out.join("state")).unwrap();
    assert_eq!(Said::by(Command::new("tar").args(["-xf", &archive, "-C", &out.join("state")])).status, 0);
    assert_eq!(
        ["judged.db", "blobs"].map(|name| fs::metadata(out.join(&format!("state/{name}"))).unwrap().mode() & 0o077),
        [0; 2]
    );
    let daemon = Setup { state: Some(out.join("state")), ..Setup::default() }.start();
    let restored = Bank { daemon, problem: Folder::new() };
    assert_has(&restored.json("check"), json!({"faults": []}));
    for result in ["before", "during1"] {
        assert_eq!(restored.standing(result), bank.standing(result));
    }
    assert_eq!(restored.ctl("rejudge --all").status, 0);
}

#[test]
fn collection_removes_old_runs_and_their_blobs_but_nothing_that_a_result_or_review_needs() {
    let bank = Bank::open();
    let (_, kept) = bank.settle("r", WRONG, "");
    bank.review(ALSO_RIGHT, "");
    bank.edit(&[("1.ans", "6\n")]);
    let other = Folder::with(&[("1.in", "other in"), ("1.ans", "other answer"), ("stdin", "stdin")]);
    let old = id(&bank.json(&format!("run {} {}", other.path(), bank.file("echo old"))), "run");
    bank.ctl(&format!("exec {} --stdin {}", bank.file("echo lone"), other.join("stdin")));
    let garbage = ["echo old", "other in", "other answer", "echo lone", "stdin", "lone\n"];

    assert_has(&bank.json("gc --older-than 1h"), json!({"runs": 0, "blobs": 0}));
    let removed = json!({"runs": 2, "blobs": 6, "blob_bytes": garbage.concat().len()});
    assert_eq!(bank.json("gc --older-than 0s --dry-run"), removed);
    assert_eq!(garbage.map(|content| bank.daemon.blob(content).exists()), [true; 6]);
    assert_eq!(bank.json("gc --older-than 0s"), removed);
    assert_eq!(garbage.map(|content| bank.daemon.blob(content).exists()), [false; 6]);

    bank.ctl(&format!("show {old}")).assert_failed(2, "there is no run");
    assert_has(&bank.json("check"), json!({"runs": 1, "faults": []}));
    assert_has(&bank.json(&format!("replay {kept}")), json!({"same": true}));
    assert!(bank.daemon.blob(ALSO_RIGHT).exists());
    assert_has(&bank.json("history --after 5"), json!({"entries": [{"event": "collected", "runs": 2}]}));
}

#[test]
fn collection_spares_the_blobs_of_a_run_that_is_still_going() {
    let bank = Bank::with(Setup { slots: Some(1), ..Setup::default() });
    let problem = Folder::with(&[("1.in", "43\n"), ("1.ans", "43\n"), ("2.in", "0\n"), ("2.ans", "0\n")]);
    let run = bank.daemon.begin(problem.path(), &bank.file("read time; sleep $time; echo $time"), "");
    let sleeper = host::await_command(bank.daemon.pid(), "sleep 43 ");
    assert_has(&bank.json("gc --older-than 0s"), json!({"blobs": 0}));
    host::signal(sleeper.pid, SIGTERM);
    assert_eq!(Said::after(run).json()["verdict"], "AC");
}

#[test]
fn collection_without_pause_takes_nothing_from_what_is_being_stored() {
    let bank = Bank::open();
    let collect = |_| assert_eq!(bank.daemon.http("POST /v1/gc", json!({"older_than": "0s"})).status, 200);
    under(collect, || {
        for number in 0..40 {
            let text = json!({"text": number.to_string()});
            let problem = json!({"cases": [{"name": "1", "input": text, "answer": text}]});
            let source = source(&format!("cat # {number}"));
            assert_eq!(
                bank.daemon.http("POST /v1/runs", json!({"problem": problem, "source": source})).json()["verdict"],
                "AC"
            );
            assert_eq!(bank.daemon.http("PUT /v1/problems/p", problem).status, 200);
            assert_eq!(bank.daemon.http("POST /v1/reviews", json!({"problem": "sum", "source": source})).status, 200);
        }
    });
    assert_has(&bank.json("check"), json!({"versions": 41, "reviews": 40, "faults": []}));
}

#[test]
fn with_a_retention_the_daemon_collects_by_itself() {
    let mut bank = Bank::open();
    let (young, old) = (bank.run(RIGHT, ""), bank.run(RIGHT, ""));
    let age = "UPDATE runs SET finished = strftime('%Y-%m-%dT%H:%M:%fZ', 'now', ?) WHERE id = ?";
    for (by, run) in [("-29 days", &young), ("-31 days", &old)] {
        database(&bank).execute(age, [by, run]).unwrap();
    }
    bank.daemon.setup.config = "retention = '30d'".into();
    bank.daemon.restart();
    eventually("a collection", || bank.daemon.log().contains("collected garbage").then_some(()));
    assert_eq!([young, old].map(|run| bank.ctl(&format!("show {run}")).status), [0, 2]);
}
