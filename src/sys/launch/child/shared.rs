//! What the launcher prepares for its children to read.

use std::ffi::c_char;
use std::os::fd::{BorrowedFd, RawFd};

use super::clone::Stack;
use super::note::SharedPage;
use super::shrink::CleanMappings;
use crate::sys::SingleThreaded;
use crate::sys::launch::calls::SetupCalls;
use crate::sys::launch::spec::Launch;

/// To let a program run, the launcher sends it the number of a CPU, or this value if the program is not pinned.
pub const ANY_CPU: usize = usize::MAX;

/// Each child has its own copy of the descriptors in here.
pub struct ChildContext<'a> {
    pub launch: Launch<'a>,
    /// These are empty for a program that a zygote forks, because its calls are in `zygote_request`.
    pub calls: SetupCalls,
    pub zygote_request: Option<ZygoteRequest<'a>>,
    /// This is set for a program that `starts_small`.
    pub clean_mappings: Option<CleanMappings>,
    pub process: SingleThreaded,
    pub proc: BorrowedFd<'a>,
    pub sigchld: BorrowedFd<'a>,
    pub socket: BorrowedFd<'a>,
    pub launchers_socket: RawFd,
    pub programs_stack: Stack,
    pub shared_page: SharedPage,
    /// The arguments and the environment, as `execve` takes them.
    pub pointers: [Vec<*const c_char>; 2],
}

/// What init sends to a zygote, to have the program forked.
pub struct ZygoteRequest<'a> {
    pub socket: BorrowedFd<'a>,
    pub request: Vec<u8>,
}
