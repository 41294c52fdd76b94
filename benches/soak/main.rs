//! A daemon under a crowd of clients on TCP, one of which is abusive, and under other work on its CPUs. It panics at the first thing amiss.

mod abuse;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::fs;
use std::process::{Child, Command};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::support::{Connection, Daemon};

const CLIENTS: usize = 200;
const RUNS: usize = 20_000;
const CASES: usize = 5;
/// How much more the daemon may hold in the last third of the soak than in the middle one.
const MAX_GROWTH: f64 = 1.1;
const MAX_MEMORY_KIB: usize = 256 << 10;
/// How long a bystander's run of one case may take, beyond the time of that case.
const MAX_DELAY: Duration = Duration::from_secs(3);

/// The queue is shorter than the crowd, so that it is often full.
const CONFIG: &str = r#"
listen = "127.0.0.1:0"
queue_limit = 60
[languages.binary]
extensions = ["bin"]
source = "main.bin"
keep_name = true
requires = []
run = { command = ["{program}/{source}"], mounts = [] }
"#;

const NEEDS_300_MS: &str = "#include <stdio.h>\n#include <time.h>\n\
    int main(void) { while (clock() < CLOCKS_PER_SEC * 3 / 10) for (volatile int i = 0; i < 99999; i++) {} puts(\"ok\"); }";

/// One of tests/judge/programs.c, its limits, and the verdict and cause of each of its cases.
fn kind(number: usize) -> (&'static str, Value, &'static str, &'static str) {
    match number % 101 {
        0 => ("sleeps", json!({"wall": "150ms"}), "TLE", "wall_limit"),
        1..6 => ("spins", json!({"cpu": "10ms"}), "TLE", "cpu_limit"),
        6..11 => ("holds_96_mib", json!({"memory": "4MiB"}), "MLE", "memory_limit"),
        11..19 => ("floods_whatever_happens", json!({"output": 100}), "OLE", "output_limit"),
        19..27 => ("aborts", json!({}), "RE", "signaled"),
        27..33 => ("raises_sigkill", json!({}), "RE", "signaled"),
        33..39 => ("needs_24_processes", json!({"pids": 3}), "RE", ""),
        39..49 => ("answers_wrongly", json!({}), "WA", "exited"),
        49..55 => ("leaves_a_daemon_behind", json!({}), "AC", "exited"),
        55..65 => ("finds_no_earlier_case", json!({}), "AC", "exited"),
        _ => ("passes", json!({}), "AC", "exited"),
    }
}

fn add_problem(connection: &mut Connection, cases: usize, limits: Value) {
    let case =
        |number: usize| json!({"name": number.to_string(), "input": {"text": "in\n"}, "answer": {"text": "ok\n"}});
    connection
        .call("PUT /v1/problems/ok", json!({"cases": (0..cases).map(case).collect::<Vec<_>>(), "limits": limits}));
}

/// By turns it waits, waits under a key and asks again, or detaches and polls. It counts each 503.
fn judge(connection: &mut Connection, number: usize, mut request: Value, refusals: &AtomicUsize) -> Value {
    let key = if number % 3 == 1 { format!("Idempotency-Key: {number}\r\n") } else { String::new() };
    request["priority"] = if number.is_multiple_of(7) { "bulk" } else { "live" }.into();
    request["detach"] = (number % 3 == 2).into();
    let submit = |connection: &mut Connection| connection.send("POST /v1/runs", &key, request.to_string().as_bytes());
    let (mut status, mut reply, _) = submit(connection);
    while status != 200 {
        assert!(status == 202 || reply["code"] == "queue_full", "{reply}");
        std::thread::sleep(Duration::from_millis(if status == 202 { 250 } else { 1_000 }));
        refusals.fetch_add(usize::from(status == 503), Relaxed);
        (status, reply, _) = match reply["run"].as_str() {
            Some(run) => connection.send(&format!("GET /v1/runs/{run}"), "", b""),
            None => submit(connection),
        };
    }
    assert!(key.is_empty() || submit(connection).1 == reply, "a key gave two runs");
    reply
}

/// In KiB, and a count.
fn memory_and_descriptors(daemon: &Daemon) -> [usize; 2] {
    let own = format!("/proc/{}", daemon.process.id());
    let status = fs::read_to_string(format!("{own}/status")).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    [memory.unwrap(), fs::read_dir(format!("{own}/fd")).unwrap().count()]
}

