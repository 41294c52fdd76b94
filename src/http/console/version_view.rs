//! One version of a problem, and the place in it that a reviewer is looking at.

use maud::Markup;
use serde::{Deserialize, Serialize};

use super::links;
use super::parts::Window;
use super::visitor::Visitor;
use crate::api::{AtVersion, Fault, ProblemDetail};

/// Where on the page a reviewer is. Each action carries this along, so that it can lead back there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReviewPosition {
    /// The default is the current version.
    pub version: Option<u32>,
    /// The path of the example solution to show. The default is the first.
    pub solution: Option<String>,
    /// The page of cases.
    pub page: Option<usize>,
}

/// A version as one reviewer is looking at it.
pub struct VersionView<'a> {
    pub visitor: &'a Visitor,
    pub detail: &'a ProblemDetail,
    /// This has the version's number, and a solution only if the version has that solution.
    pub place: ReviewPosition,
    /// The cases on this page.
    pub cases: Window,
}

impl ReviewPosition {
    pub fn of(version: u32, solution: Option<&String>) -> Self {
        Self { version: Some(version), solution: solution.cloned(), page: None }
    }

    /// Returns the address of a page or an action of the problem.
    pub fn link(&self, problem: &str, what: &str) -> String {
        links::of_problem(problem, what, self)
    }

    pub fn read(&self, visitor: &Visitor, problem: &str) -> Result<ProblemDetail, Fault> {
        Ok(visitor.problem(problem, &AtVersion { version: self.version, draft: false })?)
    }
}

impl VersionView<'_> {
    pub fn name(&self) -> &str {
        &self.detail.version.problem
    }

    pub fn number(&self) -> u32 {
        self.detail.version.version
    }

    pub fn is_draft(&self) -> bool {
        self.detail.draft == Some(self.number())
    }

    pub fn link(&self, what: &str) -> String {
        self.place.link(self.name(), what)
    }

    /// Returns whether the version can be judged and confirmed.
    pub fn is_open(&self) -> bool {
        self.is_draft() || self.detail.current == self.number()
    }

    pub fn case_links(&self, anchor: &str) -> Markup {
        let link =
            |page| ReviewPosition { page: Some(page), ..self.place.clone() }.link(self.name(), "review") + anchor;
        self.cases.links("Cases", link)
    }
}
