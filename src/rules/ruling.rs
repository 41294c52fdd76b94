//! Reads the ruling of a checker, interactor or grader, according to its convention (docs/judging.md).

use crate::model::{Convention, Helper, ScoreScale, Verdict, check_points, same_score};

/// How testlib starts the line that gives its ruling.
const TESTLIB_WORDS: [&str; 7] =
    ["ok ", "wrong answer ", "wrong output format ", "FAIL ", "points ", "partially correct (", "unexpected eof "];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ruling {
    pub accepted: bool,
    pub mark: Option<Mark>,
}

/// A score that a helper gave.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Points(f64),
    /// A share of the case's points, from 0 to 1.
    Share(f64),
}

impl Ruling {
    /// Converts `OutOf` points to a share of the case's points. If the case has no points, any score above zero counts
    /// as full.
    pub fn for_case(self, scores: ScoreScale, worth: Option<f64>) -> Result<Self, String> {
        match (scores, self.mark, worth.filter(|&worth| worth > 0.0)) {
            (ScoreScale::OutOf, Some(Mark::Points(points)), Some(worth)) if self.accepted => match points / worth {
                _ if same_score(points, worth) => Ok(share(1.0)),
                part @ 0.0..1.0 => Ok(share(part)),
                _ => Err("gave a score below zero, or above the case's points".into()),
            },
            (ScoreScale::OutOf, Some(Mark::Points(points)), None) => {
                Ok(Self { accepted: self.accepted && points > 0.0, mark: None })
            }
            _ => Ok(self),
        }
    }

    /// Rejects an output that has fewer points than the answer. `of_answer` is the same checker's ruling on the answer.
    /// If that has no points, any score above zero is accepted.
    pub fn against(self, of_answer: Option<Self>) -> Self {
        let accepted = match (self.mark, of_answer.and_then(|it| it.mark)) {
            (Some(Mark::Points(own)), Some(Mark::Points(full))) => own >= full || same_score(own, full),
            (Some(Mark::Points(own)), _) => own > 0.0,
            _ => true,
        };
        Self { accepted: self.accepted && accepted, ..self }
    }

    /// Whether the helper rejected the output without any score, so that the rest of a dialogue cannot matter.
    pub fn is_outright_rejection(&self) -> bool {
        !self.accepted && self.mark.is_none()
    }
}

/// Returns the ruling of a helper that exited by itself. `uncaught` has the phrases that its runtime prints for an
/// uncaught error. The error says how the helper failed, and quotes nothing that it printed.
pub fn of_exit(
    helper: &Helper,
    status: i32,
    [stdout, stderr]: [&str; 2],
    uncaught: &[String],
) -> Result<Ruling, String> {
    let printed = |full: f64| {
        let score =
            number(stdout.trim_start().lines().next().unwrap_or_default()).filter(|it| (0.0..=full).contains(it));
        score.map(|score| share(score / full)).ok_or_else(|| format!("printed no number from 0 to {full}"))
    };
    let plain = |accepted| Ok(Ruling { accepted, mark: None });
    let declared = match (helper.convention, status) {
        (Convention::Kattis, 42 | 43) => return plain(status == 42),
        (Convention::Kattis, _) => "42 or 43",
        // Python and Java exit with 1 after an uncaught error, and Go with 2.
        (_, 1..) if uncaught.iter().any(|words| stderr.contains(words)) => {
            return Err(format!("crashed with an uncaught error, and exited with status {status}"));
        }
        (Convention::Testlib, _) => return of_testlib(helper.scores, status, stderr),
        (Convention::Hustoj, _) | (Convention::Qingdao | Convention::Dmoj, 0 | 1) => return plain(status == 0),
        (Convention::Qingdao | Convention::Dmoj, _) => "0 or 1",
        (Convention::Cms, 0) => return printed(1.0),
        (Convention::Syzoj, 0) => return printed(100.0),
        (Convention::Cms | Convention::Syzoj, _) => "0",
        (Convention::HustojPercent, 0..=100) => return Ok(share(f64::from(status) / 100.0)),
        (Convention::HustojPercent, _) => "0 to 100",
    };
    Err(format!("exited with status {status}, where its convention has {declared}"))
}

