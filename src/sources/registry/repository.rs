//! Reads one repository through oci-client.
//!
//! What that crate lacks is done first, from the registry's answer to `GET /v2/`: plain HTTP on
//! loopback, the refusal to send credentials without TLS, and the exchange of an identity token.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use docker_credential::DockerCredential;
use futures_util::StreamExt;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation, manifest};
use reqwest::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::credentials;
use crate::model::coverage::GapReason;

/// The size up to which registries must accept a manifest.
const MAX_DOCUMENT: usize = 4 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const USER_AGENT: &str = concat!("plumbline/", env!("CARGO_PKG_VERSION"));
const MEDIA_TYPES: [&str; 5] = [
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
    "*/*",
];

pub struct Repository<'a> {
    image: &'a Reference,
    client: Client,
    auth: RegistryAuth,
    /// Whether credentials were sent, or why not. It is appended to a refusal.
    hint: String,
}

/// From `WWW-Authenticate: Bearer realm="https://…",service="…"`.
struct TokenService {
    realm: String,
    service: Option<String>,
}

#[derive(Deserialize)]
struct TokenResponse {
    token: Option<String>,
    access_token: Option<String>,
}

impl<'a> Repository<'a> {
    pub async fn open(image: &'a Reference) -> Result<Self, TraceError> {
        let cas = credentials::certificate_authorities(image.registry());
        let is_local = is_loopback(&format!("https://{}", image.resolve_registry()));
        let http = http_client(&cas, is_local)?;
        let ping = ping(&http, image, is_local).await?;
        let is_plain = ping.url().scheme() == "http" && is_local;
        let der = |data| Certificate { encoding: CertificateEncoding::Der, data };
        let client = Client::try_from(ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: cas.into_iter().map(der).collect(),
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            user_agent: USER_AGENT,
            // Only naming a proxy turns off the environment's. This one is excluded for every host.
            https_proxy: is_local.then(|| "http://localhost".to_owned()),
            no_proxy: Some("*,0.0.0.0/0,::/0".to_owned()),
            ..ClientConfig::default()
        });
        let client = client.map_err(|error| tls_error(&error))?;
        let mut repository =
            Self { image, client, auth: RegistryAuth::Anonymous, hint: String::new() };
        if ping.headers().contains_key(WWW_AUTHENTICATE) {
            repository.log_in(&http, token_service(&ping), is_local).await?;
        }
        Ok(repository)
    }

    /// The image's own manifest, or that of one entry of its index.
    pub async fn manifest<T: DeserializeOwned>(
        &self,
        digest: Option<&str>,
    ) -> Result<T, TraceError> {
        let entry = digest.map(checked_digest).transpose()?;
        let entry = entry.map(|digest| self.image.clone_with_digest(digest.to_owned()));
        let image = entry.as_ref().unwrap_or(self.image);
        let pulled = self.client.pull_manifest_raw(image, &self.auth, &MEDIA_TYPES).await;
        self.parse(&pulled.map_err(|error| self.describe(&error))?.0)
    }

    /// Reads up to the first error or the size limit. A cut-off body then fails to parse.
    pub async fn blob<T: DeserializeOwned>(&self, digest: &str) -> Result<T, TraceError> {
        let pulled = self.client.pull_blob_stream(self.image, checked_digest(digest)?).await;
        let mut chunks = pulled.map_err(|error| self.describe(&error))?.stream;
        let mut body = Vec::new();
        while let Some(Ok(chunk)) = chunks.next().await {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_DOCUMENT {
                let limit = MAX_DOCUMENT >> 20;
                return Err(self.failed(&format!("sent more than the limit of {limit} MiB")));
            }
        }
        self.parse(&body)
    }

    async fn log_in(
        &mut self,
        http: &reqwest::Client,
        tokens: Option<TokenService>,
        is_local: bool,
    ) -> Result<(), TraceError> {
        let is_safe = |realm: &str| realm.starts_with("https://") || is_local && is_loopback(realm);
        if tokens.as_ref().is_some_and(|tokens| !is_safe(&tokens.realm)) {
            return Err(self.failed("asks for credentials without TLS"));
        }
        // Public images need a token too, so a broken auth file is no reason to stop yet.
        let credential = credentials::find(self.image);
        self.hint = match &credential {
            Ok(Some(_)) => "; your login was not enough".to_owned(),
            Ok(None) => {
                "; log in with docker login or podman login, or set REGISTRY_AUTH_FILE".into()
            }
            Err(problem) => format!("; {problem}"),
        };
        self.auth = match (credential, tokens) {
            (Ok(Some(DockerCredential::UsernamePassword(user, password))), _) => {
                RegistryAuth::Basic(user, password)
            }
            (Ok(Some(DockerCredential::IdentityToken(token))), Some(tokens)) => {
                RegistryAuth::Bearer(self.exchange(http, &tokens, &token).await?)
            }
            _ => RegistryAuth::Anonymous,
        };
        match self.client.auth(self.image, &self.auth, RegistryOperation::Pull).await {
            // oci-client would panic on it.
            Ok(Some(token)) if HeaderValue::from_str(&token).is_err() => Err(self.no_token()),
            Ok(_) => Ok(()),
            Err(OciDistributionError::RequestError(error)) => Err(self.no_token_service(&error)),
            Err(_) => Err(self.no_token()),
        }
    }

    /// An identity token is an OAuth refresh token, as `az acr login` leaves.
    async fn exchange(
        &self,
        http: &reqwest::Client,
        tokens: &TokenService,
        identity_token: &str,
    ) -> Result<String, TraceError> {
        let scope = format!("repository:{}:pull", self.image.repository());
        let mut form = vec![
            ("grant_type", "refresh_token"),
            ("client_id", "plumbline"),
            ("refresh_token", identity_token),
            ("scope", &scope),
        ];
        form.extend(tokens.service.as_deref().map(|service| ("service", service)));
        let response = http.post(&tokens.realm).form(&form).send().await;
        let response = response.map_err(|error| self.no_token_service(&error))?;
        let granted = response.json::<TokenResponse>().await.ok();
        granted.and_then(|body| body.token.or(body.access_token)).ok_or_else(|| self.no_token())
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, TraceError> {
        serde_json::from_slice(body).map_err(|_| self.failed("does not answer as a registry"))
    }

    /// oci-client's own messages quote response bodies, which may echo a credential.
    fn describe(&self, error: &OciDistributionError) -> TraceError {
        use OciErrorCode::{BlobUnknown, ManifestUnknown, NameUnknown, NotFound};
        let code = match error {
            OciDistributionError::RequestError(error) => return unreachable(self.image, error),
            OciDistributionError::DigestError(_) => {
                return self.failed("sent a manifest that does not match its digest");
            }
            OciDistributionError::UnauthorizedError { .. } => 401,
            OciDistributionError::ServerError { code, .. } => *code,
            // The status is not kept. These are the ones that the specification gives the codes.
            OciDistributionError::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|error| &error.code) {
                    Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => 403,
                    Some(BlobUnknown | ManifestUnknown | NameUnknown | NotFound) => 404,
                    Some(OciErrorCode::Toomanyrequests) => 429,
                    _ => return self.failed("rejected the request"),
                }
            }
            _ => return self.failed("does not answer as a registry"),
        };
        let status = StatusCode::from_u16(code).map_or(code.to_string(), |known| known.to_string());
        match code {
            401 | 403 => self.refused(&format!("answered {status}")),
            404 => self.failed("does not have this image"),
            _ => self.failed(&format!("answered {status}")),
        }
    }

    fn no_token(&self) -> TraceError {
        self.refused("answered 401 Unauthorized, and its token service gave no token")
    }

    fn no_token_service(&self, error: &reqwest::Error) -> TraceError {
        self.failed(&format!("has a token service that cannot be reached: {}", root_cause(error)))
    }

    fn refused(&self, why: &str) -> TraceError {
        TraceError::Refused(format!("{} {why}{}", self.image.registry(), self.hint))
    }

    fn failed(&self, why: &str) -> TraceError {
        TraceError::Failed(format!("{} {why}", self.image.registry()))
    }
}

