//! What a container can forbid that the sandbox needs, and the flag that allows it (docs/container.md).
//!
//! A launcher finds each obstacle as it starts. So the daemon refuses to start, instead of giving every run a JE.

use std::os::unix::net::UnixStream;

use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::waitpid;

use crate::error::{Context, Error, Result};
use crate::sys::{self, SingleThreaded, frame};

pub const CAPABILITIES: &str = "--cap-add SETUID --cap-add SETGID --cap-add SETFCAP";
pub const SECCOMP_PROFILE: &str = "--security-opt seccomp=container/seccomp.json";
pub const MOUNTS: &str = "--security-opt apparmor=unconfined, or with SELinux --security-opt label=disable";
pub const WRITABLE_RUN: &str = "--tmpfs /run";
const WHOLE_PROC: &str = "--security-opt systempaths=unconfined, or with Podman --security-opt unmask=ALL";

/// Returns a function that adds the container's flag to an error.
pub fn needs(flag: &'static str) -> impl Fn(Error) -> Error {
    move |error| Error::new(format!("{error}. A container needs {flag}"))
}

/// Mounts a proc in a new pid namespace, as each execution will. In a user namespace, the kernel refuses that if parts
/// of the visible proc are covered.
pub fn check_proc(process: SingleThreaded) -> Result<()> {
    let (ours, theirs) = UnixStream::pair().step("create a socket")?;
    let report = |outcome: Result<()>| drop(frame::send(&theirs, &outcome));
    let in_child = |work: &dyn Fn()| waitpid(process.fork(work).step("fork")?, None).step("wait for a child").map(drop);
    let mount = || report(sys::new_proc().map(drop).step("mount a new proc").map_err(needs(WHOLE_PROC)));
    // Only the children of the process that makes a pid namespace are in it.
    in_child(&|| {
        let made = unshare(CloneFlags::CLONE_NEWPID).step("create a pid namespace").map_err(needs(SECCOMP_PROFILE));
        made.and_then(|()| in_child(&mount)).unwrap_or_else(|error| report(Err(error)));
    })?;
    drop(theirs);
    let outcome = frame::receive(&ours).step("hear from a child")?;
    outcome.unwrap_or_else(|| Err(Error::new("a child died while it tried to mount a new proc")))
}
