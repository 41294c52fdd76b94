//! The tickets of runs that came through Judge0's protocol.

use rusqlite::params;
use serde_json::to_string as json;

use super::{Error, Tables};
use crate::model::{Principal, Ticket, TicketCount};

impl Tables<'_> {
    pub fn add_ticket(&self, ticket: &Ticket, awaits_callback: bool) -> Result<(), Error> {
        let values = params![ticket.id, ticket.run, ticket.principal.id(), awaits_callback, json(ticket)?];
        self.execute("INSERT INTO tickets VALUES (NULL, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn ticket(&self, principal: &Principal, id: &str) -> Result<Option<Ticket>, Error> {
        Ok(self.records("SELECT record FROM tickets WHERE id = ? AND principal = ?", [id, &principal.id()])?.pop())
    }

    /// Returns some of the principal's tickets, newest first, and how many it has in all.
    pub fn tickets(&self, principal: &Principal, skipped: i64, count: u32) -> Result<(Vec<Ticket>, u32), Error> {
        let sql = "SELECT record FROM tickets WHERE principal = ? ORDER BY number DESC LIMIT ? OFFSET ?";
        let page = self.records(sql, params![principal.id(), count, skipped])?;
        let total =
            self.rows("SELECT count(*) FROM tickets WHERE principal = ?", [principal.id()], |row| Ok(row.get(0)?))?;
        Ok((page, total[0]))
    }

    /// Counts the principal's tickets by day, by how their runs have ended, and by the key `detail` of their details.
    pub fn ticket_counts(&self, principal: &Principal, detail: &str) -> Result<Vec<TicketCount>, Error> {
        // A report can be large, so it is read only for the number of a signal.
        let sql = "SELECT json_object('day', day, 'detail', detail, 'ending', json(ending), 'count', count(*)) FROM (
                SELECT substr(tickets.record ->> 'created', 1, 10) AS day, tickets.record -> 'details' ->> ? AS detail,
                    iif(verdict IS NULL, NULL, json_object('verdict', verdict, 'cause', summary.record ->> 'cause', 'signal', iif(
                        summary.record ->> 'cause' = 'signaled', (SELECT report ->> '$.cases[0].signal' FROM runs WHERE runs.id = run), NULL
                    ))) AS ending
                FROM tickets LEFT JOIN run_summaries AS summary USING (run) WHERE tickets.principal = ?
            ) GROUP BY day, detail, ending";
        self.records(sql, [detail, &principal.id()])
    }

    /// Returns the oldest tickets whose runs have finished, and whose clients are still to be told.
    pub fn due_callbacks(&self, count: u32) -> Result<Vec<Ticket>, Error> {
        let sql = "SELECT record FROM tickets WHERE awaits_callback AND EXISTS (SELECT 1 FROM runs WHERE runs.id = tickets.run)
                   ORDER BY number LIMIT ?";
        self.records(sql, [count])
    }

    pub fn finish_callback(&self, ticket: &str) -> Result<(), Error> {
        self.execute("UPDATE tickets SET awaits_callback = false WHERE id = ?", [ticket]).map(drop)
    }
}
