//! A function task: tests that call the candidate's functions (docs/functions.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Order, Signature, Size, is_default, words};

const MAX_NAMES: usize = 100;
const MAX_HELPERS: Size = Size::mib(1);

words! {
    /// What the cases of a function task hold.
    #[derive(Default)]
    Style {
        /// The input is Python code, which must run to its end for the case to pass.
        #[default]
        Script = "script",
        /// The input has one argument on each line, and the answer is the result, all as JSON.
        Call = "call",
        /// Like `call`, with the looser matching that the APPS data set needs.
        LooseCall = "loose_call",
        /// Each line of the input is a list of arguments, and the function in `helpers` gives the expected result.
        EvalPlus = "evalplus",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Function {
    /// The functions that the tests take from the candidate. A script can also import them from `solution`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub names: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub style: Style,
    /// The code that a completion continues. The tests run it first, to get its helper functions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt: String,
    /// More code that the tests run first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helpers: String,
    /// Code that runs in the candidate's module before the candidate, such as imports that a solution may leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preamble: String,
    /// The seed for the `random` module in the tests.
    #[serde(default, deserialize_with = "seed")]
    pub seed: u32,
    /// Runs the tests and the candidate in one process, for tests that patch the candidate or share files with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weaker: bool,
    /// Runs the calls of all cases in one process of the candidate, in order, so that it keeps its state between them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_process: bool,
    /// A function or a constructor with its types, such as `twoSum(nums: list[int], target: int) -> list[int]`. With
    /// this, a driver calls the candidate, which need not be in Python.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature: String,
    /// The signatures of a class's methods. Each case is then a sequence of calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub methods: Vec<String>,
    /// The argument in which the function leaves its result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result_in: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Order,
}

fn seed<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    super::whole(deserializer).map(Option::unwrap_or_default)
}

impl Function {
    pub fn has_signature(&self) -> bool {
        !self.signature.is_empty()
    }

    pub fn is_script(&self) -> bool {
        self.style == Style::Script && !self.has_signature()
    }

    /// Whether each case is one call, or one sequence of calls, with its result as the answer.
    pub fn compares_results(&self) -> bool {
        !self.is_script() && self.style != Style::EvalPlus
    }

    pub fn signature(&self) -> Result<Option<Signature>, String> {
        self.has_signature().then(|| Signature::of(self)).transpose()
    }

    pub fn check(&self) -> Result<(), String> {
        if (self.prompt.len() + self.helpers.len() + self.preamble.len()) as u64 > MAX_HELPERS.0 {
            return Err(format!("its prompt, helpers and preamble are larger than {MAX_HELPERS}"));
        }
        match self.signature()? {
            Some(signature) => self.check_with(&signature),
            None => self.check_names(),
        }
    }

    fn check_with(&self, signature: &Signature) -> Result<(), String> {
        let of_python = [
            ("prompt", !self.prompt.is_empty()),
            ("helpers", !self.helpers.is_empty()),
            ("preamble", !self.preamble.is_empty()),
            ("weaker", self.weaker),
            ("shared_process", self.shared_process),
            ("another style than call", matches!(self.style, Style::LooseCall | Style::EvalPlus)),
            ("other names than its own", self.names.iter().any(|name| *name != signature.entry.name)),
        ];
        match of_python.into_iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(format!("a signature cannot be combined with {key}")),
            None => Ok(()),
        }
    }

    fn check_names(&self) -> Result<(), String> {
        let is_name = |name: &&String| {
            name.starts_with(|first: char| !first.is_numeric()) && name.chars().all(|c| c == '_' || c.is_alphanumeric())
        };
        let max_names = if self.is_script() { MAX_NAMES } else { 1 };
        Err(match self.names.iter().find(|name| !is_name(name)) {
            Some(name) => format!("{name:?} is no function's name"),
            None if !self.methods.is_empty() || !self.result_in.is_empty() || self.order != Order::Fixed => {
                "methods, result_in and order need a signature".to_owned()
            }
            None if self.shared_process && (self.weaker || !self.compares_results()) => {
                "shared_process needs the style call or loose_call, and cannot be weaker".to_owned()
            }
            None if self.weaker && self.style == Style::EvalPlus => "the style evalplus cannot be weaker".to_owned(),
            None if self.names.is_empty() && !self.is_script() => {
                "it has no signature, and names no function".to_owned()
            }
            None if self.names.len() > max_names => format!("the style {} takes at most {max_names} names", self.style),
            None => return Ok(()),
        })
    }
}
