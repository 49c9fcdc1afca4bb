//! What objects, manifests and CRDs show by themselves, with no call to go by.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::fate::{Fate, Removal};
use crate::checks::removed_api::state::Use;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::finding::evidence::Citation;
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, ObjectRef};
use crate::model::Name;
use crate::model::api_use::{ApiName, CrdVersion};
use crate::model::catalog::{Resolution, split_api_version};
use crate::model::object::{Crd, SharedMeta};
use crate::model::old_apis::Manifest;
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::Wall;

const MAX_CITED_WRITES: usize = 3;

/// What one manager wrote through one API, for one team in one namespace.
pub struct Writes<'a> {
    pub api: ApiName,
    pub fate: Rc<Fate>,
    /// `None` for last-applied annotations whose writer is not recorded.
    pub manager: Option<&'a Name>,
    /// Each with the time of its record, in the order of their names. Never empty.
    pub objects: Vec<(Entry<'a>, Option<Wall>)>,
    /// The server no longer has the API, so these writes are in the past.
    pub is_leftover: bool,
}

impl<'a> Writes<'a> {
    pub fn find(context: &Context<'a>, index: &Index) -> Vec<Self> {
        let cluster = context.cluster;
        let manifests = cluster.old_apis.manifests().iter();
        let in_manifests: BTreeSet<_> = manifests
            .map(|known| (&known.api, known.namespace.as_str(), known.name.as_str()))
            .collect();
        let (mut fates, mut groups) = (BTreeMap::new(), BTreeMap::new());
        for (resource, uid, write) in cluster.old_apis.writes() {
            let Some(entry) = cluster.get(resource, uid) else { continue };
            let known = fates.entry((resource, &write.api_version)).or_insert_with(|| {
                let (group, version) = split_api_version(&write.api_version);
                let resource = entry.api.plural.clone();
                let api = ApiName { group: group.into(), version: version.into(), resource };
                Fate::of(&api, context, index).map(|fate| (api, Rc::new(fate)))
            });
            let Some((api, fate)) = known else { continue };
            let object = entry.object;
            let is_reported_as_manifest = object.meta.extras().irregular_uid.as_deref() == Some("")
                && in_manifests.contains(&(&*api, object.namespace().as_str(), &*object.name));
            if object.deletion.is_some() || is_reported_as_manifest {
                continue;
            }
            let manager = write.manager.as_ref();
            let key = (api.clone(), manager, object.namespace(), team_of(&object.meta, context));
            let server = cluster.catalog.server;
            let group = groups.entry(key).or_insert_with(|| Writes {
                api: api.clone(),
                fate: fate.clone(),
                manager,
                objects: Vec::new(),
                is_leftover: fate
                    .removed_in
                    .zip(server)
                    .is_some_and(|(gone, server)| gone <= server),
            });
            group.objects.push((entry, write.at));
        }
        let mut all: Vec<Writes> = groups.into_values().collect();
        for writes in &mut all {
            writes.objects.sort_unstable_by_key(|(entry, _)| entry.address());
        }
        all
    }

    pub fn times(&self) -> impl Iterator<Item = Wall> {
        self.objects.iter().filter_map(|(_, at)| *at)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        self.objects.iter().map(|(entry, _)| *entry)
    }

    pub fn removal(&self, context: &Context) -> Removal {
        if self.is_leftover { Removal::Past } else { Removal::of(self.fate.removed_in, context) }
    }

    pub fn cite(&self, investigation: &mut Investigation) {
        let version = self.api.api_version();
        let (source, text) = match self.manager {
            Some(manager) => {
                (EvidenceSource::Write, text!({manager} " wrote it through " {version}))
            }
            None => (
                EvidenceSource::Field,
                text!("Its last-applied annotation has apiVersion " {version}),
            ),
        };
        for (entry, at) in self.objects.iter().take(MAX_CITED_WRITES) {
            investigation.cite(source, *entry, text.clone(), *at);
        }
    }
}

