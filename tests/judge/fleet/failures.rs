//! Whatever part fails, no run is lost, and none is recorded twice.

use std::fs;
use std::os::unix::fs::FileExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::binding::sha256;
use crate::support::bank::{Bank, RIGHT, id};
use crate::support::fleet::{Broker, Fleet, HELD};
use crate::support::{Folder, Said, Setup, assert_has, eventually, host};

/// A slow host may miss this deadline by itself, so there are tries to spare.
const HASTY: &str = "deadline = '4s'\ntries = 30";

/// Each of three workers is in the middle of a run, and more wait, with the broker and with the coordinator.
fn busy_fleet() -> (Fleet, Vec<String>) {
    let fleet = Fleet::start(3, HASTY);
    let runs =
        (0..12).map(|number| fleet.detach(&format!("{} # {number}", if number < 3 { HELD } else { RIGHT.trim() }), ""));
    let runs = runs.collect();
    fleet.await_holding(3);
    (fleet, runs)
}

#[track_caller]
fn assert_all_pass_once(fleet: &Fleet, runs: &[String]) {
    runs.iter().for_each(|run| assert_has(&fleet.finish(run), json!({"verdict": "AC", "passed": 2})));
    fleet.assert_recorded(runs);
}

#[test]
fn a_worker_is_killed_in_mid_run() {
    let (mut fleet, runs) = busy_fleet();
    host::signal(fleet.workers[1].pid(), Signal::SIGKILL);
    assert_all_pass_once(&fleet, &runs);
    fleet.await_host("w1", json!({"state": "silent"}));
    assert_eq!(fleet.bank.ctl("hosts").status, 1);
    let metrics = fleet.bank.daemon.http("GET /v1/metrics", "").body;
    assert!(metrics.contains(r#"judged_hosts{state="silent",drift="false"} 1"#) && metrics.contains("broker_up 1"));
    eventually("a warning", || fleet.bank.daemon.log().contains(r#""w1" has fallen silent"#).then_some(()));
    fleet.workers[1].start_again();
    fleet.await_host("w1", json!({"state": "ready", "shared_name": false}));
}

#[test]
fn a_worker_is_frozen_past_its_deadline_and_then_resumed() {
    let (fleet, runs) = busy_fleet();
    host::signal(fleet.workers[2].pid(), Signal::SIGSTOP);
    let reports: Vec<_> = runs.iter().map(|run| fleet.finish(run)).collect();
    assert!(reports[..3].iter().all(|report| report["provenance"]["host"] != "w2"));
    host::signal(fleet.workers[2].pid(), Signal::SIGCONT);
    fleet.await_host("w2", json!({"state": "ready", "running": 0}));
    assert_all_pass_once(&fleet, &runs);
    assert!(runs.iter().zip(reports).all(|(run, report)| fleet.finish(run) == report));
}

#[test]
fn a_frozen_worker_does_not_blame_the_program_for_the_time_that_passed() {
    for (config, words) in
        [(HASTY, "as this host stood still"), ("deadline = '100s'", "has failed: this host stood still")]
    {
        let fleet = Fleet::start(1, config);
        let run = fleet.bank.run(HELD, "--detach --wall 8s");
        let (worker, program) = (fleet.workers[0].pid(), fleet.await_holding(1)[0].1);
        host::signal(worker, Signal::SIGSTOP);
        eventually("the wall limit", || (!host::is_alive(program)).then_some(()));
        host::signal(worker, Signal::SIGCONT);
        assert_all_pass_once(&fleet, &[run]);
        assert!(fleet.workers[0].log().contains(words), "{}", fleet.workers[0].log());
    }
}

#[test]
fn of_two_reports_for_one_run_only_the_first_is_recorded() {
    let mut fleet = Fleet::start(2, HASTY);
    let (run, (first, program)) = (fleet.detach(HELD, ""), fleet.await_holding(1)[0]);
    host::signal(fleet.bank.daemon.pid(), Signal::SIGKILL);
    fleet.bank.daemon.wait();
    host::signal(program, Signal::SIGTERM);
    eventually("its report", || fleet.workers[first].log().contains(&format!("run {run}: AC")).then_some(()));
    host::signal(fleet.workers[first].pid(), Signal::SIGSTOP);
    fleet.bank.daemon.start_again();
    let report = fleet.finish(&run);
    assert_has(&report, json!({"verdict": "AC", "provenance": {"host": format!("w{}", 1 - first)}}));
    // It ends only once it has had its answer.
    [Signal::SIGCONT, Signal::SIGTERM].into_iter().for_each(|signal| host::signal(fleet.workers[first].pid(), signal));
    assert_eq!((fleet.workers[first].wait(), fleet.finish(&run)), (Some(0), report));
    fleet.assert_recorded(&[run]);
}

#[test]
fn a_long_absence_of_the_coordinator_costs_no_try() {
    let mut fleet = Fleet::start(1, "deadline = '4s'\npatience = '6s'\ntries = 1");
    let (run, program) = (fleet.detach(HELD, ""), fleet.await_holding(1)[0].1);
    host::signal(fleet.bank.daemon.pid(), Signal::SIGKILL);
    fleet.bank.daemon.wait();
    host::signal(program, Signal::SIGTERM);
    eventually("the worker to give up", || (fleet.broker.jobs() == 0).then_some(()));
    fleet.bank.daemon.start_again();
    assert_all_pass_once(&fleet, &[run]);
}

#[test]
fn a_problems_broken_checker_is_je_at_once() {
    let fleet = Fleet::start(1, "");
    for (name, checker, words) in [("check.c", "int main( {", "does not compile"), ("check.sh", "exit 1", "checker")] {
        let problem = Folder::with(&[("1.in", "2 3"), ("1.ans", "5"), (name, checker)]);
        problem.write("problem.toml", format!("[[judging.checkers]]\nfiles = '{name}'\nconvention = 'kattis'"));
        let report = fleet.bank.daemon.judge(problem.path(), &fleet.bank.file(RIGHT), "");
        assert!(report["verdict"] == "JE" && report["error"].as_str().unwrap().contains(words), "{report}");
    }
    assert!(!fleet.workers[0].log().contains("has failed"), "{}", fleet.workers[0].log());
}

#[test]
fn the_broker_is_restarted_even_with_nothing_left_of_its_store() {
    for is_wiped in [false, true] {
        let (mut fleet, mut runs) = busy_fleet();
        fleet.broker.kill();
        eventually("it to be missed", || (fleet.bank.ctl("hosts").status == 3).then_some(()));
        runs.push(fleet.detach(RIGHT, ""));
        // One run ends while there is no broker.
        host::signal(fleet.holding()[0].1, Signal::SIGTERM);
        if is_wiped {
            fs::remove_dir_all(fleet.broker.folder.join("jetstream")).unwrap();
        }
        fleet.broker.start_again();
        assert_all_pass_once(&fleet, &runs);
    }
}

#[test]
fn the_coordinator_is_restarted_and_jobs_wait_until_their_reports_are_stored() {
    let (mut fleet, runs) = busy_fleet();
    eventually("the broker to have six jobs", || (fleet.broker.jobs() == 6).then_some(()));
    host::signal(fleet.bank.daemon.pid(), Signal::SIGKILL);
    fleet.bank.daemon.wait();
    fleet.holding().into_iter().for_each(|(_, pid)| host::signal(pid, Signal::SIGTERM));
    let has_judged = |run: &String| fleet.workers.iter().any(|it| it.log().contains(&format!("run {run}: AC")));
    eventually("a worker to judge without it", || runs.iter().any(has_judged).then_some(()));
    assert_eq!(fleet.broker.jobs(), 6);
    fleet.bank.daemon.start_again();
    assert_all_pass_once(&fleet, &runs);
}

#[test]
fn a_coordinator_with_no_broker_stops_and_leaves_its_runs_to_the_next() {
    let mut fleet = Fleet::start(1, HASTY);
    let waiting = fleet.bank.daemon.begin("sum", &fleet.bank.file(HELD), "");
    fleet.await_holding(1);
    let run = id(&fleet.bank.json("queue")["runs"][0], "run");
    fleet.broker.kill();
    fleet.bank.daemon.restart();
    Said::after(waiting).assert_failed(3, &format!("the run {run} stays admitted"));
    fleet.broker.start_again();
    assert_all_pass_once(&fleet, &[run]);
}

#[test]
fn a_worker_that_is_told_to_stop_at_once_hands_its_job_back() {
    let mut fleet = Fleet::start(2, HASTY);
    let (run, first) = (fleet.detach(HELD, ""), fleet.await_holding(1)[0].0);
    host::signal(fleet.workers[first].pid(), Signal::SIGTERM);
    fleet.await_host(&format!("w{first}"), json!({"state": "stopping"}));
    host::signal(fleet.workers[first].pid(), Signal::SIGTERM);
    assert_eq!(fleet.workers[first].wait(), Some(0));
    assert_all_pass_once(&fleet, &[run]);
}

#[test]
fn a_job_that_kills_its_workers_ends_as_je_after_its_tries() {
    let mut fleet = Fleet::start(1, "deadline = '4s'\ntries = 2");
    let run = fleet.detach(HELD, "");
    let mut killed = 0;
    let report = eventually("the run to end", || {
        if !fleet.holding().is_empty() {
            host::signal(fleet.workers[0].pid(), Signal::SIGKILL);
            fleet.workers[0].start_again();
            killed += 1;
        }
        Some(fleet.bank.json(&format!("show {run}"))).filter(|report| report["verdict"].is_string())
    });
    assert!(report["verdict"] == "JE" && report["error"].as_str().unwrap().contains("failed in 2 tries"), "{report}");
    assert!((1..=2).contains(&killed));
    fleet.assert_recorded(&[run]);
}

#[test]
fn a_job_that_a_worker_fails_at_goes_to_another_and_is_je_only_after_its_tries() {
    let mut fleet = Fleet::on(Broker::start(Folder::new()), "nats", "deadline = '3s'\ntries = 3");
    // It cannot give a program the stack that its memory limit asks for.
    let through = ["prlimit", "--stack=16000000"].map(String::from).into();
    fleet.add_worker(|setup| Setup { through, ordinary_user: true, ..setup });
    fleet = fleet.staffed(0);
    let report = fleet.finish(&fleet.detach(RIGHT, ""));
    assert!(report["verdict"] == "JE" && report["error"].as_str().unwrap().contains("rlimit"), "{report}");
    assert!(fleet.workers[0].log().contains("try 3 has failed") && !fleet.workers[0].log().contains("try 4"));

    // The other worker is in its lane, and then in another.
    for difference in ["", "languages.c.requires = ['none']\n"] {
        fleet.workers.truncate(1);
        fleet.add_worker(|setup| Setup {
            config: format!("{difference}{}", setup.config),
            ordinary_user: true,
            ..setup
        });
        let failures = || fleet.workers[0].log().matches("has failed").count();
        let before = failures();
        eventually("the first worker to fail again", || {
            for run in [(); 4].map(|()| fleet.detach(&format!("sleep 0.1; {RIGHT}"), "")) {
                assert_has(&fleet.finish(&run), json!({"verdict": "AC", "provenance": {"host": "w1"}}));
            }
            (failures() > before).then_some(())
        });
    }
}

#[test]
fn a_damaged_blob_is_caught_and_fetched_again() {
    let fleet = Fleet::start(1, "");
    let (name, worker) = (sha256(b"5\n"), &fleet.workers[0]);
    let in_store =
        async |broker: async_nats::jetstream::Context| broker.get_object_store("judged_blobs").await.unwrap();
    fleet.broker.with(async |broker| in_store(broker).await.put(name.as_str(), &mut &b"6\n"[..]).await.unwrap());
    assert_has(&fleet.finish(&fleet.detach(RIGHT, "")), json!({"verdict": "AC"}));
    assert!(worker.log().contains(&format!("the broker's copy of sha256:{name} is damaged")), "{}", worker.log());

    // In the worker's cache, while the broker has lost its pieces.
    let cached = worker.state().join(format!("judged.worker/blobs/{}/{}", &name[..2], &name[2..]));
    fs::remove_file(&cached).and_then(|()| fs::write(&cached, "6\n")).unwrap();
    fleet.broker.with(async |broker| in_store(broker).await.delete(&name).await.unwrap());
    assert_has(&fleet.finish(&fleet.detach(RIGHT, "")), json!({"verdict": "AC"}));
    assert_eq!(fs::read_to_string(cached).unwrap(), "5\n");

    // The coordinator's own has no other copy to go by.
    let own = fleet.bank.daemon.blob("5\n");
    fs::remove_file(&own).and_then(|()| fs::write(&own, "6\n")).unwrap();
    let report = fleet.finish(&fleet.detach(RIGHT, ""));
    assert!(report["verdict"] == "JE" && report["error"].as_str().unwrap().contains("missing or damaged"), "{report}");
}

#[test]
fn a_broker_whose_files_are_damaged_is_given_the_blobs_again() {
    // The broker checks its files after a crash, but trusts them after a clean stop.
    for end in [Broker::kill, Broker::stop] {
        let mut fleet = Fleet::start(1, &format!("{HASTY}\nblob_cache = 0"));
        fleet.bank.edit(&[("1.in", "2 3\nthe mark")]);
        // The run is held, because a crash just after its acknowledgement can leave the finished job in the stream.
        let first = fleet.detach(HELD, "");
        fleet.await_holding(1);
        let block = fleet.broker.folder.join("jetstream/$G/streams/OBJ_judged_blobs/msgs/1.blk");
        let mark = || memchr::memmem::find(&fs::read(&block).unwrap(), b"the mark");
        let at = eventually("the broker to write it", mark);
        end(&mut fleet.broker);
        fs::File::options().write(true).open(&block).unwrap().write_all_at(b"!", at as u64).unwrap();
        fleet.broker.start_again();
        assert_all_pass_once(&fleet, &[first, fleet.detach(RIGHT, "")]);
    }
}

#[test]
fn a_blob_that_the_broker_has_no_room_for_fails_only_its_own_run() {
    let broker = Broker::start(Folder::with(&[("nats.conf", "jetstream { store_dir: here, max_file_store: 2MB }")]));
    let fleet = Fleet::on(broker, "nats", "deadline = '4s'\ntries = 2").staffed(1);
    let problem = Folder::with(&[("1.in", &"2 3\n".repeat(1 << 20)), ("1.ans", "5")]);
    let report = fleet.bank.daemon.judge(problem.path(), &fleet.bank.file(RIGHT), "");
    assert!(report["verdict"] == "JE" && report["error"].as_str().unwrap().contains("object store"), "{report}");
    assert_has(&fleet.finish(&fleet.detach(RIGHT, "")), json!({"verdict": "AC"}));
}

#[test]
fn a_workers_cache_keeps_to_its_bound_and_off_the_ledger_in_its_folder() {
    let mut old = Bank::open();
    let (mut fleet, state) = (Fleet::start(1, "blob_cache = '24KiB'"), old.daemon.state());
    host::signal(old.daemon.pid(), Signal::SIGTERM);
    old.daemon.wait();
    fleet.workers.clear();
    fleet.add_worker(|setup| Setup { state: state.to_str().map(String::from), ..setup });
    for number in 0..10 {
        assert_has(&fleet.finish(&fleet.detach(&format!("{RIGHT}# {number}"), "")), json!({"verdict": "AC"}));
    }
    let cached = walkdir::WalkDir::new(state.join("judged.worker/blobs")).min_depth(2).into_iter().count();
    assert_eq!(cached, 6);
    fleet.workers.clear();
    old.daemon.start_again();
    assert_has(&old.json("check"), json!({"blobs": 5, "faults": []}));
}
