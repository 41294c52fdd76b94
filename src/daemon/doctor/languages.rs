//! Tries each language on its own small program.

use crate::api::{Finding, Health};
use crate::build::selftest;
use crate::engine::RunContext;
use crate::model::Language;

/// How much of a failure is shown. A broken compiler can print thousands of lines, and the first ones name the cause.
const MAX_LINES: usize = 4;
const MAX_LINE_LENGTH: usize = 300;

pub async fn check(id: &str, language: &Language, context: &RunContext) -> Finding {
    let toolchain = match context.settings.toolchains.get(id) {
        Ok(toolchain) => toolchain,
        Err(error) => {
            let advice = match language.debian_advice() {
                [] => "install it where the daemon's PATH finds it, if you need this language".to_owned(),
                packages => format!("on Debian, install {}, if you need this language", packages.join(" ")),
            };
            return Finding::new(id, Health::Warning, briefly(&error.to_string()), Some(&advice));
        }
    };
    let version = &toolchain.identity.version;
    match selftest(&context.builder(), &toolchain).await {
        // Not every language for helpers has a source that can print.
        Ok(()) if language.selftest.is_none() && language.helpers_only => {
            Finding::new(id, Health::Ok, format!("{version}: found"), None)
        }
        Ok(()) if toolchain.language.selftest.is_none() => Finding::new(
            id,
            Health::Warning,
            format!("{version}: found, but not tried"),
            Some("give the language a `selftest`"),
        ),
        Ok(()) => Finding::new(id, Health::Ok, format!("{version}: built and ran a program"), None),
        Err(error) => {
            let advice = "repair the toolchain, or the language's commands and mounts";
            Finding::new(id, Health::Failed, briefly(&error.to_string()), Some(advice))
        }
    }
}

fn briefly(failure: &str) -> String {
    let lines: Vec<_> = failure.lines().filter(|line| !line.trim().is_empty()).collect();
    let shown = lines.iter().take(MAX_LINES).map(|line| console::truncate_str(line, MAX_LINE_LENGTH, "…").into_owned());
    let more = (lines.len() > MAX_LINES).then(|| format!("({} more lines)", lines.len() - MAX_LINES));
    shown.chain(more).collect::<Vec<_>>().join("\n")
}
