//! The last steps before a program's first instruction, in order, in its own process.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::sys::resource::{RLIM_INFINITY, Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::unistd::{chdir, dup2_stderr, dup2_stdin, dup2_stdout, execve, setsid};
use rustix::fs::{Mode, OFlags, openat};
use rustix::thread::{CpuSet, sched_setaffinity};
use serde::{Deserialize, Serialize};

use super::Launch;
use crate::model::{Enforcement, Size};
use crate::sys::{self, Context, Result, frame, monotonic};

/// The state of the program's process just before its exec.
#[derive(Serialize, Deserialize)]
pub(super) struct Exec {
    pub at: Duration,
    /// That of the launcher's copy, which `ru_maxrss` carries over the exec.
    pub max_rss: Size,
}

/// Writes an `Exec` to `report`, or the step that failed.
pub(super) fn main(
    launch: &Launch<'_>,
    stdio: &[OwnedFd; 3],
    cgroup_to_join: Option<BorrowedFd<'_>>,
    report: &PipeWriter,
) {
    let Err(error) = become_program(launch, stdio, cgroup_to_join, report);
    frame::send(report, &Result::<Exec>::Err(error)).ok();
}

fn become_program(
    launch: &Launch<'_>,
    [stdin, stdout, stderr]: &[OwnedFd; 3],
    cgroup_to_join: Option<BorrowedFd<'_>>,
    report: &PipeWriter,
) -> Result<Infallible> {
    let Launch { sandbox, command, scratch, .. } = launch;
    if let Some(cgroup) = cgroup_to_join {
        write_at(cgroup, "cgroup.procs", "0").step("join the cgroup")?;
    }
    // A process group spans pid namespaces: without its own, kill(0) would reach the launcher.
    setsid().step("start a session")?;
    sys::reset_signals().step("reset signals")?;
    // Whatever protects the daemon, a program is the first to go when the host runs out of memory.
    write_at(&sandbox.proc, "self/oom_score_adj", "1000").step("set oom_score_adj")?;
    dup2_stdin(stdin)
        .and_then(|()| dup2_stdout(stdout))
        .and_then(|()| dup2_stderr(stderr))
        .step("set up stdin, stdout and stderr")?;
    let (work, temporary) = scratch.paths();
    chdir(&work).on("enter", &work)?;

    let temporary = temporary.to_string_lossy();
    let mut env =
        BTreeMap::from([("PATH", "/usr/bin:/bin"), ("LANG", "C.UTF-8"), ("HOME", &temporary), ("TMPDIR", &temporary)]);
    env.extend(command.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let env = c_strings(env.iter().map(|(name, value)| format!("{name}={value}")))?;
    let in_full = |(index, argument): (usize, &String)| match command.paths.contains(&index) {
        true => work.join(argument).to_string_lossy().into_owned(),
        false => argument.clone(),
    };
    let arguments = c_strings(command.arguments.iter().enumerate().map(in_full))?;

    if let Some(cpu) = sandbox.setup.cpu {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).step(format_args!("move to CPU {cpu}"))?;
    }
    set_rlimits(launch)?;
    if let Some(walls) = &sandbox.walls {
        walls.identity.assume()?;
        // This also sets no_new_privs.
        seccompiler::apply_filter(&walls.filter).step("install the seccomp filter")?;
    }
    let max_rss = Size::kib(getrusage(UsageWho::RUSAGE_SELF).step("read its own usage")?.max_rss().cast_unsigned());
    frame::send(report, &Result::Ok(Exec { at: monotonic(), max_rss })).step("report the exec")?;
    execve(&arguments[0], &arguments, &env).on("execute", &command.arguments[0])
}

fn set_rlimits(launch: &Launch<'_>) -> Result<()> {
    let limits = &launch.command.limits;
    let set = |resource, soft, hard| {
        setrlimit(resource, soft, hard)
            .step(format_args!("set {resource:?} to {hard}, which the daemon's own hard limit must allow"))
    };
    let fix = |resource, limit| set(resource, limit, limit);
    let backstop = limits.cpu_backstop_secs();
    set(Resource::RLIMIT_CPU, backstop - 1, backstop)?;
    fix(Resource::RLIMIT_FSIZE, limits.output.0 + 1)?;
    fix(Resource::RLIMIT_NOFILE, limits.open_files.into())?;
    // Not unlimited, which would leave each new thread with 2 MiB.
    fix(Resource::RLIMIT_STACK, limits.memory.0)?;
    // The JVM, Go and Node reserve far more than they use.
    fix(Resource::RLIMIT_AS, RLIM_INFINITY)?;
    fix(Resource::RLIMIT_DATA, RLIM_INFINITY)?;
    // A piped core handler ignores 0 but obeys 1, and no core file fits in one byte.
    fix(Resource::RLIMIT_CORE, getrlimit(Resource::RLIMIT_CORE).step("read RLIMIT_CORE")?.1.min(1))?;
    // Under `cgroup` it would fail a fork before `pids.max` could count it.
    if let (Enforcement::Watchdog, Some(walls)) = (launch.sandbox.setup.enforcement, &launch.sandbox.walls) {
        fix(Resource::RLIMIT_NPROC, u64::from(limits.pids) + walls.identity.companions())?;
    }
    Ok(())
}

fn write_at(folder: impl AsFd, name: &str, value: &str) -> io::Result<usize> {
    let file = openat(folder, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, value.as_bytes())?)
}

fn c_strings(strings: impl Iterator<Item = String>) -> Result<Vec<CString>> {
    strings.map(CString::new).collect::<std::result::Result<_, _>>().step("pass the command")
}
