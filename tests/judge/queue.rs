//! The queue: detaching, following, cancelling, keys, priorities, its bound, and what survives a crash.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::{Value, json};

use crate::support::bank::{Bank, RIGHT, WRONG, id, source};
use crate::support::{Folder, Said, Setup, assert_has, eventually, host};

/// It is right, but sleeps on the first case until `release` ends that.
const HELD: &str = "read a b; [ $a = 7 ] || sleep 44; echo $((a + b))";

fn one_slot(config: &str) -> Bank {
    Bank::with(Setup { slots: Some(1), config: config.into(), ..Setup::default() })
}

fn detach(bank: &Bank, text: &str, flags: &str) -> String {
    bank.run(text, &format!("--detach {flags}"))
}

/// Detaches `HELD`, and waits until it has the slot.
fn occupy(bank: &Bank, flags: &str) -> String {
    let run = detach(bank, HELD, flags);
    host::await_command(bank.daemon.pid(), "sleep 44 ");
    run
}

fn release(bank: &Bank) {
    host::signal(host::await_command(bank.daemon.pid(), "sleep 44 ").pid, SIGTERM);
}

fn wait(bank: &Bank, run: &str) -> Value {
    bank.json(&format!("wait {run}"))
}

fn await_waiting(bank: &Bank, count: usize) -> Value {
    eventually("the queue", || Some(bank.json("queue")).filter(|queue| queue["waiting"] == count))
}

#[test]
fn a_detached_run_is_polled_followed_and_listed() {
    let bank = one_slot("");
    let first = occupy(&bank, "");
    let receipt = bank.daemon.http("POST /v1/runs", json!({"problem": "sum", "source": source(WRONG), "detach": true}));
    let second = id(&receipt.json(), "run");
    assert!(receipt.status == 202 && receipt.head.contains(&format!("location: /v1/runs/{second}")), "{receipt:?}");
    let polled = bank.daemon.http(&format!("GET /v1/runs/{second}"), "");
    assert_has(&json!([polled.status, polled.json()]), json!([202, {"state": "waiting", "ahead": 0, "total": 2}]));
    let runs =
        json!([{"run": first, "state": "running", "done": 0, "problem": "sum"}, {"run": second, "priority": "live"}]);
    assert_has(&bank.json("queue"), json!({"slots": 1, "busy_slots": 1, "running": 1, "waiting": 1, "runs": runs}));
    assert!(bank.ctl("queue").stdout.contains("waiting, 0 ahead"));

    let follow = || BufReader::new(bank.daemon.begin_http(&format!("GET /v1/runs/{second}/wait"), "")).lines();
    let kinds = |lines: std::io::Lines<_>| {
        let events =
            lines.filter_map(|line: std::io::Result<String>| serde_json::from_str::<Value>(&line.unwrap()).ok());
        events.filter_map(|event| event.as_object()?.keys().next().cloned()).collect::<Vec<_>>()
    };
    let (early, gone) = (follow(), follow());
    drop(gone);
    release(&bank);
    // One who comes after the end is told the same.
    assert_eq!([kinds(early), kinds(follow())], [["started", "case", "case", "finished"]; 2]);
    assert_eq!([&first, &second].map(|run| bank.ctl(&format!("wait {run}")).status), [0, 1]);

    let wrong = json!({"run": second, "verdict": "WA", "cause": "exited", "passed": 1, "total": 2});
    assert_has(&bank.json("runs"), json!({"runs": [wrong, {"run": first}]}));
    assert_has(&bank.json("runs --verdict AC"), json!({"runs": [{"run": first}]}));
    let page = bank.ctl("runs --limit 1").stdout;
    assert!(
        page.lines().count() == 3 && page.contains(&second) && page.contains("\nthere are more: add --after "),
        "{page}"
    );
}

#[test]
fn a_run_is_cancelled_whether_it_waits_or_runs_and_keeps_a_verdict_that_it_has() {
    let bank = one_slot("");
    let (running, waiting) = (occupy(&bank, ""), detach(&bank, RIGHT, ""));
    for (run, cases) in [(waiting, json!([])), (running, json!([{"cause": "cancelled"}]))] {
        let said = bank.ctl(&format!("--json cancel {run}"));
        assert_has(&json!([said.status, said.json()]), json!([0, {"verdict": "JE", "cases": cases}]));
    }
    let said = bank.ctl(&format!("cancel {}", bank.run(RIGHT, "")));
    assert!(said.status == 1 && said.stdout.contains("too late"), "{said:?}");
    bank.ctl("cancel none").assert_failed(2, "there is no run");
}

