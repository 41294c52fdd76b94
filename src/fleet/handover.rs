//! One run on a coordinator: it keeps a job for it in a fitting lane, until a worker's report comes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use tokio::sync::mpsc;
use tokio::time::sleep_until;

use super::broker::Broker;
use super::coordinator::{Coordinator, Letter};
use super::wire::{self, Answer, Job, News, Parcel, json};
use crate::api::{Event, Fault};
use crate::judge::{CANCELLED, Delegated, Judged};
use crate::messages;
use crate::model::{Binding, Report, ShownCase, StatedLimits};
use crate::store::Hold;
use crate::sys::{Context, Error, Result, lock};

/// How long a cancelled run waits for its worker's report, which has the cases so far.
const LAST_WORD: Duration = Duration::from_secs(2);

struct Handover<'a> {
    coordinator: &'a Coordinator,
    id: &'a str,
    letters: mpsc::UnboundedReceiver<Letter>,
    /// Only a report with this binding is taken.
    binding: Binding,
    lane: Option<String>,
    /// Those in which a try has failed.
    tried: Vec<String>,
    /// The attempt whose cases followers have seen, and how many.
    shown: Option<(String, usize)>,
    /// When each attempt last showed life.
    signs: HashMap<String, Instant>,
    /// The last that was logged.
    trouble: String,
}

pub async fn see_through(coordinator: &Coordinator, mut run: Delegated<'_>) -> std::result::Result<Judged, Fault> {
    let (Delegated { judge, admission, cancel, .. }, config) = (&run, &coordinator.link.config);
    let (judge, id, cancel, (letterbox, letters)) =
        (*judge, admission.run.as_str(), *cancel, mpsc::unbounded_channel());
    lock(&coordinator.letterboxes).insert(id.to_owned(), letterbox);
    let binding = run.plan.binding();
    let mut own = Handover {
        coordinator,
        id,
        letters,
        binding,
        lane: None,
        tried: Vec::new(),
        shown: None,
        signs: HashMap::new(),
        trouble: String::new(),
    };
    started(&run);
    if let Err(error) = run.plan.verify_blobs(&judge.store.blobs) {
        return Ok(run.fail(error));
    }

    let (mut next_look, mut is_cancelled) = (Instant::now(), false);
    loop {
        tokio::select! {
            biased;
            () = cancel.cancelled(), if !is_cancelled => {
                let tell = async |broker: Arc<Broker>| broker.client.publish(wire::CANCEL, id.to_owned().into()).await.step("cancel");
                // A worker that misses this is told when it next shows that it is alive.
                let may_answer = coordinator.link.with(tell).await.is_ok() && own.shown.is_some();
                (next_look, is_cancelled) = (Instant::now() + LAST_WORD * u32::from(may_answer), true);
            }
            () = sleep_until(next_look.into()) => {
                if is_cancelled {
                    return Ok(run.fail(CANCELLED));
                }
                next_look = Instant::now() + match own.hand_over(&mut run).await {
                    Ok(true) => config.deadline(),
                    Ok(false) if judge.stop.drain.is_cancelled() => return Err(judge.stop.fault()),
                    Ok(false) => config.beat(),
                    Err(error) => return Ok(run.fail(error)),
                };
            }
            Some((word, answer)) = own.letters.recv() => match word.news {
                _ if word.binding != own.binding => drop(answer.send(Answer::Over)),
                News::Alive(from, cases) => {
                    own.signs.insert(word.attempt.clone(), Instant::now());
                    own.show(&run, word.attempt, from, &cases);
                    if !is_cancelled {
                        next_look = Instant::now() + config.deadline();
                    }
                }
                News::Report(parcel) => match coordinator.link.with(|broker| own.receive(broker, &run, &parcel)).await {
                    Ok((report, hold)) => {
                        own.show(&run, word.attempt, 0, &report.cases);
                        return Ok(Judged::of(report, run.plan, (hold, answer)));
                    }
                    Err(error) => own.note(format!("cannot take the report of {}: {error}", word.host)),
                },
                News::Setback(lane) => {
                    own.tried.push(lane.clone());
                    if !is_cancelled && own.hand_over(&mut run).await.is_ok() && own.lane != Some(lane) {
                        answer.send(Answer::Over).ok();
                    }
                }
                // The broker may have lost sight of a worker that is still at it.
                News::Failed(_) if own.signs.iter().any(|(id, sign)| *id != word.attempt && sign.elapsed() < config.deadline()) => {}
                News::Failed(error) => return Ok(run.fail(error).keeping(answer)),
            },
        }
    }
}

