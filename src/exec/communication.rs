//! A communication case: a manager, and copies of the candidate that each have two named pipes to it (docs/judging.md).

use std::fs::File;
use std::future::ready;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::dialogue::blame_stopped_launchers;
use super::fifo::Fifo;
use super::handle::DialogueLink;
use super::job::{ExecutionOutcome, Job, LauncherRequest, Side};
use super::launchers::{BorrowedLauncher, Launchers};
use crate::error::{Context, Result};
use crate::model::Limits;
use crate::sandbox::Given;

/// How often the pipes are tended.
const INTERVAL: Duration = Duration::from_millis(2);
/// How much of the manager's stdout is read. It has only a score.
const MAX_STDOUT: u64 = 4 << 10;

pub struct Communication<'a> {
    pub manager: &'a Job,
    pub copies: &'a [Job],
    /// The folder on the host in which the pipes are made.
    pub temporary: &'a Path,
}

/// The two pipes of one copy.
struct Channel {
    to_manager: Fifo,
    to_copy: Fifo,
}

impl Communication<'_> {
    /// Returns the outcomes of the copies, and the outcome and stdout of the manager. As soon as `has_failed` holds for
    /// one program, the others are stopped.
    pub async fn run(
        &self,
        launchers: &Launchers,
        cpu: Option<usize>,
        cancel: &CancellationToken,
        has_failed: impl Fn(&ExecutionOutcome, &Limits) -> bool,
    ) -> Result<(Vec<ExecutionOutcome>, ExecutionOutcome, String)> {
        let folder = TempDir::new_in(self.temporary).on("create a folder in", self.temporary)?;
        let channels = (0..self.copies.len()).map(|number| Channel::create(folder.path(), number));
        let channels = channels.collect::<io::Result<Vec<_>>>().step("create the pipes of a manager")?;
        let clock = memfd_create("clock", MemfdFlags::CLOEXEC).step("create a clock")?;
        // In all of these lists, the manager comes last.
        let (jobs, mut taken) = (self.jobs(&channels), Vec::<BorrowedLauncher<'_>>::new());
        for job in &jobs {
            taken.push(launchers.take(job).await?);
        }
        let (stops, requests): (Vec<_>, Vec<_>) = jobs.iter().map(|_| oneshot::channel()).unzip();
        let (stops, ended) = (Mutex::new(stops), Mutex::new(vec![false; jobs.len()]));
        let others_wall = self.manager.command.limits.wall.into();

        let execute = async |index: usize, launcher: &mut BorrowedLauncher<'_>, request| {
            let job = &jobs[index];
            let outcome = match descriptors(job, channels.get(index), &clock).await {
                Ok(descriptors) => {
                    let link = DialogueLink { descriptors, request, others_wall };
                    launcher.execute_on(job, Some(link), ready(cpu), cancel).await
                }
                Err(error) => ExecutionOutcome::setup_failed(format!("cannot join a copy to its manager: {error}")),
            };
            if has_failed(&outcome, &job.command.limits) {
                stops.lock().drain(..).for_each(|stop| drop(stop.send(LauncherRequest::Stop)));
            }
            ended.lock()[index] = true;
            outcome
        };
        let running: Vec<_> =
            taken.iter_mut().zip(requests).enumerate().map(|(index, (it, stop))| execute(index, it, stop)).collect();
        let mut outcomes = tokio::select! {
            outcomes = join_all(running) => outcomes,
            Err(error) = tend(&channels, &ended) => return Err(error).step("tend the pipes of a manager"),
        };

        blame_stopped_launchers(&taken, &mut outcomes);
        let (mut stdout, of_manager) = (Vec::new(), outcomes.remove(self.copies.len()));
        let output = taken[self.copies.len()].output();
        output.and_then(|output| output.take(MAX_STDOUT).read_to_end(&mut stdout)).step("read the manager's output")?;
        Ok((outcomes, of_manager, String::from_utf8_lossy(&stdout).into_owned()))
    }

    /// Returns the jobs of the copies and the manager, with their pipes and the arguments that name them.
    fn jobs(&self, channels: &[Channel]) -> Vec<Job> {
        let give = |job: &mut Job, pipes: Vec<&Fifo>| {
            let command = &mut job.command;
            command.paths = command.paths.start..command.paths.start + pipes.len();
            for (place, pipe) in command.paths.clone().zip(pipes) {
                let name = pipe.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                command.arguments.insert(place, name.clone());
                command.files.insert(name, Given::Fifo(pipe.path.clone()));
            }
        };
        let (mut jobs, mut manager) = (self.copies.to_vec(), self.manager.clone());
        for (number, (job, channel)) in jobs.iter_mut().zip(channels).enumerate() {
            if !uses_stdio(job) {
                job.command.paths.start = job.command.arguments.len();
                give(job, vec![&channel.to_copy, &channel.to_manager]);
            }
            job.command.arguments.extend((channels.len() > 1).then(|| number.to_string()));
        }
        give(&mut manager, channels.iter().flat_map(|channel| [&channel.to_manager, &channel.to_copy]).collect());
        jobs.push(manager);
        jobs
    }
}

impl Channel {
    fn create(folder: &Path, number: usize) -> io::Result<Self> {
        let [to_manager, to_copy] =
            ["to_manager", "to_copy"].map(|name| Fifo::create(folder.join(format!("{name}_{number}"))));
        Ok(Self { to_manager: to_manager?, to_copy: to_copy? })
    }
}

fn uses_stdio(job: &Job) -> bool {
    matches!(job.side, Some(Side::Copy { uses_stdio: true, .. }))
}

/// Returns a program's stdin, stdout and clock. A launcher ignores the first two unless the program is a copy that uses
/// them. Such a copy has to wait here until the manager has opened its pipe, or it would read EOF at once.
async fn descriptors(job: &Job, channel: Option<&Channel>, clock: &OwnedFd) -> io::Result<[OwnedFd; 3]> {
    let Some(channel) = channel.filter(|_| uses_stdio(job)) else {
        return Ok([clock.try_clone()?, clock.try_clone()?, clock.try_clone()?]);
    };
    let (stdout, path) = (channel.to_manager.open_to_write()?, channel.to_copy.path.clone());
    let stdin = tokio::task::spawn_blocking(|| File::open(path)).await??;
    Ok([stdin.into(), stdout.into(), clock.try_clone()?])
}

/// Returns only with an error. `ended` says of each copy, and last of the manager, whether it has ended.
async fn tend(channels: &[Channel], ended: &Mutex<Vec<bool>>) -> io::Result<()> {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let ended = ended.lock().clone();
        for (Channel { to_manager, to_copy }, has_ended) in channels.iter().zip(&ended) {
            [to_manager, to_copy].iter().try_for_each(|pipe| pipe.tend(*has_ended || ended[channels.len()]))?;
        }
    }
}
