//! PVCs, PersistentVolumes, attachments and snapshots.

use serde_json::json;

use crate::finding::Role;
use crate::tests::objects::*;
use crate::tests::stage::*;
use crate::tests::world::says;

const ATTACHER: &str = "external-attacher/disk-example-com";
const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

fn pvc(address: &str) -> Obj {
    deleted(&object("v1", "PersistentVolumeClaim", address), &["kubernetes.io/pvc-protection"])
}

fn user(address: &str, phase: &str) -> Obj {
    pod(address)
        .with("/spec/volumes", json!([{"persistentVolumeClaim": {"claimName": "data"}}]))
        .with("/status/phase", phase)
}

fn pv(phase: &str, finalizers: &[&str]) -> Obj {
    deleted(&object("v1", "PersistentVolume", "disk"), finalizers)
        .with("/spec/claimRef", json!({"namespace": "a", "name": "data"}))
        .with("/status/phase", phase)
}

fn attachment(volume: &str) -> Obj {
    object("storage.k8s.io/v1", "VolumeAttachment", "csi-1")
        .with("/spec", json!({"nodeName": "lost", "source": {"persistentVolumeName": volume}}))
        .with("/status/detachError", json!({"message": "rpc error: node not found", "time": at(5)}))
}

#[test]
fn finished_pods_are_all_named_and_only_they_are_ever_deleted() {
    let [one, two, three] = ["a/one", "a/two", "a/three"].map(|address| user(address, "Succeeded"));
    let brief = &["warning volume-in-use data ×1"];
    let finding = found(&[&pvc("a/data"), &one, &two, &three], brief);
    assert_eq!(links(&finding, Role::Blocker), ["one", "three", "two"]);
    says(&finding.cause, &["which have finished"]);
    assert!(finding.fix.destructive);
    assert_eq!(command(&finding).matches("delete pods/").count(), 3);

    only_looks(&found(&[&pvc("a/data"), &one, &user("a/two", "Running")], brief));
    only_looks(&found(&[&pvc("a/data"), &one.with("/metadata/finalizers", CLEANUP)], brief));
    let unscheduled = user("a/two", "Pending").with("/spec/nodeName", "");
    assert_eq!(links(&found(&[&pvc("a/data"), &one, &unscheduled], brief), Role::Blocker), ["one"]);
}

#[test]
fn an_ephemeral_volume_is_in_use_until_its_pod_has_shut_down() {
    let scratch = pvc("a/web-scratch").owned_by(&pod("a/web"));
    only_looks(&found(&[&scratch, &pod("a/web")], &["warning volume-in-use web-scratch ×1"]));
    found(
        &[&scratch, &deleted(&pod("a/web").with("/status/phase", "Failed"), CLEANUP)],
        &["warning finalizer web ×1", "warning finalizer web-scratch ×1"],
    );
}

#[test]
fn a_volume_its_pvc_and_a_terminating_pod_are_one_chain() {
    let volume = pv("Bound", &["kubernetes.io/pv-protection", ATTACHER, PROVISIONER]);
    let finding = found(
        &[&volume, &pvc("a/data"), &deleted(&user("a/db", "Failed"), CLEANUP)],
        &["warning finalizer disk ×3"],
    );
    assert_eq!(links(&finding, Role::WaitsFor), ["data", "db"]);

    let staying = object("v1", "PersistentVolumeClaim", "a/data");
    let finding =
        found(&[&volume, &staying, &attachment("disk")], &["warning volume-in-use disk ×1"]);
    assert_eq!(links(&finding, Role::Blocker), ["data"]);
    only_looks(&finding);
}

#[test]
fn an_attachment_is_named_with_its_node_and_its_error() {
    let volume = pv("Released", &[PROVISIONER, ATTACHER]);
    for (attachment, count) in
        [(attachment("disk"), 1), (deleted(&attachment("disk"), &[ATTACHER]), 2)]
    {
        let finding =
            found(&[&volume, &attachment], &[&format!("warning volume-attached disk ×{count}")]);
        says(
            &finding.cause,
            &[
                "VolumeAttachment csi-1",
                "node lost, which no longer exists",
                "rpc error: node not found",
            ],
        );
        only_looks(&finding);
    }
    only_looks(&found(
        &[&pv("Released", &[ATTACHER]), &attachment("other")],
        &["warning finalizer disk ×1"],
    ));
}

#[test]
fn a_disk_that_cannot_be_deleted_is_one_finding_in_the_provisioners_words() {
    let volume = pv("Released", &[ATTACHER, PROVISIONER]);
    let failure = warning(
        &volume,
        "VolumeFailedDelete",
        "disk.example.com_csi-0",
        "volume has snapshots",
        -20,
    );
    let finding = found(&[&volume, &failure], &["warning controller-waiting disk ×1"]);
    says(&finding.cause, &[PROVISIONER, "volume has snapshots"]);
    only_looks(&finding);
}

#[test]
fn a_snapshot_waits_for_its_content() {
    let of = |kind, address: &str, finalizer: &str| {
        deleted(
            &object("snapshot.storage.k8s.io/v1", kind, address),
            &[&format!("snapshot.storage.kubernetes.io/{finalizer}")],
        )
    };
    let snapshot = of("VolumeSnapshot", "a/nightly", "volumesnapshot-bound-protection")
        .with("/metadata/uid", "s1");
    let content =
        of("VolumeSnapshotContent", "snapcontent-s1", "volumesnapshotcontent-bound-protection");
    let failure =
        warning(&content, "SnapshotDeleteError", "csi-snapshotter", "it is in use by an image", 60);
    let finding =
        found(&[&snapshot, &content, &failure], &["warning controller-waiting nightly ×2"]);
    says(&finding.cause, &["it is in use by an image"]);
}

#[test]
fn only_an_unready_snapshot_of_the_pvc_holds_it() {
    let source = pvc("a/data").with(
        "/metadata/finalizers",
        json!(["snapshot.storage.kubernetes.io/pvc-as-source-protection"]),
    );
    let snapshot = |address, of: &str, status| {
        object("snapshot.storage.k8s.io/v1", "VolumeSnapshot", address)
            .with("/spec/source/persistentVolumeClaimName", of)
            .with("/status", status)
    };
    let ready = snapshot("a/ready", "data", json!({"readyToUse": true}));
    let of_other = snapshot("a/other", "logs", json!({"readyToUse": false}));
    let failed = snapshot("a/failed", "data", json!({"error": {"message": "no such class"}}));

    let finding = found(&[&source, &ready, &of_other, &failed], &["warning volume-in-use data ×1"]);
    assert_eq!(links(&finding, Role::Blocker), ["failed"]);
    says(&finding.cause, &["no such class"]);
    only_looks(&finding);
    only_looks(&found(&[&source, &ready, &of_other], &["warning finalizer data ×1"]));
}

#[test]
fn an_attachers_finalizer_on_a_volume_without_an_attachment_says_that_none_remains() {
    let finding = found(&[&pv("Released", &[ATTACHER])], &["warning finalizer disk ×1"]);
    says(&finding.cause, &["no VolumeAttachment for it remains"]);
    only_looks(&finding);
}
