//! What a program starts with: its arguments, environment and rlimits.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::RLIM_INFINITY;
use rustix::process::{Resource, getrlimit};

use super::Command;
use crate::model::Limits;
use crate::sys::{Context, Result};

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

/// `processes` is what its uid may have.
pub fn rlimits(limits: &Limits, processes: Option<u64>) -> Vec<(Resource, u64, u64)> {
    let fixed = [
        (Resource::Fsize, limits.output.0 + 1),
        (Resource::Nofile, limits.open_files.into()),
        // Not unlimited, which would leave each new thread with 2 MiB.
        (Resource::Stack, limits.memory.0),
        // The JVM, Go and Node reserve far more than they use.
        (Resource::As, RLIM_INFINITY),
        (Resource::Data, RLIM_INFINITY),
        // A piped core handler ignores 0 but obeys 1, and no core file fits in one byte.
        (Resource::Core, getrlimit(Resource::Core).maximum.map_or(1, |most| most.min(1))),
    ];
    let fixed = fixed.into_iter().chain(processes.map(|most| (Resource::Nproc, most)));
    let backstop = limits.cpu_backstop_secs();
    fixed.map(|(resource, limit)| (resource, limit, limit)).chain([(Resource::Cpu, backstop - 1, backstop)]).collect()
}

pub fn c_string(text: impl Into<PathBuf>) -> Result<CString> {
    CString::new(text.into().into_os_string().into_vec()).step("pass the command")
}
