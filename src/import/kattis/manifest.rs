//! `problem.yaml`, and DOMjudge's `.timelimit` and `domjudge-problem.ini`.

use std::collections::BTreeMap;

use crate::import::documents::{Keys, mebibytes, number, seconds};
use crate::import::package::languages_named;
use crate::import::reader::Reader;
use crate::import::{Format, Lint, Timing};
use crate::model::{Mode, Problem, Size, StatedLimits, WrittenTime};

const MANIFEST: &str = "problem.yaml";
const INI: &str = "domjudge-problem.ini";
const HARMLESS: &str = "name uuid version author credits source source_url license rights_owner keywords embargo_until \
    allow_file_writing oj-lab-metadata";
/// A constant's length is limited because it is copied to every place that names it.
const MAX_CONSTANT_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Legacy,
    /// `2025-09`, once called `2023-07-draft`.
    Modern,
    /// The legacy format, with DOMjudge's own scoring and labels.
    Domjudge,
}

pub struct Manifest {
    pub dialect: Dialect,
    /// Whether `testdata.yaml` describes the groups. That is so in the legacy format, and also in some drafts of
    /// 2025-09.
    pub has_legacy_groups: bool,
    pub is_scoring: bool,
    pub is_interactive: bool,
    /// Whether the problem has its own output validator. With `None`, that depends on whether the package contains one.
    pub is_custom: Option<bool>,
    pub gives_scores: bool,
    pub passes: Option<u32>,
    pub validator_flags: Vec<String>,
    pub validation_limits: StatedLimits,
    pub constants: BTreeMap<String, String>,
}

pub fn read(reader: &mut Reader) -> Result<(Manifest, Problem, Timing), String> {
    let mut keys = reader.yaml(MANIFEST)?;
    let (kinds, validation) = (keys.words("type")?.unwrap_or_default(), keys.words("validation")?);
    let dialect = match keys.word("problem_format_version")?.as_deref() {
        None | Some("legacy" | "legacy-icpc" | "icpc-legacy") if is_from_domjudge(reader, kinds == ["scoring"]) => {
            Dialect::Domjudge
        }
        None | Some("legacy" | "legacy-icpc" | "icpc-legacy") => Dialect::Legacy,
        Some("2025-09" | "2025-09-draft" | "2023-07" | "2023-07-draft" | "draft") => Dialect::Modern,
        Some(other) => return Err(keys.fault("problem_format_version", format!("{other} is not supported"))),
    };
    for (key, words, known) in [
        ("type", &kinds, "pass-fail scoring interactive multi-pass"),
        ("validation", &validation.clone().unwrap_or_default(), "default custom interactive score multi-pass"),
    ] {
        if let Some(word) = words.iter().find(|word| !known.split(' ').any(|known| known == *word)) {
            return Err(keys.fault(key, format!("{word} is not supported")));
        }
    }
    let says = |word: &str| kinds.iter().chain(validation.iter().flatten()).any(|own| own == word);
    for key in ["grading", "scoring"] {
        let mut scoring = keys.mapping(key)?;
        if let Some(objective) = scoring.word("objective")?.filter(|objective| objective != "max") {
            return Err(scoring.fault("objective", format!("{objective} is not supported")));
        }
        scoring.finish("show_test_data_groups")?;
    }

    let mut problem = Problem { comparison: Mode::Kattis.into(), ..Problem::default() };
    let mut limits = keys.mapping("limits")?;
    problem.limits = StatedLimits {
        cpu: time_limit(reader, limits.number("time_limit")?)?,
        memory: Some(mebibytes(limits.number("memory")?.unwrap_or(2048.0))),
        output: Some(mebibytes(limits.number("output")?.unwrap_or(8.0))),
        pids: (dialect == Dialect::Domjudge).then_some(64),
        ..StatedLimits::default()
    };
    // DOMjudge's wall limit is the CPU limit plus 1 s or 10%, whichever is more. It doubles for an interactive problem.
    let with_overshoot = |cpu: WrittenTime| {
        seconds((cpu.0.secs() + 1.0).max(cpu.0.secs() * 1.1) * if says("interactive") { 2.0 } else { 1.0 })
    };
    problem.limits.wall = problem.limits.cpu.filter(|_| dialect == Dialect::Domjudge).map(with_overshoot);
    problem.judging.source_limit = limits.number("code")?.map(|kibibytes| Size::kib(1).times(kibibytes));
    let languages = keys.words("languages")?.filter(|names| *names != ["all"]);
    problem.judging.languages = languages.iter().flatten().flat_map(|name| languages_named(name)).collect();
    let timing = timing(&mut limits, dialect, problem.limits.cpu.is_none())?;
    for key in ["compilation_time", "compilation_memory"] {
        if limits.number(key)?.is_some() {
            reader.warn(Lint::Import, limits.fault(key, "the daemon's compile_limits apply in its place"));
        }
    }
    let passes = limits.word("validation_passes")?.map_or(Ok(2), |word| word.parse());
    let passes = passes.map_err(|error| limits.fault("validation_passes", error))?;
    let is_stated = dialect != Dialect::Modern
        && !says("interactive")
        && !says("multi-pass")
        && !reader.has_folder("output_validator");
    let manifest = Manifest {
        dialect,
        has_legacy_groups: dialect != Dialect::Modern
            || reader.under("data")?.iter().any(|path| path.ends_with("testdata.yaml")),
        is_scoring: says("scoring"),
        is_interactive: says("interactive"),
        is_custom: (is_stated || says("custom")).then(|| says("custom")),
        gives_scores: says("score"),
        passes: says("multi-pass").then_some(passes),
        validator_flags: keys.words("validator_flags")?.unwrap_or_default(),
        validation_limits: StatedLimits {
            cpu: limits.number("validation_time")?.map(seconds),
            memory: limits.number("validation_memory")?.map(mebibytes),
            output: limits.number("validation_output")?.map(mebibytes),
            ..StatedLimits::default()
        },
        constants: constants(keys.mapping("constants")?)?,
    };
    limits.finish("")?;
    keys.finish(HARMLESS)?;
    Ok((manifest, problem, timing))
}

