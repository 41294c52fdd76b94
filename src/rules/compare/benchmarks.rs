//! The comparisons that benchmarks for generated code use.

use std::io::{self, Read, Seek};

use super::cursor::Cursor;
use super::is_space;
use super::tokens::{TokenBuffers, parse};
use crate::model::Difference;

/// An answer for the mode `contains` is at most this long.
const MAX_WANTED: u64 = 1 << 16;

/// Compares the tokens of each line that is not blank. Numbers that are not both integers only have to be close.
pub fn apps(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let (mut tokens, is_blank) = (TokenBuffers::default(), |byte| is_space(byte) && byte != b'\n');
    let is_near = |value: f64, wanted: f64| {
        (value - wanted).abs() <= 1e-8 + 1e-5 * wanted.abs() || format!("{value:.3}") == format!("{wanted:.3}")
    };
    let matches = |found: &[u8], expected: &[u8], is_whole| {
        Ok(found == expected || is_whole && is_close(found, expected, is_near))
    };
    while (output.skip_while(is_space)?, answer.skip_while(is_space)?) != (None, None) {
        if let Some(difference) = tokens.next(output, answer, is_space, matches)? {
            return Ok(Some(difference));
        }
        let [has_ended, should_end] =
            [output.skip_while(is_blank)?, answer.skip_while(is_blank)?].map(|it| matches!(it, None | Some(b'\n')));
        if has_ended != should_end {
            let (found, expected) = (output.place(), answer.place());
            let (line, expected, found) = (found.line, answer.excerpt(expected, false)?, output.excerpt(found, false)?);
            return Ok(Some(Difference { line, expected, found }));
        }
    }
    Ok(None)
}

pub fn code_contests(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let is_near = |value: f64, wanted: f64| (value - wanted).abs() < 1e-5;
    let matches = |found: &[u8], expected: &[u8], is_whole| {
        Ok(found.eq_ignore_ascii_case(expected) || is_whole && is_close(found, expected, is_near))
    };
    TokenBuffers::default().all_that_differ(output, answer, matches)
}

/// Two integers must be equal. `is_near` compares any other two numbers.
fn is_close(found: &[u8], expected: &[u8], is_near: impl Fn(f64, f64) -> bool) -> bool {
    if let (Some(found), Some(expected)) = (parse::<i128>(found), parse::<i128>(expected)) {
        return found == expected;
    }
    let is_integer = |token: &[u8]| token.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
    let finite = |token| parse::<f64>(token).filter(|number| number.is_finite());
    let (Some(value), Some(wanted)) = (finite(found), finite(expected)) else { return false };
    is_near(value, wanted) && !(is_integer(found) && is_integer(expected))
}

pub fn yesno_tokens(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let is_reply = |token: &[u8]| token.eq_ignore_ascii_case(b"yes") || token.eq_ignore_ascii_case(b"no");
    let matches = |found: &[u8], expected: &[u8], _| {
        Ok(found == expected || is_reply(found) && found.eq_ignore_ascii_case(expected))
    };
    TokenBuffers::default().all_that_differ(output, answer, matches)
}

/// The difference does not show the answer, because that is the proof that a program's tests have passed.
pub fn contains(mut output: impl Read, answer: impl Read) -> io::Result<Option<Difference>> {
    let (mut wanted, mut window) = (Vec::new(), Vec::new());
    answer.take(MAX_WANTED).read_to_end(&mut wanted)?;
    let wanted = wanted.trim_ascii();
    while memchr::memmem::find(&window, wanted).is_none() {
        window.drain(..window.len().saturating_sub(wanted.len()));
        if output.by_ref().take(MAX_WANTED).read_to_end(&mut window)? == 0 {
            return Ok(Some(Difference {
                line: 1,
                expected: Some("the text of the answer, anywhere".into()),
                found: None,
            }));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use crate::model::Mode::{Apps, CodeContests, Contains, YesnoTokens};

    #[test]
    fn each_mode_accepts_what_its_benchmark_does() {
        let far = " ".repeat(65_534) + "proof";
        for (mode, output, answer, expected) in [
            (Apps, "0.3333333333333333\n", "0.333333333", true),
            (Apps, "0.3334", "0.333", true),
            (Apps, "0.334", "0.333", false),
            (Apps, "2.0 a\r\n\n  b ", "2  a\nb\n\n", true),
            (Apps, "1000001", "1000000", false),
            (Apps, "1000000000000000000000000000000000000000001", "1000000000000000000000000000000000000000000", false),
            (Apps, "1 2", "1\n2", false),
            (Apps, "2 1", "1 2", false),
            (Apps, "1\n2", "1", false),
            (Apps, "", "0", false),
            (YesnoTokens, "yEs\n1", "YES 1", true),
            (YesnoTokens, "no", "YES", false),
            (YesnoTokens, "alice", "Alice", false),
            (CodeContests, "yes 0.500001", "YES 0.5", true),
            (CodeContests, "0.50002", "0.5", false),
            (CodeContests, "9007199254740992", "9007199254740993", false),
            (Contains, "a proof!", "proof\n", true),
            (Contains, &far, "proof", true),
            (Contains, "proo f", "proof", false),
        ] {
            let [found, wanted] = [output, answer].map(std::io::Cursor::new);
            assert_eq!(
                super::super::compare(&mode.into(), found, wanted).unwrap().is_none(),
                expected,
                "{output:.50} {answer}"
            );
        }
    }
}
