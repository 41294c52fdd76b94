//! The signature of a function or a class that candidates write in any language (docs/signatures.md).

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::{Function, words};

const MAX_DEPTH: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Int,
    Long,
    Float,
    Bool,
    Char,
    String,
    List(Box<Type>),
    ListNode,
    TreeNode,
}

/// A function, a constructor or a method.
#[derive(Debug, Clone, PartialEq)]
pub struct Callable {
    pub name: String,
    pub parameters: Vec<(String, Type)>,
    pub returns: Option<Type>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Signature {
    /// The function, or the constructor if there are `methods`.
    pub entry: Callable,
    pub methods: Vec<Callable>,
    /// The position of the argument in which the function leaves its result.
    pub result_in: Option<usize>,
    pub order: Order,
}

words! {
    /// Whether the order of a result's items matters.
    #[derive(Default)]
    Order {
        #[default]
        Fixed = "fixed",
        /// The items of the outermost list may come in any order.
        Any = "any",
        /// The items of every list may come in any order.
        AnyNested = "any_nested",
    }
}

words! {
    /// The kind of program that calls a candidate in a problem with a signature.
    Driver {
        Python = "python",
        Cpp = "cpp",
        Java = "java",
        JavaScript = "javascript",
        TypeScript = "typescript",
        Go = "go",
        Rust = "rust",
    }
}

impl Signature {
    pub(super) fn of(function: &Function) -> Result<Self, String> {
        let parse = |text: &String| Callable::parse(text).map_err(|error| format!("in {text:?}, {error}"));
        let (entry, methods) = (parse(&function.signature)?, function.methods.iter().map(parse));
        let methods: Vec<_> = methods.collect::<Result<_, _>>()?;
        let mut names = methods.iter().chain([&entry]).map(|method| &method.name).collect::<Vec<_>>();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("two methods are named {}", pair[0]));
        }
        let result_in = match methods.is_empty() {
            true => entry.result_in(&function.result_in)?,
            false if entry.returns.is_some() => {
                return Err("with methods, the signature is a constructor's, and returns nothing".into());
            }
            false if !function.result_in.is_empty() => return Err("result_in is not for a class with methods".into()),
            false => None,
        };
        let mut results = Vec::from_iter(methods.iter().chain([&entry]).flat_map(|it| &it.returns));
        results.extend(result_in.map(|position| &entry.parameters[position].1));
        if function.order != Order::Fixed && !results.iter().any(|kind| matches!(kind, Type::List(_))) {
            return Err("order is for a result that is a list".into());
        }
        Ok(Self { entry, methods, result_in, order: function.order })
    }

    pub fn is_class(&self) -> bool {
        !self.methods.is_empty()
    }

    /// Whether any argument or result has this type, or is a list of it.
    pub fn uses(&self, wanted: &Type) -> bool {
        let callables = self.methods.iter().chain([&self.entry]);
        let mut types = callables.flat_map(|it| it.parameters.iter().map(|(_, kind)| kind).chain(&it.returns));
        types.any(|kind| kind.innermost() == wanted)
    }
}

impl Callable {
    fn parse(text: &str) -> Result<Self, String> {
        static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)^(?:def\s+)?([^\s(]*)\s*\((.*)\)\s*(?:->(.*?))?:?$").expect("the pattern is valid")
        });
        let parts = SHAPE.captures(text.trim()).ok_or("the form is not NAME(ARGUMENT: TYPE, ...) -> TYPE")?;
        let mut parameters: Vec<(String, Type)> = Vec::new();
        for parameter in parts[2].split(',').map(str::trim).filter(|it| !["", "self"].contains(it)) {
            let (name, kind) = parameter.split_once(':').ok_or(format!("the argument {parameter:?} has no type"))?;
            let name = identifier(name.trim())?;
            if parameters.iter().any(|(other, _)| *other == name) {
                return Err(format!("two arguments are named {name}"));
            }
            parameters.push((name, Type::parse(kind, 0)?));
        }
        let returns = parts.get(3).map(|it| it.as_str().trim()).filter(|it| !["None", "void", "()"].contains(it));
        Ok(Self {
            name: identifier(&parts[1])?,
            parameters,
            returns: returns.map(|it| Type::parse(it, 0)).transpose()?,
        })
    }

    fn result_in(&self, name: &str) -> Result<Option<usize>, String> {
        let can_change = |kind: &Type| matches!(kind, Type::List(_) | Type::ListNode | Type::TreeNode);
        if name.is_empty() {
            let first = self.parameters.iter().position(|(_, kind)| can_change(kind));
            return match (&self.returns, first) {
                (Some(_), _) => Ok(None),
                (None, None) => Err(format!("{} returns nothing, and has no list or node to change", self.name)),
                (None, first) => Ok(first),
            };
        }
        let position = self.parameters.iter().position(|(own, _)| own == name);
        let position = position.ok_or(format!("result_in names {name:?}, which is not an argument"))?;
        match (&self.returns, &self.parameters[position].1) {
            (None, kind) if can_change(kind) => Ok(Some(position)),
            (Some(Type::Int), Type::List(_)) => Ok(Some(position)),
            (None, kind) => Err(format!("result_in names {name}, but a function cannot change a {kind}")),
            _ => Err("with result_in, the function returns nothing, or the length of the list as an int".into()),
        }
    }
}

