//! Each digest moves with what it covers, and with nothing else.

use std::fs::{self, File};
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Daemon, Folder, Said, Setup, assert_has, example, host};

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Which digests differ between two reports.
fn moved(before: &Value, after: &Value) -> Vec<&'static str> {
    assert!(before["binding"].is_object() && after["binding"].is_object(), "{before} {after}");
    ["candidate", "oracle", "environment"]
        .into_iter()
        .filter(|name| before["binding"][name] != after["binding"][name])
        .collect()
}

#[test]
fn a_change_moves_only_the_digest_that_covers_it() {
    let daemon = Daemon::start();
    let original = [("1.in", "a"), ("1.ans", "ok"), ("2.in", "b"), ("2.ans", "ok"), ("a.py", "print('ok')")];
    let judge = |changes: &[(&str, &str)], source, flags| {
        let problem = Folder::with(&[&original[..], changes].concat());
        daemon.judge(problem.path(), &problem.join(source), flags)
    };
    let first = judge(&[], "a.py", "");
    for (changes, source, flags, expected) in [
        (&[("other name.py", "print('ok')")][..], "other name.py", "", &[][..]),
        (&[("statement.md", "Print ok."), ("submissions/accepted/1.in", "")], "a.py", "--fail-fast", &[]),
        (&[("a.py", "print('ok') ")], "a.py", "", &["candidate"]),
        (&[("2.ans", "ok\n")], "a.py", "", &["oracle"]),
        (&[("1.in", "b"), ("2.in", "a")], "a.py", "", &["oracle"]),
        (&[("3.in", "a"), ("3.ans", "ok")], "a.py", "", &["oracle"]),
        (&[], "a.py", "--compare tokens", &["oracle"]),
        (&[("problem.toml", "limits.memory = '255MiB'")], "a.py", "", &["environment"]),
        (&[], "a.py", "--cpu 59s", &["environment"]),
        (&[], "a.py", "--pids 15", &["environment"]),
        (&[], "a.py", "--lang c", &["environment"]),
    ] {
        assert_eq!(moved(&first, &judge(changes, source, flags)), expected, "{changes:?} {flags}");
    }
}

#[test]
fn the_name_counts_where_the_language_cares() {
    let daemon = Daemon::start();
    assert_eq!(moved(&daemon.judge_program("passes", ""), &daemon.judge_program("aborts", "")), ["candidate"]);
}

#[test]
fn daemons_agree_unless_their_isolation_differs() {
    let reports: Vec<_> =
        Setup::each_kind().map(|setup| setup.start().judge_text("a.c", "int main(void) {}", "")).collect();
    assert_eq!(moved(&reports[0], &reports[1]), [] as [&str; 0]);
    assert_eq!(moved(&reports[0], &reports[2]), ["environment"]);
}

/// A toolchain outside /usr, which is a shell script and a library of one file.
pub fn toy_toolchain() -> (Folder, String) {
    let home = Folder::with(&[("lib/word", "ok"), ("unrelated", "1")]);
    home.write_executable("bin/toy", "#!/bin/sh\nword=$(cat ${0%/bin/toy}/lib/word)\n. \"$1\"\n");
    let config = format!(
        r#"
        [languages.toy]
        extensions = ["toy"]
        source = "main.toy"
        requires = []
        locate = "echo home={}"
        identity = ["{{home}}/bin/toy", "{{home}}/lib"]
        run.command = ["{{home}}/bin/toy", "{{program}}/{{source}}"]
        run.mounts = ["{{home}}/lib/word", "/usr", "/bin", "/lib", "/lib64"]
        "#,
        home.path()
    );
    (home, config)
}

#[test]
fn the_environment_follows_the_toolchains_content_under_a_running_daemon() {
    let (home, config) = toy_toolchain();
    let daemon = Daemon::with_config(config);
    let judge = || daemon.judge_text("a.toy", "echo $word", "");
    // Fresh files are never cached, and this test is about the cache.
    let settle = || std::thread::sleep(Duration::from_millis(3_100));
    settle();
    let first = judge();
    assert_has(&first, json!({"verdict": "AC", "compile": null}));
    home.write("unrelated", "2");
    assert_eq!(moved(&first, &judge()), [] as [&str; 0]);

    let word = home.join("lib/word");
    let modified = fs::metadata(&word).unwrap().modified().unwrap();
    fs::write(&word, "no").unwrap();
    File::options().write(true).open(&word).unwrap().set_modified(modified).unwrap();
    settle();
    let edited = judge();
    assert_eq!((moved(&first, &edited), &edited["verdict"]), (vec!["environment"], &json!("WA")));

    // Replaced as a package manager does it, while the slots' roots still hold the old file.
    fs::rename(home.write("new", "ok"), &word).unwrap();
    let restored = judge();
    assert_eq!((moved(&first, &restored), &restored["verdict"]), (vec![], &json!("AC")));

    let (_elsewhere, config) = toy_toolchain();
    assert_eq!(moved(&first, &Daemon::with_config(config).judge_text("a.toy", "echo $word", "")), [] as [&str; 0]);
}

