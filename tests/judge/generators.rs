//! `problem build` and `stress`.

use std::fs;

use serde_json::{Value, json};

use crate::formats::edited;
use crate::support::{Daemon, Folder, assert_has};

const SETTINGS: &str = "reference = 'submissions/accepted/double.sh'
validators = [{ files = 'validate.sh', convention = 'testlib' }]
generators = [{ command = 'gen.sh {seed}', seeds = 2 }]";

fn doubling() -> Folder {
    Folder::with(&[
        ("problem.toml", SETTINGS),
        ("gen.sh", "echo $1"),
        ("validate.sh", "read n; [ $n -lt 100 ]"),
        ("submissions/accepted/double.sh", "read n; echo $((2 * n))"),
    ])
}

fn build(daemon: &Daemon, problem: &Folder) -> Value {
    daemon.ctl(&["--json", "problem", "build", problem.path()]).json()["problems"][0].clone()
}

fn read(problem: &Folder, path: &str) -> String {
    fs::read_to_string(problem.join(path)).unwrap_or_else(|_| "missing".into())
}

#[test]
fn a_build_redoes_only_what_changed_and_never_overwrites_what_it_did_not_make() {
    let (daemon, problem) = (Daemon::start(), doubling());
    problem.write("sample/1.in", "21\n");
    daemon.ctl(&["problem", "add", "p", problem.path()]).assert_failed(2, "gen-1.in is missing: make it with");
    let written = ["sample/1.ans", "secret/gen-1.ans", "secret/gen-1.in", "secret/gen-2.ans", "secret/gen-2.in"];
    assert_has(&build(&daemon, &problem), json!({"written": written, "errors": []}));
    assert_eq!([read(&problem, "sample/1.ans"), read(&problem, "secret/gen-2.ans")], ["42\n", "4\n"]);
    let oracle = daemon.ctl(&["--json", "verify", problem.path()]).json()["problems"][0]["oracle"].clone();
    assert_has(&build(&daemon, &problem), json!({"written": [], "unchanged": written, "oracle": oracle}));

    problem.write("secret/gen-1.in", "30\n");
    problem.write("gen.sh", "echo 1$1");
    let written = ["secret/gen-1.ans", "secret/gen-2.ans", "secret/gen-2.in"];
    assert_has(&build(&daemon, &problem), json!({"written": written, "kept": ["secret/gen-1.in"]}));
    assert_eq!([read(&problem, "secret/gen-1.ans"), read(&problem, "secret/gen-2.ans")], ["60\n", "24\n"]);

    problem.write("problem.toml", SETTINGS.replace("seeds = 2", "seeds = [3]"));
    assert_has(&build(&daemon, &problem), json!({"removed": ["secret/gen-2.ans", "secret/gen-2.in"]}));
    assert_eq!([read(&problem, "secret/gen-1.in"), read(&problem, "secret/gen-3.ans")], ["30\n", "26\n"]);
}

#[test]
fn a_build_that_fails_says_why_and_writes_nothing() {
    let daemon = Daemon::start();
    for (file, text, cause) in [
        ("gen.sh", "echo $(($(date +%s) % 90))", "`gen.sh 1` is not deterministic"),
        ("gen.sh", "echo broken >&2; exit 4", "failed: exited with status 4\nbroken"),
        ("gen.sh", "echo ${1}00", "validate.sh"),
        ("submissions/accepted/double.sh", "exit 1", "on secret/gen-1, the reference failed"),
        ("problem.toml", "generators = [{ command = 'gen.sh 1' }]", "names no reference solution"),
        ("problem.toml", "generators = [{ command = 'gen.sh', seeds = 2 }]", "has seeds, but no {seed}"),
        ("problem.toml", "generators = [{ command = 'gen.sh', name = '../a' }]", "is not a plain path"),
    ] {
        let problem = doubling();
        problem.write(file, text);
        let built = build(&daemon, &problem);
        assert!(built["errors"][0].as_str().is_some_and(|error| error.contains(cause)), "{cause}: {built}");
        assert!(fs::metadata(problem.join("secret")).is_err());
    }
}

