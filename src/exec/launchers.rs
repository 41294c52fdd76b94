//! The launchers that are idle. There are as many as have been needed at once.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use futures_util::future::{join_all, try_join_all};

use super::LauncherSetup;
use super::handle::Handle;
use crate::sys::{Result, lock};

pub struct Launchers {
    setup: LauncherSetup,
    idle: Mutex<Vec<Handle>>,
}

/// A launcher, until this is dropped.
pub struct Lent<'a>(&'a Launchers, Option<Handle>);

impl Launchers {
    pub async fn start(setup: LauncherSetup, count: usize) -> Result<Self> {
        let idle = Mutex::new(try_join_all((0..count).map(|_| Handle::start(&setup))).await?);
        Ok(Self { setup, idle })
    }

    /// The one that was used last, since it is the likeliest to have the root that is needed.
    pub async fn take(&self) -> Result<Lent<'_>> {
        let alive = std::iter::from_fn(|| lock(&self.idle).pop()).find_map(Handle::if_alive);
        let handle = match alive {
            Some(handle) => handle,
            None => Handle::start(&self.setup).await?,
        };
        Ok(Lent(self, Some(handle)))
    }

    /// Ends those that are idle.
    pub async fn stop(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        join_all(idle.into_iter().map(Handle::stop)).await;
    }
}

impl Deref for Lent<'_> {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        self.1.as_ref().expect("only its drop takes it")
    }
}

impl DerefMut for Lent<'_> {
    fn deref_mut(&mut self) -> &mut Handle {
        self.1.as_mut().expect("only its drop takes it")
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        // One that still holds an output must not get another job.
        let cleared = self.1.take().filter(|handle| handle.clear_output().is_ok());
        lock(&self.0.idle).extend(cleared);
    }
}
