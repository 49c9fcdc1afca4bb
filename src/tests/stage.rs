//! What the cases of stuck objects share.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::finding::{Finding, Role};
use crate::tests::objects::*;
use crate::tests::world::World;

pub const FOREGROUND: &[&str] = &["foregroundDeletion"];
pub const CLEANUP: &[&str] = &["example.com/cleanup"];
/// When the cases' deletions were asked for, in seconds from the start.
pub const DELETED: i64 = -700;

/// One that also serves the types that things wait for.
pub fn world(config: &str) -> World {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let mut world = World::with_config(config);
    world.catalog.server = None;
    world.serving(&[
        ("", "PersistentVolume", false),
        ("storage.k8s.io", "StorageClass", false),
        ("storage.k8s.io", "VolumeAttachment", false),
        ("snapshot.storage.k8s.io", "VolumeSnapshot", true),
        ("snapshot.storage.k8s.io", "VolumeSnapshotContent", false),
        ("batch", "CronJob", true),
        ("coordination.k8s.io", "Lease", true),
        ("policy", "PodDisruptionBudget", true),
        (RBAC, "ClusterRoleBinding", false),
        ("example.com", "Gadget", true),
        ("example.com", "Backup", true),
    ])
}

/// The timestamp that many seconds after the deletion.
pub fn at(seconds: i64) -> String {
    let start: crate::model::time::Wall = "2026-01-01T14:30:00Z".parse().unwrap();
    crate::format::time(start + chrono::TimeDelta::seconds(DELETED + seconds))
}

pub fn deleted(object: &Obj, finalizers: &[&str]) -> Obj {
    object.terminating(&at(0), 0, finalizers)
}

pub fn namespace(name: &str) -> Obj {
    object("v1", "Namespace", name)
}

pub fn crd() -> Obj {
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com");
    deleted(&crd, &["customresourcecleanup.apiextensions.k8s.io"])
}

pub fn condition(kind: &str, status: &str, reason: &str, message: &str, seconds: i64) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(seconds)})
}

pub fn with_conditions(object: &Obj, conditions: &[Value]) -> Obj {
    object.with("/status/conditions", conditions.to_vec())
}

/// The managedFields entry of whoever added a finalizer, long before the deletion.
pub fn added(manager: &str, finalizer: &str) -> Value {
    let fields = json!({"f:metadata": {"f:finalizers": {format!("v:\"{finalizer}\""): {}}}});
    json!({"manager": manager, "time": at(-5000), "fieldsV1": fields})
}

pub fn status_write(manager: &str, seconds: i64) -> Value {
    json!({"manager": manager, "subresource": "status", "time": at(seconds), "fieldsV1": {"f:status": {}}})
}

pub fn written(object: &Obj, entries: &[Value]) -> Obj {
    object.with("/metadata/managedFields", entries.to_vec())
}

/// A Widget behind the finalizer that `widget-operator` added.
pub fn held(address: &str) -> Obj {
    written(&deleted(&widget(address), CLEANUP), &[added("widget-operator", CLEANUP[0])])
}

pub fn warning(about: &Obj, reason: &str, source: &str, message: &str, seconds: i64) -> Obj {
    event(&format!("{}.{reason}", about.name()), about, reason, 1)
        .with("/source/component", source)
        .with("/message", message)
        .with("/lastTimestamp", at(seconds))
}

/// The first of the findings, which must be those of `brief`.
#[track_caller]
pub fn found_in(mut world: World, objects: &[&Obj], brief: &[&str]) -> Arc<Finding> {
    for object in objects {
        world.store(object);
    }
    world.restart();
    world.wait(6.0);
    for finding in world.snapshot().findings {
        assert!(!finding.evidence.is_empty(), "{finding:#?}");
    }
    world.expect(brief)
}

#[track_caller]
pub fn found(objects: &[&Obj], brief: &[&str]) -> Arc<Finding> {
    found_in(world(""), objects, brief)
}

pub fn links(finding: &Finding, role: Role) -> Vec<&str> {
    let related = finding.related.iter().filter(|related| related.role == role);
    related.map(|related| related.object.name.as_str()).collect()
}

/// Each link as `Kind name`.
pub fn chain(finding: &Finding) -> Vec<String> {
    finding.chain.iter().map(|link| format!("{} {}", link.object.kind, link.object.name)).collect()
}

/// A pod whose container waits for that reason.
pub fn waiting(address: &str, reason: &str) -> Obj {
    let phase = if reason == "CrashLoopBackOff" { "Running" } else { "Pending" };
    let containers = json!([{"name": "app", "state": {"waiting": {"reason": reason}}}]);
    pod(address).with("/status", json!({"phase": phase, "containerStatuses": containers}))
}

/// Of a pod, which its holder renews for as long as a test lasts.
pub fn lease(address: &str, holder: &str) -> Obj {
    let spec = json!({"holderIdentity": format!("{holder}_1f"), "leaseDurationSeconds": 100_000,
        "renewTime": at(0)});
    object("coordination.k8s.io/v1", "Lease", address).with("/spec", spec)
}

pub fn command(finding: &Finding) -> &str {
    finding.fix.command.as_deref().unwrap_or_default()
}

pub fn evidence(finding: &Finding) -> String {
    finding.evidence.iter().map(|evidence| format!("{}\n", evidence.text)).collect()
}

#[track_caller]
pub fn only_looks(finding: &Finding) {
    let acts = [" patch ", " delete "].iter().any(|verb| command(finding).contains(verb));
    assert!(!finding.fix.destructive && !acts, "{finding:#?}");
}
