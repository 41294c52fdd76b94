//! What a second worker gains, and where a coordinator saturates (docs/benchmarks.md).

#[expect(dead_code, reason = "only the soak uses TCP")]
mod support;
#[expect(dead_code, reason = "it has no row of some kinds")]
#[path = "speed/table.rs"]
mod table;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{self, Message};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;

use self::support::Daemon;
use self::table::Bound::Faster;
use self::table::{Table, by_turns, millis};

const BUSY: &str = "#include <stdio.h>\nint main() { for (volatile long i = 0; i < 300000000; i++); puts(\"ok\"); }";
const QUICK: &str = "#include <stdio.h>\nint main() { puts(\"ok\"); }";
/// Of the stand-in for workers.
const SLOTS: usize = 16;
const CEILING_RUNS: usize = 2_000;

struct Broker {
    process: Child,
    url: String,
    _store: TempDir,
}

/// In the order in which they stop.
struct Fleet {
    workers: Vec<Daemon>,
    coordinator: Daemon,
    broker: Broker,
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn until(mut holds: impl FnMut() -> bool) {
    assert!((0..12_000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(10)), false).1));
}

impl Fleet {
    fn start(workers: usize) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().port();
        let (mut command, store) = (Command::new("nats-server"), TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).stderr(Stdio::null());
        let process =
            command.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd"]).arg(store.path()).spawn();
        let broker = Broker { process: process.unwrap(), url: format!("nats://127.0.0.1:{port}"), _store: store };
        until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        let start = |role: &str, host: String| {
            Daemon::start(&format!("slots = 1\n[fleet]\nrole = '{role}'\nhost = '{host}'\nbroker = '{}'", broker.url))
        };
        let coordinator = start("coordinator", "c".into());
        let workers: Vec<_> = (0..workers).map(|number| start("worker", format!("w{number}"))).collect();
        let mut socket = coordinator.connect();
        until(|| socket.call("GET /v1/queue", Value::Null)["slots"] == workers.len());
        socket.call("POST /v1/adopt", json!({"host": "w0"}));
        for cases in [1, 20] {
            let case =
                |number: usize| json!({"name": number.to_string(), "input": {"text": ""}, "answer": {"text": "ok"}});
            let problem = json!({"cases": Vec::from_iter((0..cases).map(case)), "limits": {"cpu": "20s"}});
            socket.call(&format!("PUT /v1/problems/of{cases}"), problem);
        }
        Self { workers, coordinator, broker }
    }

    /// Gives the time for each run, with this many clients at once.
    fn time(&self, runs: usize, clients: usize, request: impl Fn() -> Value + Sync) -> f64 {
        let taken = AtomicUsize::new(0);
        let client = || {
            let mut socket = self.coordinator.connect();
            while taken.fetch_add(1, Ordering::SeqCst) < runs {
                assert_eq!(socket.call("POST /v1/runs", request())["verdict"], "AC");
            }
        };
        millis(|| std::thread::scope(|scope| (0..clients).for_each(|_| drop(scope.spawn(client))))) / runs as f64
    }
}

fn request(cases: usize, source: &str) -> Value {
    json!({"problem": format!("of{cases}"), "source": {"name": "a.c", "content": {"text": source}}})
}

fn cpu_millis(process: &Child) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process.id().cast_signed()));
    Duration::from(clock.and_then(|clock| clock.now()).unwrap()).as_secs_f64() * 1e3
}

