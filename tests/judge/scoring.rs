//! Groups and scores, and what else a problem may set for its cases and builds.

use serde_json::json;

use crate::checkers::{checked, judge};
use crate::formats::BANK;
use crate::support::bank::{Bank, RIGHT, WRONG, id};
use crate::support::guest::{also_in_guest, apply};
use crate::support::{ABSENT, Daemon, Folder, Setup, assert_has};

const SUBTASKS: &str = "limits.cpu = '30s'
judging.groups = [{name = 'hard', accept_if_any = true}]
cases.1 = {group = 'hard', points = 70}
cases.2 = {group = 'hard', points = 30}";

#[test]
fn less_than_the_full_score_is_no_pass() {
    let bank = Bank::open();
    bank.edit(&[("problem.toml", SUBTASKS)]);
    let budget = id(&bank.json("budget open sum --attempts 2"), "budget");
    let said = bank.ctl(&format!("--json run sum {} --budget {budget}", bank.file(WRONG)));
    let group = json!({"name": "hard", "verdict": "AC", "score": 30.0, "max_score": 100.0});
    assert_has(&said.json(), json!({"verdict": "AC", "score": 30.0, "max_score": 100.0, "groups": [group]}));
    assert_eq!((said.status, &bank.json(&format!("budget show {budget}"))["passed"]), (1, &json!(false)));
    assert!(bank.ctl(&format!("run sum {}", bank.file(WRONG))).stdout.contains("1 of 2 passed, score 30 of 100"));
    assert_eq!(bank.ctl(&format!("run sum {}", bank.file(RIGHT))).status, 0);
    assert_has(
        &bank.json(&format!("run sum {} --fail-fast", bank.file(WRONG))),
        json!({"verdict": "WA", "score": ABSENT}),
    );
}

#[test]
fn a_rejudge_flips_on_a_score_and_reuses_only_cases_that_are_the_same_in_all() {
    let bank = Bank::open();
    bank.edit(&[("problem.toml", SUBTASKS)]);
    bank.settle("r", WRONG, "");
    bank.edit(&[("problem.toml", &SUBTASKS.replace("30}", "31}"))]);
    let flipped = json!({"score": 30.0, "new_score": 31.0, "flipped": true, "reused": 1});
    assert_has(&bank.json("rejudge --reuse"), json!({"results": [flipped]}));
    bank.edit(&[("problem.toml", &SUBTASKS.replace("30}", "30, limits.cpu = '9s'}"))]);
    let same = json!({"reasons": ["environment_changed"], "flipped": false, "reused": 1});
    assert_has(&bank.json("rejudge --reuse"), json!({"results": [same]}));
}

#[test]
fn a_checker_gives_partial_scores() {
    let daemon = Daemon::start();
    for (convention, scores, checker, verdict, score) in [
        ("testlib", "share", "echo points 0.25 >&2; exit 7", "WA", json!(2.5)),
        ("testlib", "points", "echo points 4 >&2; exit 7", "AC", json!(4.0)),
        ("testlib", "points", "echo partially correct '(50)' >&2; exit 50", "WA", json!(5.0)),
        ("testlib", "out_of", "echo points 4 >&2; exit 7", "WA", json!(4.0)),
        ("testlib", "out_of", "echo points 0 >&2; exit 7", "WA", json!(0.0)),
        ("testlib", "out_of", "echo points 10 >&2; exit 7", "AC", json!(10.0)),
        ("testlib", "out_of", "echo points 11 >&2; exit 7", "JE", json!(ABSENT)),
        ("kattis", "bounded", "echo 0.5 >$3/score_multiplier.txt; exit 42", "AC", json!(5.0)),
        ("kattis", "bounded", "echo 11 >$3/score.txt; exit 42", "JE", json!(ABSENT)),
        ("kattis", "points_required", "exit 42", "JE", json!(ABSENT)),
    ] {
        let problem = checked(convention, checker, &format!("scores = '{scores}'\n[cases.1]\npoints = 10"));
        assert_has(&judge(&daemon, &problem, "", ""), json!({"verdict": verdict, "score": score, "max_score": 10.0}));
    }
}

