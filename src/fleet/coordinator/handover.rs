//! One run on a coordinator. The handover keeps a job for the run in a suitable lane, until a worker's report arrives.
//!
//! A lane is the part of the work queue that is shared by workers with the same environments and memory.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep_until;

use super::express::ServedRuns;
use super::roster::Roster;
use crate::engine::{CANCELLED, Engine, JudgedRun, Progress, WholeOutput};
use crate::error::{Context, Error, Result};
use crate::fleet::broker::{Broker, BrokerLink};
use crate::fleet::wire::{self, CoordinatorReply, JobMessage, JobUpdate, Payload, Track, WorkerMessage, json};
use crate::model::{Binding, Report, ShownCase, StatedLimits};
use crate::scheduler::{SchedulerError, Shutdown, StartedRun};
use crate::{messages, sys};

/// How long a cancelled run waits for its worker's report, which holds the cases that were judged so far.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// How long a live job waits for a worker before it asks for the express track, and how often it then asks again.
const EXPRESS_AFTER: Duration = Duration::from_millis(500);

/// A worker's message, and the channel for the answer. If the sender is dropped unused, the worker is told whether the
/// run is still unfinished at that moment.
pub type InboxItem = (WorkerMessage, oneshot::Sender<CoordinatorReply>);

/// What the handovers of all runs share.
pub struct Dispatcher {
    link: BrokerLink,
    pub roster: Roster,
    /// The coordinator judges nothing with its own engine, but takes its settings and blobs from there.
    pub engine: Arc<Engine>,
    shutdown: Shutdown,
    /// Each run that has been handed over gets its workers' messages here.
    pub inboxes: Mutex<HashMap<String, mpsc::UnboundedSender<InboxItem>>>,
    /// How many runs have been handed over to each lane.
    loads: Mutex<HashMap<String, usize>>,
    served: ServedRuns,
}

struct Handover<'a> {
    dispatcher: &'a Dispatcher,
    id: &'a str,
    messages: mpsc::UnboundedReceiver<InboxItem>,
    /// Only a report with this binding is taken.
    binding: Binding,
    lane: Option<String>,
    track: Track,
    /// The lanes in which a try has failed.
    tried: Vec<String>,
    /// The attempt whose cases the followers have seen, and how many of its cases they have seen.
    shown: Option<(String, usize)>,
    /// When each attempt last sent a heartbeat.
    last_seen: HashMap<String, Instant>,
    /// The last warning about this run. It is kept so that the same warning is not logged twice in a row.
    last_warning: String,
}

impl Dispatcher {
    pub fn new(link: BrokerLink, roster: Roster, engine: Arc<Engine>, shutdown: Shutdown) -> Self {
        Self {
            link,
            roster,
            engine,
            shutdown,
            inboxes: Mutex::default(),
            loads: Mutex::default(),
            served: ServedRuns::default(),
        }
    }

    fn fail(&self, run: StartedRun<'_>, error: impl ToString) -> JudgedRun {
        JudgedRun::failed(&run.admission.run, run.plan, &self.engine.settings().config, error)
    }

