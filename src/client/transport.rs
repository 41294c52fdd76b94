//! How a request reaches the daemon: over its Unix socket, or over TCP with a token.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::UnixStream;

use crate::api::{Code, DEFAULT_SOCKET, Fault};
use crate::sys::at_socket_path;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// After this much silence, the kernel starts to check whether the daemon's host is still there.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(30);
/// This is less than the shortest `client_timeout` of a daemon, so no request is sent on a connection that is closing.
const MAX_IDLE: Duration = Duration::from_millis(500);

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub enum Transport {
    Socket(PathBuf),
    Tcp(Box<Remote>),
}

pub struct Remote {
    /// The daemon's URL with no password and no final slash. A route is appended to it.
    base: String,
    authorization: HeaderValue,
    pool: legacy::Client<HttpsConnector<HttpConnector>, Body>,
}

/// The URL of a daemon, and the password that it had in it.
pub struct DaemonUrl {
    base: String,
    is_https: bool,
    pub password: Option<String>,
}

impl DaemonUrl {
    /// The error never quotes the text, which may contain a token.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let invalid = || Code::BadInput.fault("the daemon's URL must look like https://HOST:PORT or http://HOST:PORT");
        let uri: Uri = text.trim().parse().map_err(|_| invalid())?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (uri.scheme_str(), uri.authority(), uri.query())
        else {
            return Err(invalid());
        };
        let (user_info, address) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        if authority.host().is_empty() || address != authority.host() && authority.port().is_none() {
            return Err(invalid());
        }
        let password = user_info.split_once(':').map(|(_, it)| percent_decode_str(it).decode_utf8_lossy().into_owned());
        let base = format!("{scheme}://{address}{}", uri.path().trim_end_matches('/'));
        Ok(Self { base, is_https: scheme == "https", password })
    }
}

impl Transport {
    /// With a `ca_file`, only its certificates are trusted. Otherwise the system's are.
    pub fn tcp(url: DaemonUrl, token: &str, ca_file: Option<&Path>) -> Result<Self, Fault> {
        let authorization = HeaderValue::try_from(format!("Bearer {token}"));
        let mut authorization =
            authorization.map_err(|_| Code::BadInput.fault("the token must be one line of text"))?;
        authorization.set_sensitive(true);
        let roots = if url.is_https { trusted_roots(ca_file)? } else { RootCertStore::empty() };
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEPALIVE_AFTER));
        let connector = crate::crypto::connector(tcp, roots).map_err(|error| Code::Internal.fault(error))?;
        let pool = legacy::Client::builder(TokioExecutor::new()).pool_idle_timeout(MAX_IDLE).build(connector);
        Ok(Self::Tcp(Box::new(Remote { base: url.base, authorization, pool })))
    }

    /// The request's URI is only a route, such as `/v1/runs`.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, Fault> {
        match self {
            Self::Socket(path) => {
                let handshake = hyper::client::conn::http1::handshake(TokioIo::new(connect(path)?));
                let (mut sender, connection) = handshake.await.map_err(|error| self.lost(error))?;
                tokio::spawn(connection);
                request.headers_mut().insert(header::HOST, HeaderValue::from_static("judged"));
                sender.send_request(request).await.map_err(|error| self.lost(error))
            }
            Self::Tcp(remote) => {
                let uri = format!("{}{}", remote.base, request.uri());
                *request.uri_mut() = uri.parse().map_err(|error| Code::BadInput.fault(error))?;
                request.headers_mut().insert(header::AUTHORIZATION, remote.authorization.clone());
                remote.pool.request(request).await.map_err(|error| {
                    let fault = match error.is_connect() {
                        true => Code::NoDaemon.fault(format!("no daemon answers at {self}: {}", root_cause(&error))),
                        false => self.lost(root_cause(&error)),
                    };
                    Fault { advice: advice_on(&error).map(String::from), ..fault }
                })
            }
        }
    }

    pub fn lost(&self, error: impl ToString) -> Fault {
        let is_packaged = matches!(self, Self::Socket(path) if path == DEFAULT_SOCKET);
        let log = if is_packaged { " (`journalctl -u judged` may say why)" } else { "" };
        Code::NoDaemon.fault(format!("lost the daemon at {self}: {}{log}", error.to_string()))
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(f),
            Self::Tcp(remote) => f.write_str(&remote.base),
        }
    }
}

fn connect(socket: &Path) -> Result<UnixStream, Fault> {
    let stream = at_socket_path(socket, |path| std::os::unix::net::UnixStream::connect(path));
    stream.and_then(|stream| stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream))).map_err(
        |error| {
            let advice = match error.kind() {
                io::ErrorKind::PermissionDenied => "Join the socket's group, which is judged for the packaged service",
                _ => "Start judged, and name its socket with --socket or JUDGED_SOCKET",
            };
            Code::NoDaemon.fault(format!(
                "no daemon answers at {}: {error}. {advice}, or pass --local to judge with a private daemon",
                socket.display()
            ))
        },
    )
}

fn trusted_roots(ca_file: Option<&Path>) -> Result<RootCertStore, Fault> {
    let certificates = match ca_file {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| Code::BadInput.fault(format!("cannot read {}: {error}", path.display())))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        let source = ca_file.map_or("this system".into(), Path::to_string_lossy);
        return Err(Code::BadInput.fault(format!("{source} has no certificate in PEM to check the daemon's against")));
    }
    Ok(roots)
}

/// Returns advice if the error shows that the two ends disagree about TLS.
fn advice_on(error: &(dyn Error + 'static)) -> Option<&'static str> {
    match (error.downcast_ref(), error.downcast_ref::<hyper::Error>(), error.downcast_ref::<io::Error>()) {
        (Some(rustls::Error::InvalidCertificate(_)), ..) => Some(
            "the daemon's certificate must name its host and have CA:FALSE, and --ca-file must name it or its issuer",
        ),
        (Some(rustls::Error::InvalidMessage(_)), ..) => Some("if the daemon has no certificate, use http://"),
        (_, Some(error), _) if error.is_parse() => Some("if the daemon speaks TLS, use https://"),
        // The source of an I/O error is not its inner error, but that error's source.
        (.., Some(error)) => advice_on(error.get_ref()?),
        _ => advice_on(error.source()?),
    }
}

/// The outer errors of the HTTP client say only which stage failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_its_path_and_loses_its_password() {
        for (text, base, password) in [
            ("http://host", "http://host", None),
            (" https://[::1]:8700/\n", "https://[::1]:8700", None),
            ("HTTP://x:a%2Fb@host:1/judge/", "http://host:1/judge", Some("a/b")),
        ] {
            let url = DaemonUrl::parse(text).unwrap();
            assert_eq!((url.base.as_str(), url.password.as_deref()), (base, password));
        }
        for text in
            ["", "host:8700", "ftp://x:secret@host", "http://x:secret@", "http://host:99999", "http://host/?a=secret"]
        {
            assert!(DaemonUrl::parse(text).is_err_and(|fault| !fault.detail.contains("secret")), "{text}");
        }
    }
}
