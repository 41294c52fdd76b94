//! Each format is read into the one model, and what is not supported is refused by name.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::checkers::judge;
use crate::support::{Daemon, Folder, Said, assert_has};

pub const BANK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/bank");

/// A copy of one of the bank's problems, with text put in place of other text, or else at the end of a file.
pub fn edited(problem: &str, edits: &[(&str, &str, &str)]) -> Folder {
    let copy = Folder::new();
    assert!(Command::new("cp").args(["-rT", &format!("{BANK}/{problem}"), copy.path()]).status().unwrap().success());
    for (file, old, new) in edits {
        let text = fs::read_to_string(copy.join(file)).unwrap_or_default();
        assert!(text.contains(old), "{file} lacks {old}");
        copy.write(file, if old.is_empty() { text + new } else { text.replacen(old, new, 1) });
    }
    copy
}

/// One line for each solution of a `verify`.
pub fn outcomes(verification: &Value) -> Vec<String> {
    let problems = verification["problems"].as_array().unwrap();
    let submissions = problems.iter().flat_map(|problem| problem["submissions"].as_array().unwrap());
    submissions
        .map(|it| format!("{} {} {} {}", it["path"], it["verdict"], it["score"], it["outcome"]).replace('"', ""))
        .collect()
}

#[test]
fn every_format_and_kind_of_problem_gives_its_solutions_their_labels_and_scores() {
    let said = Daemon::start().ctl(&["--json", "verify", BANK]);
    let summary = |problem: &Value| {
        let scores = problem["submissions"].as_array().unwrap().iter().map(|it| match it["score"].as_f64() {
            Some(score) => format!(" {}:{score}", it["verdict"]),
            None => format!(" {}", it["verdict"]),
        });
        format!("{} {}{}", problem["path"], problem["format"], scores.collect::<String>())
            .replace(BANK, "")
            .replace('"', "")
    };
    assert_eq!(
        said.json()["problems"].as_array().unwrap().iter().map(summary).collect::<Vec<_>>(),
        [
            "/cms cms WA:30 AC:100",
            "/cms-outputs cms AC:100 WA:50",
            "/cms-relay cms AC:100 RE:0 WA:50",
            "/divisor kattis AC:50 AC:25 WA:0",
            "/dmoj dmoj AC:50 WA:20",
            "/domjudge domjudge AC:30 WA:0 WA:10",
            "/fps.xml/1 fps AC null",
            "/fps.xml/2 fps AC",
            "/guess kattis AC RE WA",
            "/hustoj hustoj AC:100 WA:60",
            "/hydro hydro AC:100 WA:65",
            "/luogu luogu AC:100 WA:70",
            "/polygon polygon AC:100 WA:0 WA:0",
            "/polygon-interactive polygon AC WA",
            "/qingdao qingdao AC:100",
            "/relay kattis AC WA",
            "/scale kattis AC:100 WA:65 WA:0",
            "/subarray kattis AC:100 AC:100 AC:40 WA:0 AC:60",
            "/syzoj syzoj AC:100 WA:60",
            "/uoj uoj AC:100 WA:30 WA:97",
        ],
        "{said:#?}"
    );
    assert_eq!(said.status, 0, "{said:#?}");
}

