//! Limits the threads, the memory and the disk space that one principal's requests and replies can take.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Extensions, header};
use axum::response::Response;
use futures_util::StreamExt;
use futures_util::future::poll_fn;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tempfile::tempfile_in;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;
use tokio_util::io::ReaderStream;

use crate::api::{Code, Fault, MAX_REQUEST};
use crate::model::{PerPrincipal, Principal, Size};

/// A principal's requests share this many turns. A request takes turns only while it works, and not while it waits.
const TURNS: u32 = 16;
/// A body of up to this size is always kept in memory. The limit on connections bounds their sum.
const TINY: Size = Size::kib(8);
/// How much of one principal's larger bodies is kept in memory. The rest is kept in files.
const IN_MEMORY: Size = Size::mib(8);
const ON_DISK: Size = Size::mib(1024);
/// A request above this size is large. Large requests take turns to be parsed.
pub const LARGE: Size = Size::mib(1);
/// The size of all large requests that are being handled at one time. One principal can use only half of it.
const HANDLED: u64 = 2 * MAX_REQUEST.0;

/// How many turns a request takes while it works.
#[derive(Clone, Copy)]
pub enum Weight {
    /// An upload mostly waits for the disk, and needs little memory.
    Upload = 1,
    Other = 4,
}

pub struct Allowances {
    principals: PerPrincipal<PrincipalBudget>,
    handled: Arc<Semaphore>,
    parsing: Mutex<()>,
    temporary: PathBuf,
}

struct PrincipalBudget {
    turns: Semaphore,
    in_memory: Arc<AtomicU64>,
    on_disk: Arc<AtomicU64>,
    large_request: Arc<tokio::sync::Mutex<()>>,
}

/// The budget as one request uses it.
pub struct RequestAllowance {
    all: Arc<Allowances>,
    own: Arc<PrincipalBudget>,
    large: Mutex<Option<(OwnedMutexGuard<()>, OwnedSemaphorePermit)>>,
}

/// Bytes that count against a principal until this is dropped.
pub struct Charge(Arc<AtomicU64>, u64);

impl Default for PrincipalBudget {
    fn default() -> Self {
        let (in_memory, on_disk, large_request) = Default::default();
        Self { turns: Semaphore::new(TURNS as usize), in_memory, on_disk, large_request }
    }
}

impl Allowances {
    pub fn new(temporary: PathBuf) -> Arc<Self> {
        let handled = Semaphore::new(HANDLED.try_into().expect("it is below 4 GiB")).into();
        Arc::new(Self { principals: PerPrincipal::default(), handled, parsing: Mutex::default(), temporary })
    }

    /// Fails if the principal has left too many replies unread.
    pub fn open(self: &Arc<Self>, principal: &Principal) -> Result<Arc<RequestAllowance>, Fault> {
        let budget =
            RequestAllowance { all: self.clone(), own: self.principals.of(principal), large: Mutex::default() };
        budget.check_room().map(|()| budget.into())
    }
}

impl RequestAllowance {
    /// Returns the budget of a request to a guarded route.
    pub fn of(extensions: &Extensions) -> Arc<Self> {
        extensions.get::<Arc<Self>>().expect("the guard adds the budget").clone()
    }

    /// Polls `work` only while it has turns. Handlers call the service inside a poll, and those calls block. So this
    /// limits how many calls one principal has in progress, and a request that waits for a run takes nothing.
    pub async fn take_turns<T>(&self, weight: Weight, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let turns = self.own.turns.acquire_many(weight as u32).await;
            let polled = poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await;
            // A handler has stored a parsed request by the time that it first waits.
            drop((self.large.lock().take(), turns));
            if let Poll::Ready(outcome) = polled {
                return outcome;
            }
            // `work` has arranged for this task to be woken, so this waits for exactly that.
            let mut is_woken = false;
            poll_fn(|_| if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending }).await;
        }
    }

    /// Fails if the principal has left too many replies unread.
    pub fn check_room(&self) -> Result<(), Fault> {
        if self.own.on_disk.load(Ordering::Relaxed) > ON_DISK.0 { Err(too_much_under_way()) } else { Ok(()) }
    }

    /// Returns a charge if a body of this length may be kept in memory.
    pub fn keep_in_memory(&self, length: u64) -> Option<Charge> {
        Charge::within(&self.own.in_memory, if length <= TINY.0 { 0 } else { length }, IN_MEMORY)
    }

    pub fn keep_on_disk(&self, length: u64) -> Result<Charge, Fault> {
        Charge::within(&self.own.on_disk, length, ON_DISK).ok_or_else(too_much_under_way)
    }

    pub fn temporary(&self) -> &Path {
        &self.all.temporary
    }

    /// Waits until there is memory for a large request of this length. The request keeps it until the poll ends.
    pub async fn wait_for_memory(&self, length: u64) {
        let alone = self.own.large_request.clone().lock_owned().await;
        let room = self.all.handled.clone().acquire_many_owned(length.try_into().expect("it is below 4 GiB")).await;
        *self.large.lock() = room.ok().map(|room| (alone, room));
    }

    /// Parses a large request. That takes up to three times the request's size, so only one is parsed at a time.
    pub fn parse_alone<T>(&self, parse: impl FnOnce() -> T) -> T {
        block_in_place(|| {
            let _alone = self.all.parsing.lock();
            parse()
        })
    }

    /// Keeps a finished reply within the budget for as long as its client takes to read it.
    pub async fn hold_response(&self, response: Response) -> Response {
        let Some(length) = response.body().size_hint().exact().filter(|&length| length > TINY.0) else {
            return response;
        };
        let (mut parts, body) = response.into_parts();
        parts.headers.insert(header::CONTENT_LENGTH, length.into());
        let bytes = body.collect().await.expect("a body of a known length is in memory").to_bytes();
        Response::from_parts(parts, self.hold(bytes))
    }

    /// Does the same for one piece of a reply. A reply is never lost for lack of room: its run has already been judged.
    pub fn hold(&self, bytes: Bytes) -> Body {
        struct Charged(Bytes, #[expect(dead_code, reason = "it only has to be dropped")] Charge);

        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        if let Some(charge) = self.keep_in_memory(bytes.len() as u64) {
            return Bytes::from_owner(Charged(bytes, charge)).into();
        }
        let charge = Charge::new(&self.own.on_disk, bytes.len() as u64);
        let write = || {
            let mut file = tempfile_in(self.temporary())?;
            file.write_all(&bytes)?;
            file.rewind().map(|()| file)
        };
        let chunks = match block_in_place(write) {
            Ok(file) => ReaderStream::with_capacity(tokio::fs::File::from(file), 32 << 10).boxed(),
            Err(_) => futures_util::stream::iter([Ok::<_, io::Error>(bytes)]).boxed(),
        };
        Body::from_stream(chunks.inspect(move |_| {
            let _until_the_end = &charge;
        }))
    }
}

impl Charge {
    fn new(counter: &Arc<AtomicU64>, bytes: u64) -> Self {
        counter.fetch_add(bytes, Ordering::Relaxed);
        Self(counter.clone(), bytes)
    }

    fn within(counter: &Arc<AtomicU64>, bytes: u64, limit: Size) -> Option<Self> {
        let add = |used| Some(used + bytes).filter(|&sum| sum <= limit.0);
        counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok().map(|_| Self(counter.clone(), bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

fn too_much_under_way() -> Fault {
    Code::Busy.fault(format!("your unfinished requests and unread replies would take more than {ON_DISK}"))
}
