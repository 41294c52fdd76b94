//! The system calls that take a new process into its sandbox, as data.
//!
//! The launcher builds the list beforehand. A process that will exec makes the calls in `child::program`, and a fork
//! of a zygote makes them in Python. So both drop their privileges in the same way, and neither has to allocate.

use std::borrow::Cow;

use libc::c_long;

use super::spec::{Launch, Privileges};
use crate::error::{Context, Error, Result};
use crate::sys::seccomp::Filter;

/// The most bytes that the calls of one list can point to.
pub const MAX_DATA: usize = 8 << 10;
/// `_LINUX_CAPABILITY_VERSION_3`.
const CAPABILITY_VERSION: u32 = 0x2008_0522;

pub struct SystemCall {
    /// What the call does, for the message "cannot ..." if it fails.
    pub step: Cow<'static, str>,
    pub number: c_long,
    pub arguments: [i64; 5],
}

/// Builds lists of calls, together with the memory that their pointers refer to.
pub struct CallBuilder {
    /// The address at which `data` will be when the calls are made.
    base: i64,
    data: Vec<u8>,
    calls: Vec<SystemCall>,
}

/// The calls of a process that goes on to exec.
pub struct SetupCalls {
    pub calls: Vec<SystemCall>,
    /// The calls point into this.
    _data: Vec<u8>,
}

impl SetupCalls {
    pub fn before_exec(launch: &Launch<'_>, cpus: Option<&[u8]>) -> Result<Self> {
        // `place` never goes beyond this capacity, so the data stays at this address.
        let data = Vec::<u8>::with_capacity(MAX_DATA);
        let base = data.as_ptr().expose_provenance().cast_signed() as i64;
        let mut builder = CallBuilder { base, data, calls: Vec::new() };
        builder.set_limits(launch)?;
        builder.set_cpus(cpus)?;
        builder.enter_work_folder(launch)?;
        builder.drop_privileges(launch.privileges)?;
        Ok(Self { calls: builder.calls, _data: builder.data })
    }
}

impl CallBuilder {
    /// The calls will be made by another process, which copies the data to the address `base` first.
    pub fn for_address(base: i64) -> Self {
        Self { base, data: Vec::new(), calls: Vec::new() }
    }

    pub fn call(&mut self, step: impl Into<Cow<'static, str>>, number: c_long, given: &[i64]) {
        let mut arguments = [0; 5];
        arguments[..given.len()].copy_from_slice(given);
        self.calls.push(SystemCall { step: step.into(), number, arguments });
    }

    /// Adds bytes to the data, and returns the address that they will have.
    pub fn place(&mut self, bytes: &[u8]) -> Result<i64> {
        let start = self.data.len().next_multiple_of(8);
        if start + bytes.len() > MAX_DATA {
            return Err(Error::new(format!("the sandbox's system calls need more than {MAX_DATA} bytes of data")));
        }
        self.data.resize(start, 0);
        self.data.extend_from_slice(bytes);
        Ok(self.base + start.cast_signed() as i64)
    }

    pub fn count(&self) -> usize {
        self.calls.len()
    }

    pub fn finish(self) -> (Vec<SystemCall>, Vec<u8>) {
        (self.calls, self.data)
    }

    pub fn enter_work_folder(&mut self, launch: &Launch<'_>) -> Result<()> {
        // A process group spans pid namespaces. Without a group of its own, the program's kill(0) would reach the launcher.
        self.call("start a session", libc::SYS_setsid, &[]);
        let folder = self.place(launch.work_folder.as_bytes_with_nul())?;
        self.call(format!("enter {}", launch.work_folder.to_string_lossy()), libc::SYS_chdir, &[folder]);
        Ok(())
    }

    pub fn set_limits(&mut self, launch: &Launch<'_>) -> Result<()> {
        for &(resource, soft, hard) in &launch.rlimits {
            let limit = self.place([soft, hard].map(u64::to_ne_bytes).as_flattened())?;
            let step = format!("set the rlimit {resource:?} to {hard}, which the daemon's own hard limit must allow");
            self.call(step, libc::SYS_prlimit64, &[0, resource as i64, limit]);
        }
        Ok(())
    }

    /// With no `mask`, the process keeps the CPUs that it has inherited.
    pub fn set_cpus(&mut self, mask: Option<&[u8]>) -> Result<()> {
        let Some(mask) = mask else { return Ok(()) };
        let (size, address) = (mask.len().cast_signed() as i64, self.place(mask)?);
        self.call("take all of the judge's CPUs", libc::SYS_sched_setaffinity, &[0, size, address]);
        Ok(())
    }

    pub fn drop_privileges(&mut self, privileges: Privileges) -> Result<()> {
        let Privileges::Dropped(uid) = privileges else { return Ok(()) };
        if let Some(id) = uid.map(i64::from) {
            self.call("drop supplementary groups", libc::SYS_setgroups, &[]);
            self.call(format!("become gid {id}"), libc::SYS_setresgid, &[id; 3]);
            self.call(format!("become uid {id}"), libc::SYS_setresuid, &[id; 3]);
        }
        // The header names the calling process. Two halves of three empty sets follow.
        let header = self.place([CAPABILITY_VERSION, 0].map(u32::to_ne_bytes).as_flattened())?;
        let empty_sets = self.place(&[0; 24])?;
        self.call("drop capabilities", libc::SYS_capset, &[header, empty_sets]);
        self.call("set no_new_privs", libc::SYS_prctl, &[libc::PR_SET_NO_NEW_PRIVS.into(), 1]);
        Ok(())
    }

    /// This has to come after `drop_privileges`, because the filter refuses some of its calls.
    pub fn install_filter(&mut self, filter: &Filter) -> Result<()> {
        let instructions = filter
            .iter()
            .flat_map(|it| it.code.to_ne_bytes().into_iter().chain([it.jt, it.jf]).chain(it.k.to_ne_bytes()));
        let instructions = self.place(&instructions.collect::<Vec<_>>())?;
        let length = u16::try_from(filter.len()).step("measure the seccomp filter")?;
        // This is a `struct sock_fprog`.
        let filter = self.place(&[&length.to_ne_bytes()[..], &[0; 6], &instructions.to_ne_bytes()].concat())?;
        self.call("install the seccomp filter", libc::SYS_seccomp, &[libc::SECCOMP_SET_MODE_FILTER.into(), 0, filter]);
        Ok(())
    }
}
