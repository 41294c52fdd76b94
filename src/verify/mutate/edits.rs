//! Makes faulty variants of a source, by changing an operator, a bound, a constant or the width of an integer type.

use std::ops::Range;

use super::lexer::{Kind, Lexeme, Syntax, tokens};

const KINDS: [&str; 4] = ["width", "bound", "operator", "constant"];
/// After one of these keywords, a symbol such as `-` or `*` is not a binary operator.
const NO_OPERANDS: &str = "return case else in if elif and or not while print yield lambda is operator \
    int long char void short double float bool unsigned signed auto const size_t FILE";

pub struct Variant {
    pub kind: &'static str,
    /// The edits are sorted by position, and do not overlap.
    edits: Vec<(Range<usize>, String)>,
}

impl Variant {
    pub fn start(&self) -> usize {
        self.edits[0].0.start
    }

    pub fn apply(&self, source: &str) -> String {
        let mut changed = source.to_owned();
        self.edits.iter().rev().for_each(|(range, text)| changed.replace_range(range.clone(), text));
        changed
    }
}

/// Returns all variants of a source, always in the same order. Any prefix of the list is spread evenly over the kinds
/// of change and over the source.
pub fn variants(source: &str, syntax: Syntax) -> Vec<Variant> {
    let (tokens, mut found) = (tokens(source, syntax), Vec::new());
    let mut index = 0;
    while let Some(token) = tokens.get(index) {
        if let Some(end) = type_arguments(&tokens, index).filter(|_| syntax != Syntax::Python) {
            index = end;
            continue;
        }
        let at = |token: &Lexeme<'_>, text: String| vec![(token.start..token.start + token.text.len(), text)];
        found.extend(
            replacements(&tokens, index, syntax)
                .into_iter()
                .map(|(kind, text)| Variant { kind, edits: at(token, text) }),
        );
        if let Some(end) = range_end(&tokens, index).filter(|_| syntax == Syntax::Python) {
            found.push(Variant { kind: "bound", edits: at(end, " - 1)".to_owned()) });
        }
        index += 1;
    }
    found.extend(narrowings(&tokens, syntax));

    // Sorting by the reversed bits of the index spreads the variants: first the start, then the middle, then the
    // quarters.
    let mut ranked = Vec::new();
    for kind in KINDS {
        let mut own: Vec<_> = found.extract_if(.., |variant| variant.kind == kind).enumerate().collect();
        own.sort_by_key(|(number, _)| number.reverse_bits());
        ranked.extend(own.into_iter().map(|(_, variant)| variant).enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, variant)| variant).collect()
}

