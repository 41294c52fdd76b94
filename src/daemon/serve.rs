//! The life of a daemon: it starts the service, listens, and drains when it is told to stop.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::net::TcpListener;

use super::claims::StateLock;
use super::doctor::HostDoctor;
use super::doctor::warnings::{HOW_TO_DELEGATE, HOW_TO_ISOLATE};
use super::socket::Listening;
use super::systemd::Activation;
use super::{idle, journal};
use crate::config::Config;
use crate::engine::{StartError, host};
use crate::error::{Context, Error, Result};
use crate::http::{App, Server};
use crate::scheduler::Shutdown;
use crate::service::Service;
use crate::{messages, sys};

/// How long clients get to take their last replies, once all runs have ended.
const LAST_REPLIES: Duration = Duration::from_secs(2);
/// One runtime thread can serve this many slots. A second thread would cost each case an extra wake-up.
const SLOTS_FOR_ONE_THREAD: usize = 4;

/// Runs the daemon. It returns once the daemon has stopped, and every process, cgroup and temporary file is gone.
pub fn serve(
    mut config: Config,
    state: &StateLock,
    activation: Activation,
    shutdown: Shutdown,
    ready: impl FnOnce(&Arc<Service>, &Arc<Server>, &Path) -> Result<()>,
) -> Result<()> {
    config.state = state.folder().to_owned();
    // The runtime's threads only pass messages, and slow work moves to other threads. Setting their number also keeps
    // the runtime from reading cgroup v1 to choose it.
    let threads =
        host::slots(&config)?.len().div_ceil(SLOTS_FOR_ONE_THREAD).max(if config.fleet.is_none() { 1 } else { 2 });
    sys::keep_heap_small(threads);
    stop_on_signals(shutdown.clone())?;
    // Each client takes a descriptor, and the usual soft limit is only 1,024.
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard_limit)| setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit))
        .step("raise the limit on open files")?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()
        .step("start the runtime")?;
    runtime.block_on(async {
        let service = Service::start(config, shutdown).await.map_err(explain)?;
        let served = listen(&service, activation, ready).await;
        service.engine.stop().await;
        served
    })
}

/// Adds advice for the person who starts the daemon, in terms of the flags that they start it with.
fn explain(error: StartError) -> Error {
    Error::new(match error {
        StartError::NoCgroup(_) => {
            format!("{error}. To get one: {HOW_TO_DELEGATE}. To judge without one, pass --enforcement watchdog")
        }
        StartError::NoIsolation(_) => format!("{error}. {HOW_TO_ISOLATE}"),
        StartError::Other(_) => error.to_string(),
    })
}

async fn listen(
    service: &Arc<Service>,
    activation: Activation,
    ready: impl FnOnce(&Arc<Service>, &Arc<Server>, &Path) -> Result<()>,
) -> Result<()> {
    let doctor = Arc::new(HostDoctor::new(service.clone()));
    let (settings, server) = (service.settings(), Server::new(App::new(service.clone(), doctor)));
    let mut metrics = activation.metrics;
    if let Some(address) = settings.config.metrics.filter(|_| metrics.is_empty()) {
        metrics.push(std::net::TcpListener::bind(address).step(format_args!("listen for metrics on {address}"))?);
    }
    for listener in metrics {
        let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
        tokio::spawn(server.clone().serve_monitoring(listener.step("listen for metrics")?));
    }
    let mut socket = Listening::start(service, &server, activation.socket)?;
    drop(settings);
    service.fleet.iter().try_for_each(|fleet| fleet.start(&service.engine, &service.scheduler))?;
    ready(service, &server, socket.path())?;
    tokio::spawn(idle::shrink_when_idle(service.clone()));
    tokio::spawn(journal::empty_after_runs(service.clone()));
    tokio::spawn(crate::http::deliver_callbacks(service.clone()));

    // A daemon that nobody can reach stops, and so gives up the lock on its state.
    let reachable = socket.keep(service, &server).await;
    service.shutdown().drain.cancel();
    tracing::info!(
        message_id = messages::STOPPING,
        "stopping once the runs that have started or are waited for have ended"
    );
    service.shutdown().tasks.close();
    service.shutdown().tasks.wait().await;
    tokio::time::timeout(LAST_REPLIES, server.close()).await.ok();
    // A client may have begun to follow a run meanwhile.
    service.shutdown().tasks.wait().await;
    service.empty_journal();
    reachable
}

/// The first SIGTERM or SIGINT starts the drain, and a second one cancels the remaining work.
fn stop_on_signals(shutdown: Shutdown) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).step("handle signals")?;
    std::thread::spawn(move || {
        for (stage, _) in [shutdown.drain, shutdown.cancel].into_iter().zip(signals.forever()) {
            stage.cancel();
        }
    });
    Ok(())
}
