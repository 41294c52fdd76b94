//! Who has asked for a page.

use std::convert::Infallible;
use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::Extensions;
use axum::http::request::Parts;

use crate::service::Caller;

/// Marks a request whose token came in the cookie.
#[derive(Clone)]
pub struct HasCookie;

/// The caller who has asked for a page. A page asks what the caller may do only to leave out the links, the buttons and
/// the parts that the caller has no use for.
pub struct Visitor {
    caller: Caller,
    pub has_cookie: bool,
}

impl Deref for Visitor {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.extensions).expect("a guarded route has a caller"))
    }
}

impl Visitor {
    pub fn of(extensions: &Extensions) -> Option<Self> {
        Some(Self { caller: extensions.get::<Caller>()?.clone(), has_cookie: extensions.get::<HasCookie>().is_some() })
    }
}
