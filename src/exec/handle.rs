//! The daemon's handle to a launcher. It starts the launcher, sends it jobs, and cleans up if the launcher dies.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::affinity::Affinity;
use super::job::{Abilities, ExecutionOutcome, Job, LauncherRequest, LauncherSetup, Stdin};
use super::stall::{LAUNCHER_TIMEOUT, StallWatch, Stalled};
use crate::error::{Context, Error, Result};
use crate::model::Size;
use crate::sandbox::Layout;
use crate::sys::{self, frame};

/// The argument that makes either binary a launcher.
pub const LAUNCHER_ROLE: &str = "--role=launcher";

/// Freeing an output of this size takes long enough to delay a verdict, so the launcher does it.
const LARGE_OUTPUT: Size = Size::mib(1);

pub struct LauncherHandle {
    setup: LauncherSetup,
    /// Holds the last execution's stdout. This file is also the launcher's own stdout.
    output: File,
    has_large_output: bool,
    /// The layout that the launcher was last sent.
    layout: Option<Arc<Layout>>,
    process: Child,
    socket: UnixStream,
    /// The same socket, registered with tokio only for reading. If it were also registered for writing, each read by
    /// the launcher would wake the runtime.
    replies: BufReader<Receiver>,
    pub(super) watch: StallWatch,
    pub(super) abilities: Abilities,
    /// Describes the launcher's last job, so that a similar job can be given to it.
    pub(super) affinity: Affinity,
    /// The home CPU that the launcher has, or had for its last job.
    pub(super) home: Option<usize>,
    /// The name of the launcher's last job.
    job: Option<String>,
    /// Set from a job's start until its outcome has been read.
    is_busy: bool,
}

/// What links one side of a dialogue to the other.
pub(super) struct DialogueLink {
    /// This side's stdin and stdout, and the file in which the interactor's supervisor records the interactor's time.
    pub descriptors: [OwnedFd; 3],
    pub request: oneshot::Receiver<LauncherRequest<'static>>,
    pub others_wall: Duration,
}

impl LauncherHandle {
    pub(super) async fn start(setup: &LauncherSetup, stalled: &Stalled) -> Result<Self> {
        // The path in /proc always leads to the running build, even after an upgrade has replaced the file.
        let mut handle = Self::spawn(Command::new("/proc/self/exe").arg0("judged").arg(LAUNCHER_ROLE), setup, stalled)?;
        send(&handle.socket, setup).await?;
        let ready = timeout(LAUNCHER_TIMEOUT, receive::<Result<Abilities>>(&mut handle.replies)).await;
        handle.abilities = ready.step("hear from a new launcher")???;
        Ok(handle)
    }

    pub(super) fn spawn(command: &mut Command, setup: &LauncherSetup, stalled: &Stalled) -> Result<Self> {
        let output = File::from(memfd_create("output", MemfdFlags::CLOEXEC).step("create a launcher's output")?);
        let (socket, theirs) = UnixStream::pair().step("create a launcher's socket")?;
        let replies =
            socket.set_nonblocking(true).and_then(|()| Receiver::from_owned_fd_unchecked(socket.try_clone()?.into()));
        let replies = BufReader::new(replies.step("watch a launcher's socket")?);
        let process = command
            .env_clear()
            .current_dir("/")
            // In its own process group, the launcher does not get the terminal's Ctrl-C. Only the daemon ends it.
            .process_group(0)
            .stdin(Stdio::from(OwnedFd::from(theirs)))
            .stdout(output.try_clone().step("share a launcher's output")?)
            .kill_on_drop(true)
            .spawn()
            .step("start a launcher")?;
        let pid = process.id().expect("it has not been waited for");
        let watch = StallWatch::new(Pid::from_raw(pid.cast_signed()), stalled);
        Ok(Self {
            setup: setup.clone(),
            output,
            has_large_output: false,
            layout: None,
            process,
            socket,
            replies,
            watch,
            abilities: Abilities::default(),
            affinity: Affinity::default(),
            home: None,
            job: None,
            is_busy: false,
        })
    }

    /// Prepares the launcher for another job. Returns false if its last job was abandoned midway, or if its output
    /// cannot be cleared.
    pub(super) fn reset(&mut self) -> bool {
        self.watch.take_was_stopped();
        let clear_output = |is_large| match is_large {
            true => frame::send(&self.socket, &LauncherRequest::ClearOutput),
            false => self.output.set_len(0),
        };
        !self.is_busy && clear_output(std::mem::take(&mut self.has_large_output)).is_ok()
    }

