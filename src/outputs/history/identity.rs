//! Whether a stored history belongs to the cluster at hand.

use crate::model::identity::ClusterIdentity;

/// The best evidence that both have decides.
pub fn is_same_cluster(stored: &ClusterIdentity, seen: &ClusterIdentity) -> bool {
    if let (Some(stored), Some(seen)) = (&stored.kube_system, &seen.kube_system) {
        return stored == seen;
    }
    let in_both = |(namespace, uid)| Some(stored.service_accounts.get(namespace)? == uid);
    let agreements: Vec<bool> = seen.service_accounts.iter().filter_map(in_both).collect();
    if agreements.is_empty() {
        return stored.server == seen.server;
    }
    agreements.contains(&true)
}

/// Keeps what an account with more permissions saw earlier.
pub fn merged(stored: ClusterIdentity, mut seen: ClusterIdentity) -> ClusterIdentity {
    seen.kube_system = seen.kube_system.or(stored.kube_system);
    for (namespace, uid) in stored.service_accounts {
        seen.service_accounts.entry(namespace).or_insert(uid);
    }
    seen
}
