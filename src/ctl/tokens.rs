//! `judgectl token`.

use super::flags::PageFlags;
use super::flags::not_empty;
use super::layout::more;
use super::layout::{Table, line};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::notice;
use crate::api::{NewToken, TokenRequest, TokenStatus, Tokens};
use crate::client::route;
use crate::model::{Role, Token, WrittenTime};

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Create a token and print it. The daemon never shows it again
    Add {
        /// The name under which the history and the journal record what this token does
        #[arg(value_parser = not_empty())]
        name: String,
        /// Any of submit, backend, author, review, accept and admin
        #[arg(long, value_name = "ROLE,...", value_delimiter = ',', required = true)]
        roles: Vec<Role>,
        /// How long the token works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        expires: Option<WrittenTime>,
    },
    /// List the tokens, without their secrets
    List(PageFlags),
    /// Make a token stop working at once
    Revoke {
        #[arg(value_parser = not_empty())]
        name: String,
    },
}

pub async fn perform(session: &Session, command: &TokenCommand) -> CommandResult {
    let client = &session.client;
    match command {
        TokenCommand::Add { name, roles, expires } => {
            let request = TokenRequest { name: name.clone(), roles: roles.clone(), expires_in: *expires };
            // The token is alone on stdout, so that it can be sent straight to a file.
            session.present(&client.post("/v1/tokens", &request).await?, |new: &NewToken| {
                notice(&format!("added the token {name}. Keep it now, because it is never shown again"));
                line(&new.token)
            });
        }
        TokenCommand::List(page) => session.present(&client.list("/v1/tokens", &page.paging()).await?, table),
        TokenCommand::Revoke { name } => {
            let revoked: TokenStatus = client.post(&route("/v1/tokens/{}/revoke", name), &()).await?;
            session.present(&revoked, |_| line(&format!("the token {name} is revoked")));
        }
    }
    Ok(Status::Passed)
}

fn table(Tokens { tokens, next }: &Tokens) -> String {
    let mut table = Table::new("NAME ROLES STATE EXPIRES ADDED");
    for TokenStatus { details: Token { name, roles, added, expires, revoked }, active } in tokens {
        let roles = roles.iter().map(Role::to_string).collect::<Vec<_>>().join(",");
        let state = match (active, revoked) {
            (true, _) => "active",
            (false, Some(_)) => "revoked",
            (false, None) => "expired",
        };
        table.row(
            [name, &roles, state, expires.as_deref().unwrap_or("never"), &format!("by {added}")].map(Into::into),
            &[],
        );
    }
    table.or("there are no tokens") + &more(next)
}
