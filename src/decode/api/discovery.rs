//! Discovery documents, aggregated and legacy, and what a CRD says of its versions.
//!
//! kube's types for the aggregated form refuse `"verbs": null`, which the server writes for a
//! resource that only holds subresources, as in the custom metrics API.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use k8s_openapi::apimachinery::pkg::version::Info;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::list_page::{ItemReader, leading};
use crate::decode::json::{List, OrEmpty};
use crate::k8s::release::Release;
use crate::model::catalog::{Access, ApiType};

/// One version of one group.
pub struct GroupVersion {
    pub group: String,
    pub version: String,
    pub resources: Resources,
}

pub enum Resources {
    Listed(Vec<ApiType>),
    /// The server cannot reach the API behind it.
    Stale,
    /// A legacy document names only the version, and the resources take a further request.
    Unlisted,
}

/// `/api` or `/apis` in either form.
#[derive(Deserialize)]
pub struct Root {
    kind: String,
    items: Option<Vec<AggregatedGroup>>,
    versions: Option<Vec<String>>,
    groups: Option<Vec<APIGroup>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedGroup {
    metadata: Named,
    versions: List<AggregatedVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedVersion {
    version: String,
    freshness: String,
    resources: List<Resource>,
}

/// Has the fields of both forms.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    #[serde(alias = "name")]
    resource: String,
    #[serde(alias = "singularName")]
    singular_resource: String,
    kind: String,
    response_kind: Option<ResponseKind>,
    namespaced: bool,
    scope: String,
    verbs: Option<Vec<String>>,
    short_names: Option<Vec<String>>,
    subresources: List<Subresource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subresource {
    subresource: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Root {
    /// Each group's versions come in order of preference. `None` if this is no such document.
    pub fn group_versions(self) -> Option<Vec<GroupVersion>> {
        let mut found = Vec::new();
        let mut add = |group: &str, version, resources| {
            found.push(GroupVersion { group: group.to_owned(), version, resources });
        };
        match self.kind.as_str() {
            "APIGroupDiscoveryList" => {
                for AggregatedGroup { metadata, versions } in self.items.into_iter().flatten() {
                    for AggregatedVersion { version, freshness, resources } in versions.0 {
                        let resources = match freshness.as_str() {
                            "Stale" => Resources::Stale,
                            _ => Resources::Listed(types(resources.0, &metadata.name, &version)),
                        };
                        add(&metadata.name, version, resources);
                    }
                }
            }
            "APIVersions" => {
                self.versions?
                    .into_iter()
                    .for_each(|version| add("", version, Resources::Unlisted));
            }
            "APIGroupList" => {
                for mut group in self.groups.into_iter().flatten() {
                    let preferred = group.preferred_version.unwrap_or_default().version;
                    group.versions.sort_by_key(|entry| entry.version != preferred);
                    for entry in group.versions {
                        add(&group.name, entry.version, Resources::Unlisted);
                    }
                }
            }
            _ => return None,
        }
        Some(found)
    }
}

/// Unlike k8s-openapi's type, this does not take any JSON object for an empty list.
#[derive(Deserialize)]
pub struct ResourceList {
    #[serde(deserialize_with = "List::deserialize")]
    resources: List<Resource>,
}

impl ResourceList {
    pub fn types(self, group: &str, version: &str) -> Vec<ApiType> {
        types(self.resources.0, group, version)
    }
}

fn types(resources: Vec<Resource>, group: &str, version: &str) -> Vec<ApiType> {
    // A legacy document lists each subresource as a resource.
    let with_status: BTreeSet<String> = (resources.iter())
        .filter_map(|it| Some(it.resource.strip_suffix("/status")?.to_owned()))
        .collect();
    let types = resources.into_iter().filter_map(|resource| {
        let has_status = with_status.contains(&resource.resource)
            || resource.subresources.iter().any(|it| it.subresource == "status");
        let api = resource.of(group, version)?;
        Some(ApiType { has_custom_status: api.has_custom_status && has_status, ..api })
    });
    types.collect()
}

impl Resource {
    fn of(self, group: &str, version: &str) -> Option<ApiType> {
        let kind = self.response_kind.map_or(self.kind, |response| response.kind);
        // A subresource, or an entry that is there only to hold some.
        if kind.is_empty() || self.resource.is_empty() || self.resource.contains('/') {
            return None;
        }
        let can = |verb: &str| self.verbs.iter().flatten().any(|known| known == verb);
        let access = match (can("list"), can("watch"), can("get")) {
            (true, true, _) => Access::Watch,
            (false, _, false) => Access::CreateOnly,
            _ => Access::Read,
        };
        let namespaced = self.namespaced || self.scope == "Namespaced";
        let names =
            std::iter::once(self.singular_resource).chain(self.short_names.into_iter().flatten());
        Some(ApiType {
            aliases: names.filter(|name| !name.is_empty()).map(Into::into).collect(),
            access,
            ..ApiType::new(group, version, &kind, &self.resource, namespaced)
        })
    }
}

/// From `/version`. A server that emulates an older release serves that release's APIs.
pub fn server_release(info: Info) -> Option<Release> {
    let emulated = [info.emulation_major, info.emulation_minor].map(Option::unwrap_or_default);
    [emulated.join("."), [info.major, info.minor].join("."), info.git_version]
        .into_iter()
        .find_map(|text| text.parse().ok().filter(|release: &Release| release.major > 0))
}

/// What discovery leaves out of a CustomResourceDefinition.
#[derive(Deserialize)]
pub struct Definition {
    metadata: Named,
    spec: DefinitionSpec,
}

#[derive(Deserialize)]
struct DefinitionSpec {
    versions: Vec<DefinedVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DefinedVersion {
    pub name: String,
    pub deprecated: bool,
    pub storage: bool,
    pub schema: OrEmpty<Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Schema {
    #[serde(rename = "openAPIV3Schema")]
    root: OrEmpty<SchemaRoot>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SchemaRoot {
    properties: OrEmpty<Properties>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    takes_any_field: OrEmpty<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Properties {
    status: Option<IgnoredAny>,
}

impl Schema {
    /// Many kinds have a status without the subresource.
    pub fn allows_status(&self) -> bool {
        self.root.properties.status.is_some() || *self.root.takes_any_field
    }
}

impl Definition {
    /// The name of its resource, and its versions.
    pub fn split(self) -> (String, Vec<DefinedVersion>) {
        (self.metadata.name, self.spec.versions)
    }
}

pub struct Definitions;

impl ItemReader for Definitions {
    type Item = Definition;

    fn leading(&self, bytes: &[u8]) -> Option<(Definition, usize)> {
        leading(PhantomData, bytes).ok()
    }
}
