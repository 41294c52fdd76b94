//! A few read-only connections, so that a long query holds up neither writers nor other queries.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};

use rusqlite::{Connection, OpenFlags};

use super::tables::keep_statements;
use super::{Error, lock};

const READERS: usize = 4;

pub(super) struct Readers {
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
}

/// A connection, until this is dropped.
pub(super) struct Reader<'a>(&'a Readers, Option<Connection>);

impl Readers {
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let open = |_| {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let reader = Connection::open_with_flags(&path, flags)?;
            keep_statements(&reader)?;
            // The first query opens the log. Now, there are surely descriptors to spare.
            reader.pragma_query(None, "user_version", |_| Ok(()))?;
            Ok(reader)
        };
        Ok(Self { idle: Mutex::new((0..READERS).map(open).collect::<Result<_, Error>>()?), returned: Condvar::new() })
    }

    pub fn shrink(&self) {
        lock(&self.idle).iter().for_each(|reader| drop(reader.release_memory()));
    }

    pub fn take(&self) -> Reader<'_> {
        let idle = self.returned.wait_while(lock(&self.idle), |idle| idle.is_empty());
        Reader(self, idle.unwrap_or_else(PoisonError::into_inner).pop())
    }
}

impl Deref for Reader<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.1.as_ref().expect("it was taken from a list that was not empty")
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        lock(&self.0.idle).extend(self.1.take());
        self.0.returned.notify_one();
    }
}