fn crowd() {
    let daemon = Daemon::start(CONFIG);
    let programs = daemon.folder.path().join("programs");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/judge/programs.c");
    assert!(
        Command::new("gcc")
            .args(["-static", "-s", "-pthread", source, "-o"])
            .arg(&programs)
            .status()
            .unwrap()
            .success()
    );
    let programs = fs::read(programs).unwrap();
    let digest = abuse::upload(&mut daemon.connect(), &programs).0;
    add_problem(&mut daemon.connect(), CASES, json!({"wall": "60s"}));

    let ([next, refusals], idle, started) =
        ([(); 2].map(|()| AtomicUsize::new(0)), memory_and_descriptors(&daemon), Instant::now());
    let [member, abuser, bystander] = [("crowd", "author"), ("abuser", "submit"), ("bystander", "submit")]
        .map(|(name, role)| daemon.remote(name, role));
    let is_over = || next.load(Relaxed) >= RUNS;
    let client = || {
        let (mut connection, mut verdicts) = (member(), Vec::new());
        while let number @ ..RUNS = next.fetch_add(1, Relaxed) {
            let (name, limits, verdict, cause) = kind(number);
            let source = json!({"name": format!("{name}.bin"), "content": {"digest": digest}});
            let report =
                judge(&mut connection, number, json!({"problem": "ok", "source": source, "limits": limits}), &refusals);
            // Only `cgroup` can tell a refused fork from any other failure.
            let is_right = |case: &Value| case["verdict"] == verdict && (cause.is_empty() || case["cause"] == cause);
            let cases = report["cases"].as_array().unwrap();
            assert!(
                report["verdict"] == verdict && cases.len() == CASES && cases.iter().all(is_right),
                "{name}: {report}"
            );
            verdicts.push(verdict);
        }
        verdicts
    };
    let (mut peaks, mut counts) = ([[0; 2]; 3], BTreeMap::<_, usize>::new());
    let (abuse, mut delays) = std::thread::scope(|threads| {
        let abuse = threads.spawn(|| abuse::abuse(&abuser, &programs, &is_over));
        let delays = threads.spawn(|| abuse::measure_delays(bystander(), &programs, &is_over));
        let clients: Vec<_> = (0..CLIENTS).map(|_| threads.spawn(client)).collect();
        while !clients.iter().all(|client| client.is_finished()) {
            let (peak, now) = (&mut peaks[(next.load(Relaxed) * 3 / RUNS).min(2)], memory_and_descriptors(&daemon));
            *peak = [peak[0].max(now[0]), peak[1].max(now[1])];
            std::thread::sleep(Duration::from_millis(250));
        }
        clients
            .into_iter()
            .flat_map(|client| client.join().unwrap())
            .for_each(|verdict| *counts.entry(verdict).or_default() += CASES);
        (abuse.join().unwrap(), delays.join().unwrap())
    });
    daemon.connect().call("POST /v1/queue/cancel", json!({"principal": "token:abuser"}));
    delays.sort();
    let stored = RUNS + delays.len() + abuse["run 202"];

    let (took, found) = (started.elapsed(), daemon.connect().call("POST /v1/check", Value::Null));
    let health = daemon.connect().call("GET /v1/health", Value::Null);
    println!(
        "{CLIENTS} clients, {} slots, {}: {} executions in {took:.0?}: {counts:?}",
        health["slots"],
        health["enforcement"],
        RUNS * CASES
    );
    println!("  {} runs stored of {stored}; {refusals:?} requests of the crowd found the queue full", found["runs"]);
    println!("  the abuser's requests, by status: {abuse:?}");
    let (median, longest) = (delays[delays.len() / 2], delays[delays.len() - 1]);
    println!(
        "  a bystander's {} runs of one case waited {median:.0?} at the median, and at most {longest:.0?}",
        delays.len()
    );
    println!(
        "  the daemon's KiB and descriptors: idle {idle:?}, peak in each third {peaks:?}, after {:?}",
        memory_and_descriptors(&daemon)
    );
    assert_eq!([&found["runs"], &found["faults"], &health["waiting"]], [&json!(stored), &json!([]), &json!(0)]);
    assert!(longest <= MAX_DELAY && peaks.iter().all(|peak| peak[0] < MAX_MEMORY_KIB));
    assert!(
        (0..2).all(|what| peaks[2][what] as f64 <= peaks[1][what] as f64 * MAX_GROWTH),
        "they have not levelled off"
    );
}

/// Busy loops on every CPU, until it is dropped.
struct Load(Vec<Child>);

impl Drop for Load {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|spinner| drop(spinner.kill().and_then(|()| spinner.wait())));
    }
}

/// Submits them all at once. Gives how many ended with each verdict and cause, and how many were tried again.
fn under_load(submissions: usize, limits: Value, spinners: usize) -> (BTreeMap<String, usize>, usize) {
    let daemon = Daemon::start("");
    add_problem(&mut daemon.connect(), 1, limits.clone());
    let cpus = rustix::thread::sched_getaffinity(None).unwrap();
    // Each is in a session of its own, since the scheduler may share a CPU out by session.
    let spin = |cpu: usize| {
        let command =
            ["taskset", "-c", &cpu.to_string(), "sh", "-c", "ulimit -t 900; while :; do :; done"].map(String::from);
        (0..spinners).map(move |_| Command::new("setsid").args(&command).spawn().unwrap())
    };
    let _load = Load((0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu)).flat_map(spin).collect());

    let request = json!({"problem": "ok", "source": {"name": "a.c", "content": {"text": NEEDS_300_MS}}});
    let reports: Vec<_> = std::thread::scope(|threads| {
        let clients: Vec<_> = (0..submissions)
            .map(|_| threads.spawn(|| daemon.connect().call("POST /v1/runs", request.clone())))
            .collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    let (mut endings, mut retried, mut slowest) = (BTreeMap::new(), 0, [0.0f64; 2]);
    for (report, case) in reports.iter().map(|report| (report, &report["cases"][0])) {
        *endings.entry(format!("{} {}", report["verdict"], case["cause"]).replace('"', "")).or_default() += 1;
        retried += usize::from(case["attempts"] != 1);
        slowest = [0, 1].map(|what| slowest[what].max(case[["cpu_ms", "wall_ms"][what]].as_f64().unwrap_or_default()));
    }
    println!("{submissions} submissions that need 300 ms, under {limits}, with {spinners} busy loops on each CPU:");
    println!("  {endings:?}; {retried} tried again; at most {slowest:.0?} ms of CPU and wall time");
    (endings, retried)
}

fn main() {
    crowd();
    assert_eq!(under_load(200, json!({"cpu": "1s"}), 2).0, [("AC exited".to_owned(), 200)].into());
    let (endings, retried) = under_load(6, json!({"cpu": "1s", "wall": "1s"}), 8);
    assert!(retried > 0 && endings.contains_key("JE starved"), "the load starved nothing");
    assert!(endings.keys().all(|ending| ["AC exited", "JE starved"].contains(&ending.as_str())));
}
