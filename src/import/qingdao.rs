//! QingdaoU: an export with `problem.json` and `testcase/`, or the cases alone with their `info`.

use std::collections::BTreeMap;

use super::documents::{Keys, mebibytes, seconds};
use super::package::languages_named;
use super::reader::Reader;
use super::tree::join;
use super::{Format, Lint, Package};
use crate::model::{Build, Convention, Helper, Mode, Problem, StatedLimits};

const MANIFEST: &str = "problem.json";
const HARMLESS: &str =
    "display_id title description input_description output_description hint samples tags source difficulty";

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let (mut keys, data) =
        if reader.has(MANIFEST) { (reader.json(MANIFEST)?, "testcase") } else { (Keys::default(), "") };
    let time = keys.number("time_limit")?.unwrap_or(1000.0) / 1000.0;
    let memory = Some(mebibytes(keys.number("memory_limit")?.unwrap_or(256.0)));
    let limits =
        StatedLimits { cpu: Some(seconds(time)), wall: Some(seconds(time * 3.0)), memory, ..StatedLimits::default() };
    let mut package =
        Package::new(Format::Qingdao, Problem { limits, comparison: Mode::TrimEnd.into(), ..Problem::default() });
    let judging = &mut package.problem.judging;

    let (mut spj, info) = (keys.mapping("spj")?, join(data, "info"));
    let checker = match (
        spj.word("code")?,
        reader.first_of(&["spj.cpp", "spj.cc", "spj.c", "spj.py"].map(|name| join(data, name))),
    ) {
        (Some(code), _) => Some(reader.inline_program("spj", &spj.word("language")?.unwrap_or_default(), &code)?),
        (None, Some(file)) => Some(reader.program(&file)?),
        (None, None) if reader.has(&info) && reader.json(&info)?.flag("spj")? == Some(true) => {
            return Err(reader.fault(
                &info,
                "it has a special judge, whose source is not here: put it beside the cases, as spj.cpp",
            ));
        }
        (None, None) => None,
    };
    let checker = checker.map(|program| reader.complete("spj", program)).transpose()?;
    judging.checkers.extend(checker.map(|program| Helper::new(program, Convention::Qingdao)));
    let mut templates = keys.mapping("template")?;
    for name in templates.names() {
        let mut template = templates.mapping(&name)?;
        let [prepend, append] = [template.word("prepend")?, template.word("append")?].map(Option::unwrap_or_default);
        let build = Build { prepend: prepend + "\n", append: format!("\n{append}"), ..Build::default() };
        judging.builds.extend(languages_named(&name).into_iter().map(|language| (language, build.clone())));
    }
    judging.languages = keys.words("languages")?.iter().flatten().flat_map(|name| languages_named(name)).collect();
    let mut files = keys.mapping("io_mode")?;
    if files.word("io_mode")?.is_some_and(|mode| mode == "File IO") {
        (judging.input_file, judging.output_file) = (files.word("input")?, files.word("output")?);
    }

    let mut scores = BTreeMap::new();
    for mut score in keys.mappings("test_case_score")? {
        scores.insert(score.word("input_name")?.unwrap_or_default(), score.number("score")?);
    }
    let is_scored = match keys.word("rule_type")?.as_deref() {
        None | Some("ACM") => false,
        Some("OI") => true,
        Some(other) => return Err(keys.fault("rule_type", format!("{other} is not supported"))),
    };
    reader.under(data)?;
    for pair in reader.pairs(reader.children(data).iter().map(|name| join(data, name)))? {
        let (name, cases) = ((package.problem.cases.len() + 1).to_string(), &mut package.problem.cases);
        if pair.stem != join(data, &name) {
            reader.warn(
                Lint::Orphan,
                format!(
                    "{} is not a case: they are 1.in, 2.in and so on, up to the first gap",
                    reader.show(&pair.input)
                ),
            );
            continue;
        }
        let points = scores.get(&format!("{name}.in")).copied().flatten().filter(|_| is_scored);
        if is_scored && points.is_none() {
            return Err(keys.fault("test_case_score", format!("it has no score for {name}.in")));
        }
        let mut case = reader.case(name, &pair.input, pair.answer.as_deref(), package.problem.judging.compares())?;
        case.settings.points = points;
        cases.push(case);
    }
    if scores.len() > package.problem.cases.len() {
        return Err(keys.fault(
            "test_case_score",
            format!("it lists {} cases, but there are {}", scores.len(), package.problem.cases.len()),
        ));
    }
    for (index, mut answer) in keys.mappings("answers")?.into_iter().enumerate() {
        let [language, code] = [answer.word("language")?, answer.word("code")?].map(Option::unwrap_or_default);
        package.examples.push(reader.inline_example(index + 1, &language, &code)?);
    }
    keys.finish(HARMLESS)?;
    package.define_online_judge();
    Ok(package)
}
