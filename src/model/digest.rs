//! SHA-256 digests, and the canonical encoding they are taken over (docs/digests.md).

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, Read};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use utoipa::ToSchema;

/// A SHA-256 digest: `sha256:` and 64 lower-case hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, pattern = "^sha256:[0-9a-f]{64}$")]
pub struct Digest([u8; 32]);

super::serde_as_text!(Digest);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn of_reader(mut reader: impl Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        let mut block = vec![0; 1 << 16];
        loop {
            match reader.read(&mut block)? {
                0 => return Ok(hasher.finish()),
                count => hasher.update(&block[..count]),
            }
        }
    }

    pub(crate) fn bytes(&self) -> [u8; 32] {
        self.0
    }

    pub fn hex(&self) -> String {
        let mut digits = vec![0; 64];
        hex::encode_to_slice(self.0, &mut digits).expect("each byte has two digits");
        String::from_utf8(digits).expect("digits are ASCII")
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        text.strip_prefix("sha256:")
            .filter(|digits| !digits.bytes().any(|digit| digit.is_ascii_uppercase()))
            .and_then(|digits| hex::decode_to_slice(digits, &mut bytes).ok())
            .map(|()| Self(bytes))
            .ok_or("a digest is \"sha256:\" and 64 lower-case hexadecimal digits")
    }
}

/// Takes the digest of bytes that arrive in pieces.
#[derive(Clone, Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The canonical encoding: a kind, and then pairs of a key and a value. Each string is prefixed with its length.
///
/// A field that a later release adds must be left out when it has its default value, so that old digests stay the same.
pub struct Encoding(Hasher);

impl Encoding {
    pub fn new(kind: &str) -> Self {
        let mut encoding = Self(Hasher::default());
        encoding.string(kind);
        encoding
    }

    pub fn field(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.string(key);
        self.string(&value.to_string());
        self
    }

    pub fn each<T: Display>(&mut self, key: &str, values: impl IntoIterator<Item = T>) -> &mut Self {
        values.into_iter().fold(self, |encoding, value| encoding.field(key, value))
    }

    /// One field for each of the `leaves` of a value.
    pub fn tree(&mut self, root: &str, value: &impl Serialize) -> &mut Self {
        let spell = |leaf: Value| match leaf {
            Value::String(text) => text,
            Value::Number(number) if number.is_f64() => format!("{:016x}", number.as_f64().unwrap_or(0.0).to_bits()),
            other => other.to_string(),
        };
        leaves(value)
            .into_iter()
            .fold(self, |encoding, (path, leaf)| encoding.field(&format!("{root}{path}"), spell(leaf)))
    }

    pub fn finish(self) -> Digest {
        self.0.finish()
    }

    fn string(&mut self, text: &str) {
        self.0.update(&(text.len() as u64).to_be_bytes());
        self.0.update(text.as_bytes());
    }
}

/// Returns the leaf values of an object's JSON, by JSON Pointer. Nulls are left out, and an empty list or object is a
/// leaf.
pub fn leaves(object: &impl Serialize) -> BTreeMap<String, Value> {
    let mut leaves = BTreeMap::new();
    let mut open = vec![(String::new(), serde_json::to_value(object).expect("the model has only string keys"))];
    while let Some((path, value)) = open.pop() {
        let below = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        match value {
            Value::Object(fields) if path.is_empty() || !fields.is_empty() => {
                open.extend(fields.into_iter().map(|(key, value)| (below(&key), value)));
            }
            Value::Array(items) if !items.is_empty() => {
                open.extend(items.into_iter().enumerate().map(|(index, item)| (below(&index.to_string()), item)));
            }
            Value::Null => {}
            leaf => drop(leaves.insert(path, leaf)),
        }
    }
    leaves
}

macro_rules! typed_digest {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
        pub struct $name(pub(super) Digest);

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

typed_digest!(
    /// The digest of a candidate's source.
    CandidateDigest
);
typed_digest!(
    /// The digest of an oracle: the cases, and how they are checked and scored.
    OracleDigest
);
typed_digest!(
    /// The digest of an environment: limits, language, toolchain and sandbox.
    EnvironmentDigest
);
