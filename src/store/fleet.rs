//! A coordinator's current environments.

use std::collections::BTreeMap;

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::Adoption;

impl Tables<'_> {
    pub fn current_environments(&self) -> Result<BTreeMap<String, Adoption>, Error> {
        let rows = self
            .rows("SELECT language, record FROM current_environments", [], |row| Ok((row.get(0)?, record(row, 1)?)));
        rows.map(BTreeMap::from_iter)
    }

    pub fn set_environment(&self, language: &str, adoption: &Adoption) -> Result<(), Error> {
        self.execute("INSERT OR REPLACE INTO current_environments VALUES (?, ?)", params![language, json(adoption)?])
            .map(drop)
    }
}
