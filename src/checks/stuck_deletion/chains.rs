//! Who waits for whom among the terminating objects.

use hashbrown::{HashMap, HashSet};

use super::blockers::{Blocker, Hold};
use crate::k8s::resources::{CRDS, NAMESPACES};
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// A terminating object, and something that holds it directly.
pub type End<'a> = (Entry<'a>, Hold<'a>);

/// Further up than this, an object with a finding of its own takes the chain over. Otherwise a long
/// chain of such objects would be told again for each of them.
const OWN_LINKS: usize = 16;

#[derive(Default)]
pub struct Graph<'a> {
    waiters: HashMap<Uid, Vec<Entry<'a>>>,
    pub ends: Vec<End<'a>>,
    /// The objects at the ends that are reported.
    pub reported: HashSet<Uid>,
}

impl<'a> Graph<'a> {
    pub fn add(&mut self, entry: Entry<'a>, blocker: Blocker<'a>) {
        match blocker {
            Blocker::WaitsFor(below) => {
                self.waiters.entry(below.object.uid).or_default().push(entry);
            }
            Blocker::End(hold) => self.ends.push((entry, hold)),
        }
    }

    /// These objects and all that wait for them, through the ones that `counts` lets pass.
    pub fn above(
        &self,
        start: impl Iterator<Item = Entry<'a>>,
        counts: impl Fn(Uid) -> bool,
    ) -> Vec<Entry<'a>> {
        let mut seen = HashSet::new();
        let mut found: Vec<Entry> = start.filter(|entry| seen.insert(entry.object.uid)).collect();
        let (mut level, mut links) = (0..found.len(), 1);
        while !level.is_empty() {
            for position in level.clone() {
                let waiters = self.waiters_for(found[position], links);
                found.extend(
                    waiters.filter(|waiter| {
                        counts(waiter.object.uid) && seen.insert(waiter.object.uid)
                    }),
                );
            }
            level = level.end..found.len();
            links += 1;
        }
        found
    }

    /// `links` is the length of the chain from its end up to `entry`.
    fn waiters_for(&self, entry: Entry<'a>, links: usize) -> impl Iterator<Item = &Entry<'a>> {
        let waiters = self.waiters.get(&entry.object.uid).into_iter().flatten();
        waiters
            .filter(move |waiter| links < OWN_LINKS || !self.reported.contains(&waiter.object.uid))
    }

    /// From the topmost waiting object down to `end`: from its CRD if that waits, and else by way
    /// of its owners rather than straight from its namespace.
    pub fn chain(&self, end: Entry<'a>, overdue: &HashSet<Uid>) -> Vec<Entry<'a>> {
        let preference = |waiter: &&Entry| {
            let resource = &waiter.api.resource;
            (resource != CRDS, !waiter.api.namespaced, resource != NAMESPACES)
        };
        let mut chain = vec![end];
        let mut seen: HashSet<Uid> = [end.object.uid].into();
        while let Some(&link) = chain.last() {
            let is_open = |waiter: &&Entry| {
                overdue.contains(&waiter.object.uid) && !seen.contains(&waiter.object.uid)
            };
            let waiters = self.waiters_for(link, chain.len());
            let Some(&above) = waiters.filter(is_open).min_by_key(preference) else { break };
            seen.insert(above.object.uid);
            chain.push(above);
        }
        chain.reverse();
        chain
    }
}
