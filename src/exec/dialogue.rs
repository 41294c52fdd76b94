//! An interactive case: two executions, joined by pipes whose ends the daemon keeps (docs/judging.md).
//!
//! Neither side sees the other end, by EOF or SIGPIPE, until the daemon knows how it ended. So no
//! ending can cause another, and no race decides the verdict.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::{Mode, fchmod};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::slot::Line;
use super::{Job, Outcome, Request, Slot};
use crate::rules::{attribute, failure};
use crate::sys::{Context, Result};

/// What other judges give, so that a side which writes much before it reads does not block.
const PIPE_SIZE: i32 = 1 << 20;

/// The descriptors of one side.
struct Ends {
    stdin: PipeReader,
    stdout: PipeWriter,
    /// The interactor's supervisor keeps its time in it, for the candidate's.
    clock: File,
}

impl Slot {
    /// Gives the outcomes of the candidate and the interactor. `settles` says whether an outcome
    /// of the interactor's makes the rest of the candidate's execution pointless.
    pub async fn converse(
        &mut self,
        [candidate, interactor]: [&Job; 2],
        cancel: &CancellationToken,
        settles: impl Fn(&Outcome) -> bool,
    ) -> Result<[Outcome; 2]> {
        let [own, other] = join().step("join a candidate to its interactor")?;
        let mut partner = self.take_partner().await?;
        let ((to_candidate, for_candidate), (to_interactor, for_interactor)) = (oneshot::channel(), oneshot::channel());
        let both_ended = CancellationToken::new();
        let first = async {
            let outcome = self.execute_on(candidate, Some(own.line(for_candidate, interactor)), cancel).await;
            let failed = failure(attribute(&outcome.evidence, &candidate.command.limits), &outcome.evidence).is_some();
            (outcome, own.leave(failed.then_some(Request::StopWhenIdle), to_interactor, &both_ended))
        };
        let second = async {
            let outcome = partner.execute_on(interactor, Some(other.line(for_interactor, candidate)), cancel).await;
            let order = settles(&outcome).then_some(Request::Stop);
            (outcome, other.leave(order, to_candidate, &both_ended))
        };
        let _stop_draining = both_ended.clone().drop_guard();
        let ((candidate, first), (interactor, second)) = tokio::join!(first, second);
        self.keep_partner(partner);
        first.and(second).map(|_| [candidate, interactor])
    }
}

impl Ends {
    fn line(&self, order: oneshot::Receiver<Request>, other: &Job) -> Line<'_> {
        let descriptors = [self.stdin.as_fd(), self.stdout.as_fd(), self.clock.as_fd()];
        Line { descriptors, order, others_wall: other.command.limits.wall.into() }
    }

    /// For a side that has ended. The other gets either an order or EOF, and may write as much as it likes.
    /// With an order, this gives the end that has to stay open.
    fn leave(
        self,
        order: Option<Request>,
        to_other: oneshot::Sender<Request>,
        both_ended: &CancellationToken,
    ) -> Result<Option<PipeWriter>> {
        let (mut unread, both_ended) =
            (Receiver::from_owned_fd(OwnedFd::from(self.stdin)).step("drain a pipe")?, both_ended.clone());
        tokio::spawn(async move {
            both_ended.run_until_cancelled(tokio::io::copy(&mut unread, &mut tokio::io::sink())).await;
        });
        Ok(order.map(|order| to_other.send(order)).map(|_| self.stdout))
    }
}

fn join() -> io::Result<[Ends; 2]> {
    let pipe = || {
        let (reader, writer) = io::pipe()?;
        // Refused once the user has many large pipes.
        fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE)).ok();
        // Opening /dev/stdin checks the pipe's own mode, and the program may be another user.
        fchmod(&reader, Mode::from_bits_truncate(0o666))?;
        io::Result::Ok((reader, writer))
    };
    let ((questions, asked), (replies, replied)) = (pipe()?, pipe()?);
    let clock = File::from(memfd_create("clock", MemfdFlags::CLOEXEC)?);
    clock.set_len(8)?;
    Ok([
        Ends { stdin: replies, stdout: asked, clock: clock.try_clone()? },
        Ends { stdin: questions, stdout: replied, clock },
    ])
}
