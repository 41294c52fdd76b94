//! Shows each caller as much of a finished run as the caller's roles allow.

use std::sync::Arc;

use super::blobs::Download;
use super::caller::Caller;
use super::cohorts::measured_against;
use super::environments::Environments;
use super::error::{Missing, Result, ServiceError};
use super::standing::ProblemNow;
use crate::model::{Cohort, Principal, Report, Right, RunStanding};
use crate::rules::{Viewer, withhold};
use crate::store::StoredRun;

impl Caller {
    pub fn report(&self, run: &str) -> Result<Report> {
        let StoredRun { mut report, principal } = self.stored_run(run, Right::Audit)?;
        let summary = self.store().read(|tables| tables.summary(run))?.ok_or_else(|| Missing::Run(run.to_owned()))?;
        (report.standing, report.replaced_by) = (self.standing(&summary.cohort)?, summary.replaced_by);
        Ok(self.shown(report, &principal))
    }

    /// Returns `None` for runs that are not of a stored problem.
    pub(super) fn standing(&self, Cohort { language, terms }: &Cohort) -> Result<Option<RunStanding>> {
        let Some(terms) = terms else { return Ok(None) };
        self.store().read(|tables| {
            let mut now = ProblemNow::of(&self.settings, tables, measured_against(tables, terms)?);
            let environments = Environments::resolved(self, language, &now.oracle.judging);
            now.standing_of_runs(language, terms, &environments, self.may(Right::Audit)).map(Some)
        })
    }

    /// Returns whether a run that this request has planned, and that has just been judged, is certain to be valid. This
    /// saves most runs from reading their problem twice. The engine has checked the toolchains at the end of the run.
    pub(super) fn has_seen_no_change(&self) -> bool {
        *self.service.version_changes.borrow() == self.version_changes
            && Arc::ptr_eq(&self.settings, &self.service.settings())
            && self.service.fleet.is_none()
    }

    /// Returns `None` if the caller may see all of a run that `owner` started.
    pub(super) fn viewer(&self, owner: &Principal) -> Option<Viewer> {
        match (*owner == self.principal, self.may(Right::Observe)) {
            _ if self.may(Right::Inspect) => None,
            (true, true) => Some(Viewer::Backend),
            (true, false) => Some(Viewer::Submitter),
            (false, _) => Some(Viewer::Outsider),
        }
    }

    /// Returns the report of a run that `owner` started, reduced to what the caller may see.
    pub(super) fn shown(&self, report: Report, owner: &Principal) -> Report {
        match self.viewer(owner) {
            Some(viewer) => withhold(report, viewer),
            None => report,
        }
    }

    /// Opens the whole output of a lone execution.
    pub fn stdout(&self, run: &str) -> Result<Download> {
        let digest = self.stored_run(run, Right::Inspect)?.report.stdout_digest();
        self.open_blob(digest.ok_or(Missing::Output)?)
    }

    /// Opens the source that a run judged.
    pub fn source(&self, run: &str) -> Result<Download> {
        let candidate = self.stored_run(run, Right::Inspect)?.report.binding.candidate;
        self.open_blob(self.store().read(|tables| tables.candidate(candidate))?.source())
    }

    /// Returns a finished run. Callers may always read their own runs, but need `right` for another caller's.
    pub(super) fn stored_run(&self, id: &str, right: Right) -> Result<StoredRun> {
        let (unfinished, run) =
            self.store().read(|tables| Ok::<_, ServiceError>((tables.is_unfinished(id)?, tables.run(id)?)))?;
        match run {
            Some(run) if run.principal == self.principal || self.may(right) => Ok(run),
            Some(_) => Err(self.forbid_anothers(right, id)),
            None if unfinished => Err(Missing::Report(id.to_owned()).into()),
            None => Err(Missing::Run(id.to_owned()).into()),
        }
    }

    pub(super) fn forbid_anothers(&self, right: Right, run: &str) -> ServiceError {
        self.forbid(right, &format!("{run} is another's run, and so this"), None)
    }
}
