//! Takes figures by turns, and prints each row against its bound.

use std::time::Instant;

const ROUNDS: usize = 7;

pub enum Bound {
    /// The product's figure over the baseline's is at most this.
    Within(f64),
    /// The baseline's figure over the product's is at least this.
    Faster(f64),
}

#[derive(Default)]
pub struct Table {
    pub misses: usize,
}

impl Table {
    pub fn ratio(&mut self, work: &str, ours: f64, theirs: f64, bound: Bound) {
        let (holds, ratio) = match bound {
            Bound::Within(most) => (ours / theirs <= most, format!("{:.2}× | at most {most}×", ours / theirs)),
            Bound::Faster(least) => (theirs / ours >= least, format!("{:.2}× faster | {least}×", theirs / ours)),
        };
        self.row(holds, format!("{work} | {ours:.3} ms | {theirs:.3} ms | {ratio}"));
    }

    pub fn figure(&mut self, work: &str, ours: f64, most: f64, unit: &str) {
        self.row(ours <= most, format!("{work} | {ours:.1} {unit} | | | {most} {unit}"));
    }

    fn row(&mut self, holds: bool, cells: String) {
        self.misses += usize::from(!holds);
        println!("| {cells} |{}", if holds { "" } else { " MISSED" });
    }
}

/// The median of each. A first round warms the caches, and does not count.
pub fn by_turns(works: &mut [&mut dyn FnMut() -> f64]) -> Vec<f64> {
    let rounds: Vec<Vec<_>> = (0..=ROUNDS).map(|_| works.iter_mut().map(|work| work()).collect()).collect();
    (0..works.len()).map(|work| percentile(rounds[1..].iter().map(|round| round[work]), 50)).collect()
}

pub fn percentile(figures: impl Iterator<Item = f64>, percent: usize) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() * percent / 100]
}

pub fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}
