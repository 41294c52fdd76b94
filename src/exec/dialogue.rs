//! An interactive case: two executions, joined by pipes (docs/judging.md).
//!
//! The daemon keeps the read ends of both pipes open, so neither side gets SIGPIPE. It also keeps the candidate's write
//! end open. So the interactor gets EOF only after a clean exit, and a crash cannot cause a rejection. The daemon does
//! not keep the interactor's write end, because what the candidate does after a rejection does not count.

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

use super::handle::DialogueLink;
use super::job::{ExecutionOutcome, Job, LauncherRequest};
use super::launchers::{BorrowedLauncher, Launchers};
use crate::error::{Context, Result};
use crate::model::KillReason;
use crate::rules::{attribute, failure};

/// The pipe size that other judges use, so that a side which writes a lot before it reads does not block.
pub(super) const PIPE_SIZE: i32 = 1 << 20;

/// When the interactor gets EOF on the candidate's output.
#[derive(Clone, Copy, PartialEq)]
pub enum Eof {
    AtACleanExit,
    /// For an interactor that can tell the candidate's termination from a wrong answer.
    AtAnyEnd,
}

/// What the daemon holds for one side: the read end of its stdin, and a channel to the other side's launcher.
struct HeldPipes {
    stdin: PipeReader,
    to_other: oneshot::Sender<LauncherRequest<'static>>,
}

/// Returns the outcomes of the candidate and the interactor. `settles` returns whether the interactor's outcome decides
/// the case, so that the candidate can be stopped.
pub async fn run_dialogue(
    launchers: &Launchers,
    cpu: Option<usize>,
    [candidate, interactor]: [&Job; 2],
    eof: Eof,
    cancel: &CancellationToken,
    settles: impl Fn(&ExecutionOutcome) -> bool,
) -> Result<[ExecutionOutcome; 2]> {
    let joining = "join a candidate to its interactor";
    let [(own_link, own), (other_link, other)] = join([candidate, interactor]).step(joining)?;
    let mut stdout = Some(own_link.descriptors[1].try_clone().step(joining)?);
    let (mut launcher, mut partner) = (launchers.take(candidate).await?, launchers.take(interactor).await?);
    let both_ended = CancellationToken::new();
    let first = async {
        let outcome = launcher.execute_on(candidate, Some(own_link), ready(cpu), cancel).await;
        let failed = failure(attribute(&outcome.evidence, &candidate.command.limits), &outcome.evidence).is_some();
        stdout.take_if(|_| !failed || eof == Eof::AtAnyEnd);
        own.leave(stdout.is_some().then_some(LauncherRequest::StopWhenIdle), &both_ended).map(|()| outcome)
    };
    let second = async {
        let outcome = partner.execute_on(interactor, Some(other_link), ready(cpu), cancel).await;
        other.leave(settles(&outcome).then_some(LauncherRequest::Stop), &both_ended).map(|()| outcome)
    };
    let _stop_draining = both_ended.clone().drop_guard();
    let (candidate, interactor) = tokio::join!(first, second);
    let mut outcomes = [candidate?, interactor?];
    blame_stopped_launchers(&[launcher, partner], &mut outcomes);
    Ok(outcomes)
}

/// Each side also depends on the other sides' supervisors, which start those sides, record their time and report their
/// end. So a wall timeout is the judge's failure if any of the launchers was stopped.
pub(super) fn blame_stopped_launchers(launchers: &[BorrowedLauncher<'_>], outcomes: &mut [ExecutionOutcome]) {
    if launchers.iter().filter(|launcher| launcher.watch.take_was_stopped()).count() > 0 {
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.evidence.killed_for == Some(KillReason::Wall)) {
            outcome.evidence.setup_error = Some("a launcher was stopped by a signal during the dialogue".into());
        }
    }
}

impl HeldPipes {
    /// Call this when this side has ended. It sends `request` to the other side, and discards whatever that side still
    /// writes.
    fn leave(self, request: Option<LauncherRequest<'static>>, both_ended: &CancellationToken) -> Result<()> {
        request.map(|request| self.to_other.send(request));
        let (mut unread, both_ended) =
            (Receiver::from_owned_fd(self.stdin.into()).step("drain a pipe")?, both_ended.clone());
        tokio::spawn(async move {
            both_ended.run_until_cancelled(tokio::io::copy(&mut unread, &mut tokio::io::sink())).await;
        });
        Ok(())
    }
}

fn join([candidate, interactor]: [&Job; 2]) -> io::Result<[(DialogueLink, HeldPipes); 2]> {
    let pipe = || {
        let (reader, writer) = io::pipe()?;
        // The kernel refuses this if the user already has many large pipes.
        fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE)).ok();
        // Opening /dev/stdin checks the pipe's own mode, and the program may be another user.
        fchmod(&reader, Mode::from_bits_truncate(0o666))?;
        io::Result::Ok((reader, OwnedFd::from(writer)))
    };
    let clock = File::from(memfd_create("clock", MemfdFlags::CLOEXEC)?);
    clock.set_len(8)?;
    let side = |stdin: PipeReader, stdout, request, to_other, other: &Job| {
        let descriptors = [stdin.try_clone()?.into(), stdout, clock.try_clone()?.into()];
        io::Result::Ok((
            DialogueLink { descriptors, request, others_wall: other.command.limits.wall.into() },
            HeldPipes { stdin, to_other },
        ))
    };
    let ((questions, asked), (replies, replied)) = (pipe()?, pipe()?);
    let ((to_candidate, for_candidate), (to_interactor, for_interactor)) = (oneshot::channel(), oneshot::channel());
    Ok([
        side(replies, asked, for_candidate, to_interactor, interactor)?,
        side(questions, replied, for_interactor, to_candidate, candidate)?,
    ])
}
