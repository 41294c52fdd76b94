//! The daemon's HTTP side: its listeners, the authentication of callers, the routes under `/v1`, other services'
//! protocols, and the web console.

mod app;
mod auth;
mod budget;
mod connections;
mod console;
mod errors;
mod extract;
mod protocols;
mod server;
mod tls;
mod v1;

pub use app::{App, Doctor};
pub use console::{CONSOLE, cookie_named, session_cookie};
pub use protocols::deliver_callbacks;
pub use server::Server;
pub use tls::Tls;
