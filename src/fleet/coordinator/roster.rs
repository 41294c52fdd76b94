//! What a coordinator knows about its workers and current environments, and so which worker may judge which run
//! (docs/fleet.md).

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::api::{CurrentEnvironment, Host, HostState, Hosts};
use crate::config::{Config, FleetConfig};
use crate::engine::{Plan, PlanError};
use crate::error::Error;
use crate::fleet::offer::{Offer, revisions_in_force};
use crate::messages;
use crate::model::{Adoption, Digest, Environment, Isolation, Size};
use crate::rules::changes;

/// How many kinds of workers a refusal describes.
const MAX_NAMED: usize = 5;

pub struct Roster {
    config: FleetConfig,
    state: Mutex<RosterState>,
    /// This is held while an adoption is stored and made current, so that two adoptions cannot interleave.
    pub adopting: Mutex<()>,
}

struct RosterState {
    current: BTreeMap<String, Arc<AdoptedEnvironment>>,
    workers: BTreeMap<String, KnownWorker>,
    /// Since when the broker has been reachable, or why it is not.
    broker: Result<Instant, String>,
    census: Census,
    /// The fingerprint of every environment that a worker has offered since this daemon started.
    ever_offered: HashSet<Digest>,
}

pub struct AdoptedEnvironment {
    pub adoption: Adoption,
    fingerprint: Digest,
}

struct KnownWorker {
    offer: Offer,
    lane: String,
    fingerprints: BTreeMap<String, Digest>,
    last_seen: Instant,
    /// The previous instance that used this worker's name.
    last_instance: Option<String>,
    shares_name: bool,
    /// Whether the worker's silence has been logged.
    is_missed: bool,
}

/// A summary of the workers, so that a run does not have to go through all of them.
#[derive(Default)]
struct Census {
    slots: usize,
    busy_slots: usize,
    /// For each lane, the name of one of its workers, and the total slots of its ready workers.
    lanes: BTreeMap<String, (String, usize)>,
}

/// What a run needs of a worker.
pub struct Needs {
    pub environments: BTreeMap<String, Arc<AdoptedEnvironment>>,
    pub memory: Size,
}

impl Roster {
    pub fn new(config: FleetConfig, adoptions: BTreeMap<String, Adoption>) -> Self {
        let (current, workers, census, ever_offered) = Default::default();
        let state = RosterState { current, workers, census, ever_offered, broker: Err("it is connecting".to_owned()) };
        let roster = Self { config, state: Mutex::new(state), adopting: Mutex::default() };
        adoptions.into_iter().for_each(|(language, adoption)| roster.adopt(language, adoption));
        roster
    }

    pub fn adopt(&self, language: String, adoption: Adoption) {
        let current = AdoptedEnvironment { fingerprint: adoption.environment.fingerprint(), adoption };
        self.state.lock().current.insert(language, Arc::new(current));
    }

    pub fn current(&self, language: &str) -> Option<Arc<AdoptedEnvironment>> {
        self.state.lock().current.get(language).cloned()
    }

    /// Returns the language's current environment, if there is one and the config allows it.
    pub fn usable(&self, config: &Config, language: &str) -> Result<Arc<AdoptedEnvironment>, PlanError> {
        let advice = "an admin takes one from a worker, by adopting it";
        let missing = || Error::new(format!("the fleet has no current environment for {language}: {advice}"));
        let current = self.current(language).ok_or_else(missing).map_err(PlanError::Toolchain)?;
        check_isolation(config, &current.adoption.environment).map_err(PlanError::Toolchain)?;
        Ok(current)
    }

    /// Returns the environment that the plan would get now, and what a worker needs in order to provide it.
    pub fn needs(&self, config: &Config, plan: &Plan) -> Result<(Environment, Needs), PlanError> {
        let (limits, mut environments) = (plan.environment.run_limits(), BTreeMap::new());
        let environment = plan.kind.environment(config, &plan.language, &limits, |id| {
            Ok(environments.entry(id.to_owned()).or_insert(self.usable(config, id)?).adoption.environment.clone())
        })?;
        Ok((environment, Needs { environments, memory: limits.widest().memory }))
    }

    pub fn offer(&self, host: &str) -> Option<Offer> {
        self.state.lock().workers.get(host).map(|worker| worker.offer.clone())
    }

    pub fn set_broker(&self, broker: Result<Instant, String>) {
        self.state.lock().broker = broker;
    }

