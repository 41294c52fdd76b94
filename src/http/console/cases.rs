//! A run's cases: the table of their times and memory, and the details of one of them.

use std::fmt::Display;

use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, Window, fact};
use super::{links, source};
use crate::api::{Code, Fault};
use crate::describe;
use crate::escape::escape;
use crate::model::{CaseReport, Difference, Execution, Limits, Report, ShownCase, Verdict};

const CASES_PER_PAGE: usize = 100;
/// How many cases the page of an unfinished run shows.
const LATEST_CASES: usize = 20;
/// How many characters of a lone execution's output are shown.
const MAX_OUTPUT: usize = 64 << 10;
const HEADINGS: [&str; 6] = ["case", "verdict", "CPU time", "wall time", "memory", "cause"];

/// Which of a run's cases its page shows. Both numbers count from 1.
#[derive(Deserialize)]
pub struct CaseChoice {
    case: Option<usize>,
    page: Option<usize>,
    /// List only the cases that are not AC.
    #[serde(default)]
    failed: bool,
}

impl CaseChoice {
    /// Returns the position of the case to show in detail. By default that is the case that decided the verdict.
    pub fn position_in(&self, Report { cases, verdict, binding, .. }: &Report) -> Result<Option<usize>, Fault> {
        match self.case {
            Some(number) if (1..=cases.len()).contains(&number) => Ok(Some(number - 1)),
            Some(number) => Err(Code::NotFound.fault(format!("this run has no case number {number}"))),
            None if *verdict == Verdict::Accepted && binding.oracle.is_some() => Ok(None),
            None => Ok(cases.iter().position(|case| case.verdict() == *verdict)),
        }
    }
}

/// Shows one page of a report's cases. By default that is the page with the `chosen` case.
pub fn paged(report: &Report, choice: &CaseChoice, chosen: Option<usize>) -> Markup {
    let has_failed = |position: &usize| report.cases[*position].verdict() != Verdict::Accepted;
    let failures = (0..report.cases.len()).filter(has_failed).count();
    let listed: Vec<_> = (0..report.cases.len()).filter(|position| !choice.failed || has_failed(position)).collect();
    let with_chosen = listed.iter().position(|&position| Some(position) == chosen).unwrap_or(0) / CASES_PER_PAGE + 1;
    let window = Window::new(listed.len(), CASES_PER_PAGE, choice.page.unwrap_or(with_chosen));
    let link = |failed: bool, page| format!("{}?failed={failed}&page={page}#cases", links::run(&report.run));
    html! {
        @if choice.failed {
            p { a href=(link(false, 1)) { "Show all cases" } }
        } @else if (1..report.cases.len()).contains(&failures) {
            p { a href=(link(true, 1)) { "Show only the " (describe::count(failures, "failed case")) } }
        }
        (parts::table(&HEADINGS, html! {
            @for &position in &listed[window.items.clone()] {
                tr aria-current=[(Some(position) == chosen).then_some("true")] {
                    th scope="row" {
                        a href=(links::case(&report.run, position)) { (escape(report.cases[position].name())) }
                    }
                    (cells(&report.cases[position], &report.limits))
                }
            }
        }))
        (window.links("Cases", |page| link(choice.failed, page)))
    }
}

pub fn latest(cases: &[ShownCase], limits: &Limits) -> Markup {
    let latest = &cases[cases.len().saturating_sub(LATEST_CASES)..];
    let rows = html! { @for case in latest { tr { th scope="row" { (escape(case.name())) } (cells(case, limits)) } } };
    parts::table(&HEADINGS, rows)
}

