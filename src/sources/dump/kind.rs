//! One kind in a dump: its type, and where its lists are complete.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::builtin;
use super::served_types::TypeName;
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::coverage::WatchTarget;
use crate::model::observation::{Observation, WatchUpdate};

pub struct Kind {
    /// Its type is a guess for a kind that is not built in, until the whole dump has been read.
    pub target: Arc<WatchTarget>,
    /// Only for such a kind: the updates that wait for the real type.
    pub waiting: Option<Vec<WatchUpdate>>,
    pub versions: BTreeSet<Name>,
    pub objects: u64,
    /// The namespaces for which the dump has a complete list; an empty name means all namespaces.
    pub listed: BTreeSet<Name>,
    /// The same for short lists, which may be of objects that were asked for by name.
    pub perhaps_listed: BTreeSet<Name>,
    /// No list of it shows that an object is missing, as when one is paged or has no uids.
    pub has_unreliable_lists: bool,
}

impl Kind {
    pub fn new(name: &TypeName) -> Self {
        let known = builtin::find(&name.group, &name.kind);
        let waiting = known.is_none().then(Vec::new);
        let mut api = known.unwrap_or_else(|| name.guess());
        api.versions = vec![name.version.clone()];
        let (versions, listed) = Default::default();
        Self {
            target: watch_target(Arc::new(api), ""),
            waiting,
            versions,
            objects: 0,
            listed,
            perhaps_listed: BTreeSet::new(),
            has_unreliable_lists: false,
        }
    }

    /// `None` if even its scope is unknown, as for an empty list of a custom kind.
    pub fn as_seen(&self) -> Option<ApiType> {
        let mut api = (*self.target.api).clone();
        api.versions = self.versions.iter().cloned().collect();
        if self.waiting.is_some() && self.objects == 0 {
            api.namespaced = !self.listed.first()?.is_empty();
        }
        Some(api)
    }

    pub fn is_listed_in(&self, namespace: &str) -> bool {
        !self.has_unreliable_lists && (self.listed.contains(namespace) || self.listed.contains(""))
    }

    pub fn is_listed_anywhere(&self) -> bool {
        !self.has_unreliable_lists && !self.listed.is_empty()
    }

    pub fn finish(&mut self, sink: &mut dyn FnMut(Observation)) {
        let events = self.waiting.take().into_iter().flatten().chain([WatchUpdate::Current]);
        events.for_each(|event| sink(Observation::Watch(self.target.clone(), event)));
        // A namespace's own watch target would hide the one for all.
        let is_all = self.listed.contains("");
        let namespaces = self
            .listed
            .iter()
            .filter(|namespace| !self.has_unreliable_lists && (namespace.is_empty() || !is_all));
        for target in namespaces.map(|namespace| watch_target(self.target.api.clone(), namespace)) {
            sink(Observation::Watch(target.clone(), WatchUpdate::ListDone));
            sink(Observation::Watch(target, WatchUpdate::Current));
        }
    }
}

pub fn watch_target(api: Arc<ApiType>, namespace: &str) -> Arc<WatchTarget> {
    Arc::new(WatchTarget { api, namespace: namespace.into() })
}
