//! How long a program's threads have waited for a CPU, by samples that outlast the threads.

use std::collections::HashMap;

use crate::model::Time;

/// One thread's `schedstat`.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub ran: Time,
    /// On a run queue.
    pub waited: Time,
}

pub struct Thread {
    pub id: u32,
    /// Read before `schedule`. A wait shows only once it is over, and a thread that is asleep has none under way.
    pub is_asleep: bool,
    pub schedule: Schedule,
}

#[derive(Default)]
pub struct Waits {
    last: Look,
    /// For each thread, by its id: the last look at which it was asleep or had not begun, and its figures then.
    before: HashMap<u32, (Look, Schedule)>,
}

#[derive(Clone, Copy, Default)]
struct Look {
    cpu: Time,
    wait: Time,
}

impl Schedule {
    pub fn parse(text: &str) -> Option<Self> {
        let mut times = text.split(' ').map(|nanos| Some(Time::from_micros(nanos.parse::<u64>().ok()? / 1_000)));
        Some(Self { ran: times.next()??, waited: times.next()?? })
    }
}

impl Waits {
    /// `cpu` is the whole program's, read after its threads.
    pub fn see(&mut self, threads: &[Thread], cpu: Time) {
        let last = self.last;
        for Thread { id, schedule: now, .. } in threads {
            let (before, then) = *self.before.entry(*id).or_insert((last, Schedule::default()));
            let (ran, waited) = (now.ran.saturating_sub(then.ran), now.waited.saturating_sub(then.waited));
            // What it waited, less all that the others ran meanwhile: that much the program did not bring on itself.
            let own = waited.saturating_sub(cpu.saturating_sub(before.cpu).saturating_sub(ran));
            self.last.wait = self.last.wait.max(Time::from_micros(before.wait.micros() + own.micros()));
        }
        self.last.cpu = cpu;
        let asleep = threads.iter().filter(|thread| thread.is_asleep);
        self.before.extend(asleep.map(|thread| (thread.id, (self.last, thread.schedule))));
    }

    /// A lower bound. The waits of threads add up only where one began or woke after the other's was seen.
    pub fn total(&self) -> Time {
        self.last.wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its id, what it ran and what it waited.
    type Seen = (u32, u64, u64);
    /// Added to the id of a thread that is asleep.
    const ASLEEP: u32 = 100;

    /// Each look has the threads and the program's CPU time.
    fn total(looks: &[(&[Seen], u64)]) -> u64 {
        let (mut waits, time) = (Waits::default(), Time::from_micros);
        let thread = |&(id, ran, waited): &Seen| Thread {
            id: id % ASLEEP,
            is_asleep: id > ASLEEP,
            schedule: Schedule { ran: time(ran), waited: time(waited) },
        };
        for (threads, cpu) in looks {
            waits.see(&threads.iter().map(thread).collect::<Vec<_>>(), time(*cpu));
        }
        waits.total().micros()
    }

    #[test]
    fn the_waits_of_threads_that_follow_one_another_add_up() {
        assert_eq!(total(&[(&[(1, 10, 30)], 10), (&[(2, 5, 20)], 15), (&[(2, 10, 40)], 20), (&[], 20)]), 70);
    }

    #[test]
    fn the_waits_of_threads_that_take_turns_add_up() {
        let first: &[Seen] = &[(1, 10, 30), (ASLEEP + 2, 0, 0)];
        let second: &[Seen] = &[(ASLEEP + 1, 10, 30), (2, 10, 40)];
        let third: &[Seen] = &[(1, 20, 50), (ASLEEP + 2, 10, 40)];
        assert_eq!(total(&[(first, 10), (second, 20), (third, 30)]), 90);
    }

    #[test]
    fn a_wait_that_shows_late_is_not_added_to_one_at_the_same_time() {
        assert_eq!(total(&[(&[(1, 0, 50), (2, 0, 0)], 0), (&[(ASLEEP + 1, 5, 50), (2, 5, 55)], 10)]), 50);
    }

    #[test]
    fn threads_that_wait_at_once_count_once() {
        assert_eq!(total(&[(&[(1, 0, 50), (2, 0, 50)], 0), (&[(1, 10, 90), (2, 10, 80)], 20)]), 80);
    }

    #[test]
    fn a_thread_that_one_look_misses_counts_once() {
        assert_eq!(total(&[(&[(1, 10, 30)], 10), (&[], 10), (&[(1, 20, 60)], 20)]), 60);
    }

    #[test]
    fn waiting_for_its_own_threads_does_not_count() {
        assert_eq!(total(&[(&[(1, 10, 10), (2, 10, 10)], 20), (&[(3, 10, 10), (4, 10, 10)], 40)]), 0);
    }
}
