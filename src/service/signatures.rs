//! What the service does for problems with a signature: it checks their cases, and gives out starter code.

use super::caller::Caller;
use super::error::{Result, ServiceError};
use crate::api::Starter;
use crate::drivers;
use crate::engine::PlanError;
use crate::model::{Digest, Problem, Signature};
use crate::rules::calls::check_case;

impl Caller {
    pub fn starter(&self, name: &str, language: &str) -> Result<Starter> {
        let judging = self.runnable(name, false)?.problem.judging;
        let signature =
            judging.signature().ok_or_else(|| ServiceError::InvalidProblem(format!("{name:?} has no signature")))?;
        let (id, language) = self.settings.config.language(language).map_err(PlanError::from)?;
        let driver = language.driver.ok_or_else(|| PlanError::LanguageHasNoDriver(id.clone()))?;
        Ok(Starter { language: id.clone(), code: drivers::starter(driver, &signature) })
    }

    pub(super) fn check_calls(&self, problem: &Problem) -> Result<()> {
        let Some(signature) = problem.judging.signature() else { return Ok(()) };
        problem.cases.iter().try_for_each(|case| {
            let answer = problem.judging.compares_results().then_some(case.answer);
            let invalid = |error| ServiceError::InvalidProblem(format!("case {}: {error}", case.name));
            self.check_call(&signature, Some(case.input), answer)?.map_err(invalid)
        })
    }

    /// The inner error says how the input or the answer does not fit the signature.
    pub(super) fn check_call(
        &self,
        signature: &Signature,
        input: Option<Digest>,
        answer: Option<Digest>,
    ) -> Result<Result<(), String>> {
        let read = |blob: Option<Digest>| blob.map(|blob| self.store().blobs.read(blob)).transpose();
        Ok(check_case(signature, &read(input)?.unwrap_or_default(), read(answer)?.as_deref()))
    }
}
