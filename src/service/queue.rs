//! Lets a caller list, follow and cancel unfinished runs.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::task::block_in_place;

use super::caller::Caller;
use super::error::{Missing, Result, ServiceError};
use super::paging::PageRequest;
use crate::api::{CancelRequest, Cancelled, Event, Paging, Pending, QueueView};
use crate::config::principal_named;
use crate::engine::Progress;
use crate::error::Error;
use crate::model::Trial;
use crate::model::{Admission, Cohort, Principal, Report, Right, RunStanding, Verdict};
use crate::rules::{Viewer, withhold_case};
use crate::scheduler::{Admitted, QueuedRun, RunEvent};
use futures_util::future::BoxFuture;

/// A run's events. The last item is either `Event::Finished` or an error.
pub type Events = BoxStream<'static, Result<Event>>;

impl Caller {
    /// Returns a run's events. If the caller `owns` the run, dropping the stream cancels the run.
    pub fn follow(&self, run: &str, owns: bool) -> Result<Events> {
        let Some(queued) = self.find_queued(run, Right::Audit)? else {
            let report = self.report(run)?;
            let started = Event::Started { run: run.to_owned(), total: report.total, limits: report.limits };
            return Ok(stream::iter([started].into_iter().chain(all_at_once(report)).map(Ok)).boxed());
        };
        Ok(self.events_of(queued, owns, false))
    }

    /// Does the same as `follow`, even if the run is unrecorded and has already ended.
    pub fn follow_admitted(&self, admitted: Admitted, owns: bool) -> Result<Events> {
        match admitted {
            Admitted::New(queued) => Ok(self.events_of(queued, owns, true)),
            Admitted::Earlier(run) => self.follow(&run, owns),
        }
    }

    /// `is_planned_here` says that this request has planned the run.
    fn events_of(&self, queued: Arc<QueuedRun>, owns: bool, is_planned_here: bool) -> Events {
        // Cases that may be hidden are sent only at the end. The time between them could reveal what the program read,
        // and a run that ends as JE must have revealed nothing.
        let (caller, admission, held_back) =
            (self.clone(), queued.admission.clone(), self.holds_back(&queued.admission));
        let has_stored_cases = admission.problem.is_some() || admission.trial.as_ref().is_some_and(Trial::has_cases);
        let viewer = self.viewer(&admission.principal).filter(|_| has_stored_cases);
        let events = stream::unfold(Some(self.service.scheduler.follow(queued, owns)), async |follower| {
            let mut follower = follower?;
            let event = follower.next().await;
            let is_last = matches!(event, RunEvent::Finished(_) | RunEvent::Failed(_));
            Some((event, (!is_last).then_some(follower)))
        });
        let shown = move |event| {
            let run = admission.run.clone();
            let events = match event {
                RunEvent::Progress(Progress::Started { total, limits }) => vec![Event::Started { run, total, limits }],
                RunEvent::Progress(Progress::Case(_)) if held_back => Vec::new(),
                RunEvent::Progress(Progress::Case(case)) => vec![Event::Case(match viewer {
                    Some(viewer) => withhold_case(case, viewer),
                    None => case,
                })],
                RunEvent::Finished(report) => match caller.just_finished(*report, &admission, is_planned_here) {
                    Ok(report) if held_back => all_at_once(report),
                    Ok(report) => vec![Event::Finished(report.into())],
                    Err(error) => return vec![Err(error)],
                },
                RunEvent::Failed(cause) if admission.unrecorded => return vec![Err(cause.into())],
                RunEvent::Failed(cause) => return vec![Err(ServiceError::RunStaysAdmitted { run, cause })],
            };
            events.into_iter().map(Ok).collect()
        };
        events.map(shown).flat_map(stream::iter).boxed()
    }

    fn just_finished(&self, mut report: Report, admission: &Admission, is_planned_here: bool) -> Result<Report> {
        let has_current_binding = is_planned_here && admission.replay_of.is_none() && report.error.is_none();
        report.standing = match report.problem {
            None => None,
            Some(_) if has_current_binding && self.has_seen_no_change() => Some(RunStanding::of(Vec::new())),
            Some(_) => block_in_place(|| self.renewed().standing(&Cohort::of(&report, admission.overrides)))?,
        };
        Ok(self.shown(report, &admission.principal))
    }

