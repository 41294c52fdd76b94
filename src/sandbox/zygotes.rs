//! The zygotes that a launcher keeps running, for the commands that can be forked from an interpreter.

use std::os::fd::BorrowedFd;

use super::mounts::{copy, of_texts};
use super::{COMMON_MODULES, Command, Fork, PROGRAM_FOLDER, program, seccomp};
use crate::error::{Context, Error, Result};
use crate::model::SCRIPT_ZYGOTE;
use crate::sys::launch::{Interpreter, Zygote};

/// Each memory limit needs its own zygote, and the two sides of a function task or of a checked case may differ.
const MAX_KEPT: usize = 4;
/// The interpreter, its two options and the script. Each fork gets the arguments after these.
const SCRIPT_ARGUMENTS: usize = 4;

/// The most recently used zygote is last. If the harness's zygote could not start, its entry has `None` and the harness is
/// run with exec.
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

    /// Ends the zygote that has entered the current sandbox, if there is one.
    pub fn end_the_one_inside(&mut self) {
        self.0.retain(|(_, zygote)| !zygote.as_ref().is_some_and(Zygote::has_entered_sandbox));
    }

    /// Fails if the zygote of an ordinary program cannot start, because the environment's digest says that such a program
    /// is forked.
    pub fn prepare(
        &mut self,
        command: &Command,
        root: BorrowedFd<'_>,
        start: impl FnOnce(Interpreter<'_>) -> Result<Zygote>,
    ) -> Result<()> {
        self.0.retain(|(_, zygote)| zygote.as_ref().is_none_or(Zygote::is_alive));
        if let Some(index) = self.0.iter().position(|(own, _)| starts_alike(own, command)) {
            self.0[index..].rotate_left(1);
            return Ok(());
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_KEPT - 1));
        let zygote = match interpreter(command, root).and_then(start) {
            Ok(zygote) => Some(zygote),
            Err(error) if command.fork == Some(Fork::Harness) => {
                eprintln!("judged: each execution will start its own interpreter: {error}");
                None
            }
            Err(error) => {
                return Err(error).step("start the zygote (to run without one, set the language's `forks = false`)");
            }
        };
        self.0.push((Command { files: [].into(), script: None, ..command.clone() }, zygote));
        Ok(())
    }

    pub fn of(&self, command: &Command) -> Option<&Zygote> {
        self.0.iter().find(|(own, _)| starts_alike(own, command))?.1.as_ref()
    }
}

fn starts_alike(a: &Command, b: &Command) -> bool {
    (a.fork, own_arguments(a), &a.env, &a.layout, a.limits.memory)
        == (b.fork, own_arguments(b), &b.env, &b.layout, b.limits.memory)
        && (a.fork != Some(Fork::Harness) || a.program == b.program)
}

/// Returns the arguments that the command's zygote is started for.
fn own_arguments(command: &Command) -> &[String] {
    let count = if command.fork == Some(Fork::Harness) { usize::MAX } else { SCRIPT_ARGUMENTS };
    &command.arguments[..count.min(command.arguments.len())]
}

/// A zygote has privileges, so it must load only the standard library and the judge's own files. With `-S` it runs no
/// `.pth` file. Each fork gets the installed packages and PYTHONPATH once it is inside its sandbox.
fn interpreter<'a>(command: &Command, root: BorrowedFd<'a>) -> Result<Interpreter<'a>> {
    let (own, mut command) = (own_arguments(command), command.clone());
    let search_path = command.env.remove("PYTHONPATH");
    command.env.extend(search_path.map(|path| ("JUDGED_PYTHONPATH".to_owned(), path)));
    let (arguments, folder) = match (command.fork, own, &command.program) {
        (
            Some(fork @ (Fork::Script | Fork::ScriptWithCommonModules | Fork::ScriptWithNumpy)),
            [python, _, _, script],
            _,
        ) => {
            // `-W` makes the interpreter import `warnings` as it starts, and it finds the judge's file of that name.
            command.env.insert("PYTHONPATH".to_owned(), PROGRAM_FOLDER.to_owned());
            let modules = if fork == Fork::ScriptWithCommonModules { COMMON_MODULES } else { "" };
            (vec![python, "-S", "-s", "-Wd", script, modules, "--fork"], of_texts(SCRIPT_ZYGOTE)?)
        }
        (Some(Fork::Harness), [python, rest @ ..], Some(harness)) => {
            let rest = rest.iter().map(String::as_str);
            ([python, "-S"].into_iter().chain(rest).chain(["--fork"]).collect(), copy(harness, false)?)
        }
        _ => return Err(Error::new("the command cannot be forked")),
    };
    Ok(Interpreter {
        root,
        program: (folder, program::c_string(PROGRAM_FOLDER)?),
        arguments: arguments.into_iter().map(program::c_string).collect::<Result<_>>()?,
        env: program::env(&command, "/tmp".as_ref())?,
        stack: program::stack_rlimit(&command.limits),
        filter: seccomp::for_forks()?,
        own_arguments: own.len(),
        enters_sandbox: command.fork == Some(Fork::ScriptWithNumpy),
    })
}
