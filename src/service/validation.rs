//! Runs a problem's validators on its inputs before the problem is stored.

use tokio::task::block_in_place;

use super::caller::Caller;
use super::error::{Result, ServiceError};
use crate::engine::{PlanError, RunKind, Submission};
use crate::error::Error;
use crate::model::{Labels, Problem, Report, ShownCase, StatedLimits, Validator, Verdict};
use crate::rules::rejection;

/// How much of a compiler's message an error quotes.
const MAX_QUOTED: usize = 2_000;

impl Caller {
    /// Fails if a validator rejects an input. Returns a warning for each validator that this daemon has no language for.
    pub(super) async fn validate(&self, problem: &Problem) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for validator in &problem.validators {
            let trial = validator.trial(problem.cases.iter().map(|it| (&it.name, it.input, &it.settings.files)));
            if trial.cases.is_empty() {
                continue;
            }
            let plan = block_in_place(|| {
                self.check_isolation()?;
                self.plan(Submission {
                    name: validator.name.clone(),
                    program: validator.program(),
                    limits: StatedLimits::default(),
                    allowance: trial.allowance(),
                    kind: RunKind::Judge { oracle: trial.oracle().into(), fail_fast: false, stored: None },
                    hold: self.store().blobs.hold(),
                })
            });
            match plan {
                Err(ServiceError::Plan(why @ (PlanError::Language(_) | PlanError::Toolchain(_)))) => {
                    warnings.push(format!("the validator {} was not run: {why}", validator.name));
                }
                Err(ServiceError::Plan(why)) => {
                    return Err(ServiceError::ValidationFailed(format!(
                        "the validator {} cannot be run: {why}",
                        validator.name
                    )));
                }
                plan => conclude(validator, self.judge_unrecorded(plan?, Labels::new()).await?)?,
            }
        }
        Ok(warnings)
    }
}

fn conclude(validator: &Validator, report: Report) -> Result<()> {
    let name = &validator.name;
    if let Some(error) = report.error {
        return Err(ServiceError::Internal(Error::new(format!("the judge failed on the validator {name}: {error}"))));
    }
    let cases = report.cases.iter().filter_map(ShownCase::whole);
    let fault = match report.compile.as_ref().filter(|_| report.verdict == Verdict::CompileError) {
        Some(compile) => Some(format!("{name} does not compile:\n{:.MAX_QUOTED$}", compile.message)),
        None => rejection(validator, &cases.filter(|case| !validator.accepts(&case.execution)).collect::<Vec<_>>()),
    };
    fault.map_or(Ok(()), |fault| Err(ServiceError::ValidationFailed(format!("the validator {fault}"))))
}
