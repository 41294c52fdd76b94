//! Attempt budgets.

use std::process::Child;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::{Value, json};

use crate::support::bank::{ALSO_RIGHT, Bank, LIMITS, REFERENCE, RIGHT, WRONG, id, source};
use crate::support::{Folder, Said, Setup, assert_has, eventually, has, host};

fn open(bank: &Bank, attempts: u32) -> String {
    id(&bank.json(&format!("budget open sum --attempts {attempts}")), "budget")
}

fn attempt(bank: &Bank, budget: &str, text: &str) -> Said {
    bank.ctl(&format!("--json run sum {} --budget {budget}", bank.file(text)))
}

fn balance(bank: &Bank, budget: &str) -> Value {
    bank.json(&format!("budget show {budget}"))
}

fn begin_sleeping(bank: &Bank, budget: &str) -> Child {
    let run = ["--json", "run", "sum", &bank.file("exec sleep 42"), "--fail-fast", "--budget", budget];
    bank.daemon.command(&run).spawn().unwrap()
}

#[test]
fn the_attempt_after_the_last_is_refused_across_restarts_and_collections() {
    let mut bank = Bank::open();
    let budget = open(&bank, 2);
    assert_has(&attempt(&bank, &budget, WRONG).json(), json!({"verdict": "WA", "budget": budget}));
    bank.daemon.restart();
    assert_has(&balance(&bank, &budget), json!({"left": 1, "passed": false}));
    assert_eq!(attempt(&bank, &budget, RIGHT).status, 0);
    bank.ctl("gc --older-than 0s");
    bank.daemon.restart();
    let refused = attempt(&bank, &budget, RIGHT);
    refused.assert_failed(1, "no attempt left");
    assert_has(&refused.json(), json!({"code": "budget_spent", "status": 409}));
    let spent = json!([{"verdict": "WA"}, {"verdict": "AC"}]);
    assert_has(&bank.json("budget list"), json!({"budgets": [{"left": 0, "passed": true, "spent": spent}]}));
    assert_has(&bank.json("history sum --after 2"), json!({"entries": [{"event": "denied", "code": "budget_spent"}]}));
}

