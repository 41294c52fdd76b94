//! The data types of judging: digests, limits, oracles, evidence, reports and the ledger's records.

mod binding;
mod digest;
mod evidence;
mod fleet;
mod function;
mod harness;
mod invocation;
mod job;
mod judging;
mod judging_checks;
mod labels;
mod language;
mod ledger;
mod limits;
mod oracle;
mod principal;
mod problem;
mod queue;
mod report;
#[cfg(test)]
mod revisions;
mod role;
mod search;
mod signature;
mod standing;
mod ticket;
mod token;
mod units;
mod validator;

pub use binding::*;
pub use digest::*;
pub use evidence::*;
pub use fleet::*;
pub use function::*;
pub use harness::*;
pub use invocation::*;
pub use job::*;
pub use judging::*;
pub use judging_checks::*;
pub use labels::*;
pub use language::*;
pub use ledger::*;
pub use limits::*;
pub use oracle::*;
pub use principal::{BudgetHolder, PerPrincipal, Principal};
pub use problem::*;
pub use queue::*;
pub use report::*;
pub use role::*;
pub use search::*;
pub use signature::*;
pub use standing::*;
pub use ticket::*;
pub use token::*;
pub use units::*;
pub use validator::*;

/// Use this with `skip_serializing_if`, to leave out a field that has its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Returns how many bytes the value takes as JSON, without keeping them.
pub fn json_length(value: &impl serde::Serialize) -> u64 {
    struct Counter(u64);

    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len() as u64;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("these types have only keys that JSON takes");
    counter.0
}

/// Gives an enum one spelling per variant, shared by JSON, TOML, flags, logs and digests.
///
/// The word is a `tt`: utoipa does not see through a `literal`, and would document the variants' names.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:tt),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant),+
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word),+ })
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("choose one of: {}", [$($word),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use words;

/// Serializes a type as the string that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;
