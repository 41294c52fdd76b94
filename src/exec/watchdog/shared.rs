//! Measures shared anonymous memory. Such an object keeps every page that was ever touched while any part of it is
//! mapped. So it can hold far more pages than processes have mapped now.
//!
//! Only root may ask the kernel for the true size. Other users get an upper bound, which is the smaller of the object's
//! length and the program's [`Growth`] since it mapped the object. When the program dies, the fall in the host's shared
//! memory shows whether the program really held that much.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::stat::{major, minor};

use super::amount::{Amount, bytes};
use super::growth::{Growth, GrowthMeter, Totals};
use crate::sys::procfs;

/// If a process has more mappings than this, they are not examined one by one, because that would delay the next
/// sample.
const MAX_EXAMINED: usize = 1_000;

pub struct SharedMemory {
    /// The kernel's hidden tmpfs, behind shared anonymous mappings, memfds and System V segments.
    pub device: u64,
    /// Whether System V segments are counted elsewhere.
    skips_segments: bool,
    /// The shared memory objects, by inode.
    objects: HashMap<u64, SharedObject>,
    meter: GrowthMeter,
    /// What the last sample measured.
    last: Amount,
}

struct SharedObject {
    /// What was certain to be in the object at the last sample.
    counted: u64,
    /// The largest part of the object that was seen mapped.
    length: u64,
    /// The object may have been longer, and have been filled and partly unmapped before it was first seen. This is its
    /// share of the pages that were new in that sample, and that no mapping showed.
    cut_off: Growth,
    /// The growth at the last sample before the object was first seen.
    born: Growth,
}

/// What the mappings of one object show in one sample.
#[derive(Default)]
struct Mapped {
    extent: u64,
    resident: u64,
    true_size: Option<u64>,
}

impl SharedMemory {
    pub fn new(device: u64, skips_segments: bool) -> Self {
        let meter = GrowthMeter::new(host_shared_memory());
        Self { device, skips_segments, objects: HashMap::new(), meter, last: Amount::default() }
    }

    /// `processes` are the processes' folders in `/proc`. `open_files` has the sizes of their open memfds, by inode.
    /// `has_resident` tells whether any process has shared pages in its page tables.
    pub fn measure<'a>(
        &mut self,
        processes: impl Iterator<Item = &'a Path>,
        open_files: &HashMap<u64, u64>,
        has_resident: bool,
        totals: Totals,
    ) -> Amount {
        // Read the totals first, so that they include no page of an object that this sample misses.
        let (before, on_host) = (self.meter.growth(), host_shared_memory());
        let mut mapped = HashMap::new();
        if has_resident || !self.objects.is_empty() || on_host != self.meter.on_host() {
            processes.for_each(|process| self.read_mappings(process, &mut mapped));
        }
        mapped.retain(|inode, _| !open_files.contains_key(inode));
        let unmapped = self.objects.extract_if(|inode, _| !mapped.contains_key(inode)).map(|(_, it)| it.counted).sum();
        let mut known = open_files.values().sum::<u64>();
        self.meter.record(on_host, Totals { in_files: totals.in_files + known, ..totals }, unmapped);
        let growth = self.meter.growth();

        let new = || mapped.iter().filter(|(inode, _)| !self.objects.contains_key(inode)).map(|(_, now)| now);
        let (seen, count) = (new().map(|now| now.resident).sum(), (new().count() as u64).max(1));
        let cut_off = growth.since(before).map(|bytes| bytes.saturating_sub(seen) / count);
        let (mut resident, mut at_most, mut grown_in_all) = (0, 0, 0);
        for (inode, now) in mapped {
            let object =
                self.objects.entry(inode).or_insert(SharedObject { counted: 0, length: 0, cut_off, born: before });
            object.counted = now.true_size.unwrap_or(now.resident);
            if let Some(size) = now.true_size {
                known += size;
                continue;
            }
            object.length = object.length.max(now.extent);
            let grown = self.meter.bound(growth.since(object.born)).min(on_host);
            resident += now.resident;
            at_most += grown.min(object.length + self.meter.bound(object.cut_off));
            grown_in_all = grown.max(grown_in_all);
        }
        self.last = Amount { certain: known + resident, possible: at_most.min(grown_in_all).saturating_sub(resident) };
        self.last
    }

    /// Returns how much of the last sample's `possible` amount has now been freed. The program must be dead.
    pub fn confirmed(&self) -> u64 {
        // Others have been freeing memory, so a fall proves nothing about this program.
        if self.meter.host_has_fallen() {
            return 0;
        }
        let freed = self.meter.on_host().saturating_sub(host_shared_memory()).saturating_sub(self.last.certain);
        // The kernel's count lags by some pages on each CPU, and other programs change it too.
        if freed >= self.last.possible / 4 * 3 { self.last.possible } else { freed }
    }

    fn read_mappings(&self, process: &Path, mapped: &mut HashMap<u64, Mapped>) {
        let device = format!("{:02x}:{:02x}", major(self.device), minor(self.device));
        // The start, end, offset and inode of a mapping on that device.
        let parse = |header: &str| {
            let mut fields = header.split_ascii_whitespace();
            let ((start, end), offset) = (fields.next()?.split_once('-')?, fields.nth(1)?);
            let inode = fields.next().filter(|own| *own == device).and(fields.next())?.parse::<u64>().ok()?;
            let is_skipped = self.skips_segments && fields.next().is_some_and(|name| name.starts_with("/SYSV"));
            let [start, end, offset] = [start, end, offset].map(|number| u64::from_str_radix(number, 16).ok());
            (!is_skipped).then_some((start?, end?, offset?, inode))
        };
        let read = |name| procfs::read(process.join(name)).unwrap_or_default();
        let mappings: Vec<_> = read("maps").lines().filter_map(parse).collect();
        let is_examined = mappings.len() <= MAX_EXAMINED;
        let mut needs_residents = false;
        for (start, end, offset, inode) in mappings {
            let object = mapped.entry(inode).or_default();
            let file = || fs::metadata(process.join(format!("map_files/{start:x}-{end:x}"))).ok();
            object.extent = object.extent.max(offset.saturating_add(end - start));
            if is_examined && object.true_size.is_none() {
                object.true_size = file().filter(|file| file.ino() == inode).map(|file| file.blocks() * 512);
                needs_residents |= object.true_size.is_none();
            }
        }
        // Reading `smaps` walks the page tables, which takes much longer.
        if !needs_residents {
            return;
        }
        let mut current = None;
        for line in read("smaps").lines() {
            if !line.starts_with(|first: char| first.is_ascii_uppercase()) {
                current = parse(line).map(|(.., inode)| inode);
            } else if let Some(object) = current.and_then(|inode| mapped.get_mut(&inode)) {
                object.resident += bytes(line, "Pss:");
            }
        }
    }
}

fn host_shared_memory() -> u64 {
    let info = rustix::system::sysinfo();
    info.sharedram * u64::from(info.mem_unit)
}
