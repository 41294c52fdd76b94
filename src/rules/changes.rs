//! Describes in words what differs between two oracles, environments, problems or runs.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt::Display;

use serde::Serialize;
use serde_json::Value;

use crate::model::{Case, Comparison, Environment, Oracle, Problem, Report, StatedLimits, leaves, points, same_score};

pub fn of_problem(old: &Problem, new: &Problem) -> Vec<String> {
    let mut changes = of_oracle(&old.oracle(), &new.oracle());
    changes.extend(of_safeguards(old, new));
    changes.extend(of_limits(&old.limits, &new.limits));
    let had: HashMap<_, _> = old.cases.iter().map(|case| (&case.name, case.settings.limits)).collect();
    for case in &new.cases {
        let own = had.get(&case.name).map(|had| of_limits(had, &case.settings.limits)).unwrap_or_default();
        changes.extend(own.into_iter().map(|change| format!("case {}: {change}", case.name)));
    }
    changes.extend(of_tree("factors: ", &old.factors, &new.factors));
    for path in old.solutions.keys().chain(new.solutions.keys()).collect::<BTreeSet<_>>() {
        let change = match (old.solutions.get(path), new.solutions.get(path)) {
            (old, new) if old == new => continue,
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        changes.push(format!("solution {path}: {change}"));
    }
    changes
}

/// Describes the changes that no digest of a binding covers, but that a reviewer should know of: which cases submitters
/// can see, and the validators.
pub fn of_safeguards(old: &Problem, new: &Problem) -> Vec<String> {
    let mut changes = Vec::new();
    for (case, origin) in new.cases.iter().zip(origins(&old.cases, &new.cases).0) {
        if origin.is_some_and(|index| old.cases[index].sample != case.sample) {
            changes.push(format!("case {}: now {}", case.name, if case.sample { "a sample" } else { "hidden" }));
        }
    }
    if old.validators != new.validators {
        let names =
            |it: &Problem| or_unset(it.validators.iter().map(|it| it.name.clone()).reduce(|a, b| a + ", " + &b));
        changes.push(if_changed("validators:", names(old), names(new)).unwrap_or("the validators changed".to_owned()));
    }
    changes
}

pub fn of_oracle(old: &Oracle, new: &Oracle) -> Vec<String> {
    let mut changes = of_cases(&old.cases, &new.cases);
    changes.extend(if_changed("comparison", old.comparison.mode, new.comparison.mode));
    let tolerances = |it: &Comparison| [it.absolute_tolerance, it.relative_tolerance].map(or_unset);
    let names = ["absolute tolerance", "relative tolerance"];
    for ((name, old), new) in names.into_iter().zip(tolerances(&old.comparison)).zip(tolerances(&new.comparison)) {
        changes.extend(if_changed(name, old, new));
    }
    let flags = |it: &Comparison| or_unset(it.flags().map(str::to_owned).reduce(|all, flag| all + " " + &flag));
    changes.extend(if_changed("the comparison's flags", flags(&old.comparison), flags(&new.comparison)));
    changes.extend(of_tree("", &old.judging, &new.judging));
    changes.extend(if_changed("the judge's comparison revision", old.revision, new.revision));
    changes
}

pub fn of_environment(old: &Environment, new: &Environment) -> Vec<String> {
    let mut changes = of_limits(&old.limits.into(), &new.limits.into());
    if old.toolchain.digest != new.toolchain.digest {
        changes.push(of_toolchain(&old.toolchain.version, &new.toolchain.version));
    }
    let (before, after) = (&old.language, &new.language);
    if before.compile.is_some() && after.compile.is_some() {
        let limits = of_limits(&old.compile_limits.into(), &new.compile_limits.into());
        changes.extend(limits.into_iter().map(|change| format!("compile {change}")));
    }
    for (part, differs) in [
        ("source name", before.source != after.source),
        ("compile step", before.compile != after.compile),
        ("run step", before.run != after.run),
        ("heap setting", before.heap != after.heap),
        ("sign of an uncaught error", before.uncaught != after.uncaught),
        ("sign of a crashed thread", before.thread_crash != after.thread_crash),
        ("`conventions` setting", before.conventions != after.conventions),
        ("`counts_as` setting", before.counts_as != after.counts_as),
    ] {
        changes.extend(differs.then(|| format!("the language's {part} changed")));
    }
    changes.extend(if_changed("enforcement", old.enforcement, new.enforcement));
    changes.extend(if_changed("isolation", old.isolation, new.isolation));
    changes.extend(if_changed("architecture", &old.architecture, &new.architecture));
    changes.extend(if_changed("the judge's sandbox revision", old.sandbox_revision, new.sandbox_revision));
    changes.extend(if_changed("the judge's attribution revision", old.attribution_revision, new.attribution_revision));
    changes.extend(if_changed(
        "the judge's harness revision",
        or_unset(old.harness_revision),
        or_unset(new.harness_revision),
    ));
    // The policy depends on these two settings. If either has changed, the policy's change is not reported as well.
    let has_same_modes = (old.enforcement, old.isolation) == (new.enforcement, new.isolation);
    for (part, differs) in [
        ("system call policy", has_same_modes && old.system_calls != new.system_calls),
        ("harness", old.harness_revision == new.harness_revision && old.harness != new.harness),
    ] {
        changes.extend(differs.then(|| format!("the judge's {part} changed")));
    }
    // A change that was reported for the whole run is not repeated for a case or a helper.
    let common = changes.clone();
    let of_part = |part: String, own: Vec<String>| {
        own.into_iter().filter(|change| !common.contains(change)).map(move |change| format!("{part}: {change}"))
    };
    for position in old.case_limits.keys().chain(new.case_limits.keys()).collect::<BTreeSet<_>>() {
        let own = |it: &Environment| it.case_limits.get(position).copied().unwrap_or(it.limits).into();
        changes.extend(of_part(format!("case number {}", position + 1), of_limits(&own(old), &own(new))));
    }
    for (old, new) in old.helpers.iter().zip(&new.helpers) {
        changes.extend(of_part("a checker, interactor or grader".to_owned(), of_environment(old, new)));
    }
    changes.extend(if_changed("checkers, interactors and graders:", old.helpers.len(), new.helpers.len()));
    changes
}

pub fn of_limits(old: &StatedLimits, new: &StatedLimits) -> Vec<String> {
    let pairs = old.written().into_iter().zip(new.written());
    pairs.filter_map(|((name, old), (_, new))| if_changed(name, or_unset(old), or_unset(new))).collect()
}

/// Describes how the outcomes of two runs of one oracle differ. Time and memory always differ, so they are ignored.
pub fn of_outcome(old: &Report, new: &Report) -> Vec<String> {
    let mut changes: Vec<_> = if_changed("verdict", old.verdict, new.verdict).into_iter().collect();
    changes.extend(of_score(old.score, new.score));
    let verdict = |run: &Report, index: usize| {
        run.cases.get(index).map_or("not run".to_owned(), |case| case.verdict().to_string())
    };
    let longer = if old.cases.len() > new.cases.len() { old } else { new };
    for (index, case) in longer.cases.iter().enumerate() {
        changes.extend(if_changed(&format!("case {}:", case.name()), verdict(old, index), verdict(new, index)));
    }
    changes.extend((old.stdout_digest() != new.stdout_digest()).then(|| "the output changed".to_owned()));
    changes.extend((old.fetched_files() != new.fetched_files()).then(|| "the fetched files changed".to_owned()));
    changes
}

pub fn of_score(old: Option<f64>, new: Option<f64>) -> Option<String> {
    let is_same = old.zip(new).map_or(old == new, |(old, new)| same_score(old, new));
    (!is_same).then(|| format!("score {} → {}", or_unset(old.map(points)), or_unset(new.map(points))))
}

/// Describes each changed value, named by its path of keys. Long texts and digests are not shown.
fn of_tree<T: Serialize>(start: &str, old: &T, new: &T) -> Vec<String> {
    let (old, new) = (leaves(old), leaves(new));
    let words = |path: &String| {
        let (key, old, new) = (dotted(path), old.get(path), new.get(path));
        match (old, new) {
            _ if !old.into_iter().chain(new).any(is_long) => {
                if_changed(&format!("{start}{key}"), or_unset(old), or_unset(new))
            }
            (None, _) => Some(format!("{start}{key}: added")),
            (_, None) => Some(format!("{start}{key}: removed")),
            _ => (old != new).then(|| format!("{start}{key}: changed")),
        }
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(words).collect()
}

/// Returns whether a value is a digest or a text that is too long to quote in a description.
pub fn is_long(leaf: &Value) -> bool {
    leaf.as_str().is_some_and(|text| text.len() > 40 || text.contains('\n'))
}

/// Writes a JSON Pointer as its keys with dots between them.
pub fn dotted(pointer: &str) -> String {
    pointer[1..].replace('/', ".").replace("~1", "/").replace("~0", "~")
}

fn of_toolchain(old: &str, new: &str) -> String {
    match (old.rsplit_once(' '), new.rsplit_once(' ')) {
        _ if old == new => format!("{old}: its files changed").trim_start_matches(": ").to_owned(),
        (Some((before, _)), Some((after, number))) if before == after => format!("{old} → {number}"),
        _ => format!("{old} → {new}"),
    }
}

/// Pairs the old and the new cases by name, and the remaining ones by content. Returns the old position of each new
/// case, and whether each old case has been paired.
fn origins(old: &[Case], new: &[Case]) -> (Vec<Option<usize>>, Vec<bool>) {
    let mut origins = vec![None; new.len()];
    let mut paired = vec![false; old.len()];
    pair(old, new, &mut origins, &mut paired, |case| &case.name);
    pair(old, new, &mut origins, &mut paired, Case::content);
    (origins, paired)
}

fn of_cases(old: &[Case], new: &[Case]) -> Vec<String> {
    let ((origins, paired), mut changes) = (origins(old, new), Vec::new());
    for (case, origin) in new.iter().zip(&origins) {
        let was = origin.map(|index| &old[index]);
        if let Some(was) = was.filter(|was| was.settings != case.settings) {
            changes.extend(of_tree(&format!("case {}: ", case.name), &was.settings, &case.settings));
        }
        let change = match was {
            None => "added".to_owned(),
            Some(was) if was.name != case.name => format!("renamed from {}", was.name),
            Some(was) => match (was.input != case.input, was.answer != case.answer) {
                (true, true) => "input and answer changed".to_owned(),
                (true, false) => "input changed".to_owned(),
                (false, true) => "answer changed".to_owned(),
                (false, false) => continue,
            },
        };
        changes.push(format!("case {}: {change}", case.name));
    }
    let removed = old.iter().zip(paired).filter(|(_, paired)| !paired);
    changes.extend(removed.map(|(case, _)| format!("case {}: removed", case.name)));
    if !origins.iter().flatten().is_sorted() {
        changes.push("the order of the cases changed".to_owned());
    }
    changes
}

fn pair<'a, K: Ord>(
    old: &'a [Case],
    new: &'a [Case],
    origins: &mut [Option<usize>],
    paired: &mut [bool],
    key: impl Fn(&'a Case) -> K,
) {
    let mut waiting = BTreeMap::<K, VecDeque<usize>>::new();
    for (index, case) in old.iter().enumerate().filter(|(index, _)| !paired[*index]) {
        waiting.entry(key(case)).or_default().push_back(index);
    }
    for (case, origin) in new.iter().zip(origins).filter(|(_, origin)| origin.is_none()) {
        *origin = waiting.get_mut(&key(case)).and_then(VecDeque::pop_front).inspect(|&index| paired[index] = true);
    }
}

fn if_changed<T: PartialEq + Display>(name: &str, old: T, new: T) -> Option<String> {
    (old != new).then(|| format!("{name} {old} → {new}"))
}

fn or_unset(value: Option<impl Display>) -> String {
    value.map_or("unset".to_owned(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Digest, Group, Mode};

    /// Each word is a case, with one character each for its name, its input and its answer.
    fn problem(cases: &str) -> Problem {
        let case = |word: &str| {
            let [input, answer] = [1, 2].map(|at| Digest::of(&word.as_bytes()[at..=at]));
            let mut case = Case { sample: word.ends_with('!'), ..Case::new(word[..1].to_owned(), input, answer) };
            case.settings.points = word.contains('$').then_some(5.0);
            case.settings.limits.pids = word.contains('#').then_some(3);
            case
        };
        Problem { cases: cases.split_whitespace().map(case).collect(), ..Problem::default() }
    }

    #[test]
    fn changes_to_cases_are_named_one_by_one() {
        for (new, words) in [
            ("1aa 7bb", &[][..]),
            ("1aa 7bx", &["case 7: answer changed"]),
            ("1xa 7xx", &["case 1: input changed", "case 7: input and answer changed"]),
            ("1aa 2cc", &["case 2: added", "case 7: removed"]),
            ("1aa 8bb", &["case 8: renamed from 7"]),
            ("7bb 9aa", &["case 9: renamed from 1", "the order of the cases changed"]),
            ("1aa$ 7bb#", &["case 1: points unset → 5.0", "case 7: pids unset → 3"]),
            ("1aa! 7bb", &["case 1: now a sample"]),
            ("1aa 8bb!", &["case 8: renamed from 7", "case 8: now a sample"]),
        ] {
            assert_eq!(of_problem(&problem("1aa 7bb"), &problem(new)), words, "{new}");
        }
    }

    #[test]
    fn limits_and_versions_show_both_values_exactly() {
        let limits = |text| toml::from_str(text).unwrap();
        assert_eq!(
            of_limits(
                &limits("cpu = '1s'\nwall = '1.0001s'\nmemory = '128MiB'\noutput = 8192"),
                &limits("cpu = '2s'\nwall = '300ms'\npids = 3\noutput = 8193")
            ),
            ["cpu 1s → 2s", "wall 1.0001s → 300ms", "memory 128MiB → unset", "output 8KiB → 8193B", "pids unset → 3"]
        );
        assert_eq!(of_toolchain("g++ 12.2", "g++ 13.1"), "g++ 12.2 → 13.1");
        assert_eq!(of_toolchain("g++ 12.2", "g++ 12.2"), "g++ 12.2: its files changed");
        assert_eq!(of_toolchain("g++ 12.2", "clang 14"), "g++ 12.2 → clang 14");
    }

    fn problems() -> impl Strategy<Value = Problem> {
        ("([12][ab][ab][$#!]? ){0,2}", any::<[bool; 3]>(), 0..12).prop_map(
            |(cases, [tokens, limit, solution], more)| {
                let mut problem = problem(&cases);
                problem.cases.dedup_by(|a, b| a.name == b.name);
                problem.comparison.mode = if tokens { Mode::Tokens } else { Mode::Lines };
                problem.limits.pids = limit.then_some(1);
                problem.solutions.extend(solution.then(|| ("a".to_owned(), Digest::of(b""))));
                match more {
                    0 => problem.comparison.case_sensitive = true,
                    1 => problem.judging.groups.push(Group::default()),
                    2 => drop(problem.judging.builds.insert("c".into(), Default::default())),
                    3 => drop(problem.factors.insert("c".into(), Default::default())),
                    _ => {}
                }
                problem
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5_000, ..crate::seeded() })]

        #[test]
        fn there_are_words_whenever_a_digest_moves(old in problems(), new in problems()) {
            prop_assert_eq!(of_problem(&old, &new).is_empty(), old.digest() == new.digest());
            let (old, new) = (old.oracle(), new.oracle());
            prop_assert!(old.digest() == new.digest() || !of_oracle(&old, &new).is_empty());
        }
    }
}
