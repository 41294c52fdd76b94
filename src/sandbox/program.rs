//! What a program starts with: its arguments, environment and rlimits.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::RLIM_INFINITY;
use rustix::process::{Resource, Rlimit, getrlimit};

use super::Command;
use crate::error::{Context, Result};
use crate::model::Limits;
use crate::sys;

pub fn arguments(command: &Command, work: &Path) -> Result<Vec<CString>> {
    let in_full = |(index, argument)| match command.paths.contains(&index) {
        true => c_string(work.join(argument)),
        false => c_string(argument),
    };
    command.arguments.iter().enumerate().map(in_full).collect()
}

pub fn env(command: &Command, temporary: &Path) -> Result<Vec<CString>> {
    let temporary = temporary.to_string_lossy();
    let mut env =
        BTreeMap::from([("PATH", "/usr/bin:/bin"), ("LANG", "C.UTF-8"), ("HOME", &temporary), ("TMPDIR", &temporary)]);
    env.extend(command.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    env.iter().map(|(name, value)| c_string(format!("{name}={value}"))).collect()
}

/// `processes` is the value for RLIMIT_NPROC, if that is to be set.
pub fn rlimits(command: &Command, processes: Option<u64>) -> Vec<(Resource, u64, u64)> {
    let limits = &command.limits;
    let fixed = [
        (Resource::Fsize, limits.output.0 + 1),
        (Resource::Nofile, limits.open_files.into()),
        // The JVM, Go and Node reserve far more than they use.
        (Resource::As, RLIM_INFINITY),
        (Resource::Data, RLIM_INFINITY),
        // A piped core handler ignores 0 but obeys 1, and no core file fits in one byte.
        (Resource::Core, getrlimit(Resource::Core).maximum.map_or(1, |most| most.min(1))),
    ];
    let fixed = fixed.into_iter().chain(processes.map(|most| (Resource::Nproc, most)));
    let (backstop, stack) = (limits.cpu_backstop_secs(), stack_rlimit(limits));
    let [soft_stack, hard_stack] = [stack.current, stack.maximum].map(|limit| limit.unwrap_or(RLIM_INFINITY));
    let soft_stack = command.stack.map_or(soft_stack, |stack| stack.0.min(soft_stack));
    let with_room = [(Resource::Cpu, backstop - 1, backstop), (Resource::Stack, soft_stack, hard_stack)];
    fixed.map(|(resource, limit)| (resource, limit, limit)).chain(with_room).collect()
}

/// The soft limit is far above the memory limit, so that endless recursion reaches the memory limit first, even if it
/// touches only a sixteenth of each frame. The soft limit is also the size of a new thread's stack. It cannot be
/// unlimited, because that size would then be 2 MiB. And the kernel refuses a stack that is larger than the host's
/// memory.
///
/// The hard limit is the daemon's own, which is usually unlimited. Many programs raise their soft limit to that.
pub fn stack_rlimit(limits: &Limits) -> Rlimit {
    let (memory, hard) = (limits.memory.0, getrlimit(Resource::Stack).maximum);
    let soft = (20 * memory).min(sys::host_memory() / 8 * 7).min(hard.unwrap_or(u64::MAX)).max(memory);
    Rlimit { current: Some(soft), maximum: hard.map(|hard| hard.max(memory)) }
}

pub fn c_string(text: impl Into<PathBuf>) -> Result<CString> {
    CString::new(text.into().into_os_string().into_vec()).step("pass the command")
}
