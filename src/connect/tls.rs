//! Verified TLS for FTPS, HTTPS, IMAP and PostgreSQL.

use std::path::Path;
use std::sync::Arc;

use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme, crypto};

use crate::connect::{Result, StoreError};

pub struct Tls(pub ClientConfig);

impl Tls {
    pub fn new(ca_file: Option<&Path>) -> Result<Self> {
        let trusted = ca_file.map(read_certificates).transpose()?.unwrap_or_default();
        let failed = |error| StoreError::refused(format!("cannot set up TLS: {error}")).advise("check `ca_file`");
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let chains = Verifier::new_with_extra_roots(trusted.clone(), provider.clone()).map_err(failed)?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(PinnedOrChained { pinned: trusted, chains }))
            .with_no_client_auth();
        Ok(Self(config))
    }

    /// For one FTP session. Servers demand that a data connection resumes the TLS session of its own control
    /// connection, so each gets a cache to itself.
    pub fn connector(&self) -> TlsConnector {
        let mut config = self.0.clone();
        config.resumption = Resumption::default();
        TlsConnector::from(Arc::new(config))
    }
}

fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let refused = |reason| StoreError::refused(format!("cannot use {} as `ca_file`: {reason}", file.display()));
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err(refused("it holds no PEM certificate".to_owned())),
        Ok(certificates) => Ok(certificates),
        Err(error) => Err(refused(error.to_string())),
    }
}

/// Many servers have a self-signed certificate that no chain check accepts. Holding that very certificate in
/// `ca_file` is proof enough, since the handshake still shows that the server has its key.
#[derive(Debug)]
struct PinnedOrChained {
    pinned: Vec<CertificateDer<'static>>,
    chains: Verifier,
}

impl ServerCertVerifier for PinnedOrChained {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, Error> {
        if self.pinned.iter().any(|pinned| pinned == certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        self.chains.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
