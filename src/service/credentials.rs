//! Checks the tokens that callers present. The tokens are kept in memory, so a wrong one costs the store nothing.

use std::collections::HashMap;

use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use crate::error::{Context, Result};
use crate::lock::Mutex;
use crate::model::{Digest, Principal, Role, Token};
use crate::store::StoredToken;
use crate::sys;

/// Every token starts with this, so that people and secret scanners can recognise one.
const PREFIX: &str = "judged_";
/// After the prefix come a public selector and then the secret, both in hex.
const SELECTOR_BYTES: usize = 8;
const SECRET_BYTES: usize = 32;

#[derive(Default)]
pub struct Credentials {
    by_selector: Mutex<HashMap<String, (StoredToken, CancellationToken)>>,
    /// This is held while a change to the tokens is stored and applied here, so that two changes cannot cross.
    pub(super) changing: Mutex<()>,
}

/// What a valid token gives its holder.
pub struct Grant {
    pub principal: Principal,
    pub roles: Vec<Role>,
    /// This is cancelled when the token is revoked.
    pub revoked: CancellationToken,
}

impl Credentials {
    /// Returns `None` unless `text` is an active token.
    pub fn authenticate(&self, text: &str) -> Option<Grant> {
        let selector = text.strip_prefix(PREFIX)?.get(..2 * SELECTOR_BYTES)?;
        let (StoredToken { hash, token, .. }, revoked) = self.by_selector.lock().get(selector).cloned()?;
        let matches = bool::from(Digest::of(text.as_bytes()).bytes().ct_eq(&hash.bytes()[..]));
        (matches && token.is_active(&sys::timestamp())).then(|| Grant {
            roles: if token.roles.contains(&Role::Admin) { Role::ALL.to_vec() } else { token.roles },
            principal: Principal::Token { name: token.name },
            revoked,
        })
    }

    /// Puts this token in place of any other with its name, and ends the requests that the other is making.
    pub(super) fn put(&self, stored: StoredToken) {
        let mut by_selector = self.by_selector.lock();
        for (_, (_, revoked)) in by_selector.extract_if(|_, (old, _)| old.token.name == stored.token.name) {
            revoked.cancel();
        }
        by_selector.insert(stored.selector.clone(), (stored, CancellationToken::new()));
    }

    pub(super) fn named(&self, name: &str) -> Option<StoredToken> {
        self.by_selector.lock().values().find(|(stored, _)| stored.token.name == name).map(|(stored, _)| stored.clone())
    }
}

impl FromIterator<StoredToken> for Credentials {
    fn from_iter<T: IntoIterator<Item = StoredToken>>(tokens: T) -> Self {
        let by_selector =
            tokens.into_iter().map(|stored| (stored.selector.clone(), (stored, CancellationToken::new())));
        Self { by_selector: Mutex::new(by_selector.collect()), changing: Mutex::default() }
    }
}

/// Returns a new secret text for the token, and what is stored of it. The text is random, so a fast hash is enough.
pub(super) fn generate(token: Token) -> Result<(String, StoredToken)> {
    let mut random = [0; SELECTOR_BYTES + SECRET_BYTES];
    getrandom::fill(&mut random).step("get random bytes for a token")?;
    let (text, selector) = (format!("{PREFIX}{}", hex::encode(random)), hex::encode(&random[..SELECTOR_BYTES]));
    let hash = Digest::of(text.as_bytes());
    Ok((text, StoredToken { selector, hash, token }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::AuditInfo;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_exact_text_of_a_token_is_accepted(start in 0..=87usize, removed in 0..3usize, added in "[0-9a-fA题 ]{0,2}") {
            let added_by = AuditInfo { principal: Principal::Unknown, user: None, at: String::new() };
            let token = Token { name: "a".into(), roles: vec![Role::Submit], added: added_by, expires: None, revoked: None };
            let (text, stored) = generate(token).unwrap();
            let (credentials, mut edited) = (Credentials::from_iter([stored]), text.clone());
            edited.replace_range(start..text.len().min(start + removed), &added);
            prop_assert!(credentials.authenticate(&text).is_some());
            prop_assert_eq!(credentials.authenticate(&edited).is_some(), edited == text);
        }
    }
}
