//! A source is compiled once, and a kept build never stands in for another.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal::SIGTERM;
use serde_json::{Value, json};

use crate::support::bank::id;
use crate::support::{ABSENT, Daemon, Folder, Setup, assert_has, entries, eventually, host};

/// Its compiler runs the source, and leaves a random mark for the program to print.
const MARKED: &str = r#"
[languages.marked]
extensions = ["marked"]
source = "main.marked"
requires = []
compile.command = ["/bin/sh", "-ec", "od -An -N8 -tx8 /dev/urandom >mark; echo warning; . ./$0", "{source}"]
run.command = ["/bin/sh", "-c", "read pause; sleep $pause; cat {program}/mark"]
"#;

fn execute(daemon: &Daemon, text: &str, more: Value) -> Value {
    let mut request = json!({"source": {"name": "a.marked", "content": {"text": text}}, "stdin": {"text": "0\n"}});
    request.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    daemon.http("POST /v1/executions", request).json()
}

fn mark(daemon: &Daemon, text: &str) -> String {
    id(&execute(daemon, text, Value::Null)["cases"][0], "stdout")
}

fn builds(daemon: &Daemon) -> Vec<PathBuf> {
    entries(daemon.state().join("judged.builds"))
}

/// Until then, file times are too fresh to be relied on.
fn settle() {
    std::thread::sleep(Duration::from_millis(3_100));
}

#[test]
fn a_source_is_compiled_once_whatever_its_limits_and_its_report_says_so() {
    let mut daemon = Daemon::with_config(MARKED);
    let first = execute(&daemon, "", Value::Null);
    assert_has(&first, json!({"verdict": "AC", "compile": {"cached": ABSENT, "message": "warning\n"}}));
    daemon.restart();
    let mut again = execute(&daemon, "", json!({"limits": {"memory": "64MiB"}}));
    assert_eq!(again["cases"][0]["stdout"], first["cases"][0]["stdout"]);
    assert!(daemon.ctl(&["show", &id(&again, "run")]).stdout.contains("(in an earlier run)"));
    assert_eq!(again["compile"].as_object_mut().unwrap().remove("cached"), Some(json!(true)));
    assert_eq!(again["compile"], first["compile"]);
    assert_ne!(mark(&daemon, " "), first["cases"][0]["stdout"]);
}

#[test]
fn runs_that_come_together_share_one_compile() {
    let daemon = Setup { slots: Some(4), config: MARKED.into(), ..Setup::default() }.start();
    let marks: BTreeSet<_> = std::thread::scope(|clients| {
        [(); 6].map(|()| clients.spawn(|| mark(&daemon, "sleep 0.3"))).map(|client| client.join().unwrap()).into()
    });
    assert_eq!((marks.len(), builds(&daemon).len()), (1, 1));
}

#[test]
fn a_failed_compile_is_not_kept() {
    let daemon = Daemon::with_config(MARKED);
    let messages = [(); 2].map(|()| {
        let report = execute(&daemon, "cat mark; exit 1", Value::Null);
        assert_has(&report, json!({"verdict": "CE", "compile": {"cached": ABSENT}}));
        id(&report["compile"], "message")
    });
    assert_ne!(messages[0], messages[1]);
    assert_eq!(builds(&daemon), [] as [PathBuf; 0]);
}

#[test]
fn all_that_goes_into_a_build_makes_another() {
    let (home, source) = (Folder::with(&[("part", "1")]), json!({"name": "a.marked", "content": {"text": ""}}));
    let config = format!("{MARKED}identity = ['{}']", home.join("part"));
    let mut daemon = Daemon::with_config(&config);
    let mut seen = BTreeSet::new();
    let mut is_new = |daemon: &Daemon, build: Value| {
        let case = json!({"name": "1", "input": {"text": "0\n"}, "answer": {"text": ""}});
        let problem = json!({"cases": [case], "judging": {"builds": {"marked": build}}});
        let report = daemon.http("POST /v1/runs", json!({"problem": problem, "source": source})).json();
        seen.insert(id(&report["cases"][0]["difference"], "found"))
    };
    settle();
    let blob = |text: &str| format!("sha256:{}", crate::binding::sha256(text.as_bytes()));
    let variants = [
        json!({}),
        json!({"prepend": " "}),
        json!({"append": " "}),
        json!({"defines": ["A"]}),
        json!({"files": {"a.h": blob("")}}),
        json!({"files": {"b.h": blob("")}}),
        json!({"files": {"b.h": blob("0\n")}}),
    ];
    assert_eq!(variants.clone().map(|build| is_new(&daemon, build)), [true; 7]);
    assert_eq!(variants.map(|build| is_new(&daemon, build)), [false; 7]);

    home.write("part", "2");
    assert!(is_new(&daemon, json!({})));
    home.write("part", "1");
    assert!(!is_new(&daemon, json!({})));
    let header = format!("{config}\nprecompiled_header = {{name = 'a.h', output = 'a'}}");
    for changed in [config.replace("echo warning", "echo"), format!("compile_limits.pids = 99\n{config}"), header] {
        daemon.setup.config = changed;
        daemon.restart();
        assert!(is_new(&daemon, json!({})));
    }
}

