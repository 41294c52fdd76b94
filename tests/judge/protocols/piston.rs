//! Piston's protocol.

use serde_json::{Value, json};

use super::{BROKEN, HOG, base64, with};
use crate::support::bank::id;
use crate::support::network::Networked;
use crate::support::{ABSENT, assert_has};

const EXECUTE: &str = "POST /piston/api/v2/execute";

fn code(language: &str, content: &str) -> Value {
    json!({"language": language, "version": "*", "files": [{"content": content}], "run_timeout": 60_000})
}

#[test]
fn each_ending_has_its_status() {
    let daemon = Networked::start(BROKEN);
    let client = daemon.remote("web", "submit");
    let ran =
        |status: Value, code: Value, signal: Value| json!({"run": {"status": status, "code": code, "signal": signal}});
    let killed = |status: &str| ran(json!(status), json!(null), json!("SIGKILL"));
    for (request, wanted) in [
        (
            with(
                code("py", "import sys\nprint(sys.stdin.read(), *sys.argv[1:])\nsys.stderr.write('e')"),
                json!({"stdin": "a", "args": ["$x", 2]}),
            ),
            json!({"language": "python", "compile": ABSENT, "run": {"stdout": "a\n $x 2\n", "output": "a\n $x 2\ne", "code": 0, "status": null, "message": null}}),
        ),
        (code("python", "def ("), with(ran(json!("RE"), json!(1), json!(null)), json!({"compile": ABSENT}))),
        (code("python", "import os\nos.abort()"), ran(json!("SG"), json!(null), json!("SIGABRT"))),
        (with(code("python", HOG), json!({"run_memory_limit": 64 << 20})), killed("SG")),
        (with(code("python", "while 1: pass"), json!({"run_cpu_time": 200})), killed("TO")),
        (with(code("python", "__import__('time').sleep(9)"), json!({"run_timeout": 1_000})), killed("TO")),
        (code("python", "print('a' * 10_000_000)"), killed("OL")),
        (
            code("python", "print('a' * (2 << 20), end='')\nexit(1)"),
            json!({"run": {"code": 1, "stdout": "a".repeat(2 << 20)}}),
        ),
        (code("broken", ""), ran(json!("XX"), json!(null), json!(null))),
    ] {
        assert_has(&client.json(EXECUTE, request), wanted);
    }
    let failed = client.json(EXECUTE, code("gcc", "int main() { return x; }"));
    assert!(
        failed["run"] == failed["compile"]
            && failed["run"]["code"] == 1
            && id(&failed["run"], "output").contains("undeclared")
    );
    let hog = client.json(EXECUTE, with(code("python", HOG), json!({"run_memory_limit": 64 << 20})));
    assert!(id(&hog["run"], "message").contains("killed at the 64 MiB memory limit"), "{hog}");
}

#[test]
fn several_files_make_one_program() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    let main = "#include <stdio.h>\n#include \"lib/n.h\"\nint main() { printf(\"%d %d\", n(), fgetc(fopen(\"data\", \"r\"))); }";
    let files = json!([
        {"name": "data", "content": "ff", "encoding": "hex"}, {"name": "start", "content": main},
        {"name": "lib/n.h", "content": "int n(void);"}, {"content": "int n(void) { return 7; }"},
    ]);
    assert_has(
        &client.json(EXECUTE, with(code("c", ""), json!({"files": files}))),
        json!({"compile": {"code": 0}, "run": {"stdout": "7 255"}}),
    );
    let files = json!([{"name": "src/a", "content": "import main\nopen('src/a')"}, {"name": "src/main.py", "content": base64("print(7)"), "encoding": "base64"}]);
    assert_has(
        &client.json(EXECUTE, with(code("python", ""), json!({"files": files}))),
        json!({"run": {"stdout": "7\n"}}),
    );
}

#[test]
fn a_version_of_pistons_gets_the_real_one_and_bad_input_gets_pistons_words() {
    let daemon = Networked::start("");
    let client = daemon.remote("web", "submit");
    let runtimes = client.json("GET /piston/api/v2/runtimes", "");
    let real = id(runtimes.as_array().unwrap().iter().find(|it| it["language"] == "python").unwrap(), "version");
    for version in ["3.9.4", "3.x", ">=3.5 <4", &real] {
        let reply = client.json(
            EXECUTE,
            with(code("python3", "print(__import__('platform').python_version())"), json!({"version": version})),
        );
        assert_has(&reply, json!({"version": real, "run": {"stdout": format!("{real}\n")}}));
    }
    for (more, message) in [
        (json!({"language": 1}), "language is required as a string"),
        (json!({"version": "2.7.18"}), "python-2.7.18 runtime is unknown"),
        (json!({"language": "cobol"}), "cobol-* runtime is unknown"),
        (json!({"files": null}), "files is required as an array"),
        (json!({"files": []}), "files must include at least one utf8 encoded file"),
        (json!({"files": [{"name": "a"}]}), "files[0].content is required as a string"),
        (json!({"files": [{"content": "!", "encoding": "base64"}]}), "files[0].content is not valid base64"),
        (json!({"files": [{"name": "../a.py", "content": ""}]}), "plain relative path"),
        (
            json!({"files": [{"name": "a.py", "content": ""}, {"name": "./a.py", "content": ""}]}),
            "two files have the name",
        ),
        (json!({"run_timeout": 60_001}), "run_timeout cannot exceed the configured limit of 60000"),
        (json!({"run_timeout": "1"}), "If specified, run_timeout must be a number"),
        (json!({"compile_memory_limit": 2u64 << 30}), "compile_memory_limit cannot exceed"),
    ] {
        let reply = client.http(EXECUTE, with(code("python", "pass"), more));
        assert!(reply.status == 400 && id(&reply.json(), "message").contains(message), "{reply:?}");
    }
}
