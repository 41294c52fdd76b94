//! Compares an output with an answer, as bytes and in bounded memory, however long a line is.

mod cursor;
#[cfg(test)]
mod tests;
mod tokens;

use std::io::{self, Read, Seek};

use self::cursor::Cursor;
use crate::model::{Comparison, Difference, Mode};

/// The first difference, or `None` if the output is right.
pub fn compare(
    comparison: &Comparison,
    output: impl Read + Seek,
    answer: impl Read + Seek,
) -> io::Result<Option<Difference>> {
    let (mut output, mut answer) = (Cursor::new(output), Cursor::new(answer));
    // An output identical to the answer is always right, so it may repeat the answer's BOM.
    if comparison.mode != Mode::Exact && answer.skip_bom()? {
        output.skip_bom()?;
    }
    match comparison.mode {
        Mode::Lines => lines(&mut output, &mut answer),
        Mode::Tokens => tokens::compare(comparison, &mut output, &mut answer),
        Mode::Exact => exact(&mut output, &mut answer),
    }
}

fn exact(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    output.skip_common(answer)?;
    if output.peek()?.is_none() && answer.peek()?.is_none() {
        return Ok(None);
    }
    let (found, expected) = (output.place(), answer.place());
    Ok(Some(Difference {
        line: found.line,
        expected: answer.excerpt(expected, true)?,
        found: output.excerpt(found, true)?,
    }))
}

/// Wherever the two part, both must have nothing but blanks left on the line.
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