#[test]
fn a_build_is_not_kept_under_a_toolchain_that_changed_while_it_was_made() {
    let home = Folder::with(&[("part", "1")]);
    let daemon = Daemon::with_config(format!("{MARKED}identity = ['{}']", home.join("part")));
    let begin = || id(&execute(&daemon, "sleep 41 || true", json!({"detach": true})), "run");
    let end_compile = || {
        let compiler = host::await_command(daemon.pid(), "sleep 41 ");
        host::signal(compiler.pid, SIGTERM);
        eventually("the compile to go on", || (!host::is_alive(compiler.pid)).then_some(()));
    };
    settle();
    let run = begin();
    host::await_command(daemon.pid(), "sleep 41 ");
    home.write("part", "2");
    // The run starts again.
    (0..2).for_each(|_| end_compile());
    assert_eq!(daemon.http(&format!("GET /v1/runs/{run}/wait"), "").json()["verdict"], "AC");
    home.write("part", "1");
    let run = begin();
    end_compile();
    assert_has(&daemon.http(&format!("GET /v1/runs/{run}/wait"), "").json(), json!({"compile": {"cached": ABSENT}}));
}

#[test]
fn those_used_longest_ago_make_room_but_last_while_they_are_in_use() {
    let mut daemon = Daemon::with_config(format!("build_cache = '100KiB'\n{MARKED}"));
    let [a, b, c] = ["a", "b", "c"].map(|name| format!("head -c 40000 /dev/zero >{name}"));
    let first = [&a, &b, &a, &c].map(|text| mark(&daemon, text));
    assert_eq!((mark(&daemon, &a), builds(&daemon).len()), (first[0].clone(), 2));
    assert_ne!(mark(&daemon, &b), first[1]);

    let slow = json!({"stdin": {"text": "42\n"}, "limits": {"wall": "99s"}, "detach": true});
    let run = id(&execute(&daemon, &a, slow), "run");
    let sleeper = host::await_command(daemon.pid(), "sleep 42 ");
    [&b, &c].into_iter().for_each(|text| drop(mark(&daemon, text)));
    assert_eq!(builds(&daemon).len(), 3);
    host::signal(sleeper.pid, SIGTERM);
    assert_eq!(daemon.http(&format!("GET /v1/runs/{run}/wait"), "").json()["cases"][0]["stdout"], first[0]);
    assert_eq!(builds(&daemon).len(), 2);

    let large = "head -c 200000 /dev/zero >large";
    assert_ne!(mark(&daemon, large), mark(&daemon, large));
    assert_eq!(builds(&daemon).len(), 2);
    daemon.reload(&format!("build_cache = 0\n{MARKED}"));
    eventually("no build to be kept", || builds(&daemon).is_empty().then_some(()));
    assert_ne!(mark(&daemon, &c), mark(&daemon, &c));
}

#[test]
fn a_build_is_of_the_sound_source_whatever_becomes_of_its_blob_meanwhile() {
    let config = format!("{MARKED}precompiled_header = {{name = 'a.h', output = 'a', then = 'sleep 41 || touch a'}}");
    let source = "#include <a.h>\nsleep 42 || echo sound >mark";
    for (is_mended_in_time, verdict) in [(true, "AC"), (false, "JE")] {
        let daemon = Daemon::with_config(&config);
        // Otherwise the run would have its own copy of the source, in memory.
        daemon.upload(source);
        std::thread::scope(|threads| {
            let run = threads.spawn(|| execute(&daemon, source, Value::Null));
            let header = host::await_command(daemon.pid(), "sleep 41 ");
            crate::upkeep::overwrite(&daemon.blob(source), &source.replace("sound", "damaged"));
            host::signal(header.pid, SIGTERM);
            let compiler = host::await_command(daemon.pid(), "sleep 42 ");
            if is_mended_in_time {
                daemon.upload(source);
            }
            host::signal(compiler.pid, SIGTERM);
            assert_has(&run.join().unwrap(), json!({"verdict": verdict}));
        });
        daemon.upload(source);
        let later = execute(&daemon, source, Value::Null);
        assert_has(&later, json!({"compile": {"cached": true}, "cases": [{"stdout": "sound\n"}]}));
    }
}