    pub fn record_offer(&self, offer: Offer, last_seen: Instant, now: Instant) {
        let fingerprints = offer.environments.iter().map(|(id, it)| (id.clone(), it.fingerprint())).collect();
        let mut worker = KnownWorker {
            lane: offer.lane(),
            fingerprints,
            offer,
            last_seen,
            last_instance: None,
            shares_name: false,
            is_missed: false,
        };
        let mut state = self.state.lock();
        let before = state.workers.remove(&worker.offer.host);
        let kind = |it: &KnownWorker| (it.lane.clone(), it.offer.slots, self.state_of(it, now));
        let has_changed = before.as_ref().map(kind) != Some(kind(&worker));
        (worker.last_instance, worker.shares_name) = match before {
            Some(it) if it.offer.instance == worker.offer.instance => (it.last_instance, it.shares_name),
            Some(it) => (Some(it.offer.instance), it.last_instance.as_ref() == Some(&worker.offer.instance)),
            None => (None, false),
        };
        state.ever_offered.extend(worker.fingerprints.values());
        state.workers.insert(worker.offer.host.clone(), worker);
        if has_changed {
            self.count(&mut state, now);
        }
    }

    /// Recounts the workers, and forgets any that have been silent for too long. Silence counts only while the broker
    /// is reachable.
    pub fn take_census(&self, now: Instant) {
        self.count(&mut self.state.lock(), now);
    }

    fn count(&self, RosterState { workers, broker, census, .. }: &mut RosterState, now: Instant) {
        if let Ok(since) = broker {
            workers.retain(|_, worker| now - worker.last_seen.max(*since) < self.config.patience());
        }
        *census = Census::default();
        for (name, worker) in workers {
            let is_missed = broker.is_ok() && self.state_of(worker, now) == HostState::Silent;
            if is_missed && !std::mem::replace(&mut worker.is_missed, true) {
                tracing::warn!(
                    message_id = messages::HOST_SILENT,
                    judge_host = name,
                    "the worker {name:?} has fallen silent"
                );
            }
            let lane = census.lanes.entry(worker.lane.clone()).or_insert((name.clone(), 0));
            if self.state_of(worker, now) == HostState::Ready && worker.offer.rules == revisions_in_force() {
                lane.1 += worker.offer.slots;
                census.slots += worker.offer.slots;
                census.busy_slots += worker.offer.busy_slots;
            }
        }
    }

    /// Returns how many slots the ready workers have, and how many of those slots are busy.
    pub fn slots(&self) -> (usize, usize) {
        let census = &self.state.lock().census;
        (census.slots, census.busy_slots)
    }

    /// Returns the lanes that have a ready worker for these needs, each with its number of slots. The result is empty,
    /// and not an error, if no suitable worker is ready but one may still report in.
    pub fn lanes(&self, needs: &Needs, now: Instant) -> Result<BTreeMap<String, usize>, Error> {
        let state = self.state.lock();
        let kinds = || {
            let lanes = state.census.lanes.iter();
            lanes.filter_map(|(lane, (name, slots))| Some((lane, state.workers.get(name)?, *slots)))
        };
        let fitting: Vec<_> = kinds().filter(|(_, worker, _)| worker.missing_for(needs).is_empty()).collect();
        let has_heard_all =
            state.broker.as_ref().is_ok_and(|since| now - *since >= 3 * self.config.heartbeat_interval());
        if !fitting.is_empty() || !has_heard_all {
            return Ok(fitting
                .into_iter()
                .filter(|it| it.2 > 0)
                .map(|(lane, _, slots)| (lane.clone(), slots))
                .collect());
        }
        let lack = |(_, worker, _): (_, &KnownWorker, _)| {
            format!("{}: {}", worker.offer.host, worker.missing_for(needs).join(", "))
        };
        let lacks = kinds().take(MAX_NAMED).map(lack).reduce(|all, next| all + "; " + &next);
        let why = lacks.unwrap_or("the fleet has none now".to_owned());
        Err(Error::new(format!("no worker has the run's environment: {why}")))
    }

    /// Does the same as `lanes`, for a run that is already admitted. After a cold start, such a run waits up to
    /// `patience` for its workers to join.
    pub fn lanes_to_wait_for(&self, needs: &Needs, now: Instant) -> Result<BTreeMap<String, usize>, Error> {
        self.lanes(needs, now).or_else(|error| {
            let state = self.state.lock();
            let is_early = state.broker.as_ref().is_ok_and(|since| now - *since < self.config.patience());
            let have_gone = needs.environments.values().all(|it| state.ever_offered.contains(&it.fingerprint));
            if is_early && !have_gone { Ok(BTreeMap::new()) } else { Err(error) }
        })
    }

