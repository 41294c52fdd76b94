//! The launcher: a single-threaded process that prepares, supervises and ends executions, one at a time.
//!
//! Its stdin is the socket to the daemon, and its stdout is the file that holds a program's output.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::stat::{Mode, umask};

use super::backstop::Backstop;
use super::capture::Capture;
use super::collect::{collect, fetch};
use super::home::{Burst, SHORT};
use super::host_oom::HostOom;
use super::intercepts::Intercepts;
use super::job::{Abilities, ExecutionOutcome, Job, LauncherRequest, LauncherSetup, Purpose, Side, Stdin};
use super::supervisor::Supervisor;
use super::turns::Turns;
use super::usage::Usage;
use super::watchdog::{InheritedMemory, Watchdog};
use crate::cgroup::{self, ExecutionCgroup};
use crate::error::{Context, Result};
use crate::model::{Enforcement, FetchedFiles, Size};
use crate::rules::{attribute, failure};
use crate::sandbox::{Given, OpenSandbox, Sandbox};
use crate::sys::frame;
use crate::sys::launch::Init;

/// How long an idle launcher keeps its zygotes.
const ZYGOTES_IDLE: Duration = Duration::from_secs(10);
/// How long an idle launcher keeps a sandbox for the next case of the same run.
const KEPT_IDLE: Duration = Duration::from_millis(100);
/// How long it keeps a sandbox that it has made ahead of time.
const AHEAD_IDLE: Duration = Duration::from_secs(2);

struct Launcher {
    daemon: File,
    output: Rc<File>,
    setup: LauncherSetup,
    sandbox: Sandbox,
    host_oom: HostOom,
    inherited: InheritedMemory,
    cores: u32,
    schedstat: Option<File>,
    burst: Burst,
}

/// An execution whose program waits to make its exec.
struct PreparedExecution {
    group: Option<ExecutionCgroup>,
    sandbox: OpenSandbox,
    input_size: Size,
    capture: Capture,
    turns: Option<Turns>,
    init: Init,
    /// Set once the program has ended, if its init waits for another.
    init_waits: bool,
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
    let prepared = Sandbox::prepare(setup.sandbox.clone(), setup.cgroups.is_some());
    let abilities = |sandbox: &Sandbox| Abilities { intercepts: sandbox.listener.is_some(), forks: sandbox.can_fork };
    frame::send(&daemon, &prepared.as_ref().map(abilities)).step("report to the daemon")?;
    let Ok(sandbox) = prepared else {
        return Ok(());
    };

    let cores = rustix::thread::sched_getaffinity(None).step("count the CPUs")?.count();
    let cores = if setup.sandbox.is_pinned { 1 } else { cores };
    let schedstat = File::open("/proc/self/schedstat").ok();
    let mut launcher = Launcher {
        daemon,
        output: output.into(),
        setup,
        sandbox,
        host_oom: HostOom::new(),
        inherited: InheritedMemory::default(),
        cores,
        schedstat,
        burst: Burst::default(),
    };
    let mut layout = Arc::default();
    while let Some(request) = launcher.next_request()? {
        match request {
            LauncherRequest::Prepare(name, mut job, new_layout, home) => {
                layout = new_layout.unwrap_or(layout);
                job.to_mut().command.layout = layout.clone();
                launcher.execute(&name, &job, home)?;
            }
            LauncherRequest::ClearOutput => launcher.output.set_len(0).step("clear the output")?,
            _ => {}
        }
    }
    Ok(())
}

