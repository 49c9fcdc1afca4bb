//! The requests that Plumbline can make. Each is a GET.

use std::fmt::{Display, Write};

use crate::decode::reads_whole_protobuf;
use crate::model::catalog::ApiType;

pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
// Each ends in plain JSON, for servers that know nothing else.
const METADATA_LIST: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
    application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA_WATCH: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
    application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const PROTOBUF_FIRST: &str = "application/vnd.kubernetes.protobuf,application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const JSON: &str = "application/json";

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: &'static str,
    pub target: String,
    pub accept: &'static str,
}

impl Request {
    pub fn get(path: &str) -> Self {
        Self { verb: "get", target: path.to_owned(), accept: JSON }
    }

    pub fn text(path: &str) -> Self {
        Self { accept: "text/plain, */*", ..Self::get(path) }
    }

    pub fn discovery(path: &str) -> Self {
        Self { accept: DISCOVERY, ..Self::get(path) }
    }

    pub fn group_version(group: &str, version: &str) -> Self {
        Self::get(&prefix(group, version))
    }

    /// An empty namespace stands for all.
    pub fn list(api: &ApiType, namespace: &str, whole: bool) -> Self {
        let mut target = prefix(&api.group, api.version());
        if api.namespaced && !namespace.is_empty() {
            target += &format!("/namespaces/{}", encode(namespace));
        }
        target += &format!("/{}", encode(&api.plural));
        Self {
            verb: "list",
            target,
            accept: if whole { whole_objects(api) } else { METADATA_LIST },
        }
    }

    pub fn watch(api: &ApiType, namespace: &str, whole: bool) -> Self {
        let accept = if whole { whole_objects(api) } else { METADATA_WATCH };
        Self { verb: "watch", accept, ..Self::list(api, namespace, whole) }
            .with("watch", true)
            .with("allowWatchBookmarks", true)
    }

    pub fn named(self, name: &str) -> Self {
        let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.with("fieldSelector", format_args!("metadata.name={escaped}"))
    }

    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        let joint = if self.target.contains('?') { '&' } else { '?' };
        self.target += &format!("{joint}{key}={}", encode(&value.to_string()));
        self
    }
}

/// Protobuf costs both ends less.
fn whole_objects(api: &ApiType) -> &'static str {
    if reads_whole_protobuf(api) { PROTOBUF_FIRST } else { JSON }
}

fn prefix(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", encode(version)),
        _ => format!("/apis/{}/{}", encode(group), encode(version)),
    }
}

fn encode(text: &str) -> String {
    text.bytes().fold(String::new(), |mut encoded, byte| {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            encoded.push(byte.into());
        } else {
            let _ = write!(encoded, "%{byte:02X}");
        }
        encoded
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owners_name_cannot_change_the_request() {
        let api = ApiType::new("apps", "v1", "Deployment", "deployments", true);
        assert_eq!(
            Request::list(&api, "ops", false).named("../a&b,c=d").target,
            "/apis/apps/v1/namespaces/ops/deployments\
             ?fieldSelector=metadata.name%3D..%2Fa%26b%5C%2Cc%5C%3Dd"
        );
    }
}
