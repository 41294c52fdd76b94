//! A few read-only connections, so that a long query blocks neither writers nor other queries.

use std::ops::Deref;
use std::path::PathBuf;

use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, OpenFlags};

use super::Error;
use super::tables::keep_statements;

const READERS: usize = 4;

pub(super) struct Readers {
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
}

/// A borrowed connection. Dropping it returns the connection to the pool.
pub(super) struct ReadConnection<'a>(&'a Readers, Option<Connection>);

impl Readers {
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let open = |_| {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let reader = Connection::open_with_flags(&path, flags)?;
            keep_statements(&reader)?;
            // The first query opens the write-ahead log. It is made now, while file descriptors are certainly
            // available.
            reader.pragma_query(None, "user_version", |_| Ok(()))?;
            Ok(reader)
        };
        Ok(Self { idle: Mutex::new((0..READERS).map(open).collect::<Result<_, Error>>()?), returned: Condvar::new() })
    }

    pub fn shrink(&self) {
        self.idle.lock().iter().for_each(|reader| drop(reader.release_memory()));
    }

    pub fn take(&self) -> ReadConnection<'_> {
        let mut idle = self.idle.lock();
        self.returned.wait_while(&mut idle, |idle| idle.is_empty());
        ReadConnection(self, idle.pop())
    }
}

impl Deref for ReadConnection<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.1.as_ref().expect("it was taken from a list that was not empty")
    }
}

impl Drop for ReadConnection<'_> {
    fn drop(&mut self) {
        self.0.idle.lock().extend(self.1.take());
        self.0.returned.notify_one();
    }
}
