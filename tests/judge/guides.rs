//! The commands in the guides and in the README print what those pages say that they print.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::{Folder, JUDGECTL, SUM, Said};

fn page(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// Runs the text's `sh` blocks as one script. It must print the lines of the `text` blocks, in their order.
fn follow(text: &str) {
    let blocks = |language: &str| -> String {
        text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
    };
    let (folder, binaries) = (Folder::new(), Path::new(JUDGECTL).parent().unwrap().display());
    std::os::unix::fs::symlink(format!("{SUM}/.."), folder.join("fixtures")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &blocks("sh")]).current_dir(folder.path());
    shell.env("XDG_STATE_HOME", folder.path()).env("XDG_CACHE_HOME", folder.path());
    let said = Said::by(shell.env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap())));

    let (wanted, mut printed) = (blocks("text"), said.stdout.lines());
    assert!(!wanted.is_empty(), "the page shows no output");
    for line in wanted.lines() {
        assert!(printed.any(|printed| printed == line), "wanted {line:?} in {}{}", said.stdout, said.stderr);
    }
}

#[test]
fn the_story_of_the_readme_comes_out_as_it_is_told() {
    follow(page("README.md").split("\n## ").find(|it| it.starts_with("What a pass is valid for")).unwrap());
}

#[test]
fn a_setter_finds_a_weak_case_and_stores_the_problem() {
    follow(&page("docs/guides/problem.md"));
}

#[test]
fn a_platforms_backend_corrects_three_of_five_passes_after_a_test_is_fixed() {
    follow(&page("docs/guides/platform.md"));
}

#[test]
fn generated_code_is_scored() {
    follow(&page("docs/guides/generated-code.md"));
}
