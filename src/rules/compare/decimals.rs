//! Compares stripped lines. Two lines match if they have the same text or the same numbers.

use std::io::{self, Read, Seek};

use super::cursor::Cursor;
use super::is_space;
use super::tokens::{TokenBuffers, parse};
use crate::model::Difference;

/// Longer runs of blanks count as this long.
const MAX_GAP: usize = 1 << 16;

pub fn compare(
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<Option<Difference>> {
    output.skip_while(is_space)?;
    answer.skip_while(is_space)?;
    let mut tokens = TokenBuffers::default();
    loop {
        output.skip_while(is_blank)?;
        answer.skip_while(is_blank)?;
        let (mut found, mut expected) = (output.place(), answer.place());
        if lines_match(&mut tokens, output, answer)? {
            if output.peek()?.is_some() && answer.peek()?.is_some() {
                output.skip_one().and(answer.skip_one())?;
                continue;
            }
            if output.skip_while(is_space)?.or(answer.skip_while(is_space)?).is_none() {
                return Ok(None);
            }
            (found, expected) = (output.place(), answer.place());
        }
        let (line, expected, found) = (found.line, answer.excerpt(expected, false)?, output.excerpt(found, false)?);
        return Ok(Some(Difference { line, expected, found }));
    }
}

fn is_blank(byte: u8) -> bool {
    is_space(byte) && byte != b'\n'
}

/// Whether the current lines match. If they do, both cursors are left at the end of the line.
fn lines_match(
    tokens: &mut TokenBuffers,
    output: &mut Cursor<impl Read + Seek>,
    answer: &mut Cursor<impl Read + Seek>,
) -> io::Result<bool> {
    let (mut same_text, mut same_numbers, mut gaps) = (true, true, [Vec::new(), Vec::new()]);
    loop {
        let matches = |found: &[u8], expected: &[u8], is_whole| {
            same_text &= found == expected;
            same_numbers &= match is_whole {
                true => decimal(found).is_some_and(|number| Some(number) == decimal(expected)),
                false => found == expected && found.iter().all(u8::is_ascii_digit),
            };
            Ok(same_text || same_numbers)
        };
        if tokens.next(output, answer, is_space, matches)?.is_some() {
            return Ok(false);
        }
        output.take_until(|byte| !is_blank(byte), MAX_GAP, &mut gaps[0])?;
        answer.take_until(|byte| !is_blank(byte), MAX_GAP, &mut gaps[1])?;
        match [output.skip_while(is_blank)?, answer.skip_while(is_blank)?]
            .map(|next| matches!(next, None | Some(b'\n')))
        {
            [false, false] => same_text &= gaps[0] == gaps[1],
            [ended, too] => return Ok(ended && too),
        }
    }
}

/// Parses a decimal into three parts: whether it is negative, its digits without leading and trailing zeros, and the
/// power of ten of the last digit.
fn decimal(token: &[u8]) -> Option<(bool, Vec<u8>, i64)> {
    let unsigned = token.strip_prefix(b"-").or(token.strip_prefix(b"+")).unwrap_or(token);
    let mut parts = unsigned.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let (mut halves, power) =
        (parts.next()?.splitn(2, |&byte| byte == b'.'), parts.next().map_or(Some(0), parse::<i32>)?);
    let (whole, fraction) = (halves.next()?, halves.next().unwrap_or_default());
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let counts = |digit: &u8| *digit != b'0';
    let Some((first, last)) = digits.iter().position(counts).zip(digits.iter().rposition(counts)) else {
        return Some((false, Vec::new(), 0));
    };
    let shift = i64::try_from(whole.len()).ok()? - i64::try_from(last + 1).ok()?;
    Some((token.starts_with(b"-"), digits[first..=last].to_vec(), i64::from(power) + shift))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::model::Mode;

    fn matches(output: &str, answer: &str) -> bool {
        let [output, answer] = [output, answer].map(std::io::Cursor::new);
        super::super::compare(&Mode::DecimalLines.into(), output, answer).unwrap().is_none()
    }

    #[test]
    fn numbers_are_compared_exactly() {
        for (output, answer, expected) in [
            ("1.50  -0 1e3\r\n", "1.5 0.0 +1000.", true),
            ("50000000000000000", "50000000000000001", false),
            ("0.1", "0.10000000000000000001", false),
            ("1.0 a", "1 a", false),
            ("a  b", "a b", false),
            ("1\n2", "1 2", false),
        ] {
            assert_eq!(matches(output, answer), expected, "{output:?} {answer:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, ..crate::seeded() })]

        #[test]
        fn it_agrees_with_the_rule_on_whole_texts(output in "[01.a \n-]{0,5}", answer in "[01.a \n-]{0,4}") {
            let lines = |text: &str| text.trim().split('\n').map(|line| line.trim().to_owned()).collect::<Vec<_>>();
            let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<f64>>>();
            let (found, expected) = (lines(&output), lines(&answer));
            let is_same = |(a, b): (&String, &String)| a == b || (numbers(a).is_some() && numbers(a) == numbers(b));
            prop_assert_eq!(matches(&output, &answer), found.len() == expected.len() && found.iter().zip(&expected).all(is_same));
        }
    }
}
