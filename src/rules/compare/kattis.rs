//! The default output validator of the Kattis problem package format.

use std::io::{self, Read, Seek};

use super::cursor::Cursor;
use super::is_space;
use super::tokens::{TokenBuffers, parse};
use crate::model::{Comparison, Difference};

pub fn compare(
    comparison: &Comparison,
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let matches = |found: &[u8], expected: &[u8], is_whole| {
        let is_equal = if comparison.case_sensitive { found == expected } else { found.eq_ignore_ascii_case(expected) };
        Ok(is_equal || (is_whole && is_close(comparison, found, expected)))
    };
    let mut tokens = TokenBuffers::default();
    if !comparison.space_change_sensitive {
        return tokens.all_that_differ(output, answer, matches);
    }
    while (output.peek()?, answer.peek()?) != (None, None) {
        let spacing =
            tokens.next(output, answer, |byte| !is_space(byte), |found, expected, _| Ok(found == expected))?;
        if let Some(difference) =
            spacing.map_or_else(|| tokens.next(output, answer, is_space, matches), |it| Ok(Some(it)))?
        {
            return Ok(Some(difference));
        }
    }
    Ok(None)
}

fn is_close(comparison: &Comparison, found: &[u8], expected: &[u8]) -> bool {
    let (Some(value), Some(wanted)) = (decimal(found), decimal(expected)) else {
        return false;
    };
    let allowed = [comparison.absolute_tolerance, comparison.relative_tolerance.map(|share| share * wanted.abs())];
    allowed.into_iter().flatten().any(|allowed| (value - wanted).abs() <= allowed)
}

/// Rust parses the same numbers as the Kattis format, plus `inf` and `nan`. Those two, and numbers that overflow, are
/// compared as words.
fn decimal(token: &[u8]) -> Option<f64> {
    parse::<f64>(token).filter(|number| number.is_finite())
}
