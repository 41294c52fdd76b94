//! Arguments, extra files and fetched files of a lone execution, and runs that are not recorded.

use std::fs;

use serde_json::{Value, json};

use crate::support::bank::{Bank, RIGHT, id, source};
use crate::support::{ABSENT, Daemon, Folder, Said, Setup, assert_has, entries, eventually};

fn exec(daemon: &Daemon, text: &str, mut request: Value) -> Value {
    request["source"] = source(text);
    daemon.http("POST /v1/executions", request).json()
}

#[test]
fn a_program_gets_its_arguments_and_files_and_gives_files_back() {
    for daemon in Setup::each_kind().map(Setup::start) {
        let text = r#"printf '[%s]' "$@"; echo more >>data/a.txt; mv gone out.bin; echo new >data/new"#;
        let request = json!({
            "args": ["7", "", "a b", "$(x); 题", "--help"],
            "files": {"data/a.txt": {"text": "text\n"}, "gone": {"text": "\u{0}\u{1}"}},
            "fetch": ["data/a.txt", "data/new", "out.bin", "gone"],
        });
        let report = exec(&daemon, text, request);
        assert_has(&report, json!({"verdict": "AC", "cases": [{"stdout": "[7][][a b][$(x); 题][--help]"}]}));
        let files = json!({
            "data/a.txt": {"bytes": 10, "base64": "dGV4dAptb3JlCg=="},
            "data/new": {"bytes": 4, "base64": "bmV3Cg=="},
            "out.bin": {"bytes": 2, "base64": "AAE="},
        });
        assert_eq!(report["cases"][0]["files"], files);
        let replayed = daemon.ctl(&["--json", "replay", &id(&report, "run")]).json();
        assert_has(&replayed, json!({"same": true, "report": {"cases": [{"files": files}]}}));
        daemon.assert_idle();
    }
}

#[test]
fn nothing_that_a_program_leaves_behind_leaks_a_file_or_makes_a_je() {
    let daemon = Daemon::start();
    let text = "ln -s /etc/passwd link; ln -s /etc folder; mkfifo pipe; mkdir plain; truncate -s 9M huge
        truncate -s 5M first second; echo x >locked; chmod 0 locked; exit 3";
    let fetch = ["link", "folder/passwd", "pipe", "plain", "huge", "first", "second", "locked", "locked/below"];
    let report = exec(&daemon, text, json!({"fetch": fetch}));
    let files = report["cases"][0]["files"].as_object().unwrap();
    assert_eq!((&report["verdict"], files.keys().collect::<Vec<_>>().len()), (&json!("RE"), 4));
    let left_out = |bytes: u32| json!({"bytes": bytes, "base64": ABSENT});
    assert_has(
        &json!(files),
        json!({"huge": left_out(9 << 20), "second": left_out(5 << 20), "locked": {"base64": "eAo="}}),
    );
    assert_eq!(id(&files["first"], "base64").len(), (5usize << 20).div_ceil(3) * 4);
}

#[test]
fn a_bad_argument_or_path_is_refused_with_its_field() {
    let (daemon, empty) = (Daemon::start(), json!({"text": ""}));
    for (request, words) in [
        (json!({"args": ["a\u{0}"]}), "args: its arguments hold a NUL"),
        (json!({"args": ["a".repeat(40_000)]}), "more than 32 KiB"),
        (json!({"files": {"../a": empty}}), "files: \"../a\" is not"),
        (json!({"files": {"a": empty, "a/b": empty}}), "both a file and a folder"),
        (
            json!({"files": Value::from_iter((0..1_000).map(|it| (format!("{it}/{}f", "d/".repeat(15)), empty.clone())))}),
            "4000 folders",
        ),
        (json!({"fetch": ["/etc/passwd"]}), "fetch: \"/etc/passwd\" is not"),
        (json!({"files": {"a": {"text": "a".repeat(5 << 20)}}, "limits": {"memory": "4MiB"}}), "limit of 4 MiB"),
        (json!({"record": false, "detach": true}), "a detached run has to be recorded"),
    ] {
        let refusal = exec(&daemon, "true", request);
        assert!(id(&refusal, "detail").contains(words), "{refusal}");
    }
    assert_eq!(daemon.ctl(&["--json", "runs"]).json()["runs"], json!([]));
}

#[test]
fn judgectl_passes_arguments_and_files_and_saves_what_it_fetches() {
    let daemon = Daemon::start();
    let folder =
        Folder::with(&[("a.sh", "echo \"$1\"; mkdir out; cat x=y sub/b >out/both"), ("x=y", "1"), ("in/2", "2")]);
    let flags = "exec a.sh --file x=y --file sub/b=in/2 --fetch out/both --fetch none --into saved";
    for record in ["", "--no-record"] {
        let arguments = format!("{flags} {record} -- --json");
        let said = Said::by(daemon.command(&Vec::from_iter(arguments.split_whitespace())).current_dir(folder.path()));
        assert!(said.status == 0 && said.stdout == "--json\n" && said.stderr.contains("no file \"none\""), "{said:?}");
        assert_eq!(fs::read_to_string(folder.join("saved/out/both")).unwrap(), "12");
        fs::remove_dir_all(folder.join("saved")).unwrap();
    }
    let [unstored, text] = [folder.write("in/3", "only here"), folder.write("c.sh", "cat 3")];
    assert_eq!(daemon.ctl(&["exec", &text, "--file", &unstored, "--no-record"]).stdout, "only here");
    let problem = Folder::with(&[("1.in", "only here"), ("1.ans", "only here")]);
    assert_eq!(daemon.judge(problem.path(), &folder.write("d.sh", "cat -"), "--no-record")["verdict"], "AC");
    assert!(["only here", "cat 3", "cat -"].iter().all(|it| !daemon.blob(it).exists()));
    let binary = daemon.ctl(&["exec", &folder.write("b.sh", "printf '\\377'"), "--no-record"]);
    assert!(binary.stderr.contains("not the exact output"), "{binary:?}");
}

