//! `verify`: labels, lint, the strength of the cases, mutants, and its reports.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::checkers::checked;
use crate::formats::{edited, outcomes};
use crate::support::bank::{RIGHT, WRONG};
use crate::support::{Daemon, Folder, Said, assert_has};

const HOSTILE: &str = "<img src=x onerror=\"document.title='ran'\">&\u{1b}[31m";

/// Its two cases cannot tell a sum from a difference or from a sum of magnitudes, but for one.
fn weak() -> Folder {
    Folder::with(&[
        ("1.in", "0 0\n"),
        ("1.ans", "0\n"),
        ("2.in", "2 3\n"),
        ("2.ans", "5\n"),
        ("submissions/accepted/add.sh", RIGHT),
        ("submissions/wrong_answer/subtract.sh", WRONG),
        ("submissions/wrong_answer/unsigned.sh", "tr -d - | { read a b; echo $((a + b)); }"),
    ])
}

fn findings(said: &Said) -> Vec<String> {
    let problem = said.json()["problems"][0].clone();
    let words = |it: &Value| format!("{} {}: {}", it["severity"], it["kind"], it["detail"]).replace('"', "");
    problem["findings"].as_array().unwrap().iter().map(words).collect()
}

#[track_caller]
fn assert_found(said: &Said, status: i32, wanted: &[&str]) {
    let found = findings(said);
    let matches = |(found, wanted): (&String, &&str)| wanted.split('…').all(|part| found.contains(part));
    assert!(
        said.status == status && found.len() == wanted.len() && found.iter().zip(wanted).all(matches),
        "{} {found:#?}",
        said.status
    );
}

#[test]
fn it_says_which_cases_catch_each_wrong_solution_and_which_survive() {
    let (daemon, problem) = (Daemon::start(), weak());
    let said = daemon.ctl(&["--json", "verify", problem.path()]);
    let submissions = json!([
        {"path": "accepted/add.sh", "verdict": "AC", "outcome": "expected", "caught_by": []},
        {"path": "wrong_answer/subtract.sh", "verdict": "WA", "outcome": "expected", "caught_by": ["2"]},
        {"path": "wrong_answer/unsigned.sh", "verdict": "AC", "outcome": "unexpected", "reasons": ["no case is WA"]},
    ]);
    let wanted = json!({"submissions": submissions, "survivors": ["wrong_answer/unsigned.sh"], "caught_by_one": ["wrong_answer/subtract.sh"]});
    assert_has(&said.json(), json!({"problems": [wanted]}));
    assert_eq!(said.status, 1);
    assert!(
        daemon
            .ctl(&["verify", problem.path()])
            .stdout
            .contains("wrong, yet caught by no case: wrong_answer/unsigned.sh")
    );

    problem.write("3.in", "-1 1\n");
    problem.write("3.ans", "0\n");
    assert_eq!(daemon.ctl(&["verify", problem.path()]).status, 0);
}

#[test]
fn a_label_speaks_of_every_case_and_what_cannot_run_is_skipped() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(2));
    problem.write("2.in", "other\n");
    problem.write("submissions/wrong_answer/then_crashes.sh", "grep -q in");
    problem.write("submissions/run_time_error/floods.sh", "head -c 70000000 /dev/zero");
    problem.write("submissions/accepted/a.cobol", "");
    problem.write("submissions/accepted/typo.py", "(");
    problem.write("submissions/drafts/a.sh", "");
    assert_eq!(
        outcomes(&daemon.ctl(&["--json", "verify", problem.path()]).json()),
        [
            "accepted/a.cobol null null skipped",
            "accepted/typo.py CE null unexpected",
            "drafts/a.sh null null skipped",
            "run_time_error/floods.sh OLE null expected",
            "wrong_answer/then_crashes.sh WA null unexpected",
        ]
    );
    let wrong_score = edited("domjudge", &[("submissions/partial/unsigned.py", "10", "10.01")]);
    wrong_score.write("submissions/compiler_error/a.sh", "# @EXPECTED_RESULTS@: CHECK-MANUALLY");
    let verification = daemon.ctl(&["--json", "verify", wrong_score.path()]).json();
    assert_eq!(outcomes(&verification)[1], "compiler_error/a.sh null null skipped");
    assert_eq!(verification["problems"][0]["submissions"][3]["reasons"], json!(["it scores 10, not 10.01"]));
}

