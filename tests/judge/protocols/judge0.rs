//! Judge0's protocol.

use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use super::{BROKEN, HOG, await_running, base64, with};
use crate::support::bank::id;
use crate::support::http::Response;
use crate::support::network::{Networked, Remote, bearer};
use crate::support::{ABSENT, Folder, assert_has, eventually, host};

fn python(source: &str) -> Value {
    json!({"language_id": 71, "source_code": source})
}

fn zip(files: &[(&str, &[u8])]) -> String {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    base64(writer.finish().unwrap().into_inner())
}

#[track_caller]
fn judge(client: &Remote, submission: Value) -> Value {
    client.json("POST /judge0/submissions/?wait=true&fields=*", submission)
}

fn submit(client: &Remote, submission: Value) -> String {
    format!("/judge0/submissions/{}", id(&client.json("POST /judge0/submissions", submission), "token"))
}

fn finished(client: &Remote, path: &str) -> Value {
    eventually("the submission to finish", || {
        Some(client.json(&format!("GET {path}"), "")).filter(|it| it["status"]["id"].as_u64() > Some(2))
    })
}

#[test]
fn each_ending_has_its_status_and_its_true_cause() {
    let daemon = Networked::start(&format!("{BROKEN}judge0.languages.900 = 'broken'"));
    let client = daemon.remote("web", "submit");
    let raise = |signal| python(&format!("import signal\nsignal.raise_signal({signal})"));
    let table = [
        (with(python("print('a \\0')"), json!({"expected_output": "a\r\n\n"})), 3, 0, ""),
        (with(python("pass"), json!({"expected_output": ""})), 3, 0, ""),
        (with(python("print(' a')"), json!({"expected_output": "a"})), 4, 0, ""),
        (
            with(python("while 1: pass"), json!({"cpu_time_limit": 0.2})),
            5,
            0,
            "Time limit exceeded: killed at the 200 ms CPU limit",
        ),
        (
            with(python("__import__('time').sleep(9)"), json!({"wall_time_limit": 1})),
            5,
            0,
            "Time limit exceeded (wall clock): killed",
        ),
        (raise(11), 7, 139, "Caught fatal signal 11"),
        (with(python("print('a' * 9999)"), json!({"max_file_size": 1})), 8, 153, "the 1 KiB output limit"),
        (raise(8), 9, 136, "Caught fatal signal 8"),
        (raise(6), 10, 134, "Caught fatal signal 6"),
        (python("exit(3)"), 11, 3, "Exited with error status 3"),
        (python("def ("), 11, 1, "Exited with error status 1"),
        (python(HOG), 11, 137, "Exited with error status 137: killed at the 125 MiB memory limit"),
        (json!({"language_id": 44, "source_code": "#!/nowhere"}), 11, 127, "Exited with error status 127"),
        (raise(15), 12, 143, "Caught fatal signal 15"),
    ];
    for (submission, status, code, words) in &table {
        let reply = judge(&client, submission.clone());
        let message = reply["message"].as_str().unwrap_or_default();
        assert!(reply["status_id"] == *status && reply["exit_code"] == *code, "{submission}: {reply}");
        assert!(message.contains(words) && message.is_empty() == words.is_empty(), "{submission}: {reply}");
    }
    let reply = judge(&client, json!({"language_id": 50, "source_code": "int main() { return x; }"}));
    assert_has(
        &reply,
        json!({"status": {"id": 6, "description": "Compilation Error"}, "time": null, "exit_code": null, "message": null}),
    );
    assert!(id(&reply, "compile_output").contains("undeclared"), "{reply}");
    assert_has(
        &judge(&client, json!({"language_id": 900, "source_code": "a"})),
        json!({"status_id": 13, "exit_code": null}),
    );

    let statistics = client.json("GET /judge0/statistics", "");
    assert_has(&statistics, json!({"submissions": {"total": table.len() + 2}}));
    assert_has(&statistics["statuses"][0], json!({"status": {"id": 11}, "count": 4}));
    let statuses = statistics["statuses"].as_array().unwrap();
    assert_eq!((statuses.len(), &statistics["languages"][0]["language"]["id"]), (11, &json!(71)));
}

