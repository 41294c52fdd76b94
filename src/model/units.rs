//! Sizes and times, and how people write and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

const SIZE_UNITS: [(&str, u64); 4] = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
const TIME_UNITS: [(&str, u64); 5] =
    [("s", 1_000_000), ("ms", 1_000), ("min", 60_000_000), ("h", 3_600_000_000), ("d", 86_400_000_000)];

/// A number of bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema)]
pub struct Size(pub u64);

impl Size {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn times(self, factor: f64) -> Self {
        Self(rounded(self.0 as f64 * factor))
    }

    /// Formats the size exactly, in the form that a command-line flag takes.
    pub fn written(self) -> String {
        let whole = SIZE_UNITS.iter().find(|(_, bytes)| self.0 >= *bytes && self.0.is_multiple_of(*bytes));
        whole.map_or("0B".to_owned(), |(unit, bytes)| format!("{}{unit}", self.0 / bytes))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match SIZE_UNITS[..3].iter().find(|(_, bytes)| self.0 >= *bytes) {
            Some((unit, bytes)) if self.0.is_multiple_of(*bytes) => format!("{} {unit}", self.0 / bytes),
            Some((unit, bytes)) => format!("{:.1} {unit}", self.0 as f64 / *bytes as f64),
            None => format!("{} B", self.0),
        })
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let unit = if unit.is_empty() { "B" } else { unit };
        scale(number, unit, &SIZE_UNITS).map(Self).ok_or_else(|| {
            // Judges disagree on whether a megabyte is 10^6 or 2^20 bytes, so neither is assumed.
            let meant = SIZE_UNITS[..3]
                .iter()
                .map(|(name, _)| *name)
                .find(|name| unit.trim_end_matches(['b', 'B']).eq_ignore_ascii_case(&name[..1]));
            match meant {
                Some(name) => format!("the unit of {text:?} is ambiguous: write {number}{name}, or a number of bytes"),
                None => format!("{text:?} is not a size: write it like 8192, 64KiB, 128MiB or 1GiB"),
            }
        })
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrText)?.parse().map_err(de::Error::custom)
    }
}

/// A length of time. In JSON, a number of milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = f64)]
pub struct Time(u64);

impl Time {
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000)
    }

    pub const fn from_secs(secs: u64) -> Self {
        Self(secs * 1_000_000)
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    pub fn secs(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn times(self, factor: f64) -> Self {
        Self(rounded(self.0 as f64 * factor))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self(duration.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        Self::from_micros(time.0)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, unit) = match self.0 {
            1_000_000.. => (format!("{:.3}", self.0 as f64 / 1e6), "s"),
            _ => (format!("{:.1}", self.0 as f64 / 1e3), "ms"),
        };
        f.pad(&format!("{} {unit}", number.trim_end_matches('0').trim_end_matches('.')))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 1e3)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_millis(1).times(f64::deserialize(deserializer)?))
    }
}

/// A time as people write it, with its unit: `300ms`, `2.5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "2.5s", pattern = r"^ *([0-9]{1,8}(\.[0-9]{0,9})?|\.[0-9]{1,9}) *([mM]?[sS]|[mM][iI][nN]|[hHdD]) *$")]
pub struct WrittenTime(pub Time);

impl FromStr for WrittenTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        scale(number, unit, &TIME_UNITS).map(|micros| Self(Time(micros))).ok_or_else(|| {
            if unit.is_empty() && scale(number, "s", &TIME_UNITS).is_some() {
                format!("the time {text:?} needs its unit: write {number}s or {number}ms")
            } else {
                format!("{text:?} is not a time: write it like 300ms or 2.5s")
            }
        })
    }
}

impl fmt::Display for WrittenTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, unit) = match self.0.micros() {
            micros @ 1_000_000.. => (format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000), "s"),
            micros => (format!("{}.{:03}", micros / 1_000, micros % 1_000), "ms"),
        };
        write!(f, "{}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl Serialize for WrittenTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for WrittenTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrText)?.parse().map_err(de::Error::custom)
    }
}

