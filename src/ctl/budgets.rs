//! `judgectl budget`.

use std::path::PathBuf;

use clap::Subcommand;

use super::flags::PageFlags;
use super::flags::not_empty;
use super::layout::more;
use super::layout::{Cell, Table, fact, line};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::{Balance, Balances, BudgetRequest};
use crate::client::route;
use crate::describe::{self, count};

#[derive(Subcommand)]
pub enum BudgetCommand {
    /// Allow a number of runs on a problem's current oracle and limits
    Open {
        /// A stored problem
        problem: PathBuf,
        #[arg(long, value_name = "N")]
        attempts: u32,
        /// The only caller who may spend it: a user, or token:NAME [default: anyone who knows its id]
        #[arg(long = "for", value_name = "USER")]
        holder: Option<String>,
    },
    /// Show a budget's attempts, and how many are left
    Show {
        #[arg(value_parser = not_empty())]
        budget: String,
    },
    /// List budgets
    List {
        /// A stored problem [default: all]
        problem: Option<PathBuf>,
        #[command(flatten)]
        page: PageFlags,
    },
    /// Close a budget permanently
    Close {
        #[arg(value_parser = not_empty())]
        budget: String,
    },
}

pub async fn perform(session: &Session, command: &BudgetCommand) -> CommandResult {
    let client = &session.client;
    let balance: Balance = match command {
        BudgetCommand::Open { problem, attempts, holder } => {
            let (problem, _) = session.stored(problem).await?;
            client.post("/v1/budgets", &BudgetRequest { problem, attempts: *attempts, holder: holder.clone() }).await?
        }
        BudgetCommand::Show { budget } => client.get(&route("/v1/budgets/{}", budget), &()).await?,
        BudgetCommand::Close { budget } => client.post(&route("/v1/budgets/{}/close", budget), &()).await?,
        BudgetCommand::List { problem, page } => {
            let query = page.of_problem(session.maybe_stored(problem).await?);
            session.present(&client.list("/v1/budgets", &query).await?, table);
            return Ok(Status::Passed);
        }
    };
    session.present(&balance, detail);
    Ok(Status::Passed)
}

fn table(balances: &Balances) -> String {
    let mut table = Table::new("BUDGET PROBLEM ATTEMPTS");
    for balance in &balances.budgets {
        table.row([&balance.budget.budget, &balance.budget.problem, &summary(balance)].map(Into::into), &[]);
    }
    table.or("there are no budgets") + &more(&balances.next)
}

fn detail(balance: &Balance) -> String {
    let (budget, stream, mut attempts) = (&balance.budget, Stream::Out, Table::new("ATTEMPT VERDICT RUN"));
    for (attempt, number) in balance.spent.iter().zip(1u32..) {
        attempts.row([number.to_string().into(), Cell::verdict(attempt.verdict), (&attempt.run).into()], &[]);
    }
    line(&format!("{}: {}", budget.problem, summary(balance)))
        + &fact("budget", &budget.budget, stream)
        + &fact("oracle", &budget.oracle.to_string(), stream)
        + &fact("limits", &describe::limits(&budget.limits).unwrap_or_default(), stream)
        + &fact(
            "for",
            &budget.holder.as_ref().map_or("anyone who knows its id".to_owned(), ToString::to_string),
            stream,
        )
        + &fact("opened", &format!("by {}", budget.opened), stream)
        + &attempts.or("no attempt has been made")
}

fn summary(Balance { budget, spent, running, left, passed }: &Balance) -> String {
    let parts = [
        Some(format!("{} of {} spent", spent.len(), count(budget.attempts as usize, "attempt"))),
        (*running > 0).then(|| format!("{running} running")),
        passed.then(|| "passed".to_owned()),
        Some(budget.closed.as_ref().map_or(format!("{left} left"), |why| format!("closed: {why}"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
