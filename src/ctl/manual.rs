//! Man pages and shell completions, made from the command lines themselves.

use std::fs::{self, File};
use std::path::Path;

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::arguments::Arguments;
use super::terminal::Stream;
use super::{Outcome, Status};
use crate::api::Code;
use crate::daemon;

#[derive(Clone, Copy, ValueEnum)]
pub enum Binary {
    Judgectl,
    Judged,
}

pub fn completions(shell: Shell, binary: Binary) -> Outcome {
    let (mut command, name) = match binary {
        Binary::Judgectl => (Arguments::command(), "judgectl"),
        Binary::Judged => (daemon::Arguments::command(), "judged"),
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, name, &mut script);
    Stream::Out.print(&String::from_utf8_lossy(&script));
    Ok(Status::Passed)
}

pub fn man_pages(folder: &Path) -> Outcome {
    let write = || {
        let [commands, daemons] = ["man1", "man8"].map(|section| folder.join(section));
        [&commands, &daemons].into_iter().try_for_each(fs::create_dir_all)?;
        clap_mangen::generate_to(Arguments::command(), commands)?;
        clap_mangen::Man::new(daemon::Arguments::command())
            .section("8")
            .render(&mut File::create(daemons.join("judged.8"))?)
    };
    write()
        .map(|()| Status::Passed)
        .map_err(|error| Code::BadInput.fault(format!("cannot write to {}: {error}", folder.display())))
}
