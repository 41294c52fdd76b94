//! Finds runs by their summaries and labels. A page costs about the same however many runs are stored.

use rusqlite::types::Value;
use rusqlite::{params, params_from_iter};
use serde::{Deserialize, Serialize};

use super::cohorts::CohortId;
use super::jobs::StoredJob;
use super::summaries::{COLUMNS, StoredSummary};
use super::{Error, Tables};
use crate::model::{RunFilter, Verdict};

/// To choose an index, at most this many of its entries are counted.
const FEW: u32 = 500;
const MANY_COHORTS: u32 = 32;
/// With many cohorts, this many runs are looked at for each run that a page needs.
const WINDOW: usize = 50;

/// A run's place in a listing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListingKey(String, String);

/// The filter's `principal` must be an id, and its times must be written as `sys::timestamp` writes them.
pub struct RunSearch<'a> {
    pub filter: &'a RunFilter,
    pub replaced: Option<bool>,
    /// Only the runs of this cohort that were stored before the event with this number.
    pub changed: Option<(CohortId, i64)>,
    /// Only the runs that this job still has to deal with. They come oldest first, and all others newest first.
    pub job: Option<&'a StoredJob>,
    pub after: Option<&'a ListingKey>,
}

/// The index that a search walks through. Each has its runs in the order of their keys.
#[derive(Clone, Copy, PartialEq)]
enum Lead<'a> {
    Label(&'a str, &'a str),
    /// The runs of each matching cohort are merged. SQLite leaves a cohort as soon as its next run is past the page.
    Cohorts,
    Principal(&'a str),
    Verdict(Verdict),
    Time,
}

struct SearchSql {
    from: &'static str,
    /// The two columns of the key, in the leading index.
    key: [&'static str; 2],
    conditions: Vec<String>,
    values: Vec<Value>,
}

impl StoredSummary {
    pub fn key(&self) -> ListingKey {
        ListingKey(self.finished.clone(), self.run.clone())
    }
}

impl<'a> RunSearch<'a> {
    pub fn of(filter: &'a RunFilter) -> Self {
        Self { filter, replaced: None, changed: None, job: None, after: None }
    }
}

impl Tables<'_> {
    pub fn search(&self, search: &RunSearch<'_>, limit: usize) -> Result<Vec<StoredSummary>, Error> {
        let lead = self.lead(search)?;
        // If many cohorts match, the page is probably among the next runs in time, and merging them all would cost more.
        if lead == Lead::Cohorts
            && self.has_many_cohorts(search)?
            && let Some(since) = self.time_of_nth_run(search, WINDOW * limit)?
        {
            let filter = RunFilter { since: search.filter.since.clone().max(Some(since)), ..search.filter.clone() };
            let found = self.search_by(Lead::Time, &RunSearch { filter: &filter, ..*search }, limit)?;
            if found.len() == limit {
                return Ok(found);
            }
        }
        self.search_by(lead, search, limit)
    }

