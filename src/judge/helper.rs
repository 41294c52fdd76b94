//! A problem's own programs: how each is built and called, and what it said (docs/judging.md).

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::program::{Built, Executable};
use super::recipe::{Recipe, arrange};
use super::{Errand, Judge, Toolbox};
use crate::exec::Job;
use crate::model::{Cause, Convention, Execution, Helper, Judging};
use crate::rules::ruling::{self, Ruling};
use crate::sandbox::Given;
use crate::sys::{Error, Result};

/// Enough that a long message does not push testlib's first words out.
const STDERR: usize = 64 << 10;
/// How much of a message goes into a report.
const MESSAGE: u64 = 4 << 10;
const FEEDBACK: &str = "feedback/";
const NEXT_PASS: &str = "feedback/nextpass.in";
const OUTPUT: &str = "output";

pub struct Helpers {
    pub checkers: Vec<Ready>,
    pub interactor: Option<Ready>,
    pub grader: Option<Ready>,
}

/// A helper that has been compiled.
pub struct Ready {
    pub role: &'static str,
    pub helper: Helper,
    executable: Executable,
    uncaught: Vec<String>,
}

/// What a checker or interactor is to look at. The paths are the host's.
pub struct Brief<'a> {
    pub input: &'a Path,
    pub answer: &'a Path,
    /// `None` for an interactor.
    pub output: Option<&'a Path>,
    pub arguments: &'a [String],
    /// The working directory of the pass before.
    pub earlier: Option<&'a Path>,
}

/// What a checker or interactor has left.
pub struct Heard {
    /// The error says how it failed.
    pub ruling: std::result::Result<Ruling, String>,
    pub message: Option<String>,
    pub judge_message: Option<String>,
    /// The input of the pass that it asks for.
    pub next_input: Option<PathBuf>,
    /// What a testlib interactor wrote for the checker.
    pub output: PathBuf,
}

impl Judge {
    pub(super) async fn build_helpers(&self, judging: &Judging, toolbox: &Toolbox, errand: &Errand) -> Result<Helpers> {
        let mut ready = Vec::new();
        for (role, helper) in judging.helpers() {
            ready.push(self.build_helper(role, helper, toolbox, errand).await?);
        }
        let grader = ready.pop_if(|last| last.role == "grader");
        Ok(Helpers { interactor: ready.pop_if(|last| last.role == "interactor"), grader, checkers: ready })
    }

    async fn build_helper(
        &self,
        role: &'static str,
        helper: &Helper,
        toolbox: &Toolbox,
        errand: &Errand,
    ) -> Result<Ready> {
        let (toolchain, environment) = toolbox.helper(role, helper).map_err(|fault| Error(fault.detail))?;
        let sources = arrange(&helper.program(), &toolchain.language, None).map_err(Error)?;
        let recipe = Recipe::new(&sources, &toolchain.language, None, (&self.store.blobs, &self.temporary))?;
        let Built { compile, executable } = self.build(toolchain, &recipe, &environment.limits, errand).await?;
        let Some(executable) = executable else {
            let (how, said) = compile.map(|it| (it.execution.explanation, it.message)).unwrap_or_default();
            return Err(Error(format!("the {role} does not compile: its compiler {how}\n{}", said.trim_end())));
        };
        Ok(Ready { role, helper: helper.clone(), executable, uncaught: toolchain.language.uncaught.clone() })
    }
}

