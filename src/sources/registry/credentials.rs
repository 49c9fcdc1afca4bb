//! The credentials and CAs that Docker and Podman keep. No error here quotes a file or a helper.
//!
//! docker_credential decodes an entry and runs the helpers. It knows neither Podman's order of files
//! nor keys with a repository path, so the file and the entry are chosen here.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::Reference;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::files::{self, MAX_CREDENTIALS};

const DOCKER_HUB: &str = "docker.io";
/// The name under which credential helpers know Docker Hub.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";

type Entry = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthFile {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn in_home(folder: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(folder))
}

fn containers_folder() -> Option<PathBuf> {
    Some(variable("XDG_CONFIG_HOME").or_else(|| in_home(".config"))?.join("containers"))
}

fn docker_folder() -> Option<PathBuf> {
    variable("DOCKER_CONFIG").or_else(|| in_home(".docker"))
}

/// The first credentials for that image, in Podman's order of files, which ends with Docker's.
pub fn find(image: &Reference) -> Result<Option<DockerCredential>, String> {
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
        containers_folder().map(|folder| folder.join("auth.json")),
        docker_folder().map(|folder| folder.join("config.json")),
    ];
    for path in files.into_iter().flatten() {
        if let Some(credential) = read(&path)?.credential(image)? {
            return Ok(Some(credential));
        }
    }
    Ok(None)
}

/// The CAs, in DER, that Docker and Podman trust for this registry alone.
pub fn certificate_authorities(registry: &str) -> Vec<Vec<u8>> {
    let system = ["/etc/docker", "/etc/containers"].map(|folder| Some(folder.into()));
    let folders = [containers_folder(), docker_folder()].into_iter().chain(system).flatten();
    let listings =
        folders.flat_map(|folder| std::fs::read_dir(folder.join("certs.d").join(registry)));
    let files = listings.flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "crt"));
    let pems = Vec::from_iter(files.flat_map(|path| files::read_text(&path, MAX_CREDENTIALS)));
    let certificates =
        pems.iter().flat_map(|pem| CertificateDer::pem_slice_iter(pem.as_bytes())).flatten();
    certificates.map(|der| der.to_vec()).collect()
}

fn read(path: &Path) -> Result<AuthFile, String> {
    let text = match files::read_text(path, MAX_CREDENTIALS) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        Err(error) => return Err(format!("{} cannot be read: {error}", path.display())),
    };
    match text.trim_end() {
        "" => Ok(AuthFile::default()),
        text => serde_json::from_str(text).map_err(|error| {
            format!("{}, line {}: not a registry auth file", path.display(), error.line())
        }),
    }
}

impl AuthFile {
    fn credential(&self, image: &Reference) -> Result<Option<DockerCredential>, String> {
        let registry = canonical(image.registry());
        let server = if registry == DOCKER_HUB { DOCKER_HUB_SERVER } else { registry };
        let own_helper = self.cred_helpers.iter().find(|(key, _)| scope(key) == registry);
        let helper = own_helper.map_or(&self.creds_store, |(_, helper)| helper);
        let path = format!("{registry}/{}/", image.repository());
        let config = match self.closest_entry(&path).filter(|_| own_helper.is_none()) {
            Some(entry) => json!({"auths": {server: entry}}),
            None if helper.is_empty() => return Ok(None),
            None => json!({"credsStore": helper}),
        };
        match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server) {
            Ok(
                DockerCredential::UsernamePassword(_, secret)
                | DockerCredential::IdentityToken(secret),
            ) if secret.is_empty() => Ok(None),
            Ok(credential) => Ok(Some(credential)),
            Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
            Err(CredentialRetrievalError::HelperFailure { stdout, .. })
                if stdout.starts_with("credentials not found") =>
            {
                Ok(None)
            }
            Err(CredentialRetrievalError::HelperCommunicationError) => {
                Err(format!("cannot run docker-credential-{helper}"))
            }
            Err(
                CredentialRetrievalError::HelperFailure { .. }
                | CredentialRetrievalError::MalformedHelperResponse,
            ) => Err(format!("docker-credential-{helper} gave no credentials")),
            Err(_) => Err(format!("the entry for {registry} in your auth file is not valid")),
        }
    }

    fn closest_entry(&self, path: &str) -> Option<Entry> {
        let matching = self.auths.iter().filter(|(key, _)| path.starts_with(&(scope(key) + "/")));
        let entries = matching.filter_map(|(key, entry)| Some((scope(key).len(), cleaned(entry)?)));
        entries.max_by_key(|(closeness, _)| *closeness).map(|(_, entry)| entry)
    }
}

/// Keeps only the fields that count. Docker takes an empty field for a missing one, prefers `auth`
/// to a user name, and accepts the line breaks that `base64` writes.
fn cleaned(entry: &Entry) -> Option<Entry> {
    let text = |name: &str| entry.get(name)?.as_str().filter(|text| !text.is_empty());
    let field = |name: &str| Some((name.to_owned(), text(name)?.into()));
    let auth = text("auth").map(|auth| auth.split_whitespace().collect::<String>());
    match field("identitytoken").or(auth.map(|auth| ("auth".to_owned(), auth.into()))) {
        Some(only) => Some(Entry::from_iter([only])),
        None => Some(Entry::from_iter([field("username")?, field("password")?])),
    }
}

/// A key is a registry, a registry with a path, or a URL whose path means nothing.
fn scope(key: &str) -> String {
    match key.split_once("://") {
        Some((_, url)) => canonical(url.split('/').next().unwrap_or_default()).to_owned(),
        None => canonical(key.trim_end_matches('/')).to_owned(),
    }
}

/// Docker Hub has three names.
fn canonical(registry: &str) -> &str {
    match registry {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(auths: Value, image: &str) -> Result<String, String> {
        let file: AuthFile = serde_json::from_value(json!({"auths": auths})).unwrap();
        Ok(match file.credential(&image.parse().unwrap())? {
            Some(DockerCredential::UsernamePassword(user, _)) => user,
            _ => "none".to_owned(),
        })
    }

    #[test]
    fn a_login_goes_only_to_its_own_registry_and_the_closest_path_wins() {
        let entry = |user| json!({"username": user, "password": "p"});
        let auths = json!({
            "a.example": entry("host"), "a.example/team": entry("team"), DOCKER_HUB_SERVER: entry("hub"),
        });
        let user = |image| user(auths.clone(), image).unwrap();
        assert_eq!(user("a.example/team/app"), "team");
        assert_eq!(user("a.example/teams/app"), "host");
        assert_eq!(user("nginx"), "hub");
        assert_eq!(user("a.example.org/team/app"), "none");
        assert_eq!(user("a.example:5000/app"), "none");
    }

    #[test]
    fn an_entry_is_read_as_docker_reads_it_and_never_quoted() {
        let user = |entry| user(json!({"a.example": entry}), "a.example/app");
        let wrapped =
            json!({"auth": "bWU6\ncA==", "identitytoken": "", "username": "x", "password": "y"});
        assert_eq!(user(wrapped).unwrap(), "me");
        let error = user(json!({"auth": "hunter2!"})).unwrap_err();
        assert_eq!(error, "the entry for a.example in your auth file is not valid");
    }
}
