//! Verifies every blob, record and reference. It changes nothing.

use serde::de::DeserializeOwned;

use super::collect::NEVER;
use super::summaries::RunOutcome;
use super::tables::record;
use super::{Error, Store, Tables};
use crate::model::{
    Accepted, Admission, Adoption, Attempt, Budget, Candidate, CheckReport, Environment, HistoryEntry, Invocation,
    Oracle, Problem, Report, Review, Revocation, Token,
};
use crate::model::{Cohort, RejudgeJob, RejudgedRun};

const MAX_FAULTS: usize = 1_000;

/// Each query finds the keys of rows that contradict other rows. The text next to it says what is then wrong.
const CONTRADICTIONS: [(&str, &str); 11] = [
    ("SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'", "SQLite finds damage"),
    (
        "SELECT `table` || ' to ' || parent || coalesce(', row ' || rowid, '') FROM pragma_foreign_key_check",
        "a reference leads nowhere",
    ),
    (
        "SELECT format('%d of %d', count(*), max(number)) FROM history
         HAVING count(*) + (SELECT total(removed_denials) FROM usage) != max(number)",
        "the history has gaps, and keeps",
    ),
    (
        "SELECT results.id FROM results JOIN reviews ON reviews.id = review JOIN runs ON runs.id = run
         WHERE (runs.candidate, runs.oracle, runs.environment, results.problem)
               IS NOT (reviews.candidate, reviews.oracle, reviews.environment, reviews.problem)
            OR results.record -> 'binding' IS NOT reviews.record -> 'binding'
            OR results.record ->> 'verdict' IS NOT runs.verdict OR runs.verdict = 'JE'",
        "a result disagrees with its run or review",
    ),
    (
        "SELECT id FROM reviews WHERE (candidate, oracle, environment)
         IS NOT (record ->> '$.binding.candidate', record ->> '$.binding.oracle', record ->> '$.binding.environment')",
        "a review disagrees with its own binding",
    ),
    (
        "SELECT id FROM runs LEFT JOIN run_summaries ON run = id WHERE run_summaries.verdict IS NOT runs.verdict",
        "a run disagrees with its summary",
    ),
    (
        "SELECT runs.id FROM runs JOIN run_summaries ON run = runs.id JOIN cohorts ON cohorts.id = cohort
         WHERE problem IS NOT NULL AND (oracle, environment)
               IS NOT (cohorts.record ->> '$.terms.oracle', cohorts.record ->> '$.terms.environment')",
        "a run disagrees with its cohort",
    ),
    (
        "SELECT run FROM run_summaries AS it, json_each(iif(json_valid(record), record, '{}'), '$.labels') AS label
         WHERE NOT EXISTS (SELECT 1 FROM run_labels AS own WHERE (own.run, own.key, own.value) = (it.run, label.key, label.value))",
        "a run cannot be found by its label",
    ),
    (
        "SELECT name FROM problems LEFT JOIN history ON number = drafted
         WHERE draft IS NOT NULL AND (name, draft) IS NOT (problem, record ->> 'version')",
        "the draft is not the one that the history names",
    ),
    (
        "SELECT id FROM budgets WHERE record ->> 'attempts' < (SELECT count(*) FROM attempts WHERE budget = id)",
        "a budget is overspent",
    ),
    (
        "SELECT name FROM problems JOIN history ON number = since
         WHERE (name, version) IS NOT (problem, record ->> 'version')",
        "the current version is not the one that the history names",
    ),
];

impl Store {
    pub fn check(&self) -> Result<CheckReport, Error> {
        let _alone = self.upkeep.lock();
        let mut found = CheckReport::default();
        // This can fail on a full disk, and the newest blobs are then not counted.
        self.blobs.write_all_arrived().ok();
        let mut missing = self.read(|tables| {
            tables.check(&mut found);
            let mut needed = tables.needed_blobs(NEVER).unwrap_or_else(|error| {
                fault(&mut found.faults, format!("cannot tell which blobs are needed: {error}"));
                Default::default()
            });
            // These may have no files yet.
            tables.journaled_blobs().unwrap_or_default().iter().for_each(|digest| _ = needed.remove(digest));
            Ok::<_, Error>(needed)
        })?;
        for digest in self.blobs.all() {
            let digest = digest?;
            missing.remove(&digest);
            found.blobs += 1;
            match self.blobs.hash_again(digest) {
                Ok(_) => {}
                Err(Error::MissingOrDamaged(_)) => fault(&mut found.faults, format!("the blob {digest} is damaged")),
                Err(error) => fault(&mut found.faults, format!("the blob {digest} is unreadable: {error}")),
            }
        }
        missing.into_iter().for_each(|digest| fault(&mut found.faults, format!("the blob {digest} is missing")));
        Ok(found)
    }
}

