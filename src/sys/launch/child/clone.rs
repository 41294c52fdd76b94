//! Starts children that run in their parent's memory, and makes system calls that do not change the parent's `errno`.
//!
//! The assembly code for this is written only for x86-64. On other architectures the children are forks.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::Pid;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use super::allocator;
use crate::sys::SingleThreaded;

/// `CLONE_INTO_CGROUP`, which does not fit the type that `libc` gives it on every target.
pub const INTO_CGROUP: u64 = 1 << 33;
pub const CAN_SHARE_MEMORY: bool = cfg!(target_arch = "x86_64");
const STACK_SIZE: usize = 256 << 10;

/// The lowest address of a stack that is never unmapped. A guard region of the same size lies below it.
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
    /// Maps the stacks of init and of the program's process. Code that runs on them cannot use the heap.
    pub fn map_pair() -> rustix::io::Result<[Self; 2]> {
        const LENGTH: usize = 4 * STACK_SIZE;
        // SAFETY: the mapping is new, so nothing else refers to it.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), LENGTH, ProtFlags::empty(), MapFlags::PRIVATE) }?;
        let stacks = [STACK_SIZE, 3 * STACK_SIZE].map(|offset| start.wrapping_byte_add(offset));
        for stack in stacks {
            // SAFETY: the range is inside the new mapping, which nothing uses yet.
            unsafe { mprotect(stack, STACK_SIZE, MprotectFlags::READ | MprotectFlags::WRITE) }?;
        }
        allocator::forbid_on_stacks(start.addr(), LENGTH);
        Ok(stacks.map(|stack| Self(stack.addr())))
    }
}

