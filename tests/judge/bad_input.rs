//! Bad input gets one message that names the cause. Untidy input works.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::support::{Daemon, Folder, JUDGED, SUM, Said, assert_has, judgectl, solution};

#[test]
fn a_bad_problem_folder_is_refused_naming_the_file() {
    let (daemon, source) = (Daemon::start(), solution("accepted/sum.py"));
    let check = |problem: &Folder, cause: &str| {
        let said = daemon.ctl(&["--json", "run", problem.path(), &source]);
        said.assert_failed(2, cause);
        assert_eq!(
            (said.stderr.matches("judgectl:").count(), said.json()["detail"].is_string()),
            (1, true),
            "{said:?}"
        );
    };
    check(&Folder::with(&[("notes.txt", "")]), "has no cases");
    for (name, content, cause) in [
        ("deep/2.in", &b""[..], "deep/2.in has no answer"),
        ("1.out", b"", "1.out are both for the same case"),
        ("1.IN", b"", "1.in are both for the same case"),
        ("problem.toml", b"[limits]\ncpus = '1s'", "unknown field `cpus`"),
        ("problem.toml", b"[limits]\ncpu = 1", "needs its unit"),
        ("problem.toml", b"[limits]\nmemory = 128", "the memory limit is 128 B"),
        ("problem.toml", b"comparison.absolute_tolerance = 0.1", "needs comparison by tokens"),
        ("problem.toml", b"[limits", "problem.toml: TOML parse error at line 1"),
        ("problem.toml", b"\xff\xfe[\0", "not UTF-8"),
    ] {
        let problem = Folder::wanting_ok(1);
        problem.write(name, content);
        check(&problem, cause);
    }

    let problem = Folder::with(&[("1.ans", "")]);
    let input = problem.join("1.in");
    symlink("nowhere", &input).unwrap();
    check(&problem, "1.in: No such file");
    fs::remove_file(&input).unwrap();
    nix::unistd::mkfifo(input.as_str(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    check(&problem, "1.in: it is not a regular file");
    fs::remove_file(&input).unwrap();
    File::create(&input).unwrap().set_len((1 << 30) + 1).unwrap();
    check(&problem, "1.in is larger than 1 GiB");
    assert_eq!(daemon.judge(SUM, &source, "")["verdict"], "AC");
}

#[test]
fn a_bad_command_line_is_refused_naming_the_cause() {
    let (daemon, source, folder) = (Daemon::start(), solution("accepted/sum.py"), Folder::new());
    for (arguments, cause) in [
        (&["run", "/no/such/problem", &source][..], "/no/such/problem: No such file"),
        (&["run", &source, SUM], "is not a folder"),
        (&["run", "sum", &source], "write ./sum"),
        (&["run", SUM, "missing.py"], "missing.py: No such file"),
        (&["run", SUM, SUM], "its files are in c, cpp, go"),
        // Reading this fails even for root.
        (&["run", SUM, "/proc/self/mem"], "cannot read /proc/self/mem"),
        (&["run", SUM, &folder.write("large.py", "#".repeat((4 << 20) + 1))], "larger than 4 MiB"),
        (&["run", SUM, &folder.write("a.cobol", "")], "no language claims the extension of \"a.cobol\""),
        (&["run", SUM, &source, "--lang", "cobol"], "unknown language \"cobol\": the languages are"),
        (&["run", SUM, &source, "--cpu", "2"], "needs its unit"),
        (&["run", SUM, &source, "--wall", "-1s"], "not a time"),
        (&["run", SUM, &source, "--memory", "128MB"], "write 128MiB"),
        (&["run", SUM, &source, "--memory", "1024GiB"], "this host has only"),
        (&["run", SUM], "<SOURCE>"),
        (&["run", SUM, &source, "--pids", "0"], "the pids limit is 0"),
        (&["run", SUM, &source, "--compare", "words"], "lines, tokens, exact"),
        (&["run", SUM, &source, "--compare", "tokens", "--tolerance", "nan"], "finite"),
        (&["exec", &source, "--stdin", "missing.txt"], "missing.txt: No such file"),
        (&["show", "../x y?"], "there is no run \"../x y?\""),
        (&["--slots", "1", "doctor"], "need --local"),
        (&["--local", "doctor"], "not both"),
    ] {
        let said = Said::by(daemon.command(arguments).arg("--json"));
        said.assert_failed(2, cause);
        assert!(said.json()["detail"].as_str().unwrap().contains(cause), "{said:?}");
    }
}

#[test]
fn a_bad_config_stops_either_binary_with_its_key() {
    let folder = Folder::new();
    for (config, cause) in [
        (folder.write("a.toml", "slotz = 2"), "unknown field `slotz`"),
        (folder.join("b.toml"), "b.toml: No such file"),
    ] {
        let flags = ["--config", &config, "--state", &folder.join("state")];
        Said::by(Command::new(JUDGED).args(flags)).assert_failed(2, cause);
        Said::by(judgectl(flags).args(["--local", "doctor"])).assert_failed(2, cause);
    }
}

#[test]
fn an_untidy_problem_folder_works() {
    let problem = Folder::with(&[
        (
            "problem.toml",
            "\u{feff}[limits]\r\noutput = \"1 KiB\"\r\n\r\n[comparison]\r\nmode = \"tokens\"\r\nabsolute_tolerance = 0.1\r\n",
        ),
        ("1.IN", "2 3\r\n"),
        ("1.ANS", "\u{feff}5.05\r\n\r\n"),
        ("10.in", "1 1"),
        ("10.out", "2"),
        ("2 two.v1.in", "1 2\n"),
        ("2 two.v1.Out", "3\n"),
        ("数据/样例 1.in", "0 0\n"),
        ("数据/样例 1.ans", "0\n"),
        (".DS_Store", ""),
        ("._1.in", ""),
        ("__MACOSX/1.in", ""),
        ("a.out", ""),
    ]);
    let source = problem.write("解 答.PY", "\u{feff}print(sum(map(int, input().split())))\r\n");
    let said = Said::after(Daemon::start().begin(problem.path(), &source, ""));
    let cases = ["1", "2 two.v1", "10", "数据/样例 1"].map(|name| json!({"name": name}));
    assert_has(&said.json(), json!({"verdict": "AC", "cases": cases, "limits": {"output_bytes": 1024}}));
    assert!(said.stderr.contains("a.out has no input") && said.stderr.lines().count() == 1, "{said:?}");
}

#[test]
fn an_answer_saved_on_windows_matches_by_lines_but_not_exactly() {
    let (daemon, problem) = (Daemon::start(), Folder::with(&[("1.in", ""), ("1.ans", "\u{feff}ok \r\n\r\n")]));
    let verdict = |flags| daemon.judge(problem.path(), &problem.program("passes"), flags)["verdict"].clone();
    assert_eq!([verdict(""), verdict("--compare exact")], ["AC", "WA"]);
}

#[test]
#[ignore = "too slow for the quick loop: scripts/test runs it"]
fn the_size_limits_sit_above_ten_thousand_cases_and_a_case_of_256_mib() {
    let daemon = Daemon::start();
    let many = Folder::wanting_ok(10_000);
    assert_has(&daemon.judge(many.path(), &many.program("passes"), ""), json!({"verdict": "AC", "passed": 10_000}));
    let large = Folder::new();
    fs::hard_link(large.write("1.in", "0123456789abcde\n".repeat(16 << 20)), large.join("1.ans")).unwrap();
    assert_has(
        &daemon.judge(large.path(), &large.program("copies_its_input"), "--output 256MiB"),
        json!({"verdict": "AC"}),
    );
}
