//! Discovery documents, aggregated and legacy, and what a CRD says of its versions.

use std::marker::PhantomData;

use serde::Deserialize;

use super::list_page::{ItemReader, leading};
use crate::k8s::release::Release;
use crate::model::catalog::{Access, ApiType};

/// One version of one group.
pub struct GroupVersion {
    pub group: String,
    pub version: String,
    pub offer: Offer,
}

pub enum Offer {
    Types(Vec<ApiType>),
    /// The server cannot reach the API behind it.
    Stale,
    /// A legacy document names only the version.
    AskSeparately,
}

/// `/api` or `/apis` in either form.
#[derive(Deserialize)]
pub struct Root {
    kind: String,
    items: Option<Vec<AggregatedGroup>>,
    versions: Option<Vec<String>>,
    groups: Option<Vec<LegacyGroup>>,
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
    versions: Option<Vec<AggregatedVersion>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedVersion {
    version: String,
    freshness: String,
    resources: Option<Vec<Resource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LegacyGroup {
    name: String,
    versions: Option<Vec<LegacyVersion>>,
    preferred_version: LegacyVersion,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct LegacyVersion {
    version: String,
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Root {
    /// Each group's versions come in order of preference. `None` if this is no such document.
    pub fn group_versions(self) -> Option<Vec<GroupVersion>> {
        let unasked = |group: &str, version| GroupVersion {
            group: group.to_owned(),
            version,
            offer: Offer::AskSeparately,
        };
        let mut found = Vec::new();
        match self.kind.as_str() {
            "APIGroupDiscoveryList" => {
                for AggregatedGroup { metadata, versions } in self.items.into_iter().flatten() {
                    found.extend(
                        versions.into_iter().flatten().map(|version| version.of(&metadata.name)),
                    );
                }
            }
            "APIVersions" => {
                found.extend(self.versions?.into_iter().map(|version| unasked("", version)))
            }
            "APIGroupList" => {
                for group in self.groups.into_iter().flatten() {
                    let mut versions = group.versions.unwrap_or_default();
                    versions.sort_by_key(|version| *version != group.preferred_version);
                    found.extend(
                        versions.into_iter().map(|entry| unasked(&group.name, entry.version)),
                    );
                }
            }
            _ => return None,
        }
        Some(found)
    }
}

impl AggregatedVersion {
    fn of(self, group: &str) -> GroupVersion {
        let offer = match self.freshness.as_str() {
            "Stale" => Offer::Stale,
            _ => {
                Offer::Types(ResourceList { resources: self.resources }.types(group, &self.version))
            }
        };
        GroupVersion { group: group.to_owned(), version: self.version, offer }
    }
}

#[derive(Deserialize)]
pub struct ResourceList {
    // Unlike a bare `Option`, this refuses a document without the field.
    #[serde(deserialize_with = "Option::deserialize")]
    resources: Option<Vec<Resource>>,
}

impl ResourceList {
    pub fn types(self, group: &str, version: &str) -> Vec<ApiType> {
        self.resources
            .into_iter()
            .flatten()
            .filter_map(|resource| resource.of(group, version))
            .collect()
    }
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

/// `/version`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerVersion {
    git_version: String,
    major: String,
    minor: String,
    emulation_major: String,
    emulation_minor: String,
}

impl ServerVersion {
    /// A server that emulates an older release serves that release's APIs.
    pub fn release(&self) -> Option<Release> {
        let emulated = format!("{}.{}", self.emulation_major, self.emulation_minor);
        [&emulated, &format!("{}.{}", self.major, self.minor), &self.git_version]
            .into_iter()
            .find_map(|text| text.parse().ok().filter(|release: &Release| release.major > 0))
    }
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
