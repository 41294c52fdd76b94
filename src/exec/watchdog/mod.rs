//! Memory and process limits by sampling, for hosts that delegate no `memory` or `pids` controller.
//!
//! A brief peak can fall between two samples (docs/verdicts.md).

mod amount;
mod descriptors;
mod faults;
mod host;
mod inherited;
mod shared;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use self::amount::{Amount, BYTES_PER_MICROSECOND, bytes};
use self::descriptors::OpenFiles;
use self::faults::{FaultMeter, ProgramTotals};
use self::host::{HostMemory, LAG};
pub use self::inherited::InheritedMemory;
use self::shared::SharedMemory;
use super::check::Check;
use super::usage::Usage;
use crate::error::{Context, Result};
use crate::model::{Evidence, KillReason, Limits, Size, Time};
use crate::sandbox::{Sandbox, Scratch, UnixSockets};
use crate::sys::launch::Ending;
use crate::sys::{self, procfs};

/// The longest time between two samples.
const INTERVAL: Duration = Duration::from_millis(10);
/// The most that a pipe holds, unless the host's `fs.pipe-max-size` is raised.
const LARGEST_PIPE: u64 = 1 << 20;

pub struct Watchdog<'a> {
    limits: &'a Limits,
    scratch: &'a Scratch,
    /// Whether the program has its own namespaces. Then all System V memory belongs to the program.
    isolated: bool,
    /// Whether the watchdog has to enforce the process limit, because RLIMIT_NPROC cannot.
    counts_processes: bool,
    /// This is `None` without namespaces.
    sockets: Option<&'a UnixSockets>,
    shared: SharedMemory,
    faults: FaultMeter,
    host: HostMemory,
    inherited: &'a InheritedMemory,
    input_size: Size,
    /// This is `None` for a compiler, because the size of the files that it maps is not known.
    code_size: Option<Size>,
    peak: u64,
    /// The largest resident memory of any process, not counting anonymous memory.
    peak_mapped: u64,
    /// What the last sample measured.
    last: MemorySample,
    /// The most memory that could not be counted, in any sample that may have been over the limit.
    uncounted: Option<u64>,
    /// How many descriptors were in transit through sockets at the last sample.
    in_transit: u64,
}

/// The program's memory at one time, in bytes.
#[derive(Clone, Copy, Default)]
struct MemorySample {
    certain: u64,
    /// What the program may hold on top of `certain`.
    possible: u64,
    /// The part of `possible` that the rise in the host's shared memory can account for, and the pipes in transit.
    likely: u64,
    /// The shared memory in `certain` and in `possible`.
    shared: Amount,
}

/// One process's memory, from its `status`, in bytes.
struct Process {
    pid: Pid,
    folder: PathBuf,
    anonymous: u64,
    shared: u64,
    file_backed: u64,
    page_tables: u64,
    threads: u64,
}

impl<'a> Watchdog<'a> {
    pub fn new(
        limits: &'a Limits,
        scratch: &'a Scratch,
        any_memfd: &File,
        sandbox: &'a Sandbox,
        inherited: &'a InheritedMemory,
        input_size: Size,
        code_size: Option<Size>,
    ) -> Result<Self> {
        let sockets = sandbox.sockets.as_ref();
        let isolated = sockets.is_some();
        let shared = SharedMemory::new(any_memfd.metadata().step("inspect the launcher's output")?.dev(), isolated);
        Ok(Self {
            limits,
            scratch,
            isolated,
            counts_processes: !sandbox.can_limit_processes(),
            sockets,
            shared,
            faults: FaultMeter::default(),
            host: HostMemory::new(),
            inherited,
            input_size,
            code_size,
            peak: 0,
            peak_mapped: 0,
            last: MemorySample::default(),
            uncounted: None,
            in_transit: 0,
        })
    }

