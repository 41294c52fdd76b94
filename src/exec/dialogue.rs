//! An interactive case: two executions, joined by pipes (docs/judging.md).
//!
//! The daemon keeps both ends for reading, so nobody gets SIGPIPE. It keeps the candidate's end for
//! writing too, so the interactor gets EOF only after a clean exit, and a crash cannot cause a rejection.
//! The interactor's end is its own to close: what the candidate does after a rejection does not count.

use std::fs::File;
use std::future::ready;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::{Mode, fchmod};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::handle::Line;
use super::{Job, Launchers, Outcome, Request};
use crate::rules::{attribute, failure};
use crate::sys::{Context, Result};

/// What other judges give, so that a side which writes much before it reads does not block.
const PIPE_SIZE: i32 = 1 << 20;

/// When the other side sees the end of what the candidate writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Eof {
    AtACleanExit,
    /// For a side that tells a candidate's ending from a wrong answer.
    AtAnyEnd,
}

/// What the daemon keeps of one side.
struct Kept {
    stdin: PipeReader,
    to_other: oneshot::Sender<Request<'static>>,
}

/// Gives the outcomes of the candidate and the interactor. `settles` says whether an outcome
/// of the interactor's makes the rest of the candidate's execution pointless.
pub async fn converse(
    launchers: &Launchers,
    cpu: Option<usize>,
    [candidate, interactor]: [&Job; 2],
    eof: Eof,
    cancel: &CancellationToken,
    settles: impl Fn(&Outcome) -> bool,
) -> Result<[Outcome; 2]> {
    let joining = "join a candidate to its interactor";
    let [(own_line, own), (other_line, other)] = join([candidate, interactor]).step(joining)?;
    let mut stdout = Some(own_line.descriptors[1].try_clone().step(joining)?);
    let (mut launcher, mut partner) = (launchers.take().await?, launchers.take().await?);
    let both_ended = CancellationToken::new();
    let first = async {
        let outcome = launcher.execute_on(candidate, Some(own_line), ready(cpu), cancel).await;
        let failed = failure(attribute(&outcome.evidence, &candidate.command.limits), &outcome.evidence).is_some();
        stdout.take_if(|_| !failed || eof == Eof::AtAnyEnd);
        own.leave(stdout.is_some().then_some(Request::StopWhenIdle), &both_ended).map(|()| outcome)
    };
    let second = async {
        let outcome = partner.execute_on(interactor, Some(other_line), ready(cpu), cancel).await;
        other.leave(settles(&outcome).then_some(Request::Stop), &both_ended).map(|()| outcome)
    };
    let _stop_draining = both_ended.clone().drop_guard();
    let (candidate, interactor) = tokio::join!(first, second);
    Ok([candidate?, interactor?])
}

impl Kept {
    /// For a side that has ended. The other may go on writing as much as it likes.
    fn leave(self, order: Option<Request<'static>>, both_ended: &CancellationToken) -> Result<()> {
        order.map(|order| self.to_other.send(order));
        let (mut unread, both_ended) =
            (Receiver::from_owned_fd(self.stdin.into()).step("drain a pipe")?, both_ended.clone());
        tokio::spawn(async move {
            both_ended.run_until_cancelled(tokio::io::copy(&mut unread, &mut tokio::io::sink())).await;
        });
        Ok(())
    }
}

fn join([candidate, interactor]: [&Job; 2]) -> io::Result<[(Line, Kept); 2]> {
    let pipe = || {
        let (reader, writer) = io::pipe()?;
        // Refused once the user has many large pipes.
        fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE)).ok();
        // Opening /dev/stdin checks the pipe's own mode, and the program may be another user.
        fchmod(&reader, Mode::from_bits_truncate(0o666))?;
        io::Result::Ok((reader, OwnedFd::from(writer)))
    };
    let clock = File::from(memfd_create("clock", MemfdFlags::CLOEXEC)?);
    clock.set_len(8)?;
    let side = |stdin: PipeReader, stdout, order, to_other, other: &Job| {
        let descriptors = [stdin.try_clone()?.into(), stdout, clock.try_clone()?.into()];
        io::Result::Ok((
            Line { descriptors, order, others_wall: other.command.limits.wall.into() },
            Kept { stdin, to_other },
        ))
    };
    let ((questions, asked), (replies, replied)) = (pipe()?, pipe()?);
    let ((to_candidate, for_candidate), (to_interactor, for_interactor)) = (oneshot::channel(), oneshot::channel());
    Ok([
        side(replies, asked, for_candidate, to_interactor, interactor)?,
        side(questions, replied, for_interactor, to_candidate, candidate)?,
    ])
}
