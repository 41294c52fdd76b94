//! Starts and stops the private daemon of `--local`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use super::flags::GlobalFlags;
use super::status::{CommandResult, Status};
use super::terminal::{Stream, notice};
use crate::api::{Code, Fault};
use crate::config::{EnforcementChoice, Flags};
use crate::daemon::{PRIVATE_ROLE, Startup};
use crate::sys::frame;

pub struct PrivateDaemon(Child);

impl PrivateDaemon {
    /// Starts the daemon, and returns it with the path of its socket.
    pub fn start(flags: &Flags) -> Result<(Self, PathBuf), Fault> {
        let this = env::current_exe()
            .map_err(|error| Code::NoDaemon.fault(format!("cannot find this program's own file: {error}")))?;
        let arguments = arguments(flags)?;
        if flags.enforcement != Some(EnforcementChoice::Watchdog) && systemd_can_delegate() {
            let mut scope = Command::new("systemd-run");
            scope.args((!nix::unistd::geteuid().is_root()).then_some("--user"));
            scope.args(["--scope", "--quiet", "--collect", "--no-ask-password", "--property=Delegate=yes", "--"]);
            // This fails if there is no session manager. The daemon is then started directly, and its own notice says
            // what is missing.
            if let Some(started) = Self::spawn(scope.arg(&this).args(&arguments).stderr(Stdio::null())) {
                return started;
            }
        }
        Self::spawn(Command::new(this).args(arguments))
            .unwrap_or_else(|| Err(Code::NoDaemon.fault("the private daemon died as it started")))
    }

    /// Returns `None` if the process ended before the daemon reported whether it had started.
    fn spawn(command: &mut Command) -> Option<Result<(Self, PathBuf), Fault>> {
        // The daemon gets its own process group, so that Ctrl-C reaches only judgectl. The daemon then sees its stdin
        // close, and cleans up.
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
        // `wait` first closes the daemon's stdin, which tells the daemon to stop.
        self.0.wait().ok();
    }
}

/// `judgectl --local serve`, with which a program in another language gets a private daemon.
pub fn serve(global: &GlobalFlags) -> CommandResult {
    if !global.local {
        return Err(Code::BadInput.fault("serve starts a private daemon, so it needs --local"));
    }
    let (_daemon, socket) = PrivateDaemon::start(&global.daemon)?;
    match global.json {
        true => Stream::Out.print(&format!("{}\n", serde_json::json!({"socket": socket.to_string_lossy()}))),
        false => Stream::Out.print(&format!("{}\n", socket.display())),
    }
    io::stdin().read_line(&mut String::new()).ok();
    Ok(Status::Passed)
}

fn systemd_can_delegate() -> bool {
    Path::new("/run/systemd/system").is_dir() && Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

fn arguments(flags: &Flags) -> Result<Vec<OsString>, Fault> {
    let Flags { config, state, slots, enforcement, isolation } = flags;
    let state = state
        .clone()
        .or_else(|| crate::client::cache::own_folder("XDG_STATE_HOME", ".local/state"))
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
