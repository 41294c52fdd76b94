//! A run is judged only in the environment that an admin has adopted.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::binding::toy_toolchain;
use crate::support::bank::{Bank, RIGHT, id};
use crate::support::fleet::{Broker, Fleet, HELD};
use crate::support::{Folder, Setup, assert_has, eventually, host};

const HASTY: &str = "deadline = '2s'\ntries = 30";

/// Each worker has its own copy of the language `toy`.
fn toy_fleet(words: &[&str], config: &str) -> (Fleet, Vec<Folder>) {
    let (first, language) = toy_toolchain();
    let mut fleet = Fleet::on(Broker::start(Folder::new()), "nats", &format!("{config}\n{language}"));
    let homes = words.iter().map(|word| {
        let (home, _) = toy_toolchain();
        home.write("lib/word", word);
        fleet.add_worker(|setup| Setup { config: setup.config.replace(first.path(), home.path()), ..setup });
        home
    });
    let homes = homes.collect();
    (fleet.staffed(0), homes)
}

#[test]
fn a_worker_with_another_toolchain_gets_none_of_that_languages_jobs() {
    let (fleet, _homes) = toy_fleet(&["ok", "other", "ok"], "");
    let checker = "#!/bin/sh\nexit 42";
    let checked = Folder::with(&[("1.in", "2 3"), ("1.ans", "5"), ("check.toy", checker)]);
    checked.write("problem.toml", "[[judging.checkers]]\nfiles = 'check.toy'\nconvention = 'kattis'");
    let hosts = |problem: &str, name: &str| {
        let source = fleet.bank.daemon.folder.write(name, format!("sleep 0.05; {RIGHT}"));
        let runs: Vec<_> =
            (0..18).map(|_| id(&fleet.bank.json(&format!("run {problem} {source} --detach")), "run")).collect();
        let reports = runs.iter().map(|run| fleet.finish(run)).inspect(|it| assert_has(it, json!({"verdict": "AC"})));
        reports.map(|report| id(&report["provenance"], "host")).collect::<BTreeSet<_>>()
    };
    assert!(!hosts("sum", "a.toy").contains("w1") && !hosts(checked.path(), "a.sh").contains("w1"));
    assert!(!fleet.workers[1].log().contains("run_id"));
    // Its other languages are alike, so it takes their jobs once the others are busy.
    let held = [(); 3].map(|()| fleet.detach(HELD, ""));
    assert_eq!(fleet.await_holding(3)[1].0, 1);
    held.iter().for_each(|run| drop(fleet.finish(run)));

    let listed = fleet.bank.ctl("hosts");
    assert!(listed.status == 1 && listed.stdout.matches("drift in toy: its files changed").count() == 1, "{listed:?}");
    let page = fleet.bank.daemon.http("GET /console/host", "").body;
    assert!(page.matches("toy: its files changed").count() == 1 && page.contains(">w2<"), "{page}");
    fleet.workers[0].ctl(&["console"]).assert_failed(2, "this daemon is a worker");
    let toy = fleet.bank.json("hosts")["environments"].as_array().unwrap().last().cloned().unwrap();
    assert_has(&toy, json!({"language": "toy", "ready_hosts": 2, "host": "w0"}));
}

