//! The toolchains that a run needs, as this daemon had them at one moment. With limits, they make an environment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::Settings;
use super::roster::Current;
use super::toolchain::Toolchain;
use crate::api::{Code, Fault};
use crate::model::{Environment, Helper, Judging, Limits, RunLimits};

pub struct Toolbox {
    settings: Arc<Settings>,
    since: Instant,
    found: BTreeMap<String, Result<Found, Fault>>,
}

enum Found {
    OnDisk(Arc<Toolchain>),
    /// By a coordinator, from a worker.
    Adopted(Arc<Current>),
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
            self.found.entry(id.to_owned()).or_insert_with(|| match &self.settings.roster {
                Some(roster) => roster.current(id).map(Found::Adopted),
                None => self.settings.toolchain_since(id, self.since).map(Found::OnDisk),
            });
        }
    }

    pub fn environment(&self, language: &str, limits: &RunLimits, judging: &Judging) -> Result<Environment, Fault> {
        let within = |limits| match (self.plain(language, limits)?, &judging.function) {
            (environment, None) => Ok(environment),
            (environment, Some(_)) => environment.harnessed().ok_or_else(|| {
                Code::UnknownLanguage
                    .fault(format!("the problem is a function task for Python, and not for {language}"))
            }),
        };
        let own = within(limits.common)?;
        let tests = judging.function.iter().filter(|function| !function.weaker);
        let tests = tests.map(|_| within(self.settings.tests_limits(&limits.widest())?));
        let helpers = judging.helpers().map(|(role, helper)| self.of_helper(role, helper)).chain(tests);
        Ok(Environment { case_limits: limits.cases.clone(), helpers: helpers.collect::<Result<_, Fault>>()?, ..own })
    }

    pub(super) fn toolchain(&self, language: &str) -> Result<&Arc<Toolchain>, Fault> {
        match self.found(language)? {
            Found::OnDisk(toolchain) => Ok(toolchain),
            Found::Adopted(_) => Err(Code::Internal.fault("a coordinator judges nothing itself")),
        }
    }

    pub(super) fn helper(&self, role: &str, helper: &Helper) -> Result<(&Arc<Toolchain>, Environment), Fault> {
        let environment = self.of_helper(role, helper)?;
        Ok((self.toolchain(self.settings.helper_language(role, helper)?.0)?, environment))
    }

    /// By language.
    pub(super) fn adopted(&self) -> BTreeMap<String, Arc<Current>> {
        let adopted = |(language, found): (&String, &Result<Found, Fault>)| match found {
            Ok(Found::Adopted(current)) => Some((language.clone(), current.clone())),
            _ => None,
        };
        self.found.iter().filter_map(adopted).collect()
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let is_same = |id: &String| Some(self.toolchain(id).ok()?.is_same_as(other.toolchain(id).ok()?));
        self.found.keys().all(|id| is_same(id) == Some(true))
    }

    fn found(&self, language: &str) -> Result<&Found, Fault> {
        match self.found.get(language) {
            Some(found) => found.as_ref().map_err(Fault::clone),
            None => Err(Code::VersionNotCurrent.fault("the problem's checkers changed meanwhile")),
        }
    }

    /// For a program with no helpers, and the same limits on every case.
    fn plain(&self, language: &str, limits: Limits) -> Result<Environment, Fault> {
        match self.found(language)? {
            Found::OnDisk(toolchain) => Ok(self.settings.environment(toolchain, limits)),
            Found::Adopted(current) => {
                let environment = &current.adoption.environment;
                self.settings.check_adoptable(environment).map(|()| Environment { limits, ..environment.clone() })
            }
        }
    }

    fn of_helper(&self, role: &str, helper: &Helper) -> Result<Environment, Fault> {
        let (language, limits) =
            (self.settings.helper_language(role, helper)?.0, self.settings.helper_limits(helper.limits)?);
        self.plain(language, limits).map_err(|fault| Code::CheckerUnusable.fault(format!("for the {role}: {fault}")))
    }
}
