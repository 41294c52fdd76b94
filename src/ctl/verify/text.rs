//! Renders the results of `verify` for a terminal.

use crate::ctl::layout::{Cell, Table, indent, line, list};
use crate::ctl::terminal::Stream;
use crate::describe::{self, count};
use crate::escape::escape;
use crate::verify::{JudgedExample, Mutation, ProblemOutcome, Severity, SolutionOutcome, Verification, Verified};

/// The most cases that are listed by name as catching one solution.
const MAX_NAMED: usize = 3;

pub fn problem(problem: &Verified) -> String {
    let style = Stream::Out.style();
    let mut text = format!("{}  {}\n", style.clone().bold().apply_to(escape(&problem.path)), escape(&facts(problem)));
    if let Some(error) = &problem.error {
        return format!("{text}{}\n", indent(error, "    "));
    }
    text += &list(&Vec::from_iter(
        problem.inferred.iter().map(|inferred| format!("the time limit is inferred as {inferred}")),
    ));
    let mut table = Table::new("SOLUTION LANGUAGE VERDICT SCORE SLOWEST OUTCOME CAUGHT-BY");
    for submission @ JudgedExample { path, verdict, score, outcome, reasons, .. } in &problem.submissions {
        let coloured = match outcome {
            SolutionOutcome::Expected => style.clone(),
            SolutionOutcome::Unexpected => style.clone().red().bold(),
            SolutionOutcome::Skipped => style.clone().yellow(),
        };
        let cells = [
            path.into(),
            submission.language.as_deref().unwrap_or_default().into(),
            verdict.map_or("".into(), Cell::verdict),
            score.map(|own| describe::score(own, None)).unwrap_or_default().into(),
            submission.slowest().map(|cell| cell.cpu_ms.to_string()).unwrap_or_default().into(),
            Cell::styled(coloured.apply_to(outcome)),
            caught_by(submission).into(),
        ];
        table.row(cells, reasons);
    }
    text += &table.or("it has no example solutions");
    for finding in &problem.findings {
        let coloured = if finding.severity == Severity::Error { style.clone().red() } else { style.clone().yellow() };
        text += &format!("{}: {}", coloured.apply_to(finding.severity), indent(&finding.detail, ""));
    }
    for (paths, what) in
        [(&problem.survivors, "wrong, yet caught by no case"), (&problem.caught_by_one, "caught by one case only")]
    {
        text.extend((!paths.is_empty()).then(|| line(&format!("{what}: {}", paths.join(", ")))));
    }
    if let Some(mutation) = &problem.mutation {
        text += &line(&mutants(mutation));
        for survivor in &mutation.survivors {
            text += &(line(&format!("  a changed {} in line {} survives:", survivor.kind, survivor.line))
                + &indent(&survivor.diff, "    | "));
        }
    }
    text + "\n"
}

pub fn facts(problem: &Verified) -> String {
    let facts = [
        Some(problem.outcome.to_string().replace('_', " ")),
        problem.format.map(|format| format.to_string()),
        problem.format.map(|_| count(problem.cases.len(), "case")),
        problem.limits.map(|limits| format!("cpu {}, memory {}", limits.cpu, limits.memory)),
        problem.max_score.map(|full| format!("full score {}", describe::score(full, None))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn caught_by(submission: &JudgedExample) -> String {
    let names = &submission.caught_by;
    let more = names.len().checked_sub(MAX_NAMED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    names[..names.len().min(MAX_NAMED)].join(", ") + &more.unwrap_or_default()
}

pub fn mutants(mutation: &Mutation) -> String {
    let Mutation { solution, possible, judged, caught, not_compiled, judge_errors, survivors, budget } = mutation;
    let undecided = if *judge_errors > 0 { format!(", {judge_errors} JE") } else { String::new() };
    format!(
        "{judged} of {possible} variants of {solution} were judged, within a budget of {budget}: \
         {caught} caught, {} survived, {not_compiled} did not compile{undecided}",
        survivors.len()
    )
}

pub fn summary(Verification { problems }: &Verification) -> String {
    let standings =
        [ProblemOutcome::Passed, ProblemOutcome::Failed, ProblemOutcome::Refused, ProblemOutcome::JudgeFailed];
    let standings = standings
        .map(|it| (problems.iter().filter(|problem| problem.outcome == it).count(), it.to_string().replace('_', " ")));
    let outcomes = [SolutionOutcome::Expected, SolutionOutcome::Unexpected, SolutionOutcome::Skipped];
    let outcomes = outcomes.map(|it| (problems.iter().map(|problem| problem.count(it)).sum(), it.to_string()));
    let tally = |counts: &[(usize, String)], noun| {
        let parts: Vec<_> =
            counts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}")).collect();
        let all = count(counts.iter().map(|(number, _)| number).sum(), noun);
        if parts.is_empty() { all } else { format!("{all}: {}", parts.join(", ")) }
    };
    format!("{}. {}", tally(&standings, "problem"), tally(&outcomes, "solution"))
}
