//! How much of the daemon's work on a host with 64 slots cannot be spread over its cores (docs/benchmarks.md).
//!
//! A daemon starts its own executable again as its launchers. So this program is also the daemon, and stands in for the
//! launchers with processes that run nothing.

#[expect(dead_code, reason = "it needs only a daemon")]
mod support;
#[expect(dead_code, reason = "it compares with no baseline")]
#[path = "speed/table.rs"]
mod table;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use serde_json::{Value, json};

use self::support::Daemon;
use self::table::{Table, percentile};

const SLOTS: usize = 64;
const ROUNDS: usize = 7;
const OUTPUT: &str = "ok\n";
/// At these times, 50,000 cases or 10,000 requests a second would hold some lock all the time.
const MAX_MICROS_FOR_A_CASE: f64 = 20.0;
const MAX_MICROS_FOR_A_REQUEST: f64 = 100.0;

/// Answers each job as if its program had printed `OUTPUT`. The messages are those of `exec::job`.
fn stand_in() -> io::Result<()> {
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (output, mut requests) = (File::from(io::stdout().as_fd().try_clone_to_owned()?), BufReader::new(&socket));
    let send = |message: Value| {
        let body = message.to_string();
        (&socket).write_all(&[&u32::try_from(body.len()).unwrap().to_be_bytes(), body.as_bytes()].concat())
    };
    let receive = |from: &mut dyn Read| {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        from.read_exact(&mut body).map(|()| serde_json::from_slice::<Value>(&body).unwrap())
    };
    receive(&mut requests)?;
    send(json!({"Ok": {"intercepts": true, "forks": true}}))?;
    let evidence = json!({
        "exit_code": 0, "cpu_ms": 1, "wall_ms": 1, "memory_bytes": 1, "stdout_bytes": OUTPUT.len(), "stderr_bytes": 0,
    });
    loop {
        let prepare = &receive(&mut requests)?["Prepare"];
        if prepare[1]["stdin"] == "Memory" {
            // This byte carries the input's descriptor.
            requests.read_exact(&mut [0])?;
        }
        receive(&mut requests)?;
        output.write_all_at(OUTPUT.as_bytes(), 0)?;
        send(json!([prepare[0], {"evidence": evidence, "stderr": "", "fetched": {}}]))?;
    }
}

/// Returns how many seconds the daemon has held its shared locks, and its CPU time.
fn counters(daemon: &Daemon) -> [f64; 2] {
    let (mut socket, mut metrics) = (UnixStream::connect(daemon.folder.path().join("socket")).unwrap(), String::new());
    socket.write_all(b"GET /v1/metrics HTTP/1.0\r\n\r\n").and_then(|()| socket.read_to_string(&mut metrics)).unwrap();
    let held = metrics.lines().find_map(|line| line.strip_prefix("judged_lock_held_seconds_total ")?.parse().ok());
    let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(daemon.process.id().cast_signed())).unwrap();
    [held.unwrap_or_else(|| panic!("{metrics}")), Duration::from(clock.now().unwrap()).as_secs_f64()]
}

/// Each of the clients sends `count` requests. Returns the medians of the `counters` for one execution, in microseconds.
fn measure(daemon: &Daemon, clients: usize, count: usize, route: &str, request: &Value) -> [f64; 2] {
    let client = || {
        let mut connection = daemon.connect();
        let reports = (0..count).map(|_| connection.call(route, request.clone()));
        let passed = reports.inspect(|it| assert_eq!(it["verdict"], "AC", "{it}"));
        passed.map(|report| report["cases"].as_array().unwrap().len()).sum::<usize>()
    };
    let round = |_| {
        let before = counters(daemon);
        let executions: usize = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..clients).map(|_| scope.spawn(client)));
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        let after = counters(daemon);
        [0, 1].map(|counter| (after[counter] - before[counter]) * 1e6 / executions as f64)
    };
    let rounds = Vec::from_iter((0..=ROUNDS).map(round));
    [0, 1].map(|counter| percentile(rounds[1..].iter().map(|round| round[counter]), 50))
}

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        // It ends when the daemon closes the socket.
        Some("--role=launcher") => return ExitCode::from(u8::from(stand_in().is_err())),
        None | Some("--bench") => {}
        Some(_) => return judged::judged(),
    }
    let config = format!("slots = {SLOTS}\nlimits = {{ memory = '32MiB', output = '1MiB' }}");
    let (daemon, mut table) =
        (Daemon::start_command(Command::new(std::env::current_exe().unwrap()), "auto", &config), Table::default());
    let case = |number: usize| json!({"name": number.to_string(), "input": {"text": ""}, "answer": {"text": OUTPUT}});
    for (name, count) in [("small", 100), ("large", 5_000)] {
        let problem = json!({"cases": Vec::from_iter((0..count).map(case))});
        daemon.connect().call(&format!("PUT /v1/problems/{name}"), problem);
    }
    let source = json!({"name": "a.py", "content": {"text": "print('ok')"}});
    let run = |problem| json!({"problem": problem, "source": source, "record": false});
    let execution = json!({"source": source, "stdin": {"text": "1 2"}, "record": false});
    println!("| work | judged | | | bound |\n|---|---|---|---|---|");
    for (work, [held, cpu], bound) in [
        ("a case of one large run", measure(&daemon, 1, 1, "POST /v1/runs", &run("large")), MAX_MICROS_FOR_A_CASE),
        (
            "a case of 64 runs at once",
            measure(&daemon, SLOTS, 1, "POST /v1/runs", &run("small")),
            MAX_MICROS_FOR_A_CASE,
        ),
        ("a request", measure(&daemon, SLOTS, 50, "POST /v1/executions", &execution), MAX_MICROS_FOR_A_REQUEST),
    ] {
        table.figure(&format!("the time under shared locks for {work}, of {cpu:.0} µs of CPU time"), held, bound, "µs");
    }
    ExitCode::from(u8::from(table.misses > 0))
}
