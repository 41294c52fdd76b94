//! What init does for a program that a zygote forks, instead of starting the program itself.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use rustix::fs::{Mode, OFlags, openat};
use rustix::path::DecInt;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::Pid;

use super::note::{ChildNote, ChildResult, NoteContext};
use super::program::{self, ProgramProcess};
use super::reaper::Reaper;
use super::request::{self, InitRequest};
use super::shared::{InitContext, ZygoteRequest};
use crate::sys::monotonic;

/// What a zygote or its fork reports. `sys::launch::zygote` describes the messages.
enum ZygoteNote {
    Ready(Pid),
    Failed { call: usize, error: Errno },
    Ended { status: ExitStatus, cpu: Duration, max_rss: u64 },
}

/// Asks the zygote to fork the program, and lets the program run once it has a slot.
pub(super) fn start(
    context: &InitContext<'_>,
    request: &InitRequest<'_>,
    ZygoteRequest { message, steps, needs_moving }: &ZygoteRequest,
) -> ChildResult<(ProgramProcess, ChildNote)> {
    let open = |name: &CStr| openat(context.proc, name, OFlags::CLOEXEC, Mode::empty()).step("open a namespace");
    let namespaces = [open(c"self/ns/pid")?, open(c"self/ns/mnt")?, open(c"self/ns/uts")?, open(c"self/ns/ipc")?];
    let pipe = || pipe_with(PipeFlags::CLOEXEC).step("create a pipe");
    let ((report, their_report), (their_go, go)) = (pipe()?, pipe()?);
    let [stdin, stdout, stderr] = request.stdio.each_ref().map(AsFd::as_fd);
    let [pid, mnt, uts, ipc] = namespaces.each_ref().map(AsFd::as_fd);
    let cgroup = request.cgroup.as_ref().map_or(pid, AsFd::as_fd);
    let descriptors = [their_report.as_fd(), their_go.as_fd(), stdin, stdout, stderr, pid, mnt, uts, ipc, cgroup];
    let zygote = request.zygote.as_ref().ok_or_else(|| ChildNote::failed("init has no socket to the zygote"))?;
    request::send(zygote.as_fd(), message, &descriptors).step("reach the zygote")?;
    drop((their_report, their_go, namespaces));

    let pid = match read(&report)? {
        ZygoteNote::Ready(pid) => pid,
        ZygoteNote::Failed { call, error } => return Err(error).step(steps.get(call).map_or("fork", |step| step)),
        ZygoteNote::Ended { .. } => return Err(ChildNote::failed("the program's process died before its start")),
    };
    if let Some(cgroup) = request.cgroup.as_ref().filter(|_| *needs_moving) {
        program::write_at(cgroup.as_fd(), c"cgroup.procs", DecInt::new(pid.as_raw_pid()).as_str())
            .step("move the program into its cgroup")?;
    }
    program::await_turn(context, Some(pid))?;
    let started = ChildNote::started(monotonic(), 0);
    rustix::io::write(&go, &[0])
        .step("let the program go")
        .map(|_| (ProgramProcess { pid, report: Some(report) }, started))
}

/// Waits for the zygote to say how the program ended.
pub(super) fn ending(report: &OwnedFd, reaper: &mut Reaper) -> ChildResult<ExitStatus> {
    let ZygoteNote::Ended { status, cpu, max_rss } = read(report)? else {
        return Err(ChildNote::failed("the zygote did not report the program's ending"));
    };
    reaper.add(cpu, max_rss);
    Ok(status)
}

fn read(report: &OwnedFd) -> ChildResult<ZygoteNote> {
    let mut words = [[0; 8]; 7];
    let count = rustix::io::read(report, words.as_flattened_mut()).step("hear from the zygote")?;
    let [kind, first, second, user_micros, system_seconds, system_micros, kib] = words.map(u64::from_ne_bytes);
    let time = |seconds, micros| Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros));
    let decode = || match kind {
        _ if count < size_of_val(&words) => None,
        0 => Pid::from_raw(first.try_into().ok()?).map(ZygoteNote::Ready),
        1 => Some(ZygoteNote::Failed { call: first.try_into().ok()?, error: Errno::from_raw(second.try_into().ok()?) }),
        _ => Some(ZygoteNote::Ended {
            status: ExitStatus::from_raw(first.try_into().ok()?),
            cpu: time(second, user_micros).saturating_add(time(system_seconds, system_micros)),
            max_rss: kib << 10,
        }),
    };
    decode().ok_or_else(|| ChildNote::failed("the zygote died"))
}