impl Type {
    fn parse(text: &str, depth: usize) -> Result<Self, String> {
        static GENERIC: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)^(?:(?i:(list|vector|vec|array)|(optional))?\s*[\[<](.+)[\]>])$").expect("it is valid")
        });
        let text = text.trim().trim_end_matches("| None").trim_end();
        if depth > MAX_DEPTH {
            return Err(format!("lists are nested more than {MAX_DEPTH} deep"));
        }
        if let Some(item) = text.strip_suffix("[]") {
            return Ok(Self::List(Self::parse(item, depth + 1)?.into()));
        }
        if let Some(parts) = GENERIC.captures(text) {
            return match (Self::parse(&parts[3], depth + 1)?, parts.get(2)) {
                (item, None) => Ok(Self::List(item.into())),
                (node @ (Self::ListNode | Self::TreeNode), Some(_)) => Ok(node),
                (_, Some(_)) => Err("only a ListNode or a TreeNode can be optional".into()),
            };
        }
        Ok(match text.to_lowercase().as_str() {
            "int" | "integer" | "i32" | "int32" => Self::Int,
            "long" | "i64" | "int64" => Self::Long,
            "float" | "double" | "f64" | "float64" => Self::Float,
            "bool" | "boolean" => Self::Bool,
            "char" | "character" => Self::Char,
            "str" | "string" => Self::String,
            "listnode" => Self::ListNode,
            "treenode" => Self::TreeNode,
            _ => {
                return Err(format!(
                    "{text:?} is not a type: the types are int, long, float, bool, char, string, ListNode, TreeNode and list[TYPE]"
                ));
            }
        })
    }

    pub fn innermost(&self) -> &Self {
        match self {
            Self::List(item) => item.innermost(),
            other => other,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::List(item) => return write!(formatter, "list[{item}]"),
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::Char => "char",
            Self::String => "string",
            Self::ListNode => "ListNode",
            Self::TreeNode => "TreeNode",
        })
    }
}

/// A name goes into the source of a driver, so it must be a name in every language.
fn identifier(name: &str) -> Result<String, String> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric());
    match is_valid {
        true => Ok(name.to_owned()),
        false => Err(format!("{name:?} is not a name: use ASCII letters, digits and _, and start with a letter")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(settings: &str) -> Result<Signature, String> {
        Signature::of(&toml::from_str(settings).unwrap())
    }

    #[test]
    fn types_can_be_written_as_in_any_of_the_languages() {
        for (written, plain) in [
            ("List[List[int]]", "list[list[int]]"),
            ("vector<vector<i64>>", "list[list[long]]"),
            ("character[][]", "list[list[char]]"),
            ("[str]", "list[string]"),
            ("list[double[]]", "list[list[float]]"),
            ("list[int][]", "list[list[int]]"),
            ("List[Optional[ListNode]]", "list[ListNode]"),
            ("TreeNode | None", "TreeNode"),
        ] {
            let signature = parse(&format!("signature = 'def f(self, a: {written}) -> {written}:'")).unwrap();
            assert_eq!(signature.entry.parameters[0].1.to_string(), plain);
            assert_eq!(signature.entry.returns.unwrap().to_string(), plain);
        }
    }

    #[test]
    fn a_bad_signature_is_refused_with_its_cause() {
        for (settings, words) in [
            ("signature = 'f'", "the form is not"),
            ("signature = 'f(a) -> int'", "has no type"),
            ("signature = 'f(a: dict) -> int'", "\"dict\" is not a type"),
            ("signature = 'f(a: Optional[int]) -> int'", "can be optional"),
            ("signature = 'f(a: int, a: int) -> int'", "two arguments"),
            ("signature = 'f;g(a: int) -> int'", "is not a name"),
            ("signature = 'f(a: int)'", "returns nothing"),
            ("signature = 'f(a: int[])'\nresult_in = 'b'", "not an argument"),
            ("signature = 'f(a: str)'\nresult_in = 'a'", "cannot change a string"),
            ("signature = 'f(a: int[]) -> bool'\nresult_in = 'a'", "the length of the list"),
            ("signature = 'C() -> int'\nmethods = ['g()']", "a constructor's"),
            ("signature = 'C()'\nmethods = ['g()', 'g(a: int)']", "two methods"),
        ] {
            let error = parse(settings).unwrap_err();
            assert!(error.contains(words), "{settings}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_type_that_is_accepted_is_read_back_from_its_plain_form(text in r"(list|Optional|int|TreeNode|[\[\]<> ]){1,7}") {
            if let Ok(kind) = Type::parse(&text, 0) {
                prop_assert_eq!(Type::parse(&kind.to_string(), 0), Ok(kind));
            }
        }
    }
}
