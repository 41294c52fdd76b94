//! FPS: the XML format in which HUSTOJ and other judges exchange problems. Each `<item>` is one problem.

use std::collections::BTreeSet;

use super::documents::{elements, mebibytes, number, seconds, text_of, xml};
use super::reader::Reader;
use super::tree::Leaf;
use super::{Example, Format, Lint, Package, hustoj};
use crate::model::{Case, Problem, Size};
use crate::text::decode;

/// The size is limited because the whole file is read into memory.
const MAX_SIZE: Size = Size::mib(256);
const HARMLESS: &str =
    "title url description input output sample_input sample_output hint source img template remote_oj remote_id";

/// One child element of an `<item>`.
pub struct Element {
    tag: String,
    /// The value of its `language`, `unit` or `name` attribute.
    attribute: Option<String>,
    text: String,
}

/// Returns the path and the elements of each item. The path ends in the item's number, as in `bank.xml/2`.
pub fn items(file: &Leaf, shown: &str) -> Result<Vec<(String, Vec<Element>)>, String> {
    let mut bytes = Vec::new();
    match file.size() {
        Ok(size) if size > MAX_SIZE => return Err(format!("{shown} is larger than {MAX_SIZE}: split it")),
        _ => file.read(|from| from.read_to_end(&mut bytes)).map_err(|error| format!("cannot read {shown}: {error}"))?,
    };
    let text = decode(&bytes);
    let document = xml(&text).map_err(|error| format!("in {shown}: {error}"))?;
    let element = |node: roxmltree::Node<'_, '_>| {
        let tag = node.tag_name().name().to_owned();
        let attribute =
            ["language", "unit", "name"].into_iter().find_map(|name| node.attribute(name)).map(String::from);
        (node.is_element() && !HARMLESS.split(' ').any(|known| known == tag)).then(|| Element {
            tag,
            attribute,
            text: text_of(node),
        })
    };
    let items = elements(document.root_element(), "item").into_iter().enumerate();
    Ok(items
        .map(|(index, item)| (format!("{shown}/{}", index + 1), item.children().filter_map(element).collect()))
        .collect())
}

pub fn read(mut reader: Reader, item: Vec<Element>) -> Result<Package, String> {
    let (mut problem, mut examples, mut inputs, mut outputs) = (Problem::default(), Vec::new(), Vec::new(), Vec::new());
    for Element { tag, attribute, text } in item {
        let (fault, language) = (reader.fault("", format!("<{tag}>")), attribute.clone().unwrap_or_default());
        let amount = |units: [(&str, f64); 2]| {
            let unit = attribute.as_deref().unwrap_or(units[0].0);
            let factor = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
            let factor = factor.ok_or_else(|| format!("{fault}: the unit {unit:?} is not supported"))?.1;
            number(&text).map(|count| count * factor).map_err(|error| format!("{fault}: {error}"))
        };
        match tag.as_str() {
            "test_input" => inputs.push((attribute, reader.put(&tag, text.as_bytes())?)),
            "test_output" => outputs.push(reader.put(&tag, text.as_bytes())?),
            _ if text.trim().is_empty() => {}
            "time_limit" => problem.limits.cpu = Some(seconds(amount([("s", 1.0), ("ms", 1e-3)])?)),
            "memory_limit" => problem.limits.memory = Some(mebibytes(amount([("mb", 1.0), ("kb", 1.0 / 1024.0)])?)),
            "solution" => examples
                .push(Example { is_wrapped: true, ..reader.inline_example(examples.len() + 1, &language, &text)? }),
            "prepend" | "append" => hustoj::wrap(&mut problem, &tag, &language, &text),
            "spj" | "tpj" | "upj" => {
                let program = reader.inline_program(&tag, attribute.as_deref().unwrap_or("C++"), &text)?;
                let program = reader.complete(&tag, program)?;
                problem.judging.checkers = vec![hustoj::checker(&reader, &tag, program)];
            }
            _ => return Err(format!("{fault} is not supported")),
        }
    }
    if inputs.len() != outputs.len() {
        let (inputs, outputs) = (inputs.len(), outputs.len());
        reader.warn(
            Lint::Orphan,
            format!("{} has {inputs} test inputs and {outputs} outputs: those left over are no cases", reader.shown),
        );
    }
    let mut names = BTreeSet::new();
    for (index, ((name, input), answer)) in inputs.into_iter().zip(outputs).enumerate() {
        let number = index + 1;
        let name =
            name.filter(|name| !name.is_empty()).into_iter().chain([number.to_string(), format!("{number} again")]);
        problem.cases.push(Case::new(
            { name }.find(|name| names.insert(name.clone())).unwrap_or_default(),
            input,
            answer,
        ));
    }
    if problem.cases.is_empty() {
        return Err(format!("{} has no cases: it has no <test_input>, and samples alone decide nothing", reader.shown));
    }
    Package { examples, ..hustoj::package(Format::Fps, problem) }.finish(reader)
}
