//! HTTP by hand, so that the tests can send what no client library would.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::Value;

use super::Daemon;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Daemon {
    pub fn send(&self, request: &[u8]) -> Response {
        self.try_send(request).expect("no HTTP reply")
    }

    /// `line` is a method and a route.
    pub fn http(&self, line: &str, body: impl ToString) -> Response {
        self.send(request(line, "*/*", body).as_bytes())
    }

    /// `None` if the daemon is dead, or dies before it answers.
    pub fn try_http(&self, line: &str, body: impl ToString) -> Option<Response> {
        self.try_send(request(line, "*/*", body).as_bytes())
    }

    /// Asks for a run's events, and leaves them to be read.
    pub fn begin_http(&self, line: &str, body: impl ToString) -> UnixStream {
        let mut socket = UnixStream::connect(self.socket()).unwrap();
        socket.write_all(request(line, "application/x-ndjson", body).as_bytes()).unwrap();
        socket
    }

    fn try_send(&self, request: &[u8]) -> Option<Response> {
        let socket = UnixStream::connect(self.socket()).ok()?;
        exchange(socket, request)
    }
}

/// Sends a request, and reads until the daemon closes the connection.
pub fn exchange(mut socket: impl Read + Write, request: &[u8]) -> Option<Response> {
    // The daemon may answer, and hang up, before it has read everything.
    socket.write_all(request).ok();
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).ok();
    let reply = String::from_utf8_lossy(&reply);
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some(Response { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.to_owned() })
}

pub(super) fn request(line: &str, accept: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!(
        "{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nAccept: {accept}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}
