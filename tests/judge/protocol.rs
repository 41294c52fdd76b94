//! The socket, as any HTTP client sees it.

use std::process::Command;

use serde_json::{Value, json};

use crate::binding::sha256;
use crate::support::{Daemon, Said, assert_has, example};

fn request() -> Value {
    json!({
        "source": {"name": "a.py", "content": {"text": "print(4)"}},
        "problem": {"cases": [{"name": "1", "input": {"text": ""}, "answer": {"text": "5"}}]},
    })
}

fn request_with(pointer: &str, key: &str, value: Value) -> String {
    let mut request = request();
    request.pointer_mut(pointer).unwrap()[key] = value;
    request.to_string()
}

#[test]
fn a_wrong_answer_is_a_200_and_is_stored() {
    let daemon = Daemon::start();
    let response = daemon.http("POST /v1/runs", request());
    assert_eq!(response.status, 200);
    assert_has(
        &response.json(),
        json!({"verdict": "WA", "cases": [{"difference": {"line": 1, "expected": "5", "found": "4"}}]}),
    );
    assert_eq!(
        daemon.http(&format!("GET /v1/runs/{}", response.json()["run"].as_str().unwrap()), "").json(),
        response.json()
    );
}

#[test]
fn a_whole_number_may_be_written_with_a_point() {
    let daemon = Daemon::start();
    let with_pids = |pids| daemon.http("POST /v1/runs", request_with("", "limits", json!({"pids": pids}))).json();
    assert_has(&with_pids(3.0), json!({"limits": {"pids": 3}}));
    assert_has(&with_pids(3.5), json!({"code": "malformed_request"}));
}

#[test]
fn a_blob_is_sent_once_and_only_under_its_own_digest() {
    let (daemon, digest) = (Daemon::start(), format!("sha256:{}", sha256(b"print(5)")));
    let missing = || daemon.http("POST /v1/missing-blobs", json!({"digests": [digest]})).json();
    assert_has(&daemon.http(&format!("PUT /v1/blobs/{digest}"), "print(6)").json(), json!({"code": "digest_mismatch"}));
    assert_eq!(missing(), json!({"digests": [digest]}));
    assert_eq!(daemon.http(&format!("PUT /v1/blobs/{digest}"), "print(5)").status, 204);
    assert_eq!(missing(), json!({"digests": []}));
    assert_eq!(
        daemon.http("POST /v1/runs", request_with("/source", "content", json!({"digest": digest}))).json()["verdict"],
        "AC"
    );
}

#[test]
fn a_bad_request_gets_a_problem_document_and_the_daemon_carries_on() {
    let daemon = Daemon::start();
    let (run, absent) = ("POST /v1/runs", format!("sha256:{}", "0".repeat(64)));
    for (line, body, status, code, cause) in [
        (run, "{".into(), 400, "malformed_request", "EOF"),
        (run, format!("{} x", request()), 400, "malformed_request", "trailing"),
        (run, "[".repeat(100_000), 400, "malformed_request", "not the JSON expected"),
        (run, request_with("", "failfast", json!(true)), 400, "malformed_request", "unknown field `failfast`"),
        (
            run,
            request_with("/source", "content", json!({"path": "/etc/passwd"})),
            400,
            "malformed_request",
            "unknown variant `path`",
        ),
        (
            run,
            request_with("", "limits", json!({"cpu": 2})),
            400,
            "malformed_request",
            "limits.cpu: the time \"2\" needs its unit",
        ),
        (run, request_with("", "limits", json!({"memory": u64::MAX})), 422, "invalid_limit", "the memory limit"),
        (run, request_with("", "language", json!("cobol")), 422, "unknown_language", "cobol"),
        (run, request_with("/problem", "cases", json!([])), 422, "invalid_problem", "no cases"),
        (run, request_with("/source", "content", json!({"digest": absent})), 422, "missing_blob", &absent),
        (run, request_with("/source", "name", json!("a".repeat(2000))), 413, "too_large", "1024 bytes"),
        (
            run,
            request_with("/source", "content", json!({"text": " ".repeat((4 << 20) + 1)})),
            413,
            "too_large",
            "4 MiB",
        ),
        ("PUT /v1/blobs/..%2F..%2Flock", String::new(), 400, "malformed_request", "a digest is"),
        ("GET /v1/runs/%ff", String::new(), 400, "malformed_request", "UTF-8"),
        ("GET /v1/runs/1", String::new(), 404, "not_found", "no run"),
        ("GET /v2", String::new(), 404, "not_found", "no route /v2"),
        ("DELETE /v1/runs", String::new(), 405, "method_not_allowed", "DELETE"),
    ] {
        let response = daemon.http(line, body);
        assert_has(&response.json(), json!({"status": status, "code": code}));
        assert!(response.status == status && response.head.contains("application/problem+json"), "{response:?}");
        assert!(response.json()["detail"].as_str().unwrap().contains(cause), "{response:?}");
    }
    assert_eq!(daemon.send(b"\x16\x03\x01 no HTTP\r\n\r\n").status, 400);
    assert_eq!(daemon.http(run, request()).status, 200);
}

#[test]
fn an_oversized_body_is_refused_whether_or_not_it_is_announced() {
    let daemon = Daemon::start();
    let over = (64 << 20) + 1;
    for request in [
        format!("POST /v1/runs HTTP/1.1\r\nContent-Length: {over}\r\n\r\n"),
        format!("POST /v1/runs HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{over:x}\r\n{}", " ".repeat(over)),
        format!("PUT /v1/blobs/sha256:{} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", "0".repeat(64), (1 << 30) + 1),
    ] {
        assert_has(&daemon.send(request.as_bytes()).json(), json!({"status": 413, "code": "too_large"}));
    }
}

#[test]
fn the_openapi_document_lists_the_routes_of_the_docs_and_resolves_its_references() {
    let response = Daemon::start().http("GET /v1/openapi.json", "");
    let document = response.json();
    let mut described = Vec::new();
    for (route, methods) in document["paths"].as_object().unwrap() {
        described
            .extend(methods.as_object().unwrap().keys().map(|method| format!("{} {route}", method.to_uppercase())));
    }
    let rows =
        include_str!("../../docs/protocol.md").lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let mut documented: Vec<_> = rows.filter(|cell| cell.contains(" /v1/")).collect();
    documented.sort();
    described.sort();
    assert_eq!(described, documented);
    let words = json!({"Isolation": {"enum": ["namespaces", "none"]}, "Priority": {"enum": ["live", "bulk"]}});
    assert_has(&document["components"]["schemas"], words);
    for reference in response.body.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}

#[test]
fn the_curl_example_of_the_docs_works() {
    let daemon = Daemon::start();
    let example = example("protocol.md", "sh").replace("/run/judged.sock", &daemon.socket());
    assert_has(&Said::by(Command::new("sh").args(["-c", &example])).json(), json!({"verdict": "AC"}));
}
