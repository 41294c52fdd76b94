//! Roles, with callers that really are other users. It takes root to become them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::binding::sha256;
use crate::support::bank::{Bank, RIGHT, id, source};
use crate::support::{ABSENT, Folder, JUDGECTL, Said, Setup, assert_has, eventually};

const ROLES: &str = r#"
[roles]
submit = [61501, 61502, "@61600"]
author = ["61503"]
review = ["@61601"]
accept = ["nobody"]
admin = [61506]
"#;

/// A uid, a primary group and other groups.
#[derive(Debug, Clone, Copy, PartialEq)]
struct User(u32, u32, &'static str);

const GENERATOR: User = User(61501, 61501, "");
const RIVAL: User = User(61502, 61502, "");
const AUTHOR: User = User(61503, 61503, "61600");
const REVIEWER: User = User(61504, 61504, "61598,61599,61601");
const PLATFORM: User = User(65534, 65534, "");
const ADMIN: User = User(61506, 61506, "");
const STRANGER: User = User(61507, 61507, "61599");

const SECRET_INPUT: &str = "31415926 27182818\n";
const SECRET_ANSWER: &str = "58598744\n";

/// Case 1 is a sample, and case 2 is secret.
fn bank(setup: Setup) -> Bank {
    assert!(nix::unistd::geteuid().is_root(), "this test needs root");
    let bank = Bank::with(setup);
    bank.edit(&[
        ("2.in", SECRET_INPUT),
        ("2.ans", SECRET_ANSWER),
        ("problem.toml", "samples = ['1']\nlimits.cpu = '30s'"),
    ]);
    fs::set_permissions(bank.daemon.socket(), PermissionsExt::from_mode(0o666)).unwrap();
    // The checkout may be in a folder that only root can enter.
    bank.daemon.folder.link(JUDGECTL, "judgectl");
    bank
}

fn with_roles(more: &str) -> Bank {
    bank(Setup { config: format!("{ROLES}{more}"), ..Setup::default() })
}

impl User {
    fn command(self, program: &str) -> Command {
        let groups = if self.2.is_empty() { "--clear-groups".to_owned() } else { format!("--groups={}", self.2) };
        let mut command = Command::new("setpriv");
        command
            .args([&format!("--reuid={}", self.0), &format!("--regid={}", self.1), &groups, program])
            .current_dir("/");
        command
    }

    fn ctl(self, bank: &Bank, command: &str) -> Said {
        let mut judgectl = self.command(&bank.daemon.folder.join("judgectl"));
        Said::by(judgectl.args(["--socket", &bank.daemon.socket()]).args(command.split_whitespace()))
    }

    fn json(self, bank: &Bank, command: &str) -> Value {
        self.ctl(bank, &format!("--json {command}")).json()
    }

    /// Gives the status and the body. `line` is a method and a route.
    fn http(self, bank: &Bank, line: &str, body: impl ToString) -> (u16, String) {
        let (method, route) = line.split_once(' ').unwrap();
        let mut curl = self.command("curl");
        curl.args(["-qsS", "--unix-socket", &bank.daemon.socket(), "-X", method, "-w", "%{http_code}"]);
        curl.args([
            "-H",
            "Accept: application/x-ndjson",
            "--data-raw",
            &body.to_string(),
            &format!("http://localhost{route}"),
        ]);
        let mut body = Said::by(&mut curl).stdout;
        (body.split_off(body.len() - 3).parse().unwrap(), body)
    }
}

fn digest(content: &str) -> String {
    format!("sha256:{}", sha256(content.as_bytes()))
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn every_route_lets_in_its_own_roles_and_no_others() {
    let bank = with_roles("");
    let (any, run, inspect, audit) = (
        &[GENERATOR, AUTHOR, REVIEWER, PLATFORM][..],
        &[GENERATOR, AUTHOR, REVIEWER][..],
        &[AUTHOR, REVIEWER][..],
        &[AUTHOR, REVIEWER, PLATFORM][..],
    );
    let allowed = |line: &str| match line {
        "GET runs/{run}" | "GET runs/{run}/stdout" | "GET runs/{run}/source" => any,
        "GET runs" | "GET queue" | "GET runs/{run}/wait" | "POST runs/{run}/cancel" => any,
        "GET health" | "GET metrics" => &[GENERATOR, AUTHOR, REVIEWER, PLATFORM, STRANGER],
        "GET problems" | "GET budgets/{budget}" | "GET whoami" | "POST doctor" => any,
        "POST runs" | "POST scores" | "POST bindings" | "POST executions" | "POST missing-blobs"
        | "PUT blobs/{digest}" => run,
        "GET blobs/{digest}" | "GET problems/{problem}" | "POST rejudge" | "POST runs/{run}/replay" => inspect,
        "GET problems/{problem}/diff" | "GET reviews" | "GET results" | "GET budgets" | "GET history" => audit,
        "GET hosts" | "GET inbox" => audit,
        "GET events" | "GET languages" | "GET problems/{problem}/starter" => any,
        "POST jobs" | "GET jobs" | "GET jobs/{job}" | "GET jobs/{job}/runs" | "POST jobs/{job}/cancel" => inspect,
        "POST problems/{problem}/publish" | "POST problems/{problem}/discard" | "POST problems/{problem}/retire" => {
            &[AUTHOR]
        }
        "POST erase" => &[],
        "PUT problems/{problem}" | "POST budgets" | "POST budgets/{budget}/close" => &[AUTHOR],
        "POST reviews" | "POST reviews/{review}/revoke" => &[REVIEWER],
        "POST accept" => &[PLATFORM],
        "GET backup" | "POST check" | "POST gc" | "POST adopt" | "POST queue/cancel" => &[],
        "GET tokens" | "POST tokens" | "POST tokens/{name}/revoke" => &[],
        _ => panic!("say who may use {line}"),
    };
    let mut denied = 0;
    for (route, methods) in bank.daemon.http("GET /v1/openapi.json", "").json()["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let allowed = allowed(&format!("{method} {}", &route["/v1/".len()..]));
            for user in [GENERATOR, AUTHOR, REVIEWER, PLATFORM, ADMIN, STRANGER] {
                // It takes seconds, and the guard is the same.
                if route == "/v1/doctor" && user != STRANGER {
                    continue;
                }
                let query = if route == "/v1/events" { "?follow=false" } else { "" };
                let (status, body) =
                    user.http(&bank, &format!("{method} {}{query}", route.replace(['{', '}'], "")), "{}");
                assert_eq!(
                    status != 403,
                    user == ADMIN || allowed.contains(&user),
                    "{user:?} {method} {route}: {body}"
                );
                denied += usize::from(status == 403);
            }
        }
    }
    // The empty body is a valid request for a job, and nothing else has had any effect.
    let mut entries = bank.json("history --after 2")["entries"].as_array().unwrap().clone();
    entries.retain(|entry| entry["event"] != "rejudge_started");
    assert_has(&json!(entries), json!(vec![json!({"code": "forbidden"}); denied]));
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn each_user_does_their_own_part_and_the_history_says_who() {
    let bank = with_roles("");
    let (file, folder) = (bank.file(RIGHT), bank.problem.path());
    bank.problem.write("1.ans", "5 \n");
    GENERATOR
        .ctl(&bank, &format!("problem add sum {folder}"))
        .assert_failed(2, "needs the role author, but uid 61501 holds submit");
    assert_eq!(AUTHOR.json(&bank, &format!("problem add sum {folder}"))["version"], 3);
    let run = id(&GENERATOR.json(&bank, &format!("run sum {file}")), "run");
    let review = id(&REVIEWER.json(&bank, &format!("review sum {file}")), "review");
    assert_eq!(PLATFORM.ctl(&bank, &format!("accept r --review {review} --run {run}")).status, 0);
    let entries = json!([
        {"event": "denied", "uid": GENERATOR.0},
        {"event": "version_added", "uid": AUTHOR.0},
        {"event": "reviewed", "uid": REVIEWER.0, "user": null},
        {"event": "accepted", "uid": PLATFORM.0, "user": "nobody"},
    ]);
    assert_has(&PLATFORM.json(&bank, "history --after 2"), json!({"entries": entries}));
    assert_has(&User(61508, 61601, "").json(&bank, "whoami"), json!({"uid": 61508, "roles": ["review"]}));
    assert_has(&AUTHOR.json(&bank, "whoami"), json!({"roles": ["submit", "author"]}));
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn by_default_a_user_may_only_submit_and_the_daemons_own_may_do_all() {
    let bank = bank(Setup { ordinary_user: true, ..Setup::default() });
    assert_has(&STRANGER.json(&bank, "whoami"), json!({"roles": ["submit"], "needs_budget": false}));
    assert_has(
        &PLATFORM.json(&bank, "whoami"),
        json!({"roles": ["submit", "backend", "author", "review", "accept", "admin"]}),
    );
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn a_program_cannot_echo_a_hidden_case_to_its_generator() {
    let bank = with_roles("");
    for (text, verdict, cause) in [
        ("cat", "WA", "exited"),
        ("cat >&2; exit 1", "RE", "exited"),
        ("read a b; head -c $((a % 1000)) /dev/zero; exit $((b % 100))", "RE", "exited"),
        ("read a b; kill -$((a % 2 + 10)) $$", "RE", "signaled"),
        (RIGHT, "AC", "exited"),
    ] {
        let hidden = json!({"name": "2", "verdict": verdict, "cause": cause, "withheld": true});
        let report = GENERATOR.json(&bank, &format!("run sum {}", bank.file(text)));
        assert_has(&report["cases"][0], json!({"name": "1", "sample": true, "withheld": ABSENT}));
        assert!(report["cases"][0]["cpu_ms"].is_number());
        assert_eq!(report["cases"][1], hidden);
        let show = format!("show {}", id(&report, "run"));
        assert_eq!(GENERATOR.json(&bank, &show), report);
        assert!(GENERATOR.ctl(&bank, &show).stdout.contains("hidden; cause"));

        let (_, events) = GENERATOR.http(&bank, "POST /v1/runs", json!({"problem": "sum", "source": source(text)}));
        let events: Vec<Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!([&events[2]["case"], &events[3]["finished"]["cases"][1]], [&hidden; 2]);

        // The platform sees every run's verdicts, but no case of any.
        assert_has(&PLATFORM.json(&bank, &show), json!({"cases": [{"withheld": true}, hidden]}));
        RIVAL.ctl(&bank, &show).assert_failed(2, "another's run");
        let whole = AUTHOR.ctl(&bank, &show).stdout;
        assert!(!text.starts_with("cat") || whole.contains(SECRET_INPUT.trim()), "{whole}");
    }
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn an_unfinished_run_shows_a_generator_nothing_of_hidden_cases_and_others_nothing_at_all() {
    let bank = with_roles("");
    bank.edit(&[("3.in", "last\n"), ("3.ans", "")]);
    let run = id(
        &GENERATOR.json(&bank, &format!("run sum {} --detach", bank.file("read a b; [ $a != last ] || sleep 47"))),
        "run",
    );
    eventually("two cases", || (AUTHOR.json(&bank, &format!("show {run}"))["done"] == 2).then_some(()));
    assert_has(&GENERATOR.json(&bank, "queue"), json!({"runs": [{"run": run, "state": "running", "done": null}]}));
    assert_has(&RIVAL.json(&bank, "queue"), json!({"running": 1, "runs": []}));
    for (user, command) in [(RIVAL, "show"), (RIVAL, "wait"), (RIVAL, "cancel"), (PLATFORM, "cancel")] {
        user.ctl(&bank, &format!("{command} {run}")).assert_failed(2, "another's run");
    }
    assert_has(&GENERATOR.json(&bank, &format!("cancel {run}")), json!({"verdict": "JE", "cases": [{"name": "1"}]}));
    assert_has(
        &json!([RIVAL, GENERATOR].map(|user| user.json(&bank, "runs"))),
        json!([{"runs": []}, {"runs": [{"cause": null}]}]),
    );
    assert!(!GENERATOR.http(&bank, "GET /v1/metrics", "").1.contains("verdict=\"WA\""));
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn a_run_that_ends_in_je_tells_a_generator_nothing_of_hidden_cases() {
    let bank = with_roles("");
    let no_program = bank.daemon.folder.write("text.bin", "no executable");
    let report = GENERATOR.json(&bank, &format!("run sum {no_program}"));
    assert_has(&report, json!({"verdict": "JE", "total": 2, "cases": [{"name": "1"}]}));

    // The judge's own message would name the answer's digest.
    fs::remove_file(bank.daemon.blob(SECRET_ANSWER)).unwrap();
    let said = GENERATOR.ctl(&bank, &format!("--json run sum {}", bank.file(RIGHT)));
    assert!(said.status == 3 && !said.stdout.contains(&digest(SECRET_ANSWER)), "{said:?}");
    assert!(AUTHOR.ctl(&bank, &format!("show {}", id(&said.json(), "run"))).stdout.contains(&digest(SECRET_ANSWER)));
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn to_a_generator_the_blob_store_holds_only_what_it_sent_itself() {
    let bank = with_roles("");
    for secret in [SECRET_INPUT, SECRET_ANSWER, RIGHT, "never stored"].map(digest) {
        let blob = json!({"digest": secret});
        let with_case = |input: &Value, answer: &Value| json!({"source": source("cat"), "problem": {"cases": [{"name": "1", "input": input, "answer": answer}]}});
        for (line, body) in [
            ("POST /v1/executions", json!({"source": source("cat"), "stdin": blob})),
            ("POST /v1/executions", json!({"source": {"name": "a.c", "content": blob}})),
            ("POST /v1/runs", with_case(&blob, &json!({"text": ""}))),
            ("POST /v1/runs", with_case(&json!({"text": ""}), &blob)),
            ("POST /v1/runs", json!({"problem": "sum", "source": {"name": "a.sh", "content": blob}})),
        ] {
            let (status, body) = GENERATOR.http(&bank, line, body);
            assert!(status == 422 && body.contains("missing_blob"), "{line}: {body}");
        }
        let guess = json!({"digests": [secret]});
        assert_eq!(GENERATOR.http(&bank, "POST /v1/missing-blobs", &guess), (200, guess.to_string()));
        assert_eq!(GENERATOR.http(&bank, &format!("PUT /v1/blobs/{secret}"), "a guess").0, 422);
        assert_eq!(GENERATOR.http(&bank, &format!("GET /v1/blobs/{secret}"), "").0, 403);
    }

    let exec = AUTHOR.json(&bank, &format!("exec {} --stdin {}", bank.file("cat"), bank.problem.join("2.in")));
    for (user, part) in [(GENERATOR, "stdout"), (GENERATOR, "source"), (PLATFORM, "stdout"), (PLATFORM, "source")] {
        assert_eq!(user.http(&bank, &format!("GET /v1/runs/{}/{part}", id(&exec, "run")), "").0, 403);
    }
    assert!(!PLATFORM.ctl(&bank, &format!("--json show {}", id(&exec, "run"))).stdout.contains("31415926"));
    assert_ne!(Said::by(GENERATOR.command("cat").arg(bank.daemon.blob(SECRET_ANSWER))).status, 0);

    // What it sends itself is its own to use and to see.
    let own = Folder::with(&[("1.in", "mine\n"), ("1.ans", "5\n")]);
    let report = GENERATOR.json(&bank, &format!("run {} {} --cpu 50s", own.path(), bank.file("cat")));
    assert_has(&report, json!({"cases": [{"difference": {"expected": "5", "found": "mine"}}]}));
    assert_eq!(
        GENERATOR.ctl(&bank, &format!("exec {} --stdin {}", bank.file("cat"), own.join("1.in"))).stdout,
        "mine\n"
    );
    let mine = json!({"digests": [digest("mine\n")]});
    assert_eq!(RIVAL.http(&bank, "POST /v1/missing-blobs", &mine).1, mine.to_string());
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn a_generator_can_tighten_a_problems_limits_but_loosen_none() {
    let bank = with_roles("");
    let run = |user: User, flags: &str| user.ctl(&bank, &format!("run sum {} {flags}", bank.file(RIGHT)));
    for flags in
        ["--cpu 30.001s --wall 61s", "--wall 62s", "--memory 257MiB", "--output 65MiB", "--pids 17", "--open-files 257"]
    {
        run(GENERATOR, flags).assert_failed(2, "loosening a problem's limits");
        assert_eq!(run(AUTHOR, flags).status, 0);
    }
    assert_eq!(run(GENERATOR, "--cpu 20s --memory 256MiB --pids 2").status, 0);

    for own in [format!("exec {}", bank.file("")), format!("run {} {}", bank.problem.path(), bank.file(RIGHT))] {
        GENERATOR.ctl(&bank, &format!("{own} --wall 1h")).assert_failed(2, "submitter_limits (wall 121s → 3600s)");
        assert_eq!(
            [(GENERATOR, "2min"), (AUTHOR, "1h")]
                .map(|(user, wall)| user.ctl(&bank, &format!("{own} --wall {wall}")).status),
            [0; 2]
        );
    }
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn the_config_can_require_a_budget_of_a_role() {
    let bank = with_roles("require_budget = ['submit']");
    let run = |user: User, flags: &str| user.ctl(&bank, &format!("--json run sum {} {flags}", bank.file(RIGHT)));
    assert_has(&run(GENERATOR, "").json(), json!({"code": "budget_required"}));
    assert_eq!([AUTHOR, ADMIN].map(|user| run(user, "").status), [0; 2]);

    let budget = id(&AUTHOR.json(&bank, "budget open sum --attempts 1 --for 61501"), "budget");
    let (spend, show) = (format!("--budget {budget}"), format!("budget show {budget}"));
    run(RIVAL, &spend).assert_failed(2, "another user's");
    RIVAL.ctl(&bank, &show).assert_failed(2, "another's budget");
    assert_eq!([(); 2].map(|()| run(GENERATOR, &spend).status), [0, 1]);
    assert_has(&GENERATOR.json(&bank, &show), json!({"left": 0, "passed": true}));
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn with_no_isolation_only_an_admin_can_run_a_program() {
    let bank = bank(Setup { config: ROLES.into(), no_isolation: true, ..Setup::default() });
    let file = bank.file(RIGHT);
    let (_, run) = bank.settle("r", RIGHT, "");
    for command in [format!("run sum {file}"), format!("exec {file}"), format!("replay {run}"), "rejudge --all".into()]
    {
        AUTHOR.ctl(&bank, &command).assert_failed(2, "with no isolation needs the role admin");
        assert_eq!(ADMIN.ctl(&bank, &command).status, 0);
    }
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn a_daemon_with_too_few_uids_for_its_slots_does_not_start() {
    let folder = crate::support::Folder::new();
    for (count, slots, needed) in [(3, "4", "4 slots need at least 4"), (1, "1", "need at least 2")] {
        let config = folder.write("judged.toml", format!("uids = {{ first = 61198, count = {count} }}"));
        let mut check = std::process::Command::new(crate::support::JUDGED);
        crate::support::Said::by(check.args(["--check-config", "--config", &config, "--slots", slots]))
            .assert_failed(2, needed);
    }
}
