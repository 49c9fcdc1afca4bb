//! Reads what tells this cluster from others.

use std::time::Duration;

use serde::Deserialize;

use super::client::{Client, Failure, Request};
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::identity::ClusterIdentity;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_NAMESPACES: usize = 3;

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    uid: String,
}

impl Client {
    /// `None` while the server does not answer. What this account may not read is left out.
    pub async fn identity(&self, namespaces: &[Name]) -> Option<ClusterIdentity> {
        let api = ApiType::new("", "v1", "Namespace", "namespaces", false);
        let kube_system = self.uid_of(&api, "", "kube-system").await.ok()?;
        let server = self.server().to_owned();
        let mut identity = ClusterIdentity { kube_system, server, ..ClusterIdentity::default() };
        let api = ApiType::new("", "v1", "ServiceAccount", "serviceaccounts", true);
        for namespace in namespaces.iter().take(MAX_NAMESPACES) {
            let uid = self.uid_of(&api, namespace, "default").await.ok()?;
            identity.service_accounts.extend(uid.map(|uid| (namespace.to_string(), uid)));
        }
        Some(identity)
    }

    /// By a list, because the shipped role grants no `get`.
    async fn uid_of(
        &self,
        api: &ApiType,
        namespace: &str,
        name: &str,
    ) -> Result<Option<String>, Failure> {
        let request = Request::list_for_facts(api, namespace).named(name);
        match self.document::<List>(&request, TIMEOUT).await {
            Ok(list) => Ok(list.items.into_iter().flatten().next().map(|item| item.metadata.uid)),
            Err(failure) if matches!(failure.code(), Some(403 | 404)) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}
