//! Reads YAML, JSON and XML in bounded time and memory. An unknown key is an error, and is never silently ignored.

use roxmltree::{Document, Node, ParsingOptions};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::reader::Reader;
use crate::model::{Size, Time, WrittenTime};
use crate::text::decode;

const MAX_XML_NODES: u32 = 1_000_000;
/// This is large because a JSON file may contain the problem's statement, with its pictures.
const MAX_JSON: Size = Size::mib(16);

/// The keys of a mapping that have not been read yet. Reading a key removes it.
#[derive(Clone, Default)]
pub struct Keys {
    left: Map<String, Value>,
    /// The prefix of error messages: the file, and the keys that lead to this mapping.
    place: String,
}

impl Reader {
    /// Reads a YAML file. A missing file counts as an empty mapping.
    pub fn yaml(&self, path: &str) -> Result<Keys, String> {
        let text = if self.has(path) { self.text(path)? } else { String::new() };
        self.yaml_of(path, &text)
    }

    pub fn yaml_of(&self, path: &str, text: &str) -> Result<Keys, String> {
        let value = super::yaml::parse(text).map_err(|error| self.fault(path, error))?;
        Keys::of(value, format!("in {}: ", self.show(path)))
    }

    pub fn json(&self, path: &str) -> Result<Keys, String> {
        let value =
            serde_json::from_str(&decode(&self.bytes(path, MAX_JSON)?)).map_err(|error| self.fault(path, error))?;
        Keys::of(value, format!("in {}: ", self.show(path)))
    }
}

impl Keys {
    pub fn of(value: Value, place: String) -> Result<Self, String> {
        match value {
            Value::Null => Ok(Self { left: Map::new(), place }),
            Value::Object(left) => Ok(Self { left, place }),
            _ => Err(format!("{place}expected keys with values")),
        }
    }

    pub fn fault(&self, key: &str, what: impl std::fmt::Display) -> String {
        format!("{}{key:.200}: {what}", self.place)
    }

    pub fn names(&self) -> Vec<String> {
        self.left.keys().cloned().collect()
    }

    pub fn has(&self, key: &str) -> bool {
        self.left.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn is_list(&self, key: &str) -> bool {
        self.left.get(key).is_some_and(Value::is_array)
    }

    pub fn is_mapping(&self, key: &str) -> bool {
        self.left.get(key).is_some_and(Value::is_object)
    }

    /// Removes a key and returns its value. A null value counts as a missing key.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, String> {
        serde_json::from_value(self.left.remove(key).unwrap_or_default()).map_err(|error| self.fault(key, error))
    }

    /// Reads any scalar as text.
    pub fn word(&mut self, key: &str) -> Result<Option<String>, String> {
        self.take(key)?.map(|value| word(value).ok_or_else(|| self.fault(key, "expected a single value"))).transpose()
    }

    pub fn required(&mut self, key: &str) -> Result<String, String> {
        self.word(key)?.ok_or_else(|| self.fault(key, "it is missing"))
    }

    /// Reads a list of scalars, or a string that is split at white space.
    pub fn words(&mut self, key: &str) -> Result<Option<Vec<String>>, String> {
        let words = |value| match value {
            Value::Array(items) => items.into_iter().map(word).collect(),
            other => word(other).map(|text| text.split_whitespace().map(String::from).collect()),
        };
        self.take(key)?.map(|value| words(value).ok_or_else(|| self.fault(key, "expected a list of words"))).transpose()
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, String> {
        let flag = |word: String| match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(word),
        };
        self.word(key)?
            .map(flag)
            .transpose()
            .map_err(|word| self.fault(key, format!("{word:?} is neither true nor false")))
    }

    /// Removes a key, and returns whether it had a value.
    pub fn discard(&mut self, key: &str) -> bool {
        self.left.remove(key).is_some_and(|value| !value.is_null())
    }

    /// Reads a number, which may be in quotes.
    pub fn number(&mut self, key: &str) -> Result<Option<f64>, String> {
        self.word(key)?.map(|text| number(&text).map_err(|error| self.fault(key, error))).transpose()
    }

    pub fn whole<T: std::str::FromStr>(&mut self, key: &str) -> Result<Option<T>, String> {
        let text = self.word(key)?;
        text.map(|text| text.parse().map_err(|_| self.fault(key, format!("{text:?} is not a count")))).transpose()
    }

    pub fn mapping(&mut self, key: &str) -> Result<Self, String> {
        Self::of(self.left.remove(key).unwrap_or_default(), format!("{}{key}: ", self.place))
    }

    pub fn mappings(&mut self, key: &str) -> Result<Vec<Self>, String> {
        let items = self.take::<Vec<Value>>(key)?.unwrap_or_default().into_iter().enumerate();
        items.map(|(index, item)| Self::of(item, format!("{}{key}[{index}]: ", self.place))).collect()
    }

    /// Fails if a key has not been read, unless it is in `harmless`. That is a space-separated list of the keys that
    /// cannot change a verdict.
    pub fn finish(self, harmless: &str) -> Result<(), String> {
        match self.left.iter().find(|(key, value)| !value.is_null() && !harmless.split(' ').any(|known| known == *key))
        {
            Some((key, _)) => Err(format!("{}the key `{key}` is not supported", self.place)),
            None => Ok(()),
        }
    }
}

fn word(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub fn number(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("{text:?} is not a number"))
}

pub fn seconds(count: f64) -> WrittenTime {
    WrittenTime(Time::from_secs(1).times(count))
}

pub fn mebibytes(count: f64) -> Size {
    Size::mib(1).times(count)
}

/// Parses XML. A DTD is allowed because FPS files name one, but it is never fetched. Entity declarations are refused,
/// because entities could expand without limit.
pub fn xml(text: &str) -> Result<Document<'_>, String> {
    if text.split_once("<!DOCTYPE").is_some_and(|(_, rest)| rest.contains("<!ENTITY")) {
        return Err("it declares entities, which are not supported".into());
    }
    let options = ParsingOptions { allow_dtd: true, nodes_limit: MAX_XML_NODES, ..ParsingOptions::default() };
    Document::parse_with_options(text, options).map_err(|error| error.to_string())
}

/// Returns the elements below `node` at a path of tag names, such as `judging/testset`.
pub fn elements<'a, 'b>(node: Node<'a, 'b>, path: &str) -> Vec<Node<'a, 'b>> {
    path.split('/').fold(vec![node], |found, name| {
        found.iter().flat_map(Node::children).filter(|child| child.has_tag_name(name)).collect()
    })
}

pub fn text_of(node: Node<'_, '_>) -> String {
    node.children().filter(Node::is_text).filter_map(|child| child.text()).collect()
}
