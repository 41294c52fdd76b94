//! Erases the runs that have certain labels, so that nothing of them can be read from the state folder any more.
//!
//! One transaction removes the rows, and records what is left to do. So an erasure that a crash interrupts is finished
//! later.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::thread::sleep;
use std::time::Duration;

use super::collect::{MANIFESTS, NEVER, in_use};
use super::queue::HAS_RUN;
use super::search::RunSearch;
use super::tables::record;
use super::{Error, Store, Tables};
use crate::model::{
    AuditInfo, Candidate, Digest, Erasure, HistoryEvent, Invocation, KeptRun, Labels, Oracle, RunFilter, has_labels,
};

const PAGE: usize = 1_000;
const PAUSE: Duration = Duration::from_millis(100);
/// A run that has only just ended may still hold its blobs, so a blob that is in use is tried this many times. After
/// that, another request must be using the same content.
const TRIES: usize = 10;

impl Store {
    /// Removes the rows of the runs. Call `finish_erasure` afterwards.
    pub fn erase(&self, labels: &Labels, act: &AuditInfo) -> Result<Erasure, Error> {
        let _alone = self.upkeep.lock();
        self.write(|tables| {
            let mut blobs = HashSet::new();
            let erasure = tables.each_erasable(labels, |run| tables.erase_run(run, &mut blobs))?;
            tables.execute(&format!("DELETE FROM keys WHERE NOT {HAS_RUN}"), [])?;
            // A job's filter may name the person too.
            for job in tables.jobs_where("true", [])?.iter().filter(|it| has_labels(&it.job.filter.labels, labels)) {
                tables.execute("DELETE FROM rejudge_jobs WHERE number = ?", [job.number])?;
            }
            for blob in blobs.iter().map(|digest| Some(digest.to_string())).chain([None]) {
                tables.execute("INSERT OR IGNORE INTO unfinished_erasure VALUES (?)", [blob])?;
            }
            let event = HistoryEvent::Erased { keys: labels.keys().cloned().collect(), runs: erasure.erased };
            tables.log(act, None, event).map(|_| erasure)
        })
    }

    /// Returns what `erase` would do.
    pub fn plan_erasure(&self, labels: &Labels) -> Result<Erasure, Error> {
        self.read(|tables| tables.each_erasable(labels, |_| Ok(())))
    }

    /// Removes the blobs that only the erased runs needed, calls `remove_derived`, and rewrites the database. This does
    /// nothing if no erasure is unfinished.
    pub fn finish_erasure(&self, remove_derived: impl FnOnce()) -> Result<(), Error> {
        let _alone = self.upkeep.lock();
        let sql = "SELECT json_quote(blob) FROM unfinished_erasure";
        let left: Vec<Option<Digest>> = self.read(|tables| tables.records(sql, []))?;
        if left.is_empty() {
            return Ok(());
        }
        self.empty_journal()?;
        let mut blobs: Vec<_> = left.into_iter().flatten().collect();
        for attempt in 0..TRIES {
            if !blobs.is_empty() {
                sleep(if attempt == 0 { Duration::ZERO } else { PAUSE });
                blobs = self.remove_unless_needed(blobs)?;
            }
        }
        remove_derived();
        self.write(|tables| tables.execute("DELETE FROM unfinished_erasure WHERE blob IS NOT NULL", []))?;
        self.rewrite()?;
        self.write(|tables| tables.execute("DELETE FROM unfinished_erasure", [])).map(drop)
    }

    /// Returns the blobs that nothing refers to, but that could not be removed because they are in use.
    fn remove_unless_needed(&self, blobs: Vec<Digest>) -> Result<Vec<Digest>, Error> {
        let (sweep, mut in_use, mut removed) = (self.blobs.holds.sweep(), Vec::new(), Vec::new());
        let needed = self.read(|tables| tables.needed_blobs(NEVER))?;
        for digest in blobs.into_iter().filter(|digest| !needed.contains(digest)) {
            let path = self.blobs.stored_path(digest);
            let Some(outcome) = sweep.unless_spared(digest, || fs::remove_file(&path)) else {
                in_use.push(digest);
                continue;
            };
            match outcome.and_then(|()| File::open(path.parent().unwrap_or(&path))?.sync_all()) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(self.blobs.error(error)),
                _ => removed.push(digest),
            }
        }
        let sql = "DELETE FROM uploads WHERE digest IN (SELECT value FROM json_each(?))";
        self.write(|tables| tables.execute(sql, [serde_json::to_string(&removed)?]))?;
        Ok(in_use)
    }

    /// Deleted rows stay in free pages, in the unused parts of other pages, and in the write-ahead log. SQLite's
    /// `secure_delete` misses the copies that it leaves when it moves rows between pages, so all pages are written anew.
    fn rewrite(&self) -> Result<(), Error> {
        self.writer.alone(|it| it.execute_batch("VACUUM"))?;
        // The log can be emptied only once no reader uses it, and a reader may be waiting for the writer's lock.
        while self
            .writer
            .alone(|it| it.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0)))?
        {
            sleep(PAUSE);
        }
        Ok(())
    }
}

impl Tables<'_> {
    fn each_erasable(
        &self,
        labels: &Labels,
        mut erase: impl FnMut(&str) -> Result<(), Error>,
    ) -> Result<Erasure, Error> {
        let (filter, mut erasure) = (RunFilter { labels: labels.clone(), ..RunFilter::default() }, Erasure::default());
        let mut after = None;
        loop {
            let page = self.search(&RunSearch { after: after.as_ref(), ..RunSearch::of(&filter) }, PAGE)?;
            let Some(last) = page.last() else { return Ok(erasure) };
            after = Some(last.key());
            for run in page.into_iter().map(|summary| summary.run) {
                let results: Vec<String> =
                    self.rows("SELECT id FROM results WHERE run = ?", [&run], |row| Ok(row.get(0)?))?;
                if results.is_empty() {
                    erase(&run)?;
                    erasure.erased += 1;
                }
                erasure.refused.extend(results.into_iter().map(|result| KeptRun { run: run.clone(), result }));
            }
        }
    }

    /// Removes a run's rows, and adds to `blobs` those that the run may have been the last to need.
    pub fn erase_run(&self, run: &str, blobs: &mut HashSet<Digest>) -> Result<(), Error> {
        self.each("SELECT invocation, json_quote(output) FROM executions WHERE run = ?", [run], |row| {
            blobs.extend(record::<Invocation>(row, 0)?.blobs().chain(record::<Option<Digest>>(row, 1)?));
            Ok(())
        })?;
        let sql = "DELETE FROM runs WHERE id = ? RETURNING candidate, oracle, environment";
        let read = |row: &rusqlite::Row<'_>| Ok::<[Option<String>; 3], _>([row.get(0)?, row.get(1)?, row.get(2)?]);
        for ((table, column), digest) in MANIFESTS.into_iter().zip(self.rows(sql, [run], read)?.into_iter().flatten()) {
            let sql =
                format!("DELETE FROM {table} WHERE digest = ?2 AND NOT {} RETURNING manifest", in_use(table, column));
            self.each(&sql, rusqlite::params![NEVER, digest], |row| {
                match table {
                    "candidates" => blobs.extend(record::<Candidate>(row, 0)?.files.iter().map(|file| file.content)),
                    "oracles" => blobs.extend(record::<Oracle>(row, 0)?.blobs()),
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