#[test]
fn a_reply_has_the_fields_and_types_of_judge0() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    let reply = judge(
        &client,
        with(
            python("print(input())"),
            json!({"language_id": "71", "stdin": "题", "memory_limit": 64000.0, "cpu_time_limit": "2.5", "stack_limit": null}),
        ),
    );
    assert_has(
        &reply,
        json!({
            "stdout": "题\n", "stderr": null, "compile_output": null, "source_code": "print(input())", "stdin": "题", "expected_output": null,
            "cpu_time_limit": "2.5", "wall_time_limit": "10.0", "memory_limit": 64000, "stack_limit": 64000, "language_id": 71,
            "enable_network": false, "exit_signal": null, "additional_files": null, "compiler_options": null,
        }),
    );
    assert!(
        id(&reply, "time").parse::<f64>().is_ok()
            && reply["memory"].is_u64()
            && id(&reply["language"], "name").starts_with("Python (3.")
    );
    assert_eq!(
        (reply.as_object().unwrap().len(), &id(&reply, "token")[14..15], id(&reply, "created_at").len()),
        (35, "4", 24)
    );

    let binary = json!({"language_id": 71, "source_code": base64("import os\nos.write(1, b'\\xff' * 46)")});
    let reply = client.json("POST /judge0/submissions?wait=true&base64_encoded=true", binary);
    assert_eq!((reply.as_object().unwrap().len(), id(&reply, "stdout")), (8, format!("{}\n/w==\n", "/".repeat(60))));
    let path = format!("GET /judge0/submissions/{}", id(&reply, "token"));
    let as_text = client.http(&path, "");
    assert!(as_text.status == 400 && id(&as_text.json(), "error").contains("use base64_encoded=true"), "{as_text:?}");
    assert_eq!(client.json(&format!("{path}?fields=status_id,exit_code"), ""), json!({"status_id": 3, "exit_code": 0}));
    assert_eq!(
        client.http(&format!("{path}?fields=a,stdout,b"), "").json(),
        json!({"error": "invalid fields: [a, b]"})
    );
    let not_text = client.http("POST /judge0/submissions?wait=true", python("import os\nos.write(1, b'\\xff')"));
    assert!(not_text.status == 201 && not_text.json()["token"].is_string() && not_text.json()["error"].is_string());

    let form = bearer(&daemon.add_token("form", "submit")) + "Content-Type: application/x-www-form-urlencoded\r\n";
    for body in ["language_id=43&source_code=a+%26", r#"{"language_id": 43, "source_code": "a &"}"#] {
        assert_has(&daemon.http(&form, "POST /judge0/submissions?wait=true", body).json(), json!({"stdout": "a &"}));
    }
    assert_eq!(client.json("GET /judge0/config_info", "").as_object().unwrap().len(), 39);
    assert_has(&client.json("GET /judge0/languages/71", ""), json!({"source_file": "script.py", "compile_cmd": null}));
    assert_has(&client.json("GET /judge0/workers", ""), json!([{"queue": "1.13.1", "available": 2, "size": 0}]));
    let lines = [
        "GET /judge0/system_info",
        "GET /judge0/license",
        "POST /judge0/authenticate",
        "GET /judge0/languages/45",
        "GET /judge0/a",
    ];
    assert_eq!(lines.map(|line| client.http(line, "").status), [200, 200, 200, 404, 404]);
}

