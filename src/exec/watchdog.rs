//! Memory and process limits by sampling, for hosts that delegate no `memory` or `pids` controller.
//!
//! Each figure is a lower bound: a brief peak can be missed, but none is made up.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::sys::stat::{major, minor};
use nix::unistd::Pid;

use super::supervisor::Check;
use super::usage::Usage;
use crate::model::{Evidence, KillReason, Limits, Size};
use crate::sandbox::Scratch;
use crate::sys::launch::Ending;
use crate::sys::{self, Context, Result, procfs};

/// The longest time between two samples.
const INTERVAL: Duration = Duration::from_millis(10);
/// About the fastest that a program can fault memory in, so samples come closer near the limit.
const BYTES_PER_MICROSECOND: u64 = 4 << 10;

pub struct Watchdog<'a> {
    limits: &'a Limits,
    scratch: &'a Scratch,
    /// With namespaces, RLIMIT_NPROC holds the process limit, and all System V memory is the program's.
    isolated: bool,
    /// The kernel's hidden tmpfs, behind shared anonymous mappings, memfds and System V segments.
    shared_device: u64,
    input_size: Size,
    /// `None` for a compiler, which maps more than can be known.
    code_size: Option<Size>,
    peak: u64,
    /// The most that any process had resident and that was not anonymous.
    peak_mapped: u64,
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
        isolated: bool,
        (input_size, code_size): (Size, Option<Size>),
    ) -> Result<Self> {
        let shared_device = any_memfd.metadata().step("inspect the launcher's output")?.dev();
        Ok(Self { limits, scratch, isolated, shared_device, input_size, code_size, peak: 0, peak_mapped: 0 })
    }

    pub fn check(&mut self, usage: &Usage<'_>) -> Result<Check> {
        let processes = read_processes(usage)?;
        if !self.isolated && processes.iter().map(|process| process.threads).sum::<u64>() > self.limits.pids.into() {
            return Ok(Check::Kill(KillReason::Pids));
        }
        let mut used = self.measure(&processes)?;
        if used > self.peak && processes.len() > 1 {
            // Processes are read one by one. If one exits meanwhile, its share of a page is counted
            // again in the next one's, so a new peak has to show twice.
            used = used.min(self.measure(&read_processes(usage)?)?);
        }
        self.peak = self.peak.max(used);
        self.peak_mapped =
            processes.iter().map(|process| process.file_backed + process.shared).fold(self.peak_mapped, u64::max);
        Ok(match self.limits.memory.0.checked_sub(used) {
            Some(room) => Check::AgainIn(Duration::from_micros(room / BYTES_PER_MICROSECOND).min(INTERVAL)),
            None => Check::Kill(KillReason::Memory),
        })
    }

    /// Looks once more for a peak that fell between samples.
    pub fn finish(self, ending: &Ending, evidence: &mut Evidence) -> Result<()> {
        // `ru_maxrss` counts mapped files too, so all that they could have been comes off. But a
        // stack overflow ends exactly at the limit, where that doubt would leave its verdict to
        // chance: there, only what was seen mapped beside the code comes off.
        let overflowed = ending.signal == Some(Signal::SIGSEGV as i32) && self.peak > self.limits.memory.0 / 2;
        let mapped = |code: Size| match overflowed {
            true => self.peak_mapped.saturating_sub(code.0),
            false => self.input_size.0 + code.0.max(self.peak_mapped),
        };
        let resident = self.code_size.map_or(0, |code| ending.max_rss.saturating_sub(mapped(code)));
        let peak = Size(self.peak.max(resident).max(self.scratch.memory()?.0 + self.system_v()));
        evidence.watchdog_memory = (peak > self.limits.memory).then_some(peak);
        // One that was too brief to be sampled still had a page of stack.
        evidence.memory = peak.max(Size::kib(4));
        Ok(())
    }

    /// Anonymous and shared memory, page tables and the files in the scratch space, each page once.
    fn measure(&self, processes: &[Process]) -> Result<u64> {
        let distinct: Vec<_> = (0..processes.len())
            .filter(|&index| {
                !processes[..index].iter().any(|earlier| sys::share_memory(earlier.pid, processes[index].pid))
            })
            .map(|index| &processes[index])
            .collect();
        let listed = || distinct.iter().map(|process| process.anonymous);
        let (largest, sum) = (listed().max().unwrap_or(0), listed().sum::<u64>());
        // After a fork, parent and child each list the pages that they share in full. Dividing them up takes a walk
        // of every page table, which is spared where it could add little, and that little cannot matter.
        let anonymous = match sum == largest || (sum - largest <= largest / 8 && sum < self.limits.memory.0 / 4) {
            true => largest,
            false => distinct
                .iter()
                .filter_map(|process| procfs::read(process.folder.join("smaps_rollup")))
                .map(|text| bytes(&text, "Pss_Anon:") + bytes(&text, "SwapPss:"))
                .sum(),
        };
        let mapped: u64 =
            distinct.iter().filter(|process| process.shared > 0).map(|process| self.mapped_shared(process)).sum();
        let page_tables: u64 = distinct.iter().map(|process| process.page_tables).sum();
        Ok(anonymous + page_tables + mapped.max(self.memfds(processes) + self.system_v()) + self.scratch.memory()?.0)
    }

    /// Not simply `RssShmem`: the input and the program count there too if they lie on a tmpfs.
    fn mapped_shared(&self, process: &Process) -> u64 {
        let device = format!("{:02x}:{:02x}", major(self.shared_device), minor(self.shared_device));
        let is_shared = |header: &str| header.split(' ').nth(3) == Some(&device);
        let read = |name| procfs::read(process.folder.join(name)).unwrap_or_default();
        if !read("maps").lines().any(is_shared) {
            return 0;
        }
        let (mut total, mut counting) = (0, false);
        for line in read("smaps").lines() {
            if !line.starts_with(|first: char| first.is_ascii_uppercase()) {
                counting = is_shared(line);
            } else if counting {
                total += bytes(line, "Pss:");
            }
        }
        total
    }

    fn memfds(&self, processes: &[Process]) -> u64 {
        let descriptors = processes
            .iter()
            .flat_map(|process| fs::read_dir(process.folder.join("fd")).into_iter().flatten().flatten());
        let files = descriptors
            .filter_map(|entry| fs::metadata(entry.path()).ok())
            .filter(|file| file.dev() == self.shared_device);
        files.map(|file| (file.ino(), file.blocks() * 512)).collect::<HashMap<_, _>>().values().sum()
    }

    fn system_v(&self) -> u64 {
        if self.isolated { sys::system_v_memory() } else { 0 }
    }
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

fn bytes(text: &str, key: &str) -> u64 {
    procfs::number(text, key).unwrap_or(0) << 10
}

/// Counts the host's OOM kills, which without a memory controller is all that can be known of them.
pub struct HostOom(Option<u64>);

impl HostOom {
    pub fn new() -> Self {
        Self(procfs::read("/proc/vmstat").and_then(|text| procfs::number(&text, "oom_kill")))
    }

    /// The kills since the last call. An old one costs a retry, which then counts from here.
    pub fn new_kills(&mut self) -> Option<u64> {
        let before = std::mem::replace(self, Self::new());
        self.0?.checked_sub(before.0?)
    }
}
