//! The logins that Docker and Podman keep. No error here quotes a file or a helper's answer.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use super::reference::{DOCKER_HUB, Reference, canonical};

pub enum Login {
    /// `user:password` in base64.
    Basic(String),
    /// An OAuth refresh token, as `az acr login` leaves.
    Identity(String),
}

impl Login {
    fn basic(user: &str, password: &str) -> Self {
        Self::Basic(BASE64_STANDARD.encode(format!("{user}:{password}")))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthFile {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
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

/// The first login for that image, in Podman's order of files, which ends with Docker's.
pub fn find(image: &Reference) -> Result<Option<Login>, String> {
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
        containers_folder().map(|folder| folder.join("auth.json")),
        docker_folder().map(|folder| folder.join("config.json")),
    ];
    for path in files.into_iter().flatten() {
        if let Some(login) = read(&path)?.login(image)? {
            return Ok(Some(login));
        }
    }
    Ok(None)
}

/// The files of the authorities that Docker and Podman trust for this registry alone.
pub fn authorities(registry: &str) -> Vec<PathBuf> {
    let system = ["/etc/docker", "/etc/containers"].map(|folder| Some(folder.into()));
    let folders = [containers_folder(), docker_folder()].into_iter().chain(system).flatten();
    let listings = folders.flat_map(|it| std::fs::read_dir(it.join("certs.d").join(registry)));
    let files = listings.flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|it| it == "crt")).collect()
}

fn read(path: &Path) -> Result<AuthFile, String> {
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(format!("{} cannot be read: {error}", path.display())),
    };
    match encoding_rs::UTF_8.decode(&bytes).0.trim_end() {
        "" => Ok(AuthFile::default()),
        text => serde_json::from_str(text).map_err(|error| {
            format!("{}, line {}: not a file of registry logins", path.display(), error.line())
        }),
    }
}

impl AuthFile {
    fn login(&self, image: &Reference) -> Result<Option<Login>, String> {
        let mut helpers = self.cred_helpers.iter();
        if let Some((_, helper)) = helpers.find(|(key, _)| scope(key) == image.registry) {
            return ask_helper(helper, image);
        }
        let path = format!("{}/{}/", image.registry, image.repository);
        let fitting = self.auths.iter().filter(|(key, _)| path.starts_with(&(scope(key) + "/")));
        let logins = fitting.filter_map(|(key, entry)| Some((scope(key).len(), entry.login()?)));
        match logins.max_by_key(|(closeness, _)| *closeness) {
            None if !self.creds_store.is_empty() => ask_helper(&self.creds_store, image),
            found => Ok(found.map(|(_, login)| login)),
        }
    }
}

/// A key is a registry, a registry with a path, or a URL whose path means nothing.
fn scope(key: &str) -> String {
    match key.split_once("://") {
        Some((_, url)) => canonical(url.split('/').next().unwrap_or_default()).to_owned(),
        None => canonical(key.trim_end_matches('/')).to_owned(),
    }
}

impl Entry {
    fn login(&self) -> Option<Login> {
        if !self.identitytoken.is_empty() {
            Some(Login::Identity(self.identitytoken.clone()))
        } else if !self.auth.is_empty() {
            Some(Login::Basic(self.auth.split_whitespace().collect()))
        } else {
            (!self.username.is_empty()).then(|| Login::basic(&self.username, &self.password))
        }
    }
}

fn ask_helper(name: &str, image: &Reference) -> Result<Option<Login>, String> {
    let program = format!("docker-credential-{name}");
    let on_hub = image.registry == DOCKER_HUB;
    let server = if on_hub { "https://index.docker.io/v1/" } else { &image.registry };
    let mut command = Command::new(&program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped());
    let output = command.spawn().and_then(|mut helper| {
        // A helper that answers without reading has closed the pipe.
        let _ = helper.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
        helper.wait_with_output()
    });
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    match serde_json::from_slice(&output.stdout) {
        Ok(HelperAnswer { secret, .. }) if secret.is_empty() => Ok(None),
        Ok(HelperAnswer { username, secret }) if username == "<token>" => {
            Ok(Some(Login::Identity(secret)))
        }
        Ok(HelperAnswer { username, secret }) => Ok(Some(Login::basic(&username, &secret))),
        Err(_) if output.stdout.starts_with(b"credentials not found") => Ok(None),
        Err(_) => Err(format!("{program} gave no login ({})", output.status)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry_and_the_closest_path_wins() {
        let file: AuthFile = serde_json::from_str(
            r#"{"auths": {"a.example": {"auth": "host"}, "a.example/team": {"auth": "team"},
                "https://index.docker.io/v1/": {"auth": "hub"}}}"#,
        )
        .unwrap();
        let login = |image| match file.login(&Reference::parse(image).unwrap()).unwrap() {
            Some(Login::Basic(login)) => login,
            _ => "none".to_owned(),
        };
        assert_eq!(login("a.example/team/app"), "team");
        assert_eq!(login("a.example/teams/app"), "host");
        assert_eq!(login("nginx"), "hub");
        assert_eq!(login("a.example.org/team/app"), "none");
        assert_eq!(login("a.example:5000/app"), "none");
    }
}
