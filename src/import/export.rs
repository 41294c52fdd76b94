//! Lays a stored problem out as a plain folder that reads back as the same oracle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::plain::{SETTINGS, SOLUTIONS, Settings, is_stray, natural_key};
use crate::model::{Digest, Problem, is_plain_path};

/// A file's name has at most 255 bytes, with its extension.
const LONGEST_STEM: usize = 251;

pub struct Layout {
    pub blobs: Vec<(PathBuf, Digest)>,
    /// The name and text of `problem.toml`.
    pub settings: (&'static str, String),
    /// Whether the cases are numbered, because files could not keep their names and their order.
    pub numbered: bool,
}

pub fn layout(problem: &Problem) -> Result<Layout, String> {
    let mut names: Vec<_> = problem.cases.iter().map(|case| case.name.clone()).collect();
    let numbered = !can_be_files(&names);
    if numbered {
        names = (1..=names.len()).map(|number| number.to_string()).collect();
    }
    let (mut blobs, mut samples) = (Vec::new(), Vec::new());
    for (case, name) in problem.cases.iter().zip(names) {
        blobs.extend([(format!("{name}.in").into(), case.input), (format!("{name}.ans").into(), case.answer)]);
        samples.extend(case.sample.then_some(name));
    }
    for (path, &content) in &problem.solutions {
        if !is_plain_path(path) {
            return Err(format!("the solution's path {path:?} leads out of the folder"));
        }
        blobs.push((Path::new(SOLUTIONS).join(path), content));
    }
    let settings = Settings { samples: Some(samples), limits: problem.limits, comparison: problem.comparison };
    Ok(Layout { blobs, settings: (SETTINGS, toml::to_string(&settings).map_err(|error| error.to_string())?), numbered })
}

fn can_be_files(names: &[String]) -> bool {
    let files: BTreeSet<_> = names.iter().flat_map(|name| [format!("{name}.in"), format!("{name}.ans")]).collect();
    let is_read_back = |name: &String| {
        let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
        is_plain_path(name)
            && name.split('/').all(|part| !is_stray(part.as_ref()) && part.len() <= LONGEST_STEM)
            && folders.all(|folder| ![SETTINGS, SOLUTIONS].contains(&folder) && !files.contains(folder))
    };
    names.iter().all(is_read_back) && names.iter().map(|name| (natural_key(name), Path::new(name))).is_sorted()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::model::{Case, Comparison, StatedLimits};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_names_read_back_as_the_same_cases(
            names in prop::collection::btree_set("((1|01|10|a|a\\.in|\\.|\\.\\.|sample|submissions|problem\\.toml)/?){1,3}", 1..4),
            samples: [bool; 3],
        ) {
            let digest = |name: &String| Digest::of(name.as_bytes());
            let case = |(name, sample)| Case { input: digest(name), answer: digest(name), name: String::clone(name), sample };
            let cases = names.iter().zip(samples).map(case).collect();
            let problem = Problem { comparison: Comparison::default(), limits: StatedLimits::default(), cases, solutions: [].into() };

            let (folder, layout) = (tempfile::tempdir()?, layout(&problem).unwrap());
            fs::write(folder.path().join(layout.settings.0), layout.settings.1)?;
            for (path, digest) in layout.blobs {
                let path = folder.path().join(path);
                fs::create_dir_all(path.parent().unwrap())?;
                fs::write(path, digest.to_string())?;
            }
            let read = crate::import::read(folder.path()).unwrap().cases;
            prop_assert_eq!(read.len(), problem.cases.len());
            for (file, case) in read.iter().zip(&problem.cases) {
                prop_assert_eq!((fs::read_to_string(&file.input)?, file.sample), (case.input.to_string(), case.sample));
                prop_assert!(layout.numbered || file.name == case.name);
            }
        }
    }
}