/// testlib's `_pc(n)` exits with status n, which can equal any other status. So the text on stderr is checked as well.
fn of_testlib(scores: ScoreScale, status: i32, stderr: &str) -> Result<Ruling, String> {
    let said = stderr.lines().find_map(|line| {
        let words = TESTLIB_WORDS.into_iter().find(|words| line.starts_with(words) || line == words.trim_end())?;
        Some((words, line.get(words.len()..).unwrap_or_default()))
    });
    let number = |text: &str| number(text.split([' ', ')']).next().unwrap_or_default()).filter(|it| *it >= 0.0);
    let scored = |points: f64, percent: bool| match scores {
        _ if points > 100.0 && (percent || scores == ScoreScale::Share) => {
            Err(format!("gave {points} points, which is no share or percentage"))
        }
        _ if percent => Ok(share(points / 100.0)),
        ScoreScale::Share => Ok(share(if points > 1.0 { points / 100.0 } else { points })),
        _ => Ok(Ruling { accepted: true, mark: Some(Mark::Points(points)) }),
    };
    match (status, said) {
        (_, Some(("partially correct (", rest))) => {
            scored(number(rest).ok_or("gave no number with its partial ruling")?, true)
        }
        (7, Some(("points ", rest))) => {
            scored(number(rest).ok_or("gave points that are no number")?, scores == ScoreScale::Percent)
        }
        (0, None | Some(("ok ", _))) => Ok(Ruling { accepted: true, mark: None }),
        (1 | 2, None) | (1 | 2 | 4 | 8, Some(("wrong answer " | "wrong output format " | "unexpected eof ", _))) => {
            Ok(Ruling { accepted: false, mark: None })
        }
        (3, _) | (_, Some(("FAIL ", _))) => Err("reported FAIL: it or the answer is at fault".into()),
        (_, Some((words, _))) => Err(format!("said {:?}, but exited with status {status}", words.trim_end())),
        (_, None) => Err(format!("exited with status {status}, which testlib does not give")),
    }
}

/// Reads a score from the contents of a Kattis helper's `score.txt` and `score_multiplier.txt`.
pub fn of_feedback(scores: ScoreScale, score: Option<&str>, multiplier: Option<&str>) -> Result<Option<Mark>, String> {
    match (score, multiplier) {
        (None, None) => Ok(None),
        _ if scores == ScoreScale::Share => Ok(None),
        (Some(_), Some(_)) => Err("wrote both score.txt and score_multiplier.txt".into()),
        (Some(text), _) => Ok(Some(Mark::Points(number(text).ok_or("wrote no number to score.txt")?))),
        (_, Some(text)) => match number(text).filter(|share| (0.0..=1.0).contains(share)) {
            Some(share) => Ok(Some(Mark::Share(share))),
            None => Err("wrote no number from 0 to 1 to score_multiplier.txt".into()),
        },
    }
}

/// One line of a Kattis grader's input.
pub fn for_grader(verdict: Verdict, score: f64) -> String {
    if verdict == Verdict::RuntimeError { format!("RTE {score}\n") } else { format!("{verdict} {score}\n") }
}

pub fn of_grader(output: &str) -> Result<(Verdict, f64), String> {
    let read = |word: &str, score| {
        Some((if word == "RTE" { Verdict::RuntimeError } else { word.parse().ok()? }, number(score)?))
    };
    match output.split_whitespace().collect::<Vec<_>>()[..] {
        ["JE", _] => Err("ruled JE".into()),
        [word, score]
            if word != "CE"
                && let Some(graded) = read(word, score) =>
        {
            Ok(graded)
        }
        _ => Err("printed something other than a verdict and a score".into()),
    }
}

