//! Compares an output with an answer, as bytes and in bounded memory, however long a line is.

mod benchmarks;
mod cursor;
mod decimals;
mod judge0;
mod kattis;
mod stock;
#[cfg(test)]
mod tests;
mod tokens;

use std::io::{self, Read, Seek};

use self::cursor::{Cursor, is_space};
pub use self::judge0::compare_as_judge0;
use crate::model::{Comparison, Difference, Mode};

/// Returns the first difference, or `None` if the output is right. An answer that the mode cannot parse is an error.
pub fn compare(
    comparison: &Comparison,
    output: impl Read + Seek,
    answer: impl Read + Seek,
) -> io::Result<Option<Difference>> {
    if comparison.mode == Mode::Contains {
        return benchmarks::contains(output, answer);
    }
    let (mut output, mut answer) = (Cursor::new(output), Cursor::new(answer));
    // An output identical to the answer is always right, so it may repeat the answer's BOM.
    let (output, answer) = (&mut output, &mut answer);
    let stock = stock::StockChecker::of(comparison.mode);
    // testlib skips a BOM in any output.
    if (matches!(comparison.mode, Mode::Lines | Mode::Tokens) || stock.is_some())
        && answer.skip_bom()? | stock.is_some()
    {
        output.skip_bom()?;
    }
    match (comparison.mode, stock) {
        (_, Some(checker)) => checker.compare(output, answer),
        (Mode::Lines, _) => lines(output, answer),
        (Mode::Tokens, _) => tokens::compare(comparison, output, answer),
        (Mode::LineTokens | Mode::WhiteDiff | Mode::DiffBlanks, _) => tokens::by_line(comparison, output, answer),
        (Mode::Kattis, _) => kattis::compare(comparison, output, answer),
        (Mode::StrictLines, _) => strict_lines(output, answer),
        (Mode::DecimalLines, _) => decimals::compare(output, answer),
        (Mode::Apps, _) => benchmarks::apps(output, answer),
        (Mode::CodeContests, _) => benchmarks::code_contests(output, answer),
        (Mode::YesnoTokens, _) => benchmarks::yesno_tokens(output, answer),
        (Mode::TrimEnd, _) => bytes(output, answer, is_space),
        _ => bytes(output, answer, |_| false),
    }
}

/// From the first byte at which they differ, output and answer may contain only `trailing` bytes.
fn bytes(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
    trailing: fn(u8) -> bool,
) -> io::Result<Option<Difference>> {
    output.skip_common(answer)?;
    let (found, expected) = (output.place(), answer.place());
    if output.skip_while(trailing)?.is_none() && answer.skip_while(trailing)?.is_none() {
        return Ok(None);
    }
    Ok(Some(Difference {
        line: found.line,
        expected: answer.excerpt(expected, true)?,
        found: output.excerpt(found, true)?,
    }))
}

fn strict_lines(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let is_cr = |byte| byte == b'\r';
    loop {
        output.skip_common(answer)?;
        let (found, expected) = (output.place(), answer.place());
        // After a complete line, an extra line end counts as an extra line.
        let in_a_line = !found.starts_a_line();
        let ends_alike = match (output.skip_while(is_cr)?, answer.skip_while(is_cr)?) {
            (Some(b'\n'), Some(b'\n')) => continue,
            (None, None) => true,
            (Some(b'\n'), None) => in_a_line && output.skip_one().and(output.skip_while(is_cr))?.is_none(),
            (None, Some(b'\n')) => in_a_line && answer.skip_one().and(answer.skip_while(is_cr))?.is_none(),
            _ => false,
        };
        if ends_alike {
            return Ok(None);
        }
        let (line, expected, found) = (found.line, answer.excerpt(expected, true)?, output.excerpt(found, true)?);
        return Ok(Some(Difference { line, expected, found }));
    }
}

/// Wherever output and answer differ, both may have only blanks left on that line.
fn lines(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let blank = |byte| matches!(byte, b' ' | b'\t' | b'\r');
    loop {
        output.skip_common(answer)?;
        let (mut found, mut expected) = (output.place(), answer.place());
        match (output.skip_while(blank)?, answer.skip_while(blank)?) {
            (Some(b'\n'), Some(b'\n')) => continue,
            (None | Some(b'\n'), None | Some(b'\n')) => {
                let space = |byte| blank(byte) || byte == b'\n';
                return Ok(match (output.skip_while(space)?, answer.skip_while(space)?) {
                    (None, None) => None,
                    (Some(_), _) => {
                        found = output.place();
                        Some(Difference { line: found.line, expected: None, found: output.excerpt(found, false)? })
                    }
                    (None, Some(_)) => {
                        expected = answer.place();
                        Some(Difference {
                            line: expected.line,
                            expected: answer.excerpt(expected, false)?,
                            found: None,
                        })
                    }
                });
            }
            _ => {
                let line = found.line;
                return Ok(Some(Difference {
                    line,
                    expected: answer.excerpt(expected, false)?,
                    found: output.excerpt(found, false)?,
                }));
            }
        }
    }
}
