//! A sandbox that waits for a program, and the rules for which program may have it (docs/sandbox.md).

use std::sync::Arc;

use super::scratch::ScratchState;
use super::{Command, Given, Layout, Scratch};
use crate::model::Size;

/// What is decided when a sandbox is made.
#[derive(Clone, PartialEq)]
pub struct Shape {
    pub layout: Arc<Layout>,
    /// The memory limit, which sets the size of the scratch space.
    pub memory: Size,
    pub is_forked: bool,
}

/// An init that is running.
pub enum Waiting {
    /// It has no root yet, so it can become a sandbox of any shape. The scratch space suits only this memory limit.
    WithoutRoot { memory: Size, scratch: Scratch },
    InSandbox {
        shape: Shape,
        scratch: Scratch,
        /// This is `None` if no program has run in the sandbox yet.
        used: Option<Used>,
    },
}

/// What a launcher makes ahead of time for its next execution.
pub enum Ahead {
    Nothing,
    /// An init without a root, and a scratch space.
    Init,
    /// A whole sandbox with the shape of the last one.
    Sandbox,
}

/// Who has used a sandbox, and the state that its scratch space had before.
pub struct Used {
    pub series: u64,
    pub state: ScratchState,
}

impl Waiting {
    /// `starts_small` is whether a sandbox of this shape needs an init that is a fork, which is never made ahead of time.
    pub fn suits(&self, shape: &Shape, starts_small: bool, command: &Command) -> bool {
        match self {
            Self::WithoutRoot { .. } => !starts_small && !has_mounted_files(command),
            Self::InSandbox { shape: own, .. } if own != shape => false,
            Self::InSandbox { used: None, .. } => !has_mounted_files(command),
            Self::InSandbox { used: Some(used), .. } => {
                command.files.is_empty() && command.series.is_some_and(|it| it.id == used.series)
            }
        }
    }
}

impl Ahead {
    /// Expects the next command to be like this one. `is_repeated` is whether its shape is the same as the last.
    pub fn after(command: &Command, is_repeated: bool) -> Self {
        match (has_mounted_files(command), is_repeated) {
            (true, _) => Self::Nothing,
            (false, false) => Self::Init,
            (false, true) => Self::Sandbox,
        }
    }
}

/// Only a new init can mount files in the working directory.
fn has_mounted_files(command: &Command) -> bool {
    command.files.values().any(Given::is_mounted)
}
