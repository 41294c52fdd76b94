//! `judgectl stress`.

use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::build::folder_of;
use super::flags::{GlobalFlags, LimitFlags};
use super::layout::{indent, line};
use super::requests::{add_file, bad_input};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::notice;
use crate::api::{Fault, MAX_SOURCE};
use crate::describe::count;
use crate::escape::escape;
use crate::generate::{SearchBudget, StressReport, StressSearch, Suspect};
use crate::import::{self, Contents, Example, Expectation, Found, Options, Package};
use crate::model::{Priority, Problem, Program, Verdict};
use crate::verify::{MutationBudget, Verifier};

#[derive(clap::Args)]
pub struct Stress {
    /// The folder of a problem
    path: PathBuf,
    /// The solutions to compare with the reference [default: the problem's own that pass all of its cases]
    solutions: Vec<PathBuf>,
    /// A generator and its arguments, such as 'gen.py 10 {seed}'. This can be repeated [default: the problem's own]
    #[arg(long = "generator", value_name = "COMMAND")]
    generators: Vec<String>,
    /// The solution that makes the answers [default: the problem's reference, or its first accepted solution]
    #[arg(long, value_name = "PATH")]
    reference: Option<PathBuf>,
    /// Validate and check the inputs as this case is, and save them beside it [default: the last hidden case]
    #[arg(long, value_name = "CASE")]
    like: Option<String>,
    /// Save each input that is found as a case, with the reference's answer
    #[arg(long)]
    save: bool,
    #[command(flatten)]
    budget: SearchBudget,
    /// Also compare the mutants that survive `verify --mutate`
    #[arg(long, help_heading = "Mutation")]
    mutate: bool,
    #[command(flatten)]
    mutation: MutationBudget,
    #[command(flatten)]
    import: Options,
    #[command(flatten)]
    limits: LimitFlags,
}

pub async fn perform(global: &GlobalFlags, stress: &Stress) -> CommandResult {
    let found = <[Found; 1]>::try_from(import::discover(&stress.path, &stress.import).map_err(bad_input)?);
    let [found] = found
        .map_err(|bank| bad_input(format!("{} holds {} problems: name one", stress.path.display(), bank.len())))?;
    let folder = folder_of(found)?;
    let (mut package, mut plan) = (folder.read().map_err(bad_input)?, folder.plan().map_err(bad_input)?);
    package.release_wall_limit(stress.limits.stated());
    if package.problem.judging.output_only || package.problem.judging.function.is_some() {
        return Err(bad_input(
            "stress needs solutions that read an input, so not an output-only or function problem".into(),
        ));
    }
    let stated = stress.generators.iter().map(|command| folder.generator(command, &mut plan.contents));
    let stated = stated.collect::<Result<Vec<_>, _>>().map_err(bad_input)?;
    if let Some(call) = stated.iter().find(|call| !call.takes_a_seed()) {
        return Err(bad_input(format!("`{}` needs {{seed}} among its arguments", call.command())));
    }
    let generators = if stated.is_empty() { &plan.seeded } else { &stated };
    if generators.is_empty() {
        return Err(bad_input(format!("{} has no generator that takes a seed: pass --generator", package.path)));
    }
    let is_right = |example: &&Example| example.label.iter().any(Expectation::must_pass);
    let reference = match &stress.reference {
        Some(path) => Some(program(path, &package, &mut plan.contents)?),
        None => plan.reference.clone().or_else(|| package.examples.iter().find(is_right).map(|it| it.program.clone())),
    };
    let reference =
        &reference.ok_or_else(|| bad_input(format!("{} has no accepted solution: pass --reference", package.path)))?;

    let (session, bar) = (Session::open(global)?, ProgressBar::new_spinner());
    let progress = |step: &str| bar.set_message(escape(step));
    let verifier = &Verifier {
        client: &session.client,
        package: &package,
        limits: stress.limits.stated(),
        priority: Priority::Bulk,
        progress: &progress,
    };
    let (problem, suspects) = &suspects(&session, verifier, stress, reference).await?;
    let cases = &problem.cases;
    let model = match &stress.like {
        Some(name) => cases.iter().find(|case| case.name == *name),
        None => cases.iter().rfind(|case| !case.sample).or(cases.last()),
    };
    let model = model.ok_or_else(|| bad_input(format!("--like must name a case, such as {}", cases[0].name)))?;
    if stress.save && stress.like.is_none() && model.sample {
        return Err(bad_input(
            "the problem has only samples, so a saved case would be public: add a hidden case, or pass --like".into(),
        ));
    }
    let search = StressSearch { verifier, problem, generators, reference, model };
    let report = search.run(suspects, &stress.budget, plan.contents.clone(), stress.save.then_some(&folder)).await?;
    bar.finish_and_clear();
    report.warnings.iter().for_each(|warning| notice(warning));
    if folder.format == import::Format::Plain && model.settings != Default::default() && stress.save {
        notice(&format!("{} has settings in problem.toml. A saved case has none until you add them", model.name));
    }
    session.present(&report, text);
    Ok(match report.solutions.iter().any(|it| it.counterexample.is_some() || it.error.is_some()) {
        true => Status::NotPassed,
        false => Status::Passed,
    })
}