#[test]
fn it_lints_the_cases_and_runs_the_validators() {
    let daemon = Daemon::start();
    let problem = Folder::with(&[
        ("problem.yaml", "problem_format_version: 2025-09\nlimits: {time_limit: 9}"),
        ("submissions/accepted/a.sh", "echo 1"),
        ("input_validators/small.sh", "read n; [ $n -le ${1:-5} ] && exit 42; echo too large >&2; exit 43"),
        ("input_validators/grammar.ctd", ""),
        ("data/secret/lost.ans", ""),
        ("data/secret/3.yaml", "input_validator_args: {small: [9]}"),
        ("data/invalid_input/large.in", "6\n"),
        ("data/invalid_input/zero.in", "0\n"),
    ]);
    for (name, input) in [("1", "1\n"), ("2", "1\r\n"), ("3", "9\n"), ("4", "8\n")] {
        problem.write(&format!("data/secret/{name}.in"), input);
        problem.write(&format!("data/secret/{name}.ans"), "1\n");
    }
    let wanted = [
        "warning orphan…lost.ans has no input",
        "warning crlf…secret/2.in has CRLF",
        "warning duplicate_case: secret/1 and secret/2 have the same input",
        "warning validator: input_validators/grammar.ctd was not run",
        "error invalid_input: input_validators/small.sh rejects secret/4:…too large",
        "validator: no validator rejects invalid_input/zero",
    ];
    assert_found(&daemon.ctl(&["--json", "verify", problem.path()]), 1, &wanted);

    let plain = Folder::with(&[("1.in", "1\r\n"), ("1.ans", "1"), ("submissions/accepted/a.sh", "echo 1")]);
    assert_found(&daemon.ctl(&["--json", "verify", plain.path()]), 0, &["warning crlf…1.in has CRLF"]);
}

#[test]
fn it_finds_a_checker_that_rejects_the_answer_or_fails() {
    let daemon = Daemon::start();
    for (checker, status, wanted) in [
        ("grep -q fine $2", 1, "error checker: the checker rejects the answer or valid output of 1"),
        ("exit 3", 3, "error checker…reported FAIL"),
    ] {
        let problem = checked("testlib", checker, "");
        problem.write("submissions/accepted/a.sh", "echo fine");
        let said = daemon.ctl(&["--json", "verify", problem.path()]);
        assert_found(&said, status, &[wanted, "no solution was accepted"][..if status == 3 { 2 } else { 1 }]);
    }
}

#[test]
fn a_message_of_several_lines_is_printed_as_several_lines() {
    let problem = Folder::wanting_ok(1);
    problem.write("problem.toml", "[[judging.checkers]]\nfiles = 'check.py'\nconvention = 'testlib'");
    problem.write("check.py", "first line (");
    problem.write("submissions/accepted/a.sh", "echo ok");
    let printed = Daemon::start().ctl(&["verify", problem.path()]).stdout;
    let line_of = |text| printed.lines().position(|line| line.contains(text)).unwrap_or_else(|| panic!("{printed}"));
    assert!(line_of("first line (") < line_of("SyntaxError") && !printed.contains("\\n"), "{printed}");
}

#[test]
fn it_flags_solutions_on_either_side_of_the_limit() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let taking = |seconds: f64| format!("echo ok; exec perl -e '1 while (times)[0] + (times)[1] < {seconds}'");
    for (path, seconds) in [
        ("accepted/far", 0.0),
        ("accepted/near", 0.75),
        ("time_limit_exceeded/far", 9.0),
        ("time_limit_exceeded/near", 1.2),
    ] {
        problem.write(&format!("submissions/{path}.sh"), taking(seconds));
    }
    let said = daemon.ctl(&["--json", "verify", problem.path(), "--cpu", "1s", "--wall", "90s"]);
    assert_found(
        &said,
        0,
        &["close_to_limit: accepted/near.sh takes", "close_to_limit: time_limit_exceeded/near.sh is too slow, but"],
    );
}

#[test]
fn mutants_that_pass_are_listed_as_diffs_within_the_budget() {
    let (daemon, problem) = (
        Daemon::start(),
        Folder::with(&[("1.in", "3\n"), ("1.ans", "small\n"), ("2.in", "40\n"), ("2.ans", "large\n")]),
    );
    let mutation = |flags: &[&str]| daemon.ctl(&[&["--json", "verify", problem.path(), "--mutate"], flags].concat());
    assert_found(&mutation(&[]), 0, &["nothing was mutated", "no solution was accepted"]);
    problem.write("submissions/accepted/a.py", "print('small' if int(input()) < 10 else 'large')\n");
    let found = mutation(&[]).json()["problems"][0]["mutation"].clone();
    assert_has(&found, json!({"possible": 3, "caught": 0, "survivors": [{"kind": "bound", "line": 1}, {}, {}]}));
    assert!(found["survivors"][0]["diff"].as_str().unwrap().contains("\n+print('small' if int(input()) <= 10 else"));
    assert_eq!(mutation(&["--mutants", "2"]).json()["problems"][0]["mutation"]["judged"], 2);
    assert_eq!(mutation(&["--mutate-for", "0s"]).json()["problems"][0]["mutation"]["judged"], 0);

    for (name, content) in [("3.in", "9\n"), ("3.ans", "small\n"), ("4.in", "10\n"), ("4.ans", "large\n")] {
        problem.write(name, content);
    }
    assert_has(&mutation(&[]).json()["problems"][0]["mutation"], json!({"judged": 3, "caught": 3, "survivors": []}));

    problem.write(
        "submissions/accepted/a.c",
        "#include <stdio.h>\nint main() { long long n; scanf(\"%lld\", &n); puts(n < 10 ? \"small\" : \"large\"); }\n",
    );
    assert_has(
        &mutation(&[]).json()["problems"][0]["mutation"],
        json!({"solution": "accepted/a.c", "survivors": [{"kind": "width"}]}),
    );
}

