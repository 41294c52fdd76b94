//! The comparison of Judge0. It is the mode `lines`, except that more bytes count as white space, and a BOM is not skipped.

use std::io::{self, BufRead, BufReader, Read};

use super::is_space;
use crate::model::Difference;

const EXCERPT: usize = 100;

/// This holds a line of each side in memory.
pub fn compare_as_judge0(output: impl Read, answer: impl Read) -> io::Result<Option<Difference>> {
    let (mut output, mut answer) = (BufReader::new(output).split(b'\n'), BufReader::new(answer).split(b'\n'));
    let mut line = 0;
    loop {
        line += 1;
        let sides = [output.next().transpose()?, answer.next().transpose()?];
        if sides == [None, None] {
            return Ok(None);
        }
        if trimmed(&sides[0]) != trimmed(&sides[1]) {
            let [found, expected] =
                sides.map(|it| it.map(|it| String::from_utf8_lossy(&it[..it.len().min(EXCERPT)]).into_owned()));
            return Ok(Some(Difference { line, expected, found }));
        }
    }
}

/// Ruby's `rstrip` removes NUL too.
fn trimmed(line: &Option<Vec<u8>>) -> &[u8] {
    let line = line.as_deref().unwrap_or_default();
    &line[..line.iter().rposition(|&byte| byte != 0 && !is_space(byte)).map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_agrees_with_stripping_each_line_and_then_the_whole(output in "[a \n\r\x0c\x00]{0,4}", answer in "[a \n\x0b]{0,4}") {
            let strip = |text: &str| text.trim_end_matches(|it: char| it == '\0' || it.is_whitespace()).to_owned();
            let whole = |text: &str| strip(&text.split('\n').map(strip).collect::<Vec<_>>().join("\n"));
            let difference = super::compare_as_judge0(output.as_bytes(), answer.as_bytes())?;
            prop_assert_eq!(difference.is_none(), whole(&output) == whole(&answer));
        }
    }
}
