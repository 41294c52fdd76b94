//! Mutation testing: judges variants of a correct solution, each with a small fault. A variant that passes suggests
//! that a case is missing.

mod edits;
mod lexer;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use similar::TextDiff;

use self::edits::Variant;
use self::lexer::Syntax;
use super::report::{CaseResult, LintFinding, Mutation, Survivor};
use super::verifier::Verifier;
use crate::api::{Code, Fault};
use crate::import::{Example, Lint};
use crate::model::{Problem, Program, Report, Verdict, WrittenTime, extension, same_score};

/// How many variants are judged at once. This is small, so that few runs are still in the queue when the time is up.
const AT_ONCE: usize = 4;
/// The size of the source is limited because each variant is a full copy of it.
const MAX_SOURCE_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct MutationBudget {
    /// Judge at most this many variants of each problem
    #[arg(long, value_name = "N", default_value_t = 50, requires = "mutate", help_heading = "Mutation")]
    mutants: u32,
    /// Start no more variants of a problem after this long
    #[arg(long, value_name = "TIME", default_value = "2min", requires = "mutate", help_heading = "Mutation")]
    mutate_for: WrittenTime,
    /// The solution to mutate, such as accepted/a.cpp [default: a fast accepted solution]
    #[arg(long, value_name = "PATH", requires = "mutate", help_heading = "Mutation")]
    mutate_solution: Option<String>,
}

impl Verifier<'_> {
    /// Chooses a solution and judges its variants. The inner error says why no solution is suitable.
    pub(super) async fn mutate(
        &self,
        problem: &Problem,
        judged: Vec<(&Example, &Report)>,
        budget: &MutationBudget,
    ) -> Result<Result<Mutation, LintFinding>, Fault> {
        let suitable = judged.into_iter().filter_map(|(example, report)| {
            let is_wanted = budget
                .mutate_solution
                .as_ref()
                .is_none_or(|path| path.trim_start_matches("submissions/") == example.path);
            let is_right = report.verdict == Verdict::Accepted
                && report.passed == report.total
                && !example.label.iter().any(|it| it.wants_a_failure());
            let syntax = Syntax::of(&report.language).filter(|_| is_wanted && is_right)?;
            let is_source = |name: &&String| !matches!(extension(name), None | Some("h" | "hpp" | "txt" | "md"));
            let name = example.program.entry.as_ref().or_else(|| example.program.files.keys().find(is_source))?;
            let source = String::from_utf8(self.package.contents.read(example.program.files[name]).ok()?).ok()?;
            let is_slow = CaseResult::all_of(report).iter().any(|cell| cell.share() > 0.25);
            (source.len() <= MAX_SOURCE_BYTES).then_some((
                (is_slow, example.program.files.len(), syntax),
                example,
                report,
                name,
                source,
            ))
        });
        let Some(((.., syntax), example, original, name, source)) = suitable.min_by_key(|it| it.0) else {
            let which =
                budget.mutate_solution.as_ref().map_or("there is no".to_owned(), |path| format!("{path} is no"));
            let finding = if budget.mutate_solution.is_some() { LintFinding::error } else { LintFinding::warning };
            return Ok(Err(finding(
                Lint::Solutions,
                format!("nothing was mutated: {which} accepted solution in C, C++, Java or Python"),
            )));
        };

        let (variants, started) = (edits::variants(&source, syntax), Instant::now());
        let judge = async |(number, variant): (usize, &Variant)| {
            (self.progress)(&format!("{}, variant {}", example.path, number + 1));
            let (mut contents, changed) =
                (self.package.contents.only(example.program.files.values().copied()), variant.apply(&source));
            let mut program = Program { language: Some(original.language.clone()), ..example.program.clone() };
            program.files.insert(
                name.clone(),
                contents.add(name, changed.as_bytes()).map_err(|error| Code::BadInput.fault(error))?,
            );
            let example = Example { preferred: None, program, ..example.clone() };
            let report = self.judge_variant(problem, &example, &example.program, &contents, true).await?;
            let diff =
                TextDiff::from_lines(&source, &changed).unified_diff().context_radius(1).header(name, name).to_string();
            Ok::<_, Fault>((
                report.ok(),
                variant.kind,
                source[..variant.start()].matches('\n').count() + 1,
                diff,
                (example, contents),
            ))
        };
        let has_time = |_: &_| std::future::ready(started.elapsed() < Duration::from(budget.mutate_for.0));
        let within_budget =
            stream::iter(variants.iter().take(budget.mutants as usize).enumerate()).take_while(has_time);
        let judged: Vec<_> = within_budget.map(judge).buffered(AT_ONCE).try_collect().await?;

        let mut mutation = Mutation {
            solution: example.path.clone(),
            possible: variants.len(),
            judged: judged.len(),
            caught: 0,
            not_compiled: 0,
            judge_errors: 0,
            survivors: Vec::new(),
            budget: format!("{} variants or {}", budget.mutants, budget.mutate_for),
        };
        let scores_less = |report: &Report| {
            report.score.zip(original.score).is_some_and(|(own, full)| own < full && !same_score(own, full))
        };
        for (report, kind, line, diff, mutant) in judged {
            match report {
                Some(report) if report.verdict == Verdict::CompileError => mutation.not_compiled += 1,
                Some(report) if report.verdict == Verdict::Accepted && !scores_less(&report) => {
                    mutation.survivors.push(Survivor { kind, line, diff, run: report.run, mutant });
                }
                Some(report) if report.verdict != Verdict::JudgeError => mutation.caught += 1,
                _ => mutation.judge_errors += 1,
            }
        }
        mutation.survivors.sort_by_key(|survivor| survivor.line);
        Ok(Ok(mutation))
    }
}
