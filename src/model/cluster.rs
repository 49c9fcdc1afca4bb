//! The model as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::Name;
use super::catalog::{ApiType, Catalog};
use super::coverage::{Coverage, WatchTarget};
use super::event::{Counted, Event, EventCounts};
use super::marks::{Mark, Marks};
use super::object::{Object, SharedMeta};
use super::old_apis::OldApis;
use super::pool::Pool;
use super::table::{Entry, Table};
use super::uid::Uid;
use crate::k8s::resources::{EVENTS, PODS, WORKLOADS};

/// With more resources than this, an index by uid is worth its memory.
const MAX_SCANNED_TABLES: usize = 512;

#[derive(Debug, Default)]
pub struct Cluster {
    pub catalog: Arc<Catalog>,
    pub coverage: Coverage,
    pub events: EventCounts,
    pub old_apis: OldApis,
    /// Only in a scrubbed dump: uids that several objects have, and which so identify none.
    pub shared_uids: HashSet<Uid>,
    tables: BTreeMap<Name, Table>,
    /// Each object's resource, only beyond [`MAX_SCANNED_TABLES`]. `tidy` drops those that are gone.
    resources: Option<HashMap<Uid, Name>>,
    pool: Pool,
    shared_after_tidying: usize,
    /// No owner has gone since [`Mark::Doubtful`] was last given out.
    pub(super) are_doubts_current: bool,
    /// Since then an object has come or gone, a list has ended, or the catalog has changed.
    pub(super) may_verdicts_differ: bool,
}

impl Cluster {
    pub fn table(&self, resource: &str) -> Option<&Table> {
        self.tables.get(resource)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.values()
    }

