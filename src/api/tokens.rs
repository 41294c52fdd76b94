//! Requests and replies about tokens.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Role, Token, WrittenTime};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub name: String,
    #[schema(min_items = 1)]
    pub roles: Vec<Role>,
    /// How long the token works, such as `90d`. By default it works until it is revoked.
    pub expires_in: Option<WrittenTime>,
}

// This type has no `Debug`, so that the secret cannot reach a log by accident.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// The secret to send with each request. The daemon never shows it again.
    pub token: String,
    #[serde(flatten)]
    pub details: Token,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenStatus {
    #[serde(flatten)]
    pub details: Token,
    /// This is false once the token has expired or has been revoked.
    pub active: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Tokens {
    /// The newest token of each name, in the order of their names.
    pub tokens: Vec<TokenStatus>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}
