//! The daemon's HTTP side: its listeners, the authentication of callers, and the routes under `/v1`.

mod app;
mod auth;
mod budget;
mod connections;
mod errors;
mod extract;
mod server;
mod tls;
mod v1;

pub use app::{App, Doctor};
pub use server::Server;
pub use tls::Tls;
