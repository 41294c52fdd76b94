//! Decides which waiting jobs may overtake the others, so that one principal cannot hold up everyone's runs.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::model::{Admission, Line};

/// The runs that a worker has begun, or that are on the express track.
#[derive(Default)]
pub struct ServedRuns(Mutex<HashMap<String, ServedRun>>);

struct ServedRun {
    line: Line,
    is_express: bool,
}

impl ServedRuns {
    pub fn mark_begun(&self, admission: &Admission) {
        let begun = || ServedRun { line: admission.line(), is_express: false };
        self.0.lock().entry(admission.run.clone()).or_insert_with(begun);
    }

    /// Returns whether the run gets a place on the express track. It does if no other run of its line is being served,
    /// and its principal has fewer than `max_of_principal` places.
    pub fn try_express(&self, admission: &Admission, max_of_principal: usize) -> bool {
        let (mut runs, line) = (self.0.lock(), admission.line());
        let places = runs.values().filter(|run| run.is_express && run.line.principal == line.principal).count();
        let is_granted = places < max_of_principal && runs.values().all(|run| run.line != line);
        if is_granted {
            runs.insert(admission.run.clone(), ServedRun { line, is_express: true });
        }
        is_granted
    }

    pub fn remove(&self, run: &str) {
        self.0.lock().remove(run);
    }
}
