//! Adds, lists and revokes tokens.

use std::time::Duration;

use jiff::Timestamp;

use super::caller::Caller;
use super::checks::check_label;
use super::credentials::generate;
use super::error::{Missing, Result, ServiceError};
use super::paging::PageRequest;
use crate::api::{NewToken, Paging, TokenRequest, TokenStatus, Tokens};
use crate::model::{AuditInfo, HistoryEvent, Role, Token};
use crate::store::StoredToken;
use crate::sys;

impl Caller {
    /// The name of a revoked or expired token can be used again. The new token is then the same principal as the old one.
    pub fn add_token(&self, TokenRequest { name, roles, expires_in }: TokenRequest) -> Result<NewToken> {
        check_label("token's name", &name)?;
        let roles: Vec<_> = Role::ALL.into_iter().filter(|role| roles.contains(role)).collect();
        if roles.is_empty() {
            return Err(ServiceError::TokenWithoutRoles);
        }
        let expires = expires_in.map(|lifetime| expiry_after(lifetime.0.into())).transpose()?;
        let (credentials, act) = (&self.service.credentials, self.act());
        let _alone = credentials.changing.lock();
        if credentials.named(&name).is_some_and(|old| old.token.is_active(&act.at)) {
            return Err(ServiceError::TokenNameTaken(name));
        }
        let event = HistoryEvent::TokenAdded { token: name.clone(), roles: roles.clone() };
        let details = Token { name, roles, added: act.clone(), expires, revoked: None };
        let (token, stored) = generate(details.clone()).map_err(ServiceError::Internal)?;
        self.put_token(stored, &act, event)?;
        Ok(NewToken { token, details })
    }

    pub fn tokens(&self, paging: &Paging) -> Result<Tokens> {
        let (mut stored, now) = (self.store().read(|tables| tables.tokens())?, sys::timestamp());
        let next = PageRequest::new(paging.limit, &paging.after)?.select(&mut stored, |it| it.token.name.clone());
        let status = |StoredToken { token, .. }| TokenStatus { active: token.is_active(&now), details: token };
        Ok(Tokens { tokens: stored.into_iter().map(status).collect(), next })
    }

    /// Revoking a token again changes nothing.
    pub fn revoke_token(&self, name: &str) -> Result<TokenStatus> {
        let (credentials, act) = (&self.service.credentials, self.act());
        let _alone = credentials.changing.lock();
        let mut stored = credentials.named(name).ok_or_else(|| Missing::Token(name.to_owned()))?;
        if stored.token.revoked.is_none() {
            stored.token.revoked = Some(act.clone());
            self.put_token(stored.clone(), &act, HistoryEvent::TokenRevoked { token: name.to_owned() })?;
        }
        Ok(TokenStatus { details: stored.token, active: false })
    }

    fn put_token(&self, stored: StoredToken, act: &AuditInfo, event: HistoryEvent) -> Result<()> {
        self.store().write(|tables| tables.log(act, None, event).and_then(|_| tables.put_token(&stored)))?;
        self.service.credentials.put(stored);
        Ok(())
    }
}

fn expiry_after(lifetime: Duration) -> Result<String> {
    let expires = Timestamp::now().checked_add(lifetime).ok().filter(|_| !lifetime.is_zero());
    expires.map(|time| format!("{time:.3}")).ok_or(ServiceError::TokenLifetimeOutOfRange)
}
