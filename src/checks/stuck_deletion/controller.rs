//! Whose a finalizer is.

use crate::k8s::finalizers::{Builtin, is_client_tool};
use crate::k8s::resources::may_have_crd;
use crate::model::Name;
use crate::model::facts::ObjectFacts;
use crate::model::table::Entry;

#[derive(Clone, Debug)]
pub enum Origin {
    Unrecorded,
    /// This field manager added it in a write of its own.
    Added(Name),
    /// This one wrote it along with the spec, as whatever applies a manifest does.
    WithSpec(Name),
    /// A client tool applied it.
    Tool(Name),
}

#[derive(Clone, Debug)]
pub struct Controller {
    pub origin: Origin,
    /// The field manager that acts on the object as its controller.
    pub manager: Option<Name>,
    pub builtin: Option<&'static Builtin>,
}

impl Controller {
    pub fn of(held: Entry, finalizer: &str, facts: Option<&ObjectFacts>) -> Self {
        let builtin = Builtin::of(finalizer);
        if builtin.is_some() {
            return Self { origin: Origin::Unrecorded, manager: None, builtin };
        }
        let writes = facts.map_or(&[][..], |facts| &facts.writes);
        let mut by_status = writes.iter().filter(|write| {
            write.wrote_status && !has_builtin_status(held) && !is_client_tool(&write.manager)
        });
        let is_applier = |manager: &Name| {
            writes.iter().any(|write| write.manager == *manager && write.wrote_spec)
                && !by_status.clone().any(|write| write.manager == *manager)
        };
        let origin =
            match held.object.deletion.as_ref().and_then(|deletion| deletion.manager_of(finalizer))
            {
                None => Origin::Unrecorded,
                Some(manager) if is_client_tool(manager) => Origin::Tool(manager.clone()),
                Some(manager) if is_applier(manager) => Origin::WithSpec(manager.clone()),
                Some(manager) => Origin::Added(manager.clone()),
            };
        let manager = match &origin {
            Origin::Added(manager) => facts.map(|_| manager.clone()),
            _ => by_status.next_back().map(|write| write.manager.clone()),
        };
        Self { origin, manager, builtin }
    }
}

/// Kubernetes' own controllers write the status of its core kinds, whoever's finalizer they carry.
pub fn has_builtin_status(entry: Entry) -> bool {
    !may_have_crd(&entry.api.group) || entry.api.group == "apiextensions.k8s.io"
}
