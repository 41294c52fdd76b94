//! The file of results, and what an earlier job has left in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Eval;
use super::desk::{Desk, json};
use super::samples::Sample;
use crate::api::{Code, Fault};
use crate::import::{Record, Records};
use crate::model::{Binding, CaseReport, Cause, Report, ShownCase, Verdict};

/// The fields of `Judged`. They replace a sample's own.
pub const ADDED: [&str; 6] = ["passed", "verdict", "cause", "binding", "weaker", "judged"];
const MOST_DETAIL: usize = 1_000;

/// What is added to a sample.
#[derive(Clone, Serialize, Deserialize)]
pub struct Judged {
    /// `None` with JE.
    pub passed: Option<bool>,
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub binding: Option<Binding>,
    pub weaker: bool,
    pub judged: More,
}

/// Under one key, since a sample may well have a `run` of its own.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct More {
    run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    case: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

pub struct Results {
    path: PathBuf,
    file: BufWriter<File>,
    /// Holds the lines of earlier jobs until this one has finished. `None` for a pipe or a device.
    earlier: Option<PathBuf>,
}

impl Judged {
    pub fn of(report: &Report) -> Self {
        let deciding = report.cases.iter().find(|case| case.verdict() == report.verdict);
        let failed = deciding.filter(|_| report.verdict != Verdict::Accepted);
        let cause = match deciding {
            Some(ShownCase::Withheld { cause, .. }) => Some(*cause),
            // A function task's tests may be the side that met the limit.
            Some(ShownCase::Whole(case))
                if case.execution.cause == Cause::Exited && case.verdict != Verdict::WrongAnswer =>
            {
                Some(case.checker.as_ref().map_or(Cause::Exited, |it| it.cause))
                    .filter(|it| *it != Cause::DialogueOver)
                    .or(Some(Cause::Exited))
            }
            _ => report.deciding_execution().map(|execution| execution.cause),
        };
        let compiler = report.compile.as_ref().filter(|_| report.verdict == Verdict::CompileError);
        let detail = (report.error.clone().or(compiler.map(|it| it.message.clone())))
            .or(failed.and_then(ShownCase::whole).map(detail))
            .map(|detail| format!("{:.MOST_DETAIL$}", detail.trim_end()));
        Self {
            passed: (report.verdict != Verdict::JudgeError).then(|| report.passed_in_full()),
            verdict: report.verdict,
            cause,
            binding: Some(report.binding),
            weaker: report.weaker,
            judged: More {
                run: Some(report.run.clone()),
                case: failed.map(|case| case.name().to_owned()),
                score: report.score,
                detail,
            },
        }
    }

    /// Of a sample that got no run.
    pub fn failure(detail: String) -> Self {
        let judged = More { detail: Some(detail), ..More::default() };
        Self { passed: None, verdict: Verdict::JudgeError, cause: None, binding: None, weaker: false, judged }
    }

    fn in_line(record: &Record) -> Option<Self> {
        let added = record.fields().filter(|(key, _)| ADDED.contains(key));
        let fields: Vec<_> = added.map(|(key, value)| format!(r#""{key}":{value}"#)).collect();
        serde_json::from_str(&format!("{{{}}}", fields.join(","))).ok()
    }
}

fn detail(case: &CaseReport) -> String {
    let side = |text: &Option<String>| text.as_ref().map_or("the end".to_owned(), |text| format!("{text:?}"));
    match (&case.difference, &case.message) {
        (Some(it), _) => format!("line {}: expected {}, found {}", it.line, side(&it.expected), side(&it.found)),
        (None, Some(message)) if case.execution.cause == Cause::Exited => message.clone(),
        _ => case.execution.explanation.clone(),
    }
}

impl Results {
    /// Puts the results of earlier jobs on the desk.
    pub fn open(eval: &Eval, desk: &Desk) -> Result<Self, Fault> {
        let path = &eval.out;
        let refuse = |why: &str| Err(Code::BadInput.fault(format!("{} {why}: choose another --out", path.display())));
        let identity =
            |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|it| (it.dev(), it.ino()));
        if identity(path).is_some_and(|own| [&eval.tasks, &eval.samples].map(|it| identity(it)).contains(&Some(own))) {
            return refuse("is an input of this job");
        }
        if path == "-" || path.extension().is_some_and(|extension| extension == "gz") {
            return refuse("cannot be written, since results go to a file of plain JSONL");
        }
        let failed = |error| unwritable(path, error);
        let mut file = File::options().append(true).create(true).open(path).map_err(failed)?;
        if identity(path).is_none() {
            return Ok(Self { path: path.clone(), file: BufWriter::new(file), earlier: None });
        }
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return refuse("is being written by another job");
        }
        let earlier = path.with_added_extension("earlier");
        if earlier.exists() && !recall(&earlier, desk)? {
            return refuse(&format!("has {} beside it, which holds something other than results", earlier.display()));
        }
        if !recall(path, desk)? {
            return refuse("holds something other than results, and is left as it is");
        }
        let mut set_aside = || {
            if file.metadata()?.len() > 0 {
                let mut aside = File::options().append(true).create(true).open(&earlier)?;
                io::copy(&mut File::open(path)?, &mut aside).and(aside.write_all(b"\n")).and(aside.sync_all())?;
            }
            file.set_len(0).and(file.rewind())
        };
        set_aside().map_err(failed)?;
        Ok(Self { path: path.clone(), file: BufWriter::new(file), earlier: Some(earlier) })
    }

    pub fn write(&mut self, sample: &Sample, result: &Judged) -> Result<(), Fault> {
        writeln!(self.file, "{{{}{}", sample.fields, &json(result)[1..]).map_err(|error| unwritable(&self.path, error))
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        self.file.flush().map_err(|error| unwritable(&self.path, error))
    }

    pub fn finish(self) -> Result<(), Fault> {
        let Some(earlier) = self.earlier.as_ref().filter(|earlier| earlier.exists()) else { return Ok(()) };
        self.file
            .get_ref()
            .sync_all()
            .and_then(|()| fs::remove_file(earlier))
            .map_err(|error| unwritable(earlier, error))
    }
}

/// Gives whether the file may be replaced. A job that was killed leaves a line cut short.
fn recall(path: &Path, desk: &Desk) -> Result<bool, Fault> {
    let (mut results, mut damaged) = (0, 0);
    for (_, record) in Records::open(path).map_err(|error| unwritable(path, error))? {
        match record.as_ref().map(Judged::in_line) {
            Ok(None) => return Ok(false),
            Ok(Some(result)) if result.verdict == Verdict::JudgeError => results += 1,
            Ok(Some(result)) => desk.add_earlier(&result).map(|()| results += 1)?,
            Err(_) => damaged += 1,
        }
    }
    let starts_a_line = || fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"{\""));
    Ok(results > 0 || damaged == 0 || (damaged == 1 && starts_a_line()))
}

fn unwritable(path: &Path, error: io::Error) -> Fault {
    let code = if error.kind() == io::ErrorKind::StorageFull { Code::DiskFull } else { Code::BadInput };
    code.fault(format!("cannot write {}: {error}", path.display()))
}