#[test]
fn only_an_adoption_changes_what_runs_reviews_and_status_go_by() {
    let (mut fleet, homes) = toy_fleet(&["ok"], HASTY);
    fleet.bank.settle("shell", RIGHT, "");
    let source = fleet.bank.daemon.folder.write("a.toy", RIGHT);
    let [review, run] =
        ["review", "run"].map(|command| id(&fleet.bank.json(&format!("{command} sum {source}")), command));
    assert_has(&fleet.bank.accept("toy", &review, &run, "").json(), json!({"outcome": "accepted"}));

    // The worker's compiler is upgraded under it, and the next job finds that out.
    homes[0].write("lib/word", "new");
    let refusal = fleet.bank.ctl(&format!("run sum {source}"));
    let said = format!("{}{}", refusal.stdout, refusal.stderr);
    assert!(
        refusal.status == 3 && said.contains("no worker has the run's environment: w0: toy: its files changed"),
        "{said}"
    );
    fleet.bank.ctl(&format!("run sum {source}")).assert_failed(3, "w0: toy: its files changed");
    fleet.bank.daemon.restart();
    assert_has(&fleet.bank.standing("toy"), json!({"state": "valid"}));

    fleet.await_host("w0", json!({"state": "ready"}));
    fleet.bank.ctl("hosts adopt w9").assert_failed(2, "there is no worker named \"w9\"");
    fleet.bank.ctl("hosts adopt w0 toy go").assert_failed(2, "w0 has no toolchain for \"go\"");
    let changes = fleet.bank.json("hosts adopt w0")["changes"].clone();
    assert_eq!(Vec::from_iter(changes.as_object().unwrap().keys()), ["toy"]);
    assert_has(&fleet.bank.standing("toy"), json!({"reasons": ["environment_changed"], "details": changes["toy"]}));
    assert_has(&fleet.bank.standing("shell"), json!({"state": "valid"}));
    assert_has(&fleet.bank.json("rejudge"), json!({"results": [{"result": "toy", "new_verdict": "AC"}]}));
    assert!(
        fleet.bank.ctl("history").stdout.lines().last().unwrap().contains("adopted the environment of toy from w0")
    );
}

#[test]
fn a_worker_with_less_isolation_gives_no_verdict_and_the_caller_is_told_what_differs() {
    let mut fleet = Fleet::on(Broker::start(Folder::new()), "nats", "deadline = '2s'\npatience = '4s'");
    let run = format!("run sum {}", fleet.bank.file(RIGHT));
    fleet.bank.ctl(&run).assert_failed(3, "no current environment for sh: an admin takes one");
    fleet = fleet.staffed(1);
    fleet.add_worker(|setup| Setup { no_isolation: true, ..setup });
    fleet.bank.ctl("hosts adopt w1").assert_failed(3, "has no isolation");

    let admitted = fleet.detach(HELD, "");
    fleet.await_holding(1);
    host::signal(fleet.workers[0].pid(), Signal::SIGKILL);
    let (report, words) = (fleet.finish(&admitted), "w1: sh: isolation namespaces → none");
    assert!(report["verdict"] == "JE" && report["error"].as_str().unwrap().contains(words), "{report}");
    fleet.bank.ctl(&run).assert_failed(3, words);
    fleet.workers[0].start_again();
    eventually("it to be back", || (fleet.bank.ctl(&run).status == 0).then_some(()));
    assert!(!fleet.workers[1].log().contains("run_id"));
}

#[test]
fn a_lone_hosts_results_stand_once_it_is_a_coordinator_with_its_old_environment() {
    let mut fleet = Fleet::start(1, "");
    let mut bank = Bank::open();
    bank.settle("r", RIGHT, "");
    bank.ctl("hosts").assert_failed(2, "no [fleet] section");
    bank.daemon.setup.config = fleet.bank.daemon.setup.config.replace("host = 'c'", "host = 'second'");
    bank.daemon.restart();
    assert_has(&bank.standing("r"), json!({"state": "stale"}));
    eventually("the worker to be known", || (bank.ctl("hosts adopt w0").status == 0).then_some(()));
    assert_has(&bank.standing("r"), json!({"state": "valid"}));

    // Two coordinators share the worker, and each records only its own runs.
    let mut runs = [(); 2].map(|()| fleet.detach(RIGHT, "")).to_vec();
    assert_has(&bank.json(&format!("run sum {}", bank.file(RIGHT))), json!({"provenance": {"host": "w0"}}));
    runs.push(fleet.bank.run(RIGHT, ""));
    fleet.assert_recorded(&runs);
    fleet.workers.clear();
}
