//! Rejudging runs in bulk.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::SIGKILL;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::support::bank::{ABSOLUTE, ALSO_RIGHT, Bank, NEGATIVE_CASE, RIGHT, WRONG, column, id, source};
use crate::support::{ABSENT, Setup, assert_has, eventually, host};

/// It sleeps on `NEGATIVE_CASE`, until the test ends the `sleep`.
const HELD: &str = "read a b; [ $a -lt 0 ] && sleep 25.5; echo $((a + b))\n";

fn sleeper(bank: &Bank) -> u32 {
    let find = || host::descendants(bank.daemon.pid()).into_iter().find(|it| it.command == "sleep 25.5 ");
    eventually("a program to sleep", find).pid
}

fn judged_runs(bank: &Bank) -> usize {
    bank.daemon.log().lines().filter(|line| line.contains(" passed")).count()
}

#[test]
fn five_students_pass_a_test_is_fixed_and_three_of_them_flip() {
    let bank = Bank::open();
    let other_mistake = format!("{ABSOLUTE}# another student\n");
    let sources = [RIGHT, ABSOLUTE, ALSO_RIGHT, &other_mistake, ABSOLUTE];
    let old: Vec<_> = sources.iter().zip(1..).map(|(source, student)| bank.submit(student, source)).collect();
    assert_eq!(column(&old, "/verdict"), ["AC"; 5]);
    assert_has(&bank.json("rejudge sum --runs"), json!({"rejudged": 0, "flipped": []}));

    bank.edit(&NEGATIVE_CASE);
    assert_eq!(column(&bank.runs("problem=sum"), "/standing/state"), ["stale"; 5]);
    assert_eq!(bank.json("rejudge sum --runs --dry-run")["runs"].as_array().unwrap().len(), 5);
    let said = bank.ctl("--json rejudge sum --runs");
    let flip = |student: usize| json!({"run": old[student - 1]["run"], "from": "AC", "to": "WA", "labels": {"student": student.to_string()}});
    assert_has(
        &said.json(),
        json!({"state": "done", "rejudged": 5, "judged": 4, "flipped": [flip(2), flip(4), flip(5)], "errors": []}),
    );
    assert_eq!(said.status, 1);

    for (old, verdict) in old.iter().zip(["AC", "WA", "AC", "WA", "WA"]) {
        let kept = bank.json(&format!("show {}", id(old, "run")));
        assert_has(&kept, json!({"verdict": "AC", "cases": old["cases"], "standing": {"state": "stale"}}));
        assert_has(
            &bank.json(&format!("show {}", id(&kept, "replaced_by"))),
            json!({"verdict": verdict, "version": 2, "labels": old["labels"], "replaces": old["run"], "unrecorded": ABSENT, "standing": {"state": "valid"}}),
        );
    }
    let [first, copy] = [0, 2].map(|at| bank.json(&format!("show {}", id(&said.json()["flipped"][at], "new_run"))));
    assert_eq!([&first["cases"][0]["reused_from"], &copy["cases"][0]["reused_from"]], [&Value::Null, &first["run"]]);

    let again = bank.ctl("rejudge sum --runs");
    assert!(again.status == 0 && again.stdout.starts_with("there is nothing to rejudge"), "{again:?}");
    assert_eq!(
        ["", "state=valid", "replaced=false", "state=stale&replaced=false"].map(|it| bank.runs(it).len()),
        [10, 5, 5, 0]
    );
    assert_eq!(judged_runs(&bank), 5 + 4);
    assert_has(&bank.json("check"), json!({"faults": []}));
}

