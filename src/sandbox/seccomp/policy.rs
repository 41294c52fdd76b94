//! The answer that each system call gets, where that depends on its arguments or on the daemon's settings.

use libc::*;

use super::bpf::Action::{Allow, Fail, Notify, Pretend};
use super::bpf::Condition::{Above, HasAny, HasNone, Is, IsExactly};
use super::bpf::{Action, Condition, Policy, Rule};
use super::calls::{ALLOWED, ALLOWED_HERE, CREATING_IPC, FOR_LAUNCHING, PRETENDED, PRIVILEGED, UNSUPPORTED, WITH_KEY};
use crate::model::{Enforcement, Isolation, Size};
use crate::sys::seccomp::Notification;

const INIT_PID: c_int = 1;
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, which set a file's flags.
const SETTING_FLAGS: [c_int; 2] = [0x4008_6602, 0x401c_5820];
const F_SET_RW_HINT: c_int = 1036;

/// A system call that waits for the supervisor. A launcher must never make such a call, because it would wait for ever.
pub enum Intercepted {
    /// An allocation that is larger than the host's memory.
    Oversized(Size),
    MemoryFile {
        close_on_exec: bool,
    },
    /// A call that may create an object in the IPC namespace.
    Ipc,
}

impl Intercepted {
    pub fn of(notification: &Notification<'_>) -> Self {
        let [_, second, ..] = notification.arguments;
        match notification.call {
            call if call == SYS_memfd_create => {
                Self::MemoryFile { close_on_exec: second & u64::from(MFD_CLOEXEC) != 0 }
            }
            call if CREATING_IPC.contains(&call) => Self::Ipc,
            _ => Self::Oversized(Size(second)),
        }
    }
}

/// The policy that a launcher installs once. Every program that the launcher starts inherits it.
pub fn for_launcher(enforcement: Enforcement, isolation: Isolation, intercepts: Vec<Rule>) -> Policy {
    let mut rules = [intercepts, blocking_output()].concat();
    if isolation == Isolation::None {
        return Policy { rules, otherwise: Allow };
    }
    if enforcement == Enforcement::Watchdog {
        // The watchdog cannot inspect a closed socket, so it has to know how much a socket can hold.
        rules.push(rule(SYS_setsockopt, [Is(1, SOL_SOCKET), Is(2, SO_SNDBUF)], Pretend));
        // This would hide the program's open files from a watchdog that is not root.
        rules.push(rule(SYS_prctl, [Is(0, PR_SET_DUMPABLE), Is(1, 0)], Pretend));
        // With huge pages, the watchdog could not bound shared memory by the program's page faults.
        rules.push(rule(SYS_prctl, [Is(0, PR_SET_THP_DISABLE)], Pretend));
    }
    rules.extend([
        rule(SYS_fallocate, [Is(1, 0)], Allow),
        rule(SYS_fallocate, [Is(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)], Allow),
        // Any other mode could take up disk space past RLIMIT_FSIZE.
        rule(SYS_fallocate, [], Fail(EOPNOTSUPP)),
        // Init may have the program's uid.
        rule(SYS_prlimit64, [Is(0, INIT_PID)], Fail(ENOSYS)),
        // With this argument, the call only reads the personality.
        rule(SYS_personality, [Is(0, -1)], Allow),
        rule(SYS_socketpair, [Is(0, AF_UNIX)], Allow),
        // A folder would keep this hint, and the flags below, for the next case. `stat` does not show them.
        rule(SYS_fcntl, [Is(1, F_SET_RW_HINT)], Pretend),
    ]);
    rules.extend(SETTING_FLAGS.map(|request| rule(SYS_ioctl, [Is(1, request)], Fail(EOPNOTSUPP))));
    rules.extend([AF_UNIX, AF_INET, AF_INET6].map(|family| rule(SYS_socket, [Is(0, family)], Allow)));
    let groups = [
        (ALLOWED, Allow),
        (ALLOWED_HERE, Allow),
        (FOR_LAUNCHING, Allow),
        (PRETENDED, Pretend),
        (UNSUPPORTED, Fail(EOPNOTSUPP)),
        (PRIVILEGED, Fail(EPERM)),
    ];
    rules.extend(groups.into_iter().flat_map(|(calls, answer)| each(calls, answer)));
    Policy { rules, otherwise: Fail(ENOSYS) }
}

