//! The launcher: a single-threaded process per slot that sets up, supervises and ends executions.
//!
//! Its stdin is the socket to the daemon, and its stdout is the slot's output.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::ExitCode;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;

use super::capture::Capture;
use super::collect::collect;
use super::supervisor::Supervisor;
use super::turns::Turns;
use super::usage::Usage;
use super::watchdog::{HostOom, Watchdog};
use super::{Job, Outcome, Purpose, Request, SlotSetup};
use crate::cgroup::{self, Group};
use crate::model::{Enforcement, Size};
use crate::rules::{attribute, failure};
use crate::sandbox::{self, Given, Sandbox};
use crate::sys::{Context, Result, frame};

struct Launcher {
    daemon: File,
    output: File,
    setup: SlotSetup,
    sandbox: Sandbox,
    host_oom: HostOom,
    cores: u32,
    /// The last execution's init, until it is reaped.
    init: Option<Pid>,
}

pub fn main() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("judged: a launcher stopped: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<()> {
    let daemon = File::from(io::stdin().as_fd().try_clone_to_owned().step("take the daemon's socket")?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned().step("take the slot's output")?);
    let Some(setup) = frame::receive::<SlotSetup>(&daemon).step("read the set-up")? else {
        return Ok(());
    };
    umask(Mode::from_bits_truncate(0o022));
    nix::sys::prctl::set_name(c"judged-launcher").step("name the launcher")?;
    let prepared = Sandbox::prepare(setup.sandbox.clone());
    frame::send(&daemon, &prepared.as_ref().map(drop)).step("report to the daemon")?;
    let Ok(sandbox) = prepared else {
        return Ok(());
    };

    let cores = rustix::thread::sched_getaffinity(None).step("count the CPUs")?.count();
    let cores = if setup.sandbox.cpu.is_some() { 1 } else { cores };
    let mut launcher = Launcher { daemon, output, setup, sandbox, host_oom: HostOom::new(), cores, init: None };
    while let Some(request) = frame::receive(&launcher.daemon).step("read a job")? {
        if let Request::Execute(name, job) = request {
            let line = job.side.map(|_| frame::receive_descriptors(&launcher.daemon)).transpose();
            let outcome = launcher.execute(&name, &job, line.step("take a dialogue's pipes")?);
            // If the daemon has gone, the next read ends the loop.
            frame::send(&launcher.daemon, &outcome).ok();
            // Init takes its namespaces down as it exits, which the verdict need not wait for.
            launcher.reap();
            launcher.sandbox.forget_last_program()?;
        }
    }
    Ok(())
}

impl Launcher {
    fn execute(&mut self, name: &str, job: &Job, line: Option<[OwnedFd; 3]>) -> Outcome {
        let cgroup = self.setup.cgroups.as_ref().map(|tree| tree.join(name));
        let outcome = self.supervise(name, job, line, cgroup.as_deref());
        if outcome.is_err() {
            self.init.map(|init| kill(init, Signal::SIGKILL));
            self.reap();
        }
        let removed = cgroup.as_deref().map_or(Ok(()), cgroup::destroy);
        outcome.and_then(|outcome| removed.map(|()| outcome)).unwrap_or_else(Outcome::setup_failed)
    }

    fn supervise(
        &mut self,
        name: &str,
        job: &Job,
        line: Option<[OwnedFd; 3]>,
        cgroup: Option<&Path>,
    ) -> Result<Outcome> {
        let (limits, enforcement) = (&job.command.limits, self.setup.sandbox.enforcement);
        let group = cgroup.map(|path| Group::create(path, enforcement, limits)).transpose()?;
        let mut scratch = self.sandbox.scratch(name, limits)?;
        let (stdin, mut input_size) = open_input(job.stdin.as_deref())?;
        for (name, given) in &job.command.files {
            scratch.give(name, given)?;
            if let Given::ReadOnly(path) | Given::OnDisk(Some(path)) = given {
                input_size.0 += open_input(Some(path))?.1.0;
            }
        }
        let (mut capture, [stdout, stderr]) = Capture::new(&job.purpose, limits.output, &self.output)?;
        let (stdio, turns) = match job.side.zip(line) {
            Some((side, [stdin, stdout, clock])) => ([stdin, stdout, stderr], Some(Turns::new(side, clock.into()))),
            None => ([stdin.into(), stdout, stderr], None),
        };
        let (init, socket) = self.sandbox.start(&job.command, &scratch, stdio, group.as_ref().map(Group::as_fd))?;
        self.init = Some(init);

        let code_size = match job.purpose {
            Purpose::Run { code_size, .. } => Some(code_size),
            Purpose::Compile => None,
        };
        let watchdog = (enforcement == Enforcement::Watchdog)
            .then(|| Watchdog::new(limits, &scratch, &self.output, self.sandbox.has_own_uid(), (input_size, code_size)))
            .transpose()?;
        let usage = Usage::new(init, group.as_ref());
        let supervisor =
            Supervisor { limits, cores: self.cores, daemon: &self.daemon, init: &socket, usage, watchdog, turns };
        let mut evidence = supervisor.run(&mut capture)?;
        let stderr = capture.finish(&mut evidence)?;
        if let Some(group) = &group {
            group.finish(&mut evidence)?;
        }
        if enforcement == Enforcement::Watchdog && evidence.ended_badly() && evidence.killed_for.is_none() {
            evidence.host_oom_kill = self.host_oom.new_kills();
        }
        if let Some(name) = &job.output_file {
            let written =
                self.take_output(scratch.open_on_disk(name), limits.output).on("read the output file", name)?;
            evidence.stdout = evidence.stdout.max(written);
        }
        if let Some(into) = &job.collect_into
            && (code_size.is_some() || failure(attribute(&evidence, limits), &evidence).is_none())
        {
            collect(scratch.open_work_folder()?, into, limits.memory)?;
        }
        Ok(Outcome { evidence, stderr })
    }

    /// Puts a file in stdout's place.
    fn take_output(&self, file: Option<File>, limit: Size) -> io::Result<Size> {
        let mut output = &self.output;
        output.set_len(0).and_then(|()| output.rewind())?;
        file.map_or(Ok(0), |file| io::copy(&mut file.take(limit.0 + 1), &mut output)).map(Size)
    }

    fn reap(&mut self) {
        self.init.take().map(|init| nix::sys::wait::waitpid(init, None));
        sandbox::kill_children();
    }
}

fn open_input(path: Option<&Path>) -> Result<(File, Size)> {
    let path = path.unwrap_or(Path::new("/dev/null"));
    let file = File::open(path).on("open the input", path)?;
    let size = file.metadata().on("inspect the input", path)?.len();
    // Page cache is charged to whoever reads it in first, and that must not be the program.
    // The kernel reads ahead one window per call, which can be as small as this.
    for offset in (0..size).step_by(128 << 10) {
        posix_fadvise(&file, offset.cast_signed(), 128 << 10, PosixFadviseAdvice::POSIX_FADV_WILLNEED)
            .on("read ahead in", path)?;
    }
    Ok((file, Size(size)))
}
