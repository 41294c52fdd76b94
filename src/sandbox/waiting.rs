//! A sandbox that waits for a program, and the rules for which program may have it (docs/sandbox.md).

use super::scratch::ScratchState;
use super::{Command, Given, Layout, Scratch};
use crate::model::Size;

/// What is decided when a sandbox is made.
#[derive(Clone, PartialEq)]
pub struct Shape {
    pub layout: Layout,
    /// The memory limit, which sets the size of the scratch space.
    pub memory: Size,
    pub is_forked: bool,
}

/// A sandbox whose init is running.
pub struct Waiting {
    pub shape: Shape,
    pub scratch: Scratch,
    /// This is `None` if no program has run in the sandbox yet.
    pub used: Option<Used>,
}

/// Who has used a sandbox, and the state that its scratch space had before.
pub struct Used {
    pub series: u64,
    pub state: ScratchState,
}

impl Waiting {
    pub fn suits(&self, shape: &Shape, command: &Command) -> bool {
        self.shape == *shape
            && match &self.used {
                // Init has already made its mounts.
                None => !command.files.values().any(Given::is_mounted),
                Some(used) => command.files.is_empty() && command.series.is_some_and(|it| it.id == used.series),
            }
    }
}
