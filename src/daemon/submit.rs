//! Checks a request, and makes a submission of it whose every content is a stored blob. It blocks.

use crate::api::{Code, Content, ExecRequest, Fault, MOST_CASES, MOST_NAME, MOST_SOURCE, RunRequest, Source};
use crate::judge::{Submission, Task};
use crate::model::{Case, Digest, Oracle, StatedLimits};
use crate::store::Blobs;

pub fn run(request: RunRequest, blobs: &Blobs) -> Result<Submission, Fault> {
    let RunRequest { problem, source, language, limits, fail_fast } = request;
    if problem.cases.is_empty() {
        return Err(Code::InvalidProblem.fault("the problem has no cases"));
    }
    if problem.cases.len() > MOST_CASES {
        return Err(
            Code::TooLarge.fault(format!("the problem has {} cases; the most is {MOST_CASES}", problem.cases.len()))
        );
    }
    problem.comparison.check().map_err(|error| Code::InvalidProblem.fault(error))?;
    let mut cases = Vec::new();
    for case in problem.cases {
        check_name(&case.name)?;
        cases.push(Case { input: stored(case.input, blobs)?, answer: stored(case.answer, blobs)?, name: case.name });
    }
    let task = Task::Judge { oracle: Oracle { comparison: problem.comparison, cases }, fail_fast };
    submission(source, language, limits.or(problem.limits), task, blobs)
}

pub fn exec(request: ExecRequest, blobs: &Blobs) -> Result<Submission, Fault> {
    let stdin = request.stdin.map(|content| stored(content, blobs)).transpose()?;
    submission(request.source, request.language, request.limits, Task::Execute { stdin }, blobs)
}

fn submission(
    source: Source,
    language: Option<String>,
    limits: StatedLimits,
    task: Task,
    blobs: &Blobs,
) -> Result<Submission, Fault> {
    check_name(&source.name)?;
    let digest = stored(source.content, blobs)?;
    if blobs.size(digest) > Some(MOST_SOURCE) {
        return Err(Code::TooLarge.fault(format!("the source is larger than {MOST_SOURCE}")));
    }
    Ok(Submission { name: source.name, source: digest, language, limits, task })
}

fn check_name(name: &str) -> Result<(), Fault> {
    if name.len() > MOST_NAME {
        return Err(Code::TooLarge.fault(format!("a name is longer than {MOST_NAME} bytes")));
    }
    Ok(())
}

fn stored(content: Content, blobs: &Blobs) -> Result<Digest, Fault> {
    match content {
        Content::Text(text) => Ok(blobs.add(text.as_bytes())?),
        Content::Digest(digest) if blobs.size(digest).is_some() => Ok(digest),
        Content::Digest(digest) => {
            Err(Code::MissingBlob.fault(format!("the daemon has no blob {digest}: PUT it to /v1/blobs/{digest} first")))
        }
    }
}
