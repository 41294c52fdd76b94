//! Runs generators and reference solutions through the daemon, and collects what they write.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Seek;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::bad_input;
use crate::api::{Code, Content, ExecRequest, Fault, Source};
use crate::client::{Client, route};
use crate::import::{Contents, GeneratorCall};
use crate::model::{
    Case, Digest, Files, Judging, MAX_FETCHED, Priority, Program, Report, ShownCase, Size, StatedLimits, Verdict,
    generous_limits,
};

const MAX_OUTPUT: Size = Size::mib(256);
/// How much of a compiler's message or of stderr an error quotes.
const MAX_QUOTED: usize = 1_500;

pub struct ProgramRunner<'a> {
    client: &'a Client,
    /// These override the limits of generators and references.
    limits: StatedLimits,
    /// Everything that the programs need, and everything that they have written.
    pub contents: RefCell<Contents>,
}

#[derive(Clone, PartialEq)]
pub struct Written {
    pub stdout: Digest,
    pub files: Files,
}

/// The inner error says how a program of the problem has failed.
pub type ProgramResult<T> = Result<Result<T, String>, Fault>;

impl<'a> ProgramRunner<'a> {
    pub fn new(client: &'a Client, limits: StatedLimits, contents: Contents) -> Self {
        Self { client, limits, contents: contents.into() }
    }

    /// Without `keeps_stdout`, only the digest of stdout is sure to be known.
    pub async fn generate(&self, call: &GeneratorCall, keeps_stdout: bool) -> ProgramResult<Written> {
        let (args, fetch) = (call.arguments.clone(), call.writes.keys().cloned().collect());
        let request = ExecRequest { args, fetch, ..self.request(&call.program) };
        Ok(self.execute(request, keeps_stdout).await?.map_err(|why| format!("`{}` {why}", call.command())))
    }

    /// Returns the output of the reference on a case, when it is built and run as a candidate would be.
    pub async fn answer(&self, reference: &Program, judging: &Judging, case: &Case) -> ProgramResult<Digest> {
        let mut request = ExecRequest {
            args: case.settings.arguments.clone(),
            files: case.settings.files.iter().map(|(path, file)| (path.clone(), Content::Digest(*file))).collect(),
            fetch: judging.output_file.iter().cloned().collect(),
            builds: judging.builds.clone(),
            ..self.request(reference)
        };
        match &judging.input_file {
            Some(name) => _ = request.files.insert(name.clone(), Content::Digest(case.input)),
            None => request.stdin = Some(Content::Digest(case.input)),
        }
        let answer = self.execute(request, true).await?.and_then(|written| match &judging.output_file {
            Some(name) => written.files.get(name).copied().ok_or_else(|| format!("wrote no file {name}")),
            None => Ok(written.stdout),
        });
        Ok(answer.map_err(|why| format!("the reference {why}")))
    }

    pub fn add(&self, content: impl std::io::Read) -> Result<Digest, Fault> {
        let added = self.contents.borrow_mut().add("a generated file", content);
        added.map_err(|error| bad_input(format!("cannot keep a generated file: {error}")))
    }

    fn request(&self, program: &Program) -> ExecRequest {
        let name = program.entry.as_ref().or(program.files.keys().next()).cloned().unwrap_or_default();
        ExecRequest {
            source: Source::new(name, program.clone()),
            language: program.language.clone(),
            problem: None,
            stdin: None,
            args: Vec::new(),
            files: BTreeMap::new(),
            fetch: Vec::new(),
            builds: BTreeMap::new(),
            limits: self.limits.or(StatedLimits { output: Some(MAX_OUTPUT), ..generous_limits() }),
            priority: Priority::Bulk,
            detach: false,
            share: None,
            record: Some(false),
            labels: Default::default(),
            draft: false,
        }
    }

    /// The report of an unrecorded run has only the start of stdout, as text. If that is not all of it, the program runs
    /// again with a record, from which its output can be downloaded.
    async fn execute(&self, mut request: ExecRequest, keeps_stdout: bool) -> ProgramResult<Written> {
        let given = request.source.contents_mut().chain(&mut request.stdin).chain(request.files.values_mut());
        let given: Vec<_> =
            given.filter_map(|it| if let Content::Digest(digest) = it { Some(*digest) } else { None }).collect();
        let of_builds = request.builds.values().flat_map(|build| build.files.values().copied());
        let needed = self.contents.borrow().only(given.into_iter().chain(of_builds));
        loop {
            let run = async || self.client.report("/v1/executions", &request).await;
            let report = self.client.with_files(needed.pieces(), run).await?;
            let case = report.cases.iter().find_map(ShownCase::whole);
            let (Verdict::Accepted, Some(case), Some(stdout)) = (report.verdict, case, report.stdout_digest()) else {
                return failure(&report).map(Err);
            };
            let start = case.stdout.as_deref().unwrap_or_default().as_bytes();
            if Digest::of(start) == stdout {
                self.add(start)?;
            } else if keeps_stdout && request.record.take().is_some() {
                continue;
            } else if keeps_stdout {
                self.download(&report).await?;
            }
            let mut files = Files::new();
            for (path, file) in report.fetched_files().into_iter().flatten() {
                let Some(text) = &file.base64 else {
                    return Ok(Err(format!(
                        "wrote more than {MAX_FETCHED} to files, which is the most that can be fetched"
                    )));
                };
                files.insert(
                    path.clone(),
                    self.add(&BASE64_STANDARD.decode(text).map_err(|error| self.client.lost(error))?[..])?,
                );
            }
            return Ok(Ok(Written { stdout, files }));
        }
    }

    async fn download(&self, report: &Report) -> Result<Digest, Fault> {
        let unwritable = |error| bad_input(format!("cannot keep a generated file: {error}"));
        let mut file = tempfile::tempfile().map_err(unwritable)?;
        self.client.download(&route("/v1/runs/{}/stdout", &report.run), &file, unwritable).await?;
        file.rewind().map_err(unwritable)?;
        self.add(file)
    }
}

/// Says how a program has failed. A failure of the judge is an error, because it says nothing about the program.
fn failure(report: &Report) -> Result<String, Fault> {
    let case = report.cases.iter().find_map(ShownCase::whole);
    let how = case.map(|case| case.execution.explanation.as_str());
    let (what, quoted) = match report.verdict {
        Verdict::JudgeError => {
            return Err(Code::Internal
                .fault(format!("the judge failed: {}", report.error.as_deref().or(how).unwrap_or_default())));
        }
        Verdict::CompileError => ("does not compile".to_owned(), report.compile.as_ref().map(|it| it.message.as_str())),
        _ => (format!("failed: {}", how.unwrap_or_default()), case.and_then(|case| case.stderr.as_deref())),
    };
    Ok(format!("{what}\n{:.MAX_QUOTED$}", quoted.unwrap_or_default()).trim_end().to_owned())
}