#[test]
fn a_grader_that_fails_is_je() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    problem.write(
        "problem.toml",
        "[judging]\ngrader = {files = 'g.sh', convention = 'kattis'}\ngroups = [{grader_arguments = [], points = 5}]",
    );
    for (grader, verdict) in [("echo TLE 2", "TLE"), ("echo AC", "JE"), ("echo AC 2; exit 1", "JE")] {
        problem.write("g.sh", grader);
        assert_eq!(judge(&daemon, &problem, "echo ok", "")["verdict"], verdict);
    }
}

#[test]
fn cases_and_languages_have_their_own_limits_and_a_flag_overrides_them() {
    let (daemon, hydro) = (Daemon::start(), format!("{BANK}/hydro"));
    let run = |source: &str, flags: &[&str]| daemon.ctl(&[&["--json", "run", &hydro, source], flags].concat()).json();
    let (shell, python) = (daemon.folder.write("a.sh", RIGHT), format!("{hydro}/submissions/accepted/add.py"));
    let limits = |cpu: f64, memory: u64| json!({"limits": {"cpu_ms": cpu, "memory_bytes": memory << 20}});
    for (report, factor) in [(run(&shell, &[]), 1.0), (run(&python, &[]), 4.0)] {
        assert_has(&report, limits(500.0 * factor, 64));
        let more_memory = limits(500.0 * factor, 128);
        assert_has(
            &report["cases"],
            json!([{"limits": ABSENT}, limits(1000.0 * factor, 64), more_memory, more_memory]),
        );
        assert_has(
            &daemon.ctl(&["--json", "replay", &id(&report, "run")]).json(),
            json!({"same": true, "changes": []}),
        );
    }
    assert_has(&run(&python, &["--cpu", "7s"])["cases"], json!([{}, {"limits": ABSENT}, limits(7000.0, 128), {}]));

    let problem = Folder::wanting_ok(2);
    problem.write("problem.toml", "cases.2.limits.output = 2");
    assert_has(&judge(&daemon, &problem, "echo ok", "")["cases"], json!([{"verdict": "AC"}, {"verdict": "OLE"}]));
}

#[apply(also_in_guest!)]
#[test]
fn named_files_replace_stdin_and_stdout_on_every_kind_of_daemon() {
    let problem = Folder::wanting_ok(2);
    problem.write("problem.toml", "[judging]\ninput_file = 'a.in'\noutput_file = 'a.out'");
    for daemon in Setup::each_kind().map(Setup::start) {
        for (source, flags, verdict) in [
            ("echo noise; cat; sed s/in/ok/ <>a.in >a.out; echo spoilt >a.in", "", "AC"),
            ("echo ok", "", "WA"),
            (&format!("ln -sf {} a.out; true", problem.join("1.ans")), "", "WA"),
            ("head -c 9000 /dev/zero >a.out; true", "--output 8192", "OLE"),
            // Like stdout, it is not the program's memory.
            ("head -c 30000000 /dev/zero >a.out", "--memory 24MiB --fail-fast", "WA"),
        ] {
            assert_has(&judge(&daemon, &problem, source, flags), json!({"verdict": verdict}));
        }
    }
}

#[test]
fn a_folder_is_a_candidate_of_several_files() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let c = Folder::with(&[
        ("a.c", "#include \"in/b.h\"\nint main() { say(); }"),
        ("in/b.h", "void say();"),
        ("a.out", "\x7fELF"),
    ]);
    c.write("in/b.c", "#include <stdio.h>\nvoid say() { puts(\"ok\"); }");
    assert_has(&daemon.judge(problem.path(), c.path(), ""), json!({"verdict": "AC", "language": "c"}));

    let python = Folder::with(&[("start.py", "import word; print(word.it)"), ("word.py", "it = 'ok'")]);
    daemon.ctl(&["run", problem.path(), python.path()]).assert_failed(2, "name the one to start from with --entry");
    daemon.ctl(&["run", problem.path(), python.path(), "--entry", "x.py"]).assert_failed(2, "\"x.py\" is none of");
    let [right, wrong] =
        ["start.py", "word.py"].map(|entry| daemon.judge(problem.path(), python.path(), &format!("--entry {entry}")));
    assert_eq!([&right["verdict"], &wrong["verdict"]], ["AC", "WA"]);
    assert_ne!(right["binding"]["candidate"], wrong["binding"]["candidate"]);
}