/// Takes the place of a worker that has stopped. It sends all that a worker would, but copies a report instead of judging.
async fn stand_in(url: &str, reports: &[Value], known: &Value) -> Result<(), async_nats::Error> {
    let client = async_nats::connect(url).await?;
    let jetstream = jetstream::new(client.clone());
    let (hosts, blobs) =
        (jetstream.get_key_value("judged_hosts").await?, jetstream.get_object_store("judged_blobs").await?);
    let mut offer: Value = serde_json::from_slice(&hosts.get("w0").await?.ok_or("no offer")?)?;
    (offer["slots"], offer["is_stopping"]) = (json!(SLOTS), json!(false));
    let stream = jetstream.get_stream("judged_jobs").await?;
    let names: Vec<String> = stream.consumer_names().try_collect().await?;
    let consumer: PullConsumer =
        stream.get_consumer(names.iter().find(|name| name.ends_with("live")).ok_or("no lane")?).await?;

    let answer = async |message: Message| {
        let job: Value = serde_json::from_slice(&message.payload)?;
        let say = async |news: Value| {
            let word =
                json!({"run": job["run"], "binding": job["binding"], "host": "w0", "attempt": "1", "news": news});
            client.request("judged.words.c", word.to_string().into()).await
        };
        say(json!({"alive": [0, []]})).await?;
        let [admission, plan] = [0, 1].map(|part| &job["work"]["inline"][part]);
        if job["binding"]["candidate"] != *known {
            let digest = &plan["candidate"]["files"][0]["content"];
            let name = &digest.as_str().ok_or("no source")?["sha256:".len()..];
            assert!(blobs.get(name).await.is_err());
            client.request("judged.blobs.c", digest.to_string().into()).await?;
            blobs.get(name).await?.read_to_end(&mut Vec::new()).await?;
        }
        let mut report =
            reports.iter().find(|report| report["total"] == admission["total"]).ok_or("no report")?.clone();
        (report["run"], report["binding"]) = (job["run"].clone(), job["binding"].clone());
        assert_eq!(say(json!({"report": {"inline": report}})).await?.payload, "\"over\"");
        message.ack().await
    };
    let slot = async || -> Result<(), async_nats::Error> {
        loop {
            if let Some(message) =
                consumer.batch().max_messages(1).expires(Duration::from_secs(2)).messages().await?.next().await
            {
                answer(message?).await?;
            }
        }
    };
    let attend = async {
        while hosts.put("w0", offer.to_string().into()).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::select! {
        slots = futures_util::future::try_join_all((0..SLOTS).map(|_| slot())) => slots.map(drop),
        () = attend => Err("the broker has gone".into()),
    }
}

fn ceiling(mut fleet: Fleet) {
    let reports = [1, 20].map(|cases| fleet.coordinator.connect().call("POST /v1/runs", request(cases, QUICK)));
    fleet.workers.clear();
    let (url, runtime) = (
        fleet.broker.url.clone(),
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
    );
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let thread = std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                ended = stand_in(&url, &reports, &reports[0]["binding"]["candidate"]) => ended.unwrap(),
                _ = stopped => {}
            }
        });
    });
    until(|| fleet.coordinator.connect().call("GET /v1/queue", Value::Null)["slots"] == SLOTS);

    println!("\n| runs | a second | the coordinator's CPU for each | the broker's |\n|---|---|---|---|");
    let sources = AtomicUsize::new(0);
    let new = || request(20, &format!("{QUICK} // {}", sources.fetch_add(1, Ordering::SeqCst)));
    let kinds: [(&str, &(dyn Fn() -> Value + Sync)); 3] =
        [("1 case", &|| request(1, QUICK)), ("20 cases", &|| request(20, QUICK)), ("20 cases and a new source", &new)];
    for (kind, request) in kinds {
        let processes = [&fleet.coordinator.process, &fleet.broker.process];
        let (before, mut runs) = (processes.map(cpu_millis), 0);
        let time = by_turns(&mut [&mut || (runs += CEILING_RUNS, fleet.time(CEILING_RUNS, 3 * SLOTS, request)).1])[0];
        let [own, brokers] = [0, 1].map(|index| (cpu_millis(processes[index]) - before[index]) / runs as f64);
        println!("| {kind} | {:.0} | {own:.2} ms | {brokers:.2} ms |", 1e3 / time);
    }
    drop(stop);
    thread.join().unwrap();
}

fn main() -> ExitCode {
    let (one, two, mut table) = (Fleet::start(1), Fleet::start(2), Table::default());
    let busy = |fleet: &Fleet| fleet.time(20, 6, || request(1, BUSY));
    let times = by_turns(&mut [&mut || busy(&one), &mut || busy(&two)]);
    drop(two);
    println!("| work | two workers | one | ratio | bound |\n|---|---|---|---|---|");
    table.ratio("a CPU-bound run", times[1], times[0], Faster(1.8));
    let quick = by_turns(&mut [&mut || one.time(200, 1, || request(1, QUICK))])[0];
    println!("\nA lone request for one case of a compiled program takes {quick:.2} ms.");
    ceiling(one);
    ExitCode::from(u8::from(table.misses > 0))
}
