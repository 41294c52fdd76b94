//! Checks that a toolchain works at all, by building and running the language's own small test program.

use std::io::{self, Read};
use std::sync::atomic::Ordering;

use super::compile::{Builder, Built, JobRunner};
use super::recipe::Recipe;
use crate::error::{Error, Result};
use crate::model::StatedLimits;
use crate::toolchain::Toolchain;

/// Runs the selftest, unless the toolchain has already been seen to work. Call this before a CE or an RE is blamed on
/// a candidate.
pub async fn ensure_toolchain_works(builder: &Builder<'_, impl JobRunner>, toolchain: &Toolchain) -> Result<()> {
    // No caller waits for another caller's selftest. A waiting live run would reserve the slot that a bulk run needs to
    // finish that selftest.
    if !toolchain.proven.load(Ordering::Relaxed) {
        selftest(builder, toolchain).await.map_err(|error| match builder.cancel.is_cancelled() {
            true => Error::new("the run was cancelled before its toolchain had shown that it works"),
            false => error,
        })?;
        toolchain.proven.store(true, Ordering::Relaxed);
    }
    Ok(())
}

pub async fn selftest(builder: &Builder<'_, impl JobRunner>, toolchain: &Toolchain) -> Result<()> {
    let language = &toolchain.language;
    let Some(source) = &language.selftest else {
        return Ok(());
    };
    let broken = |what: &str, output: &str| {
        let version = &toolchain.identity.version;
        Error::new(format!("the toolchain ({version}) fails its own selftest, whose {what}: {}", output.trim()))
    };
    let recipe = Recipe::of_text(&language.source, source, builder.temporary)?;
    let limits =
        StatedLimits { pids: language.pids, cpu: builder.config.compile_limits.cpu, ..StatedLimits::default() };
    // A cached build would not show that the compiler works.
    let program = match builder.build_afresh(toolchain, &recipe, &limits.resolve().map_err(Error::new)?).await? {
        Built { executable: Some(program), .. } => program,
        Built { compile, .. } => {
            let (how, output) = compile.map(|it| (it.execution.explanation, it.message)).unwrap_or_default();
            return Err(broken(&format!("compiler {how}"), &output));
        }
    };
    let executed =
        builder.runner.execute(&program.job(None, 2048), |output, _| io::read_to_string(output.take(64))).await;
    match (executed.execution.failure(), executed.inspected) {
        (None, Some(output)) if output.trim() == "ok" => Ok(()),
        (None, output) => Err(broken("output is not \"ok\"", &output.unwrap_or_default())),
        (Some(_), _) => Err(broken(&format!("program {}", executed.execution.explanation), &executed.stderr)),
    }
}