#[test]
fn a_job_takes_the_filters_of_a_listing_and_keeps_what_each_run_asked_for() {
    let bank = Bank::open();
    bank.run(WRONG, "--fail-fast --label student=1");
    bank.run(RIGHT, "--memory 100MiB --label student=2");
    bank.submit(3, RIGHT);
    assert_has(&bank.json("rejudge --runs --all --label student=3"), json!({"rejudged": 1, "flipped": []}));
    bank.edit(&NEGATIVE_CASE);
    assert_has(&bank.json("rejudge sum --runs --verdict WA"), json!({"rejudged": 1}));
    assert_has(&bank.json("rejudge --runs --lang python"), json!({"rejudged": 0}));
    assert_has(&bank.json("rejudge --runs"), json!({"rejudged": 2, "judged": 2}));
    let newest =
        |student| bank.json(&format!("show {}", id(&bank.runs(&format!("label=student%3D{student}"))[0], "run")));
    assert_has(&newest(1), json!({"verdict": "WA", "total": 3, "cases": [{"name": "1"}]}));
    assert_has(
        &newest(2),
        json!({"verdict": "AC", "limits": {"memory_bytes": 100 << 20}, "standing": {"state": "valid"}}),
    );
    assert_has(&newest(3), json!({"limits": {"memory_bytes": 256 << 20}}));
}

#[test]
fn a_job_passes_over_drafts_replays_and_cancelled_runs() {
    let bank = Bank::open();
    let submission = bank.run(RIGHT, "");
    bank.json(&format!("replay {submission}"));
    let cancelled = bank.run(&format!("sleep 24.5; {RIGHT}"), "--detach");
    assert_has(&bank.json(&format!("cancel {cancelled}")), json!({"verdict": "JE"}));
    bank.draft(&NEGATIVE_CASE);
    bank.run(RIGHT, "--draft");
    bank.json("problem discard sum");
    bank.edit(&[("4.in", "0 0\n"), ("4.ans", "0\n")]);
    assert_eq!(bank.runs("state=stale").len(), 4);
    assert_has(&bank.json("rejudge --runs --dry-run"), json!({"runs": [{"run": submission}]}));
    assert_has(&bank.json("rejudge --runs"), json!({"total": 1, "rejudged": 1}));
    assert_has(
        &bank.json("rejudge --runs --verdict JE --dry-run"),
        json!({"runs": [{"run": cancelled, "cancelled": true}]}),
    );
    let job = bank.json("rejudge --runs --verdict JE --detach");
    assert_has(&bank.json(&format!("job cancel {}", id(&job, "job"))), json!({"total": 1}));
}

#[test]
fn a_run_that_cannot_be_rejudged_is_not_replaced_and_the_next_job_tries_again() {
    let bank = Bank::open();
    let run = id(&bank.submit(1, RIGHT), "run");
    let with_checker = |status| {
        let toml = "limits.cpu = '30s'\njudging.checkers = [{files = 'check.sh', convention = 'kattis'}]";
        bank.edit(&[("problem.toml", toml), ("check.sh", &format!("exit {status}"))]);
    };
    with_checker(7);
    let said = bank.ctl("--json rejudge sum --runs");
    assert_has(
        &said.json(),
        json!({"rejudged": 0, "flipped": [], "errors": [{"run": run, "new_run": null, "to": null}]}),
    );
    assert_eq!((said.status, bank.runs("").len()), (3, 1));
    with_checker(43);
    assert_has(
        &bank.json("rejudge sum --runs"),
        json!({"rejudged": 1, "flipped": [{"run": run, "to": "WA"}], "errors": []}),
    );
}

#[test]
fn a_job_outlives_its_client_and_a_restart_and_can_be_cancelled() {
    let mut bank = Bank::open();
    bank.submit(1, ABSOLUTE);
    bank.submit(2, HELD);
    bank.edit(&NEGATIVE_CASE);
    let mut client = bank.daemon.command(&["rejudge", "sum", "--runs"]).spawn().unwrap();
    sleeper(&bank);
    client.kill().and_then(|()| client.wait()).unwrap();
    let job = id(&bank.json("job list")["jobs"][0], "job");
    eventually("the first run", || (bank.json(&format!("job show {job}"))["rejudged"] == 1).then_some(()));
    assert_has(
        &bank.json(&format!("job show {job}")),
        json!({"state": "running", "total": 2, "flipped": [{"to": "WA"}]}),
    );

    bank.daemon.restart();
    sleeper(&bank);
    assert_has(&bank.json(&format!("job cancel {job}")), json!({"state": "cancelled", "rejudged": 1}));
    bank.daemon.assert_idle();
    bank.daemon.restart();
    assert_eq!((bank.ctl(&format!("job wait {job}")).status, bank.runs("").len()), (1, 3));

    // Two jobs for the same run replace it once.
    let jobs = [(); 2].map(|()| id(&bank.json("rejudge sum --runs --detach"), "job"));
    let sleepers = || host::descendants(bank.daemon.pid()).into_iter().filter(|it| it.command == "sleep 25.5 ");
    eventually("both jobs to judge the run", || (sleepers().count() == 2).then_some(()));
    sleepers().for_each(|it| host::signal(it.pid, SIGKILL));
    let rejudged = jobs.map(|job| bank.json(&format!("job wait {job}"))["rejudged"].as_u64().unwrap());
    assert_eq!((rejudged.iter().sum::<u64>(), bank.runs("").len()), (1, 4));
}

