//! A function task: tests that call the candidate's functions (docs/functions.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Size, is_default, words};

const MOST_NAMES: usize = 100;
const MOST_HELPERS: Size = Size::mib(1);

words! {
    /// What the cases of a function task hold.
    #[derive(Default)]
    Style {
        /// The input is Python code, which must run to its end.
        #[default]
        Script = "script",
        /// The input has one argument on each line, and the answer is the result, all as JSON.
        Call = "call",
        /// The same, with the allowances that APPS needs.
        LooseCall = "loose_call",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Function {
    /// The functions that the tests take from the candidate.
    pub names: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub style: Style,
    /// Code that a completion continues. The tests run it first, for its helper functions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt: String,
    /// More code that the tests run first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helpers: String,
    /// For the tests' `random`.
    #[serde(default, deserialize_with = "seed")]
    pub seed: u32,
    /// Tests and candidate share one process, for functions that cannot work by value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weaker: bool,
}

fn seed<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    super::whole(deserializer).map(Option::unwrap_or_default)
}

impl Function {
    pub fn check(&self) -> Result<(), String> {
        let is_name = |name: &&String| {
            name.starts_with(|first: char| !first.is_numeric()) && name.chars().all(|c| c == '_' || c.is_alphanumeric())
        };
        let most = if self.style == Style::Script { MOST_NAMES } else { 1 };
        Err(match self.names.iter().find(|name| !is_name(name)) {
            Some(name) => format!("{name:?} is no function's name"),
            None if self.names.is_empty() => "it names no function".to_owned(),
            None if self.names.len() > most => format!("the style {} takes at most {most} of them", self.style),
            None if Size((self.prompt.len() + self.helpers.len()) as u64) > MOST_HELPERS => {
                format!("its prompt and helpers are larger than {MOST_HELPERS}")
            }
            None => return Ok(()),
        })
    }
}
