//! What the launcher prepares for its children to read.

use std::borrow::Cow;
use std::ffi::{CString, c_char};
use std::os::fd::{BorrowedFd, RawFd};

use super::clone::Stack;
use super::note::SharedPage;
use super::shrink::CleanMappings;
use crate::sys::SingleThreaded;
use crate::sys::launch::calls::SetupCalls;
use crate::sys::launch::spec::{InitSpec, Mount};

/// To let a program run, the launcher sends it the number of a CPU, or this value if the program is not pinned.
pub const ANY_CPU: usize = usize::MAX;

/// Init has its own copy of the descriptors in here.
pub struct InitContext<'a> {
    pub spec: InitSpec<'a>,
    /// This is set for an init that `starts_small`.
    pub clean_mappings: Option<CleanMappings>,
    pub process: SingleThreaded,
    pub proc: BorrowedFd<'a>,
    /// The file `ns_last_pid`. A write to it sets the next pid of the writer's own pid namespace.
    pub last_pid: Option<BorrowedFd<'a>>,
    pub sigchld: BorrowedFd<'a>,
    pub socket: BorrowedFd<'a>,
    /// The descriptors that init inherits and must close, because another process waits for them to be closed.
    pub unwanted: Vec<RawFd>,
    pub programs_stack: Stack,
    pub shared_page: SharedPage,
}

/// The launcher sends init the address of this, together with the program's descriptors.
pub struct ProgramContext {
    pub start: Start,
    /// The mounts of the root that is among the descriptors, if there is one.
    pub root_mounts: Option<Vec<(Mount, CString)>>,
    /// Where to attach the mount that is among the descriptors, if there is one.
    pub mount_point: Option<CString>,
    pub has_cgroup: bool,
    pub keeps_init: bool,
}

pub enum Start {
    Exec(ExecContext),
    /// The request that init sends to a zygote.
    Fork(ZygoteRequest),
}

pub struct ExecContext {
    pub calls: SetupCalls,
    /// The arguments and the environment.
    pub strings: [Vec<CString>; 2],
    /// The same, as `execve` takes them.
    pub pointers: [Vec<*const c_char>; 2],
}

pub struct ZygoteRequest {
    pub message: Vec<u8>,
    /// What each call in the message does. The zygote names a failed call by its position.
    pub steps: Vec<Cow<'static, str>>,
    /// Whether the fork starts outside the cgroup, because the zygote has no privileges.
    pub needs_moving: bool,
}

impl InitContext<'_> {
    /// Returns the key that lets a call for launching through init's filter.
    pub fn key(&self) -> usize {
        self.spec.confinement.as_ref().and_then(|it| it.filter.as_ref()).map_or(0, |filter| filter.key)
    }
}
