//! Single questions to a cluster that nothing is watching yet.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::client::{Client, Failure, Request};
use super::discovery::{Choice, Discoverer, choose};
use crate::config::Config;
use crate::model::catalog::ApiType;
use crate::model::time::Wall;

const REQUESTS_AT_ONCE: usize = 8;
/// No object is expected to have this name. Selecting one makes a list cheap.
const PROBE_NAME: &str = "plumbline-probe";

/// That of `kube-system`, which is made with the cluster and cannot be deleted.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Identity {
    pub uid: String,
    #[serde(rename = "creationTimestamp")]
    pub created: Wall,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Without an identity if this account may not read it.
    Answers(Option<Identity>),
    /// Something is there, but it is silent or gives errors.
    Fails(String),
    /// No connection can be made.
    Absent(String),
}

impl Client {
    pub async fn presence(&self, timeout: Duration) -> Presence {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Identity,
        }
        let request = Request::get("/api/v1/namespaces/kube-system");
        match self.document::<Namespace>(&request, timeout).await {
            Ok(namespace) => Presence::Answers(Some(namespace.metadata)),
            Err(failure) if failure.code() == Some(403) => Presence::Answers(None),
            Err(Failure::Transport(error)) if !error.is_about_credentials() => {
                Presence::Absent(error.to_string())
            }
            Err(failure) => Presence::Fails(failure.to_string()),
        }
    }

    /// Whether this account may list something in that namespace, and nothing across namespaces.
    /// False in any doubt.
    pub async fn is_confined_to(&self, namespace: &str, config: &Config) -> bool {
        let timeout = config.connection.request_timeout;
        let pods = ApiType::new("", "v1", "Pod", "pods", true);
        if self.may_list(&pods, "", timeout).await != Some(false) {
            return false;
        }
        let Ok(discovered) = Discoverer::default().discover(self, config).await else {
            return false;
        };
        let mut types = discovered.catalog.types().to_vec();
        types.retain(|api| {
            api.namespaced
                && choose(api, &discovered, &config.resources, &BTreeSet::new()) == Choice::Follow
        });
        let answers = async |namespace: &str| {
            let asking = stream::iter(&types).map(|api| self.may_list(api, namespace, timeout));
            asking.buffer_unordered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await
        };
        answers("").await.iter().all(|answer| *answer == Some(false))
            && answers(namespace).await.contains(&Some(true))
    }

    async fn may_list(&self, api: &ApiType, namespace: &str, timeout: Duration) -> Option<bool> {
        let request = Request::list(api, namespace, false).named(PROBE_NAME);
        match self.send(&request, timeout).await {
            Ok(_) => Some(true),
            Err(failure) => (failure.code() == Some(403)).then_some(false),
        }
    }
}
