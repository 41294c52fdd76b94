//! A run's standing, its labels and its times, and the listings that find runs by them.

use serde_json::{Value, json};

use crate::support::bank::{ABSOLUTE, ALSO_RIGHT, Bank, NEGATIVE_CASE, RIGHT, WRONG, column, id, source};
use crate::support::{ABSENT, Said, assert_has, judgectl};

fn students(runs: &[Value]) -> String {
    column(runs, "/labels/student").concat()
}

#[test]
fn a_run_is_stale_for_the_same_reasons_as_a_result_and_valid_again_after_a_revert() {
    let bank = Bank::open();
    let report = bank.submit(1, RIGHT);
    assert_has(&report, json!({"standing": {"state": "valid", "reasons": []}, "labels": {"student": "1"}}));
    let (run, tight) = (id(&report, "run"), bank.run(RIGHT, "--memory 100MiB"));
    let assert_standing = |run: &str, wanted: Value| {
        assert_has(&bank.json(&format!("show {run}"))["standing"], wanted.clone());
        let listed = bank.runs(&format!("state={}", id(&wanted, "state")));
        assert_has(&listed.iter().find(|it| it["run"] == run).unwrap()["standing"], wanted);
    };
    let valid = json!({"state": "valid", "reasons": []});
    assert_standing(&tight, valid.clone());

    bank.edit(&[("submissions/accepted/other.sh", ALSO_RIGHT)]);
    assert_standing(&run, valid.clone());
    bank.edit(&[("2.ans", "8\n")]);
    assert_standing(
        &run,
        json!({"state": "stale", "reasons": ["oracle_changed"], "details": ["case 2: answer changed"]}),
    );
    assert!(bank.ctl(&format!("show {run}")).stdout.contains("standing     stale: oracle_changed\n"));
    bank.edit(&[("2.ans", "7\n"), ("problem.toml", "limits = {cpu = '30s', memory = '200MiB'}")]);
    let stale = |change| json!({"state": "stale", "reasons": ["environment_changed"], "details": [change]});
    assert_standing(&run, stale("memory 256MiB → 200MiB"));
    assert_standing(&tight, stale("memory 100MiB → 200MiB"));
    bank.edit(&[("problem.toml", "limits.cpu = '30s'")]);
    assert_standing(&run, valid.clone());
    assert_standing(&tight, valid);
    assert_eq!(bank.runs("state=stale"), [] as [Value; 0]);
}

#[test]
fn a_run_that_was_overtaken_by_a_new_version_is_stale_in_its_own_reply() {
    let bank = Bank::open();
    let held =
        bank.daemon.command(&["--json", "run", "sum", &bank.file(&format!("sleep 7.25; {RIGHT}"))]).spawn().unwrap();
    let sleepers =
        || crate::support::host::descendants(bank.daemon.pid()).into_iter().filter(|it| it.command == "sleep 7.25 ");
    crate::support::eventually("both cases to start", || (sleepers().count() == 2).then_some(()));
    bank.edit(&NEGATIVE_CASE);
    sleepers().for_each(|it| crate::support::host::signal(it.pid, nix::sys::signal::SIGKILL));
    assert_has(
        &Said::after(held).json(),
        json!({"verdict": "AC", "standing": {"state": "stale", "reasons": ["oracle_changed"]}}),
    );
}

