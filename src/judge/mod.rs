//! Judging: plans a run, compiles, executes the cases on the slots, and stores the report.

mod doctor;
mod execute;
mod host;
mod plan;
mod pool;
mod probe;
mod program;
mod run;
mod toolchain;

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub use plan::{Plan, Submission, Task, Tools};
pub use probe::{PROBE_ROLE, main as probe_main};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use self::host::Cgroups;
use self::pool::Pool;
use self::toolchain::Toolchain;
use crate::config::Config;
use crate::exec::SlotSetup;
use crate::model::{Enforcement, Isolation, Limits, Size};
use crate::sandbox;
use crate::store::Store;
use crate::sys::{self, Context, Error, Result};

pub struct Judge {
    pub store: Store,
    pub config: Config,
    compile_limits: Limits,
    /// Holds each run's compiled program while the run lasts.
    temporary: PathBuf,
    toolchains: BTreeMap<String, Mutex<Option<Arc<Toolchain>>>>,
    pool: Pool,
    /// As many runs go at once as there are slots, so an early run is not slowed by a crowd of later ones.
    turns: Semaphore,
    /// Last, so that the tree is removed after all that uses it.
    cgroups: Cgroups,
}

impl Judge {
    /// The caller holds the lock on `config.state`, which is a canonical path.
    pub async fn start(config: Config) -> Result<Self> {
        let cgroups = Cgroups::claim(config.enforcement)?;
        // It is emptied, so it has a name that no folder of the user's own would have.
        let temporary = config.state.join("judged.tmp");
        sys::remove_tree(&temporary)
            .and_then(|()| DirBuilder::new().mode(0o700).create(&temporary))
            .on("clear", &temporary)?;
        let store = Store::open(&config.state, &temporary).on("open the state in", &config.state)?;
        let setup = SlotSetup {
            sandbox: sandbox::Setup {
                enforcement: cgroups.enforcement,
                isolation: config.isolation,
                uids: config.uids,
                inputs: store.blobs.folder().to_owned(),
                temporary: temporary.clone(),
            },
            cgroups: cgroups.tree.as_ref().map(|tree| tree.path().to_owned()),
        };
        let slots = config.slots.map_or_else(host::physical_cores, usize::from);
        let budget = config.memory_budget.unwrap_or_else(|| Size(host::memory().0 / 4 * 3));
        let pool = Pool::start(&setup, slots, budget).await.map_err(|error| match config.isolation {
            Isolation::Namespaces => Error(format!("{error}. {}", doctor::HOW_TO_ISOLATE)),
            Isolation::None => error,
        })?;
        Ok(Self {
            compile_limits: config.compile_limits.resolve().map_err(Error)?,
            toolchains: config.languages.keys().map(|id| (id.clone(), Mutex::default())).collect(),
            turns: Semaphore::new(slots),
            store,
            config,
            temporary,
            pool,
            cgroups,
        })
    }

    pub fn modes(&self) -> (Enforcement, Isolation) {
        (self.cgroups.enforcement, self.config.isolation)
    }

    pub fn slots(&self) -> usize {
        self.pool.size
    }

    /// One line on each way in which this daemon is weaker than its user may think.
    pub fn notices(&self) -> Vec<String> {
        let fallback =
            self.cgroups.fallback.iter().map(|reason| format!("enforcement is watchdog, not cgroup: {reason}"));
        fallback.chain(self.overbooking()).collect()
    }

    pub async fn stop(&self) {
        self.pool.stop().await;
    }

    fn overbooking(&self) -> Option<String> {
        let cores = host::physical_cores();
        (self.slots() > cores)
            .then(|| format!("{} slots share {cores} cores, so programs will wait for each other", self.slots()))
    }

    /// The toolchain as it is on disk now.
    fn toolchain(&self, language: &str) -> Result<Arc<Toolchain>> {
        block_in_place(|| {
            let mut known = self.toolchains[language].lock().unwrap_or_else(PoisonError::into_inner);
            let current =
                Toolchain::current(known.as_ref(), &self.config.languages[language], &self.store, &self.config.state);
            Ok(known.insert(current.step(format_args!("use the {language} toolchain"))?).clone())
        })
    }
}
