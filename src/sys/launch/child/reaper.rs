//! Reaps init's children, and adds up what they have used.
//!
//! `RUSAGE_CHILDREN` cannot do this, because its peak would include init's earlier programs.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;

use super::clone;

#[derive(Default)]
pub(super) struct Reaper {
    pub cpu: Duration,
    pub max_rss: u64,
}

impl Reaper {
    pub fn of(usage: &libc::rusage) -> Self {
        let [user, system] = [usage.ru_utime, usage.ru_stime].map(|time| {
            let micros = Duration::from_micros(time.tv_usec.cast_unsigned());
            Duration::from_secs(time.tv_sec.cast_unsigned()).saturating_add(micros)
        });
        Self { cpu: user.saturating_add(system), max_rss: usage.ru_maxrss.cast_unsigned() << 10 }
    }

    /// Returns the pid and the status of a child that has ended. With `blocks`, this waits for one.
    pub fn reap(&mut self, blocks: bool) -> nix::Result<Option<(i64, ExitStatus)>> {
        // SAFETY: any bytes are a valid `rusage`.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        let options = if blocks { 0 } else { libc::WNOHANG as usize };
        let words =
            [usize::MAX, (&raw mut status).expose_provenance(), options, (&raw mut usage).expose_provenance(), 0];
        // SAFETY: the kernel writes only the status and the usage, which outlive the call.
        let pid = match unsafe { clone::syscall(libc::SYS_wait4, words) } {
            Ok(0) | Err(Errno::EINTR) => return Ok(None),
            pid => pid?,
        };
        let Self { cpu, max_rss } = Self::of(&usage);
        self.add(cpu, max_rss);
        Ok(Some((pid, ExitStatus::from_raw(status))))
    }

    pub fn add(&mut self, cpu: Duration, max_rss: u64) {
        (self.cpu, self.max_rss) = (self.cpu.saturating_add(cpu), self.max_rss.max(max_rss));
    }
}
