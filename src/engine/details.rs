//! Limits how much text a report holds about its cases, however many cases there are.

use crate::model::{CaseReport, Verdict};

/// How many bytes of JSON the details of one kind of case may take.
const BUDGET: u64 = 512 << 10;

/// The bytes that have been used so far, by whether a case is a sample and by whether it passed.
///
/// Samples have their own budget, because what a sample shows must reveal nothing about the hidden cases. Failed cases
/// have their own, so that the first of them always keeps its details.
#[derive(Default)]
pub struct DetailBudget([[u64; 2]; 2]);

impl DetailBudget {
    /// Removes the case's details if they do not fit. Call this in the order of the cases.
    pub fn apply(&mut self, case: &mut CaseReport) {
        let used = &mut self.0[usize::from(case.sample)][usize::from(case.verdict == Verdict::Accepted)];
        *used += case.details_length();
        if *used > BUDGET {
            case.omit_details();
        }
    }
}
