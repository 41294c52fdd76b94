//! SandboxFusion's protocol.

use std::io::Read;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{BROKEN, HOG, await_running, base64, with, with_debians_python};
use crate::support::network::{Networked, Remote, bearer};
use crate::support::{assert_has, host};

const RUN: &str = "POST /sandbox-fusion/run_code";

fn code(language: &str, code: &str) -> Value {
    json!({"language": language, "code": code})
}

/// A reply that takes long comes in chunks, of which only the last has more than a space.
fn json_in(body: &str) -> Value {
    serde_json::from_str(&body[body.find('{').unwrap()..=body.rfind('}').unwrap()]).unwrap()
}

fn run(client: &Remote, request: Value) -> Value {
    let reply = client.http(RUN, request);
    assert_eq!(reply.status, 200, "{reply:?}");
    json_in(&reply.body)
}

#[test]
fn each_ending_has_its_status() {
    let daemon = Networked::start(BROKEN);
    let client = daemon.remote("web", "submit");
    let failed = |status: &str, code: Value| json!({"status": "Failed", "message": "", "run_result": {"status": status, "return_code": code}});
    for (request, wanted) in [
        (
            with(
                code("python", "print(input())"),
                json!({"stdin": "题", "memory_limit_MB": -1, "files": {}, "new": 1}),
            ),
            json!({"status": "Success", "message": "", "compile_result": null, "files": {}, "run_result": {"return_code": 0, "stdout": "题\n", "stderr": ""}}),
        ),
        (code("python", "print('a' * (3 << 20), end='')"), json!({"run_result": {"stdout": "a".repeat(3 << 20)}})),
        (code("python", "def ("), with(failed("Finished", json!(1)), json!({"compile_result": null}))),
        (code("python", "import os\nos.abort()"), failed("Finished", json!(-6))),
        (with(code("python", HOG), json!({"memory_limit_MB": 64})), failed("Finished", json!(-9))),
        (with(code("python", "while 1: pass"), json!({"run_timeout": 0.2})), failed("TimeLimitExceeded", json!(null))),
        (
            code("c", "int main() {}"),
            json!({"status": "Success", "compile_result": {"status": "Finished", "return_code": 0}}),
        ),
        (
            code("c", "int main() { x; }"),
            json!({"status": "Failed", "compile_result": {"return_code": 1}, "run_result": null}),
        ),
        (
            with(code("c", "int main() {}"), json!({"compile_timeout": 0.001})),
            json!({"status": "Failed", "compile_result": {"status": "TimeLimitExceeded"}, "run_result": null}),
        ),
        (code("broken", ""), json!({"status": "SandboxError", "run_result": null})),
    ] {
        assert_has(&run(&client, request), wanted);
    }
    assert_eq!(client.json("GET /sandbox-fusion/v1/ping", ""), "pong");
    assert_has(&client.json("GET /v1/runs", ""), json!({"runs": []}));
}

#[test]
fn files_go_both_ways_and_what_cannot_be_honoured_is_refused() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    let files = json!({"main.py": base64("n = 7"), "./d/b": base64([255]), "/none": null, "IGNORE_THIS_FILE": "!"});
    let request = code("python", "import main\nopen('out', 'w').write(str(main.n))\nexit(1)");
    let reply = run(&client, with(request, json!({"files": files, "fetch_files": ["./out", "/box/d/b", "none"]})));
    assert_eq!(
        (&reply["status"], &reply["files"]),
        (&json!("Failed"), &json!({"./out": base64("7"), "/box/d/b": "/w=="}))
    );
    let large = with(code("python", "open('out', 'w').truncate(9 << 20)"), json!({"fetch_files": ["out"]}));
    assert_has(
        &run(&client, large),
        json!({"status": "Failed", "run_result": {"return_code": 0}, "message": "the files to fetch are larger than 8 MiB together"}),
    );
    for (more, words) in [
        (json!({"code": null}), "Field required"),
        (json!({"code": 1}), "expected a string"),
        (json!({"language": "lean"}), "cannot run lean"),
        (json!({"language": "pytest"}), "lacks that package"),
        (json!({"run_timeout": 61}), "at most 60 s"),
        (json!({"run_timeout": -1}), "at least 0.001"),
        (json!({"language": "c", "compile_timeout": 61}), "at most 60 s"),
        (json!({"memory_limit_MB": 2049}), "at most 2 GiB"),
        (json!({"files": {"a": "a!"}}), "is not valid base64"),
        (json!({"files": {"../a": ""}}), "plain relative path"),
        (json!({"fetch_files": ["/etc/passwd"]}), "outside the working directory"),
    ] {
        let reply = client.http(RUN, with(code("python", "pass"), more));
        assert!(reply.status == 422 && reply.json()["detail"][0]["msg"].as_str().unwrap().contains(words), "{reply:?}");
    }
}