    pub fn get(&self, resource: &str, uid: Uid) -> Option<Entry<'_>> {
        self.table(resource)?.get(uid)
    }

    /// Under whatever type it has.
    pub fn find_uid(&self, uid: Uid) -> Option<Entry<'_>> {
        match &self.resources {
            Some(resources) => self.get(resources.get(&uid)?, uid),
            None => self.tables().find_map(|table| table.get(uid)),
        }
    }

    /// Reads the whole table; for many look-ups use [`super::ownership::Index`].
    pub fn find_name(&self, resource: &str, namespace: &str, name: &str) -> Option<Entry<'_>> {
        self.entries(resource)
            .find(|it| &*it.object.name == name && it.object.namespace() == namespace)
    }

    pub fn entries<'a>(&'a self, resource: &str) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.table(resource).into_iter().flat_map(Table::entries)
    }

    pub fn workloads(&self) -> impl Iterator<Item = (Entry<'_>, &super::workload::Workload)> {
        let entries = WORKLOADS.into_iter().flat_map(|resource| self.entries(resource));
        entries.filter_map(|entry| Some((entry, entry.object.workload()?)))
    }

    pub fn all_entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.tables().flat_map(Table::entries)
    }

    /// It reads no other object.
    pub fn marked(&self, mark: Mark) -> impl Iterator<Item = Entry<'_>> {
        self.tables().flat_map(move |table| table.marked(mark))
    }

    /// The same within one resource.
    pub fn marked_of<'a>(
        &'a self,
        resource: &str,
        mark: Mark,
    ) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.table(resource).into_iter().flat_map(move |table| table.marked(mark))
    }

    pub fn marks(&self, resource: &str, uid: Uid) -> Marks {
        self.table(resource).map_or(Marks::default(), |table| table.marks(uid))
    }

    /// Whether some owner reference may name an object of this type.
    pub fn may_own(&self, api: &ApiType) -> bool {
        self.pool.relations().any(|relation| api.answers_to(&relation.kind))
    }

    /// Marks the objects with exactly these sets of shared metadata as doubtful.
    pub(super) fn mark_doubtful(&mut self, metas: &HashSet<*const SharedMeta>) {
        let tables = self.tables.values_mut();
        for table in tables.filter(|table| !metas.is_empty() || table.may_have(Mark::Doubtful)) {
            table.mark_where(Mark::Doubtful, |object| metas.contains(&Arc::as_ptr(&object.meta)));
        }
        (self.are_doubts_current, self.may_verdicts_differ) = (true, false);
    }

    /// Each distinct set of shared metadata, once.
    pub fn metas(&self) -> impl Iterator<Item = &Arc<SharedMeta>> {
        self.pool.metas_in_use()
    }

    pub fn count(&self, resource: &str) -> usize {
        match resource {
            EVENTS => self.events.len(),
            _ => self.table(resource).map_or(0, Table::len),
        }
    }

    /// Whether it has objects of this resource, or a list which shows that there are none.
    pub fn has_any(&self, resource: &str) -> bool {
        self.count(resource) > 0 || self.coverage.is_listed_anywhere(resource)
    }

    /// The same for anything that rolls pods out: Kubernetes' own workloads, or a pod's controller.
    pub fn has_workloads(&self) -> bool {
        WORKLOADS.iter().any(|resource| self.has_any(resource))
            || self.entries(PODS).any(|pod| self.workload_of(pod.object).is_some())
    }

    /// Returns whether anything changed. `is_doubtful` is what [`Cluster::doubts`] says of it.
    pub fn put(&mut self, target: &WatchTarget, mut object: Object, is_doubtful: bool) -> bool {
        let marks = Marks::of(&object).with(Mark::Doubtful, is_doubtful);
        let table = self.tables.entry(target.api.resource.clone());
        let table = table.or_insert_with(|| Table::new(target.api.clone()));
        if !Arc::ptr_eq(&table.api, &target.api) {
            table.api = target.api.clone();
        }
        self.pool.share(&mut object, table.newest());
        if let Some(resources) = &mut self.resources {
            resources.insert(object.uid, target.api.resource.clone());
        }
        let before = table.len();
        let changed = table.put(object, marks);
        self.may_verdicts_differ |= table.len() > before;
        let needs_index = self.resources.is_none() && self.tables.len() > MAX_SCANNED_TABLES;
        if needs_index || self.pool.len() > self.shared_after_tidying * 2 + 1024 {
            self.tidy();
        }
        changed
    }

    /// Returns what was known of the Event before.
    pub fn put_event(&mut self, target: &WatchTarget, event: &Event) -> Option<Counted> {
        self.events.record(event, self.coverage.epoch(target))
    }

    pub fn remove(&mut self, target: &WatchTarget, uid: Uid) {
        self.are_doubts_current = self.are_doubts_current && !self.may_own(&target.api);
        self.may_verdicts_differ = true;
        if let Some(table) = self.tables.get_mut(&target.api.resource) {
            table.remove(uid);
            self.old_apis.set_writes(&target.api.resource, uid, Vec::new());
        }
    }

    pub fn start_list(&mut self, target: &WatchTarget) {
        let state = self.coverage.state_mut(target);
        state.epoch = state.epoch.wrapping_add(1).max(1);
        state.undecodable = 0;
        if let Some(table) = self.tables.get_mut(&target.api.resource) {
            table.start_list(&target.namespace);
        }
    }

    pub fn finish_list(&mut self, target: &WatchTarget) {
        self.may_verdicts_differ = true;
        let state = self.coverage.state_mut(target);
        state.listed = true;
        let epoch = state.epoch;
        if epoch == 0 {
            return;
        }
        if target.api.resource == EVENTS {
            self.events.drop_unlisted(&target.namespace, epoch);
        }
        if let Some(table) = self.tables.get_mut(&target.api.resource) {
            table.finish_list(&target.namespace);
            self.old_apis.retain_writes(&target.api.resource, |uid| table.get(uid).is_some());
        }
    }

    pub fn retire(&mut self, target: &WatchTarget) {
        self.start_list(target);
        self.finish_list(target);
        self.coverage.remove(target);
        if !self.coverage.has(&target.api.resource) {
            self.tables.remove(&target.api.resource);
        }
    }

    pub fn set_catalog(&mut self, catalog: Arc<Catalog>) {
        self.may_verdicts_differ |= self.catalog != catalog;
        self.catalog = catalog;
    }

    pub fn forget_objects(&mut self, resource: &str) {
        self.may_verdicts_differ = true;
        self.tables.remove(resource);
        self.old_apis.retain_writes(resource, |_| false);
        self.tidy();
    }

    /// Frees the shared values that no object uses any longer.
    pub fn tidy(&mut self) {
        let resources =
            self.all_entries().map(|entry| (entry.object.uid, entry.api.resource.clone()));
        self.resources = (self.tables.len() > MAX_SCANNED_TABLES).then(|| resources.collect());
        self.pool.free_unused();
        self.shared_after_tidying = self.pool.len();
    }
}
