//! Reads `data/`: the cases, in lexicographic order, and the settings of each folder and case.

use std::collections::BTreeMap;

use super::groups::{self, Folder, Grading};
use super::manifest::{Dialect, Manifest};
use crate::import::documents::{Keys, number};
use crate::import::reader::Reader;
use crate::import::tree::join;
use crate::import::{Input, Lint, Output, Package};
use crate::model::{Case, Comparison, Mode};

const MAX_DEPTH: usize = 16;
const HARMLESS: &str =
    "hint description input_visualizer_args output_visualizer_args static_validator_args answer_validator_args";

/// The settings that a folder passes down to its cases and subfolders.
#[derive(Clone, Default)]
struct InheritedByCases {
    arguments: Vec<String>,
    for_checker: Vec<String>,
    for_validators: BTreeMap<String, Vec<String>>,
    only_validator: Option<String>,
    full_feedback: Option<bool>,
    grading: Grading,
}

struct Walk<'a> {
    reader: &'a mut Reader,
    manifest: &'a Manifest,
    package: &'a mut Package,
    folders: Vec<Folder>,
    /// For each case, the index of its folder in `folders`.
    case_folders: Vec<usize>,
}

pub fn read(reader: &mut Reader, manifest: &Manifest, package: &mut Package) -> Result<(), String> {
    reader.under_where("data", |path| path.starts_with("sample") || path.starts_with("secret"))?;
    let mut walk = Walk { reader, manifest, package, folders: Vec::new(), case_folders: Vec::new() };
    walk.folder("", &InheritedByCases::default())?;
    let Walk { reader, package, folders, case_folders, .. } = walk;
    let problem = &mut package.problem;
    if !problem.cases.iter().any(|case| case.name.starts_with("secret/")) {
        let detail = format!("{} has no cases", reader.show("data/secret"));
        if problem.cases.is_empty() || manifest.is_scoring {
            return Err(detail);
        }
        reader.warn(Lint::Import, detail + ", so the samples alone decide");
    }
    groups::apply(manifest, &folders, &case_folders, problem).map_err(|error| reader.fault("data", error))?;

    // The last case's comparison becomes the problem's. A case keeps its own comparison only if that is different.
    problem.comparison = problem.cases.last().and_then(|case| case.settings.comparison).unwrap_or(problem.comparison);
    problem.cases.iter_mut().for_each(|case| _ = case.settings.comparison.take_if(|own| *own == problem.comparison));
    Ok(())
}

impl Walk<'_> {
    /// Reads one folder and everything in it. `name` is the folder's path below `data/`.
    fn folder(&mut self, name: &str, above: &InheritedByCases) -> Result<(), String> {
        let path = join("data", name);
        if name.matches('/').count() > MAX_DEPTH {
            return Err(format!("{} is more than {MAX_DEPTH} folders deep", self.reader.show(&path)));
        }
        let file = self.reader.first_of(&["testdata.yaml", "test_group.yaml"].map(|file| join(&path, file)));
        let mut keys = Keys::default();
        if let Some(file) = &file {
            let text = self
                .manifest
                .fill(self.reader.text(file)?.as_bytes())
                .map_err(|error| self.reader.fault(file, format!("it {error}")))?;
            keys = self.reader.yaml_of(file, &String::from_utf8_lossy(&text))?;
        }
        let own = Grading::read(&mut keys, self.manifest.has_legacy_groups)?;
        let mut settings = above.with(keys)?;
        settings.grading =
            if self.manifest.dialect == Dialect::Domjudge { own.clone() } else { own.under(&above.grading) };
        let folder_index = self.folders.len();
        self.folders.push(Folder {
            name: name.to_owned(),
            has_file: file.is_some(),
            grading: settings.grading.clone(),
        });

        let mut children: Vec<_> =
            self.reader.children(&path).into_iter().filter(|child| !child.starts_with('-')).collect();
        children.sort_by_cached_key(|child| child.strip_suffix(".in").unwrap_or(child).to_owned());
        for child in children {
            let (inner, at) = (join(name, &child), join(&path, &child));
            match child.rsplit_once('.') {
                Some((_, "files")) => {}
                _ if name.is_empty()
                    && !["sample", "secret", "invalid_input", "invalid_output", "valid_output"].contains(&&*child) =>
                {
                    let inputs = self.reader.under_where(&at, |path| path.ends_with(".in")).unwrap_or_default();
                    if !inputs.is_empty() || child.ends_with(".in") {
                        let why = "is not in data/sample or data/secret, so it is not judged";
                        self.reader.warn(Lint::Orphan, format!("{} {why}", self.reader.show(&at)));
                    }
                }
                _ if self.reader.has_folder(&at) => self.folder(&inner, &settings)?,
                Some((stem, "in")) => self.case(&join(name, stem), &settings, folder_index)?,
                Some((_, other)) if other != "ans" && ["in", "ans"].contains(&other.to_lowercase().as_str()) => {
                    return Err(format!("{} must have its extension in lower case", self.reader.show(&at)));
                }
                Some((stem, "ans")) if !self.reader.has(&join(&path, &format!("{stem}.in"))) => self.reader.orphan(&at),
                _ => {}
            }
        }
        Ok(())
    }

    fn case(&mut self, name: &str, above: &InheritedByCases, folder_index: usize) -> Result<(), String> {
        let (reader, manifest) = (&mut *self.reader, self.manifest);
        let file = |extension| format!("data/{name}.{extension}");
        let settings =
            if manifest.dialect == Dialect::Modern { above.with(reader.yaml(&file("yaml"))?)? } else { above.clone() };
        let (top, judging) = (name.split('/').next().unwrap_or(name), &self.package.problem.judging);
        let answer = Some(file("ans")).filter(|answer| reader.has(answer));
        let needs_answer = top != "invalid_input" && judging.interactor.is_none();
        if needs_answer && answer.is_none() {
            return Err(format!(
                "{} has no answer: put a .ans file of the same name beside it",
                reader.show(&file("in"))
            ));
        }
        let case = reader.case(name.to_owned(), &file("in"), answer.as_deref(), needs_answer)?;
        let mut case = Case { sample: top == "sample" || settings.full_feedback == Some(true), ..case };

        let flags = [&manifest.validator_flags[..], &settings.for_checker].concat();
        if judging.compares() {
            let comparison = comparison(&flags, manifest.dialect == Dialect::Modern);
            case.settings.comparison =
                Some(comparison.map_err(|error| format!("in {}, for {name}: {error}", reader.shown))?);
        } else {
            case.settings.checker_arguments = flags;
        }
        for name in reader.under(&file("files"))? {
            case.settings.files.insert(name.clone(), reader.unix_file(&join(&file("files"), &name))?);
        }
        let mut arguments = settings.for_validators;
        arguments.entry(String::new()).or_default();
        arguments.values_mut().for_each(|own| own.extend(settings.arguments.iter().cloned()));
        case.settings.arguments = settings.arguments;
        let (files, is_valid) = (case.settings.files.clone(), top != "invalid_input");
        self.package.inputs.push(Input {
            arguments,
            only_validator: settings.only_validator,
            files,
            is_valid,
            ..Input::new(case.name.clone(), case.input)
        });
        match top {
            "sample" | "secret" => {
                self.case_folders.push(folder_index);
                self.package.problem.cases.push(case);
            }
            "invalid_input" => {}
            _ => self.package.outputs.push(Output {
                case,
                content: reader.unix_file(&file("out"))?,
                is_valid: top == "valid_output",
            }),
        }
        Ok(())
    }
}

