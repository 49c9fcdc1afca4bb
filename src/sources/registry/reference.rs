//! Image references, read as container runtimes read them.

use std::net::IpAddr;

pub const DOCKER_HUB: &str = "docker.io";

/// Each part is safe to put into a URL.
#[derive(Debug, PartialEq, Eq)]
pub struct Reference {
    /// With its port, if it has one.
    pub registry: String,
    pub repository: String,
    /// The digest, or else the tag.
    pub version: String,
}

impl Reference {
    pub fn parse(image: &str) -> Option<Self> {
        let (name, digest) = image.split_once('@').map_or((image, None), |(a, b)| (a, Some(b)));
        let (registry, rest) = match name.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => (DOCKER_HUB, name),
        };
        let (path, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let registry = canonical(registry);
        let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        let version = digest.unwrap_or(tag);
        let valid = registry.chars().all(|it| it.is_ascii_alphanumeric() || "-.:[]".contains(it))
            && path.split('/').chain([version]).all(is_segment);
        valid.then(|| Self {
            registry: registry.to_owned(),
            repository: format!("{library}{path}"),
            version: version.to_owned(),
        })
    }

    /// Where its API is.
    pub fn host(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }
}

/// Docker Hub has three names.
pub fn canonical(registry: &str) -> &str {
    match registry {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        other => other,
    }
}

pub fn is_segment(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:".contains(it))
}

/// Whether a URL stays on this machine.
pub fn is_loopback(url: &str) -> bool {
    let local = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    url.parse::<http::Uri>().is_ok_and(|url| url.host().is_some_and(local))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_long_forms_are_completed_as_a_runtime_would() {
        for (image, expected) in [
            ("nginx", "docker.io library/nginx latest"),
            ("index.docker.io/team/app:1.2", "docker.io team/app 1.2"),
            ("localhost/app", "localhost app latest"),
            ("[::1]:5000/a/b/c:v1@sha256:0a", "[::1]:5000 a/b/c sha256:0a"),
        ] {
            let Reference { registry, repository, version } = Reference::parse(image).unwrap();
            assert_eq!(format!("{registry} {repository} {version}"), expected);
        }
    }

    #[test]
    fn what_would_change_the_url_is_no_reference() {
        for image in ["", "a.example/../x", "a.example/x?y", "a.example#/x", "a b", "x:1/..", "x@"]
        {
            assert_eq!(Reference::parse(image), None, "{image}");
        }
    }

    #[test]
    fn only_this_machine_counts_as_loopback() {
        assert!(
            ["http://localhost:1/", "http://127.0.0.2", "http://[::1]:1"]
                .into_iter()
                .all(is_loopback)
        );
        assert!(
            !["http://localhost.example", "http://127.0.0.1@a.example"]
                .into_iter()
                .any(is_loopback)
        );
    }
}
