//! The commands that execute programs, and show their reports.

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Compare, Exec, Queueing, Run};
use super::layout::{line, list};
use super::report::{self, Progress};
use super::session::Session;
use super::terminal::{self, Stream};
use super::{Outcome, Status, pins, queue, requests};
use crate::api::{Code, Fault, Pending, ProblemChoice, Replayed, RunRequest};
use crate::client::{Client, route};
use crate::import::Contents;
use crate::model::{Report, Verdict};

pub async fn run(arguments: &Arguments, run: &Run) -> Outcome {
    let name = requests::name(&run.problem)?;
    if name.is_some() && run.compare != Compare::default() {
        return Err(
            Code::BadInput.fault("a stored problem has its own comparison: --compare and --tolerance are for a path")
        );
    }
    let package = name
        .is_none()
        .then(|| requests::package(&run.problem, &run.import, &run.compare, run.candidate.limits.stated()))
        .transpose()?;
    let (mut files, limits) = (Contents::default(), run.candidate.limits.stated());
    let source = requests::source(&run.candidate, &mut files)?;
    let session = open(arguments, &run.queueing)?;
    let problem = match package {
        None => ProblemChoice::Stored(name.unwrap_or_default()),
        Some(mut package) => {
            session.settle(&mut package, limits, run.queueing.priority).await?;
            if pins::needs_a_limit(&package, limits) {
                package.problem.limits.cpu = session.cached_limit(&package, run.queueing.priority).await?;
            }
            package.problem.solutions.clear();
            files.merge(&package.contents.only(package.problem.blobs()));
            ProblemChoice::Given(Box::new(package.problem.into()))
        }
    };
    let (language, budget, Queueing { priority, detach: is_detached, .. }) =
        (run.candidate.lang.clone(), run.budget.clone(), &run.queueing);
    let request = RunRequest {
        problem,
        source,
        language,
        limits,
        fail_fast: run.fail_fast,
        budget,
        priority: *priority,
        detach: *is_detached,
    };
    if request.detach {
        return detach(&session, ("/v1/runs", &request), &files, &run.queueing).await;
    }
    let cases = match &request.problem {
        ProblemChoice::Given(problem) => &problem.cases[..],
        ProblemChoice::Stored(_) => &[],
    };
    let judge = async || {
        let mut progress = Progress::new(cases.iter().map(|case| case.name.as_str()), !session.json);
        session.client.judge("/v1/runs", &request, run.queueing.key.as_deref(), |event| progress.show(event)).await
    };
    let report = session.client.with_files(files.pieces(), judge).await?;
    session.present(&report, |report| report::conclusion(report, Stream::Out));
    Ok(status(&report))
}

pub async fn exec(arguments: &Arguments, exec: &Exec) -> Outcome {
    let mut files = Contents::default();
    let request = requests::exec(exec, &mut files)?;
    let session = open(arguments, &exec.queueing)?;
    if request.detach {
        return detach(&session, ("/v1/executions", &request), &files, &exec.queueing).await;
    }
    let client = &session.client;
    let report = client
        .with_files(files.pieces(), async || {
            client.judge("/v1/executions", &request, exec.queueing.key.as_deref(), drop).await
        })
        .await?;
    if session.json {
        super::print_json(&report);
    } else {
        if report.stdout_digest().is_some() {
            relay(client, &route("/v1/runs/{}/stdout", &report.run)).await?;
        }
        Stream::Err.print(&report::lone_execution(&report, Stream::Err));
    }
    Ok(status(&report))
}

fn open(arguments: &Arguments, queueing: &Queueing) -> Result<Session, Fault> {
    if arguments.local && queueing.detach {
        return Err(Code::BadInput.fault("a private daemon ends with this command, so --detach cannot go with --local"));
    }
    Session::open(arguments)
}

async fn detach(
    session: &Session,
    (route, request): (&str, &impl Serialize),
    files: &Contents,
    queueing: &Queueing,
) -> Outcome {
    let submit = async || session.client.detach(route, request, queueing.key.as_deref()).await;
    session.present(&session.client.with_files(files.pieces(), submit).await?, |receipt| line(&receipt.run));
    Ok(Status::Passed)
}

pub async fn show(session: &Session, run: &str) -> Outcome {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Shown {
        Finished(Box<Report>),
        Unfinished(Pending),
    }

    let shown = session.client.get(&route("/v1/runs/{}", run), &()).await?;
    session.present(&shown, |shown| match shown {
        Shown::Finished(report) => report::stored(report),
        Shown::Unfinished(pending) => queue::table(std::slice::from_ref(pending)),
    });
    Ok(if let Shown::Finished(report) = shown { status(&report) } else { Status::NotPassed })
}

pub async fn wait(session: &Session, run: &str) -> Outcome {
    let mut progress = Progress::new([].into_iter(), !session.json);
    let report = session.client.wait(run, |event| progress.show(event)).await?;
    drop(progress);
    session.present(&report, |report| report::conclusion(report, Stream::Out));
    Ok(status(&report))
}

pub async fn cancel(session: &Session, run: &str) -> Outcome {
    let report: Report = session.client.post(&route("/v1/runs/{}/cancel", run), &()).await?;
    let in_time = report.verdict == Verdict::JudgeError;
    session.present(&report, |report| {
        line(&if in_time {
            format!("{} has ended as JE", report.run)
        } else {
            format!("too late: {} is {}", report.run, report.verdict)
        })
    });
    Ok(Status::passed_if(in_time))
}

pub async fn source(session: &Session, run: &str) -> Outcome {
    if session.json {
        return Err(Code::BadInput.fault("--source prints the source's own bytes, so it cannot go with --json"));
    }
    relay(&session.client, &route("/v1/runs/{}/source", run)).await
}

pub async fn replay(session: &Session, run: &str) -> Outcome {
    let replayed: Replayed = session.client.post(&route("/v1/runs/{}/replay", run), &()).await?;
    session.present(&replayed, |Replayed { original, same, differences, changes, report }| {
        let mut text = report::conclusion(report, Stream::Out);
        text += &line(&format!("{} the run {original}", if *same { "the same as" } else { "does not confirm" }));
        text += &list(differences);
        if !changes.is_empty() {
            text += &(line("it was not judged under the same binding") + &list(changes));
        }
        text
    });
    Ok(if replayed.report.verdict == Verdict::JudgeError {
        Status::JudgeFailed
    } else {
        Status::passed_if(replayed.same)
    })
}

async fn relay(client: &Client, route: &str) -> Outcome {
    terminal::relay(client.bytes(route).await?).await.map_err(|error| client.lost(error))?;
    Ok(Status::Passed)
}

fn status(report: &Report) -> Status {
    match report.verdict {
        Verdict::Accepted => Status::passed_if(report.passed_in_full()),
        Verdict::JudgeError => Status::JudgeFailed,
        Verdict::WrongAnswer
        | Verdict::TimeLimit
        | Verdict::MemoryLimit
        | Verdict::OutputLimit
        | Verdict::RuntimeError
        | Verdict::CompileError => Status::NotPassed,
    }
}
