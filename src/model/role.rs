//! Roles, and what each of them may do (docs/roles.md).

use super::words;

words! {
    Role {
        Submit = "submit",
        Author = "author",
        Review = "review",
        Accept = "accept",
        /// It holds every role.
        Admin = "admin",
    }
}

/// Something that only some roles may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    /// List problems, see a budget and one's own runs, and use `doctor`.
    Enter,
    Run,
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
    pub const ALL: [Self; 5] = [Self::Submit, Self::Author, Self::Review, Self::Accept, Self::Admin];
}

impl Right {
    /// Any one of them is enough.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Enter => &Role::ALL,
            Self::Run => &[Role::Submit, Role::Author, Role::Review],
            Self::Inspect => &[Role::Author, Role::Review],
            Self::Audit => &[Role::Author, Role::Review, Role::Accept],
            Self::Author => &[Role::Author],
            Self::Review => &[Role::Review],
            Self::Accept => &[Role::Accept],
            Self::Administer => &[Role::Admin],
        }
    }
}
