//! Tells the clusters that the command adds to the kubeconfig from those that were there.
//!
//! A cluster is known by its address and CA, since a context's name is reused and can be changed.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::sources::cluster::ContextDigest;

/// kubectl empties the file as it rewrites it, so a shorter absence means nothing.
const MIN_ABSENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub cluster: u64,
    pub context: String,
    pub at: Instant,
    /// minikube reuses its address and CA. Only the cluster's age can show that it is a new one.
    pub has_old_address: bool,
}

#[derive(Default)]
pub struct Arrivals {
    /// From `--context`.
    only: Option<String>,
    old: HashSet<u64>,
    /// The clusters and credentials that have been seen together.
    seen: HashSet<(u64, u64)>,
    /// Old addresses that may have a new cluster behind them.
    maybe_replaced: HashSet<u64>,
    following: HashSet<u64>,
    /// A context for each cluster that has one now.
    named: HashMap<u64, String>,
    /// The cluster that each context named last, also once the context is removed.
    last_named_by: HashMap<String, u64>,
    left: HashMap<u64, Instant>,
    pub latest: Option<Instant>,
    /// Why the last look at the kubeconfig failed.
    pub unreadable: Option<String>,
}

impl Arrivals {
    pub fn new(before: &[ContextDigest], only: Option<String>) -> Self {
        let asked_for = before.iter().filter(|context| Some(&context.name) == only.as_ref());
        Self {
            maybe_replaced: asked_for.map(|context| context.cluster).collect(),
            old: before.iter().map(|context| context.cluster).collect(),
            seen: before.iter().map(|context| (context.cluster, context.credentials)).collect(),
            only,
            ..Self::default()
        }
    }

    /// The clusters to start following.
    pub fn update(&mut self, contexts: &[ContextDigest], now: Instant) -> Vec<Arrival> {
        self.unreadable = None;
        let formerly_named = std::mem::take(&mut self.named);
        let mut arrived = Vec::new();
        for ContextDigest { name, cluster, credentials } in contexts {
            if self.only.as_ref().is_some_and(|only| only != name) {
                continue;
            }
            self.named.entry(*cluster).or_insert_with(|| name.clone());
            self.last_named_by.insert(name.clone(), *cluster);
            let is_back = self.left.remove(cluster).is_some_and(|left| now - left >= MIN_ABSENCE);
            if self.seen.insert((*cluster, *credentials)) || is_back {
                self.maybe_replaced.insert(*cluster);
            }
            let has_old_address = self.old.contains(cluster);
            if (!has_old_address || self.maybe_replaced.contains(cluster))
                && self.following.insert(*cluster)
            {
                self.maybe_replaced.remove(cluster);
                self.latest = Some(now);
                let context = name.clone();
                arrived.push(Arrival { cluster: *cluster, context, at: now, has_old_address });
            }
        }
        for (_, context) in
            formerly_named.iter().filter(|(cluster, _)| !self.named.contains_key(cluster))
        {
            tracing::info!(context, "the kubeconfig no longer names this cluster");
        }
        for cluster in formerly_named.keys().chain(&self.old) {
            if !self.named.contains_key(cluster) {
                self.left.entry(*cluster).or_insert(now);
            }
        }
        arrived
    }

    pub fn context_of(&self, cluster: u64) -> Option<String> {
        self.named.get(&cluster).cloned()
    }

    /// When its last context was removed.
    pub fn left_at(&self, cluster: u64) -> Option<Instant> {
        self.left.get(&cluster).copied()
    }

    pub fn has_left_for_good(&self, cluster: u64, now: Instant) -> bool {
        self.left_at(cluster).is_some_and(|left| now - left >= MIN_ABSENCE)
    }

    /// Whether its context has named another cluster since.
    pub fn was_replaced(&self, arrival: &Arrival) -> bool {
        self.last_named_by.get(&arrival.context) != Some(&arrival.cluster)
    }

    /// The cluster is gone, and another may take its address.
    pub fn release(&mut self, cluster: u64) {
        self.following.remove(&cluster);
        self.maybe_replaced.insert(cluster);
    }

