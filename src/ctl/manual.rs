//! Generates man pages and shell completions from the definitions of the command lines.

use std::fs::{self, File};
use std::path::Path;

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::Code;
use crate::daemon;

#[derive(Clone, Copy, ValueEnum)]
pub enum Binary {
    Judgectl,
    Judged,
}

pub fn completions(judgectl: clap::Command, shell: Shell, binary: Binary) -> CommandResult {
    let (mut command, name) = match binary {
        Binary::Judgectl => (judgectl, "judgectl"),
        Binary::Judged => (daemon::DaemonArguments::command(), "judged"),
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, name, &mut script);
    Stream::Out.print(&String::from_utf8_lossy(&script));
    Ok(Status::Passed)
}

pub fn man_pages(judgectl: clap::Command, folder: &Path) -> CommandResult {
    let write = || {
        let [commands, daemons] = ["man1", "man8"].map(|section| folder.join(section));
        [&commands, &daemons].into_iter().try_for_each(fs::create_dir_all)?;
        clap_mangen::generate_to(judgectl, commands)?;
        clap_mangen::Man::new(daemon::DaemonArguments::command())
            .section("8")
            .render(&mut File::create(daemons.join("judged.8"))?)
    };
    write()
        .map(|()| Status::Passed)
        .map_err(|error| Code::BadInput.fault(format!("cannot write to {}: {error}", folder.display())))
}