#[test]
fn a_build_displaces_no_case_under_another_name_and_pairs_no_new_input_with_an_old_answer() {
    let (daemon, problem) = (Daemon::start(), doubling());
    let error = || build(&daemon, &problem)["errors"][0].to_string();
    ["input1.txt", "output1.txt"].iter().for_each(|path| _ = problem.write(path, "1"));
    assert!(error().contains("output1.txt would no longer be used"));
    ["input1.txt", "output1.txt"].iter().for_each(|path| fs::remove_file(problem.join(path)).unwrap());
    assert_eq!(error(), "null");

    problem.write("secret/gen-1.ans", "mine");
    problem.write("gen.sh", "echo 1$1");
    fs::remove_file(problem.join("secret/gen-1.in")).unwrap();
    assert!(error().contains("its answer was not made by a build"));

    let problem =
        Folder::with(&[("problem.toml", "reference = 'a.sh'"), ("a.sh", "cat"), ("1.in", "1"), ("1.ok", "2")]);
    assert_has(&build(&daemon, &problem), json!({"written": [], "errors": []}));
}

#[test]
fn large_and_binary_inputs_are_made_whole() {
    let (daemon, problem) = (Daemon::start(), doubling());
    problem.write("gen.sh", r"echo $1; printf '\377'; head -c 3000000 /dev/zero");
    assert_has(&build(&daemon, &problem), json!({"errors": []}));
    assert_eq!(fs::read(problem.join("secret/gen-1.in")).unwrap(), [&b"1\n\xff"[..], &vec![0; 3_000_000]].concat());
}

