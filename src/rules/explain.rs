//! Explains a cause in plain words, with the evidence that shows it.

use nix::sys::signal::Signal;

use crate::model::{Cause, Evidence, KillReason, Limits};

pub fn explain(cause: Cause, evidence: &Evidence, limits: &Limits) -> String {
    let Limits { cpu, wall, memory, output, pids, .. } = limits;
    let killed_for = |reason| evidence.killed_for == Some(reason);
    match cause {
        Cause::SetupFailed => {
            format!("the judge failed: {}", evidence.setup_error.as_deref().unwrap_or("no ending was recorded"))
        }
        Cause::HostOom => match evidence.oom_kill {
            Some(kills) => format!(
                "killed because the host or a parent cgroup ran out of memory, not at its own {memory} limit (oom_kill={kills}, oom=0)"
            ),
            None => format!(
                "{} while the host's OOM killer was at work, so the program may not be at fault",
                ending(evidence)
            ),
        },
        Cause::MemoryLimit => match (evidence.watchdog_memory, evidence.oom_kill) {
            (None, Some(kills)) => format!("killed at the {memory} memory limit (oom_kill={kills})"),
            _ if killed_for(KillReason::Memory) => {
                format!("killed at the {memory} memory limit (the watchdog measured {})", evidence.memory)
            }
            _ => format!("went over the {memory} memory limit (the watchdog measured {})", evidence.memory),
        },
        Cause::Starved if killed_for(KillReason::Cpu) => format!(
            "{}, and it waited {} for a CPU: the host is too busy to judge a {cpu} CPU limit",
            killed_for_ticks(evidence),
            evidence.cpu_wait.unwrap_or_default()
        ),
        Cause::Starved => format!(
            "killed after {}, but spent {} of that waiting for a CPU or for the judge: the host is too busy to judge a {wall} wall limit",
            evidence.wall,
            evidence.cpu_wait.unwrap_or_default()
        ),
        Cause::Unmeasured if let Some(more) = evidence.memory_uncounted => format!(
            "used {} of memory, and up to {more} more against the {memory} limit: the watchdog cannot see into its shared mappings, or into descriptors in transit",
            evidence.memory
        ),
        Cause::Unmeasured => format!(
            "used {} of CPU, and up to {} more against the {cpu} limit: it ignored SIGCHLD, and this host allows neither a cgroup nor ptrace to count its children's time",
            evidence.cpu,
            evidence.cpu_uncounted.unwrap_or_default()
        ),
        Cause::CpuLimit if killed_for(KillReason::Cpu) && evidence.cpu_ticks.is_some() => {
            format!("{}, at least twice the {cpu} CPU limit", killed_for_ticks(evidence))
        }
        Cause::CpuLimit if killed_for(KillReason::Cpu) => {
            format!("killed at the {cpu} CPU limit (used {})", evidence.cpu)
        }
        Cause::CpuLimit if met_the_backstop(evidence, limits) => format!(
            "killed by the kernel at the hard RLIMIT_CPU of {} s, the backstop for the {cpu} CPU limit (used {})",
            limits.cpu_backstop_secs(),
            evidence.cpu
        ),
        Cause::CpuLimit => format!("used {} of CPU, over the {cpu} limit, and {}", evidence.cpu, ending(evidence)),
        Cause::WallLimit => format!("killed at the {wall} wall deadline, having used {} of CPU", evidence.cpu),
        Cause::OutputLimit if killed_for(KillReason::Output) => {
            format!("killed at the {output} output limit (wrote {} bytes)", evidence.stdout.0)
        }
        Cause::OutputLimit => format!("went over the {output} output limit (wrote {} bytes)", evidence.stdout.0),
        Cause::Cancelled => "stopped because the run was cancelled".to_owned(),
        Cause::DialogueOver => "stopped because the other side had ended the dialogue".to_owned(),
        Cause::HeapLimit if let Some(refused) = evidence.refused => format!(
            "{} after asking for {refused} at once, which is more than the host has (its limit is {memory})",
            ending(evidence)
        ),
        Cause::HeapLimit => format!(
            "its runtime says that it ran out of memory under the {memory} memory limit ({:?})",
            evidence.heap_full.as_deref().unwrap_or_default()
        ),
        Cause::PidsLimit => match evidence.pids_max {
            Some(refused) => format!(
                "{} after being refused a thread or process at the limit of {pids} (pids.events max={refused})",
                ending(evidence)
            ),
            None => format!("killed at the limit of {pids} threads and processes"),
        },
        Cause::Signaled | Cause::Exited => ending(evidence),
    }
}

fn killed_for_ticks(evidence: &Evidence) -> String {
    let ticks = evidence.cpu_ticks.unwrap_or_default();
    format!("killed having used {} of CPU, since the kernel's ticks had charged it {ticks}", evidence.cpu)
}

/// The kernel checks RLIMIT_CPU against ticks, which can be twice the exact count.
fn met_the_backstop(evidence: &Evidence, limits: &Limits) -> bool {
    evidence.signal == Some(Signal::SIGKILL as i32) && evidence.cpu.micros() >= limits.cpu_backstop_secs() * 500_000
}

fn ending(evidence: &Evidence) -> String {
    let Some(number) = evidence.signal else {
        return format!("exited with status {}", evidence.exit_code.unwrap_or_default());
    };
    let Ok(signal) = Signal::try_from(number) else {
        return format!("died of signal {number}");
    };
    let meaning = match signal {
        Signal::SIGKILL => " that the judge did not send",
        Signal::SIGSEGV | Signal::SIGBUS => " (a bad memory access)",
        Signal::SIGFPE => " (an arithmetic fault, such as division by zero)",
        Signal::SIGABRT => " (it aborted)",
        Signal::SIGILL => " (an illegal instruction)",
        Signal::SIGXFSZ => " (a file grew past the output limit)",
        Signal::SIGSYS => " (a system call of a foreign ABI)",
        _ => "",
    };
    format!("died of {signal}{meaning}")
}
