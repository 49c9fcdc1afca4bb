//! The types that the server serves, and how a reference resolves against them.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::Name;
use crate::k8s::release::Release;
use crate::k8s::resources::is_custom_resource;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiType {
    /// `pods` or `deployments.apps`: its name in metrics, gaps and kubectl commands.
    pub resource: Name,
    pub group: Name,
    pub kind: Name,
    pub plural: Name,
    /// Every served version, the one to read first.
    pub versions: Vec<Name>,
    /// Those that its CRD marks as deprecated. `None` while a dump has yet to show the CRD.
    pub deprecated_versions: Option<Vec<Name>>,
    pub namespaced: bool,
    /// Its singular and short names.
    pub aliases: Vec<Name>,
    pub access: Access,
    /// It is a custom resource whose objects can have a status, and so are read whole.
    pub has_custom_status: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Can be listed and watched.
    Watch,
    /// Can be read, but not followed.
    Read,
    /// Like TokenReview: no object of it ever exists.
    CreateOnly,
}

impl ApiType {
    /// A type with one version that can be watched.
    pub fn new(group: &str, version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let resource = if group.is_empty() { plural.into() } else { format!("{plural}.{group}") };
        Self {
            has_custom_status: is_custom_resource(&resource),
            resource: resource.into(),
            group: group.into(),
            kind: kind.into(),
            plural: plural.into(),
            versions: vec![version.into()],
            deprecated_versions: Some(Vec::new()),
            namespaced,
            aliases: Vec::new(),
            access: Access::Watch,
        }
    }

    pub fn version(&self) -> &str {
        self.versions.first().map_or("", Name::as_str)
    }

    pub fn api_version(&self) -> String {
        api_version(&self.group, self.version())
    }

    pub fn serves(&self, version: &str) -> bool {
        self.versions.iter().any(|served| served == version)
    }

    /// Whether a person who wrote `word` meant this type.
    pub fn answers_to(&self, word: &str) -> bool {
        [&self.kind, &self.plural]
            .into_iter()
            .chain(&self.aliases)
            .any(|name| name.eq_ignore_ascii_case(word))
    }
}

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { [group, version].join("/") }
}

/// Group and version. With no slash it is all version, as Kubernetes reads it.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// A group version whose discovery fails, so that its types are unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undiscovered {
    pub group: Name,
    pub version: Name,
    pub detail: String,
}

/// For which groups a missing type means that it is not served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The server's own discovery.
    Everything,
    /// Pieced together from a dump.
    Groups(HashSet<Name>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Catalog {
    types: Vec<Arc<ApiType>>,
    /// By kind, and by kind in lower case: the two spellings that the collector accepts.
    by_kind: HashMap<Name, Vec<Arc<ApiType>>>,
    pub extent: Extent,
    pub undiscovered: Vec<Undiscovered>,
    pub server: Option<Release>,
}

#[derive(Clone, Copy, Debug)]
pub enum Resolution<'a> {
    Served(&'a Arc<ApiType>),
    Unserved,
    Unknown,
}

impl Default for Catalog {
    fn default() -> Self {
        Self::new(Vec::new(), Extent::Groups(HashSet::new()))
    }
}

impl Catalog {
    pub fn new(types: Vec<Arc<ApiType>>, extent: Extent) -> Self {
        let mut by_kind: HashMap<Name, Vec<Arc<ApiType>>> = HashMap::new();
        for api in &types {
            by_kind.entry(api.kind.clone()).or_default().push(api.clone());
            by_kind.entry(api.kind.to_lowercase().into()).or_default().push(api.clone());
        }
        Self { types, by_kind, extent, undiscovered: Vec::new(), server: None }
    }

    pub fn types(&self) -> &[Arc<ApiType>] {
        &self.types
    }

    /// The types that a word may mean, in any group.
    pub fn answering_to(&self, word: &str) -> impl Iterator<Item = &Arc<ApiType>> {
        self.types.iter().filter(move |api| api.answers_to(word))
    }

    /// Resolves as the garbage collector does.
    pub fn resolve(&self, api_version: &str, kind: &str) -> Resolution<'_> {
        let (group, version) = split_api_version(api_version);
        let mut same_kind = self.by_kind.get(kind).into_iter().flatten();
        if let Some(api) = same_kind.find(|api| api.group == group && api.serves(version)) {
            return Resolution::Served(api);
        }
        let failing = self.undiscovered.iter().any(|it| it.group == group && it.version == version);
        let known = match &self.extent {
            Extent::Everything => true,
            Extent::Groups(groups) => groups.contains(group),
        };
        if known && !failing { Resolution::Unserved } else { Resolution::Unknown }
    }
}
