//! Takes the code out of a model's answer in Markdown.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::import::language_named;

/// A fence that shares its line with prose or code.
static AT_A_LINES_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)([^`\s])[ \t]*(```+[\w+#]*)[ \t]*$").expect("it is valid"));

struct Block<'a> {
    label: &'a str,
    code: String,
}

/// Of several blocks, it prefers one that defines a tested function, then one that is labelled with the language,
/// then one with no label, and then the last. Text with no fence is all code.
pub fn code(text: &str, language: &str, functions: &[String]) -> String {
    let language = if language == "pypy" { "python" } else { language };
    let defines = |code: &str| functions.iter().any(|name| code.contains(&format!("def {name}(")));
    let rank =
        |block: &Block<'_>| (defines(&block.code), language_named(block.label).0 == language, block.label.is_empty());
    let is_paired = |text: &str| matches!(text.lines().filter_map(fence).count(), count @ 2.. if count % 2 == 0);
    let text = if is_paired(text) { Cow::Borrowed(text) } else { AT_A_LINES_END.replace_all(text, "$1\n$2") };

    // The prompt may have opened a fence, which the first one then closes.
    let lead: String = text.split_inclusive('\n').take_while(|line| fence(line).is_none()).collect();
    let is_bare = text.lines().find_map(fence).is_some_and(|(.., label)| label.is_empty());
    let is_code = is_bare && !is_paired(&text) && !lead.trim().is_empty() && !lead.trim_end().ends_with(':');
    let best = blocks(&text).into_iter().filter(|block| !block.code.trim().is_empty()).max_by_key(rank);
    best.map(|block| block.code).filter(|code| !is_code || (defines(code) && !defines(&lead))).unwrap_or(lead)
}

/// The last may have been cut short.
fn blocks(text: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut lines) = (Vec::new(), text.split_inclusive('\n'));
    while let Some((indent, marks, label)) = lines.find_map(fence) {
        let is_inside = |line: &&str| {
            !fence(line).is_some_and(|(own, end, label)| own < indent + 4 && end.starts_with(marks) && label.is_empty())
        };
        let code = lines.by_ref().take_while(is_inside).map(|line| &line[spaces(line).min(indent)..]).collect();
        blocks.push(Block { label, code });
    }
    blocks
}

/// Its indent, its marks and its label.
fn fence(line: &str) -> Option<(usize, &str, &str)> {
    let text = line.trim();
    let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (marks, label) = text.split_at(text.len() - text.trim_start_matches(mark).len());
    (marks.len() >= 3 && !label.contains('`')).then(|| (spaces(line), marks, label.trim()))
}

fn spaces(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::code;

    #[test]
    fn the_block_that_answers_is_taken() {
        for (text, expected) in [
            ("    return 1\n", "    return 1\n"),
            ("Here:\r\n```Python3\r\na\r\n```\r\nDone.", "a\r\n"),
            ("```py\na\n```\n```py\nb\n```\nIt prints:\n```\nc\n```", "b\n"),
            ("```\ndef f(x): pass\n```\nUse it so:\n```python\nf(1)\n```", "def f(x): pass\n"),
            ("```\na\n```\n```text\nb\n```", "a\n"),
            ("1. Do this:\n   ~~~\n   a\n       b\n   ~~~", "a\n    b\n"),
            ("````\n```\na\n````", "```\na\n"),
            ("```python\na = '''\n    ```\n'''\n```", "a = '''\n    ```\n'''\n"),
            ("```python\ncut sho", "cut sho"),
            ("    return 1\n```\n", "    return 1\n"),
            ("    return 1\n```\nThat is all.", "    return 1\n"),
            ("    return 1\n```\nUse it so:\n```python\nf(1)\n```", "    return 1\n"),
            ("Sure.\n```\ndef f(x): pass", "def f(x): pass"),
            ("Here:\n```\na", "a"),
            ("Here: ```python\na\n```\nDone.", "a\n"),
            ("```python\r\na```\r\nDone.", "a\n"),
            ("```python\na # ```\n```", "a # ```\n"),
        ] {
            assert_eq!(code(text, "python", &["f".to_owned()]), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fenced_code_comes_back_whole(inner in "( {0,5}é?`{0,2}[a#]\n){1,4}", prose in "([a é]{0,3}\n){0,2}") {
            prop_assert_eq!(code(&format!("{prose}```c++\n{inner}```\n{prose}"), "cpp", &[]), inner);
        }
    }
}
