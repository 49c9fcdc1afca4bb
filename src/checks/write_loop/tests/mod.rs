mod actors;
mod audited;
mod floods;
mod recreated;
mod slow;
mod updated;
mod work;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::observation::Observation;
use crate::model::request::{Action, Request, WriteRequest, WriteVerb};
use crate::tests::objects::Obj;
use crate::tests::world::{World, account, caller};

/// An object whose managedFields are kept as the API server keeps them for updates.
struct Managed {
    object: Obj,
    /// By JSON pointer, the manager and its subresource.
    owners: BTreeMap<String, (String, &'static str)>,
    times: BTreeMap<(String, &'static str), String>,
}

impl Managed {
    fn new(world: &mut World, object: Obj) -> Self {
        let mut managed = Self { object, owners: BTreeMap::new(), times: BTreeMap::new() };
        managed.set(world, "creator", "/metadata/labels/app", "web");
        managed
    }

    fn set(&mut self, world: &mut World, manager: &str, pointer: &str, value: impl Into<Value>) {
        let subresource = if pointer.starts_with("/status") { "status" } else { "" };
        self.set_through(world, (manager, subresource), pointer, value);
    }

    fn set_through(
        &mut self,
        world: &mut World,
        (manager, subresource): (&str, &'static str),
        pointer: &str,
        value: impl Into<Value>,
    ) {
        self.object = self.object.with(pointer, value);
        self.owners.insert(pointer.to_owned(), (manager.to_owned(), subresource));
        self.times.insert((manager.to_owned(), subresource), world.stamp(0));
        self.publish(world, pointer);
    }

    /// Records the manager for a field that is there already.
    fn own(&mut self, world: &World, manager: &str, pointer: &str) {
        self.owners.insert(pointer.to_owned(), (manager.to_owned(), ""));
        self.times.insert((manager.to_owned(), ""), world.stamp(0));
    }

    /// Leaves no manager and no time behind.
    fn remove(&mut self, world: &mut World, pointer: &str) {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let key = &key.replace("~1", "/");
        self.object.0.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key);
        self.owners.remove(pointer);
        self.publish(world, pointer);
    }

    fn publish(&mut self, world: &mut World, pointer: &str) {
        let entry = |(owner, time): (&(String, &str), &String)| {
            let owned = self.owners.iter().filter(|(_, other)| *other == owner);
            let fields = owned
                .fold(Obj(json!({})), |fields, (pointer, _)| {
                    let steps = pointer.split('/').skip(1).map(|step| {
                        format!("/{}{step}", if step.starts_with("k:") { "" } else { "f:" })
                    });
                    fields.with(&String::from_iter(steps), json!({}))
                })
                .0;
            (fields != json!({})).then(|| json!({"manager": owner.0, "subresource": owner.1, "time": time, "fieldsV1": fields}))
        };
        let entries: Vec<Value> = self.times.iter().filter_map(entry).collect();
        let generation = self.object.0["metadata"]["generation"].as_i64().unwrap_or(1);
        self.object = (self.object.with("/metadata/managedFields", entries))
            .with("/metadata/generation", generation + i64::from(pointer.starts_with("/spec")))
            .with("/metadata/resourceVersion", world.versions.next_version());
        world.put(&self.object);
    }
}

fn ready(world: &World) -> Value {
    json!([{"type": "Ready", "status": "True", "lastTransitionTime": world.now().wall.to_rfc3339()}])
}

fn request(verb: WriteVerb, resource: &str, name: &str, code: u16) -> WriteRequest {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    WriteRequest {
        verb,
        resource: resource.into(),
        version: "v1".into(),
        subresource: subresource.into(),
        namespace: "shop".into(),
        name: name.into(),
        code,
        resource_version: None,
        refusal: None,
        mutated_by: None,
    }
}

/// From the service account and the program of that name.
fn audit(world: &mut World, client: &str, write: WriteRequest) {
    audit_at(world, client, write, 0.0);
}

fn audit_at(world: &mut World, client: &str, write: WriteRequest, seconds_ago: f64) {
    let at = world.now().wall - std::time::Duration::from_secs_f64(seconds_ago);
    let caller = caller(client);
    let request =
        Request { id: None, received: at, completed: at, caller, action: Action::Write(write) };
    world.apply(Observation::Request(Box::new(request)));
}

fn audited_world() -> World {
    World::new().audited()
}

/// Each finding as `severity reason object`.
fn found(world: &World) -> Vec<String> {
    world.brief().iter().map(|line| line.split(" ×").next().unwrap().to_owned()).collect()
}

#[track_caller]
fn only(world: &World, expected: &str) -> std::sync::Arc<crate::finding::Finding> {
    assert_eq!(found(world), [expected], "{:#?}", world.snapshot().findings);
    let finding = world.snapshot().findings[0].clone();
    assert!(!finding.evidence.is_empty() && !finding.fix.destructive, "{finding:#?}");
    finding
}
