//! The causes that hold a CRD or a namespace when nothing in it can be seen to.

use super::Inquiry;
use crate::checks::stuck_deletion::cause::{Cause, Need};
use crate::checks::stuck_deletion::signs::requested;
use crate::checks::stuck_deletion::webhook::{self, Obstacle};
use crate::checks::stuck_deletion::words::Words;
use crate::checks::webhooks::{Call, Operation};
use crate::k8s::resources::NAMESPACES;

impl<'a> Inquiry<'_, 'a, '_> {
    pub fn instances(&mut self) -> Cause<'a> {
        let (sweep, resource) = (self.sweep, &*self.held.object.name);
        let is_failure = |words: &Words| matches!(words, Words::Condition(condition) if condition.reason == "InstanceDeletionFailed");
        let failure = self.cite_condition(self.held, "Terminating").filter(is_failure);
        let message = failure.as_ref().and_then(Words::message);
        let named =
            message.and_then(|message| webhook::named_in(message, sweep, &mut self.investigation));
        // Each new attempt replaces the failure with InstanceDeletionInProgress for a while.
        match named.or_else(|| webhook::broken_conversion(resource, sweep, &mut self.investigation))
        {
            Some(obstacle) => Cause::Webhook { obstacle, need: Need::Emptying, report: failure },
            None => {
                let warning = if failure.is_none() { self.unseen_warning(resource) } else { None };
                let are_listed = sweep.context.cluster.coverage.is_listed(resource, "");
                warning.unwrap_or(Cause::Instances { failure, are_listed })
            }
        }
    }

    pub fn unknown(&mut self) -> Cause<'a> {
        let held = self.held;
        if held.api.resource != NAMESPACES {
            return Cause::Unknown;
        }
        for kind in [
            "NamespaceDeletionContentFailure",
            "NamespaceDeletionGroupVersionParsingFailure",
            "NamespaceContentRemaining",
        ] {
            self.cite_condition(held, kind);
        }
        // Its controller finishes with an update of this subresource, and then a delete.
        let finalize = Call { subresource: "finalize", ..Call::on(Operation::Update, held) };
        match self.in_the_way(finalize).filter(Obstacle::is_broken) {
            Some(obstacle) => Cause::Webhook { obstacle, need: Need::Update(held), report: None },
            None => Cause::Unknown,
        }
    }

    fn unseen_warning(&mut self, resource: &str) -> Option<Cause<'a>> {
        let cluster = self.sweep.context.cluster;
        if cluster.coverage.is_listed(resource, "") {
            return None;
        }
        let api = cluster.catalog.types().iter().find(|api| api.resource == resource)?;
        let event = self.heard.warnings.latest(api, requested(self.held))?;
        self.investigation.cite_event(event);
        Some(Cause::UnseenWarning(Box::new(event.clone())))
    }
}
