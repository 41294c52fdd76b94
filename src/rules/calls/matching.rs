//! Compares a result with an answer. Both have been read as values of the same type.

use std::cmp::Ordering;

use serde_json::Value;

use crate::model::{Comparison, Order, Type};

/// LeetCode's tolerance, which applies if the problem sets none.
const USUAL_TOLERANCE: f64 = 1e-5;
/// How much of each side a mismatch shows.
const SHOWN: usize = 200;

#[derive(Debug, PartialEq)]
pub struct Mismatch {
    /// Where the two differ, in words.
    pub place: String,
    pub expected: String,
    pub found: String,
}

#[derive(Clone, Copy)]
pub struct MatchRule {
    order: Order,
    absolute: f64,
    relative: f64,
}

impl Mismatch {
    fn new(place: String, result: &Value, answer: &Value) -> Self {
        let [found, expected] = [result, answer].map(|value| match value.to_string() {
            text if text.chars().count() > SHOWN => format!("{text:.SHOWN$}…"),
            text => text,
        });
        Self { place, expected, found }
    }

    pub(super) fn within(self, whole: &str) -> Self {
        Self { place: format!("{whole} differs{}", self.place), ..self }
    }
}

impl MatchRule {
    pub fn new(order: Order, comparison: &Comparison) -> Self {
        let unset = if comparison.has_tolerance() { 0.0 } else { USUAL_TOLERANCE };
        let [absolute, relative] =
            [comparison.absolute_tolerance, comparison.relative_tolerance].map(|it| it.unwrap_or(unset));
        Self { order, absolute, relative }
    }

    pub fn mismatch(self, kind: &Type, result: &Value, answer: &Value) -> Option<Mismatch> {
        let path = self.first_difference(kind, result, answer)?;
        let place = match path.iter().rev().map(|index| format!("[{index}]")).collect::<String>() {
            path if path.is_empty() => path,
            path => format!(" first at {path}"),
        };
        Some(Mismatch::new(place, result, answer))
    }

    /// Returns the indexes that lead to the first difference, the innermost first.
    fn first_difference(self, kind: &Type, result: &Value, answer: &Value) -> Option<Vec<usize>> {
        let (Value::Array(found), Value::Array(wanted)) = (result, answer) else {
            let is_close =
                *kind == Type::Float && result.as_f64().zip(answer.as_f64()).is_some_and(|it| self.is_close(it));
            return (!is_close && result != answer).then(Vec::new);
        };
        let (item, inner) = match kind {
            Type::List(item) if self.order == Order::AnyNested => (&**item, self),
            Type::List(item) => (&**item, Self { order: Order::Fixed, ..self }),
            _ => (&Type::Int, self),
        };
        if self.order != Order::Fixed && matches!(kind, Type::List(_)) {
            return (!inner.has_same_items(item, found, wanted)).then(Vec::new);
        }
        let mut pairs = found.iter().zip(wanted).enumerate();
        let first = pairs.find_map(|(index, (found, wanted))| {
            inner.first_difference(item, found, wanted).map(|path| [path, vec![index]].concat())
        });
        first.or_else(|| (found.len() != wanted.len()).then(|| vec![found.len().min(wanted.len())]))
    }

    fn has_same_items(self, kind: &Type, found: &[Value], wanted: &[Value]) -> bool {
        let [found, mut wanted] = [found, wanted].map(|items| {
            let mut items = items.to_vec();
            self.sort(kind, &mut items);
            items
        });
        let is_same = |a: &Value, b: &Value| self.first_difference(kind, a, b).is_none();
        if *kind.innermost() != Type::Float || *kind == Type::Float {
            return found.len() == wanted.len() && found.iter().zip(&wanted).all(|(a, b)| is_same(a, b));
        }
        // Lists of floats that are only close may sort differently, so each needs a search. It usually ends at once.
        wanted.reverse();
        found.len() == wanted.len()
            && found.iter().all(|a| wanted.iter().rposition(|b| is_same(a, b)).map(|it| wanted.remove(it)).is_some())
    }

    /// Sorts items of this type, and the lists within them whose order does not matter.
    fn sort(self, kind: &Type, items: &mut [Value]) {
        if let (Type::List(inner), Order::AnyNested) = (kind, self.order) {
            items.iter_mut().filter_map(Value::as_array_mut).for_each(|list| self.sort(inner, list));
        }
        items.sort_by(ordering);
    }

    fn is_close(self, (found, wanted): (f64, f64)) -> bool {
        let allowed = self.absolute.max(self.relative * wanted.abs());
        // Both were rounded when they were parsed. Allow for that, so that 1.01 is within 0.01 of 1.
        let rounding = 2.0 * f64::EPSILON * found.abs().max(wanted.abs());
        (found - wanted).abs() <= allowed + rounding.min(allowed)
    }
}

fn ordering(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.iter().zip(b).map(|(a, b)| ordering(a, b)).find(|it| it.is_ne()).unwrap_or(a.len().cmp(&b.len()))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() && b.is_f64() => {
            a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal)
        }
        _ => (a.as_i64(), a.as_str(), a.as_bool()).cmp(&(b.as_i64(), b.as_str(), b.as_bool())),
    }
}
