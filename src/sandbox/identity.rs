//! Who a slot's programs run as: a host uid of their own under root, a user namespace otherwise.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Gid, Uid, getegid, geteuid, setgroups, setresgid, setresuid};
use rustix::thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities};

use crate::model::UidRange;
use crate::sys::{Context, Error, Result};

/// Shared by every daemon on the host. A lock on byte N is a claim on uid N.
const CLAIMS: &str = "/run/judged-uids.lock";

pub struct Identity {
    pub uid: u32,
    /// `None` in a user namespace, where the uid is only another name for the daemon's.
    claim: Option<File>,
}

impl Identity {
    pub fn take(range: UidRange) -> Result<Self> {
        let identity = if geteuid().is_root() { Self::claim(range)? } else { Self::in_user_namespace(range.first)? };
        // The bounding set acts only at exec, so the launcher can empty it once for all programs.
        for bit in 0..u64::BITS {
            match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
                Err(rustix::io::Errno::INVAL) => break,
                result => result.step("empty the capability bounding set")?,
            }
        }
        Ok(identity)
    }

    /// The judge's own processes that RLIMIT_NPROC counts along with the program's: launcher and init.
    pub fn companions(&self) -> u64 {
        if self.claim.is_some() { 0 } else { 2 }
    }

    /// Becomes this identity for good.
    pub fn assume(&self) -> Result<()> {
        if self.claim.is_some() {
            let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.uid));
            setgroups(&[]).step("drop supplementary groups")?;
            setresgid(gid, gid, gid).step(format_args!("become gid {gid}"))?;
            setresuid(uid, uid, uid).step(format_args!("become uid {uid}"))?;
        }
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
            .step("drop capabilities")
    }

    fn claim(range: UidRange) -> Result<Self> {
        let claims = OpenOptions::new().create(true).append(true).mode(0o600).open(CLAIMS).on("open", CLAIMS)?;
        let last = range.first + (range.count - 1);
        #[expect(clippy::cast_possible_truncation, reason = "both constants are below 3")]
        let lock = |uid: u32| libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: uid.into(),
            l_len: 1,
            l_pid: 0,
        };
        match (range.first..=last).find(|&uid| fcntl(&claims, FcntlArg::F_OFD_SETLK(&lock(uid))).is_ok()) {
            Some(uid) => Ok(Self { uid, claim: Some(claims) }),
            None => Err(Error(format!(
                "uids {} to {last} are all taken by other slots: widen `uids` in the config",
                range.first
            ))),
        }
    }

    fn in_user_namespace(uid: u32) -> Result<Self> {
        let (host_uid, host_gid) = (geteuid(), getegid());
        unshare(CloneFlags::CLONE_NEWUSER).step("create a user namespace")?;
        for (file, line) in [
            ("setgroups", "deny".to_owned()),
            ("uid_map", format!("{uid} {host_uid} 1")),
            ("gid_map", format!("{uid} {host_gid} 1")),
        ] {
            fs::write(format!("/proc/self/{file}"), line).step(format_args!("write the user namespace's {file}"))?;
        }
        Ok(Self { uid, claim: None })
    }
}
