//! Whether a C or C++ source can use a precompiled header.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::text::strip_bom;

/// Whether only white space and comments come before `#include <name>`. If that is uncertain, it returns false.
pub fn opens_with_include(source: &[u8], name: &str) -> bool {
    let mut rest = strip_bom(source).trim_ascii_start();
    while let Some((_, end)) = [("//", "\n"), ("/*", "*/")].iter().find(|(start, _)| rest.starts_with(start.as_bytes()))
    {
        let Some(length) = memchr::memmem::find(&rest[2..], end.as_bytes()) else { return false };
        let (comment, after) = rest.split_at(2 + length + end.len());
        // A backslash can join lines, a trigraph can be a backslash, and a lone CR ends a line.
        let is_odd = |pair: &[u8]| {
            matches!(pair, [b'\\', b' ' | b'\t'..=b'\r' | 0] | b"?/") || pair[0] == b'\r' && pair[1] != b'\n'
        };
        if comment.windows(2).any(is_odd) {
            return false;
        }
        rest = after.trim_ascii_start();
    }
    let after = |text: &[u8], word: &str| {
        let blanks = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        text[blanks..].starts_with(word.as_bytes()).then_some(blanks + word.len())
    };
    ["#", "include", &format!("<{name}>")].iter().try_fold(0, |at, word| Some(at + after(&rest[at..], word)?)).is_some()
}

/// Whether the source may add to the standard library's namespaces. A template that the precompiled header has
/// instantiated would not see such an overload. If that is uncertain, it returns true.
pub fn reopens_the_library(source: &[u8]) -> bool {
    const WORD: &[u8] = b"namespace";
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let compile = |pattern| Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid");
        [
            r"\\[ \t]*\r?\n",
            // Token pasting can produce any word. After a comma, `##` is only the idiom for empty arguments.
            r"[^,\s]\s*(##|%:%:)",
            r"\bdefine\b(\s|/\*(?s:.)*?\*/)*(?<name>\w+)",
        ]
        .map(compile)
    });
    let [joined_line, pasting, definition] = &*PATTERNS;
    let source = &*joined_line.replace_all(source, &b""[..]);
    let macros: Vec<_> = definition.captures_iter(source).filter_map(|it| Some(it.name("name")?.as_bytes())).collect();
    let reopens = |at: usize| {
        let line = source[..at].rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let name = source[at + WORD.len()..].trim_ascii_start();
        // A comment, an attribute or a macro can hide the name. Inside a macro's definition, the name may come later.
        let is_hidden = [&b"std"[..], b"__", b"/", b"["].iter().chain(&macros).any(|start| name.starts_with(start));
        !line.trim_ascii_end().ends_with(b"using") && (is_hidden || line.contains(&b'#') || !is_followed_by_body(name))
    };
    pasting.is_match(source) || memchr::memmem::find_iter(source, WORD).any(reopens)
}

/// Whether the text starts with an optional namespace name, and then `{` or `=`. If not, the word `namespace` may be a
/// macro's argument.
fn is_followed_by_body(text: &[u8]) -> bool {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || byte.is_ascii_whitespace() || b"_:".contains(byte);
    text.iter().find(|byte| !is_in_name(byte)).is_none_or(|byte| b"{=".contains(byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INCLUDE: &str = "#include <a/b.h>\nint x;";

    #[test]
    fn only_blanks_and_plain_comments_may_come_first() {
        for (before, expected) in [
            ("", true),
            ("\u{feff}\r\n  ", true),
            ("// 题\r\n/* a\n * b */ /**/", true),
            ("// C:\\a.cpp\n", true),
            ("#define int long\n", false),
            ("#pragma GCC optimize(\"O3\")\n", false),
            ("#include <vector>\n", false),
            ("// ", false),
            ("/*/", false),
            ("// joined \\\n", false),
            ("// joined ??/\n", false),
            ("// a\r#define int long\n", false),
            ("/* *\\\n/ #define int long\n/**/", false),
        ] {
            assert_eq!(opens_with_include(format!("{before}{INCLUDE}").as_bytes(), "a/b.h"), expected, "{before:?}");
        }
        assert!(opens_with_include(b"#\tinclude<a/b.h>", "a/b.h"));
        assert!(!opens_with_include(b"#include <a/b.hpp>", "a/b.h") && !opens_with_include(b"#include", "a/b.h"));
    }

    #[test]
    fn only_a_definition_of_one_of_the_librarys_namespaces_reopens_it() {
        for (source, expected) in [
            ("using namespace std; using\tnamespace __gnu_pbds;", false),
            ("namespace fast { using namespace std; }", false),
            ("namespace", false),
            ("namespace std{", true),
            ("using namespace std;\nnamespace\nstd::chrono {", true),
            ("namespace __gnu_cxx {", true),
            ("// using\nnamespace std {", true),
            ("namespace /**/ std {", true),
            ("#define S std\nnamespace S {", true),
            ("#define N namespace\nN std {", true),
            ("#define OPEN(name) \\\n namespace name {\nOPEN(std)", true),
            ("#define SAME(word) word\nSAME(namespace) std {", true),
            ("#define JOIN(a, b) a ## b\nJOIN(name, space) std {", true),
            ("name\\\nspace std {", true),
            ("#define log(f, ...) printf(f, ##__VA_ARGS__)\nnamespace fs = std::filesystem; namespace {", false),
        ] {
            assert_eq!(reopens_the_library(source.as_bytes()), expected, "{source:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn code_before_the_include_always_counts(before in "([ \n]|//[a/*#]*\n|/\\*[a/#\n]*\\*/)*", after in "[ \n/*]*") {
            let opens = |between: &str| opens_with_include(format!("{before}{between}{INCLUDE}").as_bytes(), "a/b.h");
            let code = format!("x{after}");
            prop_assert!(opens("") && !opens(&code));
        }
    }
}
