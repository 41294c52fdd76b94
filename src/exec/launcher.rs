//! The launcher: a single-threaded process that prepares, supervises and ends executions, one at a time.
//!
//! Its stdin is the socket to the daemon, and its stdout is the file that holds a program's output.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::{Mode, umask};

use super::backstop::Backstop;
use super::capture::Capture;
use super::collect::{collect, fetch};
use super::host_oom::HostOom;
use super::intercepts::Intercepts;
use super::job::{Job, LauncherSetup, Outcome, Purpose, Request, Side};
use super::supervisor::Supervisor;
use super::turns::Turns;
use super::usage::Usage;
use super::watchdog::Watchdog;
use crate::cgroup::{self, ExecutionCgroup};
use crate::error::{Context, Result};
use crate::model::{Enforcement, FetchedFiles, Size};
use crate::rules::{attribute, failure};
use crate::sandbox::{Given, Sandbox, Scratch};
use crate::sys::frame;
use crate::sys::launch::Init;

/// How long an idle launcher keeps its zygotes.
const ZYGOTES_IDLE_MILLIS: u16 = 10_000;

struct Launcher {
    daemon: File,
    output: Rc<File>,
    setup: LauncherSetup,
    sandbox: Sandbox,
    host_oom: HostOom,
    cores: u32,
    schedstat: Option<File>,
}

/// An execution whose program waits to make its exec.
struct PreparedExecution {
    group: Option<ExecutionCgroup>,
    scratch: Scratch,
    input_size: Size,
    capture: Capture,
    turns: Option<Turns>,
    init: Init,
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
    let output = File::from(io::stdout().as_fd().try_clone_to_owned().step("take the output's file")?);
    let Some(setup) = frame::receive::<LauncherSetup>(&daemon).step("read the set-up")? else {
        return Ok(());
    };
    umask(Mode::from_bits_truncate(0o022));
    nix::sys::prctl::set_name(c"judged-launcher").step("name the launcher")?;
    let prepared = Sandbox::prepare(setup.sandbox.clone());
    frame::send(&daemon, &prepared.as_ref().map(|sandbox| sandbox.listener.is_some())).step("report to the daemon")?;
    let Ok(sandbox) = prepared else {
        return Ok(());
    };

    let cores = rustix::thread::sched_getaffinity(None).step("count the CPUs")?.count();
    let cores = if setup.sandbox.is_pinned { 1 } else { cores };
    let schedstat = File::open("/proc/self/schedstat").ok();
    let mut launcher =
        Launcher { daemon, output: output.into(), setup, sandbox, host_oom: HostOom::new(), cores, schedstat };
    while let Some(request) = launcher.next_request()? {
        if let Request::Prepare(name, job) = request {
            launcher.execute(&name, &job)?;
        }
    }
    Ok(())
}