#[test]
fn a_damaged_build_is_made_again() {
    let mut daemon = Daemon::with_config(MARKED);
    let mut marks = BTreeSet::from([mark(&daemon, "")]);
    let mut is_made_again = |daemon: &Daemon| {
        let report = execute(daemon, "", Value::Null);
        assert_has(&report, json!({"verdict": "AC", "compile": {"cached": ABSENT}}));
        assert!(marks.insert(id(&report["cases"][0], "stdout")) && builds(daemon).len() == 1);
    };
    let file = |daemon: &Daemon, name: &str| builds(daemon)[0].join(name);
    settle();
    let (kept, modified) = (mark(&daemon, ""), file(&daemon, "program/mark").metadata().unwrap().modified().unwrap());
    assert_eq!(mark(&daemon, ""), kept);
    fs::write(file(&daemon, "program/mark"), "x".repeat(kept.len())).unwrap();
    File::open(file(&daemon, "program/mark")).unwrap().set_modified(modified).unwrap();
    is_made_again(&daemon);
    fs::remove_dir_all(daemon.state().join("judged.builds")).unwrap();
    is_made_again(&daemon);

    // As a power cut leaves them.
    for name in ["program/mark", "manifest.json"] {
        fs::write(file(&daemon, name), "").unwrap();
        daemon.restart();
        is_made_again(&daemon);
    }
}

#[test]
fn a_precompiled_header_serves_only_where_it_cannot_change_the_meaning() {
    // With -H the compiler lists what it includes, and marks a precompiled header with "!".
    let config = r#"
        [languages.cpp]
        precompiled_header.name = "bits/move.h"
        compile.command = ["{g++}", "-H", "-static", "-I.", "-o", "main", "{sources}"]
    "#;
    let main = r#"extern "C" int puts(const char *), access(const char *, int);
        int main() { int a = 1, b = 2; std::swap(a, b); puts(a == 2 && access("/program/bits", 0) ? "ok" : "no"); }"#;
    for no_isolation in [false, true] {
        let daemon = Setup { no_isolation, config: config.into(), ..Setup::default() }.start();
        for (start, verdict, is_used) in [
            ("// A comment\n#include <bits/move.h>", "AC", true),
            ("#include <bits/move.h>\nint other;", "AC", true),
            ("#pragma GCC optimize(\"O3\")\n#include <bits/move.h>", "AC", false),
            ("#include <bits/move.h>\nnamespace std {}", "AC", false),
            ("#include <bits/move.h>\nnot C++", "CE", false),
        ] {
            let report = daemon.judge_text("a.cpp", &format!("{start}\n{main}"), "");
            let used = id(&report["compile"], "message").starts_with("! ./bits/move.h.gch");
            assert_eq!((&report["verdict"], used), (&json!(verdict), is_used), "{report:#}");
        }
        assert_eq!(builds(&daemon).len(), 5);
    }
}

#[test]
fn the_built_in_header_is_kept_and_a_source_may_call_what_it_leaves_out() {
    let daemon = Daemon::start();
    for check in [
        "to_string(chrono::duration_cast<chrono::seconds>(count * 2500ms).count()) + 's' == \"2s\"",
        "abs(riemann_zetaf(count + 1) - M_PI * M_PI / 6) < 1e-4 && abs(betal(count, 4) - 0.25) < 1e-9",
    ] {
        let main = format!("int main(int count, char **) {{ puts({check} ? \"ok\" : \"no\"); }}");
        let report = daemon.judge_text("a.cpp", &format!("#include <bits/stdc++.h>\nusing namespace std;\n{main}"), "");
        assert_has(&report, json!({"verdict": "AC", "compile": {"message": ""}}));
    }
    assert_eq!(builds(&daemon).len(), 3, "{}", daemon.log());
}

#[test]
fn a_header_that_cannot_be_precompiled_or_kept_costs_one_try_and_no_verdict() {
    let header = "languages.cpp.precompiled_header.name = 'stdio.h'";
    for (config, why) in
        [("build_cache = '4KiB'", "cannot be kept"), ("languages.cpp.precompiled_header.output = 'x'", "no x")]
    {
        let daemon = Daemon::with_config(format!("{config}\n{header}"));
        for blank in ["", " "] {
            let source = format!("#include <stdio.h>\nint main() {{ puts(\"ok\"); }}{blank}");
            assert_eq!(daemon.judge_text("a.cpp", &source, "")["verdict"], "AC");
        }
        assert_eq!(daemon.log().matches(why).count(), 1, "{}", daemon.log());
    }
}

#[test]
fn an_empty_name_turns_the_header_off() {
    let daemon = Daemon::with_config("languages.cpp.precompiled_header.name = ''");
    assert_eq!(daemon.judge_text("a.cpp", "#include <>", "")["verdict"], "CE");
    assert!(!daemon.log().contains("precompiled"), "{}", daemon.log());
}
