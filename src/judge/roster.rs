//! What a coordinator knows of its workers and its current environments, and so who may judge what (docs/fleet.md).

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::api::{Code, CurrentEnvironment, Fault, Host, HostState, Hosts};
use crate::config::Fleet;
use crate::messages;
use crate::model::{Adoption, Digest, Environment, Offer, Size, rules_in_force};
use crate::rules::changes;
use crate::sys::lock;

/// How many kinds of workers a refusal describes.
const MOST_NAMED: usize = 5;

pub struct Roster {
    config: Fleet,
    state: Mutex<State>,
    /// Held while an adoption is stored and made current, so that two cannot cross.
    pub adopting: Mutex<()>,
}

struct State {
    current: BTreeMap<String, Arc<Current>>,
    workers: BTreeMap<String, Worker>,
    /// Since when the broker can be reached, or why it cannot.
    broker: Result<Instant, String>,
    census: Census,
    /// Of every environment that a worker has had since this daemon started.
    ever_offered: HashSet<Digest>,
}

pub struct Current {
    pub adoption: Adoption,
    likeness: Digest,
}

struct Worker {
    offer: Offer,
    lane: String,
    likenesses: BTreeMap<String, Digest>,
    heard: Instant,
    /// The one that had its name before it.
    last_instance: Option<String>,
    shares_name: bool,
    /// Whether its silence has been logged.
    is_missed: bool,
}

/// What each run asks about, so that none has to go through every worker.
#[derive(Default)]
struct Census {
    slots: usize,
    busy_slots: usize,
    /// One of each lane's workers, and the slots of those that are ready.
    lanes: BTreeMap<String, (String, usize)>,
}

/// What a run needs of a worker.
pub struct Needs {
    pub environments: BTreeMap<String, Arc<Current>>,
    pub memory: Size,
}

impl Roster {
    pub fn new(config: Fleet, adoptions: BTreeMap<String, Adoption>) -> Self {
        let (current, workers, census, ever_offered) = Default::default();
        let state = State { current, workers, census, ever_offered, broker: Err("it is connecting".to_owned()) };
        let roster = Self { config, state: Mutex::new(state), adopting: Mutex::default() };
        adoptions.into_iter().for_each(|(language, adoption)| roster.adopt(language, adoption));
        roster
    }

    pub fn adopt(&self, language: String, adoption: Adoption) {
        let current = Current { likeness: adoption.environment.likeness(), adoption };
        lock(&self.state).current.insert(language, Arc::new(current));
    }

    pub fn current(&self, language: &str) -> Result<Arc<Current>, Fault> {
        lock(&self.state).current.get(language).cloned().ok_or_else(|| {
            let advice = "an admin takes one from a worker, with `judgectl hosts adopt HOST`";
            Code::ToolchainMissing.fault(format!("the fleet has no current environment for {language}: {advice}"))
        })
    }

    pub fn offer(&self, host: &str) -> Option<Offer> {
        lock(&self.state).workers.get(host).map(|worker| worker.offer.clone())
    }

    pub fn set_broker(&self, broker: Result<Instant, String>) {
        lock(&self.state).broker = broker;
    }

    pub fn hear(&self, offer: Offer, heard: Instant, now: Instant) {
        let likenesses = offer.environments.iter().map(|(id, it)| (id.clone(), it.likeness())).collect();
        let mut worker = Worker {
            lane: offer.lane(),
            likenesses,
            offer,
            heard,
            last_instance: None,
            shares_name: false,
            is_missed: false,
        };
        let mut state = lock(&self.state);
        let before = state.workers.remove(&worker.offer.host);
        let kind = |it: &Worker| (it.lane.clone(), it.offer.slots, self.state_of(it, now));
        let is_news = before.as_ref().map(kind) != Some(kind(&worker));
        (worker.last_instance, worker.shares_name) = match before {
            Some(it) if it.offer.instance == worker.offer.instance => (it.last_instance, it.shares_name),
            Some(it) => (Some(it.offer.instance), it.last_instance.as_ref() == Some(&worker.offer.instance)),
            None => (None, false),
        };
        state.ever_offered.extend(worker.likenesses.values());
        state.workers.insert(worker.offer.host.clone(), worker);
        if is_news {
            self.count(&mut state, now);
        }
    }

    /// Forgets those that have been silent for too long. Silence counts only while the broker can be reached.
    pub fn take_census(&self, now: Instant) {
        self.count(&mut lock(&self.state), now);
    }

    fn count(&self, State { workers, broker, census, .. }: &mut State, now: Instant) {
        if let Ok(since) = broker {
            workers.retain(|_, worker| now - worker.heard.max(*since) < self.config.patience());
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
            if self.state_of(worker, now) == HostState::Ready && worker.offer.rules == rules_in_force() {
                lane.1 += worker.offer.slots;
                census.slots += worker.offer.slots;
                census.busy_slots += worker.offer.busy_slots;
            }
        }
    }

    /// Of the ready workers: all, and the busy ones.
    pub fn slots(&self) -> (usize, usize) {
        let census = &lock(&self.state).census;
        (census.slots, census.busy_slots)
    }

