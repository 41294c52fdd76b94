//! Starts and stops the private daemon of `--local`.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::terminal::notice;
use crate::api::{Code, Fault};
use crate::config::{EnforcementChoice, Flags};
use crate::daemon::{PRIVATE_ROLE, Startup};
use crate::sys::frame;

pub struct PrivateDaemon(Child);

impl PrivateDaemon {
    /// Returns its socket with it.
    pub fn start(flags: &Flags) -> Result<(Self, PathBuf), Fault> {
        let this = env::current_exe()
            .map_err(|error| Code::NoDaemon.fault(format!("cannot find this program's own file: {error}")))?;
        let arguments = arguments(flags)?;
        if flags.enforcement != Some(EnforcementChoice::Watchdog) && systemd_can_delegate() {
            let mut scope = Command::new("systemd-run");
            scope.args((!nix::unistd::geteuid().is_root()).then_some("--user"));
            scope.args(["--scope", "--quiet", "--collect", "--no-ask-password", "--property=Delegate=yes", "--"]);
            // With no session manager to ask it fails, and the daemon's own notice then says what is missing.
            if let Some(started) = Self::spawn(scope.arg(&this).args(&arguments).stderr(Stdio::null())) {
                return started;
            }
        }
        Self::spawn(Command::new(this).args(arguments))
            .unwrap_or_else(|| Err(Code::NoDaemon.fault("the private daemon died as it started")))
    }

    /// `None` if the daemon never got to say how its start went.
    fn spawn(command: &mut Command) -> Option<Result<(Self, PathBuf), Fault>> {
        // Ctrl-C is for judgectl. The daemon sees its stdin close, and cleans up.
        let mut daemon = Self(command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?);
        let mut messages = daemon.0.stdout.take()?;
        loop {
            match frame::receive(&mut messages).ok()?? {
                Startup::Notice(text) => notice(&text),
                Startup::Ready(socket) => return Some(Ok((daemon, socket))),
                Startup::Failed(fault) => return Some(Err(fault)),
            }
        }
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        // This closes its stdin first.
        self.0.wait().ok();
    }
}

fn systemd_can_delegate() -> bool {
    Path::new("/run/systemd/system").is_dir() && Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

fn arguments(flags: &Flags) -> Result<Vec<OsString>, Fault> {
    let Flags { config, state, slots, enforcement, isolation } = flags;
    let state = state
        .clone()
        .or_else(|| super::cache::own_folder("XDG_STATE_HOME", ".local/state"))
        .ok_or_else(|| Code::BadInput.fault("there is no home folder for the state: pass --state"))?;
    let given: [(&str, Option<OsString>); 5] = [
        ("--config=", config.clone().map(Into::into)),
        ("--state=", Some(state.into())),
        ("--slots=", slots.map(|slots| slots.to_string().into())),
        ("--enforcement=", enforcement.map(|choice| choice.to_string().into())),
        ("--isolation=", isolation.map(|choice| choice.to_string().into())),
    ];
    let flags =
        given.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?].into_iter().collect::<OsString>()));
    Ok([PRIVATE_ROLE.into()].into_iter().chain(flags).collect())
}
