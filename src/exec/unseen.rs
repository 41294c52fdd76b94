//! Bounds the page faults that no sample has seen, for a program that has no cgroup and is not traced.
//!
//! A child that ends may leave no trace of its last faults. So all of the host's faults count between two samples, if the
//! program had a child or may have started one. Other programs can raise this bound, but cannot lower it.

use nix::unistd::Pid;

use crate::sys::procfs;

/// If the host's count cannot be read, a sample assumes more faults than any program has time for.
const UNKNOWN: u64 = 1 << 24;

#[derive(Default)]
pub struct UnseenFaults {
    /// The bound, since the program's start.
    pub total: u64,
    /// The faults of the host and of the listed processes, at the last sample.
    host: Option<u64>,
    listed: u64,
    had_children: bool,
    /// The newest pid, at the last two samples. A child that starts just before a sample still runs after it.
    last_pids: [Option<Pid>; 2],
}

impl UnseenFaults {
    /// Call this before the program starts.
    pub fn new() -> Self {
        Self { host: host_faults(), ..Self::default() }
    }

    /// `listed` is the total of the faults of the `processes` that this sample has found.
    pub fn sample(&mut self, processes: &[Pid], listed: u64) {
        let (host, last_pid) = (host_faults(), last_pid());
        let may_have_forked = last_pid.is_none() || last_pid != self.last_pids[0].or(processes.first().copied());
        if std::mem::replace(&mut self.had_children, processes.len() > 1) || may_have_forked {
            let of_host = host.zip(self.host).map_or(UNKNOWN, |(now, before)| now.saturating_sub(before));
            self.total += of_host.saturating_sub(listed.saturating_sub(self.listed));
        }
        (self.host, self.listed, self.last_pids) = (host, listed, [self.last_pids[1], last_pid]);
    }
}

fn host_faults() -> Option<u64> {
    procfs::number(&procfs::read("/proc/vmstat")?, "pgfault")
}

/// Returns the pid that was given out last. `/proc/loadavg` has it too, but a container's runtime may fake that file.
fn last_pid() -> Option<Pid> {
    procfs::pids(&procfs::read("/proc/sys/kernel/ns_last_pid")?).next()
}
