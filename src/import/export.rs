//! Arranges a stored problem as the files of a plain folder. Importing that folder produces the same oracle again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::order::natural_key;
use super::plain::{ProblemToml, SETTINGS, SOLUTIONS, each_with_files};
use super::tree::is_stray;
use crate::model::{Digest, Problem, Validator, is_default, is_plain_path};

/// A file name has at most 255 bytes, and the extension takes up to 4 of them.
const MAX_STEM_BYTES: usize = 251;

/// The folder for checkers, and the other files that `problem.toml` names.
const JUDGING: &str = "judging";

pub struct ExportedFiles {
    pub blobs: Vec<(PathBuf, Digest)>,
    /// The name and text of `problem.toml`.
    pub settings: (&'static str, String),
    /// Whether the cases were renamed to numbers, because file names could not preserve both their names and their
    /// order.
    pub numbered: bool,
}

pub fn layout(problem: &Problem) -> Result<ExportedFiles, String> {
    let mut names: Vec<_> = problem.cases.iter().map(|case| case.name.clone()).collect();
    let numbered = !can_be_files(&names);
    if numbered {
        names = (1..=names.len()).map(|number| number.to_string()).collect();
    }
    let (mut blobs, mut samples, mut cases) = (Vec::new(), Vec::new(), BTreeMap::new());
    let renamed: BTreeMap<_, _> = problem.cases.iter().map(|case| &case.name).zip(names.clone()).collect();
    for (case, name) in problem.cases.iter().zip(names) {
        blobs.extend([(format!("{name}.in").into(), case.input), (format!("{name}.ans").into(), case.answer)]);
        cases.extend((!is_default(&case.settings)).then(|| (name.clone(), case.settings.clone())));
        samples.extend(case.sample.then_some(name));
    }
    for (path, &content) in &problem.solutions {
        if !is_plain_path(path) {
            return Err(format!("the solution's path {path:?} leads out of the folder"));
        }
        blobs.push((Path::new(SOLUTIONS).join(path), content));
    }
    let Problem { limits, comparison, factors, judging, mut validators, .. } = problem.clone();
    for Validator { arguments, skipped, .. } in &mut validators {
        *arguments =
            arguments.iter().filter_map(|(case, own)| Some((renamed.get(case)?.clone(), own.clone()))).collect();
        *skipped = skipped.iter().filter_map(|case| renamed.get(case).cloned()).collect();
    }
    let settings = ProblemToml { samples: Some(samples), limits, comparison, factors, judging, cases, validators };
    let (mut settings, mut sets) = (Table::try_from(settings).map_err(|error| error.to_string())?, 0);
    each_with_files(&mut settings, &mut |table, _| {
        sets += 1;
        for (name, content) in table["files"].as_table_mut().into_iter().flatten() {
            let digest: Digest = content.as_str().unwrap_or_default().parse()?;
            let is_read_back = is_plain_path(name) && !name.split('/').any(is_stray);
            let path = format!(
                "{JUDGING}/{sets}/{}",
                if is_read_back { name.clone() } else { format!("{}-{}", blobs.len(), digest.hex()) }
            );
            blobs.push((path.clone().into(), digest));
            *content = Value::String(path);
        }
        Ok(())
    })?;
    Ok(ExportedFiles {
        blobs,
        settings: (SETTINGS, toml::to_string(&settings).map_err(|error| error.to_string())?),
        numbered,
    })
}

fn can_be_files(names: &[String]) -> bool {
    let files: BTreeSet<_> = names.iter().flat_map(|name| [format!("{name}.in"), format!("{name}.ans")]).collect();
    let is_read_back = |name: &String| {
        let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
        is_plain_path(name)
            && name.split('/').all(|part| !is_stray(part) && part != ".timelimit" && part.len() <= MAX_STEM_BYTES)
            && folders.all(|folder| ![SETTINGS, SOLUTIONS, JUDGING].contains(&folder) && !files.contains(folder))
    };
    names.iter().all(is_read_back) && names.iter().map(|name| (natural_key(name), name)).is_sorted()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::model::Case;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_names_read_back_as_the_same_cases(
            names in prop::collection::btree_set("((1|01|10|a|a\\.in|\\.|\\.\\.|sample|submissions|problem\\.toml)/?){1,3}", 1..4),
            samples: [bool; 3],
        ) {
            let digest = |name: &String| Digest::of(name.as_bytes());
            let case = |(name, sample)| Case { sample, ..Case::new(String::clone(name), digest(name), digest(name)) };
            let cases = names.iter().zip(samples).map(case).collect();
            let problem = Problem { cases, ..Problem::default() };

            let (folder, layout) = (tempfile::tempdir()?, layout(&problem).unwrap());
            fs::write(folder.path().join(layout.settings.0), layout.settings.1)?;
            for (path, digest) in layout.blobs {
                let path = folder.path().join(path);
                fs::create_dir_all(path.parent().unwrap())?;
                fs::write(path, digest.to_string())?;
            }
            let read = crate::import::read_one(folder.path(), &Default::default()).unwrap().problem.cases;
            prop_assert_eq!(read.len(), problem.cases.len());
            for (file, case) in read.iter().zip(&problem.cases) {
                prop_assert_eq!((file.input, file.sample), (digest(&case.input.to_string()), case.sample));
                prop_assert!(layout.numbered || file.name == case.name);
            }
        }
    }
}