/// Deserializes a field of type `u32` or `Option<u32>`. It accepts `3.0` as 3, as JSON Schema does.
pub fn whole<'de, D: Deserializer<'de>, T: de::DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let whole = value.as_f64().and_then(|number| number.to_string().parse::<u32>().ok());
    serde_json::from_value(whole.map_or(value, Into::into)).map_err(de::Error::custom)
}

/// Reads a number or a string as text, so that both get the parser's helpful error messages.
struct NumberOrText;

impl de::Visitor<'_> for NumberOrText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number with its unit, such as \"2s\" or \"128MiB\"")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn rounded(number: f64) -> u64 {
    number.round() as u64
}

/// Formats a score with at most four decimals.
pub fn points(score: f64) -> String {
    format!("{score:.4}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

/// Multiplies a decimal by its unit in integers, so that `0.1s` is exactly 100 ms.
fn scale(number: &str, unit: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    if *factor == 1 && !digits.is_multiple_of(divisor) {
        return None;
    }
    (digits.checked_mul(u128::from(*factor))? / divisor).try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sizes_and_times_parse_exactly() {
        for (text, bytes) in [("8192", 8192), ("128MiB", 128 << 20), ("1.5 gib", 3 << 29), ("0", 0), ("7B", 7)] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for (text, micros) in
            [("300ms", 300_000), ("2.5s", 2_500_000), ("0.1 s", 100_000), ("1min", 60_000_000), ("1h", 3_600_000_000)]
        {
            assert_eq!(text.parse(), Ok(WrittenTime(Time(micros))), "{text}");
        }
    }

    #[test]
    fn malformed_quantities_get_advice() {
        for (text, advice) in [
            ("128MB", "write 128MiB"),
            ("2g", "write 2GiB"),
            ("-1", "not a size"),
            ("1.5", "not a size"),
            ("", "not a size"),
            ("99999999999999999999GiB", "not a size"),
        ] {
            assert!(text.parse::<Size>().unwrap_err().contains(advice), "{text}");
        }
        for (text, advice) in
            [("2", "write 2s or 2ms"), ("fast", "not a time"), ("1,5s", "not a time"), ("1..s", "not a time")]
        {
            assert!(text.parse::<WrittenTime>().unwrap_err().contains(advice), "{text}");
        }
    }

    #[test]
    fn quantities_display_briefly() {
        assert_eq!(
            [Size(0), Size(8192), Size(8193), Size::mib(128)].map(|s| s.to_string()),
            ["0 B", "8 KiB", "8.0 KiB", "128 MiB"]
        );
        assert_eq!(
            [Time(0), Time(41_240), Time(2_500_000), Time(10_000_000)].map(|t| t.to_string()),
            ["0 ms", "41.2 ms", "2.5 s", "10 s"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn times_survive_json(micros in 0u64..1 << 40) {
            let (time, written) = (Time(micros), WrittenTime(Time(micros)));
            prop_assert_eq!(serde_json::from_str::<Time>(&serde_json::to_string(&time)?)?, time);
            prop_assert_eq!(serde_json::from_str::<WrittenTime>(&serde_json::to_string(&written)?)?, written);
        }

        #[test]
        fn what_is_written_reads_back(count in 0u64..3_000, shift in 0..33) {
            let (size, time) = (Size(count << shift), WrittenTime(Time(count << shift)));
            prop_assert_eq!((size.written().parse(), time.to_string().parse()), (Ok(size), Ok(time)));
        }

        #[test]
        fn no_text_is_both_a_size_and_a_time(text in "[0-9. ]{0,45}(s|ms|B|MiB|MB|\\PC{0,3})") {
            prop_assert!(text.parse::<Size>().is_err() || text.parse::<WrittenTime>().is_err());
        }
    }
}