    pub async fn run_to_completion(&self, mut run: StartedRun<'_>) -> Result<JudgedRun, SchedulerError> {
        let (id, cancel, config) = (run.admission.run.as_str(), run.cancel, &self.link.config);
        let (inbox, messages) = mpsc::unbounded_channel();
        self.inboxes.lock().insert(id.to_owned(), inbox);
        let binding = run.plan.binding();
        let mut own = Handover {
            dispatcher: self,
            id,
            messages,
            binding,
            lane: None,
            track: run.admission.priority.into(),
            tried: Vec::new(),
            shown: None,
            last_seen: HashMap::new(),
            last_warning: String::new(),
        };
        started(&run);
        if let Err(error) = run.plan.verify_blobs(self.engine.blobs()) {
            return Ok(self.fail(run, error));
        }

        let (mut next_check, mut is_cancelled) = (Instant::now(), false);
        let mut express_at = (own.track == Track::Live).then(|| Instant::now() + EXPRESS_AFTER);
        loop {
            tokio::select! {
                biased;
                () = cancel.cancelled(), if !is_cancelled => {
                    let tell = async |broker: Arc<Broker>| broker.client.publish(wire::CANCEL, id.to_owned().into()).await.step("cancel");
                    // A worker that misses this message is told in the reply to its next heartbeat.
                    let may_answer = self.link.with(tell).await.is_ok() && own.shown.is_some();
                    (next_check, is_cancelled) = (Instant::now() + CANCEL_GRACE * u32::from(may_answer), true);
                }
                () = sleep_until(next_check.into()) => {
                    if is_cancelled {
                        return Ok(self.fail(run, CANCELLED));
                    }
                    next_check = Instant::now() + match own.hand_over(&mut run).await {
                        Ok(true) => config.deadline(),
                        Ok(false) => self.shutdown.check().map(|()| config.heartbeat_interval())?,
                        Err(error) => return Ok(self.fail(run, error)),
                    };
                }
                Some((message, answer)) = own.messages.recv() => match message.news {
                    _ if message.binding != own.binding => drop(answer.send(CoordinatorReply::Over)),
                    JobUpdate::Alive(from, cases) => {
                        self.served.mark_begun(run.admission);
                        express_at = None;
                        own.last_seen.insert(message.attempt.clone(), Instant::now());
                        own.show(&run, message.attempt, from, &cases);
                        if !is_cancelled {
                            next_check = Instant::now() + config.deadline();
                        }
                    }
                    JobUpdate::Report(payload) => match self.link.with(|broker| own.receive(broker, &run, &payload)).await {
                        Ok((mut report, output)) => {
                            own.show(&run, message.attempt, 0, &report.cases);
                            // Runs are listed and collected by this time, so it has to come from one clock.
                            report.provenance.finished = sys::timestamp();
                            let mut judged = JudgedRun::new(report, run.plan).keeping(answer);
                            judged.output = output;
                            return Ok(judged);
                        }
                        Err(error) => own.note(format!("cannot take the report of {}: {error}", message.host)),
                    },
                    JobUpdate::Setback(lane) => {
                        own.tried.push(lane.clone());
                        if !is_cancelled && own.hand_over(&mut run).await.is_ok() && own.lane != Some(lane) {
                            answer.send(CoordinatorReply::Over).ok();
                        }
                    }
                    // The broker may have lost contact with another worker that is still judging the run.
                    JobUpdate::Failed(_) if own.last_seen.iter().any(|(id, sign)| *id != message.attempt && sign.elapsed() < config.deadline()) => {}
                    JobUpdate::Failed(error) => return Ok(self.fail(run, error).keeping(answer)),
                },
                () = sleep_until(express_at.unwrap_or(next_check).into()), if express_at.is_some() && !is_cancelled => {
                    express_at = Some(Instant::now() + EXPRESS_AFTER);
                    if own.try_express(&run).await {
                        (express_at, next_check) = (None, Instant::now());
                    }
                }
            }
        }
    }
}

fn started(run: &StartedRun<'_>) {
    (run.progress)(Progress::Started { total: run.admission.total, limits: run.plan.environment.limits });
}

fn is_out_of_space(error: &PublishError) -> bool {
    let from_server = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    from_server.is_some_and(|error| error.error_code() == ErrorCode::INSUFFICIENT_RESOURCES)
}

