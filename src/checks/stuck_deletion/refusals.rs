//! The refused updates and deletes that an audit log has shown.

use hashbrown::HashMap;

use crate::k8s::control_plane::Component;
use crate::k8s::finalizers::is_client_tool;
use crate::model::Name;
use crate::model::message::Message;
use crate::model::request::{Action, Request, WriteVerb};
use crate::model::table::Entry;
use crate::model::time::Wall;

/// A controller repeats a refused write, so one that was pushed out soon comes back.
const MAX_REFUSALS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub user: Name,
    /// The start of the user agent, which is also the client's default field manager.
    pub program: Name,
    pub is_by_controller_manager: bool,
    pub verb: WriteVerb,
    pub message: Message,
    pub at: Wall,
}

/// The latest for each resource, namespace and name.
#[derive(Default)]
pub struct Refusals(HashMap<(Name, Name, Name), Refusal>);

impl Refusals {
    /// Returns whether it is the object's first.
    pub fn note(&mut self, request: &Request) -> bool {
        let Action::Write(write) = &request.action else { return false };
        if write.verb == WriteVerb::Create || write.name.is_empty() || !write.subresource.is_empty()
        {
            return false;
        }
        let key = || (write.resource.clone(), write.namespace.clone(), write.name.clone());
        let user = &request.caller.user;
        let Some(message) = write.refusal.clone() else {
            if write.succeeded()
                && !self.0.is_empty()
                && self.0.get(&key()).is_some_and(|known| known.user == *user)
            {
                self.0.remove(&key());
            }
            return false;
        };
        let program = request
            .caller
            .agent
            .as_deref()
            .and_then(|agent| agent.split('/').next())
            .unwrap_or_default();
        if is_client_tool(program) {
            return false;
        }
        if self.0.len() >= MAX_REFUSALS {
            self.forget_older_half();
        }
        let refusal = Refusal {
            user: user.clone(),
            program: program.into(),
            is_by_controller_manager: request.caller.component()
                == Some(Component::ControllerManager),
            verb: write.verb,
            message,
            at: request.completed,
        };
        self.0.insert(key(), refusal).is_none()
    }

    pub fn of(&self, entry: Entry, since: Wall) -> Option<&Refusal> {
        let key = (
            entry.api.resource.clone(),
            entry.object.namespace().clone(),
            Name::from(&*entry.object.name),
        );
        self.0.get(&key).filter(|refusal| refusal.at >= since)
    }

    fn forget_older_half(&mut self) {
        let mut times: Vec<Wall> = self.0.values().map(|refusal| refusal.at).collect();
        let middle = times.len() / 2;
        let median = *times.select_nth_unstable(middle).1;
        self.0.retain(|_, refusal| refusal.at > median);
    }
}
