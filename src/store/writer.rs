//! The one connection that writes. Writes that arrive together share a transaction, and so share its sync.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rusqlite::Connection;

use super::journal::{Durability, Journal};
use super::{Error, Tables};

/// A transaction is committed after this many writes, even if more are waiting.
const MAX_WRITES: usize = 64;

pub(super) struct Writer {
    state: Mutex<WriterState>,
    /// How many threads wait for `state` in order to write.
    waiting: AtomicUsize,
    ended: Condvar,
    journal: Arc<Journal>,
}

struct WriterState {
    database: Connection,
    /// The connection's current setting. It cannot change inside a transaction.
    durability: Durability,
    open: Option<Transaction>,
}

#[derive(Default)]
struct Transaction {
    writes: usize,
    outcome: Arc<OnceLock<Result<(), Arc<Error>>>>,
}

impl Writer {
    /// The connection must have `synchronous = FULL`.
    pub fn new(database: Connection, journal: Arc<Journal>) -> Self {
        let state = Mutex::new(WriterState { database, durability: Durability::Synced, open: None });
        Self { state, waiting: 0.into(), ended: Condvar::new(), journal }
    }

    pub fn write<T, E: From<Error>>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Tables<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let mut state = self.state.lock();
        self.waiting.fetch_sub(1, Ordering::SeqCst);
        // An earlier writer may have left its transaction for this one to commit. So nothing returns before `leave`.
        let result = state.enter(durability).map(|()| {
            let result = catch_unwind(AssertUnwindSafe(|| work(&Tables { database: &state.database })));
            state.keep_if(matches!(result, Ok(Ok(_))));
            result
        });
        let committed = self.leave(state);
        let value = result?.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(committed.map(|()| value)?)
    }

    /// Calls `work` outside any transaction.
    pub fn alone<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        let mut state = self.state.lock();
        self.commit(&mut state);
        state.set_durability(Durability::Synced)?;
        Ok(work(&state.database)?)
    }

    /// Commits the open transaction, or waits for a later writer to do that.
    fn leave(&self, mut state: MutexGuard<'_, WriterState>) -> Result<(), Error> {
        let Some(Transaction { writes, outcome }) = &state.open else { return Ok(()) };
        let (has_room, outcome) = (*writes < MAX_WRITES && !state.database.is_autocommit(), outcome.clone());
        if !has_room || state.durability == Durability::Deferred || self.waiting.load(Ordering::SeqCst) == 0 {
            self.commit(&mut state);
        }
        loop {
            match outcome.get() {
                Some(outcome) => return outcome.clone().map_err(Error::Transaction),
                None => self.ended.wait(&mut state),
            }
        }
    }

    fn commit(&self, state: &mut WriterState) {
        let Some(Transaction { outcome, .. }) = state.open.take() else { return };
        let tables = Tables { database: &state.database };
        let committed = match state.database.is_autocommit() {
            // SQLite ends the whole transaction after some errors.
            true => Err(Error::RolledBack),
            false => self.journal.commit_with(&tables, state.durability, || tables.execute("COMMIT", []).map(drop)),
        };
        if !state.database.is_autocommit() {
            tables.execute("ROLLBACK", []).ok();
        }
        outcome.get_or_init(|| committed.map_err(Arc::new));
        self.ended.notify_all();
    }
}

impl WriterState {
    /// Starts a transaction, or a savepoint in the open one. An open transaction is always synced.
    fn enter(&mut self, durability: Durability) -> Result<(), Error> {
        if self.open.is_none() {
            self.set_durability(durability)?;
        }
        let start = if self.open.is_none() { "BEGIN IMMEDIATE" } else { "SAVEPOINT write" };
        Tables { database: &self.database }.execute(start, [])?;
        self.open.get_or_insert_default().writes += 1;
        Ok(())
    }

    /// Keeps or undoes the changes since `enter`. If that fails, the whole transaction is undone.
    fn keep_if(&mut self, is_kept: bool) {
        let tables = Tables { database: &self.database };
        let is_first = self.open.as_ref().is_some_and(|open| open.writes == 1);
        let is_settled = match (is_first, is_kept) {
            (true, is_kept) => is_kept,
            (false, true) => tables.execute("RELEASE write", []).is_ok(),
            (false, false) => self.database.execute_batch("ROLLBACK TO write; RELEASE write").is_ok(),
        };
        if !is_settled {
            tables.execute("ROLLBACK", []).ok();
        }
    }

    fn set_durability(&mut self, durability: Durability) -> Result<(), Error> {
        if durability != self.durability {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            self.database.pragma_update(None, "synchronous", level)?;
            self.durability = durability;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{scope, yield_now};

    use super::*;
    use crate::store::Store;

    /// The first write waits until all the others are in line, so that they share its transaction.
    #[test]
    fn a_write_that_fails_or_panics_takes_no_other_write_of_its_transaction_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = &Store::open(folder.path(), folder.path()).unwrap();
        store.write(|tables| tables.execute("CREATE TABLE numbers (number)", [])).unwrap();
        let write = |number: u32, tables: &Tables<'_>| {
            tables.execute("INSERT INTO numbers VALUES (?)", [number])?;
            assert!(number != 3, "this panic is expected");
            if number == 2 { Err(Error::Dangling(String::new())) } else { Ok(()) }
        };
        let stored = || store.read(|it| it.records::<u32>("SELECT number || '' FROM numbers ORDER BY 1", [])).unwrap();
        let kept = scope(|threads| {
            let first = store.write(|tables| {
                let spawn = |number| threads.spawn(move || store.write(|it| write(number, it)).map(|()| stored()));
                let others = [1, 2, 3, 4].map(spawn);
                while store.writer.waiting.load(Ordering::SeqCst) < others.len() {
                    yield_now();
                }
                write(0, tables).map(|()| others)
            });
            assert_eq!(stored(), [0, 1, 4]);
            first.unwrap().map(|other| other.join().ok().map(Result::ok))
        });
        let all = Some(Some(vec![0, 1, 4]));
        assert_eq!(kept, [all.clone(), Some(None), None, all]);
    }
}
