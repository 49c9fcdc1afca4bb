mod audited;
mod floods;
mod recreated;
mod updated;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::model::observation::{Observation, RequestSource};
use crate::model::request::{Action, Caller, Request, WriteRequest, WriteVerb};
use crate::tests::objects::Obj;
use crate::tests::world::World;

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

    /// Leaves no manager and no time behind.
    fn remove(&mut self, world: &mut World, pointer: &str) {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        self.object.0.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key);
        self.owners.remove(pointer);
        self.publish(world, pointer);
    }

    fn publish(&mut self, world: &mut World, pointer: &str) {
        let entry = |(owner, time): (&(String, &str), &String)| {
            let owned = self.owners.iter().filter(|(_, other)| *other == owner);
            let fields: Map<_, _> =
                owned.map(|(pointer, _)| (format!("f:{pointer}"), json!({}))).collect();
            (!fields.is_empty()).then(|| json!({"manager": owner.0, "subresource": owner.1, "time": time, "fieldsV1": fields}))
        };
        let entries: Vec<Value> = self.times.iter().filter_map(entry).collect();
        let generation = self.object.0["metadata"]["generation"].as_i64().unwrap_or(1);
        self.object = (self.object.with("/metadata/managedFields", entries))
            .with("/metadata/generation", generation + i64::from(pointer.starts_with("/spec")))
            .with("/metadata/resourceVersion", (world.versions.len() + 1).to_string());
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

fn account(name: &str) -> String {
    match name {
        "kube-controller-manager" => "system:serviceaccount:kube-system:job-controller".to_owned(),
        _ => format!("system:serviceaccount:ops:{name}"),
    }
}

/// From the service account and the program of that name.
fn audit(world: &mut World, client: &str, write: WriteRequest) {
    audit_at(world, client, write, 0.0);
}

fn audit_at(world: &mut World, client: &str, write: WriteRequest, seconds_ago: f64) {
    let at = world.now().wall - std::time::Duration::from_secs_f64(seconds_ago);
    let caller = Caller {
        user: account(client).into(),
        agent: Some(format!("{client}/v1").into()),
        ..Caller::default()
    };
    let request =
        Request { id: None, received: at, completed: at, caller, action: Action::Write(write) };
    world.apply(Observation::Request(Box::new(request)));
}

fn audited_world() -> World {
    let mut world = World::new();
    world.apply(Observation::RequestSource(RequestSource::Audit));
    world.wait(1.0);
    world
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