impl Tables<'_> {
    fn check(&self, found: &mut CheckReport) {
        let faults = &mut found.faults;
        for (sql, what) in CONTRADICTIONS {
            match self.rows(sql, [], |row| Ok(row.get::<_, String>(0)?)) {
                Ok(keys) => keys.into_iter().for_each(|key| fault(faults, format!("{what}: {key}"))),
                Err(error) => fault(faults, format!("cannot tell whether {what}: {error}")),
            }
        }
        self.verify(faults, "candidates", "digest", "manifest", |it: Candidate| Some(it.digest().to_string()));
        self.verify(faults, "oracles", "digest", "manifest", |it: Oracle| Some(it.digest().to_string()));
        self.verify(faults, "environments", "digest", "manifest", |it: Environment| Some(it.digest().to_string()));
        found.versions =
            self.verify(faults, "versions", "content", "manifest", |it: Problem| Some(it.digest().to_string()));
        let columns = "concat_ws(' ', id, verdict, candidate, oracle, environment)";
        found.runs = self.verify(faults, "runs", columns, "report", |Report { run, verdict, binding, .. }| {
            let oracle = binding.oracle.map(|digest| format!(" {digest}")).unwrap_or_default();
            Some(format!("{run} {verdict} {}{oracle} {}", binding.candidate, binding.environment))
        });
        found.reviews = self.verify(faults, "reviews", "id", "record", |it: Review| Some(it.review));
        found.results = self.verify(faults, "results", "concat_ws(' ', id, review, run)", "record", |it: Accepted| {
            Some([it.result, it.review, it.run].join(" "))
        });
        self.verify(faults, "run_summaries", "run", "record", |_: RunOutcome| None);
        self.verify(faults, "cohorts", "id", "record", |_: Cohort| None);
        self.verify(faults, "rejudge_jobs", "id", "record", |it: RejudgeJob| Some(it.job));
        self.verify(faults, "rejudged_runs", "run", "record", |it: RejudgedRun| Some(it.run));
        self.verify(faults, "executions", "run", "invocation", |_: Invocation| None);
        self.verify(faults, "queue", "run", "record", |it: Admission| Some(it.run));
        self.verify(faults, "current_environments", "language", "record", |_: Adoption| None);
        self.verify(faults, "tokens", "name", "record", |it: Token| Some(it.name));
        self.verify(faults, "budgets", "id", "record", |it: Budget| Some(it.budget));
        self.verify(faults, "history", "number", "record", |it: HistoryEntry| Some(it.number.to_string()));
        self.verify(faults, "revocations", "review", "record", |_: Revocation| None);
        self.verify(faults, "attempts", "budget", "record", |_: Attempt| None);
    }

    /// Checks that each row's JSON can be read, and that `key_of` returns either the row's `key` or `None` for it.
    /// Returns the number of rows.
    fn verify<T: DeserializeOwned>(
        &self,
        faults: &mut Vec<String>,
        table: &str,
        key: &str,
        json: &str,
        key_of: impl Fn(T) -> Option<String>,
    ) -> usize {
        let mut count = 0;
        let read = self.each(&format!("SELECT CAST({key} AS TEXT), {json} FROM {table}"), [], |row| {
            count += 1;
            let key: String = row.get(0)?;
            match record(row, 1).map(&key_of) {
                Ok(Some(own)) if own != key => fault(faults, format!("in {table}, the row of {key} holds {own}")),
                Ok(_) => {}
                Err(error) => fault(faults, format!("in {table}, at {key}: {error}")),
            }
            Ok(())
        });
        read.unwrap_or_else(|error| fault(faults, format!("cannot read {table}: {error}")));
        count
    }
}

fn fault(faults: &mut Vec<String>, fault: String) {
    match faults.len() {
        ..MAX_FAULTS => faults.push(fault),
        MAX_FAULTS => faults.push("there are more faults than these".to_owned()),
        _ => {}
    }
}
