//! Stores small blobs without syncs of their own (docs/store.md).
//!
//! The content goes into the database with the next transaction. Only when that is synced can the blob get its file.
//! The row stays until the file has been synced too, and a daemon that starts writes the files of all the rows again.
//! So a file with a blob's name is either on disk or has a row that is.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::params;

use super::{BlobHold, Blobs, Error, Store, Tables};
use crate::model::Digest;
use crate::parallel;

/// The largest blob that goes through the journal.
pub const SMALL_BLOB: usize = 16 << 10;
/// When the journal has this many blobs, or this many bytes of them, new blobs are synced one by one.
const MAX_BLOBS: usize = 16_384;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// The write is on disk when it returns.
    Synced,
    /// The write survives the daemon's death. It survives a power cut only once a later write has been synced.
    Deferred,
}

pub(super) struct Journal {
    blobs: Arc<Blobs>,
    entries: Mutex<JournalEntries>,
    emptying: Mutex<()>,
}

#[derive(Default)]
struct JournalEntries {
    last_number: i64,
    /// The blobs whose rows may not be on disk yet.
    new: Vec<JournalEntry>,
    /// The blobs whose rows are on disk, but whose files may not be.
    committed: Vec<JournalEntry>,
    /// These two count the entries of both lists, and those that a commit has taken out of `new` for the moment.
    count: usize,
    bytes: usize,
    /// Set after a failed sync. The kernel reports that only once, so a second sync of the same files would prove nothing.
    needs_new_files: bool,
}

#[derive(Clone)]
struct JournalEntry {
    number: i64,
    digest: Digest,
    content: Arc<[u8]>,
    has_row: bool,
}

impl JournalEntries {
    fn count_in(&mut self, number: i64, digest: Digest, content: &[u8]) -> JournalEntry {
        (self.last_number, self.count, self.bytes) = (number, self.count + 1, self.bytes + content.len());
        JournalEntry { number, digest, content: content.into(), has_row: false }
    }
}

impl Journal {
    pub fn new(blobs: Arc<Blobs>) -> Self {
        Self { blobs, entries: Mutex::default(), emptying: Mutex::default() }
    }

    /// Adds the new blobs to the open transaction, and calls `commit`.
    pub fn commit_with(
        &self,
        tables: &Tables<'_>,
        durability: Durability,
        commit: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut new, is_synced) = (std::mem::take(&mut self.entries.lock().new), durability == Durability::Synced);
        let _arrival = is_synced.then(|| self.blobs.arrivals.announce(new.iter().map(|it| it.digest).collect()));
        let insert = |number: i64, content: &[u8]| {
            tables.execute("INSERT INTO unsynced_blobs VALUES (?, ?)", params![number, content]).map(drop)
        };
        let write = || {
            new.iter().filter(|it| !it.has_row).try_for_each(|it| insert(it.number, &it.content))?;
            // SQLite syncs only a transaction that has written something, and the earlier rows need that sync.
            if is_synced && !new.is_empty() && new.iter().all(|entry| entry.has_row) {
                insert(0, &[])?;
                tables.execute("DELETE FROM unsynced_blobs WHERE number = 0", [])?;
            }
            commit()
        };
        let written = write();
        new.iter_mut().for_each(|entry| entry.has_row |= written.is_ok());
        match written.is_ok() && is_synced {
            true => new.into_iter().for_each(|entry| self.add_committed(entry)),
            false => drop(self.entries.lock().new.splice(..0, new)),
        }
        written
    }

    fn add_committed(&self, entry: JournalEntry) {
        self.blobs.arrivals.add(entry.digest, entry.content.clone());
        self.entries.lock().committed.push(entry);
    }
}

impl Store {
    /// Stores a blob together with the next write, if it is small, and otherwise at once. Returns whether it is stored
    /// already. `hold` must last until that write has returned.
    pub fn add_blob_with_next_write(&self, digest: Digest, content: &[u8], hold: &BlobHold) -> Result<bool, Error> {
        let is_full = |it: &JournalEntries| it.count >= MAX_BLOBS || it.bytes >= MAX_BYTES;
        if content.len() > SMALL_BLOB || is_full(&self.journal.entries.lock()) {
            return self.blobs.add(content, hold).map(|_| true);
        }
        hold.add(digest);
        let mut entries = self.journal.entries.lock();
        let number = entries.last_number + 1;
        let entry = entries.count_in(number, digest, content);
        entries.new.push(entry);
        Ok(false)
    }

