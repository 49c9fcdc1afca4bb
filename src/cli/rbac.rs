//! `plumbline rbac`: the read-only role that covers this cluster's API groups.

use std::collections::{BTreeMap, BTreeSet};

use tracing::Level;

use super::{Exit, Outcome, block_on, output};
use crate::cli::flags::Rbac;
use crate::config::Resources;
use crate::daemon::logging;
use crate::k8s::resources::SECRETS;
use crate::k8s::role::{GRANTED_GROUPS, credential_group, is_granted_by_default, is_never_granted};
use crate::model::Name;
use crate::model::catalog::{Access, ApiType, Catalog};
use crate::sources::cluster::{Client, ConnectOptions, ServiceAccount};

const API_GROUP: &str = "rbac.authorization.k8s.io";

pub fn run(flags: &Rbac) -> Outcome {
    logging::init(flags.log.log_format, Level::WARN);
    let config = flags.config.load()?;
    let namespaces = flags.cluster.namespaces();
    let text = block_on(async {
        let client = Client::connect(ConnectOptions::from(&flags.cluster)).await?;
        let catalog = client.catalog(&config).await?;
        let grant = Grant::new(&catalog, &config.resources, namespaces.is_empty());
        if flags.helm_values {
            return Ok(grant.helm_values(&namespaces));
        }
        let whole_cluster = namespaces.is_empty().then(Name::new);
        let mut documents = Vec::new();
        for namespace in namespaces.iter().chain(&whole_cluster) {
            let accounts = client.installed_accounts(namespace, config.connection.request_timeout);
            let accounts = accounts.await.unwrap_or_else(|error| {
                output::note(&format!(
                    "warning: {error}. If Helm installed Plumbline, use --helm-values: this role would replace the chart's."
                ));
                BTreeSet::new()
            });
            documents.push(grant.manifest(namespace, &accounts));
        }
        Ok(documents.join("---\n"))
    })?;
    output::print(text.as_bytes())?;
    Ok(Exit::Clean)
}

/// A whole group is granted with `*`, so that its next CRD is covered too, unless that would grant
/// what must be left out.
#[derive(Default)]
struct Grant<'a> {
    whole_groups: Vec<&'a str>,
    single_resources: BTreeMap<&'a str, Vec<&'a ApiType>>,
}

impl<'a> Grant<'a> {
    fn new(catalog: &'a Catalog, resources: &Resources, cluster_wide: bool) -> Self {
        let is_withheld = |api: &ApiType| {
            is_never_granted(&api.resource)
                || api.resource == SECRETS && !resources.watch_secrets
                || resources.skip.iter().any(|glob| glob.matches(&api.resource))
        };
        let mut groups: BTreeMap<&str, Vec<&ApiType>> = BTreeMap::new();
        for api in catalog.types() {
            if api.access == Access::Watch && (cluster_wide || api.namespaced) {
                groups.entry(&api.group).or_default().push(api);
            }
        }
        for failing in &catalog.undiscovered {
            groups.entry(&failing.group).or_default();
        }
        let mut grant = Self::default();
        for (group, mut types) in groups {
            // The credentials are in such a group whether or not its discovery shows them just now.
            let holds_credentials = group.is_empty() || credential_group(group).is_some();
            if holds_credentials || types.iter().any(|api| is_withheld(api)) {
                types.retain(|api| !is_withheld(api));
                grant.single_resources.insert(group, types);
            } else {
                grant.whole_groups.push(group);
            }
        }
        grant
    }

    /// A Role, or with no namespace a ClusterRole. An installed Plumbline gets a second role and a
    /// binding, because Helm or kustomize owns the first.
    fn manifest(&self, namespace: &str, installed: &BTreeSet<ServiceAccount>) -> String {
        let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let name = if installed.is_empty() { "plumbline" } else { "plumbline-extra" };
        let head = |kind: &str| {
            let head =
                format!("apiVersion: {API_GROUP}/v1\nkind: {kind}\nmetadata:\n  name: {name}\n");
            match namespace {
                "" => head,
                _ => format!("{head}  namespace: {}\n", quoted(namespace)),
            }
        };
        let mut text = head(kind) + "rules:\n";
        for (group, types) in &self.single_resources {
            text += &rule(&[group], &Vec::from_iter(types.iter().map(|api| api.plural.as_str())));
        }
        text += &rule(&self.whole_groups, &["*"]);
        if namespace.is_empty() {
            text += "  - nonResourceURLs: [/metrics]\n    verbs: [get]\n";
        }
        if installed.is_empty() {
            return text;
        }
        text += &format!("---\n{}", head(&format!("{kind}Binding")));
        text += &format!("roleRef:\n  apiGroup: {API_GROUP}\n  kind: {kind}\n  name: {name}\n");
        text += "subjects:\n";
        for account in installed {
            text += &format!(
                "  - kind: ServiceAccount\n    name: {}\n    namespace: {}\n",
                quoted(&account.name),
                quoted(&account.namespace)
            );
        }
        text
    }

