//! Works out a function task's verdict from what its tests reported and how each side ended (docs/functions.md).

use crate::model::{TestCount, Verdict, words};

words! {
    /// What the harness on the tests' side can report.
    HarnessResult {
        /// From now on the tests handle data from the candidate, so the candidate may be the cause if they fail.
        Exposed = "exposed",
        /// The candidate has been loaded, and the tests have not called it yet.
        Alone = "alone",
        Passed = "passed",
        Failed = "failed",
        Raised = "raised",
        Unreadable = "unreadable",
        TooLarge = "too_large",
        /// One test has gone over a time limit that the task sets for each test.
        TooSlow = "too_slow",
        /// The candidate's side ended before it had read the candidate.
        Absent = "absent",
        Broken = "broken",
    }
}

/// Returns the last result on a line that starts with the token, and that result's message.
pub fn last_result(said: &str, token: &str) -> Option<(HarnessResult, String)> {
    said.lines().rev().find_map(|line| {
        let (word, message) = line.strip_prefix(token)?.strip_prefix(' ')?.split_once(' ')?;
        Some((word.parse().ok()?, serde_json::from_str(message).ok()?))
    })
}

/// Returns the last count of tests that the harness has reported.
pub fn last_count(said: &str, token: &str) -> TestCount {
    let count = |line: &str| {
        let (passed, total) =
            line.strip_prefix(token)?.strip_prefix(" progress ")?.trim_matches('"').split_once(' ')?;
        Some(TestCount { passed: passed.parse().ok()?, total: total.parse().ok()? })
    };
    said.lines().rev().find_map(count).unwrap_or_default()
}

/// Returns the verdict when the tests and the candidate run in separate processes. `own` is the candidate's failure,
/// and `tests` is the failure of the tests' process. `None` means JE, because the tests are at fault.
pub fn apart(own: Option<Verdict>, tests: Option<Verdict>, word: Option<HarnessResult>) -> Option<Verdict> {
    use Verdict::*;
    let verdict = match (tests, word?) {
        (Some(JudgeError), _) => return None,
        // This counts against the candidate. Otherwise it could turn its failure into JE, by returning a value that
        // takes too long to check.
        (Some(failure), HarnessResult::Exposed | HarnessResult::Passed) => failure,
        (None, HarnessResult::Absent) => return own.filter(|own| [TimeLimit, MemoryLimit].contains(own)),
        (_, HarnessResult::Alone | HarnessResult::Broken | HarnessResult::Absent) => return None,
        (None, HarnessResult::Passed) => Accepted,
        (_, HarnessResult::Failed | HarnessResult::Exposed) => WrongAnswer,
        (_, HarnessResult::Raised | HarnessResult::Unreadable) => RuntimeError,
        (_, HarnessResult::TooSlow) => TimeLimit,
        (_, HarnessResult::TooLarge) => OutputLimit,
    };
    Some(own.unwrap_or(verdict))
}

/// Like `apart`, for tests that run in the candidate's process.
pub fn together(own: Option<Verdict>, word: Option<HarnessResult>) -> Option<Verdict> {
    match word {
        None => apart(own, None, Some(HarnessResult::Absent)),
        // The process ended after the candidate had been read, and before the tests reported a ruling.
        Some(HarnessResult::Exposed) => apart(own, None, Some(HarnessResult::Raised)),
        word => apart(own, None, word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORDS: [&str; 10] =
        ["", "exposed", "alone", "passed", "failed", "raised", "unreadable", "too_large", "absent", "broken"];
    const ENDINGS: [&str; 6] = ["", "TLE", "MLE", "OLE", "RE", "JE"];

    #[test]
    fn each_ending_has_its_verdict() {
        for (own, tests, word, expected) in [
            ("", "", "failed", "WA"),
            ("", "", "raised", "RE"),
            ("", "", "too_large", "OLE"),
            ("TLE", "", "raised", "TLE"),
            ("MLE", "", "passed", "MLE"),
            ("MLE", "", "absent", "MLE"),
            ("RE", "", "absent", ""),
            ("RE", "", "broken", ""),
            ("", "MLE", "exposed", "MLE"),
            ("", "TLE", "passed", "TLE"),
            ("", "TLE", "failed", "WA"),
            ("", "JE", "exposed", ""),
            ("", "TLE", "alone", ""),
            ("", "", "exposed", "WA"),
            ("", "RE", "", ""),
        ] {
            let verdict = apart(own.parse().ok(), tests.parse().ok(), word.parse().ok());
            assert_eq!(verdict, expected.parse().ok(), "{own} {tests} {word}");
        }
    }

    #[test]
    fn a_pass_takes_the_proof_and_two_clean_endings() {
        for (own, word) in ENDINGS.iter().flat_map(|own| WORDS.map(|word| (own, word))) {
            let is_clean = own.is_empty() && word == "passed";
            assert_eq!(together(own.parse().ok(), word.parse().ok()) == Some(Verdict::Accepted), is_clean);
            for tests in ENDINGS {
                let verdict = apart(own.parse().ok(), tests.parse().ok(), word.parse().ok());
                assert_eq!(verdict == Some(Verdict::Accepted), is_clean && tests.is_empty());
            }
        }
    }

    #[test]
    fn only_a_line_with_the_token_counts() {
        let said = "abc failed \"a\\nb\"\npassed \"\"\n passed \"\"\nabcd passed \"\"\nab passed \"\"\nabc passed";
        assert_eq!(last_result(said, "abc"), Some((HarnessResult::Failed, "a\nb".to_owned())));
    }
}
