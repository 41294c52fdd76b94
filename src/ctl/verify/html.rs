//! Renders the results of `verify` as one web page, with no scripts and no external resources.

use maud::{Markup, PreEscaped, html};

use super::text;
use crate::describe;
use crate::escape::{escape, escape_lines};
use crate::html;
use crate::verify::{JudgedExample, Verification, Verified};

/// The height of one row of the plot. This and `WIDTH` are in pixels.
const ROW: usize = 20;
const WIDTH: f64 = 560.0;
const MAX_LABEL_CHARS: usize = 48;
/// The range of the plot's logarithmic axis, as powers of ten. The axis shows CPU time as a fraction of the limit.
const AXIS: (f64, f64) = (-3.0, 0.3);

pub fn page(verification: &Verification) -> Result<String, String> {
    let problems = &verification.problems;
    let head = html! {
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        style { (PreEscaped(html::STYLE)) }
    };
    let body = html! {
        h1 { "judgectl verify" }
        p { (text::summary(verification)) }
        @if problems.len() > 1 {
            ul {
                @for (index, problem) in problems.iter().enumerate() {
                    li { a href={ "#p" (index) } { (escape(&problem.path)) } " " span class=(problem.outcome) { (text::facts(problem)) } }
                }
            }
        }
        @for (index, problem) in problems.iter().enumerate() {
            section id={ "p" (index) } { (section(problem)) }
        }
    };
    Ok(html::document("judgectl verify", head, body).into_string())
}

fn section(problem: &Verified) -> Markup {
    let judged: Vec<_> = problem.submissions.iter().filter(|submission| !submission.cases.is_empty()).collect();
    html! {
        h2 { (escape(&problem.path)) }
        p class=(problem.outcome) { (text::facts(problem)) }
        @if let Some(error) = &problem.error { pre { (escape_lines(error)) } }
        @if let Some(inferred) = &problem.inferred { p { "The time limit is inferred as " (escape(&inferred.to_string())) } }
        ul {
            @for finding in &problem.findings {
                li { span class=(finding.severity) { (finding.severity) ": " } (escape_lines(&finding.detail)) }
            }
            @for submission in &problem.submissions {
                @for reason in &submission.reasons {
                    li { span class=(submission.outcome) { (submission.outcome) ": " } (escape(&submission.path)) ": " (escape_lines(reason)) }
                }
            }
        }
        @if !problem.submissions.is_empty() {
            h3 { "Solutions and cases" }
            (matrix(problem))
        }
        @if !judged.is_empty() {
            h3 { "CPU time of each case, against its limit" }
            (plot(problem, &judged))
            h3 { "Survivors" }
            (survivors(problem))
        }
        @if let Some(oracle) = problem.oracle {
            h3 { "Digests" }
            p { "oracle " code { (oracle) } }
            div.scroll {
                table {
                    thead { tr { th { "solution" } th { "candidate and environment" } th { "run" } } }
                    tbody {
                        @for submission in &problem.submissions {
                            @if let Some((binding, run)) = submission.binding.zip(submission.run.as_ref()) {
                                tr {
                                    th scope="row" { (escape(&submission.path)) }
                                    td { code { (binding.candidate) br; (binding.environment) } }
                                    td { code { (escape(run)) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn matrix(problem: &Verified) -> Markup {
    let is_scored = problem.submissions.iter().any(|submission| submission.score.is_some());
    html! {
        div.scroll {
            table.matrix {
                thead {
                    tr {
                        th { "solution" } th { "outcome" } th { "verdict" }
                        @if is_scored { th { "score" } }
                        @for name in &problem.cases { (html::case_heading(name)) }
                    }
                }
                tbody {
                    @for submission in &problem.submissions {
                        tr {
                            th scope="row" { (escape(&submission.path)) }
                            td class=(submission.outcome) { (submission.outcome) }
                            td class=[submission.verdict] { @if let Some(verdict) = submission.verdict { (verdict) } }
                            @if is_scored { td { @if let Some(score) = submission.score { (describe::score(score, None)) } } }
                            @for (cell, name) in submission.cases.iter().zip(&problem.cases) {
                                (html::verdict_cell(name, cell.verdict, Some(cell.cpu_ms), None))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn plot(problem: &Verified, judged: &[&JudgedExample]) -> Markup {
    let labels: Vec<_> =
        judged.iter().map(|submission| format!("{:.MAX_LABEL_CHARS$}", escape(&submission.path))).collect();
    let left = labels.iter().map(|label| console::measure_text_width(label)).max().unwrap_or(0) as f64 * 7.0 + 16.0;
    let x = |share: f64| {
        format!("{:.1}", left + WIDTH * (share.log10().clamp(AXIS.0, AXIS.1) - AXIS.0) / (AXIS.1 - AXIS.0))
    };
    let height = judged.len() * ROW;
    html! {
        div.scroll {
            svg role="img" aria-label="CPU times against the limit" width=(left + WIDTH + 10.0) height=(height + ROW + 4) {
                @for (share, label) in [(0.001, "0.1%"), (0.01, "1%"), (0.1, "10%"), (0.5, "50%"), (1.0, "limit")] {
                    line.limit[label == "limit"] x1=(x(share)) x2=(x(share)) y1="0" y2=(height) {}
                    text x=(x(share)) y=(height + ROW - 4) text-anchor="middle" { (label) }
                }
                @for (row, (submission, label)) in judged.iter().zip(&labels).enumerate() {
                    text x="0" y=(row * ROW + ROW - 6) { (label) }
                    @for (cell, name) in submission.cases.iter().zip(&problem.cases) {
                        circle class=(cell.verdict) cx=(x(cell.share())) cy=(row * ROW + ROW / 2) r="4" {
                            title { (escape(name)) ": " (cell.verdict) ", " (cell.cpu_ms) " of " (cell.cpu_limit_ms) }
                        }
                    }
                }
            }
        }
    }
}

fn survivors(problem: &Verified) -> Markup {
    html! {
        ul {
            @for path in &problem.survivors { li.error { (escape(path)) " is wrong, yet no case catches it" } }
            @if problem.survivors.is_empty() { li { "No solution that is labelled wrong passes." } }
            @for submission in problem.submissions.iter().filter(|submission| problem.caught_by_one.contains(&submission.path)) {
                li { (escape(&submission.path)) " is caught by one case only: " (escape(&text::caught_by(submission))) }
            }
            @if let Some(mutation) = &problem.mutation { li { (escape(&text::mutants(mutation))) } }
        }
        @for survivor in problem.mutation.iter().flat_map(|mutation| &mutation.survivors) {
            p { "A changed " (survivor.kind) " in line " (survivor.line) " survives:" }
            (html::diff(survivor.diff.lines().skip(2)))
        }
    }
}
