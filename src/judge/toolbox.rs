//! The toolchains that a run needs, as this daemon had them at one moment. With limits, they make an environment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::Settings;
use super::toolchain::Toolchain;
use crate::api::{Code, Fault};
use crate::model::{Environment, Helper, Judging, RunLimits};

pub struct Toolbox {
    settings: Arc<Settings>,
    since: Instant,
    found: BTreeMap<String, Result<Arc<Toolchain>, Fault>>,
}

impl Toolbox {
    pub fn new(settings: &Arc<Settings>) -> Self {
        Self { settings: settings.clone(), since: Instant::now(), found: BTreeMap::new() }
    }

    pub fn stocked(settings: &Arc<Settings>, language: &str, judging: &Judging) -> Self {
        Self::stocked_since(settings, language, judging, Instant::now())
    }

    /// It takes what others have seen from `since` on.
    pub(super) fn stocked_since(settings: &Arc<Settings>, language: &str, judging: &Judging, since: Instant) -> Self {
        let mut toolbox = Self { since, ..Self::new(settings) };
        toolbox.stock(language, judging);
        toolbox
    }

    /// Looks on disk for those that it lacks. This may write to the store.
    pub fn stock(&mut self, language: &str, judging: &Judging) {
        let helpers = judging.helpers().filter_map(|(role, helper)| self.settings.helper_language(role, helper).ok());
        for id in helpers.map(|(id, _)| id.as_str()).chain([language]) {
            self.found.entry(id.to_owned()).or_insert_with(|| self.settings.toolchain_since(id, self.since));
        }
    }

    pub fn environment(&self, language: &str, limits: &RunLimits, judging: &Judging) -> Result<Environment, Fault> {
        let toolchain = self.toolchain(language)?;
        let within = |limits| match (self.settings.environment(toolchain, limits), &judging.function) {
            (environment, None) => Ok(environment),
            (environment, Some(_)) => environment.harnessed().ok_or_else(|| {
                Code::UnknownLanguage
                    .fault(format!("the problem is a function task for Python, and not for {language}"))
            }),
        };
        let own = within(limits.common)?;
        let tests = judging.function.iter().filter(|function| !function.weaker);
        let tests = tests.map(|_| within(self.settings.tests_limits(&limits.widest())?));
        let helpers = judging.helpers().map(|(role, helper)| Ok(self.helper(role, helper)?.1)).chain(tests);
        Ok(Environment { case_limits: limits.cases.clone(), helpers: helpers.collect::<Result<_, Fault>>()?, ..own })
    }

    pub(super) fn toolchain(&self, language: &str) -> Result<&Arc<Toolchain>, Fault> {
        match self.found.get(language) {
            Some(found) => found.as_ref().map_err(Fault::clone),
            None => Err(Code::VersionNotCurrent.fault("the problem's checkers changed meanwhile")),
        }
    }

    pub(super) fn helper(&self, role: &str, helper: &Helper) -> Result<(&Arc<Toolchain>, Environment), Fault> {
        let toolchain = self.toolchain(self.settings.helper_language(role, helper)?.0);
        let toolchain = toolchain.map_err(|fault| Code::CheckerUnusable.fault(format!("for the {role}: {fault}")))?;
        Ok((toolchain, self.settings.environment(toolchain, self.settings.helper_limits(helper.limits)?)))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.found.iter().all(|(id, own)| {
            own.as_ref().ok().zip(other.toolchain(id).ok()).is_some_and(|(own, other)| own.is_same_as(other))
        })
    }
}