    /// Kills the launcher, and removes what its last job has left.
    pub(super) async fn destroy(&mut self) {
        if let Some(pid) = self.process.id() {
            self.process.start_kill().ok();
            // Init may have been stopped together with the launcher. It has to run to notice that the launcher is gone.
            killpg(Pid::from_raw(pid.cast_signed()), Signal::SIGCONT).ok();
            self.process.wait().await.ok();
        }
        let Some(name) = self.job.take() else { return };
        let cgroup = self.setup.cgroups.as_ref().map(|tree| tree.join(&name));
        let scratch = self.setup.sandbox.temporary.join(&name);
        let clean = move || {
            cgroup.as_deref().map_or(Ok(()), crate::cgroup::destroy)?;
            sys::remove_tree(&scratch).on("remove", &scratch)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(clean).await {
            tracing::warn!(%error, "could not clean up after a launcher");
        }
    }

    /// Executes a job. The launcher prepares the sandbox while this waits for `slot`, which returns the CPU to pin the
    /// program to. If the judge itself fails, the outcome's evidence records the error.
    pub async fn execute(
        &mut self,
        job: &Job,
        slot: impl Future<Output = Option<usize>>,
        cancel: &CancellationToken,
    ) -> ExecutionOutcome {
        self.execute_on(job, None, slot, cancel).await
    }

    pub(super) async fn execute_on(
        &mut self,
        job: &Job,
        link: Option<DialogueLink>,
        slot: impl Future<Output = Option<usize>>,
        cancel: &CancellationToken,
    ) -> ExecutionOutcome {
        let name = Uuid::new_v4().simple().to_string();
        (self.job, self.is_busy, self.affinity) = (Some(name.clone()), true, Affinity::of(job));
        let error = match self.try_execute(&name, job, link, slot, cancel).await {
            Ok((answered, outcome)) if answered == name => {
                (self.is_busy, self.has_large_output) = (false, outcome.evidence.stdout >= LARGE_OUTPUT);
                return outcome;
            }
            Ok(_) => Error::new("the launcher answered for another job"),
            Err(error) => error,
        };
        self.destroy().await;
        ExecutionOutcome::setup_failed(error)
    }

    /// Returns the last execution's stdout, rewound to its start.
    pub fn output(&self) -> io::Result<&File> {
        (&self.output).rewind()?;
        Ok(&self.output)
    }

    pub(super) async fn stop(self) {
        let Self { mut process, socket, replies, .. } = self;
        drop((socket, replies));
        timeout(Duration::from_secs(10), process.wait()).await.ok();
    }

    /// Returns the job name from the launcher's reply, and the outcome.
    async fn try_execute(
        &mut self,
        name: &str,
        job: &Job,
        link: Option<DialogueLink>,
        slot: impl Future<Output = Option<usize>>,
        cancel: &CancellationToken,
    ) -> Result<(String, ExecutionOutcome)> {
        let socket = &self.socket;
        let input = match &job.stdin {
            Some(Stdin::Memory(content)) => Some([sys::sealed_file(content).step("put the input in a file")?.into()]),
            _ => None,
        };
        let layout = &job.command.layout;
        let new_layout = (self.layout.replace(layout.clone()).as_ref() != Some(layout)).then(|| layout.clone());
        send(socket, &LauncherRequest::Prepare(name.to_owned(), Box::new(Cow::Borrowed(job)), new_layout, self.home))
            .await?;
        if let Some(input) = input {
            let pass = retry_when_writable(socket, || frame::send_descriptors(socket, &input));
            pass.await.step("pass the input to a launcher")?;
        }
        let (mut longest, mut request) = (Duration::from(job.command.limits.wall) * 3 / 2 + job.max_extension(), None);
        if let Some(DialogueLink { descriptors, request: own, others_wall }) = link {
            let pass = retry_when_writable(socket, || frame::send_descriptors(socket, &descriptors));
            pass.await.step("pass pipes to a launcher")?;
            // The interactor's time extends the candidate's deadline, but by no more than the interactor's limits
            // allow.
            (longest, request) = (longest + others_wall * 2, Some(own));
        }
        let slot = cancel.run_until_cancelled(slot).await.filter(|_| !cancel.is_cancelled());
        send(socket, &slot.map_or(LauncherRequest::Cancel, LauncherRequest::Go)).await?;

        let mut reply = std::pin::pin!(async {
            tokio::select! {
                biased;
                reply = receive(&mut self.replies) => reply,
                error = self.watch.until_overdue(longest) => Err(error),
            }
        });
        let request = async { request?.await.ok() };
        tokio::select! {
            outcome = &mut reply => return outcome,
            Some(request) = request => send(socket, &request).await?,
            () = cancel.cancelled() => {}
        }
        if let Some(outcome) = cancel.run_until_cancelled(&mut reply).await {
            return outcome;
        }
        send(socket, &LauncherRequest::Cancel).await?;
        reply.await
    }
}

async fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    let bytes = frame::encode(message).step("encode a job")?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        rest = &rest[retry_when_writable(socket, || socket.write(rest)).await.step("reach the launcher")?..];
    }
    Ok(())
}

async fn retry_when_writable<T>(socket: &UnixStream, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match write() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                timeout(LAUNCHER_TIMEOUT, Sender::from_owned_fd_unchecked(socket.try_clone()?.into())?.writable())
                    .await??;
            }
            written => return written,
        }
    }
}

async fn receive<T: DeserializeOwned>(mut from: impl AsyncRead + Unpin) -> Result<T> {
    let read = async {
        let mut body = vec![0; from.read_u32().await? as usize];
        from.read_exact(&mut body).await.map(|_| body)
    };
    let body = read.await.map_err(|_| Error::new("the launcher died"))?;
    serde_json::from_slice(&body).step("understand the launcher")
}
