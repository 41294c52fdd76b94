//! The last steps before a program's first instruction, in order, in the program's own process.

use std::convert::Infallible;
use std::ffi::CStr;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sys::signal::SigSet;
use rustix::fs::{Mode, OFlags, openat};
use rustix::process::Pid;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::CpuSet;

use super::clone;
use super::note::{ChildNote, ChildResult, NoteContext};
use super::shared::{ANY_CPU, ExecContext, InitContext};
use crate::sys::launch::calls::SystemCall;
use crate::sys::monotonic;
use crate::sys::process::exit_now;

pub(super) struct ProgramProcess {
    pub pid: Pid,
    /// The pipe from the zygote, if the program is a zygote's child and not init's.
    pub report: Option<OwnedFd>,
}

pub(super) struct ProgramStart<'a> {
    pub context: &'a InitContext<'a>,
    pub exec: &'a ExecContext,
    pub stdio: &'a [OwnedFd; 3],
    pub cgroup_to_join: Option<BorrowedFd<'a>>,
}

pub(super) extern "C" fn main(start: &ProgramStart<'_>) -> ! {
    let Err(failure) = become_program(start);
    start.context.shared_page.write(failure);
    exit_now()
}

fn become_program(
    &ProgramStart { context, exec, stdio, cgroup_to_join }: &ProgramStart<'_>,
) -> ChildResult<Infallible> {
    if let Some(cgroup) = cgroup_to_join {
        write_at(cgroup, c"cgroup.procs", "0").step("join the cgroup")?;
    }
    // Even if the daemon is protected from the OOM killer, a program must be its first victim. Between vfork and exec,
    // the kernel does not apply this to the other processes that share the memory.
    write_at(context.proc, c"self/oom_score_adj", "1000").step("set oom_score_adj")?;
    let shrinker = context.clean_mappings.as_ref().map(|mappings| mappings.shrinker(context.proc)).transpose()?;
    let [stdin, stdout, stderr] = stdio;
    dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr)).step("set up stdin, stdout and stderr")?;
    make_calls(&exec.calls.calls, context.key())?;
    // SAFETY: SIG_DFL installs no handler. `reset_signals` left only the ignored SIGPIPE and the signal mask, and both
    // would survive the exec.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    await_turn(context, None)?;

    let [strings, _] = &exec.strings;
    let path = strings.first().ok_or_else(|| ChildNote::failed("the command is empty"))?;
    let [arguments, env] = exec.pointers.each_ref().map(|pointers| pointers.as_ptr().expose_provenance());
    let (path_address, usage) = (path.as_ptr().expose_provenance(), context.shared_page.usage());
    context.shared_page.write(ChildNote::started(monotonic(), 0));
    if let Some(shrinker) = &shrinker {
        shrinker.shrink()?;
    }
    // SAFETY: `usage` is in the shared page. The arguments point to a C string and to two null-terminated lists of C
    // strings, which `exec` owns.
    let failed = unsafe { clone::measure_and_exec(usage, [path_address, arguments, env]) };
    failed.and(Err(nix::Error::EINVAL)).step(format_args!("execute {}", text(path)))
}

/// Waits until the launcher lets the program run, and pins it if the launcher names a CPU. `program` is `None` if the
/// calling process is the program.
pub(super) fn await_turn(context: &InitContext<'_>, program: Option<Pid>) -> ChildResult<()> {
    let mut word = [0; size_of::<usize>()];
    let count = rustix::io::read(context.socket, &mut word).step("wait for its turn")?;
    match usize::from_ne_bytes(word) {
        _ if count < word.len() => Err(ChildNote::failed("the launcher has gone")),
        ANY_CPU => Ok(()),
        cpu if cpu >= CpuSet::MAX_CPU => Err(ChildNote::failed(format_args!("there is no CPU {cpu}"))),
        cpu => {
            let mut only = CpuSet::new();
            only.set(cpu);
            let pid = Pid::as_raw(program).cast_unsigned() as usize;
            let words = [pid, size_of::<CpuSet>(), (&raw const only).expose_provenance(), 0, 0];
            // SAFETY: the kernel only reads the set, which has that size and outlives the call.
            let moved = unsafe { clone::syscall_with_key(libc::SYS_sched_setaffinity, words, context.key()) };
            moved.map(drop).step(format_args!("move to CPU {cpu}"))
        }
    }
}

fn make_calls(calls: &[SystemCall], key: usize) -> ChildResult<()> {
    for SystemCall { step, number, arguments } in calls {
        #[expect(clippy::cast_possible_truncation, reason = "the judge runs only on 64-bit hosts")]
        let words = arguments.map(|argument| argument.cast_unsigned() as usize);
        // SAFETY: `calls` has built these for this process, and their pointers are into data that outlives the child.
        unsafe { clone::syscall_with_key(*number, words, key) }.step(step)?;
    }
    Ok(())
}

pub fn write_at(folder: BorrowedFd<'_>, name: &CStr, value: &str) -> rustix::io::Result<usize> {
    rustix::io::write(openat(folder, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, value.as_bytes())
}

pub(super) fn text(path: &CStr) -> &str {
    path.to_str().unwrap_or("a path that is not UTF-8")
}
