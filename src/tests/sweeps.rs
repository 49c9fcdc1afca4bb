use super::objects::*;
use super::world::World;

/// Sweeps in half a minute with a change every half second.
fn sweeps_under_churn(world: &mut World) -> u64 {
    let before = world.snapshot().counters.sweeps;
    for number in 0..60 {
        world.put(&config_map(&format!("churn/{}-{number}", before)));
        world.wait(0.5);
    }
    world.snapshot().counters.sweeps - before
}

#[test]
fn a_large_model_is_swept_less_often_but_a_force_delete_shows_as_soon() {
    let mut world = World::new();
    assert_eq!(sweeps_under_churn(&mut world), 30);
    for number in 0..30_000 {
        world.tell(
            &config_map(&format!("a/{number}")),
            crate::model::observation::FeedEvent::Listed,
        );
    }
    world.wait(5.0);
    assert_eq!(sweeps_under_churn(&mut world), 10);

    let victim = world.put(&pod("a/victim"));
    world.put(&victim.terminating(&world.stamp(0), 0, &[]));
    world.delete(&victim);
    world.wait(0.3);
    world.expect(&["warning grace-zero victim ×1"]);
}