#[test]
fn files_arguments_and_options_reach_the_program_and_no_shell() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    let files = zip(&[
        ("./lib/n.py", b"n = 7"),
        ("out/", b""),
        ("script.py", b"print('replaced')"),
        ("n.h", b"#define N 7"),
        ("other.c", b"int main;"),
    ]);
    let source = "import sys, lib.n\nopen(__file__ + '.log', 'w')\nopen('out/a', 'w')\nprint(lib.n.n, sys.argv[1:], flush=True)\nsys.exit('oh')";
    let more = json!({"additional_files": files, "command_line_arguments": "'a b' $(id) * ;", "redirect_stderr_to_stdout": true});
    let reply = judge(&client, with(python(source), more));
    assert_has(&reply, json!({"stdout": "7 ['a b', '$(id)', '*', ';']\noh\n", "stderr": null}));
    assert_eq!(id(&reply, "additional_files").replace('\n', ""), files);

    let source =
        "#include <stdio.h>\n#include \"n.h\"\nint main() { printf(\"%d %s %d\", N, WORD, !fopen(\"n.h\", \"r\")); }";
    let c = |options: &str| json!({"language_id": 50, "source_code": source, "additional_files": files, "compiler_options": options});
    for (word, stdin, cached) in [("`id`", "1", json!(ABSENT)), ("b", "1", json!(ABSENT)), ("b", "2", true.into())] {
        let reply = judge(&client, with(c(&format!("'-DWORD=\"{word}\"'")), json!({"stdin": stdin})));
        assert_has(&reply, json!({"stdout": format!("7 {word} 0")}));
        let run = id(&client.json("GET /v1/runs", "")["runs"][0], "run");
        assert_has(&client.json(&format!("GET /v1/runs/{run}"), ""), json!({"compile": {"cached": cached}}));
    }

    let project = zip(&[("compile", b"echo built; cat a a >b"), ("run", b"echo more >>b; cat b -"), ("a", b"a\n")]);
    let reply = judge(&client, json!({"language_id": 89, "additional_files": project, "stdin": "in"}));
    assert_has(
        &reply,
        json!({"status_id": 3, "compile_output": "built\n", "stdout": "a\na\nmore\nin", "source_code": null}),
    );
    let failing = zip(&[("compile", b"exit 1"), ("run", b"")]);
    assert_has(&judge(&client, json!({"language_id": 89, "additional_files": failing})), json!({"status_id": 6}));
}

#[test]
#[ignore = "needs SQLite: scripts/test installs it and runs it"]
fn sql_runs_on_the_database_among_the_additional_files() {
    let (folder, daemon) = (Folder::new(), Networked::start("builtin_languages = ['sql']"));
    rusqlite::Connection::open(folder.join("db")).unwrap().execute_batch("CREATE TABLE t AS SELECT 7").unwrap();
    let files = zip(&[("db.sqlite", &std::fs::read(folder.join("db")).unwrap())]);
    let submission = json!({"language_id": 82, "source_code": "SELECT * FROM t;", "additional_files": files});
    assert_has(&judge(&daemon.remote("web", "submit"), submission), json!({"stdout": "7\n"}));
}

#[test]
fn the_stack_limit_and_the_number_of_runs_are_honoured() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    let deep = json!({"language_id": 50, "source_code": "int main() { volatile char a[9 << 20]; for (int i = 0; i < sizeof a; i++) a[i] = 0; }"});
    for (stack, status) in [(128, 7), (8192, 7), (64000, 3), (0, 3)] {
        assert_has(&judge(&client, with(deep.clone(), json!({"stack_limit": stack}))), json!({"status_id": status}));
    }
    let reply = judge(&client, with(python("__import__('time').sleep(0.3)"), json!({"number_of_runs": 4})));
    let [created, ended] = ["created_at", "finished_at"].map(|key| id(&reply, key).parse::<jiff::Timestamp>().unwrap());
    assert!(ended.duration_since(created).as_millis() >= 1_200, "{reply}");
}

