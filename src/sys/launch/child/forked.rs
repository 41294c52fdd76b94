//! What init does for a program that a zygote forks, instead of starting the program itself.

use std::ffi::CStr;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, openat};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::pipe::{PipeFlags, pipe_with};

use super::note::{ChildNote, ChildResult, NoteContext};
use super::program::{self, ProgramProcess, Reaped};
use super::shared::{ChildContext, ZygoteRequest};
use crate::sys::monotonic;

/// Asks the zygote to fork the program, and lets the program run once it has a slot.
pub(super) fn start(
    shared: &ChildContext<'_>,
    zygote_request: &ZygoteRequest<'_>,
) -> ChildResult<(ProgramProcess, ChildNote)> {
    let open = |name: &CStr| openat(shared.proc, name, OFlags::CLOEXEC, Mode::empty()).step("open a namespace");
    let namespaces = [open(c"self/ns/pid")?, open(c"self/ns/mnt")?, open(c"self/ns/uts")?, open(c"self/ns/ipc")?];
    let pipe = || pipe_with(PipeFlags::CLOEXEC).step("create a pipe");
    let ((report, their_report), (their_go, go)) = (pipe()?, pipe()?);
    let ([stdin, stdout, stderr], [pid, mnt, uts, ipc]) = (shared.launch.stdio, namespaces.each_ref().map(AsFd::as_fd));
    let cgroup = shared.launch.cgroup.unwrap_or(pid);
    let descriptors = [their_report.as_fd(), their_go.as_fd(), stdin, stdout, stderr, pid, mnt, uts, ipc, cgroup];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(10))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(zygote_request.socket, &[IoSlice::new(&zygote_request.request)], &mut control, SendFlags::NOSIGNAL)
        .step("reach the zygote")?;
    drop((their_report, their_go, namespaces));

    let mut buffer = [0; 400];
    let line = read_line(&report, &mut buffer)?;
    let pid = line.parse().ok().and_then(rustix::process::Pid::from_raw).ok_or_else(|| ChildNote::failed(line))?;
    program::await_turn(shared.socket, Some(pid))?;
    let started = ChildNote::started(monotonic(), 0);
    rustix::io::write(&go, &[0])
        .step("let the program go")
        .map(|_| (ProgramProcess { pid, report: Some(report) }, started))
}

/// Waits for the zygote to say how the program ended.
pub(super) fn ending(report: &OwnedFd) -> ChildResult<Reaped> {
    let mut buffer = [0; 400];
    let line = read_line(report, &mut buffer)?;
    let mut numbers = line.split(' ').skip(1).map(|word| word.parse::<u64>().ok());
    let mut read = || {
        let (status, micros, kib) = (numbers.next()??.try_into().ok()?, numbers.next()??, numbers.next()??);
        Some(Reaped { status: ExitStatus::from_raw(status), cpu: Duration::from_micros(micros), max_rss: kib << 10 })
    };
    read().ok_or_else(|| ChildNote::failed(line))
}

fn read_line<'a>(report: &OwnedFd, buffer: &'a mut [u8]) -> ChildResult<&'a str> {
    let length = rustix::io::read(report, &mut *buffer).step("hear from the zygote")?;
    let text = buffer.get(..length).and_then(|bytes| str::from_utf8(bytes).ok());
    Ok(text.and_then(|text| text.lines().next()).unwrap_or("the zygote died"))
}
