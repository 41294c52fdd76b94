//! Garbage collection. It removes old runs that were not accepted as results, and old blobs that nothing refers to.

use std::collections::HashSet;
use std::fs;

use jiff::Timestamp;
use rusqlite::params;

use super::queue::HAS_RUN;
use super::tables::record;
use super::{Error, Store, Tables};
use crate::model::{Candidate, Digest, Garbage, Invocation, Oracle, Problem};

/// How many rows are removed in one transaction. Other writers get their turn in between.
const BATCH: u32 = 1_000;
/// An SQL condition that is true for a row of `runs` that is garbage at the cutoff `?1`.
const EXPIRED: &str = "(finished <= ?1 AND NOT EXISTS (SELECT 1 FROM results WHERE run = runs.id))";
/// A cutoff that is earlier than every run.
pub(super) const NEVER: &str = "";
pub(super) const MANIFESTS: [(&str, &str); 3] =
    [("candidates", "candidate"), ("oracles", "oracle"), ("environments", "environment")];

impl Store {
    /// Removes the garbage from before `cutoff`, or only counts it in a dry run. This ends early once `stop` returns
    /// true.
    pub fn collect(&self, cutoff: Timestamp, dry_run: bool, stop: &dyn Fn() -> bool) -> Result<Garbage, Error> {
        let _alone = self.upkeep.lock();
        let (written, mut garbage) = (format!("{cutoff:.3}"), Garbage::default());
        let mut removed = Ok(());
        if dry_run {
            let sql = format!("SELECT count(*) FROM runs WHERE {EXPIRED}");
            let counted = self.read(|tables| tables.rows(&sql, [&written], |row| Ok(row.get::<_, u32>(0)?)))?;
            garbage.runs = counted[0] as usize;
        } else {
            // On a full disk this can fail. The sweep then still frees what it can.
            removed = self.remove_rows(&written, &mut garbage, stop);
        }

        self.sweep_blobs(cutoff, dry_run, &|_| false, &mut garbage, stop)?;
        removed.map(|()| garbage)
    }

    /// Removes the blobs from before `cutoff` that nothing refers to, unless `is_wanted` is true for them. No run is removed.
    pub fn collect_unused_blobs(
        &self,
        cutoff: Timestamp,
        is_wanted: &dyn Fn(Digest) -> bool,
        stop: &dyn Fn() -> bool,
    ) -> Result<Garbage, Error> {
        let (_alone, mut garbage) = (self.upkeep.lock(), Garbage::default());
        let expired = self.write(|tables| tables.expire_uploads(&format!("{cutoff:.3}")));
        self.sweep_blobs(cutoff, false, is_wanted, &mut garbage, stop)?;
        expired.map(|()| garbage)
    }

    fn sweep_blobs(
        &self,
        cutoff: Timestamp,
        dry_run: bool,
        is_wanted: &dyn Fn(Digest) -> bool,
        garbage: &mut Garbage,
        stop: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        if !dry_run {
            // Otherwise the next daemon could bring back a blob that is removed here. This can fail on a full disk.
            self.empty_journal().ok();
        }
        let (sweep, written) = (self.blobs.holds.sweep(), format!("{cutoff:.3}"));
        let needed = self.read(|tables| tables.needed_blobs(if dry_run { &written } else { NEVER }))?;
        for digest in self.blobs.all().take_while(|_| !stop()) {
            let digest = digest?;
            let remove = || {
                let path = self.blobs.stored_path(digest);
                let file = fs::symlink_metadata(&path)?;
                if Timestamp::try_from(file.modified()?).is_ok_and(|stored| stored <= cutoff) {
                    if !dry_run {
                        fs::remove_file(path)?;
                    }
                    garbage.blobs += 1;
                    garbage.blob_bytes.0 += file.len();
                }
                Ok(())
            };
            if !needed.contains(&digest) && !is_wanted(digest) {
                sweep.unless_spared(digest, remove).transpose().map_err(|source| self.blobs.error(source))?;
            }
        }
        if garbage.blobs > 0 && !dry_run {
            self.clear_log().ok();
        }
        Ok(())
    }