    fn has_many_cohorts(&self, RunSearch { filter, changed, job, .. }: &RunSearch<'_>) -> Result<bool, Error> {
        let (column, value) = match (filter.state, &filter.language) {
            _ if filter.problem.is_some() || changed.is_some() || job.is_some() => return Ok(false),
            (Some(state), _) => ("state", text(state)),
            (None, language) => ("language", language.clone().into()),
        };
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM cohorts WHERE {column} = ? LIMIT {MANY_COHORTS})");
        Ok(self.number(&sql, vec![value])? == MANY_COHORTS)
    }

    /// Counts backwards in time, from where the search begins.
    fn time_of_nth_run(&self, search: &RunSearch<'_>, count: usize) -> Result<Option<String>, Error> {
        let start = search.after.map(|key| &key.0).into_iter().chain(&search.filter.until).min();
        let sql =
            "SELECT finished FROM runs WHERE finished <= coalesce(?, 'end') ORDER BY finished DESC LIMIT 1 OFFSET ?";
        Ok(self.rows(sql, params![start, count.cast_signed()], |row| Ok(row.get(0)?))?.pop())
    }

    fn search_by(&self, lead: Lead<'_>, search: &RunSearch<'_>, limit: usize) -> Result<Vec<StoredSummary>, Error> {
        let SearchSql { from, key: [finished, run], conditions, mut values } = SearchSql::new(search, lead);
        let (conditions, order) = (conditions.join(" AND "), if search.job.is_some() { "ASC" } else { "DESC" });
        values.push(Value::Integer(limit.try_into().unwrap_or(i64::MAX)));
        let sql = format!(
            "SELECT {COLUMNS} FROM {from} WHERE {conditions} ORDER BY {finished} {order}, {run} {order} LIMIT ?"
        );
        self.rows(&sql, params_from_iter(values), StoredSummary::read)
    }

    pub fn count(&self, search: &RunSearch<'_>) -> Result<u32, Error> {
        let SearchSql { from, conditions, values, .. } = SearchSql::new(search, self.lead(search)?);
        self.number(&format!("SELECT count(*) FROM {from} WHERE {}", conditions.join(" AND ")), values)
    }

    /// Chooses an index that has few entries for the search, or else the one that usually has the fewest.
    fn lead<'a>(&self, RunSearch { filter, changed, job, .. }: &RunSearch<'a>) -> Result<Lead<'a>, Error> {
        let by_cohort = filter.problem.is_some() || filter.language.is_some() || filter.state.is_some();
        let leads: Vec<_> = (filter.labels.iter().map(|(key, value)| Lead::Label(key, value)))
            .chain((by_cohort || changed.is_some() || job.is_some()).then_some(Lead::Cohorts))
            .chain(filter.principal.as_deref().map(Lead::Principal))
            .chain(filter.verdict.filter(|verdict| *verdict != Verdict::Accepted).map(Lead::Verdict))
            .collect();
        for &lead in leads.iter().filter(|_| leads.len() > 1) {
            let (entries, values) = match lead {
                Lead::Label(key, value) => ("run_labels WHERE key = ? AND value = ?", vec![text(key), text(value)]),
                Lead::Principal(id) => ("run_summaries WHERE principal = ?", vec![text(id)]),
                Lead::Verdict(verdict) => ("run_summaries WHERE verdict = ? AND verdict != 'AC'", vec![text(verdict)]),
                Lead::Cohorts | Lead::Time => continue,
            };
            if self.number(&format!("SELECT count(*) FROM (SELECT 1 FROM {entries} LIMIT {FEW})"), values)? < FEW {
                return Ok(lead);
            }
        }
        Ok(leads.first().copied().unwrap_or(Lead::Time))
    }

    fn number(&self, sql: &str, values: Vec<Value>) -> Result<u32, Error> {
        Ok(self.rows(sql, params_from_iter(values), |row| Ok(row.get(0)?))?[0])
    }
}

impl SearchSql {
    fn new(search: &RunSearch<'_>, lead: Lead<'_>) -> Self {
        // A CROSS JOIN makes SQLite keep the order of the tables.
        let (from, key) = match lead {
            Lead::Label(..) => (
                "run_labels AS lead INDEXED BY runs_by_label CROSS JOIN run_summaries AS it ON it.run = lead.run
                 CROSS JOIN cohorts ON cohorts.id = cohort",
                ["lead.finished", "lead.run"],
            ),
            Lead::Cohorts => (
                "cohorts CROSS JOIN run_summaries AS it INDEXED BY summaries_by_cohort ON cohort = cohorts.id",
                ["it.finished", "it.run"],
            ),
            Lead::Principal(_) => (
                "run_summaries AS it INDEXED BY summaries_by_principal CROSS JOIN cohorts ON cohorts.id = cohort",
                ["it.finished", "it.run"],
            ),
            Lead::Verdict(_) => (
                "run_summaries AS it INDEXED BY summaries_by_verdict CROSS JOIN cohorts ON cohorts.id = cohort",
                ["it.finished", "it.run"],
            ),
            // A run's id is its first column, so its report is not read.
            Lead::Time => (
                "runs INDEXED BY runs_by_age CROSS JOIN run_summaries AS it ON it.run = runs.id
                 CROSS JOIN cohorts ON cohorts.id = cohort",
                ["runs.finished", "it.run"],
            ),
        };
        let mut query = Self { from, key, conditions: vec!["true".to_owned()], values: Vec::new() };
        query.add_filter(search.filter, lead);
        query.add_rest(search);
        query
    }

