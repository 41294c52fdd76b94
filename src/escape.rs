//! Spells out the characters with which users' text could control a terminal, or hide or reorder text on a page.

use std::fmt::Write as _;

/// Escapes text that has to stay on one line.
pub fn escape(text: &str) -> String {
    escape_except(text, &[])
}

pub fn escape_lines(text: &str) -> String {
    escape_except(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

fn escape_except(text: &str, kept: &[char]) -> String {
    escape_where(
        text,
        |c| (needs_escape(c) || is_invisible(c)) && !kept.contains(&c),
        |c| c.escape_default().to_string(),
    )
}

/// JSON escapes the ASCII control characters. This also escapes the other characters that a terminal would act on.
pub fn escape_in_json(json: &str) -> String {
    escape_where(json, |c| needs_escape(c) && c != '\n', |c| format!("\\u{:04x}", u32::from(c)))
}

/// Returns whether `c` is a control character, or an invisible character that reorders or hides text.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Unicode's `Default_Ignorable_Code_Point`, apart from the selectors that choose how an emoji looks.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0d}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

fn escape_where(text: &str, needs: impl Fn(char) -> bool, spell: impl Fn(char) -> String) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut escaped, c| {
        if needs(c) { escaped.write_str(&spell(c)) } else { escaped.write_char(c) }.expect("a String takes any text");
        escaped
    })
}