impl Handover<'_> {
    /// Publishes the run's job, and returns whether the broker has it now. This fails if no worker could take the job.
    async fn hand_over(&mut self, run: &mut StartedRun<'_>) -> Result<bool> {
        let (Dispatcher { link, roster, loads, .. }, settings) = (self.dispatcher, self.dispatcher.engine.settings());
        let (environment, needs) = roster.needs(&settings.config, &run.plan).map_err(Error::new)?;
        run.plan.move_to(environment)?;
        self.binding = run.plan.binding();
        let mut lanes = roster.lanes_to_wait_for(&needs, Instant::now())?;
        if lanes.keys().any(|lane| !self.tried.contains(lane)) {
            lanes.retain(|lane, _| !self.tried.contains(lane));
        }
        if !self.lane.as_ref().is_some_and(|lane| lanes.contains_key(lane)) {
            self.leave_lane();
            let mut loads = loads.lock();
            let crowding = |(lane, slots): &(String, usize)| (loads.get(lane).unwrap_or(&0) << 20) / slots;
            self.lane = lanes.into_iter().min_by_key(crowding).map(|(lane, _)| lane);
            self.lane.iter().for_each(|lane| *loads.entry(lane.clone()).or_default() += 1);
        }
        let Some(lane) = &self.lane else { return Ok(false) };
        let published = link.with(|broker| self.publish(broker, run, lane, settings.config.checker_limits)).await;
        Ok(published.map_err(|error| self.note(error.to_string())).is_ok())
    }

    /// Returns whether the run may move to the express track. If so, its job has to be published again.
    async fn try_express(&mut self, run: &StartedRun<'_>) -> bool {
        let Dispatcher { link, roster, served, .. } = self.dispatcher;
        let (slots, _) = roster.slots();
        let Some(lane) = self.lane.as_ref().filter(|_| served.try_express(run.admission, slots)) else { return false };
        let subject = self.subject(lane);
        let withdraw = async |broker: Arc<Broker>| {
            let jobs = broker.jetstream.get_stream_no_info(wire::JOBS).await.step("withdraw a job")?;
            jobs.purge().filter(subject).await.step("withdraw a job")
        };
        // If the old job stays, a second worker may judge the run too. Only the first report counts.
        link.with(withdraw).await.ok();
        self.track = Track::Express;
        true
    }

    fn subject(&self, lane: &str) -> String {
        wire::job_subject(lane, self.track, &format!("{}.{}", self.id, self.dispatcher.link.config.host))
    }

    /// If the broker already has the job, the existing job stays, and keeps its count of tries.
    async fn publish(
        &self,
        broker: Arc<Broker>,
        run: &StartedRun<'_>,
        lane: &str,
        checker_limits: StatedLimits,
    ) -> Result<()> {
        let (coordinator, tries) = (broker.config.host.clone(), broker.config.tries);
        let subject = self.subject(lane);
        let work = broker.pack(&(run.admission, &run.plan)).await?;
        let job = JobMessage {
            run: self.id.to_owned(),
            coordinator,
            lane: lane.to_owned(),
            binding: self.binding,
            tries,
            checker_limits,
            work,
        };
        let message = PublishMessage::build().payload(json(&job).into()).expected_last_subject_sequence(0);
        match async { broker.jetstream.send_publish(subject, message).await?.await }.await {
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(()),
            Err(error) if is_out_of_space(&error) => {
                broker.clear_objects().await;
                Err(error).step("give the broker its job")
            }
            published => published.map(drop).step("give the broker its job"),
        }
    }

    async fn receive(
        &self,
        broker: Arc<Broker>,
        run: &StartedRun<'_>,
        payload: &Payload,
    ) -> Result<(Report, Option<WholeOutput>)> {
        let report: Report = broker.unpack(payload).await?;
        if (report.run.as_str(), report.binding) != (self.id, self.binding) {
            return Err(Error::new("it is of another run or binding"));
        }
        let Some(digest) = report.stdout_digest().filter(|_| !run.admission.unrecorded) else {
            return Ok((report, None));
        };
        let mut output = WholeOutput::empty(self.dispatcher.engine.temporary());
        match broker.get(digest, &mut output.0).await? {
            true => Ok((report, Some(output))),
            false => Err(Error::new("its output did not arrive whole")),
        }
    }

    /// Passes cases on to the followers. They see the cases of one attempt, each once and in order. If another attempt
    /// begins, they start over.
    fn show(&mut self, run: &StartedRun<'_>, attempt: String, from: usize, cases: &[ShownCase]) {
        let seen = match &self.shown {
            Some((own, seen)) if *own == attempt => *seen,
            _ if from > 0 => return,
            other => {
                other.iter().filter(|(_, seen)| *seen > 0).for_each(|_| started(run));
                0
            }
        };
        let new = seen.checked_sub(from).and_then(|known| cases.get(known..)).unwrap_or_default();
        new.iter().for_each(|case| (run.progress)(Progress::Case(case.clone())));
        self.shown = Some((attempt, seen + new.len()));
    }

    fn note(&mut self, warning: String) {
        if warning != self.last_warning && self.dispatcher.link.state.borrow().is_ok() {
            tracing::warn!(message_id = messages::JOB_FAILED, "run {}: {}", self.id, warning.escape_debug());
        }
        self.last_warning = warning;
    }

    fn leave_lane(&mut self) {
        let mut loads = self.dispatcher.loads.lock();
        self.lane.take().map(|lane| loads.entry(lane).and_modify(|load| *load -= 1));
        loads.retain(|_, load| *load > 0);
    }
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        self.leave_lane();
        self.dispatcher.served.remove(self.id);
        self.dispatcher.inboxes.lock().remove(self.id);
    }
}
