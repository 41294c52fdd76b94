//! Children that run in their parent's memory, and system calls that leave its `errno` alone.
//!
//! Only x86-64 has the few instructions that this takes. Elsewhere the children are forks.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::Pid;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use crate::sys::SingleThreaded;

/// `CLONE_INTO_CGROUP`, which does not fit the type that `libc` gives it on every target.
pub const INTO_CGROUP: u64 = 1 << 33;
const STACK_SIZE: usize = 256 << 10;

/// The lowest address of a stack that is never unmapped. As much again lies below it, as a guard.
#[derive(Clone, Copy)]
pub struct Stack(usize);

/// `struct clone_args`, as of Linux 5.7.
#[repr(C)]
#[derive(Default)]
struct CloneArgs {
    flags: u64,
    pidfd_and_tids: [u64; 3],
    exit_signal: u64,
    stack: u64,
    stack_size: u64,
    tls_and_set_tid: [u64; 3],
    cgroup: u64,
}

impl Stack {
    pub fn new() -> rustix::io::Result<Self> {
        // SAFETY: the mapping is new, so nothing else refers to it, and the change of rights stays inside it.
        unsafe {
            let guard = mmap_anonymous(std::ptr::null_mut(), 2 * STACK_SIZE, ProtFlags::empty(), MapFlags::PRIVATE)?;
            let stack = guard.byte_add(STACK_SIZE);
            mprotect(stack, STACK_SIZE, MprotectFlags::READ | MprotectFlags::WRITE).map(|()| Self(stack.addr()))
        }
    }
}

/// Runs `main` in a child, which is born in the cgroup if there is one.
///
/// # Safety
///
/// With `CLONE_VM`, `main` must keep the rule of `launch`. Until the child has ended or made its
/// exec, `argument` must stay as it is, and nothing else may use `stack`.
pub unsafe fn start<T>(
    _: SingleThreaded,
    (flags, cgroup): (CloneFlags, Option<BorrowedFd<'_>>),
    stack: Stack,
    main: extern "C" fn(&T) -> !,
    argument: &T,
) -> nix::Result<Pid> {
    let shares = cfg!(target_arch = "x86_64");
    let flags = if shares { flags } else { flags - CloneFlags::CLONE_VM };
    let (flags, signal) = (flags.bits().cast_unsigned(), libc::SIGCHLD.cast_unsigned());
    let (stack, size) = if shares { (stack.0, STACK_SIZE) } else { (0, 0) };
    let arguments = cgroup.map(|cgroup| CloneArgs {
        flags: u64::from(flags) | INTO_CGROUP,
        exit_signal: signal.into(),
        stack: stack as u64,
        stack_size: size as u64,
        cgroup: cgroup.as_raw_fd().cast_unsigned().into(),
        ..CloneArgs::default()
    });
    let (number, first, second) = match &arguments {
        Some(arguments) => {
            (libc::SYS_clone3, std::ptr::from_ref(arguments).expose_provenance(), size_of::<CloneArgs>())
        }
        None => (libc::SYS_clone, (flags | signal) as usize, stack + size),
    };
    // SAFETY: the kernel only reads `arguments`. There is one thread, and the caller answers for the child.
    let pid = unsafe { clone(number, [first, second], main, argument) }?;
    pid.try_into().map(Pid::from_raw).map_err(|_| Errno::ERANGE)
}

#[cfg(target_arch = "x86_64")]
unsafe fn clone<T>(number: i64, words: [usize; 2], main: extern "C" fn(&T) -> !, argument: &T) -> nix::Result<i64> {
    let result;
    // SAFETY: the child starts on an aligned stack of its own, and never comes back to its parent's frames.
    unsafe {
        std::arch::asm!(
            "syscall", "test rax, rax", "jnz 2f", "xor ebp, ebp", "mov rdi, r12", "call r13", "ud2", "2:",
            inlateout("rax") number => result, in("rdi") words[0], in("rsi") words[1], in("rdx") 0, in("r10") 0,
            in("r8") 0, in("r12") argument, in("r13") main, lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    outcome(result)
}

/// # Safety
///
/// The words must be what this system call takes.
#[cfg(target_arch = "x86_64")]
pub unsafe fn syscall(number: i64, words: [usize; 3]) -> nix::Result<i64> {
    let result;
    // SAFETY: these are the registers that the kernel reads and changes.
    unsafe {
        std::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") words[0], in("rsi") words[1], in("rdx") words[2],
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    outcome(result)
}

#[cfg(target_arch = "x86_64")]
fn outcome(result: i64) -> nix::Result<i64> {
    match i32::try_from(result) {
        Ok(code @ -4095..0) => Err(Errno::from_raw(-code)),
        _ => Ok(result),
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn clone<T>(number: i64, words: [usize; 2], main: extern "C" fn(&T) -> !, argument: &T) -> nix::Result<i64> {
    // SAFETY: with no CLONE_VM and no new stack this is a fork.
    match unsafe { syscall(number, [words[0], words[1], 0]) }? {
        0 => main(argument),
        pid => Ok(pid),
    }
}

/// # Safety
///
/// The words must be what this system call takes.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn syscall(number: i64, words: [usize; 3]) -> nix::Result<i64> {
    // SAFETY: the caller answers for the words.
    Errno::result(unsafe { libc::syscall(number, words[0], words[1], words[2], 0usize, 0usize) })
}
