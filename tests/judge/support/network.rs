//! A daemon that also listens on a TCP port of loopback, and callers that reach it with tokens.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use super::bank::{Bank, id};
use super::http::{Response, exchange, request};
use super::{Folder, Said, Setup, eventually, judgectl};

/// Makes an authority (`ca.pem`), a certificate from it for loopback (`cert.pem` and `key.pem`), and another authority
/// (`other.pem` and `other.key`).
pub fn make_certificates(folder: &Folder) {
    let script = "
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2'
        $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -subj /CN=other -keyout other.key -out other.pem
        $new -subj /CN=host -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1";
    let said = Said::by(Command::new("sh").args(["-ec", script]).current_dir(folder.path()));
    assert_eq!(said.status, 0, "{said:?}");
}

pub struct Networked {
    pub bank: Bank,
    /// The folder from `make_certificates`, if the daemon speaks TLS.
    pub certificates: Option<Folder>,
}

/// The holder of one token. Each request gets a new connection, with TLS if the daemon speaks that.
pub struct Remote {
    address: String,
    headers: String,
    tls: Option<Arc<ClientConfig>>,
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

impl Networked {
    /// `config` may have top-level keys, and then tables.
    pub fn start(config: &str) -> Self {
        Self::with(Setup { config: config.to_owned(), ..Setup::default() }, None)
    }

    pub fn with_tls(setup: Setup) -> Self {
        let folder = Folder::new();
        make_certificates(&folder);
        let [cert, key] = ["cert.pem", "key.pem"].map(|name| folder.join(name));
        let config = format!("tls = {{ cert_file = '{cert}', key_file = '{key}' }}\n{}", setup.config);
        Self::with(Setup { config, ..setup }, Some(folder))
    }

    pub fn with(setup: Setup, certificates: Option<Folder>) -> Self {
        let config = format!("listen = '127.0.0.1:0'\n{}", setup.config);
        Self { bank: Bank::with(Setup { config, ..setup }), certificates }
    }

    /// Adds a token, and returns its holder.
    pub fn remote(&self, name: &str, roles: &str) -> Remote {
        let tls = self.certificates.as_ref().map(|folder| {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(folder.join("ca.pem")).unwrap()).unwrap();
            #[expect(deprecated, reason = "the daemon uses this provider too")]
            Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth())
        });
        Remote {
            address: self.url().split_once("://").unwrap().1.to_owned(),
            headers: bearer(&self.add_token(name, roles)),
            tls,
        }
    }

    /// The kernel has chosen the port, so it is read from the log.
    pub fn url(&self) -> String {
        let find = || Some(self.bank.daemon.log().split_once("listening on ")?.1.split_once(' ')?.0.to_owned());
        eventually("the daemon to log its address", find)
    }

    pub fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url().split_once("://").unwrap().1).unwrap()
    }

    pub fn add_token(&self, name: &str, roles: &str) -> String {
        id(&self.bank.daemon.ctl(&["--json", "token", "add", name, "--roles", roles]).json(), "token")
    }

    /// Returns `judgectl --url` with this token. The command is split at spaces.
    pub fn command(&self, token: &str, command: &str) -> Command {
        let mut judgectl = judgectl(["--url", &self.url()].into_iter().chain(command.split_whitespace()));
        judgectl.env("JUDGED_TOKEN", token).env("XDG_CACHE_HOME", self.bank.daemon.folder.join("cache"));
        judgectl
    }

    pub fn ctl(&self, token: &str, command: &str) -> Said {
        Said::by(&mut self.command(token, command))
    }

    /// Sends a request in plain HTTP. `headers` is whole lines, such as those from `bearer`.
    pub fn http(&self, headers: &str, line: &str, body: impl ToString) -> Response {
        self.send(&with_headers(&request(line, "*/*", body), headers))
    }

    pub fn send(&self, request: &str) -> Response {
        exchange(self.connect(), request.as_bytes()).expect("no HTTP reply")
    }

    /// Sends a request, and leaves its reply to be read.
    pub fn begin_http(&self, headers: &str, line: &str, accept: &str, body: impl ToString) -> TcpStream {
        let mut connection = self.connect();
        connection.write_all(with_headers(&request(line, accept, body), headers).as_bytes()).unwrap();
        connection
    }
}

impl Remote {
    fn connect(&self) -> Box<dyn Stream> {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_nodelay(true).unwrap();
        let Some(tls) = &self.tls else { return Box::new(socket) };
        Box::new(StreamOwned::new(ClientConnection::new(tls.clone(), "127.0.0.1".try_into().unwrap()).unwrap(), socket))
    }

    pub fn http(&self, line: &str, body: impl ToString) -> Response {
        let request = with_headers(&request(line, "*/*", body), &self.headers);
        exchange(self.connect(), request.as_bytes()).expect("no HTTP reply")
    }

    /// For a request that has to succeed.
    #[track_caller]
    pub fn json(&self, line: &str, body: impl ToString) -> Value {
        let response = self.http(line, body);
        assert!(response.status < 300, "{response:?}");
        response.json()
    }

    /// Sends the head of a request that announces a body of this length.
    pub fn begin(&self, line: &str, accept: &str, length: usize) -> Box<dyn Stream> {
        let head =
            with_headers(&request(line, accept, ""), &self.headers).replace("Length: 0", &format!("Length: {length}"));
        let mut connection = self.connect();
        connection.write_all(head.as_bytes()).unwrap();
        connection
    }
}

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}

fn with_headers(request: &str, headers: &str) -> String {
    request.replacen("\r\n", &format!("\r\n{headers}"), 1)
}
