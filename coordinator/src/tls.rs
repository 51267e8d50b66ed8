//! The certificate and key under which a coordinator serves.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Tls {
    config: ServerConfig,
    certificate: CertificateDer<'static>,
}

impl Tls {
    /// Reads two PEM files. The first may hold a chain that starts with the server's own certificate.
    pub fn load(chain_file: &Path, key_file: &Path) -> Result<Self, String> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(chain_file)?)
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        let Some(certificate) = chain.first().cloned() else {
            return Err(lacks(chain_file, "certificate"));
        };
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
            .map_err(|_| lacks(key_file, "unencrypted private key"))?;
        check(&certificate)
            .map_err(|fault| format!("cannot serve {}: {fault}", chain_file.display()))?;

        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                format!(
                    "cannot serve {} with the key {}: {error}",
                    chain_file.display(),
                    key_file.display()
                )
            })?;
        Ok(Self {
            config,
            certificate,
        })
    }

    /// `protocol` is the name for ALPN, such as `h2`.
    pub(crate) fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let mut config = self.config.clone();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }

    /// Whether the certificate names this host.
    pub(crate) fn is_for(&self, host: &str) -> bool {
        let Ok(certificate) = ParsedCertificate::try_from(&self.certificate) else {
            return false;
        };
        ServerName::try_from(host)
            .is_ok_and(|name| rustls::client::verify_server_name(&certificate, &name).is_ok())
    }
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))
}

fn lacks(file: &Path, what: &str) -> String {
    format!("{} holds no {what} in PEM form", file.display())
}

/// Finds the faults for which every client would refuse the certificate, whichever authorities it trusts.
fn check(certificate: &CertificateDer<'_>) -> Result<(), &'static str> {
    let parsed = ParsedCertificate::try_from(certificate)
        .map_err(|_| "it is no X.509 v3 certificate, and so names no host")?;
    // With no trusted roots the verification always fails, but it reports these faults first.
    let verified = rustls::client::verify_server_cert_signed_by_trust_anchor(
        &parsed,
        &RootCertStore::empty(),
        &[],
        UnixTime::now(),
        provider().signature_verification_algorithms.all,
    );
    match verified {
        Err(Error::InvalidCertificate(CertificateError::ExpiredContext { .. })) => {
            Err("it has expired")
        }
        Err(error) if error.to_string().contains("CaUsedAsEndEntity") => Err(
            "it is an authority's; with openssl, add `-addext basicConstraints=critical,CA:FALSE`",
        ),
        _ => Ok(()),
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but its successor takes minutes to build"
)]
pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
