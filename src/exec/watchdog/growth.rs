//! Bounds how much shared memory a program can have filled, where the kernel does not tell.
//!
//! Each new page of shared memory causes a page fault in the program, and raises the host's total of shared memory. But
//! either figure can be too low. A child's faults are lost if no parent waits for the child, and memory that another
//! program frees hides a rise of the same size.

use std::mem::replace;

/// The kernel's count lags by some pages on each CPU, so a smaller fall in the host's shared memory means nothing.
const MIN_FALL: u64 = 512 << 10;

/// What one sample shows of the whole program, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub anonymous: u64,
    /// The files and System V objects, which are part of the host's shared memory too.
    pub in_files: u64,
    /// What the page faults can have brought in. This is `None` if a process ended while it was being read.
    pub faulted: Option<u64>,
    pub has_forked: bool,
}

/// An amount of new shared memory in bytes, by each of the two figures.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    by_faults: u64,
    on_host: u64,
}

impl Growth {
    pub fn since(self, then: Self) -> Self {
        Self { by_faults: self.by_faults - then.by_faults, on_host: self.on_host - then.on_host }
    }

    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self { by_faults: change(self.by_faults), on_host: change(self.on_host) }
    }
}

/// Adds up the growth from one sample to the next.
pub struct GrowthMeter {
    growth: Growth,
    /// The host's shared memory at the last sample.
    on_host: u64,
    /// The program's totals at the last sample.
    program: Totals,
    /// Whether the host's total has ever fallen by more than the program was seen to free. Then any rise may have been
    /// partly hidden, also one that came earlier.
    host_has_fallen: bool,
}

impl GrowthMeter {
    pub fn new(on_host: u64) -> Self {
        Self { growth: Growth::default(), on_host, program: Totals::default(), host_has_fallen: false }
    }

    pub fn growth(&self) -> Growth {
        self.growth
    }

    pub fn on_host(&self) -> u64 {
        self.on_host
    }

    pub fn host_has_fallen(&self) -> bool {
        self.host_has_fallen
    }

    /// `unmapped` is what was certain to be in the shared mappings that have gone since the last sample.
    pub fn record(&mut self, on_host: u64, now: Totals, unmapped: u64) {
        let now = Totals { faulted: now.faulted.or(self.program.faulted), ..now };
        let before = replace(&mut self.program, now);
        let freed = unmapped + before.in_files.saturating_sub(now.in_files);
        let expected = replace(&mut self.on_host, on_host).saturating_sub(freed);
        self.host_has_fallen |= on_host + MIN_FALL < expected;
        self.growth.on_host += on_host.saturating_sub(expected);

        let new_faults = now.faulted.unwrap_or(0).saturating_sub(before.faulted.unwrap_or(0));
        self.growth.by_faults += new_faults.saturating_sub(now.anonymous.saturating_sub(before.anonymous));
    }

    /// Returns the lowest figure that can be trusted, or the higher one if neither can.
    pub fn bound(&self, Growth { by_faults, on_host }: Growth) -> u64 {
        match (self.program.has_forked, self.host_has_fallen) {
            (false, false) => by_faults.min(on_host),
            (false, true) => by_faults,
            (true, false) => on_host,
            (true, true) => by_faults.max(on_host),
        }
    }
}
