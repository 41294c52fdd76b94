//! System call filters.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;
use std::num::TryFromIntError;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter as Instruction,
};

use crate::sys::{Context, Result};

const LOAD: u32 = BPF_LD | BPF_W | BPF_ABS;

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// Calls that act only on the program itself, or on what its namespaces hold.
///
/// Left out on purpose: what namespaces do not separate (keyrings, io_uring, BPF, perf, inotify,
/// `sync`), ptrace, mounts, and scheduling, by which a program could starve itself into a JE.
/// `clone3` hides its flags from seccomp; libc falls back to `clone`.
#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Descriptors
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2,
    SYS_pwritev2, SYS_lseek, SYS_close, SYS_close_range, SYS_dup, SYS_dup3, SYS_fcntl, SYS_ioctl, SYS_pipe2,
    SYS_sendfile, SYS_splice, SYS_tee, SYS_copy_file_range, SYS_fadvise64, SYS_flock, SYS_fsync, SYS_fdatasync,
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2,
    // Files
    SYS_openat, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_readlinkat, SYS_mkdirat, SYS_mknodat, SYS_unlinkat,
    SYS_renameat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_truncate, SYS_ftruncate, SYS_fchmod,
    SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_umask,
    // Memory
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore, SYS_mlock,
    SYS_munlock, SYS_membarrier, SYS_memfd_create, SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl,
    // Processes and threads
    SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_futex, SYS_set_tid_address,
    SYS_set_robust_list, SYS_rseq, SYS_prctl, SYS_sched_yield, SYS_setsid, SYS_setpgid, SYS_restart_syscall,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_setrlimit,
    // Questions about itself
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getsid, SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid,
    SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_capget, SYS_getrlimit, SYS_getrusage, SYS_getpriority, SYS_getcpu,
    SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_uname, SYS_sysinfo, SYS_times, SYS_getrandom,
    // With no capability these can only restate the ids that it has, as posix_spawn does.
    SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid,
    // Signals and time
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sigaltstack,
    SYS_signalfd4, SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday,
    SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun,
    SYS_timer_delete, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    // Sockets, of the families allowed below
    SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname, SYS_getpeername,
    SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
];

/// Older forms of the calls above, which later architectures never had.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const ALLOWED_HERE: &[c_long] = &[
    SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents, SYS_mkdir, SYS_rmdir, SYS_mknod,
    SYS_unlink, SYS_rename, SYS_link, SYS_symlink, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_dup2,
    SYS_pipe, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd, SYS_fork, SYS_vfork, SYS_getpgrp,
    SYS_arch_prctl, SYS_pause, SYS_alarm, SYS_time,
];
#[cfg(not(target_arch = "x86_64"))]
const ALLOWED_HERE: &[c_long] = &[];

/// What a launcher and its init need as well, and a program's process until it installs its own filter.
#[rustfmt::skip]
const FOR_LAUNCHING: &[c_long] = &[
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_move_mount, SYS_open_tree,
    SYS_mount_setattr, SYS_unshare, SYS_setns, SYS_clone3, SYS_kcmp, SYS_sched_setaffinity, SYS_setgroups, SYS_capset,
    SYS_seccomp,
];

/// By which a program gives up the calls for launching. The kernel compiles one for each program, so they are short.
pub struct Filters {
    pub executed: BpfProgram,
    /// A fork's parent is outside its sandbox, so it must not make siblings: nothing would reap them.
    pub forked: BpfProgram,
}

/// Puts this process and all that it starts under the allow list.
///
/// Any other call gets ENOSYS, as on an older kernel, and one of a foreign ABI kills the caller.
pub fn install_allow_list() -> Result<Filters> {
    let condition = |index, operator, value| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value)?])
    };
    let rules = || {
        let calls = ALLOWED.iter().chain(ALLOWED_HERE).chain(FOR_LAUNCHING).chain([&SYS_clone]);
        let mut rules: Rules = calls.map(|&call| (call, Vec::new())).collect();
        rules.extend([
            // Any other mode could take up disk space past RLIMIT_FSIZE.
            (SYS_fallocate, vec![condition(1, SeccompCmpOp::Eq, 0)?]),
            // Only its own: init may share its uid.
            (SYS_prlimit64, vec![starting_with(&[0])?]),
            (SYS_socketpair, vec![starting_with(&[AF_UNIX])?]),
            (SYS_socket, vec![starting_with(&[AF_UNIX])?, starting_with(&[AF_INET])?, starting_with(&[AF_INET6])?]),
        ]);
        Ok(rules)
    };
    install(&compile(rules(), SeccompAction::Allow, SeccompAction::Errno(ENOSYS.cast_unsigned()))?)?;
    let filter = |refused| programs_filter(refused).step("compile a seccomp filter");
    Ok(Filters { executed: filter(0)?, forked: filter(CLONE_PARENT)? })
}

