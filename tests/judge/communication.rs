//! Problems with a manager and copies of the candidate, and output-only problems.

use serde_json::json;

use crate::checkers::judge;
use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, Setup, assert_has};

/// It tells each copy its number, and wants that number back.
const ASKS_EACH: &str = r#"n=0; score=1
while [ $# -gt 0 ]; do echo $n >"$2"; read reply <"$1"; [ "$reply" = $n ] || score=0; n=$((n + 1)); shift 2; done
echo $score; echo seen >&2; echo private >&2"#;

fn managed(manager: &str, judging: &str) -> Folder {
    let settings =
        format!("limits.cpu = '1s'\n[judging]\n{judging}\ninteractor = {{ files = 'manager.sh', convention = 'cms' }}");
    Folder::with(&[("1.in", "in\n"), ("manager.sh", manager), ("problem.toml", &settings)])
}

#[apply(also_in_guest!)]
#[test]
fn each_copy_has_its_own_pipes_and_sandbox_on_every_kind_of_daemon() {
    for daemon in Setup::each_kind().map(Setup::start) {
        let answers = r#"[ ! -e mark ] || exit 1; : >mark; echo noise; read n <"$1"; [ $n = $3 ] && echo $n >"$2""#;
        let report = judge(&daemon, &managed(ASKS_EACH, "copies = 3"), answers, "");
        assert_has(&report, json!({"verdict": "AC", "cases": [{"message": "seen", "judge_message": "private"}]}));
        let problem = managed(ASKS_EACH, "copies = 2\ncopies_use_stdio = true");
        assert_eq!(judge(&daemon, &problem, "read n; echo $1", "")["verdict"], "AC");
        assert_eq!(judge(&daemon, &problem, "read n; echo 0", "")["verdict"], "WA");
    }
}

#[test]
fn the_verdict_of_a_communication_names_the_side_that_failed() {
    let (daemon, floods) = (Daemon::start(), r#"head -c 5000000 /dev/zero >"$2"; read reply <"$1"; echo 0"#);
    for (manager, source, verdict, cause) in [
        (ASKS_EACH, "exit 0", "WA", "exited"),
        (floods, "exit 0", "WA", "exited"),
        (ASKS_EACH, r#"read n <"$1"; [ $n = 0 ] || exit 7; echo $n >"$2""#, "RE", "exited"),
        (ASKS_EACH, r#"read n <"$1"; [ $n = 0 ] || while :; do :; done; echo $n >"$2""#, "TLE", "cpu_limit"),
        (ASKS_EACH, r#"read n <"$1"; read never <"$2"; exec sleep 60"#, "TLE", "wall_limit"),
        ("echo 7", "exit 0", "JE", "exited"),
    ] {
        let report = judge(
            &daemon,
            &managed(manager, "copies = 2"),
            source,
            if cause == "wall_limit" { "--wall 2s" } else { "--cpu 1s" },
        );
        assert_has(&report, json!({"verdict": verdict, "cases": [{"cause": cause}]}));
    }
    let fails_at_eof = r#"read n <"$1" || exit 1"#;
    assert_eq!(judge(&daemon, &managed("exit 3", "copies = 2"), fails_at_eof, "")["verdict"], "JE");
    daemon.assert_idle();
}

#[test]
fn a_copy_that_keeps_the_manager_busy_until_its_time_is_up_is_tle() {
    let manager = r#"exec <"$1" >"$2"; while read q; do sleep 0.05; echo 1; done"#;
    let problem = managed(manager, "copies = 1");
    let daemon = Daemon::with_config("checker_limits = { cpu = '2s', wall = '1s' }");
    let report =
        judge(&daemon, &problem, r#"exec >"$2" <"$1"; while echo q; do read reply; done"#, "--cpu 500ms --wall 1s");
    assert_has(&report, json!({"verdict": "TLE"}));
    assert!(report["cases"][0]["message"].as_str().unwrap().contains("kept the dialogue going"), "{report:#}");
}

#[test]
fn the_copies_share_one_limit_on_cpu_time() {
    let (daemon, problem) = (Daemon::start(), managed(ASKS_EACH, "copies = 3\ncopies_use_stdio = true"));
    let busy = "import time\nn = input()\nwhile time.process_time() < 0.4: pass\nprint(n)";
    let source = daemon.folder.write("a.py", busy);
    assert_has(
        &daemon.judge(problem.path(), &source, "--cpu 1s"),
        json!({"verdict": "TLE", "cases": [{"cause": "cpu_limit"}]}),
    );
    assert_eq!(daemon.judge(problem.path(), &source, "--cpu 3s")["verdict"], "AC");
}

#[test]
fn an_output_only_problem_takes_a_folder_of_outputs_and_runs_none_of_them() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(2));
    problem.write("problem.toml", "judging.output_only = true");
    assert_eq!(daemon.ctl(&["problem", "add", "outputs", problem.path()]).status, 0);
    let both = Folder::with(&[("1.out", "ok\n"), ("2.out", "ok\n"), ("notes.py", "")]);
    assert_has(&daemon.judge("outputs", both.path(), ""), json!({"verdict": "AC", "passed": 2}));
    let cases = json!([{"verdict": "WA", "message": "the candidate has no file 1.out"}, {"verdict": "AC"}]);
    assert_has(&daemon.judge("outputs", &both.join("2.out"), ""), json!({"verdict": "WA", "cases": cases}));
    daemon.ctl(&["run", "outputs", &both.join("notes.py")]).assert_failed(2, "the problem is output-only");
}
