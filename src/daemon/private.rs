//! The private daemon of `judgectl --local`. It reports its start on stdout, and stops when its stdin is closed. It
//! starts only the runs that its client follows, and leaves the rest of the queue to `judged`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tracing::Level;

use super::arguments::DaemonArguments;
use super::claims::StateLock;
use super::doctor::warnings;
use super::logs;
use super::serve::serve;
use crate::api::{Code, Fault};
use crate::config::Config;
use crate::scheduler::Shutdown;
use crate::service::Service;
use crate::sys::frame;

/// The argument that makes either binary a private daemon. `judged`'s own flags follow.
pub const PRIVATE_ROLE: &str = "--role=private";

/// What a private daemon reports as it starts: any number of `Notice`s, and then either `Ready` or `Failed`.
#[derive(Serialize, Deserialize)]
pub enum Startup {
    Notice(String),
    /// This holds the socket's path.
    Ready(PathBuf),
    Failed(Fault),
}

pub fn main() -> ExitCode {
    // After the skip, clap takes the role argument for the program's name.
    let flags = DaemonArguments::parse_from(std::env::args_os().skip(1)).flags;
    logs::to_stderr(Level::ERROR);
    let shutdown = Shutdown::default();
    let on_orphaned = shutdown.clone();
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        on_orphaned.cancel.cancel();
        on_orphaned.drain.cancel();
    });

    let served = Config::load(&flags, "enforcement = 'auto'")
        .map_err(|error| Code::BadInput.fault(error.trim_end()))
        .and_then(|mut config| {
            if config.fleet.is_some() {
                return Err(Code::BadInput.fault("a private daemon judges alone, but its config has a [fleet] section"));
            }
            let waiting = || {
                tell(&Startup::Notice(format!(
                    "waiting for another judgectl --local to finish with {}",
                    config.state.display()
                )))
            };
            let lock = StateLock::take(&config.state, Some(&waiting)).map_err(|error| Code::NoDaemon.fault(error))?;
            config.socket = lock.folder().join("local.sock");
            serve(config, &lock, Default::default(), shutdown, |service, _, socket| {
                announce(service, socket);
                Ok(())
            })
            .map_err(|error| Code::NoDaemon.fault(error))
        });
    served.map_or_else(
        |fault| {
            tell(&Startup::Failed(fault));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn announce(service: &Service, socket: &Path) {
    warnings::at_start(&service.engine).into_iter().for_each(|notice| tell(&Startup::Notice(notice)));
    tell(&Startup::Ready(socket.to_owned()));
}

/// A failure is ignored: if `judgectl` has gone, stdin is closed too, and that stops the daemon.
fn tell(message: &Startup) {
    frame::send(io::stdout(), message).and_then(|()| io::Write::flush(&mut io::stdout())).ok();
}
