mod advice;

use std::sync::Arc;

use serde_json::json;

use crate::finding::{Confidence, Role};
use crate::model::catalog::{ApiType, Catalog, Extent};
use crate::model::observation::{Observation, SourceRequest, WatchUpdate};
use crate::tests::objects::*;
use crate::tests::world::{World, says};

#[test]
fn an_orphan_is_confirmed_by_reading_its_owner_and_then_itself() {
    let mut world = World::new();
    for name in ["a/one", "a/two", "a/three"] {
        world.put(&config_map(name).owned_by(&widget("a/gone")));
    }
    world.wait(303.0);
    world.expect(&["warning owner-gone one ×3"]);
    let read = |request: &SourceRequest| {
        if let SourceRequest::Query(query) = request
            && query.is_for_record()
        {
            query.selector.name().to_owned()
        } else {
            format!("{request:?}")
        }
    };
    assert_eq!(world.requests.iter().map(read).collect::<Vec<_>>(), ["gone", "one"]);
}

#[test]
fn a_watch_that_missed_the_owner_or_an_adoption_accuses_nobody() {
    let mut world = World::new();
    let missed = world.store(&widget("a/missed"));
    world.put(&config_map("a/child").owned_by(&missed));
    let adopted = world.put(&pod("a/adopted").owned_by(&widget("a/gone")));
    world.store(&adopted.released().owned_by(&missed));
    world.stays_quiet();
    assert!(world.requests.contains(&SourceRequest::Relist("widgets.example.com".into())));
    assert_eq!(world.snapshot().pending, 0);
}

#[test]
fn a_stalled_collector_is_one_finding_that_a_delete_by_hand_does_not_split() {
    let mut world = World::new();
    let children: Vec<Obj> = (0..8)
        .map(|n| {
            world
                .put(&config_map(&format!("ns{n}/child")).owned_by(&widget(&format!("ns{n}/gone"))))
        })
        .collect();
    world.wait(303.0);
    says(
        &world.expect(&["critical collector-stalled child ×8"]).summary,
        &["8 deleted owners", "8 namespaces"],
    );
    world.pin_text("collector-stalled");
    world.delete(&children[0]);
    world.wait(600.0);
    world.expect(&["critical collector-stalled child ×7"]);
    children[1..].iter().for_each(|child| world.delete(child));
    world.wait(2.0);
    world.expect(&[]);
    assert_eq!(world.started.len(), 1);
}

#[test]
fn a_working_collector_is_not_blamed_for_children_it_may_not_delete() {
    let mut world = World::new();
    for n in 0..3 {
        world.put(&config_map(&format!("ns{n}/refused")).owned_by(&widget(&format!("ns{n}/gone"))));
    }
    world.wait(10.0);
    let ordinary = world.put(&config_map("x/ordinary").owned_by(&widget("x/gone")));
    world.delete(&ordinary);
    world.wait(295.0);
    world.expect(&["warning owner-gone refused ×1"; 3]);
}

#[test]
fn a_cascade_that_outlasts_the_settle_time_is_no_fault() {
    let mut world = World::new();
    let children: Vec<Obj> = (0..120)
        .map(|n| {
            world.put(
                &config_map(&format!("ns{}/c{n}", n / 30))
                    .owned_by(&widget(&format!("ns{}/gone", n / 30))),
            )
        })
        .collect();
    for child in &children {
        world.wait(5.0);
        world.delete(child);
    }
    world.stays_quiet();
}

fn made_by_controller(pod: Obj, stem: &str) -> Obj {
    pod.with("/metadata/generateName", format!("{stem}-"))
        .managed_by("kube-controller-manager", json!({"f:metadata": {"f:generateName": {}}}))
}

#[test]
fn released_pods_are_seen_and_are_found_again_after_a_restart() {
    let mut world = World::new();
    let set = world.put(&object("apps/v1", "ReplicaSet", "a/web"));
    for name in ["a/web-1", "a/web-2"] {
        let pod = world.put(&made_by_controller(pod(name), "web").owned_by(&set));
        world.put(&pod.released());
    }
    world.delete(&set);
    world.wait(303.0);
    let seen = world.expect(&["warning released web-1 ×2"]);
    world.pin_text("released");
    assert_eq!(
        (seen.confidence, seen.related[0].role, &*seen.related[0].object.kind),
        (Confidence::Observed, Role::Owner, "ReplicaSet")
    );
    world.restart();
    world.wait(303.0);
    let inferred = world.expect(&["warning released web-1 ×2"]);
    assert_eq!((inferred.confidence, &inferred.id), (Confidence::Inferred, &seen.id));
}