/// The policy that takes the calls in `FOR_LAUNCHING` from an isolated program.
///
/// With a `key`, init installs it once for all the programs that it starts. Without one, a zygote's fork installs it. A
/// fork could find a key in its memory.
pub fn for_program(key: Option<u64>) -> Policy {
    let namespaces =
        CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    // A forked program's parent is a zygote outside the sandbox. The program must not create siblings, because nothing
    // would reap them.
    let siblings = if key.is_none() { CLONE_PARENT } else { 0 };
    let with_key = |key| WITH_KEY.iter().map(move |&call| rule(call, [IsExactly(5, key)], Allow));
    let mut rules = Vec::from_iter(key.into_iter().flat_map(with_key));
    rules.extend([
        rule(SYS_clone, [HasAny(0, namespaces | siblings | CLONE_UNTRACED)], Fail(ENOSYS)),
        // The program stays on the CPUs of its slot.
        rule(SYS_sched_setaffinity, [], Pretend),
        // Init's CPUs would show whether the launcher's earlier programs were short.
        rule(SYS_sched_getaffinity, [Is(0, INIT_PID)], Fail(ENOSYS)),
    ]);
    rules.extend(each(FOR_LAUNCHING, Fail(ENOSYS)));
    Policy { rules, otherwise: Allow }
}

/// The rules for calls that wait for the supervisor. These must be rare calls, because a signal can interrupt the wait
/// with EINTR.
pub fn intercepts(enforcement: Enforcement, isolation: Isolation, max_allocation: Size) -> Vec<Rule> {
    let (oversized, writable) = (Above(1, max_allocation.0), HasAny(2, PROT_WRITE));
    // When `brk` or `mremap` is refused, an allocator tries `mmap`. A thread's stack is made writable by `mprotect`.
    let mut rules = vec![
        rule(SYS_mmap, [oversized, writable, HasAny(3, MAP_ANONYMOUS), HasNone(3, MAP_NORESERVE)], Notify),
        rule(SYS_mprotect, [oversized, writable], Notify),
    ];
    if isolation == Isolation::Namespaces {
        rules.extend(each(CREATING_IPC, Notify));
    }
    if (enforcement, isolation) == (Enforcement::Watchdog, Isolation::Namespaces) {
        // The file that the supervisor returns instead of a memfd cannot be sealed.
        rules.extend([rule(SYS_memfd_create, [], Notify), rule(SYS_fcntl, [Is(1, F_ADD_SEALS)], Pretend)]);
    }
    rules
}

/// Requests for a non-blocking stdout or stderr succeed and do nothing.
///
/// Both are pipes. Node makes a pipe non-blocking, queues what does not fit, and drops the queue at `process.exit()`.
/// So correct output would be truncated, depending on timing.
fn blocking_output() -> Vec<Rule> {
    #[expect(clippy::cast_possible_truncation, reason = "the kernel takes an ioctl's number as 32 bits")]
    let requests = [(SYS_ioctl, FIONBIO as c_int), (SYS_fcntl, F_SETFL)];
    let on_both = |(call, request)| [1, 2].map(|descriptor| rule(call, [Is(0, descriptor), Is(1, request)], Pretend));
    requests.into_iter().flat_map(on_both).collect()
}

fn rule<const N: usize>(call: c_long, tests: [Condition; N], answer: Action) -> Rule {
    Rule { call, tests: tests.into(), answer }
}

fn each(calls: &[c_long], answer: Action) -> impl Iterator<Item = Rule> {
    calls.iter().map(move |&call| rule(call, [], answer))
}
