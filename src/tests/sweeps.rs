use super::objects::*;
use super::world::World;
use crate::decode::Arrival;
use crate::model::marks::Mark;
use crate::model::observation::{Item, SourceRequest, WatchUpdate};
use crate::model::uid::Uid;

fn world_of_60_000_objects() -> World {
    let mut world = World::new();
    let Item::Object(original, _) = world.decode(&config_map("a/one"), Arrival::Listed) else {
        panic!("no object")
    };
    for number in 0..60_000 {
        let mut copy = original.clone();
        copy.uid = Uid::of(&number.to_string());
        world.send("configmaps", WatchUpdate::Listed(Item::Object(copy, None)));
    }
    world.wait(7.0);
    world
}

/// In half a minute with a change every half second.
fn sweeps_under_churn(world: &mut World) -> u64 {
    let before = world.snapshot().counters.sweeps;
    for number in 0..60 {
        world.put(&config_map(&format!("churn/{number}")));
        world.wait(0.5);
    }
    world.snapshot().counters.sweeps - before
}

#[test]
fn a_large_model_is_swept_less_often_but_a_force_delete_shows_as_soon() {
    assert_eq!(sweeps_under_churn(&mut World::new()), 30);
    let mut world = world_of_60_000_objects();
    assert_eq!(sweeps_under_churn(&mut world), 5);

    let victim = world.put(&pod("a/victim"));
    world.put(&victim.terminating(&world.stamp(0), 0, &[]));
    world.delete(&victim);
    world.wait(0.3);
    world.expect(&["warning grace-zero victim ×1"]);
}

#[test]
fn a_read_that_contradicts_a_large_model_still_causes_a_relist() {
    let mut world = world_of_60_000_objects();
    world.reconfigure("settle: 1s");
    let unseen = world.store(&widget("a/unseen"));
    world.put(&config_map("a/child").owned_by(&unseen));
    world.wait(20.0);
    assert!(world.requests.contains(&SourceRequest::Relist("widgets.example.com".into())));
    world.expect(&[]);
}

#[test]
fn a_full_sweep_judges_owner_references_only_after_a_verdict_may_have_changed() {
    let is_due = |world: &World| world.in_sweep(|it| it.context.cluster.is_review_due(true));
    let doubtful =
        |world: &World| world.in_sweep(|it| it.context.cluster.marked(Mark::Doubtful).count());
    let mut world = World::new();
    let owner = world.store(&widget("a/owner"));
    let child = world.put(&config_map("a/child").owned_by(&owner));
    world.wait(2.0);
    assert_eq!(doubtful(&world), 1);

    world.put(&owner);
    assert!(is_due(&world));
    world.wait(125.0);
    assert_eq!(doubtful(&world), 0);

    world.put(&child.managed_by("editor", serde_json::json!({"f:data": {}})));
    assert!(!is_due(&world));
    world.relist("configmaps");
    assert!(is_due(&world));
}
