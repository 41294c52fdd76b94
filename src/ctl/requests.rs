//! Builds requests from the command line and the files that it names.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::arguments::{Candidate, Compare, Exec, Run, is_path};
use super::terminal::notice;
use crate::api::{
    Code, Content, ExecRequest, Fault, MOST_BLOB, MOST_CASES, MOST_SOURCE, ProblemChoice, RunRequest, Source,
};
use crate::import;
use crate::model::{Case, Digest, Problem, Size};

/// The files that a request names by digest.
#[derive(Default)]
pub struct Files {
    pub paths: BTreeMap<Digest, PathBuf>,
    /// Copies of what can be read only once, such as a pipe. They have no name, so none can be left behind.
    copies: Vec<File>,
}

pub fn run(run: &Run, files: &mut Files) -> Result<RunRequest, Fault> {
    let problem = match name(&run.problem)? {
        Some(_) if run.compare != Compare::default() => {
            return Err(Code::BadInput
                .fault("a stored problem has its own comparison: --compare and --tolerance are for a folder"));
        }
        Some(name) => ProblemChoice::Stored(name),
        None => {
            let problem = problem(&run.problem, files)?;
            ProblemChoice::Given(Problem { comparison: run.compare.applied_to(problem.comparison)?, ..problem }.into())
        }
    };
    Ok(RunRequest {
        problem,
        source: source(&run.candidate, files)?,
        language: run.candidate.lang.clone(),
        limits: run.candidate.limits.stated(),
        fail_fast: run.fail_fast,
        budget: run.budget.clone(),
        priority: run.queueing.priority,
        detach: run.queueing.detach,
    })
}

/// `None` if it is a folder's path.
pub fn name(problem: &Path) -> Result<Option<String>, Fault> {
    match problem.to_str() {
        _ if is_path(problem) => Ok(None),
        Some(name) => Ok(Some(name.to_owned())),
        None => Err(Code::BadInput.fault(format!("the problem's name {} is not UTF-8", problem.display()))),
    }
}

/// All but its example solutions, which a run does not need.
fn problem(folder: &Path, files: &mut Files) -> Result<Problem, Fault> {
    let problem = import::read(folder).map_err(|error| Code::BadInput.fault(error.trim_end()))?;
    problem.warnings.iter().for_each(|warning| notice(warning));
    if problem.cases.len() > MOST_CASES {
        return Err(Code::TooLarge.fault(format!(
            "{} has {} cases; the most is {MOST_CASES}",
            folder.display(),
            problem.cases.len()
        )));
    }
    let mut cases = Vec::new();
    for case in problem.cases {
        let (input, answer) = (files.add(&case.input, MOST_BLOB)?, files.add(&case.answer, MOST_BLOB)?);
        cases.push(Case { name: case.name, input, answer, sample: case.sample });
    }
    Ok(Problem { comparison: problem.comparison, limits: problem.limits, cases, solutions: BTreeMap::new() })
}

pub fn whole_problem(folder: &Path, files: &mut Files) -> Result<Problem, Fault> {
    let mut problem = problem(folder, files)?;
    for (name, path) in import::solutions(folder).map_err(|error| Code::BadInput.fault(error))? {
        problem.solutions.insert(name, files.add(&path, MOST_BLOB)?);
    }
    Ok(problem)
}

pub fn exec(exec: &Exec, files: &mut Files) -> Result<ExecRequest, Fault> {
    Ok(ExecRequest {
        source: source(&exec.candidate, files)?,
        language: exec.candidate.lang.clone(),
        stdin: exec.stdin.as_deref().map(|path| files.add_named(path, MOST_BLOB)).transpose()?,
        limits: exec.candidate.limits.stated(),
        priority: exec.queueing.priority,
        detach: exec.queueing.detach,
    })
}

pub fn source(candidate: &Candidate, files: &mut Files) -> Result<Source, Fault> {
    let name = candidate.source.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Source { name, content: files.add_named(&candidate.source, MOST_SOURCE)? })
}

impl Files {
    fn add(&mut self, path: &Path, most: Size) -> Result<Digest, Fault> {
        let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
        if !metadata.is_file() {
            return Err(unreadable(path, "it is not a regular file"));
        }
        if Size(metadata.len()) > most {
            return Err(too_large(path, most));
        }
        let digest = File::open(path).and_then(Digest::of_reader).map_err(|error| unreadable(path, error))?;
        self.paths.insert(digest, path.to_owned());
        Ok(digest)
    }

    /// What is named on the command line may also be a pipe, or `-` for stdin.
    fn add_named(&mut self, path: &Path, most: Size) -> Result<Content, Fault> {
        let stream: Box<dyn Read> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ if path.is_file() => return self.add(path, most).map(Content::Digest),
            _ => Box::new(File::open(path).map_err(|error| unreadable(path, error))?),
        };
        let mut copy = tempfile::tempfile().map_err(|error| unreadable(path, error))?;
        if Size(io::copy(&mut stream.take(most.0 + 1), &mut copy).map_err(|error| unreadable(path, error))?) > most {
            return Err(too_large(path, most));
        }
        let content = self.add(format!("/proc/self/fd/{}", copy.as_raw_fd()).as_ref(), most);
        self.copies.push(copy);
        content.map(Content::Digest)
    }
}

fn unreadable(path: &Path, cause: impl ToString) -> Fault {
    Code::BadInput.fault(format!("cannot read {}: {}", path.display(), cause.to_string()))
}

fn too_large(path: &Path, most: Size) -> Fault {
    Code::TooLarge.fault(format!("{} is larger than {most}, the most that the judge takes", path.display()))
}