#[test]
fn the_environment_follows_a_linked_folder_inside_the_toolchain() {
    let (home, config) = toy_toolchain();
    home.write("elsewhere/deep/part", "1");
    for (link, target) in [("lib/linked", "../elsewhere"), ("lib/dangling", "nowhere"), ("elsewhere/loop", "../lib")] {
        std::os::unix::fs::symlink(target, home.join(link)).unwrap();
    }
    let daemon = Daemon::with_config(config);
    std::thread::sleep(Duration::from_millis(3_100));
    let first = daemon.judge_text("a.toy", "echo $word", "");
    assert_eq!(first["verdict"], "AC");
    home.write("elsewhere/deep/part", "2");
    assert_eq!(moved(&first, &daemon.judge_text("a.toy", "echo $word", "")), ["environment"]);
}

#[test]
fn the_environment_has_the_harness_and_the_system_call_policy_by_content() {
    let daemon = Daemon::start();
    let problem = Folder::with(&[("1.in", "f()"), ("problem.toml", "judging.function.names = ['f']")]);
    let report = daemon.judge(problem.path(), &problem.write("a.py", "def f(): pass"), "");
    let database = rusqlite::Connection::open(daemon.state().join("judged.db")).unwrap();
    let query = "SELECT manifest ->> 'harness', manifest ->> 'system_calls' FROM environments WHERE digest = ?";
    let stored = |row: &rusqlite::Row<'_>| Ok([row.get::<_, String>(0)?, row.get(1)?]);
    let [harness, system_calls] =
        database.query_row(query, [report["binding"]["environment"].as_str()], stored).unwrap();
    let recompute = "
from pathlib import Path
root = Path('src/harness')
names = ['main.py'] + sorted(str(path.relative_to(root)) for path in root.glob('*/*.py')) + ['judged_zygote.py']
print(digest('judged.harness.1', *(it for name in names for it in ('name', name, 'content', blob((root / name).read_bytes())))))";
    let mut python = std::process::Command::new("python3");
    python.args(["-c", &(example("digests.md", "python") + recompute)]).current_dir(env!("CARGO_MANIFEST_DIR"));
    assert_eq!(Said::by(&mut python).stdout.lines().last(), Some(&*harness));

    for (field, digest) in [("harness", harness), ("system_calls", system_calls)] {
        let set = |value: &str| {
            database.execute(&format!("UPDATE environments SET manifest = json_set(manifest, '$.{field}', ?)"), [value])
        };
        set(&format!("sha256:{}", sha256(b"other"))).unwrap();
        assert_eq!(daemon.ctl(&["check"]).status, 1, "the digest does not cover {field}");
        set(&digest).unwrap();
        assert_eq!(daemon.ctl(&["check"]).status, 0);
    }
}

#[test]
fn a_run_starts_again_if_its_toolchain_changes_midway() {
    let (home, config) = toy_toolchain();
    let (daemon, problem) = (Daemon::with_config(config), Folder::wanting_ok(1));
    let source = problem.write("a.toy", "[ $word = no ] || sleep 40; echo $word");
    let run = daemon.begin(problem.path(), &source, "");
    let sleeper = host::await_command(daemon.pid(), "sleep 40 ");
    home.write("lib/word", "no");
    host::signal(sleeper.pid, nix::sys::signal::SIGTERM);
    let report = Said::after(run).json();
    assert_has(&report, json!({"verdict": "WA", "binding": daemon.judge(problem.path(), &source, "")["binding"]}));
}

#[test]
fn the_cpp_toolchain_includes_its_back_end_and_standard_library() {
    let daemon = Daemon::start();
    daemon.judge_text("a.cpp", "int main() {}", "");
    let database = rusqlite::Connection::open(daemon.state().join("judged.db")).unwrap();
    let covers = |name: &str| {
        let query = "SELECT count(*) > 0 FROM file_digests WHERE CAST(path AS TEXT) LIKE '%/' || ?";
        database.query_row(query, [name], |row| row.get::<_, bool>(0)).unwrap()
    };
    assert_eq!(
        ["cc1plus", "libstdc++.a", "libc.a", "stl_vector.h", "stdio.h", "wchar.h", "ls"].map(covers),
        [true, true, true, true, true, true, false]
    );
}

#[test]
fn the_program_in_the_docs_recomputes_a_runs_digests() {
    let problem = Folder::with(&[("1.in", "2 3\n"), ("1.ans", "5\n"), ("a.py", "print(5)\n")]);
    let binding = &Daemon::start().judge(problem.path(), &problem.join("a.py"), "")["binding"];
    let printed = Said::by(std::process::Command::new("python3").args(["-c", &example("digests.md", "python")])).stdout;
    assert_eq!(printed.lines().collect::<Vec<_>>(), [&binding["candidate"], &binding["oracle"]]);
}
