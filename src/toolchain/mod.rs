//! Finds each language's compiler or interpreter on this host, and identifies it by the content of its files.

mod digest_cache;
mod host;
mod installed;
mod libraries;
mod located;
mod patterns;
mod registry;
mod routes;
mod scan;
mod template;
mod watch;

pub use digest_cache::DigestCache;
pub use installed::{CommandInput, Toolchain, total_size};
pub use libraries::{libraries, loader_mounts};
pub use located::Installation;
pub use registry::Toolchains;
pub use scan::{FileScan, StatSnapshot};
pub use watch::ChangeWatch;
