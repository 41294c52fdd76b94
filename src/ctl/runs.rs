//! `judgectl run`, and the commands that follow, show, cancel and replay runs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::flags::{CandidateFlags, GlobalFlags, QueueFlags, labels};
use super::layout::{line, list};
use super::report::{self, RunProgress};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::{self, Stream};
use super::{pins, queue, requests};
use crate::api::{
    AtVersion, CancelRequest, Cancelled, Code, Fault, Identity, Pending, ProblemChoice, Replayed, RunRequest,
};
use crate::client::{Client, route};
use crate::import::{ComparisonOverride, Contents, Options};
use crate::model::{Report, Right, Verdict};

#[derive(clap::Args)]
pub struct RunCommand {
    /// A stored problem's name, or the path of a folder, zip or FPS file. A path must contain a slash, as in ./sum
    pub problem: PathBuf,
    #[command(flatten)]
    pub candidate: CandidateFlags,
    /// Stop at the first case that fails
    #[arg(long, help_heading = None)]
    pub fail_fast: bool,
    /// Judge only the stored problem's samples. Such a run is no submission to the problem
    #[arg(long, help_heading = None)]
    pub samples_only: bool,
    /// Use the stored problem's draft, and not its current version
    #[arg(long, help_heading = None)]
    pub draft: bool,
    /// Spend an attempt of this budget
    #[arg(long, value_name = "ID", help_heading = None)]
    pub budget: Option<String>,
    #[command(flatten)]
    pub compare: ComparisonOverride,
    #[command(flatten)]
    pub import: Options,
    #[command(flatten)]
    pub queueing: QueueFlags,
}

pub async fn run(global: &GlobalFlags, run: &RunCommand) -> CommandResult {
    let name = requests::name(&run.problem)?;
    if name.is_some() && run.compare != ComparisonOverride::default() {
        return Err(
            Code::BadInput.fault("a stored problem has its own comparison: --compare and --tolerance are for a path")
        );
    }
    let package = name
        .is_none()
        .then(|| requests::package(&run.problem, &run.import, &run.compare, run.candidate.limits.stated()))
        .transpose()?;
    let (mut files, limits) = (Contents::default(), run.candidate.limits.stated());
    let local = requests::source(&run.candidate, &mut files);
    let (source, session) = match (local, &name) {
        (Err(unreadable), Some(name)) if run.candidate.may_be_stored() => {
            let session = open(global, &run.queueing)?;
            // A caller who may not see the stored solutions has only misspelt a file's name.
            let is_staff = session
                .client
                .get::<Identity>("/v1/whoami", &())
                .await?
                .roles
                .iter()
                .any(|it| Right::Inspect.roles().contains(it));
            if !is_staff {
                return Err(unreadable);
            }
            (
                session.stored_solution(name, &AtVersion { version: None, draft: run.draft }, &run.candidate).await?.0,
                session,
            )
        }
        (local, _) => (local?, open(global, &run.queueing)?),
    };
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
    let (language, budget, QueueFlags { priority, detach: is_detached, .. }) =
        (run.candidate.lang.clone(), run.budget.clone(), &run.queueing);
    let mut request = RunRequest {
        problem,
        source,
        language,
        limits,
        fail_fast: run.fail_fast,
        budget,
        priority: *priority,
        detach: *is_detached,
        share: run.queueing.share.clone(),
        record: run.queueing.no_record.then_some(false),
        labels: labels(&run.queueing.labels)?,
        draft: run.draft,
        samples_only: run.samples_only,
    };
    if run.queueing.no_record {
        let mut named = requests::inline(request.source.contents_mut(), &files)?;
        if let ProblemChoice::Given(problem) = &mut request.problem {
            named.extend(requests::inline(
                problem.cases.iter_mut().flat_map(|it| [&mut it.input, &mut it.answer]),
                &files,
            )?);
            named.extend(
                problem.judging.blobs().chain(problem.cases.iter().flat_map(|it| it.settings.files.values().copied())),
            );
        }
        files = files.only(named);
    }
    if request.detach {
        return detach(&session, "/v1/runs", &request, &files, &run.queueing).await;
    }
    let cases = match &request.problem {
        ProblemChoice::Given(problem) => &problem.cases[..],
        ProblemChoice::Stored(_) => &[],
    };
    let judge = async || {
        let mut progress = RunProgress::new(cases.iter().map(|case| case.name.as_str()), !session.json);
        session.client.judge("/v1/runs", &request, run.queueing.key.as_deref(), |event| progress.show(event)).await
    };
    let report = session.client.with_files(files.pieces(), judge).await?;
    session.present(&report, |report| report::conclusion(report, Stream::Out));
    Ok(status(&report))
}

pub(super) fn open(global: &GlobalFlags, queueing: &QueueFlags) -> Result<Session, Fault> {
    if global.local && queueing.detach {
        return Err(Code::BadInput.fault("a private daemon ends with this command, so --detach cannot go with --local"));
    }
    Session::open(global)
}

pub(super) async fn detach(
    session: &Session,
    route: &str,
    request: &impl Serialize,
    files: &Contents,
    queueing: &QueueFlags,
) -> CommandResult {
    let submit = async || session.client.detach(route, request, queueing.key.as_deref()).await;
    session.present(&session.client.with_files(files.pieces(), submit).await?, |receipt| line(&receipt.run));
    Ok(Status::Passed)
}

pub async fn show(session: &Session, run: &str) -> CommandResult {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Shown {
        Finished(Box<Report>),
        Unfinished(Box<Pending>),
    }

    let shown = session.client.get(&route("/v1/runs/{}", run), &()).await?;
    session.present(&shown, |shown| match shown {
        Shown::Finished(report) => report::stored(report),
        Shown::Unfinished(pending) => queue::table(std::slice::from_ref(&**pending)),
    });
    Ok(if let Shown::Finished(report) = shown { status(&report) } else { Status::NotPassed })
}

pub async fn wait(session: &Session, run: &str) -> CommandResult {
    let mut progress = RunProgress::new([].into_iter(), !session.json);
    let report = session.client.wait(run, |event| progress.show(event)).await?;
    drop(progress);
    session.present(&report, |report| report::conclusion(report, Stream::Out));
    Ok(status(&report))
}

pub async fn cancel(session: &Session, run: &str) -> CommandResult {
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

pub async fn cancel_all(session: &Session, request: &CancelRequest) -> CommandResult {
    let reply = session.client.post("/v1/queue/cancel", request).await?;
    session.present(&reply, |Cancelled { cancelled }| line(&format!("runs that have ended as JE: {cancelled}")));
    Ok(Status::Passed)
}

pub async fn source(session: &Session, run: &str) -> CommandResult {
    if session.json {
        return Err(Code::BadInput.fault("--source prints the source's own bytes, so it cannot go with --json"));
    }
    relay(&session.client, &route("/v1/runs/{}/source", run)).await
}

pub async fn replay(session: &Session, run: &str) -> CommandResult {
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

pub(super) async fn relay(client: &Client, route: &str) -> CommandResult {
    terminal::relay(client.bytes(route).await?).await.map_err(|error| client.lost(error))?;
    Ok(Status::Passed)
}

pub(super) fn status(report: &Report) -> Status {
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
