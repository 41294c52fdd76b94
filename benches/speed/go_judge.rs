//! A client of go-judge's REST API, for a server on loopback that GO_JUDGE_URL names.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use serde_json::{Value, json};

pub struct GoJudge(BufReader<TcpStream>);

impl GoJudge {
    pub fn from_env() -> Option<Self> {
        let url = std::env::var("GO_JUDGE_URL").ok()?;
        let address = url.trim_start_matches("http://").trim_end_matches('/').replace("localhost", "127.0.0.1");
        let address: SocketAddr = address.parse().expect("GO_JUDGE_URL must look like http://127.0.0.1:5050");
        assert!(address.ip().is_loopback(), "GO_JUDGE_URL must be on loopback");
        let socket = TcpStream::connect(address).expect("nothing answers at GO_JUDGE_URL");
        socket.set_nodelay(true).unwrap();
        Some(Self(BufReader::new(socket)))
    }

    /// Compiles a C source, and returns the `copyIn` that gives a command the executable `a`.
    pub fn compile(&mut self, source: &str) -> Value {
        let mut command = command(&["/usr/bin/gcc", "-O2", "-static", "a.c", "-o", "a"], "");
        (command["copyIn"], command["copyOutCached"]) = (json!({"a.c": {"content": source}}), json!(["a"]));
        json!({"a": {"fileId": self.run(command).0["fileIds"]["a"]}})
    }

    /// Returns the time of one request, whose output has to be `answer`.
    pub fn once(&mut self, arguments: &[&str], files: &Value, (input, answer): (String, String)) -> f64 {
        let mut command = command(arguments, &input);
        command["copyIn"] = files.clone();
        let (result, time) = self.run(command);
        assert_eq!(result["files"]["stdout"], answer, "{result}");
        time
    }

    fn run(&mut self, command: Value) -> (Value, f64) {
        let body = json!({"cmd": [command]}).to_string();
        let head = "POST /run HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
        let (request, started) = (format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()), Instant::now());
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let head: Vec<_> = (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut reply = vec![0; length.unwrap_or_else(|| panic!("go-judge's reply has no length: {head:?}"))];
        self.0.read_exact(&mut reply).unwrap();
        let time = started.elapsed().as_secs_f64() * 1e3;
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert_eq!(reply[0]["status"], "Accepted", "{reply}");
        (reply[0].clone(), time)
    }
}

fn command(arguments: &[&str], input: &str) -> Value {
    json!({
        "args": arguments, "env": ["PATH=/usr/bin:/bin"],
        "files": [{"content": input}, {"name": "stdout", "max": 10_240}, {"name": "stderr", "max": 10_240}],
        "cpuLimit": 10_000_000_000_u64, "memoryLimit": 256 << 20, "procLimit": 50,
    })
}
