//! `judgectl queue` and `runs`.

use super::layout::{Cell, Table, line};
use super::session::Session;
use super::{Outcome, Status};
use crate::api::{Activity, Pending, QueueView, Recent, Runs};

pub async fn queue(session: &Session) -> Outcome {
    session.present(&session.client.get("/v1/queue", &()).await?, |QueueView { activity, runs }| {
        let Activity { slots, busy_slots, running, waiting } = activity;
        table(runs)
            + &line(&format!("in all, {running} running and {waiting} waiting; {busy_slots} of {slots} slots busy"))
    });
    Ok(Status::Passed)
}

pub async fn recent(session: &Session, query: &Recent) -> Outcome {
    session.present(&session.client.get("/v1/runs", query).await?, |Runs { runs }| {
        let mut table = Table::new("RUN FINISHED UID VERDICT CAUSE PASSED PROBLEM SOURCE");
        for it in runs {
            let [uid, cause, problem] = [or_dash(&it.uid), or_dash(&it.cause), or_dash(&it.problem)].map(Cell::from);
            let [run, finished, passed, source] =
                [&it.run, &it.finished, &format!("{}/{}", it.passed, it.total), &it.source].map(Cell::from);
            table.row([run, finished, uid, Cell::verdict(it.verdict), cause, passed, problem, source], &[]);
        }
        table.or("there are no such runs")
    });
    Ok(Status::Passed)
}

pub fn table(runs: &[Pending]) -> String {
    let mut table = Table::new("RUN ADMITTED UID PRIORITY STATE CASES PROBLEM SOURCE");
    for Pending { admission: it, state, ahead, done } in runs {
        let state = ahead.map_or(state.to_string(), |ahead| format!("{state}, {ahead} ahead"));
        let (uid, priority, cases) =
            (it.uid.to_string(), it.priority.to_string(), format!("{}/{}", or_dash(done), it.total));
        table.row(
            [&it.run, &it.admitted, &uid, &priority, &state, &cases, &or_dash(&it.problem), &it.source].map(Into::into),
            &[],
        );
    }
    table.or("there are no unfinished runs to show")
}

fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".to_owned(), ToString::to_string)
}
