//! Removes from a report what a caller may not see without access to hidden cases (docs/roles.md).

use std::sync::Arc;

use crate::model::{Report, ShownCase, Trial, Verdict};

/// Who looks at a run, if that caller may not see hidden cases.
#[derive(Clone, Copy, PartialEq)]
pub enum Viewer {
    /// Someone else started the run, so the caller may see no case's details.
    Outsider,
    /// A program chooses its own exit status, output, time and memory, and can encode its input in any of them. So a
    /// submitter sees only the verdict and the cause of a hidden case.
    Submitter,
    /// A backend is trusted not to write such programs, and sees the time and the memory too.
    Backend,
}

pub fn withhold(mut report: Report, viewer: Viewer) -> Report {
    let has_stored_cases = report.problem.is_some() || report.trial.as_ref().is_some_and(Trial::has_cases);
    // The caller sent all of the run's cases, so none is hidden from them.
    if viewer != Viewer::Outsider && !has_stored_cases {
        return report;
    }
    if report.verdict == Verdict::JudgeError {
        // A JE may cost no attempt, so it must reveal as little as possible. Its message may also name a blob.
        report.cases.retain(|case| viewer == Viewer::Backend || is_open(case, viewer));
        report.passed = report.cases.iter().filter(|case| case.verdict() == Verdict::Accepted).count();
        report.error = Some("the judge failed, or the run was cancelled; an author can see which".to_owned());
    }
    report.cases = report.cases.into_iter().map(|case| withhold_case(case, viewer)).collect();
    // A compiler's messages quote the source.
    report.compile.take_if(|_| viewer == Viewer::Outsider);
    report
}

/// Reduces one case of a stored problem.
pub fn withhold_case(case: ShownCase, viewer: Viewer) -> ShownCase {
    match (is_open(&case, viewer), case) {
        (true, ShownCase::Whole(mut whole)) => {
            let sample = Arc::make_mut(&mut whole);
            // After a rejudge, the run that executed the case may be someone else's.
            (sample.judge_message, sample.checker, sample.reused_from) = (None, None, None);
            ShownCase::Whole(whole)
        }
        (_, case) => case.withheld(viewer == Viewer::Backend),
    }
}

fn is_open(case: &ShownCase, viewer: Viewer) -> bool {
    viewer != Viewer::Outsider && case.whole().is_some_and(|case| case.sample)
}
