//! `judgectl languages`.

use super::layout::{Table, or_dash};
use super::session::Session;
use super::status::{CommandResult, Status};
use crate::api::{Languages, ListedLanguage};

pub async fn languages(session: &Session) -> CommandResult {
    session.present(&session.client.get("/v1/languages", &()).await?, |Languages { languages }| {
        let mut table = Table::new("ID NAME EXTENSIONS VERSION");
        for ListedLanguage { id, name, version, extensions, missing, debian_packages, .. } in languages {
            let extensions = or_dash(&Some(extensions.join(" ")).filter(|list| !list.is_empty()));
            let version = version.as_deref().unwrap_or("not available");
            let install =
                (!debian_packages.is_empty()).then(|| format!("; on Debian, install {}", debian_packages.join(" ")));
            let missing = missing.clone().map(|missing| missing + &install.unwrap_or_default());
            table.row([id, name, &extensions, version].map(Into::into), missing.as_slice());
        }
        table.or("there are no languages")
    });
    Ok(Status::Passed)
}
