//! The list of languages.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Languages {
    pub languages: Vec<ListedLanguage>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ListedLanguage {
    pub id: String,
    pub name: String,
    /// The toolchain's version, or null if the language is not available.
    pub version: Option<String>,
    /// The file extensions that select the language.
    pub extensions: Vec<String>,
    /// Other ids that select the language.
    pub aliases: Vec<String>,
    /// Whether the toolchain was found. `POST /v1/doctor` also tries it.
    pub available: bool,
    /// Whether the language can be used for function tasks.
    pub function_tasks: bool,
    /// Whether the language can be used for problems with a signature.
    pub signatures: bool,
    /// Whether only checkers and other helpers of a stored problem may use the language.
    pub helpers_only: bool,
    /// Why the language is not available, or which of its optional packages are not installed. It is null if nothing is
    /// missing.
    pub missing: Option<String>,
    /// The Debian packages that provide what is missing.
    pub debian_packages: Vec<String>,
}
