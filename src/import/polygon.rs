//! Codeforces Polygon: a full package, with `problem.xml`.

use std::path::Path;

use roxmltree::Node;

use super::documents::{elements, number, seconds, text_of, xml};
use super::package::variant_named;
use super::reader::Reader;
use super::{Expectation, Format, GenerationPlan, GeneratorCall, Input, Lint, Package, PlannedCase, labels};
use crate::api::MAX_CASES;
use crate::model::Validator;
use crate::model::{
    Aggregate, Build, Convention, Group, Helper, Mode, Problem, Program, ScoreScale, Size, Verdict, extension,
    syntax_of,
};
use crate::text::decode;

const AS_PERCENT: &str = "treat-points-from-checker-as-percent";
const MANIFEST: &str = "problem.xml";

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let text = decode(&reader.bytes(MANIFEST, Size::mib(16))?).into_owned();
    let document = xml(&text).map_err(|error| reader.fault(MANIFEST, error))?;
    let root = document.root_element();
    let mut package = Package::new(Format::Polygon, Problem::default());
    refuse_the_unsupported(root).map_err(|what| reader.fault(MANIFEST, format!("{what} is not supported")))?;
    read_tests(reader, root, &mut package)?;

    let resources = elements(root, "files/resources/file");
    let mut build = Build::default();
    for resource in resources {
        let path = path_of(resource);
        if is_for_solutions(resource) {
            if !resource.attribute("for-types").unwrap_or_default().starts_with("cpp") {
                return Err(
                    reader.fault(MANIFEST, format!("the grader {path} is not supported, since it is not for C++"))
                );
            }
            build.files.extend(reader.sources(&path, Reader::unix_file)?);
        }
    }
    let program = |reader: &mut Reader, asset| read_program(reader, root, asset);

    let problem = &mut package.problem;
    let is_scored = problem.cases.iter().any(|case| case.settings.points.is_some());
    let as_percent = root.descendants().any(|node| node.attribute(AS_PERCENT) == Some("true"));
    let helper = |reader: &Reader, program: Program, own_points| {
        let source = program.entry.iter().flat_map(|entry| reader.content(program.files[entry])).collect::<Vec<_>>();
        let gives_points = ["quitp", "_points", "\"points "].iter().any(|it| decode(&source).contains(it));
        let scores = match () {
            () if as_percent => ScoreScale::Percent,
            () if is_scored => ScoreScale::OutOf,
            () if gives_points => own_points,
            () => ScoreScale::Share,
        };
        Helper { scores, ..Helper::new(program, Convention::Testlib) }
    };
    for interactor in elements(root, "assets/interactor") {
        let program = program(reader, interactor)?;
        problem.judging.interactor = Some(helper(reader, program, ScoreScale::Points));
    }
    problem.comparison = Mode::Wcmp.into();
    for checker in elements(root, "assets/checker") {
        let stock = checker.attribute("name").and_then(|name| name.strip_prefix("std::")?.strip_suffix(".cpp"));
        match stock.and_then(Mode::stock).filter(|_| problem.judging.interactor.is_none()) {
            Some(mode) => problem.comparison = mode.into(),
            None => {
                let program = program(reader, checker)?;
                // An older testlib.h would mistake these arguments for the name of a report file. So they are passed
                // only to a checker that uses them.
                if ["checker.group(", "checker.testset("].iter().any(|call| reader.mentions(&program, call)) {
                    for (case, input) in problem.cases.iter_mut().zip(&package.inputs) {
                        case.settings.checker_arguments = input.arguments[""].clone();
                    }
                }
                problem.judging.checkers.push(helper(reader, program, ScoreScale::OutOfAnswer));
            }
        }
    }
    problem.judging.builds.extend((!build.files.is_empty()).then(|| ("cpp".to_owned(), build)));
    package.define_online_judge();

    for validator in elements(root, "assets/validators/validator") {
        match program(reader, validator) {
            Ok(program) => package.validators.push(Validator::new(String::new(), program, Convention::Testlib).named()),
            Err(error) => reader.warn(Lint::Validator, error),
        }
    }
    for solution in elements(root, "assets/solutions/solution") {
        let tag = solution.attribute("tag").unwrap_or("unlabelled").replace('-', "_");
        let folder = if tag == "main" { "accepted" } else { &tag };
        let label =
            if tag == "failed" { vec![Expectation::of_run(&[Verdict::JudgeError])] } else { labels::of_folder(folder) };
        for source in elements(solution, "source") {
            let at = path_of(source);
            let mut example =
                reader.example(&at, format!("{folder}/{}", at.rsplit('/').next().unwrap_or(&at)), label.clone());
            example.iter_mut().for_each(|it| it.program.language = source.attribute("type").map(variant_named));
            package.examples.extend(example);
        }
    }
    Ok(package)
}

fn is_for_solutions(resource: Node<'_, '_>) -> bool {
    elements(resource, "assets/asset").iter().any(|asset| asset.attribute("name") == Some("solution"))
}

