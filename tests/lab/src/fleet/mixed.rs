//! What the mixed fleet has beyond Deployments: their old ReplicaSets, StatefulSets with PVCs, Jobs, and custom
//! resources with a finalizer and a status.

use super::etcd::{Etcd, Record};
use super::object_template::{Mark, ObjectTemplate, Place};
use super::originals::{
    self, APP, CONTROLLERS, NAMESPACE, NODE, Originals, POD_SUFFIX, TEMPLATE_HASH,
};
use super::{Fleet, each_replica};
use crate::objects::{self, Object};
use crate::{Client, Lab};
use serde_json::{Value, json};

const CRDS_PER_GROUP: usize = 10;
/// The app's name with an ordinal.
const MEMBER: &str = "service-qbqbq-7";
const OLD_HASH: &str = "qfqfqfqfqf";

/// Each list is copied once for an app, or once for each of its pods.
pub struct Mixed {
    old_replica_set: ObjectTemplate,
    stateful_set: [ObjectTemplate; 2],
    stateful_pod: [ObjectTemplate; 2],
    job: [ObjectTemplate; 2],
}

impl Mixed {
    pub fn create(lab: &Lab, etcd: &Etcd, originals: &Originals) -> Self {
        let [helm, controllers, kubelet] =
            ["helm", CONTROLLERS, "kubelet"].map(|it| lab.admin().with_agent(it));
        let old = old_replica_set(&controllers, &originals.deployment);
        let [set, revision, pvc, member] = stateful_set(&helm, &controllers);
        let [job, task] = job(&helm, &controllers);
        let [member, task] =
            [member, task].map(|pod| kubelet.patch_status(&pod, originals::running()));
        let mut marks = Mark::all_in(originals).to_vec();
        marks.extend([(Mark::Member, MEMBER), (Mark::OldHash, OLD_HASH)]);
        marks.extend(
            [&set, &revision]
                .iter()
                .zip(0..)
                .map(|(object, role)| (Mark::AppUid(role), object.uid())),
        );
        let of_pods = [&old, &pvc, &member, &job, &task];
        marks.extend(
            of_pods.iter().zip(0..).map(|(object, role)| (Mark::ReplicaUid(role), object.uid())),
        );
        let cut = |folder, object| ObjectTemplate::cut(etcd, folder, object, &marks);
        Self {
            old_replica_set: cut("replicasets", &old),
            stateful_set: [cut("statefulsets", &set), cut("controllerrevisions", &revision)],
            stateful_pod: [cut("persistentvolumeclaims", &pvc), cut("pods", &member)],
            job: [cut("jobs", &job), cut("pods", &task)],
        }
    }

    pub fn old_replica_sets(&self, fleet: &Fleet, app: usize) -> Vec<Record> {
        each_replica(fleet, app, std::slice::from_ref(&self.old_replica_set))
    }

    pub fn stateful_app(&self, fleet: &Fleet, app: usize) -> Vec<Record> {
        let singles = self.stateful_set.iter().map(|single| single.copy(fleet.place(app, 0)));
        singles.chain(each_replica(fleet, app, &self.stateful_pod)).collect()
    }

    pub fn jobs(&self, fleet: &Fleet, app: usize) -> Vec<Record> {
        each_replica(fleet, app, &self.job)
    }
}

fn old_replica_set(controllers: &Client, deployment: &Value) -> Value {
    let labels = json!({"app": APP, "pod-template-hash": OLD_HASH});
    let template = originals::template().with(json!({"metadata": {"labels": labels}}));
    let old = objects::object("apps/v1", "ReplicaSet", NAMESPACE, &format!("{APP}-{OLD_HASH}")).with(json!({
        "metadata": {"labels": labels, "annotations": {"deployment.kubernetes.io/revision": "1"}},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }));
    controllers.create(old.with_owners([deployment.reference()]))
}

fn scheduled_pod(name: &str, prefix: &str, owner: &Value) -> Value {
    objects::object("v1", "Pod", NAMESPACE, name)
        .with(originals::template())
        .with(
            json!({"metadata": {"generateName": format!("{prefix}-")}, "spec": {"nodeName": NODE}}),
        )
        .with_owners([owner.reference()])
}

