//! A Python program is forked from an interpreter that is already running, and behaves as it would in a fresh one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::packages::with_debians_python;
use crate::support::bank::id;
use crate::support::guest::{also_in_guest, apply};
use crate::support::network::Networked;
use crate::support::{Daemon, Folder, Setup, assert_has};

const FRESH: &str = "languages.fresh = { extends = 'python', forks = false, compiles_on_failure = false }";

fn execute(daemon: &Daemon, language: &str, text: &str) -> Value {
    let request = json!({
        "source": {"name": "a.py", "content": {"text": text}}, "language": language, "stdin": {"text": "1 2\nrest\n"},
        "args": ["a b", "题"], "fetch": ["out"], "limits": {"cpu": "60s", "wall": "100s"}, "record": false,
    });
    daemon.http("POST /v1/executions", request).json()
}

fn behaviour(report: &Value) -> Value {
    let of_case = ["exit_code", "signal", "cause", "stdout", "stderr", "files"].map(|key| &report["cases"][0][key]);
    let failed_compile = Some(&report["compile"]["message"]).filter(|_| report["verdict"] == "CE");
    let addresses = regex::Regex::new("0x[0-9a-f]+").unwrap();
    json!(addresses.replace_all(&json!([report["verdict"], failed_compile, of_case]).to_string(), "0x"))
}

fn run(daemon: &Daemon, files: Value, answer: &str, more: Value) -> Value {
    let case = |number: u8| json!({"name": number.to_string(), "input": {"text": ""}, "answer": {"text": answer}});
    let problem = json!({"cases": Vec::from_iter((0..8).map(case)), "judging": more, "limits": {"cpu": "60s"}});
    daemon.http("POST /v1/runs", json!({"problem": problem, "source": {"name": "a", "files": files}})).json()
}

#[test]
fn each_program_behaves_as_in_a_fresh_interpreter() {
    // JUDGED_TEST_PYTHON can name another version of Python to compare.
    let python = std::env::var("JUDGED_TEST_PYTHON").unwrap_or("python3".into());
    let daemon = with_debians_python(&format!("{FRESH}\nlanguages.python.requires = [{python:?}]"));
    let programs: BTreeMap<String, String> = toml::from_str(include_str!("forking.toml")).unwrap();
    let expected = Vec::from_iter(programs.values().map(|text| execute(&daemon, "fresh", text)));
    assert_eq!(daemon.zygotes(), [0; 0]);
    let mut differences = String::new();
    for ((name, text), fresh) in programs.iter().zip(expected) {
        let forked = execute(&daemon, "python", text);
        assert!(["AC", "RE", "CE"].map(Value::from).contains(&fresh["verdict"]), "{name}: {fresh}");
        assert_ne!(forked["binding"]["environment"], fresh["binding"]["environment"]);
        if behaviour(&forked) != behaviour(&fresh) {
            differences += &format!("{name}:\n{}\n{}\n", behaviour(&forked), behaviour(&fresh));
        }
    }
    assert!(differences.is_empty(), "{differences}");
    assert!(!daemon.zygotes().is_empty());
}

#[apply(also_in_guest!)]
#[test]
fn each_fork_has_its_own_random_numbers_and_state() {
    let daemon = with_debians_python("");
    let text = "import os, random, sys\nprint(random.random(), hasattr(os, 'mark'), file=sys.stderr)\nos.mark = 1";
    let report = run(&daemon, json!({"main.py": {"text": text}}), "other", json!({}));
    let printed =
        BTreeSet::from_iter(report["cases"].as_array().unwrap().iter().map(|it| it["stderr"].as_str().unwrap()));
    assert!(printed.len() == 8 && printed.iter().all(|line| line.ends_with(" False\n")), "{printed:?}");
    assert!(!daemon.zygotes().is_empty());
}

#[test]
fn a_fork_that_ends_before_the_watchdog_looks_still_shows_the_interpreters_memory() {
    let daemon = Setup { watchdog: true, ..Setup::default() }.start();
    let report = run(&daemon, json!({"main.py": {"text": "import os\nos._exit(0)"}}), "", json!({}));
    assert_has(&report, json!({"verdict": "AC", "passed": 8}));
    let is_plausible = |case: &Value| case["memory_bytes"].as_u64() > Some(1 << 20);
    assert!(report["cases"].as_array().unwrap().iter().all(is_plausible), "{report:#}");
}

#[test]
fn a_fork_knows_whether_its_stdin_is_a_file_or_a_pipe() {
    let (daemon, text) = (with_debians_python(""), "import sys\nprint(sys.stdin.seekable())");
    assert_has(&execute(&daemon, "python", text), json!({"cases": [{"stdout": "True\n"}]}));
    let interactor = "read reply; [ $reply = False ] && exit 42; exit 43";
    daemon.upload(interactor);
    let files = json!({"a.sh": format!("sha256:{}", crate::binding::sha256(interactor.as_bytes()))});
    let judging = json!({"interactor": {"files": files, "convention": "kattis"}});
    assert_has(&run(&daemon, json!({"main.py": {"text": text}}), "", judging), json!({"verdict": "AC"}));
    assert!(!daemon.zygotes().is_empty());
}