#[test]
fn a_key_stands_for_one_run_of_one_request() {
    let mut bank = Bank::open();
    let (file, budget) = (bank.file(RIGHT), id(&bank.json("budget open sum --attempts 1"), "budget"));
    let command = ["--json", "run", "sum", &file, "--key", "提交 1", "--budget", &budget];
    let at_once: Vec<_> = (0..10).map(|_| bank.daemon.command(&command).spawn().unwrap()).collect();
    let reports: Vec<_> = at_once.into_iter().map(|run| Said::after(run).json()).collect();
    assert!(reports[0]["verdict"] == "AC" && reports.iter().all(|report| *report == reports[0]), "{reports:?}");

    bank.edit(&[("1.ans", "6")]);
    bank.daemon.restart();
    let mut stale = reports[0].clone();
    stale["standing"] = json!({"state": "stale", "reasons": ["oracle_changed"], "details": ["case 1: answer changed"]});
    assert_eq!(bank.daemon.ctl(&command).json(), stale);
    assert_eq!(
        bank.daemon.ctl(&[&command[..], &["--detach", "--priority", "bulk"]].concat()).json()["run"],
        reports[0]["run"]
    );
    assert_has(
        &bank.daemon.ctl(&[&command[..], &["--fail-fast"]].concat()).json(),
        json!({"code": "key_reused", "status": 409}),
    );
    assert_has(&bank.json("check"), json!({"runs": 1}));

    // A key lasts as long as its run.
    bank.ctl("gc --older-than 0s");
    assert_eq!(bank.daemon.ctl(&command[..6]).json()["verdict"], "WA");
}

#[test]
fn a_run_with_a_key_outlives_its_client() {
    let bank = one_slot("");
    let command = ["--json", "run", "sum", &bank.file(HELD), "--key", "k"];
    let mut client = bank.daemon.command(&command).spawn().unwrap();
    host::await_command(bank.daemon.pid(), "sleep 44 ");
    client.kill().and_then(|()| client.wait()).unwrap();
    let again = bank.daemon.command(&command).spawn().unwrap();
    release(&bank);
    assert_eq!(Said::after(again).json()["verdict"], "AC");
}

#[test]
fn a_live_run_overtakes_bulk_runs_even_one_that_has_started() {
    let bank = one_slot("");
    // Both of its cases hold the slot.
    let started = detach(&bank, "sleep 44", "--priority bulk");
    let first_case = host::await_command(bank.daemon.pid(), "sleep 44 ");
    let queued = detach(&bank, RIGHT, "--priority bulk");
    let live = [(); 2].map(|()| detach(&bank, RIGHT, ""));
    let order = [&started, &live[0], &live[1], &queued].map(|run| json!({"run": run}));
    assert_has(&bank.json("queue"), json!({"runs": order}));
    host::signal(first_case.pid, SIGTERM);
    assert_eq!(live.map(|run| wait(&bank, &run)["verdict"].clone()), ["AC"; 2]);
    assert_has(
        &bank.json("queue"),
        json!({"runs": [{"run": started, "done": 1}, {"run": queued, "state": "waiting"}]}),
    );
    release(&bank);
    assert_eq!(wait(&bank, &queued)["verdict"], "AC");
}

#[test]
fn a_bulk_run_that_has_to_prove_its_toolchain_holds_up_no_live_run() {
    let bank = one_slot(
        "languages.proved = { extensions = [], source = 'a', requires = [], selftest = 'sleep 44 || true', \
        compile.command = ['/bin/sh', '-e', 'a'], run.command = ['/bin/echo', 'ok'] }",
    );
    // Its selftest takes two executions, and the live run comes between them.
    let bulk = detach(&bank, "false", "--lang proved --priority bulk");
    let selftest = host::await_command(bank.daemon.pid(), "sleep 44 ");
    let live = detach(&bank, "false", "--lang proved");
    host::signal(selftest.pid, SIGKILL);
    let verdict = |run| bank.json(&format!("show {run}"))["verdict"].clone();
    eventually("both to end", || {
        let sleepers =
            host::descendants(bank.daemon.pid()).into_iter().filter(|process| process.command == "sleep 44 ");
        sleepers.for_each(|sleeper| host::signal_if_alive(sleeper.pid, SIGKILL));
        ([verdict(&bulk), verdict(&live)] == ["CE"; 2]).then_some(())
    });
}

#[test]
fn a_rejudge_is_bulk_work() {
    let bank = one_slot("");
    bank.settle("r", RIGHT, "");
    occupy(&bank, "");
    let rejudge = bank.daemon.command(&["rejudge", "--all"]).spawn().unwrap();
    let queue = eventually("the rejudge", || Some(bank.json("queue")).filter(|queue| queue["running"] == 2));
    assert_has(&queue, json!({"runs": [{"priority": "live"}, {"priority": "bulk"}]}));
    release(&bank);
    assert_eq!(Said::after(rejudge).status, 0);
}

