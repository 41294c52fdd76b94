//! `fixtures/sum`, under its own limits.

use serde_json::{Value, json};

use crate::support::{Daemon, SUM, assert_has, solution};

fn check(path: &str, status: i32, wanted: Value) {
    let said = Daemon::start().ctl(&["--json", "run", SUM, &solution(path)]);
    assert_has(&said.json(), wanted);
    assert_eq!(said.status, status);
}

fn every_case_fails(path: &str, verdict: &str, case: Value) {
    check(path, 1, json!({"verdict": verdict, "passed": 0, "total": 3, "cases": [case, case, case]}));
}

#[test]
fn the_sum_is_accepted() {
    let limits =
        json!({"cpu_ms": 1000.0, "wall_ms": 2500.0, "memory_bytes": 128 << 20, "output_bytes": 8192, "open_files": 32});
    check(
        "accepted/sum.py",
        0,
        json!({"verdict": "AC", "passed": 3, "total": 3, "isolation": "namespaces", "limits": limits}),
    );
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn the_sum_is_accepted_in_every_other_language() {
    let daemon = Daemon::start();
    for (file, language) in [
        ("sum.c", "c"),
        ("sum.cpp", "cpp"),
        ("Sum.java", "java"),
        ("sum.js", "javascript"),
        ("sum.rs", "rust"),
        ("sum.go", "go"),
    ] {
        let report = daemon.ctl(&["--json", "run", SUM, &solution(&format!("accepted/{file}"))]).json();
        assert_has(&report, json!({"verdict": "AC", "language": language}));
    }
}

#[test]
fn a_subtraction_passes_one_case_by_luck() {
    let case = |verdict| json!({"verdict": verdict, "cause": "exited", "exit_code": 0});
    check(
        "wrong_answer/subtract.py",
        1,
        json!({"verdict": "WA", "passed": 1, "total": 3, "cases": [case("WA"), case("WA"), case("AC")]}),
    );
}

#[test]
fn a_syntax_error_is_ce() {
    check("compile_error/syntax_error.py", 1, json!({"verdict": "CE", "cases": []}));
}

#[test]
fn an_uncaught_exception_is_re() {
    every_case_fails(
        "run_time_error/exception.py",
        "RE",
        json!({"cause": "exited", "exit_code": 1, "stdout_bytes": 0}),
    );
}

#[test]
fn sleeping_meets_the_wall_limit() {
    every_case_fails("time_limit_exceeded/sleep.py", "TLE", json!({"cause": "wall_limit"}));
}

#[test]
fn a_busy_loop_meets_the_cpu_limit() {
    every_case_fails("time_limit_exceeded/busy_loop.py", "TLE", json!({"cause": "cpu_limit"}));
}

#[test]
fn filling_256_mib_meets_the_memory_limit() {
    every_case_fails("memory_limit_exceeded/fill.py", "MLE", json!({"cause": "memory_limit"}));
}

#[test]
fn a_flood_is_cut_one_byte_past_the_output_limit() {
    every_case_fails("output_limit_exceeded/flood.py", "OLE", json!({"cause": "output_limit", "stdout_bytes": 8193}));
}
