//! The zygotes that a launcher keeps running, for the commands that can be forked from an interpreter.

use std::os::fd::BorrowedFd;

use super::mounts::copy;
use super::{Command, PROGRAM_FOLDER, program};
use crate::error::{Error, Result};
use crate::sys::launch::{Interpreter, Zygote};

/// Two are needed, because the two sides of a function task may have different memory limits.
const MAX_KEPT: usize = 2;

/// The newest zygote is last. If a command's zygote could not start, its entry has `None` and the command is run with
/// exec.
#[derive(Default)]
pub struct Zygotes(Vec<(Command, Option<Zygote>)>);

impl Zygotes {
    pub fn count(&self) -> u64 {
        self.0.iter().filter(|(_, zygote)| zygote.is_some()).count() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ends all zygotes. A zygote that failed to start will be tried again when it is next needed.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn prepare(
        &mut self,
        command: &Command,
        root: BorrowedFd<'_>,
        start: impl FnOnce(Interpreter<'_>) -> Result<Zygote>,
    ) {
        self.0.retain(|(_, zygote)| zygote.as_ref().is_none_or(Zygote::is_alive));
        if !command.forks || self.0.iter().any(|(own, _)| starts_alike(own, command)) {
            return;
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_KEPT - 1));
        let zygote = interpreter(command, root).and_then(start);
        let zygote =
            zygote.map_err(|error| eprintln!("judged: each execution will start its own interpreter: {error}"));
        self.0.push((Command { files: [].into(), ..command.clone() }, zygote.ok()));
    }

    pub fn of(&self, command: &Command) -> Option<&Zygote> {
        self.0.iter().find(|(own, _)| command.forks && starts_alike(own, command))?.1.as_ref()
    }
}

fn starts_alike(a: &Command, b: &Command) -> bool {
    (&a.arguments, &a.env, &a.layout, &a.program, a.limits.memory)
        == (&b.arguments, &b.env, &b.layout, &b.program, b.limits.memory)
}

fn interpreter<'a>(command: &Command, root: BorrowedFd<'a>) -> Result<Interpreter<'a>> {
    let folder = command.program.as_ref().ok_or_else(|| Error::new("it has no program"))?;
    // A zygote has privileges, so it must load only the standard library and the harness. With `-S` it runs no `.pth`
    // file. Each fork gets the installed packages and PYTHONPATH once it is inside its sandbox.
    let mut arguments: Vec<_> = command.arguments.iter().map(String::as_str).chain(["--fork"]).collect();
    arguments.insert(1, "-S");
    let mut command = command.clone();
    let search_path = command.env.remove("PYTHONPATH");
    command.env.extend(search_path.map(|path| ("JUDGED_PYTHONPATH".to_owned(), path)));
    Ok(Interpreter {
        root,
        program: (copy(folder, false)?, program::c_string(PROGRAM_FOLDER)?),
        arguments: arguments.into_iter().map(program::c_string).collect::<Result<_>>()?,
        env: program::env(&command, "/tmp".as_ref())?,
        stack: program::stack_rlimit(&command.limits),
    })
}
