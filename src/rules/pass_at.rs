//! The chance that at least one of k samples passes.

/// For a task with `n` samples, of which `passed` did: 1 - C(n - passed, k) / C(n, k). `None` if `n` is below `k`.
pub fn pass_at(k: u32, n: u32, passed: u32) -> Option<f64> {
    let none_passes = |drawn| f64::from((n - passed).saturating_sub(drawn)) / f64::from(n - drawn);
    (n >= k).then(|| 1.0 - (0..k).map(none_passes).product::<f64>())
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
}
