//! The role `backend`: what it sees, and its trials.

use serde_json::{Value, json};

use crate::binding::sha256;
use crate::support::bank::{NEGATIVE_CASE, RIGHT, id, source};
use crate::support::network::{Networked, bearer};
use crate::support::{ABSENT, Folder, assert_has, eventually, exchange, host};

const SECRETS: [&str; 3] = ["31415926", "27182818", "58598744"];
const ECHO: &str = "read a b; echo $a $b $((a + b)); echo $a $b >&2; exit $((a > 100 ? 77 : 0))";

/// Case 1 is a sample, and case 2 is secret.
fn judge(config: &str) -> Networked {
    let judge = Networked::start(config);
    judge.bank.edit(&[
        ("2.in", &format!("{} {}\n", SECRETS[0], SECRETS[1])),
        ("2.ans", SECRETS[2]),
        (
            "check.sh",
            "echo \"the answer is $(cat $2)\" >$3/judgemessage.txt; read x; [ \"$x\" = $(cat $2) ] && exit 42; exit 43",
        ),
        (
            "problem.toml",
            "samples = ['1']\nlimits.cpu = '30s'\njudging.checkers = [{files = 'check.sh', convention = 'kattis'}]",
        ),
    ]);
    judge
}

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(
        !SECRETS.iter().chain(&["the answer is", "\"exit_code\":77"]).any(|secret| text.contains(secret)),
        "{text}"
    );
}

#[test]
fn a_backend_sees_progress_time_and_memory_and_a_submitter_still_does_not() {
    let judge = judge("");
    let hidden = json!({"name": "2", "verdict": "RE", "cause": "exited", "withheld": true});
    for (role, usage, done) in
        [("backend", &["cpu_ms", "memory_bytes", "wall_ms"][..], json!(1)), ("submit", &[], Value::Null)]
    {
        let token = bearer(&judge.add_token(role, role));
        let request =
            json!({"problem": "sum", "source": source(&format!("grep -q '^2 ' /dev/stdin || sleep 26.5; {ECHO}"))});
        let stream = judge.begin_http(&token, "POST /v1/runs", "application/x-ndjson", request);
        eventually("the sample to end", || (judge.bank.json("queue")["runs"][0]["done"] == 1).then_some(()));
        assert_has(&judge.http(&token, "GET /v1/queue", "").json(), json!({"runs": [{"done": done}]}));
        let find = || host::descendants(judge.bank.daemon.pid()).into_iter().find(|it| it.command == "sleep 26.5 ");
        host::signal(eventually("the hidden case to sleep", find).pid, nix::sys::signal::SIGKILL);

        let events = exchange(stream, b"").unwrap().body;
        let run = id(&judge.http(&token, "GET /v1/runs", "").json()["runs"][0], "run");
        let shown = judge.http(&token, &format!("GET /v1/runs/{run}"), "");
        assert_no_secret(&(events.clone() + &shown.body));
        let streamed = events.lines().filter(|line| line.starts_with("{\"case\"")).nth(1).unwrap();
        for case in [&serde_json::from_str::<Value>(streamed).unwrap()["case"], &shown.json()["cases"][1]] {
            assert_has(case, hidden.clone());
            let mut others: Vec<_> = case.as_object().unwrap().keys().filter(|key| hidden.get(key).is_none()).collect();
            others.sort();
            assert_eq!(others, usage, "{role}");
        }
    }
    judge.bank.edit(&NEGATIVE_CASE);
    let runs = judge.remote("other", "backend").json("GET /v1/runs?problem=sum", "");
    assert_has(&runs, json!({"runs": []}));
}

#[test]
fn a_run_on_the_samples_is_no_submission_and_gives_away_none_of_the_problems_files() {
    let judge = judge("quotas = {'token:web' = '1MiB'}");
    let (backend, submitter) = (judge.remote("web", "backend"), judge.remote("student", "submit"));
    let request =
        json!({"problem": "sum", "source": source("echo 5"), "samples_only": true, "labels": {"student": "1"}});
    let report = backend.json("POST /v1/runs", &request);
    let trial = json!({"kind": "samples", "problem": "sum", "version": 2});
    assert_has(
        &report,
        json!({"verdict": "AC", "total": 1, "trial": trial, "problem": ABSENT, "standing": ABSENT, "cases": [{"sample": true}]}),
    );
    assert_no_secret(&report.to_string());
    assert_has(
        &backend.json("GET /v1/runs?label=student%3D1", ""),
        json!({"runs": [{"trial": trial, "problem": null}]}),
    );
    assert_has(&backend.json("GET /v1/runs?problem=sum", ""), json!({"runs": []}));

    let checker = json!({"digests": [format!("sha256:{}", sha256(&std::fs::read(judge.bank.problem.join("check.sh")).unwrap()))]});
    assert_eq!(backend.json("POST /v1/missing-blobs", &checker), checker);
    let loose = json!({"problem": "sum", "source": source(RIGHT), "samples_only": true, "limits": {"cpu": "40s"}});
    assert_eq!(backend.http("POST /v1/runs", loose).status, 403);
    assert_eq!(submitter.http("POST /v1/runs", request).status, 403);
    assert_eq!(submitter.http("POST /v1/executions", json!({"problem": "sum", "source": source(RIGHT)})).status, 403);
    judge.bank.edit(&[("problem.toml", "")]);
    judge.bank.ctl(&format!("run sum {} --samples-only", judge.bank.file(RIGHT))).assert_failed(2, "has no samples");
}

#[test]
fn a_custom_input_gets_the_problems_limits_build_files_and_named_files() {
    let judge = Networked::start("");
    let settings = "limits = {cpu = '29s', memory = '77MiB'}\n[judging]\ninput_file = 'in.txt'\noutput_file = 'out.txt'\n\
                    builds.c = {files = 'grader.c', entry = 'grader.c'}";
    let grader = "#include <stdio.h>\nint add(int, int);\nint main() { int a, b; fscanf(fopen(\"in.txt\", \"r\"), \"%d %d\", &a, &b);\n\
                  fprintf(fopen(\"out.txt\", \"w\"), \"%d\\n\", add(a, b)); }";
    judge.bank.edit(&[("problem.toml", settings), ("grader.c", grader)]);
    let (token, files) = (
        judge.add_token("web", "backend"),
        Folder::with(&[("add.c", "int add(int a, int b) { return a + b; }"), ("in", "20 22")]),
    );
    let exec = format!("exec {} --problem sum --stdin {}", files.join("add.c"), files.join("in"));
    assert_eq!(judge.ctl(&token, &exec).stdout, "42\n");
    let report = judge.ctl(&token, &format!("--json {exec}")).json();
    assert_has(
        &report,
        json!({"limits": {"cpu_ms": 29_000.0, "memory_bytes": 77 << 20}, "trial": {"kind": "input"}, "problem": ABSENT}),
    );
    assert_has(&judge.bank.json(&format!("replay {}", id(&report, "run"))), json!({"same": true}));
    judge.ctl(&token, &format!("{exec} --memory 78MiB")).assert_failed(2, "loosening a problem's limits");
    assert_has(&judge.ctl(&token, "--json whoami").json(), json!({"roles": ["backend"], "quota": null}));
}
