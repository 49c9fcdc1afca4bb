//! Who is behind a loop, by the clues that the API has, and by an audit log.

use serde_json::json;

use super::recreated::{Fleet, generation};
use super::slow::{world, write};
use super::{Managed, only, request};
use crate::finding::{Certainty, Finding};
use crate::model::request::{WriteRequest, WriteVerb};
use crate::tests::objects::{config_map, event, object, pod, widget, workload};
use crate::tests::world::{World, account, both_ways, says};

/// One actor is that program: certainly with an audit log, and probably without.
#[track_caller]
fn names(world: &World, finding: &Finding, program: &str) {
    let mut named = finding.actors.iter().filter(|actor| {
        actor.manager.as_deref() == Some(program) || actor.user == Some(account(program))
    });
    let certainty = (!world.is_audited).then_some(Certainty::Probable);
    assert_eq!(named.next().map(|actor| actor.certainty), Some(certainty), "{finding:#?}");
    assert_eq!(named.next(), None);
    assert!(!finding.cause.contains("audit log"), "{}", finding.cause);
}

/// kubernetes/autoscaler 2633.
#[test]
fn an_evictor_is_named_by_its_events() {
    for mut world in both_ways(world) {
        let mut fleet = Fleet::new(&mut world, "Deployment", 2);
        for round in 0..21 {
            let told = event(&format!("e{round}"), &fleet.pods[0], "EvictedByVPA", 1)
                .with("/type", "Normal");
            let name = fleet.remove(&mut world, true);
            world.put(
                &told
                    .with("/source/component", "vpa-updater")
                    .with("/lastTimestamp", world.stamp(0)),
            );
            world.log_write("vpa-updater", request(WriteVerb::Create, "pods/eviction", &name, 201));
            fleet.add(&mut world);
            world.wait(60.0);
        }
        names(&world, &only(&world, "warning pod-churn web"), "vpa-updater");
    }
}

/// paperclipinc/openclaw-operator 28.
#[test]
fn a_blind_put_is_laid_to_the_owners_controller() {
    const REVISION: &str = "/metadata/annotations/deployment.kubernetes.io~1revision";
    for mut world in both_ways(world) {
        let owner = world.put(&widget("shop/instance").with("/metadata/uid", "instance"));
        let reference = format!("/metadata/ownerReferences/k:{}", json!({"uid": owner.uid()}));
        let mut web = Managed::new(&mut world, workload("Deployment", "shop/web").owned_by(&owner));
        web.own(&world, "operator", &reference);
        for _ in 0..30 {
            write(&mut world, &mut web, "kube-controller-manager", REVISION, "1".into());
            world.wait(5.0);
            web.remove(&mut world, REVISION);
            world.log("operator", WriteVerb::Update, &web.object);
            world.wait(0.1);
        }
        world.wait(10.0);
        let finding = only(&world, "warning fight web");
        names(&world, &finding, "operator");
        assert!(!finding.cause.contains("itself"), "{}", finding.cause);
    }
}

#[test]
fn a_pruner_is_named_by_its_label() {
    for mut world in both_ways(world) {
        let labelled = config_map("shop/settings")
            .managed_by("operator", json!({}))
            .with("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", "apps");
        for round in 0..13 {
            let version = generation(&labelled, round)
                .with("/metadata/resourceVersion", world.versions.next_version());
            let made = world.put(&version);
            world.log("operator", WriteVerb::Create, &made);
            world.wait(60.0);
            world.delete(&made);
            world.log("kustomize-controller", WriteVerb::Delete, &made);
        }
        names(&world, &only(&world, "warning recreate-loop settings"), "kustomize-controller");
    }
}

/// jenkinsci/kubernetes-operator 361.
#[test]
fn a_pod_that_its_operator_replaces_leads_to_the_webhook_and_not_to_the_kubelet() {
    for mut world in both_ways(world) {
        let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
        let webhook = json!([{"name": "inject.example.com", "rules": rules, "clientConfig": {"url": "https://example.com"}}]);
        world.put(
            &object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "injector")
                .with("/webhooks", webhook),
        );
        let owner = world.put(&widget("shop/jenkins"));
        let wrote = json!({"f:metadata": {"f:ownerReferences": {format!("k:{}", json!({"uid": owner.uid()})): {}}}});
        let master = pod("shop/master").owned_by(&owner).managed_by("operator", wrote);
        for round in 0..12 {
            let made = world.put(&generation(&master, round));
            let mutated_by = Some("inject.example.com".into());
            world.log_write(
                "operator",
                WriteRequest { mutated_by, ..world.write_to(WriteVerb::Create, &made) },
            );
            world.wait(2.0);
            let made = world.put(&made.terminating(&world.stamp(30), 30, &[]));
            world.log("operator", WriteVerb::Delete, &made);
            world.wait(8.0);
            world.put(&made.with("/status/phase", "Failed"));
            world.delete(&made);
            world.log("kubelet", WriteVerb::Delete, &made);
        }
        world.wait(5.0);
        let finding = only(&world, "warning recreate-loop master");
        says(&finding.cause, &["operator", "Webhook inject.example.com"]);
        let actors = Vec::from_iter(finding.actors.iter().map(|actor| actor.manager.as_deref()));
        assert_eq!(actors, [Some("operator"), Some("inject.example.com")], "{finding:#?}");
    }
}

/// zalando/postgres-operator 1341.
#[test]
fn pods_that_an_operator_deletes_at_each_sync_are_churn_and_a_persons_deletes_are_not() {
    for strategy in ["OnDelete", "RollingUpdate"] {
        for mut world in both_ways(world) {
            let mut fleet = Fleet::new(&mut world, "StatefulSet", 2);
            let set = fleet.workload.with("/spec/updateStrategy/type", strategy);
            world.put(&set.managed_by("operator", json!({"f:spec": {}})));
            for _ in 0..24 {
                world.wait(900.0);
                let name = fleet.remove(&mut world, false);
                world.log("operator", WriteVerb::Delete, &pod(&format!("shop/{name}")));
                fleet.add(&mut world);
            }
            world.wait(5.0);
            match strategy {
                "OnDelete" => says(&only(&world, "warning pod-churn web").cause, &["operator"]),
                _ => world.stays_quiet(),
            }
        }
    }
}
