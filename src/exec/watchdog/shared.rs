//! Measures shared anonymous memory. Such an object keeps every page that was ever touched while any part of it is
//! mapped. So it can hold far more pages than processes have mapped now.
//!
//! Only root may ask the kernel for the true size. Other users get an upper bound, from the object's length and from
//! how much the program can have filled since it mapped the object.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::stat::{major, minor};

use super::amount::{Amount, bytes};
use crate::sys::procfs;

/// If a process has more mappings than this, they are not examined one by one, because that would delay the next
/// sample.
const MAX_EXAMINED: usize = 1_000;
/// A sample can miss a mapping that moves while it is read. So an object is forgotten only when this many samples
/// in a row have missed it.
const MAX_MISSES: u8 = 16;

pub struct SharedMemory {
    /// The kernel's hidden tmpfs, behind shared anonymous mappings, memfds and System V segments.
    pub device: u64,
    /// Whether System V segments are counted elsewhere.
    skips_segments: bool,
    /// The objects whose true size is not known, by inode.
    objects: HashMap<u64, SharedObject>,
    /// The most that the program can have filled since its start.
    filled: u64,
    /// The number of the last sample.
    sample: u64,
}

struct SharedObject {
    /// The largest part of the object that was seen mapped.
    length: u64,
    birth: Birth,
    /// How many samples in a row have not shown the object.
    misses: u8,
}

/// What the objects that first appeared in the same sample have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Birth {
    sample: u64,
    /// `SharedMemory::filled` at the sample before.
    filled_before: u64,
    /// Any of the objects may have been longer, and have been filled and partly unmapped before it was first seen. This
    /// is the most that can be hidden in that way.
    cut_off: u64,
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
        Self { device, skips_segments, objects: HashMap::new(), filled: 0, sample: 0 }
    }

    /// Whether the program has an object whose true size is not known.
    pub fn is_uncertain(&self) -> bool {
        !self.objects.is_empty()
    }

    /// `processes` are the processes' folders in `/proc`. `open_files` has the sizes of their open memfds, by inode.
    /// `newly_filled` is the most that the program can have filled since the last sample.
    pub fn measure(&mut self, processes: &[&Path], open_files: &HashMap<u64, u64>, newly_filled: u64) -> Amount {
        let mut mapped = HashMap::new();
        for process in processes {
            self.read_mappings(process, &mut mapped);
        }
        mapped.retain(|inode, _| !open_files.contains_key(inode));
        let known = mapped.values().filter_map(|it| it.true_size).chain(open_files.values().copied()).sum::<u64>();
        mapped.retain(|_, it| it.true_size.is_none());
        let resident = mapped.values().map(|it| it.resident).sum();
        self.update_objects(&mapped, newly_filled);
        Amount { certain: known + resident, possible: self.upper_bound().saturating_sub(resident) }
    }

    fn update_objects(&mut self, mapped: &HashMap<u64, Mapped>, newly_filled: u64) {
        self.sample += 1;
        let new = mapped.iter().filter(|(inode, _)| !self.objects.contains_key(inode));
        let cut_off = newly_filled.saturating_sub(new.map(|(_, now)| now.resident).sum());
        let birth = Birth { sample: self.sample, filled_before: self.filled, cut_off };
        self.filled += newly_filled;
        self.objects.retain(|_, object| {
            object.misses += 1;
            object.misses <= MAX_MISSES
        });
        for (&inode, now) in mapped {
            let object = self.objects.entry(inode).or_insert(SharedObject { length: 0, birth, misses: 0 });
            (object.length, object.misses) = (object.length.max(now.extent), 0);
        }
    }

    /// The most that the objects of the last sample can hold together.
    fn upper_bound(&self) -> u64 {
        let mut lengths = HashMap::<Birth, u64>::new();
        for object in self.objects.values().filter(|object| object.misses == 0) {
            *lengths.entry(object.birth).or_default() += object.length;
        }
        let filled_since = |birth: &Birth| self.filled - birth.filled_before;
        let bound = |(birth, length): (&Birth, &u64)| {
            // An object that only one sample shows is at worst a brief peak. Root, too, cannot read the size of an
            // object that is unmapped during the sample.
            let cut_off = if birth.sample == self.sample { 0 } else { birth.cut_off };
            filled_since(birth).min(length + cut_off)
        };
        lengths.iter().map(bound).sum::<u64>().min(lengths.keys().map(filled_since).max().unwrap_or(0))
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
