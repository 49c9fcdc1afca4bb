//! Reads an image's source labels from its registry. Only `--trace-source` comes here.

mod credentials;
mod repository;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddrV6;
use std::time::Duration;

use oci_client::Reference;
use serde::Deserialize;

use crate::finding::Source;
use repository::{Repository, TraceError};

/// The labels for the repository and the commit. A base image's labels are inherited, so the two
/// are taken from one convention.
const CONVENTIONS: [(&str, &str); 4] = [
    ("org.opencontainers.image.source", "org.opencontainers.image.revision"),
    ("io.openshift.build.source-location", "io.openshift.build.commit.id"),
    ("org.label-schema.vcs-url", "org.label-schema.vcs-ref"),
    ("vcs-url", "vcs-ref"),
];
const MAX_DEPTH_OF_INDEX: usize = 3;
const TIMEOUT_PER_IMAGE: Duration = Duration::from_secs(90);

type Labels = BTreeMap<String, String>;

/// An image manifest or an index of them, in Docker's form or OCI's. Only the fields that are
/// needed: oci-client's own types refuse a document that omits an unrelated one.
#[derive(Deserialize)]
struct Manifest {
    config: Option<Descriptor>,
    manifests: Option<Vec<Descriptor>>,
    annotations: Option<Labels>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    #[serde(default)]
    platform: Platform,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
struct ImageConfig {
    config: Option<Settings>,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Labels")]
    labels: Option<Labels>,
}

#[derive(Default)]
pub struct Tracer {
    /// A registry that does not answer costs one timeout, not one for each image.
    unreachable: HashMap<String, TraceError>,
}

impl Tracer {
    pub async fn trace(&mut self, image: &str) -> Result<Source, TraceError> {
        let reference = parse_reference(image).ok_or(TraceError::NoReference)?;
        if let Some(error) = self.unreachable.get(reference.registry()) {
            return Err(error.clone());
        }
        let too_slow = || TraceError::Unreachable(format!("{} timed out", reference.registry()));
        let labels = tokio::time::timeout(TIMEOUT_PER_IMAGE, read_labels(&reference)).await;
        let labels = labels.unwrap_or_else(|_| Err(too_slow())).inspect_err(|error| {
            if matches!(error, TraceError::Unreachable(_)) {
                self.unreachable.insert(reference.registry().to_owned(), error.clone());
            }
        })?;
        source_in(image, &labels).ok_or(TraceError::Unlabelled)
    }
}

/// Container runtimes accept an IPv6 address as the registry, but oci-client's parser does not.
fn parse_reference(image: &str) -> Option<Reference> {
    let Some((host, path)) = image.split_once('/').filter(|_| image.starts_with('[')) else {
        return image.parse().ok();
    };
    host.parse::<SocketAddrV6>().or_else(|_| format!("{host}:443").parse()).ok()?;
    let parsed: Reference = format!("localhost/{path}").parse().ok()?;
    let tag = parsed.tag().unwrap_or_default();
    let tagged = Reference::with_tag(host.into(), parsed.repository().into(), tag.into());
    Some(parsed.digest().map(|digest| tagged.clone_with_digest(digest.into())).unwrap_or(tagged))
}

/// Annotations count too, and win: unlike labels, they are never inherited.
async fn read_labels(reference: &Reference) -> Result<Labels, TraceError> {
    let repository = Repository::open(reference).await?;
    let mut annotations = Labels::new();
    let mut digest = None;
    for _ in 0..=MAX_DEPTH_OF_INDEX {
        let manifest: Manifest = repository.manifest(digest.as_deref()).await?;
        annotations.extend(manifest.annotations.unwrap_or_default());
        if let Some(config) = manifest.config {
            let image: ImageConfig = repository.blob(&config.digest).await?;
            let mut labels = image.config.and_then(|config| config.labels).unwrap_or_default();
            labels.extend(annotations);
            return Ok(labels);
        }
        // Every platform is built from one commit. Attestations are listed as `unknown`.
        let images =
            manifest.manifests.into_iter().flatten().filter(|entry| entry.platform.os != "unknown");
        match images.min_by_key(|entry| {
            (entry.platform.os != "linux", entry.platform.architecture != "amd64")
        }) {
            Some(image) => digest = Some(image.digest),
            None => break,
        }
    }
    Err(TraceError::Failed("its manifest leads to no image".to_owned()))
}

fn source_in(image: &str, labels: &Labels) -> Option<Source> {
    let value =
        |label: &str| labels.get(label).map(|text| text.trim()).filter(|text| !text.is_empty());
    let sources = CONVENTIONS.iter().map(|(repository, commit)| Source {
        image: image.to_owned(),
        repository: value(repository).map(without_password),
        commit: value(commit).map(str::to_owned),
    });
    let known = sources.filter(|source| source.repository.is_some() || source.commit.is_some());
    known.min_by_key(|source| (source.repository.is_none(), source.commit.is_none()))
}

/// Builds often label an image with the address that they cloned from, token and all.
fn without_password(address: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = address.split_once("://") else {
        return address.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(labels: &[(&str, &str)]) -> Option<(Option<String>, Option<String>)> {
        let labels = labels.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        source_in("app", &labels.collect()).map(|it| (it.repository, it.commit))
    }

    #[test]
    fn short_and_long_forms_are_completed_as_a_runtime_would() {
        let digest = format!("sha256:{}", "0a".repeat(32));
        for (image, expected) in [
            ("nginx", "docker.io library/nginx latest"),
            ("index.docker.io/team/app:1.2", "docker.io team/app 1.2"),
            ("localhost/app", "localhost app latest"),
            ("[::1]/app:2", "[::1] app 2"),
            (&format!("[::1]:5000/a/b/c:v1@{digest}"), &format!("[::1]:5000 a/b/c {digest}")),
        ] {
            let parsed = parse_reference(image).unwrap();
            let version = parsed.digest().or(parsed.tag()).unwrap();
            assert_eq!(
                format!("{} {} {version}", parsed.registry(), parsed.repository()),
                expected
            );
        }
    }

    #[test]
    fn what_would_change_the_url_is_no_reference() {
        let images = [
            "",
            "a.example/../x",
            "a.example/x?y",
            "a.example#/x",
            "a b",
            "x:1/..",
            "x@",
            "[::1]@a/x",
        ];
        for image in images {
            assert_eq!(parse_reference(image), None, "{image}");
        }
    }

    #[test]
    fn a_repository_is_never_paired_with_the_base_images_commit() {
        let labels = [("vcs-ref", "base"), ("org.opencontainers.image.source", "own")];
        assert_eq!(source(&labels), Some((Some("own".into()), None)));
        assert_eq!(source(&[("vcs-ref", " "), ("maintainer", "x")]), None);
    }

    #[test]
    fn a_token_in_the_repositorys_address_is_dropped() {
        assert_eq!(without_password("https://ci:t@k@git.example/a@b"), "https://git.example/a@b");
        assert_eq!(without_password("git@git.example:a/b"), "git@git.example:a/b");
    }
}
