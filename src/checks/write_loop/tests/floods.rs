//! A flood of distinct objects and managers hides no loop, and grows nothing.

use super::{Managed, audit, audited_world, found, ready, request};
use crate::activity::{Change, EventType, Input};
use crate::checks::write_loop::WriteLoop;
use crate::checks::{Check, Wake};
use crate::decode::Arrival;
use crate::finding::snapshot::Counters;
use crate::model::observation::{Item, WatchUpdate};
use crate::model::request::WriteVerb;
use crate::tests::objects::widget;
use crate::tests::world::World;

/// Updates to ever new names.
pub struct Flood {
    original: Item,
    made: u64,
}

impl Flood {
    pub fn new(world: &mut World) -> Self {
        let bystander = Managed::new(world, widget("shop/bystander")).object;
        Self { original: world.decode(&bystander, Arrival::Watched), made: 0 }
    }

    /// Without a manager, each has its own, and an account too.
    pub fn update(&mut self, world: &mut World, objects: u64, manager: Option<&str>) {
        let Item::Object(original, Some(authorship)) = &self.original else { panic!("no object") };
        for _ in 0..objects {
            self.made += 1;
            // One uid, so that the model itself does not grow.
            let name = format!("flood-{}", self.made);
            let (mut object, mut authorship) = (original.clone(), authorship.clone());
            object.name = name.as_str().into();
            authorship.write.managers[0].manager = manager.unwrap_or(&name).into();
            authorship.write.managers[0].at = Some(world.now().wall);
            world.send(
                "widgets.example.com",
                WatchUpdate::Changed(Item::Object(object, Some(authorship))),
            );
            world.log_write(&name, request(WriteVerb::Patch, "secrets", &name, 200));
        }
    }
}

#[test]
fn loops_are_found_in_a_flood_and_the_series_stay_bounded() {
    // With 160 rounds, `scripts/floods` makes a million objects, managers and accounts.
    let in_round: u64 = if std::env::var_os("PLUMBLINE_FULL_SIZE").is_some() { 6250 } else { 500 };
    let mut world = audited_world();
    let mut topic = Managed::new(&mut world, widget("shop/orders"));
    let mut flood = Flood::new(&mut world);
    for _ in 0..160 {
        flood.update(&mut world, in_round, None);
        let conditions = ready(&world);
        topic.set(&mut world, "operator", "/status/conditions", conditions);
        audit(&mut world, "retrier", request(WriteVerb::Create, "configmaps", "settings", 409));
        world.wait(0.3);
    }
    world.wait(2.0);
    assert_eq!(found(&world), ["warning hot-loop orders", "warning wasted-writes settings"]);
    let counters = world.snapshot().counters;
    assert_eq!(counters.writes.len(), 200);
    assert!(
        counters.writes.values().any(|series| series.manager == "operator" && series.count > 100)
    );
    assert!(counters.other_writes > 158 * in_round);
}

#[test]
fn an_update_wakes_the_check_only_once_there_are_enough_for_a_loop() {
    let mut world = audited_world();
    let topic = Managed::new(&mut world, widget("shop/orders")).object;
    let Item::Object(object, Some(authorship)) = world.decode(&topic, Arrival::Watched) else {
        panic!("no object")
    };
    let api = world.api_of(&topic);
    let update = Input::Object(Change {
        api: &api,
        old: Some(&object),
        new: &object,
        event_type: EventType::Watched,
        authorship: None,
        write: Some(&authorship.write),
    });
    let (mut check, mut counters) = (WriteLoop::default(), Counters::default());
    let wakes = world.in_sweep(|sweep| {
        Vec::from_iter(
            (1..122).filter(|_| check.observe(&update, &sweep.context, &mut counters) != Wake::No),
        )
    });
    // From the eleventh on, its Events are excused.
    assert_eq!(wakes, [11, 120, 121]);
}
