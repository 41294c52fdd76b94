//! Shows what this host enforces, by tripping each limit, and which languages work on it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::host::HOW_TO_DELEGATE;
use super::probe::{PROBE_ROLE, REFUSED};
use super::program::Executable;
use super::toolchain::{host, total_size};
use super::{Errand, Judge, fairness};
use crate::api::{Diagnosis, Finding, Health};
use crate::model::{Cause, Enforcement, Execution, Isolation, Limits, Priority, Size, Time};
use crate::sandbox::{Command, Layout};
use crate::sys::Result;

pub const HOW_TO_ISOLATE: &str = "Isolation needs Linux 5.14 or later, and either root with CAP_SYS_ADMIN or user namespaces, \
    which containers and Ubuntu's AppArmor policy often forbid. For trusted code only, --isolation none needs neither";

/// Wide enough that a probe meets only the limit that it is after.
const ROOMY: Limits = Limits {
    cpu: Time::from_secs(20),
    wall: Time::from_secs(60),
    memory: Size::mib(256),
    output: Size::kib(4),
    pids: 64,
    open_files: 256,
};

type Tripped = fn(&Execution) -> bool;

const LIMIT_PROBES: [(&str, Limits, Tripped); 7] = [
    ("cpu", Limits { cpu: Time::from_millis(100), ..ROOMY }, |it| it.cause == Cause::CpuLimit && it.signal.is_some()),
    ("wall", Limits { wall: Time::from_millis(500), ..ROOMY }, |it| it.cause == Cause::WallLimit),
    ("memory", Limits { memory: Size::mib(32), ..ROOMY }, |it| it.cause == Cause::MemoryLimit && it.signal.is_some()),
    ("output", ROOMY, |it| it.cause == Cause::OutputLimit),
    ("file size", ROOMY, |it| it.signal == Some(Signal::SIGXFSZ as i32)),
    ("open files", Limits { open_files: 16, ..ROOMY }, was_refused),
    ("pids", Limits { pids: 8, ..ROOMY }, |it| it.cause == Cause::PidsLimit || was_refused(it)),
];

fn was_refused(execution: &Execution) -> bool {
    execution.exit_code == Some(REFUSED.into())
}

pub(super) fn finding(name: &str, status: Health, detail: impl ToString, advice: Option<&str>) -> Finding {
    Finding { name: name.to_owned(), status, detail: detail.to_string(), advice: advice.map(String::from) }
}

impl Judge {
    pub async fn diagnose(&self, cancel: CancellationToken) -> Diagnosis {
        let _alone = self.doctor.lock().await;
        let errand = &Errand { settings: self.settings(), priority: Priority::Live, cancel };
        let (enforcement, isolation) = self.modes();
        let mut checks = vec![self.check_enforcement()];
        checks.push(match isolation {
            Isolation::Namespaces => self.probe("isolation", ROOMY, was_refused, errand).await,
            Isolation::None => {
                let detail = "none: a program can do all that the daemon's user can, and can read the answers";
                finding(
                    "isolation",
                    Health::Warning,
                    detail,
                    Some("use --isolation namespaces for any code that you do not trust"),
                )
            }
        });
        for (name, limits, tripped) in LIMIT_PROBES {
            checks.push(self.probe(name, limits, tripped, errand).await);
        }
        checks.push(match self.overbooking() {
            Some(detail) => {
                finding("slots", Health::Warning, detail, Some("leave `slots` and `memory_budget` at their defaults"))
            }
            None => finding("slots", Health::Ok, "they overbook neither cores nor memory", None),
        });
        checks.extend(fairness::findings("/".as_ref(), &super::host::cpus(&errand.settings.config)));
        let advice = "run judged as its packaged service does";
        checks.extend(self.shared_uid().map(|detail| finding("uids", Health::Warning, detail, Some(advice))));
        checks.extend(crate::sys::lock(&self.broker).as_ref().map(|broker| match broker {
            Ok(()) => finding("broker", Health::Ok, "it is connected", None),
            Err(error) => {
                finding("broker", Health::Failed, error, Some("see to nats-server, and to the config's [fleet]"))
            }
        }));
        if errand.settings.roster.is_some() {
            let advice = "see `judgectl hosts`, and run `judgectl doctor` on each worker";
            checks.push(finding(
                "fleet",
                Health::Warning,
                "this is the coordinator, on which no run is judged",
                Some(advice),
            ));
        }
        let mut languages = Vec::new();
        for id in errand.settings.config.languages.keys() {
            languages.push(self.check_language(id, errand).await);
        }
        Diagnosis { enforcement, isolation, slots: self.slots(), checks, languages }
    }

