//! The managers that objects' own records show to have written through an old API version.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::fate::Fate;
use crate::checks::Sweep;
use crate::model::Name;
use crate::model::api_use::ApiName;
use crate::model::catalog::split_api_version;
use crate::model::object::SharedMeta;
use crate::model::table::Entry;
use crate::model::time::Wall;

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

impl Writes<'_> {
    pub fn times(&self) -> impl Iterator<Item = Wall> {
        self.objects.iter().filter_map(|(_, at)| *at)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.objects.iter().map(|(entry, _)| *entry)
    }
}

/// What sets an object apart from its neighbours: its team labels and its ignore annotation.
pub fn team_of(meta: &SharedMeta, sweep: &Sweep) -> Vec<String> {
    let keys = sweep.context.config.team_labels.values();
    let labels = keys.filter_map(|key| Some(format!("{key}={}", meta.label(key)?)));
    labels.chain(meta.extras().ignore.as_ref().map(Name::to_string)).collect()
}

pub fn find<'a>(sweep: &Sweep<'a, '_>) -> Vec<Writes<'a>> {
    let cluster = sweep.context.cluster;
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
            Fate::of(&api, sweep).map(|fate| (api, Rc::new(fate)))
        });
        let Some((api, fate)) = known else { continue };
        let object = entry.object;
        let is_reported_as_manifest = object.meta.extras().irregular_uid.as_deref() == Some("")
            && in_manifests.contains(&(&*api, object.namespace().as_str(), &*object.name));
        if object.deletion.is_some() || is_reported_as_manifest {
            continue;
        }
        let manager = write.manager.as_ref();
        let key = (api.clone(), manager, object.namespace(), team_of(&object.meta, sweep));
        let server = cluster.catalog.server;
        let group = groups.entry(key).or_insert_with(|| Writes {
            api: api.clone(),
            fate: fate.clone(),
            manager,
            objects: Vec::new(),
            is_leftover: fate.removed_in.zip(server).is_some_and(|(gone, server)| gone <= server),
        });
        group.objects.push((entry, write.at));
    }
    let mut all: Vec<Writes> = groups.into_values().collect();
    for writes in &mut all {
        writes.objects.sort_unstable_by_key(|(entry, _)| entry.address());
    }
    all
}
