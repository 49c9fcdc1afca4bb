//! Certificates and keys that kubectl accepts, and that kube's TLS settings alone would refuse.
//!
//! No error of the PEM parser is passed on: it quotes the line that it stopped at.

use std::sync::Arc;

use kube::client::ConfigExt;
use kube::config::Cluster;
use tokio_rustls::rustls;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

use super::failure::ConnectError;
use super::kubeconfig::Entry;

const CERTIFICATE: &str = "client certificate";
const KEY: &str = "client key";
const UNSUPPORTED_KEY: &str = "is damaged or of an unsupported type, such as ECDSA P-521; use RSA \
    of 2048 to 4096 bits, P-256, P-384 or Ed25519, or connect through `kubectl proxy`";

/// The error says which part is wrong, and how.
pub fn client_certificate(
    chain_pem: &str,
    key_pem: &str,
) -> Result<Arc<CertifiedKey>, (&'static str, &'static str)> {
    let chain = certificates(chain_pem);
    if chain.is_empty() {
        return Err((CERTIFICATE, "is not valid PEM"));
    }
    if key_pem.contains("ENCRYPTED") {
        return Err((KEY, "is encrypted; decrypt it with `openssl pkey`"));
    }
    let labelled = PrivateKeyDer::from_pem_slice(key_pem.as_bytes());
    let labelled = labelled.map_err(|_| (KEY, "is not valid PEM"))?;
    // Go tells the format by the content, so some tools get away with the wrong label.
    let key = PrivateKeyDer::try_from(labelled.secret_der().to_vec()).unwrap_or(labelled);
    let key = CryptoProvider::get_default()
        .and_then(|provider| provider.key_provider.load_private_key(key).ok());
    let pair = CertifiedKey::new(chain, key.ok_or((KEY, UNSUPPORTED_KEY))?);
    // Judging the certificate is the server's job. rustls cannot even parse X.509 v1.
    if pair.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err((KEY, "does not belong to the client certificate"));
    }
    Ok(Arc::new(pair))
}

/// With no CA, the system's are trusted. `is_used` is false if no connection will need TLS.
pub fn config(
    cluster: &Entry<Cluster>,
    ca_pem: Option<&str>,
    certificate: Option<Arc<CertifiedKey>>,
    is_used: bool,
) -> Result<ClientConfig, ConnectError> {
    let is_insecure = cluster.value.insecure_skip_tls_verify == Some(true);
    let mut base = kube::Config::new(http::Uri::default());
    base.accept_invalid_certs = is_insecure;
    // An empty list keeps kube from loading the system's CAs, which an image may lack.
    base.root_cert = (is_insecure || ca_pem.is_some() || !is_used).then(Vec::new);
    let mut config = base.rustls_client_config().map_err(|_| {
        cluster.error("certificate-authority", "is not set, and the system's CAs cannot be loaded")
    })?;
    if let Some(pem) = ca_pem.filter(|_| is_used && !is_insecure) {
        let verifier = BundleVerifier::new(certificates(pem), config.crypto_provider().clone());
        let failed = || cluster.error("certificate-authority", "holds no valid PEM certificate");
        config.dangerous().set_certificate_verifier(Arc::new(verifier.ok_or_else(failed)?));
    }
    if let Some(pair) = certificate {
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair));
    }
    Ok(config)
}

/// As in Go, a damaged block or one of another type does not spoil the others.
fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    let parse = |block| CertificateDer::from_pem_slice(format!("-----BEGIN{block}").as_bytes());
    pem.split("-----BEGIN").skip(1).filter_map(|block| parse(block).ok()).collect()
}

/// Trusts what the bundle's CAs have signed, and also a serving certificate that is itself in the
/// bundle, as Go does. That one must still be in date, name the server, and sign the handshake.
#[derive(Debug)]
struct BundleVerifier {
    bundle: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl BundleVerifier {
    fn new(bundle: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Some(Self { bundle, chains: chains.ok()? })
    }
}

/// webpki checks the dates first, so neither of these hides an expiry.
fn is_about_the_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(error))
                if is_about_the_issuer(&error) && self.bundle.contains(leaf) =>
            {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
