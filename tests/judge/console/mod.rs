//! The web console, in a real browser and over plain HTTP.

mod access;
mod command;
mod content;
mod operator;
mod reviewer;

use crate::support::browser::Browser;
use crate::support::http::Response;
use crate::support::network::Networked;

/// Starts a daemon with no built-in language, because the host's page would wait for their toolchains to be hashed.
fn start(config: &str) -> Networked {
    Networked::start(&format!("builtin_languages = []\n{config}"))
}

impl Networked {
    /// Adds a token, and signs the browser in with it.
    #[track_caller]
    fn sign_in(&self, browser: &Browser, name: &str, roles: &str) {
        self.visit(browser, "sign-in");
        browser.fill("token", &self.add_token(name, roles));
        browser.click("Sign in");
    }

    #[track_caller]
    fn visit(&self, browser: &Browser, page: &str) {
        browser.open(&format!("{}/console/{page}", self.url()));
    }

    /// Adds a token, and returns the header of a browser that is signed in with it.
    fn cookie(&self, name: &str, roles: &str) -> String {
        format!("Cookie: other=1; judged_token={}\r\n", self.add_token(name, roles))
    }
}

impl Response {
    #[track_caller]
    fn assert_is(&self, status: u16, phrase: &str) {
        let has_phrase = self.head.contains(phrase) || self.body.contains(phrase);
        assert!(self.status == status && has_phrase, "wanted {status} and {phrase:?}: {self:#?}");
    }
}
