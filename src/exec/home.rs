//! Gives each launcher a home CPU, on which it stays while it starts one short program after another.
//!
//! A short execution is a chain of processes that wake each other in turn. Left to itself, the scheduler moves that chain to CPUs
//! that have to wake up and have cold caches, or queues two chains on one CPU while another is idle.

use std::time::Duration;

/// A launcher leaves its home once an execution has taken this long, or once it has been idle for this long. So it does not
/// stay on a CPU that a long program or other work keeps busy.
pub const SHORT: Duration = Duration::from_millis(20);
/// A launcher goes to its home after this many short executions in a row.
const SHORT_IN_A_ROW: u8 = 3;

/// The daemon's count of the launchers that are in use on each CPU.
pub struct HomeCpus {
    /// For each core, its CPUs and the number of launchers on each.
    cores: Vec<Vec<(usize, usize)>>,
}

/// A launcher's count of its latest executions that were short.
#[derive(Default)]
pub struct Burst(u8);

impl HomeCpus {
    /// `cores` has the CPUs of each core. Among equals, the first is used first.
    pub fn new(cores: Vec<Vec<usize>>) -> Self {
        Self { cores: cores.into_iter().map(|cpus| cpus.into_iter().map(|cpu| (cpu, 0)).collect()).collect() }
    }

    /// Returns the least used CPU, on the least used core. Among equals, a launcher keeps its `last` home.
    pub fn take(&mut self, last: Option<usize>) -> Option<usize> {
        let cpus = self.cores.iter_mut().flat_map(|cpus| {
            let on_core: usize = cpus.iter().map(|(_, launchers)| launchers).sum();
            cpus.iter_mut().map(move |cpu| (cpu, on_core))
        });
        let ((cpu, launchers), _) =
            cpus.min_by_key(|((cpu, launchers), on_core)| (*launchers, *on_core, Some(*cpu) != last))?;
        *launchers += 1;
        Some(*cpu)
    }

    pub fn give_back(&mut self, home: Option<usize>) {
        if let Some((_, launchers)) = self.cores.iter_mut().flatten().find(|(cpu, _)| Some(*cpu) == home) {
            *launchers -= 1;
        }
    }
}

impl Burst {
    /// Counts an execution that has taken this long, and returns whether the launcher should be at its home.
    pub fn goes_on_after(&mut self, execution: Duration) -> bool {
        self.0 = if execution < SHORT { self.0.saturating_add(1) } else { 0 };
        self.0 >= SHORT_IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_fill_the_cores_first_and_then_their_siblings() {
        let mut homes = HomeCpus::new(vec![vec![1, 3], vec![0, 2]]);
        assert_eq!([(); 6].map(|()| homes.take(None).unwrap()), [1, 0, 3, 2, 1, 0]);
        assert_eq!(HomeCpus::new(Vec::new()).take(Some(0)), None);
    }

    #[test]
    fn a_launcher_keeps_its_home_unless_another_is_less_used() {
        let mut homes = HomeCpus::new(vec![vec![0, 2], vec![1, 3]]);
        assert_eq!(homes.take(Some(3)), Some(3));
        assert_eq!(homes.take(Some(1)), Some(0));
        homes.give_back(Some(3));
        assert_eq!(homes.take(Some(1)), Some(1));
    }

    #[test]
    fn one_long_execution_ends_a_burst() {
        let mut burst = Burst::default();
        let is_at_home = [1, 1, 1, 19, 20, 1, 1, 1].map(|millis| burst.goes_on_after(Duration::from_millis(millis)));
        assert_eq!(is_at_home, [false, false, true, true, false, false, false, true]);
    }
}
