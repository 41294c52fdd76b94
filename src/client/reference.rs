//! Runs a task's reference solution through a daemon, and remembers the references that have passed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::cache::KeySet;
use crate::api::{Code, Content, Fault, ProblemChoice, RunRequest, Source};
use crate::import::SampleProgram;
use crate::import::reference::Reference;
use crate::model::{Priority, Problem, Report, StatedLimits, Verdict};

static BY_VALUE: LazyLock<KeySet> = LazyLock::new(|| KeySet::open("by-value"));

/// Builds the request for a run of a whole program that is given as text.
pub fn request(
    problem: ProblemChoice,
    program: &SampleProgram,
    limits: StatedLimits,
    priority: Priority,
) -> RunRequest {
    let (fail_fast, language) = (matches!(problem, ProblemChoice::Given(_)), Some(program.language.clone()));
    RunRequest { fail_fast, language, limits, priority, ..RunRequest::new(problem, source(program)) }
}

pub fn source(program: &SampleProgram) -> Source {
    let content = Some(Content::Text(program.code.clone()));
    Source { name: "sample".to_owned(), content, files: BTreeMap::new(), entry: None }
}

pub fn given(problem: &Problem) -> ProblemChoice {
    ProblemChoice::Given(Box::new(Problem { solutions: [].into(), ..problem.clone() }.into()))
}

/// Makes a request for a program. If the daemon has no language with packages, it asks again for plain Python.
pub async fn with_or_without_packages<T>(
    program: &SampleProgram,
    ask: impl AsyncFn(&SampleProgram) -> Result<T, Fault>,
) -> Result<T, Fault> {
    match (ask(program).await, program.without_packages()) {
        (Err(Fault { code: Code::UnknownLanguage, .. }), Some(plain)) => ask(&plain).await,
        (reply, _) => reply,
    }
}

/// Does what `Reference::settle` does, but returns `None` if the cache says that the reference passes.
pub async fn settle(
    problem: &mut Problem,
    name: &str,
    reference: &Reference,
    limits: StatedLimits,
    judge: impl AsyncFn(&Problem, &SampleProgram) -> Result<Report, Fault>,
) -> Result<Option<Report>, Fault> {
    let key = reference.key(problem, limits);
    if BY_VALUE.had(key) {
        return Ok(None);
    }
    let judge = &judge;
    let on = |problem: Problem| async move {
        with_or_without_packages(&reference.program, async |program| judge(&problem, program).await).await
    };
    let report = reference.settle(problem, name, on).await?;
    // Nothing in the cache can make a task weaker, because the key is that of the problem as it was.
    if report.verdict == Verdict::Accepted && reference.key(problem, limits) == key {
        // If the cache cannot be written, the only cost is that the reference runs again next time.
        BY_VALUE.add(key).ok();
    }
    Ok(Some(report))
}
