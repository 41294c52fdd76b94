//! What is left of a report for a caller who may not see hidden cases (docs/roles.md).

use crate::model::{Report, ShownCase, Verdict};

/// A program chooses its own exit status, output, time and memory, and can spell its input in any of
/// them. So of a hidden case only the verdict and the cause are left.
///
/// `own` is whether the caller started the run. Nothing in another's run is theirs to see.
pub fn withhold(mut report: Report, own: bool) -> Report {
    // The caller sent all of its cases.
    if own && report.problem.is_none() {
        return report;
    }
    let is_open = |case: &ShownCase| own && case.whole().is_some_and(|case| case.sample);
    if report.verdict == Verdict::JudgeError {
        // It may cost no attempt, so it must teach as little as it can. Its message may name a blob, too.
        report.cases.retain(is_open);
        report.passed = report.cases.iter().filter(|case| case.verdict() == Verdict::Accepted).count();
        report.error = Some("the judge failed, or the run was cancelled; an author can see which".to_owned());
    }
    report.cases = report.cases.into_iter().map(|case| if is_open(&case) { case } else { case.withheld() }).collect();
    for case in &mut report.cases {
        if let ShownCase::Whole(sample) = case {
            let sample = std::sync::Arc::make_mut(sample);
            (sample.judge_message, sample.checker) = (None, None);
        }
    }
    // A compiler quotes the source.
    report.compile.take_if(|_| !own);
    report
}