#[test]
fn a_polygon_package_without_its_tests_gets_them_from_its_script() {
    let executables = r#"<files><executables><executable><source path="files/gen.py" type="python.3"/></executable></executables></files><assets>"#;
    let problem = edited(
        "polygon",
        &[
            ("problem.xml", r#"method="manual" group="2""#, r#"method="generated" cmd="gen 40 2" group="2""#),
            ("problem.xml", "<assets>", executables),
            ("files/gen.py", "", "import sys\nprint(*sys.argv[1:])"),
        ],
    );
    ["tests/03", "tests/03.a", "tests/01.a"].iter().for_each(|path| fs::remove_file(problem.join(path)).unwrap());
    let daemon = Daemon::start();
    assert_has(&build(&daemon, &problem), json!({"written": ["tests/01.a", "tests/03", "tests/03.a"]}));
    assert_eq!(read(&problem, "tests/03.a").trim(), "42");
    assert_eq!(daemon.ctl(&["verify", problem.path()]).status, 0);
}

#[test]
fn generators_yaml_gives_the_names_and_seeds_that_bapctools_gives() {
    let listing = "solution: /submissions/accepted/a.sh\nrandom_salt: abc\ndata:
  sample: {data: {one: {in: '1'}}}
  secret:
    include: [sample]
    test_group.yaml: {output_validator_args: [case_sensitive]}
    data:
    - '': gen.sh {seed}
    - pair: {generate: 'gen.sh {count}', count: 9..=10}
    - own: writes.sh {name}";
    let problem = Folder::with(&[
        ("problem.yaml", "problem_format_version: 2025-09\nname: a\nlimits: {time_limit: 5}"),
        ("generators/generators.yaml", listing),
        ("generators/gen.sh", "echo $1"),
        ("generators/writes.sh", "echo 5 >$1.in; echo 5 >$1.ans; echo noise"),
        ("submissions/accepted/a.sh", "cat"),
    ]);
    let daemon = Daemon::start();
    daemon.ctl(&["run", problem.path(), &problem.join("submissions/accepted/a.sh")]).assert_failed(2, "problem build");
    assert_has(&build(&daemon, &problem), json!({"errors": []}));
    // The seed is the SHA-512 of "abcgen.sh {seed}", modulo 2 to the 31.
    for (name, text) in
        [("1", "2116162116\n"), ("2-pair-09", "9\n"), ("3-pair-10", "10\n"), ("4-own", "5\n"), ("one", "1\n")]
    {
        assert_eq!(["in", "ans"].map(|it| read(&problem, &format!("data/secret/{name}.{it}"))), [text; 2]);
    }
    assert_eq!(daemon.ctl(&["verify", problem.path()]).status, 0);
    for (typo, cause) in [("{genrate: gen.sh 1}", "`genrate`"), ("{generate: gen.sh 1, cuont: 2}", "`cuont`")] {
        problem.write("generators/generators.yaml", format!("{listing}\n    - typo: {typo}"));
        assert!(build(&daemon, &problem)["errors"][0].to_string().contains(cause));
    }
}

#[test]
fn stress_reports_the_smallest_valid_input_on_which_a_solution_differs() {
    let (daemon, problem) = (Daemon::start(), doubling());
    problem.write("submissions/wrong_answer/small.sh", "read n; [ $n -lt 10 ] && echo $((2 * n)) || echo 0");
    build(&daemon, &problem);
    let stress = |more: &[&str]| daemon.ctl(&[&["--json", "stress", problem.path()], more].concat());
    let said = stress(&["--seeds", "9"]);
    assert_eq!((said.status, said.json()["solutions"][0]["counterexample"].clone()), (0, Value::Null));
    problem.write("down.sh", "printf '%s%*s\\n' $((102 - $1)) $((6 - $1)) ''");
    let said = stress(&["--generator", "down.sh {seed}", "--seeds", "6", "--save"]);
    let found = json!({"command": "down.sh 6", "input": "96\n", "case": {"verdict": "WA"}});
    assert_has(&said.json(), json!({"tried": 4, "invalid": 2, "solutions": [{"counterexample": found}]}));
    assert_eq!((said.status, daemon.ctl(&["verify", problem.path()]).status), (1, 0));

    // An answer that the setter has changed since is never replaced.
    let saved = said.json()["solutions"][0]["counterexample"]["saved"].as_str().unwrap().to_owned();
    let answer = format!("{saved}.ans");
    fs::remove_file(problem.join(&format!("{saved}.in"))).unwrap();
    problem.write(&answer, "192  \n");
    let said = stress(&["--generator", "down.sh {seed}", "--seeds", "6", "--save"]);
    said.assert_failed(2, "is there already, with other content");
    assert_eq!(read(&problem, &answer), "192  \n");
}

#[test]
fn one_command_adds_a_case_for_each_surviving_mutant_that_can_be_caught() {
    let (daemon, problem) = (Daemon::start(), edited("subarray", &[]));
    let flags = ["--mutate", "--mutate-solution", "accepted/scan.c", "--cpu", "2s"];
    let survivors = || {
        let said = daemon.ctl(&[&["--json", "verify", problem.path()], &flags[..]].concat());
        said.json()["problems"][0]["mutation"]["survivors"].as_array().unwrap().len()
    };
    let generators =
        ["--generator=generators/runs.py 3 2 2 {seed}", "--generator=generators/runs.py 2 900 9000000 {seed}"];
    let (before, search) =
        (survivors(), [&generators[..], &["--seeds", "16", "--like", "secret/large/1", "--save"]].concat());
    let report = daemon.ctl(&[&["--json", "stress", problem.path()], &flags[..], &search].concat()).json();
    let caught = report["solutions"].as_array().unwrap().iter().filter(|it| it["counterexample"]["saved"].is_string());
    // One mutant overflows. The other three change only what happens when two sums are equal.
    assert_eq!((before, caught.count(), survivors()), (4, 1, 3), "{report:#}");
}
