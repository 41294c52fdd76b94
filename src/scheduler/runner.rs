//! Takes one run from the queue on disk, through its executor, to a stored report.

use std::io::{self, Read};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::block_in_place;

use super::error::SchedulerError;
use super::executor::{Executor, StartedRun};
use super::queue::{MAX_RESUMPTIONS, QueuedRun, RunEvent};
use super::quota;
use crate::engine::{Engine, JudgedRun, Plan, RunKind, WholeOutput};
use crate::model::{Admission, Digest, Verdict};
use crate::store::{self, BlobHold, FinishedRun, SMALL_BLOB, Store};
use crate::sys;

pub struct Runner {
    pub store: Arc<Store>,
    /// The daemon's own engine has the settings, even if another executor judges.
    pub engine: Arc<Engine>,
    pub executor: Arc<dyn Executor>,
}

impl Runner {
    /// Judges the run, unless it seems to be what has killed earlier daemons. After an error the run stays admitted.
    pub async fn judge(&self, run: &QueuedRun) -> Result<JudgedRun, SchedulerError> {
        let set_resumptions = |count| {
            let set = block_in_place(|| self.store.write(|tables| tables.set_resumptions(&run.admission.run, count)));
            set.unwrap_or_else(|error| tracing::warn!(%error, "cannot count the starts of a run"));
        };
        let mut judged = match run.resumptions {
            // A run's first start is not counted, because that would cost every run a write to the disk.
            None => self.execute(run).await?,
            Some(count) if count >= MAX_RESUMPTIONS => self
                .give_up(&run.admission, format!("the daemon died each of the {count} times that it resumed this run")),
            Some(count) => {
                set_resumptions(count + 1);
                self.execute(run).await.inspect_err(|_| set_resumptions(count))?
            }
        };
        let (report, admission) = (&mut judged.report, run.admission.clone());
        (report.budget, report.unrecorded, report.labels) = (admission.budget, admission.unrecorded, admission.labels);
        (report.draft, report.trial, report.replay_of) = (admission.draft, admission.trial, admission.replay_of);
        // All three times come from this daemon's clock, even if another host has judged the run.
        let times = &mut report.provenance;
        (times.admitted, times.started) = (Some(admission.admitted), run.started.get().cloned());
        times.finished = sys::timestamp();
        Ok(judged)
    }

    /// Stores the report, and takes the run off the queue on disk, in one transaction.
    ///
    /// A JE costs no attempt of a budget, unless a caller has `cancelled` the run after it `was_started`.
    pub fn store_report(
        &self,
        admission: &Admission,
        judged: &mut JudgedRun,
        cancelled: bool,
        was_started: bool,
    ) -> Result<(), store::Error> {
        if admission.unrecorded {
            return Ok(());
        }
        block_in_place(|| {
            let (blobs, hold) = (&self.store.blobs, self.store.blobs.hold());
            let (charged, _room) = quota::fit(&self.store, admission, judged)?;
            if let Some(output) = &mut judged.output {
                self.add_output(output, &hold)?;
            }

            let JudgedRun { report, plan, .. } = &*judged;
            let Plan { candidate, kind, environment, .. } = plan;
            let (oracle, invocation) = (kind.oracle(), kind.invocation());
            let (principal, overrides) = (&admission.principal, admission.overrides);
            let fail_fast = matches!(kind, RunKind::Judge { fail_fast: true, .. });
            let costs_attempt = cancelled && was_started || report.verdict != Verdict::JudgeError;
            let cancelled = cancelled && report.verdict == Verdict::JudgeError;
            let record = FinishedRun {
                report,
                principal,
                candidate,
                oracle,
                invocation,
                environment,
                overrides,
                fail_fast,
                cancelled,
                charged,
            };
            let output_size = report.deciding_execution().map(|it| it.stdout_bytes);
            let size = |blob| blobs.size(blob).or(output_size.filter(|_| Some(blob) == report.stdout_digest()));
            let own = quota::own_blobs(admission, judged).into_iter().filter_map(|blob| Some((blob, size(blob)?)));
            let (own, finished): (Vec<_>, _) = (own.collect(), &report.provenance.finished);
            self.store.write(|tables| {
                tables.add_run(&record)?;
                tables.dequeue(admission, &record, costs_attempt)?;
                own.iter().try_for_each(|&(blob, size)| {
                    tables.add_upload(&admission.principal, blob, size, finished, Some(&report.run))
                })
            })
        })
    }

    fn add_output(&self, output: &mut WholeOutput, hold: &BlobHold) -> Result<(), store::Error> {
        let (blobs, mut start) = (&self.store.blobs, Vec::new());
        let output = output.rewound().map_err(|error| blobs.error(error))?;
        output.take(SMALL_BLOB as u64 + 1).read_to_end(&mut start).map_err(|error| blobs.error(error))?;
        match start.len() <= SMALL_BLOB {
            true => self.store.add_blob_with_next_write(Digest::of(&start), &start, hold).map(drop),
            false => blobs.add(start.chain(output), hold).map(drop),
        }
    }

    async fn execute(&self, run: &QueuedRun) -> Result<JudgedRun, SchedulerError> {
        let (admission, plan) = (&run.admission, run.plan.lock().take());
        let plan = match plan.map_or_else(|| self.stored_plan(admission), Ok) {
            Ok(plan) => plan,
            Err(error) => return Ok(self.give_up(admission, format!("its plan cannot be read: {error}"))),
        };
        let progress = &|progress| run.publish(RunEvent::Progress(progress));
        let judging = self.executor.execute(StartedRun { admission, plan, cancel: &run.cancel, progress });
        let judged = AssertUnwindSafe(judging).catch_unwind().await;
        judged.unwrap_or_else(|_| Ok(self.give_up(admission, "the judge panicked: its log has the details")))
    }

    fn stored_plan(&self, admission: &Admission) -> Result<Plan, store::Error> {
        block_in_place(|| {
            // The plan that was admitted held copies of its newest blobs. This one needs the stored blobs.
            self.store
                .commit_new_blobs()
                .unwrap_or_else(|error| tracing::warn!(%error, "cannot store a run's blobs yet"));
            self.store.read(|tables| tables.plan(&admission.run))
        })
    }

    /// Returns a JE for a run that cannot be judged at all.
    fn give_up(&self, admission: &Admission, error: impl ToString) -> JudgedRun {
        let (settings, hold) = (self.engine.settings(), self.store.blobs.hold());
        let plan =
            self.stored_plan(admission).ok().filter(|plan| !plan.candidate.files.is_empty()).unwrap_or_else(|| {
                // The placeholder's source is the empty blob. If that cannot be stored, the report cannot be either.
                block_in_place(|| self.store.blobs.add(io::empty(), &hold)).ok();
                Plan::placeholder(admission.source.clone(), &settings.host)
            });
        let mut judged = JudgedRun::failed(&admission.run, plan, &settings.config, error).keeping(hold);
        (judged.report.problem, judged.report.total) = (admission.problem.clone(), admission.total);
        judged
    }
}
