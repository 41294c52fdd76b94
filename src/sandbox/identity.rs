//! Who a launcher's programs run as: a host uid of their own where the daemon may change uid, and
//! otherwise the daemon's, under another name in a user namespace.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities, remove_capability_from_bounding_set};

use crate::model::UidRange;
use crate::sys::{Context, Error, Result, SingleThreaded, frame};

/// Shared by every daemon on the host. A lock on byte N is a claim on uid N.
const CLAIMS: &str = "/run/judged-uids.lock";

pub struct Identity {
    pub uid: u32,
    /// `None` where the uid is only another name for the daemon's.
    claim: Option<File>,
}

pub fn can_change_uid() -> bool {
    capabilities(None).is_ok_and(|held| held.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID))
}

impl Identity {
    /// Afterwards the launcher has the capabilities to make namespaces, if only inside a user namespace.
    pub fn take(process: SingleThreaded, range: UidRange) -> Result<Self> {
        let identity = match (geteuid().is_root(), can_change_uid()) {
            (true, _) => Self::claim(range)?,
            (false, true) => Self::claim(range)?.mapped_beside_the_daemon(process)?,
            (false, false) => Self::in_user_namespace(range.first)?,
        };
        // If this fails, so do forkers, and then each execution starts its own interpreter.
        crate::sys::launch::allow_forkers().ok();
        // The bounding set acts only at exec, so the launcher can empty it once for all programs.
        for bit in 0..u64::BITS {
            match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
                Err(rustix::io::Errno::INVAL) => break,
                result => result.step("empty the capability bounding set")?,
            }
        }
        Ok(identity)
    }

    /// The judge's own processes that RLIMIT_NPROC counts along with the program's: launcher, init and forkers.
    pub fn companions(&self, forkers: u64) -> u64 {
        if self.claim.is_some() { 0 } else { 2 + forkers }
    }

    /// The uid that a program has to change to. Otherwise it has it from the launcher.
    pub fn uid_to_assume(&self) -> Option<u32> {
        self.claim.as_ref().map(|_| self.uid)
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

    /// Enters a user namespace that has two ids: the daemon's and this one, each as itself. Only a
    /// process outside may write such a map, so a child stays behind to do it.
    fn mapped_beside_the_daemon(self, process: SingleThreaded) -> Result<Self> {
        let (launcher, slot, ids) = (nix::unistd::getpid(), self.uid, [geteuid().as_raw(), getegid().as_raw()]);
        let (mut ours, theirs) = UnixStream::pair().step("create a socket")?;
        let write_maps = || {
            std::io::Read::read_exact(&mut &theirs, &mut [0]).step("wait for the user namespace")?;
            ["uid_map", "gid_map"].into_iter().zip(ids).try_for_each(|(file, own)| {
                fs::write(format!("/proc/{launcher}/{file}"), format!("{own} {own} 1\n{slot} {slot} 1"))
                    .step(format_args!("write the user namespace's {file}"))
            })
        };
        let mapper = process.fork(|| drop(frame::send(&theirs, &write_maps()))).step("fork")?;
        drop(theirs);
        let entered = unshare(CloneFlags::CLONE_NEWUSER).step("create a user namespace");
        let mapped =
            ours.write_all(&[0]).and_then(|()| frame::receive::<Result<()>>(&ours)).step("map the user namespace");
        nix::sys::wait::waitpid(mapper, None).step("wait for a child")?;
        entered?;
        mapped?.unwrap_or_else(|| Err(Error("the user namespace got no map".into()))).map(|()| self)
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
