//! A real daemon on a state of its own, and a kept connection to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Daemon {
    pub process: Child,
    /// It has `state` in it.
    pub folder: TempDir,
    /// Where it listens on TCP, if its config asks for that.
    address: Option<String>,
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    pub stream: BufReader<Box<dyn Stream>>,
    /// The header with the token, on TCP.
    pub authorization: String,
}

impl Daemon {
    pub fn start(config: &str) -> Self {
        Self::start_command(Command::new(env!("CARGO_BIN_EXE_judged")), "auto", config)
    }

    /// The daemon's arguments are added to those that `command` has.
    pub fn start_command(mut command: Command, enforcement: &str, config: &str) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::write(folder.path().join("config"), config).unwrap();
        let mut process = command
            .args(["--config=config", "--socket=socket", "--state=state", "--enforcement", enforcement])
            .current_dir(&folder)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let start: Vec<_> = log.by_ref().take_while(|line| !line.contains("ready")).collect();
        assert_eq!(process.try_wait().unwrap(), None, "the daemon did not start: {start:?}");
        let address =
            start.iter().find_map(|line| Some(line.split_once("on http://")?.1.split(' ').next()?.to_owned()));
        std::thread::spawn(move || log.for_each(drop));
        Self { process, folder, address }
    }

    pub fn connect(&self) -> Connection {
        let socket = UnixStream::connect(self.folder.path().join("socket")).unwrap();
        Connection { stream: BufReader::new(Box::new(socket)), authorization: String::new() }
    }

    /// Adds a token, and returns a function that connects with it over TCP.
    pub fn remote(&self, name: &str, role: &str) -> impl Fn() -> Connection + Sync {
        let added = self.connect().call("POST /v1/tokens", json!({"name": name, "roles": [role]}));
        let authorization = format!("Authorization: Bearer {}\r\n", added["token"].as_str().unwrap());
        move || {
            let socket = TcpStream::connect(self.address.as_ref().unwrap()).unwrap();
            socket.set_nodelay(true).unwrap();
            Connection { stream: BufReader::new(Box::new(socket)), authorization: authorization.clone() }
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.process.id().cast_signed()), SIGTERM).ok();
        self.process.wait().ok();
    }
}

impl Connection {
    /// `line` is a method and a route, and each of `headers` ends with CRLF. Gives the status, the
    /// reply, and the time until its last byte.
    pub fn send(&mut self, line: &str, headers: &str, body: &[u8]) -> (u16, Value, Duration) {
        let request = [
            format!("{line} HTTP/1.1\r\n{}{headers}Content-Length: {}\r\n\r\n", self.authorization, body.len())
                .as_bytes(),
            body,
        ]
        .concat();
        let started = Instant::now();
        self.stream.get_mut().write_all(&request).unwrap();
        let head: Vec<_> = (&mut self.stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut reply = vec![0; length.unwrap_or(0)];
        self.stream.read_exact(&mut reply).unwrap();
        let time = started.elapsed();
        (head[0][9..12].parse().unwrap(), serde_json::from_slice(&reply).unwrap_or_default(), time)
    }

    /// For a request that has to succeed. Null stands for no body.
    pub fn timed(&mut self, line: &str, body: &Value) -> (Value, Duration) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, reply, time) = self.send(line, "", body.as_bytes());
        assert_eq!(status, 200, "{line}: {reply}");
        (reply, time)
    }

    pub fn call(&mut self, line: &str, body: Value) -> Value {
        self.timed(line, &body).0
    }
}