#[test]
fn an_unrecorded_run_has_its_evidence_and_binding_but_stores_nothing_and_cannot_be_accepted() {
    let bank = Bank::open();
    let (review, recorded) = (bank.review(RIGHT, ""), bank.json(&format!("run sum {}", bank.file(RIGHT))));
    let state = bank.daemon.state();
    let written = || ["judged.db", "judged.db-wal"].map(|name| fs::read(state.join(name)).unwrap());
    let before = written();

    let report = bank.json(&format!("run sum {} --no-record", bank.file(RIGHT)));
    let case = json!({"cause": "exited", "evidence": {"exit_code": 0}});
    assert_has(
        &report,
        json!({"verdict": "AC", "unrecorded": true, "binding": recorded["binding"], "cases": [case, case]}),
    );
    let own = json!({"cases": [{"name": "1", "input": {"text": "new input"}, "answer": {"text": "new input\n"}}]});
    let given = bank.daemon.http("POST /v1/runs", json!({"source": source("cat"), "problem": own, "record": false}));
    assert!(given.json()["verdict"] == "AC" && !given.head.contains("location"), "{given:?}");
    assert_has(
        &exec(&bank.daemon, "echo new output", json!({"record": false})),
        json!({"cases": [{"stdout": "new output\n"}]}),
    );
    assert!(
        written() == before && ["cat", "new input", "new output\n"].iter().all(|it| !bank.daemon.blob(it).exists())
    );
    eventually("the contents to be removed", || entries(state.join("blobs/transient")).is_empty().then_some(()));

    let run = id(&report, "run");
    bank.ctl(&format!("show {run}")).assert_failed(2, "there is no run");
    assert_has(&bank.accept("r", &review, &run, "").json(), json!({"outcome": "refused", "reasons": ["unknown_run"]}));
    let budget = id(&bank.json("budget open sum --attempts 1"), "budget");
    let free_attempt = bank.ctl(&format!("run sum {} --no-record --budget {budget}", bank.file(RIGHT)));
    free_attempt.assert_failed(2, "a run with a budget has to be recorded");
}

#[test]
fn a_recorded_run_never_depends_on_the_contents_of_an_unrecorded_one() {
    let mut daemon = Daemon::start();
    let request = json!({"source": source("sleep 110"), "stdin": {"text": "shared"}, "limits": {"wall": "200s"}, "record": false});
    let unrecorded = daemon.begin_http("POST /v1/executions", request);
    crate::support::host::await_command(daemon.pid(), "sleep 110 ");
    let digest = format!("sha256:{}", crate::binding::sha256(b"shared"));
    assert_has(&exec(&daemon, "cat", json!({"stdin": {"digest": digest}})), json!({"code": "missing_blob"}));
    let run = id(&exec(&daemon, "cat", json!({"stdin": {"text": "shared"}})), "run");
    assert_eq!(daemon.ctl(&["backup", &daemon.folder.join("backup.tar")]).status, 0);
    assert!(!String::from_utf8_lossy(&fs::read(daemon.folder.join("backup.tar")).unwrap()).contains("transient"));

    crate::support::host::signal(daemon.pid(), nix::sys::signal::Signal::SIGKILL);
    drop(unrecorded);
    daemon.start_again();
    assert_has(&daemon.ctl(&["--json", "queue"]).json(), json!({"runs": []}));
    assert_has(&daemon.ctl(&["--json", "replay", &run]).json(), json!({"same": true}));
    assert!(!daemon.state().join("blobs/transient").exists());
}

#[test]
fn nothing_of_a_large_output_is_left_for_the_next_program() {
    let daemon = Setup { slots: Some(1), ..Setup::default() }.start();
    let large = exec(&daemon, "printf '%2000000s' x", json!({}));
    assert_has(&large, json!({"verdict": "AC", "cases": [{"stdout_bytes": 2_000_000}]}));
    assert_eq!(exec(&daemon, "echo 5", json!({}))["cases"][0]["stdout"], "5\n");
}

#[test]
fn a_run_that_waits_in_the_queue_keeps_the_texts_that_came_with_it() {
    let daemon = &Setup { slots: Some(1), ..Setup::default() }.start();
    let holder = daemon.begin_http(
        "POST /v1/executions",
        json!({"source": source("sleep 111"), "limits": {"wall": "200s"}, "record": false}),
    );
    crate::support::host::await_command(daemon.pid(), "sleep 111 ");
    std::thread::scope(|threads| {
        // Only the first in line keeps its plan in memory.
        let texts = ["first", "second", "third"];
        let waiting = texts.map(|text| threads.spawn(move || exec(daemon, "cat", json!({"stdin": {"text": text}}))));
        eventually("the runs to wait", || daemon.http("GET /v1/queue", "").json()["runs"].get(3).map(drop));
        drop(holder);
        for (run, text) in waiting.into_iter().zip(texts) {
            assert_has(&run.join().unwrap(), json!({"verdict": "AC", "cases": [{"stdout": text}]}));
        }
    });
}
