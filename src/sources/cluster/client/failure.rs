//! What can go wrong, in words that never quote a reply or a credential.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use kube::client::{AuthError, oidc_errors};
use tokio_rustls::rustls::{self, AlertDescription, CertificateError};

use crate::decode::api::status::Status;
use crate::model::facts::Unreadable;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(pub String);

#[derive(Debug, thiserror::Error)]
#[error("proxy {place}: {}", root_cause(&**source))]
pub struct ProxyError {
    /// Host and port, without the user and password.
    pub place: String,
    pub source: tower::BoxError,
}

/// Why one request failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Refused(Status),
    /// The connection could not be made, or broke.
    Transport(TransportError),
    Silent(Duration),
    /// The reply was not what was asked for.
    InvalidResponse,
    /// A watch ended long before its time.
    ClosedEarly,
}

impl From<Failure> for Unreadable {
    fn from(failure: Failure) -> Self {
        match failure.code() {
            Some(403) => Self::Forbidden,
            _ if failure.is_bad_request() => Self::Undecodable,
            _ => Self::Failed,
        }
    }
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused(status) => status.retry_after_seconds.map(Duration::from_secs),
            _ => None,
        }
    }

    /// Whether the server as a whole may be gone.
    pub fn suggests_outage(&self) -> bool {
        self.code().is_none_or(|code| code >= 500)
    }

    /// Whether the server finds fault with this one request, such as with a name in it.
    pub fn is_bad_request(&self) -> bool {
        matches!(self.code(), Some(400 | 414 | 422 | 431))
    }

    /// Whether the request was turned away before anyone looked at what it asked for.
    pub fn is_turned_away(&self) -> bool {
        matches!(self.code(), Some(401 | 403 | 429))
    }
}

/// How far a request had come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Credentials,
    Connect,
    Send,
    Read,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {}", self.headline(), root_cause(&*self.source))]
pub struct TransportError {
    phase: Phase,
    source: Arc<dyn Error + Send + Sync>,
}

impl TransportError {
    pub fn new(phase: Phase, source: impl Error + Send + Sync + 'static) -> Self {
        Self { phase, source: Arc::new(source) }
    }

    pub fn is_about_credentials(&self) -> bool {
        self.phase == Phase::Credentials
    }

    fn headline(&self) -> &'static str {
        match self.phase {
            Phase::Credentials => "the credentials cannot be used",
            Phase::Connect => "the connection failed",
            Phase::Send => "the connection failed before the reply",
            Phase::Read => "the connection failed during the reply",
        }
    }
}

/// Equal if they read the same.
impl PartialEq for TransportError {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for TransportError {}

impl From<TransportError> for Failure {
    fn from(error: TransportError) -> Self {
        Self::Transport(error)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        // Such an error is not kept even as a source, since it may hold a token.
        if let kube::Error::Service(inner) = &error
            && let Some(auth) = inner.downcast_ref()
        {
            let cause = ConnectError(describe_auth(auth));
            return TransportError::new(Phase::Credentials, cause).into();
        }
        let is_connect = |error: &hyper_util::client::legacy::Error| error.is_connect();
        let phase = match &error {
            kube::Error::Service(inner) if inner.downcast_ref().is_some_and(is_connect) => {
                Phase::Connect
            }
            _ => Phase::Send,
        };
        TransportError::new(phase, error).into()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(Status { code: 401, .. }) => {
                f.write_str("the API server does not accept the credentials (401)")
            }
            Self::Refused(Status { code, cause, .. }) => {
                let name = StatusCode::from_u16(*code).ok().and_then(|it| it.canonical_reason());
                write!(f, "the API server answered {code} {}", name.unwrap_or("(unknown)"))?;
                cause.map_or(Ok(()), |cause| write!(f, ": {cause}"))
            }
            Self::Transport(error) => error.fmt(f),
            Self::Silent(wait) => write!(f, "no answer came for {}s", wait.as_secs()),
            Self::InvalidResponse => {
                f.write_str("the reply is cut off, or is not from a Kubernetes API")
            }
            Self::ClosedEarly => f.write_str("the watch is closed as soon as it is opened"),
        }
    }
}

/// The innermost error says it best: the outer ones only name their layers.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    if let Some(error) = error.downcast_ref() {
        return describe_tls(error);
    }
    // The TLS library's own words for this point to its manual.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::UnexpectedEof)
    {
        return "the connection was closed in the middle of an exchange".to_owned();
    }
    // `source` skips the error that an `io::Error` wraps.
    let wrapped = error.downcast_ref().and_then(std::io::Error::get_ref);
    match wrapped.map(|inner| inner as &dyn Error).or(error.source()) {
        Some(inner) if !error.is::<ProxyError>() => root_cause(inner),
        _ => error.to_string(),
    }
}

/// Adds the way round, where there is one.
fn describe_tls(error: &rustls::Error) -> String {
    use CertificateError as Certificate;
    use rustls::Error::{AlertReceived, InvalidCertificate};
    const WAY_ROUND: &str =
        "reissue it with RSA, P-256 or P-384, or connect through `kubectl proxy`";
    match error {
        AlertReceived(AlertDescription::HandshakeFailure) => format!(
            "the server refused the TLS handshake; if its certificate has a P-521 key, {WAY_ROUND}"
        ),
        InvalidCertificate(
            Certificate::UnsupportedSignatureAlgorithmContext { .. }
            | Certificate::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => format!(
            "the server's certificate is signed with an unsupported algorithm, such as P-521 or \
             SHA-1; {WAY_ROUND}"
        ),
        InvalidCertificate(Certificate::UnknownIssuer) => {
            "the server's certificate is from an unknown CA; check certificate-authority".to_owned()
        }
        InvalidCertificate(Certificate::NotValidForNameContext { .. }) => {
            format!("{error}; set tls-server-name to a name that it has")
        }
        _ => error.to_string(),
    }
}

/// kube's own text may quote a command's output or a part of a token.
pub fn describe_auth(error: &AuthError) -> String {
    use oidc_errors::{Error as Oidc, RefreshError};
    match error {
        AuthError::AuthExecRun { out, .. } => format!("its command failed ({})", out.status),
        AuthError::Oidc(Oidc::IdTokenMissing | Oidc::IdToken(_)) => {
            "the id-token is missing or is not a JWT".to_owned()
        }
        AuthError::Oidc(Oidc::Refresh(RefreshError::RequestFailed(code))) => {
            format!("the id-token has expired, and the identity provider answered {code}")
        }
        AuthError::Oidc(_) => "the id-token has expired and cannot be refreshed".to_owned(),
        _ => "the auth-provider gave no valid token".to_owned(),
    }
}