#[test]
fn each_format_keeps_its_own_comparison() {
    let daemon = Daemon::start();
    let (flat, kattis) = (["1.in", "1.out"], ["data/secret/1.in", "data/secret/1.ans"]);
    for (mark, [input, answer], verdicts) in [
        (("problem.yaml", ""), kattis, "AC AC AC AC"),
        (("problem.yaml", "validator_flags: case_sensitive space_change_sensitive"), kattis, "AC WA WA WA"),
        (("config.yaml", "time: 1s"), flat, "AC WA WA AC"),
        (("config.yaml", "checker_type: strict"), flat, "AC WA WA WA"),
        (("config.yaml", "checker_type: testlib\nchecker: wcmp"), flat, "AC WA AC AC"),
        (("config.yml", "1.in: {timeLimit: 1000}"), flat, "AC WA WA AC"),
        (("info", r#"{"test_cases": {}}"#), flat, "AC WA WA WA"),
    ] {
        let problem = Folder::with(&[mark, (input, ""), (answer, "a\nb\n")]);
        let judged = [r"a\nb\n", r"A\nB\n", r"a b\n", r"a \nb\n"]
            .map(|text| judge(&daemon, &problem, &format!("printf '{text}'"), ""));
        assert_eq!(judged.map(|report| report["verdict"].as_str().unwrap().to_owned()).join(" "), verdicts, "{mark:?}");
    }
}

#[test]
fn cases_are_found_and_ordered_as_their_own_judge_does() {
    let daemon = Daemon::start();
    for (files, names) in [
        (
            "problem.yaml data/secret/10.in data/secret/10.ans data/secret/2.in data/secret/2.ans data/secret/1/a.in data/secret/1/a.ans",
            "secret/1/a secret/10 secret/2",
        ),
        (
            "testdata/config.yaml testdata/input10.txt testdata/output10.txt testdata/input2.txt testdata/output2.txt",
            "input2.txt input10.txt",
        ),
        ("testdata/config.yaml testdata/a.in1 testdata/a.ou1 testdata/x.in testdata/x.out", "a.in1"),
        (
            "testdata/config.yaml testdata/s2-1.in testdata/s2-1.ans testdata/s1-1.in testdata/s1-1.OUT",
            "s1-1 s2-1 group 1 group 2",
        ),
    ] {
        let report =
            judge(&daemon, &Folder::with(&files.split(' ').map(|name| (name, "")).collect::<Vec<_>>()), "", "");
        let of = |key: &str, word: &str| {
            report[key]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| format!("{word}{}", it["name"].as_str().unwrap()))
                .collect::<Vec<_>>()
        };
        assert_eq!([of("cases", ""), of("groups", "group ")].concat().join(" "), names);
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let daemon = Daemon::start();
    let source = daemon.folder.write("a.py", "");
    for (problem, file, old, new, cause) in [
        ("guess", "problem.yaml", "interactive", "submit-answer", "problem.yaml: type: submit-answer is not supported"),
        ("guess", "problem.yaml", "2025-09", "2031-01", "2031-01 is not supported"),
        ("guess", "problem.yaml", "time_limit", "time_limt", "limits: the key `time_limt` is not supported"),
        ("guess", "static_validator/a.py", "", "", "static validators are not supported"),
        ("subarray", "problem.yaml", "", "scoring: {objective: min}", "objective: min is not supported"),
        ("subarray", "problem.yaml", "", "validator_flags: fuzzy", "has no flag \"fuzzy\""),
        ("subarray", "data/secret/testdata.yaml", "first_error", "median", "has no flag \"median\""),
        ("subarray", "data/secret/small/9.in", "", "", "small/9.in has no answer"),
        ("divisor", "problem.yaml", "validation: custom", "", "does not say `validation: custom`"),
        ("scale", "data/secret/real/test_group.yaml", "secret/whole", "secret/all", "it requires \"secret/all\""),
        ("domjudge", "domjudge-problem.ini", "", "special_run = mine", "the key `special_run` is not supported"),
        ("domjudge", "data/secret/testdata.yaml", "", "reject_score: 1", "`reject_score` is not supported"),
        ("scale", "data/test_group.yaml", "", "max_score: 5", "only secret and the folders directly in it"),
        ("guess", "data/secret/3.IN", "", "", "3.IN must have its extension in lower case"),
        (
            "guess",
            "submissions/submissions.yaml",
            "",
            &format!("? '{}'\n: {{}}", "*a".repeat(99_999)),
            "longer than 240",
        ),
        ("scale", "submissions/accepted/a.py", "", &"{{error}}".repeat(1_100_000), "grows by more than 4 MiB"),
        ("hydro", "testdata/config.yaml", "", "checker_type: testlib\nchecker: caseicmp", "caseicmp is not built in"),
        ("hustoj", "spj.c", "", "argv[2]", "HUSTOJ's or QingdaoU's"),
        ("polygon", "problem.xml", "<judging ", "<judging run-count=\"2\" ", "run-count"),
        ("polygon", "problem.xml", "<assets>", "<assets><scorer/>", "<scorer> is not supported"),
        (
            "polygon",
            "problem.xml",
            "count>3",
            "count>4",
            "tests/04 is missing: make the tests with `judgectl problem build`",
        ),
        ("dmoj", "init.yml", "", "custom_judge: a.py", "custom_judge: a grader in Python is not supported"),
        ("dmoj", "init.yml", "", "symlinks: {a: b}", "the key `symlinks` is not supported"),
        ("dmoj", "checker.py", "**kwargs", "submission_source", "uses submission_source is not supported"),
        ("uoj", "problem.conf", "judger on", "judger off", "a problem's own judger is not supported"),
        ("uoj", "problem.conf", "", "token secret", "the key `token` is not supported"),
        ("uoj", "problem.conf", "end_2 2", "end_2 9", "subtask_end_2: it must be above"),
        ("syzoj", "data.yml", "type: min", "type: mul", "mul is not supported together with a checker"),
        ("syzoj", "data.yml", "", "interactor: {fileName: a}", "the key `interactor` is not supported"),
        ("cms", "task.yaml", "", "score_type: GroupThreshold", "GroupThreshold is not supported"),
        ("cms", "task.yaml", "", "n_input: 3", "gen/GEN lists 2 cases"),
        ("cms", "task.yaml", "", "output_only_testcases: 1", "the key `output_only_testcases` is not supported"),
        ("hydro", "testdata/config.yaml", "", "type: communication", "type: communication is not supported"),
        ("hydro", "testdata/config.yaml", "", "checker_type: lemon", "lemon is not supported"),
        ("hydro", "testdata/config.yaml", "", "multi_pass: 2", "the key `multi_pass` is not supported"),
        ("hydro", "testdata/config.yaml", "a3.out", "../../../etc/passwd", "passwd is missing"),
        ("luogu", "config.yml", "sum3.in", "sum4.in", "sum4.in: there is no such case"),
        ("qingdao", "problem.json", "\"C\"", "\"Pascal\"", "the checker: unknown language \"pascal\""),
        ("hustoj", "interactor.cc", "", "", "interactor in HUSTOJ's own convention is not supported"),
    ] {
        daemon.ctl(&["run", edited(problem, &[(file, old, new)]).path(), &source]).assert_failed(2, cause);
    }
    daemon.ctl(&["run", BANK, &source]).assert_failed(2, "holds 20 problems: name one, such as");
    daemon.ctl(&["run", &format!("{BANK}/divisor"), &source, "--compare", "exact"]).assert_failed(2, "do not apply");
}

#[test]
fn a_comment_or_a_file_beside_a_helper_changes_no_oracle() {
    let daemon = Daemon::start();
    let oracle = |problem: Folder| {
        let added = daemon.ctl(&["--json", "problem", "add", "same", problem.path()]).json();
        crate::support::bank::id(&added, "oracle")
    };
    for (problem, edit) in
        [("uoj", ("problem.conf", "", "# token secret\n")), ("cms-relay", ("check/manager.h", "", ""))]
    {
        assert_eq!(oracle(edited(problem, &[edit])), oracle(edited(problem, &[])), "{problem}");
    }
}

#[test]
fn one_bad_problem_does_not_stop_a_bank() {
    let (daemon, bank) = (Daemon::start(), Folder::new());
    let fps = fs::read_to_string(format!("{BANK}/fps.xml")).unwrap();
    bank.write("day1/set.xml", fps.replacen("<item>", "<item><sample_input>1</sample_input></item><item>", 1));
    bank.write("day1/broken/problem.yaml", "[");
    bank.write("day1/half.zip", "PK\x03\x04");
    let said = daemon.ctl(&["--json", "problem", "add", "c", bank.path()]);
    said.assert_failed(2, "c-day1-set-1 is not added");
    let stored = json!([{"problem": "c-day1-set-2"}, {"problem": "c-day1-set-3"}]);
    assert_has(&said.json(), json!({"problems": stored, "errors": [{"path": bank.join("day1/broken")}, {}, {}]}));

    let said = daemon.ctl(&["--json", "verify", bank.path()]);
    let standings = ["refused", "refused", "refused", "passed", "passed"].map(|outcome| json!({"outcome": outcome}));
    assert_has(&said.json(), json!({"problems": standings}));
    said.assert_failed(2, "samples alone decide nothing");
    let report = daemon.judge(&bank.join("day1/set.xml/2"), &bank.write("a.py", "print(a + b)"), "");
    assert_has(&report, json!({"verdict": "AC", "cases": [{"name": "small"}]}));
}

#[test]
fn every_format_is_exported_as_a_plain_folder_with_the_same_oracle() {
    let (daemon, out) = (Daemon::start(), Folder::new());
    let added = daemon.ctl(&["--json", "problem", "add", "b", BANK, "--cpu", "5s"]).json();
    assert_eq!(added["problems"].as_array().unwrap().len(), 20);
    for problem in added["problems"].as_array().unwrap() {
        let name = problem["problem"].as_str().unwrap();
        assert_eq!(daemon.ctl(&["problem", "export", name, &out.join(name)]).status, 0);
        let again = daemon.ctl(&["--json", "problem", "add", name, &out.join(name)]).json();
        assert_has(&again, json!({"oracle": problem["oracle"]}));
    }
}

#[test]
fn a_missing_time_limit_is_inferred_once_and_pinned() {
    let (daemon, cache) = (Daemon::start(), Folder::new());
    let problem = Folder::with(&[
        ("data/secret/1.in", ""),
        ("data/secret/1.ans", ""),
        ("problem.yaml", "limits: {time_multiplier: 10}"),
    ]);
    let ctl =
        |arguments: &[&str]| Said::by(daemon.command(arguments).arg("--json").env("XDG_CACHE_HOME", cache.path()));
    let source = daemon.folder.write("a.sh", "");
    assert!(ctl(&["run", problem.path(), &source]).stderr.contains("so the daemon's default applies"));

    let slow = problem.write("submissions/accepted/slow.sh", "exec perl -e '1 while (times)[0] + (times)[1] < 0.31'");
    let added = ctl(&["problem", "add", "p", problem.path()]);
    assert!(added.stderr.contains("so it is pinned at 4s: 10 times the"), "{added:?}");
    let runs = || ctl(&["runs"]).json()["runs"].as_array().unwrap().len();
    let before = runs();
    for problem in ["p", problem.path()] {
        assert_eq!(ctl(&["run", problem, &source]).json()["limits"]["cpu_ms"], 4000.0);
    }
    fs::remove_dir_all(cache.join("judged")).unwrap();
    assert_eq!(ctl(&["problem", "add", "p", problem.path()]).json()["outcome"], "unchanged");
    assert_eq!(ctl(&["review", problem.path(), &slow]).json()["problem"], "p");
    assert_eq!(runs(), before + 2);

    // In 2025-09 a solution that must be too slow bounds it from above.
    problem.write("problem.yaml", "problem_format_version: 2025-09");
    problem.write("submissions/time_limit_exceeded/fast.sh", "");
    ctl(&["problem", "add", "p", problem.path()]).assert_failed(2, "none can be inferred");
}

#[test]
fn a_checker_that_no_format_would_use_is_not_passed_over() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let source = daemon.folder.write("a.sh", "echo ok");
    problem.write("Checker.cc", "");
    daemon.ctl(&["run", problem.path(), &source]).assert_failed(2, "Checker.cc looks like a checker");
    daemon
        .ctl(&["run", problem.path(), &source, "--format", "plain"])
        .assert_failed(0, "Checker.cc looks like a checker");
    problem.write("Config.yaml", "checker: Checker.cc");
    daemon.ctl(&["run", problem.path(), &source]).assert_failed(0, "checker: Hydro does not use it");
}

#[test]
fn the_problems_of_a_bank_are_told_apart() {
    let daemon = Daemon::start();
    let fps = fs::read_to_string(format!("{BANK}/fps.xml")).unwrap();
    for (more, names) in [
        (&[("set.xml", fps.as_str())][..], "b-a b-set-1 b-set-2"),
        (&[("a/config.yaml", ""), ("submissions/alice.py", "")], "b-a b-link"),
    ] {
        let bank = Folder::with(&[&[("a/1.in", ""), ("a/1.out", "")], more].concat());
        std::os::unix::fs::symlink("a", bank.join("link")).unwrap();
        let added = daemon.ctl(&["--json", "problem", "add", "b", bank.path()]).json();
        let added: Vec<_> =
            added["problems"].as_array().unwrap().iter().map(|it| it["problem"].as_str().unwrap()).collect();
        assert_eq!(added.join(" "), names);
    }
}

#[test]
fn a_time_limit_file_does_not_change_how_a_kattis_package_is_scored() {
    let (daemon, problem) = (Daemon::start(), edited("subarray", &[(".timelimit", "", "9")]));
    let source = problem.join("submissions/wrong_answer/may_be_empty.py");
    let said = daemon.ctl(&["--json", "run", problem.path(), &source]);
    said.assert_failed(1, "is scored as Kattis does: pass --format domjudge");
    assert_has(&said.json(), json!({"score": 60.0, "limits": {"cpu_ms": 9000.0}}));
    let report = daemon.judge(&format!("{BANK}/domjudge"), &daemon.folder.write("a.sh", "echo 5"), "--format kattis");
    assert_has(&report, json!({"verdict": "WA", "max_score": 41.0}));
}

#[test]
fn python_2_is_told_by_its_code_and_not_by_its_comments() {
    let problem = edited("divisor", &[("submissions/accepted/least.py", "", "\"\"\"\nprint the least xrange\n\"\"\"")]);
    problem.write("submissions/accepted/old.py", "read = raw_input");
    let outcomes = outcomes(&Daemon::start().ctl(&["--json", "verify", problem.path(), "--cpu", "9s"]).json());
    assert_eq!(outcomes[..2], ["accepted/least.py AC 50.0 expected", "accepted/old.py null null skipped"]);
}

#[test]
fn a_settings_file_of_another_system_is_never_passed_over_unless_the_user_says_so() {
    let daemon = Daemon::start();
    let source = daemon.folder.write("a.sh", "echo ok");
    for file in ["init.yml", "problem.conf", "data.yml", "task.yaml"] {
        let problem = Folder::wanting_ok(1);
        problem.write(file, "unknown: key");
        daemon.ctl(&["run", problem.path(), &source]).assert_failed(2, file);
        assert_eq!(daemon.judge(problem.path(), &source, "--format plain")["verdict"], "AC");
        problem.write("problem.toml", "");
        assert_eq!(daemon.judge(problem.path(), &source, "")["verdict"], "AC");
    }
}

#[test]
fn time_limits_that_disagree_are_an_error_that_names_both_files() {
    let daemon = Daemon::start();
    let [manifest, ini] = [("problem.yaml", "limits: {time_limit: 5}"), ("domjudge-problem.ini", "timelimit = 5")];
    let run = |files: &[(&str, &str)]| {
        let problem = Folder::with(&[&[("data/secret/1.in", ""), ("data/secret/1.ans", "ok")], files].concat());
        daemon.ctl(&["--json", "run", problem.path(), &daemon.folder.write("a.sh", "echo ok")])
    };
    run(&[manifest, (".timelimit", "1\n")])
        .assert_failed(2, ".timelimit: its time limit is 1 s, but that in problem.yaml is 5 s");
    run(&[ini, (".timelimit", "1\n")]).assert_failed(2, "but that in domjudge-problem.ini is 5 s");
    run(&[manifest, (ini.0, "timelimit = 2.5")]).assert_failed(2, "domjudge-problem.ini: its time limit is 2.5 s");
    let agreed = run(&[manifest, ini, (".timelimit", "5.0\r\n")]).json();
    assert_eq!((agreed["verdict"].as_str(), agreed["limits"]["cpu_ms"].as_f64()), (Some("AC"), Some(5000.0)));
}
