//! Reads information about processes from `/proc`. A process can exit between any two reads, so a missing file is not
//! an error.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

/// The number after `key` in a file of `key value` lines, such as `status` or `cpu.stat`.
pub fn number(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        (words.next() == Some(key)).then(|| words.next()?.parse().ok())?
    })
}

/// Reads a file as text, and replaces invalid UTF-8. A program chooses its own name and its files' names, which can be
/// any bytes.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    // These files claim to be empty. `fs::read` would ask for their size, and then start with reads of a few bytes.
    let mut text = Vec::with_capacity(8 << 10);
    fs::File::open(path).ok()?.take(u64::MAX).read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// Reads the start of a short, open file whose content the kernel generates for each read.
pub fn read_again(file: &fs::File) -> std::io::Result<String> {
    let mut text = [0; 512];
    let length = std::os::unix::fs::FileExt::read_at(file, &mut text, 0)?;
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}

/// The `/proc` folder of each of a process's threads.
pub fn threads(pid: Pid) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn thread_id(thread: &Path) -> Option<Pid> {
    thread.file_name()?.to_str()?.parse().ok().map(Pid::from_raw)
}

/// The letter that says what a thread is doing: `R` if it has a CPU or waits for one.
pub fn state(thread: &Path) -> Option<char> {
    read(thread.join("stat"))?.rsplit_once(") ")?.1.chars().next()
}

/// Some fields of a process's `stat`. The children's figures include only the children that it has waited for.
pub struct ProcessStat {
    pub parent: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub childrens_minor_faults: u64,
    /// CPU time, in clock ticks.
    pub ticks: u64,
    pub childrens_ticks: u64,
}

pub fn stat(pid: Pid) -> Option<ProcessStat> {
    let text = read(format!("/proc/{pid}/stat"))?;
    let fields = Vec::from_iter(text.rsplit_once(')')?.1.split_ascii_whitespace());
    // The numbers are those of proc_pid_stat(5), where the process's name is field 2.
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(ProcessStat {
        parent: field(4)?,
        minor_faults: field(10)?,
        major_faults: field(12)?,
        childrens_minor_faults: field(11)?,
        ticks: field(14)? + field(15)?,
        childrens_ticks: field(16)? + field(17)?,
    })
}

pub fn pids(text: &str) -> impl Iterator<Item = Pid> {
    text.split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw)
}

pub fn children(parent: Pid) -> Vec<Pid> {
    if fs::exists("/proc/thread-self/children").unwrap_or(false) {
        return threads(parent)
            .filter_map(|thread| read(thread.join("children")))
            .flat_map(|text| pids(&text).collect::<Vec<_>>())
            .collect();
    }
    // A kernel without CONFIG_PROC_CHILDREN: ask every process for its parent.
    let everyone = fs::read_dir("/proc").into_iter().flatten().flatten();
    everyone
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .filter(|&pid| stat(pid).is_some_and(|stat| stat.parent == u64::from(parent.as_raw().cast_unsigned())))
        .collect()
}

/// Lists all descendants of `root`, with parents before their children.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = children(root);
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        // A child that is reparented during the walk is listed by both parents.
        let new: Vec<_> = children(parent).into_iter().filter(|child| !found.contains(child)).collect();
        found.extend(new);
        next += 1;
    }
    found
}
