//! The nouns of judging: digests, limits, oracles, evidence, reports and the ledger's records. Data only.

mod binding;
mod digest;
mod evidence;
mod fleet;
mod function;
mod judging;
mod language;
mod ledger;
mod limits;
mod oracle;
mod problem;
mod queue;
mod report;
mod role;
mod units;

pub use binding::*;
pub use digest::*;
pub use evidence::*;
pub use fleet::*;
pub use function::*;
pub use judging::*;
pub use language::*;
pub use ledger::*;
pub use limits::*;
pub use oracle::*;
pub use problem::*;
pub use queue::*;
pub use report::*;
pub use role::*;
pub use units::*;

/// For fields that are left out at their defaults.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
