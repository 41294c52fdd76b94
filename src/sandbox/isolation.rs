//! The namespaces and the identity that a launcher takes once, for all of its programs.

use std::fs::File;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::sethostname;

use super::container::{self, MOUNTS, SECCOMP_PROFILE, needs};
use super::identity::LauncherIdentity;
use super::root::Roots;
use super::{HOST_NAME, Layout, NONE, Setup, bind};
use crate::error::{Context, Result};
use crate::sys::{self, SingleThreaded};

pub struct LauncherIsolation {
    pub identity: LauncherIdentity,
    pub roots: Roots,
}

impl LauncherIsolation {
    pub fn set_up(process: SingleThreaded, setup: &Setup) -> Result<Self> {
        let identity = LauncherIdentity::take(process, setup.uids, setup.enforcement)?;
        // The network namespace has no interface up and nothing that a program can change, so all programs can share
        // it. The launcher is in the program's IPC namespace, so that the watchdog can measure it.
        unshare(
            CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWIPC,
        )
        .step("create namespaces")
        .map_err(needs(SECCOMP_PROFILE))?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
            .step("keep the sandbox's mounts from the host")
            .map_err(needs(MOUNTS))?;
        sethostname(HOST_NAME).step("set the host name").map_err(needs(SECCOMP_PROFILE))?;
        // A program can reopen its stdin through /proc, and may even own the file. Only a
        // read-only mount keeps it from rewriting the case.
        bind(&setup.inputs, &setup.inputs)?;
        File::open(&setup.inputs)
            .and_then(sys::make_read_only)
            .on("protect", &setup.inputs)
            .map_err(needs(SECCOMP_PROFILE))?;
        container::check_proc(process)?;
        // This root is only a trial, and is dropped again.
        Roots::new(identity.uid)?
            .prepare(&Layout::default().into(), &setup.temporary)
            .map_err(needs(SECCOMP_PROFILE))?;
        let roots = Roots::new(identity.uid)?;
        Ok(Self { identity, roots })
    }
}
