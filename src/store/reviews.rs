//! Reviews, and the results that were accepted under them.

use rusqlite::{Params, params};
use serde_json::to_string as json;

use super::tables::{of, record};
use super::{Error, Tables};
use crate::model::{Accepted, Candidate, CandidateDigest, Environment, Oracle, Review, Revocation};

impl Tables<'_> {
    /// `number` is the number of the review's entry in the history.
    pub fn add_review(
        &self,
        number: u32,
        review: &Review,
        candidate: &Candidate,
        oracle: &Oracle,
        environment: &Environment,
    ) -> Result<(), Error> {
        let binding = &review.binding;
        self.add_manifests(binding, candidate, Some(oracle), environment)?;
        self.execute(
            "INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                number,
                review.review,
                review.problem,
                review.version,
                binding.candidate.to_string(),
                binding.oracle.map(|digest| digest.to_string()),
                binding.environment.to_string(),
                json(review)?,
            ],
        )?;
        if review.draft {
            self.execute("INSERT INTO draft_reviews VALUES (?, ?, false)", params![number, review.problem])?;
        }
        for name in review.names() {
            self.execute("INSERT INTO names VALUES (?, ?, ?)", params![review.problem, name, number])?;
        }
        Ok(())
    }

    /// Returns the problem's reviews whose source has never been an example solution, each with its number in the
    /// history.
    pub fn reviews_of_no_example(&self, problem: &str) -> Result<Vec<(u32, Review)>, Error> {
        self.numbered_reviews("problem = ? AND coalesce(reviews.record ->> 'example', example) IS NULL", [problem])
    }

    pub fn adopt(&self, number: u32, problem: &str, example: &str) -> Result<(), Error> {
        self.execute("INSERT INTO adoptions VALUES (?, ?)", params![number, example])?;
        self.execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", params![problem, example, number]).map(drop)
    }

    pub fn add_revocation(&self, review: &str, revocation: &Revocation) -> Result<(), Error> {
        self.execute("INSERT INTO revocations VALUES (?, ?)", params![review, json(revocation)?]).map(drop)
    }

    pub fn review(&self, id: &str) -> Result<Option<Review>, Error> {
        Ok(self.numbered_reviews("id = ?", [id])?.pop().map(|(_, review)| review))
    }

    /// Returns the reviews whose numbers in the history are above `after`, each with its number.
    pub fn reviews(&self, problem: Option<&str>, after: u32, limit: u32) -> Result<Vec<(u32, Review)>, Error> {
        let condition = format!("{} AND number > ?2 ORDER BY number LIMIT ?3", of(problem));
        self.numbered_reviews(&condition, params![problem, after, limit])
    }

    /// Returns the latest review with this name, revoked or not, and its number in the history.
    pub fn last_review_named(&self, problem: &str, name: &str) -> Result<Option<(u32, Review)>, Error> {
        let latest = "number = (SELECT max(review) FROM names WHERE names.problem = ? AND name = ?)";
        Ok(self.numbered_reviews(latest, [problem, name])?.pop())
    }

    /// Returns the latest review that gives this name its content, and its number in the history. A review of the draft
    /// does that only `for_draft`.
    pub fn review_that_names(
        &self,
        problem: &str,
        name: &str,
        for_draft: bool,
    ) -> Result<Option<(u32, Review)>, Error> {
        let latest = "number = (
            SELECT names.review FROM names JOIN reviews AS named ON named.number = names.review
            WHERE names.problem = ? AND name = ? AND NOT EXISTS (SELECT 1 FROM revocations WHERE review = named.id)
              AND NOT EXISTS (SELECT 1 FROM draft_reviews WHERE review = named.number AND (is_discarded OR NOT ?))
            ORDER BY names.review DESC LIMIT 1)";
        Ok(self.numbered_reviews(latest, params![problem, name, for_draft])?.pop())
    }

    /// Returns the latest review of this candidate, revoked or not, and its number in the history.
    pub fn last_review_of(&self, problem: &str, candidate: CandidateDigest) -> Result<Option<(u32, Review)>, Error> {
        let latest = "candidate = ? AND problem = ? ORDER BY number DESC LIMIT 1";
        Ok(self.numbered_reviews(latest, params![candidate.to_string(), problem])?.pop())
    }

    /// `number` is the number of the result's entry in the history.
    pub fn add_result(&self, number: u32, result: &Accepted) -> Result<(), Error> {
        let values = params![number, result.result, result.problem, result.review, result.run, json(result)?];
        self.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn result(&self, id: &str) -> Result<Option<Accepted>, Error> {
        Ok(self.records("SELECT record FROM results WHERE id = ?", [id])?.pop())
    }

    /// Returns the problem's results whose numbers in the history are above `after`, each with its number.
    pub fn results(&self, problem: &str, after: u32, limit: u32) -> Result<Vec<(u32, Accepted)>, Error> {
        let sql = "SELECT number, record FROM results WHERE problem = ? AND number > ? ORDER BY number LIMIT ?";
        self.rows(sql, params![problem, after, limit], |row| Ok((row.get(0)?, record(row, 1)?)))
    }

    /// Returns the first name after `after` of a problem that has results.
    pub fn next_problem_with_results(&self, after: &str) -> Result<Option<String>, Error> {
        let sql = "SELECT problem FROM results WHERE problem > ? ORDER BY problem LIMIT 1";
        Ok(self.rows(sql, [after], |row| Ok(row.get(0)?))?.pop())
    }

    fn numbered_reviews(&self, condition: &str, values: impl Params) -> Result<Vec<(u32, Review)>, Error> {
        let sql = format!(
            "SELECT number, reviews.record, coalesce(revocations.record, 'null'), example,
             EXISTS (SELECT 1 FROM draft_reviews WHERE review = number AND NOT is_discarded) FROM reviews
             LEFT JOIN revocations ON revocations.review = id LEFT JOIN adoptions ON adoptions.review = number
             WHERE {condition}"
        );
        self.rows(&sql, values, |row| {
            let review: Review = record(row, 1)?;
            let example = review.example.clone().or(row.get(3)?);
            let name = review.name.clone().or_else(|| example.clone());
            Ok((row.get(0)?, Review { revoked: record(row, 2)?, name, example, draft: row.get(4)?, ..review }))
        })
    }
}