#[test]
fn identical_candidates_are_judged_once_even_across_many_pages() {
    let bank = Bank::open();
    for student in 0..520 {
        bank.submit(student, [RIGHT, ABSOLUTE][student % 2]);
    }
    bank.draft(&NEGATIVE_CASE);
    assert_has(&bank.json("problem publish sum --dry-run"), json!({"rejudged": 520, "judged": 2, "flips": 260}));
    bank.json("problem publish sum");
    assert_has(&bank.json("rejudge sum --runs"), json!({"rejudged": 520, "judged": 2, "flips": 260}));
    assert_eq!(judged_runs(&bank), 520 + 4);
    assert_eq!(BTreeSet::from_iter(column(&bank.runs("state=valid"), "/labels/student")).len(), 520);
}

#[test]
#[ignore = "slow: scripts/test runs it"]
fn with_the_daemon_killed_at_random_points_each_run_is_replaced_exactly_once() {
    const RUNS: usize = 120;
    let mut bank = Bank::with(Setup::default());
    for student in 0..RUNS {
        let text = format!("{}# {}", [RIGHT, ABSOLUTE][student % 2], student / 4);
        let request = json!({"problem": "sum", "source": source(&text), "labels": {"student": student.to_string()}});
        assert_eq!(bank.daemon.http("POST /v1/runs", request).status, 200);
    }
    let (mut random, mut interrupted) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[18; 32]), 0);
    for round in 0..4 {
        let answer = ["-3\n", "3\n"][round % 2];
        bank.edit(&[NEGATIVE_CASE[0], ("3.ans", answer)]);
        let job = id(&bank.json("rejudge sum --runs --detach"), "job");
        let progress = |bank: &Bank| bank.daemon.http(&format!("GET /v1/jobs/{job}"), "").json();
        // Each daemon gets to make some progress, so that the kills fall at all points of the work on any machine.
        while let (before, true) = (progress(&bank)["rejudged"].clone(), progress(&bank)["state"] == "running") {
            eventually("progress", || {
                Some(progress(&bank)).filter(|it| it["rejudged"] != before || it["state"] != "running")
            });
            std::thread::sleep(Duration::from_micros((random.next_u32() % 30_000).into()));
            host::signal(bank.daemon.pid(), SIGKILL);
            bank.daemon.start_again();
            interrupted += usize::from(progress(&bank)["state"] == "running");
        }
        let flips = if round == 0 { RUNS / 2 } else { RUNS };
        assert_has(&progress(&bank), json!({"state": "done", "rejudged": RUNS, "flips": flips, "failures": 0}));

        let all = bank.runs("");
        let (newest, replaced): (Vec<_>, Vec<_>) = all.iter().cloned().partition(|run| run["replaced_by"].is_null());
        assert_eq!(
            (all.len(), BTreeSet::from_iter(column(&newest, "/labels/student")).len()),
            ((round + 2) * RUNS, RUNS)
        );
        for old in &replaced {
            let successors: Vec<_> = all.iter().filter(|new| new["replaces"] == old["run"]).cloned().collect();
            assert_has(&json!(successors), json!([{"run": old["replaced_by"], "labels": old["labels"]}]));
        }
        assert_eq!(column(&newest, "/standing/state"), ["valid"; RUNS]);
    }
    assert!(interrupted >= 8, "only {interrupted} kills fell inside a job");
    assert_has(&bank.json("check"), json!({"faults": []}));
}
