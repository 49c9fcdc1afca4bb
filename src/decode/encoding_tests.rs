//! A real API server's protobuf must decode to exactly what its JSON does.

use plumbline_lab::objects::{self, Object as _};
use plumbline_lab::{Lab, Locate, User, Value, http_agent, json};

use super::{Arrival, Decoder, KeptLabels, protobuf};
use crate::decode::api::status::Status;
use crate::model::catalog::ApiType;
use crate::model::object::{Detail, Node, Object};
use crate::model::observation::Item;
use crate::model::pod::{Disruption, Readiness};

const METADATA: &str = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// As JSON and as protobuf.
fn fetch(lab: &Lab, path: &str, form: &str) -> [Vec<u8>; 2] {
    ["application/json", "application/vnd.kubernetes.protobuf"].map(|media_type| {
        let request = http_agent(Some(lab.authority().pem()))
            .get(lab.url() + path)
            .header("Authorization", format!("Bearer {}", lab.token(&User::person("admin"))))
            .header("Accept", format!("{media_type}{form}"));
        request.call().unwrap().body_mut().read_to_vec().unwrap()
    })
}

#[track_caller]
fn item_alike(lab: &Lab, api: &ApiType, object: &Value, form: &str) -> Item {
    let decoder = Decoder { labels: KeptLabels::All };
    let [json, document] = fetch(lab, &object.path(), form);
    let from_json = decoder.decode(api, Arrival::Listed, &json).unwrap();
    let message = protobuf::content(&document).unwrap();
    let decoded = decoder.decode_protobuf(api, Arrival::Listed, message).unwrap();
    let write = |item| match item {
        Item::Object(_, authorship) => Some(authorship.unwrap().write),
        Item::Event(_) => None,
    };
    assert_eq!(
        write(decoder.decode_protobuf(api, Arrival::Watched, message).unwrap().item),
        write(decoder.decode(api, Arrival::Watched, &json).unwrap().item),
    );
    assert_eq!(format!("{decoded:#?}"), format!("{from_json:#?}"));
    decoded.item
}

#[track_caller]
fn read_alike(lab: &Lab, api: &ApiType, object: &Value, form: &str) -> Object {
    let Item::Object(object, _) = item_alike(lab, api, object, form) else { panic!("no object") };
    object
}

