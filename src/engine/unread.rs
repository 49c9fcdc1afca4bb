//! Names the objects that could not be read in full. Each costs only its own coverage.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::format::count;
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::coverage::{Gap, GapReason};
use crate::model::marks::Mark;
use crate::model::object::Unread;

const MAX_NAMED: usize = 10;
/// In characters, which is as long as the name of most kinds can be.
const MAX_SHOWN: usize = 253;

/// By resource.
#[derive(Clone, Default)]
pub struct UnreadObjects(BTreeMap<Name, Objects>);

#[derive(Clone, Default)]
struct Objects {
    total: u64,
    /// A sentence for each of the first few.
    named: BTreeSet<String>,
    may_hide_finding: bool,
}

impl UnreadObjects {
    /// A sweep does it, and the snapshots in between reuse it.
    /// `namespaces` is empty for all.
    pub fn find(cluster: &Cluster, namespaces: &[Name]) -> Self {
        let mut found = Self::default();
        for entry in cluster.marked(Mark::Unread) {
            let Some(why) = entry.object.unread() else { continue };
            let namespace = entry.object.namespace();
            if namespaces.is_empty() || namespace.is_empty() || namespaces.contains(namespace) {
                // Of a manifest, which has no uid, only the API version is judged.
                let is_manifest = why == Unread::WrongType && entry.object.uid_text().is_empty();
                let objects = found.add(&entry.api.resource, 1, !is_manifest);
                objects.name(namespace, &entry.object.name, why);
            }
        }
        found
    }

    fn add(&mut self, resource: &Name, number: u64, may_hide_finding: bool) -> &mut Objects {
        let objects = self.0.entry(resource.clone()).or_default();
        objects.total += number;
        objects.may_hide_finding |= may_hide_finding;
        objects
    }

    pub fn add_nameless(&mut self, resource: &Name, number: u64) {
        if number > 0 {
            self.add(resource, number, true);
        }
    }

    pub fn add_failing_read(&mut self, resource: &Name, namespace: &str, name: &str) {
        let why = "cannot be read by name, so a suspected fault cannot be confirmed";
        self.add(resource, 1, true).name(namespace, name, why);
    }

    pub fn gaps(self) -> impl Iterator<Item = Gap> {
        self.0.into_iter().map(|(resource, Objects { total, named, may_hide_finding })| {
            let mut detail = format!(
                "{} could not be read completely; the rest are covered",
                count(total, "object")
            );
            if !named.is_empty() {
                detail = format!("{detail}. {}", Vec::from_iter(named).join("; "));
            }
            let reason = GapReason::undecodable(may_hide_finding);
            Gap::new(resource.as_str(), reason, detail)
        })
    }
}

impl Objects {
    fn name(&mut self, namespace: &str, name: &str, why: impl Display) {
        let slash = if namespace.is_empty() { "" } else { "/" };
        let cut = if name.chars().nth(MAX_SHOWN).is_some() { "…" } else { "" };
        self.named.insert(format!("{namespace:.MAX_SHOWN$}{slash}{name:.MAX_SHOWN$}{cut} {why}"));
        if self.named.len() > MAX_NAMED {
            self.named.pop_last();
        }
    }
}
