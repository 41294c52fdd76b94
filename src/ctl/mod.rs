//! `judgectl`: its commands, and its exit status.

mod arguments;
mod local;
mod render;
mod requests;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use serde::Serialize;

use self::arguments::{Arguments, Command};
use self::local::PrivateDaemon;
use self::render::Progress;
use self::requests::Files;
use self::terminal::{Stream, notice};
use crate::api::{Code, DEFAULT_SOCKET, Fault, Health};
use crate::client::Client;
use crate::config::Flags;
use crate::model::{Report, Verdict};

#[derive(Clone, Copy)]
enum Status {
    Passed = 0,
    NotPassed = 1,
    BadInput = 2,
    JudgeFailed = 3,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            print_json(&Code::BadInput.fault(error.to_string().split("\n\n").next().unwrap_or_default()));
        }
        error.exit()
    });
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| Code::Internal.fault(error));
    let status = runtime.and_then(|runtime| runtime.block_on(perform(&arguments))).unwrap_or_else(|fault| {
        notice(&fault.detail);
        if arguments.json {
            print_json(&fault);
        }
        if fault.status >= 500 || fault.code == Code::ToolchainMissing { Status::JudgeFailed } else { Status::BadInput }
    });
    ExitCode::from(if terminal::output_was_lost() { Status::JudgeFailed } else { status } as u8)
}

async fn perform(arguments: &Arguments) -> Result<Status, Fault> {
    let (json, mut files) = (arguments.json, Files::default());
    match &arguments.command {
        Command::Run(run) => {
            let request = requests::run(run, &mut files)?;
            let (client, _daemon) = connect(arguments)?;
            client.upload(&files.paths).await?;
            let mut progress = Progress::new(request.problem.cases.iter().map(|case| case.name.as_str()), !json);
            let report = client.judge("/v1/runs", &request, |event| progress.show(event)).await?;
            drop(progress);
            present(json, &report, || Stream::Out.print(&render::conclusion(&report, Stream::Out)));
            Ok(status(&report))
        }
        Command::Exec(exec) => {
            let request = requests::exec(exec, &mut files)?;
            let (client, _daemon) = connect(arguments)?;
            client.upload(&files.paths).await?;
            let report = client.judge("/v1/executions", &request, drop).await?;
            if !json && report.cases.iter().any(|case| case.stdout_digest.is_some()) {
                terminal::relay(client.stdout(&report.run).await?).await.map_err(|error| client.lost(error))?;
            }
            present(json, &report, || Stream::Err.print(&render::lone_execution(&report, Stream::Err)));
            Ok(status(&report))
        }
        Command::Show { run } => {
            let (client, _daemon) = connect(arguments)?;
            let report = client.report(run).await?;
            present(json, &report, || Stream::Out.print(&render::stored(&report)));
            Ok(status(&report))
        }
        Command::Doctor => {
            let (client, _daemon) = connect(arguments)?;
            let diagnosis = client.doctor().await?;
            present(json, &diagnosis, || Stream::Out.print(&render::diagnosis(&diagnosis)));
            let failed =
                diagnosis.checks.iter().chain(&diagnosis.languages).any(|finding| finding.status == Health::Failed);
            Ok(if failed { Status::NotPassed } else { Status::Passed })
        }
    }
}

/// A private daemon stops when it is dropped.
fn connect(arguments: &Arguments) -> Result<(Client, Option<PrivateDaemon>), Fault> {
    match (arguments.local, &arguments.socket) {
        (true, Some(_)) => Err(Code::BadInput.fault("pass either --socket or --local, not both")),
        (true, None) => {
            PrivateDaemon::start(&arguments.daemon).map(|(daemon, socket)| (Client::new(socket), Some(daemon)))
        }
        (false, _) if arguments.daemon != Flags::default() => Err(Code::BadInput.fault(
            "--config, --state, --slots, --enforcement and --isolation set up a private daemon, so they need --local",
        )),
        (false, socket) => {
            let from_env = || std::env::var_os("JUDGED_SOCKET").filter(|path| !path.is_empty()).map(PathBuf::from);
            Ok((Client::new(socket.clone().or_else(from_env).unwrap_or_else(|| DEFAULT_SOCKET.into())), None))
        }
    }
}

fn status(report: &Report) -> Status {
    match report.verdict {
        Verdict::Accepted => Status::Passed,
        Verdict::JudgeError => Status::JudgeFailed,
        Verdict::WrongAnswer
        | Verdict::TimeLimit
        | Verdict::MemoryLimit
        | Verdict::OutputLimit
        | Verdict::RuntimeError
        | Verdict::CompileError => Status::NotPassed,
    }
}

fn present(json: bool, document: &impl Serialize, for_people: impl FnOnce()) {
    if json { print_json(document) } else { for_people() }
}

fn print_json(document: &impl Serialize) {
    let text = serde_json::to_string_pretty(document).expect("the API's types have only string keys");
    Stream::Out.print(&(terminal::escape_in_json(&text) + "\n"));
}
