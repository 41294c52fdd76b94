//! The warnings that an import collects about a package.

use crate::model::words;

words! {
    /// The kind of a finding of `verify`.
    Lint {
        Orphan = "orphan",
        Duplicate = "duplicate_case",
        Crlf = "crlf",
        Encoding = "encoding",
        /// Something in the package that the import had to guess at, or leaves to the daemon's config.
        Import = "import",
        /// An example solution that cannot be read.
        Unreadable = "unreadable",
        InvalidInput = "invalid_input",
        Validator = "validator",
        Checker = "checker",
        CloseToLimit = "close_to_limit",
        TimeLimit = "time_limit",
        Solutions = "solutions",
    }
}

#[derive(Debug, Clone)]
pub struct Notice {
    pub kind: Lint,
    pub detail: String,
}