/// Reads the program of an element that has a `<source>`, together with the package's headers.
fn read_program(reader: &mut Reader, root: Node<'_, '_>, owner: Node<'_, '_>) -> Result<Program, String> {
    let source = *elements(owner, "source").first().ok_or_else(|| reader.fault(MANIFEST, "a program has no source"))?;
    let (path, language) = (path_of(source), source.attribute("type").map(variant_named));
    let mut files = reader.sources(&path, Reader::unix_file)?;
    if matches!(language.as_deref().map(syntax_of), Some("c" | "cpp")) {
        for header in
            elements(root, "files/resources/file").into_iter().filter(|it| !is_for_solutions(*it)).map(path_of)
        {
            if matches!(extension(&header), Some("h" | "hpp")) && reader.has(&header) {
                files.extend(reader.sources(&header, Reader::unix_file)?);
            }
        }
    }
    let entry = path.rsplit('/').next().map(String::from);
    reader.complete(&path, Program { files, language, entry })
}

/// Reads the generator script, which `problem.xml` has as one command for each test.
pub fn plan(reader: &mut Reader) -> Result<GenerationPlan, String> {
    let text = decode(&reader.bytes(MANIFEST, Size::mib(16))?).into_owned();
    let document = xml(&text).map_err(|error| reader.fault(MANIFEST, error))?;
    let (root, mut plan) = (document.root_element(), GenerationPlan::default());
    let set = elements(root, "judging/testset").into_iter().find(|set| set.attribute("name") == Some("tests"));
    let set = set.ok_or_else(|| reader.fault(MANIFEST, "it has no testset named \"tests\""))?;
    let pattern = |name| elements(set, name).first().map(|node| text_of(*node).trim().to_owned()).unwrap_or_default();
    for (index, test) in elements(set, "tests/test").into_iter().enumerate() {
        let [input, answer] = ["input-path-pattern", "answer-path-pattern"].map(|it| fill(&pattern(it), index + 1));
        let mut case = PlannedCase::new(input.rsplit('/').next().unwrap_or(&input).to_owned(), input.clone(), answer);
        if let Some(command) = test.attribute("cmd") {
            let mut words = shlex::split(command).unwrap_or_default().into_iter();
            let name = words.next().ok_or_else(|| reader.fault(MANIFEST, format!("{command:?} is no command")))?;
            let is_named = |owner: &Node<'_, '_>| {
                elements(*owner, "source")
                    .iter()
                    .any(|it| Path::new(&path_of(*it)).file_stem().is_some_and(|it| *it == *name))
            };
            let owner = elements(root, "files/executables/executable").into_iter().find(is_named);
            let owner = owner.ok_or_else(|| reader.fault(MANIFEST, format!("there is no generator {name}")))?;
            let mut call = GeneratorCall::new(name, read_program(reader, root, owner)?, words.collect());
            // testlib takes its seed from all of the arguments, so one more gives another input.
            let mut seeded = call.clone();
            seeded.arguments.push(GeneratorCall::SEED.to_owned());
            match test.attribute("from-file") {
                Some(file) => _ = call.writes.insert(file.to_owned(), input),
                None => plan.add_seeded(seeded),
            }
            case.generator = Some(call);
        }
        plan.cases.push(case);
    }
    let main = elements(root, "assets/solutions/solution").into_iter().find(|it| it.attribute("tag") == Some("main"));
    plan.reference = main.map(|main| read_solution(reader, main)).transpose()?;
    Ok(plan)
}

fn read_solution(reader: &mut Reader, solution: Node<'_, '_>) -> Result<Program, String> {
    let source =
        *elements(solution, "source").first().ok_or_else(|| reader.fault(MANIFEST, "a solution has no source"))?;
    let files = reader.sources(&path_of(source), Reader::file)?;
    Ok(Program { files, language: source.attribute("type").map(variant_named), entry: None })
}

fn path_of(node: Node<'_, '_>) -> String {
    node.attribute("path").unwrap_or_default().replace('\\', "/")
}

fn refuse_the_unsupported(root: Node<'_, '_>) -> Result<(), String> {
    if elements(root, "judging").iter().any(|judging| judging.attribute("run-count").is_some_and(|count| count != "1"))
    {
        return Err("a run-count other than 1".into());
    }
    let assets = elements(root, "assets").into_iter().flat_map(|assets| assets.children()).filter(Node::is_element);
    for asset in assets {
        match (asset.tag_name().name(), asset.attribute("type")) {
            ("checker", Some(kind)) if kind != "testlib" => return Err(format!("a checker of the type {kind}")),
            ("checker" | "interactor" | "validators" | "solutions", _) => {}
            (other, _) => return Err(format!("the asset <{other}>")),
        }
    }
    Ok(())
}

