//! Checks whether an example solution's run matches its label.

use crate::import::Expectation;
use crate::model::{CaseReport, Report, ShownCase, Verdict, points, same_score};

/// Returns the ways in which the report differs from what the label expects. The list is empty if they match.
pub fn objections(label: &[Expectation], report: &Report) -> Vec<String> {
    if matches!(report.verdict, Verdict::CompileError | Verdict::JudgeError) {
        let is_allowed = |own: &Expectation| own.overall.contains(&report.verdict);
        if label.iter().any(is_allowed) {
            return Vec::new();
        }
        let said = report.compile.iter().flat_map(|compile| compile.message.lines());
        let said = said.min_by_key(|line| !line.to_lowercase().contains("error")).unwrap_or_default();
        return vec![report.error.clone().unwrap_or_else(|| format!("it does not compile: {:.300}", said.trim()))];
    }
    let mut objections: Vec<_> = label.iter().flat_map(|own| objections_for(own, report)).collect();
    objections.dedup();
    let has_a_full_score = report.score.is_none() || report.max_score.is_some();
    if objections.is_empty()
        && report.passed_in_full()
        && has_a_full_score
        && label.iter().any(|own| own.scope.is_none() && own.wants_a_failure())
    {
        objections.push("it passes in full, since the cases that it fails do not count".to_owned());
    }
    if let Some((score, full)) =
        report.score.zip(report.max_score).filter(|&(score, full)| score > full && !same_score(score, full))
    {
        objections.push(format!("it scores {}, which is more than the full score of {}", points(score), points(full)));
    }
    objections
}

fn objections_for(expected: &Expectation, report: &Report) -> Vec<String> {
    let Expectation { scope, permitted, required, overall, score, is_partial, message, .. } = expected;
    let cases: Vec<_> =
        report.cases.iter().filter_map(ShownCase::whole).filter(|case| expected.covers(&case.name)).collect();
    let among = scope.as_ref().map(|scope| format!(" in {}", scope.glob())).unwrap_or_default();
    let any_of = |verdicts: &[Verdict]| verdicts.iter().map(Verdict::to_string).collect::<Vec<_>>().join(" or ");
    let mut objections = Vec::new();

    let permits_all = permitted.is_empty() || (expected.is_lenient && required.contains(&report.verdict));
    if let Some(case) = cases.iter().find(|case| !permits_all && !permitted.contains(&case.verdict)) {
        objections.push(format!(
            "{} on {}, where only {} is permitted: {}",
            case.verdict,
            case.name,
            any_of(permitted),
            why(case)
        ));
    }
    if !required.is_empty() && !cases.iter().any(|case| required.contains(&case.verdict)) {
        objections.push(format!("no case{among} is {}", any_of(required)));
    }
    if !overall.is_empty() && !overall.contains(&report.verdict) {
        let failed = cases.iter().find(|case| case.verdict == report.verdict && case.verdict != Verdict::Accepted);
        let how = failed.map(|case| format!(", on {}: {}", case.name, why(case))).unwrap_or_default();
        objections.push(format!("it is {}, not {}{how}", report.verdict, any_of(overall)));
    }
    if *is_partial && report.passed_in_full() && report.max_score.is_some() == report.score.is_some() {
        objections.push("it passes in full".to_owned());
    } else if *is_partial && report.verdict != Verdict::Accepted && report.score.is_none_or(|score| score <= 0.0) {
        objections.push(format!("it is {}, and scores nothing", report.verdict));
    }
    if let Some((least, most)) = *score {
        let groups =
            report.groups.iter().filter(|group| scope.as_ref().is_some_and(|scope| scope.is_match(&group.name)));
        let scores: Vec<_> =
            if scope.is_some() { groups.map(|group| group.score).collect() } else { vec![report.score] };
        let fits = |score: f64| (least..=most).contains(&score) || same_score(score, least) || same_score(score, most);
        if let Some(score) =
            scores.iter().chain(scores.is_empty().then_some(&None)).find(|score| !score.is_some_and(fits))
        {
            let wanted = if most - least < 0.011 {
                points(least.midpoint(most))
            } else {
                format!("{} to {}", points(least), points(most))
            };
            objections.push(format!("it scores {}{among}, not {wanted}", score.map_or("nothing".to_owned(), points)));
        }
    }
    if let Some(message) = message
        .as_ref()
        .filter(|it| !cases.iter().filter_map(|case| case.judge_message.as_ref()).any(|said| said.contains(*it)))
    {
        objections.push(format!("the checker never says {message:?}{among}"));
    }
    objections
}

/// Explains a case's verdict in one line.
pub fn why(case: &CaseReport) -> String {
    let last_line = |text: &Option<String>| Some(text.as_ref()?.trim().lines().last()?.trim().to_owned());
    let said = match (case.verdict, &case.difference) {
        (_, Some(difference)) => {
            let [expected, found] = [&difference.expected, &difference.found]
                .map(|it| it.as_ref().map_or("the end".to_owned(), |it| format!("{it:?}")));
            format!("line {}: expected {expected}, found {found}", difference.line)
        }
        (Verdict::WrongAnswer, _) => {
            last_line(&case.judge_message).or(last_line(&case.message)).unwrap_or("the checker rejects it".to_owned())
        }
        (Verdict::JudgeError, _) if let Some(error) = &case.error => {
            error.clone() + &last_line(&case.judge_message).map(|it| format!(": {it}")).unwrap_or_default()
        }
        _ => {
            case.execution.explanation.clone()
                + &last_line(&case.stderr).map(|it| format!(": {it}")).unwrap_or_default()
        }
    };
    format!("{said:.300}")
}
