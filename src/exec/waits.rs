//! Measures how long a program's threads have waited for a CPU. The samples are kept after the threads exit.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::Time;

/// One thread's `schedstat`.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub ran: Time,
    /// The time that the thread has spent on a run queue.
    pub waited: Time,
}

pub struct Thread {
    pub id: i32,
    /// This is read before `schedule`. The kernel counts a wait only when it ends, and a sleeping thread has no wait in
    /// progress.
    pub is_asleep: bool,
    pub schedule: Schedule,
}

#[derive(Default)]
pub struct Waits {
    last: WaitSample,
    /// For each thread id: the last sample at which the thread was asleep or did not exist yet, and its `schedstat`
    /// then.
    before: HashMap<i32, (WaitSample, Schedule)>,
    /// The monotonic time of the last `estimate`, and the program's CPU time then.
    sampled: Option<(Duration, Time)>,
    /// The time in which the program had a runnable thread, minus the CPU time that the program got.
    unserved: Duration,
    /// The highest that `unserved` has been.
    estimate: Duration,
    /// Each thread's wait time at the last `estimate`, by thread id. This becomes `None` once any thread has ended.
    live_waits: Option<HashMap<i32, Time>>,
}

#[derive(Clone, Copy, Default)]
struct WaitSample {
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
    /// Records one sample. `cpu` is the whole program's CPU time, and must be read after `threads`.
    pub fn record(&mut self, threads: &[Thread], cpu: Time) {
        let last = self.last;
        for Thread { id, schedule: now, .. } in threads {
            let (before, then) = *self.before.entry(*id).or_insert((last, Schedule::default()));
            let (ran, waited) = (now.ran.saturating_sub(then.ran), now.waited.saturating_sub(then.waited));
            // Subtract the time that the program's other threads ran. The program cannot have caused the rest of the
            // wait.
            let own = waited.saturating_sub(cpu.saturating_sub(before.cpu).saturating_sub(ran));
            self.last.wait = self.last.wait.max(Time::from_micros(before.wait.micros() + own.micros()));
        }
        self.last.cpu = cpu;
        let asleep = threads.iter().filter(|thread| thread.is_asleep);
        self.before.extend(asleep.map(|thread| (thread.id, (self.last, thread.schedule))));
    }

    /// `record` misses the waits of threads that end, or take turns, between two samples. This method instead counts
    /// how often a sample finds any runnable thread, so it needs frequent samples.
    pub fn estimate(&mut self, threads: &[Thread], cpu: Time, now: Duration) {
        if let Some((then, cpu_then)) = self.sampled.replace((now, cpu)) {
            let wanted = if threads.iter().all(|thread| thread.is_asleep) { Duration::ZERO } else { now - then };
            self.unserved = (self.unserved + wanted).saturating_sub(cpu.saturating_sub(cpu_then).into());
            self.estimate = self.estimate.max(self.unserved);
        } else {
            self.live_waits = Some(HashMap::new());
        }
        let now: HashMap<_, _> = threads.iter().map(|thread| (thread.id, thread.schedule.waited)).collect();
        self.live_waits = self.live_waits.take().filter(|last| last.keys().all(|id| now.contains_key(id))).map(|_| now);
    }

    /// Returns the total wait. In `record`, two threads' waits add up only if one thread started or woke after the
    /// other's wait was sampled.
    pub fn total(&self) -> Time {
        // While no thread has ended, the kernel's own figures bound the estimate.
        let at_most = self.live_waits.as_ref().map(|waits| waits.values().map(|&wait| Duration::from(wait)).sum());
        self.last.wait.max(self.estimate.min(at_most.unwrap_or(Duration::MAX)).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread's id, its run time and its wait time.
    type ThreadSample = (i32, u64, u64);
    /// A test adds this to a thread's id to mark the thread as asleep.
    const ASLEEP: i32 = 100;

    /// Each sample has the threads and the program's CPU time.
    fn total(samples: &[(&[ThreadSample], u64)]) -> u64 {
        let (mut waits, time) = (Waits::default(), Time::from_micros);
        let thread = |&(id, ran, waited): &ThreadSample| Thread {
            id: id % ASLEEP,
            is_asleep: id > ASLEEP,
            schedule: Schedule { ran: time(ran), waited: time(waited) },
        };
        for (threads, cpu) in samples {
            waits.record(&threads.iter().map(thread).collect::<Vec<_>>(), time(*cpu));
        }
        waits.total().micros()
    }

    #[test]
    fn the_waits_of_threads_that_follow_one_another_add_up() {
        assert_eq!(total(&[(&[(1, 10, 30)], 10), (&[(2, 5, 20)], 15), (&[(2, 10, 40)], 20), (&[], 20)]), 70);
    }

    #[test]
    fn the_waits_of_threads_that_take_turns_add_up() {
        let first: &[ThreadSample] = &[(1, 10, 30), (ASLEEP + 2, 0, 0)];
        let second: &[ThreadSample] = &[(ASLEEP + 1, 10, 30), (2, 10, 40)];
        let third: &[ThreadSample] = &[(1, 20, 50), (ASLEEP + 2, 10, 40)];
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
    fn the_estimate_is_the_time_that_a_cpu_was_wanted_and_not_had() {
        // Samples are 10 ms apart, and each finds a new thread. A pair says whether that thread is runnable, and how
        // much CPU time was used since the last sample.
        let estimate = |samples: &[(bool, u64)]| {
            let (mut waits, mut cpu) = (Waits::default(), 0);
            for (number, &(is_runnable, used)) in (0_u64..).zip(samples.iter().cycle().take(101)) {
                cpu += used;
                let thread =
                    Thread { id: number.try_into().unwrap(), is_asleep: !is_runnable, schedule: Schedule::default() };
                waits.estimate(&[thread], Time::from_millis(cpu), Duration::from_millis(10 * number));
            }
            waits.total().micros() / 1_000
        };
        assert_eq!(estimate(&[(true, 2)]), 800, "crowded out");
        assert_eq!(estimate(&[(true, 10)]), 0, "one CPU to itself");
        assert_eq!(estimate(&[(true, 20)]), 0, "two CPUs to itself");
        assert_eq!(estimate(&[(false, 0)]), 0, "asleep");
        assert_eq!(estimate(&[(true, 5), (false, 5)]), 5, "working half of the time");
    }

    #[test]
    fn the_estimate_for_threads_that_last_is_no_more_than_they_waited() {
        let mut waits = Waits::default();
        let schedule = Schedule { ran: Time::default(), waited: Time::from_millis(7) };
        for number in 0..100 {
            waits.estimate(
                &[Thread { id: 1, is_asleep: false, schedule }],
                Time::default(),
                Duration::from_millis(10 * number),
            );
        }
        assert_eq!(waits.total(), schedule.waited);
    }

    #[test]
    fn waiting_for_its_own_threads_does_not_count() {
        assert_eq!(total(&[(&[(1, 10, 10), (2, 10, 10)], 20), (&[(3, 10, 10), (4, 10, 10)], 40)]), 0);
    }
}
