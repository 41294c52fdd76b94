//! Turns the folders of `data/` into groups and points. The legacy format, DOMjudge and 2025-09 each score differently.

use super::manifest::{Dialect, Manifest};
use crate::import::documents::{Keys, number};
use crate::model::{Aggregate, Group, Precedence, Problem, is_default, is_within};

/// The group for cases that are beside other groups in DOMjudge's scoring, and so do not count.
const UNSCORED: &str = "unscored";

pub struct Folder {
    /// The folder's path below `data/`.
    pub name: String,
    pub has_file: bool,
    pub grading: Grading,
}

/// The keys of `testdata.yaml` or `test_group.yaml` that affect scores.
#[derive(Clone, Default, PartialEq)]
pub struct Grading {
    continues: Option<bool>,
    is_custom: Option<bool>,
    flags: Option<Vec<String>>,
    accept_score: Option<f64>,
    reject_score: Option<f64>,
    /// `Some(None)` means unbounded. This field and the fields below it are not inherited.
    max_score: Option<Option<f64>>,
    aggregation: Option<Aggregate>,
    requires: Vec<String>,
}

impl Grading {
    pub fn read(keys: &mut Keys, is_legacy: bool) -> Result<Self, String> {
        fn choose<T: Copy>(keys: &mut Keys, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
            let chosen =
                |word: String| choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1).ok_or(word);
            keys.word(key)?.map(chosen).transpose().map_err(|word| keys.fault(key, format!("{word} is not supported")))
        }
        let key = if is_legacy { "range" } else { "max_score" };
        let max_score = match keys.words(key)?.as_deref() {
            None => None,
            Some([.., most]) if ["inf", "+inf", "unbounded"].contains(&most.as_str()) => Some(None),
            Some(words) => {
                Some(Some(number(words.last().map_or("", String::as_str)).map_err(|error| keys.fault(key, error))?))
            }
        };
        if !is_legacy {
            let ways = [("pass-fail", Aggregate::AllOrNothing), ("sum", Aggregate::Sum), ("min", Aggregate::Min)];
            let (aggregation, requires) = (choose(keys, "score_aggregation", &ways)?, keys.words("require_pass")?);
            return Ok(Self { max_score, aggregation, requires: requires.unwrap_or_default(), ..Self::default() });
        }
        Ok(Self {
            continues: choose(keys, "on_reject", &[("break", false), ("continue", true)])?,
            is_custom: choose(keys, "grading", &[("default", false), ("custom", true)])?,
            flags: keys.words("grader_flags")?,
            accept_score: keys.number("accept_score")?,
            reject_score: keys.number("reject_score")?,
            max_score,
            ..Self::default()
        })
    }

    pub fn under(self, above: &Self) -> Self {
        Self {
            continues: self.continues.or(above.continues),
            is_custom: self.is_custom.or(above.is_custom),
            flags: self.flags.or(above.flags.clone()),
            accept_score: self.accept_score.or(above.accept_score),
            reject_score: self.reject_score.or(above.reject_score),
            ..self
        }
    }

    /// Applies the default grader's flags to the group. If two flags conflict, the later flag wins.
    fn apply_flags(&self, group: &mut Group) -> Result<(), String> {
        for flag in self.flags.iter().flatten() {
            match flag.as_str() {
                "worst_error" | "no_errors" => group.verdict = Precedence::WorstError,
                "first_error" => group.verdict = Precedence::FirstError,
                "always_accept" => group.verdict = Precedence::AlwaysAccept,
                "sum" => group.score = Aggregate::Sum,
                "avg" => group.score = Aggregate::Average,
                "min" => group.score = Aggregate::Min,
                "max" => group.score = Aggregate::Max,
                "accept_if_any_accepted" => group.accept_if_any = true,
                "ignore_sample" => {}
                _ => return Err(format!("the default grader has no flag {flag:?}")),
            }
        }
        Ok(())
    }

    fn ignores_sample(&self) -> bool {
        self.is_custom != Some(true) && self.flags.iter().flatten().any(|flag| flag == "ignore_sample")
    }
}

/// Sets the problem's groups and points. `case_folders` has, for each case, the index of its folder in `folders`. The first
/// folder is `data/` itself.
pub fn apply(
    manifest: &Manifest,
    folders: &[Folder],
    case_folders: &[usize],
    problem: &mut Problem,
) -> Result<(), String> {
    let case_folders: Vec<_> = case_folders.iter().map(|&case_folder| &folders[case_folder]).collect();
    let has_cases =
        |folder: &&Folder| case_folders.iter().any(|case_folder| is_within(&case_folder.name, &folder.name));
    let folders: Vec<_> = folders.iter().filter(has_cases).collect();
    let says_nothing = folders.iter().all(|folder| is_default(&folder.grading));
    match manifest.dialect {
        Dialect::Domjudge if manifest.is_scoring => domjudge(&folders, &case_folders, problem),
        Dialect::Domjudge => Ok(()),
        _ if says_nothing && !manifest.is_scoring => Ok(()),
        _ if manifest.has_legacy_groups => legacy(manifest, &folders, &case_folders, problem),
        _ if manifest.is_scoring => modern(&folders, &case_folders, problem),
        _ => Err("a group has a score, but the problem's type is not scoring".into()),
    }
}

