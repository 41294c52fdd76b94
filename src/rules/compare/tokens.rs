//! Comparison by tokens, with an optional tolerance for numbers.

use std::io::{self, Read, Seek};

use super::cursor::Cursor;
use super::is_space;
use crate::model::{Comparison, Difference, Mode};

/// Longer tokens are compared piece by piece, and never as numbers.
const PIECE: usize = 1 << 16;
/// How much of a token a difference shows.
const SHOWN: usize = 120;

pub fn compare(
    comparison: &Comparison,
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    TokenBuffers::default().all_that_differ(output, answer, equal_or_close(comparison))
}

/// Compares the tokens, and also how they are divided into lines.
pub fn by_line(
    comparison: &Comparison,
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let matches = equal_or_close(comparison);
    let (mut tokens, mut last_lines) = (TokenBuffers::default(), None);
    while (output.skip_while(is_space)?, answer.skip_while(is_space)?) != (None, None) {
        let (found, expected) = (output.place(), answer.place());
        let breaks_alike = last_lines.is_none_or(|(own, other)| (found.line == own) == (expected.line == other));
        let is_placed_alike = match comparison.mode {
            Mode::WhiteDiff => found.line == expected.line,
            Mode::DiffBlanks => breaks_alike && found.starts_a_line() == expected.starts_a_line(),
            _ => breaks_alike,
        };
        if let Some(difference) = tokens.next(output, answer, is_space, matches)? {
            return Ok(Some(difference));
        }
        if !is_placed_alike {
            let (line, expected, found) = (found.line, answer.excerpt(expected, false)?, output.excerpt(found, false)?);
            return Ok(Some(Difference { line, expected, found }));
        }
        last_lines = Some((found.line, expected.line));
    }
    Ok(None)
}

fn equal_or_close(comparison: &Comparison) -> impl Fn(&[u8], &[u8], bool) -> io::Result<bool> + Copy {
    move |found, expected, is_whole| Ok(found == expected || (is_whole && close_enough(comparison, found, expected)))
}

/// Buffers for the last piece that was read from the output and from the answer.
#[derive(Default)]
pub struct TokenBuffers {
    found: Vec<u8>,
    expected: Vec<u8>,
}

impl TokenBuffers {
    /// Compares token after token, until both sides have ended. A side that has ended yields empty tokens.
    pub fn all(
        &mut self,
        output: &mut Cursor<impl Read + Seek>,
        answer: &mut Cursor<impl Read + Seek>,
        space: impl Fn(u8) -> bool + Copy,
        mut matches: impl FnMut(&[u8], &[u8], bool) -> io::Result<bool>,
    ) -> io::Result<Option<Difference>> {
        while (output.skip_while(space)?, answer.skip_while(space)?) != (None, None) {
            if let Some(difference) = self.next(output, answer, space, &mut matches)? {
                return Ok(Some(difference));
            }
        }
        Ok(None)
    }

    /// Does the same as `all`, but is much faster where both sides have the same bytes. `matches` must accept any two
    /// equal tokens, because it does not see most of them.
    pub fn all_that_differ(
        &mut self,
        output: &mut Cursor<impl Read + Seek>,
        answer: &mut Cursor<impl Read + Seek>,
        matches: impl Fn(&[u8], &[u8], bool) -> io::Result<bool>,
    ) -> io::Result<Option<Difference>> {
        loop {
            output.skip_common_tokens(answer)?;
            if (output.skip_while(is_space)?, answer.skip_while(is_space)?) == (None, None) {
                return Ok(None);
            }
            if let Some(difference) = self.next(output, answer, is_space, &matches)? {
                return Ok(Some(difference));
            }
        }
    }

    /// Compares the text before the next `stop` byte. The last argument of `matches` is true for a whole token, and
    /// false for a piece of a long one.
    pub fn next(
        &mut self,
        output: &mut Cursor<impl Read + Seek>,
        answer: &mut Cursor<impl Read + Seek>,
        stop: impl Fn(u8) -> bool + Copy,
        mut matches: impl FnMut(&[u8], &[u8], bool) -> io::Result<bool>,
    ) -> io::Result<Option<Difference>> {
        let (Self { found, expected }, line, mut first_piece) = (self, output.place().line, true);
        loop {
            output.take_until(stop, PIECE, found)?;
            answer.take_until(stop, PIECE, expected)?;
            let ended = found.len() < PIECE && expected.len() < PIECE;
            if !matches(found, expected, first_piece && ended)? {
                let same = found.iter().zip(&*expected).take_while(|(a, b)| a == b).count();
                let show = |piece| show(piece, same.saturating_sub(SHOWN / 2), first_piece);
                return Ok(Some(Difference { line, expected: show(expected), found: show(found) }));
            }
            if ended {
                return Ok(None);
            }
            first_piece = false;
        }
    }
}

fn show(piece: &[u8], from: usize, first_piece: bool) -> Option<String> {
    let to = piece.len().min(from + SHOWN);
    let before = if from > 0 || !first_piece { "…" } else { "" };
    let after = if to < piece.len() { "…" } else { "" };
    Some(format!("{before}{}{after}", String::from_utf8_lossy(&piece[from..to]))).filter(|text| !text.is_empty())
}

fn close_enough(comparison: &Comparison, found: &[u8], expected: &[u8]) -> bool {
    // `inf`, `nan`, hexadecimal numbers and numbers that overflow are compared as words.
    let finite = |token| parse::<f64>(token).filter(|number| number.is_finite());
    let (Some(value), Some(wanted)) = (finite(found), finite(expected)) else {
        return false;
    };
    // Integers are subtracted exactly, even if they are too large for a float. Decimals were rounded when they were
    // parsed. Allow for that, so that 1.01 is within 0.01 of 1.
    let (error, rounding) = match (parse::<i128>(found), parse::<i128>(expected)) {
        (Some(found), Some(expected)) => (found.abs_diff(expected) as f64, 0.0),
        _ => ((value - wanted).abs(), 2.0 * f64::EPSILON * value.abs().max(wanted.abs())),
    };
    let allowed = [comparison.absolute_tolerance, comparison.relative_tolerance.map(|share| share * wanted.abs())];
    allowed.into_iter().flatten().any(|allowed| error <= allowed + rounding.min(allowed))
}

pub fn parse<T: std::str::FromStr>(token: &[u8]) -> Option<T> {
    str::from_utf8(token).ok()?.parse().ok()
}
