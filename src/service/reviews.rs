//! Records and revokes reviews.

use super::caller::Caller;
use super::checks::{check_label, check_note, check_stored, current, draft, new_id, version};
use super::contents::{FilePairs, source_diff};
use super::error::{Missing, Result, ServiceError};
use super::paging::PageRequest;
use super::standing::{reviewed_oracle, revocation};
use crate::api::{OfProblem, ReviewRequest, Reviewed, Reviews, ShownFiles};
use crate::engine::{Plan, RunKind};
use crate::model::{Binding, HistoryEvent, Oracle, Review, Revocation, StatedLimits};
use crate::rules::changes;
use crate::store::{CurrentVersion, Tables};

impl Caller {
    pub fn review(&self, request: ReviewRequest) -> Result<Reviewed> {
        let ReviewRequest {
            problem: name,
            version,
            binding,
            draft,
            source,
            language,
            limits,
            name: given,
            note,
            dry_run,
        } = request;
        given.iter().try_for_each(|given| check_label("candidate's name", given))?;
        check_note(note.as_ref())?;
        let seen = self.store().read(|tables| under_review(tables, &name, draft, version))?;
        let version = version.unwrap_or(seen.version.version);
        check_current(&seen, version)?;

        // The binding is computed in the same way as a run's, so that the two cannot differ.
        let oracle = seen.problem.oracle();
        let kind =
            RunKind::Judge { oracle: oracle.clone().into(), fail_fast: false, stored: Some((name.clone(), version)) };
        let allowance = seen.problem.allowance();
        let plan = self.plan(self.intake().submission(source, language, limits, allowance.clone(), kind)?)?;
        let environment = &plan.environment;
        let example = seen.problem.example(plan.candidate.fingerprint(), given.as_deref(), &plan.name);
        let mut review = Review {
            review: if dry_run { String::new() } else { new_id() },
            problem: name,
            version,
            draft: seen.is_draft(),
            binding: Binding::of(&plan.candidate, Some(&oracle), environment),
            name: given.or_else(|| example.clone()),
            example,
            source: plan.name.clone(),
            content: plan.candidate.fingerprint(),
            language: plan.language.clone(),
            limits,
            problem_limits: self
                .settings
                .config
                .run_limits(&plan.language, StatedLimits::default(), &allowance)?
                .common,
            note,
            reviewed: self.act(),
            revoked: None,
        };

        binding.iter().try_for_each(|stated| check_binding(stated, &review.binding))?;

        let (previous, mut changes) = self.store().read(|tables| {
            let (previous, mut changes) = (previous(tables, &review)?, Vec::new());
            if let Some(previous) = &previous {
                let then = self::version(tables, &previous.problem, previous.version)?.1;
                changes.extend(changes::of_oracle(&reviewed_oracle(tables, previous)?, &oracle));
                changes.extend(changes::of_safeguards(&then, &seen.problem));
                changes
                    .extend(changes::of_environment(&tables.environment(previous.binding.environment)?, environment));
            }
            Ok::<_, ServiceError>((previous, changes))
        })?;
        changes.extend(previous.as_ref().and_then(revocation));
        let (source_diff, contents) = self.contents(previous.as_ref(), &review, &plan, &oracle)?;
        match &previous {
            Some(previous) if previous.content != review.content => {
                changes.insert(0, "the source changed".to_owned());
            }
            Some(previous) if previous.binding.candidate != review.binding.candidate => {
                changes.insert(0, format!("the source's name: {} → {}", previous.source, review.source));
            }
            _ => {}
        }

        if !dry_run {
            self.store().write(|tables| {
                let now = under_review(tables, &review.problem, false, Some(version))?;
                check_current(&now, version)?;
                review.draft = now.is_draft();
                let Review { review: id, name, binding, note, .. } = review.clone();
                let event = HistoryEvent::Reviewed { review: id, name, binding, note };
                let number = tables.log(&review.reviewed, Some(&review.problem), event)?;
                Ok::<_, ServiceError>(tables.add_review(number, &review, &plan.candidate, &oracle, environment)?)
            })?;
        }
        Ok(Reviewed { review, previous, changes, source_diff, contents })
    }

