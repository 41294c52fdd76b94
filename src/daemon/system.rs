//! `judged` itself: the system daemon, which keeps running, reloads its config, and works with no client waiting.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Parser;
use sd_notify::NotifyState;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;
use tokio::task::block_in_place;

use super::arguments::DaemonArguments;
use super::claims::StateLock;
use super::config_check::check_config;
use super::doctor::warnings;
use super::logs;
use super::network::ApiListeners;
use super::serve::serve;
use super::systemd::{self, Activation};
use crate::api::CollectRequest;
use crate::config::{Config, Flags, FleetRole};
use crate::error::{Context, Result};
use crate::http::Tls;
use crate::messages;
use crate::model::{HostProfile, Principal, Role};
use crate::scheduler::Shutdown;
use crate::service::{Caller, Service};

const SYSTEM_CONFIG: &str = "/etc/judged/judged.toml";
const DAY: Duration = Duration::from_secs(86_400);
/// A reloaded `retention` or `keep_unused_blobs` takes effect within this time.
const MINUTE: Duration = Duration::from_secs(60);

pub fn main() -> ExitCode {
    let arguments = DaemonArguments::parse();
    let config = load(&arguments);
    if arguments.check_config {
        return match config {
            Ok(config) => {
                println!("the config is valid, with {} languages", config.languages.len());
                ExitCode::SUCCESS
            }
            Err(error) => {
                eprintln!("judged: {error}");
                ExitCode::from(2)
            }
        };
    }
    logs::to_journal_or_stderr();
    let (error, status) = match config.map(|config| run(config, arguments)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (error.to_string(), 3),
        Err(error) => (error, 2),
    };
    tracing::error!(message_id = messages::CANNOT_START, "{error}");
    ExitCode::from(status)
}

fn load(arguments: &DaemonArguments) -> Result<Config, String> {
    // If the daemon may not even check whether the file exists, it must fail instead of judging with the defaults.
    let system = || Some(PathBuf::from(SYSTEM_CONFIG)).filter(|path| path.try_exists().unwrap_or(true));
    let flags = Flags { config: arguments.flags.config.clone().or_else(system), ..arguments.flags.clone() };
    let mut config = Config::load(&flags, "").map_err(|error| error.trim_end().to_owned())?;
    config.socket = arguments.socket.clone().unwrap_or(config.socket);
    config.listen = arguments.listen.clone().or(config.listen);
    config.allow_plain_http |= arguments.allow_plain_http;
    check_config(&config).map_err(|error| error.to_string())?;
    Ok(config)
}

fn run(config: Config, arguments: DaemonArguments) -> Result<()> {
    let mut activation = Activation::take()?;
    let hangups = Signals::new([SIGHUP]).step("handle signals")?;
    let lock = StateLock::take(&config.state, None)?;
    let api = ApiListeners::open(&config, std::mem::take(&mut activation.api))?;
    let shutdown = Shutdown { has_successor: activation.socket.is_some(), ..Shutdown::default() };
    serve(config, &lock, activation, shutdown, |service, server, socket| {
        let tls = api.tls.clone();
        api.serve(server)?;
        close_moved_budgets(service);
        reload_on(hangups, arguments, service, tls);
        if service.settings().config.fleet_role() != Some(FleetRole::Worker) {
            service.shutdown().tasks.spawn(collect_garbage(service.clone()));
            as_itself(service).resume_jobs().step("resume the jobs")?;
        }
        tokio::spawn(systemd::feed_the_watchdog(service.clone()));
        let drain = service.shutdown().drain.clone();
        tokio::spawn(async move {
            drain.cancelled().await;
            systemd::tell(NotifyState::Stopping);
        });
        announce(service, socket);
        service.scheduler.start_unfollowed_runs();
        Ok(())
    })
}

fn announce(service: &Service, socket: &Path) {
    for notice in warnings::at_start(&service.engine).into_iter().chain(warnings::shared_uid(&service.engine)) {
        tracing::warn!(message_id = messages::WEAKER, "{notice}");
    }
    let (HostProfile { enforcement, isolation, .. }, slots) = (service.settings().host, service.engine.slots());
    tracing::info!(message_id = messages::READY, %enforcement, %isolation, slots, "ready on {socket:?}, with {slots} slots");
    systemd::tell(NotifyState::Ready);
}

fn reload_on(mut hangups: Signals, arguments: DaemonArguments, service: &Arc<Service>, tls: Option<Arc<Tls>>) {
    // The thread outlives the daemon's work, and must not keep its cgroups from being removed.
    let service = Arc::downgrade(service);
    std::thread::spawn(move || {
        for service in hangups.forever().map_while(|_| service.upgrade()) {
            let reloaded = load(&arguments)
                .and_then(|config| reload(&service, config, tls.as_deref()).map_err(|error| error.to_string()));
            match reloaded.inspect(|_| close_moved_budgets(&service)) {
                Ok(kept) if kept.is_empty() => tracing::info!(message_id = messages::RELOADED, "reloaded the config"),
                Ok(kept) => tracing::warn!(
                    message_id = messages::RELOADED,
                    "reloaded the config, except for what takes a restart: {}",
                    kept.join(", ")
                ),
                Err(error) => tracing::error!(message_id = messages::RELOAD_FAILED, "kept the old config: {error}"),
            }
        }
    });
}

/// Applies all of the new config, or none of it. Returns the keys whose new values need a restart.
fn reload(service: &Service, config: Config, tls: Option<&Tls>) -> Result<Vec<&'static str>> {
    let new_tls = config.tls.as_ref().map(Tls::load).transpose()?;
    let kept = service.engine.reload(config)?;
    if let Some((tls, new_tls)) = tls.zip(new_tls) {
        tls.replace(new_tls);
    }
    Ok(kept)
}

/// A failure has already been logged, and the next collection tries again.
async fn collect_garbage(service: Arc<Service>) {
    let is_due = |last: Option<Instant>, interval| last.is_none_or(|last| last.elapsed() >= interval);
    // If the database is new but the blobs are not, the operator may be about to restore the database.
    let (mut last_runs, mut last_blobs) = (None, service.has_new_store().then(Instant::now));
    loop {
        let (settings, caller) = (service.settings(), as_itself(&service));
        block_in_place(|| caller.finish_erasure()).ok();
        if settings.config.retention.is_some() && is_due(last_runs, DAY) {
            last_runs = Some(Instant::now());
            block_in_place(|| caller.collect(&CollectRequest { older_than: None, dry_run: false })).ok();
        }
        let keep_blobs = Duration::from(settings.config.keep_unused_blobs.0);
        if is_due(last_blobs, keep_blobs) {
            last_blobs = Some(Instant::now());
            block_in_place(|| caller.collect_unused_blobs()).ok();
        }
        drop((settings, caller));
        if service.shutdown().drain.run_until_cancelled(tokio::time::sleep(keep_blobs.min(MINUTE))).await.is_none() {
            return;
        }
    }
}

/// A failure is ignored. It has already been logged, and an outdated budget admits no run under this config anyway.
fn close_moved_budgets(service: &Arc<Service>) {
    as_itself(service).close_all_moved_budgets().ok();
}

fn as_itself(service: &Arc<Service>) -> Caller {
    Caller::new(service.clone(), Principal::Unix { uid: nix::unistd::geteuid().as_raw() }, Role::ALL.to_vec())
}
