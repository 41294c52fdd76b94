//! The engine on its own: these tests open no database and start no scheduler.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::host::Cgroups;
use super::{Engine, Plan, Progress, RunKind, Submission, TemporaryFolder, Tenant, judge};
use crate::config::{Config, Flags};
use crate::model::{Case, Cause, Problem, Program, StatedLimits, Verdict};
use crate::store::Blobs;

/// The engine starts its launchers by running the current executable again, which here is the test binary.
#[ctor::ctor(unsafe)]
fn act_as_launcher_if_asked() {
    if std::env::args().nth(1).as_deref() == Some(crate::exec::LAUNCHER_ROLE) {
        crate::exec::launcher_main();
        std::process::exit(0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_plan_is_judged_with_no_store_and_no_queue() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().canonicalize().unwrap();
    let flags = Flags { state: Some(state.clone()), slots: Some(1), ..Flags::default() };
    let config = Config::load(&flags, "enforcement = 'watchdog'\nlimits.cpu = '30s'").unwrap();
    let temporary = TemporaryFolder::clear_in(&state).unwrap();
    let blobs = Arc::new(Blobs::open(state.join("blobs"), temporary.path.clone()).unwrap());
    let cgroups = Cgroups::claim(config.enforcement).unwrap();
    let engine = Engine::start(config, cgroups, blobs.clone(), temporary, None).await.unwrap();

    let hold = blobs.hold();
    let blob = |text: &str| blobs.add(text.as_bytes(), &hold).unwrap();
    let case = |name: &str, input, answer| Case {
        name: name.to_owned(),
        input: blob(input),
        answer: blob(answer),
        sample: false,
        settings: Default::default(),
    };
    let problem = Problem { cases: vec![case("right", "2 3", "5"), case("wrong", "2 2", "5")], ..Problem::default() };
    let source = "#include <stdio.h>\nint main() { int a, b; scanf(\"%d %d\", &a, &b); printf(\"%d\", a + b); }";
    let submission = Submission {
        name: "sum.c".to_owned(),
        program: Program { files: [("sum.c".to_owned(), blob(source))].into(), language: None, entry: None },
        limits: StatedLimits::default(),
        allowance: problem.allowance(),
        kind: RunKind::Judge { oracle: problem.oracle().into(), fail_fast: false, stored: None },
        hold,
    };
    let context = engine.context(Tenant::daemon(), CancellationToken::new());
    let settings = &context.settings;
    let plan = Plan::new(submission, &settings.config, &blobs, |id| settings.base_environment(id)).unwrap();
    let (binding, seen) = (plan.binding(), Mutex::new(Vec::new()));
    let note = |progress| {
        if let Progress::Case(case) = progress {
            seen.lock().push((case.name().to_owned(), case.verdict()));
        }
    };
    let report = judge(&context, "one", plan, note).await.report;
    engine.stop().await;

    assert_eq!((report.verdict, report.passed, report.total), (Verdict::WrongAnswer, 1, 2), "{report:#?}");
    assert_eq!((report.binding, report.compile.unwrap().execution.cause), (binding, Cause::Exited));
    assert_eq!(seen.into_inner(), [("right".into(), Verdict::Accepted), ("wrong".into(), Verdict::WrongAnswer)]);
    let mut left: Vec<_> = state.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["blobs", "judged.builds", "judged.tmp"]);
}
