//! The private daemon of `judgectl --local`. It reports its start on stdout, and ends with its stdin.
//! It starts only the runs that its client follows, and leaves the rest of the queue to `judged`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tracing::Level;

use super::claims::StateLock;
use super::{Arguments, logs, serve};
use crate::api::{Code, Fault};
use crate::config::Config;
use crate::judge::{Judge, Stop};
use crate::sys::{self, frame};

/// The argument that makes either binary a private daemon. `judged`'s own flags follow.
pub const PRIVATE_ROLE: &str = "--role=private";

/// Any number of `Notice`s, then one of the others.
#[derive(Serialize, Deserialize)]
pub enum Startup {
    Notice(String),
    /// With the socket's path.
    Ready(PathBuf),
    Failed(Fault),
}

pub fn main() -> ExitCode {
    // The role stands where the program's name would.
    let flags = Arguments::parse_from(std::env::args_os().skip(1)).flags;
    logs::to_stderr(Level::ERROR);
    let stop = Stop::default();
    let on_orphaned = stop.clone();
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        on_orphaned.cancel.cancel();
        on_orphaned.drain.cancel();
    });

    let served = Config::load(&flags, "enforcement = 'auto'")
        .map_err(|error| Code::BadInput.fault(error.trim_end()))
        .and_then(|mut config| {
            if config.fleet.is_some() {
                return Err(Code::BadInput.fault("--local judges alone, and its config has a [fleet] section"));
            }
            let waiting = || {
                tell(&Startup::Notice(format!(
                    "waiting for another judgectl --local to finish with {}",
                    config.state.display()
                )))
            };
            let lock = StateLock::take(&config.state, Some(&waiting)).map_err(|error| Code::NoDaemon.fault(error))?;
            config.socket = lock.folder().join("local.sock");
            serve(config, &lock, (Default::default(), stop), |judge, socket| announce(judge, socket))
                .map_err(|error: sys::Error| Code::NoDaemon.fault(error))
        });
    served.map_or_else(
        |fault| {
            tell(&Startup::Failed(fault));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn announce(judge: &Judge, socket: &Path) {
    judge.notices().into_iter().for_each(|notice| tell(&Startup::Notice(notice)));
    tell(&Startup::Ready(socket.to_owned()));
}

/// If `judgectl` has gone, so has stdin, and that stops the daemon.
fn tell(message: &Startup) {
    frame::send(io::stdout(), message).and_then(|()| io::Write::flush(&mut io::stdout())).ok();
}
