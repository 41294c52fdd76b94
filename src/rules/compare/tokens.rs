//! Comparison by tokens, with an optional tolerance for numbers.

use std::io::{self, Read, Seek};

use super::cursor::Cursor;
use crate::model::{Comparison, Difference};

/// Longer tokens are compared piece by piece, and never as numbers.
const PIECE: usize = 1 << 16;
/// How much of a token a difference shows.
const SHOWN: usize = 120;

pub fn compare(
    comparison: &Comparison,
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let space = |byte| matches!(byte, b' ' | b'\t'..=b'\r');
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    loop {
        if let (None, None) = (output.skip_while(space)?, answer.skip_while(space)?) {
            return Ok(None);
        }
        let mut first_piece = true;
        loop {
            output.take_until(space, PIECE, &mut found)?;
            answer.take_until(space, PIECE, &mut expected)?;
            let ended = found.len() < PIECE && expected.len() < PIECE;
            if found != expected && !(first_piece && ended && close_enough(comparison, &found, &expected)) {
                let same = found.iter().zip(&expected).take_while(|(a, b)| a == b).count();
                let show = |piece| show(piece, same.saturating_sub(SHOWN / 2), first_piece);
                return Ok(Some(Difference {
                    line: output.place().line,
                    expected: show(&expected),
                    found: show(&found),
                }));
            }
            if ended {
                break;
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
    let (Some(found), Some(expected)) = (number(found), number(expected)) else {
        return false;
    };
    let error = (found - expected).abs();
    comparison.absolute_tolerance.is_some_and(|tolerance| error <= tolerance)
        || comparison.relative_tolerance.is_some_and(|tolerance| error <= tolerance * expected.abs())
}

/// A finite decimal. `inf`, `nan`, hexadecimal and what overflows are words like any other.
fn number(token: &[u8]) -> Option<f64> {
    str::from_utf8(token).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
}
