//! The cryptography that both ends of a TLS connection use.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};

/// The fleet's NATS client uses ring too. The provider that rustls prefers would add a second, large C library.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, as docs/network.md says")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}
