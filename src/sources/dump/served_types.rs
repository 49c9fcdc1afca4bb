//! Works out which API types the dumped cluster served.
//!
//! A type that is wrongly left out would make valid owner references look broken. So a group counts as
//! fully known only if every reference into it either resolves or is known for certain not to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashSet;
use serde::Deserialize;

use super::builtin;
use super::outline::{DumpFacts, Outline};
use crate::decode::api::discovery::ResourceList;
use crate::decode::json::{OrEmpty, name_of};
use crate::k8s::release::Release;
use crate::k8s::removals;
use crate::k8s::resources::may_have_crd;
use crate::model::Name;
use crate::model::catalog::{
    ApiType, Catalog, Extent, Resolution, Undiscovered, split_api_version,
};

const MAX_TYPES: usize = 20_000;

/// The apiVersion and kind that owner references name, and the children's namespace.
pub type OwnerType = (Name, Name, Name);

#[derive(Clone, Debug)]
pub struct TypeName {
    pub group: Name,
    pub version: Name,
    pub kind: Name,
}

impl TypeName {
    pub fn new(api_version: &str, kind: &str) -> Option<Self> {
        let (group, version) = split_api_version(api_version);
        // What a server wraps any kind in, for a client that asks for metadata or columns.
        let is_real = !version.is_empty() && !kind.is_empty() && group != "meta.k8s.io";
        is_real.then(|| Self {
            group: name_of(group),
            version: name_of(version),
            kind: name_of(kind),
        })
    }

    pub fn built_in(word: &str) -> Option<Self> {
        let word = match word {
            "pvcs" => "persistentvolumeclaims".to_owned(),
            "pvs" => "persistentvolumes".to_owned(),
            word => word.replace('-', ""),
        };
        let api = builtin::all().find(|api| api.answers_to(&word))?;
        Self::new(&api.api_version(), &api.kind)
    }

    /// Some objects are served under a second type.
    pub fn without_alias(&self) -> Self {
        let core =
            |kind: &str| Self { group: Name::new(), version: "v1".into(), kind: kind.into() };
        match (self.group.as_str(), self.kind.as_str()) {
            ("events.k8s.io", "Event") => core("Event"),
            ("project.openshift.io", "Project") => core("Namespace"),
            _ => self.clone(),
        }
    }

    pub fn has_removal(&self) -> bool {
        removals::is_listed(&self.group, &self.version, &builtin::plural(&self.kind))
    }

    pub fn guess(&self) -> ApiType {
        let plural = builtin::plural(&self.kind);
        let api = ApiType::new(&self.group, &self.version, &self.kind, &plural, true);
        ApiType { deprecated_versions: None, ..api }
    }
}

/// By group and kind.
#[derive(Clone, Default)]
struct Table(BTreeMap<(Name, Name), ApiType>);

impl Table {
    /// The first entry for a kind wins; a later one only adds versions.
    fn add(&mut self, api: ApiType) {
        let (key, is_full) = ((api.group.clone(), api.kind.clone()), self.0.len() >= MAX_TYPES);
        match self.0.get_mut(&key) {
            Some(known) => {
                let fresh: Vec<Name> =
                    api.versions.into_iter().filter(|version| !known.serves(version)).collect();
                known.versions.extend(fresh);
            }
            None if is_full => {}
            None => drop(self.0.insert(key, api)),
        }
    }
}

