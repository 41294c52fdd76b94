//! `judgectl queue`.

use super::flags::PageFlags;
use super::layout::{Table, line, more, or_dash};
use super::session::Session;
use super::status::{CommandResult, Status};
use crate::api::{Activity, Pending, QueueView};

pub async fn queue(session: &Session, page: &PageFlags) -> CommandResult {
    session.present(&session.client.list("/v1/queue", &page.paging()).await?, |QueueView { activity, runs, next }| {
        let Activity { slots, busy_slots, running, waiting } = activity;
        table(runs)
            + &more(next)
            + &line(&format!("in all, {running} running and {waiting} waiting; {busy_slots} of {slots} slots busy"))
    });
    Ok(Status::Passed)
}

pub fn table(runs: &[Pending]) -> String {
    let mut table = Table::new("RUN ADMITTED CALLER PRIORITY STATE CASES PROBLEM SOURCE");
    for Pending { admission: it, state, ahead, done } in runs {
        let state = ahead.map_or(state.to_string(), |ahead| format!("{state}, {ahead} ahead"));
        let share = it.share.as_ref().map(|share| format!(" ({share})")).unwrap_or_default();
        let (caller, priority, cases) =
            (it.principal.id() + &share, it.priority.to_string(), format!("{}/{}", or_dash(done), it.total));
        table.row(
            [&it.run, &it.admitted, &caller, &priority, &state, &cases, &or_dash(&it.problem), &it.source]
                .map(Into::into),
            &[],
        );
    }
    table.or("there are no unfinished runs to show")
}
