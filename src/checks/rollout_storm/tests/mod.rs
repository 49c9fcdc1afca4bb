mod custom_owners;
mod releases;
mod unwatched;
mod writers;

use serde_json::{Value, json};

use crate::context::Mode;
use crate::finding::{Confidence, EvidenceSource, Role};
use crate::model::observation::Observation;
use crate::model::request::{Action, Caller, Request, WriteRequest, WriteVerb};
use crate::model::time::Wall;
use crate::tests::objects::*;
use crate::tests::world::{World, both_ways, says};

const STAMP: &str = "/spec/template/metadata/annotations/example.com~1config";
const ENV: &str = "/spec/template/spec/containers/0/env";
const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn owns_template(part: Value) -> Value {
    json!({"f:spec": {"f:template": part}})
}

fn stamped(workload: &Obj, value: &str) -> Obj {
    workload.with(STAMP, value).managed_by(
        "operator",
        owns_template(json!({"f:metadata": {"f:annotations": {"f:example.com/config": {}}}})),
    )
}

fn mounting(workload: Obj) -> Obj {
    workload.with(
        "/spec/template/spec/volumes",
        json!([{"name": "settings", "configMap": {"name": "shared"}}]),
    )
}

fn edit_config(world: &mut World, version: u32) {
    world.put(
        &config_map("a/shared")
            .with("/metadata/resourceVersion", version.to_string())
            .managed_by("e2e-test", json!({})),
    );
}

/// Creates the first version, and then rolls to each of the others, ten seconds apart.
fn roll(world: &mut World, versions: impl IntoIterator<Item = Obj>) {
    for version in versions {
        world.put(&version);
        world.wait(10.0);
    }
}

/// An audit record of a patch to `target`, or to its subresource, by `system:serviceaccount:a:NAME`.
fn audit(world: &mut World, account: &str, target: &Obj, subresource: &str) {
    audit_at(world, world.now().wall, account, target, subresource);
}

fn audit_at(world: &mut World, at: Wall, account: &str, target: &Obj, subresource: &str) {
    let write = WriteRequest {
        verb: WriteVerb::Patch,
        resource: world.api_of(target).resource.clone(),
        version: "v1".into(),
        subresource: subresource.into(),
        namespace: "a".into(),
        name: target.name().into(),
        code: 200,
        resource_version: None,
        refusal: None,
        mutated_by: None,
    };
    let user = format!("system:serviceaccount:a:{account}").into();
    let caller = Caller { user, agent: Some(format!("{account}/1.0").into()), ..Caller::default() };
    let action = Action::Write(write);
    let request = Request { id: None, received: at, completed: at, caller, action };
    world.apply(Observation::Request(Box::new(request)));
}

/// As `manager` leaves it, who owns the whole template.
fn written_by(workload: &Obj, manager: &str) -> Obj {
    workload.managed_by(manager, owns_template(json!({})))
}

#[test]
fn a_shared_config_map_is_named_with_its_field_writers_and_sharers() {
    let mut world = World::new();
    let workloads = [workload("Deployment", "a/web"), workload("DaemonSet", "a/agent")];
    world.put(&mounting(workload("StatefulSet", "a/reads-it-too")));
    for version in 100..106 {
        world.expect(&[]);
        // The workload's watch may be ahead of the ConfigMap's.
        workloads.iter().for_each(|it| _ = world.put(&stamped(it, &version.to_string())));
        edit_config(&mut world, version);
        world.wait(10.0);
    }
    world.put(&event("e", &workloads[1], "Restarted", 49));
    world.wait(61.0);
    let finding = world.expect(&["warning config-churn agent ×5", "warning config-churn web ×5"]);
    world.pin_text("config-churn");
    says(
        &finding.cause,
        &[
            "ConfigMap a/shared was changed by e2e-test",
            "annotations[example.com/config], written by operator",
            "explains its 49 Restarted events",
        ],
    );
    let sharers: Vec<_> = finding
        .related
        .iter()
        .filter(|it| it.role == Role::SharesTrigger)
        .map(|it| &*it.object.name)
        .collect();
    assert_eq!(
        (finding.confidence, sharers, finding.timeline.len()),
        (Confidence::Observed, vec!["web", "reads-it-too"], 5)
    );
    let actions: Vec<_> = (finding.actors.iter())
        .map(|actor| (actor.manager.as_deref().unwrap(), actor.action.as_deref().unwrap()))
        .collect();
    assert_eq!(
        actions,
        [("operator", "rolled the workload"), ("e2e-test", "changed ConfigMap a/shared")]
    );
    world.wait(1700.0);
    world.expect(&[]);
}

#[test]
fn a_hash_of_a_mounted_config_map_is_only_likely() {
    for (base, expected) in [
        (mounting(workload("StatefulSet", "a/db")), "config-churn"),
        (workload("StatefulSet", "a/db"), "template-churn"),
    ] {
        let mut world = World::new();
        for version in 0..6 {
            edit_config(&mut world, version);
            roll(&mut world, [stamped(&base, &format!("hash-{version}"))]);
        }
        let finding = world.expect(&[&format!("warning {expected} db ×5")]);
        assert_eq!(finding.confidence == Confidence::Inferred, expected == "config-churn");
    }
}

