//! A command's connection to its daemon, and how the command prints the replies.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use super::flags::GlobalFlags;
use super::local::PrivateDaemon;
use super::terminal::Stream;
use crate::api::{Code, DEFAULT_SOCKET, Fault};
use crate::client::{Client, DaemonUrl, Transport};
use crate::config::{Flags, looks_like_network_address};
use crate::escape::escape_in_json;
use crate::text::decode;

pub struct Session {
    pub client: Client,
    pub json: bool,
    /// The private daemon of `--local`, which stops when it is dropped.
    daemon: Option<PrivateDaemon>,
}

impl Session {
    pub fn open(global: &GlobalFlags) -> Result<Self, Fault> {
        let places =
            [("--socket", global.socket.is_some()), ("--url", global.url.is_some()), ("--local", global.local)];
        let given: Vec<_> = places.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag).collect();
        if let [first, second, ..] = given[..] {
            return Err(Code::BadInput.fault(format!("pass either {first} or {second}, not both")));
        }
        if !global.local && global.daemon != Flags::default() {
            return Err(Code::BadInput.fault(
                "--config, --state, --slots, --enforcement and --isolation set up a private daemon, so they need --local",
            ));
        }
        let url =
            global.url.clone().or_else(|| variable("JUDGED_URL").filter(|_| given.is_empty())?.into_string().ok());
        let (daemon, transport) = match url {
            Some(url) => (None, over_tcp(&url, global)?),
            None if global.token_file.is_some() || global.ca_file.is_some() => {
                return Err(Code::BadInput.fault("--token-file and --ca-file need --url or JUDGED_URL"));
            }
            None if global.local => PrivateDaemon::start(&global.daemon)
                .map(|(daemon, socket)| (Some(daemon), Transport::Socket(socket)))?,
            None => (None, over_socket(global)?),
        };
        Ok(Self { client: Client::new(transport, daemon.is_some()), json: global.json, daemon })
    }

    pub fn is_local(&self) -> bool {
        self.daemon.is_some()
    }

    /// Prints the document as JSON if `--json` is given, and otherwise prints the text that `for_people` returns.
    pub fn present<T: Serialize>(&self, document: &T, for_people: impl FnOnce(&T) -> String) {
        if self.json { print_json(document) } else { Stream::Out.print(&for_people(document)) }
    }
}

fn over_socket(global: &GlobalFlags) -> Result<Transport, Fault> {
    let socket = global.socket.clone().or_else(|| variable("JUDGED_SOCKET").map(PathBuf::from));
    match socket.unwrap_or_else(|| DEFAULT_SOCKET.into()) {
        // The message does not quote it, because a URL may contain a token.
        socket if looks_like_network_address(&socket) => Err(Code::BadInput
            .fault("a socket is a file, but this looks like a network address: pass --url http://HOST:PORT instead")),
        socket => Ok(Transport::Socket(socket)),
    }
}

fn over_tcp(url: &str, global: &GlobalFlags) -> Result<Transport, Fault> {
    let url = DaemonUrl::parse(url)?;
    let token = match &global.token_file {
        Some(path) => fs::read(path)
            .map(|bytes| Some(decode(&bytes).into_owned()))
            .map_err(|error| Code::BadInput.fault(format!("cannot read the token in {}: {error}", path.display())))?,
        None => url.password.clone().or_else(|| variable("JUDGED_TOKEN")?.into_string().ok()),
    };
    let token = token.filter(|token| !token.trim().is_empty()).ok_or_else(|| {
        Code::Unauthorized
            .fault("a daemon on TCP needs a token: set JUDGED_TOKEN, or name a file that holds one with --token-file")
    })?;
    let ca_file = global.ca_file.clone().or_else(|| variable("JUDGED_CA_FILE").map(PathBuf::from));
    Transport::tcp(url, token.trim(), ca_file.as_deref())
}

/// An empty variable counts as one that is not set.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn print_json(document: &impl Serialize) {
    let text = serde_json::to_string_pretty(document).expect("the API's types have only string keys");
    Stream::Out.print(&(escape_in_json(&text) + "\n"));
}