    pub fn hosts(&self, now: Instant) -> Hosts {
        let state = self.state.lock();
        let host = |worker: &KnownWorker| {
            let Offer { host, judged, slots, busy_slots, running, memory, environments, .. } = worker.offer.clone();
            let drift = state.current.iter().map(|(id, current)| (id.clone(), worker.drift(id, current)));
            Host {
                host,
                state: self.state_of(worker, now),
                judged,
                slots,
                busy_slots,
                running,
                memory_bytes: memory,
                toolchains: environments.into_iter().map(|(id, it)| (id, it.toolchain)).collect(),
                drift: drift.filter(|(_, changes)| !changes.is_empty()).collect(),
                shared_name: worker.shares_name,
            }
        };
        let hosts: Vec<_> = state.workers.values().map(host).collect();
        let environment = |(language, current): (&String, &Arc<AdoptedEnvironment>)| {
            let Adoption { environment: Environment { toolchain, enforcement, isolation, .. }, host, adopted } =
                current.adoption.clone();
            let has_it = |it: &&Host| it.state == HostState::Ready && !it.drift.contains_key(language);
            let (language, ready_hosts) = (language.clone(), hosts.iter().filter(has_it).count());
            CurrentEnvironment { language, toolchain, enforcement, isolation, host, adopted, ready_hosts }
        };
        let environments = state.current.iter().map(environment).collect();
        Hosts { broker_error: state.broker.clone().err(), environments, hosts }
    }

    fn state_of(&self, worker: &KnownWorker, now: Instant) -> HostState {
        match () {
            () if worker.offer.is_stopping => HostState::Stopping,
            () if now - worker.last_seen >= self.config.deadline() => HostState::Silent,
            () => HostState::Ready,
        }
    }
}

/// A program without isolation could take the broker's credentials, so the coordinator's own config has to allow that.
pub fn check_isolation(config: &Config, environment: &Environment) -> Result<(), Error> {
    if (environment.isolation, config.isolation) == (Isolation::None, Isolation::Namespaces) {
        let advice = "that needs `isolation = \"none\"` in the coordinator's config too";
        return Err(Error::new(format!("the worker's environment has no isolation: {advice}")));
    }
    Ok(())
}

impl AdoptedEnvironment {
    /// Describes how `other` differs from this environment. The result is empty only if the two are equivalent.
    pub fn differences(&self, other: &Environment) -> Vec<String> {
        let own = &self.adoption.environment;
        let mut words = changes::of_environment(own, other);
        let is_undescribed = words.is_empty() && other.fingerprint() != self.fingerprint;
        words.extend(is_undescribed.then(|| "the language's function step changed".to_owned()));
        words
    }
}

impl KnownWorker {
    fn drift(&self, language: &str, current: &AdoptedEnvironment) -> Vec<String> {
        match self.offer.environments.get(language) {
            _ if self.offer.rules != revisions_in_force() => {
                vec![format!("its judged has other revisions ({}) than the coordinator's", self.offer.rules)]
            }
            _ if self.fingerprints.get(language) == Some(&current.fingerprint) => Vec::new(),
            Some(own) => current.differences(own),
            None => vec!["it has no such toolchain".to_owned()],
        }
    }

