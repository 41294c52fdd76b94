//! Stores small blobs without syncs of their own (docs/store.md).
//!
//! The content goes into the database with the next transaction. Once that is synced, the blob's file gets its name.
//! The row stays until the file has been synced too, and a daemon that starts writes the files of all the rows again.
//! So a file with a blob's name is either on disk or has a row that is.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::params;
use tempfile::TempPath;

use super::{BlobHold, Blobs, Error, Store, Tables};
use crate::model::Digest;
use crate::parallel;

/// The largest blob that goes through the journal.
pub const SMALL_BLOB: usize = 16 << 10;
/// When the journal has this many blobs, or this many bytes of them in memory, new blobs are synced one by one.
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
    /// The blobs whose files have no name yet.
    unnamed: Vec<JournalEntry>,
    /// These two also count the entries that a commit has taken out of `unnamed` for the moment.
    unnamed_count: usize,
    unnamed_bytes: usize,
    /// The blobs whose files have a name, but may not be on disk, with the numbers of their rows.
    unsynced: Vec<(i64, Digest)>,
    /// Set after a failed sync. The kernel reports that only once, so a second sync of the same files would prove nothing.
    needs_new_files: bool,
}

struct JournalEntry {
    number: i64,
    digest: Digest,
    content: Vec<u8>,
    /// This is `None` after a failure to name it.
    file: Option<TempPath>,
    has_row: bool,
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
        let (mut unnamed, is_synced) =
            (std::mem::take(&mut self.entries.lock().unnamed), durability == Durability::Synced);
        let _arrival = is_synced.then(|| self.blobs.arrivals.announce(unnamed.iter().map(|it| it.digest).collect()));
        let insert = |number: i64, content: &[u8]| {
            tables.execute("INSERT INTO unsynced_blobs VALUES (?, ?)", params![number, content]).map(drop)
        };
        let write = || {
            unnamed.iter().filter(|it| !it.has_row).try_for_each(|it| insert(it.number, &it.content))?;
            // SQLite syncs only a transaction that has written something, and the earlier rows need that sync.
            if is_synced && !unnamed.is_empty() && unnamed.iter().all(|entry| entry.has_row) {
                insert(0, &[])?;
                tables.execute("DELETE FROM unsynced_blobs WHERE number = 0", [])?;
            }
            commit()
        };
        let committed = write();
        let (mut named, mut named_bytes) = (Vec::new(), 0);
        if committed.is_ok() {
            unnamed.retain_mut(|entry| {
                entry.has_row = true;
                let is_named = is_synced && self.name(entry);
                if is_named {
                    named.push((entry.number, entry.digest));
                    named_bytes += entry.content.len();
                }
                !is_named
            });
        }
        let mut entries = self.entries.lock();
        entries.unnamed.splice(..0, unnamed);
        entries.unnamed_count -= named.len();
        entries.unsynced.extend(named);
        entries.unnamed_bytes -= named_bytes;
        committed
    }

    /// After a failure the blob keeps its row, and the next commit tries again.
    fn name(&self, JournalEntry { digest, content, file, .. }: &mut JournalEntry) -> bool {
        let file = file.take().filter(|file| file.exists()).map_or_else(|| self.blobs.write_unnamed(content), Ok);
        let named = file.and_then(|file| self.blobs.name_unsynced(*digest, content, file));
        named.inspect_err(|error| tracing::warn!("{error}")).is_ok()
    }
}

impl Store {
    /// Stores a blob together with the next write, if it is small, and otherwise at once. Returns whether it is stored
    /// already. `hold` must last until that write has returned.
    pub fn add_blob_with_next_write(&self, digest: Digest, content: &[u8], hold: &BlobHold) -> Result<bool, Error> {
        let is_full =
            |it: &JournalEntries| it.unnamed_count + it.unsynced.len() >= MAX_BLOBS || it.unnamed_bytes >= MAX_BYTES;
        if content.len() > SMALL_BLOB || is_full(&self.journal.entries.lock()) {
            return self.blobs.add(content, hold).map(|_| true);
        }
        hold.add(digest);
        let file = Some(self.blobs.write_unnamed(content)?);
        let mut entries = self.journal.entries.lock();
        entries.last_number += 1;
        entries.unnamed_count += 1;
        entries.unnamed_bytes += content.len();
        let entry =
            JournalEntry { number: entries.last_number, digest, content: content.to_owned(), file, has_row: false };
        entries.unnamed.push(entry);
        Ok(false)
    }

    /// Gives every blob in the journal its file. Until then, only a hold's transient copy of the blob can be read.
    pub fn name_new_blobs(&self) -> Result<(), Error> {
        let is_needed = self.journal.entries.lock().unnamed_count > 0;
        if is_needed { self.write(|_| Ok(())) } else { Ok(()) }
    }

    /// Syncs the files of the blobs in the journal, and removes their rows.
    pub fn empty_journal(&self) -> Result<(), Error> {
        let _alone = self.journal.emptying.lock();
        self.name_new_blobs()?;
        let unsynced = self.journal.entries.lock().unsynced.clone();
        if unsynced.is_empty() {
            return Ok(());
        }
        if std::mem::replace(&mut self.journal.entries.lock().needs_new_files, true) {
            for (number, digest) in &unsynced {
                let sql = "SELECT content FROM unsynced_blobs WHERE number = ?";
                let contents: Vec<Vec<u8>> = self.read(|tables| tables.rows(sql, [number], |row| Ok(row.get(0)?)))?;
                contents.iter().try_for_each(|content| self.blobs.write_again(*digest, content))?;
            }
        }
        let files: BTreeSet<_> = unsynced.iter().map(|&(_, digest)| self.blobs.stored_path(digest)).collect();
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
        let numbers: BTreeSet<_> = unsynced.iter().map(|&(number, _)| number).collect();
        let sql = "DELETE FROM unsynced_blobs WHERE number IN (SELECT value FROM json_each(?))";
        self.write(|tables| {
            // Otherwise the content would stay in free pages, even after the blob has been collected.
            tables.database.pragma_update(None, "secure_delete", true)?;
            let deleted = serde_json::to_string(&numbers).map_err(Error::from).and_then(|it| tables.execute(sql, [it]));
            tables.database.pragma_update(None, "secure_delete", false)?;
            deleted
        })?;
        self.journal.entries.lock().unsynced.retain(|(number, _)| !numbers.contains(number));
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
        let mut entries = self.journal.entries.lock();
        for (number, content) in rows {
            let mut entry = JournalEntry { number, digest: Digest::of(&content), content, file: None, has_row: true };
            entries.last_number = number;
            if self.journal.name(&mut entry) {
                entries.unsynced.push((number, entry.digest));
            } else {
                entries.unnamed_count += 1;
                entries.unnamed_bytes += entry.content.len();
                entries.unnamed.push(entry);
            }
        }
        Ok(())
    }
}

impl Tables<'_> {
    /// Returns the blobs whose content is in the database.
    pub(super) fn journaled_blobs(&self) -> Result<Vec<Digest>, Error> {
        self.rows("SELECT content FROM unsynced_blobs", [], |row| Ok(Digest::of(&row.get::<_, Vec<u8>>(0)?)))
    }
}
