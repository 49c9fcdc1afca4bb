mod leaks;

use serde_json::json;

use super::RunawayGrowth;
use crate::activity::{Change, EventType, Input};
use crate::checks::{Check, Wake};
use crate::context::Mode;
use crate::decode::Arrival;
use crate::finding::{Confidence, Role, Severity};
use crate::model::observation::Item;
use crate::model::request::{Action, Caller, WriteVerb};
use crate::tests::objects::*;
use crate::tests::world::{World, both_ways, says};

const LIMIT: usize = 40;

fn world() -> World {
    World::with_config(&format!("thresholds: {{growth: {{objects: {LIMIT}}}}}"))
}

fn made_by(object: &Obj, manager: &str) -> Obj {
    let references = object.0["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let keys = references.map(|owner| (format!("k:{}", json!({"uid": owner["uid"]})), json!({})));
    let references = serde_json::Map::from_iter(keys);
    object.managed_by(manager, json!({"f:metadata": {"f:ownerReferences": references}}))
}

fn make(world: &mut World, number: usize, seconds_apart: f64, object: impl Fn(usize) -> Obj) {
    for serial in 0..number {
        world.put(&object(serial));
        world.wait(seconds_apart);
    }
}

fn request(owner: &Obj, serial: usize) -> Obj {
    made_by(&config_map(&format!("a/{}-{serial}", owner.name())).owned_by(owner), "issuer")
}

fn audit_create(world: &mut World, user: &str, namespace: &str, name: &str) {
    let write = world.write_to(WriteVerb::Create, &config_map(&format!("{namespace}/{name}")));
    world.audit(Caller { user: user.into(), ..Caller::default() }, Action::Write(write));
}

#[test]
fn two_owners_piles_are_one_finding_live_after_a_restart_and_in_a_dump() {
    let mut world = world();
    let owners = ["a/one", "a/two"].map(|address| world.put(&widget(address)));
    make(&mut world, 2 * LIMIT, 3.0, |serial| request(&owners[serial % 2], serial));
    world.expect(&[]);
    world.wait(62.0);
    let finding = world.expect(&["warning children one ×80"]);
    says(&finding.cause, &["issuer created 80 in 3m, about 20 a minute"]);
    assert_eq!((finding.related[0].role, &*finding.related[0].object.name), (Role::Sibling, "two"));
    world.pin_text("children");
    for mode in [Mode::Live, Mode::Offline] {
        world.mode = mode;
        world.restart();
        assert_eq!(world.expect(&["warning children one ×80"]).id, finding.id);
    }
}

#[test]
fn a_pile_is_info_once_it_has_stopped_and_ends_when_it_is_cleaned_up() {
    let mut world = world();
    let owner = world.put(&widget("a/one"));
    make(&mut world, LIMIT, 1.0, |serial| request(&owner, serial));
    world.wait(3700.0);
    says(&world.expect(&["info children one ×40"]).cause, &["stopped at"]);
    world.delete(&request(&owner, 0));
    world.wait(2.0);
    world.expect(&[]);
}

#[test]
fn children_that_are_few_slow_or_cleaned_up_are_quiet_through_a_relist() {
    let mut world = world();
    let [few, slow, tidy] =
        ["a/few", "a/slow", "a/tidy"].map(|address| world.put(&widget(address)));
    make(&mut world, LIMIT - 1, 0.1, |serial| request(&few, serial));
    make(&mut world, 3 * LIMIT, 100.0, |serial| request(&slow, serial));
    for serial in 0..3 * LIMIT {
        let child = world.put(&request(&tidy, serial));
        world.wait(1.0);
        world.delete(&child);
    }
    world.relist("configmaps");
    world.wait(100.0);
    world.restart();
    world.stays_quiet();
}

#[test]
fn the_owner_is_named_even_if_its_type_may_not_be_listed() {
    let mut world = world();
    world.forbidden = vec!["widgets.example.com"];
    world.restart();
    make(&mut world, LIMIT, 1.0, |serial| request(&widget("a/one"), serial));
    world.wait(62.0);
    assert_eq!(world.expect(&["warning children one ×40"]).object.kind, "Widget");
}

#[test]
fn ownerless_objects_count_by_manager_kind_and_namespace() {
    let leak = |namespace: usize, manager: usize, serial: usize| {
        made_by(&widget(&format!("n{namespace}/leak-{serial}")), &format!("agent-{manager}"))
    };
    let mut world = world();
    make(&mut world, 3 * LIMIT, 0.1, |serial| leak(serial % 4, 0, serial));
    make(&mut world, 3 * LIMIT, 0.1, |serial| leak(9, serial % 4, serial));
    world.stays_quiet();
    make(&mut world, LIMIT, 2.0, |serial| leak(9, 7, 1000 + serial));
    world.wait(62.0);
    let finding = world.expect(&["warning unowned leak-1000 ×40"]);
    assert_eq!(finding.actors[0].manager.as_deref(), Some("agent-7"));
    world.pin_text("unowned");
}

#[test]
fn without_field_managers_a_dump_still_shows_the_pile() {
    let mut world = world();
    make(&mut world, LIMIT, 2.0, |serial| widget(&format!("a/leak-{serial}")));
    world.mode = Mode::Offline;
    world.restart();
    let finding = world.expect(&["warning unowned leak-0 ×40"]);
    assert_eq!((finding.confidence, finding.actors.len()), (Confidence::Inferred, 0));
}

#[test]
fn a_restore_is_quiet_but_the_same_growth_for_an_hour_is_not() {
    let word = |serial: usize| format!("{}pp", char::from(b'a' + (serial % 26) as u8));
    for (seconds_apart, fires) in [(0.1, false), (30.0, true)] {
        for story in ["assorted names", "several kinds", "with their owner"] {
            let mut world = world();
            let owner = widget("a/owner");
            if story != "assorted names" {
                make(&mut world, 2, 0.1, |serial| {
                    made_by(&widget(&format!("a/w{serial}")), "restorer")
                });
                let claim = |serial| object("v1", "PersistentVolumeClaim", &format!("a/c{serial}"));
                make(&mut world, 2, 0.1, |serial| made_by(&claim(serial), "restorer"));
                world.put(&made_by(&owner, "restorer"));
            }
            make(&mut world, 2 * LIMIT, seconds_apart, |serial| {
                let object = match story {
                    "assorted names" => config_map(&format!("a/{}-{serial}", word(serial))),
                    "several kinds" => config_map(&format!("a/app-{serial}")),
                    _ => config_map(&format!("a/app-{serial}")).owned_by(&owner),
                };
                made_by(&object, "restorer")
            });
            world.wait(120.0);
            assert_eq!(world.started.len(), usize::from(fires), "{story}: {:?}", world.brief());
        }
    }
}

#[test]
fn what_grows_in_step_with_pods_or_nodes_is_quiet() {
    let mut world = world();
    let workflow = world.put(&widget("a/workflow"));
    for serial in 0..5 * LIMIT {
        let claim = format!("data-{serial}");
        let phase = if serial % 3 == 0 { "Failed" } else { "Succeeded" };
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        let step =
            pod(&format!("a/step-{serial}")).owned_by(&workflow).with("/spec/volumes", volumes);
        world.put(&step.with("/status/phase", phase));
        world.put(&request(&workflow, serial));
        world.put(&object("v1", "PersistentVolumeClaim", &format!("a/{claim}")));
        world.put(&node(&format!("worker-{serial}"), "v1.34.3"));
        world.wait(10.0);
    }
    world.stays_quiet();
}

#[test]
fn the_account_is_the_one_whose_creates_are_in_the_pile_even_in_a_flood_of_others() {
    let mut world = world();
    let owner = world.put(&widget("a/one"));
    let account = "system:serviceaccount:a:issuer";
    world.put(&pod("a/issuer-0").with("/spec/serviceAccountName", "issuer"));
    for serial in 0..LIMIT {
        let child = world.put(&request(&owner, serial));
        audit_create(&mut world, account, "a", child.name());
        audit_create(&mut world, "busy", "a", &format!("short-lived-{serial}"));
        for other in 0..300 {
            audit_create(&mut world, &format!("user-{serial}-{other}"), "a", "");
        }
    }
    world.wait(62.0);
    let finding = world.expect(&["warning children one ×40"]);
    let actor = finding.actors.last().unwrap();
    assert_eq!((actor.user.as_deref(), actor.image.as_deref()), (Some(account), Some("app:1")));
    assert!(world.snapshot().counters.dropped["creators"] > 4000);
}

#[test]
fn a_pile_is_found_among_thousands_of_owners_and_managers() {
    let mut world = world();
    let owner = world.put(&widget("a/one"));
    world.forbidden = vec!["jobs.batch"];
    world.restart();
    for serial in 0..100 * LIMIT {
        let name = format!("a/one-of-{serial}");
        let object = match serial % 100 {
            0 => request(&owner, serial),
            1..50 => config_map(&name).owned_by(&object("batch/v1", "Job", &name)),
            _ => made_by(&config_map(&name), &format!("manager-{serial}")),
        };
        world.put(&object);
    }
    world.wait(62.0);
    world.expect(&["warning children one ×40"]);
}

fn replica_set(owner: &Obj, serial: usize) -> Obj {
    object("apps/v1", "ReplicaSet", &format!("a/{}-h{serial}", owner.name())).owned_by(owner).with(
        "/spec",
        json!({"replicas": 1, "template": {"spec": {"containers": [{"name": "app"}]}}}),
    )
}

fn numbered(replica_set: Obj, number: usize) -> Obj {
    replica_set.with("/metadata/annotations/deployment.kubernetes.io~1revision", number.to_string())
}

fn webhook(kind: &str, name: &str, resource: &str) -> Obj {
    let rule = json!({"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]});
    let webhook = json!({"name": format!("{name}.example.com"), "rules": [rule], "clientConfig": {"url": "https://127.0.0.1:1"}});
    object("admissionregistration.k8s.io/v1", kind, name).with("/webhooks", json!([webhook]))
}

#[test]
fn replica_sets_that_collide_are_laid_to_the_mutating_webhooks_and_to_nothing_else() {
    let mut world = world();
    world.put(&webhook("MutatingWebhookConfiguration", "mutator", "replicasets"));
    world.put(&webhook("MutatingWebhookConfiguration", "injector", "pods"));
    world.put(&webhook("ValidatingWebhookConfiguration", "policy", "replicasets"));
    // Its controller is too busy to note the generation, which an autoscaler has raised.
    let web = world.put(&workload("Deployment", "a/web").with("/metadata/generation", 90));
    for serial in 1..=30 {
        world.put(&numbered(replica_set(&web, serial), serial));
        world.put(&web.with("/status/collisionCount", serial));
        world.wait(25.0);
    }
    for mode in [Mode::Live, Mode::Offline] {
        let finding = world.expect(&["warning children web ×30"]);
        says(&finding.cause, &["status.collisionCount is 30", "mutator.example.com"]);
        assert!(!finding.cause.contains("injector") && !finding.cause.contains("policy"));
        if mode == Mode::Live {
            world.pin_text("collisions");
        }
        world.mode = mode;
        world.restart();
        world.wait(2.0);
    }
    world.expect(&["warning children web ×30"]);
}

#[test]
fn replica_sets_are_a_pile_unless_rollouts_or_a_restore_explain_them() {
    let mut world = world();
    let restored = world.put(&workload("Deployment", "a/restored"));
    make(&mut world, 25, 0.1, |serial| numbered(replica_set(&restored, serial), serial + 1));
    world.stays_quiet();

    for serial in 1..=25 {
        let image = "/spec/template/spec/containers/0/image";
        let web = workload("Deployment", "a/web").with(image, format!("app:{serial}"));
        let web =
            web.with("/metadata/generation", serial).with("/status/observedGeneration", serial);
        world.put(&web);
        world.put(&replica_set(&web, serial));
        world.wait(5.0);
    }
    let operated = world.put(&widget("a/operated"));
    make(&mut world, 25, 5.0, |serial| replica_set(&operated, serial));
    world.wait(62.0);
    world.expect(&["warning children operated ×25", "info template-churn web ×24"]);
}

#[test]
fn failed_pods_count_by_workload_and_reason() {
    let mut world = world();
    let web = world.put(&workload("Deployment", "a/web"));
    let replica_sets = [0, 1].map(|serial| world.put(&replica_set(&web, serial)));
    let failed = |serial: usize, reason: &str| {
        let pod = pod(&format!("a/web-{reason}-{serial}")).owned_by(&replica_sets[serial % 2]);
        pod.with("/status", json!({"phase": "Failed", "reason": reason}))
    };
    make(&mut world, 49, 1.0, |serial| failed(serial, "Evicted"));
    make(&mut world, 49, 1.0, |serial| failed(serial, "OutOfcpu"));
    world.stays_quiet();
    let rejected = event("rejected", &failed(0, "OutOfcpu"), "OutOfcpu", 1);
    world.put(&rejected.with("/message", "Node didn't have enough resource: cpu"));
    world.put(&failed(49, "OutOfcpu"));
    world.wait(62.0);
    let finding = world.expect(&["warning failed-pods web ×50"]);
    says(&finding.cause, &["reason OutOfcpu, 50 of them on node node-1", "kubelet rejects"]);
    says(&finding.evidence[0].text, &["enough resource: cpu"]);
    world.pin_text("failed-pods");
    world.mode = Mode::Offline;
    world.restart();
    assert_eq!(world.expect(&["warning failed-pods web ×50"]).id, finding.id);
}

#[test]
fn a_workload_whose_pods_mostly_fail_by_themselves_is_reported() {
    let mut world = world();
    let job = world.put(&object("batch/v1", "Job", "a/report"));
    make(&mut world, 50, 1.0, |serial| {
        pod(&format!("a/report-{serial}")).owned_by(&job).with("/status/phase", "Failed")
    });
    world.wait(62.0);
    says(&world.expect(&["warning failed-pods report ×50"]).cause, &["a failed container"]);
}

#[test]
fn a_pile_fires_with_its_last_object_whatever_came_and_went_before() {
    for seed in 0..8 {
        let (mut world, mut random) = (world(), fastrand::Rng::with_seed(seed));
        let owners = ["a/one", "a/two", "a/three"].map(|address| world.put(&widget(address)));
        let mut children = [const { Vec::new() }; 3];
        for serial in 0.. {
            let at = random.usize(..3);
            // Another owner adopts a child, or a new one is made.
            let adopted = children[(at + 1) % 3].pop_if(|_| random.u8(..5) == 0);
            let name: String = adopted.unwrap_or_else(|| format!("a/child-{serial}"));
            world.put(&made_by(&config_map(&name).owned_by(&owners[at]), "issuer"));
            children[at].push(name);
            world.wait(1.5);
            let is_pile = children[at].len() == LIMIT;
            assert_eq!(world.snapshot().pending, usize::from(is_pile), "seed {seed} at {serial}");
            if is_pile {
                break;
            }
        }
    }
}

#[test]
fn a_harmless_pile_fires_once_the_pods_that_explained_it_are_gone() {
    let mut world = world();
    let workflow = world.put(&widget("a/workflow"));
    let step = |serial| pod(&format!("a/step-{serial}")).owned_by(&workflow);
    make(&mut world, LIMIT, 0.1, step);
    make(&mut world, LIMIT, 1.0, |serial| request(&workflow, serial));
    world.stays_quiet();
    (0..LIMIT).for_each(|serial| world.delete(&step(serial)));
    world.wait(95.0);
    world.expect(&["info children workflow ×40"]);
}

#[test]
fn a_new_pod_wakes_the_check_only_if_it_has_failed() {
    let mut world = world();
    let job = world.put(&object("batch/v1", "Job", "a/report"));
    for (phase, expected) in
        [("Running", Wake::No), ("Succeeded", Wake::No), ("Failed", Wake::Later)]
    {
        let pod = pod("a/report-0").owned_by(&job).with("/status/phase", phase);
        let Item::Object(new, _) = &world.decode(&pod, Arrival::Listed) else {
            panic!("no object")
        };
        let (api, event_type) = (&world.api_of(&pod), EventType::Watched);
        let input = Input::Object(Change {
            api,
            old: None,
            new,
            event_type,
            authorship: None,
            write: None,
        });
        let wake = world.in_sweep(|sweep| {
            RunawayGrowth::default().observe(&input, &sweep.context, &mut Default::default())
        });
        assert_eq!(wake, expected, "{phase}");
    }
}

/// kubernetes/kubernetes 80348.
#[test]
fn the_node_is_blamed_for_evictions_only_if_the_kubelet_blames_it() {
    for (message, is_the_nodes) in [
        ("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.", false),
        ("Usage of EmptyDir volume \"cache\" exceeds the limit \"1Gi\".", false),
        (
            "The node was low on resource: ephemeral-storage. Container app was using 9Gi, which exceeds its request of 0.",
            true,
        ),
    ] {
        for mut world in both_ways(world) {
            let web = world.put(&workload("StatefulSet", "a/web"));
            let status = json!({"phase": "Failed", "reason": "Evicted", "message": message});
            make(&mut world, 50, 60.0, |serial| {
                pod(&format!("a/web-{serial}")).owned_by(&web).with("/status", status.clone())
            });
            world.wait(62.0);
            let finding = world.expect(&["warning failed-pods web ×50"]);
            assert_eq!(finding.related.iter().any(|it| it.role == Role::Blocker), is_the_nodes);
            says(
                &finding.fix.text,
                &[if is_the_nodes { "free the node" } else { "in the pod template" }],
            );
        }
    }
}

/// velero-io/velero 3125.
#[test]
fn a_restore_is_no_pile() {
    for (label, expected) in [("velero.io~1restore-name", 0), ("app", 1)] {
        for mut world in both_ways(World::new) {
            for serial in 0..1200 {
                let restored =
                    made_by(&config_map(&format!("a/settings-{serial}")), "backup-server");
                let made =
                    world.put(&restored.with(&format!("/metadata/labels/{label}"), "nightly"));
                world.log("backup-server", WriteVerb::Create, &made);
                world.wait(0.35);
            }
            world.wait(4000.0);
            assert_eq!(world.started.len(), expected);
        }
    }
}

/// actions/actions-runner-controller 3426.
#[test]
fn six_hundred_jobs_an_hour_on_a_runner_pool_give_no_warning() {
    for mut world in both_ways(World::new) {
        let pool = world.put(&widget("a/pool"));
        let runner = |serial: usize| {
            made_by(&widget(&format!("a/runner-{serial}")).owned_by(&pool), "manager")
        };
        for serial in 0..600 * 5 {
            let made = world.put(&runner(serial));
            let pod = world.put(&pod(&format!("a/runner-{serial}")).owned_by(&made));
            world.log("manager", WriteVerb::Create, &made);
            world.wait(6.0);
            world.delete(&pod);
            if let Some(old) = serial.checked_sub(100) {
                world.delete(&runner(old));
            }
        }
        assert!(
            world.started.iter().all(|it| it.severity == Severity::Info),
            "{:#?}",
            world.started
        );
    }
}