/// Runs `main` in a child. If `cgroup` is given, the child starts inside that cgroup. That takes `clone3`, and so the
/// key of a `KeyedFilter`.
///
/// # Safety
///
/// With `CLONE_VM`, `main` must not allocate, panic, take a lock or set `errno` (see `child`). Until the child has
/// ended or made its exec, `argument` must stay valid and unchanged, and nothing else may use `stack`.
pub unsafe fn start<T>(
    _: SingleThreaded,
    flags: CloneFlags,
    cgroup: Option<(BorrowedFd<'_>, usize)>,
    stack: Stack,
    main: extern "C" fn(&T) -> !,
    argument: &T,
) -> nix::Result<Pid> {
    let flags = if CAN_SHARE_MEMORY { flags } else { flags.difference(CloneFlags::CLONE_VM) };
    let (flags, signal) = (flags.bits().cast_unsigned(), libc::SIGCHLD.cast_unsigned());
    let (stack, size) = if CAN_SHARE_MEMORY { (stack.0, STACK_SIZE) } else { (0, 0) };
    let arguments = cgroup.map(|(cgroup, _)| CloneArgs {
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
        None => (libc::SYS_clone, (flags | signal) as usize, stack.wrapping_add(size)),
    };
    // SAFETY: the kernel only reads `arguments`. The process has one thread, and the caller guarantees that `main`,
    // `argument` and `stack` meet this function's contract.
    let pid = unsafe { clone(number, [first, second, cgroup.map_or(0, |(_, key)| key)], main, argument) }?;
    pid.try_into().map(Pid::from_raw).map_err(|_| Errno::ERANGE)
}

#[cfg(target_arch = "x86_64")]
unsafe fn clone<T>(number: i64, words: [usize; 3], main: extern "C" fn(&T) -> !, argument: &T) -> nix::Result<i64> {
    let result;
    // SAFETY: the child starts on an aligned stack of its own, and never comes back to its parent's frames.
    unsafe {
        std::arch::asm!(
            "syscall", "test rax, rax", "jnz 2f", "xor ebp, ebp", "mov rdi, r12", "call r13", "ud2", "2:",
            inlateout("rax") number => result, in("rdi") words[0], in("rsi") words[1], in("rdx") 0, in("r10") 0,
            in("r8") 0, in("r9") words[2], in("r12") argument, in("r13") main, lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    outcome(result)
}

/// # Safety
///
/// `words` must be valid arguments for the system call, including any memory that they point to.
#[inline(always)]
pub unsafe fn syscall(number: i64, words: [usize; 5]) -> nix::Result<i64> {
    // SAFETY: the caller guarantees valid arguments.
    unsafe { syscall_with_key(number, words, 0) }
}

/// Passes the key of a `KeyedFilter` as the sixth argument.
///
/// # Safety
///
/// `words` must be valid arguments for the system call, which must not take a sixth.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub unsafe fn syscall_with_key(number: i64, words: [usize; 5], key: usize) -> nix::Result<i64> {
    let result;
    // SAFETY: the operands list every register that the kernel reads or changes. The caller guarantees valid arguments.
    unsafe {
        std::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") words[0], in("rsi") words[1], in("rdx") words[2],
            in("r10") words[3], in("r8") words[4], in("r9") key,
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    outcome(result)
}

/// Writes this process's usage to `usage`, and then makes the exec. This process maps no page between the two calls, but
/// an init that shares its memory can. So the new program starts with at least this `ru_maxrss`.
///
/// # Safety
///
/// `usage` must be writable, and `words` must be valid arguments for `execve`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub unsafe fn measure_and_exec(usage: *mut libc::rusage, words: [usize; 3]) -> nix::Result<i64> {
    let result;
    // SAFETY: the operands list every register that is read or changed. The alignment keeps both calls in one page.
    unsafe {
        std::arch::asm!(
            ".p2align 5", "syscall", "mov eax, {execve}", "mov rdi, r8", "mov rsi, r9", "syscall",
            execve = const libc::SYS_execve, inlateout("rax") libc::SYS_getrusage => result,
            inout("rdi") libc::RUSAGE_SELF as usize => _, inout("rsi") usage => _, in("r8") words[0], in("r9") words[1],
            in("rdx") words[2], out("rcx") _, out("r11") _, options(nostack),
        );
    }
    outcome(result)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn outcome(result: i64) -> nix::Result<i64> {
    match i32::try_from(result) {
        Ok(code @ -4095..0) => Err(Errno::from_raw(code.wrapping_neg())),
        _ => Ok(result),
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn clone<T>(number: i64, words: [usize; 3], main: extern "C" fn(&T) -> !, argument: &T) -> nix::Result<i64> {
    // SAFETY: with no CLONE_VM and no new stack this is a fork.
    match unsafe { syscall_with_key(number, [words[0], words[1], 0, 0, 0], words[2]) }? {
        0 => main(argument),
        pid => Ok(pid),
    }
}

/// # Safety
///
/// `words` must be valid arguments for the system call, including any memory that they point to.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn syscall_with_key(number: i64, words: [usize; 5], key: usize) -> nix::Result<i64> {
    // SAFETY: the caller guarantees that `words` are valid arguments for this system call.
    Errno::result(unsafe { libc::syscall(number, words[0], words[1], words[2], words[3], words[4], key) })
}

/// # Safety
///
/// `usage` must be writable, and `words` must be valid arguments for `execve`.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn measure_and_exec(usage: *mut libc::rusage, [path, arguments, env]: [usize; 3]) -> nix::Result<i64> {
    // SAFETY: the caller guarantees the arguments. Both calls go through the same code, which the first one maps.
    unsafe {
        syscall(libc::SYS_getrusage, [0, usage.expose_provenance(), 0, 0, 0])?;
        syscall(libc::SYS_execve, [path, arguments, env, 0, 0])
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::hint::black_box;

    use nix::sys::wait::{WaitStatus, waitpid};

    use super::*;
    use crate::sys::process::exit_now;

    #[test]
    fn a_child_that_uses_the_heap_is_ended_and_its_parent_is_not() {
        extern "C" fn child(allocates: &bool) -> ! {
            // SAFETY: the child has its own copy of the descriptors. The allocator's message is expected here.
            unsafe { rustix::io::close(libc::STDERR_FILENO) };
            if *allocates {
                std::mem::forget(black_box(Box::new(0u8)));
            }
            exit_now()
        }

        let ([stack, _], flags) = (Stack::map_pair().unwrap(), CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK);
        for (allocates, status) in [(false, 0), (true, allocator::USED_THE_HEAP)] {
            // SAFETY: the child takes no lock, because it is ended first. This thread waits until the child has ended.
            let pid = unsafe { start(SingleThreaded::assume(), flags, None, stack, child, &allocates) }.unwrap();
            assert_eq!(waitpid(pid, None), Ok(WaitStatus::Exited(pid, status)));
        }
    }
}
