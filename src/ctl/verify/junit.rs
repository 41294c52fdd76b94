//! Renders the results of `verify` as JUnit XML, with a suite for each problem and a test for each solution.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::escape::{escape, escape_lines};
use crate::model::Verdict;
use crate::verify::{Severity, SolutionOutcome, Verification, Verified};

pub fn report(verification: &Verification) -> Result<String, String> {
    let mut report = Report::new("judgectl verify");
    report.add_test_suites(verification.problems.iter().map(suite));
    report.to_string().map_err(|error| error.to_string())
}

fn suite(problem: &Verified) -> TestSuite {
    let test = |name: &str, mut status: TestCaseStatus, reasons: &[String]| {
        if let Some(first) = reasons.first() {
            status.set_message(escape(first)).set_description(escape_lines(&reasons.join("\n")));
        }
        let mut test = TestCase::new(escape(name), status);
        test.set_classname(escape(&problem.path));
        test
    };
    let findings =
        |severity| problem.findings.iter().filter(move |it| it.severity == severity).map(|it| it.detail.clone());
    let errors: Vec<_> = problem.error.iter().cloned().chain(findings(Severity::Error)).collect();
    let status = match problem.error {
        Some(_) => TestCaseStatus::non_success(NonSuccessKind::Error),
        None if errors.is_empty() => TestCaseStatus::success(),
        None => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    let mut package = test("the package", status, &errors);
    package.set_system_out(escape_lines(&findings(Severity::Warning).collect::<Vec<_>>().join("\n")));

    let mut suite = TestSuite::new(escape(&problem.path));
    suite.add_test_case(package);
    for submission in &problem.submissions {
        let status = match submission.outcome {
            SolutionOutcome::Expected => TestCaseStatus::success(),
            SolutionOutcome::Skipped => TestCaseStatus::skipped(),
            SolutionOutcome::Unexpected if submission.verdict == Some(Verdict::JudgeError) => {
                TestCaseStatus::non_success(NonSuccessKind::Error)
            }
            SolutionOutcome::Unexpected => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        let mut test = test(&submission.path, status, &submission.reasons);
        test.set_time(submission.cases.iter().map(|cell| Duration::from(cell.cpu_ms)).sum());
        suite.add_test_case(test);
    }
    suite
}