fn started(run: &Delegated<'_>) {
    let (admission, limits) = (run.admission, run.plan.environment.limits);
    (run.progress)(Event::Started { run: admission.run.clone(), total: admission.total, limits });
}

impl Handover<'_> {
    /// Gives whether the broker has its job now. It fails if no worker could take one.
    async fn hand_over(&mut self, run: &mut Delegated<'_>) -> Result<bool> {
        let (Coordinator { link, roster, loads, .. }, settings) = (self.coordinator, run.judge.settings());
        let needs = run.update(&settings)?;
        self.binding = run.plan.binding();
        let mut lanes = roster.lanes_to_wait_for(&needs, Instant::now()).map_err(|fault| Error(fault.detail))?;
        if lanes.keys().any(|lane| !self.tried.contains(lane)) {
            lanes.retain(|lane, _| !self.tried.contains(lane));
        }
        if !self.lane.as_ref().is_some_and(|lane| lanes.contains_key(lane)) {
            self.leave_lane();
            let mut loads = lock(loads);
            let crowding = |(lane, slots): &(String, usize)| (loads.get(lane).unwrap_or(&0) << 20) / slots;
            self.lane = lanes.into_iter().min_by_key(crowding).map(|(lane, _)| lane);
            self.lane.iter().for_each(|lane| *loads.entry(lane.clone()).or_default() += 1);
        }
        let Some(lane) = &self.lane else { return Ok(false) };
        let published = link.with(|broker| self.publish(broker, run, lane, settings.config.checker_limits)).await;
        Ok(published.map_err(|error| self.note(error.0)).is_ok())
    }

    /// If the job is there already, that one stays, with its count of tries.
    async fn publish(
        &self,
        broker: Arc<Broker>,
        run: &Delegated<'_>,
        lane: &str,
        checker_limits: StatedLimits,
    ) -> Result<()> {
        let (coordinator, tries) = (broker.config.host.clone(), broker.config.tries);
        let subject = wire::job_subject(lane, run.admission.priority, &format!("{}.{coordinator}", self.id));
        let work = broker.pack(&(run.admission, &run.plan)).await?;
        let job = Job {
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
            Err(error) if error.to_string().contains("insufficient resources") => {
                broker.clear_objects().await;
                Err(error).step("give the broker its job")
            }
            published => published.map(drop).step("give the broker its job"),
        }
    }

    async fn receive(&self, broker: Arc<Broker>, run: &Delegated<'_>, parcel: &Parcel) -> Result<(Report, Hold)> {
        let (report, blobs): (Report, _) = (broker.unpack(parcel).await?, &run.judge.store.blobs);
        if (report.run.as_str(), report.binding) != (self.id, self.binding) {
            return Err(Error("it is of another run or binding".into()));
        }
        let hold = blobs.hold();
        match report.stdout_digest() {
            Some(output) if !broker.get_blob(blobs, output, &hold).await? => {
                Err(Error("its output did not arrive whole".into()))
            }
            _ => Ok((report, hold)),
        }
    }

    /// Followers see one attempt's cases, each once and in order, and start over with another's.
    fn show(&mut self, run: &Delegated<'_>, attempt: String, from: usize, cases: &[ShownCase]) {
        let seen = match &self.shown {
            Some((own, seen)) if *own == attempt => *seen,
            _ if from > 0 => return,
            other => {
                other.iter().filter(|(_, seen)| *seen > 0).for_each(|_| started(run));
                0
            }
        };
        let new = seen.checked_sub(from).and_then(|known| cases.get(known..)).unwrap_or_default();
        new.iter().for_each(|case| (run.progress)(Event::Case(case.clone())));
        self.shown = Some((attempt, seen + new.len()));
    }

    fn note(&mut self, trouble: String) {
        if trouble != self.trouble && self.coordinator.link.state.borrow().is_ok() {
            tracing::warn!(message_id = messages::JOB_FAILED, "run {}: {}", self.id, trouble.escape_debug());
        }
        self.trouble = trouble;
    }

    fn leave_lane(&mut self) {
        let mut loads = lock(&self.coordinator.loads);
        self.lane.take().map(|lane| loads.entry(lane).and_modify(|load| *load -= 1));
        loads.retain(|_, load| *load > 0);
    }
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        self.leave_lane();
        lock(&self.coordinator.letterboxes).remove(self.id);
    }
}