    fn remove_rows(&self, cutoff: &str, garbage: &mut Garbage, stop: &dyn Fn() -> bool) -> Result<(), Error> {
        self.remove_where("runs", EXPIRED, cutoff, stop, |count| garbage.runs += count)?;
        for (table, column) in MANIFESTS {
            self.remove_where(table, &format!("NOT {}", in_use(table, column)), NEVER, stop, drop)?;
        }
        self.remove_where("keys", &format!("?1 = ?1 AND NOT {HAS_RUN}"), NEVER, stop, drop)?;
        self.remove_where("rejudge_jobs", "record ->> 'ended' <= ?1", cutoff, stop, drop)?;
        let is_empty = "?1 = ?1 AND NOT EXISTS (SELECT 1 FROM run_summaries WHERE cohort = cohorts.id)";
        self.remove_where("cohorts", is_empty, NEVER, stop, drop)?;
        self.write(|tables| tables.expire_uploads(cutoff))
    }

    /// Removes the rows that match `condition`. The search for them blocks no writer, so each row is tested again as it
    /// is removed.
    fn remove_where(
        &self,
        table: &str,
        condition: &str,
        cutoff: &str,
        stop: &dyn Fn() -> bool,
        mut count: impl FnMut(usize),
    ) -> Result<(), Error> {
        let find = format!("SELECT rowid FROM {table} WHERE {condition}");
        let rows = self.read(|tables| tables.rows(&find, [cutoff], |row| Ok(row.get::<_, i64>(0)?)))?;
        let remove = format!("DELETE FROM {table} WHERE {condition} AND rowid = ?2");
        for batch in rows.chunks(BATCH as usize).take_while(|_| !stop()) {
            count(self.write(|tables| {
                batch.iter().map(|row| tables.execute(&remove, params![cutoff, row])).sum::<Result<_, _>>()
            })?);
            // The writer's lock is not fair, so without a pause this thread would get it again at once.
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    }
}

/// Returns an SQL condition that is true for a manifest that is used by a review, or by a run that outlasts the cutoff
/// `?1`.
pub(super) fn in_use(table: &str, column: &str) -> String {
    format!(
        "(EXISTS (SELECT 1 FROM reviews WHERE {column} = {table}.digest)
          OR EXISTS (SELECT 1 FROM runs WHERE {column} = {table}.digest AND (?1 = '{NEVER}' OR NOT {EXPIRED})))"
    )
}

impl Tables<'_> {
    /// Returns the blobs of every version, review and unfinished run, and of the runs that outlast `cutoff`.
    pub(super) fn needed_blobs(&self, cutoff: &str) -> Result<HashSet<Digest>, Error> {
        let mut needed = HashSet::new();
        self.each("SELECT manifest FROM versions", [], |row| {
            record(row, 0).map(|problem: Problem| needed.extend(problem.blobs()))
        })?;
        self.each("SELECT blobs FROM queue", [], |row| record(row, 0).map(|blobs: Vec<Digest>| needed.extend(blobs)))?;
        let manifests = |table, column| format!("SELECT manifest FROM {table} WHERE {}", in_use(table, column));
        self.each(&manifests("candidates", "candidate"), [cutoff], |row| {
            record(row, 0).map(|candidate: Candidate| needed.extend(candidate.files.iter().map(|file| file.content)))
        })?;
        self.each(&manifests("oracles", "oracle"), [cutoff], |row| {
            record(row, 0).map(|oracle: Oracle| needed.extend(oracle.blobs()))
        })?;
        let lone = format!(
            "SELECT invocation, json_quote(output) FROM executions JOIN runs ON id = executions.run WHERE NOT {EXPIRED}"
        );
        self.each(&lone, [cutoff], |row| {
            needed.extend(record::<Invocation>(row, 0)?.blobs().chain(record::<Option<Digest>>(row, 1)?));
            Ok(())
        })?;
        Ok(needed)
    }
}