#[derive(Default)]
pub struct ServedTypes {
    /// From CRDs.
    defined: Table,
    /// From the list being read, and from one that was a complete discovery document.
    discovering: Table,
    discovered: Option<Table>,
    /// The group versions that discovery announced, and those for which it answered.
    announced: BTreeSet<String>,
    answered: BTreeSet<String>,
    pub discovery_failed: bool,
    server: Option<Release>,
    newest_kubelet: Option<Release>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Discovery {
    group_version: String,
    /// Of a group.
    versions: OrEmpty<Vec<Discovery>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CrdNames {
    plural: String,
    kind: String,
    short_names: OrEmpty<Vec<Name>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdSpec {
    group: String,
    names: CrdNames,
    scope: String,
    versions: OrEmpty<Vec<CrdVersion>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdVersion {
    name: Name,
    served: bool,
}

impl ServedTypes {
    /// Returns whether the value was a version or a piece of discovery.
    pub fn learn_from(&mut self, outline: &Outline, json: &str, is_item: bool) -> bool {
        if let Some(version) = outline.stated_version() {
            self.server = self.server.max(Some(version));
            return true;
        }
        let is_discovery = outline.group_version.or(outline.preferred_version).is_some();
        if !is_item || !is_discovery || self.answered.len() + self.announced.len() >= MAX_TYPES {
            return false;
        }
        let Ok(discovery) = serde_json::from_str::<Discovery>(json) else { return false };
        self.announced
            .extend(discovery.versions.iter().map(|version| version.group_version.clone()));
        let (group, version) = split_api_version(&discovery.group_version);
        if let Ok(resources) = serde_json::from_str::<ResourceList>(json) {
            resources.types(group, version).into_iter().for_each(|api| self.discovering.add(api));
        }
        self.answered.insert(discovery.group_version);
        true
    }

    /// Only an array that was read to its end, and has the core group and more, is complete discovery.
    pub fn end_list(&mut self, is_complete_array: bool) {
        let table = std::mem::take(&mut self.discovering);
        let has = |group: &str| table.0.keys().any(|(known, _)| known == group);
        if is_complete_array && has("") && has("apps") {
            self.discovered = Some(table);
        }
    }

    pub fn learn_from_object(&mut self, kind: &str, outline: &Outline, facts: &DumpFacts) {
        self.server = self.server.max(facts.server);
        self.newest_kubelet = self.newest_kubelet.max(facts.kubelet);
        let spec = outline.spec.filter(|_| kind == "CustomResourceDefinition");
        let definition = spec.and_then(|spec| serde_json::from_str(spec.get()).ok());
        if let Some(CrdSpec { group, names, scope, versions }) = definition
            && !versions.is_empty()
            && may_have_crd(&group)
        {
            self.defined.add(ApiType {
                versions: versions
                    .0
                    .into_iter()
                    .filter(|version| version.served)
                    .map(|version| version.name)
                    .collect(),
                aliases: names.short_names.0,
                ..ApiType::new(&group, "", &names.kind, &names.plural, scope != "Cluster")
            });
        }
    }

    /// No kubelet is newer than its server, so no API is taken for removed too early.
    pub fn server(&self) -> Option<Release> {
        self.server.or(self.newest_kubelet)
    }

    pub fn catalog<'a>(
        &self,
        kinds: impl Iterator<Item = ApiType>,
        references: impl Iterator<Item = &'a OwnerType>,
    ) -> Catalog {
        let mut table = self.discovered.clone().unwrap_or_else(|| self.built_in());
        self.defined.0.values().for_each(|api| table.add(api.clone()));
        for seen in kinds {
            let key = (seen.group.clone(), seen.kind.clone());
            table.add(seen.clone());
            // Findings name an object by the version that the dump shows.
            if let Some(api) = table.0.get_mut(&key) {
                api.versions.sort_by_key(|version| !seen.serves(version));
            }
        }
        let types = table.0.into_values().filter(|api| !api.versions.is_empty());
        let mut catalog = Catalog::new(types.map(Arc::new).collect(), Extent::Everything);
        catalog.server = self.server();
        if self.discovered.is_some() {
            catalog.undiscovered = self
                .announced
                .difference(&self.answered)
                .map(|version| undiscovered(version))
                .collect();
        }
        if self.discovered.is_none() || self.discovery_failed {
            catalog.extent = Extent::Groups(self.known_groups(&catalog, references));
        }
        catalog
    }

    fn built_in(&self) -> Table {
        let mut table = Table::default();
        let all: Vec<ApiType> = builtin::all().collect();
        all.iter().for_each(|api| table.add(api.clone()));
        let is_served = |removal: &removals::Removal| {
            self.server().is_none_or(|server| server < removal.removed_in)
        };
        for old in removals::all().filter(is_served) {
            for api in all.iter().filter(|api| old.resources.contains(&api.plural.as_str())) {
                table.add(ApiType::new(
                    old.group,
                    old.version,
                    &api.kind,
                    &api.plural,
                    api.namespaced,
                ));
            }
        }
        table
    }

    fn known_groups<'a>(
        &self,
        catalog: &Catalog,
        references: impl Iterator<Item = &'a OwnerType>,
    ) -> HashSet<Name> {
        let (mut certain, mut doubtful) = (HashSet::new(), HashSet::new());
        for (api_version, kind, _) in references {
            if !matches!(catalog.resolve(api_version, kind), Resolution::Served(_)) {
                let (group, version) = split_api_version(api_version);
                let verdict = if self.is_unserved(group, version, kind) {
                    &mut certain
                } else {
                    &mut doubtful
                };
                verdict.insert(Name::from(group));
            }
        }
        &certain - &doubtful
    }

    /// For a reference that does not resolve against what is known.
    fn is_unserved(&self, group: &str, version: &str, kind: &str) -> bool {
        let is_table_current = self.server().is_none_or(|server| server <= builtin::NEWEST);
        // Nothing is added to the core group any more, and `core` is only an informal name for it.
        matches!(group, "" | "core")
            || builtin::CLOSED_GROUPS.contains(&group) && is_table_current
            || removals::find(group, version, &builtin::plural(kind))
                .is_some_and(|removal| self.server() >= Some(removal.removed_in))
            || self.defined.0.values().any(|api| api.group == group && api.answers_to(kind))
    }
}

fn undiscovered(api_version: &str) -> Undiscovered {
    let (group, version) = split_api_version(api_version);
    let detail = "its discovery failed when the dump was taken".to_owned();
    Undiscovered { group: name_of(group), version: name_of(version), detail }
}
