//! The pool of idle launchers. It grows to the largest number that has been needed at once.

use std::ops::{Deref, DerefMut};

use futures_util::future::{join_all, try_join_all};

use super::affinity::Affinity;
use super::handle::LauncherHandle;
use super::home::HomeCpus;
use super::job::{Abilities, Job, LauncherSetup};
use super::stall::Stalled;
use crate::error::Result;
use crate::lock::Mutex;

pub struct Launchers {
    setup: LauncherSetup,
    idle: Mutex<Vec<LauncherHandle>>,
    homes: Mutex<HomeCpus>,
    stalled: Stalled,
    pub abilities: Abilities,
}

/// A launcher that was taken from the pool. It goes back to the pool when this is dropped.
pub struct BorrowedLauncher<'a>(&'a Launchers, Option<LauncherHandle>);

impl Launchers {
    /// `cores` has the CPUs of each core that a launcher may have its home on.
    pub async fn start(setup: LauncherSetup, count: usize, cores: Vec<Vec<usize>>) -> Result<Self> {
        let stalled = Stalled::default();
        let idle = try_join_all((0..count).map(|_| LauncherHandle::start(&setup, &stalled))).await?;
        let abilities = idle.first().map(|handle| handle.abilities).unwrap_or_default();
        Ok(Self { setup, abilities, idle: Mutex::new(idle), homes: Mutex::new(HomeCpus::new(cores)), stalled })
    }

    /// Returns how many launchers have a job, and are stopped or overdue.
    pub fn stalled(&self) -> usize {
        self.stalled.count()
    }

    /// Takes the launcher whose last job was most like this one. Among equals, it takes the most recently used.
    pub async fn take(&self, job: &Job) -> Result<BorrowedLauncher<'_>> {
        let wanted = Affinity::of(job);
        loop {
            let idle = {
                let mut idle = self.idle.lock();
                (0..idle.len()).max_by_key(|&index| idle[index].affinity.with(&wanted)).map(|best| idle.remove(best))
            };
            match idle {
                Some(handle) if handle.watch.is_running() => return Ok(self.lend(handle)),
                // Destroy this launcher first, because the next one may need its uid.
                Some(mut handle) => handle.destroy().await,
                None => {
                    return Ok(self.lend(LauncherHandle::start(&self.setup, &self.stalled).await?));
                }
            }
        }
    }

    /// Ends the idle launchers.
    pub async fn stop(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        join_all(idle.into_iter().map(LauncherHandle::stop)).await;
    }

    fn lend(&self, mut handle: LauncherHandle) -> BorrowedLauncher<'_> {
        handle.home = self.homes.lock().take(handle.home);
        BorrowedLauncher(self, Some(handle))
    }
}

impl Deref for BorrowedLauncher<'_> {
    type Target = LauncherHandle;

    fn deref(&self) -> &LauncherHandle {
        self.1.as_ref().expect("only its drop takes it")
    }
}

impl DerefMut for BorrowedLauncher<'_> {
    fn deref_mut(&mut self) -> &mut LauncherHandle {
        self.1.as_mut().expect("only its drop takes it")
    }
}

impl Drop for BorrowedLauncher<'_> {
    fn drop(&mut self) {
        let Some(mut handle) = self.1.take() else { return };
        self.0.homes.lock().give_back(handle.home);
        match handle.reset() {
            true => self.0.idle.lock().push(handle),
            false => drop(tokio::spawn(async move { handle.destroy().await })),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;
    use std::time::Duration;

    use tokio::process::Command;
    use tokio_util::sync::CancellationToken;

    use super::super::{ExecutionOutcome, Purpose};
    use super::*;
    use crate::model::{Enforcement, Isolation, StatedLimits, UidRange};
    use crate::sandbox::{self, Layout};
    use crate::sys::frame;

    /// A test's executable cannot be a launcher, so a script stands in for one. Its stdin is the socket.
    fn with_one_launcher(script: &str, folder: &std::path::Path) -> (Launchers, Job) {
        let sandbox = sandbox::Setup {
            enforcement: Enforcement::Watchdog,
            isolation: Isolation::None,
            uids: UidRange { first: 1, count: 1 },
            is_pinned: false,
            inputs: folder.into(),
            temporary: folder.into(),
        };
        let (setup, stalled) = (LauncherSetup { sandbox, cgroups: None }, Stalled::default());
        let handle =
            LauncherHandle::spawn(Command::new("/bin/sh").args(["-c", script]).arg(folder), &setup, &stalled).unwrap();
        let limits = StatedLimits::default().resolve().unwrap();
        let job =
            Job::new(sandbox::Command::new(Vec::new(), [].into(), limits, Layout::default().into()), Purpose::Compile);
        let homes = Mutex::new(HomeCpus::new(Vec::new()));
        (Launchers { setup, idle: Mutex::new(vec![handle]), homes, stalled, abilities: Abilities::default() }, job)
    }

    #[tokio::test]
    async fn a_launcher_whose_job_was_given_up_midway_gets_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let (launchers, job) = with_one_launcher("exec sleep 60", folder.path());
        drop(launchers.take(&job).await.unwrap());
        assert_eq!(launchers.idle.lock().len(), 1);

        let (mut launcher, cancel) = (launchers.take(&job).await.unwrap(), CancellationToken::new());
        let execution = launcher.execute(&job, ready(None), &cancel);
        assert!(tokio::time::timeout(Duration::from_millis(50), execution).await.is_err());
        drop(launcher);
        assert_eq!(launchers.idle.lock().len(), 0);
    }

    #[tokio::test]
    async fn an_answer_for_another_job_is_a_failure_of_the_judge() {
        let folder = tempfile::tempdir().unwrap();
        let reply = frame::encode(&("another", ExecutionOutcome::never_started())).unwrap();
        std::fs::write(folder.path().join("reply"), reply).unwrap();
        let (launchers, job) = with_one_launcher("cat $0/reply >&0; exec sleep 60", folder.path());
        let outcome = launchers.take(&job).await.unwrap().execute(&job, ready(None), &CancellationToken::new()).await;
        assert_eq!(outcome.evidence.setup_error.unwrap(), "the launcher answered for another job");
    }
}
