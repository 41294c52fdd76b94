//! Reads a request for scores: each distinct task once, and each distinct program once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::caller::Caller;
use super::error::{Result, ServiceError};
use crate::api::{Code, Fault, MAX_BLOB, MAX_SCORE_ITEMS, Score, ScoreRequest};
use crate::import::reference::Reference;
use crate::import::{
    BenchmarkTask, CodeKind, Record, SampleCode, SampleProgram, TaskForm, items, language_named, parse, task_id,
};
use crate::model::{Digest, Problem, Right, StatedLimits, Verdict};
use crate::store::BlobHold;

const FIELDS: [(&str, CodeKind); 3] =
    [("solution", CodeKind::Solution), ("completion", CodeKind::Completion), ("response", CodeKind::Response)];
pub(super) const ALLOW_WEAKER: &str = "allow_weaker";

pub struct Batch {
    pub(super) options: ScoreRequest,
    /// The disk space that the batch's cases take until it ends.
    pub bytes: u64,
    /// The items that need no run.
    pub(super) settled: Vec<(usize, Score)>,
    pub(super) runs: Vec<SampleRun>,
}

/// One program, and the positions of the items that have it.
pub(super) struct SampleRun {
    pub task: Arc<ScoredTask>,
    pub program: SampleProgram,
    pub items: Vec<usize>,
}

pub(super) struct ScoredTask {
    pub name: String,
    pub form: TaskForm,
    /// This is `None` for a stored problem.
    pub row: Option<Row>,
    /// Whether the task has a prompt that the caller may not see.
    hides_prompt: bool,
}

pub(super) struct Row {
    pub problem: Problem,
    pub reference: Option<Reference>,
    /// The problem as it is after its reference has run.
    pub settled: OnceCell<Result<Problem, Fault>>,
    _hold: BlobHold,
}

struct BatchReader<'a> {
    caller: &'a Caller,
    batch: Batch,
    /// The request's `tasks`.
    rows: Vec<&'a str>,
    /// The tasks, by the digest of their text in the request.
    tasks: HashMap<Digest, Result<Arc<ScoredTask>, Fault>>,
    /// The position in `batch.runs` of each task and program.
    positions: BTreeMap<(Digest, String, Digest), usize>,
}

impl Caller {
    /// The body is not read as strict JSON, because a benchmark's row can hold NaN and a reply can hold bad Unicode.
    pub fn read_scores(&self, body: Vec<u8>) -> Result<Batch> {
        self.check_isolation()?;
        let malformed = ServiceError::MalformedRequest;
        let request = Record::of_bytes(body).map_err(malformed)?;
        let list = |key| items(request.raw(key).unwrap_or("[]")).map_err(|error| malformed(format!("{key}: {error}")));
        let others = request.fields().filter(|(key, _)| !["items", "tasks"].contains(key));
        let others: Vec<_> = others.map(|(key, value)| format!("{}:{value}", serde_json::Value::from(key))).collect();
        let options: ScoreRequest = parse(&format!("{{{}}}", others.join(","))).map_err(malformed)?;
        self.settings.config.resolve_limits(None, options.limits)?;
        let texts = match list("items")? {
            _ if request.raw("items").is_none() => return Err(malformed("it has no items".into())),
            texts if texts.len() > MAX_SCORE_ITEMS => {
                return Err(malformed(format!("it has more than {MAX_SCORE_ITEMS} items")));
            }
            texts => texts,
        };
        let batch = Batch { options, bytes: request.text().len() as u64, settled: Vec::new(), runs: Vec::new() };
        let mut reader = BatchReader {
            caller: self,
            batch,
            rows: list("tasks")?,
            tasks: HashMap::new(),
            positions: BTreeMap::new(),
        };
        for (index, text) in texts.into_iter().enumerate() {
            let score = reader.add(index, text, &request).unwrap_or_else(|fault| Some(Score::of_error(fault)));
            reader.batch.settled.extend(score.map(|score| (index, score)));
        }
        Ok(reader.batch)
    }
}

