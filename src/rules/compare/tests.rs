use std::io::{self, Read, Seek, SeekFrom};

use proptest::prelude::*;

use super::compare;
use crate::model::{Comparison, Difference, Mode};

/// A reader that returns a few bytes at a time, so that every buffer boundary is tested.
struct Trickle<'a>(io::Cursor<&'a [u8]>, usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = buffer.len().min(self.1);
        self.0.read(&mut buffer[..count])
    }
}

impl Seek for Trickle<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

fn by(mode: Mode) -> Comparison {
    Comparison { mode, ..Comparison::default() }
}

fn difference(comparison: Comparison, output: &str, answer: &str) -> Option<Difference> {
    compare(&comparison, io::Cursor::new(output), io::Cursor::new(answer)).unwrap()
}

#[test]
fn each_mode_forgives_what_it_should() {
    for (output, answer, lines, tokens, exact) in [
        ("5\n", "5\n", true, true, true),
        ("", "", true, true, true),
        ("5", "5 \t\r\n\r\n", true, true, false),
        ("5\n6\n", "\u{feff}5\r\n6\r\n\r\n", true, true, false),
        ("\u{feff}5\n", "\u{feff}5\n", true, true, true),
        ("\u{feff}5\n", "5\n", false, false, false),
        (" 5\n", "5\n", false, true, false),
        ("5  6\n", "5 6\n", false, true, false),
        ("5\n\n6\n", "5\n6\n", false, true, false),
        ("yes\n", "YES\n", false, false, false),
        ("5.0\n", "5\n", false, false, false),
        ("5\0\n", "5\n", false, false, false),
        ("", "5\n", false, false, false),
    ] {
        let same = [Mode::Lines, Mode::Tokens, Mode::Exact].map(|mode| difference(by(mode), output, answer).is_none());
        assert_eq!(same, [lines, tokens, exact], "{output:?} against {answer:?}");
    }
}

#[test]
fn tolerance_applies_to_finite_decimals_only() {
    for (output, answer, absolute_tolerance, relative_tolerance, same) in [
        ("0.3334", "0.3333", Some(1e-3), None, true),
        ("0.3354", "0.3333", Some(1e-3), None, false),
        ("1000001", "1e6", Some(1e-6), None, false),
        ("1000001", "1e6", Some(1e-6), Some(1e-5), true),
        ("-1000001", "-1e6", None, Some(1e-5), true),
        ("1.01", "1.00", Some(0.01), None, true),
        ("1.0100000001", "1.00", Some(0.01), None, false),
        ("1.1", "1", None, Some(0.1), true),
        ("100000000000000000", "100000000000000001", Some(0.5), None, false),
        ("1e-9", "0", None, Some(0.5), false),
        ("-0.0", "+.0", Some(0.0), None, true),
        ("nan", "1", Some(1e9), Some(1e9), false),
        ("nan", "nan", Some(1.0), None, true),
        ("1", "inf", None, Some(1.0), false),
        ("1e999", "1e998", None, Some(1.0), false),
        ("0x1", "1", Some(1.0), None, false),
        ("1 1", "1", Some(1.0), None, false),
    ] {
        let comparison = Comparison { absolute_tolerance, relative_tolerance, ..by(Mode::Tokens) };
        assert_eq!(difference(comparison, output, answer).is_none(), same, "{output} against {answer}");
    }
}

#[test]
fn the_kattis_validator_follows_its_flags() {
    for (flags, output, answer, same) in [
        ("", "YES  1\n", "yes\x0b1", true),
        ("", "1.0", "1", false),
        ("case_sensitive = true", "YES", "yes", false),
        ("space_change_sensitive = true", "A b\n", "a b\n", true),
        ("space_change_sensitive = true", "a b", "a b\n", false),
        ("space_change_sensitive = true", " a", "a", false),
        ("absolute_tolerance = 0.5", "1e0 x", "1.5 X", true),
        ("absolute_tolerance = 0.5", "0x1", "1", false),
        ("absolute_tolerance = 0.5", "inf", "INF", true),
        ("relative_tolerance = 0.5", "149", "100", true),
        ("relative_tolerance = 0.5", "100", "49", false),
    ] {
        let comparison = toml::from_str(&format!("mode = 'kattis'\n{flags}")).unwrap();
        assert_eq!(difference(comparison, output, answer).is_none(), same, "{flags}: {output:?} against {answer:?}");
    }
}

#[test]
fn each_stock_checker_accepts_what_its_namesake_does() {
    for (modes, answer, right, wrong) in [
        ("wcmp", "a b\n", "\u{feff}a\nb", "A b"),
        ("lcmp", "a b\nc\n", " a  b\nc", "a\nb c"),
        ("fcmp", "a b\nc\n", "a b\r\nc\n\n", "a  b\nc"),
        ("icmp hcmp", "-7\n", " -7", "-7 0"),
        ("ncmp", "0 9223372036854775807", "0\n9223372036854775807", "-0 9223372036854775807"),
        ("uncmp", "1 2 2", "2 1 2", "1 1 2"),
        ("yesno nyesno", "YES", "yEs", "y"),
        ("acmp rcmp", "1000", "1000.0000014", "1000.0000016"),
        ("dcmp rcmp6", "1000", "1000.0009", "1000.0011"),
        ("rncmp", "1 2", "1.00001 2", "1.00002 2"),
        ("rcmp4", "0 1", "0.0001 1", "nan 1"),
        ("rcmp9", "1", "1.000000001", "1.000000002"),
    ] {
        for mode in modes.split(' ').map(|name| Mode::stock(name).unwrap()) {
            assert_eq!(
                [right, wrong].map(|output| difference(by(mode), output, answer).is_none()),
                [true, false],
                "{mode}"
            );
        }
    }
    assert!(compare(&by(Mode::Ncmp), io::Cursor::new("x"), io::Cursor::new("x")).is_err());
}

