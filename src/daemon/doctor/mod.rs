//! Shows what this host enforces, by making a program hit each limit, and which languages work on it.

mod languages;
mod probe;
mod timing;
pub mod warnings;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use nix::sys::signal::Signal;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use self::probe::REFUSED;
pub use self::probe::{PROBE_ROLE, main as probe_main};
use self::warnings::{HOW_TO_DELEGATE, HOW_TO_ISOLATE};
use crate::api::{Diagnosis, Finding, Health};
use crate::build::{Executable, JobRunner};
use crate::config::FleetRole;
use crate::engine::{self, RunContext, Tenant};
use crate::error::Result;
use crate::http::Doctor;
use crate::model::{Cause, Enforcement, Execution, HostProfile, Isolation, Limits, Principal, Priority, Size, Time};
use crate::sandbox::{Command, Layout};
use crate::service::Service;
use crate::toolchain::{libraries, loader_mounts, total_size};

/// These limits are so wide that a probe hits only the limit that it tests.
const WIDE_LIMITS: Limits = Limits {
    cpu: Time::from_secs(20),
    wall: Time::from_secs(60),
    memory: Size::mib(256),
    output: Size::kib(4),
    pids: 64,
    open_files: 256,
};

type Tripped = fn(&Execution) -> bool;

const LIMIT_PROBES: [(&str, Limits, Tripped); 7] = [
    ("cpu", Limits { cpu: Time::from_millis(100), ..WIDE_LIMITS }, |it| {
        it.cause == Cause::CpuLimit && it.signal.is_some()
    }),
    ("wall", Limits { wall: Time::from_millis(500), ..WIDE_LIMITS }, |it| it.cause == Cause::WallLimit),
    ("memory", Limits { memory: Size::mib(32), ..WIDE_LIMITS }, |it| {
        it.cause == Cause::MemoryLimit && it.signal.is_some()
    }),
    ("output", WIDE_LIMITS, |it| it.cause == Cause::OutputLimit),
    ("file size", WIDE_LIMITS, |it| it.signal == Some(Signal::SIGXFSZ as i32)),
    ("open files", Limits { open_files: 16, ..WIDE_LIMITS }, was_refused),
    ("pids", Limits { pids: 8, ..WIDE_LIMITS }, |it| it.cause == Cause::PidsLimit || was_refused(it)),
];

fn was_refused(execution: &Execution) -> bool {
    execution.exit_code == Some(REFUSED.into())
}

pub struct HostDoctor {
    service: Arc<Service>,
    /// The probes are in no queue, so this lets only one diagnosis run at a time.
    examining: tokio::sync::Mutex<()>,
}

impl Doctor for HostDoctor {
    fn diagnose(&self, principal: Principal, cancel: CancellationToken) -> BoxFuture<'_, Diagnosis> {
        self.examine(principal, cancel).boxed()
    }
}

