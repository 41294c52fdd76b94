//! Roles, and what each of them may do (docs/roles.md).

use super::words;

words! {
    Role {
        Submit = "submit",
        /// A platform's server, which submits for many people.
        Backend = "backend",
        Author = "author",
        Review = "review",
        Accept = "accept",
        /// An admin has every role.
        Admin = "admin",
    }
}

/// Something that only some roles may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    /// List problems, see a budget and one's own runs, and use `doctor`.
    Enter,
    Run,
    /// Follow one's own runs case by case with their times and memory, and try a candidate on samples or on any input.
    Observe,
    /// See hidden cases, example solutions and all of every run, and run under any limits.
    Inspect,
    /// See reviews, results, the history, and the verdicts of every run.
    Audit,
    Author,
    Review,
    Accept,
    Administer,
}

impl Role {
    pub const ALL: [Self; 6] = [Self::Submit, Self::Backend, Self::Author, Self::Review, Self::Accept, Self::Admin];
}

impl Right {
    /// Returns the roles that have this right. A caller needs only one of them.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Enter => &Role::ALL,
            Self::Run => &[Role::Submit, Role::Backend, Role::Author, Role::Review],
            Self::Observe => &[Role::Backend, Role::Author, Role::Review],
            Self::Inspect => &[Role::Author, Role::Review],
            Self::Audit => &[Role::Author, Role::Review, Role::Accept],
            Self::Author => &[Role::Author],
            Self::Review => &[Role::Review],
            Self::Accept => &[Role::Accept],
            Self::Administer => &[Role::Admin],
        }
    }
}