fn read_tests(reader: &mut Reader, root: Node<'_, '_>, package: &mut Package) -> Result<(), String> {
    let (sets, others): (Vec<_>, Vec<_>) =
        elements(root, "judging/testset").into_iter().partition(|set| set.attribute("name") == Some("tests"));
    let set = *sets.first().ok_or_else(|| reader.fault(MANIFEST, "it has no testset named \"tests\""))?;
    for name in others.iter().filter_map(|set| set.attribute("name")) {
        reader.warn(
            Lint::Import,
            reader.fault(MANIFEST, format!("only the testset \"tests\" is judged, and not {name:?}")),
        );
    }
    let (manifest, problem) = (reader.fault(MANIFEST, ""), &mut package.problem);
    let field = |name| {
        elements(set, name)
            .first()
            .map(|node| text_of(*node).trim().to_owned())
            .ok_or(format!("{manifest}<{name}> is missing"))
    };
    let figure = |name| number(&field(name)?).map_err(|error| format!("{manifest}<{name}>: {error}"));
    let points = |node: Node<'_, '_>| {
        node.attribute("points").map(number).transpose().map_err(|error| format!("{manifest}points: {error}"))
    };
    problem.limits.cpu = Some(seconds(figure("time-limit")? / 1000.0));
    problem.limits.memory = Some(Size(1).times(figure("memory-limit")?));
    let named =
        |key, standard| set.parent()?.attribute(key).filter(|name| !["", standard].contains(name)).map(String::from);
    (problem.judging.input_file, problem.judging.output_file) =
        (named("input-file", "stdin"), named("output-file", "stdout"));

    let (tests, is_interactive) = (elements(set, "tests/test"), !elements(root, "assets/interactor").is_empty());
    let count = field("test-count")?.parse().ok().filter(|&count| count <= MAX_CASES);
    for index in 0..count.ok_or(format!("{manifest}<test-count> must be 1 to {MAX_CASES}"))? {
        let [input, answer] =
            [field("input-path-pattern")?, field("answer-path-pattern")?].map(|it| fill(&it, index + 1));
        if let Some(missing) =
            [&input, &answer].into_iter().take(2 - usize::from(is_interactive)).find(|it| !reader.has(it))
        {
            let advice = "make the tests with `judgectl problem build`, or download the full package";
            return Err(format!("{} is missing: {advice}", reader.show(missing)));
        }
        let name = input.rsplit('/').next().unwrap_or(&input).to_owned();
        let mut case = reader.case(name, &input, Some(answer.as_str()).filter(|it| reader.has(it)), false)?;
        let mut arguments = vec!["--testset".to_owned(), "tests".to_owned()];
        if let Some(&test) = tests.get(index) {
            (case.sample, case.settings.points) = (test.attribute("sample") == Some("true"), points(test)?);
            case.settings.group = test.attribute("group").unwrap_or_default().to_owned();
            arguments
                .extend(test.attribute("group").into_iter().flat_map(|group| ["--group".to_owned(), group.to_owned()]));
        }
        package.inputs.push(Input {
            arguments: [(String::new(), arguments)].into(),
            ..Input::new(case.name.clone(), case.input)
        });
        problem.cases.push(case);
    }

    // Polygon writes zero points on every test of a problem whose tests have none.
    if problem.cases.iter().all(|case| case.settings.points.is_none_or(|points| points == 0.0)) {
        problem.cases.iter_mut().for_each(|case| case.settings.points = None);
    }

    let declared = elements(set, "groups/group");
    for name in problem.cases.iter().map(|case| &case.settings.group).filter(|name| !name.is_empty()) {
        if problem.judging.groups.iter().any(|group| group.name == *name) {
            continue;
        }
        let mut group = Group { name: name.clone(), ..Group::default() };
        if let Some(&node) = declared.iter().find(|node| node.attribute("name") == Some(name)) {
            let needs = elements(node, "dependencies/dependency");
            group.requires = needs.iter().filter_map(|it| it.attribute("group")).map(String::from).collect();
            let of_tests = problem
                .cases
                .iter()
                .filter(|case| case.settings.group == *name)
                .filter_map(|case| case.settings.points);
            let full = of_tests.reduce(|a, b| a + b).filter(|&sum| sum != 0.0).or(points(node)?);
            match node.attribute("points-policy") {
                Some("complete-group") if full.is_some() => {
                    (group.score, group.points) = (Aggregate::AllOrNothing, full)
                }
                Some("complete-group" | "each-test") | None => {}
                Some(other) => return Err(format!("{manifest}the points-policy {other} is not supported")),
            }
        }
        problem.judging.groups.push(group);
    }
    Ok(())
}

/// Fills in a pattern such as `tests/%02d`.
fn fill(pattern: &str, number: usize) -> String {
    let filled = pattern.split_once('%').and_then(|(before, rest)| {
        let (width, after) = rest.split_once('d')?;
        Some(format!("{before}{number:0width$}{after}", width = width.parse().unwrap_or(0).min(20)))
    });
    filled.unwrap_or_else(|| pattern.to_owned()).replace('\\', "/")
}