/// Writes that no known caller accounts for.
pub struct Written<'w> {
    pub writes: &'w Writes<'w>,
    pub first: Entry<'w>,
    pub removal: Removal,
    /// Calls to the same API whose client is not known.
    pub unnamed: Option<&'w Use>,
}

/// The manifests of one API, file or template, namespace and team.
pub struct Manifests<'a> {
    pub api: ApiName,
    pub fate: Fate,
    pub removal: Removal,
    pub team: Vec<String>,
    pub meta: Option<&'a Arc<SharedMeta>>,
    pub first: &'a Manifest,
    /// A set, since a file may be named twice.
    pub all: BTreeSet<&'a Manifest>,
}

impl<'a> Manifests<'a> {
    pub fn find(context: &Context<'a>, index: &Index<'a>) -> Vec<Self> {
        let mut groups = BTreeMap::new();
        for manifest in context.cluster.old_apis.manifests() {
            let Manifest { file, template, kind, namespace, name, .. } = manifest;
            let (mut api, mut meta) = (manifest.api.clone(), None);
            if let Resolution::Served(served) =
                context.cluster.catalog.resolve(&api.api_version(), kind)
            {
                api.resource = served.plural.clone();
                meta = index.named(&served.resource, namespace, name).map(|it| &it.object.meta);
            }
            // An export has the Endpoints that the control plane made, too.
            let counts = |fate: &Fate| fate.removed_in.is_some() || !manifest.is_export;
            let Some(fate) = Fate::of(&api, context, index).filter(counts) else { continue };
            let team = meta.map(|meta| team_of(meta, context)).unwrap_or_default();
            let key = (api.clone(), file, template, namespace, team.clone());
            let group = groups.entry(key).or_insert_with(|| {
                let removal = Removal::of(fate.removed_in, context);
                Self { api, fate, removal, team, meta, first: manifest, all: BTreeSet::new() }
            });
            group.first = group.first.min(manifest);
            group.all.insert(manifest);
        }
        groups.into_values().collect()
    }

    pub fn cite(&self, investigation: &mut Investigation) {
        for &manifest in &self.all {
            investigation.add(Citation {
                source: EvidenceSource::Field,
                object: manifest.into(),
                text: text!("The manifest at line " {manifest.line} " has apiVersion " {self.api.api_version()}),
                at: None,
                file: Some(manifest.file.clone()),
            });
        }
    }
}

impl From<&Manifest> for ObjectRef {
    fn from(Manifest { api, kind, namespace, name, .. }: &Manifest) -> Self {
        Self::new(&api.api_version(), kind, namespace, name)
    }
}

/// A CRD whose `status.storedVersions` will make the API server refuse its next release.
pub struct StoredVersions<'a> {
    pub entry: Entry<'a>,
    pub crd: &'a Crd,
    /// Those that are deprecated or no longer served.
    pub retiring: Vec<&'a CrdVersion>,
}

impl<'a> StoredVersions<'a> {
    pub fn of(entry: Entry<'a>) -> Option<Self> {
        let crd = entry.object.crd()?;
        let retiring: Vec<_> =
            crd.versions.iter().filter(|it| it.is_stored && it.is_retiring()).collect();
        // One without a uid is a manifest, whose status is never applied.
        let is_live = || entry.object.deletion.is_none() && !entry.object.uid_text().is_empty();
        (!retiring.is_empty() && is_live()).then_some(Self { entry, crd, retiring })
    }

    pub fn cite(&self, investigation: &mut Investigation) {
        let stored = self.crd.versions.iter().filter(|it| it.is_stored).map(|it| &it.name);
        let text = text!("status.storedVersions has " {Text::list(stored)});
        investigation.cite_field(self.entry, text);
    }
}

/// What sets an object apart from its neighbours: its team labels and its ignore annotation.
pub fn team_of(meta: &SharedMeta, context: &Context) -> Vec<String> {
    let keys = context.config.team_labels.values();
    let labels = keys.filter_map(|key| Some(format!("{key}={}", meta.label(key)?)));
    labels.chain(meta.extras().ignore.as_ref().map(Name::to_string)).collect()
}