    fn add_filter(&mut self, filter: &RunFilter, lead: Lead<'_>) {
        let RunFilter { problem, labels, verdict, language, state, principal, since, until } = filter;
        for (key, value) in labels {
            let condition = match lead == Lead::Label(key, value) {
                true => "lead.key = ? AND lead.value = ?",
                false => "EXISTS (SELECT 1 FROM run_labels WHERE run = it.run AND key = ? AND value = ?)",
            };
            self.add(condition, [text(key), text(value)]);
        }
        if let Lead::Verdict(_) = lead {
            self.add("it.verdict != 'AC'", []);
        }
        let plus = if problem.is_some() { "+" } else { "" };
        for (condition, value) in [
            ("cohorts.problem = ?", problem.as_ref().map(text)),
            // A problem has fewer cohorts than a language or a state, and the plus keeps SQLite from using their indexes.
            (&format!("{plus}cohorts.language = ?"), language.as_ref().map(text)),
            (&format!("{plus}cohorts.state = ?"), state.map(text)),
            ("it.verdict = ?", verdict.map(text)),
            ("it.principal = ?", principal.as_ref().map(text)),
            (&format!("{} >= ?", self.key[0]), since.as_ref().map(text)),
        ] {
            value.into_iter().for_each(|value| self.add(condition, [value]));
        }
        until.iter().for_each(|until| self.add(&format!("{} < ?", self.key[0]), [text(until)]));
    }

    fn add_rest(&mut self, &RunSearch { filter, replaced, changed, job, after }: &RunSearch<'_>) {
        if let Some(ListingKey(finished, run)) = after {
            let ([first, second], beyond) = (self.key, if job.is_some() { '>' } else { '<' });
            let condition = format!("{first} {beyond}= ? AND ({first}, {second}) {beyond} (?, ?)");
            self.add(&condition, [text(finished), text(finished), text(run)]);
        }
        replaced.into_iter().for_each(|replaced| self.add("(replaced_by IS NOT NULL) = ?", [replaced.into()]));
        if let Some((cohort, number)) = changed {
            self.add("cohorts.id = ? AND +it.number < ?", [cohort.0.into(), number.into()]);
        }
        if let Some(job) = job {
            let condition =
                "+it.number <= ? AND replaced_by IS NULL AND cohorts.record ->> '$.terms.oracle' IS NOT NULL
                             AND NOT EXISTS (SELECT 1 FROM rejudged_runs WHERE run = it.run AND job = ?)";
            self.add(condition, [job.last_run.into(), job.number.into()]);
            // Runs on a draft and replays are no submissions.
            self.add("cohorts.record ->> '$.terms.draft' IS NOT true AND it.record ->> 'replay_of' IS NULL", []);
            // A cancelled run was withdrawn, and may have got its attempt back.
            if filter.verdict != Some(Verdict::JudgeError) {
                self.add("it.record ->> 'cancelled' IS NOT true", []);
            }
        }
    }

    fn add<const N: usize>(&mut self, condition: &str, values: [Value; N]) {
        self.conditions.push(condition.to_owned());
        self.values.extend(values);
    }
}

fn text(value: impl ToString) -> Value {
    Value::Text(value.to_string())
}
