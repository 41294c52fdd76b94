//! HumanEval and MBPP, whose tests are Python code.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Task;
use crate::import::Contents;
use crate::import::package::language_named;
use crate::import::records::Record;
use crate::model::Function;

static CHECK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^def +check *\(").expect("it is valid"));

pub fn human_eval(record: &Record, contents: &mut Contents) -> Result<Task, String> {
    if let Some(language) = record.get::<String>("language")?.filter(|name| language_named(name).0 != "python") {
        return Err(format!("its tests are in {language}, and those of a function task must be in Python"));
    }
    let (name, prompt): (String, String) = (record.need("entry_point")?, record.get("prompt")?.unwrap_or_default());
    let mut script: String = record.need("test")?;
    if CHECK.is_match(&script) {
        script += &format!("\ncheck({name})\n");
    }
    let mut task = Task::with_seconds(3);
    task.add_case([&script, ""], false, contents)?;
    task.solutions.extend(record.get::<String>("canonical_solution")?.map(|body| format!("{prompt}{body}")));
    task.warning = record.raw("plus_input").and(Some("EvalPlus's plus_input is not judged, only its test"));
    task.problem.judging.function = Some(Function { names: vec![name], prompt, ..Function::default() });
    Ok(task)
}

/// It has no prompt in code. Its reference gives the tests their imports and constants.
pub fn mbpp(record: &Record, contents: &mut Contents) -> Result<Task, String> {
    let (tests, code): (Vec<String>, Option<String>) = (record.need("test_list")?, record.get("code")?);
    if tests.is_empty() {
        return Err("its test_list is empty".into());
    }
    let imports: Vec<String> = record.get("test_imports")?.unwrap_or_default();
    let lines: Vec<String> = imports.into_iter().chain(record.get("test_setup_code")?).chain(tests).collect();
    let script = lines.join("\n").replace("\r\n", "\n").trim_start_matches('\n').to_owned() + "\n";
    let names = match record.get("entry_point")? {
        Some(name) => vec![name],
        None => tested_names(code.as_deref().unwrap_or_default(), &script),
    };
    if names.is_empty() {
        return Err("its tests use no function that its code defines: name the one to test in entry_point".into());
    }
    let mut task = Task::with_seconds(10);
    task.add_case([&script, ""], false, contents)?;
    task.problem.judging.function =
        Some(Function { names, helpers: code.clone().unwrap_or_default(), ..Function::default() });
    task.solutions.extend(code);
    Ok(task)
}

/// The functions and classes at the top of the code that the script names, and the variables that it calls.
/// One too many does no harm: a sample fails for lacking it only if the tests come to need it.
fn tested_names(code: &str, script: &str) -> Vec<String> {
    let is_word = |c: char| c == '_' || c.is_alphanumeric();
    let is_used = |name: &str, next: &str| {
        script.match_indices(name).map(|(at, _)| (&script[..at], &script[at + name.len()..])).any(|(before, after)| {
            !before.ends_with(is_word) && !after.starts_with(is_word) && after.trim_start().starts_with(next)
        })
    };
    let mut names = BTreeSet::new();
    for line in code.split(['\n', '\r']) {
        let defined =
            ["def ", "async def ", "class "].iter().find_map(|word| line.strip_prefix(word)).map(str::trim_start);
        let text = defined.unwrap_or(line);
        let (name, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        let next = defined.and(Some("")).or(rest.trim_start().starts_with('=').then_some("("));
        names.extend(next.filter(|next| !name.is_empty() && is_used(name, next)).map(|_| name.to_owned()));
    }
    names.into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_candidate_gives_what_the_tests_use_of_the_reference() {
        let code =
            "import math\r\nMOD = 7\ndef  f(x):\n def inner(): pass\nclass Node: pass\ng = lambda: 1\ndef fg(): pass";
        for (script, names) in
            [("assert f(inner) == MOD", &["f"][..]), ("g (Node) == math.pi", &["Node", "g"]), ("g, xf", &[])]
        {
            assert_eq!(super::tested_names(code, script), names, "{script}");
        }
    }
}
