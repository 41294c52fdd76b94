//! A problem's own programs: how each is built and called, and how its result is read (docs/judging.md).

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::context::RunContext;
use super::environment::helper_language;
use super::settings::RunToolchains;
use crate::build::{Built, Executable, JobRunner, Recipe, arrange};
use crate::error::{Context, Error, Result};
use crate::exec::{Collection, Executed, Job, Stdin};
use crate::model::{Cause, Convention, Execution, Helper, Judging, Size};
use crate::rules::ruling::{self, Ruling};
use crate::rules::score::Grade;
use crate::sandbox::Given;

/// How much of a helper's stderr is kept. It is large, so that a long message does not push out testlib's first words.
const STDERR: usize = 64 << 10;
/// How much of a message goes into a report.
const MESSAGE: u64 = 4 << 10;
const FEEDBACK: &str = "feedback/";
const NEXT_PASS: &str = "feedback/nextpass.in";
const OUTPUT: &str = "output";

pub struct Helpers {
    pub checkers: Vec<BuiltHelper>,
    pub interactor: Option<BuiltHelper>,
    pub grader: Option<BuiltHelper>,
}

/// A helper that has been compiled.
pub struct BuiltHelper {
    pub role: &'static str,
    pub helper: Helper,
    /// How much the helper may leave in the files that the judge reads.
    max_collected: Size,
    executable: Executable,
    uncaught: Vec<String>,
}

/// What a checker or an interactor is given. The paths are paths on the host.
pub struct CheckerInput<'a> {
    pub input: &'a Path,
    pub answer: &'a Path,
    /// The candidate's output. This is `None` for an interactor.
    pub output: Option<&'a Path>,
    pub arguments: &'a [String],
    /// The helper's working directory from the previous pass.
    pub earlier: Option<&'a Path>,
}

/// What a checker or an interactor has produced.
pub struct CheckerOutput {
    /// An error says how the helper itself failed.
    pub ruling: Result<Ruling, String>,
    pub message: Option<String>,
    pub judge_message: Option<String>,
    /// The input for the next pass, if the helper asks for another pass.
    pub next_input: Option<PathBuf>,
    /// What a testlib interactor wrote for the checker.
    pub output: PathBuf,
}

impl Helpers {
    pub async fn build(judging: &Judging, toolchains: &RunToolchains, context: &RunContext) -> Result<Self> {
        let mut built = Vec::new();
        for (role, helper) in judging.helpers() {
            built.push(BuiltHelper::build(role, helper, judging.checkers.len(), toolchains, context).await?);
        }
        // `Judging::helpers` returns the checkers first, then the interactor, and then the grader.
        let grader = built.pop_if(|_| judging.grader.is_some());
        Ok(Self { interactor: built.pop_if(|_| judging.interactor.is_some()), grader, checkers: built })
    }
}

impl BuiltHelper {
    async fn build(
        role: &'static str,
        helper: &Helper,
        checkers: usize,
        toolchains: &RunToolchains,
        context: &RunContext,
    ) -> Result<Self> {
        let (config, builder) = (&context.settings.config, context.builder());
        let toolchain = toolchains.get(helper_language(config, role, helper).map_err(Error::new)?)?;
        let limits = config.helper_limits(helper.limits).map_err(Error::new)?;
        let sources = arrange(&helper.program(), &toolchain.language, None).map_err(Error::new)?;
        let recipe = Recipe::new(&sources, &toolchain.language, None, builder.blobs, builder.temporary)?;
        let Built { compile, executable } = builder.build(toolchain, &recipe, &limits).await?;
        let Some(executable) = executable else {
            let (how, output) = compile.map(|it| (it.execution.explanation, it.message)).unwrap_or_default();
            return Err(Error::new(format!("the {role} does not compile: its compiler {how}\n{}", output.trim_end())));
        };
        // The copies are on disk, so all checkers together get no more room than a single one would.
        let max_collected = Size(2 * limits.output.0 / checkers.max(1) as u64);
        Ok(Self {
            role,
            helper: helper.clone(),
            max_collected,
            executable,
            uncaught: toolchain.language.uncaught.clone(),
        })
    }

    /// Returns the job that runs this helper. What the judge reads from its working directory is copied to `into`
    /// when it ends.
    pub fn job(&self, checker_input: &CheckerInput<'_>, into: &Path) -> Job {
        let mut job = Job { step: self.role, ..self.executable.job(None, STDERR) };
        let only = Some([FEEDBACK.trim_end_matches('/'), OUTPUT].map(String::from).into());
        job.collect = Some(Collection { into: into.to_owned(), only, max_size: self.max_collected });
        let paths: &[&str] = match self.helper.convention {
            Convention::Kattis => &["input", "answer", FEEDBACK],
            Convention::Testlib => &["input", OUTPUT, "answer"],
            Convention::Hustoj | Convention::HustojPercent => &["input", "answer", OUTPUT],
            Convention::Qingdao => &["input", OUTPUT],
            Convention::Cms if checker_input.output.is_none() => &[],
            Convention::Cms => &["input", "answer", OUTPUT],
            Convention::Dmoj if checker_input.output.is_none() => &["input", "answer"],
            Convention::Dmoj => &["input", OUTPUT, "answer"],
            Convention::Syzoj => &[],
        };
        let command = &mut job.command;
        command.paths = command.arguments.len()..command.arguments.len() + paths.len();
        command.arguments.extend(paths.iter().map(|&path| path.to_owned()));
        command.arguments.extend(self.helper.arguments.iter().chain(checker_input.arguments).cloned());

        let shown = [
            ("input", Some(checker_input.input)),
            ("answer", Some(checker_input.answer)),
            (OUTPUT, checker_input.output),
        ];
        let shown = shown.into_iter().filter(|(name, _)| paths.contains(name));
        command.files.extend(shown.filter_map(|(name, path)| Some((name.into(), Given::ReadOnly(path?.into())))));
        match self.helper.convention {
            Convention::Kattis => {
                job.stdin = checker_input.output.map(|it| Stdin::File(it.into()));
                command.files.insert(FEEDBACK.trim_end_matches('/').to_owned(), Given::Folder);
                command.files.extend(checker_input.earlier.into_iter().flat_map(feedback));
            }
            Convention::Qingdao => job.stdin = Some(Stdin::File(checker_input.input.into())),
            Convention::Cms if checker_input.output.is_none() => {
                job.stdin = Some(Stdin::File(checker_input.input.into()));
                command.files.insert("input.txt".to_owned(), Given::ReadOnly(checker_input.input.into()));
            }
            Convention::Syzoj => {
                let given = [Some(checker_input.input), Some(checker_input.answer), checker_input.output];
                let named = ["input", "answer", "user_out"].into_iter().zip(given);
                command
                    .files
                    .extend(named.filter_map(|(name, path)| Some((name.into(), Given::ReadOnly(path?.into())))));
            }
            _ => {}
        }
        job
    }