    /// Revoking a review again changes nothing.
    pub fn revoke(&self, id: &str, note: Option<String>) -> Result<Review> {
        check_note(note.as_ref())?;
        let revocation = Revocation { act: self.act(), note };
        self.store().write(|tables| {
            let mut review = tables.review(id)?.ok_or_else(|| Missing::Review(id.to_owned()))?;
            if review.revoked.is_none() {
                let event = HistoryEvent::Revoked { review: id.to_owned(), note: revocation.note.clone() };
                tables.log(&revocation.act, Some(&review.problem), event)?;
                tables.add_revocation(id, review.revoked.insert(revocation))?;
            }
            Ok(review)
        })
    }

    pub fn reviews(&self, query: &OfProblem) -> Result<Reviews> {
        let (page, problem) = (PageRequest::new(query.limit, &query.after)?, query.problem.as_deref());
        self.store().read(|tables| {
            check_stored(tables, problem)?;
            let mut reviews = tables.reviews(problem, page.after.unwrap_or(0), page.to_read())?;
            let next = page.cut(&mut reviews, |(number, _)| *number);
            Ok(Reviews { reviews: reviews.into_iter().map(|(_, review)| review).collect(), next })
        })
    }

    /// Returns a diff of the source since the `previous` review, and the other contents that the reviewer should read.
    fn contents(
        &self,
        previous: Option<&Review>,
        review: &Review,
        plan: &Plan,
        oracle: &Oracle,
    ) -> Result<(Option<String>, ShownFiles)> {
        let (source, blobs) = (plan.candidate.program(&review.source, "").files, &self.store().blobs);
        let everything = || FilePairs::of_new_source(&source).with_oracles(None, oracle).show(blobs);
        let Some(previous) = previous else { return Ok((None, everything()?)) };
        let (old_source, old_oracle, author) = self.store().read(|tables| {
            let candidate = tables.candidate(previous.binding.candidate)?;
            let author = version(tables, &previous.problem, previous.version)?.0.added.principal;
            Ok::<_, ServiceError>((
                candidate.program(&previous.source, "").files,
                reviewed_oracle(tables, previous)?,
                author,
            ))
        })?;
        let diff =
            (previous.content != review.content).then(|| source_diff(&old_source, &source, blobs)).transpose()?;
        // A diff is enough only if the rest has been checked. An author's review of their own version does not show that.
        if previous.revoked.is_some() || previous.reviewed.principal == author && author != self.principal {
            return Ok((diff, everything()?));
        }
        Ok((diff, FilePairs::default().with_oracles(Some(&old_oracle), oracle).show(blobs)?))
    }
}

/// Returns the draft if the request asks for it or gives its number, and otherwise the current version.
fn under_review(tables: &Tables<'_>, name: &str, wants_draft: bool, version: Option<u32>) -> Result<CurrentVersion> {
    let now = current(tables, name)?;
    if wants_draft || version.is_some() && version == now.draft { draft(tables, name) } else { Ok(now) }
}

fn check_current(now: &CurrentVersion, reviewed: u32) -> Result<()> {
    let (name, current) = (&now.version.problem, now.version.version);
    if current != reviewed {
        return Err(ServiceError::VersionNotCurrent { problem: name.clone(), current, reviewed });
    }
    Ok(())
}

fn check_binding(stated: &Binding, now: &Binding) -> Result<()> {
    let parts = [
        ("candidate", stated.candidate == now.candidate),
        ("oracle", stated.oracle == now.oracle),
        ("environment", stated.environment == now.environment),
    ];
    parts.into_iter().try_for_each(|(part, is_same)| is_same.then_some(()).ok_or(ServiceError::BindingChanged(part)))
}

fn previous(tables: &Tables<'_>, review: &Review) -> Result<Option<Review>> {
    let mut last = Vec::new();
    for name in review.names() {
        last.extend(tables.last_review_named(&review.problem, name)?);
    }
    if last.is_empty() {
        last.extend(tables.last_review_of(&review.problem, review.binding.candidate)?);
    }
    Ok(last.into_iter().max_by_key(|(number, _)| *number).map(|(_, review)| review))
}