impl BatchReader<'_> {
    /// Returns the item's score if it needs no run.
    fn add(&mut self, index: usize, text: &str, request: &Record) -> Result<Option<Score>, Fault> {
        let invalid = |error: String| Code::InvalidRequest.fault(format!("item {index}: {error}"));
        let item = Record::parse(text.to_owned()).map_err(invalid)?;
        let is_known = |key: &str| ["task", "language"].contains(&key) || FIELDS.iter().any(|(own, _)| *own == key);
        if let Some((key, _)) = item.fields().find(|(key, _)| !is_known(key)) {
            return Err(invalid(format!("it has the unknown field {key:.60}")));
        }
        let mut given = FIELDS.iter().filter_map(|&(key, kind)| Some((item.raw(key)?, kind)));
        let (Some((value, kind)), None) = (given.next(), given.next()) else {
            return Err(invalid("it needs exactly one of solution, completion and response".into()));
        };
        let code = SampleCode::of(value, kind, request).map_err(invalid)?;
        let language = item.get::<String>("language").map_err(invalid)?;
        let is_offered = |id: &String| self.caller.settings.config.language(id).is_ok();
        let language = language.map(|name| if is_offered(&name) { name } else { language_named(&name).0 });
        let named = item.raw("task").ok_or_else(|| invalid("it has no task".into()))?;
        let row = match named.parse::<usize>() {
            Ok(position) => {
                self.rows.get(position).ok_or_else(|| invalid(format!("tasks has no position {position}")))?
            }
            Err(_) => named,
        };
        if request.is_damaged() && row.contains(char::REPLACEMENT_CHARACTER) {
            return Err(invalid("its task is not UTF-8".into()));
        }
        let key = Digest::of(if named.parse::<usize>().is_ok() { named } else { row }.as_bytes());
        if !self.tasks.contains_key(&key) {
            let task = self.task(row, index).map(Arc::new);
            self.tasks.insert(key, task);
        }
        let task = self.tasks[&key].clone()?;
        if task.hides_prompt && task.form.needs_prompt(&code) {
            return Err(Code::Forbidden.fault("your roles do not show this problem's prompt: give a whole solution"));
        }
        let program = match task.form.program(&code, language.as_deref()) {
            Ok(program) if language.as_ref() == Some(&program.language) => program,
            Ok(program) => self.offered(program),
            Err(why) => return Ok(Some(task.form.score_without_run(Verdict::CompileError, why.to_owned()))),
        };
        let runs = &mut self.batch.runs;
        let position = *self
            .positions
            .entry((key, program.language.clone(), Digest::of(program.code.as_bytes())))
            .or_insert(runs.len());
        if position == runs.len() {
            runs.push(SampleRun { task, program, items: Vec::new() });
        }
        runs[position].items.push(index);
        Ok(None)
    }

    fn offered(&self, program: SampleProgram) -> SampleProgram {
        program
            .without_packages()
            .filter(|_| self.caller.settings.config.language(&program.language).is_err())
            .unwrap_or(program)
    }

    fn task(&mut self, text: &str, index: usize) -> Result<ScoredTask, Fault> {
        let (caller, options) = (self.caller, &self.batch.options);
        if let Ok(name) = parse::<String>(text) {
            let mut form = TaskForm::of_stored(Some(&caller.runnable(&name, false)?.problem));
            let hides_prompt = !caller.may(Right::Inspect) && form.hide_prompt();
            return Ok(ScoredTask { name, form, row: None, hides_prompt });
        }
        let invalid = |error: String| Code::InvalidProblem.fault(format!("the task of item {index}: {error}"));
        let record = Record::parse(text.to_owned()).map_err(invalid)?;
        let task = BenchmarkTask::read(&record).map_err(invalid)?;
        let bytes = self.batch.bytes + task.texts.values().map(|text| text.len() as u64).sum::<u64>();
        if bytes > MAX_BLOB.0 {
            return Err(Code::TooLarge.fault(format!("the batch's tests are larger than {MAX_BLOB} together")));
        }
        let allow_weaker = options.allow_weaker;
        let reference =
            task.reference().map(|it| Reference { program: self.offered(it), allow_weaker, option: ALLOW_WEAKER });
        let BenchmarkTask { mut problem, texts, form, .. } = task;
        let intake = if options.record { caller.intake() } else { caller.intake_for_run(true) };
        let hold = intake.texts(texts.into_values())?;
        if !caller.may(Right::Inspect) {
            // A row's limits are its format's and not the caller's wish, so they are lowered instead of being refused.
            let (own, ceiling) = (problem.limits, caller.settings.config.submitter_limits);
            let cpu = own.cpu.into_iter().chain(own.cpu.and(ceiling.cpu)).min_by_key(|time| time.0);
            problem.limits =
                StatedLimits { cpu, memory: own.memory.into_iter().chain(own.memory.and(ceiling.memory)).min(), ..own };
        }
        self.batch.bytes = bytes;
        let name = task_id(&record).ok().flatten().unwrap_or(format!("of item {index}"));
        Ok(ScoredTask {
            name,
            form,
            row: Some(Row { problem, reference, settled: OnceCell::new(), _hold: hold }),
            hides_prompt: false,
        })
    }
}