#[test]
fn a_variable_that_is_added_and_removed_is_a_fight_and_its_value_is_never_shown() {
    let mut world = World::new();
    let plain = workload("Deployment", "a/web");
    let owned = json!({"f:spec": {"f:containers": {"k:{\"name\":\"app\"}": {"f:env": {"k:{\"name\":\"TOKEN\"}": {"f:value": {}}}}}}});
    let added = plain
        .with(ENV, json!([{"name": "TOKEN", "value": "hunter2"}]))
        .managed_by("reloader", owns_template(owned));
    roll(&mut world, [plain, added].into_iter().cycle().take(7));
    let finding = world.expect(&["warning revert-fight web ×6"]);
    world.pin_text("revert-fight");
    says(
        &finding.cause,
        &[
            "spec.template.spec.containers[app].env[TOKEN].value, written by reloader",
            "removes it again",
        ],
    );
    assert!(!format!("{finding:?}").contains("hunter2"));
}

#[test]
fn the_same_list_in_another_order_is_reordering() {
    for (pointer, item) in [
        (ENV, (|n| json!({"name": n, "value": "x"})) as fn(&str) -> Value),
        ("/spec/template/spec/containers/0/args", |n| json!(n)),
    ] {
        let mut world = World::new();
        let orders = ["a b c", "b a c", "c a b", "a b c", "a c b", "b a c"];
        roll(
            &mut world,
            orders.map(|order| {
                workload("DaemonSet", "a/agent")
                    .with(pointer, order.split(' ').map(item).collect::<Value>())
            }),
        );
        says(
            &world.expect(&["warning reordering agent ×5"]).cause,
            &[pointer.rsplit('/').next().unwrap()],
        );
        if pointer == ENV {
            world.pin_text("reordering");
        }
    }
}

#[test]
fn releases_that_only_move_images_forward_are_info() {
    let mut world = World::new();
    roll(
        &mut world,
        (0..6).map(|n| workload("Deployment", "a/web").with(IMAGE, format!("app:{n}"))),
    );
    world.expect(&["info template-churn web ×5"]);
    world.pin_text("template-churn");
}

#[test]
fn a_slow_storm_is_caught_by_the_longer_window() {
    let mut world = World::new();
    for n in 0..11 {
        world.expect(&[]);
        roll(&mut world, [stamped(&workload("Deployment", "a/web"), &format!("at-{n}"))]);
        world.wait(1200.0);
    }
    world.expect(&["warning template-churn web ×10"]);
}

fn scaled(replicas: i32, manager: &str, subresource: &str) -> Obj {
    let entry = json!([{"manager": manager, "subresource": subresource, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
    workload("Deployment", "a/web")
        .with("/spec/replicas", replicas)
        .with("/metadata/managedFields", entry)
}

#[test]
fn two_writers_that_undo_each_others_replicas_are_both_named() {
    let mut world = World::new();
    roll(
        &mut world,
        [scaled(1, "operator", ""), scaled(4, "autoscaler", "scale")].into_iter().cycle().take(7),
    );
    says(
        &world.expect(&["warning replica-fight web ×5"]).cause,
        &[
            "autoscaler (through /scale) sets spec.replicas to 4",
            "operator sets spec.replicas to 1",
        ],
    );
    world.pin_text("replica-fight");
}

#[test]
fn scaling_a_rollback_and_edits_that_roll_nothing_are_quiet() {
    let mut world = World::new();
    roll(
        &mut world,
        [scaled(2, "autoscaler", "scale"), scaled(3, "autoscaler", "scale")]
            .into_iter()
            .cycle()
            .take(30),
    );
    roll(
        &mut world,
        ["app:1", "app:2", "app:1"]
            .map(|image| workload("Deployment", "a/rolled-back").with(IMAGE, image)),
    );
    for n in 0..8 {
        let edited = |kind| stamped(&workload(kind, "a/held"), &n.to_string());
        roll(
            &mut world,
            [
                edited("Deployment").with("/spec/paused", true),
                edited("DaemonSet").with("/spec/updateStrategy/type", "OnDelete"),
            ],
        );
        roll(
            &mut world,
            [workload("Deployment", "a/annotated").with("/metadata/annotations/note", n)],
        );
    }
    world.stays_quiet();
}

/// Each step is shown within seconds, so it is not the minute's full sweep that finds it.
#[test]
fn a_storm_without_new_rollouts_still_follows_what_its_finding_names() {
    let mut world = World::new();
    let web = |version: u32| stamped(&workload("Deployment", "a/web"), &version.to_string());
    let mut records = Vec::new();
    for version in 100..106 {
        edit_config(&mut world, version);
        records.push(world.now().wall);
        roll(&mut world, [web(version)]);
    }
    world.wait(5.0);
    let cause = |world: &mut World| {
        world.wait(3.0);
        world.expect(&["warning config-churn web ×5"]).cause.clone()
    };
    let alone = cause(&mut world);
    assert!(!alone.contains("shared with") && !alone.contains("audit log"), "{alone}");

    let sharer = world.put(&mounting(workload("StatefulSet", "a/db")));
    says(&cause(&mut world), &["shared with StatefulSet a/db"]);
    world.delete(&sharer);
    assert_eq!(cause(&mut world), alone);

    records.into_iter().for_each(|at| audit_at(&mut world, at, "operator", &web(105), ""));
    says(&cause(&mut world), &["audit log shows system:serviceaccount:a:operator writing"]);
    world.put(&pod("a/operator-0").with("/spec/serviceAccountName", "operator"));
    says(&cause(&mut world), &["operator (pod operator-0)"]);

    let ignore = "/metadata/annotations/plumbline~1ignore";
    for object in [web(105), object("v1", "Namespace", "a")] {
        world.put(&object.with(ignore, "all"));
        world.wait(3.0);
        world.expect(&[]);
        world.put(&object);
        cause(&mut world);
    }
}
