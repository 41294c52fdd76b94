//! A real nats-server on loopback, with a coordinator and its workers.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::bank::{Bank, id};
use super::{Daemon, Folder, Setup, eventually, host};

/// It waits for a `sleep` that the test ends, on the first case of `sum` alone.
pub const HELD: &str = "read a b; [ $a = 7 ] || sleep 110; echo $((a + b))";

pub struct Broker {
    pub port: u16,
    pub folder: Folder,
    process: Child,
}

/// In the order in which they stop.
pub struct Fleet {
    pub workers: Vec<Daemon>,
    /// Its daemon is the coordinator.
    pub bank: Bank,
    pub broker: Broker,
    /// More keys of `[fleet]`, and then other sections.
    config: String,
}

impl Broker {
    /// `folder` may have a `nats.conf`.
    pub fn start(folder: Folder) -> Self {
        let port = free_port();
        Self { process: spawn(&folder, port), port, folder }
    }

    /// Starts three servers that form one cluster.
    pub fn cluster() -> [Self; 3] {
        let ports = [(); 3].map(|()| free_port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}")).join(", ");
        let config = |port| {
            let cluster = format!("name: judged, listen: 127.0.0.1:{port}, routes: [{routes}]");
            format!("server_name: s{port}\njetstream {{ store_dir: here }}\ncluster {{ {cluster} }}")
        };
        ports.map(|port| Self::start(Folder::with(&[("nats.conf", &config(port))])))
    }

    pub fn kill(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }

    /// Lets the broker write all of its state before it exits.
    pub fn stop(&mut self) {
        host::signal(self.process.id(), Signal::SIGINT);
        self.process.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        self.process = spawn(&self.folder, self.port);
    }

    /// As a client of its own.
    pub fn with<T>(&self, work: impl AsyncFnOnce(async_nats::jetstream::Context) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connect = async_nats::connect(format!("127.0.0.1:{}", self.port));
        runtime.block_on(async { work(async_nats::jetstream::new(connect.await.unwrap())).await })
    }

    /// How many have not been acknowledged.
    pub fn jobs(&self) -> u64 {
        self.with(async |broker| broker.get_stream("judged_jobs").await.unwrap().cached_info().state.messages)
    }
}

/// Returns a port below those that the kernel hands out, so that it is still free after a restart.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let next = || 20_000 + u16::try_from(std::process::id() % 100).unwrap() * 100 + NEXT.fetch_add(1, Ordering::SeqCst);
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

fn spawn(folder: &Folder, port: u16) -> Child {
    let mut command = Command::new("nats-server");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).current_dir(folder.path());
    command.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string()]);
    command.args(if std::fs::exists(folder.join("nats.conf")).unwrap() { ["-c", "nats.conf"] } else { ["-sd", "."] });
    let process =
        command.stderr(File::create(folder.join("log")).unwrap()).spawn().expect("the tests need nats-server");
    eventually("the broker to listen", || TcpStream::connect(("127.0.0.1", port)).ok());
    process
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

impl Fleet {
    /// Its workers, `w0` and so on, have one slot each, and the first one's environments are current.
    pub fn start(workers: usize, config: &str) -> Self {
        Self::on(Broker::start(Folder::new()), "nats", config).staffed(workers)
    }

    /// With no worker.
    pub fn on(broker: Broker, scheme: &str, config: &str) -> Self {
        Self::with_others(broker, &[], scheme, config)
    }

    /// With no worker. The hosts know `broker` and the `others` of its cluster.
    pub fn with_others(broker: Broker, others: &[Broker], scheme: &str, config: &str) -> Self {
        let urls: Vec<_> =
            [&broker].into_iter().chain(others).map(|it| format!("{scheme}://127.0.0.1:{}", it.port)).collect();
        let config = format!("broker = '{}'\n{config}", urls.join(","));
        Self { bank: Bank::with(setup("coordinator", "c", &config)), workers: Vec::new(), broker, config }
    }

    pub fn staffed(mut self, workers: usize) -> Self {
        (0..workers).for_each(|_| self.add_worker(|setup| setup));
        assert_eq!(self.bank.ctl("hosts adopt w0").status, 0);
        self
    }

    pub fn worker_setup(&self, name: &str) -> Setup {
        setup("worker", name, &self.config)
    }

    pub fn add_worker(&mut self, change: impl FnOnce(Setup) -> Setup) {
        let name = format!("w{}", self.workers.len());
        self.workers.push(change(self.worker_setup(&name)).start());
        self.await_host(&name, json!({"state": "ready"}));
    }

    #[track_caller]
    pub fn await_host(&self, name: &str, wanted: Value) -> Value {
        let is_it = |host: &&Value| host["host"] == name && super::has(host, &wanted);
        eventually(&format!("{name} to be {wanted}"), || {
            self.bank.json("hosts")["hosts"].as_array()?.iter().find(is_it).cloned()
        })
    }

    pub fn detach(&self, text: &str, flags: &str) -> String {
        self.bank.run(text, &format!("--detach --wall 200s {flags}"))
    }

    /// The worker that has a `HELD` program, and the process to end, for each.
    pub fn holding(&self) -> Vec<(usize, u32)> {
        let held = |(number, worker): (usize, &Daemon)| {
            let sleeps = host::descendants(worker.pid()).into_iter().filter(|it| it.command == "sleep 110 ");
            sleeps.map(move |it| (number, it.pid))
        };
        self.workers.iter().enumerate().flat_map(held).collect()
    }

    #[track_caller]
    pub fn await_holding(&self, count: usize) -> Vec<(usize, u32)> {
        eventually(&format!("{count} programs to be held"), || Some(self.holding()).filter(|held| held.len() == count))
    }

    /// Lets every `HELD` program go until the run has ended, and gives its report.
    #[track_caller]
    pub fn finish(&self, run: &str) -> Value {
        eventually("the run to end", || {
            self.holding().into_iter().for_each(|(_, pid)| host::signal_if_alive(pid, Signal::SIGTERM));
            Some(self.bank.daemon.http(&format!("GET /v1/runs/{run}"), ""))
                .filter(|it| it.status == 200)
                .map(|it| it.json())
        })
    }

    /// Checks that the ledger has these runs, each once, and that the broker has no job left.
    #[track_caller]
    pub fn assert_recorded(&self, runs: &[String]) {
        eventually("every job to be acknowledged", || {
            self.holding().into_iter().for_each(|(_, pid)| host::signal_if_alive(pid, Signal::SIGTERM));
            (self.broker.jobs() == 0).then_some(())
        });
        let listed = self.bank.json("runs --limit 1000");
        let mut both = [listed["runs"].as_array().unwrap().iter().map(|it| id(it, "run")).collect(), runs.to_vec()];
        both.iter_mut().for_each(|runs| runs.sort());
        assert_eq!(both[0], both[1]);
        super::assert_has(&self.bank.json("check"), json!({"runs": runs.len(), "faults": []}));
        assert_eq!(self.bank.json("queue")["runs"], json!([]));
    }
}

fn setup(role: &str, name: &str, config: &str) -> Setup {
    // Each worker would hash the toolchains of the other languages.
    let config =
        format!("builtin_languages = ['c', 'cpp', 'python']\n[fleet]\nrole = '{role}'\nhost = '{name}'\n{config}");
    Setup { slots: Some(1), config, ..Setup::default() }
}