#[test]
fn a_syntax_error_is_ce_although_only_a_failure_starts_the_compile_step() {
    let daemon = with_debians_python("");
    let alone = |text: &str, more| run(&daemon, json!({"main.py": {"text": text}}), "", more);
    assert_has(&alone("pass", json!({})), json!({"verdict": "AC", "compile": null}));
    assert_has(&alone("raise SyntaxError", json!({})), json!({"verdict": "RE", "total": 8}));
    // With `any_exit_status`, a program that prints nothing would otherwise pass.
    for report in [alone("if", json!({})), alone("if", json!({"any_exit_status": true})), alone("return", json!({}))] {
        assert_has(&report, json!({"verdict": "CE", "cases": [], "passed": 0}));
        assert!(report["compile"]["message"].as_str().unwrap().contains("SyntaxError"), "{report}");
    }
    let unused = json!({"main.py": {"text": "pass"}, "unused.py": {"text": "if"}});
    assert_has(&run(&daemon, unused, "", json!({})), json!({"verdict": "CE"}));
}

#[test]
fn an_operators_own_commands_are_run_as_they_are_written() {
    let strict =
        "languages.python.compile.command = ['{python}', '-c', 'exit(\"input\" in open(\"{source}\").read())']";
    let optimised = "languages.optimised = { extends = 'python', run.command.prepend = ['-O'] }";
    let daemon = with_debians_python(&format!("{strict}\n{optimised}"));
    assert_has(&execute(&daemon, "python", "input()"), json!({"verdict": "CE"}));
    assert_has(&execute(&daemon, "optimised", "assert False"), json!({"verdict": "AC"}));
}

#[test]
fn a_fork_finds_no_earlier_programs_arguments_in_its_memory() {
    let daemon = Setup { slots: Some(1), ..Setup::default() }.start();
    let execute = |text: &str, args: Value| {
        let request =
            json!({"source": {"name": "a.py", "content": {"text": text}}, "args": args, "limits": {"cpu": "60s"}});
        daemon.http("POST /v1/executions", request).json()
    };
    // The pattern does not match its own text.
    let search = r"
import re
memory, found = open('/proc/self/mem', 'rb', 0), False
for start, end in re.findall(r'(\w+)-(\w+) rw-p', open('/proc/self/maps').read()):
    memory.seek(int(start, 16))
    found |= bool(re.search(rb'hid[d]en-\d+', memory.read(int(end, 16) - int(start, 16))))
print(found)";
    assert_has(&execute(search, json!(["x".repeat(100), "hidden-42"])), json!({"cases": [{"stdout": "True\n"}]}));
    let zygotes = daemon.zygotes();
    assert_has(&execute(search, json!([])), json!({"cases": [{"stdout": "False\n"}]}));
    assert_eq!((zygotes.len(), daemon.zygotes()), (1, zygotes));
}

#[test]
fn the_environment_has_a_zygote_only_if_the_program_was_forked() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "author");
    // A fork's parent is outside its pid namespace.
    let text = "import os, sys\nprint(os.getppid() == 0, len(sys.argv[-1]))";
    let database = rusqlite::Connection::open(daemon.bank.daemon.state().join("judged.db")).unwrap();
    let last_is_said_to_fork = || {
        let sql = "SELECT manifest ->> 'zygote' NOT NULL FROM runs JOIN environments ON digest = environment
                   ORDER BY finished DESC";
        database.query_row(sql, [], |row| row.get::<_, bool>(0)).unwrap()
    };
    let request = json!({"source": {"name": "a.py", "content": {"text": text}}, "args": ["a".repeat(32_000)]});
    let long = client.json("POST /v1/executions", request);
    assert_eq!((&long["cases"][0]["stdout"], last_is_said_to_fork()), (&json!("True 32000\n"), true));

    let own_stack = json!({"language_id": 71, "source_code": text, "stack_limit": 8192});
    assert!(id(&client.json("POST /judge0/submissions?wait=true", own_stack), "stdout").starts_with("False"));
    assert!(!last_is_said_to_fork());
}

#[test]
fn a_zygote_that_cannot_start_gives_je_and_its_reason() {
    let folder = Folder::new();
    let script = "#!/bin/sh\ncase \"$*\" in *--fork) echo refused >&2; exit 1;; esac\nexec /usr/bin/python3 \"$@\"";
    let python = folder.write_executable("python", script);
    let locate = format!("echo python={python}; echo stdlib={python}; echo packages=/none");
    let mounts = "mounts = ['/usr', '/bin', '/lib', '/lib64']";
    let daemon = with_debians_python(&format!(
        "{FRESH}\n[languages.python]\nlocate = {locate:?}\nrun.{mounts}\ncompile.{mounts}"
    ));
    assert_has(&execute(&daemon, "fresh", "pass"), json!({"verdict": "AC"}));
    let report = execute(&daemon, "python", "pass");
    assert!(
        report["verdict"] == "JE" && report.to_string().contains("set the language's `forks = false`): refused"),
        "{report}"
    );
}
