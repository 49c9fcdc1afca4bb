use super::{BarePod, CHECK};
use crate::checks::{Registration, register};
use crate::tests::objects::{pod, workload};
use crate::tests::world::{World, says};

fn world() -> World {
    const ONLY: Registration = register::<BarePod>(&CHECK);
    World::with_checks("", vec![&ONLY])
}

#[test]
fn only_a_pod_without_an_owner_is_missed_and_a_restart_keeps_who_deleted_it() {
    let mut world = world(); // `World::new()`, once the check is in the list
    world.start_from_saved();
    let web = world.put(&workload("StatefulSet", "a/web"));
    let owned = world.put(&pod("a/web-0").owned_by(&web));
    world.delete(&owned);
    world.stays_quiet();

    let bare = world.put(&pod("a/bare"));
    world.audit_delete("alice", &bare);
    world.delete(&bare);
    world.wait(600.0);
    world.resume();
    says(&world.expect(&["warning deleted bare ×1"]).summary, &["deleted by alice"]);
}