#[test]
fn runs_are_found_by_each_filter_and_by_several_together() {
    let bank = Bank::open();
    bank.json(&format!("problem add other {}", bank.problem.path()));
    bank.submit(1, ABSOLUTE);
    bank.submit(2, WRONG);
    bank.edit(&NEGATIVE_CASE);
    let odd = "a&b=c 题'\"";
    let third = bank
        .daemon
        .ctl(&["--json", "run", "sum", &bank.file(RIGHT), "--label", "student=3", "--label", &format!("contest={odd}")])
        .json();
    bank.json(&format!("run other {} --label student=4 --label contest=x", bank.file(WRONG)));
    bank.json(&format!("exec {} --label student=5 --label contest=x", bank.daemon.folder.write("a.py", "")));

    let at = id(&third["provenance"], "finished");
    for (flags, wanted) in [
        ("", "54321"),
        ("--problem sum", "321"),
        ("--label contest=x", "54"),
        ("--label contest=x --label student=4", "4"),
        ("--label student=9", ""),
        ("--verdict WA", "42"),
        ("--verdict AC --problem sum", "31"),
        ("--lang python", "5"),
        ("--state stale", "21"),
        ("--state=valid", "43"),
        ("--problem sum --state stale --verdict AC", "1"),
        (&format!("--principal {} --limit 2", nix::unistd::geteuid()), "54"),
        ("--principal 61000", ""),
        (&format!("--since {at}"), "543"),
        (&format!("--until {at} --since 2020-01-01"), "21"),
    ] {
        assert_eq!(students(bank.json(&format!("runs {flags}"))["runs"].as_array().unwrap()), wanted, "{flags}");
    }
    let found = bank.daemon.ctl(&["--json", "runs", "--label", &format!("contest={odd}")]).json();
    assert_has(&found, json!({"runs": [{"labels": {"contest": odd}, "language": "sh", "version": 2}], "next": null}));
    assert_has(&bank.runs("label=student%3D5")[0], json!({"standing": null, "problem": null}));

    let times = ["admitted", "started", "finished"].map(|key| id(&third["provenance"], key));
    assert!(times.is_sorted() && times[0] < times[2], "{times:?}");
}

#[test]
fn bad_labels_and_filters_are_refused_with_their_cause() {
    let bank = Bank::open();
    let run = format!("run sum {}", bank.file(RIGHT));
    let many: String = (0..17).map(|key| format!(" --label k{key}=1")).collect();
    for (command, cause) in [
        (format!("{run} --label student"), "KEY=VALUE"),
        (format!("{run} --label =1"), "is empty"),
        (format!("{run} --label a=1 --label a=2"), "two values"),
        (format!("{run} --label a={}", "x".repeat(257)), "longer than 256 bytes"),
        (format!("{run}{many}"), "at most 16 labels"),
        ("runs --problem sun".into(), "no stored problem named \"sun\""),
        ("runs --principal token:nobody".into(), "no token named \"nobody\""),
        ("rejudge --runs --lang pyton".into(), "no language \"pyton\""),
        ("runs --since 2026-12-31T08:00".into(), "is not a valid time"),
        ("runs --after nonsense".into(), "`next` of an earlier page"),
        ("runs --state stail".into(), "valid, stale"),
        ("rejudge --label a=1".into(), "--runs"),
    ] {
        bank.ctl(&command).assert_failed(2, cause);
    }
    let request = json!({"problem": "sum", "source": source(RIGHT), "labels": {"a": "line\nbreak"}});
    assert_has(&bank.daemon.http("POST /v1/runs", request).json(), json!({"code": "invalid_request"}));
    assert_eq!(bank.runs(""), [] as [Value; 0]);
}

#[test]
fn a_private_daemon_takes_both_meanings_of_state() {
    let folder = crate::support::Folder::new();
    for flags in [["--state", "runs", "runs", "--state", "stale"], ["runs", "--state", "stale", "--state", "runs"]] {
        let said = Said::by(judgectl(["--local", "--json"]).args(flags).current_dir(folder.path()));
        assert_has(&said.json(), json!({"runs": []}));
    }
    assert_eq!(crate::support::entries(folder.path()), [std::path::PathBuf::from(folder.join("runs"))]);
}

