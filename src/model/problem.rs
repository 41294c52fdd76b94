//! A stored problem: what one version of it holds, and how it is listed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Act, Case, Comparison, Digest, Encoding, Oracle, OracleDigest, StatedLimits};

/// The content of a version. It never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub comparison: Comparison,
    pub limits: StatedLimits,
    pub cases: Vec<Case>,
    /// The example solutions, by their paths below `submissions/`.
    pub solutions: BTreeMap<String, Digest>,
}

impl Problem {
    pub fn oracle(&self) -> Oracle {
        Oracle::new(self.comparison, self.cases.clone())
    }

    /// Tells versions apart, so it covers all that they hold, names too. No verdict depends on it.
    pub fn digest(&self) -> Digest {
        let mut encoding = Encoding::new("judged.problem.1");
        encoding.field("comparison", self.comparison.mode);
        self.comparison.encode_tolerances(&mut encoding);
        let StatedLimits { cpu, wall, memory, output, pids, open_files } = self.limits;
        encoding
            .each("cpu_us", cpu.map(|time| time.0.micros()))
            .each("wall_us", wall.map(|time| time.0.micros()))
            .each("memory", memory.map(|size| size.0))
            .each("output", output.map(|size| size.0))
            .each("pids", pids)
            .each("open_files", open_files);
        for case in &self.cases {
            let kind = if case.sample { "sample" } else { "case" };
            encoding.field(kind, &case.name).field("input", case.input).field("answer", case.answer);
        }
        for (path, content) in &self.solutions {
            encoding.field("solution", path).field("content", content);
        }
        encoding.finish()
    }

    /// The example solution with this content. Of several, the one at `path`, or else the one in a file named `file`.
    pub fn example(&self, content: Digest, path: Option<&str>, file: &str) -> Option<String> {
        let equal = self.solutions.iter().filter(|(_, own)| **own == content).map(|(own, _)| own);
        equal.min_by_key(|own| (Some(own.as_str()) != path, own.rsplit('/').next() != Some(file))).cloned()
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.cases.iter().flat_map(Case::blobs).chain(self.solutions.values().copied())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Version {
    pub problem: String,
    /// From 1, in the order in which each was first added.
    pub version: u32,
    pub oracle: OracleDigest,
    /// The digest of all that the version holds.
    pub content: Digest,
    /// How many cases it has.
    pub total: usize,
    pub added: Act,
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
        let case = |name: &str, sample| Case {
            name: name.into(),
            input: Digest::of(b"2 3\n"),
            answer: Digest::of(b"5\n"),
            sample,
        };
        let problem = Problem {
            comparison: Comparison::default(),
            limits: toml::from_str("cpu = '1s'\npids = 4").unwrap(),
            cases: vec![case("1", true), case("2", false)],
            solutions: [("accepted/a.py".to_owned(), Digest::of(b"print(5)\n"))].into(),
        };
        // Computed from docs/digests.md by a separate program.
        assert_eq!(
            problem.digest().to_string(),
            "sha256:fcddc21e7968ebc49917ef6034948bb042f99f7e239c16811720051d1b5d6364"
        );
    }
}