fn http_client(cas: &[Vec<u8>], is_local: bool) -> Result<reqwest::Client, TraceError> {
    // oci-client builds a default client too, and would panic where this one fails.
    reqwest::Client::builder().build().map_err(|error| tls_error(&error))?;
    let builder = reqwest::Client::builder()
        .tls_certs_merge(cas.iter().flat_map(|der| reqwest::Certificate::from_der(der)))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(READ_TIMEOUT)
        .user_agent(USER_AGENT);
    let builder = if is_local { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| tls_error(&error))
}

/// As with Docker, a registry on this machine may speak plain HTTP.
async fn ping(
    http: &reqwest::Client,
    image: &Reference,
    is_local: bool,
) -> Result<Response, TraceError> {
    let get = |scheme| http.get(format!("{scheme}://{}/v2/", image.resolve_registry())).send();
    let error = match get("https").await {
        Ok(response) => return Ok(response),
        Err(error) => error,
    };
    // A TLS server answers plain HTTP with 400, and then the first error is the one to report.
    if is_local
        && let Ok(response) = get("http").await
        && response.status() != StatusCode::BAD_REQUEST
    {
        return Ok(response);
    }
    Err(unreachable(image, &error))
}

/// Picks the same challenge as oci-client does.
fn token_service(ping: &Response) -> Option<TokenService> {
    let header = ping.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?;
    let challenges = http_auth::ChallengeParser::new(header).flatten();
    let mut bearers =
        challenges.filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
    bearers.find_map(|challenge| {
        let parameter = |name| {
            let found = challenge.params.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        Some(TokenService { realm: parameter("realm")?, service: parameter("service") })
    })
}

/// It comes from a manifest and goes into a URL.
fn checked_digest(digest: &str) -> Result<&str, TraceError> {
    if digest.contains(':')
        && digest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b':')
    {
        return Ok(digest);
    }
    Err(TraceError::Failed("its manifest has an invalid digest".to_owned()))
}

