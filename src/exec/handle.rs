//! The daemon's side of a launcher: it starts it, hands it jobs, and cleans up if it dies.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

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

use super::{Job, LauncherSetup, Outcome, Request};
use crate::sys::{self, Context, Error, Result, frame};

/// The argument that makes either binary a launcher.
pub const LAUNCHER_ROLE: &str = "--role=launcher";
/// How long past its own deadlines a launcher may stay silent before it is replaced.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Handle {
    setup: LauncherSetup,
    /// Holds the last execution's stdout. It is the launcher's stdout too.
    output: File,
    process: Child,
    socket: UnixStream,
    /// The same socket. One that the runtime watched for room too would wake it at each of the launcher's reads.
    replies: BufReader<Receiver>,
}

/// What links one side of a dialogue to the other.
pub(super) struct Line {
    /// Its stdin, its stdout and the file in which the interactor's supervisor keeps its time.
    pub descriptors: [OwnedFd; 3],
    pub order: oneshot::Receiver<Request<'static>>,
    pub others_wall: Duration,
}

impl Handle {
    pub(super) async fn start(setup: &LauncherSetup) -> Result<Self> {
        let output = File::from(memfd_create("output", MemfdFlags::CLOEXEC).step("create a launcher's output")?);
        let (socket, theirs) = UnixStream::pair().step("create a launcher's socket")?;
        let replies =
            socket.set_nonblocking(true).and_then(|()| Receiver::from_owned_fd_unchecked(socket.try_clone()?.into()));
        let mut replies = BufReader::new(replies.step("watch a launcher's socket")?);
        // Through /proc it is this very build, even after an upgrade has replaced the file.
        let process = Command::new("/proc/self/exe")
            .arg0("judged")
            .arg(LAUNCHER_ROLE)
            .env_clear()
            .current_dir("/")
            // Out of reach of the terminal's Ctrl-C: only the daemon ends a launcher.
            .process_group(0)
            .stdin(Stdio::from(OwnedFd::from(theirs)))
            .stdout(output.try_clone().step("share a launcher's output")?)
            .kill_on_drop(true)
            .spawn()
            .step("start a launcher")?;
        send(&socket, setup).await?;
        receive::<Result<()>>(&mut replies, PATIENCE).await??;
        Ok(Self { setup: setup.clone(), output, process, socket, replies })
    }

    pub(super) fn if_alive(mut self) -> Option<Self> {
        matches!(self.process.try_wait(), Ok(None)).then_some(self)
    }

    /// The sandbox is made ready while `slot` is awaited, which gives the CPU to pin it to.
    /// A failure of the judge's own comes back as evidence of that.
    pub async fn execute(
        &mut self,
        job: &Job,
        slot: impl Future<Output = Option<usize>>,
        cancel: &CancellationToken,
    ) -> Outcome {
        self.execute_on(job, None, slot, cancel).await
    }

    pub(super) async fn execute_on(
        &mut self,
        job: &Job,
        line: Option<Line>,
        slot: impl Future<Output = Option<usize>>,
        cancel: &CancellationToken,
    ) -> Outcome {
        let name = Uuid::new_v4().simple().to_string();
        let error = match self.try_execute((&name, job), line, slot, cancel).await {
            Ok(outcome) => return outcome,
            Err(error) => error,
        };
        self.process.kill().await.ok();
        let cgroup = self.setup.cgroups.as_ref().map(|tree| tree.join(&name));
        let scratch = self.setup.sandbox.temporary.join(&name);
        let clean = move || {
            cgroup.as_deref().map_or(Ok(()), crate::cgroup::destroy)?;
            sys::remove_tree(&scratch).on("remove", &scratch)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(clean).await {
            tracing::warn!(%error, "could not clean up after a launcher");
        }
        Outcome::setup_failed(error)
    }

    /// What the last execution wrote to stdout, from its start.
    pub fn output(&self) -> io::Result<&File> {
        (&self.output).rewind()?;
        Ok(&self.output)
    }

    /// Gives the output's memory back.
    pub(super) fn clear_output(&self) -> io::Result<()> {
        self.output.set_len(0)
    }

    pub(super) async fn stop(self) {
        let Self { mut process, socket, replies, .. } = self;
        drop((socket, replies));
        timeout(Duration::from_secs(10), process.wait()).await.ok();
    }

    async fn try_execute(
        &mut self,
        (name, job): (&str, &Job),
        line: Option<Line>,
        slot: impl Future<Output = Option<usize>>,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        let socket = &self.socket;
        send(socket, &Request::Prepare(name.to_owned(), Box::new(Cow::Borrowed(job)))).await?;
        let (mut patience, mut order) = (Duration::from(job.command.limits.wall) * 2 + PATIENCE, None);
        if let Some(Line { descriptors, order: own, others_wall }) = line {
            let pass = with_room(socket, || frame::send_descriptors(socket, &descriptors));
            pass.await.step("pass pipes to a launcher")?;
            // A candidate's deadline moves by the interactor's time, which the interactor's own limits bound.
            (patience, order) = (patience + others_wall * 2, Some(own));
        }
        let slot = cancel.run_until_cancelled(slot).await.filter(|_| !cancel.is_cancelled());
        send(socket, &slot.map_or(Request::Cancel, Request::Go)).await?;

        let mut reply = std::pin::pin!(receive(&mut self.replies, patience));
        let order = async { order?.await.ok() };
        tokio::select! {
            outcome = &mut reply => return outcome,
            Some(order) = order => send(socket, &order).await?,
            () = cancel.cancelled() => {}
        }
        if let Some(outcome) = cancel.run_until_cancelled(&mut reply).await {
            return outcome;
        }
        send(socket, &Request::Cancel).await?;
        reply.await
    }
}

async fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    let bytes = frame::encode(message).step("encode a job")?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        rest = &rest[with_room(socket, || socket.write(rest)).await.step("reach the launcher")?..];
    }
    Ok(())
}

async fn with_room<T>(socket: &UnixStream, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match write() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                timeout(PATIENCE, Sender::from_owned_fd_unchecked(socket.try_clone()?.into())?.writable()).await??;
            }
            written => return written,
        }
    }
}

async fn receive<T: DeserializeOwned>(mut from: impl AsyncRead + Unpin, within: Duration) -> Result<T> {
    let read = async {
        let mut body = vec![0; from.read_u32().await? as usize];
        from.read_exact(&mut body).await.map(|_| body)
    };
    match timeout(within, read).await {
        Ok(Ok(body)) => serde_json::from_slice(&body).step("understand the launcher"),
        Ok(Err(_)) => Err(Error("the launcher died".into())),
        Err(_) => Err(Error(format!("the launcher gave no answer in {within:?}"))),
    }
}
