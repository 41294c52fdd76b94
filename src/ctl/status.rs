//! `judgectl`'s exit status.

use crate::api::{Code, Fault};

pub type CommandResult = Result<Status, Fault>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Passed = 0,
    NotPassed = 1,
    BadInput = 2,
    JudgeFailed = 3,
}

impl Status {
    pub fn of(fault: &Fault) -> Self {
        match fault.code {
            Code::BudgetSpent | Code::BudgetClosed | Code::BudgetRequired | Code::ReviewRequired => Self::NotPassed,
            Code::ToolchainMissing | Code::CheckerUnusable => Self::JudgeFailed,
            _ if fault.status >= 500 => Self::JudgeFailed,
            _ => Self::BadInput,
        }
    }

    pub fn passed_if(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::NotPassed }
    }
}