#[test]
fn a_full_queue_answers_503_with_retry_after_and_bulk_work_cannot_fill_it_for_live() {
    let bank = one_slot("queue_limit = 2");
    occupy(&bank, "");
    let submit = |priority| {
        bank.daemon.http(
            "POST /v1/runs",
            json!({"problem": "sum", "source": source(RIGHT), "detach": true, "priority": priority}),
        )
    };
    // The first bulk run starts, and waits for the slot.
    assert_eq!(
        ["bulk", "bulk", "bulk", "bulk", "live"].map(|priority| submit(priority).status),
        [202, 202, 202, 503, 202]
    );
    let keyed = detach(&bank, RIGHT, "--key k");
    let refused = submit("live");
    assert!(refused.head.contains("retry-after: 1") && refused.json()["code"] == "queue_full", "{refused:?}");
    bank.ctl(&format!("run sum {}", bank.file(RIGHT))).assert_failed(3, "the queue is full");
    assert_eq!(detach(&bank, RIGHT, "--key k"), keyed);
    assert_eq!(bank.daemon.log().matches("the queue is full").count(), 2);

    release(&bank);
    eventually("the queue to empty", || (bank.json("queue")["runs"] == json!([])).then_some(()));
    assert_has(&bank.json("runs"), json!({"runs": vec![json!({"verdict": "AC"}); 6]}));
}

#[test]
fn admitted_runs_survive_a_crash_and_a_collection_and_are_judged_in_order() {
    let mut bank = one_slot("");
    let client = bank.daemon.command(&["run", "sum", &bank.file(HELD)]).spawn().unwrap();
    host::await_command(bank.daemon.pid(), "sleep 44 ");
    let own = Folder::with(&[("1.in", "20 22\n"), ("1.ans", "42\n")]);
    bank.json(&format!("run {} {} --detach", own.path(), bank.file(RIGHT)));
    detach(&bank, WRONG, "");
    let runs: Vec<_> = await_waiting(&bank, 2)["runs"].as_array().unwrap().iter().map(|run| id(run, "run")).collect();
    // They are judged on the version that they were admitted to.
    bank.edit(&[("1.ans", "-1\n")]);
    host::signal(bank.daemon.pid(), SIGKILL);
    Said::after(client).assert_failed(3, &format!("`judgectl wait {}`", runs[0]));

    // A private daemon leaves them alone.
    bank.daemon.wait();
    let state = bank.daemon.state();
    let local =
        crate::support::judgectl(["--local", "--json", "--state", state.to_str().unwrap(), "gc", "--older-than", "0s"])
            .output();
    assert_has(&Said::from(local.unwrap()).json(), json!({"runs": 0, "blobs": 0}));

    bank.daemon.start_again();
    release(&bank);
    assert_eq!(runs.iter().map(|run| wait(&bank, run)["verdict"].clone()).collect::<Vec<_>>(), ["AC", "AC", "WA"]);
    assert_has(
        &bank.json("runs"),
        json!({"runs": runs.iter().rev().map(|run| json!({"run": run})).collect::<Vec<_>>()}),
    );
    let log = bank.daemon.log();
    // Each started as the one before it ended, and is logged under its own id alone.
    assert!(
        log.contains("resuming the 3 runs") && log.lines().all(|line| line.matches("run_id=").count() <= 1),
        "{log}"
    );
}

#[test]
fn sigterm_drains_what_has_started_or_is_waited_for_and_keeps_the_rest() {
    let mut bank = one_slot("");
    let (started, kept) = (occupy(&bank, ""), detach(&bank, RIGHT, ""));
    let client = bank.daemon.command(&["--json", "run", "sum", &bank.file(WRONG)]).spawn().unwrap();
    await_waiting(&bank, 2);
    host::signal(bank.daemon.pid(), SIGTERM);
    eventually("the signal to be heard", || bank.daemon.log().contains("stopping").then_some(()));
    for refused in [
        bank.daemon.http("POST /v1/runs", json!({"problem": "sum", "source": source(RIGHT)})),
        bank.daemon.http("GET /v1/health", ""),
    ] {
        assert!(refused.json()["code"] == "stopping" && refused.head.contains("retry-after"), "{refused:?}");
    }
    assert_has(&bank.json("queue"), json!({"running": 1, "waiting": 2}));

    release(&bank);
    assert_eq!((Said::after(client).json()["verdict"].as_str(), bank.daemon.wait()), (Some("WA"), Some(0)));
    assert!(bank.daemon.log().contains(&started) && !bank.daemon.log().contains(&kept));
    bank.daemon.start_again();
    assert_eq!(wait(&bank, &kept)["verdict"], "AC");
}

