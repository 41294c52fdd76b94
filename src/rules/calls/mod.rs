//! The cases of a problem with a signature: from their JSON to a driver's input, and from its output to a verdict.

mod matching;
mod tokens;

use serde_json::Value;

pub use self::matching::Mismatch;
use self::tokens::{TokenReader, TokenWriter};
use crate::model::{Callable, Comparison, Signature, Type};
use crate::text::strip_bom;

/// One case's input, checked against the signature.
pub struct Call<'a> {
    signature: &'a Signature,
    /// For a class: the methods that are called after the constructor, in order.
    methods: Vec<&'a Callable>,
    /// What the driver reads.
    pub driver_input: String,
}

/// Why a driver's output holds no result.
#[derive(Debug, PartialEq)]
pub enum NoResult {
    /// The program has exited before the function returned.
    EndedEarly,
    /// The result does not have the signature's type. The text says what it is.
    Invalid(String),
}

impl<'a> Call<'a> {
    pub fn parse(signature: &'a Signature, input: &[u8]) -> Result<Self, String> {
        let (values, mut writer, mut methods) = (json_values(input)?, TokenWriter::default(), Vec::new());
        if !signature.is_class() {
            write_arguments(&mut writer, &signature.entry, &values)?;
            return Ok(Self { signature, methods, driver_input: writer.finish() });
        }
        let [Value::Array(names), Value::Array(arguments)] = &values[..] else {
            return Err("it needs two lines: a list of names, and a list with the arguments of each call".into());
        };
        if names.len() != arguments.len() {
            return Err(format!("it has {} names, but {} lists of arguments", names.len(), arguments.len()));
        }
        if names.first().and_then(Value::as_str) != Some(&signature.entry.name) {
            return Err(format!("its first call must be of the constructor {}", signature.entry.name));
        }
        for (index, (name, arguments)) in names.iter().zip(arguments).enumerate() {
            let in_call = |error| format!("call {}: {error}", index + 1);
            let arguments = arguments.as_array().ok_or_else(|| in_call("its arguments are not a list".into()))?;
            if index == 0 {
                write_arguments(&mut writer, &signature.entry, arguments).map_err(in_call)?;
                writer.token(names.len() - 1);
                continue;
            }
            let position = signature.methods.iter().position(|method| name == &method.name);
            let position = position.ok_or_else(|| in_call(format!("there is no method {name}")))?;
            writer.token(position);
            write_arguments(&mut writer, &signature.methods[position], arguments).map_err(in_call)?;
            methods.push(&signature.methods[position]);
        }
        Ok(Self { signature, methods, driver_input: writer.finish() })
    }

    /// Checks an answer against the signature, and returns it in the form that `result` gives.
    pub fn answer(&self, text: &[u8]) -> Result<Value, String> {
        let [answer] = &json_values(text)?[..] else { return Err("it is not one JSON value".into()) };
        let normalised = |kind: &Type, value: &Value| {
            let mut writer = TokenWriter::default();
            writer.value(kind, value)?;
            TokenReader::new(&writer.finish()).value(kind)
        };
        let Some(kind) = self.result_type() else {
            let results = answer.as_array().filter(|results| results.len() == self.methods.len() + 1);
            let results = results.ok_or(format!("it is not a list of {} results", self.methods.len() + 1))?;
            let kinds = [None].into_iter().chain(self.methods.iter().map(|method| method.returns.as_ref()));
            let one = |(number, (kind, result)): (usize, (Option<&Type>, &Value))| match kind {
                Some(kind) => normalised(kind, result).map_err(|error| format!("call {number}: {error}")),
                None if result.is_null() => Ok(Value::Null),
                None => Err(format!("call {number} returns nothing, so its result must be null")),
            };
            return (1..).zip(kinds.zip(results)).map(one).collect();
        };
        normalised(kind, answer)
    }

    /// Reads what the driver wrote, as JSON in LeetCode's form.
    pub fn result(&self, output: &[u8]) -> Result<Value, NoResult> {
        let output = String::from_utf8_lossy(output);
        let Some(output) = output.trim_end().strip_suffix("end") else { return Err(NoResult::EndedEarly) };
        let mut reader = TokenReader::new(output);
        let Signature { entry, result_in, .. } = self.signature;
        let result = match self.result_type() {
            Some(kind) if result_in.is_some() && entry.returns.is_some() => first_items(&mut reader, kind),
            Some(kind) => reader.value(kind),
            None => {
                let mut of =
                    |method: &&Callable| method.returns.as_ref().map_or(Ok(Value::Null), |it| reader.value(it));
                [Ok(Value::Null)].into_iter().chain(self.methods.iter().map(&mut of)).collect()
            }
        };
        result.map_err(NoResult::Invalid)
    }

    /// Returns the first place in which the result differs from the answer.
    pub fn mismatch(&self, result: &Value, answer: &Value, comparison: &Comparison) -> Option<Mismatch> {
        let rule = matching::MatchRule::new(self.signature.order, comparison);
        let Some(kind) = self.result_type() else {
            return (1..).zip(&self.methods).find_map(|(index, method)| {
                let mismatch = rule.mismatch(method.returns.as_ref()?, &result[index], &answer[index])?;
                Some(mismatch.within(&format!("the result of call {} ({})", index + 1, method.name)))
            });
        };
        rule.mismatch(kind, result, answer).map(|mismatch| mismatch.within("the result"))
    }

    /// Returns `None` for a class, in which each call has its own type.
    fn result_type(&self) -> Option<&'a Type> {
        let Signature { entry, result_in, .. } = self.signature;
        result_in.map(|position| &entry.parameters[position].1).or(entry.returns.as_ref())
    }
}

/// Checks a case before it is stored. A checker may take an answer of any form.
pub fn check_case(signature: &Signature, input: &[u8], answer: Option<&[u8]>) -> Result<(), String> {
    let call =
        Call::parse(signature, input).map_err(|error| format!("its input does not fit the signature: {error}"))?;
    let checked = answer.map(|answer| call.answer(answer)).transpose();
    checked.map(drop).map_err(|error| format!("its answer does not fit the signature: {error}"))
}

fn json_values(text: &[u8]) -> Result<Vec<Value>, String> {
    let values = serde_json::Deserializer::from_slice(strip_bom(text)).into_iter();
    values.collect::<Result<_, _>>().map_err(|error| format!("it is not JSON: {error}"))
}

fn write_arguments(writer: &mut TokenWriter, callable: &Callable, values: &[Value]) -> Result<(), String> {
    let Callable { name, parameters, .. } = callable;
    if values.len() != parameters.len() {
        return Err(format!("the number of arguments is {}, but {name} takes {}", values.len(), parameters.len()));
    }
    parameters.iter().zip(values).try_for_each(|((name, kind), value)| {
        writer.value(kind, value).map_err(|error| format!("the argument {name}: {error}"))
    })
}

/// Reads a length and a list, and returns that many of the list's items.
fn first_items(reader: &mut TokenReader<'_>, kind: &Type) -> Result<Value, String> {
    let (length, list) = (reader.value(&Type::Int)?, reader.value(kind)?);
    let items =
        length.as_u64().zip(list.as_array()).and_then(|(length, items)| items.get(..usize::try_from(length).ok()?));
    items.map(Value::from).ok_or(format!("{length}, which is not a length within its list"))
}

#[cfg(test)]
mod tests;
