//! Parses YAML and keeps the original text of every scalar. `007`, `1.10` and `no` may be a program's arguments, so
//! they must not become numbers or booleans.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const MAX_NODES: usize = 200_000;

/// The structure of a document. The parser returns a scalar's original text only if it is asked for a string, so a
/// first pass has to find out where the scalars are.
enum YamlShape {
    Null,
    Scalar,
    List(Vec<YamlShape>),
    Mapping(Vec<YamlShape>),
}

struct ShapeVisitor;

pub fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    let options = || {
        serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! { max_nodes: MAX_NODES, max_depth: 32, max_total_scalar_bytes: 8 << 20 },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
        }
    };
    match serde_saphyr::from_str_with_options(text, options())? {
        YamlShape::Null => Ok(Value::Null),
        shape => {
            serde_saphyr::with_deserializer_from_str_with_options(text, options(), |from| (&shape).deserialize(from))
        }
    }
}

impl<'de> Deserialize<'de> for YamlShape {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ShapeVisitor)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, _: $type) -> Result<YamlShape, E> {
            Ok(YamlShape::Scalar)
        })+
    };
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = YamlShape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a mapping")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<YamlShape, E> {
        Ok(YamlShape::Null)
    }

    fn visit_none<E>(self) -> Result<YamlShape, E> {
        Ok(YamlShape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<YamlShape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(YamlShape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<YamlShape, A::Error> {
        let next = || entries.next_entry().map(|entry| entry.map(|(IgnoredAny, shape)| shape)).transpose();
        std::iter::from_fn(next).collect::<Result<_, _>>().map(YamlShape::Mapping)
    }
}

impl<'de> DeserializeSeed<'de> for &YamlShape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        match self {
            YamlShape::Null => IgnoredAny::deserialize(from).map(|_| Value::Null),
            YamlShape::Scalar => String::deserialize(from).map(Value::String),
            YamlShape::List(shapes) => from.deserialize_seq(Members(shapes)),
            YamlShape::Mapping(shapes) => from.deserialize_map(Members(shapes)),
        }
    }
}

struct Members<'a>(&'a [YamlShape]);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what the first pass found")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut shapes = self.0.iter();
        std::iter::from_fn(|| items.next_element_seed(shapes.next().unwrap_or(&YamlShape::Null)).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (mut shapes, mut map) = (self.0.iter(), Map::new());
        // A null key counts as an empty one.
        while let Some(key) = entries.next_key::<Option<String>>()? {
            map.insert(
                key.unwrap_or_default(),
                entries.next_value_seed(shapes.next().ok_or_else(|| A::Error::custom("a key too many"))?)?,
            );
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn scalars_stay_as_they_were_written() {
        let text = "a: &a {b: [y, no, 007, 1.10, 1e9, 100000000000000000000, 'null'], 1: ~}\nc: {<<: *a, d: []}\ne:";
        let own = json!(["y", "no", "007", "1.10", "1e9", "100000000000000000000", "null"]);
        let wanted = json!({"a": {"b": own, "1": null}, "c": {"b": own, "1": null, "d": []}, "e": null});
        assert_eq!(super::parse(text).unwrap(), wanted);
        assert_eq!(super::parse("# nothing\n").unwrap(), json!(null));
    }
}
