//! Extracts the code from a language model's raw reply.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::import::language_named;
use crate::model::syntax_of;

/// Matches a fence at the end of a line of prose or code.
static AT_A_LINES_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)([^`\s])[ \t]*(```+[\w+#]*)[ \t]*$").expect("it is valid"));

struct Block<'a> {
    label: &'a str,
    code: String,
}

/// Returns the code in a reply, or `None` if the model was still thinking when the reply ended. `syntax` is the id of
/// the language that is wanted, and `defines` says whether a block of code defines what the task asks for.
pub fn code(reply: &str, syntax: &str, defines: impl Fn(&str) -> bool) -> Option<String> {
    static TAGS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"</(think|thinking|reasoning)>|\[/THINK\]",
            r"<(think|thinking|reasoning)>|\[THINK\]",
            r"\A\s*<answer>|</answer>\s*\z",
        ]
        .map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let [end_of_thought, start_of_thought, answer_tag] = &*TAGS;
    // A tag between quotes is a string in the code.
    let unquoted = |tag: &Regex, text: &str| {
        let is_quoted = |it: &Match<'_>| {
            ['\'', '"', '`']
                .iter()
                .any(|&quote| text[..it.start()].ends_with(quote) && text[it.end()..].starts_with(quote))
                && !text[..it.start()].ends_with("```")
        };
        tag.find_iter(text).filter(|it| !is_quoted(it)).last().map(|it| it.end())
    };
    // The opening tag is often part of the prompt, so the reply may have only the closing tag.
    let answer = &reply[unquoted(end_of_thought, reply).unwrap_or(0)..];
    unquoted(start_of_thought, answer)
        .is_none()
        .then(|| in_markdown(&answer_tag.replace_all(answer, ""), syntax, defines))
}

/// Whether Python code defines one of these names. With no names, any function or class counts.
pub fn defines_in_python(code: &str, names: &[String]) -> bool {
    static DEFINITION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m-u)(?:def|class) (\w+)[:(]|^(\w+) *= *lambda").expect("it is valid"));
    let mut defined = DEFINITION.captures_iter(code).filter_map(|found| found.get(1).or(found.get(2)));
    defined.any(|name| names.is_empty() || names.iter().any(|it| it == name.as_str())) && !is_stub(code)
}

/// Whether Python code only declares functions, as when a model quotes the task before it answers.
fn is_stub(code: &str) -> bool {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        let docstring = r#"(?s)""".*?"""|'''.*?'''"#;
        let line = r"(?mR)^[ \t]*((def|class) .*:|(from|import) [^;\n]*|#.*|pass|\.\.\.)[ \t]*$";
        Regex::new(&format!("({docstring})|{line}")).expect("it is valid")
    });
    DECLARATION.replace_all(code, "").trim().is_empty()
}

/// Takes the last block, but passes over examples of how to use the code or of what it prints. So a block that defines a
/// tested function comes first, then a block of code in the language, and then one with no label. If there is no fence,
/// the whole text is code.
fn in_markdown(text: &str, language: &str, defines: impl Fn(&str) -> bool) -> String {
    static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ *((def|class|import|return|fn|func|function) |#include|print\()|input\(\)")
            .expect("it is valid")
    });
    let rank = |block: &Block<'_>| {
        let is_code = syntax_of(&language_named(block.label).0) == language
            || block.label.is_empty() && STATEMENT.is_match(&block.code);
        (defines(&block.code), is_code, block.label.is_empty() && !is_code)
    };
    let is_paired = |text: &str| matches!(text.lines().filter_map(fence).count(), count @ 2.. if count % 2 == 0);
    let text = if is_paired(text) { Cow::Borrowed(text) } else { AT_A_LINES_END.replace_all(text, "$1\n$2") };

    // The prompt may have opened a code block. The first fence then closes that block, and the text before it is code.
    let lead: String = text.split_inclusive('\n').take_while(|line| fence(line).is_none()).collect();
    let is_bare = text.lines().find_map(fence).is_some_and(|(.., label)| label.is_empty());
    let is_code = is_bare && !is_paired(&text) && !lead.trim().is_empty() && !lead.trim_end().ends_with(':');
    let best = blocks(&text).into_iter().filter(|block| !block.code.trim().is_empty()).max_by_key(rank);
    best.map(|block| block.code).filter(|code| !is_code || (defines(code) && !defines(&lead))).unwrap_or(lead)
}

/// Returns the fenced blocks. The last block may have no closing fence, if the answer was cut off.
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

/// If the line is a fence, returns its indentation, its backticks or tildes, and its label.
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
            ("```py\ndef f(x):\n    '''Say\n    1.'''\n    ...\n```\nSo:\n```py\n    return 1\n```", "    return 1\n"),
            ("Sure.\n```\ndef f(x): pass", "def f(x): pass"),
            ("Here:\n```\na", "a"),
            ("Here: ```python\na\n```\nDone.", "a\n"),
            ("```python\r\na```\r\nDone.", "a\n"),
            ("```python\na # ```\n```", "a # ```\n"),
        ] {
            assert_eq!(
                code(text, "python", |it| super::defines_in_python(it, &["f".to_owned()])).unwrap(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn thinking_is_skipped() {
        for (text, expected) in [
            ("<think>\n```python\na\n```\n</think>\n```\nb\n```", Some("b\n")),
            ("```python\na(\n</think>\n```python\nb\n```", Some("b\n")),
            ("<think>x</think>\n<answer>```python\nb\n```</answer>", Some("b\n")),
            ("<think>x</think><answer>b</answer>", Some("b")),
            ("```python\nprint(1)\n```\nOr rather:\n```\nprint(2)\n```", Some("print(2)\n")),
            ("<think>\n```python\na\n```\nBut wait", None),
            ("Okay. <think>Maybe\n```python\na\n```\nBut wait", None),
            ("```python\nprint('<think>', '</think>')\n```", Some("print('<think>', '</think>')\n")),
            ("```\na\n```</think>```\nb\n```", Some("b\n")),
        ] {
            assert_eq!(code(text, "python", |_| false).as_deref(), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fenced_code_comes_back_whole(inner in "( {0,5}é?`{0,2}[a#]\n){1,4}", prose in "([a é]{0,3}\n){0,2}") {
            prop_assert_eq!(code(&format!("{prose}```c++\n{inner}```\n{prose}"), "cpp", |_| false), Some(inner));
        }
    }
}
