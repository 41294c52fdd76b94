//! What one caller can make the daemon keep, in memory and on disk.

use std::fs;
use std::io::{Read, Write};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::binding::sha256;
use crate::support::bank::{RIGHT, id, source};
use crate::support::network::{Networked, Remote, Stream};
use crate::support::{ABSENT, Daemon, Folder, Setup, assert_has, eventually, exchange, host};

const MIB: usize = 1 << 20;

fn with_tls(config: &str) -> Networked {
    Networked::with_tls(Setup { config: config.to_owned(), ..Setup::default() })
}

#[track_caller]
fn assert_peak_below_256_mib(daemon: &Daemon) {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let peak: usize = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak < 256 << 10, "the daemon took {peak} KiB");
}

fn upload(caller: &Remote, content: &str) -> u16 {
    caller.http(&format!("PUT /v1/blobs/sha256:{}", sha256(content.as_bytes())), content).status
}

fn used(caller: &Remote) -> u64 {
    caller.json("GET /v1/whoami", "")["quota"]["used_bytes"].as_u64().unwrap()
}

fn exec(caller: &Remote, text: &str) -> Value {
    caller.http("POST /v1/executions", json!({"source": source(text)})).json()
}

#[test]
#[ignore = "slow"]
fn large_requests_take_little_memory_whether_or_not_they_are_finished() {
    let judge = Networked::start("");
    let [greedy, other] = ["greedy", "other"].map(|name| judge.remote(name, "author"));
    let request = json!({"source": source("wc -c"), "stdin": {"text": "a".repeat(63 * MIB)}}).to_string();
    let (most, end) = request.as_bytes().split_at(request.len() - 10);
    let unfinished = [(); 32].map(|()| {
        let mut connection = greedy.begin("POST /v1/executions", "*/*", request.len());
        connection.write_all(most).unwrap();
        connection
    });
    let medium = json!({"source": source("wc -c"), "stdin": {"text": "a".repeat(2 * MIB)}});
    assert_has(&other.json("POST /v1/executions", &medium), json!({"cases": [{"stdout": format!("{}\n", 2 * MIB)}]}));
    assert_has(&exec(&greedy, "true"), json!({"verdict": "AC"}));

    let replies = std::thread::scope(|threads| {
        let ends =
            unfinished.into_iter().step_by(4).map(|connection| threads.spawn(|| exchange(connection, end).unwrap()));
        Vec::from_iter(ends).into_iter().map(|end| end.join().unwrap().json()).collect()
    });
    let (judged, refused) = (json!({"cases": [{"stdout": format!("{}\n", 63 * MIB)}]}), json!({"code": "busy"}));
    assert_has(&replies, json!([judged, judged, judged, judged, refused, refused, refused, refused]));

    let tiny_values = format!(r#"{{"source": {{"name": "a.sh"}}, "args": [{}""]}}"#, r#""","#.repeat(20 * MIB));
    assert_has(&greedy.http("POST /v1/executions", tiny_values).json(), json!({"code": "too_large"}));
    assert_peak_below_256_mib(&judge.bank.daemon);
}

#[test]
#[ignore = "slow"]
fn ten_thousand_noisy_cases_make_a_small_report_that_many_can_read_at_once() {
    let judge = with_tls("");
    let caller = judge.remote("caller", "submit");
    let case = |name: usize| json!({"name": name.to_string(), "input": {"text": ""}, "answer": {"text": "5"}});
    let noisy = format!("echo '{}' >&2", "\u{1}".repeat(4 << 10));
    let request = json!({"source": source(&noisy), "problem": {"cases": Vec::from_iter((0..10_000).map(case))}});
    let reply = caller.http("POST /v1/runs", request);
    assert!(reply.body.len() < 6 * MIB, "the report has {} bytes", reply.body.len());
    let report = reply.json();
    assert_has(&report, json!({"verdict": "WA", "total": 10_000}));
    assert_has(&report["cases"][0], json!({"difference": {"expected": "5"}, "details_omitted": ABSENT}));
    assert_has(
        &report["cases"][9_999],
        json!({"verdict": "WA", "cause": "exited", "stderr": ABSENT, "details_omitted": true}),
    );

    // These readers stop after their first byte, so the daemon has to hold the rest of each reply.
    let run = format!("GET /v1/runs/{}", id(&report, "run"));
    let kinds = [(run.clone(), "*/*"), (format!("{run}/wait"), "application/x-ndjson")];
    let mut slow: Vec<_> = kinds.iter().cycle().take(32).map(|(line, accept)| caller.begin(line, accept, 0)).collect();
    slow.iter_mut().for_each(|reader| reader.read_exact(&mut [0]).unwrap());
    assert_eq!(caller.http(&run, "").body, reply.body);
    assert_peak_below_256_mib(&judge.bank.daemon);
}

#[test]
fn runs_are_listed_without_reading_their_reports() {
    let judge = with_tls("");
    let run = judge.bank.run(RIGHT, "");
    let listed = judge.bank.json("runs");
    assert_has(
        &listed,
        json!({"runs": [{"run": run, "verdict": "AC", "cause": "exited", "passed": 2, "problem": "sum"}]}),
    );
    let database = rusqlite::Connection::open(judge.bank.daemon.state().join("judged.db")).unwrap();
    database.execute("UPDATE runs SET report = 'unreadable'", []).unwrap();
    assert_eq!(judge.remote("reader", "review").json("GET /v1/runs", ""), listed);
}

#[test]
fn hidden_cases_change_neither_the_details_of_a_sample_nor_the_used_quota() {
    let judge = with_tls("");
    let [author, student] = [("author", "author"), ("student", "submit")].map(|(name, role)| judge.remote(name, role));
    let case = |name: usize| json!({"name": name.to_string(), "input": {"text": ""}, "answer": {"text": "5"}, "sample": name == 30});
    author.json("PUT /v1/problems/p", json!({"cases": Vec::from_iter((0..=30).map(case))}));
    let noisy = format!("echo '{}' >&2", "\u{1}".repeat(3_999));
    let report = student.json("POST /v1/runs", json!({"source": source(&noisy), "problem": "p"}));
    assert_eq!((report["cases"][30]["stderr"].as_str().map(str::len), used(&student)), (Some(4_000), 4_096));
    assert_has(
        &author.json(&format!("GET /v1/runs/{}", id(&report, "run")), "")["cases"][29],
        json!({"details_omitted": true}),
    );
}

#[test]
#[ignore = "slow"]
fn by_default_a_submitter_cannot_store_a_gib_of_blobs() {
    let judge = Networked::start("");
    let (greedy, filler) = (judge.remote("greedy", "submit"), "a".repeat(64 * MIB - 2));
    assert_eq!((10..26).take_while(|number| upload(&greedy, &format!("{number}{filler}")) == 204).count(), 8);
    assert_eq!(upload(&judge.remote("other", "submit"), "small"), 204);
}

#[test]
fn a_quota_counts_uploads_texts_and_outputs_and_removing_runs_frees_it() {
    let judge = with_tls("submitter_quota = '1MiB'\nquotas.'token:big' = '8MiB'");
    let [small, big] = ["small", "big"].map(|name| judge.remote(name, "submit"));
    let large = "a".repeat(2 * MIB);
    assert_eq!([&small, &big, &judge.remote("author", "author")].map(|caller| upload(caller, &large)), [413, 204, 204]);
    let refused = small.http("POST /v1/executions", json!({"source": source("true"), "stdin": {"text": large}})).json();
    assert_has(&refused, json!({"code": "quota_exceeded"}));
    assert_eq!(used(&small), 0);

    // This request fails only after its input has been stored.
    let invalid = json!({"source": {"name": "a.sh"}, "stdin": {"text": "b".repeat(100_000)}});
    assert_eq!((small.http("POST /v1/executions", invalid).status, used(&small)), (422, 102_400));

    let (printing, printed) = ("head -c 300000 /dev/zero | tr '\\0' c", "c".repeat(300_000));
    assert_has(&exec(&small, printing), json!({"verdict": "AC", "cases": [{"stdout": printed}]}));
    let over = exec(&small, &printing.replace("' c", "' d"));
    assert_has(&over, json!({"verdict": "JE", "cases": []}));
    assert!(!judge.bank.daemon.blob(&"d".repeat(300_000)).exists());
    assert!(id(&over, "error").contains("over its disk quota of 1 MiB"), "{over}");
    let unrecorded = json!({"source": source("wc -c"), "stdin": {"text": large}, "record": false});
    assert_has(&small.json("POST /v1/executions", unrecorded), json!({"cases": [{"stdout": "2097152\n"}]}));

    assert_has(&judge.bank.json("gc --older-than 0s"), json!({"runs": 2}));
    assert_eq!((used(&small), used(&big)), (0, 0));
    assert_has(&judge.bank.json("check"), json!({"faults": []}));
}

#[test]
fn the_settings_of_a_submitters_own_cases_count_too_and_a_full_quota_costs_details_but_no_verdict() {
    let judge = with_tls("submitter_quota = '256KiB'");
    let caller = judge.remote("caller", "submit");
    let request = |cases: usize, argument: usize, text: &str| {
        let settings = json!({"arguments": ["x".repeat(argument)]});
        let case = |name: usize| json!({"name": name.to_string(), "input": {"text": ""}, "answer": {"text": "5"}, "settings": settings});
        json!({"source": source(text), "problem": {"cases": Vec::from_iter((0..cases).map(case))}})
    };
    assert_has(&caller.http("POST /v1/runs", request(10, 30_000, "true")).json(), json!({"code": "quota_exceeded"}));
    let mut huge = request(600, 30_000, "true");
    huge["record"] = false.into();
    assert_has(&caller.http("POST /v1/runs", huge).json(), json!({"code": "too_large"}));

    let before = used(&caller);
    assert_has(&caller.json("POST /v1/runs", request(3, 30_000, "true")), json!({"verdict": "WA"}));
    assert!((70_000..100_000).contains(&(used(&caller) - before)), "{}", used(&caller) - before);
    let noisy = caller.json("POST /v1/runs", request(20, 1, &format!("echo '{}' >&2", "\u{1}".repeat(3_000))));
    assert_has(&noisy, json!({"verdict": "WA", "error": ABSENT}));
    assert_has(&noisy["cases"][19], json!({"verdict": "WA", "stderr": ABSENT, "details_omitted": true}));
}

#[test]
fn a_checker_cannot_pile_up_files_on_the_disk() {
    let daemon = Daemon::start();
    let judge = |checker: &str| {
        let settings = "judging.passes = 9\n[[judging.checkers]]\nfiles = 'c.sh'\nconvention = 'kattis'\nlimits = { output = '1MiB', wall = '200s' }";
        let problem = Folder::with(&[("1.in", "1"), ("1.ans", ""), ("problem.toml", settings), ("c.sh", checker)]);
        daemon.judge(problem.path(), &daemon.folder.write("a.sh", "true"), "")
    };
    let too_much = judge("truncate -s 1M feedback/a feedback/b feedback/c; exit 42");
    assert!(id(&too_much, "error").contains("cannot collect up to 2 MiB"), "{too_much}");

    let checker = "truncate -s 1M a b c feedback/d; n=$(cat input); [ $n = 6 ] && sleep 110 || echo $((n + 1)) >feedback/nextpass.in
        [ $n = 6 ] && rm feedback/nextpass.in; exit 42";
    std::thread::scope(|threads| {
        let judged = threads.spawn(|| judge(checker));
        let sleeper = host::await_command(daemon.pid(), "sleep 110 ");
        let files = WalkDir::new(daemon.state().join("judged.tmp")).into_iter().flatten().flat_map(|it| it.metadata());
        let large = files.filter(|file| file.len() == MIB as u64).count();
        host::signal(sleeper.pid, Signal::SIGTERM);
        assert_eq!(large, 1);
        assert_has(&judged.join().unwrap(), json!({"verdict": "AC", "cases": [{"passes": 6}]}));
    });
}

#[test]
#[ignore = "slow"]
fn many_followers_that_do_not_read_a_large_report_are_refused_before_they_fill_the_disk() {
    let judge = Networked::start("");
    let caller = judge.remote("caller", "submit");
    let request = json!({"source": source("truncate -s 8M f; sleep 110"), "fetch": ["f"], "limits": {"wall": "120s"}, "detach": true});
    let wait = format!("GET /v1/runs/{}/wait", id(&caller.json("POST /v1/executions", request), "run"));
    let sleeper = host::await_command(judge.bank.daemon.pid(), "sleep 110 ");
    let mut followers = [(); 130].map(|()| caller.begin(&wait, "*/*", 0));
    // This takes its turn after the followers have taken theirs.
    caller.json("GET /v1/whoami", "");
    host::signal(sleeper.pid, Signal::SIGTERM);
    let is_answered = |follower: &mut Box<dyn Stream>| {
        let mut start = [0; 12];
        follower.read_exact(&mut start).map(|()| start.ends_with(b"200")).unwrap()
    };
    let answered = followers.iter_mut().map(is_answered).filter(|&is_answered| is_answered).count();
    assert!((90..=105).contains(&answered), "{answered}");
    assert_peak_below_256_mib(&judge.bank.daemon);
}

#[test]
fn uploads_at_the_same_time_share_one_quota() {
    let judge = Networked::start("submitter_quota = '1MiB'");
    let (caller, content) = (judge.remote("caller", "submit"), "a".repeat(700_000));
    let mut first = caller.begin(&format!("PUT /v1/blobs/sha256:{}", sha256(content.as_bytes())), "*/*", content.len());
    first.write_all(&content.as_bytes()[1..]).unwrap();
    let temporary = || crate::support::entries(judge.bank.daemon.state().join("judged.tmp"));
    eventually("the first upload to arrive", || {
        temporary().iter().find(|it| it.metadata().is_ok_and(|it| it.len() == 699_999)).cloned()
    });
    assert_eq!(upload(&caller, &"b".repeat(700_000)), 413);
    assert_eq!(exchange(first, b"a").unwrap().status, 204);
}

#[test]
fn only_the_blobs_that_nothing_refers_to_and_nobody_names_are_collected_unasked() {
    let judge = with_tls("keep_unused_blobs = '2s'");
    let (caller, daemon) = (judge.remote("caller", "submit"), &judge.bank.daemon);
    judge.bank.settle("result", RIGHT, "");
    let request = json!({"source": source("cat - f"), "stdin": {"text": "in"}, "files": {"f": {"text": "file"}}});
    let run = id(&caller.json("POST /v1/executions", request), "run");
    let before = used(&caller);
    // An author's uploads are not recorded, so only being named keeps this blob. It is the oldest of them all.
    let author = judge.remote("author", "author");
    assert_eq!(upload(&author, "the author's"), 204);
    // The last is a right guess at a hidden answer, which must expire just as a wrong guess does.
    assert_eq!(["named", "unused", "5\n"].map(|content| upload(&caller, content)), [204; 3]);
    let digests = |content: &str| json!({"digests": [format!("sha256:{}", sha256(content.as_bytes()))]});
    eventually("the unused blobs to expire", || {
        assert_eq!(caller.json("POST /v1/missing-blobs", digests("named")), json!({"digests": []}));
        assert_eq!(author.json("POST /v1/missing-blobs", digests("the author's")), json!({"digests": []}));
        (used(&caller) == before + 4_096 && !daemon.blob("unused").exists()).then_some(())
    });
    assert_eq!(caller.json("POST /v1/missing-blobs", digests("5\n")), digests("5\n"));
    assert!(daemon.blob("the author's").exists());
    assert_eq!(caller.http(&format!("GET /v1/runs/{run}/stdout"), "").body, "infile");
    assert_has(&judge.bank.json(&format!("replay {run}")), json!({"same": true}));
    assert_has(&judge.bank.json("check"), json!({"faults": [], "results": 1}));
}

#[test]
fn four_thousand_forbidden_requests_leave_a_hundred_entries_and_replace_no_other() {
    let judge = Networked::start("");
    let [greedy, other] = ["greedy", "other"].map(|name| judge.remote(name, "submit"));
    assert_eq!(other.http("GET /v1/history", "").status, 403);
    let before = judge.bank.json("history")["entries"].as_array().unwrap().clone();
    assert!((0..4_000).all(|_| greedy.http("GET /v1/backup", "").status == 403));
    let after = judge.bank.json("history")["entries"].as_array().unwrap().clone();
    assert_eq!((&after[..before.len()], after.len()), (&before[..], before.len() + 100));
    assert_has(after.last().unwrap(), json!({"number": before.len() + 4_000, "principal": "token:greedy"}));
    assert_has(&judge.bank.json("check"), json!({"faults": []}));
}
