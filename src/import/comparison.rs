//! The flags with which the user replaces a problem's own way of comparing outputs.

use crate::model::{Comparison, Judging, Mode, Problem};

#[derive(clap::Args, Clone, Copy, Default, PartialEq)]
#[group(skip)]
pub struct ComparisonOverride {
    /// Compare outputs in this mode instead of the problem's own: lines, tokens, exact, kattis, wcmp and more
    #[arg(long, value_name = "MODE", help_heading = None)]
    compare: Option<Mode>,
    /// Accept numbers within this absolute or relative error (in the modes tokens and kattis, or in a function's
    /// results)
    #[arg(long, value_name = "ERROR", allow_hyphen_values = true, help_heading = None)]
    tolerance: Option<f64>,
}

impl ComparisonOverride {
    pub fn apply(&self, problem: &mut Problem) -> Result<(), String> {
        let judging = &problem.judging;
        let applies = judging.compares() || (judging.compares_results() && self.compare.is_none());
        if *self != Self::default() && !applies {
            return Err(String::from(
                "a checker, an interactor or tests decide this problem, so --compare and --tolerance do not apply",
            ));
        }
        let of_cases = problem.cases.iter_mut().filter_map(|case| case.settings.comparison.as_mut());
        of_cases
            .chain([&mut problem.comparison])
            .try_for_each(|own| self.applied_to(*own, judging).map(|new| *own = new))
    }

    pub fn only_tolerance(&self) -> Self {
        Self { compare: None, ..*self }
    }

    fn applied_to(&self, own: Comparison, judging: &Judging) -> Result<Comparison, String> {
        let mut comparison = match self.compare {
            Some(mode) if mode != own.mode => Comparison { mode, ..Comparison::default() },
            // A tolerance alone asks for a mode that has one.
            None if self.tolerance.is_some() && judging.compares() && own.mode != Mode::Kattis => Mode::Tokens.into(),
            _ => own,
        };
        if self.tolerance.is_some() {
            (comparison.absolute_tolerance, comparison.relative_tolerance) = (self.tolerance, self.tolerance);
        }
        comparison.check(judging).map(|()| comparison)
    }
}