impl Launcher {
    fn next_request(&mut self) -> Result<Option<Request<'static>>> {
        let mut daemon = [PollFd::new(self.daemon.as_fd(), PollFlags::POLLIN)];
        if self.sandbox.has_zygotes() && poll(&mut daemon, ZYGOTES_IDLE_MILLIS) == Ok(0) {
            self.sandbox.end_zygotes();
        }
        self.receive_request()
    }

    fn receive_request(&self) -> Result<Option<Request<'static>>> {
        frame::receive(&self.daemon).step("read the daemon's socket")
    }

    fn execute(&mut self, name: &str, job: &Job) -> Result<()> {
        let link = job.side.map(|_| frame::receive_descriptors(&self.daemon)).transpose();
        let cgroup = self.setup.cgroups.as_ref().map(|tree| tree.join(name));
        let mut prepared = self.prepare(name, job, link.step("take a dialogue's pipes")?, cgroup.as_deref());
        let outcome = match (self.receive_request()?, &mut prepared) {
            (Some(Request::Go(cpu)), Ok(prepared)) => self.supervise(job, prepared, cpu),
            (Some(Request::Go(_)), Err(error)) => Err(error.clone()),
            _ => Ok(Outcome::never_started()),
        };
        if outcome.is_err() {
            self.sandbox.end_zygotes();
            self.sandbox.reap();
        }
        let outcome = outcome.unwrap_or_else(Outcome::setup_failed);
        // If the daemon has gone, the next read shows that.
        frame::send(&self.daemon, &(name, &outcome)).ok();

        // Let the daemon go first if it was woken on this CPU, so that the verdict does not wait for the cleanup.
        rustix::thread::sched_yield();
        if outcome.evidence.never_started() {
            // The program's process may still be moving into the cgroup.
            self.sandbox.reap();
        }
        drop(prepared);
        if let Some(Err(error)) = cgroup.as_deref().map(cgroup::destroy) {
            eprintln!("judged: a cgroup is left until the daemon stops: {error}");
        }
        self.sandbox.forget_last_program()?;
        // This comes last, because the kernel is slow to destroy init's namespaces.
        self.sandbox.reap();
        Ok(())
    }

    fn prepare(
        &mut self,
        name: &str,
        job: &Job,
        link: Option<[OwnedFd; 3]>,
        cgroup: Option<&Path>,
    ) -> Result<PreparedExecution> {
        let (limits, enforcement) = (&job.command.limits, self.setup.sandbox.enforcement);
        let group = cgroup.map(|path| ExecutionCgroup::create(path, enforcement, limits)).transpose()?;
        let mut scratch = self.sandbox.scratch(name, limits)?;
        let (stdin, mut input_size) = open_input(job.stdin.as_deref())?;
        for (name, given) in &job.command.files {
            scratch.give(name, given)?;
            if let Given::ReadOnly(path) | Given::OnDisk(Some(path)) = given {
                input_size.0 += open_input(Some(path))?.1.0;
            }
        }
        let (capture, [stdout, stderr]) = Capture::new(job.purpose.clone(), limits.output, self.output.clone())?;
        let (stdio, turns) = match job.side.zip(link) {
            Some((side @ (Side::Manager | Side::Copy { uses_stdio: false, .. }), [.., clock])) => {
                ([stdin.into(), stdout, stderr], Some(Turns::new(side, clock.into())))
            }
            Some((side, [stdin, stdout, clock])) => ([stdin, stdout, stderr], Some(Turns::new(side, clock.into()))),
            None if job.prints_to_stderr => ([stdin.into(), stderr.try_clone().step("share a pipe")?, stderr], None),
            None if job.merges_stderr => ([stdin.into(), stdout.try_clone().step("share a pipe")?, stdout], None),
            None => ([stdin.into(), stdout, stderr], None),
        };
        let init = self.sandbox.start(&job.command, &scratch, stdio, group.as_ref().map(ExecutionCgroup::as_fd))?;
        Ok(PreparedExecution { group, scratch, input_size, capture, turns, init })
    }

    fn supervise(&mut self, job: &Job, prepared: &mut PreparedExecution, cpu: Option<usize>) -> Result<Outcome> {
        let PreparedExecution { group, scratch, input_size, capture, turns, init } = prepared;
        let (limits, enforcement) = (&job.command.limits, self.setup.sandbox.enforcement);
        let usage = Usage::new(init, group.as_ref(), self.schedstat.as_ref());
        init.go(cpu);
        if enforcement == Enforcement::Watchdog {
            self.host_oom.reset();
        }
        let code_size = match job.purpose {
            Purpose::Run { code_size, .. } => Some(code_size),
            Purpose::Compile => None,
        };
        let watchdog = (enforcement == Enforcement::Watchdog)
            .then(|| Watchdog::new(limits, scratch, &self.output, &self.sandbox, *input_size, code_size))
            .transpose()?;
        let (turns, cores) = (turns.take(), self.cores.min(limits.pids));
        let backstop = Backstop::new(limits, cores);
        let intercepts = self.sandbox.listener.as_ref().map(|listener| Intercepts { listener, scratch });
        let (max_extension, daemon) = (job.max_extension(), &self.daemon);
        let supervisor =
            Supervisor { limits, max_extension, cores, daemon, init, usage, backstop, watchdog, intercepts, turns };
        let mut evidence = supervisor.run(capture)?;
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
        if let Some(collection) = &job.collect
            && (code_size.is_some() || failure(attribute(&evidence, limits), &evidence).is_none())
        {
            collect(scratch.open_work_folder()?, collection)?;
        }
        let fetched = match job.fetch.is_empty() {
            true => FetchedFiles::new(),
            false => fetch(&scratch.open_work_folder()?, &job.fetch)?,
        };
        Ok(Outcome { evidence, stderr, fetched })
    }

    /// Replaces the captured stdout with the content of `file`, and returns the number of bytes copied.
    fn take_output(&self, file: Option<File>, limit: Size) -> io::Result<Size> {
        let mut output = &*self.output;
        output.set_len(0).and_then(|()| output.rewind())?;
        file.map_or(Ok(0), |file| io::copy(&mut file.take(limit.0 + 1), &mut output)).map(Size)
    }
}

fn open_input(path: Option<&Path>) -> Result<(File, Size)> {
    let path = path.unwrap_or(Path::new("/dev/null"));
    let file = File::open(path).on("open the input", path)?;
    let size = file.metadata().on("inspect the input", path)?.len();
    // The page cache is charged to the process that first reads a page, and that must not be the program. The kernel
    // reads ahead one window per call, and a window can be as small as this step.
    for offset in (0..size).step_by(128 << 10) {
        posix_fadvise(&file, offset.cast_signed(), 128 << 10, PosixFadviseAdvice::POSIX_FADV_WILLNEED)
            .on("read ahead in", path)?;
    }
    Ok((file, Size(size)))
}
