//! Installs a system call filter, and answers the calls that the filter hands to the supervisor (seccomp_unotify(2)).

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

pub type Filter = Vec<libc::sock_filter>;

/// Receives the system calls that a filter intercepts. It is readable while a call waits for an answer.
pub struct Listener(OwnedFd);

/// A system call that is waiting. Its thread continues once one of the methods has answered the call.
pub struct Notification<'a> {
    listener: &'a Listener,
    id: u64,
    pub call: libc::c_long,
    pub arguments: [u64; 6],
}

/// Puts this process, and all that it starts, under the filter.
pub fn install(filter: &Filter) -> io::Result<()> {
    set_filter(filter, 0).map(drop)
}

/// Like `install`, for a filter that notifies. Returns `None` and installs nothing if an inherited filter already has a
/// listener, because the kernel allows only one.
pub fn install_with_listener(filter: &Filter) -> io::Result<Option<Listener>> {
    match set_filter(filter, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER) {
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Ok(None),
        // SAFETY: with this flag the result is a new descriptor, which nothing else owns.
        result => Ok(Some(Listener(unsafe { OwnedFd::from_raw_fd(result?) }))),
    }
}

fn set_filter(filter: &Filter, flags: libc::c_ulong) -> io::Result<i32> {
    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog {
        len: filter.len().try_into().map_err(io::Error::other)?,
        filter: filter.as_ptr().cast_mut(),
    };
    // SAFETY: the kernel only reads `program` and the instructions that it points to, which outlive the call.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    Errno::result(result)?.try_into().map_err(io::Error::other)
}

impl Listener {
    /// Call this when the listener is readable. Returns `None` if a signal has interrupted the system call meanwhile.
    pub fn receive(&self) -> io::Result<Option<Notification<'_>>> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut received = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request writes one `seccomp_notif`.
        let is_waiting = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut received) }?;
        Ok(is_waiting.then(|| Notification {
            listener: self,
            id: received.id,
            call: received.data.nr.into(),
            arguments: received.data.args,
        }))
    }

    /// Makes an ioctl on the listener, and returns whether the system call was still waiting.
    ///
    /// # Safety
    ///
    /// `T` must be the type that the request reads or writes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> nix::Result<bool> {
        // SAFETY: the caller guarantees that `T` is the request's type, and the reference is valid for the whole call.
        match Errno::result(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) }) {
            Err(Errno::ENOENT | Errno::ESRCH) => Ok(false),
            result => result.map(|_| true),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Notification<'_> {
    /// Lets the kernel make the call.
    pub fn allow(self) -> io::Result<()> {
        self.answer(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE.try_into().map_err(io::Error::other)?)
    }

    pub fn fail(self, error: Errno) -> io::Result<()> {
        self.answer(-(error as i32), 0)
    }

    /// Gives the thread a copy of the descriptor, whose number is then the result of its call.
    pub fn succeed_with(self, descriptor: BorrowedFd<'_>, close_on_exec: bool) -> io::Result<()> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND.try_into().map_err(io::Error::other)?,
            srcfd: descriptor.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        match unsafe { self.listener.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) } {
            // This can fail if the program has reached its limit of open files.
            Err(error) => self.fail(error),
            Ok(_) => Ok(()),
        }
    }

    fn answer(self, error: i32, flags: u32) -> io::Result<()> {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        Ok(unsafe { self.listener.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }.map(drop)?)
    }
}
