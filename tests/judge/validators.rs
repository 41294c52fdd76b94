//! Input validators are run when a problem is stored, and are kept with it.

use serde_json::json;

use crate::binding::sha256;
use crate::support::bank::{Bank, RIGHT};
use crate::support::{Daemon, Folder, assert_has};

const WITH_VALIDATOR: &str = "limits.cpu = '30s'\nvalidators = [{files = 'validate.sh', convention = 'kattis'}]";
const BELOW_TEN: &str = "read a b; [ $a -lt ${1:-10} ] && exit 42; echo \"$a is too large\" >&2; exit 43\n";

#[test]
fn a_bad_input_is_refused_and_the_validator_changes_no_verdict() {
    let bank = Bank::open();
    bank.settle("r", RIGHT, "");
    assert_has(
        &bank.edit(&[("problem.toml", WITH_VALIDATOR), ("validate.sh", BELOW_TEN)]),
        json!({"version": 2, "changes": ["validators: unset → validate.sh"]}),
    );
    assert_has(&bank.standing("r"), json!({"state": "valid"}));
    assert_eq!(bank.runs("").len(), 1);

    bank.problem.write("2.in", "70 0\n");
    let add = format!("--json problem add sum {}", bank.problem.path());
    for flags in ["", "--draft"] {
        let said = bank.ctl(&format!("{add} {flags}"));
        said.assert_failed(2, "the validator validate.sh rejects 2: exited with status 43: 70 is too large");
        assert_has(&said.json(), json!({"code": "validation_failed"}));
    }
    assert_has(&bank.json("problem show sum"), json!({"versions": [{}, {}], "validators": [{"name": "validate.sh"}]}));
    assert_has(&bank.ctl(&format!("{add} --draft --skip-validators")).json(), json!({"version": 3}));
    bank.ctl(&add).assert_failed(2, "rejects 2");
    assert_has(&bank.ctl(&format!("{add} --skip-validators")).json(), json!({"version": 3, "outcome": "published"}));
    assert_eq!(bank.ctl("verify sum --stored").status, 1);
}

#[test]
fn a_packages_validators_and_their_arguments_survive_an_export_and_a_garbage_collection() {
    let (daemon, out) = (Daemon::start(), Folder::new());
    let package = Folder::with(&[
        ("problem.yaml", "name: Sum\n"),
        (".timelimit", "30"),
        ("data/sample/1.in", "2 3\n"),
        ("data/sample/1.ans", "5\n"),
        ("data/secret/testdata.yaml", "input_validator_flags: '100'\n"),
        ("data/secret/1.in", "70 0\n"),
        ("data/secret/1.ans", "70\n"),
        ("input_validators/range.sh", BELOW_TEN),
        ("input_validators/format.ctd", "EOF\n"),
    ]);
    let added = daemon.ctl(&["--json", "problem", "add", "sum", package.path()]);
    added.assert_failed(0, "the validator input_validators/format.ctd was not run");
    daemon.ctl(&["gc", "--older-than", "0s"]);
    assert_eq!(daemon.ctl(&["problem", "export", "sum", out.path()]).status, 0);
    assert_has(
        &daemon.ctl(&["--json", "problem", "add", "copy", out.path()]).json(),
        json!({"content": added.json()["content"]}),
    );

    out.write("sample/1.in", "70 0\n");
    daemon.ctl(&["problem", "add", "copy", out.path()]).assert_failed(2, "range.sh rejects sample/1:");
}

#[test]
fn the_daemon_runs_the_validators_of_a_problem_that_comes_over_http() {
    let daemon = Daemon::start();
    let put = |file: &str, text: &str, input: &str| {
        daemon.upload(text);
        let validator =
            json!({"files": {file: format!("sha256:{}", sha256(text.as_bytes()))}, "convention": "testlib"});
        let case = json!({"name": "1", "input": {"text": input}, "answer": {"text": ""}});
        daemon.http("PUT /v1/problems/p", json!({"cases": [case], "validators": [validator]}))
    };
    for (response, cause) in [
        (put("v.sh", "read a; [ $a = ok ]", "no\n"), "v.sh rejects 1"),
        (put("v.c", "int main(", "ok\n"), "v.c does not compile"),
    ] {
        assert!(response.status == 422 && response.body.contains(cause), "{response:?}");
    }
    assert_has(&daemon.http("GET /v1/problems", "").json(), json!({"problems": []}));
    assert_eq!(put("v.sh", "read a; [ $a = ok ]", "ok\n").status, 200);
}