    fn check_enforcement(&self) -> Finding {
        let cgroups = &self.cgroups;
        if let (Enforcement::Cgroup, Some(tree)) = (cgroups.enforcement, &cgroups.tree) {
            return finding("enforcement", Health::Ok, format!("cgroup, under {}", tree.path().display()), None);
        }
        let reason = cgroups.fallback.as_ref().map_or("it was asked for", |error| &error.0);
        let mut detail = format!("watchdog, because {reason}. Memory is sampled, so a brief peak can be missed");
        if let Some(error) = &cgroups.no_tree {
            detail += &format!(". Executions get no cgroup ({error}), so CPU time comes from /proc");
        }
        finding("enforcement", Health::Warning, detail, Some(HOW_TO_DELEGATE))
    }

    async fn check_language(&self, id: &str, errand: &Errand) -> Finding {
        let toolchain = match errand.settings.toolchain(id) {
            Ok(toolchain) => toolchain,
            Err(error) => {
                return finding(
                    id,
                    Health::Warning,
                    error,
                    Some("install it where the daemon's PATH finds it, if you need this language"),
                );
            }
        };
        let version = &toolchain.identity.version;
        match self.selftest(&toolchain, errand).await {
            Ok(()) if toolchain.language.selftest.is_none() => finding(
                id,
                Health::Warning,
                format!("{version}: found, but not tried"),
                Some("give the language a `selftest`"),
            ),
            Ok(()) => finding(id, Health::Ok, format!("{version}: built and ran a program"), None),
            Err(error) => {
                finding(id, Health::Failed, error, Some("mend the toolchain, or the language's commands and mounts"))
            }
        }
    }

    async fn probe(&self, name: &str, limits: Limits, tripped: Tripped, errand: &Errand) -> Finding {
        let program = match block_in_place(|| self.probe_program(name, limits)) {
            Ok(program) => program,
            Err(error) => return finding(name, Health::Failed, error, None),
        };
        let executed = self
            .execute(&program.job(None, 1024), errand, |output, _| std::io::read_to_string(output.take(1024)))
            .await;
        let execution = &executed.execution;
        match executed.inspected {
            Some(said) if tripped(execution) && was_refused(execution) && execution.cause == Cause::Exited => {
                finding(name, Health::Ok, said.trim(), None)
            }
            Some(_) if tripped(execution) => finding(name, Health::Ok, &execution.explanation, None),
            _ => {
                let detail =
                    format!("the probe was not stopped as it should be: {} {}", execution.explanation, executed.stderr);
                finding(
                    name,
                    Health::Failed,
                    detail.trim(),
                    (execution.cause == Cause::SetupFailed).then_some(HOW_TO_ISOLATE),
                )
            }
        }
    }

    fn probe_program(&self, name: &str, limits: Limits) -> Result<Executable> {
        let folder = self.program_folder()?;
        folder.fill_with(&[("probe".into(), "/proc/self/exe".into())].into())?;
        let libraries = host::libraries(&[folder.on_host().join("probe")])?;
        let paths: [PathBuf; 2] = [folder.as_seen().join("probe"), self.settings().config.state.clone()];
        let [probe, state] = paths.map(|path| path.to_string_lossy().into_owned());
        let arguments = vec![probe, PROBE_ROLE.to_owned(), name.to_owned(), state];
        let layout = Layout::new(&host::loader_mounts(&libraries), &[], None)?;
        Ok(Executable::new(folder, Command::new(arguments, BTreeMap::new(), limits, layout), total_size(&libraries)))
    }
}
