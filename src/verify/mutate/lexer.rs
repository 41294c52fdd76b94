//! Just enough of C, C++, Java and Python to tell code from comments and strings.

use regex::Regex;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Syntax {
    /// And C++.
    C,
    Java,
    Python,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    Number,
    Text,
    Sign,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Syntax {
    pub fn of(language: &str) -> Option<Self> {
        match language {
            "c" | "cpp" => Some(Self::C),
            "java" => Some(Self::Java),
            "python" | "pypy" => Some(Self::Python),
            _ => None,
        }
    }
}

/// Comments, imports and all directives but `#define` are left out.
pub fn tokens(source: &str, syntax: Syntax) -> Vec<Token<'_>> {
    let skipped = match syntax {
        Syntax::C => r"//.*|/\*(?s:.*?)\*/|#[ \t]*(?:include|pragma|if|elif|else|endif|error|line|undef).*",
        Syntax::Java => r"//.*|/\*(?s:.*?)\*/|(?:import|package)\s[^;]*;",
        Syntax::Python => r"#.*|(?m:^)(?:import|from)\s.*",
    };
    let text = r#"R"\((?s:.*?)\)"|"""(?s:.*?)"""|'''(?s:.*?)'''|"(?:[^"\\\n]|\\(?s:.))*"|'(?:[^'\\\n]|\\.)*'"#;
    let number = r"\.?[0-9](?:[eE][+-]|'[0-9]|[0-9A-Za-z_.])*";
    let sign = r">>>=?|<<=?|>>=?|\*\*=?|//=?|->|::|\+\+|--|&&|\|\||[-+*/%&|^<>=!:]=|\S";
    let pattern = Regex::new(&format!(r"{skipped}|({text})|({number})|(\w+)|({sign})")).expect("it is valid");
    let token = |found: regex::Captures<'_>| {
        let kinds = [Kind::Text, Kind::Number, Kind::Word, Kind::Sign].into_iter().zip(1..);
        kinds.into_iter().find_map(|(kind, group)| {
            found.get(group).map(|it| Token { kind, text: &source[it.range()], start: it.start() })
        })
    };
    pattern.captures_iter(source).filter_map(token).collect()
}
