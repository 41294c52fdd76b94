//! Judging: plans a run, queues it, compiles, executes the cases on the slots, and stores the report.

mod builds;
mod case;
mod compile;
mod delegation;
mod doctor;
mod execute;
mod fairness;
mod function;
mod helper;
mod host;
mod metrics;
mod plan;
mod pool;
mod probe;
mod program;
mod queue;
mod recipe;
mod record;
mod roster;
mod run;
mod scan;
mod settings;
mod toolbox;
mod toolchain;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

pub use delegation::{Delegate, Delegated};
pub use host::{check_config, now, slots};
pub use plan::{Plan, Submission, Task};
pub use probe::{PROBE_ROLE, main as probe_main};
pub use queue::Entry;
pub use record::Judged;
pub use roster::Roster;
pub use run::CANCELLED;
pub use settings::Settings;
use tokio::sync::{Notify, OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use toolbox::Toolbox;

use self::builds::{Build, Builds};
use self::host::Cgroups;
use self::metrics::Metrics;
use self::pool::Pool;
use self::queue::Queue;
use crate::api::{Activity, Code, Fault};
use crate::config::{Config, FleetRole};
use crate::exec::{LauncherSetup, Launchers};
use crate::model::{Enforcement, Isolation, Priority, Size};
use crate::sandbox;
use crate::store::Store;
use crate::sys::{self, Context, Error, Result, lock};

pub struct Judge {
    pub store: Arc<Store>,
    pub stop: Stop,
    /// What has to end before the daemon does.
    pub work: TaskTracker,
    /// Told of each request, and of each run that ends.
    pub stirred: Notify,
    /// In a fleet: whether it can use the broker.
    pub broker: Mutex<Option<Result<()>>>,
    settings: Mutex<Arc<Settings>>,
    /// For files that last no longer than a run.
    temporary: PathBuf,
    builds: Builds,
    /// The files of the harness, from the first function task on.
    harness: OnceCell<Arc<Build>>,
    /// Its probes are in no queue, so one goes at a time.
    doctor: tokio::sync::Mutex<()>,
    queue: Queue,
    /// On a coordinator.
    delegate: OnceLock<Arc<dyn Delegate>>,
    metrics: Metrics,
    pool: Pool,
    launchers: Launchers,
    /// One for each execution that may be prepared while it waits for a slot.
    spares: Semaphore,
    /// Last, so that the tree is removed after all that uses it.
    cgroups: Cgroups,
}

/// The two stages of stopping.
#[derive(Clone, Default)]
pub struct Stop {
    /// Take no more work.
    pub drain: CancellationToken,
    /// Cancel the work that is being drained.
    pub cancel: CancellationToken,
    /// Whether the socket outlasts the daemon, as systemd's does.
    pub has_successor: bool,
}

impl Stop {
    /// The answer to new work during the drain.
    pub fn fault(&self) -> Fault {
        match self.has_successor {
            true => Code::Restarting.fault("the daemon is stopping, and the next one will take its socket"),
            false => Code::Stopping.fault("the daemon is stopping"),
        }
    }
}

/// What the executions of one run have in common. A reload changes none of it.
#[derive(Clone)]
struct Errand {
    settings: Arc<Settings>,
    priority: Priority,
    cancel: CancellationToken,
}

impl Judge {
    /// The caller holds the lock on `config.state`, which is a canonical path.
    pub async fn start(config: Config, stop: Stop) -> Result<Self> {
        let cgroups = Cgroups::claim(config.enforcement)?;
        // It is emptied, so it has a name that no folder of the user's own would have.
        let temporary = config.state.join("judged.tmp");
        sys::remove_tree(&temporary)
            .and_then(|()| DirBuilder::new().mode(0o700).create(&temporary))
            .on("clear", &temporary)?;
        // A worker's blobs come and go, so it keeps clear of any ledger that the folder has.
        let is_worker = config.fleet_role() == Some(FleetRole::Worker);
        let folder = if is_worker { config.state.join("judged.worker") } else { config.state.clone() };
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).on("create", &folder)?;
        let store = Arc::new(Store::open(&folder, &temporary).on("open the state in", &folder)?);
        let roster = match config.fleet.clone().filter(|_| !is_worker) {
            Some(fleet) => Some(Arc::new(Roster::new(
                fleet,
                store.read(|tables| tables.current_environments()).on("open the state in", &folder)?,
            ))),
            None => None,
        };
        let setup = LauncherSetup {
            sandbox: sandbox::Setup {
                enforcement: cgroups.enforcement,
                isolation: config.isolation,
                uids: config.uids,
                is_pinned: config.cpus.is_some(),
                inputs: store.blobs.folder().to_owned(),
                temporary: temporary.clone(),
            },
            cgroups: cgroups.tree.as_ref().map(|tree| tree.path().to_owned()),
        };
        let pool = Pool::new(host::slots(&config)?, memory_budget(&config));
        // Each launcher takes a uid, and a slot needs two launchers for a dialogue.
        let spares = Semaphore::new((config.uids.count as usize).saturating_sub(2 * pool.size).min(pool.size));
        let launchers = Launchers::start(setup, pool.size).await.map_err(|error| match config.isolation {
            Isolation::Namespaces => Error(format!("{error}. {}", doctor::HOW_TO_ISOLATE)),
            Isolation::None => error,
        })?;
        let judge = Self {
            builds: Builds::open(config.state.join("judged.builds"), config.build_cache)?,
            settings: Mutex::new(Settings::new(config, cgroups.enforcement, store.clone(), roster)?),
            harness: OnceCell::new(),
            work: TaskTracker::new(),
            stirred: Notify::new(),
            broker: Mutex::default(),
            doctor: tokio::sync::Mutex::default(),
            queue: Queue::default(),
            delegate: OnceLock::new(),
            metrics: Metrics::new(),
            store,
            stop,
            temporary,
            pool,
            launchers,
            spares,
            cgroups,
        };
        judge.recover().step("read the queue")?;
        Ok(judge)
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    /// Runs that start from now on use this config. Gives the keys that it could not change.
    pub fn reload(&self, mut config: Config) -> Result<Vec<&'static str>> {
        let kept = config.keep_what_needs_a_restart(&self.settings().config);
        let (budget, room, roster) = (memory_budget(&config), config.build_cache, self.settings().roster.clone());
        *lock(&self.settings) = Settings::new(config, self.cgroups.enforcement, self.store.clone(), roster)?;
        self.pool.set_budget(budget);
        self.builds.fit_in(room);
        Ok(kept)
    }

    pub fn modes(&self) -> (Enforcement, Isolation) {
        (self.cgroups.enforcement, self.settings().config.isolation)
    }

    pub fn slots(&self) -> usize {
        self.pool.size
    }

    pub fn activity(&self) -> Activity {
        let [live, bulk] = Priority::ALL.map(|priority| self.counts(priority));
        let own = || (self.slots(), self.pool.load().busy);
        let (slots, busy_slots) = self.settings().roster.as_ref().map_or_else(own, |roster| roster.slots());
        Activity { slots, busy_slots, waiting: live.0 + bulk.0, running: live.1 + bulk.1 }
    }

    /// Says so, if programs are isolated and yet run under the daemon's own uid.
    pub fn shared_uid(&self) -> Option<String> {
        (self.modes().1 == Isolation::Namespaces && !sandbox::can_change_uid())
            .then(|| "programs share the daemon's uid on the host, since it lacks CAP_SETUID and CAP_SETGID".to_owned())
    }

    /// One line on each way in which this daemon is weaker than its user may think.
    pub fn notices(&self) -> Vec<String> {
        let fallback =
            self.cgroups.fallback.iter().map(|reason| format!("enforcement is watchdog, not cgroup: {reason}"));
        fallback.chain(self.overbooking()).collect()
    }

    pub async fn stop_slots(&self) {
        let _all = self.pool.lease_all().await;
        self.launchers.stop().await;
    }

    fn overbooking(&self) -> Option<String> {
        let (cores, budget) = (host::cores(&host::cpus(&self.settings().config)), self.pool.load().budget);
        if self.slots() > cores {
            return Some(format!("{} slots share {cores} cores, so programs will wait for each other", self.slots()));
        }
        (budget > host::memory()).then(|| {
            format!("the memory budget of {budget} is more than the host's {}, so it can run out", host::memory())
        })
    }
}

fn memory_budget(config: &Config) -> Size {
    config.memory_budget.unwrap_or_else(|| Size(host::memory().0 / 4 * 3))
}
