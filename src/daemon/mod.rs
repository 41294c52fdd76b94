//! The daemon's life: it takes its state and socket, serves, and drains when told to stop.

mod access;
mod claims;
mod private;
mod reply;
mod routes;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
pub use private::{PRIVATE_ROLE, Startup, main as private_main};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Level;

use self::access::Peer;
use self::claims::{Socket, StateLock};
use crate::api::CollectRequest;
use crate::config::{Config, Flags};
use crate::judge::Judge;
use crate::ledger::Ledger;
use crate::sys::{Context, Result};

const SYSTEM_CONFIG: &str = "/etc/judged/judged.toml";
/// How long clients get to take their last replies, once all runs have ended.
const FAREWELL: Duration = Duration::from_secs(2);
const DAY: Duration = Duration::from_secs(86_400);

/// The judging daemon. Drive it with judgectl, or with HTTP on its socket.
#[derive(Parser)]
#[command(name = "judged", version)]
struct Arguments {
    /// Where to listen [default: /run/judged.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

/// The two stages of stopping.
#[derive(Clone, Default)]
struct Stop {
    /// Take no more work.
    drain: CancellationToken,
    /// Cancel the work that has been taken.
    cancel: CancellationToken,
}

/// What the routes share.
struct Daemon {
    judge: Arc<Judge>,
    work: TaskTracker,
    stop: Stop,
}

pub fn main() -> ExitCode {
    let Arguments { socket, mut flags } = Arguments::parse();
    flags.config = flags.config.or_else(|| Some(PathBuf::from(SYSTEM_CONFIG)).filter(|path| path.exists()));
    let fail = |error: String, status| {
        eprintln!("judged: {}", error.trim_end());
        ExitCode::from(status)
    };
    let mut config = match Config::load(&flags, "") {
        Ok(config) => config,
        Err(error) => return fail(error, 2),
    };
    config.socket = socket.unwrap_or(config.socket);
    log_to_stderr(Level::INFO);
    let ready = |Daemon { judge, work, stop }: &Daemon, socket: &Path| {
        if judge.config.retention.is_some() {
            work.spawn(collect_daily(judge.clone(), stop.drain.clone()));
        }
        judge.notices().iter().for_each(|notice| tracing::warn!("{notice}"));
        let (enforcement, isolation) = judge.modes();
        tracing::info!(?socket, %enforcement, %isolation, slots = judge.slots(), "ready");
    };
    match StateLock::take(&config.state, None).and_then(|lock| serve(config, &lock, Stop::default(), ready)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(error.0, 3),
    }
}

fn log_to_stderr(level: Level) {
    let logs = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() { logs.without_time().init() } else { logs.init() }
}

/// Returns once stopped, with every process, cgroup and temporary file gone.
fn serve(mut config: Config, state: &StateLock, stop: Stop, ready: impl FnOnce(&Daemon, &Path)) -> Result<()> {
    config.state = state.folder().to_owned();
    stop_on_signals(stop.clone())?;
    // Its threads only pass messages; whatever takes time moves off them. Naming their number also
    // keeps the runtime from reading cgroup v1 to choose it.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().step("start the runtime")?;
    runtime.block_on(async {
        let path = config.socket.clone();
        let judge = Arc::new(Judge::start(config).await?);
        let served = listen(&judge, &path, stop, ready).await;
        judge.stop().await;
        served
    })
}

async fn listen(judge: &Arc<Judge>, path: &Path, stop: Stop, ready: impl FnOnce(&Daemon, &Path)) -> Result<()> {
    let (_socket, listener) = Socket::bind(path)?;
    let daemon = Arc::new(Daemon { judge: judge.clone(), work: TaskTracker::new(), stop });
    let server = axum::serve(listener, routes::router(daemon.clone()).into_make_service_with_connect_info::<Peer>())
        .with_graceful_shutdown(daemon.stop.drain.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    ready(&daemon, path);

    daemon.stop.drain.cancelled().await;
    tracing::info!("stopping once the runs that were taken have ended");
    daemon.work.close();
    daemon.work.wait().await;
    tokio::time::timeout(FAREWELL, server).await.ok();
    Ok(())
}

async fn collect_daily(judge: Arc<Judge>, stop: CancellationToken) {
    let (ledger, mut days) = (Ledger::new(judge, nix::unistd::geteuid().as_raw(), &[]), tokio::time::interval(DAY));
    while stop.run_until_cancelled(days.tick()).await.is_some() {
        let request = CollectRequest { older_than: None, dry_run: false };
        // A failure has been logged, and the next collection tries again.
        tokio::task::block_in_place(|| ledger.collect(&request, &|| stop.is_cancelled())).ok();
    }
}

/// The first SIGTERM or SIGINT drains, and a second cancels.
fn stop_on_signals(stop: Stop) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).step("handle signals")?;
    std::thread::spawn(move || {
        for (stage, _) in [stop.drain, stop.cancel].into_iter().zip(signals.forever()) {
            stage.cancel();
        }
    });
    Ok(())
}