#[test]
fn a_queued_run_whose_language_has_gone_is_je() {
    let mut bank =
        one_slot("[languages.gone]\nextensions = []\nsource = 'a'\nrequires = []\nrun.command = ['/bin/true']");
    let (first, second) = (occupy(&bank, ""), detach(&bank, RIGHT, "--lang gone"));
    host::signal(bank.daemon.pid(), SIGKILL);
    bank.daemon.setup.config.clear();
    bank.daemon.start_again();
    bank.ctl(&format!("cancel {first}"));
    let report = wait(&bank, &second);
    assert!(report["verdict"] == "JE" && id(&report, "error").contains("unknown language"), "{report}");
}

#[test]
fn a_queued_run_is_never_executed_with_less_isolation_than_it_was_admitted_to() {
    let mut bank = one_slot("");
    let run = occupy(&bank, "");
    host::signal(bank.daemon.pid(), SIGKILL);
    bank.daemon.setup.no_isolation = true;
    bank.daemon.start_again();
    assert_has(&wait(&bank, &run), json!({"verdict": "JE", "cases": []}));
}

#[test]
fn idle_and_stalled_clients_are_let_go_but_not_one_that_waits_for_its_verdict() {
    let bank = one_slot("client_timeout = '1s'");
    let waiting = bank.daemon.command(&["run", "sum", &bank.file(HELD)]).spawn().unwrap();
    let stalls =
        ["", "GET /v1/hea", "GET /v1/health HTTP/1.1\r\n\r\n", "POST /v1/runs HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"];
    let sockets = stalls.map(|start| {
        let mut socket = UnixStream::connect(bank.daemon.socket()).unwrap();
        socket.write_all(start.as_bytes()).map(|()| socket).unwrap()
    });
    let replies = sockets.map(|socket| std::io::read_to_string(socket).unwrap());
    assert!(replies[2].starts_with("HTTP/1.1 200") && replies[3].contains("too_slow"), "{replies:?}");

    // A backup that nobody reads must not keep a check waiting for good.
    bank.edit(&[("big.in", &"x".repeat(8 << 20)), ("big.ans", "")]);
    let mut unread = bank.daemon.begin_http("GET /v1/backup", "");
    unread.read_exact(&mut [0]).unwrap();
    assert_eq!(bank.ctl("check").status, 0);

    release(&bank);
    assert_eq!(Said::after(waiting).status, 0);
}

#[test]
fn a_client_that_reads_nothing_holds_no_slot() {
    let bank = one_slot("");
    let case = |number: usize| json!({"name": number.to_string(), "input": {"text": ""}, "answer": {"text": ""}});
    // Its events come to far more than a socket holds.
    let request = json!({"problem": {"cases": (0..200).map(case).collect::<Vec<_>>()}, "source": source("printf %4000s . >&2; exit 1")});
    let _unread = bank.daemon.begin_http("POST /v1/runs", request);
    eventually("its run to end", || bank.daemon.log().contains("RE, 0 of 200 passed").then_some(()));
    assert_eq!(bank.ctl(&format!("run sum {}", bank.file(RIGHT))).status, 0);
}

#[test]
fn one_user_cannot_take_every_connection() {
    let (bank, files) = (Bank::open(), nix::sys::resource::Resource::RLIMIT_NOFILE);
    nix::sys::resource::getrlimit(files)
        .and_then(|(_, most)| nix::sys::resource::setrlimit(files, most, most))
        .unwrap();
    let idle: Vec<_> = (0..2_100).map(|_| UnixStream::connect(bank.daemon.socket()).unwrap()).collect();
    assert_has(&bank.daemon.http("GET /v1/health", "").json(), json!({"code": "busy", "status": 503}));
    drop(idle);
    eventually("room again", || (bank.daemon.http("GET /v1/health", "").status == 200).then_some(()));
}

#[test]
fn executions_wait_until_their_memory_fits_in_the_budget() {
    let bank = Bank::with(Setup { config: "memory_budget = '400MiB'".into(), ..Setup::default() });
    let one = Folder::wanting_ok(1);
    let begin = |text: &str, memory| {
        id(&bank.json(&format!("run {} {} --detach --wall 99s --memory {memory}", one.path(), bank.file(text))), "run")
    };
    // With its output limit, it books 320 MiB.
    let first = begin("sleep 44; echo ok", "256MiB");
    host::await_command(bank.daemon.pid(), "sleep 44 ");
    assert_eq!(wait(&bank, &begin("echo ok", "16MiB"))["verdict"], "AC");
    let second = begin("echo ok", "17MiB");
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_has(&bank.json("queue"), json!({"busy_slots": 1, "runs": [{"run": first}, {"run": second, "done": 0}]}));
    release(&bank);
    assert_eq!(wait(&bank, &second)["verdict"], "AC");
    assert_eq!(wait(&bank, &begin("echo ok", "1GiB"))["verdict"], "AC");
}