#[test]
fn thirty_attempts_at_once_get_only_the_five_that_there_are() {
    let bank = Bank::open();
    let budget = open(&bank, 5);
    let request = json!({"problem": "sum", "source": source(WRONG), "budget": budget});
    let mut statuses: Vec<_> = std::thread::scope(|callers| {
        let calls: Vec<_> =
            (0..30).map(|_| callers.spawn(|| bank.daemon.http("POST /v1/runs", &request).status)).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    statuses.sort();
    assert_eq!(statuses, [vec![200; 5], vec![409; 25]].concat());
    assert_has(&bank.json("check"), json!({"runs": 5, "faults": []}));
}

#[test]
fn the_judges_own_failure_costs_no_attempt() {
    let mut bank = Bank::open();
    let budget = open(&bank, 1);
    let no_program = bank.daemon.folder.write("text.bin", "no executable");
    assert_eq!(bank.json(&format!("run sum {no_program} --budget {budget}"))["verdict"], "JE");

    let run = begin_sleeping(&bank, &budget);
    host::await_command(bank.daemon.pid(), "sleep 42 ");
    attempt(&bank, &budget, RIGHT).assert_failed(1, "runs that are still going hold 1");
    host::signal(bank.daemon.pid(), SIGTERM);
    eventually("the first signal to be heard", || bank.daemon.log().contains("stopping").then_some(()));
    host::signal(bank.daemon.pid(), SIGTERM);
    assert_eq!(Said::after(run).json()["verdict"], "JE");
    bank.daemon.start_again();
    assert_has(&balance(&bank, &budget), json!({"left": 1, "spent": [], "running": 0}));

    // After a crash the run is judged again, on the attempt that it holds.
    let run = begin_sleeping(&bank, &budget);
    host::await_command(bank.daemon.pid(), "sleep 42 ");
    host::signal(bank.daemon.pid(), SIGKILL);
    assert_eq!(Said::after(run).status, 3);
    bank.daemon.start_again();
    attempt(&bank, &budget, RIGHT).assert_failed(1, "runs that are still going hold 1");
    eventually("the run to end", || {
        let sleepers =
            host::descendants(bank.daemon.pid()).into_iter().filter(|process| process.command == "sleep 42 ");
        sleepers.for_each(|sleeper| host::signal_if_alive(sleeper.pid, SIGTERM));
        has(&balance(&bank, &budget), &json!({"spent": [{"verdict": "RE"}], "running": 0})).then_some(())
    });
}

#[test]
fn a_cancelled_run_costs_an_attempt_only_if_it_had_started() {
    let bank = Bank::with(Setup { slots: Some(1), ..Setup::default() });
    let budget = open(&bank, 3);
    let await_running =
        |count| eventually("runs", || Some(balance(&bank, &budget)).filter(|it| it["running"] == count));
    let mut started = begin_sleeping(&bank, &budget);
    host::await_command(bank.daemon.pid(), "sleep 42 ");
    let mut waiting = begin_sleeping(&bank, &budget);
    assert_has(&await_running(2), json!({"left": 1}));
    waiting.kill().and_then(|()| waiting.wait()).unwrap();
    assert_has(&await_running(1), json!({"left": 2, "spent": []}));
    started.kill().and_then(|()| started.wait()).unwrap();
    assert_has(&await_running(0), json!({"left": 2, "spent": [{"verdict": "JE"}]}));
}

#[test]
fn a_changed_oracle_or_limit_closes_a_budget_for_good() {
    let mut bank = Bank::open();
    for (file, easier, original, why) in [
        ("1.in", "5 0\n", "2 3\n", "the oracle changed"),
        ("problem.toml", "limits.cpu = '31s'", LIMITS, "cpu 30s → 31s"),
    ] {
        let budget = open(&bank, 9);
        assert_has(&bank.edit(&[(REFERENCE, ALSO_RIGHT), ("statement.md", file)]), json!({"closed_budgets": []}));
        assert_has(&bank.edit(&[(file, easier)]), json!({"closed_budgets": [budget]}));
        attempt(&bank, &budget, WRONG).assert_failed(1, why);
        bank.edit(&[(file, original)]);
        assert_has(&attempt(&bank, &budget, RIGHT).json(), json!({"code": "budget_closed"}));
        assert_has(&balance(&bank, &budget), json!({"left": 0, "passed": false, "spent": []}));
    }
    for (config, why) in
        [("limits.memory = '1GiB'", "memory 256MiB → 1GiB"), ("languages.c.pids = 99", "pids 16 → 99 in c")]
    {
        let budget = open(&bank, 9);
        for config in [config, ""] {
            bank.daemon.setup.config = config.into();
            bank.daemon.restart();
            attempt(&bank, &budget, RIGHT).assert_failed(1, why);
        }
    }
}

#[test]
fn a_budget_closes_once_three_of_its_runs_have_been_crowded_out() {
    host::have_cpus_alone();
    let cpu = host::first_cpu();
    let bank = Bank::with(Setup { config: format!("cpus = [{cpu}]\nretries = 0"), ..Setup::default() });
    let problem = Folder::with(&[("1.in", ""), ("1.ans", ""), ("problem.toml", "limits.wall = '300ms'")]);
    bank.ctl(&format!("problem add sum {}", problem.path()));
    let (budget, _load) = (open(&bank, 1), host::Load::on(cpu, 4));
    for crowded_out in 1..=3 {
        let report = attempt(&bank, &budget, "while :; do :; done").json();
        assert_has(&report, json!({"verdict": "JE", "cases": [{"cause": "starved"}]}));
        assert_has(&balance(&bank, &budget), json!({"spent": [], "crowded_out": crowded_out}));
    }
    attempt(&bank, &budget, RIGHT).assert_failed(1, "too busy to judge 3 of its runs");
}

#[test]
fn an_attempt_is_at_the_budgets_own_problem_and_limits() {
    let bank = Bank::with(Setup { slots: Some(1), ..Setup::default() });
    let (budget, file) = (open(&bank, 2), bank.file(RIGHT));
    bank.ctl(&format!("problem add easy {}", bank.problem.path()));
    bank.ctl(&format!("run easy {file} --budget {budget}")).assert_failed(2, "is for \"sum\"");
    bank.ctl(&format!("run sum {file} --budget {budget} --memory 1GiB")).assert_failed(2, "memory 256MiB → 1GiB");

    // One that is under way keeps the oracle that it was admitted to.
    let run = begin_sleeping(&bank, &budget);
    let sleeper = host::await_command(bank.daemon.pid(), "sleep 42 ");
    assert!(bank.ctl(&format!("budget close {budget}")).stdout.contains("closed: it was closed by"));
    bank.edit(&[("1.ans", "")]);
    host::signal(sleeper.pid, SIGTERM);
    assert_eq!(Said::after(run).json()["binding"]["oracle"], balance(&bank, &budget)["oracle"]);
}
