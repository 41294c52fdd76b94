//! Opens the state folder, and puts together the store, the engine, the scheduler and the fleet.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::credentials::Credentials;
use super::named_blobs::NamedBlobs;
use crate::config::{Config, FleetRole};
use crate::engine::host::Cgroups;
use crate::engine::{Engine, Settings, StartError, TemporaryFolder};
use crate::error::{Context, Error, Result};
use crate::fleet::Fleet;
use crate::lock::Mutex;
use crate::model::{Digest, EnvironmentDigest, PerPrincipal};
use crate::scheduler::{Scheduler, Shutdown};
use crate::store::Store;

/// The name of a file in the state folder. Whoever holds its lock is the one daemon that uses the folder.
pub const LOCK_FILE: &str = "judged.lock";

pub struct Service {
    pub(super) store: Arc<Store>,
    pub credentials: Credentials,
    pub scheduler: Arc<Scheduler>,
    pub fleet: Option<Fleet>,
    pub engine: Arc<Engine>,
    /// This is notified each time that a request has been answered.
    pub request_answered: Notify,
    /// Why clients cannot reach the daemon, if its socket's file is gone and cannot be made again.
    pub lost_socket: Mutex<Option<Error>>,
    pub(super) named_blobs: Mutex<NamedBlobs>,
    /// The keys of the reference solutions that have passed in a batch of scores.
    pub(super) passing_references: Mutex<HashSet<Digest>>,
    /// This counts the changes to which versions are current and which are drafts.
    pub(super) version_changes: watch::Sender<u64>,
    pub(super) cohort_check: Mutex<Option<CohortCheck>>,
    /// Each open stream of events holds a clone of its principal's value.
    pub(super) feeds: PerPrincipal<()>,
    /// The jobs that this daemon is working on, by id. Cancelling the token stops the work.
    pub(super) jobs: Mutex<HashMap<String, CancellationToken>>,
    /// The files in the state folder that cannot be created again if they are lost.
    pub(super) state_files: Vec<WatchedFile>,
}

/// A file or folder that the daemon has open, or listens on. Another file at the same path cannot take its place.
pub struct WatchedFile {
    pub path: PathBuf,
    device_and_inode: Option<(u64, u64)>,
}

/// What the recorded states of the cohorts depend on, apart from the problems' versions.
pub(super) struct CohortCheck {
    pub settings: Weak<Settings>,
    pub environments: BTreeMap<String, Option<EnvironmentDigest>>,
    /// When those environments were last looked up.
    pub at: Instant,
}

impl Service {
    /// The caller holds the lock on `config.state`, which is a canonical path.
    pub async fn start(config: Config, shutdown: Shutdown) -> Result<Arc<Self>, StartError> {
        // This comes first. A daemon that cannot start must not upgrade the store, and a dead daemon's programs must be
        // gone before their temporary files are removed.
        let cgroups = Cgroups::claim(config.enforcement)?;
        let temporary = TemporaryFolder::clear_in(&config.state)?;
        // A worker's blobs are only a cache, so it keeps them apart from any store that the state folder already has.
        let is_worker = config.fleet_role() == Some(FleetRole::Worker);
        let folder = if is_worker { config.state.join("judged.worker") } else { config.state.clone() };
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).on("create", &folder)?;
        let store = Arc::new(Store::open(&folder, &temporary.path).on("open the state in", &folder)?);
        let state_files = Store::files(&folder).into_iter().chain([config.state.join(LOCK_FILE)]);
        let (state_files, fleet) = (state_files.map(WatchedFile::at).collect(), config.fleet.clone());

        let engine =
            Arc::new(Engine::start(config, cgroups, store.blobs.clone(), temporary, Some(store.clone())).await?);
        let fleet = fleet.map(|config| Fleet::open(config, &store, &engine, &shutdown)).transpose()?;
        let executor = fleet.as_ref().and_then(Fleet::executor).unwrap_or_else(|| engine.clone());
        let scheduler = Scheduler::open(store.clone(), engine.clone(), executor, shutdown).step("read the queue")?;
        let credentials = store.read(|tables| tables.tokens()).step("read the tokens")?.into_iter().collect();
        let (request_answered, lost_socket, named_blobs, version_changes, cohort_check, feeds, jobs) =
            Default::default();
        Ok(Arc::new(Self {
            store,
            credentials,
            scheduler,
            fleet,
            engine,
            request_answered,
            lost_socket,
            named_blobs,
            passing_references: Mutex::default(),
            version_changes,
            cohort_check,
            feeds,
            jobs,
            state_files,
        }))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.engine.settings()
    }

    pub fn shutdown(&self) -> &Shutdown {
        &self.scheduler.shutdown
    }

    /// Returns whether this daemon has created its database.
    pub fn has_new_store(&self) -> bool {
        self.store.is_new
    }

    /// Frees the memory of the store's caches. This blocks.
    pub fn shrink(&self) {
        // A request that was refused may have added to the journal, and no run follows it.
        self.empty_journal();
        self.store.shrink();
    }

    /// After a failure the blobs stay in the journal, where they are safe. This blocks.
    pub fn empty_journal(&self) {
        self.store.empty_journal().unwrap_or_else(|error| tracing::warn!(%error, "cannot sync the newest blobs yet"));
    }
}

impl WatchedFile {
    pub fn at(path: PathBuf) -> Self {
        Self { device_and_inode: device_and_inode(&path), path }
    }

    pub fn is_lost(&self) -> bool {
        device_and_inode(&self.path) != self.device_and_inode
    }
}

fn device_and_inode(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