fn cells(case: &ShownCase, common: &Limits) -> Markup {
    let (usage, cause, limits) = match case {
        ShownCase::Whole(case) => {
            let Execution { cpu_ms, wall_ms, memory_bytes, cause, .. } = case.execution;
            (Some(((cpu_ms, wall_ms), memory_bytes)), cause, case.limits.unwrap_or(*common))
        }
        ShownCase::Withheld { cause, cpu_ms, wall_ms, memory_bytes, .. } => {
            (cpu_ms.zip(*wall_ms).zip(*memory_bytes), *cause, *common)
        }
    };
    html! {
        td {
            (parts::verdict(case.verdict()))
            @if let Some(own) = case.whole().and_then(|case| case.score) { " score " (describe::score(own, None)) }
        }
        @if let Some(((cpu, wall), memory)) = usage {
            (gauge(cpu, limits.cpu, cpu.secs() / limits.cpu.secs()))
            (gauge(wall, limits.wall, wall.secs() / limits.wall.secs()))
            (gauge(memory, limits.memory, memory.0 as f64 / limits.memory.0 as f64))
        } @else {
            td.faint colspan="3" { "hidden" }
        }
        td { (cause) }
    }
}

/// Draws a bar whose full width is the limit.
fn gauge(used: impl Display, limit: impl Display, share: f64) -> Markup {
    let width = format!("{:.1}%", 100.0 * share.clamp(0.02, 1.0));
    let class = match share {
        1.0.. => "error",
        0.5.. => "warning",
        _ => "passed",
    };
    html! {
        td {
            svg class={ "gauge " (class) } aria-hidden="true" { rect width=(width) height="100%" {} }
            (used) span.faint { " / " (limit) }
        }
    }
}

pub fn details(case: &ShownCase) -> Markup {
    html! {
        h2 { "Case " (escape(case.name())) " " (parts::verdict(case.verdict())) }
        @match case {
            ShownCase::Whole(case) => (whole(case)),
            ShownCase::Withheld { cause, .. } => {
                dl { dt { "cause" } dd { (cause) } }
                p.faint { "The rest of this case is hidden. The roles author and review can see it." }
            }
        }
    }
}

fn whole(case: &CaseReport) -> Markup {
    let stdout = case.stdout.as_ref().map(|text| text.chars().take(MAX_OUTPUT).collect::<String>());
    let is_cut = stdout.as_ref().is_some_and(|text| (text.len() as u64) < case.execution.stdout_bytes.0);
    let texts = [
        ("message", &case.message),
        ("message for the judges", &case.judge_message),
        (if is_cut { "the start of stdout" } else { "stdout" }, &stdout),
        ("the end of stderr", &case.stderr),
    ];
    html! {
        dl {
            (fact("the program", &case.execution.explanation))
            (evidence(&case.execution))
            @if let Some(error) = &case.error { (fact("error", error)) }
            @if let Some(checker) = &case.checker { (fact("the checker", &checker.explanation)) }
            @if let Some(tests) = case.tests { dt { "tests" } dd { (tests.passed) " of " (tests.total) " passed" } }
            @if let Some(passes) = case.passes { dt { "passes" } dd { (passes) } }
            @if let Some(run) = &case.reused_from { dt { "reused from" } dd { (parts::run_link(run)) } }
        }
        @if case.details_omitted {
            p.warning { "The other details were left out, because the report had no more room for them." }
        }
        @if let Some(own) = &case.difference { (difference(own)) }
        @for (name, text) in texts {
            @if let Some(text) = text.as_ref().filter(|text| !text.is_empty()) {
                figure { figcaption { (name) } (source::text(text)) }
            }
        }
    }
}

/// The entries of a `dl` for an execution's cause and the evidence for it.
pub fn evidence(execution: &Execution) -> Markup {
    html! {
        dt { "cause" } dd { (execution.cause) }
        (fact("evidence", &describe::evidence(execution).join("; ")))
    }
}

fn difference(Difference { line, expected, found }: &Difference) -> Markup {
    html! {
        h3 { "The first difference, in line " (line) }
        div.columns.files {
            @for (name, class, text) in [("expected", "added", expected), ("found", "removed", found)] {
                figure {
                    figcaption { (name) }
                    @if let Some(text) = text { div class=(class) { (source::text(text)) } }
                    @else { p.faint { "the end of the output" } }
                }
            }
        }
    }
}
