//! A case of a function task: the harness on both sides, and what is made of its word (docs/functions.md).

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

use serde_json::json;
use tokio::task::block_in_place;
use uuid::Uuid;

use super::case::Trial;
use super::execute::Executed;
use super::program::ProgramFolder;
use super::recipe::Recipe;
use super::toolchain::{Arguments, Toolchain};
use super::{Errand, Judge};
use crate::exec::{Eof, Job, Purpose};
use crate::model::{Case, CaseReport, Function, Limits, Verdict};
use crate::rules::function::{self, Word};
use crate::sandbox::{Command, Given};
use crate::sys::{Context, Result};

macro_rules! files {
    ($($path:literal),+) => { [$(($path, include_str!(concat!("harness/", $path)))),+] };
}

/// The first is its entry.
const HARNESS: [(&str, &str); 11] = files![
    "main.py",
    "judged_harness/__init__.py",
    "judged_harness/candidate.py",
    "judged_harness/forker.py",
    "judged_harness/guards.py",
    "judged_harness/line.py",
    "judged_harness/suites.py",
    "judged_harness/tests.py",
    "judged_harness/together.py",
    "judged_harness/trial.py",
    "judged_harness/values.py"
];
const SETTINGS: &str = ".judged.json";
/// The longest message, with each character escaped, fits in it.
const SAID: usize = 32 << 10;
/// The message of a case whose candidate may be CE.
const UNREADABLE: &str = "it does not compile";

/// A candidate that the harness loads. It is not compiled beforehand.
pub struct Harnessed {
    harness: ProgramFolder,
    function: Function,
    recipe: Recipe,
    /// Those of the tests' side.
    limits: Limits,
}

impl Judge {
    pub(super) async fn harness(
        &self,
        function: Function,
        recipe: &Recipe,
        limits: &Limits,
        errand: &Errand,
    ) -> Result<Harnessed> {
        let write = || {
            let folder = self.program_folder()?;
            folder.fill(HARNESS, |text, target| fs::write(target, text)).map(|()| folder.build)
        };
        let build = self.harness.get_or_try_init(async || block_in_place(write)).await?.clone();
        let limits = errand.settings.tests_limits(limits).step("limit the tests")?;
        Ok(Harnessed {
            harness: ProgramFolder { build, isolation: self.modes().1 },
            function,
            recipe: recipe.clone(),
            limits,
        })
    }
}

impl Harnessed {
    fn job(&self, toolchain: &Toolchain, limits: &Limits, settings: &serde_json::Value, tail: usize) -> Result<Job> {
        let recipe = Recipe::of_entry(HARNESS[0].0);
        let command =
            toolchain.harness_command(&Arguments { recipe: &recipe, program: &self.harness.as_seen(), limits })?;
        let files = [(SETTINGS.to_owned(), Given::Text(settings.to_string()))].into();
        let purpose = Purpose::Run { stderr_tail: tail, heap_full: Vec::new(), code_size: toolchain.runtime_size };
        Ok(Job::new(Command { program: Some(self.harness.on_host()), files, ..command }, purpose))
    }

    fn add_candidate(&self, job: &mut Job, given: impl Iterator<Item = (String, Given)>) {
        let own = self.recipe.files.iter().map(|(name, path)| (name.clone(), Given::Copy(path.clone())));
        for (name, file) in given.chain(own) {
            job.command.files.entry(name).or_insert(file);
        }
    }
}

impl Trial {
    pub(super) async fn tested(
        &self,
        candidate: &Harnessed,
        case: &Case,
        limits: &Limits,
        stderr_tail: usize,
    ) -> Result<CaseReport> {
        let (runner, token) = (&self.runner, Uuid::new_v4().simple().to_string());
        let (Function { names, style, prompt, helpers, seed, weaker }, entry) =
            (&candidate.function, &candidate.recipe.entry);
        let for_tests = |side| {
            json!({
                "side": side, "names": names, "style": style, "entry": entry,
                "prompt": prompt, "helpers": helpers, "seed": seed, "token": token, "most": limits.output,
            })
        };
        let content = [("input", case.input), ("answer", case.answer)].map(|(name, it)| (name, self.blob(it)));
        let (mut report, word, verdict);
        if *weaker {
            let mut job = candidate.job(&runner.toolchain, limits, &for_tests("together"), stderr_tail)?;
            job.command.files.extend(content.map(|(name, path)| (format!(".judged.{name}"), Given::Copy(path))));
            // Only the ruling goes to stdout.
            job.command.limits.output.0 = limits.output.0.max(SAID as u64);
            candidate.add_candidate(&mut job, self.files_of(case));
            let said;
            (report, said) = runner.execute(&job, |output, _| end_of(output)).await;
            word = function::last_word(&said.unwrap_or_default(), &token);
            verdict = function::together(report.execution.failure(), word.as_ref().map(|(word, _)| *word));
        } else {
            let settings = json!({"side": "candidate", "names": names, "style": style, "entry": entry});
            let mut job = candidate.job(&runner.toolchain, limits, &settings, stderr_tail)?;
            candidate.add_candidate(&mut job, self.files_of(case));
            let mut other = candidate.job(&runner.toolchain, &candidate.limits, &for_tests("tests"), SAID)?;
            other.step = "tests";
            other.command.files.extend(content.map(|(name, path)| (name.to_owned(), Given::ReadOnly(path))));
            let [own, Executed { execution: tests, stderr: said, .. }] =
                runner.judge.converse([job, other], Eof::AtAnyEnd, &runner.errand, |_, _| false).await;
            report = runner.report(own.execution, own.stderr, limits).await;
            word = function::last_word(&said, &token).or(Some((Word::Broken, said)));
            verdict =
                function::apart(report.execution.failure(), tests.failure(), word.as_ref().map(|(word, _)| *word));
            report.message = tests.failure().map(|_| format!("the tests were stopped: {}", tests.explanation));
            report.checker = Some(Box::new(tests));
        }

        let message = match word {
            Some((Word::Unreadable, _)) => Some(UNREADABLE.to_owned()),
            Some((Word::Exposed, _)) if *weaker => Some("it ended before the tests did".to_owned()),
            Some((Word::Absent, _)) | None => Some("the judge's harness did not start".to_owned()),
            Some((_, message)) => Some(message).filter(|message| !message.is_empty()),
        };
        let message = report.message.take().into_iter().chain(message).reduce(|first, then| first + "\n" + &then);
        match verdict {
            _ if report.verdict == Verdict::JudgeError => {}
            Some(verdict) => (report.verdict, report.message) = (verdict, message),
            None => {
                let error = format!("the tests failed\n{}", message.unwrap_or_default().trim_end());
                (report.verdict, report.error) = (Verdict::JudgeError, Some(error));
            }
        }
        Ok(report)
    }
}

/// Whether the language's compile step should have a look.
pub fn may_not_compile(case: &CaseReport) -> bool {
    case.message.as_deref() == Some(UNREADABLE)
}

fn end_of(mut output: &File) -> io::Result<String> {
    let mut end = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(SAID as u64)))?;
    output.read_to_end(&mut end).map(|_| String::from_utf8_lossy(&end).into_owned())
}
