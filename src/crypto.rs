//! The cryptography that both ends of a TLS connection use.

use std::sync::Arc;

use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, RootCertStore};

/// The fleet's NATS client uses ring too. The provider that rustls prefers would add a second, large C library.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, as docs/network.md says")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// Returns a connector for both `http` and `https` URLs, which trusts these roots.
pub fn connector(mut tcp: HttpConnector, roots: RootCertStore) -> Result<HttpsConnector<HttpConnector>, rustls::Error> {
    let tls = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    tcp.enforce_http(false);
    Ok(HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp))
}
