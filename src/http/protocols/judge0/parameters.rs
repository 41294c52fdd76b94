//! The fields of a submission as they arrive and as they are kept, and what can be wrong with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::http::protocols::snippet::decode_base64;
use crate::model::Digest;

const MAX_WORDS_LENGTH: usize = 512;

/// The fields of a request. As in Rails, a number or a flag can come as a string.
#[derive(Default, Deserialize)]
pub struct Parameters(pub Map<String, Value>);

/// What is wrong with each field.
#[derive(Default, Serialize)]
pub struct Errors(BTreeMap<&'static str, Vec<String>>);

/// What a ticket keeps of its submission. Tickets are stored, so this is part of the database's schema.
#[derive(Serialize, Deserialize)]
pub struct Details {
    pub language_id: u32,
    /// The request's fields that are blobs.
    pub contents: BTreeMap<String, Digest>,
    /// The request's other fields, as a reply shows them.
    pub fields: Map<String, Value>,
}

impl Parameters {
    /// Returns `None` for a field that is missing or null.
    pub fn text(&self, name: &str) -> Result<Option<String>, String> {
        match self.0.get(name).unwrap_or(&Value::Null) {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone())),
            Value::Array(_) | Value::Object(_) => Err("must be a string".to_owned()),
            other => Ok(Some(other.to_string())),
        }
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, String> {
        let parse = |text: String| {
            text.trim().parse().ok().filter(|it: &f64| it.is_finite()).ok_or("is not a number".to_owned())
        };
        self.text(name)?.filter(|text| !text.trim().is_empty()).map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, String> {
        match self.text(name)?.unwrap_or_default().to_lowercase().as_str() {
            "" | "false" | "0" | "f" | "off" => Ok(false),
            "true" | "1" | "t" | "on" => Ok(true),
            _ => Err("must be true or false".to_owned()),
        }
    }

    pub fn bytes(&self, name: &str, is_base64: bool) -> Result<Option<Arc<[u8]>>, String> {
        let bytes = |text: String| if is_base64 { decode_base64(&text) } else { Ok(text.into_bytes()) };
        Ok(self.text(name)?.map(bytes).transpose()?.map(Arc::from))
    }

    /// Splits a field into words, with a shell's rules for quotes. Nothing is expanded, and no shell sees the words.
    pub fn words(&self, name: &str) -> Result<Vec<String>, String> {
        match self.text(name)?.unwrap_or_default() {
            text if text.chars().count() > MAX_WORDS_LENGTH => {
                Err(format!("is too long (maximum is {MAX_WORDS_LENGTH} characters)"))
            }
            text if text.contains('\0') => Err("has a NUL character".to_owned()),
            text => shlex::split(&text).ok_or("has a quote that is not closed".to_owned()),
        }
    }
}

impl Errors {
    pub fn of(field: &'static str, message: impl ToString) -> Self {
        Self([(field, vec![message.to_string()])].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, field: &'static str, message: impl ToString) {
        self.0.entry(field).or_default().push(message.to_string());
    }

    /// Returns the field's value, or notes its error and returns a default.
    pub fn take<T: Default>(&mut self, field: &'static str, read: impl FnOnce(&str) -> Result<T, String>) -> T {
        read(field).unwrap_or_else(|message| {
            self.add(field, message);
            T::default()
        })
    }
}
