//! Hands out slots in turn, without overbooking memory.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::exec::{Slot, SlotSetup};
use crate::model::{Limits, Size};
use crate::sys::Result;

pub struct Pool {
    pub size: usize,
    idle: Mutex<Vec<Slot>>,
    vacancies: Semaphore,
    /// One permit per MiB.
    memory: Semaphore,
    budget: u32,
}

/// A slot, until this is dropped.
pub struct Lease<'a> {
    pool: &'a Pool,
    slot: Option<Slot>,
    _permits: [SemaphorePermit<'a>; 2],
}

impl Pool {
    pub async fn start(setup: &SlotSetup, size: usize, memory_budget: Size) -> Result<Self> {
        let slots = futures_util::future::try_join_all((0..size).map(|_| Slot::start(setup.clone()))).await?;
        let budget = mebibytes(memory_budget.0);
        Ok(Self {
            size,
            idle: Mutex::new(slots),
            vacancies: Semaphore::new(size),
            memory: Semaphore::new(budget as usize),
            budget,
        })
    }

    pub async fn lease(&self, limits: &Limits) -> Lease<'_> {
        // The output is held in memory too. What needs more than there is takes it all, and runs alone.
        let needed = mebibytes(limits.memory.0 + limits.output.0).min(self.budget);
        let vacancy = self.vacancies.acquire().await.expect("it is never closed");
        let memory = self.memory.acquire_many(needed).await.expect("it is never closed");
        Lease { pool: self, slot: self.idle().pop(), _permits: [vacancy, memory] }
    }

    /// Waits for the slots that are in use, and ends every launcher.
    pub async fn stop(&self) {
        for _ in 0..self.size {
            self.vacancies.acquire().await.expect("it is never closed").forget();
        }
        let slots = std::mem::take(&mut *self.idle());
        futures_util::future::join_all(slots.into_iter().map(Slot::stop)).await;
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Slot>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn mebibytes(bytes: u64) -> u32 {
    bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX)
}

impl Deref for Lease<'_> {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        self.slot.as_ref().expect("there is a slot for each vacancy")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Slot {
        self.slot.as_mut().expect("there is a slot for each vacancy")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            // The slot's next execution tries again, and reports it if that fails too.
            slot.clear_output().ok();
            self.pool.idle().push(slot);
        }
    }
}
