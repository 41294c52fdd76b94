//! Runs a snippet: a program that is sent with all of its files, as other services' protocols send it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::task::block_in_place;

use super::caller::Caller;
use super::error::{Result, ServiceError};
use super::queue::final_report;
use super::runs::Queueing;
use crate::api::{Content, Source};
use crate::engine::{Plan, RunKind, host};
use crate::model::{
    ANY_LANGUAGE, Build, Cause, ExecOptions, Language, Limits, ProblemLimits, Report, Right, Size, StatedLimits,
    Verdict,
};
use crate::scheduler::SchedulerError;
use crate::toolchain::Installation;

const WAIT_FOR_ROOM: Duration = Duration::from_millis(200);
/// How long a snippet waits to be run again, if the host was too busy to judge it.
const PAUSE: Duration = Duration::from_secs(1);
/// The snippet itself may be what has used up the host's memory, so it is not tried without end.
const RETRIES_AFTER_HOST_OOM: usize = 2;

#[derive(Clone, Default)]
pub struct Snippet {
    pub language: String,
    /// The name of the source that the program starts from.
    pub entry: String,
    pub sources: BTreeMap<String, Content>,
    /// More files, which the sources can include or import, and which the program finds in its working directory.
    pub files: BTreeMap<String, Content>,
    pub stdin: Option<Content>,
    pub args: Vec<String>,
    pub fetch: Vec<String>,
    pub answer: Option<Content>,
    pub attachment: Option<Content>,
    pub limits: StatedLimits,
    pub options: ExecOptions,
}

/// A language that the daemon can run.
pub struct AvailableLanguage {
    pub id: String,
    pub language: Language,
    pub installation: Installation,
}

/// The limits that a protocol needs to know, to check a request and to fill it in.
pub struct LimitBounds {
    /// The most that the caller can ask for. This is `None` if the caller's roles allow any limits.
    pub ceiling: Option<Limits>,
    /// What a request gets if it asks for no limit at all.
    pub roomy: Limits,
    pub compile: Limits,
}

impl Caller {
    /// Returns the first of these languages that the daemon can run.
    pub fn available_language<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Option<AvailableLanguage> {
        ids.into_iter().find_map(|id| {
            let (id, language) = self.settings.config.language(id).ok()?;
            let installation = self.service.scheduler.executor().installation(&self.settings, id).ok()?;
            Some(AvailableLanguage { id: id.clone(), language: language.clone(), installation })
        })
    }

    pub fn limit_bounds(&self) -> Result<LimitBounds> {
        let ceiling = self.settings.config.submitter_ceiling(None)?;
        let roomy = Limits { memory: ceiling.memory.min(Size(host::usable_memory().0 / 2)), ..ceiling };
        let compile = self.settings.host.compile_limits;
        Ok(LimitBounds { ceiling: (!self.may(Right::Inspect)).then_some(ceiling), roomy, compile })
    }

    /// Runs a snippet, and stores nothing. A full queue or a busy host only delays the report. This does not block, and
    /// dropping the future cancels the run.
    pub async fn run_snippet(&self, snippet: &Snippet) -> Result<Report> {
        let (queueing, mut retries) = (Queueing { unrecorded: true, ..Queueing::default() }, RETRIES_AFTER_HOST_OOM);
        loop {
            let admitted = block_in_place(|| {
                let plan = self.plan_snippet(snippet.clone(), &queueing)?;
                self.admit(self.admission(&plan, &queueing), plan, None)
            });
            if let Err(ServiceError::Scheduler(SchedulerError::QueueFull { .. } | SchedulerError::TooMuchUnrecorded)) =
                admitted
            {
                tokio::time::sleep(WAIT_FOR_ROOM).await;
                continue;
            }
            let report = final_report(self.follow_admitted(admitted?, true)?).await?;
            let cause =
                report.deciding_execution().filter(|_| report.verdict == Verdict::JudgeError).map(|it| it.cause);
            match cause {
                Some(Cause::Starved) => {}
                Some(Cause::HostOom) if retries > 0 => retries -= 1,
                _ => return Ok(report),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(super) fn plan_snippet(&self, snippet: Snippet, queueing: &Queueing) -> Result<Plan> {
        self.earlier_run(queueing, false)?;
        let Snippet { language, entry, sources, mut files, stdin, args, fetch, answer, attachment, limits, options } =
            snippet;
        let definition = self.settings.config.language(&language).map_err(crate::engine::PlanError::from)?.1;
        if !options.compiler_options.is_empty() && !definition.takes_options {
            return Err(ServiceError::InvalidInvocation(format!("the language {language} takes no compiler options")));
        }
        let compile = self.settings.host.compile_limits;
        let asked = options.compile_limits.or(compile.into()).resolve().map_err(ServiceError::InvalidCompileLimit)?;
        if asked.widest(&compile) != compile && !definition.interpreted {
            let error = format!("it is above the config's {} of CPU time or {} of memory", compile.cpu, compile.memory);
            return Err(ServiceError::InvalidCompileLimit(error));
        }

        let mut intake = self.intake_for_run(queueing.unrecorded);
        files.extend(sources.clone());
        let mut invocation = intake.invocation(stdin, args, files, fetch)?;
        let [answer, attachment] = [answer, attachment].map(|it| it.map(|content| intake.blob(content)).transpose());
        (invocation.answer, invocation.attachment) = (answer?, attachment?);
        *invocation.options =
            ExecOptions { runs_in_place: definition.interpreted, keeps_names: true, is_patient: true, ..options };
        invocation.check().map_err(ServiceError::InvalidInvocation)?;
        let mut included = invocation.files.clone();
        included.retain(|path, _| !sources.contains_key(path));
        if !definition.interpreted && !included.is_empty() {
            let build = Build { files: included, headers_only: true, ..Build::default() };
            invocation.judging.builds.insert(ANY_LANGUAGE.to_owned(), build);
        }
        let source = Source { name: entry.clone(), content: None, files: sources, entry: Some(entry) };
        let kind = RunKind::Execute(invocation);
        let plan = self.plan(intake.submission(source, Some(language), limits, ProblemLimits::default(), kind)?)?;
        self.check_own_content(&plan, queueing).map(|()| plan)
    }
}
