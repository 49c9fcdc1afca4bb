//! Turns a kubeconfig's user into what a request carries, by kubectl's order of precedence.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use http::Uri;
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster};
use secrecy::ExposeSecret;
use tokio_rustls::rustls::sign::CertifiedKey;

use super::failure::{ConnectError, describe_auth};
use super::kubeconfig::Entry;
use super::{exec_plugin, tls};

pub struct Credentials {
    user: Entry<AuthInfo>,
    /// Sets the `Authorization` header.
    pub header: Option<AuthLayer>,
    pub certificate: Option<Arc<CertifiedKey>>,
    pub source: Source,
}

#[derive(Clone, Copy)]
pub enum Source {
    Kubeconfig,
    TokenFile,
    Plugin {
        expires: Option<DateTime<Utc>>,
    },
    /// kube refreshes its token, and holds the latest refresh token in memory only.
    AuthProvider,
}

impl Credentials {
    pub async fn load(
        user: Entry<AuthInfo>,
        cluster: &Cluster,
        ca_pem: Option<&str>,
    ) -> Result<Self, ConnectError> {
        let mut certificate = client_certificate(&user)?;
        let (mut auth, mut source) = (AuthInfo::default(), Source::Kubeconfig);
        let fields = &user.value;
        let inline_token = fields.token.as_ref().map(ExposeSecret::expose_secret);
        if let Some(provider) = &fields.auth_provider {
            auth.auth_provider = Some(auth_provider(&user, provider)?);
            source = Source::AuthProvider;
        } else if let Some(path) = &fields.token_file {
            let token = user
                .read_file("tokenFile", path)
                .and_then(|token| bearer(&user, "tokenFile", &token));
            let or_inline =
                |error| bearer(&user, "token", inline_token.unwrap_or("")).map_err(|_| error);
            auth.token = Some(token.or_else(or_inline)?.into());
            source = Source::TokenFile;
        } else if let Some(token) = inline_token {
            auth.token = Some(bearer(&user, "token", token)?.into());
        } else if fields.username.is_some() {
            auth.username = fields.username.clone();
            auth.password = Some(fields.password.clone().unwrap_or_default());
        } else if let Some(exec) = fields.exec.as_ref().filter(|_| certificate.is_none()) {
            let issued = exec_plugin::run(&user, exec, cluster, ca_pem).await?;
            if !issued.token.is_empty() {
                let token = bearer(&user, "the credential plugin's token", &issued.token)?;
                auth.token = Some(token.into());
            }
            if !issued.certificate.is_empty() {
                let pair = tls::client_certificate(&issued.certificate, &issued.key);
                let failed = |(part, problem)| user.error(&format!("the plugin's {part}"), problem);
                certificate = Some(pair.map_err(failed)?);
            }
            source = Source::Plugin { expires: issued.expiration_timestamp };
        }
        Ok(Self { header: header(&user, auth).await?, user, certificate, source })
    }

    pub fn has_expired(&self) -> bool {
        matches!(self.source, Source::Plugin { expires: Some(at) } if at <= Utc::now())
    }

    /// Whether loading `user` again would only run a plugin for nothing, or lose a refresh token.
    pub fn can_be_kept(&self, user: &Entry<AuthInfo>, was_rejected: bool) -> bool {
        let is_current = match self.source {
            Source::Kubeconfig | Source::TokenFile => false,
            Source::Plugin { .. } => !was_rejected && !self.has_expired(),
            Source::AuthProvider => true,
        };
        // kube's types cannot be compared.
        let fields = |user: &Entry<AuthInfo>| serde_json::to_value(&user.value).ok();
        is_current && self.user.file == user.file && fields(&self.user) == fields(user)
    }
}

fn client_certificate(user: &Entry<AuthInfo>) -> Result<Option<Arc<CertifiedKey>>, ConnectError> {
    let Some(chain) = user.certificate_pem()? else { return Ok(None) };
    let data = user.value.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = user.data_or_file("client-key", data, user.value.client_key.as_deref())?;
    let key = key.ok_or_else(|| user.error("the client certificate", "has no client-key"))?;
    let pair = tls::client_certificate(&chain, &key);
    pair.map(Some).map_err(|(part, problem)| user.error(&format!("the {part}"), problem))
}

/// kube panics on a token that no header can hold.
fn bearer(user: &Entry<AuthInfo>, field: &str, token: &str) -> Result<String, ConnectError> {
    let token = token.trim();
    if token.is_empty() {
        return Err(user.error(field, "is empty"));
    }
    if token.contains(char::is_control) {
        return Err(user.error(field, "has a line break or another control character inside it"));
    }
    Ok(token.to_owned())
}

fn auth_provider(
    user: &Entry<AuthInfo>,
    provider: &AuthProviderConfig,
) -> Result<AuthProviderConfig, ConnectError> {
    let mut config = provider.config.clone();
    if let Some(token) = config.get_mut("id-token") {
        *token = bearer(user, "id-token", token)?;
    }
    match provider.name.as_str() {
        "oidc" => {}
        // kubectl's defaults. Without them kube takes the command's whole output for the token.
        "gcp" => {
            config.entry("token-key".into()).or_insert("{.access_token}".into());
            config.entry("expiry-key".into()).or_insert("{.token_expiry}".into());
        }
        _ => return Err(user.error("auth-provider", "is not supported; use an exec plugin")),
    }
    Ok(AuthProviderConfig { config, ..provider.clone() })
}

async fn header(user: &Entry<AuthInfo>, auth: AuthInfo) -> Result<Option<AuthLayer>, ConnectError> {
    let mut config = kube::Config::new(Uri::default());
    config.auth_info = auth;
    // The gcp provider runs a command.
    let cause = match tokio::task::spawn_blocking(move || config.auth_layer()).await {
        Ok(Ok(layer)) => return Ok(layer),
        Ok(Err(kube::Error::Auth(error))) => describe_auth(&error),
        _ => "it gave no token".to_owned(),
    };
    Err(user.error("auth-provider", &format!("cannot be used: {cause}")))
}