#[test]
fn bad_input_is_refused_with_its_field_and_stores_nothing() {
    let daemon = Networked::start("[submitter_limits]\ncpu = '7s'");
    let client = daemon.remote("web", "submit");
    let mut link = zip::ZipWriter::new(Cursor::new(Vec::new()));
    link.add_symlink("a", "/etc/passwd", SimpleFileOptions::default()).unwrap();
    for (field, value, words) in [
        ("source_code", json!(" "), "can't be blank"),
        ("language_id", json!(null), "can't be blank"),
        ("language_id", json!(45), "language with id 45 doesn't exist"),
        ("language_id", json!(4), "language with id 4 is archived"),
        ("cpu_time_limit", json!(7.5), "must be less than or equal to 7.0"),
        ("cpu_time_limit", json!("NaN"), "is not a number"),
        ("wall_time_limit", json!(0.5), "must be greater than or equal to 1"),
        ("memory_limit", json!(512_001), "must be less than or equal to 512000"),
        ("stack_limit", json!(1), "must be 0, or"),
        ("enable_network", json!(true), "enabling network is not allowed"),
        ("enable_per_process_and_thread_time_limit", json!("true"), "this option cannot be enabled"),
        ("compiler_options", json!("-O2"), "only allowed for compiled languages"),
        ("command_line_arguments", json!("'a"), "not closed"),
        ("command_line_arguments", json!("a".repeat(513)), "is too long"),
        ("callback_url", json!("http://127.0.0.1:1/"), "setting callback is not allowed"),
        ("stdin", json!(["a"]), "must be a string"),
        ("additional_files", json!("a!b="), "is not valid base64"),
        ("additional_files", json!(base64("no zip")), "is not a zip file"),
        ("additional_files", json!(zip(&[("../a", b"")])), "plain relative path"),
        ("additional_files", json!(zip(&[("/etc/a", b"")])), "plain relative path"),
        ("additional_files", json!(zip(&[("a", &[0; 6 << 20]), ("b", &[0; 6 << 20])])), "larger than 10240 KB"),
        ("additional_files", json!(base64(link.finish().unwrap().into_inner())), "symbolic link"),
    ] {
        let reply = client.http("POST /judge0/submissions", with(python("pass"), json!({field: value})));
        assert!(
            reply.status == 422 && reply.json()[field][0].as_str().is_some_and(|it| it.contains(words)),
            "{field}: {reply:?}"
        );
    }
    let reply = client.http("POST /judge0/submissions?base64_encoded=true", python("print(1)"));
    assert!(reply.status == 422 && reply.body.contains("is not valid base64"), "{reply:?}");
    let errors = client.http("POST /judge0/submissions", json!({"language_id": 89, "source_code": "a"})).json();
    assert_eq!(errors, json!({"source_code": ["must be blank"], "additional_files": ["can't be blank"]}));
    for (count, words) in [(0, "at least one"), (21, "less than or equal to 20")] {
        let posted = client.http("POST /judge0/submissions/batch", json!({"submissions": vec![python("pass"); count]}));
        for reply in
            [posted, client.http(&format!("GET /judge0/submissions/batch?tokens={}", vec!["a"; count].join(",")), "")]
        {
            assert!(reply.status == 400 && id(&reply.json(), "error").contains(words), "{reply:?}");
        }
    }
    assert_eq!(client.http("POST /judge0/submissions/batch", json!({"submissions": [{}, 1]})).status, 422);
    assert_eq!(client.http("POST /judge0/submissions", "{").status, 400);
    assert_has(&client.json("GET /judge0/submissions", ""), json!({"submissions": [], "meta": {"total_count": 0}}));
}

#[test]
fn a_client_that_polls_without_pause_gets_the_output_with_the_first_final_status() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    for number in 0..60 {
        // The larger texts are not kept in memory while they wait for their files.
        let text = format!("{number}\n").repeat(if number % 2 == 0 { 1 } else { 4000 });
        let submission = json!({"language_id": 71, "source_code": "print(open(0).read())", "stdin": text});
        let path = submit(&client, submission);
        let poll = || client.json(&format!("GET {path}?fields=status_id,stdout,stdin"), "");
        let ended = std::iter::repeat_with(poll).find(|it| it["status_id"].as_u64() > Some(2));
        assert_eq!(ended, Some(json!({"status_id": 3, "stdout": format!("{text}\n"), "stdin": text})));
    }
}

#[test]
fn submissions_belong_to_their_token_and_can_be_listed_and_deleted() {
    let daemon = Networked::start("");
    let (client, other) = (daemon.remote("web", "submit"), daemon.remote("other", "author"));
    let batch = client.json(
        "POST /judge0/submissions/batch",
        json!({"submissions": [python("print(1)"), python(""), python("print(2)")]}),
    );
    assert_eq!(batch[1], json!({"source_code": ["can't be blank"]}));
    let tokens = [0, 2].map(|index| id(&batch[index], "token"));
    let paths = tokens.each_ref().map(|token| format!("/judge0/submissions/{token}"));
    assert_eq!(paths.each_ref().map(|path| id(&finished(&client, path), "stdout")), ["1\n", "2\n"]);
    let both = format!("GET /judge0/submissions/batch?fields=stdout&tokens={},none,{}", tokens[1], tokens[0]);
    assert_eq!(client.json(&both, ""), json!({"submissions": [{"stdout": "2\n"}, null, {"stdout": "1\n"}]}));
    assert_eq!(other.json(&both, ""), json!({"submissions": [null, null, null]}));
    assert_eq!(["GET", "DELETE"].map(|method| other.http(&format!("{method} {}", paths[0]), "").status), [404, 404]);
    assert_has(&other.json("GET /judge0/submissions", ""), json!({"submissions": []}));

    let meta = json!({"current_page": 2, "next_page": null, "prev_page": 1, "total_pages": 2, "total_count": 2});
    assert_eq!(
        client.json("GET /judge0/submissions?page=2&per_page=1&fields=stdout", ""),
        json!({"submissions": [{"stdout": "1\n"}], "meta": meta})
    );
    assert_eq!(client.json(&format!("DELETE {}?fields=stdout", paths[0]), ""), json!({"stdout": "MQo=\n"}));
    assert_eq!(
        (
            client.http(&format!("GET {}", paths[0]), "").status,
            client.json("GET /v1/runs", "")["runs"].as_array().unwrap().len()
        ),
        (404, 1)
    );
    assert_eq!(daemon.bank.daemon.ctl(&["check"]).status, 0);
    daemon.bank.daemon.ctl(&["gc", "--older-than", "0s"]);
    assert_has(&client.json("GET /judge0/submissions", ""), json!({"submissions": [], "meta": {"total_count": 0}}));
}

