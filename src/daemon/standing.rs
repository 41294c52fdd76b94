//! `judged` itself: the daemon that stays, reloads its config, and works with no client waiting.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Parser;
use sd_notify::NotifyState;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use super::claims::StateLock;
use super::systemd::{self, Activation};
use super::{Arguments, logs, serve};
use crate::api::CollectRequest;
use crate::config::{Config, Flags, FleetRole};
use crate::judge::{Judge, Stop};
use crate::ledger::Ledger;
use crate::messages;
use crate::sys::{Context, Result};

const SYSTEM_CONFIG: &str = "/etc/judged/judged.toml";
const DAY: Duration = Duration::from_secs(86_400);
/// How soon a `retention` that a reload has set takes effect.
const MINUTE: Duration = Duration::from_secs(60);

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let config = load(&arguments);
    if arguments.check_config {
        return match config {
            Ok(config) => {
                println!("the config is sound, with {} languages", config.languages.len());
                ExitCode::SUCCESS
            }
            Err(error) => {
                eprintln!("judged: {error}");
                ExitCode::from(2)
            }
        };
    }
    logs::to_journal_or_stderr();
    let (error, status) = match config.map(|config| stand(config, arguments)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (error.0, 3),
        Err(error) => (error, 2),
    };
    tracing::error!(message_id = messages::CANNOT_START, "{error}");
    ExitCode::from(status)
}

fn load(arguments: &Arguments) -> std::result::Result<Config, String> {
    // A file that it may not even look at is no reason to judge by the defaults.
    let system = || Some(PathBuf::from(SYSTEM_CONFIG)).filter(|path| path.try_exists().unwrap_or(true));
    let flags = Flags { config: arguments.flags.config.clone().or_else(system), ..arguments.flags.clone() };
    let config = Config::load(&flags, "").map_err(|error| error.trim_end().to_owned())?;
    crate::judge::check_config(&config).map_err(|error| error.0)?;
    Ok(Config { socket: arguments.socket.clone().unwrap_or(config.socket), ..config })
}

fn stand(config: Config, arguments: Arguments) -> Result<()> {
    let activation = Activation::take()?;
    let hangups = Signals::new([SIGHUP]).step("handle signals")?;
    let lock = StateLock::take(&config.state, None)?;
    let stop = Stop { has_successor: activation.socket.is_some(), ..Stop::default() };
    serve(config, &lock, (activation, stop), |judge, socket| {
        close_moved_budgets(judge);
        reload_on(hangups, arguments, judge);
        if judge.settings().config.fleet_role() != Some(FleetRole::Worker) {
            judge.work.spawn(collect_daily(judge.clone()));
        }
        tokio::spawn(systemd::feed_the_watchdog(judge.clone()));
        let drain = judge.stop.drain.clone();
        tokio::spawn(async move {
            drain.cancelled().await;
            systemd::tell(NotifyState::Stopping);
        });
        announce(judge, socket);
        judge.work_unattended();
    })
}

fn announce(judge: &Judge, socket: &Path) {
    for notice in judge.notices().into_iter().chain(judge.shared_uid()) {
        tracing::warn!(message_id = messages::WEAKER, "{notice}");
    }
    let ((enforcement, isolation), slots) = (judge.modes(), judge.slots());
    tracing::info!(message_id = messages::READY, %enforcement, %isolation, slots, "ready on {socket:?}, with {slots} slots");
    systemd::tell(NotifyState::Ready);
}

fn reload_on(mut hangups: Signals, arguments: Arguments, judge: &Arc<Judge>) {
    // The thread outlives the daemon's work, and must not keep its cgroups from being removed.
    let judge = Arc::downgrade(judge);
    std::thread::spawn(move || {
        for judge in hangups.forever().map_while(|_| judge.upgrade()) {
            let reloaded = load(&arguments).and_then(|config| judge.reload(config).map_err(|error| error.0));
            match reloaded.inspect(|_| close_moved_budgets(&judge)) {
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

async fn collect_daily(judge: Arc<Judge>) {
    let (stop, mut minutes, mut last) = (&judge.stop.drain, tokio::time::interval(MINUTE), None::<Instant>);
    while stop.run_until_cancelled(minutes.tick()).await.is_some() {
        if judge.settings().config.retention.is_some() && last.is_none_or(|last| last.elapsed() >= DAY) {
            last = Some(Instant::now());
            let ledger = own_ledger(&judge);
            // A failure has been logged, and the next collection tries again.
            tokio::task::block_in_place(|| ledger.collect(&CollectRequest { older_than: None, dry_run: false })).ok();
        }
    }
}

/// A failure has been logged, and such a budget takes no run while this config lasts.
fn close_moved_budgets(judge: &Arc<Judge>) {
    own_ledger(judge).close_all_moved_budgets().ok();
}

fn own_ledger(judge: &Arc<Judge>) -> Ledger {
    Ledger::new(judge.clone(), nix::unistd::geteuid().as_raw(), &[])
}