impl Launcher {
    fn next_request(&mut self) -> Result<Option<LauncherRequest<'static>>> {
        self.leave_home_if_idle(None)?;
        if self.sandbox.is_kept() && self.is_idle_for(KEPT_IDLE) {
            self.replace_sandbox()?;
        }
        if self.sandbox.is_waiting() && self.is_idle_for(AHEAD_IDLE) {
            self.sandbox.discard()?;
        }
        if self.sandbox.has_zygotes() && self.is_idle_for(ZYGOTES_IDLE) {
            self.sandbox.end_zygotes();
        }
        self.receive_request()
    }

    fn leave_home_if_idle(&self, started: Option<&Init>) -> Result<()> {
        let spawner = &self.sandbox.spawner;
        if spawner.keeps_to_one_cpu() && self.is_idle_for(SHORT) { spawner.allow_all_cpus(started) } else { Ok(()) }
    }

    fn is_idle_for(&self, time: Duration) -> bool {
        ppoll(&mut [PollFd::new(self.daemon.as_fd(), PollFlags::POLLIN)], Some(time.into()), None) == Ok(0)
    }

    fn replace_sandbox(&mut self) -> Result<()> {
        self.sandbox.discard()?;
        if self.is_idle_for(Duration::ZERO) {
            // After a failure the next execution makes its own sandbox, and reports the cause.
            self.sandbox.make_ahead().ok();
        }
        Ok(())
    }

    fn receive_request(&self) -> Result<Option<LauncherRequest<'static>>> {
        frame::receive(&self.daemon).step("read the daemon's socket")
    }

    fn execute(&mut self, name: &str, job: &Job, home: Option<usize>) -> Result<()> {
        let received = Instant::now();
        if let Some(cpu) = home.filter(|_| self.sandbox.spawner.keeps_to_one_cpu()) {
            self.sandbox.spawner.keep_to_cpu(cpu);
        }
        let in_memory = matches!(job.stdin, Some(Stdin::Memory(_))).then(|| frame::receive_descriptors(&self.daemon));
        let in_memory = in_memory.transpose().step("take the input")?;
        // The program gets the file opened anew, for reading only.
        let stdin = match (&job.stdin, &in_memory) {
            (_, Some([file])) => format!("/proc/self/fd/{}", file.as_raw_fd()).into(),
            (Some(Stdin::File(path)), _) => path.clone(),
            _ => PathBuf::from("/dev/null"),
        };
        let link = job.side.map(|_| frame::receive_descriptors(&self.daemon)).transpose();
        let cgroup = self.setup.cgroups.as_ref().map(|tree| tree.join(name));
        let mut prepared = self.prepare(name, job, &stdin, link.step("take a dialogue's pipes")?, cgroup.as_deref());
        drop(in_memory);
        self.leave_home_if_idle(prepared.as_ref().ok().map(|it| &it.init))?;
        let outcome = match (self.receive_request()?, &mut prepared) {
            (Some(LauncherRequest::Go(cpu)), Ok(prepared)) => self.supervise(job, prepared, cpu),
            (Some(LauncherRequest::Go(_)), Err(error)) => Err(error.clone()),
            _ => Ok(ExecutionOutcome::never_started()),
        };
        if outcome.is_err() {
            self.sandbox.end_zygotes();
            self.sandbox.discard()?;
        }
        let outcome = outcome.unwrap_or_else(ExecutionOutcome::setup_failed);
        // If the daemon has gone, the next read shows that.
        frame::send(&self.daemon, &(name, &outcome)).ok();

        let is_in_burst = self.burst.goes_on_after(received.elapsed());
        // The daemon is often woken on this CPU, and the verdict must not wait for the cleanup.
        rustix::thread::sched_yield();
        match home.filter(|_| is_in_burst) {
            Some(cpu) => self.sandbox.spawner.keep_to_cpu(cpu),
            None => self.sandbox.spawner.allow_all_cpus(None)?,
        }
        if outcome.evidence.never_started() {
            // The program's process may still be moving into the cgroup.
            self.sandbox.discard()?;
        }
        if let Ok(prepared) = prepared {
            self.sandbox.close(prepared.sandbox, prepared.init_waits && outcome.evidence.setup_error.is_none());
        }
        if let Some(Err(error)) = cgroup.as_deref().map(cgroup::destroy) {
            eprintln!("judged: a cgroup is left until the daemon stops: {error}");
        }
        // This comes last, because the kernel is slow to destroy init's namespaces.
        if self.sandbox.is_kept() { Ok(()) } else { self.replace_sandbox() }
    }

    fn prepare(
        &mut self,
        name: &str,
        job: &Job,
        stdin: &Path,
        link: Option<[OwnedFd; 3]>,
        cgroup: Option<&Path>,
    ) -> Result<PreparedExecution> {
        let (limits, enforcement) = (&job.command.limits, self.setup.sandbox.enforcement);
        let group = cgroup.map(|path| ExecutionCgroup::create(path, enforcement, limits)).transpose()?;
        let mut sandbox = self.sandbox.open(name, &job.command)?;
        let (stdin, mut input_size) = open_input(stdin)?;
        for (name, given) in &job.command.files {
            sandbox.scratch.give(name, given)?;
            if let Given::ReadOnly(path) | Given::OnDisk(Some(path)) = given {
                input_size.0 += open_input(path)?.1.0;
            }
        }
        let (capture, [stdout, stderr]) = Capture::new(job.purpose.clone(), limits.output, self.output.clone())?;
        let (stdio, turns) = match job.side.zip(link) {
            Some((side @ (Side::Manager | Side::Copy { uses_stdio: false, .. }), [.., clock])) => {
                ([stdin.into(), stdout, stderr], Some(Turns::new(side, clock.into(), None)))
            }
            Some((side, [stdin, stdout, clock])) => {
                let turns = Turns::new(side, clock.into(), Some(stdin.try_clone().step("share a pipe")?));
                ([stdin, stdout, stderr], Some(turns))
            }
            None if job.prints_to_stderr => ([stdin.into(), stderr.try_clone().step("share a pipe")?, stderr], None),
            None if job.merges_stderr => ([stdin.into(), stdout.try_clone().step("share a pipe")?, stdout], None),
            None => ([stdin.into(), stdout, stderr], None),
        };
        let init = self.sandbox.start(&mut sandbox, &job.command, stdio, group.as_ref().map(ExecutionCgroup::as_fd))?;
        Ok(PreparedExecution { group, sandbox, input_size, capture, turns, init, init_waits: false })
    }

    fn supervise(
        &mut self,
        job: &Job,
        prepared: &mut PreparedExecution,
        cpu: Option<usize>,
    ) -> Result<ExecutionOutcome> {
        let PreparedExecution {
            group,
            sandbox: OpenSandbox { scratch, .. },
            input_size,
            capture,
            turns,
            init,
            init_waits,
        } = prepared;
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
            .then(|| {
                Watchdog::new(limits, scratch, &self.output, &self.sandbox, &self.inherited, *input_size, code_size)
            })
            .transpose()?;
        let (turns, cores) = (turns.take(), self.cores.min(limits.pids));
        let backstop = Backstop::new(limits, cores);
        let Sandbox { listener, has_used_ipc, spawner, .. } = &self.sandbox;
        let intercepts = listener.as_ref().map(|listener| Intercepts { listener, scratch, has_used_ipc });
        let (max_extension, daemon) = (job.max_extension(), &self.daemon);
        let supervisor = Supervisor {
            limits,
            max_extension,
            cores,
            daemon,
            spawner,
            init,
            usage,
            backstop,
            watchdog,
            intercepts,
            turns,
        };
        let mut evidence;
        (evidence, *init_waits) = supervisor.run(capture)?;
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
        Ok(ExecutionOutcome { evidence, stderr, fetched })
    }

    /// Replaces the captured stdout with the content of `file`, and returns the number of bytes copied.
    fn take_output(&self, file: Option<File>, limit: Size) -> io::Result<Size> {
        let mut output = &*self.output;
        output.set_len(0).and_then(|()| output.rewind())?;
        file.map_or(Ok(0), |file| io::copy(&mut file.take(limit.0 + 1), &mut output)).map(Size)
    }
}

fn open_input(path: &Path) -> Result<(File, Size)> {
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
