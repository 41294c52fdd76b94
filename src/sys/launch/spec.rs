//! Describes how an init and its programs are to be started.

use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::process::Resource;

use crate::sys::seccomp::Filter;

/// How long init may take to start the program, and to report its death after a kill.
pub const INIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Everything that is needed to start an init.
pub struct InitSpec<'a> {
    /// `None` for programs that share the host's namespaces.
    pub confinement: Option<Confinement<'a>>,
    /// Starts init and the program's process as forks, and shrinks the resident set of that process before its exec.
    /// That is slower, but `Ending::max_rss` can then show smaller peaks.
    pub starts_small: bool,
}

pub struct Confinement<'a> {
    /// If this is `None`, init gets its root together with its first program.
    pub root: Option<Root<'a>>,
    /// The filter that init installs, and that its programs inherit. A zygote's fork installs its own instead.
    pub filter: Option<KeyedFilter>,
}

/// The files that a sandbox shows.
pub struct Root<'a> {
    /// A mount namespace. Init enters a copy of it, and adds a new `/proc` and `mounts`.
    pub namespace: BorrowedFd<'a>,
    /// Each mount with its mount point, in order.
    pub mounts: Vec<(Mount, CString)>,
    /// One detached mount for each `Mount::Detached`, in the same order.
    pub detached: Vec<BorrowedFd<'a>>,
}

/// A filter that allows the calls for launching only if their sixth argument is `key`. A program never learns the key,
/// because its exec replaces the memory and the registers.
pub struct KeyedFilter {
    pub filter: Filter,
    pub key: usize,
}

pub enum Mount {
    Detached,
    /// A recursive bind mount of a path in the program's root.
    Bind(CString),
}

/// Everything that an init needs to start a program.
pub struct Launch<'a> {
    /// The root for an init that was started without one. It must have exactly one detached mount.
    pub root: Option<Root<'a>>,
    pub cgroup: Option<BorrowedFd<'a>>,
    pub stdio: [BorrowedFd<'a>; 3],
    /// A detached mount that init adds first, and its mount point.
    pub mount: Option<(BorrowedFd<'a>, CString)>,
    pub work_folder: CString,
    /// The first argument is the executable.
    pub arguments: Vec<CString>,
    pub env: Vec<CString>,
    /// Each resource, with its soft and its hard limit.
    pub rlimits: Vec<(Resource, u64, u64)>,
    pub privileges: Privileges,
    /// Whether init should wait for another program after this one.
    pub keeps_init: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Privileges {
    /// The program is not isolated, and has the launcher's privileges.
    Kept,
    /// The program gives up all capabilities. The number is the uid and gid that it changes to, if any.
    Dropped(Option<u32>),
}
