//! The walk from objects to their blockers, and the chains that lead back up.

use std::collections::VecDeque;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::{Blocker, Wait, Waits};
use crate::evidence::Investigation;
use crate::k8s::resources::{CRDS, NAMESPACES};
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// A chain that has this many links stops below the next object with a finding of its own.
/// Otherwise a long chain of such objects would be repeated for each of them.
const MAX_SHARED_LINKS: usize = 16;

/// Where a chain ends: an object, and a blocker that stops it directly.
pub type End<'a> = (Entry<'a>, Blocker<'a>);

/// The waits of some objects, and of all that those wait for.
#[derive(Default)]
pub struct Graph<'a> {
    /// Each object's are adjacent.
    edges: Vec<(Entry<'a>, Wait<'a>)>,
    edges_of: HashMap<Uid, Range<usize>>,
    waiters: HashMap<Uid, Vec<Entry<'a>>>,
}

impl<'a> Graph<'a> {
    /// Visits each object once and does not recurse, so any cycle or chain is safe to walk.
    pub fn walk(
        waits: &Waits<'a, '_>,
        start: &[Entry<'a>],
        investigation: &mut Investigation<'a, '_>,
    ) -> Self {
        let edges_of = start.iter().map(|entry| (entry.object.uid, 0..0)).collect();
        let mut graph = Self { edges_of, ..Self::default() };
        let (mut start, mut found) = (start.iter().copied(), VecDeque::new());
        while let Some(entry) = start.next().or_else(|| found.pop_front()) {
            let first = graph.edges.len();
            for wait in waits.of(entry, investigation) {
                graph.edges.push((entry, wait));
                let Wait::Object(next) = wait else { continue };
                graph.waiters.entry(next.object.uid).or_default().push(entry);
                if graph.edges_of.try_insert(next.object.uid, 0..0).is_ok() {
                    found.push_back(next);
                }
            }
            graph.edges_of.insert(entry.object.uid, first..graph.edges.len());
        }
        graph
    }

    pub fn waits_of(&self, entry: Entry) -> impl Iterator<Item = Wait<'a>> + use<'a, '_> {
        let range = self.edges_of.get(&entry.object.uid).cloned().unwrap_or_default();
        self.edges[range].iter().map(|(_, wait)| *wait)
    }

    /// In the order of the walk.
    pub fn ends(&self) -> impl Iterator<Item = End<'a>> {
        self.edges.iter().filter_map(|(entry, wait)| match wait {
            Wait::Blocker(blocker) => Some((*entry, *blocker)),
            Wait::Object(_) => None,
        })
    }

    /// Those of the objects that lead to no blocker, because they wait in a cycle or for one.
    pub fn in_cycles(&self, entries: &[Entry<'a>]) -> Vec<Entry<'a>> {
        let blocked = self.above(self.ends().map(|(entry, _)| entry), |_, _| true);
        let blocked: HashSet<Uid> = blocked.iter().map(|entry| entry.object.uid).collect();
        entries.iter().copied().filter(|entry| !blocked.contains(&entry.object.uid)).collect()
    }

    /// These objects and all that wait for them, nearest first. `is_included` is asked about each
    /// waiter, with the number of objects in the chain below it.
    fn above(
        &self,
        start: impl Iterator<Item = Entry<'a>>,
        is_included: impl Fn(Uid, usize) -> bool,
    ) -> Vec<Entry<'a>> {
        let mut seen = HashSet::new();
        let mut found: Vec<Entry> = start.filter(|entry| seen.insert(entry.object.uid)).collect();
        let (mut level, mut links) = (0..found.len(), 1);
        while !level.is_empty() {
            for position in level.clone() {
                let waiters = self.waiters_for(found[position]).iter();
                found.extend(waiters.filter(|waiter| {
                    is_included(waiter.object.uid, links) && seen.insert(waiter.object.uid)
                }));
            }
            level = level.end..found.len();
            links += 1;
        }
        found
    }

    fn waiters_for(&self, entry: Entry) -> &[Entry<'a>] {
        self.waiters.get(&entry.object.uid).map_or(&[], Vec::as_slice)
    }
}

/// The part of a graph that findings are about.
pub struct Chains<'a, 'g> {
    pub graph: &'g Graph<'a>,
    /// Any other object is within its deadline, so it is waiting and not stuck.
    pub overdue: &'g HashSet<Uid>,
    /// The objects at the ends that get a finding.
    pub reported: HashSet<Uid>,
}

impl<'a> Chains<'a, '_> {
    /// The objects at these ends, and all that are stuck behind them.
    pub fn stuck_behind(&self, ends: &[End<'a>]) -> Vec<Entry<'a>> {
        let start = ends.iter().map(|(entry, _)| *entry);
        self.graph.above(start, |waiter, links| self.includes(waiter, links))
    }

    /// From the topmost stuck object down to this one. It starts at the CRD if that waits, and
    /// otherwise goes through the owners rather than straight from the namespace.
    pub fn down_to(&self, bottom: Entry<'a>) -> Vec<Entry<'a>> {
        let preference = |waiter: &&Entry| {
            let resource = &waiter.api.resource;
            (resource != CRDS, !waiter.api.namespaced, resource != NAMESPACES)
        };
        let mut chain = vec![bottom];
        let mut seen: HashSet<Uid> = [bottom.object.uid].into();
        while let Some(&link) = chain.last() {
            let waiters = self.graph.waiters_for(link).iter().filter(|waiter| {
                self.includes(waiter.object.uid, chain.len()) && !seen.contains(&waiter.object.uid)
            });
            let Some(&above) = waiters.min_by_key(preference) else { break };
            seen.insert(above.object.uid);
            chain.push(above);
        }
        chain.reverse();
        chain
    }

    fn includes(&self, waiter: Uid, links: usize) -> bool {
        self.overdue.contains(&waiter)
            && (links < MAX_SHARED_LINKS || !self.reported.contains(&waiter))
    }
}
