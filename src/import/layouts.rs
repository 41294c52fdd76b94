//! Pairs the inputs and answers of cases that are not named `NAME.in` and `NAME.ans` (docs/usage.md).
//!
//! Words such as `input` and `out` in a path say what the file is. The path without those words is the case's name, so
//! `input/input07.txt` and `output/output07.txt` are the case `07`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::order::natural_key;
use super::pairs::Pair;
use crate::model::extension;

const INPUT_WORDS: &str = "in inp input inputs";
const ANSWER_WORDS: &str = "out output outputs ans answer answers expected";
/// These count only at the start of an extension, as in `01.a`, because they are common in other places.
const INPUT_EXTENSIONS: &str = "i dat tst";
const ANSWER_EXTENSIONS: &str = "a o ou oup ok res sol";
const OTHER_TYPES: &str = "c cc cpp class exe h java md pas pdf py py3 sh toml zip";

#[derive(Clone, Copy, PartialEq)]
enum FileRole {
    Input,
    Answer,
    /// A file such as `01`, which is an input if there is an answer for it.
    Unmarked,
}

/// Returns the cases in natural order. The error has two files that would have the same role in one case.
pub fn pairs<'a>(paths: impl Iterator<Item = &'a str>) -> Result<Vec<Pair>, [String; 2]> {
    let mut pairs = Vec::new();
    for files in by_case(paths).into_values() {
        let of = |role| files.iter().filter(|file| file.0 == role).map(|file| file.2.to_owned()).collect::<Vec<_>>();
        let (name, answers) = (&files[0].1, of(FileRole::Answer));
        let is_numbered = name.contains(|c: char| c.is_ascii_digit());
        let is_a_number = |path: &String| path.rsplit('/').next().is_some_and(|it| it.parse::<u64>().is_ok());
        let inputs = match of(FileRole::Input) {
            inputs if !inputs.is_empty() => inputs,
            _ => of(FileRole::Unmarked).into_iter().filter(|path| !answers.is_empty() || is_a_number(path)).collect(),
        };
        match (&inputs[..], &answers[..]) {
            ([], _) => {}
            // This is a note such as `input_format.txt`.
            ([input, ..], []) if !is_numbered && role_of_folder(input).is_none() => {}
            ([first, second, ..], _) | (_, [first, second, ..]) => return Err([first.clone(), second.clone()]),
            ([input], answer) => {
                pairs.push(Pair { stem: name.clone(), input: input.clone(), answer: answer.first().cloned() })
            }
        }
    }
    pairs.sort_by_cached_key(|pair| natural_key(&pair.stem));
    Ok(pairs)
}

pub fn has_a_pair<'a>(paths: impl Iterator<Item = &'a str>) -> bool {
    let is_answer = |file: &(FileRole, String, &str)| file.0 == FileRole::Answer;
    by_case(paths).values().any(|files| files.iter().any(is_answer) && !files.iter().all(is_answer))
}

/// Returns the answers that have no input.
pub fn orphans<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let alone = by_case(paths).into_values().filter(|files| files.iter().all(|file| file.0 == FileRole::Answer));
    alone.flatten().map(|file| file.2).collect()
}

fn by_case<'a>(paths: impl Iterator<Item = &'a str>) -> BTreeMap<String, Vec<(FileRole, String, &'a str)>> {
    let mut cases = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        if let Some((role, name)) = classify(path) {
            cases.entry(name.to_lowercase()).or_default().push((role, name, path));
        }
    }
    cases
}

