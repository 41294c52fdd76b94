//! The interpreters that a launcher keeps started, for the commands that can be forked from one.

use std::os::fd::BorrowedFd;

use super::mounts::copy;
use super::{Command, PROGRAM_FOLDER, program};
use crate::sys::launch::{Forker, Interpreter, Spawner};
use crate::sys::{Error, Result};

/// The two sides of a function task may differ in their memory limits.
const MOST_KEPT: usize = 2;

/// The newest is last. A command whose forker cannot start is executed like any other.
#[derive(Default)]
pub struct Forkers(Vec<(Command, Option<Forker>)>);

impl Forkers {
    pub fn count(&self) -> u64 {
        self.0.iter().filter(|(_, forker)| forker.is_some()).count() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One that could not start is then tried again.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn prepare(&mut self, command: &Command, root: BorrowedFd<'_>, spawner: &mut Spawner, in_cgroup: bool) {
        self.0.retain(|(_, forker)| forker.as_ref().is_none_or(Forker::is_alive));
        if !command.forks || self.0.iter().any(|(own, _)| starts_alike(own, command)) {
            return;
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_KEPT - 1));
        let forker = interpreter(command, root).and_then(|interpreter| spawner.start_forker(&interpreter, in_cgroup));
        let forker =
            forker.map_err(|error| eprintln!("judged: each execution will start its own interpreter: {error}"));
        self.0.push((Command { files: [].into(), ..command.clone() }, forker.ok()));
    }

    pub fn of(&self, command: &Command) -> Option<&Forker> {
        self.0.iter().find(|(own, _)| command.forks && starts_alike(own, command))?.1.as_ref()
    }
}

fn starts_alike(a: &Command, b: &Command) -> bool {
    (&a.arguments, &a.env, &a.layout, &a.program, a.limits.memory)
        == (&b.arguments, &b.env, &b.layout, &b.program, b.limits.memory)
}

fn interpreter<'a>(command: &Command, root: BorrowedFd<'a>) -> Result<Interpreter<'a>> {
    let folder = command.program.as_ref().ok_or_else(|| Error("it has no program".into()))?;
    let arguments = command.arguments.iter().map(String::as_str).chain(["--fork"]);
    Ok(Interpreter {
        root,
        program: (copy(folder, false)?, program::c_string(PROGRAM_FOLDER)?),
        arguments: arguments.map(program::c_string).collect::<Result<_>>()?,
        env: program::env(command, "/tmp".as_ref())?,
        stack: command.limits.memory.0,
    })
}
