//! The daemon's life: it takes its state and socket, serves, reloads, and drains when told to stop.

mod access;
mod claims;
mod logs;
mod private;
mod reply;
mod rest;
mod routes;
mod server;
mod standing;
mod systemd;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
pub use private::{PRIVATE_ROLE, Startup, main as private_main};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
pub use standing::main;
use tokio::net::{TcpListener, UnixListener};

use self::claims::{Socket, StateLock};
use self::server::Server;
use self::systemd::Activation;
use crate::config::{Config, Flags};
use crate::judge::{self, Judge, Stop};
use crate::messages;
use crate::sys::{self, Context, Result};

/// How long clients get to take their last replies, once all runs have ended.
const FAREWELL: Duration = Duration::from_secs(2);
/// One of the runtime's threads keeps up with this many, and a second costs each case a wake-up.
const SLOTS_FOR_ONE_THREAD: usize = 4;

/// The judging daemon. Drive it with judgectl, or with HTTP on its socket.
#[derive(Parser)]
#[command(
    name = "judged",
    version,
    after_long_help = "SIGHUP reloads the config. SIGTERM stops taking work and drains; a second one cancels what is left.\n\n\
        The config is /etc/judged/judged.toml, unless --config names another.\n\n\
        Exit status: 0 stopped as asked; 2 bad usage or config; 3 any other failure to start."
)]
pub struct Arguments {
    /// Where to listen, unless systemd passes a socket [default: /run/judged.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Check the config, and exit without starting
    #[arg(long)]
    check_config: bool,
    #[command(flatten)]
    flags: Flags,
}

/// Returns once stopped, with every process, cgroup and temporary file gone.
fn serve(
    mut config: Config,
    state: &StateLock,
    (activation, stop): (Activation, Stop),
    ready: impl FnOnce(&Arc<Judge>, &Path),
) -> Result<()> {
    config.state = state.folder().to_owned();
    sys::keep_heap_small();
    stop_on_signals(stop.clone())?;
    // Each client takes a descriptor, and the usual soft limit is only 1,024.
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most))
        .step("raise the limit on open files")?;
    // Its threads only pass messages; whatever takes time moves off them. Naming their number also
    // keeps the runtime from reading cgroup v1 to choose it.
    let threads = if config.fleet.is_none() && judge::slots(&config)?.len() <= SLOTS_FOR_ONE_THREAD { 1 } else { 2 };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()
        .step("start the runtime")?;
    runtime.block_on(async {
        let judge = Arc::new(Judge::start(config, stop).await?);
        let served = listen(&judge, activation, ready).await;
        judge.stop_slots().await;
        served
    })
}

async fn listen(judge: &Arc<Judge>, activation: Activation, ready: impl FnOnce(&Arc<Judge>, &Path)) -> Result<()> {
    let (settings, server) = (judge.settings(), Server::new(judge.clone()));
    let mut metrics = activation.metrics;
    if let Some(address) = settings.config.metrics.filter(|_| metrics.is_empty()) {
        metrics.push(std::net::TcpListener::bind(address).step(format_args!("listen for metrics on {address}"))?);
    }
    for listener in metrics {
        let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
        tokio::spawn(
            server.clone().serve_tcp(listener.step("listen for metrics")?, routes::open_router(judge.clone())),
        );
    }
    let (_bound, listener, path) = match activation.socket {
        Some(passed) => {
            let path = passed.local_addr().ok().and_then(|address| Some(address.as_pathname()?.to_owned()));
            let listener = passed.set_nonblocking(true).and_then(|()| UnixListener::from_std(passed));
            (None, listener.step("use systemd's socket")?, path.unwrap_or_default())
        }
        None => {
            let (bound, listener) = Socket::bind(&settings.config.socket)?;
            (Some(bound), listener, settings.config.socket.clone())
        }
    };
    drop(settings);
    #[cfg(feature = "fleet")]
    crate::fleet::join(judge)?;
    ready(judge, &path);
    tokio::spawn(rest::shrink_when_idle(judge.clone()));
    tokio::spawn(server.clone().serve_socket(listener, routes::router(judge.clone())));

    judge.stop.drain.cancelled().await;
    tracing::info!(
        message_id = messages::STOPPING,
        "stopping once the runs that have started or are waited for have ended"
    );
    judge.work.close();
    judge.work.wait().await;
    tokio::time::timeout(FAREWELL, server.close()).await.ok();
    // A client may have begun to follow a run meanwhile.
    judge.work.wait().await;
    Ok(())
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