#[test]
fn a_submission_and_its_callback_outlast_a_crash_and_go_only_to_a_listed_host() {
    let [receiver, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [address, other] = [&receiver, &elsewhere].map(|it| it.local_addr().unwrap());
    let mut daemon = Networked::start(&format!("queue_limit = 1\njudge0.callback_hosts = ['{address}']"));
    let token = bearer(&daemon.add_token("web", "submit"));
    let client = daemon.remote("other", "submit");
    for url in [
        format!("http://{other}/"),
        format!("http://{address}@{other}/"),
        format!("ftp://{address}/"),
        "a b".to_owned(),
    ] {
        let reply = client.http("POST /judge0/submissions", with(python("pass"), json!({"callback_url": url})));
        assert!(reply.status == 422 && reply.json()["callback_url"].is_array(), "{reply:?}");
    }
    let post = |daemon: &Networked, submission| daemon.http(&token, "POST /judge0/submissions", submission);
    let slow = || python("__import__('time').sleep(4)");
    let running = [post(&daemon, slow()), {
        await_running(&daemon, 1);
        post(&daemon, slow())
    }];
    await_running(&daemon, 2);
    let more =
        json!({"callback_url": format!("http://me:a%20b@{address}/done?n=1"), "additional_files": zip(&[("a", b"")])});
    let waiting = post(&daemon, with(python("print(1)"), more));
    let ask = |daemon: &Networked, method: &str, reply: &Response| {
        daemon.http(&token, &format!("{method} /judge0/submissions/{}?fields=*", id(&reply.json(), "token")), "").json()
    };
    assert_eq!([&running[0], &waiting].map(|it| ask(&daemon, "GET", it)["status_id"].clone()), [2, 1]);
    assert_eq!(
        ask(&daemon, "DELETE", &waiting),
        json!({"error": "submission cannot be deleted because its status is 1 (In Queue)"})
    );
    let full = post(&daemon, slow());
    assert_eq!((full.status, full.json()), (503, json!({"error": "queue is full"})));
    host::signal(daemon.bank.daemon.pid(), Signal::SIGKILL);
    daemon.bank.daemon.start_again();

    // The first try gets no reply, and the second gets a redirect.
    drop(receiver.accept().unwrap());
    let mut connection = BufReader::new(receiver.accept().unwrap().0);
    let head: Vec<_> = connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert!(
        head[0] == "PUT /done?n=1 HTTP/1.1" && head.contains(&format!("authorization: Basic {}", base64("me:a b"))),
        "{head:?}"
    );
    let body = serde_json::Deserializer::from_reader(connection.by_ref()).into_iter::<Value>().next().unwrap().unwrap();
    assert_has(&body, json!({"stdout": "MQo=\n", "token": waiting.json()["token"], "status": {"id": 3}}));
    write!(connection.get_mut(), "HTTP/1.1 307 Moved\r\nLocation: http://{other}/\r\nContent-Length: 0\r\n\r\n")
        .unwrap();
    eventually("the others to finish", || {
        running.iter().all(|it| ask(&daemon, "GET", it)["status_id"] == 3).then_some(())
    });
    daemon.bank.daemon.ctl(&["gc", "--older-than", "1d"]);
    daemon.bank.daemon.restart();
    assert!(ask(&daemon, "GET", &waiting)["additional_files"].is_string());
    let client = daemon.remote("third", "submit");
    finished(&client, &submit(&client, python("pass")));
    for listener in [receiver, elsewhere] {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