/// Reads a solution that the command line names. The path may also be that of an example, such as `accepted/a.py`.
fn program(path: &Path, package: &Package, contents: &mut Contents) -> Result<Program, Fault> {
    let inner = path.strip_prefix("submissions").unwrap_or(path);
    if let Some(example) = package.examples.iter().find(|example| Path::new(&example.path) == inner && !path.exists()) {
        contents.merge(&package.contents.only(example.program.files.values().copied()));
        return Ok(example.program.clone());
    }
    let files = match path.is_dir() {
        true => import::sources(path).map(|(files, own)| (files, contents.merge(&own)).0).map_err(bad_input)?,
        false => [(
            path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            add_file(path, MAX_SOURCE, contents)?,
        )]
        .into(),
    };
    Ok(Program { files, ..Program::default() })
}

/// Returns the problem with its limits, and the solutions to compare.
async fn suspects(
    session: &Session,
    verifier: &Verifier<'_>,
    stress: &Stress,
    reference: &Program,
) -> Result<(Problem, Vec<Suspect>), Fault> {
    let (package, mut suspects) = (verifier.package, Vec::new());
    let mut problem = package.problem.clone();
    problem.override_limits(verifier.limits);
    for path in &stress.solutions {
        let (name, mut contents) = (path.display().to_string(), Contents::default());
        let example =
            Example { path: name.clone(), program: program(path, package, &mut contents)?, ..Example::default() };
        suspects.push(Suspect { name, diff: None, example, contents });
    }
    if !stress.solutions.is_empty() && !stress.mutate {
        if super::pins::needs_a_limit(package, verifier.limits) {
            problem.limits.cpu = session.cached_limit(package, Priority::Bulk).await?;
        }
        return Ok((problem, suspects));
    }
    let verified = verifier.verify(stress.mutate.then_some(&stress.mutation)).await?;
    problem.limits.cpu = problem.limits.cpu.or(verified.inferred.map(|inferred| inferred.limit));
    for (example, judged) in package.examples.iter().zip(&verified.submissions).filter(|_| stress.solutions.is_empty())
    {
        if judged.verdict == Some(Verdict::Accepted)
            && judged.caught_by.is_empty()
            && example.program.files != reference.files
        {
            let (name, contents) =
                (example.path.clone(), package.contents.only(example.program.files.values().copied()));
            suspects.push(Suspect { name, diff: None, example: example.clone(), contents });
        }
    }
    if stress.mutate && verified.mutation.is_none() {
        return Err(bad_input("nothing was mutated: `judgectl verify --mutate` says why".into()));
    }
    for survivor in verified.mutation.into_iter().flat_map(|mutation| mutation.survivors) {
        let (example, contents) = survivor.mutant;
        let name = format!("{} with a changed {} in line {}", example.path, survivor.kind, survivor.line);
        suspects.push(Suspect { name, diff: Some(survivor.diff), example, contents });
    }
    Ok((problem, suspects))
}

fn text(report: &StressReport) -> String {
    let mut text = String::new();
    for solution in &report.solutions {
        text += &line(&match (&solution.error, &solution.counterexample) {
            (Some(why), _) => format!("{} was not judged: {why}", solution.name),
            (_, Some(found)) => format!("{} gets {} on `{}`", solution.name, found.case.verdict, found.command),
            (None, None) => format!("{} agrees on every input", solution.name),
        });
        text += &indent(solution.diff.as_deref().unwrap_or_default(), "    | ");
        let Some(found) = &solution.counterexample else { continue };
        text += &indent(
            &format!(
                "the input has {}:\n{}",
                count(usize::try_from(found.bytes).unwrap_or(usize::MAX), "byte"),
                indent(&found.input, "  ")
            ),
            "    ",
        );
        let shown = |text: &Option<String>| text.as_ref().map_or("nothing".to_owned(), |text| format!("{text:?}"));
        let difference = found
            .case
            .difference
            .as_ref()
            .map(|it| format!("line {}: expected {}, found {}", it.line, shown(&it.expected), shown(&it.found)));
        text += &indent(
            &difference.or(found.case.message.clone()).unwrap_or(found.case.execution.explanation.clone()),
            "    ",
        );
        text.extend(found.saved.iter().map(|name| indent(&format!("saved as the case {name}"), "    ")));
    }
    if report.solutions.is_empty() {
        return line("There is nothing to compare: no solution apart from the reference passes all of the cases");
    }
    let differ = report.solutions.iter().filter(|it| it.counterexample.is_some()).count();
    let invalid =
        if report.invalid > 0 { format!(", and {} more were invalid", report.invalid) } else { String::new() };
    text + &line(&format!(
        "{differ} of {} caught. {} tried{invalid}",
        count(report.solutions.len(), "solution"),
        count(report.tried, "input")
    ))
}
