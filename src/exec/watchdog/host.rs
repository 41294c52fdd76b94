//! The host's total of shared memory. Other programs change it too, so it can never show that a program is within its
//! limit. It only decides when to kill a program that may be over its limit, and whether that kill was for MLE.

/// The kernel's count lags by some pages on each CPU, so a smaller change means nothing.
pub const LAG: u64 = 512 << 10;

pub struct HostMemory {
    at_start: u64,
    /// The total at the last sample.
    last: u64,
    has_fallen: bool,
}

impl HostMemory {
    pub fn new() -> Self {
        let at_start = total();
        Self { at_start, last: at_start, has_fallen: false }
    }

    /// Takes a sample, and returns whether the total has changed.
    pub fn sample(&mut self) -> bool {
        let before = std::mem::replace(&mut self.last, total());
        self.has_fallen |= self.last + LAG < before;
        self.last != before
    }

    /// How far the last sample was above the total at the program's start.
    pub fn rise(&self) -> u64 {
        self.last.saturating_sub(self.at_start)
    }

    /// The least that the program's death has freed since the last sample. If memory was also being freed while the program
    /// ran, a fall proves nothing.
    pub fn freed(&self) -> u64 {
        if self.has_fallen { 0 } else { self.last.saturating_sub(total() + LAG) }
    }
}

fn total() -> u64 {
    let info = rustix::system::sysinfo();
    info.sharedram * u64::from(info.mem_unit)
}