/// In the legacy format, every folder is a group.
fn legacy(
    manifest: &Manifest,
    folders: &[&Folder],
    case_folders: &[&Folder],
    problem: &mut Problem,
) -> Result<(), String> {
    for Folder { name, grading, .. } in folders {
        let mut group = Group {
            name: name.clone(),
            verdict: Precedence::WorstError,
            points: grading.max_score.flatten().filter(|_| manifest.is_scoring),
            stop_at_failure: grading.continues != Some(true),
            ignored: name == "sample" && folders[0].grading.ignores_sample(),
            ..Group::default()
        };
        match grading.is_custom {
            Some(true) => group.grader_arguments = Some(grading.flags.clone().unwrap_or_default()),
            _ => grading.apply_flags(&mut group)?,
        }
        problem.judging.groups.push(group);
    }
    for (case, Folder { name, grading, .. }) in problem.cases.iter_mut().zip(case_folders) {
        case.settings.group.clone_from(name);
        if manifest.is_scoring {
            case.settings.points = Some(grading.accept_score.unwrap_or(1.0)).filter(|_| !manifest.gives_scores);
            case.settings.reject_points = grading.reject_score.unwrap_or(0.0);
        }
    }
    Ok(())
}

/// In DOMjudge, a folder is a group only if it has a settings file. A group that contains other groups is scored only
/// from those groups. A group of cases gets its `accept_score` once, if all its cases are accepted.
fn domjudge(folders: &[&Folder], case_folders: &[&Folder], problem: &mut Problem) -> Result<(), String> {
    let groups: Vec<_> = folders.iter().filter(|folder| folder.has_file || folder.name.is_empty()).collect();
    let is_leaf = |name: &str| !groups.iter().any(|inner| inner.name != name && is_within(&inner.name, name));
    for Folder { name, grading, .. } in &groups {
        let ignored = name == "sample" && groups[0].grading.ignores_sample();
        let mut group = Group { name: name.clone(), points: grading.max_score.flatten(), ignored, ..Group::default() };
        grading.apply_flags(&mut group)?;
        let only_in_kattis = [
            ("grading: custom", grading.is_custom == Some(true)),
            ("reject_score", grading.reject_score.is_some_and(|score| score != 0.0)),
            ("accept_if_any_accepted", group.accept_if_any),
            ("always_accept", group.verdict == Precedence::AlwaysAccept),
        ];
        if let Some((key, _)) = only_in_kattis.iter().find(|(_, is_used)| *is_used) {
            return Err(format!(
                "`{key}` is not supported in DOMjudge's scoring: pass --format kattis to score as Kattis does"
            ));
        }
        group.verdict = Precedence::FirstError;
        if grading.accept_score.is_some() && is_leaf(name) {
            (group.score, group.points) = (Aggregate::AllOrNothing, grading.accept_score);
        }
        problem.judging.groups.push(group);
    }
    for (case, case_folder) in problem.cases.iter_mut().zip(case_folders) {
        let nearest =
            groups.iter().rev().map(|group| group.name.as_str()).find(|name| is_within(&case_folder.name, name));
        nearest.filter(|name| is_leaf(name)).unwrap_or(UNSCORED).clone_into(&mut case.settings.group);
    }
    if problem.cases.iter().any(|case| case.settings.group == UNSCORED) {
        problem.judging.groups.push(Group { name: UNSCORED.to_owned(), ignored: true, ..Group::default() });
    }
    Ok(())
}

/// In 2025-09, the groups are `sample`, `secret`, and each folder directly in `secret` that has a settings file.
fn modern(folders: &[&Folder], case_folders: &[&Folder], problem: &mut Problem) -> Result<(), String> {
    let is_group = |folder: &&&Folder| match folder.name.split_once('/') {
        Some((top, rest)) => top == "secret" && !rest.contains('/') && folder.has_file,
        None => !folder.name.is_empty(),
    };
    let may_score = |folder: &&&Folder| is_group(folder) && folder.name != "sample";
    if let Some(folder) = folders.iter().find(|folder| !may_score(folder) && !is_default(&folder.grading)) {
        return Err(format!(
            "only secret and the folders directly in it can have a score, and {:?} has one",
            folder.name
        ));
    }
    for Folder { name, grading, .. } in folders.iter().filter(is_group) {
        let (score, points) = match name.as_str() {
            "sample" => (Aggregate::Sum, None),
            "secret" => (grading.aggregation.unwrap_or(Aggregate::Sum), grading.max_score.unwrap_or(Some(100.0))),
            _ => (grading.aggregation.unwrap_or(Aggregate::AllOrNothing), grading.max_score.flatten()),
        };
        if score == Aggregate::AllOrNothing && points.is_none() {
            return Err(format!("the group {name} is pass-fail, so it needs a max_score"));
        }
        let (name, requires) = (name.clone(), grading.requires.clone());
        problem.judging.groups.push(Group {
            ignored: name == "sample",
            name,
            score,
            points,
            requires,
            ..Group::default()
        });
    }
    let groups = &problem.judging.groups;
    let own: Vec<_> = case_folders
        .iter()
        .filter_map(|case_folder| groups.iter().rposition(|group| is_within(&case_folder.name, &group.name)))
        .collect();
    let mut sizes = vec![0u32; groups.len()];
    own.iter().for_each(|&index| sizes[index] += 1);
    for (case, index) in problem.cases.iter_mut().zip(own) {
        let group = &groups[index];
        if group.name == "secret" && groups.iter().any(|group| group.name.starts_with("secret/")) {
            return Err(format!("the case {} lies beside groups, and is in none", case.name));
        }
        case.settings.group.clone_from(&group.name);
        case.settings.points = match group.score {
            Aggregate::Sum => group.points.map(|points| points / f64::from(sizes[index])),
            Aggregate::Min => group.points,
            _ => None,
        };
    }
    Ok(())
}
