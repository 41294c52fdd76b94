//! Records and revokes reviews.

use std::collections::BTreeSet;
use std::time::Duration;

use similar::TextDiff;

use super::present::{reviewed_oracle, revocation};
use super::{Ledger, check_label, check_note, check_stored, current, new_id};
use crate::api::{Code, Fault, ReviewRequest, Reviewed, Reviews};
use crate::judge::Task;
use crate::model::{Binding, Candidate, Happening, Review, Revocation, StatedLimits};
use crate::rules::changes;
use crate::store::{Current, Tables};

/// After this long, a diff settles for being correct and not the shortest.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);

impl Ledger {
    pub fn review(&self, request: ReviewRequest) -> Result<Reviewed, Fault> {
        let ReviewRequest { problem: name, version, source, language, limits, name: given, note, dry_run } = request;
        given.iter().try_for_each(|given| check_label("candidate's name", given))?;
        check_note(note.as_ref())?;
        let seen = self.store().read(|tables| current(tables, &name))?;
        let version = version.unwrap_or(seen.version.version);
        check_current(&seen, version)?;

        // The binding is found as a run's would be, so that the two cannot differ.
        let oracle = seen.problem.oracle();
        let task =
            Task::Judge { oracle: oracle.clone().into(), fail_fast: false, stored: Some((name.clone(), version)) };
        let allowance = seen.problem.allowance();
        let plan =
            self.settings.plan(self.intake().submission((source, language), (limits, allowance.clone()), task)?)?;
        let environment = &plan.environment;
        let example = seen.problem.example(plan.candidate.fingerprint(), given.as_deref(), &plan.name);
        let review = Review {
            review: if dry_run { String::new() } else { new_id() },
            problem: name,
            version,
            binding: Binding::of(&plan.candidate, Some(&oracle), environment),
            name: given.or_else(|| example.clone()),
            example,
            source: plan.name.clone(),
            content: plan.candidate.fingerprint(),
            language: plan.language.clone(),
            limits,
            problem_limits: self.settings.run_limits(&plan.language, StatedLimits::default(), &allowance)?.common,
            note,
            reviewed: self.act(),
            revoked: None,
        };

        let (previous, mut changes) = self.store().read(|tables| {
            let (previous, mut changes) = (previous(tables, &review)?, Vec::new());
            if let Some(previous) = &previous {
                changes.extend(changes::of_oracle(&reviewed_oracle(tables, previous)?, &oracle));
                changes
                    .extend(changes::of_environment(&tables.environment(previous.binding.environment)?, environment));
            }
            Ok::<_, Fault>((previous, changes))
        })?;
        changes.extend(previous.as_ref().and_then(revocation));
        let mut source_diff = None;
        match &previous {
            Some(previous) if previous.content != review.content => {
                changes.insert(0, "the source changed".to_owned());
                source_diff = Some(self.source_diff(previous, (&review, &plan.candidate))?);
            }
            Some(previous) if previous.binding.candidate != review.binding.candidate => {
                changes.insert(0, format!("the source's name: {} → {}", previous.source, review.source));
            }
            _ => {}
        }

        if !dry_run {
            self.store().write(|tables| {
                check_current(&current(tables, &review.problem)?, version)?;
                let Review { review: id, name, binding, note, .. } = review.clone();
                let event = Happening::Reviewed { review: id, name, binding, note };
                let number = tables.log(&review.reviewed, Some(&review.problem), event)?;
                Ok::<_, Fault>(tables.add_review(number, &review, (&plan.candidate, &oracle, environment))?)
            })?;
        }
        Ok(Reviewed { review, previous, changes, source_diff })
    }

    /// Revoking a review again changes nothing.
    pub fn revoke(&self, id: &str, note: Option<String>) -> Result<Review, Fault> {
        check_note(note.as_ref())?;
        let revocation = Revocation { act: self.act(), note };
        self.store().write(|tables| {
            let mut review =
                tables.review(id)?.ok_or_else(|| Code::NotFound.fault(format!("there is no review {id:?}")))?;
            if review.revoked.is_none() {
                let event = Happening::Revoked { review: id.to_owned(), note: revocation.note.clone() };
                tables.log(&revocation.act, Some(&review.problem), event)?;
                tables.add_revocation(id, review.revoked.insert(revocation))?;
            }
            Ok(review)
        })
    }

    pub fn reviews(&self, problem: Option<&str>) -> Result<Reviews, Fault> {
        self.store().read(|tables| {
            check_stored(tables, problem)?;
            Ok(Reviews { reviews: tables.reviews(problem)? })
        })
    }

    fn source_diff(&self, old: &Review, (new, candidate): (&Review, &Candidate)) -> Result<String, Fault> {
        let before =
            self.store().read(|tables| tables.candidate(old.binding.candidate))?.program(&old.source, "").files;
        let after = candidate.program(&new.source, "").files;
        let pairs = match (before.len(), after.len()) {
            (1, 1) => before.keys().zip(after.keys()).collect(),
            _ => before.keys().chain(after.keys()).map(|path| (path, path)).collect::<BTreeSet<_>>(),
        };
        let mut text = String::new();
        for (from, to) in pairs {
            let read =
                |content: Option<&_>| content.map_or(Ok(Vec::new()), |&content| self.store().blobs.read(content));
            let (before, after) = (read(before.get(from))?, read(after.get(to))?);
            let (before, after) = (String::from_utf8_lossy(&before), String::from_utf8_lossy(&after));
            let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(&*before, &*after);
            text += &diff.unified_diff().header(from, to).to_string();
        }
        Ok(text)
    }
}

fn check_current(now: &Current, reviewed: u32) -> Result<(), Fault> {
    let (name, current) = (&now.version.problem, now.version.version);
    if current != reviewed {
        return Err(Code::VersionNotCurrent
            .fault(format!("{name:?} is at version {current}, not {reviewed}: nothing was confirmed")));
    }
    Ok(())
}

fn previous(tables: &Tables<'_>, review: &Review) -> Result<Option<Review>, Fault> {
    let mut last = Vec::new();
    for name in review.names() {
        last.extend(tables.last_review_named(&review.problem, name, true)?);
    }
    if last.is_empty() {
        last.extend(tables.last_review_of(&review.problem, review.binding.candidate)?);
    }
    Ok(last.into_iter().max_by_key(|(number, _)| *number).map(|(_, review)| review))
}