    /// Each lane that has a ready worker for it, with their slots. There is none while such a worker may yet be heard from.
    pub fn lanes(&self, needs: &Needs, now: Instant) -> Result<BTreeMap<String, usize>, Fault> {
        let state = lock(&self.state);
        let kinds = || {
            let lanes = state.census.lanes.iter();
            lanes.filter_map(|(lane, (name, slots))| Some((lane, state.workers.get(name)?, *slots)))
        };
        let fitting: Vec<_> = kinds().filter(|(_, worker, _)| worker.lacks(needs).is_empty()).collect();
        let has_heard_all = state.broker.as_ref().is_ok_and(|since| now - *since >= 3 * self.config.beat());
        if !fitting.is_empty() || !has_heard_all {
            return Ok(fitting
                .into_iter()
                .filter(|it| it.2 > 0)
                .map(|(lane, _, slots)| (lane.clone(), slots))
                .collect());
        }
        let lack =
            |(_, worker, _): (_, &Worker, _)| format!("{}: {}", worker.offer.host, worker.lacks(needs).join(", "));
        let lacks = kinds().take(MOST_NAMED).map(lack).reduce(|all, next| all + "; " + &next);
        let why = lacks.unwrap_or("the fleet has none now".to_owned());
        Err(Code::ToolchainMissing.fault(format!("no worker has the run's environment: {why}")))
    }

    /// For a run that is admitted already. After a cold start, its workers may take until `patience` to join.
    pub fn lanes_to_wait_for(&self, needs: &Needs, now: Instant) -> Result<BTreeMap<String, usize>, Fault> {
        self.lanes(needs, now).or_else(|fault| {
            let state = lock(&self.state);
            let is_early = state.broker.as_ref().is_ok_and(|since| now - *since < self.config.patience());
            let have_gone = needs.environments.values().all(|it| state.ever_offered.contains(&it.likeness));
            if is_early && !have_gone { Ok(BTreeMap::new()) } else { Err(fault) }
        })
    }

    pub fn hosts(&self, now: Instant) -> Hosts {
        let state = lock(&self.state);
        let host = |worker: &Worker| {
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
        let environment = |(language, current): (&String, &Arc<Current>)| {
            let Adoption { environment: Environment { toolchain, enforcement, isolation, .. }, host, adopted } =
                current.adoption.clone();
            let has_it = |it: &&Host| it.state == HostState::Ready && !it.drift.contains_key(language);
            let (language, ready_hosts) = (language.clone(), hosts.iter().filter(has_it).count());
            CurrentEnvironment { language, toolchain, enforcement, isolation, host, adopted, ready_hosts }
        };
        let environments = state.current.iter().map(environment).collect();
        Hosts { broker_error: state.broker.clone().err(), environments, hosts }
    }

    fn state_of(&self, worker: &Worker, now: Instant) -> HostState {
        match () {
            () if worker.offer.is_stopping => HostState::Stopping,
            () if now - worker.heard >= self.config.deadline() => HostState::Silent,
            () => HostState::Ready,
        }
    }
}

impl Current {
    /// Empty only if the two are alike.
    pub fn differences(&self, other: &Environment) -> Vec<String> {
        let own = &self.adoption.environment;
        let mut words = changes::of_environment(own, other);
        let is_unsaid = words.is_empty() && other.likeness() != self.likeness;
        words.extend(is_unsaid.then(|| "the language's function step changed".to_owned()));
        words
    }
}

impl Worker {
    fn drift(&self, language: &str, current: &Current) -> Vec<String> {
        match self.offer.environments.get(language) {
            _ if self.offer.rules != rules_in_force() => {
                vec![format!("its judged has other revisions ({}) than the coordinator's", self.offer.rules)]
            }
            _ if self.likenesses.get(language) == Some(&current.likeness) => Vec::new(),
            Some(own) => current.differences(own),
            None => vec!["it has no such toolchain".to_owned()],
        }
    }

    fn lacks(&self, needs: &Needs) -> Vec<String> {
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
    use crate::model::{Act, Enforcement, Isolation, StatedLimits, ToolchainIdentity};

    fn offer(host: &str, compiler: &str, enforcement: Enforcement) -> Offer {
        let language = "extensions = []\nsource = 'a'\nrequires = []\nrun.command = ['a']";
        let limits = StatedLimits::default().resolve().unwrap();
        let toolchain = ToolchainIdentity { version: compiler.into(), digest: Digest::of(compiler.as_bytes()) };
        let modes = (enforcement, Isolation::Namespaces);
        let environment = Environment::new(modes, (limits, limits), toml::from_str(language).unwrap(), toolchain);
        Offer {
            host: host.into(),
            instance: "1".into(),
            judged: String::new(),
            rules: rules_in_force(),
            slots: 2,
            busy_slots: 0,
            running: 0,
            memory: Size::mib(1024),
            is_stopping: false,
            environments: [("c".to_owned(), environment)].into(),
        }
    }

    /// The broker has been there for a minute by the time that is given.
    fn roster() -> (Roster, Needs, Instant) {
        let environment = offer("", "gcc 12", Enforcement::Cgroup).environments.remove("c").unwrap();
        let adoption =
            Adoption { environment, host: "a".into(), adopted: Act { uid: 0, user: None, at: String::new() } };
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
        other_harness.environments.get_mut("c").unwrap().language.function = toml::from_str("command = ['b']").ok();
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
            roster.hear(offer, now, now);
            let refusal = roster.lanes(&needs, now).unwrap_err().detail;
            assert!(refusal.contains(words), "{refusal}");
            ["x", "y"].into_iter().for_each(|host| roster.hear(Offer { host: host.into(), ..alike() }, now, now));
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
        roster.hear(offer("w", "gcc 12", Enforcement::Cgroup), start, start);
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
            roster.hear(offer("w", compiler, Enforcement::Cgroup), now, now);
        }
        assert!(!waits(0));
    }

    #[test]
    fn a_restart_is_told_from_two_workers_with_one_name() {
        let (roster, _, now) = roster();
        let is_shared = |instance: &str| {
            roster.hear(Offer { instance: instance.into(), ..offer("w", "", Enforcement::Cgroup) }, now, now);
            roster.hosts(now).hosts[0].shared_name
        };
        assert_eq!(["1", "2", "2", "3", "2", "2", "4"].map(is_shared), [false, false, false, false, true, true, false]);
    }
}