    fn missing_for(&self, needs: &Needs) -> Vec<String> {
        let drift = needs.environments.iter().flat_map(|(language, current)| {
            self.drift(language, current).into_iter().map(move |change| format!("{language}: {change}"))
        });
        let memory = (self.offer.memory < needs.memory).then(|| format!("it has only {} of memory", self.offer.memory));
        Vec::from_iter(drift.chain(memory).collect::<BTreeSet<_>>())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{AuditInfo, Enforcement, HostProfile, Limits, Principal, ToolchainIdentity};

    fn offer(host: &str, compiler: &str, enforcement: Enforcement) -> Offer {
        let language = "extensions = []\nsource = 'a'\nrequires = []\nrun.command = ['a']";
        let limits = Limits::built_in();
        let toolchain = ToolchainIdentity { version: compiler.into(), digest: Digest::of(compiler.as_bytes()) };
        let profile = HostProfile {
            can_fork: true,
            enforcement,
            isolation: Isolation::Namespaces,
            system_calls: Digest::of(b""),
            compile_limits: limits,
        };
        let environment = Environment::new(&profile, limits, toml::from_str(language).unwrap(), toolchain);
        Offer {
            host: host.into(),
            instance: "1".into(),
            judged: String::new(),
            rules: revisions_in_force(),
            slots: 2,
            busy_slots: 0,
            running: 0,
            memory: Size::mib(1024),
            is_stopping: false,
            environments: [("c".to_owned(), environment)].into(),
        }
    }

    /// At the returned time, the broker has been reachable for a minute.
    fn roster() -> (Roster, Needs, Instant) {
        let environment = offer("", "gcc 12", Enforcement::Cgroup).environments.remove("c").unwrap();
        let adoption = Adoption {
            environment,
            host: "a".into(),
            adopted: AuditInfo { principal: Principal::Unix { uid: 0 }, user: None, at: String::new() },
        };
        let config = toml::from_str("role = 'coordinator'\nbroker = ''").unwrap();
        let (roster, start) = (Roster::new(config, [("c".to_owned(), adoption)].into()), Instant::now());
        roster.set_broker(Ok(start));
        let needs =
            Needs { environments: [("c".into(), roster.current("c").unwrap())].into(), memory: Size::mib(1024) };
        (roster, needs, start + Duration::from_secs(60))
    }

    #[test]
    fn a_worker_that_differs_is_no_match_and_the_refusal_says_how() {
        let alike = || offer("w", "gcc 12", Enforcement::Cgroup);
        let mut other_harness = alike();
        std::sync::Arc::make_mut(&mut other_harness.environments.get_mut("c").unwrap().language).function =
            toml::from_str("command = ['b']").ok();
        for (offer, words) in [
            (offer("w", "gcc 13", Enforcement::Cgroup), "w: c: gcc 12 → 13"),
            (offer("w", "gcc 12", Enforcement::Watchdog), "w: c: enforcement cgroup → watchdog"),
            (other_harness, "function step"),
            (Offer { environments: [].into(), ..alike() }, "no such toolchain"),
            (Offer { rules: "older".into(), ..alike() }, "other revisions (older)"),
            (Offer { memory: Size::mib(512), ..alike() }, "only 512 MiB"),
        ] {
            let (roster, needs, now) = roster();
            assert_ne!(offer.lane(), alike().lane());
            roster.record_offer(offer, now, now);
            let refusal = roster.lanes(&needs, now).unwrap_err().to_string();
            assert!(refusal.contains(words), "{refusal}");
            ["x", "y"]
                .into_iter()
                .for_each(|host| roster.record_offer(Offer { host: host.into(), ..alike() }, now, now));
            assert_eq!(roster.lanes(&needs, now).unwrap(), [(alike().lane(), 4)].into());
        }
    }

    #[test]
    fn a_silent_worker_is_waited_for_and_never_forgotten_while_the_broker_is_away() {
        let (roster, needs, start) = roster();
        let lanes_after = |seconds| {
            let now = start + Duration::from_secs(seconds);
            roster.take_census(now);
            roster.lanes(&needs, now).ok().map(|lanes| lanes.len())
        };
        assert_eq!(lanes_after(0), None);
        roster.record_offer(offer("w", "gcc 12", Enforcement::Cgroup), start, start);
        assert_eq!([29, 30, 599].map(lanes_after), [Some(1), Some(0), Some(0)]);
        roster.set_broker(Err("it is away".into()));
        assert_eq!(lanes_after(5_000), Some(0));
        roster.set_broker(Ok(start + Duration::from_secs(5_000)));
        assert_eq!([5_599, 5_600].map(lanes_after), [Some(0), None]);
    }

    #[test]
    fn after_a_cold_start_an_admitted_run_waits_for_workers_that_have_not_been_heard_of() {
        let (roster, needs, now) = roster();
        let waits = |seconds| roster.lanes_to_wait_for(&needs, now + Duration::from_secs(seconds)).is_ok();
        assert!(roster.lanes(&needs, now).is_err());
        assert_eq!([0, 539, 540].map(waits), [true, true, false]);
        for compiler in ["gcc 12", "gcc 13"] {
            roster.record_offer(offer("w", compiler, Enforcement::Cgroup), now, now);
        }
        assert!(!waits(0));
    }

    #[test]
    fn a_restart_is_told_from_two_workers_with_one_name() {
        let (roster, _, now) = roster();
        let is_shared = |instance: &str| {
            roster.record_offer(Offer { instance: instance.into(), ..offer("w", "", Enforcement::Cgroup) }, now, now);
            roster.hosts(now).hosts[0].shared_name
        };
        assert_eq!(["1", "2", "2", "3", "2", "2", "4"].map(is_shared), [false, false, false, false, true, true, false]);
    }
}
