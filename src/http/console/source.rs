//! Shows the contents of files: sources with highlighting, data as it is, and diffs.

use maud::{Markup, html};
use synoptic::TokOpt;

use super::links;
use super::visitor::Visitor;
use crate::api::{FileChange, ShownFile, ShownFiles};
use crate::describe::count;
use crate::escape::{escape, escape_lines};
use crate::html::diff;
use crate::model::{Right, extension};
use crate::service::Excerpt;

/// Only this many bytes of a source are highlighted, so that no source makes its page slow.
const MAX_HIGHLIGHTED: usize = 32 << 10;
/// Lines after this many share one element and have no numbers, because a browser is slow with very many elements.
const MAX_NUMBERED: usize = 5_000;

/// Shows each file of a program under its name.
pub fn program(visitor: &Visitor, files: &[Excerpt]) -> Markup {
    html! {
        @for file in files {
            figure { (caption(visitor, file)) (highlighted(&file.name, &String::from_utf8_lossy(&file.bytes))) }
        }
    }
}

/// Shows the files of a case side by side.
pub fn data(visitor: &Visitor, files: &[Excerpt]) -> Markup {
    html! {
        div.columns.files {
            @for file in files { figure { (caption(visitor, file)) (text(&String::from_utf8_lossy(&file.bytes))) } }
        }
    }
}

pub fn text(text: &str) -> Markup {
    // A browser drops a line end that directly follows `<pre>`, which the inner element prevents.
    html! { pre.data { samp { (escape_lines(text)) } } }
}

/// Shows the files that were added, changed or removed. `with_changes` says which of those happened to each.
pub fn shown_files(ShownFiles { files, omitted_files }: &ShownFiles, with_changes: bool) -> Markup {
    html! {
        @for ShownFile { name, change, text: content, truncated } in files {
            figure {
                figcaption {
                    (escape(name))
                    @if with_changes { " " span class=(change) { (change) } }
                    @if *truncated { span.warning { " (shown in part)" } }
                }
                @match change {
                    // A change of line endings shows only if each line keeps its carriage return.
                    FileChange::Changed => (diff(content.split_terminator('\n'))),
                    _ if name.starts_with("case ") => (text(content)),
                    _ => (highlighted(name, content)),
                }
            }
        }
        @if *omitted_files > 0 {
            p.warning {
                "And " (count(*omitted_files, "more file")) ". " code { "judgectl problem export" } " writes them all."
            }
        }
    }
}

fn caption(visitor: &Visitor, file: &Excerpt) -> Markup {
    html! {
        figcaption {
            (escape(&file.name)) " "
            @if let Some(error) = &file.error { span.warning { (escape(error)) } } @else { span.faint { (file.size) } }
            @if !file.is_whole() {
                span.warning { " (only the start is shown)" }
                @if visitor.may(Right::Inspect) { " " a href=(links::file(file.content)) { "Open" } }
            }
        }
    }
}

/// The file's name chooses the language. A source in an unknown language is shown plain.
fn highlighted(name: &str, source: &str) -> Markup {
    let source = escape_lines(source);
    let (mut lines, mut length) = (source.split_inclusive('\n'), 0);
    let numbered: Vec<_> = lines.by_ref().take(MAX_NUMBERED).map(|line| line.trim_end_matches('\n')).collect();
    let fits = |line: &&&str| {
        length += line.len();
        length <= MAX_HIGHLIGHTED
    };
    let start: Vec<_> = numbered.iter().take_while(fits).map(|&line| line.to_owned()).collect();
    // With a tab width of 1, the tokens have as many characters as their line.
    let mut highlighter = synoptic::from_extension(extension(name).unwrap_or_default(), 1);
    highlighter.iter_mut().for_each(|it| it.run(&start));
    let tokens = |number, line| Some(highlighter.as_ref().filter(|_| number < start.len())?.line(number, line));
    html! {
        pre.source {
            @for (number, line) in numbered.iter().enumerate() {
                span { (coloured(line, &tokens(number, line).unwrap_or_default())) "\n" }
            }
            @for line in lines { (line) }
        }
    }
}

/// The tokens give only the lengths and the colours. So whatever the highlighter does, the text is the line's own.
fn coloured(line: &str, tokens: &[TokOpt]) -> Markup {
    let mut rest = line.chars();
    html! {
        @for token in tokens {
            @let piece: String = rest.by_ref().take(token.text().chars().count()).collect();
            @if let TokOpt::Some(_, kind) = token { span class={ "code-" (kind) } { (piece) } } @else { (piece) }
        }
        (rest.as_str())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn highlighting_keeps_the_text_and_adds_only_spans(
            name in "a\\.(c|py|sh|js|unknown)",
            source in r#"(if|/\*|\*/|f"|"""|\$\{|<b>|[a1 \t\n\\"'#&{}()题]){0,20}\n"#,
        ) {
            let page = highlighted(&name, &source).into_string();
            let text = Regex::new("</?(pre|span)[^>]*>").unwrap().replace_all(&page, "");
            prop_assert_eq!(text, html! { (source) }.into_string());
        }
    }
}
