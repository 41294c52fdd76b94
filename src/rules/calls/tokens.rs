//! The form in which drivers read and write values. It is simple enough to need no parser in any language.
//!
//! Tokens are separated by white space. A number is decimal, a bool is 0 or 1, and a char is its code. A string is `x`
//! followed by its UTF-8 in hexadecimal. A list and a linked list are a length followed by the items. A tree is in
//! preorder, with `n` for a missing node. In place of any value, a driver may write `!` and a string, which describes a
//! result that does not have the right type.

use std::collections::VecDeque;
use std::fmt::{Display, Write};
use std::str::SplitAsciiWhitespace;

use serde_json::{Number, Value};

use crate::model::Type;

#[derive(Default)]
pub struct TokenWriter(String);

pub struct TokenReader<'a>(SplitAsciiWhitespace<'a>);

/// A binary tree whose nodes refer to their children by position, so that any depth needs no recursion.
#[derive(Default)]
struct BinaryTree(Vec<(Value, [Option<usize>; 2])>);

impl TokenWriter {
    pub fn token(&mut self, token: impl Display) {
        write!(self.0, "{token} ").expect("a string takes any text");
    }

    pub fn finish(self) -> String {
        self.0
    }

    pub fn value(&mut self, kind: &Type, value: &Value) -> Result<(), String> {
        match (kind, value) {
            (Type::Int, _) if value.as_i64().is_some_and(|it| i32::try_from(it).is_ok()) => self.token(value),
            (Type::Long, _) if value.is_i64() => self.token(value),
            (Type::Float, Value::Number(_)) => self.token(value),
            (Type::Bool, Value::Bool(flag)) => self.token(u8::from(*flag)),
            (Type::Char, Value::String(text)) if text.len() == 1 => self.token(text.as_bytes()[0]),
            (Type::String, Value::String(text)) => self.token(format_args!("x{}", hex::encode(text))),
            (Type::List(item), Value::Array(items)) => self.items(item, items)?,
            (Type::ListNode, Value::Array(items)) => self.items(&Type::Int, items)?,
            (Type::TreeNode, Value::Array(items)) => self.tree(&BinaryTree::from_levels(items)?)?,
            (Type::ListNode | Type::TreeNode, Value::Null) => self.value(kind, &Value::Array(Vec::new()))?,
            _ => return Err(format!("{:.60} is not {}", value.to_string(), described(kind))),
        }
        Ok(())
    }

    fn items(&mut self, kind: &Type, items: &[Value]) -> Result<(), String> {
        self.token(items.len());
        items.iter().try_for_each(|item| self.value(kind, item))
    }

    fn tree(&mut self, tree: &BinaryTree) -> Result<(), String> {
        let mut pending = vec![tree.root()];
        while let Some(node) = pending.pop() {
            match node.map(|node| &tree.0[node]) {
                Some((value, [left, right])) => {
                    self.value(&Type::Int, value).map(|()| pending.extend([right, left]))?
                }
                None => self.token('n'),
            }
        }
        Ok(())
    }
}

impl<'a> TokenReader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.split_ascii_whitespace())
    }

    /// An error describes what the candidate gave instead of a value of this type.
    pub fn value(&mut self, kind: &Type) -> Result<Value, String> {
        let token = self.token()?;
        self.value_from(token, kind)
    }

    fn token(&mut self) -> Result<&'a str, String> {
        match self.0.next() {
            Some("!") => Err(format!("{:.200}", self.0.next().and_then(string).unwrap_or_default())),
            token => token.ok_or_else(|| "less than a whole result".to_owned()),
        }
    }

    fn value_from(&mut self, token: &str, kind: &Type) -> Result<Value, String> {
        let value = match kind {
            // A result beyond 32 bits is an ordinary wrong answer.
            Type::Int | Type::Long => token.parse::<i64>().ok().map(Value::from),
            Type::Float => token.parse().ok().and_then(Number::from_f64).map(Value::from),
            Type::Bool => ["0", "1"].contains(&token).then(|| (token == "1").into()),
            Type::Char => token.parse().ok().and_then(char::from_u32).map(|it| it.to_string().into()),
            Type::String => string(token).map(Value::from),
            Type::List(item) => self.items(token, item)?,
            Type::ListNode => self.items(token, &Type::Int)?,
            Type::TreeNode => Some(self.tree(token)?.into_levels()),
        };
        value.ok_or_else(|| format!("{token:.60}, which is not {}", described(kind)))
    }

    fn items(&mut self, length: &str, kind: &Type) -> Result<Option<Value>, String> {
        length.parse::<usize>().ok().map(|length| (0..length).map(|_| self.value(kind)).collect()).transpose()
    }

    fn tree(&mut self, first: &str) -> Result<BinaryTree, String> {
        let (mut tree, mut token) = (BinaryTree::default(), first);
        // The parent and the side of the node that the token is for, and then of the nodes that come after it.
        let (mut place, mut pending) = (None::<(usize, usize)>, Vec::new());
        loop {
            if token != "n" {
                let node = tree.add(self.value_from(token, &Type::Int)?, place);
                pending.extend([(node, 1), (node, 0)]);
            }
            place = pending.pop();
            if place.is_none() {
                return Ok(tree);
            }
            token = self.token()?;
        }
    }
}

impl BinaryTree {
    fn root(&self) -> Option<usize> {
        (!self.0.is_empty()).then_some(0)
    }

    fn add(&mut self, value: Value, place: Option<(usize, usize)>) -> usize {
        let node = self.0.len();
        self.0.push((value, [None; 2]));
        if let Some((parent, side)) = place {
            self.0[parent].1[side] = Some(node);
        }
        node
    }

    /// Reads LeetCode's form: the nodes level by level, with null for each missing child of a node.
    fn from_levels(items: &[Value]) -> Result<Self, String> {
        let (mut tree, mut places) = (Self::default(), VecDeque::from([None]));
        for item in items {
            match (places.pop_front(), item) {
                (_, Value::Null) => {}
                (Some(place), _) => {
                    let node = tree.add(item.clone(), place);
                    places.extend([Some((node, 0)), Some((node, 1))]);
                }
                (None, _) => return Err(format!("the tree's node {item} has no parent")),
            }
        }
        Ok(tree)
    }

    fn into_levels(mut self) -> Value {
        let (mut items, mut pending) = (Vec::new(), VecDeque::from([self.root()]));
        while let Some(node) = pending.pop_front() {
            pending.extend(node.iter().flat_map(|&node| self.0[node].1));
            items.push(node.map_or(Value::Null, |node| self.0[node].0.take()));
        }
        while items.pop_if(|item| item.is_null()).is_some() {}
        items.into()
    }
}

fn string(token: &str) -> Option<String> {
    String::from_utf8(hex::decode(token.strip_prefix('x')?).ok()?).ok()
}

fn described(kind: &Type) -> String {
    match kind {
        Type::Int => "an int of 32 bits".to_owned(),
        Type::Long => "a long of 64 bits".to_owned(),
        Type::Float => "a finite float".to_owned(),
        Type::Char => "a char, which is one ASCII character".to_owned(),
        Type::String => "a string of Unicode text".to_owned(),
        other => format!("a {other}"),
    }
}
