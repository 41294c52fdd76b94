//! `judgectl console`.

mod relay;

use std::net::Ipv4Addr;
use std::process::Stdio;

use serde_json::json;
use tokio::net::TcpListener;
use tokio::process::Command;

use self::relay::Relay;
use super::layout::line;
use super::session::{Session, variable};
use super::status::{CommandResult, Status};
use super::terminal::notice;
use crate::api::{Code, Problems};

#[derive(clap::Args)]
pub struct ConsoleFlags {
    /// The port on 127.0.0.1 at which your browser finds the console [default: any free port]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    /// Only print the link, and do not start a browser
    #[arg(long)]
    no_browser: bool,
}

pub async fn perform(session: Session, flags: &ConsoleFlags) -> CommandResult {
    // This fails with the usual message if there is no daemon, if it is a worker, or if it does not let the user in.
    session.client.get::<Problems>("/v1/problems", &[("limit", 1)]).await?;
    let port = flags.port.unwrap_or(0);
    let cannot_listen = |error| Code::BadInput.fault(format!("cannot listen on port {port} of 127.0.0.1: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
    let relay = Relay::new(session, listener.local_addr().map_err(cannot_listen)?)?;

    let (session, url) = (&relay.session, relay.link());
    let socket = session.is_local().then(|| session.client.address());
    session.present(&json!({"url": url, "socket": socket}), |_| line(&url));
    notice("this link signs in one browser as you. The console is open until you press Ctrl-C");
    if let Some(socket) = socket {
        notice(&format!("until then, other commands need --socket {socket} in place of --local"));
    }
    // With no desktop, xdg-open would start a text browser, which would use up the link.
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|name| variable(name).is_some());
    if has_desktop && !flags.no_browser && !session.json {
        tokio::spawn(open_in_browser(url));
    }
    let served = axum::serve(listener, relay.router()).await;
    served.map(|()| Status::Passed).map_err(|error| Code::Internal.fault(error))
}

async fn open_in_browser(url: String) {
    // The browser gets its own process group, so that Ctrl-C does not close it.
    let mut command = Command::new("xdg-open");
    command.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let failure = match command.status().await {
        Ok(status) if status.success() => return,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    notice(&format!("xdg-open could not start a browser ({failure}), so open the link yourself"));
}
