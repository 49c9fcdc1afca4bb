//! Objects and audit records as a cluster stores them, from noon on the first day of 2026.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Value, json};

/// Stands wherever a secret might.
pub const CANARY: &str = "canary-7f3a";
pub const NOON: &str = "2026-01-01T12:00:00Z";
pub const MORNING: &str = "2026-01-01T08:00:00Z";

pub const BROKEN: &str = "broken-owner-reference unresolvable-type policy 1";
pub const ORPHAN: &str = "orphaned-child owner-gone old-x2k4p 1";
pub const STUCK: &str = "stuck-deletion finalizer held 1";
/// What [`cluster`] has wrong.
pub const FAULTS: [&str; 3] = [BROKEN, ORPHAN, STUCK];

pub const FORCED: &str = "force-delete grace-zero db-0 1";
pub const REMOVED: &str = "removed-api next-release poddisruptionbudgets.v1beta1.policy 1";
pub const AUTOSCALER: &str = "system:serviceaccount:shop:autoscaler";

pub fn stored(object: Value) -> Value {
    let uid =
        format!("{}-{}-{}", object["kind"].as_str().unwrap(), object.namespace(), object.name());
    object.with(
        json!({"metadata": {"uid": uid, "resourceVersion": "7", "creationTimestamp": MORNING}}),
    )
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    stored(objects::object(api_version, kind, namespace, name))
}

/// Its heartbeat gives a dump its time.
pub fn node(version: &str) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": NOON});
    let status = json!({"conditions": [ready], "nodeInfo": {"kubeletVersion": version}});
    object("v1", "Node", "", "node-1").with(json!({"status": status}))
}

pub fn replica_set(namespace: &str, name: &str) -> Value {
    object("apps/v1", "ReplicaSet", namespace, name)
}

pub fn pod(name: &str, owner: &Value) -> Value {
    let env = json!([{"name": "PASSWORD", "value": CANARY}]);
    let container = json!({"name": "app", "image": objects::IMAGE, "env": env});
    let spec = json!({"nodeName": "node-1", "serviceAccountName": "autoscaler", "containers": [container]});
    let pod = object("v1", "Pod", owner.namespace(), name).with_owners([owner.reference()]);
    pod.with(json!({"spec": spec, "status": {"phase": "Running"}}))
}

pub fn replica_sets() -> Vec<Value> {
    vec![replica_set("shop", "web")]
}

/// The second has lost its owner.
pub fn pods() -> Vec<Value> {
    vec![
        pod("web-b7c9d", &replica_set("shop", "web")),
        pod("old-x2k4p", &replica_set("shop", "old")),
    ]
}

pub fn descheduler() -> Value {
    object("operator.openshift.io/v1", "KubeDescheduler", "shop", "cluster")
}

pub fn child(name: &str, owner: &Value, api_version: &str) -> Value {
    let reference = owner.reference().with(json!({"apiVersion": api_version}));
    object("v1", "ConfigMap", "shop", name).with_owners([reference])
}

/// One names its owner's group wrongly, and one has been held for hours.
pub fn config_maps() -> Vec<Value> {
    let deleted = json!({"metadata": {"deletionTimestamp": MORNING}, "data": {"key": CANARY}});
    let held = object("v1", "ConfigMap", "shop", "held").with_finalizer("example.com/backup");
    vec![child("policy", &descheduler(), "v1"), held.with(deleted)]
}

pub fn secret() -> Value {
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": CANARY});
    let content = json!({"metadata": {"annotations": annotations}, "stringData": {"key": CANARY}});
    object("v1", "Secret", "shop", "login").with(content)
}

pub fn cluster() -> Vec<Value> {
    [vec![node("v1.24.3"), descheduler(), secret()], config_maps(), replica_sets(), pods()].concat()
}

/// As `kubectl get` writes it.
pub fn list(items: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

/// As the server writes it: the items name no kind.
pub fn typed_list(api_version: &str, kind: &str, items: Vec<Value>) -> Value {
    let bare = |item: Value| item.with(json!({"apiVersion": null, "kind": null}));
    let items = (!items.is_empty()).then(|| Value::from_iter(items.into_iter().map(bare)));
    json!({"apiVersion": api_version, "items": items, "kind": format!("{kind}List"), "metadata": {"resourceVersion": "9"}})
}

fn record(id: &str, verb: &str, target: Value) -> Value {
    json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Request", "auditID": id,
        "stage": "ResponseComplete", "verb": verb, "objectRef": target, "responseStatus": {"code": 200},
        "user": {"username": AUTOSCALER, "extra": {"authentication.kubernetes.io/pod-name": ["web-b7c9d"]}},
        "userAgent": "autoscaler/v1", "requestReceivedTimestamp": NOON, "stageTimestamp": NOON,
    })
}

pub fn force_delete() -> Value {
    let target =
        json!({"resource": "pods", "namespace": "shop", "name": "db-0", "apiVersion": "v1"});
    record("1", "delete", target).with(json!({"requestObject": {"gracePeriodSeconds": 0}}))
}

pub fn removed_api_call() -> Value {
    let target =
        json!({"resource": "poddisruptionbudgets", "apiGroup": "policy", "apiVersion": "v1beta1"});
    let annotations = json!({"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.25"});
    record("2", "watch", target).with(json!({"annotations": annotations}))
}

pub fn harmless_record() -> Value {
    let target = json!({"resource": "secrets", "namespace": "shop", "apiVersion": "v1"});
    record("3", "create", target).with(json!({"requestObject": secret()}))
}

/// It shows [`FORCED`] and [`REMOVED`].
pub fn audit_log() -> String {
    lines(&[harmless_record(), force_delete(), removed_api_call()])
}

pub fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}
