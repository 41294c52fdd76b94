//! A stored problem: what one version of it holds, and how it is listed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    AuditInfo, Case, Comparison, Digest, Encoding, Factors, Files, Judging, Oracle, OracleDigest, ProblemLimits,
    StatedLimits, is_default,
};
use super::{Convention, ScoreScale, Validator, words};

/// The content of one version of a problem. It never changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub comparison: Comparison,
    pub limits: StatedLimits,
    pub cases: Vec<Case>,
    /// The example solutions, by their paths below `submissions/`.
    pub solutions: BTreeMap<String, Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub judging: Judging,
    /// The factors that multiply the limits, by language.
    #[serde(default, skip_serializing_if = "is_default")]
    pub factors: BTreeMap<String, Factors>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub validators: Vec<Validator>,
}

impl Problem {
    pub fn oracle(&self) -> Oracle {
        Oracle::new(self.comparison, self.cases.clone(), self.judging.clone())
    }

    pub fn allowance(&self) -> ProblemLimits {
        let own = self.cases.iter().map(|case| case.settings.limits).enumerate();
        let cases = own.filter(|(_, limits)| !is_default(limits)).collect();
        ProblemLimits { limits: self.limits, cases, factors: self.factors.clone() }
    }

    /// Overrides the problem's limits, and also the limits of single cases.
    pub fn override_limits(&mut self, limits: StatedLimits) {
        self.limits = limits.or(self.limits);
        for own in self.cases.iter_mut().map(|case| &mut case.settings.limits).filter(|own| !is_default(*own)) {
            *own = limits.or(*own);
        }
    }

    /// Checks that the problem can be judged.
    pub fn check(&self) -> Result<(), String> {
        if self.cases.is_empty() {
            return Err("the problem has no cases".into());
        }
        self.comparison.check(&self.judging)?;
        self.factors.iter().try_for_each(|(language, factors)| factors.check(language))?;
        Validator::check_all(&self.validators, &self.cases)?;
        self.judging.check(&self.cases)
    }

    /// Returns a copy of the problem with these cases and no groups, so that each case is judged independently.
    pub fn ungrouped(&self, cases: impl IntoIterator<Item = Case>) -> Self {
        let mut problem = Self { cases: cases.into_iter().collect(), ..self.clone() };
        problem.cases.iter_mut().for_each(|case| case.settings.group.clear());
        let judging = &mut problem.judging;
        (judging.groups, judging.grader) = (Vec::new(), None);
        let helpers = judging.checkers.iter_mut().chain(&mut judging.interactor);
        helpers.filter(|helper| helper.convention == Convention::Kattis).for_each(|it| it.scores = ScoreScale::Share);
        problem
    }

    /// This digest tells versions apart, so it covers all of their content, including names. No verdict depends on it.
    pub fn digest(&self) -> Digest {
        let mut encoding = Encoding::new("judged.problem.1");
        encoding.field("comparison", self.comparison.mode);
        self.comparison.encode_options(&mut encoding);
        let StatedLimits { cpu, wall, memory, output, pids, open_files } = self.limits;
        encoding
            .each("cpu_us", cpu.map(|time| time.0.micros()))
            .each("wall_us", wall.map(|time| time.0.micros()))
            .each("memory", memory.map(|size| size.0))
            .each("output", output.map(|size| size.0))
            .each("pids", pids)
            .each("open_files", open_files)
            .tree("factors", &self.factors)
            .tree("judging", &self.judging);
        for case in &self.cases {
            let kind = if case.sample { "sample" } else { "case" };
            case.encode(encoding.field(kind, &case.name));
        }
        for (path, content) in &self.solutions {
            encoding.field("solution", path).field("content", content);
        }
        if !self.validators.is_empty() {
            encoding.tree("validators", &self.validators);
        }
        encoding.finish()
    }

    /// The `fingerprint` of each example solution: of each file, and of each folder in a label's folder.
    pub fn examples(&self) -> BTreeMap<String, Digest> {
        let folders: BTreeSet<_> =
            self.solutions.keys().filter_map(|path| Some(&path[..path.match_indices('/').nth(1)?.0])).collect();
        let folders = folders.into_iter().map(|folder| (folder.to_owned(), fingerprint(&self.example_files(folder))));
        folders.chain(self.solutions.clone()).collect()
    }

    /// Returns the reference solutions, which are the `examples` in the folder `accepted`.
    pub fn references(&self) -> impl Iterator<Item = (String, Digest)> + use<> {
        let is_reference = |path: &str| path.strip_prefix("accepted/").is_some_and(|name| !name.contains('/'));
        self.examples().into_iter().filter(move |(path, _)| is_reference(path))
    }

    /// Returns the files of an example solution, by their paths within the example.
    pub fn example_files(&self, example: &str) -> Files {
        let own = |(path, content): (&String, &Digest)| match path.strip_prefix(example)? {
            "" => Some((path.rsplit('/').next()?.to_owned(), *content)),
            rest => Some((rest.strip_prefix('/')?.to_owned(), *content)),
        };
        self.solutions
            .range(example.to_owned()..)
            .take_while(|(path, _)| path.starts_with(example))
            .filter_map(own)
            .collect()
    }

    /// Finds the example solution with this content. If there are several, it prefers the one at `path`, and then the
    /// one named `file`.
    pub fn example(&self, content: Digest, path: Option<&str>, file: &str) -> Option<String> {
        let equal = self.examples().into_iter().filter(|(_, own)| *own == content).map(|(own, _)| own);
        equal.min_by_key(|own| (Some(own.as_str()) != path, own.rsplit('/').next() != Some(file)))
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let programs = self.solutions.values().chain(self.validators.iter().flat_map(|it| it.files.values()));
        self.cases.iter().flat_map(Case::blobs).chain(self.judging.blobs()).chain(programs.copied())
    }
}

/// Identifies a program's sources. For one file this is the file's digest, and otherwise a digest of all files and
/// their paths.
pub fn fingerprint(files: &Files) -> Digest {
    if let (1, Some(&only)) = (files.len(), files.values().next()) {
        return only;
    }
    let mut encoding = Encoding::new("judged.files.1");
    files.iter().for_each(|(path, content)| _ = encoding.field("name", path).field("content", content));
    encoding.finish()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Version {
    pub problem: String,
    /// Versions are numbered from 1, in the order in which they were first added.
    pub version: u32,
    pub oracle: OracleDigest,
    /// The digest of all that the version holds.
    pub content: Digest,
    /// How many cases the version has.
    pub total: usize,
    pub added: AuditInfo,
}

words! {
    ProblemState {
        Published = "published",
        /// Only staff can see and run a draft.
        Draft = "draft",
        /// The problem takes no new submissions.
        Retired = "retired",
    }
}

/// Whether a path stays inside the folder that it is joined to, and has only one spelling.
pub fn is_plain_path(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problems_digest_matches_the_golden_vector() {
        let case =
            |name: &str, sample| Case { sample, ..Case::new(name.into(), Digest::of(b"2 3\n"), Digest::of(b"5\n")) };
        let problem = Problem {
            limits: toml::from_str("cpu = '1s'\npids = 4").unwrap(),
            cases: vec![case("1", true), case("2", false)],
            solutions: [("accepted/a.py".to_owned(), Digest::of(b"print(5)\n"))].into(),
            ..Problem::default()
        };
        // Computed from docs/digests.md by a separate program.
        assert_eq!(
            problem.digest().to_string(),
            "sha256:fcddc21e7968ebc49917ef6034948bb042f99f7e239c16811720051d1b5d6364"
        );
    }
}