fn is_loopback(url: &str) -> bool {
    let is_local = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    reqwest::Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_local))
}

fn unreachable(image: &Reference, error: &reqwest::Error) -> TraceError {
    TraceError::Unreachable(format!("cannot reach {}: {}", image.registry(), root_cause(error)))
}

fn tls_error(error: &dyn Error) -> TraceError {
    let cause = root_cause(error);
    TraceError::Unreachable(format!(
        "cannot load the CAs: {cause}; check SSL_CERT_FILE and certs.d"
    ))
}

/// The outer errors only add the URL, which after a redirect may be a signed one.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Why an image could not be traced. No variant ever holds a credential or a response body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TraceError {
    #[error("it is not an image reference")]
    NoReference,
    #[error("the image has no label that names its source")]
    Unlabelled,
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Failed(String),
}

impl TraceError {
    pub fn reason(&self) -> GapReason {
        match self {
            Self::NoReference | Self::Unlabelled => GapReason::NoSource,
            Self::Refused(_) => GapReason::Forbidden,
            Self::Unreachable(_) | Self::Failed(_) => GapReason::Unavailable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_counts_as_loopback() {
        for url in ["http://localhost:1/", "http://127.0.0.2", "http://[::1]:1"] {
            assert!(is_loopback(url), "{url}");
        }
        for url in ["http://localhost.example", "http://127.0.0.1@a.example"] {
            assert!(!is_loopback(url), "{url}");
        }
    }
}
