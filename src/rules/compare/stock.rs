//! Built-in versions of testlib's stock checkers. Each accepts the same outputs as the testlib checker of that name.

use std::io::{self, Read, Seek};

use super::cursor::Cursor;
use super::is_space;
use super::tokens::{TokenBuffers, parse};
use crate::model::{Difference, Mode};

/// testlib allows this much on top of every tolerance.
const SLACK: f64 = 1e-15;
/// To testlib, a number beyond this is infinite.
const HUGE: f64 = 1e300;

#[derive(Clone, Copy)]
pub enum StockChecker {
    Every(TokenKind),
    /// Reads only the answer's first token, so the output may have only one token.
    First(TokenKind),
    Unordered,
    WordsByLine,
    WholeLines,
}

#[derive(Clone, Copy)]
pub enum TokenKind {
    Word,
    Int,
    Long,
    /// An integer of any length.
    Huge,
    YesNo,
    Absolute(f64),
    AbsoluteOrRelative(f64),
}

impl StockChecker {
    pub fn of(mode: Mode) -> Option<Self> {
        Some(match mode {
            Mode::Lines
            | Mode::Tokens
            | Mode::Exact
            | Mode::StrictLines
            | Mode::TrimEnd
            | Mode::DecimalLines
            | Mode::Apps
            | Mode::YesnoTokens
            | Mode::CodeContests
            | Mode::Contains
            | Mode::LineTokens
            | Mode::WhiteDiff
            | Mode::DiffBlanks
            | Mode::Kattis => return None,
            Mode::Wcmp => Self::Every(TokenKind::Word),
            Mode::Lcmp => Self::WordsByLine,
            Mode::Fcmp => Self::WholeLines,
            Mode::Icmp => Self::First(TokenKind::Int),
            Mode::Ncmp => Self::Every(TokenKind::Long),
            Mode::Uncmp => Self::Unordered,
            Mode::Hcmp => Self::First(TokenKind::Huge),
            Mode::Yesno => Self::First(TokenKind::YesNo),
            Mode::Nyesno => Self::Every(TokenKind::YesNo),
            Mode::Acmp | Mode::Rcmp => Self::First(TokenKind::Absolute(1.5e-6)),
            Mode::Dcmp => Self::First(TokenKind::AbsoluteOrRelative(1e-6)),
            Mode::Rncmp => Self::Every(TokenKind::Absolute(1.5e-5)),
            Mode::Rcmp4 => Self::Every(TokenKind::AbsoluteOrRelative(1e-4)),
            Mode::Rcmp6 => Self::Every(TokenKind::AbsoluteOrRelative(1e-6)),
            Mode::Rcmp9 => Self::Every(TokenKind::AbsoluteOrRelative(1e-9)),
        })
    }

    pub fn compare(
        self,
        output: &mut Cursor<impl Read + Seek>,
        answer: &mut Cursor<impl Read + Seek>,
    ) -> io::Result<Option<Difference>> {
        let mut tokens = TokenBuffers::default();
        let difference = match self {
            Self::Every(kind) => tokens.all(output, answer, is_blank, |found, expected, is_whole| {
                Ok(!expected.is_empty() && kind.matches(found, expected, is_whole)?
                    || found.is_empty() && expected.is_empty())
            })?,
            Self::First(kind) => {
                output.skip_while(is_blank).and(answer.skip_while(is_blank))?;
                let matches = |found: &[u8], expected: &[u8], is_whole| kind.matches(found, expected, is_whole);
                let difference = tokens.next(output, answer, is_blank, matches)?;
                if difference.is_none() && matches!(kind, TokenKind::Huge) && answer.skip_while(is_blank)?.is_some() {
                    return Err(io::Error::other("the answer has more than the one integer that hcmp compares"));
                }
                difference
            }
            Self::Unordered => unordered(output, answer)?,
            Self::WordsByLine | Self::WholeLines => self.lines(output, answer)?,
        };
        if difference.is_some() || output.skip_while(is_blank)?.is_none() {
            return Ok(difference);
        }
        let place = output.place();
        Ok(Some(Difference { line: place.line, expected: None, found: output.excerpt(place, false)? }))
    }

    /// An output that has ended is read as empty lines. One empty line at the end of the answer is ignored.
    fn lines(
        self,
        output: &mut Cursor<impl Read + Seek>,
        answer: &mut Cursor<impl Read + Seek>,
    ) -> io::Result<Option<Difference>> {
        let (mut found, mut expected) = (Vec::new(), Vec::new());
        while answer.peek()?.is_some() {
            let places = (output.place(), answer.place());
            take_line(answer, &mut expected)?;
            if expected.is_empty() && answer.peek()?.is_none() {
                break;
            }
            take_line(output, &mut found)?;
            let is_same = match self {
                Self::WordsByLine => words(&found).eq(words(&expected)),
                _ => found == expected,
            };
            if !is_same {
                let (found, expected) = (output.excerpt(places.0, false)?, answer.excerpt(places.1, false)?);
                return Ok(Some(Difference { line: places.1.line, expected, found }));
            }
        }
        Ok(None)
    }
}