    /// `cpu` is the program's CPU time so far.
    pub fn check(&mut self, usage: &mut Usage<'_>, cpu: Time) -> Result<Check> {
        let totals = ProgramTotals { cpu: cpu.into(), unseen_faults: usage.cpu_time.unseen_faults.total };
        if self.peak == 0 {
            self.faults.start_from(self.inherited_from(usage.zygote));
        }
        let processes = read_processes(usage)?;
        if self.counts_processes
            && processes.iter().map(|process| process.threads).sum::<u64>() > self.limits.pids.into()
        {
            return Ok(Check::Kill(KillReason::Pids));
        }
        let mut used = self.measure(&processes, totals)?;
        if used.certain > self.peak && processes.len() > 1 {
            // Processes are read one by one. If one exits meanwhile, its share of a page is counted again for the next
            // process. So a new peak is measured a second time.
            let again = self.measure(&read_processes(usage)?, totals)?;
            used = MemorySample { certain: used.certain.min(again.certain), ..again };
        }
        if self.shared.is_uncertain() {
            // Otherwise the faults of other programs on the host would keep raising the bound.
            usage.count_every_child()?;
        }
        (self.peak, self.last) = (self.peak.max(used.certain), used);
        self.peak_mapped =
            processes.iter().map(|process| process.file_backed + process.shared).fold(self.peak_mapped, u64::max);
        // A program that may be over its limit cannot pass. It is not killed yet, because a later sample may prove MLE.
        if used.certain + used.possible > self.limits.memory.0 {
            self.uncounted = self.uncounted.max(Some(used.possible));
        }
        // Waiting a little longer lets `confirmed` show the excess, in spite of the lag in the host's count.
        Ok(match self.limits.memory.0.checked_sub(used.certain + used.likely.saturating_sub(4 * LAG)) {
            Some(room) => Check::AgainIn(time_to_next_sample(room)),
            None => Check::Kill(KillReason::Memory),
        })
    }

    /// Writes the peak memory into `evidence`, after a last check for a peak that fell between samples.
    pub fn finish(self, ending: &Ending, zygote: Option<Pid>, evidence: &mut Evidence) -> Result<()> {
        let resident = self.resident_peak(ending).certain;
        let mut peak = Size(self.peak.max(resident).max(self.scratch.memory()?.0 + self.system_v()));
        if peak <= self.limits.memory && self.uncounted.is_some() {
            peak = peak.max(Size(self.last.certain + self.confirmed()));
        }
        evidence.memory_uncounted = self.uncounted.filter(|_| peak <= self.limits.memory).map(Size);
        evidence.watchdog_memory = (peak > self.limits.memory).then_some(peak);
        // A program that ended before the first sample still used a page of stack. A fork also had its zygote's memory.
        let inherited = self.inherited_from(zygote.filter(|_| self.peak == 0)).min(self.limits.memory.0);
        evidence.memory = peak.max(Size(inherited)).max(Size::kib(4));
        Ok(())
    }

    /// Returns how much of the last sample's `possible` shared memory the program did hold. The program must be dead.
    fn confirmed(&self) -> u64 {
        let Amount { certain, possible } = self.last.shared;
        let freed = self.host.freed().saturating_sub(certain).min(self.last.likely).min(possible);
        // A neighbour can free memory at the same moment. So the host's figures count only if they are close to the
        // program's own.
        if freed + 2 * LAG >= possible - possible / 16 { freed } else { 0 }
    }

    /// Whether the program has crashed, and the samples cannot tell if it was over its limit then.
    pub fn may_have_missed_an_overflow(&self, ending: &Ending) -> bool {
        let Amount { certain, possible } = self.resident_peak(ending);
        (certain..certain + possible).contains(&self.limits.memory.0)
    }

    /// Returns the part of `ru_maxrss` that counts as memory. The rest is mapped files.
    fn resident_peak(&self, ending: &Ending) -> Amount {
        let Some(Size(code)) = self.code_size else { return Amount::default() };
        let without_any_file = ending.max_rss.saturating_sub(self.input_size.0 + code.max(self.peak_mapped));
        // Rust turns the SIGSEGV of a stack overflow into SIGABRT.
        if ![Signal::SIGSEGV, Signal::SIGABRT].iter().any(|&signal| ending.signal == Some(signal as i32)) {
            return Amount { certain: without_any_file, possible: 0 };
        }
        // Many programs give a thread a stack as large as the limit. That stack overflows exactly at the limit, where
        // the unknown size of the mapped files would make the verdict random. So a program that crashes with more than
        // half of its limit is charged for its code. It is also charged for its input, if a sample at that size has
        // shown what it had mapped.
        let without_seen_files = ending.max_rss.saturating_sub(self.peak_mapped.saturating_sub(code));
        let half = self.limits.memory.0 / 2;
        let certain = match () {
            () if self.peak > half => without_seen_files,
            () if without_any_file > half => without_seen_files - self.input_size.0,
            () => without_any_file,
        };
        Amount { certain, possible: without_seen_files - certain }
    }

