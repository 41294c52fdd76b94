//! The daemon's side of a slot: it starts the launcher, hands it jobs, and replaces it if it dies.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Job, Outcome, Request, SlotSetup};
use crate::sys::{self, Context, Error, Result, frame};

/// The argument that makes either binary a launcher.
pub const LAUNCHER_ROLE: &str = "--role=launcher";
/// How long past its own deadlines a launcher may stay silent before it is replaced.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Slot {
    setup: SlotSetup,
    /// Holds the last execution's stdout. It is the launcher's stdout too.
    output: File,
    launcher: Option<Launcher>,
    /// For interactors, from the slot's first dialogue on.
    partner: Option<Box<Slot>>,
}

/// What links one side of a dialogue to the other.
pub(super) struct Line {
    /// Its stdin, its stdout and the file in which the interactor's supervisor keeps its time.
    pub descriptors: [OwnedFd; 3],
    pub order: oneshot::Receiver<Request>,
    pub others_wall: Duration,
}

struct Launcher {
    process: Child,
    socket: UnixStream,
}

impl Slot {
    pub async fn start(setup: SlotSetup) -> Result<Self> {
        let output = File::from(memfd_create("output", MemfdFlags::CLOEXEC).step("create a slot's output")?);
        let launcher = Some(Launcher::start(&setup, &output).await?);
        Ok(Self { setup, output, launcher, partner: None })
    }

    /// A failure of the judge's own comes back as evidence of that.
    pub async fn execute(&mut self, job: &Job, cancel: &CancellationToken) -> Outcome {
        self.execute_on(job, None, cancel).await
    }

    pub(super) async fn take_partner(&mut self) -> Result<Box<Self>> {
        match self.partner.take() {
            Some(partner) => Ok(partner),
            None => Self::start(self.setup.clone()).await.map(Box::new),
        }
    }

    pub(super) fn keep_partner(&mut self, partner: Box<Self>) {
        self.partner = Some(partner);
    }

    pub(super) async fn execute_on(&mut self, job: &Job, line: Option<Line>, cancel: &CancellationToken) -> Outcome {
        let name = Uuid::new_v4().simple().to_string();
        match self.try_execute(&name, job, line, cancel).await {
            Ok(outcome) => outcome,
            Err(error) => {
                if let Some(mut launcher) = self.launcher.take() {
                    launcher.process.kill().await.ok();
                }
                let cgroup = self.setup.cgroups.as_ref().map(|tree| tree.join(&name));
                let scratch = self.setup.sandbox.temporary.join(&name);
                let clean = move || {
                    cgroup
                        .as_deref()
                        .map_or(Ok(()), crate::cgroup::destroy)
                        .and_then(|()| sys::remove_tree(&scratch).on("remove", &scratch))
                };
                if let Ok(Err(error)) = tokio::task::spawn_blocking(clean).await {
                    tracing::warn!(%error, "could not clean up after a launcher");
                }
                Outcome::setup_failed(error)
            }
        }
    }

    /// What the last execution wrote to stdout, from its start.
    pub fn output(&self) -> io::Result<&File> {
        (&self.output).rewind()?;
        Ok(&self.output)
    }

    /// Gives the output's memory back.
    pub fn clear_output(&self) -> io::Result<()> {
        self.output.set_len(0)
    }

    pub async fn stop(self) {
        for Launcher { mut process, socket } in self.launcher.into_iter().chain(self.partner.and_then(|it| it.launcher))
        {
            drop(socket);
            timeout(Duration::from_secs(10), process.wait()).await.ok();
        }
    }

    async fn try_execute(
        &mut self,
        name: &str,
        job: &Job,
        line: Option<Line>,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        self.clear_output().step("clear the slot's output")?;
        self.launcher.take_if(|launcher| !matches!(launcher.process.try_wait(), Ok(None)));
        let launcher = match &mut self.launcher {
            Some(launcher) => launcher,
            vacant => vacant.insert(Launcher::start(&self.setup, &self.output).await?),
        };
        let socket = &mut launcher.socket;
        send(&mut *socket, &Request::Execute(name.to_owned(), Box::new(job.clone()))).await?;
        let (mut patience, mut order) = (Duration::from(job.command.limits.wall) * 2 + PATIENCE, None);
        if let Some(Line { descriptors, order: own, others_wall }) = line {
            let pass = socket.async_io(Interest::WRITABLE, || frame::send_descriptors(&*socket, &descriptors));
            pass.await.step("pass pipes to the slot's launcher")?;
            // A candidate's deadline moves by the interactor's time, which the interactor's own limits bound.
            (patience, order) = (patience + others_wall * 2, Some(own));
        }
        let (reader, mut writer) = socket.split();
        let mut reply = std::pin::pin!(receive(reader, patience));
        let order = async { order?.await.ok() };
        tokio::select! {
            outcome = &mut reply => return outcome,
            Some(order) = order => send(&mut writer, &order).await?,
            () = cancel.cancelled() => {}
        }
        if let Some(outcome) = cancel.run_until_cancelled(&mut reply).await {
            return outcome;
        }
        send(&mut writer, &Request::Cancel).await?;
        reply.await
    }
}

impl Launcher {
    async fn start(setup: &SlotSetup, output: &File) -> Result<Self> {
        let (mut socket, theirs) = UnixStream::pair().step("create a launcher's socket")?;
        let theirs = theirs.into_std().and_then(|theirs| theirs.set_nonblocking(false).map(|()| theirs));
        // Through /proc it is this very build, even after an upgrade has replaced the file.
        let process = Command::new("/proc/self/exe")
            .arg0("judged")
            .arg(LAUNCHER_ROLE)
            .env_clear()
            .current_dir("/")
            // Out of reach of the terminal's Ctrl-C: only the daemon ends a launcher.
            .process_group(0)
            .stdin(Stdio::from(OwnedFd::from(theirs.step("create a launcher's socket")?)))
            .stdout(output.try_clone().step("share a slot's output")?)
            .kill_on_drop(true)
            .spawn()
            .step("start a launcher")?;
        send(&mut socket, setup).await?;
        receive::<Result<()>>(&mut socket, PATIENCE).await??;
        Ok(Self { process, socket })
    }
}

async fn send(mut to: impl AsyncWrite + Unpin, message: &impl Serialize) -> Result<()> {
    to.write_all(&frame::encode(message).step("encode a job")?).await.step("reach the slot's launcher")
}

async fn receive<T: DeserializeOwned>(mut from: impl AsyncRead + Unpin, within: Duration) -> Result<T> {
    let read = async {
        let mut body = vec![0; from.read_u32().await? as usize];
        from.read_exact(&mut body).await.map(|_| body)
    };
    match timeout(within, read).await {
        Ok(Ok(body)) => serde_json::from_slice(&body).step("understand the slot's launcher"),
        Ok(Err(_)) => Err(Error("the slot's launcher died".into())),
        Err(_) => Err(Error(format!("the slot's launcher gave no answer in {within:?}"))),
    }
}
