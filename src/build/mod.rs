//! Compiles sources into executables, and keeps the builds for later use (docs/store.md).

mod cache;
mod compile;
mod executable;
mod harness;
mod java;
mod preload;
mod prepared;
mod recipe;
mod selftest;
mod startable;

pub use cache::{BuildCache, BuildsInUse};
pub use compile::{Builder, Built, JobRunner};
pub use executable::{Executable, ProgramFolder};
pub use harness::HarnessSources;
pub use recipe::{BuildIdentity, Recipe, RecipeFile, SourceError, arrange, arrange_with_names};
pub use selftest::{ensure_toolchain_works, selftest};
