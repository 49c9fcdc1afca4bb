//! Reads a kubeconfig into kube's types, and the certificates, keys and tokens that it points to.
//!
//! kube's own reader has no limit on a file's size, takes an empty string for a value, refuses a
//! whole file for one incomplete entry, and quotes the file in its errors.

use std::path::{Path, PathBuf};

use base64::engine::{GeneralPurpose, general_purpose::PAD_INDIFFERENT};
use base64::{Engine, alphabet};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::files::{self, MAX_CREDENTIALS};
use crate::sources::cluster::client::failure::ConnectError;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true));
/// Anything else in a path's field may be the key or token itself, put there by mistake.
const PLAIN_FILE_ENDINGS: [&str; 6] = [".crt", ".cert", ".key", ".pem", ".txt", "/token"];
/// As in `users[0].user.exec`. The keys further down are free text, so no error shows them.
const SHOWN_DEPTH: usize = 4;

/// A value with the file that it came from, against which its relative paths are resolved.
/// It does not implement `Debug`, so it cannot end up in a log.
#[derive(Clone, Default)]
pub struct Entry<T> {
    /// Empty for the pod's service account.
    pub file: PathBuf,
    pub value: T,
}

/// One entry for each YAML document in the file.
pub fn read(path: &Path) -> Result<Vec<Entry<Kubeconfig>>, ConnectError> {
    let failed = |problem: &str| ConnectError(format!("kubeconfig {} {problem}", path.display()));
    let text = files::read_text(path, MAX_CREDENTIALS).map_err(|error| {
        if looks_like_content(path) {
            let advice = "KUBECONFIG and --kubeconfig take a file's path, not its content";
            return ConnectError(format!("the kubeconfig cannot be read: {advice}"));
        }
        failed(&format!("cannot be read: {error}"))
    })?;
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
    };
    // The parsers' own messages would quote the file, tokens and all.
    let documents = serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| {
        failed(&match error.location() {
            Some(at) => format!("is not valid at line {}, column {}", at.line(), at.column()),
            None => "is not a valid kubeconfig".to_owned(),
        })
    })?;
    let convert = |mut document: Value| {
        normalize("", &mut document);
        let value = serde_path_to_error::deserialize(document).map_err(|error| {
            let steps = error.path().iter().take(SHOWN_DEPTH).map(ToString::to_string);
            failed(&match Vec::from_iter(steps).join(".").replace(".[", "[").as_str() {
                "" => "is not valid: it is not a YAML mapping".to_owned(),
                field => format!("is not valid: {field} has a value of the wrong type"),
            })
        })?;
        Ok(Entry { file: path.to_owned(), value })
    };
    documents.into_iter().map(convert).collect()
}

/// CI systems often hold a kubeconfig in a variable, as it is or in base64.
fn looks_like_content(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.len() > 255 || text.contains(['\n', '{'])
}

/// To kubectl no field is required, and null and an empty string both mean that it is not set.
fn normalize(key: &str, value: &mut Value) {
    match value {
        // It is handed to a credential plugin as it is.
        _ if key == "extension" => {}
        // No field is a number, but an unquoted name or password may look like one.
        Value::Number(number) if !number.is_f64() => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(key, item)),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field != "");
            fields.iter_mut().for_each(|(key, field)| normalize(key, field));
            let required_by_kube: &[&str] = match key {
                "clusters" | "contexts" | "users" | "auth-provider" => &["name"],
                "context" => &["cluster"],
                "extensions" => &["name", "extension"],
                _ => &[],
            };
            for field in required_by_kube {
                fields.entry(*field).or_insert("".into());
            }
        }
        _ => {}
    }
}

impl<T> Entry<T> {
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }

    /// `problem` must not quote the field's value.
    pub fn error(&self, field: &str, problem: &str) -> ConnectError {
        if self.file.as_os_str().is_empty() {
            return ConnectError(format!("the pod's service account: {field} {problem}"));
        }
        ConnectError(format!("kubeconfig {}: {field} {problem}", self.file.display()))
    }

    /// The text of `FIELD-data`, or else of the file that `FIELD` names.
    pub fn data_or_file(
        &self,
        field: &str,
        data: Option<&str>,
        path: Option<&str>,
    ) -> Result<Option<String>, ConnectError> {
        let Some(data) = data else {
            return path.map(|path| self.read_file(field, path)).transpose();
        };
        let bytes = BASE64.decode(data.split_ascii_whitespace().collect::<String>());
        let bytes = bytes.map_err(|_| self.error(&format!("{field}-data"), "is not base64"))?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn read_file(&self, field: &str, path: &str) -> Result<String, ConnectError> {
        let resolved = self.resolve(path);
        files::read_text(&resolved, MAX_CREDENTIALS).map_err(|error| {
            let is_plain = PLAIN_FILE_ENDINGS.iter().any(|ending| path.ends_with(ending))
                && !path.contains(char::is_control);
            let shown = if is_plain { format!(", {},", resolved.display()) } else { String::new() };
            self.error(field, &format!("names a file{shown} that cannot be read: {}", error.kind()))
        })
    }
}

impl Entry<Cluster> {
    pub fn ca_pem(&self) -> Result<Option<String>, ConnectError> {
        let Cluster { certificate_authority_data: data, certificate_authority: path, .. } =
            &self.value;
        self.data_or_file("certificate-authority", data.as_deref(), path.as_deref())
    }
}

impl Entry<AuthInfo> {
    pub fn certificate_pem(&self) -> Result<Option<String>, ConnectError> {
        let AuthInfo { client_certificate_data: data, client_certificate: path, .. } = &self.value;
        self.data_or_file("client-certificate", data.as_deref(), path.as_deref())
    }
}
