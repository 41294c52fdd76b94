//! Says before a job which Python modules its formats' own harnesses have, and the daemon lacks.

use super::options::{EvalOptions, Observer};
use super::tasks::Tasks;
use crate::client::Client;
use crate::client::reference::{source, with_or_without_packages};
use crate::import::SampleProgram;
use crate::model::Report;

pub async fn warn_of_missing(client: &Client, tasks: &Tasks, options: &EvalOptions, observer: &dyn Observer) {
    let (modules, language) = (tasks.modules(), options.language.as_deref().filter(|id| *id != "python"));
    if modules.is_empty() || language.is_some_and(|id| !id.starts_with("py")) {
        return;
    }
    let execute = async |program: &SampleProgram| {
        let request = serde_json::json!({"source": source(program), "language": program.language, "record": false});
        client.post::<Report>("/v1/executions", &request).await
    };
    // If Python does not work at all, each sample's result says so.
    let Ok(report) = with_or_without_packages(&SampleProgram::finding_missing(modules.keys(), language), execute).await
    else {
        return;
    };
    let printed = report.cases.first().and_then(|case| case.whole()?.stdout.clone()).unwrap_or_default();
    for (name, count) in modules.iter().filter(|(name, _)| printed.split_whitespace().any(|it| it == *name)) {
        observer.warn(&format!(
            "the Python module {name} is missing, and the benchmark's own harness has it for {count} of these tasks: install it, \
             or samples and tests that use it will fail"
        ));
    }
}
