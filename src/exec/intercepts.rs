//! Answers the few system calls that the seccomp filter passes to the supervisor (docs/sandbox.md).

use std::cell::Cell;
use std::os::fd::AsFd;

use nix::errno::Errno;

use crate::error::{Context, Result};
use crate::model::Evidence;
use crate::sandbox::{Intercepted, Scratch};
use crate::sys::seccomp::Listener;

pub struct Intercepts<'a> {
    pub listener: &'a Listener,
    pub scratch: &'a Scratch,
    pub has_used_ipc: &'a Cell<bool>,
}

impl Intercepts<'_> {
    /// Answers one waiting system call. Call this when the listener is readable.
    pub fn answer(&self, evidence: &mut Evidence) -> Result<()> {
        let Some(call) = self.listener.receive().step("receive a system call")? else {
            return Ok(());
        };
        match Intercepted::of(&call) {
            // The kernel will refuse the allocation without recording that, so record it here.
            Intercepted::Oversized(size) => {
                evidence.refused = evidence.refused.max(Some(size));
                call.allow()
            }
            Intercepted::Ipc => {
                self.has_used_ipc.set(true);
                call.allow()
            }
            // A real memfd could keep its memory after it is closed, through a mapping or inside a socket. A file in
            // the scratch space is counted even then.
            Intercepted::MemoryFile { close_on_exec } => match self.scratch.unnamed_file() {
                Ok(file) => call.succeed_with(file.as_fd(), close_on_exec),
                Err(error) => call.fail(Errno::from_raw(error.raw_os_error())),
            },
        }
        .step("answer a system call")
    }
}
