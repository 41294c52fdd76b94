//! `judgectl`: its commands and their output.

mod add;
mod arguments;
mod budgets;
mod build;
mod console;
mod eval;
mod exec;
mod export;
mod flags;
mod hosts;
mod inbox;
mod jobs;
mod languages;
mod layout;
mod listing;
mod local;
mod manual;
mod pins;
mod problems;
mod queue;
mod report;
mod requests;
mod results;
mod reviews;
mod runs;
mod session;
mod starter;
mod status;
mod stored;
mod stress;
mod terminal;
mod tokens;
mod upkeep;
mod verify;

use std::process::ExitCode;

use clap::CommandFactory;

use self::arguments::{Arguments, CtlCommand};
use self::session::{Session, print_json};
use self::status::{CommandResult, Status};
use self::terminal::notice;
use crate::api::{CancelRequest, Code, CollectRequest, EraseRequest, Fault, RequestField};

pub fn main() -> ExitCode {
    let arguments = Arguments::read(std::env::args_os().collect()).unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            print_json(&Code::BadInput.fault(error.to_string().split("\n\n").next().unwrap_or_default()));
        }
        error.exit()
    });
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| Code::Internal.fault(error));
    let status = runtime.and_then(|runtime| runtime.block_on(perform(&arguments))).unwrap_or_else(|fault| {
        let fault = match arguments.command.problem() {
            Some(name) if fault.code == Code::NotFound => {
                Code::BadInput.fault(format!("{fault}; for a folder, write ./{}", name.display()))
            }
            _ => fault,
        };
        let fault = with_flag_advice(fault);
        notice(&fault.detail);
        if arguments.global.json {
            print_json(&fault);
        }
        Status::of(&fault)
    });
    ExitCode::from(if terminal::output_was_lost() { Status::JudgeFailed } else { status } as u8)
}

/// Moves the daemon's advice into the message, and names the flag with which the user can follow that advice.
fn with_flag_advice(fault: Fault) -> Fault {
    if fault.code == Code::ValidationFailed {
        return Fault {
            detail: format!("{}\nTo store the problem anyway, pass --skip-validators", fault.detail.trim_end()),
            ..fault
        };
    }
    let flag = match fault.field.filter(|_| fault.advice.is_some()) {
        Some(RequestField::Language) => " with --lang",
        Some(RequestField::SourceEntry) => " with --entry",
        Some(RequestField::Budget) => " with --budget",
        Some(RequestField::OlderThan) => " with --older-than",
        Some(RequestField::Source) | None => "",
    };
    Fault { detail: format!("{fault}{flag}"), advice: None, ..fault }
}

async fn perform(arguments: &Arguments) -> CommandResult {
    let global = &arguments.global;
    let open = || Session::open(global);
    match &arguments.command {
        CtlCommand::Run(run) => runs::run(global, run).await,
        CtlCommand::Exec(exec) => exec::exec(global, exec).await,
        CtlCommand::Starter(command) => starter::perform(global, command).await,
        CtlCommand::Serve => local::serve(global),
        CtlCommand::Verify(verify) => verify::perform(global, verify).await,
        CtlCommand::Stress(stress) => stress::perform(global, stress).await,
        CtlCommand::Eval(eval) => eval::perform(global, eval).await,
        CtlCommand::Show { run, source: false } => runs::show(&open()?, run).await,
        CtlCommand::Show { run, source: true } => runs::source(&open()?, run).await,
        CtlCommand::Wait { run } => runs::wait(&open()?, run).await,
        CtlCommand::Cancel { run: Some(run), .. } => runs::cancel(&open()?, run).await,
        CtlCommand::Cancel { run: None, principal, share } => {
            let request = CancelRequest { principal: principal.clone().unwrap_or_default(), share: share.clone() };
            runs::cancel_all(&open()?, &request).await
        }
        CtlCommand::Queue(page) => queue::queue(&open()?, page).await,
        CtlCommand::Runs(flags) => listing::runs(&open()?, flags).await,
        CtlCommand::Events { after, no_follow } => listing::events(&open()?, after.clone(), !no_follow).await,
        CtlCommand::Completions { shell, binary } => manual::completions(Arguments::command(), *shell, *binary),
        CtlCommand::ManPages { folder } => manual::man_pages(Arguments::command(), folder),
        CtlCommand::Replay { run } => runs::replay(&open()?, run).await,
        CtlCommand::Problem(command) => problems::perform(global, command).await,
        CtlCommand::Review(review) => reviews::review(&open()?, review).await,
        CtlCommand::Inbox { problem, page } => inbox::inbox(&open()?, problem, page).await,
        CtlCommand::Reviews { problem, page } => reviews::reviews(&open()?, problem, page).await,
        CtlCommand::Revoke { review, note } => reviews::revoke(&open()?, review, note.clone()).await,
        CtlCommand::Accept(accept) => results::accept(&open()?, accept).await,
        CtlCommand::Status { selection, page } => results::status(&open()?, selection, page).await,
        CtlCommand::Job(command) => jobs::perform(&open()?, command).await,
        CtlCommand::Rejudge(rejudge) => results::rejudge(&open()?, rejudge).await,
        CtlCommand::Budget(command) => budgets::perform(&open()?, command).await,
        CtlCommand::History { problem, after } => upkeep::history(&open()?, problem, *after).await,
        CtlCommand::Backup { file } => upkeep::backup(&open()?, file).await,
        CtlCommand::Check => upkeep::check(&open()?).await,
        &CtlCommand::Gc { older_than, dry_run } => {
            upkeep::collect(&open()?, &CollectRequest { older_than, dry_run }).await
        }
        CtlCommand::Erase { labels, dry_run } => {
            upkeep::erase(&open()?, &EraseRequest { labels: flags::labels(labels)?, dry_run: *dry_run }).await
        }
        CtlCommand::Hosts { command } => hosts::perform(&open()?, command.as_ref()).await,
        CtlCommand::Token(command) => tokens::perform(&open()?, command).await,
        CtlCommand::Console(flags) => console::perform(open()?, flags).await,
        CtlCommand::Languages => languages::languages(&open()?).await,
        CtlCommand::Whoami => upkeep::whoami(&open()?).await,
        CtlCommand::Doctor => upkeep::doctor(&open()?).await,
    }
}
