//! Takes in what a request holds, so that every content is a stored blob that its caller may use.

use super::{Ledger, check_length};
use crate::api::{Code, Content, Fault, MOST_CASES, ProblemContent, Source};
use crate::judge::{Submission, Task};
use crate::model::{Allowance, Case, Digest, Files, MOST_FILES, Problem, Program, Right, StatedLimits};
use crate::store::{Error, Hold, NewBlob};

pub(super) struct Intake<'a> {
    ledger: &'a Ledger,
    hold: Hold,
    /// What came as text, and was new to this caller.
    sent: Vec<Digest>,
}

impl Ledger {
    /// Whether the caller can name this blob. To one who may not see hidden cases, a blob exists
    /// only once they have sent it: they can neither use an answer by its digest nor test a guess at one.
    pub fn has_blob(&self, digest: Digest) -> Result<bool, Fault> {
        if !self.may(Right::Inspect) && !self.store().read(|tables| tables.has_uploaded(self.uid, digest))? {
            return Ok(false);
        }
        match self.store().blobs.verify(digest) {
            Ok(()) => Ok(true),
            Err(Error::Unsound(_)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub fn keep_blob(&self, blob: NewBlob<'_>) -> Result<(), Fault> {
        let hold = self.store().blobs.hold();
        self.note_uploads(&[blob.keep(&hold)?])
    }

    pub(super) fn intake(&self) -> Intake<'_> {
        Intake { ledger: self, hold: self.store().blobs.hold(), sent: Vec::new() }
    }

    fn note_uploads(&self, digests: &[Digest]) -> Result<(), Fault> {
        if digests.is_empty() || self.may(Right::Inspect) {
            return Ok(());
        }
        let act = self.act();
        Ok(self.store().write(|tables| tables.add_uploads(&act, digests))?)
    }
}

impl Intake<'_> {
    pub fn problem(&mut self, content: ProblemContent) -> Result<Problem, Fault> {
        let ProblemContent { cases, comparison, limits, solutions, judging, factors } = content;
        for (count, kind) in [(cases.len(), "cases"), (solutions.len(), "solutions")] {
            if count > MOST_CASES {
                return Err(Code::TooLarge.fault(format!("the problem has {count} {kind}; the most is {MOST_CASES}")));
            }
        }
        let mut problem = Problem { comparison, limits, judging, factors, ..Problem::default() };
        for case in cases {
            check_length(&case.name)?;
            let (input, answer) = (self.blob(case.input)?, self.blob(case.answer)?);
            problem.cases.push(Case { name: case.name, input, answer, sample: case.sample, settings: case.settings });
        }
        for (path, content) in solutions {
            check_length(&path)?;
            problem.solutions.insert(path, self.blob(content)?);
        }
        problem.check().map_err(|error| Code::InvalidProblem.fault(error))?;
        for (role, helper) in problem.judging.helpers() {
            self.ledger.settings.helper_language(role, helper)?;
        }
        let beside_cases = problem.cases.iter().flat_map(|case| case.settings.files.values().copied());
        for digest in problem.judging.blobs().chain(beside_cases) {
            self.blob(Content::Digest(digest))?;
        }
        Ok(problem)
    }

    pub fn submission(
        mut self,
        (source, language): (Source, Option<String>),
        (limits, allowance): (StatedLimits, Allowance),
        task: Task,
    ) -> Result<Submission, Fault> {
        let Source { name, content, files: given, entry } = source;
        check_length(&name)?;
        if content.is_some() != given.is_empty() || given.len() > MOST_FILES {
            return Err(
                Code::InvalidSource.fault(format!("a source has either `content`, or 1 to {MOST_FILES} `files`"))
            );
        }
        let mut files = Files::new();
        for (path, content) in content.map(|content| (name.clone(), content)).into_iter().chain(given) {
            files.insert(path, self.blob(content)?);
        }
        if let Some(entry) = entry.as_ref().filter(|entry| !files.contains_key(*entry)) {
            return Err(Code::InvalidSource.fault(format!("the entry {entry:?} is none of the source's files")));
        }
        self.ledger.note_uploads(&self.sent)?;
        Ok(Submission { name, program: Program { files, language, entry }, limits, allowance, task, hold: self.hold })
    }

    pub fn blob(&mut self, content: Content) -> Result<Digest, Fault> {
        let digest = match &content {
            Content::Text(text) => Digest::of(text.as_bytes()),
            Content::Digest(digest) => *digest,
        };
        self.hold.add(digest);
        match content {
            _ if self.ledger.has_blob(digest)? => {}
            Content::Text(text) => self.sent.push(self.ledger.store().blobs.add(text.as_bytes(), &self.hold)?),
            Content::Digest(_) => {
                let advice = format!("PUT it to /v1/blobs/{digest} first");
                return Err(Code::MissingBlob.fault(format!("the daemon has no blob {digest} for you: {advice}")));
            }
        }
        Ok(digest)
    }
}
