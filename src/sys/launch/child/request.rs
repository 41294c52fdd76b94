//! The launcher's request for a program: the address of a `ProgramContext`, and the program's descriptors.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

use super::note::{ChildNote, ChildResult, NoteContext};
use super::shared::{ProgramContext, Start};

/// The most descriptors in a message to an init or to a zygote.
const MAX_DESCRIPTORS: usize = 10;

/// The descriptors are sent in the order of these fields.
pub struct InitRequest<'a> {
    pub program: &'a ProgramContext,
    pub stdio: [OwnedFd; 3],
    pub cgroup: Option<OwnedFd>,
    pub mount: Option<OwnedFd>,
    /// The socket to the zygote that is to fork the program.
    pub zygote: Option<OwnedFd>,
    /// The mount namespace and the detached mount of a `Root`.
    pub root: Option<(OwnedFd, OwnedFd)>,
}

pub fn send(socket: BorrowedFd<'_>, message: &[u8], descriptors: &[BorrowedFd<'_>]) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    sendmsg(socket, &[IoSlice::new(message)], &mut control, SendFlags::NOSIGNAL).map(drop)
}

impl InitRequest<'_> {
    /// Returns `None` once the launcher has closed the socket.
    ///
    /// # Safety
    ///
    /// The next message must be the address of a `ProgramContext` that stays valid for as long as the result is used.
    pub unsafe fn receive(socket: BorrowedFd<'_>) -> ChildResult<Option<Self>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let (mut control, mut address) = (RecvAncillaryBuffer::new(&mut space), [0; size_of::<usize>()]);
        let receive = || recvmsg(socket, &mut [IoSliceMut::new(&mut address)], &mut control, RecvFlags::CMSG_CLOEXEC);
        if rustix::io::retry_on_intr(receive).step("hear from the launcher")?.bytes < address.len() {
            return Ok(None);
        }
        let missing = || ChildNote::failed("init did not get all of the program's descriptors");
        let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else {
            return Err(missing());
        };
        // SAFETY: the caller guarantees that the address is valid.
        let program: &ProgramContext = unsafe { &*std::ptr::with_exposed_provenance(usize::from_ne_bytes(address)) };
        let mut next = || descriptors.next().ok_or_else(missing);
        Ok(Some(Self {
            program,
            stdio: [next()?, next()?, next()?],
            cgroup: program.has_cgroup.then(&mut next).transpose()?,
            mount: program.mount_point.is_some().then(&mut next).transpose()?,
            zygote: matches!(program.start, Start::Fork(_)).then(&mut next).transpose()?,
            root: program.root_mounts.as_ref().map(|_| Ok((next()?, next()?))).transpose()?,
        }))
    }
}
