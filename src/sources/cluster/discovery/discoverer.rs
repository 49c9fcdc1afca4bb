//! Asks the server which types it serves, and chooses those to watch. A request that fails makes only
//! its own group unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::versions::Versions;
use crate::config::Config;
use crate::decode::api::discovery::{GroupVersion, ResourceList, Resources, Root, server_release};
use crate::k8s::resources::CRDS;
use crate::model::Name;
use crate::model::catalog::{Access, ApiType, Catalog, Extent, Undiscovered};
use crate::sources::cluster::client::{Client, Failure, Request};

const LEGACY_REQUESTS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Discovered {
    pub catalog: Arc<Catalog>,
    /// The resources that are served only in deprecated versions.
    pub deprecated: BTreeSet<Name>,
}

#[derive(Default)]
pub struct Discoverer {
    pub(super) previous: Arc<Catalog>,
    pub(super) versions: Versions,
    pub(super) requests: u32,
    /// The last result may lack something, and should soon be replaced.
    pub(super) is_provisional: bool,
}

impl Discoverer {
    pub async fn discover(
        &mut self,
        client: &Client,
        config: &Config,
    ) -> Result<Discovered, Failure> {
        let timeout = config.connection.request_timeout;
        // A server that is starting answers discovery before it has loaded its CRDs.
        let is_starting = match client.send(&Request::text("/readyz"), timeout).await {
            Ok(mut reply) => {
                // Reading to the end lets the connection be used again.
                while reply.piece(timeout).await?.is_some() {}
                false
            }
            Err(Failure::Refused(status)) => status.code >= 500,
            Err(failure) => return Err(failure),
        };
        let mut group_versions = Vec::new();
        for path in ["/api", "/apis"] {
            let root: Root = client.document(&Request::discovery(path), timeout).await?;
            group_versions.extend(
                root.group_versions()
                    .filter(|it| !it.is_empty())
                    .ok_or(Failure::InvalidResponse)?,
            );
        }
        let version = client.document(&Request::get("/version"), timeout).await;
        let server = version.ok().and_then(server_release).or(self.previous.server);
        self.requests =
            group_versions.iter().filter(|it| matches!(it.resources, Resources::Unlisted)).count()
                as u32;

        let asking = stream::iter(group_versions).map(|version| types_of(client, version, timeout));
        let answers: Vec<_> = asking.buffered(LEGACY_REQUESTS_AT_ONCE).collect().await;
        let (mut types, mut undiscovered) = (BTreeMap::new(), Vec::new());
        for answer in answers {
            match answer {
                Ok(listed) => listed.into_iter().for_each(|api| merge(&mut types, api)),
                Err(failing) => undiscovered.push(failing),
            }
        }
        // What cannot be asked about has not gone away.
        for api in self.previous.types() {
            let is_unknown = |version: &Name| {
                is_starting
                    || undiscovered.iter().any(|it| it.group == api.group && it.version == *version)
            };
            let versions: Vec<Name> =
                api.versions.iter().filter(|it| is_unknown(it)).cloned().collect();
            if !versions.is_empty() {
                merge(&mut types, ApiType { versions, ..ApiType::clone(api) });
            }
        }
        let may_read = !config.resources.skip.iter().any(|glob| glob.matches(CRDS));
        let lacks_crds =
            may_read && self.versions.read_crds(client, &types, config.connection).await.is_err();
        self.is_provisional = is_starting || lacks_crds || !undiscovered.is_empty();

        let mut deprecated = BTreeSet::new();
        let types = types.into_values().map(|mut api| {
            if !self.versions.order(&mut api, server) {
                deprecated.insert(api.resource.clone());
            }
            Arc::new(api)
        });
        let mut catalog = Catalog::new(types.collect(), Extent::Everything);
        (catalog.undiscovered, catalog.server) = (undiscovered, server);
        self.previous = Arc::new(catalog);
        Ok(Discovered { catalog: self.previous.clone(), deprecated })
    }
}

async fn types_of(
    client: &Client,
    of: GroupVersion,
    timeout: Duration,
) -> Result<Vec<ApiType>, Undiscovered> {
    let GroupVersion { group, version, resources } = of;
    let detail = match resources {
        Resources::Listed(types) => return Ok(types),
        Resources::Stale => "the API server cannot reach the service behind this API".to_owned(),
        Resources::Unlisted => {
            let request = Request::group_version(&group, &version);
            match client.document::<ResourceList>(&request, timeout).await {
                Ok(list) => return Ok(list.types(&group, &version)),
                Err(failure) => format!("its discovery fails: {failure}"),
            }
        }
    };
    Err(Undiscovered { group: group.into(), version: version.into(), detail })
}

/// Adds a type, or further versions of one.
fn merge(types: &mut BTreeMap<Name, ApiType>, api: ApiType) {
    let known = types.entry(api.resource.clone()).or_insert_with(|| api.clone());
    for version in api.versions {
        if !known.serves(&version) {
            known.versions.push(version);
        }
    }
}

/// The same objects as another resource's, under a second name.
const ALIASES: [&str; 2] = ["events.events.k8s.io", "projects.project.openshift.io"];
/// Even the metadata of these can hold a credential.
const SECRETS: [&str; 4] = [
    "secrets",
    "oauthaccesstokens.oauth.openshift.io",
    "oauthauthorizetokens.oauth.openshift.io",
    "useroauthaccesstokens.oauth.openshift.io",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Watch,
    /// Left out on purpose, for this reason.
    Exclude(&'static str),
    /// Nothing is missed by leaving it out, or nothing can be done about it.
    Ignore,
}

pub fn holds_secrets(api: &ApiType) -> bool {
    SECRETS.contains(&api.resource.as_str())
}

/// `owners` are the resources that own a ReplicaSet or a ReplicationController. Those are
/// workloads, and are watched even if deprecated, as OpenShift's DeploymentConfigs are.
pub fn choose(
    api: &ApiType,
    discovered: &Discovered,
    config: &Config,
    owners: &BTreeSet<Name>,
) -> Choice {
    if api.access != Access::Watch || ALIASES.contains(&api.resource.as_str()) {
        Choice::Ignore
    } else if holds_secrets(api) && !config.resources.watch_secrets {
        Choice::Exclude("it holds credentials, and is watched only with resources.watchSecrets")
    } else if config.resources.skip.iter().any(|glob| glob.matches(&api.resource)) {
        Choice::Exclude("it is named in resources.skip")
    } else if discovered.deprecated.contains(&api.resource) && !owners.contains(&api.resource) {
        Choice::Exclude("it is served only in a deprecated version, which Plumbline does not call")
    } else {
        Choice::Watch
    }
}