    /// What the chart's own role lacks.
    fn helm_values(&self, namespaces: &[Name]) -> String {
        let singles = || self.single_resources.values().flatten().map(|api| api.resource.as_str());
        // Events are read through the core group.
        let is_extra = |group: &&str| !GRANTED_GROUPS.contains(group) && *group != "events.k8s.io";
        let groups = self.whole_groups.iter().copied().filter(is_extra);
        let mut text = String::new();
        if !namespaces.is_empty() {
            text += &format!("namespaces:{}", list("  ", namespaces.iter().map(Name::as_str)));
        }
        if singles().any(|resource| resource == SECRETS) {
            text += "config:\n  resources:\n    watchSecrets: true\n";
        }
        let resources = singles().filter(|resource| !is_granted_by_default(resource));
        format!(
            "{text}rbac:\n  extraApiGroups:{}  extraResources:{}",
            list("    ", groups),
            list("    ", resources)
        )
    }
}

fn rule(groups: &[&str], resources: &[&str]) -> String {
    if groups.is_empty() || resources.is_empty() {
        return String::new();
    }
    let [groups, resources] =
        [groups, resources].map(|names| list("      ", names.iter().copied()));
    format!("  - apiGroups:{groups}    resources:{resources}    verbs: [list, watch]\n")
}

/// The YAML that follows a key's colon.
fn list<'a>(indent: &str, names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.map(quoted).collect();
    if names.len() < 2 {
        return format!(" [{}]\n", names.concat());
    }
    names.iter().fold("\n".to_owned(), |list, name| format!("{list}{indent}- {name}\n"))
}

/// A JSON string is a YAML string.
fn quoted(name: &str) -> String {
    serde_json::Value::from(name).to_string()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::model::catalog::{Extent, Undiscovered};
    use crate::tests::world::config;

    fn catalog() -> Catalog {
        let types = [
            ("", "pods"),
            ("", "secrets"),
            ("apps", "deployments"),
            ("example.com", "widgets"),
            ("example.com", "vaults"),
            ("gateway.networking.k8s.io", "gateways"),
            ("dex.coreos.com", "signingkeies"),
            ("build.openshift.io", "buildconfigs"),
            ("bootstrap.cluster.x-k8s.io", "kubeadmconfigtemplates"),
            ("fleet.cattle.io", "bundles"),
            ("hive.openshift.io", "syncsets"),
            ("metallb.io", "bgppeers"),
            ("work.open-cluster-management.io", "manifestworks"),
            ("oauth.openshift.io", "oauthclients"),
            ("oauth.openshift.io", "oauthaccesstokens"),
            ("oauth.openshift.io", "oauthclientauthorizations"),
        ];
        let types =
            types.map(|(group, plural)| Arc::new(ApiType::new(group, "v1", "", plural, true)));
        let mut catalog = Catalog::new(types.to_vec(), Extent::Everything);
        let (group, version) = ("route.openshift.io".into(), "v1".into());
        catalog.undiscovered.push(Undiscovered { group, version, detail: String::new() });
        catalog
    }

    fn parse(yaml: &str) -> Vec<Value> {
        serde_saphyr::from_multiple(yaml).unwrap()
    }

    #[test]
    fn no_credentials_are_granted_and_watch_secrets_adds_only_secrets() {
        let catalog = catalog();
        for (yaml, core) in
            [("", json!(["pods"])), ("resources: {watchSecrets: true}", json!(["pods", "secrets"]))]
        {
            let grant = Grant::new(&catalog, &config(yaml).resources, true);
            let [role] = &parse(&grant.manifest("", &BTreeSet::new()))[..] else { panic!() };
            assert_eq!(role["metadata"], json!({"name": "plumbline"}));
            let verbs = ["list", "watch"];
            let rules = json!([
                {"apiGroups": [""], "resources": core, "verbs": verbs},
                {"apiGroups": ["oauth.openshift.io"], "resources": ["oauthclientauthorizations"], "verbs": verbs},
                {"apiGroups": ["apps", "example.com", "gateway.networking.k8s.io"], "resources": ["*"], "verbs": verbs},
                {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
            ]);
            assert_eq!(role["rules"], rules);
        }
    }

    #[test]
    fn an_install_gets_a_role_of_another_name_and_its_binding() {
        let catalog = catalog();
        let account = ServiceAccount { namespace: "tools".into(), name: "watcher".into() };
        let yaml =
            Grant::new(&catalog, &Resources::default(), false).manifest("shop", &[account].into());
        let [role, binding] = &parse(&yaml)[..] else { panic!("{yaml}") };
        assert_eq!(role["metadata"], json!({"name": "plumbline-extra", "namespace": "shop"}));
        assert_eq!(binding["kind"], "RoleBinding");
        assert_eq!(binding["metadata"], role["metadata"]);
        assert_eq!(binding["roleRef"]["name"], "plumbline-extra");
        assert_eq!(
            binding["subjects"],
            json!([{"kind": "ServiceAccount", "name": "watcher", "namespace": "tools"}])
        );
    }

    #[test]
    fn the_helm_values_hold_what_the_chart_lacks() {
        let catalog = catalog();
        let config = config("resources: {skip: [vaults.example.com], watchSecrets: true}");
        let yaml = Grant::new(&catalog, &config.resources, false).helm_values(&["shop".into()]);
        let values = json!({
            "namespaces": ["shop"],
            "config": {"resources": {"watchSecrets": true}},
            "rbac": {
                "extraApiGroups": ["gateway.networking.k8s.io"],
                "extraResources": ["widgets.example.com", "oauthclientauthorizations.oauth.openshift.io"],
            },
        });
        assert_eq!(parse(&yaml), [values]);
    }
}
