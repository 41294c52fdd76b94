//! The Python files that run both sides of a function task (docs/functions.md), and those that fork ordinary programs.

use std::sync::LazyLock;

use super::{Digest, Encoding};

macro_rules! files {
    ($($path:literal),+) => { [$(($path, include_str!(concat!("../harness/", $path)))),+] };
}

/// Each file's path and content. The first file is the entry point.
pub const HARNESS: &[(&str, &str)] = &files![
    "main.py",
    "judged_harness/__init__.py",
    "judged_harness/calls.py",
    "judged_harness/candidate.py",
    "judged_harness/channel.py",
    "judged_harness/class_copies.py",
    "judged_harness/discovery.py",
    "judged_harness/errors.py",
    "judged_harness/evalplus.py",
    "judged_harness/evalplus_inputs.py",
    "judged_harness/graph.py",
    "judged_harness/guards.py",
    "judged_harness/handles.py",
    "judged_harness/objects.py",
    "judged_harness/peer.py",
    "judged_harness/reference.py",
    "judged_harness/rehearsal.py",
    "judged_harness/remote.py",
    "judged_harness/slips.py",
    "judged_harness/tally.py",
    "judged_harness/task_classes.py",
    "judged_harness/tests.py",
    "judged_harness/together.py",
    "judged_harness/tolerance.py",
    "judged_harness/trial.py",
    "judged_harness/values.py",
    "judged_zygote.py"
];

/// The files of a zygote for ordinary programs.
pub const SCRIPT_ZYGOTE: &[(&str, &str)] =
    &[("warnings.py", include_str!("../harness/judged_script.py")), files!["judged_zygote.py"][0]];

pub fn harness_digest() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| digest_of(HARNESS));
    *DIGEST
}

pub fn script_zygote_digest() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| digest_of(SCRIPT_ZYGOTE));
    *DIGEST
}

fn digest_of(files: &[(&str, &str)]) -> Digest {
    let mut encoding = Encoding::new("judged.harness.1");
    for (name, text) in files {
        encoding.field("name", name).field("content", Digest::of(text.as_bytes()));
    }
    encoding.finish()
}
