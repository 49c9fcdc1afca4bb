//! The kubeconfig format, read as leniently as client-go reads it.
//!
//! kube's own types refuse a whole file for one incomplete entry, and take an empty string for a
//! value. Nothing here implements `Debug`, so nothing here can end up in a log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer};
use serde_saphyr::DuplicateKeyPolicy;

use crate::files::{self, MAX_CREDENTIALS};
use crate::sources::cluster::client::failure::ConnectError;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Document {
    pub current_context: Text,
    pub clusters: Option<Vec<Named<Cluster>>>,
    pub contexts: Option<Vec<Named<Context>>>,
    pub users: Option<Vec<Named<User>>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Named<T> {
    pub name: Text,
    #[serde(alias = "cluster", alias = "context", alias = "user", alias = "extension")]
    pub value: Option<T>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Text,
    pub user: Text,
    pub namespace: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Text,
    pub tls_server_name: Text,
    pub insecure_skip_tls_verify: Option<bool>,
    pub certificate_authority: Text,
    pub certificate_authority_data: Text,
    pub proxy_url: Text,
    pub extensions: Option<Vec<Named<serde_json::Value>>>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub token: Text,
    #[serde(rename = "tokenFile")]
    pub token_file: Text,
    pub username: Text,
    pub password: Text,
    pub client_certificate: Text,
    pub client_certificate_data: Text,
    pub client_key: Text,
    pub client_key_data: Text,
    pub r#as: Text,
    pub as_uid: Text,
    pub as_groups: Option<Vec<String>>,
    pub as_user_extra: Option<HashMap<String, Vec<String>>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct AuthProvider {
    pub name: Text,
    pub config: Option<HashMap<String, Text>>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: Text,
    pub command: Text,
    pub args: Option<Vec<Text>>,
    pub env: Option<Vec<EnvVar>>,
    pub install_hint: Text,
    pub interactive_mode: Text,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct EnvVar {
    pub name: Text,
    pub value: Text,
}

/// A Go string: absent, null and empty all mean that it is not set.
#[derive(Clone, Default, PartialEq)]
pub struct Text(pub String);

impl Text {
    pub fn get(&self) -> Option<&str> {
        (!self.0.is_empty()).then_some(&self.0)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

/// An entry with the file that it came from, against which its relative paths are resolved.
#[derive(Clone, Default, PartialEq)]
pub struct Entry<T> {
    pub file: PathBuf,
    pub value: T,
}

impl<T> Entry<T> {
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }

    /// For comparing: the same whether it is embedded or in a file, and `None` if it is unusable.
    pub fn pem(&self, data: &Text, path: &Text) -> Option<Vec<u8>> {
        match data.get() {
            Some(data) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok(),
            None => {
                files::read_text(&self.resolve(path.get()?), MAX_CREDENTIALS).ok().map(Vec::from)
            }
        }
    }

    /// `problem` must not quote the field's value.
    pub fn error(&self, field: &str, problem: &str) -> ConnectError {
        if self.file.as_os_str().is_empty() {
            return ConnectError(format!("the pod's service account: {field} {problem}"));
        }
        ConnectError(format!("kubeconfig {}: {field} {problem}", self.file.display()))
    }
}

pub fn read(path: &Path) -> Result<Vec<Document>, ConnectError> {
    let failed = |problem: &str| ConnectError(format!("kubeconfig {} {problem}", path.display()));
    let text = files::read_text(path, MAX_CREDENTIALS).map_err(|error| {
        if looks_like_content(path) {
            let advice = "KUBECONFIG and --kubeconfig take a file's path, not its content";
            return ConnectError(format!("the kubeconfig cannot be read: {advice}"));
        }
        failed(&format!("cannot be read: {error}"))
    })?;
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    // The parser's own message would quote the file, tokens and all.
    serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| {
        failed(&match error.location() {
            Some(at) => format!("is not valid at line {}, column {}", at.line(), at.column()),
            None => "is not a valid kubeconfig".to_owned(),
        })
    })
}

/// CI systems often hold a kubeconfig in a variable, as it is or in base64.
fn looks_like_content(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.len() > 255 || text.contains(['\n', '{'])
}
