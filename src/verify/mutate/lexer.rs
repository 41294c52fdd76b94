//! A minimal lexer for C, C++, Java and Python. It does just enough to tell code from comments and strings.

use regex::Regex;

use crate::model::syntax_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Syntax {
    /// C and C++.
    C,
    Java,
    Python,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    Number,
    Text,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Lexeme<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Syntax {
    pub fn of(language: &str) -> Option<Self> {
        match syntax_of(language) {
            "c" | "cpp" => Some(Self::C),
            "java" => Some(Self::Java),
            "python" => Some(Self::Python),
            _ => None,
        }
    }
}

/// Splits a source into tokens. Comments, imports and all preprocessor directives except `#define` are left out.
pub fn tokens(source: &str, syntax: Syntax) -> Vec<Lexeme<'_>> {
    let skipped = match syntax {
        Syntax::C => r"//.*|/\*(?s:.*?)\*/|#[ \t]*(?:include|pragma|if|elif|else|endif|error|line|undef).*",
        Syntax::Java => r"//.*|/\*(?s:.*?)\*/|(?:import|package)\s[^;]*;",
        Syntax::Python => r"#.*|(?m:^)(?:import|from)\s.*",
    };
    let text = r#"R"\((?s:.*?)\)"|"""(?s:.*?)"""|'''(?s:.*?)'''|"(?:[^"\\\n]|\\(?s:.))*"|'(?:[^'\\\n]|\\.)*'"#;
    let number = r"\.?[0-9](?:[eE][+-]|'[0-9]|[0-9A-Za-z_.])*";
    let symbol = r">>>=?|<<=?|>>=?|\*\*=?|//=?|->|::|\+\+|--|&&|\|\||[-+*/%&|^<>=!:]=|\S";
    let pattern = Regex::new(&format!(r"{skipped}|({text})|({number})|(\w+)|({symbol})")).expect("it is valid");
    let token = |found: regex::Captures<'_>| {
        let kinds = [Kind::Text, Kind::Number, Kind::Word, Kind::Symbol].into_iter().zip(1..);
        kinds.into_iter().find_map(|(kind, group)| {
            found.get(group).map(|it| Lexeme { kind, text: &source[it.range()], start: it.start() })
        })
    };
    pattern.captures_iter(source).filter_map(token).collect()
}
