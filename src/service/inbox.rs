//! Lists what waits for a person: drafts, reference solutions with no valid review, and stale results.

use super::caller::Caller;
use super::checks::{check_stored, current};
use super::environments::Environments;
use super::error::Result;
use super::paging::{PageRequest, encode};
use super::publishing::{approval, reference_results};
use super::results::latest;
use super::standing::ProblemNow;
use crate::api::{Inbox, OfProblem, UnreviewedSolution, WaitingDraft};
use crate::model::{ProblemState, Review, State};
use crate::rules::accept::staleness;
use crate::store::Tables;

impl Caller {
    pub fn inbox(&self, query: &OfProblem) -> Result<Inbox> {
        let page = PageRequest::<String>::new(query.limit, &query.after)?;
        self.store().read(|tables| {
            check_stored(tables, query.problem.as_deref())?;
            let (mut inbox, mut environments) = (Inbox::default(), Environments::new(self));
            if let Some(name) = &query.problem {
                return self.add_to_inbox(tables, name, &mut environments, &mut inbox).map(|()| inbox);
            }
            let mut after = page.after.unwrap_or_default();
            while let Some(listed) = tables.problems(None, true, &after, 1)?.pop() {
                if inbox.drafts.len() + inbox.unreviewed.len() + inbox.stale.len() >= page.size as usize {
                    return Ok(Inbox { next: Some(encode(&after)), ..inbox });
                }
                after = listed.version.problem;
                self.add_to_inbox(tables, &after, &mut environments, &mut inbox)?;
            }
            Ok(inbox)
        })
    }

    fn add_to_inbox(
        &self,
        tables: &Tables<'_>,
        name: &str,
        environments: &mut Environments<'_>,
        inbox: &mut Inbox,
    ) -> Result<()> {
        let current = current(tables, name)?;
        // A draft that was added after the problem was retired is meant to bring the problem back.
        let draft = tables.draft(name)?.filter(|draft| draft.retired.is_none_or(|retired| retired < draft.since));
        let mut reviews: Vec<_> = tables.reviews(Some(name), 0, u32::MAX)?.into_iter().map(|(_, it)| it).collect();
        reviews.retain(|review| review.revoked.is_none());
        if current.state() == ProblemState::Published {
            let mut results = self.standings_of_results(tables, tables.results(name, 0, u32::MAX)?, environments)?;
            results.retain(|it| !it.review.draft);
            results = latest(results);
            results.retain(|it| it.standing.state == State::Stale && it.review.revoked.is_none());
            let mut unreviewed = unreviewed(&ProblemNow::of(&self.settings, tables, current), &reviews, environments)?;
            // Such a solution is listed once, as its stale result.
            unreviewed.retain(|it| results.iter().all(|stale| stale.review.names().all(|name| *name != it.solution)));
            inbox.unreviewed.extend(unreviewed);
            inbox.stale.extend(results.into_iter().map(|it| it.standing));
        }
        if let Some(draft) = draft {
            let now = ProblemNow::of(&self.settings, tables, draft);
            inbox.unreviewed.extend(unreviewed(&now, &reviews, environments)?);
            for (_, review) in reference_results(tables, &now)? {
                environments.resolve(&review.language, &now.oracle.judging);
            }
            let approved_by = approval(tables, &now, environments)?;
            inbox.drafts.push(WaitingDraft { version: now.current.version, approved_by });
        }
        Ok(())
    }
}

fn unreviewed(
    now: &ProblemNow<'_>,
    reviews: &[Review],
    environments: &mut Environments<'_>,
) -> Result<Vec<UnreviewedSolution>> {
    let (version, mut found) = (&now.current.version, Vec::new());
    'solutions: for (solution, content) in now.current.problem.references() {
        for review in reviews.iter().rev().filter(|review| review.content == content) {
            environments.resolve(&review.language, &now.oracle.judging);
            if staleness(review, &now.situation(review, environments)?.present).is_empty() {
                continue 'solutions;
            }
        }
        let (problem, draft) = (version.problem.clone(), now.current.is_draft());
        found.push(UnreviewedSolution { problem, version: version.version, draft, solution });
    }
    Ok(found)
}
