//! What tells one cluster from another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterIdentity {
    /// The uid of that namespace, if this account may read it.
    pub kube_system: Option<String>,
    /// The uid of the `default` ServiceAccount, by watched namespace. A Role is enough to read it.
    pub service_accounts: BTreeMap<String, String>,
    /// The last resort: from inside, many clusters have the same address.
    pub server: String,
}

impl ClusterIdentity {
    /// The best evidence that both have decides.
    pub fn is_same_cluster(&self, other: &Self) -> bool {
        if let (Some(own), Some(other)) = (&self.kube_system, &other.kube_system) {
            return own == other;
        }
        let in_both = |(namespace, uid)| Some(self.service_accounts.get(namespace)? == uid);
        let agreements: Vec<bool> = other.service_accounts.iter().filter_map(in_both).collect();
        if agreements.is_empty() {
            return self.server == other.server;
        }
        agreements.contains(&true)
    }

    /// Adds what an account with more permissions saw earlier.
    pub fn completed_by(mut self, earlier: Self) -> Self {
        self.kube_system = self.kube_system.or(earlier.kube_system);
        for (namespace, uid) in earlier.service_accounts {
            self.service_accounts.entry(namespace).or_insert(uid);
        }
        self
    }
}
