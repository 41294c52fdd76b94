//! Reads parts of stored files for a person. A part costs the same however large its file is.

use std::io::{Read, Seek, SeekFrom};

use super::caller::Caller;
use super::contents::FilePairs;
use super::error::{Missing, Result, ServiceError};
use crate::api::ShownFiles;
use crate::model::{Case, Digest, Files, Principal, Problem, Report, Right, Size};

/// How much is read of all the files of one program together.
const PER_PROGRAM: usize = 256 << 10;
/// A larger file is not hashed before a part of it is shown. It is still hashed before any run uses it.
const MAX_VERIFIED: Size = Size::mib(4);

pub struct Excerpt {
    pub name: String,
    pub content: Digest,
    /// The size of the whole file.
    pub size: Size,
    pub bytes: Vec<u8>,
    /// Why the file cannot be read, if it cannot.
    pub error: Option<String>,
}

/// What belongs to a run, apart from its report.
pub struct RunContents {
    pub principal: Principal,
    /// This and `case` are empty if the caller may not see them.
    pub source: Vec<Excerpt>,
    pub case: Vec<Excerpt>,
}

impl Excerpt {
    pub fn is_whole(&self) -> bool {
        self.bytes.len() as u64 == self.size.0
    }
}

impl Caller {
    /// Reads at most `limit` bytes from `offset` on. This needs the same right as `download`.
    pub fn excerpt(&self, name: &str, content: Digest, offset: u64, limit: usize) -> Result<Excerpt> {
        let (blobs, mut bytes) = (&self.store().blobs, Vec::new());
        let _hold = blobs.hold_one(content);
        let size = blobs.size(content).ok_or(Missing::Blob(content))?;
        if size <= MAX_VERIFIED {
            blobs.verify(content)?;
        }
        let read = blobs.reader(content).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset.min(size.0)))?;
            file.take(limit as u64).read_to_end(&mut bytes)
        });
        read.map_err(|error| blobs.error(error))?;
        Ok(Excerpt { name: name.to_owned(), content, size, bytes, error: None })
    }

    /// One damaged file must not keep a whole page from being shown.
    fn start_or_error(&self, name: &str, content: Digest, limit: usize) -> Excerpt {
        self.excerpt(name, content, 0, limit).unwrap_or_else(|error| Excerpt {
            name: name.to_owned(),
            content,
            size: Size(0),
            bytes: Vec::new(),
            error: Some(error.to_string()),
        })
    }

    /// Reads the start of a case's input, of its answer, and of each of its other files.
    pub fn case_excerpts(&self, case: &Case, limit: usize) -> Vec<Excerpt> {
        let main = [("input", case.input), ("answer", case.answer)];
        let others = case.settings.files.iter().map(|(path, &content)| (path.as_str(), content));
        main.into_iter().chain(others).map(|(name, content)| self.start_or_error(name, content, limit)).collect()
    }

    pub fn program_excerpts(&self, files: &Files) -> Vec<Excerpt> {
        let mut room = PER_PROGRAM;
        let read = |(path, &content): (&String, &Digest)| {
            let excerpt = self.start_or_error(path, content, room);
            room -= excerpt.bytes.len();
            excerpt
        };
        files.iter().map(read).collect()
    }

    /// Reads the problem's checkers, validators and other programs that are no solutions.
    pub fn helper_files(&self, problem: &Problem) -> Result<ShownFiles> {
        let (judging, validators) = (problem.judging.clone(), problem.validators.clone());
        let helpers = Problem { judging, validators, ..Problem::default() };
        FilePairs::of_problems(&Problem::default(), &helpers).show(&self.store().blobs)
    }

    /// Reads the source of a report that this caller has been given, and `limit` bytes of each file of one of its cases.
    pub fn run_contents(&self, report: &Report, position: Option<usize>, limit: usize) -> Result<RunContents> {
        let (principal, source, case) = self.store().read(|tables| {
            let principal = tables.summary(&report.run)?.ok_or_else(|| Missing::Run(report.run.clone()))?.principal;
            let mut source = Files::new();
            if principal == self.principal || self.may(Right::Inspect) {
                source = tables.candidate(report.binding.candidate)?.program(&report.source, "").files;
            }
            let case = match report.binding.oracle.zip(position).filter(|_| self.may(Right::Inspect)) {
                Some((oracle, position)) => tables.oracle(oracle)?.cases.into_iter().nth(position),
                None => None,
            };
            Ok::<_, ServiceError>((principal, source, case))
        })?;
        // The placeholder for a lost plan has no language, and its source is not stored.
        let source = if report.language.is_empty() { Vec::new() } else { self.program_excerpts(&source) };
        let case = case.map(|case| self.case_excerpts(&case, limit)).unwrap_or_default();
        Ok(RunContents { principal, source, case })
    }
}
