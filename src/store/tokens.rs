//! Tokens. Only their hashes are stored.

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{Digest, Token};

#[derive(Clone)]
pub struct StoredToken {
    /// The public part of the token's text, by which it is looked up.
    pub selector: String,
    /// The digest of the token's whole text.
    pub hash: Digest,
    pub token: Token,
}

impl Tables<'_> {
    /// Returns the tokens in the order of their names.
    pub fn tokens(&self) -> Result<Vec<StoredToken>, Error> {
        self.rows("SELECT selector, json_quote(hash), record FROM tokens ORDER BY name", [], |row| {
            Ok(StoredToken { selector: row.get(0)?, hash: record(row, 1)?, token: record(row, 2)? })
        })
    }

    /// Replaces any token that has the same name.
    pub fn put_token(&self, stored: &StoredToken) -> Result<(), Error> {
        let values = params![stored.token.name, stored.selector, stored.hash.to_string(), json(&stored.token)?];
        self.execute("INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?)", values).map(drop)
    }
}
