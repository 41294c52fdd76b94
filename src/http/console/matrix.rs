//! The verdict of each of a version's example solutions on each case.

use maud::{Markup, html};

use super::version_view::VersionView;
use super::{links, parts};
use crate::describe::{self, count};
use crate::escape::escape;
use crate::html::{case_heading, verdict_cell};
use crate::model::Verdict;
use crate::service::ExampleRun;

/// `examples` is the number of the version's example solutions, and `unfinished` the number of those being judged.
pub fn matrix(view: &VersionView<'_>, examples: usize, unfinished: usize) -> Markup {
    let runs = view.visitor.example_runs(view.detail, view.cases.items.clone());
    let lacks_verdict = |run: &ExampleRun| {
        run.report.as_ref().is_ok_and(|report| report.as_ref().is_none_or(|it| it.verdict == Verdict::JudgeError))
    };
    let (missing, cases) = (runs.iter().filter(|run| lacks_verdict(run)).count(), view.cases.items.clone());
    html! {
        @if runs.is_empty() { p.faint { "There is none to judge." } } @else {
            div.scroll {
                table.matrix {
                    thead { tr {
                        th scope="col" { "solution" } th scope="col" { "verdict" }
                        @for case in &view.detail.holds.cases[cases] { (case_heading(&case.name)) }
                    } }
                    tbody { @for run in &runs { tr { th scope="row" { (escape(&run.path)) } (cells(view, run)) } } }
                }
            }
            (view.case_links("#examples"))
        }
        @if examples > runs.len() {
            p.warning { "Only the first " (runs.len()) " of " (examples) " solutions are shown." }
        }
        @if unfinished > 0 { p role="status" { progress {} " Judging " (count(unfinished, "solution")) "…" } }
        @else if missing > 0 && view.is_open() {
            (parts::button(&view.link("examples"), &format!("Judge {}", count(missing, "solution"))))
        }
    }
}

fn cells(view: &VersionView<'_>, run: &ExampleRun) -> Markup {
    let (positions, width) = (view.cases.items.clone(), view.cases.items.len() + 1);
    html! {
        @match &run.report {
            Err(error) => td.prose.warning colspan=(width) { (escape(&error.to_string())) },
            Ok(None) => td.faint colspan=(width) { "not judged yet" },
            Ok(Some(report)) => {
                td {
                    a.plain href=(links::run(&report.run)) { (parts::verdict(report.verdict)) }
                    @if is_unexpected(&run.path, report.verdict) { " " span.unexpected { "unexpected" } }
                    @if let Some(own) = report.score { " " (describe::score(own, report.max_score)) }
                }
                @for (position, case) in positions.zip(&report.cases) {
                    @let (name, cpu)
                    = (&view.detail.holds.cases[position].name, case.whole().map(|it| it.execution.cpu_ms));
                    (verdict_cell(name, case.verdict(), cpu, Some(&links::case(&report.run, position))))
                }
            }
        }
    }
}

/// Only the plainest labels are checked here. `judgectl verify` checks them all.
fn is_unexpected(path: &str, verdict: Verdict) -> bool {
    match path.split('/').next() {
        _ if verdict == Verdict::JudgeError => false,
        Some("accepted") => verdict != Verdict::Accepted,
        Some("wrong_answer" | "time_limit_exceeded" | "run_time_error" | "rejected") => verdict == Verdict::Accepted,
        _ => false,
    }
}
