//! The host that tests share: its processes, and its CPUs.

use std::cell::RefCell;
use std::fs;
use std::process::{Child, Command};
use std::sync::{PoisonError, RwLock};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::entries;

#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub state: char,
    pub command: String,
}

pub fn process(pid: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let command = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).ok()?).replace('\0', " ");
    Some(Process { pid, state: fields.next()?.chars().next()?, parent: fields.next()?.parse().ok()?, command })
}

pub fn processes() -> Vec<Process> {
    entries("/proc").iter().filter_map(|path| process(path.file_name()?.to_str()?.parse().ok()?)).collect()
}

pub fn is_alive(pid: u32) -> bool {
    process(pid).is_some_and(|process| process.state != 'Z')
}

pub fn descendants(root: u32) -> Vec<Process> {
    let (all, mut found, mut parents) = (processes(), Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child.clone());
        }
    }
    found
}

/// The program of this name, once it is running below `root`.
pub fn await_program(root: u32, name: &str) -> Process {
    await_command(root, &format!("/{name}.bin "))
}

/// Waits for a process below `root` whose command line has this ending.
pub fn await_command(root: u32, end: &str) -> Process {
    super::eventually(end, || descendants(root).into_iter().find(|process| process.command.ends_with(end)))
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

pub fn signal_if_alive(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).ok();
}

pub fn first_cpu() -> usize {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..).find(|&cpu| allowed.is_set(cpu)).unwrap()
}

pub fn last_cpu() -> usize {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&cpu| allowed.is_set(cpu)).unwrap()
}

/// Other work on one CPU, until it is dropped.
pub struct Load(Vec<Child>);

impl Load {
    /// Each is in a session of its own, since the scheduler may share a CPU out by session.
    pub fn on(cpu: usize, spinners: usize) -> Self {
        let spin = ["taskset", "-c", &cpu.to_string(), "sh", "-c", "ulimit -t 60; while :; do :; done"];
        Self((0..spinners).map(|_| Command::new("setsid").args(spin).spawn().unwrap()).collect())
    }

    /// Needs root.
    pub fn in_real_time(cpu: usize, program: &str) -> Self {
        let command = ["-c", &cpu.to_string(), "chrt", "--fifo", "1", program];
        Self(vec![Command::new("taskset").args(command).spawn().unwrap()])
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        for spinner in &mut self.0 {
            spinner.kill().and_then(|()| spinner.wait()).ok();
        }
    }
}

static CPUS: RwLock<()> = RwLock::new(());

thread_local! {
    /// This test's guard on `CPUS`, which ends with its thread.
    static HOLD: RefCell<Option<Box<dyn std::any::Any>>> = const { RefCell::new(None) };
}

pub fn share_cpus() {
    HOLD.with_borrow_mut(|hold| {
        hold.get_or_insert_with(|| Box::new(CPUS.read().unwrap_or_else(PoisonError::into_inner)));
    });
}

/// Waits until no other test has a daemon, for a test that loads the host or needs it quiet.
pub fn have_cpus_alone() {
    HOLD.take();
    HOLD.set(Some(Box::new(CPUS.write().unwrap_or_else(PoisonError::into_inner))));
}
