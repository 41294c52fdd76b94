//! HUSTOJ: reads one problem's data folder. The FPS reader shares some of this code.

use super::package::languages_named;
use super::reader::Reader;
use super::{Format, Package};
use crate::model::{Case, Convention, Helper, Problem, Program};

const TESTLIB: &str = "registerTestlibCmd";
const CHECKERS: [&str; 3] = ["spj", "tpj", "upj"];

/// Returns whether only a HUSTOJ problem would have a file with this name.
pub fn is_mark(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    if ["in", "out", "ans"].contains(&extension) {
        return points_in(stem).is_some() && stem.ends_with(']');
    }
    CHECKERS.contains(&stem) || ["prepend", "append"].contains(&stem) || ["input.name", "output.name"].contains(&name)
}

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let (mut problem, names) = (Problem::default(), reader.children(""));
    if let Some(name) = names.iter().find(|name| name.starts_with("interactor")) {
        return Err(format!("{}: an interactor in HUSTOJ's own convention is not supported", reader.show(name)));
    }
    for kind in CHECKERS {
        // The compiled checker, which has no extension, comes last. So it is refused only if there is no source.
        if let Some(file) =
            reader.first_of(&[".cc", ".cpp", ".cxx", ".c", ".py", ""].map(|extension| format!("{kind}{extension}")))
        {
            let program = reader.program(&file)?;
            // If a QingdaoU checker got HUSTOJ's arguments, it would check the answer file, and so accept any output.
            if kind == "spj"
                && reader.options.format.is_none()
                && !["[3]", TESTLIB].iter().any(|it| reader.mentions(&program, it))
            {
                return Err(format!(
                    "cannot tell whether {} is HUSTOJ's or QingdaoU's: pass --format hustoj or qingdao",
                    reader.show(&file)
                ));
            }
            problem.judging.checkers.push(checker(reader, kind, program));
        }
    }
    if problem.judging.checkers.len() > 1 {
        return Err(format!(
            "{} has more than one of spj, tpj and upj: remove those that are not in use",
            reader.shown
        ));
    }
    let named = |path| reader.has(path).then(|| reader.text(path).map(|name| name.trim().to_owned())).transpose();
    (problem.judging.input_file, problem.judging.output_file) = (named("input.name")?, named("output.name")?);
    for name in &names {
        if let Some((side @ ("prepend" | "append"), language)) = name.split_once('.').filter(|_| is_mark(name)) {
            wrap(&mut problem, side, language, &reader.text(name)?.replace("\r\n", "\n"));
        }
    }
    for pair in reader.pairs(names)? {
        problem.cases.push(reader.case(pair.stem, &pair.input, pair.answer.as_deref(), true)?);
    }
    Ok(package(Format::Hustoj, problem))
}

/// Chooses a checker's convention. A checker that uses testlib takes its files in testlib's order, whatever its name
/// is.
pub fn checker(reader: &Reader, kind: &str, program: Program) -> Helper {
    let convention = match kind {
        _ if reader.mentions(&program, TESTLIB) => Convention::Testlib,
        "tpj" => Convention::Testlib,
        "upj" => Convention::HustojPercent,
        _ => Convention::Hustoj,
    };
    Helper::new(program, convention)
}

/// Adds code before or after every candidate in this language. `side` is `prepend` or `append`.
pub fn wrap(problem: &mut Problem, side: &str, language: &str, code: &str) {
    for language in languages_named(language) {
        let build = problem.judging.builds.entry(language).or_default();
        if side == "prepend" { build.prepend = format!("{code}\n") } else { build.append = format!("\n{code}") }
    }
}

/// Builds the package. The problem is scored if a case's name contains points, or if the checker returns percentages.
pub fn package(format: Format, mut problem: Problem) -> Package {
    let has_points = |case: &Case| points_in(&case.name).is_some();
    if problem.cases.iter().any(has_points)
        || problem.judging.checkers.iter().any(|it| it.convention == Convention::HustojPercent)
    {
        problem.cases.iter_mut().for_each(|case| case.settings.points = points_in(&case.name).or(Some(10.0)));
    }
    let mut package = Package::new(format, problem);
    package.define_online_judge();
    package
}

/// Returns the points in a case's name, such as 20 for `big[20]`.
fn points_in(name: &str) -> Option<f64> {
    name.split_once('[')?.1.split_once(']')?.0.parse::<u32>().ok().map(f64::from)
}