    /// Adds up anonymous and shared memory, page tables, the files in the scratch space, and the data in pipes and
    /// sockets. Each page counts once.
    fn measure(&mut self, processes: &[Process], totals: ProgramTotals) -> Result<MemorySample> {
        let distinct: Vec<_> = (0..processes.len())
            .filter(|&index| {
                !processes[..index].iter().any(|earlier| sys::share_memory(earlier.pid, processes[index].pid))
            })
            .map(|index| &processes[index])
            .collect();
        let listed = || distinct.iter().map(|process| process.anonymous);
        let (largest, sum) = (listed().max().unwrap_or(0), listed().sum::<u64>());
        // After a fork, parent and child each report their shared pages in full. Dividing those pages between them
        // needs a walk of every page table. The walk is skipped if it could add only a little, and the program is far
        // below its limit.
        let anonymous = match sum == largest || (sum - largest <= largest / 8 && sum < self.limits.memory.0 / 4) {
            true => largest,
            false => distinct
                .iter()
                .filter_map(|process| procfs::read(process.folder.join("smaps_rollup")))
                .map(|text| bytes(&text, "Pss_Anon:") + bytes(&text, "SwapPss:"))
                .sum(),
        };
        let open = OpenFiles::of(processes.iter().map(|process| process.folder.as_path()), self.shared.device);
        let in_files = self.system_v() + self.scratch.memory()?.0;
        // These two are read before the mappings, so that they include no page of an object that this sample misses.
        let filled = self.faults.advance(processes.iter().map(|process| process.pid), totals, anonymous);
        let host_has_changed = self.host.sample();
        let had_shared = self.last.shared.certain > 0 || self.shared.is_uncertain();
        let may_have_shared = had_shared || filled > 0 || host_has_changed || processes.iter().any(|it| it.shared > 0);
        // Reading the mappings is slow for a runtime that has hundreds.
        let folders = Vec::from_iter(distinct.iter().filter(|_| may_have_shared).map(|it| it.folder.as_path()));
        let shared = self.shared.measure(&folders, &open.memory_files, filled);
        if !self.shared.is_uncertain() {
            self.faults.start_from(anonymous);
        }
        let likely = shared.possible.min(self.host.rise().saturating_sub(shared.certain + in_files));
        let buffers = open.in_pipes() + self.sockets.map_or(0, UnixSockets::memory);
        // Each descriptor in transit may be a full pipe. An ordinary program receives its descriptors at once, so they
        // count only if two samples in a row show them.
        let in_transit = std::mem::replace(&mut self.in_transit, open.in_transit()).min(open.in_transit());
        let page_tables: u64 = distinct.iter().map(|process| process.page_tables).sum();
        Ok(MemorySample {
            certain: anonymous + page_tables + shared.certain + buffers + in_files,
            possible: shared.possible + in_transit * LARGEST_PIPE,
            likely: likely + in_transit * LARGEST_PIPE,
            shared,
        })
    }

    fn inherited_from(&self, zygote: Option<Pid>) -> u64 {
        zygote.map_or(0, |zygote| self.inherited.of_fork_by(zygote))
    }

    fn system_v(&self) -> u64 {
        if self.isolated { sys::system_v_memory() } else { 0 }
    }
}

/// Returns the time until the next sample of a program that has `room` bytes left. Samples become more frequent
/// near the limit.
pub fn time_to_next_sample(room: u64) -> Duration {
    Duration::from_micros(room / BYTES_PER_MICROSECOND).min(INTERVAL)
}

fn read_processes(usage: &Usage<'_>) -> Result<Vec<Process>> {
    let read = |pid, folder: PathBuf| {
        let status = procfs::read(folder.join("status"))?;
        let anonymous = (procfs::number(&status, "RssAnon:")? << 10) + bytes(&status, "VmSwap:");
        let (shared, file_backed) = (bytes(&status, "RssShmem:"), bytes(&status, "RssFile:"));
        let (page_tables, threads) = (bytes(&status, "VmPTE:"), procfs::number(&status, "Threads:")?);
        Some(Process { pid, folder, anonymous, shared, file_backed, page_tables, threads })
    };
    // Once a process's first thread has exited, only its other threads show its memory.
    let by_any_thread = |pid| {
        read(pid, format!("/proc/{pid}").into()).or_else(|| procfs::threads(pid).find_map(|thread| read(pid, thread)))
    };
    Ok(usage.processes()?.into_iter().filter_map(by_any_thread).collect())
}
