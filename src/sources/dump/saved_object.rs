//! What is kept of a dumped object for its investigation.

use crate::decode::facts::object_facts;
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::object::{Detail, Object};
use crate::model::observation::{Item, SavedObject};
use crate::model::pod::Readiness;

pub fn saved_object(api: &ApiType, item: &Item, file: Name, json: &str) -> SavedObject {
    let object = match item {
        Item::Object(object, _) => object,
        Item::Event(event) => {
            return SavedObject { uid: event.uid, file, facts: None, is_terminating: false };
        }
    };
    let is_terminating = object.deletion.is_some();
    let facts = (is_terminating || may_be_asked_about(object))
        .then(|| object_facts(api, object, json.as_bytes()).map(Box::new));
    SavedObject { uid: object.uid, file, facts: facts.flatten(), is_terminating }
}

/// Most of a dump is ready pods, old revisions and config, of which the model has all that matters.
fn may_be_asked_about(object: &Object) -> bool {
    match &object.detail {
        Detail::Pod(pod) => pod.readiness != Readiness::Ready,
        Detail::Revision(_) | Detail::Config(_) | Detail::ApiCounts(_) => false,
        _ => true,
    }
}
