//! The daemon's TLS certificate, which a reload can replace.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::config::TlsFiles;
use crate::error::{Context, Error, Result};

pub struct Tls(Mutex<TlsAcceptor>);

impl Tls {
    /// Fails unless both files can be read, and the key belongs to the certificate.
    pub fn load(TlsFiles { cert_file, key_file }: &TlsFiles) -> Result<Self> {
        let chain = CertificateDer::pem_file_iter(cert_file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.on("read the certificate", cert_file)?;
        if chain.is_empty() {
            return Err(Error::new(format!("{} holds no certificate in PEM", cert_file.display())));
        }
        let key = PrivateKeyDer::from_pem_file(key_file).on("read an unencrypted private key in PEM from", key_file)?;
        let config = ServerConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config =
            config.step(format_args!("use {} with the key {}", cert_file.display(), key_file.display()))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self(Mutex::new(Arc::new(config).into())))
    }

    /// New connections get the new certificate. Open ones are not affected.
    pub fn replace(&self, new: Self) {
        *self.0.lock() = new.0.into_inner();
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.lock().clone()
    }
}