#[test]
fn junit_has_a_test_for_each_solution_and_keeps_names_as_text() {
    let (daemon, problem) = (Daemon::start(), weak());
    problem.write(&format!("submissions/accepted/{HOSTILE}.cobol"), "");
    let path = daemon.folder.join("junit.xml");
    let said = daemon.ctl(&["verify", problem.path(), "--junit", &path]);
    assert!(said.status == 1 && !said.stdout.contains('\u{1b}'));
    let text = fs::read_to_string(path).unwrap();
    let xml = roxmltree::Document::parse(&text).unwrap();
    assert_eq!(["tests", "failures", "errors"].map(|key| xml.root_element().attribute(key).unwrap()), ["5", "1", "0"]);
    let name_of = |tag| {
        xml.descendants().find(|node| node.has_tag_name(tag)).unwrap().parent().unwrap().attribute("name").unwrap()
    };
    assert_eq!(name_of("failure"), "wrong_answer/unsigned.sh");
    assert!(name_of("skipped").starts_with("accepted/<img src=x"));
    daemon
        .ctl(&["verify", problem.path(), "--junit", "/no/such/folder/a.xml"])
        .assert_failed(2, "cannot write /no/such");
}

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn the_page_shows_everything_as_text_in_a_real_browser() {
    let (daemon, problem) = (Daemon::start(), weak());
    problem.write(&format!("{HOSTILE}.in"), "1 0\n");
    problem.write(&format!("{HOSTILE}.ans"), "1\n");
    problem.write(&format!("submissions/accepted/{HOSTILE}.sh"), "echo '</pre></li><script>document.title=1</script>'");
    problem.write("submissions/accepted/add.py", "print(sum(map(int, input().split())) % 9)  # </pre><img src=x>\n");
    let page = daemon.folder.join("page.html");
    let verification = daemon.ctl(&["--json", "verify", problem.path(), "--mutate", "--html", &page]).json();

    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
    ]);
    let dom = Said::by(
        browser.arg(format!("--user-data-dir={}", daemon.folder.join("browser"))).arg(format!("file://{page}")),
    )
    .stdout;
    let count = |text: &str| dom.matches(text).count();
    assert!(dom.contains("<title>judgectl verify</title>"), "{dom}");
    assert_eq!([count("<td class=\"cell "), count("<circle "), count("<line class=\"limit\"")], [15, 15, 1]);
    // Attributes are set aside, since a browser may write a `<` in one as it is.
    let elements = regex::Regex::new("=\"[^\"<]*(<img[^\"]*)?\"").unwrap().replace_all(&dom, "");
    assert!(["<img", "<script", "<link", "\u{1b}"].iter().all(|text| !elements.contains(text)), "{dom}");
    for text in
        ["&lt;img src=x onerror", "&lt;script&gt;", "unsigned.sh is wrong, yet no case", "class=\"added\">+print(sum"]
    {
        assert!(dom.contains(text), "{text} is not in {dom}");
    }
    assert!(dom.contains(verification["problems"][0]["oracle"].as_str().unwrap()));
}

#[test]
fn a_wrong_solution_that_fails_only_an_ignored_sample_survives_and_an_oversized_one_is_not_skipped() {
    let problem = Folder::with(&[
        ("problem.yaml", "type: scoring\nlimits: {code: 1}"),
        ("data/testdata.yaml", "grader_flags: ignore_sample"),
        ("data/sample/1.in", "2 3"),
        ("data/sample/1.ans", "5"),
        ("data/secret/1.in", "0 0"),
        ("data/secret/1.ans", "0"),
        ("submissions/accepted/long.sh", &"#".repeat(2000)),
        ("submissions/wrong_answer/subtract.sh", WRONG),
    ]);
    let verification = Daemon::start().ctl(&["--json", "verify", problem.path(), "--cpu", "9s"]).json();
    assert_eq!(
        outcomes(&verification),
        ["accepted/long.sh null null unexpected", "wrong_answer/subtract.sh AC 1.0 unexpected"]
    );
    assert_eq!(verification["problems"][0]["survivors"], json!(["wrong_answer/subtract.sh"]));
}
