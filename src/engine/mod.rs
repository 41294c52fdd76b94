//! Judges one plan and returns its report: it compiles the candidate, executes the cases on the slots, and scores them.
//!
//! The engine has no queue and no database, and does not know who asked for a run. It reads sources and cases from a
//! folder of blobs.

mod call;
mod candidate;
mod case;
mod communication;
mod context;
mod details;
mod environment;
mod error;
mod function;
mod helper;
pub mod host;
mod lone;
mod output;
mod plan;
mod pool;
mod report;
mod run;
mod session;
mod settings;
mod slots;
mod temporary;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use self::context::Resources;
pub use self::context::RunContext;
pub use self::environment::{compose_environment, helper_language, languages_needed};
pub use self::error::{PlanError, StartError};
use self::host::Cgroups;
pub use self::output::WholeOutput;
pub use self::plan::{Plan, RunKind, Submission};
pub use self::pool::{Load, Tenant};
#[cfg(feature = "fleet")]
pub use self::report::CANCELLED;
pub use self::report::JudgedRun;
pub use self::run::{Progress, judge};
pub use self::settings::Settings;
use self::slots::Slots;
pub use self::temporary::TemporaryFolder;
use crate::build::{BuildCache, HarnessSources};
use crate::config::Config;
use crate::error::Result;
use crate::exec::LauncherSetup;
use crate::lock::Mutex;
use crate::sandbox;
use crate::store::Blobs;
use crate::toolchain::DigestCache;

pub struct Engine {
    settings: Mutex<Arc<Settings>>,
    digest_cache: Option<Arc<dyn DigestCache>>,
    resources: Arc<Resources>,
}

impl Engine {
    /// `config.state` must be a canonical path that no other engine uses. Without a `digest_cache`, each toolchain is
    /// hashed again when it is first used.
    pub async fn start(
        config: Config,
        cgroups: Cgroups,
        blobs: Arc<Blobs>,
        temporary: TemporaryFolder,
        digest_cache: Option<Arc<dyn DigestCache>>,
    ) -> Result<Self, StartError> {
        let setup = LauncherSetup {
            sandbox: sandbox::Setup {
                enforcement: cgroups.enforcement,
                isolation: config.isolation,
                uids: config.uids,
                is_pinned: config.cpus.is_some(),
                inputs: blobs.folder().to_owned(),
                temporary: temporary.path.clone(),
            },
            cgroups: cgroups.tree.as_ref().map(|tree| tree.path().to_owned()),
        };
        let slots = Slots::start(&config, setup).await?;
        let builds = BuildCache::open(config.state.join("judged.builds"), config.build_cache)?;
        let settings = Settings::new(config, cgroups.enforcement, slots.launchers.abilities, digest_cache.clone())?;
        let resources = Resources { blobs, temporary, builds, harness: HarnessSources::default(), slots, cgroups };
        Ok(Self { settings: Mutex::new(settings.into()), digest_cache, resources: resources.into() })
    }

    /// Waits until every slot is idle, and then ends the launchers.
    pub async fn stop(&self) {
        self.resources.slots.stop().await;
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    /// Runs that start from now on use this config. Returns the keys whose new values need a restart.
    pub fn reload(&self, mut config: Config) -> Result<Vec<&'static str>> {
        let kept = config.keep_what_needs_a_restart(&self.settings().config);
        let abilities = self.resources.slots.launchers.abilities;
        let settings = Settings::new(config, self.cgroups().enforcement, abilities, self.digest_cache.clone())?;
        self.resources.slots.pool.set_memory_budget(host::memory_budget(&settings.config));
        self.resources.builds.fit_in(settings.config.build_cache);
        *self.settings.lock() = settings.into();
        Ok(kept)
    }

    /// Returns the context for one run, under the current settings. Pass it to `judge`.
    pub fn context(&self, tenant: Tenant, cancel: CancellationToken) -> RunContext {
        RunContext {
            resources: self.resources.clone(),
            settings: self.settings(),
            member: self.resources.slots.pool.join(tenant).into(),
            cancel,
            builds: Arc::default(),
        }
    }

    /// Sets the number of live runs. Each of them reserves a slot against bulk work, even between two of its
    /// executions.
    pub fn set_live_runs(&self, count: usize) {
        self.resources.slots.pool.set_live_runs(count);
    }

    #[cfg(feature = "fleet")]
    pub fn blobs(&self) -> &Blobs {
        &self.resources.blobs
    }

    /// Removes the kept builds whose sources are no longer stored, because a build may contain its source. This blocks.
    pub fn drop_orphaned_builds(&self) {
        self.resources.builds.retain(|source| self.resources.blobs.size(source).is_some());
    }

    pub fn temporary(&self) -> &TemporaryFolder {
        &self.resources.temporary
    }

    pub fn cgroups(&self) -> &Cgroups {
        &self.resources.cgroups
    }

    pub fn slots(&self) -> usize {
        self.resources.slots.pool.size
    }

    pub fn load(&self) -> Load {
        self.resources.slots.pool.load()
    }

    /// This is false in a container whose runtime intercepts system calls itself.
    pub fn can_intercept(&self) -> bool {
        self.resources.slots.launchers.abilities.intercepts
    }

    /// Counts the launchers that hold a slot while they are stopped or overdue.
    pub fn stalled_launchers(&self) -> usize {
        self.resources.slots.launchers.stalled()
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let retries = self.resources.slots.retries.clone();
        registry.register("retries", "Executions tried again after the judge's own failure", retries);
        let preemptions = self.resources.slots.preemptions.clone();
        registry.register(
            "preemptions",
            "Executions stopped and started again to free a slot for another",
            preemptions,
        );
    }
}