#[test]
fn each_kind_of_controller_is_known_by_its_marks() {
    let labelled = |label: &str| {
        made_by_controller(pod("a/db-0"), "db").with("/metadata/labels", json!({label: "db"}))
    };
    let annotated = |child: Obj, key: &str| child.with("/metadata/annotations", json!({key: "1"}));
    let set = object("apps/v1", "ReplicaSet", "a/db-5d8")
        .with("/metadata/labels/pod-template-hash", "5d8");
    for (child, former) in [
        (labelled("statefulset.kubernetes.io/pod-name"), "StatefulSet a/db"),
        (labelled("pod-template-generation"), "DaemonSet a/db"),
        (labelled("job-name"), "Job a/db"),
        (
            labelled("pod-template-hash").with("/metadata/managedFields", json!(null)),
            "ReplicaSet a/db",
        ),
        (labelled("app"), "the ReplicaSet or ReplicationController a/db"),
        (annotated(set, "deployment.kubernetes.io/revision"), "Deployment a/db"),
        (
            annotated(
                object("batch/v1", "Job", "a/db-2900"),
                "batch.kubernetes.io/cronjob-scheduled-timestamp",
            ),
            "CronJob a/db",
        ),
    ] {
        let mut world = World::new();
        world.put(&child);
        world.wait(303.0);
        says(&world.expect(&[&format!("warning released {} ×1", child.name())]).summary, &[former]);
    }
}

#[test]
fn what_is_adopted_again_or_never_had_a_controller_is_not_released() {
    let mut world = World::new();
    let set = world.put(&object("apps/v1", "ReplicaSet", "a/web"));
    let adopted = world.put(&made_by_controller(pod("a/web-1"), "web").owned_by(&set));
    world.put(&adopted.released());
    world.wait(5.0);
    world.put(&adopted);
    let copy = pod("a/copy")
        .with("/metadata/generateName", "web-")
        .with("/metadata/labels/pod-template-hash", "5d8");
    world.put(&copy.managed_by("kubectl-create", json!({"f:metadata": {"f:generateName": {}}})));
    let claim = world.put(&object("v1", "PersistentVolumeClaim", "a/retained").owned_by(&set));
    world.put(&claim.released());
    world.stays_quiet();
}

#[test]
fn a_custom_controllers_pod_that_is_let_go_names_its_living_owner() {
    let mut world = World::new();
    let owner = world.put(&widget("a/owner"));
    let child = world.put(&pod("a/child").owned_by(&owner));
    world.put(&child.released());
    world.wait(303.0);
    says(&world.expect(&["warning released child ×1"]).cause, &["controller exists"]);
}

#[test]
fn an_orphan_settles_while_crds_keep_arriving_but_not_before_the_earlier_ones_are_listed() {
    let add_crd = |world: &mut World, number: u32| {
        let (kind, plural) = (format!("Part{number}"), format!("part{number}s"));
        let api = Arc::new(ApiType::new("example.com", "v1", &kind, &plural, true));
        let types = world.catalog.types().iter().cloned().chain([api.clone()]).collect();
        world.catalog = Catalog::new(types, Extent::Everything);
        world.send(&api.resource, WatchUpdate::Expected);
        world.apply(Observation::Catalog(Arc::new(world.catalog.clone())));
        api.resource.clone()
    };
    let mut world = World::with_config("settle: 20s");
    world.put(&config_map("a/left").owned_by(&object("gone.example/v1", "Gone", "a/owner")));
    let slow = add_crd(&mut world, 0);
    let mut syncing = add_crd(&mut world, 1);
    for number in 2..12 {
        world.wait(7.0);
        assert_eq!(world.started.len(), usize::from(number > 7), "with {number} CRDs");
        let next = add_crd(&mut world, number);
        world.relist(&std::mem::replace(&mut syncing, next));
        if number == 7 {
            world.relist(&slow);
        }
    }
    assert!(!world.expect(&["warning owner-gone left ×1"]).stale);
}

#[test]
fn an_orphaning_delete_releases_children_of_any_kind_whichever_watch_is_first() {
    for is_owner_first in [true, false] {
        let mut world = World::new();
        let owner = world.put(&widget("a/owner"));
        let children = [config_map("a/settings"), object("v1", "Service", "a/web")];
        let children = children.map(|child| world.put(&child.owned_by(&owner)));
        let orphaning = owner.terminating(&world.stamp(0), 0, &["orphan"]);
        is_owner_first.then(|| world.put(&orphaning));
        children.iter().for_each(|child| _ = world.put(&child.released()));
        world.wait(1.0);
        world.put(&orphaning);
        world.delete(&owner);
        world.wait(310.0);
        let findings = world.snapshot().findings;
        assert_eq!(
            Vec::from_iter(findings.iter().map(|it| (it.reason, it.count))),
            [("released", 2)]
        );
    }
}

#[test]
fn a_controller_that_is_still_being_deleted_has_not_merely_let_go() {
    let mut world = World::new();
    let set = world.put(&object("apps/v1", "ReplicaSet", "a/web"));
    let child = world.put(&made_by_controller(pod("a/web-1"), "web").owned_by(&set));
    world.put(&set.terminating(&world.stamp(0), 0, &["orphan"]));
    world.put(&child.released());
    world.wait(303.0);
    says(&world.expect(&["warning released web-1 ×1"]).fix.text, &["create the controller again"]);
}
