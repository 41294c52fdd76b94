//! `judgectl`: its commands, and its exit status.

mod add;
mod arguments;
mod budgets;
mod cache;
mod eval;
mod hosts;
mod layout;
mod local;
mod manual;
mod pins;
mod problems;
mod queue;
mod reference;
mod report;
mod requests;
mod results;
mod reviews;
mod runs;
mod session;
mod terminal;
mod upkeep;
mod verify;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::session::{Session, print_json};
use self::terminal::notice;
use crate::api::{Code, CollectRequest, Fault, Recent};

type Outcome = Result<Status, Fault>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Passed = 0,
    NotPassed = 1,
    BadInput = 2,
    JudgeFailed = 3,
}

impl Status {
    fn of(fault: &Fault) -> Self {
        match fault.code {
            Code::BudgetSpent | Code::BudgetClosed | Code::BudgetRequired => Self::NotPassed,
            Code::ToolchainMissing | Code::CheckerUnusable => Self::JudgeFailed,
            _ if fault.status >= 500 => Self::JudgeFailed,
            _ => Self::BadInput,
        }
    }

    fn passed_if(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::NotPassed }
    }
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
        let fault = match arguments.command.problem() {
            Some(name) if fault.code == Code::NotFound => {
                Code::BadInput.fault(format!("{fault}; for a folder, write ./{}", name.display()))
            }
            _ => fault,
        };
        notice(&fault.detail);
        if arguments.json {
            print_json(&fault);
        }
        Status::of(&fault)
    });
    ExitCode::from(if terminal::output_was_lost() { Status::JudgeFailed } else { status } as u8)
}

async fn perform(arguments: &Arguments) -> Outcome {
    let open = || Session::open(arguments);
    match &arguments.command {
        Command::Run(run) => runs::run(arguments, run).await,
        Command::Exec(exec) => runs::exec(arguments, exec).await,
        Command::Verify(verify) => verify::perform(arguments, verify).await,
        Command::Eval(eval) => eval::perform(arguments, eval).await,
        Command::Show { run, source: false } => runs::show(&open()?, run).await,
        Command::Show { run, source: true } => runs::source(&open()?, run).await,
        Command::Wait { run } => runs::wait(&open()?, run).await,
        Command::Cancel { run } => runs::cancel(&open()?, run).await,
        Command::Queue => queue::queue(&open()?).await,
        &Command::Runs { verdict, limit } => queue::recent(&open()?, &Recent { verdict, limit }).await,
        Command::Completions { shell, binary } => manual::completions(*shell, *binary),
        Command::ManPages { folder } => manual::man_pages(folder),
        Command::Replay { run } => runs::replay(&open()?, run).await,
        Command::Problem(command) => problems::perform(arguments, command).await,
        Command::Review(review) => reviews::review(&open()?, review).await,
        Command::Reviews { problem } => reviews::reviews(&open()?, problem).await,
        Command::Revoke { review, note } => reviews::revoke(&open()?, review, note.clone()).await,
        Command::Accept(accept) => results::accept(&open()?, accept).await,
        Command::Status(selection) => results::status(&open()?, selection).await,
        Command::Rejudge(rejudge) => results::rejudge(&open()?, rejudge).await,
        Command::Budget(command) => budgets::perform(&open()?, command).await,
        Command::History { problem, after } => upkeep::history(&open()?, problem, *after).await,
        Command::Backup { file } => upkeep::backup(&open()?, file).await,
        Command::Check => upkeep::check(&open()?).await,
        &Command::Gc { older_than, dry_run } => {
            upkeep::collect(&open()?, &CollectRequest { older_than, dry_run }).await
        }
        Command::Hosts { command } => hosts::perform(&open()?, command.as_ref()).await,
        Command::Whoami => upkeep::whoami(&open()?).await,
        Command::Doctor => upkeep::doctor(&open()?).await,
    }
}