#[test]
fn an_edit_to_any_file_of_an_example_makes_its_result_stale() {
    let bank = Bank::open();
    bank.edit(&[
        ("submissions/accepted/two/main.sh", ". \"${0%/*}/lib.sh\""),
        ("submissions/accepted/two/lib.sh", RIGHT),
    ]);
    let folder = bank.problem.join("submissions/accepted/two");
    let (review, run) = (bank.json(&format!("review sum {folder}")), bank.json(&format!("run sum {folder}")));
    assert_eq!([&review["name"], &run["verdict"]], ["accepted/two", "AC"]);
    assert_eq!(bank.accept("r", &id(&review, "review"), &id(&run, "run"), "").status, 0);
    bank.edit(&[("submissions/accepted/two/lib.sh", WRONG)]);
    assert_has(&bank.json("rejudge"), json!({"results": [{"reasons": ["candidate_changed"], "new_verdict": "WA"}]}));
    assert!(bank.json(&format!("review sum {folder}"))["source_diff"].as_str().unwrap().contains("+++ lib.sh"));
}

#[test]
fn a_candidate_is_wrapped_and_held_to_the_problems_languages() {
    let daemon = Daemon::start();
    let report = daemon.judge(&format!("{BANK}/qingdao"), &daemon.folder.write("a.py", "\u{feff}larger = 0"), "");
    assert_has(&report, json!({"verdict": "WA", "score": 60.0}));
    let said = daemon.ctl(&["--json", "run", &format!("{BANK}/qingdao"), &daemon.folder.join("a.py"), "--cpu", "9s"]);
    assert_eq!(said.json()["limits"]["wall_ms"], 19_000.0);
    let hustoj = crate::formats::edited("hustoj", &[("append.py", "", "print(larger + 3)")]);
    assert_eq!(daemon.judge(hustoj.path(), &daemon.folder.join("a.py"), "")["score"], 60.0);
    let said = daemon.ctl(&["run", &format!("{BANK}/luogu"), &daemon.folder.join("a.py")]);
    said.assert_failed(2, "the problem does not take python, only cpp");
}

#[test]
#[ignore = "needs Java, Go, Node and PyPy: scripts/test installs them and runs it"]
fn java_and_go_take_several_files_and_pypy_has_room_for_its_garbage() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let java = "public class Start { public static void main(String[] a) { System.out.println(p.Word.IT); } }";
    let go = "package main\nimport \"fmt\"\nfunc main() { fmt.Println(it) }";
    for files in [
        [("Start.java", java), ("p/Word.java", "package p; public class Word { public static String IT = \"ok\"; }")],
        [("a.go", go), ("b.go", "package main\nconst it = \"ok\"")],
    ] {
        assert_has(&daemon.judge(problem.path(), Folder::with(&files).path(), ""), json!({"verdict": "AC"}));
    }
    assert_eq!(daemon.judge_text("a.java", "class a { int main() { return 0; } }", "")["verdict"], "CE");
    let unused_typo = Folder::with(&[("main.js", "console.log('ok')"), ("other.js", "(")]);
    assert_eq!(daemon.judge(problem.path(), unused_typo.path(), "")["verdict"], "CE");
    let piece = "b'x' * (1 << 16) + bytes([n % 256])";
    let source = format!(
        "import __pypy__\nlive = [{piece} for n in range(2457)]\nfor n in range(20000): live[n % 9] = {piece}\nprint('ok')"
    );
    assert_has(&daemon.judge_text("a.py", &source, "--lang pypy"), json!({"verdict": "AC", "language": "pypy"}));
    let source = format!("live = [{piece} for n in range(8000)]");
    assert_eq!(daemon.judge_text("a.py", &source, "--lang pypy")["verdict"], "MLE");
}

#[test]
fn the_settings_in_the_docs_work() {
    let problem = Folder::wanting_ok(2);
    problem.write("problem.toml", crate::support::example("judging.md", "toml"));
    problem.write("check.cpp", "int main() {}");
    assert_has(
        &judge(&Daemon::start(), &problem, "", ""),
        json!({"verdict": "AC", "score": 100.0, "max_score": 100.0}),
    );
}