fn share(share: f64) -> Ruling {
    Ruling { accepted: share >= 1.0, mark: Some(Mark::Share(share)).filter(|_| share > 0.0) }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|&number| check_points(number).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Program;

    #[test]
    fn each_convention_has_its_statuses_and_any_other_is_a_failure() {
        for (convention, status, printed, expected) in [
            ("kattis", 42, "", "AC"),
            ("kattis", 43, "Traceback", "WA"),
            ("kattis", 0, "", "JE"),
            ("testlib", 0, "ok 3 numbers", "AC"),
            ("testlib", 0, "", "AC"),
            ("testlib", 0, "wrong answer 1st", "JE"),
            ("testlib", 1, "debugging\nwrong answer found\nok ", "WA"),
            ("testlib", 1, "", "WA"),
            ("testlib", 1, "Traceback", "JE"),
            ("testlib", 2, "wrong output format Extra", "WA"),
            ("testlib", 3, "FAIL bad answer", "JE"),
            ("testlib", 3, "", "JE"),
            ("testlib", 4, "", "JE"),
            ("testlib", 42, "ok", "JE"),
            ("testlib", 7, "points 0.25 nearly", "WA Share(0.25)"),
            ("testlib", 7, "points 40", "WA Share(0.4)"),
            ("testlib", 7, "points 1", "AC Share(1.0)"),
            ("testlib", 7, "points 101", "JE"),
            ("testlib", 7, "points points_info=x", "JE"),
            ("testlib", 7, "", "JE"),
            ("testlib", 0, "partially correct (0) none", "WA"),
            ("testlib", 1, "partially correct (1) little", "WA Share(0.01)"),
            ("testlib", 3, "partially correct (3) ", "WA Share(0.03)"),
            ("hustoj", 0, "", "AC"),
            ("hustoj", 255, "", "WA"),
            ("hustoj", 1, "Traceback", "JE"),
            ("hustoj_percent", 100, "", "AC Share(1.0)"),
            ("hustoj_percent", 50, "", "WA Share(0.5)"),
            ("hustoj_percent", 101, "", "JE"),
            ("qingdao", 0, "", "AC"),
            ("qingdao", 1, "", "WA"),
            ("qingdao", 255, "", "JE"),
            ("dmoj", 0, "", "AC"),
            ("dmoj", 1, "", "WA"),
            ("dmoj", 2, "", "JE"),
            ("cms", 0, "1.0\n", "AC Share(1.0)"),
            ("cms", 0, "0.25\nmore", "WA Share(0.25)"),
            ("cms", 0, "0", "WA"),
            ("cms", 0, "", "JE"),
            ("cms", 0, "2", "JE"),
            ("cms", 1, "1.0", "JE"),
            ("syzoj", 0, "100", "AC Share(1.0)"),
            ("syzoj", 0, "1", "WA Share(0.01)"),
            ("syzoj", 0, "nan", "JE"),
        ] {
            let helper = Helper::new(Program::default(), convention.parse().unwrap());
            let words = |Ruling { accepted, mark }| {
                (if accepted { "AC" } else { "WA" }).to_owned() + &mark.map(|it| format!(" {it:?}")).unwrap_or_default()
            };
            let ruled = of_exit(&helper, status, [printed; 2], &["Traceback".into()]).map_or("JE".into(), words);
            assert_eq!(ruled, expected, "{convention} {status} {printed}");
        }
    }

    #[test]
    fn a_score_file_holds_one_number() {
        assert_eq!(of_feedback(ScoreScale::Points, Some(" 2.5\n"), None), Ok(Some(Mark::Points(2.5))));
        assert_eq!(of_feedback(ScoreScale::Bounded, None, Some("0.5")), Ok(Some(Mark::Share(0.5))));
        for (score, multiplier) in [(Some("nan"), None), (Some(""), None), (None, Some("2")), (Some("1"), Some("1"))] {
            assert!(of_feedback(ScoreScale::Bounded, score, multiplier).is_err(), "{score:?} {multiplier:?}");
        }
    }

    #[test]
    fn a_grader_reads_and_writes_kattis_verdicts() {
        assert_eq!(of_grader(&for_grader(Verdict::RuntimeError, 1.5)), Ok((Verdict::RuntimeError, 1.5)));
        for output in ["", "AC", "JE 0", "CE 0", "AC 1 2", "OK 1", "AC inf"] {
            assert!(of_grader(output).is_err(), "{output}");
        }
    }
}
