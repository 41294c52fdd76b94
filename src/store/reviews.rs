//! Reviews, and the results that were accepted under them.

use rusqlite::{Params, params};
use serde_json::to_string as json;

use super::tables::{of, record};
use super::{Error, Tables};
use crate::model::{Accepted, Candidate, CandidateDigest, Environment, Oracle, Review, Revocation};

impl Tables<'_> {
    /// `number` is that of its entry in the history.
    pub fn add_review(
        &self,
        number: u32,
        review: &Review,
        (candidate, oracle, environment): (&Candidate, &Oracle, &Environment),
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
        for name in review.names() {
            self.execute("INSERT INTO names VALUES (?, ?, ?)", params![review.problem, name, number])?;
        }
        Ok(())
    }

    /// The reviews of a problem whose source has been no example solution, behind their numbers.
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

    pub fn reviews(&self, problem: Option<&str>) -> Result<Vec<Review>, Error> {
        let reviews = self.numbered_reviews(&format!("{} ORDER BY number", of(problem)), [problem])?;
        Ok(reviews.into_iter().map(|(_, review)| review).collect())
    }

    /// The latest review that gave this name, behind its number in the history.
    pub fn last_review_named(
        &self,
        problem: &str,
        name: &str,
        even_revoked: bool,
    ) -> Result<Option<(u32, Review)>, Error> {
        let latest = "number = (
            SELECT names.review FROM names JOIN reviews AS named ON named.number = names.review
            WHERE names.problem = ? AND name = ? AND (? OR NOT EXISTS (SELECT 1 FROM revocations WHERE review = named.id))
            ORDER BY names.review DESC LIMIT 1)";
        Ok(self.numbered_reviews(latest, params![problem, name, even_revoked])?.pop())
    }

    /// Likewise, for a candidate's digest, and revoked or not.
    pub fn last_review_of(&self, problem: &str, candidate: CandidateDigest) -> Result<Option<(u32, Review)>, Error> {
        let latest = "candidate = ? AND problem = ? ORDER BY number DESC LIMIT 1";
        Ok(self.numbered_reviews(latest, params![candidate.to_string(), problem])?.pop())
    }

    /// `number` is that of its entry in the history.
    pub fn add_result(&self, number: u32, result: &Accepted) -> Result<(), Error> {
        let values = params![number, result.result, result.problem, result.review, result.run, json(result)?];
        self.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn result(&self, id: &str) -> Result<Option<Accepted>, Error> {
        Ok(self.records("SELECT record FROM results WHERE id = ?", [id])?.pop())
    }

    pub fn results(&self, problem: Option<&str>) -> Result<Vec<Accepted>, Error> {
        self.records(&format!("SELECT record FROM results WHERE {} ORDER BY problem, number", of(problem)), [problem])
    }

    fn numbered_reviews(&self, condition: &str, values: impl Params) -> Result<Vec<(u32, Review)>, Error> {
        let sql = format!(
            "SELECT number, reviews.record, coalesce(revocations.record, 'null'), example FROM reviews
             LEFT JOIN revocations ON revocations.review = id LEFT JOIN adoptions ON adoptions.review = number
             WHERE {condition}"
        );
        self.rows(&sql, values, |row| {
            let review: Review = record(row, 1)?;
            let example = review.example.clone().or(row.get(3)?);
            let name = review.name.clone().or_else(|| example.clone());
            Ok((row.get(0)?, Review { revoked: record(row, 2)?, name, example, ..review }))
        })
    }
}