    /// Stores every blob that waits for the next write. Until then, only a hold's transient copy of it can be read.
    pub fn commit_new_blobs(&self) -> Result<(), Error> {
        let entries = self.journal.entries.lock();
        let is_needed = entries.count > entries.committed.len();
        drop(entries);
        if is_needed { self.write(|_| Ok(())) } else { Ok(()) }
    }

    /// Writes and syncs the files of the blobs in the journal, and removes their rows.
    pub fn empty_journal(&self) -> Result<(), Error> {
        let _alone = self.journal.emptying.lock();
        self.commit_new_blobs()?;
        let mut committed = self.journal.entries.lock().committed.clone();
        let written = self.blobs.write_all_arrived();
        if written.is_err() {
            committed.retain(|entry| self.blobs.arrivals.content(entry.digest).is_none());
        }
        self.sync_and_forget(&committed).and(written)
    }

    /// The blobs must have their files.
    fn sync_and_forget(&self, committed: &[JournalEntry]) -> Result<(), Error> {
        if committed.is_empty() {
            return Ok(());
        }
        if std::mem::replace(&mut self.journal.entries.lock().needs_new_files, true) {
            committed.iter().try_for_each(|entry| self.blobs.write_again(entry.digest, &entry.content))?;
        }
        let files: BTreeSet<_> = committed.iter().map(|entry| self.blobs.stored_path(entry.digest)).collect();
        let folders: BTreeSet<_> = files.iter().filter_map(|file| file.parent()).collect();
        let sync = |path: &Path| match File::open(path) {
            // The blob has been collected or erased meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            file => file?.sync_all(),
        };
        let paths = Vec::from_iter(files.iter().map(|file| &**file).chain(folders));
        parallel::try_map(&paths, |path| sync(path))
            .and_then(|_| self.blobs.sync_new_shards())
            .map_err(|error| self.blobs.error(error))?;
        self.journal.entries.lock().needs_new_files = false;
        let numbers = BTreeSet::from_iter(committed.iter().map(|entry| entry.number));
        let sql = "DELETE FROM unsynced_blobs WHERE number IN (SELECT value FROM json_each(?))";
        self.write(|tables| {
            // Otherwise the content would stay in free pages, even after the blob has been collected.
            tables.database.pragma_update(None, "secure_delete", true)?;
            let deleted = serde_json::to_string(&numbers).map_err(Error::from).and_then(|it| tables.execute(sql, [it]));
            tables.database.pragma_update(None, "secure_delete", false)?;
            deleted
        })?;
        let mut entries = self.journal.entries.lock();
        entries.committed.retain(|entry| !numbers.contains(&entry.number));
        entries.count -= committed.len();
        entries.bytes -= committed.iter().map(|entry| entry.content.len()).sum::<usize>();
        Ok(())
    }

    /// Empties the write-ahead log, which may still have the content of blobs that have gone. If a reader is using the log,
    /// this does not wait, and later writes overwrite that content instead.
    pub(super) fn clear_log(&self) -> Result<(), Error> {
        self.writer.alone(|database| {
            let patience: u32 = database.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
            database.pragma_update(None, "busy_timeout", 0)?;
            let cleared = database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            database.pragma_update(None, "busy_timeout", patience).and(cleared)
        })
    }

    /// Takes over the rows that the last daemon has left, and writes their files again where that is needed.
    pub(super) fn replay_journal(&self) -> Result<(), Error> {
        let read = |row: &rusqlite::Row<'_>| Ok::<(i64, Vec<u8>), _>((row.get(0)?, row.get(1)?));
        let rows =
            self.read(|tables| tables.rows("SELECT number, content FROM unsynced_blobs ORDER BY 1", [], read))?;
        for (number, content) in rows {
            let entry = self.journal.entries.lock().count_in(number, Digest::of(&content), &content);
            self.journal.add_committed(JournalEntry { has_row: true, ..entry });
        }
        self.blobs.write_all_arrived().unwrap_or_else(|error| tracing::warn!("{error}"));
        Ok(())
    }
}

impl Tables<'_> {
    /// Returns the blobs whose content is in the database.
    pub(super) fn journaled_blobs(&self) -> Result<Vec<Digest>, Error> {
        self.rows("SELECT content FROM unsynced_blobs", [], |row| Ok(Digest::of(&row.get::<_, Vec<u8>>(0)?)))
    }
}
