//! The service accounts that the manifests or the chart have bound to Plumbline's role.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::rbac::v1::Subject;
use serde::Deserialize;

use super::client::{Client, ConnectError, Request};
use crate::model::catalog::ApiType;

/// The chart binds Prometheus' account too, without the second label.
const OWN_BINDING: &str = "app.kubernetes.io/name=plumbline,app.kubernetes.io/component=reader";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// A ClusterRoleBinding has the same fields.
#[derive(Deserialize)]
struct Binding {
    #[serde(default)]
    subjects: Vec<Subject>,
}

#[derive(Deserialize)]
struct Bindings {
    items: Vec<Binding>,
}

impl Client {
    /// From the RoleBindings of a namespace, or with none from the ClusterRoleBindings. Labels on a
    /// pod or an account would not do: any tenant could set them, and be granted the role.
    pub async fn installed_accounts(
        &self,
        namespace: &str,
        timeout: Duration,
    ) -> Result<BTreeSet<ServiceAccount>, ConnectError> {
        let (kind, plural) = match namespace {
            "" => ("ClusterRoleBinding", "clusterrolebindings"),
            _ => ("RoleBinding", "rolebindings"),
        };
        let api = ApiType::new("rbac.authorization.k8s.io", "v1", kind, plural, true);
        let request = Request::list_for_facts(&api, namespace)
            .with_list_params(|params| params.labels(OWN_BINDING));
        let bindings: Bindings = (self.document(&request, timeout).await)
            .map_err(|failure| ConnectError(format!("{plural} cannot be listed: {failure}")))?;
        Ok(bindings.items.into_iter().flat_map(accounts).collect())
    }
}

fn accounts(binding: Binding) -> impl Iterator<Item = ServiceAccount> {
    let accounts = binding.subjects.into_iter().filter(|subject| subject.kind == "ServiceAccount");
    accounts.filter_map(|subject| {
        Some(ServiceAccount { namespace: subject.namespace?, name: subject.name })
    })
}
