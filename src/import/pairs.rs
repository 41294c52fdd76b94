//! Pairs `NAME.in` with `NAME.ans` or `NAME.out`, as several formats do.

use std::collections::BTreeMap;

use super::notice::Lint;
use super::order::natural_key;
use super::reader::Reader;
use crate::model::Case;

pub struct Pair {
    pub stem: String,
    pub input: String,
    pub answer: Option<String>,
}

impl Reader {
    /// Pairs the inputs among these paths with their answers. The pairs are returned in natural order.
    pub fn pairs(&mut self, paths: impl IntoIterator<Item = String>) -> Result<Vec<Pair>, String> {
        let mut stems = BTreeMap::<String, [Vec<String>; 2]>::new();
        for path in paths {
            let Some((stem, extension)) = path.rsplit_once('.') else { continue };
            let side = match extension.to_lowercase().as_str() {
                "in" => 0,
                "ans" | "out" => 1,
                _ => continue,
            };
            stems.entry(stem.to_owned()).or_default()[side].push(path);
        }
        let mut pairs = Vec::new();
        for (stem, [inputs, answers]) in stems {
            match (&inputs[..], &answers[..]) {
                ([], answers) => answers.iter().for_each(|answer| self.orphan(answer)),
                ([first, second, ..], _) | (_, [first, second, ..]) => return Err(self.same_case(first, second)),
                ([input], answer) => pairs.push(Pair { stem, input: input.clone(), answer: answer.first().cloned() }),
            }
        }
        pairs.sort_by_cached_key(|pair| natural_key(&pair.stem));
        Ok(pairs)
    }

    pub fn orphan(&mut self, answer: &str) {
        self.warn(Lint::Orphan, format!("{} has no input, so it is not a case", self.show(answer)));
    }

    pub fn same_case(&self, first: &str, second: &str) -> String {
        format!("{} and {} are both for the same case: remove one", self.show(first), self.show(second))
    }

    pub fn no_answer(&self, input: &str) -> String {
        format!("{} has no answer: put a .ans or .out file of the same name beside it", self.show(input))
    }

    /// Reads one case. Unless `needs_answer` is set, a missing answer counts as empty.
    pub fn case(
        &mut self,
        name: String,
        input: &str,
        answer: Option<&str>,
        needs_answer: bool,
    ) -> Result<Case, String> {
        answer.into_iter().chain([input]).for_each(|path| self.warn_of_utf_16(path));
        let answer = match answer {
            Some(answer) => self.unix_file(answer)?,
            None if needs_answer => return Err(self.no_answer(input)),
            None => self.put(input, b"")?,
        };
        Ok(Case::new(name, self.input(input)?, answer))
    }
}

/// Returns a score for each item. The points that the stated scores leave of `total` are divided among the other items,
/// in equal whole numbers. The last items get the remainder.
pub fn share_out(total: f64, stated: &[Option<f64>]) -> Vec<f64> {
    let rest = (total - stated.iter().flatten().sum::<f64>()).max(0.0);
    let mut left = stated.iter().filter(|score| score.is_none()).count() as f64;
    let (each, remainder) = ((rest / left).floor(), rest % left);
    let mut next = || {
        left -= 1.0;
        each + (remainder - left).clamp(0.0, 1.0)
    };
    stated.iter().map(|score| score.unwrap_or_else(&mut next)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_last_get_the_remainder() {
        assert_eq!(share_out(100.0, &[None, Some(20.0), None, None]), [26.0, 20.0, 27.0, 27.0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_add_up(stated in prop::collection::vec(prop::option::of(0..5u8), 0..20), more in 1..150usize) {
            let stated: Vec<_> = stated.into_iter().map(|score| score.map(f64::from)).chain(vec![None; more]).collect();
            prop_assert_eq!(share_out(100.0, &stated).iter().sum::<f64>(), 100.0);
        }
    }
}
