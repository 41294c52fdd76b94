//! Spreads blocking work on many files over a few threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const MAX_THREADS: usize = 4;
/// Starting a thread pays only if it gets about this many items.
const ITEMS_PER_THREAD: usize = 16;

/// Returns the results in the order of the items, or the error of the first item that has failed.
pub fn try_map<T: Sync, U: Send, E: Send>(items: &[T], work: impl Fn(&T) -> Result<U, E> + Sync) -> Result<Vec<U>, E> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(indices.map_while(|index| Some((index, work(items.get(index)?)))))
    };
    let mut results = thread::scope(|scope| {
        // If a thread cannot be started, the others do its part.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_items).ok();
        let others: Vec<_> = (1..MAX_THREADS.min(items.len() / ITEMS_PER_THREAD)).filter_map(start).collect();
        let mut results = take_items();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_results_and_the_error_are_those_of_a_plain_loop() {
        for count in [0, 1, 40, 5_000] {
            let items = Vec::from_iter(0..count);
            for limit in [30, u32::MAX] {
                let work = |&item: &u32| if item < limit { Ok(2 * item) } else { Err(item) };
                assert_eq!(try_map(&items, work), items.iter().map(work).collect());
            }
        }
    }
}