#[test]
fn every_listing_comes_in_pages_that_hold_each_item_once() {
    let bank = Bank::open();
    for name in ["a&b", "zero"] {
        bank.json(&format!("problem add {name} {}", bank.problem.path()));
    }
    for (number, problem) in ["zero", "sum", "sum", "a&b", "sum"].into_iter().enumerate() {
        let file = bank.file(&format!("{RIGHT}# {}", number % 3));
        let [review, run] =
            ["review", "run"].map(|command| id(&bank.json(&format!("{command} {problem} {file}")), command));
        assert_eq!(bank.accept(&format!("r{number}"), &review, &run, "").status, 0);
        bank.json(&format!("budget open {problem} --attempts 1"));
        bank.json(&format!("token add t{number} --roles submit"));
        bank.json("rejudge --runs");
    }
    for (command, key, total) in [
        ("runs", "runs", 5),
        ("runs --problem sum --state valid", "runs", 3),
        ("status", "results", 5),
        ("status sum", "results", 3),
        ("status --latest", "results", 4),
        ("reviews", "reviews", 5),
        ("budget list", "budgets", 5),
        ("token list", "tokens", 5),
        ("problem list", "problems", 3),
        ("job list", "jobs", 5),
        ("inbox", "unreviewed", 3),
    ] {
        let all = bank.json(command);
        assert_eq!((all[key].as_array().unwrap().len(), &all["next"]), (total, &Value::Null), "{command}");
        for limit in [1, 2] {
            let (mut seen, mut after) = (Vec::new(), Some(String::new()));
            while let Some(flag) = after {
                let page = bank.json(&format!("{command} --limit {limit} {flag}"));
                assert!(page[key].as_array().unwrap().len() <= limit, "{command}: {page}");
                seen.extend(page[key].as_array().unwrap().clone());
                after = page["next"].as_str().map(|next| format!("--after {next}"));
            }
            assert_eq!(json!(seen), all[key], "{command}");
        }
    }
}

#[test]
fn judgectl_follows_the_pages_of_a_long_listing_and_a_search_over_many_problems_misses_no_run() {
    let bank = Bank::open();
    let problem = |answer: &str| json!({"cases": [{"name": "1", "input": {"text": ""}, "answer": {"text": answer}}]});
    // The stale runs are the oldest ones and a few recent ones, so both ways to search many problems are needed.
    let is_stale = |number: usize| number < 33 || number.is_multiple_of(60);
    for number in 0..1_001 {
        bank.daemon.http(&format!("PUT /v1/problems/p{number}"), problem("a"));
        if number < 250 {
            let request =
                json!({"problem": format!("p{number}"), "source": source(""), "labels": {"n": number.to_string()}});
            assert_has(&bank.daemon.http("POST /v1/runs", request).json(), json!({"error": ABSENT}));
        }
    }
    (0..250)
        .filter(|&it| is_stale(it))
        .for_each(|it| drop(bank.daemon.http(&format!("PUT /v1/problems/p{it}"), problem("b"))));
    assert_eq!(bank.daemon.http("GET /v1/problems", "").json()["problems"].as_array().unwrap().len(), 1_000);
    assert_eq!(bank.json("problem list")["problems"].as_array().unwrap().len(), 1_002);

    for (state, limit) in [("stale", 1), ("valid", 3)] {
        let (mut seen, mut after) = (Vec::new(), Some(String::new()));
        while let Some(cursor) = after {
            let page = bank.daemon.http(&format!("GET /v1/runs?state={state}&limit={limit}{cursor}"), "").json();
            seen.extend(column(page["runs"].as_array().unwrap(), "/labels/n"));
            after = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        let wanted = (0..250).rev().filter(|&it| is_stale(it) == (state == "stale"));
        assert_eq!(seen, wanted.map(|it| it.to_string()).collect::<Vec<_>>());
    }
}

#[test]
fn an_empty_number_in_a_query_and_an_array_as_a_body_are_refused() {
    let bank = Bank::open();
    for (request, body, cause) in [
        ("GET /v1/runs?limit=", "", "limit"),
        ("GET /v1/runs?replaced=", "", "replaced"),
        ("GET /v1/tokens?limit=", "", "limit"),
        ("GET /v1/problems/sum?version=", "", "version"),
        ("POST /v1/problems/sum/publish", " []", "array"),
    ] {
        let reply = bank.daemon.http(request, body);
        assert!(reply.status == 400 && reply.body.contains(cause), "{request}: {}", reply.body);
    }
}
