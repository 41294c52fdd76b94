//! Translates DMOJ's checkers and interactors.

use serde_json::Value;

use crate::import::documents::{Keys, seconds};
use crate::import::reader::Reader;
use crate::model::{Comparison, Convention, Helper, Mode, Program, ScoreScale, Size};

/// This program calls a checker that is a Python function. It is part of the oracle, so a change to it changes the oracle
/// of each such problem that is added again.
const ADAPTER: (&str, &str) = ("dmoj_checker.py", include_str!("dmoj_checker.py"));
/// What DMOJ passes to a checker, and the adapter cannot.
const UNAVAILABLE: [&str; 4] = ["submission_source", "submission_language", "execution_time", "run_on_error"];

#[derive(Clone, PartialEq)]
pub enum DmojChecker {
    BuiltIn(Comparison),
    Program(Helper),
    /// The adapter. Each case gives it the points, the position and the batch as arguments.
    Python(Helper),
}

impl DmojChecker {
    pub fn standard() -> Self {
        Self::BuiltIn(Mode::LineTokens.into())
    }

    /// Reads the key `checker`, if there is one.
    pub fn read(reader: &mut Reader, keys: &mut Keys) -> Result<Option<Self>, String> {
        let mut own = Keys::default();
        let name = match keys.is_mapping("checker") {
            true => {
                own = keys.mapping("checker")?;
                own.required("name")?
            }
            false => match keys.word("checker")? {
                Some(name) => name,
                None => return Ok(None),
            },
        };
        let checker = match name.as_str() {
            "standard" => Self::standard(),
            "identical" => Self::BuiltIn(Mode::Exact.into()),
            "floats" | "floatsabs" | "floatsrel" => Self::BuiltIn(floats(&name, own.mapping("args")?)?),
            "bridged" => Self::Program(bridged(reader, own.mapping("args")?)?),
            "easy" | "sorted" | "unordered" | "linecount" | "rstripped" => {
                Self::Python(adapted(reader, &name, own.take("args")?)?)
            }
            path if path.ends_with(".py") => Self::Python(adapted(reader, path, own.take("args")?)?),
            other => return Err(keys.fault("checker", format!("{other} is not supported"))),
        };
        own.finish("args").map(|()| Some(checker))
    }
}

fn floats(name: &str, mut arguments: Keys) -> Result<Comparison, String> {
    let tolerance = format!("1e{}", -arguments.number("precision")?.unwrap_or(6.0).trunc()).parse().ok();
    let (absolute_tolerance, relative_tolerance) = match (name, arguments.word("error_mode")?.as_deref()) {
        ("floatsabs", _) | (_, Some("absolute")) => (tolerance, None),
        ("floatsrel", _) | (_, Some("relative")) => (None, tolerance),
        (_, None | Some("default")) => (tolerance, tolerance),
        (_, Some(other)) => return Err(arguments.fault("error_mode", format!("{other} is not supported"))),
    };
    arguments.finish("").map(|()| Comparison { absolute_tolerance, relative_tolerance, ..Mode::LineTokens.into() })
}

/// Reads a checker or an interactor that is a program of its own.
pub fn bridged(reader: &mut Reader, mut keys: Keys) -> Result<Helper, String> {
    let paths =
        if keys.is_list("files") { keys.words("files")?.unwrap_or_default() } else { vec![keys.required("files")?] };
    let mut program = Program::default();
    for path in &paths {
        program.files.extend(reader.program(path)?.files);
        program.entry.get_or_insert_with(|| path.rsplit('/').next().unwrap_or(path).to_owned());
    }
    let mut helper = match keys.word("type")?.as_deref() {
        None | Some("default") => Helper::new(program, Convention::Dmoj),
        Some("testlib") => Helper { scores: ScoreScale::OutOf, ..Helper::new(program, Convention::Testlib) },
        Some(other) => return Err(keys.fault("type", format!("{other} is not supported"))),
    };
    helper.limits.cpu = keys.number("time_limit")?.map(seconds);
    helper.limits.memory = keys.number("memory_limit")?.map(|kib| Size::kib(1).times(kib));
    keys.finish("lang feedback compiler_time_limit preprocessing_time unbuffered").map(|()| helper)
}

fn adapted(reader: &mut Reader, name: &str, arguments: Option<Value>) -> Result<Helper, String> {
    let mut program = Program { language: Some("python".into()), entry: Some(ADAPTER.0.into()), ..Program::default() };
    let is_own = name.ends_with(".py");
    if is_own {
        program.files.insert("checker.py".into(), reader.unix_file(name)?);
        if let Some(word) = UNAVAILABLE.iter().find(|word| reader.mentions(&program, word)) {
            return Err(reader.fault(name, format!("a checker that uses {word} is not supported")));
        }
    }
    program.files.insert(ADAPTER.0.into(), reader.put(ADAPTER.0, ADAPTER.1.as_bytes())?);
    let arguments = vec![if is_own { "own" } else { name }.to_owned(), arguments.unwrap_or_default().to_string()];
    Ok(Helper { arguments, ..Helper::new(program, Convention::Cms) })
}
