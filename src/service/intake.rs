//! Stores the contents that a request holds, so that each of them is a blob that the caller may use.

use std::collections::{BTreeMap, HashSet};

use super::caller::Caller;
use super::checks::check_length;
use super::error::{Result, ServiceError};
use crate::api::{Content, MAX_CASES, ProblemContent, Source};
use crate::engine::{RunKind, Submission, helper_language};
use crate::model::Validator;
use crate::model::{Case, Digest, Files, Invocation, MAX_FILES, Problem, ProblemLimits, Program, Size, StatedLimits};
use crate::store::{BlobHold, Reservation, disk_size};

pub(super) struct Intake<'a> {
    caller: &'a Caller,
    hold: BlobHold,
    keeping: Keeping,
    /// The blobs that this request has brought or named so far.
    seen: HashSet<Digest>,
    uploads: NewUploads<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Keeping {
    AtOnce,
    /// The contents are for a recorded run, and small ones are stored together with its admission.
    WithRun,
    /// The contents are for an unrecorded run, and are needed only until it ends.
    Transient,
}

/// The blobs that came as text, and that this caller had not sent before.
struct NewUploads<'a> {
    caller: &'a Caller,
    blobs: Vec<(Digest, Size)>,
    room: Reservation<'a>,
}

impl Caller {
    pub(super) fn intake(&self) -> Intake<'_> {
        let uploads = NewUploads { caller: self, blobs: Vec::new(), room: self.reserve() };
        Intake {
            caller: self,
            hold: self.store().blobs.hold(),
            keeping: Keeping::AtOnce,
            seen: HashSet::new(),
            uploads,
        }
    }

    pub(super) fn intake_for_run(&self, is_unrecorded: bool) -> Intake<'_> {
        Intake { keeping: if is_unrecorded { Keeping::Transient } else { Keeping::WithRun }, ..self.intake() }
    }
}

/// A request that fails may already have stored some blobs, and they count against the quota too.
impl Drop for NewUploads<'_> {
    fn drop(&mut self) {
        self.caller.note_uploads(&self.blobs).ok();
    }
}

impl Intake<'_> {
    /// Stores the texts, and returns what keeps them from being removed.
    pub fn texts(mut self, mut texts: impl Iterator<Item = String>) -> Result<BlobHold> {
        texts.try_for_each(|text| self.blob(Content::Text(text)).map(drop))?;
        self.caller.note_uploads(&std::mem::take(&mut self.uploads.blobs))?;
        Ok(self.hold)
    }

    pub fn add_builds(
        &mut self,
        invocation: &mut Invocation,
        builds: BTreeMap<String, crate::model::Build>,
    ) -> Result<()> {
        invocation.judging.builds = builds;
        invocation.check().map_err(ServiceError::InvalidInvocation)?;
        invocation.judging.blobs().try_for_each(|digest| self.blob(Content::Digest(digest)).map(drop))
    }

    pub fn invocation(
        &mut self,
        stdin: Option<Content>,
        args: Vec<String>,
        files: BTreeMap<String, Content>,
        fetch: Vec<String>,
    ) -> Result<Invocation> {
        // The names are checked before any content is stored.
        let names = files.keys().map(|path| (path.clone(), Digest::of(b""))).collect();
        let mut invocation =
            Invocation { args, files: names, fetch: fetch.into_iter().collect(), ..Invocation::default() };
        invocation.check().map_err(ServiceError::InvalidInvocation)?;
        invocation.stdin = stdin.map(|content| self.blob(content)).transpose()?;
        for (path, content) in files {
            invocation.files.insert(path, self.blob(content)?);
        }
        Ok(invocation)
    }

    pub fn problem(&mut self, content: ProblemContent) -> Result<Problem> {
        let ProblemContent { cases, comparison, limits, solutions, judging, factors, validators } = content;
        for (count, kind) in [(cases.len(), "cases"), (solutions.len(), "solutions")] {
            if count > MAX_CASES {
                return Err(ServiceError::ProblemTooLarge { count, kind });
            }
        }
        let validators = validators.into_iter().map(Validator::named).collect();
        let mut problem = Problem { comparison, limits, judging, factors, validators, ..Problem::default() };
        for case in cases {
            check_length(&case.name)?;
            let (input, answer) = (self.blob(case.input)?, self.blob(case.answer)?);
            problem.cases.push(Case { name: case.name, input, answer, sample: case.sample, settings: case.settings });
        }
        for (path, content) in solutions {
            check_length(&path)?;
            problem.solutions.insert(path, self.blob(content)?);
        }
        problem.check().map_err(ServiceError::InvalidProblem)?;
        for (role, helper) in problem.judging.helpers() {
            helper_language(&self.caller.settings.config, role, helper)?;
        }
        let beside_cases = problem.cases.iter().flat_map(|case| case.settings.files.values().copied());
        let of_validators = problem.validators.iter().flat_map(|it| it.files.values().copied());
        for digest in problem.judging.blobs().chain(beside_cases).chain(of_validators) {
            self.blob(Content::Digest(digest))?;
        }
        Ok(problem)
    }

    pub fn submission(
        mut self,
        source: Source,
        language: Option<String>,
        limits: StatedLimits,
        allowance: ProblemLimits,
        kind: RunKind,
    ) -> Result<Submission> {
        let Source { name, content, files: given, entry } = source;
        check_length(&name)?;
        if content.is_some() != given.is_empty() || given.len() > MAX_FILES {
            return Err(ServiceError::SourceNeedsContentOrFiles);
        }
        let mut files = Files::new();
        for (path, content) in content.map(|content| (name.clone(), content)).into_iter().chain(given) {
            files.insert(path, self.blob(content)?);
        }
        if let Some(entry) = entry.as_ref().filter(|entry| !files.contains_key(*entry)) {
            return Err(ServiceError::UnknownEntry(entry.clone()));
        }
        self.caller.note_uploads(&std::mem::take(&mut self.uploads.blobs))?;
        Ok(Submission { name, program: Program { files, language, entry }, limits, allowance, kind, hold: self.hold })
    }

    pub fn blob(&mut self, content: Content) -> Result<Digest> {
        let (digest, bytes) = match &content {
            Content::Text(text) => (Digest::of(text.as_bytes()), Some(text.as_bytes())),
            Content::Bytes(bytes) => (Digest::of(bytes), Some(&bytes[..])),
            Content::Digest(digest) => (*digest, None),
        };
        if !self.seen.insert(digest) {
            return Ok(digest);
        }
        self.hold.add(digest);
        if self.caller.has_blob(digest)? {
            return Ok(digest);
        }
        let (store, bytes) = (self.caller.store(), bytes.ok_or(ServiceError::BlobNotSent(digest))?);
        if self.keeping == Keeping::Transient {
            return Ok(store.blobs.add_transient(digest, bytes, &self.hold).map(|()| digest)?);
        }
        self.uploads.room.add(disk_size(bytes.len() as u64))??;
        if self.keeping == Keeping::AtOnce {
            store.blobs.add(bytes, &self.hold)?;
        } else if !store.add_blob_with_next_write(digest, bytes, &self.hold)? {
            // The run may start before the blob is stored.
            store.blobs.add_transient(digest, bytes, &self.hold)?;
        }
        self.uploads.blobs.push((digest, Size(bytes.len() as u64)));
        Ok(digest)
    }
}
