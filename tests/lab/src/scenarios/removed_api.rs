use super::Scenario;
use crate::objects::{self, Object};
use crate::{Lab, Query, User};
use chrono::{Timelike, Utc};
use serde_json::{Value, json};

/// The cluster autoscaler watches `policy/v1beta1` PodDisruptionBudgets, which Kubernetes 1.25 removes.
///
/// Only OpenShift's API server counts requests in APIRequestCounts, so the scenario writes that object itself.
pub struct RemovedApiUse {
    pub account: User,
    pub pod: Value,
}

/// One user's requests in the current hour.
pub struct ApiCaller<'a> {
    pub user: &'a str,
    pub agent: &'a str,
    pub verbs: &'a [(&'a str, u64)],
}

/// Creates or replaces the APIRequestCount of `api`, such as `ingresses.v1beta1.extensions`.
pub fn write_request_count(
    lab: &Lab,
    api: &str,
    removed_in: Option<&str>,
    callers: &[ApiCaller],
) -> Value {
    let requests = |caller: &ApiCaller| caller.verbs.iter().map(|(_, count)| count).sum::<u64>();
    let by_user = callers.iter().map(|caller| {
        let by_verb = Value::from_iter(caller.verbs.iter().map(|(verb, count)| json!({"verb": verb, "requestCount": count})));
        json!({"username": caller.user, "userAgent": caller.agent, "requestCount": requests(caller), "byVerb": by_verb})
    });
    let total: u64 = callers.iter().map(requests).sum();
    let hour = json!({"requestCount": total, "byNode": [{"nodeName": "master-0", "requestCount": total, "byUser": Value::from_iter(by_user)}]});
    // A slot's index is its hour of the day, and `currentHour` is a copy of one slot.
    let mut day = vec![json!({"requestCount": 0}); 24];
    day[Utc::now().hour() as usize] = hour.clone();
    let count =
        lab.admin().apply(objects::object("apiserver.openshift.io/v1", "APIRequestCount", "", api));
    let status = json!({"removedInRelease": removed_in, "requestCount": total, "currentHour": hour, "last24h": day});
    lab.admin().patch_status(&count, status)
}

impl RemovedApiUse {
    pub const API: &str = "poddisruptionbudgets.v1beta1.policy";
    pub const AGENT: &str = "cluster-autoscaler/v1.21.0";
    pub const IMAGE: &str = "registry.example/autoscaler/cluster-autoscaler:1.21";

    /// APIRequestCount, without its schema.
    pub fn crd() -> Value {
        objects::crd("apiserver.openshift.io", "APIRequestCount", &["v1"])
            .with(json!({"spec": {"scope": "Cluster"}}))
    }

    /// Runs the autoscaler, and writes no APIRequestCount. With `Lab::pod_token` it can then make real requests.
    pub fn deploy(lab: &Lab, namespace: &str) -> Self {
        lab.namespace(namespace);
        let account = User::service_account(namespace, "cluster-autoscaler");
        lab.grant(
            &account,
            json!([{"apiGroups": ["policy"], "resources": ["*"], "verbs": ["list", "watch"]}]),
        );
        let deployment =
            objects::deployment(namespace, "cluster-autoscaler", 1).with_image(Self::IMAGE);
        lab.admin()
            .create(deployment.with_pod_spec(json!({"serviceAccountName": "cluster-autoscaler"})));
        Self { account, pod: lab.wait_for_pods(namespace, "cluster-autoscaler", 1).remove(0) }
    }
}

/// It calls every API, and will survive any upgrade.
const NAMESPACE_CONTROLLER: ApiCaller = ApiCaller {
    user: "system:serviceaccount:kube-system:namespace-controller",
    agent: "kube-controller-manager/v1.24.3",
    verbs: &[("deletecollection", 2)],
};

impl Scenario for RemovedApiUse {
    fn stage(lab: &Lab, namespace: &str) -> Self {
        let usage = Self::deploy(lab, namespace);
        let autoscaler =
            ApiCaller { user: &usage.account.name, agent: Self::AGENT, verbs: &[("watch", 28)] };
        write_request_count(lab, Self::API, Some("1.25"), &[autoscaler, NAMESPACE_CONTROLLER]);
        usage
    }

    fn expected(&self) -> Query {
        Query::check("removed-api").actor("user", &self.account.name)
    }

    /// The count as it stands a day after the autoscaler was upgraded.
    fn mend(&self, lab: &Lab) {
        write_request_count(lab, Self::API, Some("1.25"), &[NAMESPACE_CONTROLLER]);
    }
}
