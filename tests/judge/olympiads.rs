//! The rules of packages that contests and olympiads really have.

use std::process::Command;

use serde_json::json;

use crate::checkers::judge;
use crate::formats::edited;
use crate::support::{Daemon, Folder, Said, assert_has};

fn kattis(more: &[(&str, &str)]) -> Folder {
    let usual = [
        ("problem.yaml", "name: a\nlimits: {time_limit: 5}"),
        ("data/secret/1.in", "3\n"),
        ("data/secret/1.ans", "ok\n"),
        ("submissions/accepted/a.sh", "echo ok"),
    ];
    Folder::with(&[&usual, more].concat())
}

#[test]
fn included_files_are_in_the_working_directory_and_a_nested_driver_starts_the_program() {
    let daemon = Daemon::start();
    assert_eq!(judge(&daemon, &kattis(&[("include/default/a/word", "ok")]), "cat a/word", "")["verdict"], "AC");
    let driver = "import sys\nsys.path.append(sys.path[0] + '/..')\nimport a\nprint(a.word)";
    let problem = kattis(&[("include/python3/driver/main.py", driver)]);
    assert_eq!(daemon.judge(problem.path(), &daemon.folder.write("a.py", "word = 'ok'"), "")["verdict"], "AC");
}

#[test]
fn a_group_can_name_its_one_validator_and_a_template_is_no_validator() {
    let daemon = Daemon::start();
    let problem = kattis(&[
        ("input_validators/small.sh", r#"[ "$*" = 10 ] && exit 42"#),
        ("input_validators/large.sh", "exit 43"),
        ("input_validators/unused.py.template", "{{"),
        ("data/secret/testdata.yaml", "input_validator_flags: {name: small, flags: 10}"),
        ("submissions/submissions.yaml", "accepted/a.sh: {'secret/{ 1, 2 }': {required: [AC]}}"),
    ]);
    assert_has(
        &daemon.ctl(&["--json", "verify", problem.path()]).json(),
        json!({"problems": [{"outcome": "passed", "findings": []}]}),
    );
    assert_eq!(daemon.ctl(&["problem", "add", "named", problem.path()]).status, 0);
    assert_has(&daemon.ctl(&["--json", "verify", "named"]).json(), json!({"problems": [{"outcome": "passed"}]}));
    problem.write("data/secret/testdata.yaml", "input_validator_flags: {name: other}");
    let said = daemon.ctl(&["verify", problem.path()]);
    assert!(said.status == 1 && said.stdout.contains("names the validator other, which is missing"), "{said:?}");
}

#[test]
#[ignore = "installs checktestdata from PyPI: scripts/test runs it"]
fn a_checktestdata_script_validates_where_the_tool_is_installed() {
    let mut tools = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/python-tools"));
    let installed = Said::by(tools.args(["checktestdata", "checktestdata==2026.9.2"]));
    assert_eq!(installed.status, 0, "{installed:?}");
    let daemon = Daemon::with_config(format!(
        "languages.pyctd.packages = {:?}",
        installed.stdout.trim().trim_end_matches("/bin")
    ));
    for (script, findings) in
        [("INT(1, 5) NEWLINE", json!([])), ("INT(1, 2) NEWLINE", json!([{"kind": "invalid_input"}]))]
    {
        let said = daemon.ctl(&["--json", "verify", kattis(&[("input_validators/a.ctd", script)]).path()]);
        assert_has(&said.json(), json!({"problems": [{"findings": findings}]}));
    }
}

#[test]
fn a_polygon_checkers_points_are_a_percentage_or_are_measured_against_the_answer() {
    let daemon = Daemon::start();
    let checker = "import sys\nprint(\"points \" + open(sys.argv[2]).read(), file=sys.stderr)\nsys.exit(7)";
    for (attribute, points, results) in [
        (r#"treat-points-from-checker-as-percent="true""#, 20, [("100", "AC", 20.0), ("1", "WA", 0.2)]),
        ("", 0, [("10", "AC", 10.0), ("0.01", "WA", 0.01)]),
    ] {
        let manifest = format!(
            r#"<problem><judging {attribute}><testset name="tests"><time-limit>5000</time-limit><memory-limit>268435456</memory-limit>
            <test-count>1</test-count><input-path-pattern>%d</input-path-pattern><answer-path-pattern>%d.a</answer-path-pattern>
            <tests><test points="{points}"/></tests></testset></judging>
            <assets><checker type="testlib"><source path="check.py" type="python.3"/></checker></assets></problem>"#
        );
        let problem = Folder::with(&[("problem.xml", &manifest), ("check.py", checker), ("1", ""), ("1.a", "10")]);
        for (output, verdict, score) in results {
            let report = judge(&daemon, &problem, &format!("echo {output}"), "");
            assert_eq!((report["verdict"].as_str(), report["score"].as_f64()), (Some(verdict), Some(score)));
        }
    }
}

#[test]
fn cases_under_other_names_are_paired_and_none_is_dropped_in_silence() {
    let daemon = Daemon::start();
    let problem = Folder::with(&[("in/1.in", "a\n"), ("out/1.out", "a\n"), ("in/2.in", "b\n"), ("out/2.out", "b\n")]);
    assert_has(&judge(&daemon, &problem, "cat", ""), json!({"verdict": "AC", "total": 2}));
    let source = daemon.folder.write("a.sh", "cat");
    problem.write("in/3.in", "");
    daemon.ctl(&["run", problem.path(), &source]).assert_failed(2, "in/3.in has no answer");
    problem.write("answers/2.txt", "");
    daemon.ctl(&["run", problem.path(), &source]).assert_failed(2, "out/2.out are both for the same case");
}

#[test]
fn dmoj_cms_and_syzoj_each_have_their_own_rule_for_white_space() {
    let daemon = Daemon::start();
    let outputs = [r"1  2 \n3\n\n", r"1 2\n\n3", r" 1 2\n3", r"1 2 3", r"3\n1 2"];
    let dmoj = |checker| format!("checker: {checker}\ntest_cases: [{{in: input/input0.txt, out: output/output0.txt}}]");
    let syzoj =
        "subtasks: [{score: 1, type: sum, cases: [0]}]\ninputFile: input/input#.txt\noutputFile: output/output#.txt";
    for (file, settings, verdicts) in [
        ("init.yml", &*dmoj("standard"), "AC AC AC WA WA"),
        ("init.yml", &*dmoj("sorted"), "AC AC AC WA AC"),
        ("task.yaml", "{name: a, n_input: 1, infile: '', outfile: ''}", "AC WA AC WA WA"),
        ("data.yml", syzoj, "AC AC WA WA WA"),
    ] {
        let problem = Folder::with(&[(file, settings), ("input/input0.txt", ""), ("output/output0.txt", "1 2\n3\n")]);
        let found = outputs.map(|it| judge(&daemon, &problem, &format!("printf '{it}'"), "")["verdict"].to_string());
        assert_eq!(found.join(" ").replace('"', ""), verdicts, "{settings}");
    }
}

#[test]
fn a_failed_dmoj_case_with_no_points_takes_the_points_of_all_that_follow() {
    let problem = edited("dmoj", &[("init.yml", "out: 1.out, points: 0", "out: 2.out, points: 0")]);
    let report = Daemon::start().judge(problem.path(), &problem.join("submissions/accepted/add.py"), "");
    assert_eq!((report["passed"].as_u64(), report["score"].as_f64()), (Some(3), Some(0.0)));
}
