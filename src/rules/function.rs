//! From what a function task's tests said, and how each side ended, to a verdict (docs/functions.md).

use crate::model::{Verdict, words};

words! {
    /// What the judge's own code on the tests' side can say.
    Word {
        /// From here on they work on what the candidate has sent.
        Exposed = "exposed",
        /// They have come through its loading, and have yet to call it.
        Alone = "alone",
        Passed = "passed",
        Failed = "failed",
        Raised = "raised",
        Unreadable = "unreadable",
        TooLarge = "too_large",
        /// The candidate's side ended before it had read the candidate.
        Absent = "absent",
        Broken = "broken",
    }
}

/// The last word that came with the token, and its message.
pub fn last_word(said: &str, token: &str) -> Option<(Word, String)> {
    said.lines().rev().find_map(|line| {
        let (word, message) = line.strip_prefix(token)?.strip_prefix(' ')?.split_once(' ')?;
        Some((word.parse().ok()?, serde_json::from_str(message).ok()?))
    })
}

/// `own` is the candidate's failure, and `tests` that of the tests' process. `None` is JE: the tests are at fault.
pub fn apart(own: Option<Verdict>, tests: Option<Verdict>, word: Option<Word>) -> Option<Verdict> {
    use Verdict::*;
    let verdict = match (tests, word?) {
        (Some(JudgeError), _) => return None,
        // Or else a candidate could turn its failure into JE, with a result that takes too long to look at.
        (Some(failure), Word::Exposed | Word::Passed) => failure,
        (None, Word::Absent) => return own.filter(|own| [TimeLimit, MemoryLimit].contains(own)),
        (_, Word::Exposed | Word::Alone | Word::Broken | Word::Absent) => return None,
        (None, Word::Passed) => Accepted,
        (_, Word::Failed) => WrongAnswer,
        (_, Word::Raised | Word::Unreadable) => RuntimeError,
        (_, Word::TooLarge) => OutputLimit,
    };
    Some(own.unwrap_or(verdict))
}

/// The same where one process has both.
pub fn together(own: Option<Verdict>, word: Option<Word>) -> Option<Verdict> {
    match word {
        None => apart(own, None, Some(Word::Absent)),
        // It ended after the candidate had been read, and with no proof.
        Some(Word::Exposed) => apart(own, None, Some(Word::Raised)),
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
            ("", "", "exposed", ""),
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
        assert_eq!(last_word(said, "abc"), Some((Word::Failed, "a\nb".to_owned())));
    }
}
