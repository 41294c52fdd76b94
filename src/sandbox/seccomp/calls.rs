//! The system call table, sorted by the answer that an isolated program gets (docs/sandbox.md).
//!
//! A call that is not listed here or in `policy` gets ENOSYS, as on a kernel that was built without it:
//!
//! - Features that namespaces do not isolate: keyrings, `io_uring`, `io_setup`, BPF, perf, inotify, fanotify,
//!   `userfaultfd`, `memfd_secret`, `cachestat` and file handles.
//! - Calls that reach into another process, since init may have the program's uid: ptrace, `process_vm_readv`,
//!   `process_madvise`, `pidfd_getfd`, `kcmp` and `get_robust_list`.
//! - `vmsplice`, which can pin a whole page of the program's memory for each byte that a pipe or socket reports.
//! - NUMA placement, Landlock and the calls that are obsolete. Runtimes expect a kernel to lack those.
//! - `clone3`, which hides its flags from a filter. The C library then uses `clone`.

use libc::*;

/// Calls that act only on the program itself, or on what its namespaces hold.
#[rustfmt::skip]
pub const ALLOWED: &[c_long] = &[
    // Descriptors
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2,
    SYS_pwritev2, SYS_lseek, SYS_close, SYS_close_range, SYS_dup, SYS_dup3, SYS_fcntl, SYS_ioctl, SYS_pipe2,
    SYS_sendfile, SYS_splice, SYS_tee, SYS_copy_file_range, SYS_fadvise64, SYS_readahead, SYS_flock,
    SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2,
    // Files
    SYS_openat, SYS_openat2, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat,
    SYS_faccessat2, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_readlinkat, SYS_mkdirat, SYS_mknodat,
    SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_truncate, SYS_ftruncate, SYS_fchmod,
    SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_umask,
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
    // Memory
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore, SYS_mlock,
    SYS_mlock2, SYS_mlockall, SYS_munlock, SYS_munlockall, SYS_membarrier, SYS_memfd_create, SYS_mseal,
    SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect,
    // Processes and threads
    SYS_clone, SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_futex, SYS_futex_waitv,
    SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_prctl, SYS_sched_yield, SYS_setsid, SYS_setpgid,
    SYS_restart_syscall, SYS_setrlimit, SYS_prlimit64, SYS_pidfd_open,
    // The objects of its own IPC namespace
    SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget,
    SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink, SYS_mq_timedsend, SYS_mq_timedreceive,
    SYS_mq_notify, SYS_mq_getsetattr,
    // Information about the program itself
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getsid, SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid,
    SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_capget, SYS_getrlimit, SYS_getrusage, SYS_getpriority, SYS_getcpu,
    SYS_ioprio_get, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_getattr,
    SYS_sched_rr_get_interval, SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_uname, SYS_sysinfo,
    SYS_times, SYS_getrandom,
    // Without capabilities, these can only set the ids that the program already has, as posix_spawn does.
    SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setfsuid, SYS_setfsgid,
    // Signals and time
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_pidfd_send_signal, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo,
    SYS_sigaltstack, SYS_signalfd4, SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep,
    SYS_gettimeofday, SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime,
    SYS_timer_getoverrun, SYS_timer_delete, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    // Sockets, of the families that `policy` allows
    SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname, SYS_getpeername,
    SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
];

/// Other forms of the calls above. Most are older, and later architectures never had them.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const ALLOWED_HERE: &[c_long] = &[
    SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents, SYS_mkdir, SYS_rmdir, SYS_mknod,
    SYS_unlink, SYS_rename, SYS_link, SYS_symlink, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_dup2,
    SYS_pipe, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd, SYS_fork, SYS_vfork, SYS_getpgrp,
    SYS_arch_prctl, SYS_pause, SYS_alarm, SYS_time, SYS_futimesat, SYS_signalfd, SYS_fchmodat2,
];
#[cfg(not(target_arch = "x86_64"))]
pub const ALLOWED_HERE: &[c_long] = &[];

/// These calls succeed and do nothing. With a lower priority a program could starve itself into a JE, and a `sync`
/// would wait for all of the host's disks. `policy` treats `sched_setaffinity` in the same way.
#[rustfmt::skip]
pub const PRETENDED: &[c_long] = &[
    SYS_setpriority, SYS_sched_setparam, SYS_sched_setscheduler, SYS_sched_setattr, SYS_ioprio_set, SYS_sync, SYS_syncfs,
];

/// These get EOPNOTSUPP, as on a file system that has no extended attributes. No limit would count what they store.
#[rustfmt::skip]
pub const UNSUPPORTED: &[c_long] = &[
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];

/// These get EPERM, as they do for any user but root.
#[rustfmt::skip]
pub const PRIVILEGED: &[c_long] = &[
    SYS_chroot, SYS_acct, SYS_settimeofday, SYS_clock_settime, SYS_adjtimex, SYS_clock_adjtime, SYS_swapon, SYS_swapoff,
    SYS_reboot, SYS_sethostname, SYS_setdomainname, SYS_syslog, SYS_vhangup,
];

/// The extra calls that a launcher and its init need. A program gets ENOSYS for them.
#[rustfmt::skip]
pub const FOR_LAUNCHING: &[c_long] = &[
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_move_mount, SYS_open_tree,
    SYS_mount_setattr, SYS_unshare, SYS_setns, SYS_clone3, SYS_kcmp, SYS_sched_setaffinity, SYS_setgroups, SYS_capset,
    SYS_seccomp, SYS_ptrace,
];

/// The calls of `FOR_LAUNCHING` that are still needed once init has installed the programs' filter.
pub const WITH_KEY: &[c_long] =
    &[SYS_setns, SYS_unshare, SYS_mount, SYS_move_mount, SYS_clone3, SYS_sched_setaffinity, SYS_setgroups, SYS_capset];

/// The calls of `ALLOWED` that can create an object in the IPC namespace.
pub const CREATING_IPC: &[c_long] = &[SYS_shmget, SYS_semget, SYS_msgget, SYS_mq_open];
