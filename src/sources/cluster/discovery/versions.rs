//! Chooses the version through which each resource is read, so that no deprecated one is touched.

use std::collections::{BTreeMap, BTreeSet};

use super::triggers::Notes;
use crate::config::Connection;
use crate::decode::api::discovery::{DefinedVersion, Definition, Definitions};
use crate::k8s::release::Release;
use crate::k8s::removals;
use crate::k8s::resources::{CRDS, may_have_crd};
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::sources::cluster::client::{Client, Failure, Request};
use crate::sources::cluster::list::{List, MAX_CRDS_IN_PAGE};

/// Beyond this many, one list of all CRDs is cheaper than a request for each.
const MAX_SINGLE_READS: usize = 10;
/// Kubernetes deprecates a beta API three releases before it removes it.
const RELEASES_OF_NOTICE: u16 = 3;

/// Discovery has no flag for deprecation, so this is pieced together from elsewhere.
#[derive(Default)]
pub struct Versions {
    /// By resource. Empty for one that has no CRD, or whose CRD may not be read.
    defined: BTreeMap<Name, Vec<DefinedVersion>>,
    warned: BTreeSet<(Name, Name)>,
}

impl Versions {
    pub fn take(&mut self, notes: Notes) {
        self.defined.retain(|resource, _| !notes.changed.contains(resource));
        self.warned.retain(|(resource, _)| !notes.changed.contains(resource));
        self.warned.extend(notes.warned);
    }

    /// Reads the CRDs of the types that are new or have changed.
    pub async fn read_crds(
        &mut self,
        client: &Client,
        types: &BTreeMap<Name, ApiType>,
        settings: Connection,
    ) -> Result<(), Failure> {
        self.defined.retain(|resource, _| types.contains_key(resource));
        self.warned.retain(|(resource, _)| types.contains_key(resource));
        let Some(api) = types.get(CRDS) else { return Ok(()) };
        let is_new =
            |it: &&ApiType| may_have_crd(&it.group) && !self.defined.contains_key(&it.resource);
        let new: Vec<&Name> = types.values().filter(is_new).map(|it| &it.resource).collect();
        let all = Request::list_for_facts(api, "");
        let requests = match new.len() {
            0..=MAX_SINGLE_READS => new.iter().map(|name| all.clone().named(name)).collect(),
            _ => vec![all],
        };
        for request in requests {
            let settings =
                Connection { page_size: settings.page_size.min(MAX_CRDS_IN_PAGE), ..settings };
            match self.read(List::new(client, request, Definitions, settings)).await {
                Err(failure) if failure.code() == Some(403) => break,
                outcome => outcome?,
            }
        }
        for resource in new {
            self.defined.entry(resource.clone()).or_default();
        }
        Ok(())
    }

    async fn read(&mut self, mut list: List<'_, Definitions>) -> Result<(), Failure> {
        while let Some(definitions) = list.batch().await? {
            let definitions = definitions.into_iter().flatten().map(Definition::split);
            self.defined.extend(definitions.map(|(name, versions)| (name.into(), versions)));
        }
        Ok(())
    }

    /// Puts the version to read first. Returns false if even that one is deprecated.
    pub fn order(&self, api: &mut ApiType, server: Option<Release>) -> bool {
        let mut versions = std::mem::take(&mut api.versions);
        let defined = |version: &str| {
            self.defined.get(&api.resource)?.iter().find(|defined| defined.name == version)
        };
        let is_deprecated = |version: &Name| {
            defined(version).is_some_and(|it| it.deprecated)
                || self.warned.contains(&(api.resource.clone(), version.clone()))
                || is_deprecated_built_in(api, version, server)
        };
        // Objects read in the version that they are stored in need no conversion webhook.
        versions.sort_by_key(|it| (is_deprecated(it), !defined(it).is_some_and(|it| it.storage)));
        let is_usable = versions.first().is_some_and(|first| !is_deprecated(first));
        let marked =
            versions.iter().filter(|name| defined(name).is_some_and(|known| known.deprecated));
        let mut marked: Vec<Name> = marked.cloned().collect();
        marked.sort();
        let has_status =
            versions.first().and_then(|it| defined(it)).map(|it| it.schema.allows_status());
        api.has_custom_status = has_status.unwrap_or(api.has_custom_status);
        api.deprecated_versions = Some(marked);
        api.versions = versions;
        is_usable
    }
}

fn is_deprecated_built_in(api: &ApiType, version: &str, server: Option<Release>) -> bool {
    let since = match api.resource.as_str() {
        "endpoints" => removals::ENDPOINTS_DEPRECATED_IN,
        "componentstatuses" | "podsecuritypolicies.policy" => return true,
        _ => match removals::find(&api.group, version, &api.plural) {
            // An alpha API can go without notice.
            Some(removal) if version.contains("beta") => {
                Release::v1(removal.removed_in.minor.saturating_sub(RELEASES_OF_NOTICE))
            }
            _ => return false,
        },
    };
    server.is_none_or(|server| server >= since)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(known: &Versions, resource: &str, versions: &[&str], minor: u16) -> Option<String> {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let versions = versions.iter().copied().map(Name::from).collect();
        let mut api = ApiType { versions, ..ApiType::new(group, "", "Kind", plural, true) };
        known.order(&mut api, Some(Release::v1(minor))).then(|| api.version().to_owned())
    }

    #[test]
    fn a_built_in_version_is_read_only_until_it_is_deprecated() {
        let (known, flow) = (Versions::default(), "flowschemas.flowcontrol.apiserver.k8s.io");
        assert_eq!(chosen(&known, flow, &["v1beta1", "v1beta2"], 24).unwrap(), "v1beta2");
        assert_eq!(chosen(&known, flow, &["v1beta2"], 26), None);
        assert_eq!(chosen(&known, "endpoints", &["v1"], 32).unwrap(), "v1");
        assert_eq!(chosen(&known, "endpoints", &["v1"], 33), None);
    }

    #[test]
    fn a_custom_resource_is_read_as_it_is_stored_unless_that_is_deprecated() {
        for (deprecated, expected) in [(false, "v1"), (true, "v2")] {
            let stored = DefinedVersion {
                name: "v1".into(),
                deprecated,
                storage: true,
                ..Default::default()
            };
            let defined = [("widgets.example.com".into(), vec![stored])].into();
            let known = Versions { defined, ..Versions::default() };
            assert_eq!(chosen(&known, "widgets.example.com", &["v2", "v1"], 34).unwrap(), expected);
        }
    }
}
