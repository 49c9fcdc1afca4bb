//! Objects as JSON, in as few words as a test needs.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Obj(pub Value);

/// `address` is `namespace/name` or `name`. The uid follows from the kind and the address.
pub fn object(api_version: &str, kind: &str, address: &str) -> Obj {
    let (namespace, name) = address.split_once('/').unwrap_or(("", address));
    let metadata =
        json!({"name": name, "namespace": namespace, "uid": format!("{kind}-{address}")});
    Obj(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
}

pub fn config_map(address: &str) -> Obj {
    object("v1", "ConfigMap", address)
}

pub fn widget(address: &str) -> Obj {
    object("example.com/v1", "Widget", address)
}

pub fn node(name: &str, kubelet: &str) -> Obj {
    let status = json!({"nodeInfo": {"kubeletVersion": kubelet}, "conditions": [{"type": "Ready", "status": "True"}]});
    object("v1", "Node", name).with("/status", status)
}

/// Running and ready on `node-1`.
pub fn pod(address: &str) -> Obj {
    object("v1", "Pod", address)
        .with("/spec", json!({"nodeName": "node-1", "containers": [{"image": "app:1"}]}))
        .with(
            "/status",
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
        )
}

/// A finished rollout of three replicas.
pub fn workload(kind: &str, address: &str) -> Obj {
    let container = json!({"name": "app", "image": "app:1"});
    let status = json!({"observedGeneration": 1, "updatedReplicas": 3, "readyReplicas": 3,
        "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberReady": 3});
    object("apps/v1", kind, address)
        .with("/metadata/generation", 1)
        .with("/spec", json!({"replicas": 3, "template": {"spec": {"containers": [container]}}}))
        .with("/status", status)
}

pub fn event(name: &str, about: &Obj, reason: &str, count: u32) -> Obj {
    let namespace = about.text("/metadata/namespace");
    let regarding = json!({"apiVersion": about.text("/apiVersion"), "kind": about.text("/kind"),
        "namespace": namespace, "name": about.name(), "uid": about.uid()});
    object("v1", "Event", &format!("{namespace}/{name}"))
        .with("/involvedObject", regarding)
        .with("/reason", reason)
        .with("/type", "Warning")
        .with("/count", count)
        .with("/source/component", "widget-operator")
}

impl Obj {
    /// Sets the value at a JSON pointer, making the objects on the way.
    pub fn with(&self, pointer: &str, value: impl Into<Value>) -> Self {
        let mut copy = self.0.clone();
        let place =
            pointer.split('/').skip(1).fold(&mut copy, |place, step| match step.parse::<usize>() {
                Ok(index) => &mut place[index],
                Err(_) => &mut place[step.replace("~1", "/")],
            });
        *place = value.into();
        Self(copy)
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// Adds a sound, blocking controller reference; a second one is no controller.
    pub fn owned_by(&self, owner: &Obj) -> Self {
        let mut owners =
            self.0["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        owners.push(json!({"apiVersion": owner.text("/apiVersion"), "kind": owner.text("/kind"), "name": owner.name(),
            "uid": owner.uid(), "controller": owners.is_empty(), "blockOwnerDeletion": true}));
        self.with("/metadata/ownerReferences", owners)
    }

    pub fn released(&self) -> Self {
        self.with("/metadata/ownerReferences", Value::Null)
    }

    /// The same name with another uid.
    pub fn recreated(&self) -> Self {
        self.with("/metadata/uid", format!("{}-again", self.uid()))
            .with("/metadata/creationTimestamp", Value::Null)
    }

    pub fn terminating(&self, deadline: &str, grace: i64, finalizers: &[&str]) -> Self {
        self.with("/metadata/deletionTimestamp", deadline)
            .with("/metadata/deletionGracePeriodSeconds", grace)
            .with("/metadata/finalizers", finalizers)
    }

    pub fn managed_by(&self, manager: &str, fields: Value) -> Self {
        self.with("/metadata/managedFields", json!([{"manager": manager, "fieldsV1": fields}]))
    }
}