    /// Cancels a run and returns its events. The report shows whether the cancellation came in time.
    pub fn cancel(&self, run: &str) -> Result<Events> {
        let Some(queued) = self.find_queued(run, Right::Author)? else { return self.follow(run, false) };
        self.service.scheduler.cancel(std::slice::from_ref(&queued));
        Ok(self.events_of(queued, false, false))
    }

    /// Cancels all of a principal's unfinished runs at once. The future waits until they have ended.
    pub fn cancel_all(&self, request: &CancelRequest) -> Result<BoxFuture<'static, Result<Cancelled>>> {
        let principal = principal_named(&request.principal).map_err(ServiceError::UnknownUser)?;
        // A misspelt name must not look like a token that has no runs.
        if let Principal::Token { name } = &principal {
            self.service.credentials.named(name).ok_or_else(|| Missing::Token(name.clone()))?;
        }
        Ok(self
            .cancel_where(|run| run.principal == principal && (request.share.is_none() || run.share == request.share)))
    }

    /// Cancels the unfinished runs that match. The future waits until they have ended.
    pub(super) fn cancel_where(&self, matches: impl Fn(&Admission) -> bool) -> BoxFuture<'static, Result<Cancelled>> {
        let runs = self.service.scheduler.unfinished_runs(matches);
        self.service.scheduler.cancel(&runs);
        let runs: Vec<_> = runs.into_iter().map(|run| self.events_of(run, false, false)).collect();
        Box::pin(async move {
            let mut cancelled = 0;
            for events in runs {
                cancelled += usize::from(final_report(events).await?.verdict == Verdict::JudgeError);
            }
            Ok(Cancelled { cancelled })
        })
    }

    /// Returns `None` if there is no such run, or if it has finished.
    pub fn pending(&self, run: &str) -> Result<Option<Pending>> {
        Ok(self
            .find_queued(run, Right::Audit)?
            .map(|queued| self.shown_pending(self.service.scheduler.describe(&queued))))
    }

    pub fn queue(&self, paging: &Paging) -> Result<QueueView> {
        let (page, mut runs) = (PageRequest::new(paging.limit, &paging.after)?, self.service.scheduler.describe_all());
        runs.retain(|run| run.admission.principal == self.principal || self.may(Right::Audit));
        // A run's id begins with the time of its admission.
        let next = page.select(&mut runs, |it| (it.ahead.map(|_| it.admission.priority), it.admission.run.clone()));
        let runs = runs.into_iter().map(|run| self.shown_pending(run)).collect();
        Ok(QueueView { activity: self.service.scheduler.activity(), runs, next })
    }

    /// Finds an unfinished run. Callers may always access their own runs, but need `right` for another caller's.
    fn find_queued(&self, run: &str, right: Right) -> Result<Option<Arc<QueuedRun>>> {
        match self.service.scheduler.find(run) {
            Some(queued) if queued.admission.principal != self.principal && !self.may(right) => {
                Err(self.forbid_anothers(right, run))
            }
            queued => Ok(queued),
        }
    }

    fn holds_back(&self, admission: &Admission) -> bool {
        match self.viewer(&admission.principal) {
            Some(Viewer::Outsider) => true,
            Some(Viewer::Submitter) => admission.problem.is_some(),
            Some(Viewer::Backend) | None => false,
        }
    }

    fn shown_pending(&self, pending: Pending) -> Pending {
        Pending { done: pending.done.filter(|_| !self.holds_back(&pending.admission)), ..pending }
    }
}

/// Waits for a run's report.
pub async fn final_report(mut events: Events) -> Result<Report> {
    while let Some(event) = events.next().await {
        if let Event::Finished(report) = event? {
            return Ok(*report);
        }
    }
    Err(ServiceError::Internal(Error::new("the run ended without a report")))
}

fn all_at_once(report: Report) -> Vec<Event> {
    let cases: Vec<_> = report.cases.iter().cloned().map(Event::Case).collect();
    cases.into_iter().chain([Event::Finished(Box::new(report))]).collect()
}
