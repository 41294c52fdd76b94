//! Counts open connections, so that no caller can take them all.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::api::{Code, Fault};
use crate::lock::Mutex;
use crate::model::Principal;

/// The most connections that one principal may have. The connections that no principal has used yet count as one more
/// group with the same limit.
pub const MAX_CONNECTIONS: usize = 2_048;

#[derive(Clone, Default)]
pub struct ConnectionCounts(Arc<Mutex<OpenConnections>>);

#[derive(Default)]
struct OpenConnections {
    by_principal: HashMap<Principal, usize>,
    /// The TCP connections on which no valid token has come yet, by age.
    anonymous: BTreeMap<u64, CancellationToken>,
    opened: u64,
}

/// An open connection. It is counted until this is dropped.
pub struct Connection {
    counts: ConnectionCounts,
    number: u64,
    /// The principal that the connection counts for, and its position among that principal's connections.
    owner: Mutex<Option<(Principal, usize)>>,
    /// This is cancelled if the connection has to make room for a newer one.
    pub evicted: CancellationToken,
}

impl ConnectionCounts {
    pub fn open(&self, owner: Option<Principal>) -> Arc<Connection> {
        let (evicted, mut counts) = (CancellationToken::new(), self.0.lock());
        counts.opened += 1;
        let number = counts.opened;
        if owner.is_none() {
            counts.anonymous.insert(number, evicted.clone());
        }
        // The oldest goes, not the newest. Otherwise strangers could lock everyone out just by holding connections open.
        if counts.anonymous.len() > MAX_CONNECTIONS {
            counts.anonymous.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        let owner = owner.map(|principal| counts.add(principal));
        Arc::new(Connection { counts: self.clone(), number, owner: Mutex::new(owner), evicted })
    }
}

impl OpenConnections {
    fn add(&mut self, principal: Principal) -> (Principal, usize) {
        let count = self.by_principal.entry(principal.clone()).or_default();
        *count += 1;
        (principal, *count)
    }

    fn remove(&mut self, number: u64, owner: Option<(Principal, usize)>) {
        self.anonymous.remove(&number);
        if let Some(count) = owner.and_then(|(principal, _)| self.by_principal.get_mut(&principal)) {
            *count -= 1;
        }
    }
}

impl Connection {
    /// Returns how many connections its owner had open when this one became theirs, counting this one.
    pub fn position(&self) -> usize {
        self.owner.lock().as_ref().map_or(0, |(_, position)| *position)
    }

    /// Counts the connection for this principal from now on. It fails if the principal has too many.
    pub fn claim(&self, principal: &Principal) -> Result<(), Fault> {
        let mut owner = self.owner.lock();
        if owner.as_ref().is_none_or(|(own, _)| own != principal) {
            let mut counts = self.counts.0.lock();
            counts.remove(self.number, owner.take());
            *owner = Some(counts.add(principal.clone()));
        }
        drop(owner);
        match self.position() {
            ..=MAX_CONNECTIONS => Ok(()),
            _ => Err(Code::Busy.fault(format!("you have more than {MAX_CONNECTIONS} connections open"))),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.counts.0.lock().remove(self.number, self.owner.lock().take());
    }
}