impl Ready {
    /// Its working directory is copied to `into` when it ends.
    pub fn job(&self, brief: &Brief<'_>, into: &Path) -> Job {
        let mut job = Job { collect_into: Some(into.to_owned()), step: self.role, ..self.executable.job(None, STDERR) };
        let paths: &[&str] = match self.helper.convention {
            Convention::Kattis => &["input", "answer", FEEDBACK],
            Convention::Testlib => &["input", OUTPUT, "answer"],
            Convention::Hustoj | Convention::HustojPercent => &["input", "answer", OUTPUT],
            Convention::Qingdao => &["input", OUTPUT],
        };
        let command = &mut job.command;
        command.paths = command.arguments.len()..command.arguments.len() + paths.len();
        command.arguments.extend(paths.iter().map(|&path| path.to_owned()));
        command.arguments.extend(self.helper.arguments.iter().chain(brief.arguments).cloned());

        let shown = [("input", Some(brief.input)), ("answer", Some(brief.answer)), (OUTPUT, brief.output)];
        let shown = shown.into_iter().filter(|(name, _)| paths.contains(name));
        command.files.extend(shown.filter_map(|(name, path)| Some((name.into(), Given::ReadOnly(path?.into())))));
        match self.helper.convention {
            Convention::Kattis => {
                job.stdin = brief.output.map(Path::to_owned);
                command.files.insert(FEEDBACK.trim_end_matches('/').to_owned(), Given::Folder);
                command.files.extend(brief.earlier.into_iter().flat_map(feedback));
            }
            Convention::Qingdao => job.stdin = Some(brief.input.to_owned()),
            _ => {}
        }
        job
    }

    pub fn grader_job(&self, grades: PathBuf, arguments: &[String]) -> Job {
        let mut job = Job { step: self.role, ..self.executable.job(Some(grades), STDERR) };
        job.command.arguments.extend(self.helper.arguments.iter().chain(arguments).cloned());
        job
    }

    /// The error says how it failed.
    pub fn status(execution: &Execution) -> std::result::Result<i32, String> {
        execution
            .exit_code
            .filter(|_| execution.cause == Cause::Exited)
            .ok_or_else(|| format!("failed: {}", execution.explanation))
    }

    /// By its ending alone.
    pub fn ruling(&self, status: i32, stderr: &str) -> std::result::Result<Ruling, String> {
        ruling::of_exit(&self.helper, status, stderr, &self.uncaught)
    }

    /// `folder` is the copy of its working directory, which holds only regular files.
    pub fn hear(&self, execution: &Execution, (stdout, stderr): (&str, &str), folder: &Path) -> Heard {
        let file = |name: &str| File::open(folder.join(FEEDBACK).join(name)).and_then(start_of).ok();
        let text = |text: &str| start_of(text.trim().as_bytes()).ok().filter(|text| !text.is_empty());
        let mut heard = Heard {
            ruling: Self::status(execution).and_then(|status| self.ruling(status, stderr)),
            message: text(&format!("{stdout}{stderr}")),
            judge_message: None,
            next_input: None,
            output: folder.join(OUTPUT),
        };
        if self.helper.convention == Convention::Kattis {
            let (score, share) = (file("score.txt"), file("score_multiplier.txt"));
            let mark = ruling::of_feedback(self.helper.scores, score.as_deref(), share.as_deref());
            let ruling = heard.ruling.and_then(|ruling| Ok(Ruling { mark: mark?, ..ruling }));
            let for_judges = [file("judgemessage.txt"), file("judgeerror.txt"), heard.message];
            let judge_message = text(&for_judges.into_iter().flatten().collect::<Vec<_>>().join("\n"));
            let message = file("teammessage.txt").and_then(|message| text(&message));
            let next_input = Some(folder.join(NEXT_PASS)).filter(|path| path.is_file());
            heard = Heard { ruling, message, judge_message, next_input, ..heard };
        } else if heard.ruling.is_err() {
            heard.judge_message = heard.message.take();
        }
        heard
    }
}

pub fn start_of(text: impl Read) -> io::Result<String> {
    let mut start = Vec::new();
    text.take(MESSAGE).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

/// What a pass hands on to the next.
fn feedback(folder: &Path) -> impl Iterator<Item = (String, Given)> {
    let entries = WalkDir::new(folder.join(FEEDBACK)).min_depth(1).into_iter().flatten();
    entries.filter_map(move |entry| {
        let name = entry.path().strip_prefix(folder).ok()?.to_str().filter(|name| *name != NEXT_PASS)?.to_owned();
        Some((
            name,
            if fs::metadata(entry.path()).ok()?.is_dir() { Given::Folder } else { Given::Copy(entry.into_path()) },
        ))
    })
}
