//! Stored snippets, which their callers find again by a ticket. A ticket belongs to its principal alone.

use std::collections::HashSet;

use super::caller::Caller;
use super::error::{Missing, Result, ServiceError};
use super::runs::Queueing;
use super::snippets::Snippet;
use super::state::Service;
use crate::model::{Digest, Principal, Report, Ticket, TicketCount};

/// A ticket, and how far its run has come.
pub struct TicketState {
    pub ticket: Ticket,
    pub has_started: bool,
    /// This is `None` until the run has finished.
    pub report: Option<Report>,
}

impl Caller {
    /// Admits a snippet as a run with the label `protocol`. The run goes on even if nobody waits for it.
    pub fn submit_snippet(
        &self,
        snippet: Snippet,
        protocol: &str,
        details: serde_json::Value,
        awaits_callback: bool,
    ) -> Result<Ticket> {
        let queueing =
            Queueing { labels: [("protocol".to_owned(), protocol.to_owned())].into(), ..Queueing::default() };
        let plan = self.plan_snippet(snippet, &queueing)?;
        let admission = self.admission(&plan, &queueing);
        let (id, run, created) = (uuid::Uuid::new_v4().to_string(), admission.run.clone(), admission.admitted.clone());
        let ticket = Ticket { id, run, principal: self.principal.clone(), created, details };
        self.admit_if(admission, plan, None, |tables| Ok(tables.add_ticket(&ticket, awaits_callback)?)).map(|_| ticket)
    }

    /// Returns `None` unless the caller has a ticket with this id.
    pub fn ticket(&self, id: &str) -> Result<Option<TicketState>> {
        self.store().read(|tables| tables.ticket(&self.principal, id))?.map(|ticket| self.state_of(ticket)).transpose()
    }

    /// Returns some of the caller's tickets, newest first, and how many the caller has in all.
    pub fn tickets(&self, skipped: i64, count: u32) -> Result<(Vec<Ticket>, u32)> {
        self.check_owns_tickets()?;
        Ok(self.store().read(|tables| tables.tickets(&self.principal, skipped, count))?)
    }

    pub fn ticket_counts(&self, detail: &str) -> Result<Vec<TicketCount>> {
        Ok(self.store().read(|tables| tables.ticket_counts(&self.principal, detail))?)
    }

    /// Reads a blob that came with the ticket's snippet, or that is its output.
    pub fn ticket_content(&self, _: &TicketState, digest: Digest) -> Result<Vec<u8>> {
        Ok(self.store().blobs.read(digest)?)
    }

    /// Removes a finished run and its ticket. Its blobs go with the next collection of unused blobs.
    pub fn delete_ticket(&self, state: &TicketState) -> Result<()> {
        self.check_owns_tickets()?;
        let report = state.report.as_ref().ok_or_else(|| Missing::Report(state.ticket.run.clone()))?;
        Ok(self.store().write(|tables| tables.erase_run(&report.run, &mut HashSet::new()))?)
    }

    /// All anonymous callers are one principal, so none of them may list or delete that principal's tickets.
    pub fn check_owns_tickets(&self) -> Result<()> {
        if self.principal == Principal::Anonymous { Err(ServiceError::NeedsToken) } else { Ok(()) }
    }

    fn state_of(&self, ticket: Ticket) -> Result<TicketState> {
        let scheduler = &self.service.scheduler;
        let has_started = scheduler.find(&ticket.run).is_some_and(|run| run.has_started());
        let report = self.store().read(|tables| tables.run(&ticket.run))?.map(|run| run.report);
        Ok(TicketState { ticket, has_started, report })
    }
}

impl Service {
    /// Returns the oldest tickets whose runs have finished, and whose clients are still to be told.
    pub fn due_callbacks(&self, count: u32) -> Result<Vec<Ticket>> {
        Ok(self.store.read(|tables| tables.due_callbacks(count))?)
    }

    pub fn finish_callback(&self, ticket: &Ticket) -> Result<()> {
        Ok(self.store.write(|tables| tables.finish_callback(&ticket.id))?)
    }
}
