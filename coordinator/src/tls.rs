//! The certificate and key under which a coordinator serves.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Tls {
    config: ServerConfig,
    certificate: CertificateDer<'static>,
}

impl Tls {
    /// From PEM files. The first may hold a chain, with the server's own certificate first.
    pub fn load(chain_file: &Path, key_file: &Path) -> Result<Self, String> {
        let read =
            |file: &Path| std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
        let lacks = |file: &Path, what| format!("{} holds no {what} in PEM form", file.display());
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(&read(chain_file)?).collect::<Result<_, _>>().unwrap_or_default();
        let certificate = chain.first().ok_or_else(|| lacks(chain_file, "certificate"))?.clone();
        let key =
            PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| lacks(key_file, "unencrypted private key"))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                format!("cannot serve {} with the key {}: {error}", chain_file.display(), key_file.display())
            })?;
        Ok(Self { config, certificate })
    }

    pub(crate) fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let mut config = self.config.clone();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }

    pub(crate) fn is_for(&self, host: &str) -> bool {
        let pair = ParsedCertificate::try_from(&self.certificate).ok().zip(ServerName::try_from(host).ok());
        pair.is_some_and(|(certificate, name)| rustls::client::verify_server_name(&certificate, &name).is_ok())
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but its successor takes minutes to build")]
pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
