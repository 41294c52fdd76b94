//! Unfinished runs, as a caller may see, follow and cancel them; and the most recent of the finished.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};

use super::Ledger;
use crate::api::{Code, Event, Fault, MOST_RECENT, Pending, QueueView, Recent, RunSummary, Runs};
use crate::judge::Entry;
use crate::model::{Admission, Report, Right};
use crate::store::StoredRun;

/// It ends with `Finished` or `Failed`.
pub type Events = BoxStream<'static, Event>;

impl Ledger {
    /// If the caller `owns` the run, dropping the stream cancels it.
    pub fn follow(&self, run: &str, owns: bool) -> Result<Events, Fault> {
        let Some(entry) = self.entry(run, Right::Audit)? else {
            let report = self.report(run)?;
            let started = Event::Started { run: run.to_owned(), total: report.total, limits: report.limits };
            return Ok(stream::iter([started].into_iter().chain(all_at_once(report))).boxed());
        };
        // Cases that may be hidden come only at the end. The time between them would tell what the
        // program read, and a run that turns out JE must have told nothing.
        let (ledger, uid, held_back) = (self.clone(), entry.admission.uid, self.holds_back(&entry.admission));
        let events = stream::unfold(Some(self.judge.follow(entry, owns)), async |follower| {
            let mut follower = follower?;
            let event = follower.next().await;
            let is_last = matches!(event, Event::Finished(_) | Event::Failed(_));
            Some((event, (!is_last).then_some(follower)))
        });
        let shown = move |event| match event {
            Event::Case(_) if held_back => Vec::new(),
            Event::Finished(report) if held_back => all_at_once(ledger.shown(*report, Some(uid))),
            event => vec![event],
        };
        Ok(events.map(shown).flat_map(stream::iter).boxed())
    }

    /// Gives its events, whose report says whether the cancellation came in time.
    pub fn cancel(&self, run: &str) -> Result<Events, Fault> {
        if let Some(entry) = self.entry(run, Right::Author)? {
            self.judge.cancel(&entry);
        }
        self.follow(run, false)
    }

    /// `None` if there is no such run, or it has finished.
    pub fn pending(&self, run: &str) -> Result<Option<Pending>, Fault> {
        Ok(self.entry(run, Right::Audit)?.map(|entry| self.shown_pending(self.judge.pending_one(&entry))))
    }

    pub fn queue(&self) -> QueueView {
        let visible =
            self.judge.pending().into_iter().filter(|run| run.admission.uid == self.uid || self.may(Right::Audit));
        QueueView { activity: self.judge.activity(), runs: visible.map(|run| self.shown_pending(run)).collect() }
    }

    pub fn recent(&self, query: &Recent) -> Result<Runs, Fault> {
        let (limit, only_of) = (query.limit.unwrap_or(20), Some(self.uid).filter(|_| !self.may(Right::Audit)));
        if !(1..=MOST_RECENT).contains(&limit) {
            return Err(Code::MalformedRequest.fault(format!("the limit must be between 1 and {MOST_RECENT}")));
        }
        let summary = |StoredRun { report, uid, .. }| {
            let cause = report.deciding_execution().map(|execution| execution.cause);
            let Report { run, provenance, problem, source, verdict, passed, total, error, .. } =
                self.shown(report, uid);
            let cause = cause.filter(|_| error.is_none() || self.may(Right::Inspect));
            RunSummary { run, finished: provenance.finished, uid, problem, source, verdict, cause, passed, total }
        };
        Ok(Runs { runs: self.store().read(|tables| tables.recent_runs(only_of, query.verdict, limit, summary))? })
    }

    /// Anyone may have their own run. Another's takes `right`.
    fn entry(&self, run: &str, right: Right) -> Result<Option<Arc<Entry>>, Fault> {
        match self.judge.entry(run) {
            Some(entry) if entry.admission.uid != self.uid && !self.may(right) => Err(self.forbid_anothers(right, run)),
            entry => Ok(entry),
        }
    }

    fn holds_back(&self, admission: &Admission) -> bool {
        !self.may(Right::Inspect) && (admission.uid != self.uid || admission.problem.is_some())
    }

    fn shown_pending(&self, pending: Pending) -> Pending {
        Pending { done: pending.done.filter(|_| !self.holds_back(&pending.admission)), ..pending }
    }
}

fn all_at_once(report: Report) -> Vec<Event> {
    let cases: Vec<_> = report.cases.iter().cloned().map(Event::Case).collect();
    cases.into_iter().chain([Event::Finished(Box::new(report))]).collect()
}