#[test]
fn a_difference_gives_the_line_and_both_texts() {
    for (mode, output, answer, line, expected, found) in [
        (Mode::Lines, "1\n2 3\n", "1\r\n2 4\r\n", 2, Some("2 4"), Some("2 3")),
        (Mode::Lines, "1\n", "1\n\n2\n", 3, Some("2"), None),
        (Mode::Lines, "1\n2\n", "1", 2, None, Some("2")),
        (Mode::Lines, "", "5\n", 1, Some("5"), None),
        (Mode::Tokens, "1\n\n2 3", "1 2 4", 3, Some("4"), Some("3")),
        (Mode::Tokens, "1", "1 2", 1, Some("2"), None),
        (Mode::Exact, "5", "5\n", 1, Some("5\n"), Some("5")),
    ] {
        let wanted = Difference { line, expected: expected.map(String::from), found: found.map(String::from) };
        assert_eq!(difference(by(mode), output, answer), Some(wanted), "{output:?} against {answer:?}");
    }
}

#[test]
fn a_difference_deep_in_a_long_token_is_found_and_shown_briefly() {
    for length in [(1 << 16) - 1, 1 << 16, 200_000] {
        let long = "7".repeat(length);
        for mode in [Mode::Lines, Mode::Tokens, Mode::Exact] {
            assert_eq!(difference(by(mode), &long, &long), None);
            assert!(difference(by(mode), &format!("{long} 7"), &format!("{long}7")).is_some());
            let found =
                difference(by(mode), &format!("{long}x{long}"), &format!("{long}y{long}")).unwrap().found.unwrap();
            assert!(found.contains('x') && found.len() < 200, "{found}");
        }
    }
}

/// A simple reference for each mode: two texts match if their normal forms are equal.
fn normal_form(mode: Mode, text: &str) -> String {
    match mode {
        Mode::TrimEnd => text.trim_end().to_owned(),
        Mode::StrictLines => {
            let lines: Vec<_> = text.split('\n').map(|line| line.trim_end_matches('\r')).collect();
            format!("{:?}", lines.strip_suffix(&[""]).unwrap_or(&lines))
        }
        Mode::Kattis => normal_form(Mode::Tokens, &text.to_lowercase()),
        Mode::Tokens => text.split_ascii_whitespace().collect::<Vec<_>>().join(" "),
        Mode::Lines => text.split('\n').map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().to_owned(),
        _ => text.to_owned(),
    }
}

/// Makes an output and an answer from pieces that match `shared`. After each piece, the two may differ a little.
fn similar_texts(shared: &'static str) -> impl Strategy<Value = (String, String)> {
    prop::collection::vec((shared, "[ \t\r\n]{0,2}|a", "[ \t\r\n]{0,2}|A"), 0..4).prop_map(|pieces| {
        pieces.iter().map(|(shared, ours, theirs)| (format!("{shared}{ours}"), format!("{shared}{theirs}"))).unzip()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4_000, ..crate::seeded() })]

    #[test]
    fn streaming_agrees_with_comparing_normal_forms(
        (output, answer) in similar_texts("[ab \n]{0,4}"),
        steps in (1..6usize, 1..6usize),
    ) {
        for mode in [Mode::Lines, Mode::Tokens, Mode::Exact, Mode::TrimEnd, Mode::StrictLines, Mode::Kattis] {
            let (ours, theirs) = (io::Cursor::new(output.as_bytes()), io::Cursor::new(answer.as_bytes()));
            let same = compare(&by(mode), Trickle(ours, steps.0), Trickle(theirs, steps.1))?.is_none();
            prop_assert_eq!(same, normal_form(mode, &output) == normal_form(mode, &answer), "{}", mode);
        }
    }

    /// A reader that yields one byte at a time leaves nothing to skip, so every token is compared on its own.
    #[test]
    fn skipping_equal_bytes_finds_the_same_difference_on_the_same_line(
        (output, answer) in similar_texts("[ab \n]{0,60}"),
        steps in (1..200usize, 1..200usize),
    ) {
        for mode in [Mode::Lines, Mode::Tokens, Mode::Exact, Mode::Kattis] {
            let in_steps = |(ours, theirs)| {
                let [output, answer] = [&output, &answer].map(|text| io::Cursor::new(text.as_bytes()));
                compare(&by(mode), Trickle(output, ours), Trickle(answer, theirs))
            };
            prop_assert_eq!(in_steps(steps)?, in_steps((1, 1))?, "{}", mode);
        }
    }
}
