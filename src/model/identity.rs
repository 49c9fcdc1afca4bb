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