#[test]
fn a_full_queue_only_delays_a_reply_and_a_cancelled_run_gets_the_status_that_verl_retries() {
    let daemon = Networked::start("queue_limit = 1");
    let token = bearer(&daemon.add_token("web", "submit"));
    let read = |mut connection: std::net::TcpStream| {
        let mut reply = String::new();
        connection.read_to_string(&mut reply).unwrap();
        reply
    };
    let sleeper = |seconds| code("python", &format!("__import__('time').sleep({seconds})\nprint({seconds})"));
    let slow = [7, 7].map(|seconds| daemon.begin_http(&token, RUN, "*/*", sleeper(seconds)));
    await_running(&daemon, 2);
    let behind = [0; 4].map(|seconds| daemon.begin_http(&token, RUN, "*/*", sleeper(seconds)));
    for reply in slow.into_iter().chain(behind).map(read) {
        assert!(reply.contains("transfer-encoding: chunked") || reply.contains(r#""stdout":"0\n""#), "{reply}");
        assert_has(&json_in(&reply), json!({"status": "Success"}));
    }
    let cancelled = daemon.begin_http(&token, RUN, "*/*", sleeper(9));
    await_running(&daemon, 1);
    daemon.bank.daemon.http("POST /v1/queue/cancel", json!({"principal": "token:web"}));
    assert!(read(cancelled).starts_with("HTTP/1.1 504"));
}

#[test]
fn on_a_busy_host_an_endless_loop_still_times_out_and_a_slow_program_still_passes() {
    host::have_cpus_alone();
    let daemon = Networked::start("cpus = [0]");
    let client = daemon.remote("web", "submit");
    let timed = |source: &str| run(&client, with(code("python", source), json!({"run_timeout": 0.6})));
    timed("pass");
    let mut loops = [(); 3].map(|()| {
        Command::new("taskset").args(["-c", "0", "timeout", "60", "sh", "-c", "while :; do :; done"]).spawn().unwrap()
    });
    let replies = ["while 1: pass", "import time\nwhile time.process_time() < 0.4: pass"].map(timed);
    for process in &mut loops {
        host::signal(process.id(), Signal::SIGTERM);
        process.wait().unwrap();
    }
    assert_has(&json!(replies), json!([{"run_result": {"status": "TimeLimitExceeded"}}, {"status": "Success"}]));
    assert!(!daemon.bank.daemon.log().contains("starved"));
}

#[test]
#[ignore = "needs Java, Node.js, D, PHP, numpy and pytest: scripts/test installs them and runs it"]
fn each_language_runs_as_in_sandbox_fusion_and_checks_its_assertions() {
    let daemon = with_debians_python("languages.java.cache = false");
    let client = daemon.remote("web", "submit");
    for (language, source) in [
        ("python", "import numpy\nassert numpy.sum([1, 1]) == N"),
        ("pytest", "def test_a(tmp_path): assert 2 == N"),
        ("java", "public class Main { public static void main(String[] a) { assert 2 == N; } }"),
        ("nodejs", "require('assert').equal(2, N)"),
        ("php", "exit(2 - N);"),
        ("D_ut", "unittest { assert(2 == N); } void main() {}"),
    ] {
        let status = |value| {
            run(
                &client,
                with(code(language, &source.replace('N', value)), json!({"run_timeout": 60, "compile_timeout": 60})),
            )
        };
        let (right, wrong) = (status("2"), status("1"));
        assert_eq!([&right["status"], &wrong["status"]], ["Success", "Failed"], "{right}\n{wrong}");
    }
    assert_has(&run(&client, code("nodejs", "(")), json!({"compile_result": null, "run_result": {"return_code": 1}}));
}