    /// It is older than the command, and is left alone until its entry changes again.
    pub fn dismiss(&mut self, cluster: u64) {
        self.following.remove(&cluster);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each context as `NAME:CLUSTER:CREDENTIALS`.
    fn kubeconfig(contexts: &str) -> Vec<ContextDigest> {
        let context = |text: &str| {
            let parts: Vec<_> = text.split(':').collect();
            let [cluster, credentials] = [parts[1], parts[2]].map(|part| part.parse().unwrap());
            ContextDigest { name: parts[0].into(), cluster, credentials }
        };
        contexts.split_whitespace().map(context).collect()
    }

    /// The arrivals as the kubeconfig goes through these states, 600 ms apart. `?` marks an old address.
    fn arrivals(only: Option<&str>, states: &[&str]) -> String {
        let mut arrivals = Arrivals::new(&kubeconfig(states[0]), only.map(String::from));
        let (mut now, mut names) = (Instant::now(), Vec::new());
        for state in states {
            now += Duration::from_millis(600);
            for arrival in arrivals.update(&kubeconfig(state), now) {
                names.push(arrival.context + if arrival.has_old_address { "?" } else { "" });
            }
        }
        names.join(" ")
    }

    #[test]
    fn an_older_context_is_no_arrival_however_the_file_is_rewritten() {
        let both = "prod:1:1 stage:2:2";
        for later in [both, "stage:2:2 prod:1:1", "renamed:1:1", "prod:1:1 copy:1:1", ""] {
            assert_eq!(arrivals(None, &[both, later, later]), "", "{later}");
        }
        assert_eq!(arrivals(None, &[both, "", both]), "");
    }

    #[test]
    fn a_new_address_or_ca_arrives_once_whatever_its_context_is_called() {
        assert_eq!(arrivals(None, &["", "kind:3:3", "kind:3:3", "kind:3:4 other:3:5"]), "kind");
        assert_eq!(arrivals(None, &["prod:1:1", "prod:1:1 kind:3:3"]), "kind");
        assert_eq!(arrivals(None, &["kind:2:2", "kind:3:3", "", "kind:4:4"]), "kind kind");
        assert_eq!(arrivals(None, &["", "hub:3:3 spoke:4:4"]), "hub spoke");
    }

    #[test]
    fn an_old_address_is_doubted_when_it_returns_or_gets_new_credentials() {
        assert_eq!(arrivals(None, &["minikube:1:1", "", "", "minikube:1:1"]), "minikube?");
        assert_eq!(arrivals(None, &["minikube:1:1", "minikube:1:2"]), "minikube?");
    }

    #[test]
    fn a_cluster_stays_replaced_once_its_successor_has_left_too() {
        for (later, is_replaced) in [("kind:4:4", true), ("other:4:4", false), ("", false)] {
            let (mut arrivals, now) = (Arrivals::default(), Instant::now());
            let first = arrivals.update(&kubeconfig("kind:3:3"), now).remove(0);
            for state in [later, ""] {
                arrivals.update(&kubeconfig(state), now);
                assert_eq!(arrivals.was_replaced(&first), is_replaced, "{later}");
            }
        }
    }

    #[test]
    fn the_context_flag_picks_one_context() {
        assert_eq!(arrivals(Some("spoke"), &["", "hub:3:3", "hub:3:3 spoke:4:4"]), "spoke");
        assert_eq!(arrivals(Some("mine"), &["prod:1:1 mine:2:2"]), "mine?");
    }

    #[test]
    fn a_released_address_is_followed_again_and_a_dismissed_one_is_not() {
        let (contexts, now) = (kubeconfig("mine:1:1"), Instant::now());
        let mut arrivals = Arrivals::new(&contexts, Some("mine".into()));
        assert_eq!(arrivals.update(&contexts, now).len(), 1);
        arrivals.release(1);
        assert_eq!(arrivals.update(&contexts, now).len(), 1);
        arrivals.dismiss(1);
        assert_eq!(arrivals.update(&contexts, now), []);
    }
}