/// Guesses whether the package is for DOMjudge or for Kattis, which score differently. `.timelimit` alone does not
/// decide this, because Kattis's tools read it too. But those tools also need a statement and validators.
fn is_from_domjudge(reader: &mut Reader, is_scoring: bool) -> bool {
    if let Some(format) = reader.options.format {
        return format == Format::Domjudge;
    }
    let sources = reader.under("submissions").unwrap_or_default();
    let has_tag = |tag: &str| {
        sources.iter().any(|path| {
            memchr::memmem::find(&reader.start(&format!("submissions/{path}"), 4 << 10), tag.as_bytes()).is_some()
        })
    };
    let suits_kattis = ["problem_statement", "input_validators", "input_format_validators", "graders"]
        .iter()
        .any(|it| reader.has_folder(it));
    let has_extras = reader.has(".timelimit") || reader.has(INI) || has_tag("@EXPECTED_");
    let is_domjudge = has_extras && (!is_scoring || !suits_kattis || has_tag("@EXPECTED_SCORE@"));
    if has_extras && is_scoring {
        let (own, other) = if is_domjudge { ("DOMjudge", "kattis") } else { ("Kattis", "domjudge") };
        reader.warn(
            Lint::Import,
            format!("{} is scored as {own} does: pass --format {other} if that is wrong", reader.shown),
        );
    }
    is_domjudge
}

fn timing(limits: &mut Keys, dialect: Dialect, infers: bool) -> Result<Timing, String> {
    let mut multipliers = limits.mapping("time_multipliers")?;
    let (multiplier, margin) = if dialect == Dialect::Modern { (2.0, 1.5) } else { (5.0, 2.0) };
    let multiplier =
        multipliers.number("ac_to_time_limit")?.or(limits.number("time_multiplier")?).unwrap_or(multiplier);
    let margin = multipliers.number("time_limit_to_tle")?.or(limits.number("time_safety_margin")?).unwrap_or(margin);
    let resolution = limits.number("time_resolution")?.unwrap_or(1.0);
    if multiplier < 1.0 || margin < 1.0 || resolution < 0.001 {
        return Err(limits.fault("time", "a multiplier must be at least 1, and the resolution at least 0.001"));
    }
    multipliers.finish("")?;
    let needs_margin = infers && dialect == Dialect::Modern;
    Ok(Timing { multiplier: infers.then_some(multiplier), resolution: seconds(resolution).0, margin, needs_margin })
}

/// Returns the time limit. Three files can state it, and all that do must agree.
fn time_limit(reader: &Reader, in_manifest: Option<f64>) -> Result<Option<WrittenTime>, String> {
    let mut stated = Vec::from_iter(in_manifest.map(|limit| (MANIFEST, limit)));
    let lines = if reader.has(INI) { reader.text(INI)? } else { String::new() };
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with([';', '#'])) {
        let (key, value) =
            line.split_once('=').ok_or_else(|| reader.fault(INI, format!("{line:?} is not `key = value`")))?;
        match (key.trim(), value.trim().trim_matches(['"', '\''])) {
            (_, "")
            | (
                "name" | "points" | "externalid" | "short-name" | "probid" | "allow_submit" | "allow_judge" | "color",
                _,
            ) => {}
            ("timelimit", value) => stated.push((INI, number(value).map_err(|error| reader.fault(INI, error))?)),
            (key, _) => return Err(reader.fault(INI, format!("the key `{key}` is not supported"))),
        }
    }
    if reader.has(".timelimit") {
        stated.push((
            ".timelimit",
            number(&reader.text(".timelimit")?).map_err(|error| reader.fault(".timelimit", error))?,
        ));
    }
    let Some(&(first, limit)) = stated.first() else { return Ok(None) };
    match stated.iter().find(|(_, other)| seconds(*other) != seconds(limit)) {
        Some((file, other)) => Err(reader.fault(
            file,
            format!("its time limit is {other} s, but that in {first} is {limit} s: make them agree, or remove one"),
        )),
        None => Ok(Some(seconds(limit))),
    }
}

/// Returns the constants, keyed by what a file writes between the braces: `name`, `name.value` or `name.variant`.
fn constants(mut keys: Keys) -> Result<BTreeMap<String, String>, String> {
    let mut constants = BTreeMap::new();
    for name in keys.names() {
        let mut variants = Vec::new();
        if keys.is_mapping(&name) {
            let mut own = keys.mapping(&name)?;
            own.names()
                .into_iter()
                .try_for_each(|variant| own.word(&variant).map(|value| variants.push((variant, value))))?;
        } else {
            variants.push(("value".to_owned(), keys.word(&name)?));
        }
        for (variant, value) in variants {
            let value = value.filter(|value| value.len() <= MAX_CONSTANT_BYTES);
            let value = value
                .ok_or_else(|| keys.fault(&name, format!("it needs a value of at most {MAX_CONSTANT_BYTES} bytes")))?;
            constants.extend((variant == "value").then(|| (name.clone(), value.clone())));
            constants.insert(format!("{name}.{variant}"), value);
        }
    }
    Ok(constants)
}