fn is_in(word: &str, list: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

fn role_of(word: &str, inputs: &str, answers: &str) -> Option<FileRole> {
    is_in(word, inputs).then_some(FileRole::Input).or(is_in(word, answers).then_some(FileRole::Answer))
}

/// A folder such as `in/` decides the role of the files below it, whatever their own names say.
fn role_of_folder(path: &str) -> Option<FileRole> {
    path.rsplit('/').skip(1).find_map(|folder| role_of(folder, INPUT_WORDS, ANSWER_WORDS))
}

/// Returns what a file is, and the name of its case. Returns `None` for a file of another type, such as a source.
fn classify(path: &str) -> Option<(FileRole, String)> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([-_. ]?)([A-Za-z]+)").expect("it is valid"));
    let file = path.rsplit('/').next()?;
    if file.starts_with("README") || extension(file).is_some_and(|it| is_in(it, OTHER_TYPES)) {
        return None;
    }
    let without_txt = path.rsplit_once('.').filter(|(_, last)| is_in(last, "txt")).map(|(rest, _)| rest);
    let (of_folder, path) = (role_of_folder(path), without_txt.unwrap_or(path));
    let (mut role, mut parts, last_part) = (None, Vec::new(), path.matches('/').count());
    // After the `.in` of `sum.in.a`, the rest of the name is only the case's label.
    let mut is_label = false;
    for (depth, part) in path.split('/').enumerate() {
        let (mut kept, mut end) = (String::new(), 0);
        for found in WORD.captures_iter(part) {
            let (whole, word, is_file) = (found.get(0)?, &found[2], depth == last_part);
            let (rest, follows_a_dot) = (&part[whole.end()..], is_file && &found[1] == ".");
            let is_extension = follows_a_dot && !rest.contains('.') && !is_label;
            // USACO has `I.1` and `O.1`.
            let is_whole_stem =
                is_file && whole.start() == 0 && rest.strip_prefix('.').is_some_and(|it| it.parse::<u64>().is_ok());
            let own = role_of(word, INPUT_WORDS, ANSWER_WORDS)
                .or(role_of(word, INPUT_EXTENSIONS, ANSWER_EXTENSIONS).filter(|_| is_extension))
                .or(role_of(word, "i", "o").filter(|_| is_whole_stem));
            match own {
                None if is_extension && rest.is_empty() && without_txt.is_none() && of_folder.is_none() => return None,
                None => continue,
                Some(_) if is_label => {}
                Some(_) => (role, is_label) = (own, follows_a_dot),
            }
            kept += &part[end..whole.start()];
            end = whole.end();
        }
        kept += &part[end..];
        parts.push(kept.trim_matches(['-', '_', '.', ' ']).to_owned());
    }
    parts.retain(|part| !part.is_empty());
    let name = if parts.is_empty() { "case".to_owned() } else { parts.join("/") };
    Some((of_folder.or(role).unwrap_or(FileRole::Unmarked), name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LAYOUTS: [(&str, &str); 21] = [
        ("in/#.big.txt", "out/#.big.txt"),
        ("in/#.max", "out/#.max"),
        ("in/#_no_answer.txt", "out/#_no_answer.txt"),
        ("in/all_in_one#", "out/all_in_one#"),
        ("sum#.in.a", "sum#.out.a"),
        ("input/input#.txt", "output/output#.txt"),
        ("in/#.txt", "out/#.txt"),
        ("in/#.in", "out/#.out"),
        ("inputs/sum#", "outputs/sum#"),
        ("tests/#", "tests/#.a"),
        ("sum.in.#", "sum.out.#"),
        ("a.in.#b", "a.out.#b"),
        ("sum.in#", "sum.ou#"),
        ("sum.i#", "sum.o#"),
        ("I.#", "O.#"),
        ("#_in.txt", "#_out.txt"),
        ("INPUT#.TXT", "OUTPUT#.TXT"),
        ("#.dat", "#.ans"),
        ("#.in", "#.ok"),
        ("#/input.txt", "#/output.txt"),
        ("test#.txt", "test#.expected"),
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_input_gets_its_own_answer_in_every_layout(numbers in prop::collection::btree_set(0..120u32, 1..6)) {
            for (input, answer) in LAYOUTS {
                let fill = |pattern: &str, number: &u32| pattern.replace('#', &number.to_string());
                let wanted: Vec<_> = numbers.iter().map(|it| (fill(input, it), Some(fill(answer, it)))).collect();
                let others = ["README", "input_format.txt", "gen_input1.cpp", "out.py", "statement.pdf"];
                let paths = wanted.iter().flat_map(|(input, answer)| [input.as_str(), answer.as_deref().unwrap()]);
                let found = pairs(paths.chain(others)).unwrap().into_iter().map(|pair| (pair.input, pair.answer));
                prop_assert_eq!(found.collect::<Vec<_>>(), wanted);
            }
        }
    }

    #[test]
    fn two_files_for_one_role_are_named() {
        let found = pairs(["in/1.txt", "out/1.txt", "ans/1.txt"].into_iter());
        assert_eq!(found.err(), Some(["out/1.txt", "ans/1.txt"].map(String::from)));
    }
}
