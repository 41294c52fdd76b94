//! The user that a launcher's programs run as. If the daemon may change uid, they get a host uid of their own.
//! Otherwise they get the daemon's uid, mapped to another number in a user namespace.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities, remove_capability_from_bounding_set};

use super::container::{CAPABILITIES, SECCOMP_PROFILE, WRITABLE_RUN, needs};
use crate::error::{Context, Error, Result};
use crate::model::{Enforcement, UidRange};
use crate::sys::{SingleThreaded, frame, procfs};

/// Every daemon on the host shares this file. A lock on byte N is a claim on uid N.
const CLAIMS: &str = "/run/judged-uids.lock";

pub struct LauncherIdentity {
    pub uid: u32,
    /// The file that holds the lock on `uid`. It is `None` if `uid` only maps to the daemon's uid.
    claim: Option<File>,
    /// Whether `uid` maps to the host's root, whom the kernel exempts from RLIMIT_NPROC.
    pub is_host_root: bool,
}

/// What root needs to isolate programs without a user namespace.
const WITHOUT_USER_NAMESPACE: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETPCAP);

/// Returns why programs cannot get their own uids from this range, or `None` if they can.
pub fn why_uids_are_shared(range: UidRange) -> Option<String> {
    let read = |file| procfs::read(format!("/proc/self/{file}")).unwrap_or_default();
    let UidRange { first, count } = range;
    if !holds(CapabilitySet::SETUID | CapabilitySet::SETGID) {
        Some("it lacks CAP_SETUID and CAP_SETGID".to_owned())
    } else if !["uid_map", "gid_map"].into_iter().all(|map| is_mapped(range, &read(map))) {
        Some(format!("its user namespace lacks the {count} ids from {first} that `uids` in the config names"))
    } else {
        (read("setgroups").trim() == "deny").then(|| "its user namespace forbids setgroups".to_owned())
    }
}

fn holds(wanted: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|held| held.effective.contains(wanted))
}

/// `map` is the text of `uid_map` or `gid_map`. Each line has a first id, its id outside the namespace, and a count.
fn is_mapped(range: UidRange, map: &str) -> bool {
    let (first, end) = (u64::from(range.first), u64::from(range.first) + u64::from(range.count));
    let overlap = |line: &str| match line.split_whitespace().flat_map(str::parse).collect::<Vec<u64>>()[..] {
        [start, _, count] => end.min(start + count).saturating_sub(first.max(start)),
        _ => 0,
    };
    // A kernel without user namespaces has no such file.
    map.is_empty() || map.lines().map(overlap).sum::<u64>() == end - first
}

fn create_user_namespace() -> Result<()> {
    // The kernel lets root map its own uid only if it had this capability when it made the namespace.
    if geteuid().is_root() && !holds(CapabilitySet::SETFCAP) {
        return Err(needs(CAPABILITIES)(Error::new("root cannot enter a user namespace without CAP_SETFCAP")));
    }
    unshare(CloneFlags::CLONE_NEWUSER).step("create a user namespace").map_err(needs(SECCOMP_PROFILE))
}

impl LauncherIdentity {
    /// Afterwards the launcher has the capabilities to make namespaces, if only inside a user namespace.
    pub fn take(process: SingleThreaded, range: UidRange, enforcement: Enforcement) -> Result<Self> {
        // The watchdog reads the program's files in /proc.
        let to_watch =
            if enforcement == Enforcement::Watchdog { CapabilitySet::SYS_PTRACE } else { CapabilitySet::empty() };
        let identity = match why_uids_are_shared(range) {
            None if geteuid().is_root() && holds(WITHOUT_USER_NAMESPACE | to_watch) => Self::claim(range)?,
            None => Self::claim(range)?.mapped_beside_the_daemon(process)?,
            Some(_) => Self::in_user_namespace(range.first)?,
        };
        // If this fails, only the languages that fork are affected. Their zygotes then report the failure.
        crate::sys::launch::allow_zygotes().ok();
        // The bounding set acts only at exec, so the launcher can empty it once for all programs.
        for bit in 0..u64::BITS {
            match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
                Err(rustix::io::Errno::INVAL) => break,
                result => result.step("empty the capability bounding set")?,
            }
        }
        Ok(identity)
    }

    /// Returns how many of the judge's own processes RLIMIT_NPROC counts with the program's: launcher, init and
    /// zygotes. If programs have a uid of their own, only a zygote that has entered their sandbox has it too.
    pub fn companions(&self, zygotes: u64, has_zygote_inside: bool) -> u64 {
        if self.claim.is_some() { has_zygote_inside.into() } else { 2 + zygotes }
    }

    /// Returns the uid that a program has to change to, or `None` if it inherits the uid from the launcher.
    pub fn uid_to_assume(&self) -> Option<u32> {
        self.claim.as_ref().map(|_| self.uid)
    }

    fn claim(range: UidRange) -> Result<Self> {
        let claims = OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(CLAIMS)
            .on("open", CLAIMS)
            .map_err(needs(WRITABLE_RUN))?;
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
            Some(uid) => Ok(Self { uid, claim: Some(claims), is_host_root: false }),
            None => Err(Error::new(format!(
                "uids {} to {last} are all taken by other slots: widen `uids` in the config",
                range.first
            ))),
        }
    }

    /// Enters a user namespace that maps two ids to themselves: the daemon's and the claimed one. Only a process
    /// outside the namespace may write such a map, so a forked child stays outside to write it.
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
        let entered = create_user_namespace();
        let mapped =
            ours.write_all(&[0]).and_then(|()| frame::receive::<Result<()>>(&ours)).step("map the user namespace");
        nix::sys::wait::waitpid(mapper, None).step("wait for a child")?;
        entered?;
        mapped?.unwrap_or_else(|| Err(Error::new("the user namespace got no map"))).map(|()| self)
    }

    fn in_user_namespace(uid: u32) -> Result<Self> {
        let (host_uid, host_gid) = (geteuid(), getegid());
        // The host's root owns /proc, whatever number that user has here.
        let is_host_root = fs::metadata("/proc").on("inspect", "/proc")?.uid() == host_uid.as_raw();
        create_user_namespace()?;
        for (file, line) in [
            ("setgroups", "deny".to_owned()),
            ("uid_map", format!("{uid} {host_uid} 1")),
            ("gid_map", format!("{uid} {host_gid} 1")),
        ] {
            fs::write(format!("/proc/self/{file}"), line).step(format_args!("write the user namespace's {file}"))?;
        }
        Ok(Self { uid, claim: None, is_host_root })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_mapped_only_if_all_of_its_ids_are() {
        for (map, is_whole) in [
            ("         0          0 4294967295\n", true),
            ("0 1000 1\n1 100000 65536\n", true),
            ("0 1000 1\n", false),
            ("100 5 9\n", false),
            ("101 5 10\n", false),
            ("104 900 6\n100 5 4\n", true),
        ] {
            assert_eq!(is_mapped(UidRange { first: 100, count: 10 }, map), is_whole, "{map}");
        }
    }
}
