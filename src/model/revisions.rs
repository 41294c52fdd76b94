//! A stored result becomes stale only if a digest changes. So a change to the code that decides verdicts has to raise a
//! revision, and this test fails until someone has decided whether that is needed.
//!
//! The harness and the system call policy need no revision, because digests cover their content.

use std::path::Path;

use walkdir::WalkDir;

use super::{ATTRIBUTION_REVISION, COMPARISON_REVISION, Encoding, HARNESS_REVISION, SANDBOX_REVISION};

struct Pin {
    name: &'static str,
    current: u32,
    /// The files and folders below `src` that this revision covers.
    code: &'static [&'static str],
    /// The revision and the fingerprint of that code, when the two were last compared.
    pinned: (u32, &'static str),
}

const PINS: [Pin; 4] = [
    Pin {
        name: "SANDBOX_REVISION",
        current: SANDBOX_REVISION,
        code: &[
            "build/compile.rs",
            "build/java.rs",
            "build/preload.rs",
            "build/prepared.rs",
            "build/recipe.rs",
            "build/startable.rs",
            "cgroup/control.rs",
            "cgroup/group.rs",
            "exec",
            "model/limits.rs",
            "rules/header.rs",
            "rules/java.rs",
            "sandbox",
            "sys/ipc.rs",
            "sys/launch",
            "sys/process.rs",
            "sys/procfs.rs",
            "sys/seccomp.rs",
            "sys/trace.rs",
        ],
        pinned: (4, "562a4cd93dd09337"),
    },
    Pin {
        name: "ATTRIBUTION_REVISION",
        current: ATTRIBUTION_REVISION,
        code: &["rules/attribute.rs", "rules/phrases.rs"],
        pinned: (3, "2337a24241e6525a"),
    },
    Pin {
        name: "COMPARISON_REVISION",
        current: COMPARISON_REVISION,
        code: &[
            "engine/candidate.rs",
            "engine/case.rs",
            "engine/communication.rs",
            "engine/helper.rs",
            "rules/compare",
            "rules/ruling.rs",
            "rules/score.rs",
        ],
        pinned: (1, "ef6bebc68ac93d53"),
    },
    Pin {
        name: "HARNESS_REVISION",
        current: HARNESS_REVISION,
        code: &[
            "build/harness.rs",
            "drivers/calls.rs",
            "drivers/go.rs",
            "drivers/mod.rs",
            "engine/call.rs",
            "engine/function.rs",
            "engine/session.rs",
            "model/signature.rs",
            "rules/calls",
            "rules/function.rs",
        ],
        pinned: (2, "059b89c6bfff84dc"),
    },
];

/// Returns a hash of the code, which ignores tests, comments, imports and spacing.
fn fingerprint(code: &[&str]) -> String {
    let (source, mut encoding) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Encoding::new("code"));
    let left_out = regex::Regex::new(r"(?m)^#\[cfg\((all\()?test(?s:.*)|^\s*//.*|^(pub )?use [^;]*;").unwrap();
    for entry in code.iter().flat_map(|path| WalkDir::new(source.join(path)).sort_by_file_name()).map(Result::unwrap) {
        if entry.file_type().is_file() && entry.file_name() != "tests.rs" {
            let text = std::fs::read_to_string(entry.path()).unwrap();
            encoding.field("file", left_out.replace_all(&text, "").split_whitespace().collect::<String>());
        }
    }
    encoding.finish().hex()[..16].to_owned()
}

#[test]
fn each_revision_has_been_compared_with_its_code() {
    let moved = PINS.iter().filter_map(|Pin { name, current, code, pinned }| {
        let now = fingerprint(code);
        (*pinned != (*current, &now)).then(|| format!("{name}: pinned: ({current}, {now:?})"))
    });
    let moved = moved.collect::<Vec<_>>().join("\n");
    assert!(
        moved.is_empty(),
        "Code that decides verdicts has changed. If any verdict can differ from the last release's, raise the \
         revision and say so in CHANGELOG.md. Then put the new pins in {}:\n{moved}",
        file!()
    );
}
