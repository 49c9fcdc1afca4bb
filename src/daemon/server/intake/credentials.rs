//! The bearer token and the certificate. Both are read on use, so a rotation takes effect at once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::files::{self, MAX_CREDENTIALS};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct CredentialError {
    path: PathBuf,
    cause: String,
}

fn fault(path: &Path, cause: impl ToString) -> CredentialError {
    CredentialError { path: path.to_owned(), cause: cause.to_string() }
}

async fn read(path: &Path) -> Result<Vec<u8>, CredentialError> {
    let file = path.to_owned();
    let text = tokio::task::spawn_blocking(move || files::read_text(&file, MAX_CREDENTIALS)).await;
    let text = text.map_err(|error| fault(path, error))?.map_err(|error| fault(path, error))?;
    Ok(text.trim_ascii().into())
}

pub struct TokenFile(pub PathBuf);

impl TokenFile {
    pub async fn read(&self) -> Result<Vec<u8>, CredentialError> {
        match read(&self.0).await? {
            token if token.is_empty() => Err(fault(&self.0, "it contains no token")),
            token if token.contains(&b'\n') => Err(fault(&self.0, "a token is a single line")),
            token => Ok(token),
        }
    }

    /// Takes the value of an `Authorization` header.
    pub async fn admits(&self, authorization: &[u8]) -> Result<bool, CredentialError> {
        let token = self.read().await?;
        let (scheme, offered) = authorization.split_at_checked("bearer ".len()).unwrap_or_default();
        Ok(scheme.eq_ignore_ascii_case(b"bearer ") && offered.trim_ascii().ct_eq(&token).into())
    }
}

/// The text of the chain and of the key.
type Pems = (Vec<u8>, Vec<u8>);

pub struct ServingCertificate {
    chain: PathBuf,
    key: PathBuf,
    /// The last pair that was tried, if it could be read, and the last that worked.
    state: Mutex<(Option<Pems>, TlsAcceptor)>,
}

impl ServingCertificate {
    pub async fn load(chain: PathBuf, key: PathBuf) -> Result<Self, CredentialError> {
        let pems = (read(&chain).await?, read(&key).await?);
        let acceptor = build(&pems, &chain, &key)?;
        Ok(Self { chain, key, state: Mutex::new((Some(pems), acceptor)) })
    }

    /// The two files are not replaced at the same instant, so a pair that does not fit is no error.
    pub async fn acceptor(&self) -> TlsAcceptor {
        let (tried, acceptor) = &mut *self.state.lock().await;
        let pems = async { Ok((read(&self.chain).await?, read(&self.key).await?)) }.await;
        if pems.as_ref().ok() != tried.as_ref() {
            *tried = pems.as_ref().ok().cloned();
            match pems.and_then(|pems| build(&pems, &self.chain, &self.key)) {
                Ok(fresh) => {
                    tracing::info!("the intake's certificate was reloaded");
                    *acceptor = fresh;
                }
                Err(error) => tracing::warn!(%error, "the intake keeps its old certificate"),
            }
        }
        acceptor.clone()
    }
}

fn build(pems: &Pems, chain_path: &Path, key_path: &Path) -> Result<TlsAcceptor, CredentialError> {
    let chain = CertificateDer::pem_slice_iter(&pems.0).collect::<Result<Vec<_>, _>>();
    let chain = (chain.ok().filter(|chain| !chain.is_empty()))
        .ok_or_else(|| fault(chain_path, "it contains no certificate in PEM"))?;
    let key = PrivateKeyDer::from_pem_slice(&pems.1)
        .map_err(|_| fault(key_path, "it contains no unencrypted private key in PEM"))?;
    let provider =
        CryptoProvider::get_default().ok_or_else(|| fault(key_path, "TLS is not set up"))?;
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            fault(key_path, format!("it does not match {}: {error}", chain_path.display()))
        })?;
    Ok(Arc::new(config).into())
}