fn replacements(tokens: &[Lexeme<'_>], index: usize, syntax: Syntax) -> Vec<(&'static str, String)> {
    let (token, before) = (&tokens[index], index.checked_sub(1).map(|index| &tokens[index]));
    let (previous, next) = (before.map_or("", |it| it.text), tokens.get(index + 1).map_or("", |it| it.text));
    let is_operand = before.is_some_and(|before| match before.kind {
        Kind::Word => !NO_OPERANDS.split_whitespace().any(|word| word == before.text),
        Kind::Symbol => [")", "]"].contains(&before.text),
        Kind::Number => true,
        Kind::Text => false,
    });
    let is_python = syntax == Syntax::Python;
    let (kind, text) = match token.text {
        _ if (previous, next) == ("return", ";") && is_in_main(&tokens[..index]) => return Vec::new(),
        _ if token.kind == Kind::Number => return constants(token.text, previous, next),
        _ if previous == "operator" => return Vec::new(),
        "<" => ("bound", "<="),
        "<=" => ("bound", "<"),
        ">" => ("bound", ">="),
        ">=" => ("bound", ">"),
        "==" if previous != "__name__" => ("operator", "!="),
        "!=" => ("operator", "=="),
        "+" if is_operand => ("operator", "-"),
        "-" if is_operand => ("operator", "+"),
        "*" if is_operand => ("operator", "+"),
        "/" | "//" if is_operand => ("operator", "*"),
        "%" if is_operand => ("operator", if is_python { "//" } else { "/" }),
        "+=" => ("operator", "-="),
        "-=" | "*=" => ("operator", "+="),
        "&&" => ("operator", "||"),
        "||" => ("operator", "&&"),
        "and" => ("operator", "or"),
        "or" => ("operator", "and"),
        "min" if next == "(" => ("operator", "max"),
        "max" if next == "(" => ("operator", "min"),
        _ => return Vec::new(),
    };
    vec![(kind, text.to_owned())]
}

/// Returns whether the next token is inside `main`. The value that `main` returns is only an exit status, so changing
/// it says little about the cases.
fn is_in_main(before: &[Lexeme<'_>]) -> bool {
    let mut depth = 0;
    let mut body = before.iter().rposition(|token| token.text == "main").into_iter().flat_map(|start| &before[start..]);
    let has_ended = body.any(|token| {
        depth += i32::from(token.text == "{") - i32::from(token.text == "}");
        depth == 0 && token.text == "}"
    });
    depth > 0 && !has_ended
}

/// Returns the replacements for an integer literal. The size of a large array is not changed, because it is seldom
/// exact.
fn constants(literal: &str, previous: &str, next: &str) -> Vec<(&'static str, String)> {
    let digits = literal.trim_end_matches(['l', 'L', 'u', 'U']);
    let Some(value) =
        digits.replace(['_', '\''], "").parse::<u64>().ok().filter(|_| digits == "0" || !digits.starts_with('0'))
    else {
        return Vec::new();
    };
    if value >= 100 && (previous, next) == ("[", "]") {
        return Vec::new();
    }
    let others = [value.checked_add(1), value.checked_sub(1)].into_iter().flatten();
    others.map(|other| ("constant", format!("{other}{}", &literal[digits.len()..]))).collect()
}

/// If a list of type arguments such as `<int, vector<int>>` starts at `index`, returns the index after its end.
fn type_arguments(tokens: &[Lexeme<'_>], index: usize) -> Option<usize> {
    let mut depth = 0usize;
    for (offset, token) in tokens[index..].iter().enumerate().take(64) {
        match token.text {
            "<" => depth += 1,
            _ if offset == 0 => return None,
            ">" | ">>" | ">>>" => depth = depth.checked_sub(token.text.len())?,
            "," | "::" | "." | "*" | "&" | "?" | "[" | "]" => {}
            _ if token.kind == Kind::Symbol => return None,
            _ => {}
        }
        if depth == 0 {
            return Some(index + offset + 1);
        }
    }
    None
}

/// If a call of `range` with no step starts at `index`, returns its closing parenthesis.
fn range_end<'a>(tokens: &'a [Lexeme<'a>], index: usize) -> Option<&'a Lexeme<'a>> {
    let (mut depth, mut commas) = (0, 0);
    for token in tokens[index..].iter().skip(1).take_while(|_| tokens[index].text == "range") {
        match token.text {
            "(" | "[" => depth += 1,
            ")" if depth == 1 => return Some(token).filter(|_| commas < 2),
            _ if depth == 0 => return None,
            ")" | "]" => depth -= 1,
            "," if depth == 1 => commas += 1,
            _ => {}
        }
    }
    None
}

/// Returns the variants that narrow 64-bit integers to 32 bits. The first variant narrows all of them, together with
/// the code that reads and prints them. If no format string is affected, each type also gets a variant of its own.
fn narrowings(tokens: &[Lexeme<'_>], syntax: Syntax) -> Vec<Variant> {
    let (mut types, mut others, mut index) = (Vec::new(), Vec::new(), 0);
    while let Some(token) = tokens.get(index).filter(|_| syntax != Syntax::Python) {
        let run = tokens[index..].iter().take_while(|it| ["long", "int"].contains(&it.text)).count().max(1);
        let last = &tokens[index + run - 1];
        let range = token.start..last.start + last.text.len();
        index += run;
        match token.text {
            "long" if tokens.get(index).is_none_or(|next| next.text != "double") => {
                types.push((range, "int".to_owned()))
            }
            "int64_t" | "uint64_t" => types.push((range, token.text.replace("64", "32"))),
            "Long" => others.push((range, "Integer".to_owned())),
            "nextLong" | "parseLong" => others.push((range, token.text.replace("Long", "Int"))),
            text if token.kind == Kind::Number && text.ends_with(['l', 'L']) => {
                others.push((range, text.trim_end_matches(['l', 'L']).to_owned()))
            }
            text if token.kind == Kind::Text => {
                let narrow = ["%ll", "%I64", "%l"].iter().fold(text.to_owned(), |text, wide| {
                    ["d", "u", "i"]
                        .iter()
                        .fold(text, |text, letter| text.replace(&format!("{wide}{letter}"), &format!("%{letter}")))
                });
                others.extend((narrow != text).then_some((range, narrow)));
            }
            _ => {}
        }
    }
    let has_format = others.iter().any(|(_, text)| text.contains('%'));
    let mut all: Vec<_> = types.iter().chain(&others).cloned().collect();
    all.sort_by_key(|(range, _)| range.start);
    let singles = types.into_iter().filter(|_| !has_format && all.len() > 1).map(|edit| vec![edit]).collect::<Vec<_>>();
    [all]
        .into_iter()
        .filter(|all| !all.is_empty())
        .chain(singles)
        .map(|edits| Variant { kind: "width", edits })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn all(source: &str, syntax: Syntax) -> Vec<String> {
        let mut all: Vec<_> = variants(source, syntax).iter().map(|variant| variant.apply(source)).collect();
        all.sort();
        all
    }

    #[test]
    fn code_is_changed_and_comments_strings_and_types_are_not() {
        for (syntax, source, expected) in [
            (
                Syntax::C,
                "#include <a>\nmap<int, set<T*>> m; // 1 + 2\nint main() { char *p = \"a<b\"; {} return 1; }",
                &[][..],
            ),
            (
                Syntax::C,
                "if (a < b && c > -d)",
                &["if (a < b && c >= -d)", "if (a < b || c > -d)", "if (a <= b && c > -d)"],
            ),
            (Syntax::C, "long long a; scanf(\"%lld\", &a);", &["int a; scanf(\"%d\", &a);"]),
            (Syntax::C, "int a[100005]; x = 7u;", &["int a[100005]; x = 6u;", "int a[100005]; x = 8u;"]),
            (
                Syntax::Java,
                "import a.*; long a = s.nextLong();",
                &["import a.*; int a = s.nextInt();", "import a.*; int a = s.nextLong();"],
            ),
            (Syntax::Python, "range(f(a, b)) # 1\n'''<'''", &["range(f(a, b) - 1) # 1\n'''<'''"]),
            (Syntax::Python, "print(a // b, *c)", &["print(a * b, *c)"]),
        ] {
            assert_eq!(all(source, syntax), expected, "{source}");
        }
    }

    #[test]
    fn the_first_few_cover_every_kind() {
        let kinds: Vec<_> =
            variants("x = 1 + 2 + 3 + 4; long y = x < 5;", Syntax::C).iter().map(|it| it.kind).collect();
        assert_eq!(kinds[..4], KINDS);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_variant_of_any_text_differs_from_it(source in r#"(long|range|1L?|题|[-<>=+*/()\[,"'# \n]){0,12}"#, syntax in prop::sample::select(vec![Syntax::C, Syntax::Java, Syntax::Python])) {
            prop_assert!(!all(&source, syntax).contains(&source));
        }
    }
}
