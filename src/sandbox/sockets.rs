//! The memory that Unix sockets hold in the launcher's network namespace, which it shares only with its program.
//!
//! No other kind of socket can hold data there, since no interface is up.

use std::fs::File;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};

use crate::sys::procfs;

pub(super) const SOCKSTAT: &str = "/proc/self/net/sockstat";
const PROTOCOLS: &str = "/proc/self/net/protocols";
/// From sock_diag(7) and `linux/unix_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The flags that ask for the three attributes below.
const SHOW: u32 = 0x04 | 0x10 | 0x20;
const PEER: u16 = 2;
const QUEUE_LENGTH: u16 = 4;
const MEMINFO: u16 = 5;
/// The sizes of `nlmsghdr` and `unix_diag_msg`.
const HEADER: usize = 16;
const SOCKET: usize = 16;
/// The offset of the socket's type in its message.
const TYPE_AT: usize = HEADER + 1;
/// The index of the word in `MEMINFO` that counts the memory of data which a socket has sent and nobody has read.
const UNREAD: usize = libc::SK_MEMINFO_WMEM_ALLOC as usize;
/// The largest number of sockets that the launcher itself has, to init and to its zygotes.
const OWN_SOCKETS: u64 = 10;

pub struct UnixSockets {
    /// `None` where netlink is forbidden.
    diagnostics: Option<OwnedFd>,
    sockstat: Option<File>,
    /// How many bytes one socket can hold. A program cannot raise this.
    capacity: u64,
}

impl UnixSockets {
    pub fn open() -> Self {
        let open = |family, protocol| socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok();
        let capacity =
            open(AddressFamily::UNIX, None).and_then(|it| rustix::net::sockopt::socket_send_buffer_size(it).ok());
        Self {
            diagnostics: open(AddressFamily::NETLINK, Some(netlink::SOCK_DIAG)),
            sockstat: File::open(SOCKSTAT).ok(),
            capacity: capacity.unwrap_or(0) as u64,
        }
    }

    pub fn has_own_socket(&self) -> bool {
        self.diagnostics.is_some()
    }

    /// Returns the bytes that all sockets hold. A closed socket stays in memory while its peer is open or its data is
    /// unread, but the kernel does not list it. Its peer shows how much it holds. If it has no open peer, only unread
    /// data can keep it in memory, so it counts as full.
    pub fn memory(&self) -> u64 {
        if self.sockstat.as_ref().and_then(count_all).is_some_and(|all| all <= OWN_SOCKETS) {
            return 0;
        }
        let before = count();
        if before <= OWN_SOCKETS {
            return 0;
        }
        let (described, held) = self.describe().unwrap_or_default();
        // Sockets can open and close during the listing, so use the lower of two counts.
        held + before.min(count()).saturating_sub(described) * self.capacity
    }

    /// Returns how many sockets the kernel's list accounts for, and how many bytes they hold.
    fn describe(&self) -> Option<(u64, u64)> {
        let socket = self.diagnostics.as_ref()?;
        send(socket, &request()?, SendFlags::empty()).ok()?;
        let (mut count, mut held, mut packet) = (0, 0, vec![0; 32 << 10]);
        loop {
            let (length, _) = recv(socket, &mut packet[..], RecvFlags::DONTWAIT).ok()?;
            for message in parts(&packet[..length], |it| Some(u32::from_ne_bytes(field(it, 0)?) as usize)) {
                // The end of the list, or an error.
                if u16::from_ne_bytes(field(message, 4)?) != SOCK_DIAG_BY_FAMILY {
                    return Some((count, held));
                }
                (count, held) = (count + 1, held + attribute(message, MEMINFO, UNREAD).unwrap_or(0));
                let queued = attribute(message, QUEUE_LENGTH, 0).unwrap_or(0);
                // For datagrams, the kernel reports only the length of the first one in the queue.
                let is_datagram = field(message, TYPE_AT).is_some_and(|[kind]| i32::from(kind) == libc::SOCK_DGRAM);
                if attribute(message, PEER, 0) == Some(0) && !(is_datagram && queued > 0) {
                    (count, held) = (count + 1, held + queued);
                }
            }
        }
    }
}

/// One 32-bit word of an attribute in a socket's message.
fn attribute(message: &[u8], kind: u16, word: usize) -> Option<u64> {
    let mut all = parts(message.get(HEADER + SOCKET..)?, |it| Some(u16::from_ne_bytes(field(it, 0)?).into()));
    let found = all.find(|attribute| field(attribute, 2) == Some(kind.to_ne_bytes()))?;
    Some(u32::from_ne_bytes(field(found, 4 + 4 * word)?).into())
}

/// Counts the Unix sockets that take up memory, whether they are open or closed.
fn count() -> u64 {
    let protocols = procfs::read(PROTOCOLS).unwrap_or_default();
    let of_unix = protocols.lines().filter(|line| line.starts_with("UNIX"));
    of_unix.filter_map(|line| line.split_ascii_whitespace().nth(2)?.parse::<u64>().ok()).sum()
}

/// Counts the open and closed sockets of every family, from the open file `SOCKSTAT`. This is ten times as fast as `count`.
pub(super) fn count_all(sockstat: &File) -> Option<u64> {
    procfs::number(procfs::read_again(sockstat).ok()?.strip_prefix("sockets:")?, "used")
}

/// A `nlmsghdr` and a `unix_diag_req` that ask for the sockets in every state.
fn request() -> Option<Vec<u8>> {
    let (length, flags) = (40_u32, u16::try_from(libc::NLM_F_REQUEST | libc::NLM_F_DUMP).ok()?);
    let header = [&length.to_ne_bytes()[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    let family = [libc::AF_UNIX.try_into().ok()?, 0, 0, 0];
    let body = [&family[..], &u32::MAX.to_ne_bytes(), &[0; 4], &SHOW.to_ne_bytes(), &[0; 8]];
    Some([header.concat(), body.concat()].concat())
}

/// Netlink's messages and attributes each start with their length, and are padded to four bytes.
fn parts(mut bytes: &[u8], length: fn(&[u8]) -> Option<usize>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let part = bytes.get(..length(bytes).filter(|&length| length > 0)?)?;
        bytes = bytes.get(part.len().next_multiple_of(4)..).unwrap_or_default();
        Some(part)
    })
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
