//! Describes how one program is to be started.

use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::process::Resource;

use crate::sys::seccomp::Filter;

/// How long init may take to start the program, and to report its death after a kill.
pub const INIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Everything that is needed to start a program.
pub struct Launch<'a> {
    /// `None` for a program that shares the host's namespaces.
    pub confinement: Option<Confinement<'a>>,
    pub cgroup: Option<BorrowedFd<'a>>,
    pub stdio: [BorrowedFd<'a>; 3],
    pub work_folder: CString,
    /// The first argument is the executable.
    pub arguments: Vec<CString>,
    pub env: Vec<CString>,
    /// Each resource, with its soft and its hard limit.
    pub rlimits: Vec<(Resource, u64, u64)>,
    /// Whether `Init::go` will name a CPU.
    pub is_pinned: bool,
    /// Starts init as a fork, whose resident set is shrunk before the exec. That is slower, but `Ending::max_rss` can
    /// then show smaller peaks.
    pub starts_small: bool,
}

pub struct Confinement<'a> {
    /// A mount namespace. The program gets a copy of it, with a new `/proc` and `mounts`.
    pub root: BorrowedFd<'a>,
    pub mounts: Vec<(Mount<'a>, CString)>,
    /// The uid and gid to become.
    pub uid: Option<u32>,
    pub filter: Filter,
}

pub enum Mount<'a> {
    Detached(BorrowedFd<'a>),
    /// A recursive bind mount of a path in the program's root.
    Bind(CString),
}