impl TokenKind {
    fn matches(self, found: &[u8], expected: &[u8], is_whole: bool) -> io::Result<bool> {
        let is_either = |token: &[u8]| token.eq_ignore_ascii_case(b"yes") || token.eq_ignore_ascii_case(b"no");
        let same_if = |is_valid: bool| is_valid.then(|| found == expected);
        let (wanted, outcome) = match self {
            Self::Word => return Ok(found == expected),
            Self::Int => ("a 32-bit integer", same_if(integer::<i32>(expected).is_some())),
            Self::Long => ("a 64-bit integer", same_if(integer::<i64>(expected).is_some())),
            Self::Huge => ("an integer", same_if(!is_whole || is_integer(expected))),
            Self::YesNo => ("YES or NO", is_either(expected).then(|| found.eq_ignore_ascii_case(expected))),
            Self::Absolute(error) | Self::AbsoluteOrRelative(error) => {
                let is_close = |wanted| real(found).is_some_and(|value| self.is_close(value, wanted, error + SLACK));
                ("a number", real(expected).map(|wanted| is_whole && is_close(wanted)))
            }
        };
        outcome.ok_or_else(|| unreadable(wanted))
    }

    fn is_close(self, value: f64, wanted: f64, error: f64) -> bool {
        let (near, far) = (wanted * (1.0 - error), wanted * (1.0 + error));
        match self {
            Self::Absolute(_) => (value - wanted).abs() <= error,
            _ if wanted.abs() > HUGE || value.abs() > HUGE => value.min(wanted) > HUGE || value.max(wanted) < -HUGE,
            _ => (value - wanted).abs() <= error || (near.min(far)..=near.max(far)).contains(&value),
        }
    }
}

/// Compares integers in any order. It keeps only as many numbers from the output as the answer has.
fn unordered(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    let (mut found, mut expected, mut token) = (Vec::new(), Vec::new(), Vec::new());
    while answer.skip_while(is_blank)?.is_some() {
        answer.take_until(is_blank, 32, &mut token)?;
        expected.push(integer::<i64>(&token).ok_or_else(|| unreadable("a 64-bit integer"))?);
    }
    while found.len() < expected.len() && output.skip_while(is_blank)?.is_some() {
        output.take_until(is_blank, 32, &mut token)?;
        let Some(number) = integer::<i64>(&token) else {
            let (expected, found) = (Some("an integer".to_owned()), Some(String::from_utf8_lossy(&token).into_owned()));
            return Ok(Some(Difference { line: output.place().line, expected, found }));
        };
        found.push(number);
    }
    found.sort_unstable();
    expected.sort_unstable();
    let differing = (0..expected.len()).find(|&rank| found.get(rank) != expected.get(rank));
    let ranked = |numbers: &[i64], rank: usize| Some(format!("{}, as number {} by size", numbers.get(rank)?, rank + 1));
    Ok(differing.map(|rank| Difference { line: 1, expected: ranked(&expected, rank), found: ranked(&found, rank) }))
}

fn take_line(text: &mut Cursor<impl Read + Seek>, into: &mut Vec<u8>) -> io::Result<()> {
    text.take_until(|byte| byte == b'\n', usize::MAX, into)?;
    if text.peek()?.is_some() {
        into.pop_if(|last| *last == b'\r');
        text.skip_one()?;
    }
    Ok(())
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| is_space(byte)).filter(|word| !word.is_empty())
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// Whether the token is an integer in canonical form: with no plus sign, no leading zero and no `-0`.
fn is_integer(token: &[u8]) -> bool {
    let digits = token.strip_prefix(b"-").unwrap_or(token);
    token == b"0" || (matches!(digits, [b'1'..=b'9', ..]) && digits.iter().all(u8::is_ascii_digit))
}

fn integer<T: std::str::FromStr>(token: &[u8]) -> Option<T> {
    parse(token).filter(|_| is_integer(token))
}

fn real(token: &[u8]) -> Option<f64> {
    parse(token).filter(|_| token.iter().any(u8::is_ascii_digit))
}

/// The error does not quote the answer, because the judge's errors go to the journal.
fn unreadable(wanted: &str) -> io::Error {
    io::Error::other(format!("the stock checker needs {wanted} where the answer has something else"))
}
