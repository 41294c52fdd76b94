//! The protocols of other services, over TCP (docs/guides/judge0.md, sandbox-fusion.md and piston.md).

mod judge0;
mod piston;
mod sandbox_fusion;

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::network::{Networked, bearer};
use crate::support::{Said, Setup, assert_has, eventually, example};

/// No program in this language can be started, which is the judge's failure.
const BROKEN: &str =
    "languages.broken = { extensions = [], source = 'a', requires = [], run.command = ['/nowhere'] }\n";
const HOG: &str = "x = bytearray(b'x') * (200 << 20)\n__import__('time').sleep(5)";

fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

/// Returns `request` with the fields of `more`.
fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

fn with_debians_python(config: &str) -> Networked {
    let through = ["env", "PATH=/usr/bin:/bin"].map(String::from).into();
    Networked::with(Setup { through, config: config.into(), all_languages: true, ..Setup::default() }, None)
}

fn await_running(daemon: &Networked, count: usize) {
    eventually("the runs to start", || {
        (daemon.bank.daemon.http("GET /v1/queue", "").json()["running"] == count).then_some(())
    });
}

#[test]
fn each_protocol_needs_a_token_unless_the_config_lets_anonymous_callers_in() {
    let (closed, open) = (Networked::start(""), Networked::start("anonymous_role = 'submit'"));
    let (token, reader) = (closed.add_token("web", "submit"), bearer(&closed.add_token("reader", "accept")));
    for (line, body, status) in [
        ("POST /judge0/submissions", json!({"language_id": 43, "source_code": "a"}), 201),
        ("POST /sandbox-fusion/run_code", json!({"language": "text", "code": "a"}), 200),
        ("POST /piston/api/v2/execute", json!({"language": "text", "version": "*", "files": [{"content": "a"}]}), 200),
    ] {
        for header in [bearer(&token), format!("X-Auth-Token: {token}\r\n"), format!("Authorization: {token}\r\n")] {
            assert_eq!(closed.http(&header, line, &body).status, status, "{line} {header}");
        }
        assert_eq!(closed.http("", &format!("{line}?X-Auth-Token={token}"), &body).status, status);
        assert_eq!([closed.http("", line, &body), closed.http(&reader, line, &body)].map(|it| it.status), [401, 403]);
        let statuses = ["", "X-Auth-Token: \r\n", "X-Auth-Token: wrong\r\n", "Origin: https://example.org\r\n"]
            .map(|header| open.http(header, line, &body).status);
        assert_eq!(statuses, [status, status, 401, 401], "{line}");
    }
    assert_eq!(closed.http("", "GET /judge0/languages", "").body, "");
    // Anonymous callers share one principal, so none of them may find the others' submissions.
    let own =
        open.http("", "POST /judge0/submissions?wait=true", json!({"language_id": 43, "source_code": "a"})).json();
    let path = format!("/judge0/submissions/{}", own["token"].as_str().unwrap());
    let lines = [
        &format!("GET {path}"),
        &format!("DELETE {path}"),
        "GET /judge0/submissions",
        "POST /judge0/authorize",
        "GET /v1/runs",
    ];
    assert_eq!(lines.map(|line| open.http("", line, "").status), [200, 403, 403, 403, 401]);
    let listed = open.bank.daemon.ctl(&["--json", "runs", "--principal", "anonymous"]).json();
    assert_has(&listed["runs"][0], json!({"principal": "anonymous", "labels": {"protocol": "judge0"}}));
}

#[test]
#[ignore = "installs the clients from PyPI: scripts/test runs it"]
fn the_services_own_clients_work_unmodified() {
    let (root, daemon) = (env!("CARGO_MANIFEST_DIR"), with_debians_python(""));
    let clients = ["protocol-clients", "judge0==0.0.8", "sandbox-fusion==0.3.7", "ultra-piston==1.0.1"];
    let installed = Said::by(Command::new(format!("{root}/scripts/python-tools")).args(clients));
    assert_eq!(installed.status, 0, "{installed:?}");
    let token = daemon.add_token("web", "backend");
    let python = |arguments: &[&str]| {
        let mut python = Command::new(format!("{}/python", installed.stdout.trim()));
        python.arg("-B").args(arguments).env_clear().env("JUDGED_URL", daemon.url()).env("JUDGED_TOKEN", &token);
        let said = Said::by(&mut python);
        assert_eq!(said.status, 0, "{}\n{}", said.stdout, said.stderr);
        said
    };
    // A toolchain is hashed when it is first used. On a host that is busy with tests, that can take longer than a client waits.
    for id in [52, 71] {
        let warm = json!({"language_id": id, "source_code": "1"});
        assert_eq!(daemon.http(&bearer(&token), "POST /judge0/submissions?wait=true", warm).status, 201);
    }
    assert!(python(&[&format!("{root}/tests/judge/protocols/clients.py")]).stderr.contains("Ran 3 tests"));
    for page in ["judge0", "sandbox-fusion", "piston"] {
        assert_eq!(python(&["-c", &example(&format!("guides/{page}.md"), "python")]).stdout.trim(), "5", "{page}");
    }
}
