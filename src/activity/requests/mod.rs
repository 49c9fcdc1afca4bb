//! The requests that an audit log or the admission webhook has shown, kept to name an actor.
//!
//! The engine feeds it, and every check reads it. Each sort of request has a limit of its own, so
//! that a flood of one sort pushes out no other.

mod pod_deletes;
#[cfg(test)]
mod tests;
mod writes;

use super::limits::{RefusedWrites, StatusWriters};
use super::{Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::finalizers::is_client_tool;
use crate::k8s::resources::is_custom_resource;
use crate::model::message::Message;
use crate::model::request::{Action, Caller, Request, WriteRequest, WriteVerb};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::{Name, id_hash};
pub use pod_deletes::{DeleteRequest, PodDeletes, RECORD_DELAY};
pub use writes::{Account, Writes};

/// Stands for an object in the log. An audit record has no uid.
pub fn address(resource: &str, namespace: &str, name: &str) -> u64 {
    id_hash(&[resource, namespace, name])
}

/// An update or a delete that admission, validation or authorization refused.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub caller: Caller,
    pub verb: WriteVerb,
    pub message: Message,
    pub at: Wall,
}

#[derive(Default)]
pub struct RequestLog {
    pub pod_deletes: PodDeletes,
    pub writes: Writes,
    /// The latest at each address. A controller repeats a refused write, so none needs saving.
    refusals: Table<u64, Refusal, RefusedWrites>,
    /// By custom resource and user.
    status_writers: Table<(Name, Name), (Wall, Caller), StatusWriters>,
}

impl RequestLog {
    /// Returns whether it may explain a finding, so that a sweep is due.
    pub fn add(&mut self, request: &Request, context: &Context, counters: &mut Counters) -> bool {
        match &request.action {
            Action::DeletePods(delete) => {
                self.pod_deletes.add(request, delete, context, counters);
                false
            }
            Action::Write(write) => {
                let address = address(&write.resource, &write.namespace, &write.name);
                self.note_status_writer(request, write, counters);
                self.writes.add(address, request, write, context, counters)
                    | self.update_refusal(address, request, write, counters)
            }
            Action::CallApi(_) | Action::Call(_) => false,
        }
    }

    fn note_status_writer(
        &mut self,
        request: &Request,
        write: &WriteRequest,
        counters: &mut Counters,
    ) {
        let Request { caller, completed, .. } = request;
        if write.subresource == "status" && write.succeeded() && is_custom_resource(&write.resource)
        {
            let key = (write.resource.clone(), caller.effective_user().clone());
            self.status_writers.insert(
                key,
                (*completed, caller.clone()),
                counters,
                |_, (at, _)| Rank::by(*at),
            );
        }
    }

    /// Who has written the status of any object of a custom resource.
    pub fn status_writers(&self, resource: &str) -> impl Iterator<Item = &Caller> {
        let from_first = self.status_writers.range((Name::from(resource), Name::new())..);
        from_first.take_while(move |((own, _), _)| own == resource).map(|(_, (_, caller))| caller)
    }

    /// Returns whether it is the object's first refusal.
    fn update_refusal(
        &mut self,
        address: u64,
        Request { caller, completed, .. }: &Request,
        write: &WriteRequest,
        counters: &mut Counters,
    ) -> bool {
        if write.verb == WriteVerb::Create || write.name.is_empty() || !write.subresource.is_empty()
        {
            return false;
        }
        let was_refused = |known: &Refusal| known.caller.user == caller.user;
        if write.succeeded() && self.refusals.get(&address).is_some_and(was_refused) {
            self.refusals.remove(&address);
        }
        let Some(message) = write.refusal.clone().filter(|_| !is_client_tool(caller.program()))
        else {
            return false;
        };
        let refusal = Refusal { caller: caller.clone(), verb: write.verb, message, at: *completed };
        self.refusals.insert(address, refusal, counters, |_, refusal| Rank::by(refusal.at))
    }

    /// The latest refusal of a controller's write to this object, unless a later try succeeded.
    pub fn refusal(&self, Entry { api, object }: Entry, since: Wall) -> Option<&Refusal> {
        let address = address(&api.resource, object.namespace(), &object.name);
        self.refusals.get(&address).filter(|refusal| refusal.at >= since)
    }

    /// Requests expire only after a full sweep, in which every check has said which it needs.
    pub fn end_sweep(&mut self, is_full: bool, context: &Context, counters: &mut Counters) {
        self.writes.end_sweep(is_full, context.now.steady, counters);
        if is_full && !context.is_offline() {
            self.pod_deletes.expire(context.now.steady);
        }
    }

    pub fn save(&mut self, saver: &mut Saver, context: &Context) {
        self.pod_deletes.save(saver, context);
        self.writes.save(saver);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.pod_deletes = PodDeletes::restore(restorer);
        self.writes = Writes::restore(restorer);
    }
}