impl InheritedByCases {
    fn with(&self, mut keys: Keys) -> Result<Self, String> {
        let mut own = self.clone();
        own.arguments = keys.words("args")?.unwrap_or(own.arguments);
        own.full_feedback = keys.flag("full_feedback")?.or(own.full_feedback);
        for suffix in ["flags", "args"] {
            let key = format!("output_validator_{suffix}");
            own.for_checker = keys.words(&key)?.unwrap_or(own.for_checker);
            let key = format!("input_validator_{suffix}");
            if keys.is_mapping(&key) {
                let mut named = keys.mapping(&key)?;
                own.only_validator = None;
                own.for_validators = match named.names() {
                    names if names == ["flags", "name"] || (suffix == "flags" && names == ["name"]) => {
                        let name = own.only_validator.insert(named.required("name")?).clone();
                        [(name, named.words("flags")?.unwrap_or_default())].into()
                    }
                    names => names
                        .into_iter()
                        .map(|name| Ok((name.clone(), named.words(&name)?.unwrap_or_default())))
                        .collect::<Result<_, String>>()?,
                };
            } else if let Some(words) = keys.words(&key)? {
                (own.for_validators, own.only_validator) = ([(String::new(), words)].into(), None);
            }
        }
        keys.finish(HARMLESS).map(|()| own)
    }
}

/// Parses the flags of the default output validator. In the legacy format, a later tolerance replaces an earlier one.
/// With `is_strict`, setting a tolerance twice is an error.
fn comparison(flags: &[String], is_strict: bool) -> Result<Comparison, String> {
    let (mut comparison, mut flags) = (Comparison::from(Mode::Kattis), flags.iter());
    while let Some(flag) = flags.next() {
        let Comparison { absolute_tolerance: absolute, relative_tolerance: relative, .. } = &mut comparison;
        let tolerances = match flag.as_str() {
            "float_tolerance" => vec![absolute, relative],
            "float_absolute_tolerance" => vec![absolute],
            "float_relative_tolerance" => vec![relative],
            "case_sensitive" | "space_change_sensitive" => {
                *(if flag == "case_sensitive" {
                    &mut comparison.case_sensitive
                } else {
                    &mut comparison.space_change_sensitive
                }) = true;
                continue;
            }
            _ => return Err(format!("the default validator has no flag {flag:?}")),
        };
        let value = number(flags.next().ok_or(format!("{flag} needs a number"))?)
            .map_err(|error| format!("{flag}: {error}"))?;
        for tolerance in tolerances {
            if tolerance.replace(value).is_some() && is_strict {
                return Err(format!("{flag} sets a tolerance that is set already"));
            }
        }
    }
    comparison.check(&Default::default()).map(|()| comparison)
}