#[test]
#[ignore = "needs etcd and kube-apiserver; scripts/test runs it"]
fn objects_and_refusals_read_the_same_in_both_encodings() {
    let lab = Lab::builder().without_controller_manager().without_kubelet().start();
    let (admin, controllers) = (lab.admin(), lab.admin().with_agent("kube-controller-manager"));
    let pods = ApiType::new("", "v1", "Pod", "pods", true);

    let replica_set = controllers
        .create(objects::replica_set("default", "web-7d", 1).with(json!({
        "metadata": {
            "labels": {"pod-template-hash": "7d"},
            "annotations": {"deployment.kubernetes.io/revision": "4", "plumbline/ignore": "all"},
        },
    })));
    let api = ApiType::new("apps", "v1", "ReplicaSet", "replicasets", true);
    let read = read_alike(&lab, &api, &replica_set, METADATA);
    assert!(read.meta.extras().former_controller.is_some() && read.meta.extras().ignore.is_some());

    let config =
        admin.create(objects::config_map("default", "web").with(json!({"data": {"a": "b"}})));
    let api = ApiType::new("", "v1", "ConfigMap", "configmaps", true);
    let read = read_alike(&lab, &api, &config, METADATA);
    assert!(matches!(read.detail, Detail::Config(write) if write.at.wall().is_some()));

    let released =
        json!({"metadata": {"generateName": "web-7d-", "labels": {"pod-template-hash": "7d"}}});
    let released = controllers.create(objects::pod("default", "web-7d-a").with(released));
    assert!(read_alike(&lab, &pods, &released, "").meta.extras().former_controller.is_some());

    let pod = objects::pod("default", "everything")
        .with(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}))
        .with_owners([replica_set.reference()])
        .with_finalizer("example.com/hold")
        .with_pod_spec(json!({
            "nodeName": "node-1", "serviceAccountName": "web", "terminationGracePeriodSeconds": 0,
            "initContainers": [{"name": "first", "image": objects::IMAGE}],
            "volumes": [
                {"name": "scratch", "emptyDir": {}},
                {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            ],
        }));
    let pod = admin.create(pod);
    let waiting = |name, reason| json!([{"name": name, "state": {"waiting": {"reason": reason}}}]);
    admin.patch_status(
        &pod,
        json!({
            "phase": "Running", "startTime": "2026-01-01T12:00:00Z",
            "containerStatuses": waiting("app", "CrashLoopBackOff"),
            "conditions": [
                {"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-01T13:00:00Z"},
                {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"},
            ],
        }),
    );
    let read = read_alike(&lab, &pods, &pod, "");
    let kept = read.pod().unwrap();
    assert_eq!((kept.readiness, kept.disruption), (Readiness::NoLongerReady, Disruption::Eviction));
    assert!(kept.common.mirror && kept.common.zero_grace && kept.common.uses_empty_dir);
    assert_eq!(
        (kept.common.waiting.as_deref(), kept.common.claims.len()),
        (Some("CrashLoopBackOff"), 1)
    );

    admin.patch_status(&pod, json!({"initContainerStatuses": waiting("first", "ErrImagePull")}));
    admin.delete(&pod);
    let read = read_alike(&lab, &pods, &pod, "");
    assert_eq!(read.pod().unwrap().common.waiting.as_deref(), Some("ErrImagePull"));
    assert_eq!(read.grace_seconds(), Some(0));
    assert!(read.deletion.unwrap().manager_of("example.com/hold").is_some());

    let ended = json!([{"name": "app", "state": {"terminated": {"exitCode": 0}}}]);
    admin.patch_status(&released, json!({"containerStatuses": ended}));
    assert!(read_alike(&lab, &pods, &released, "").pod().unwrap().containers_ended);

    let node = admin.create(objects::object("v1", "Node", "", "lost").with(json!({
        "spec": {"unschedulable": true, "taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": "v1.30.1"},
        },
    })));
    let read = read_alike(&lab, &ApiType::new("", "v1", "Node", "nodes", false), &node, "");
    let everything = Node {
        ready: true,
        out_of_service: true,
        ends_phase_first: true,
        is_virtual: false,
        cordoned: true,
        has_drain_taint: false,
    };
    assert_eq!(read.detail, Detail::Node(everything));

    let claim = admin.create(
        objects::object("v1", "PersistentVolumeClaim", "default", "data").with(json!({
            "metadata": {"annotations": {"volume.kubernetes.io/selected-node": "lost"}},
            "spec": {
                "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
                "storageClassName": "fast", "volumeName": "disk",
                "dataSourceRef": {"kind": "PersistentVolumeClaim", "name": "original"},
            },
        })),
    );
    let claims = ApiType::new("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
    let read = read_alike(&lab, &claims, &claim, "");
    let pending = read.pending_pvc().unwrap();
    assert_eq!(pending.class.as_deref(), Some("fast"));
    assert!(pending.names_volume && pending.has_node && pending.has_data_source);

    let service = json!({"namespace": "default", "name": "converter", "port": 8443});
    let client_config = json!({"service": service, "caBundle": lab.authority().base64()});
    let webhook = json!({"clientConfig": client_config, "conversionReviewVersions": ["v1"]});
    let crd = objects::crd("example.com", "Widget", &["v1", "v2"])
        .with(json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}));
    let plural = "customresourcedefinitions";
    let crds =
        ApiType::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", plural, false);
    let read = read_alike(&lab, &crds, &lab.install_crd(crd), "");
    let Detail::Webhooks(kept) = read.detail else { panic!("no webhook") };
    assert!(kept[0].ca_expires.is_some() && kept[0].service.as_ref().unwrap().port == 8443);

    let events = ApiType::new("", "v1", "Event", "events", true);
    let counted = objects::event(&pod, "counted", "FailedCreate", "old").with(json!({
        "count": 7, "firstTimestamp": "2026-01-01T12:00:00Z", "lastTimestamp": "2026-01-01T13:00:00Z",
    }));
    let series = objects::event(&pod, "series", "Unhealthy", "").with(json!({
        "count": null, "firstTimestamp": null, "lastTimestamp": null, "action": "Probe",
        "reportingComponent": "new", "reportingInstance": "1", "message": "Readiness probe failed",
        "eventTime": "2026-01-01T12:00:00.250000Z",
        "series": {"count": 7, "lastObservedTime": "2026-01-01T13:00:00.250000Z"},
    }));
    for (event, source) in [(counted, "old"), (series, "new")] {
        let Item::Event(read) = item_alike(&lab, &events, &admin.create(event), "") else {
            panic!("no event")
        };
        assert_eq!((read.count, read.source.as_str(), read.warning), (7, source, true));
        assert_eq!((read.last.unwrap() - read.first.unwrap()).num_milliseconds(), 3_600_000);
        assert!(!read.message.is_empty() && read.regarding.uid.is_some());
        assert_eq!(read.is_readiness_probe, read.reason == "Unhealthy");
    }

    let future = "/api/v1/pods?resourceVersion=999999999&resourceVersionMatch=NotOlderThan";
    let [from_json, from_protobuf] = fetch(&lab, future, "").map(|it| Status::read(&it));
    assert_eq!(from_protobuf, from_json);
    assert_eq!((from_json.code, from_json.retry_after_seconds), (504, Some(1)));
}

#[test]
#[ignore = "needs etcd and kube-apiserver; scripts/test runs it"]
fn old_writes_and_deprecated_versions_are_the_same_in_both_encodings() {
    let lab = Lab::builder().without_controller_manager().without_kubelet().start();
    let mut crd = objects::crd("example.com", "Widget", &["v1", "v1beta1"]);
    crd["spec"]["versions"][1]["deprecated"] = true.into();
    let plural = "customresourcedefinitions";
    let crds =
        ApiType::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", plural, false);
    let read = read_alike(&lab, &crds, &lab.install_crd(crd), "");
    let flags =
        read.crd().unwrap().versions.iter().map(|version| (version.deprecated, version.is_stored));
    assert_eq!(flags.collect::<Vec<_>>(), [(false, true), (true, false)]);

    let widgets = ApiType {
        deprecated_versions: Some(vec!["v1beta1".into()]),
        has_custom_status: false,
        ..ApiType::new("example.com", "v1", "Widget", "widgets", true)
    };
    let widget = |version: &str, name| {
        objects::object(&format!("example.com/{version}"), "Widget", "default", name)
            .with(json!({"spec": {"size": 1}}))
    };
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": widget("v1beta1", "applied").to_string()});
    for (object, manager) in [
        (widget("v1beta1", "written"), Some("operator")),
        (widget("v1", "applied").with(json!({"metadata": {"annotations": applied}})), None),
    ] {
        let stored = lab.admin().with_agent("operator").create(object);
        let form = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let Item::Object(_, Some(authorship)) = item_alike(&lab, &widgets, &stored, form) else {
            panic!("no record")
        };
        let [write] = &authorship.old_writes[..] else { panic!("{authorship:?}") };
        assert_eq!(
            (write.manager.as_deref(), &*write.api_version),
            (manager, "example.com/v1beta1")
        );
    }
}