/// It refuses these flags of `clone`, and those for namespaces.
fn programs_filter(flags: c_int) -> std::result::Result<BpfProgram, TryFromIntError> {
    let namespaces =
        CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let refuse = step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS.cast_unsigned(), [0, 0])?;
    let mut steps = search(FOR_LAUNCHING.iter().copied(), 1)?;
    steps.extend([
        refuse.clone(),
        step(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone.try_into()?, [0, 3])?,
        step(LOAD, (offset_of!(seccomp_data, args) + low_half).try_into()?, [0, 0])?,
        step(BPF_JMP | BPF_JSET | BPF_K, (namespaces | flags).cast_unsigned(), [0, 1])?,
        refuse,
        step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, [0, 0])?,
    ]);
    Ok(steps)
}

/// A jump skips the first number of steps if its test holds, and otherwise the second.
fn step(code: u32, k: u32, [jt, jf]: [u8; 2]) -> std::result::Result<Instruction, TryFromIntError> {
    Ok(Instruction { code: code.try_into()?, jt, jf, k })
}

/// A binary search that ends just after itself for these calls, and `skip` steps later for any other.
fn search(calls: impl Iterator<Item = c_long>, skip: usize) -> std::result::Result<BpfProgram, TryFromIntError> {
    // The numbers at which the answer changes. A call is listed if an odd count of them is at or below it.
    let mut edges = BTreeSet::new();
    for edge in calls.collect::<BTreeSet<_>>().into_iter().flat_map(|call| [call, call + 1]) {
        if !edges.remove(&edge) {
            edges.insert(edge);
        }
    }
    let edges = Vec::from_iter(edges);
    let (mut steps, mut ranges) =
        (vec![step(LOAD, offset_of!(seccomp_data, nr).try_into()?, [0, 0])?], vec![(0_usize, edges.len())]);
    while let Some((low, high)) = ranges.pop() {
        let middle = low.midpoint(high);
        let (below, above) = ((low, middle), (middle + 1, high));
        let jump = |(low, high): (usize, usize), to_its_first_step| match low == high {
            true => u8::try_from(edges.len() - steps.len() + if low % 2 == 1 { 0 } else { skip }),
            false => u8::try_from(to_its_first_step),
        };
        let jumps = [jump(above, middle - low)?, jump(below, 0)?];
        steps.push(step(BPF_JMP | BPF_JGE | BPF_K, edges[middle].try_into()?, jumps)?);
        ranges.extend([above, below].into_iter().filter(|(low, high)| low < high));
    }
    Ok(steps)
}

/// Makes requests for a non-blocking stdout or stderr succeed and do nothing, in this process and
/// all that it starts.
///
/// Both are pipes. Node makes a pipe non-blocking, queues what does not fit, and drops the queue at
/// `process.exit()`: right output would be cut short, depending on timing.
pub fn keep_output_blocking() -> Result<()> {
    #[expect(clippy::cast_possible_truncation, reason = "the kernel takes an ioctl's number as 32 bits")]
    let set_nonblocking = FIONBIO as c_int;
    let on_both =
        |command| Ok(vec![starting_with(&[STDOUT_FILENO, command])?, starting_with(&[STDERR_FILENO, command])?]);
    let rules = || Ok(Rules::from([(SYS_ioctl, on_both(set_nonblocking)?), (SYS_fcntl, on_both(F_SETFL)?)]));
    install(&compile(rules(), SeccompAction::Errno(0), SeccompAction::Allow)?)
}

fn install(filter: &BpfProgram) -> Result<()> {
    seccompiler::apply_filter(filter).step("install a seccomp filter")
}

/// Matches a call whose first arguments are these.
fn starting_with(arguments: &[c_int]) -> std::result::Result<SeccompRule, BackendError> {
    let equal = |(index, value): (u8, &c_int)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value.cast_unsigned().into())
    };
    SeccompRule::new((0..).zip(arguments).map(equal).collect::<std::result::Result<_, _>>()?)
}

fn compile(
    rules: std::result::Result<Rules, BackendError>,
    on_match: SeccompAction,
    otherwise: SeccompAction,
) -> Result<BpfProgram> {
    let filter =
        rules.and_then(|rules| SeccompFilter::new(rules, otherwise, on_match, std::env::consts::ARCH.try_into()?));
    filter.and_then(BpfProgram::try_from).step("compile a seccomp filter")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn finds_exactly(calls: &[c_long]) {
        let steps = search(calls.iter().copied(), 4).unwrap();
        for number in (0..600).chain([1 << 30, u32::MAX]) {
            let mut at = 1;
            while let Some(step) = steps.get(at) {
                at += 1 + usize::from(if number >= step.k { step.jt } else { step.jf });
            }
            assert_eq!(at - steps.len(), if calls.contains(&number.into()) { 0 } else { 4 }, "{number}");
        }
    }

    #[test]
    fn the_search_finds_exactly_the_calls_for_launching() {
        finds_exactly(FOR_LAUNCHING);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_search_finds_exactly_the_calls_of_any_list(calls in prop::collection::vec(0..500i64, 1..120)) {
            finds_exactly(&calls);
        }
    }
}
