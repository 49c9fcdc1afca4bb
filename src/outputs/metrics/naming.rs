//! Which findings get series of their own.
//!
//! Up to `limits.findingSeries` are *named*: each has its labels, and so its own alert. Of the others
//! that would alert, some are *tracked*: one series with the id says that it still fires, which keeps
//! an alert that it once had. The rest are *untracked*, and only counted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use xxhash_rust::xxh3::xxh3_64;

use crate::finding::snapshot::Snapshot;
use crate::finding::{Finding, Severity};

const MAX_TRACKED: usize = 300;

/// Of this many turns of a check, one goes to its newest finding and the others to its oldest.
const TURNS_PER_NEWEST: usize = 3;

/// An entry for each firing finding, by a hash of its id.
#[derive(Default)]
pub struct Naming {
    scrapes: u64,
    seen: HashMap<u64, Seen>,
}

#[derive(Clone, Copy)]
struct Seen {
    /// `since` cannot tell what is new: a fault may be old when it is found.
    first_scrape: u64,
    once_named: bool,
}

pub struct Choice<'a> {
    pub named: Vec<&'a Finding>,
    pub unnamed: Vec<&'a Finding>,
    pub tracked: Vec<Unnamed>,
    /// By check, severity, and whether they were once named.
    pub untracked: BTreeMap<(&'static str, Severity, bool), u64>,
}

pub struct Unnamed {
    pub id: String,
    pub check: &'static str,
    severity: Severity,
    once_named: bool,
}

impl Naming {
    pub fn choose<'a>(&mut self, snapshot: &'a Snapshot) -> Choice<'a> {
        let mut named = self.ranked(snapshot);
        let unnamed = named.split_off(snapshot.series_limit.min(named.len()));

        let mut seen = HashMap::new();
        for finding in &named {
            seen.insert(hash(&finding.id), Seen { once_named: true, ..self.seen(&finding.id) });
        }
        let listed =
            unnamed.iter().map(|finding| (finding.id.clone(), finding.check, finding.severity));
        let unlisted = snapshot.unlisted.iter();
        let unlisted =
            unlisted.map(|finding| (Finding::id_of(finding.key), finding.check, finding.severity));
        let mut tracked = Vec::new();
        for (id, check, severity) in listed.chain(unlisted) {
            let before = self.seen(&id);
            seen.insert(hash(&id), before);
            if severity > Severity::Info {
                tracked.push(Unnamed { id, check, severity, once_named: before.once_named });
            }
        }
        self.seen = seen;
        self.scrapes += 1;

        tracked.sort_by_key(|finding| !finding.once_named);
        let mut untracked = BTreeMap::new();
        for finding in tracked.split_off(MAX_TRACKED.min(tracked.len())) {
            *untracked.entry((finding.check, finding.severity, finding.once_named)).or_default() +=
                1;
        }
        Choice { named, unnamed, tracked, untracked }
    }

    fn seen(&self, id: &str) -> Seen {
        let new = Seen { first_scrape: self.scrapes, once_named: false };
        self.seen.get(&hash(id)).copied().unwrap_or(new)
    }

    /// In the order of their claim to a name. The checks take turns within a severity, so that a
    /// thousand orphans cannot crowd out the first force delete. Most turns go to the oldest, so that
    /// a steady stream of findings does not give each an alert.
    fn ranked<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Finding> {
        let mut oldest_first: Vec<&Finding> = snapshot.findings.iter().map(AsRef::as_ref).collect();
        oldest_first.sort_by_cached_key(|&finding| {
            (self.seen(&finding.id).first_scrape, finding.since, &finding.id)
        });
        let mut queues = BTreeMap::<_, VecDeque<_>>::new();
        for finding in oldest_first {
            queues.entry((finding.severity, finding.check)).or_default().push_back(finding);
        }
        let mut ranked = BTreeMap::new();
        for ((severity, check), mut queue) in queues {
            for turn in 1..=queue.len() {
                let is_newests = turn % TURNS_PER_NEWEST == 0;
                let finding = if is_newests { queue.pop_back() } else { queue.pop_front() };
                ranked.insert((Reverse(severity), turn, check), finding);
            }
        }
        ranked.into_values().flatten().collect()
    }
}

fn hash(id: &str) -> u64 {
    xxh3_64(id.as_bytes())
}