impl HostDoctor {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, examining: Default::default() }
    }

    async fn examine(&self, principal: Principal, cancel: CancellationToken) -> Diagnosis {
        let _alone = self.examining.lock().await;
        let Service { engine, fleet, .. } = &*self.service;
        let context = &engine.context(
            Tenant { owner: principal.id(), share: Some("doctor".to_owned()), priority: Priority::Live },
            cancel,
        );
        let HostProfile { enforcement, isolation, .. } = context.settings.host;
        let mut checks = vec![self.check_enforcement()];
        checks.push(match isolation {
            Isolation::Namespaces => self.probe("isolation", WIDE_LIMITS, was_refused, context).await,
            Isolation::None => {
                let detail = "none: a program can do all that the daemon's user can, and can read the answers";
                Finding::new(
                    "isolation",
                    Health::Warning,
                    detail,
                    Some("set `isolation = \"namespaces\"` for any code that you do not trust"),
                )
            }
        });
        for (name, limits, tripped) in LIMIT_PROBES {
            checks.push(self.probe(name, limits, tripped, context).await);
        }
        checks.push(match warnings::overbooking(engine) {
            Some(detail) => Finding::new(
                "slots",
                Health::Warning,
                detail,
                Some("leave `slots` and `memory_budget` at their defaults"),
            ),
            None => Finding::new("slots", Health::Ok, "they overbook neither cores nor memory", None),
        });
        checks.extend(timing::findings("/".as_ref(), &engine::host::cpus(&context.settings.config)));
        let advice = "turn off the container's interception of system calls";
        checks.extend(
            warnings::no_intercepts(engine)
                .map(|detail| Finding::new("intercepts", Health::Warning, detail, Some(advice))),
        );
        checks
            .extend(self.service.check_health().err().map(|fault| Finding::new("health", Health::Failed, fault, None)));
        let advice = "run judged as its packaged service does";
        checks.extend(
            warnings::shared_uid(engine).map(|detail| Finding::new("uids", Health::Warning, detail, Some(advice))),
        );
        checks.extend(fleet.as_ref().map(|fleet| match fleet.check_broker() {
            Ok(()) => Finding::new("broker", Health::Ok, "it is connected", None),
            Err(error) => Finding::new(
                "broker",
                Health::Failed,
                error,
                Some("check nats-server, and the config's [fleet] section"),
            ),
        }));
        if context.settings.config.fleet_role() == Some(FleetRole::Coordinator) {
            let advice = "list the fleet's hosts, and run the doctor on each worker";
            checks.push(Finding::new(
                "fleet",
                Health::Warning,
                "this is the coordinator, on which no run is judged",
                Some(advice),
            ));
        }
        let mut languages = Vec::new();
        for (id, language) in &context.settings.config.languages {
            languages.push(languages::check(id, language, context).await);
        }
        Diagnosis { enforcement, isolation, slots: engine.slots(), checks, languages }
    }

    fn check_enforcement(&self) -> Finding {
        let cgroups = self.service.engine.cgroups();
        if let (Enforcement::Cgroup, Some(tree)) = (cgroups.enforcement, &cgroups.tree) {
            return Finding::new("enforcement", Health::Ok, format!("cgroup, under {}", tree.path().display()), None);
        }
        let reason = cgroups.fallback.as_ref().map_or("it was asked for".to_owned(), |error| error.to_string());
        let mut detail = format!("watchdog, because {reason}. Memory is sampled, so a brief peak can be missed");
        if let Some(error) = &cgroups.no_tree {
            detail += &format!(". Executions get no cgroup ({error}), so CPU time comes from /proc");
        }
        Finding::new("enforcement", Health::Warning, detail, Some(HOW_TO_DELEGATE))
    }

    async fn probe(&self, name: &str, limits: Limits, tripped: Tripped, context: &RunContext) -> Finding {
        let program = match block_in_place(|| self.probe_program(name, limits, context)) {
            Ok(program) => program,
            Err(error) => return Finding::new(name, Health::Failed, error, None),
        };
        let executed = context
            .runner()
            .execute(&program.job(None, 1024), |output, _| std::io::read_to_string(output.take(1024)))
            .await;
        let execution = &executed.execution;
        match executed.inspected {
            Some(said) if tripped(execution) && was_refused(execution) && execution.cause == Cause::Exited => {
                Finding::new(name, Health::Ok, said.trim(), None)
            }
            Some(_) if tripped(execution) => Finding::new(name, Health::Ok, &execution.explanation, None),
            _ => {
                let detail =
                    format!("the probe was not stopped as it should be: {} {}", execution.explanation, executed.stderr);
                Finding::new(
                    name,
                    Health::Failed,
                    detail.trim(),
                    (execution.cause == Cause::SetupFailed).then_some(HOW_TO_ISOLATE),
                )
            }
        }
    }

    fn probe_program(&self, name: &str, limits: Limits, context: &RunContext) -> Result<Executable> {
        let builder = context.builder();
        let folder = builder.program_folder()?;
        folder.fill([("probe", "/proc/self/exe")], |own, target| std::fs::copy(own, target).map(drop))?;
        let libraries = libraries([folder.on_host().join("probe")]);
        let paths: [PathBuf; 2] = [folder.as_seen().join("probe"), builder.config.state.clone()];
        let [probe, state] = paths.map(|path| path.to_string_lossy().into_owned());
        let arguments = vec![probe, PROBE_ROLE.to_owned(), name.to_owned(), state];
        let layout = Layout::new(&loader_mounts(&libraries), &[], None)?;
        let command = Command::new(arguments, BTreeMap::new(), limits, layout.into());
        Executable::new(folder, command, total_size(&libraries), builder.in_use)
    }
}
