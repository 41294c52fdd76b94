//! Takes in what a request holds, so that every content is a stored blob that its caller may use.

use super::{Ledger, check_length};
use crate::api::{Code, Content, Fault, MOST_CASES, MOST_SOURCE, ProblemContent, Source};
use crate::judge::{Submission, Task};
use crate::model::{Case, Digest, Problem, Right, StatedLimits};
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
        let ProblemContent { cases, comparison, limits, solutions } = content;
        if cases.is_empty() {
            return Err(Code::InvalidProblem.fault("the problem has no cases"));
        }
        for (count, kind) in [(cases.len(), "cases"), (solutions.len(), "solutions")] {
            if count > MOST_CASES {
                return Err(Code::TooLarge.fault(format!("the problem has {count} {kind}; the most is {MOST_CASES}")));
            }
        }
        comparison.check().map_err(|error| Code::InvalidProblem.fault(error))?;
        let mut problem = Problem { comparison, limits, cases: Vec::new(), solutions: Default::default() };
        for case in cases {
            check_length(&case.name)?;
            let (input, answer) = (self.blob(case.input)?, self.blob(case.answer)?);
            problem.cases.push(Case { name: case.name, input, answer, sample: case.sample });
        }
        for (path, content) in solutions {
            check_length(&path)?;
            problem.solutions.insert(path, self.blob(content)?);
        }
        Ok(problem)
    }

    pub fn submission(
        mut self,
        source: Source,
        language: Option<String>,
        limits: StatedLimits,
        task: Task,
    ) -> Result<Submission, Fault> {
        check_length(&source.name)?;
        let digest = self.blob(source.content)?;
        if self.ledger.store().blobs.size(digest) > Some(MOST_SOURCE) {
            return Err(Code::TooLarge.fault(format!("the source is larger than {MOST_SOURCE}")));
        }
        self.ledger.note_uploads(&self.sent)?;
        Ok(Submission { name: source.name, source: digest, language, limits, task, hold: self.hold })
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