/// With its revision, and one pod's PVC and the pod.
fn stateful_set(helm: &Client, controllers: &Client) -> [Value; 4] {
    let (replicas, revision) = (Fleet::PODS_PER_APP, format!("{APP}-{TEMPLATE_HASH}"));
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    let set = helm.create(objects::stateful_set(NAMESPACE, APP, replicas as u32).with(json!({"spec": {
        "template": originals::template(), "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": storage}],
    }})));
    let set = controllers.patch_status(&set, json!({
        "observedGeneration": 1, "replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
        "updatedReplicas": replicas, "currentRevision": revision, "updateRevision": revision,
    }));
    let revision = objects::object("apps/v1", "ControllerRevision", NAMESPACE, &revision)
        .with(json!({"revision": 1, "data": {"spec": {"template": originals::template()}}}));
    let pvc = objects::object("v1", "PersistentVolumeClaim", NAMESPACE, &format!("data-{MEMBER}"));
    let volumes = json!([
        {"name": "config", "configMap": {"name": APP}},
        {"name": "data", "persistentVolumeClaim": {"claimName": pvc.name()}},
    ]);
    let pod = scheduled_pod(MEMBER, APP, &set).with(json!({"spec": {"volumes": volumes}}));
    let [revision, pvc, pod] =
        [revision.with_owners([set.reference()]), pvc.with(json!({"spec": storage})), pod]
            .map(|object| controllers.create(object));
    [set, revision, pvc, pod]
}

/// With its pod.
fn job(helm: &Client, controllers: &Client) -> [Value; 2] {
    let once = json!({"restartPolicy": "Never"});
    let job =
        objects::job(NAMESPACE, MEMBER).with(json!({"spec": {"template": originals::template()}}));
    let job = helm.create(job.with_pod_spec(once.clone()));
    let pod = scheduled_pod(&format!("{MEMBER}-{POD_SUFFIX}"), MEMBER, &job).with(
        json!({"metadata": {"finalizers": ["batch.kubernetes.io/job-tracking"]}, "spec": once}),
    );
    [job, controllers.create(pod)]
}

/// Group, kind and plural.
fn custom_type(number: usize) -> [String; 3] {
    let group = format!("operator-{:02}.lab.example", number / CRDS_PER_GROUP);
    [group, format!("Kind{number}Widget"), format!("kind{number}widgets")]
}

pub fn crd(number: usize) -> Value {
    let [group, kind, _] = custom_type(number);
    objects::crd(&group, &kind, &["v1"])
}

/// That of a healthy resource, and the fields that its writer owns.
fn custom_status(namespace: &str, name: &str) -> [Value; 2] {
    let conditions = [
        ("Ready", "True", "MinimumReplicasAvailable", format!("All 3 members of {name} are ready")),
        (
            "Reconciled",
            "True",
            "ReconcileSucceeded",
            format!("Applied revision 1 of {namespace}/{name}"),
        ),
        ("Degraded", "False", "AsExpected", "Every member passed its last health check".into()),
    ];
    let conditions = conditions.map(|(kind, status, reason, message)| {
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": 1, "lastTransitionTime": originals::STARTED,
        })
    });
    let status = json!({
        "observedGeneration": 1, "phase": "Running", "conditions": conditions, "replicas": 3, "readyReplicas": 3,
        "version": "2.14.1", "endpoint": format!("{name}.{namespace}.svc:8443"), "lastReconcileTime": originals::STARTED,
    });
    let mut owned = json!({".": {}});
    for field in status.as_object().into_iter().flat_map(|fields| fields.keys()) {
        owned[format!("f:{field}")] = json!({});
    }
    [status, json!({"f:status": owned})]
}

/// The API server stores a custom resource as its JSON.
pub fn custom_resource(number: usize, apps: usize) -> Record {
    let [group, kind, plural] = custom_type(number % Fleet::CRDS);
    // A prime spreads each kind over the namespaces.
    let place = Place { app: number * 7 % apps, ..Place::default() };
    let (namespace, name) =
        (Mark::Namespace.text(place), format!("{}-{number:05}", Mark::App.text(place)));
    let (api_version, finalizer) = (format!("{group}/v1"), format!("{group}/{plural}"));
    let owned = json!({"f:metadata": {"f:finalizers": {".": {}, format!("v:\"{finalizer}\""): {}}}, "f:spec": {}});
    let [status, owned_status] = custom_status(&namespace, &name);
    let entry = |fields: Value| {
        json!({"manager": "operator", "operation": "Update", "apiVersion": api_version,
            "time": originals::STARTED, "fieldsType": "FieldsV1", "fieldsV1": fields})
    };
    let managed = [entry(owned), entry(owned_status).with(json!({"subresource": "status"}))];
    let object = objects::object(&api_version, &kind, &namespace, &name).with(json!({
        "metadata": {
            "uid": Mark::CustomUid.uid(number), "generation": 1, "creationTimestamp": originals::STARTED,
            "finalizers": [finalizer], "managedFields": managed,
        },
        "spec": {"size": "small", "region": "zone-a"},
        "status": status,
    }));
    Record {
        key: format!("/registry/{group}/{plural}/{namespace}/{name}").into(),
        value: object.to_string().into(),
    }
}