    /// Runs this helper as a checker.
    pub async fn check(
        &self,
        given: &CheckerInput<'_>,
        folder: &Path,
        context: &RunContext,
    ) -> (Execution, CheckerOutput) {
        let Executed { execution, stderr, inspected, .. } =
            context.runner().execute(&self.job(given, folder), |stdout, _| start_of(stdout)).await;
        let output = self.read_output(&execution, &inspected.unwrap_or_default(), &stderr, folder);
        (execution, output)
    }

    /// Runs this helper as a grader, which combines the grades of a group's members.
    pub async fn grade(&self, arguments: &[String], grades: &[Grade], context: &RunContext) -> Result<Grade> {
        let lines: String = grades.iter().map(|&(verdict, score)| ruling::for_grader(verdict, score)).collect();
        let input = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(&context.resources.temporary.path)
            .and_then(|file| fs::write(&file, lines).map(|()| file))
            .step("write the grader's input")?;
        let mut job = Job { step: self.role, ..self.executable.job(Some(input.path().to_owned()), STDERR) };
        job.command.arguments.extend(self.helper.arguments.iter().chain(arguments).cloned());
        let executed = context.runner().execute(&job, |output, _| start_of(output)).await;
        let graded = Self::status(&executed.execution).and_then(|status| match status {
            0 => ruling::of_grader(&executed.inspected.unwrap_or_default()),
            _ => Err(format!("exited with status {status}")),
        });
        graded.map_err(|fault| Error::new(format!("the grader {fault}\n{}", executed.stderr).trim_end()))
    }

    /// Returns the helper's exit status, or an error that says why it did not exit normally.
    fn status(execution: &Execution) -> Result<i32, String> {
        execution
            .exit_code
            .filter(|_| execution.cause == Cause::Exited)
            .ok_or_else(|| format!("failed: {}", execution.explanation))
    }

    /// Returns the ruling that follows from the helper's exit alone, without reading its files.
    pub fn ruling(&self, status: i32, stdout: &str, stderr: &str) -> Result<Ruling, String> {
        ruling::of_exit(&self.helper, status, [stdout, stderr], &self.uncaught)
    }

    /// Reads the helper's result. `folder` is the copy of its working directory, which holds only regular files.
    pub fn read_output(&self, execution: &Execution, stdout: &str, stderr: &str, folder: &Path) -> CheckerOutput {
        let file = |name: &str| File::open(folder.join(FEEDBACK).join(name)).and_then(start_of).ok();
        let text = |text: &str| start_of(text.trim().as_bytes()).ok().filter(|text| !text.is_empty());
        let prints_its_score = matches!(self.helper.convention, Convention::Cms | Convention::Syzoj);
        let mut checker_output = CheckerOutput {
            ruling: Self::status(execution).and_then(|status| self.ruling(status, stdout, stderr)),
            message: if prints_its_score { text(stderr) } else { text(&format!("{stdout}{stderr}")) },
            judge_message: None,
            next_input: None,
            output: folder.join(OUTPUT),
        };
        if self.helper.convention == Convention::Kattis {
            let (score, share) = (file("score.txt"), file("score_multiplier.txt"));
            let mark = ruling::of_feedback(self.helper.scores, score.as_deref(), share.as_deref());
            let ruling = checker_output.ruling.and_then(|ruling| Ok(Ruling { mark: mark?, ..ruling }));
            let for_judges = [file("judgemessage.txt"), file("judgeerror.txt"), checker_output.message];
            let judge_message = text(&for_judges.into_iter().flatten().collect::<Vec<_>>().join("\n"));
            let message = file("teammessage.txt").and_then(|message| text(&message));
            let next_input = Some(folder.join(NEXT_PASS)).filter(|path| path.is_file());
            checker_output = CheckerOutput { ruling, message, judge_message, next_input, ..checker_output };
        } else if checker_output.ruling.is_err() {
            checker_output.judge_message = checker_output.message.take();
        } else if self.helper.convention == Convention::Cms {
            // CMS shows a contestant only the first line.
            let (first, others) = stderr.split_once('\n').unwrap_or((stderr, ""));
            (checker_output.message, checker_output.judge_message) = (text(first), text(others));
        }
        checker_output
    }
}

pub fn start_of(text: impl Read) -> io::Result<String> {
    let mut start = Vec::new();
    text.take(MESSAGE).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

/// Returns the feedback files that one pass hands on to the next.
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
