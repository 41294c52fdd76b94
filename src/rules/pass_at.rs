//! The chance that at least one of k samples passes.

/// More strays than this move a task's value too little to be worth computing.
const MAX_STRAYS_PER_TASK: u32 = 1_000;

/// Returns 1 - C(n - passed, k) / C(n, k), for a task with `n` samples of which `passed` passed. Returns `None` if `n`
/// is less than `k`.
fn pass_at(k: u32, n: u32, passed: u32) -> Option<f64> {
    let none_passes = |drawn| f64::from((n - passed).saturating_sub(drawn)) / f64::from(n - drawn);
    (n >= k).then(|| 1.0 - (0..k).map(none_passes).product::<f64>())
}

/// The samples of one task. A sample is unknown if it is JE or on a bad line.
#[derive(Clone, Copy, Default)]
pub struct Draws {
    pub passed: u32,
    pub failed: u32,
    pub unknown: u32,
}

impl Draws {
    pub fn count(self) -> u32 {
        self.passed + self.failed + self.unknown
    }
}

/// Returns the lowest and the highest mean of pass@k that the unknown samples allow. Each of the `strays` is a sample
/// for any of the tasks, or for one of the `unused` tasks that have no other sample.
pub fn pass_at_range(k: u32, tasks: &[Draws], strays: u32, unused: usize) -> Option<[f64; 2]> {
    let extreme = |passes: bool| {
        let (sign, gain) = if passes { (1.0, 1) } else { (-1.0, 0) };
        let (mut sum, mut steps) = (0.0, Vec::new());
        for task in tasks {
            let with = |more| pass_at(k, task.count() + more, task.passed + gain * (task.unknown + more));
            sum += with(0)?;
            steps.extend(
                (0..strays.min(MAX_STRAYS_PER_TASK)).filter_map(|more| Some(sign * (with(more + 1)? - with(more)?))),
            );
        }
        // Each further sample moves a task's value less than the one before, so the largest steps can be taken first.
        steps.sort_by(|a, b| b.total_cmp(a));
        let moved: Vec<f64> = [0.0]
            .into_iter()
            .chain(steps)
            .scan(0.0, |sum, step| {
                *sum += step;
                Some(*sum)
            })
            .collect();
        let mean = |new: u32| {
            let moved = moved[((strays - new) as usize).min(moved.len() - 1)];
            (sum + sign * moved + f64::from(gain * new)) / (tasks.len() as f64 + f64::from(new))
        };
        let max_new = if k == 1 { strays.min(unused.try_into().unwrap_or(u32::MAX)) } else { 0 };
        (0..=max_new).map(mean).max_by(|a, b| (sign * a).total_cmp(&(sign * b)))
    };
    Some([extreme(false)?, extreme(true)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_share_of_all_draws_that_hold_a_pass() {
        for (n, passed, k) in (1..=9).flat_map(|n| (0..=n).flat_map(move |c| (1..=n).map(move |k| (n, c, k)))) {
            let draws: Vec<u32> = (0..1 << n).filter(|draw: &u32| draw.count_ones() == k).collect();
            let good = draws.iter().filter(|draw| draw.trailing_zeros() < passed).count();
            assert!((pass_at(k, n, passed).unwrap() - good as f64 / draws.len() as f64).abs() < 1e-12);
        }
        assert_eq!((pass_at(3, 2, 2), pass_at(100, 100_000, 100_000)), (None, Some(1.0)));
    }

    #[test]
    fn unknown_samples_give_a_range() {
        let draws = |passed, failed, unknown| Draws { passed, failed, unknown };
        for (tasks, strays, unused, expected) in [
            (&[draws(1, 1, 0)][..], 0, 9, [0.5, 0.5]),
            (&[draws(1, 0, 1), draws(0, 0, 2)], 0, 0, [0.25, 1.0]),
            (&[draws(1, 0, 0), draws(0, 1, 0)], 1, 0, [0.25, 0.75]),
            (&[draws(3, 0, 0)], 1, 0, [0.75, 1.0]),
            (&[draws(3, 0, 0)], 1, 1, [0.5, 1.0]),
        ] {
            assert_eq!(pass_at_range(1, tasks, strays, unused), Some(expected));
        }
    }
}
