//! What a finding says about a force delete, and what it advises.

use super::diagnose::{Culprit, Diagnosis};
use super::state::{Forced, Incident, Reason, Sign};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::format::agree;
use crate::model::request::DeleteRoute;
use crate::sweep::{Cause, Suspect};

const UNSET_THE_GRACE: &str = "to leave the grace period unset.";
const CHECK_CONTAINERS: &str = "Make sure that the containers have stopped.";
const FENCE: &str = "Next time, power a dead node off, and only then taint it node.kubernetes.io/out-of-service=nodeshutdown:NoExecute.";

impl Cause for Diagnosis<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        self.incident.first.reason
    }

    fn explain(&self, _: &Suspect) -> Explanation {
        let (incident, pods) = (self.incident, name_pods(self.incident));
        let common = Explanation {
            severity: self.severity,
            confidence: self.confidence,
            actors: self.deleters.actors(),
            ..Explanation::default()
        };
        let callers = Text::list(&self.traces);
        let is_contested = incident.blame.as_ref().is_some_and(|blame| blame.contested);
        let came_from =
            text!("The request " {is_contested.then_some("probably ")} "came from " {callers} ".");
        let find_the_client = text!("Find the client, and change it " {UNSET_THE_GRACE});
        let (who, remedy) = match self.culprit {
            Culprit::Spec => return zero_in_spec(&pods, common),
            Culprit::Person => {
                (came_from, text!("Next time, leave out --force and --grace-period."))
            }
            Culprit::Automation => (came_from, text!("Change that client " {UNSET_THE_GRACE})),
            Culprit::Unverified => (
                text!("The admission webhook, which anyone can call, was told of " {callers} "."),
                text!("Confirm the client, and change it " {UNSET_THE_GRACE}),
            ),
            Culprit::NotRecorded | Culprit::NoRequestSource if !self.deleters.is_empty() => (
                self.deleters.tell("sent the request", false),
                text!("Confirm that client, and change it " {UNSET_THE_GRACE}),
            ),
            Culprit::NotRecorded => (
                text!("No audit record has arrived; check that the audit policy logs pod deletes."),
                find_the_client,
            ),
            Culprit::NoRequestSource => (
                text!(
                    "Only --audit-log, the audit intake or the admission webhook can name the actor."
                ),
                find_the_client,
            ),
        };
        let users =
            Text::list(incident.requests().map(|it| Text::user(it.caller.effective_user())));
        let users =
            text!({users} {(self.culprit == Culprit::Unverified).then_some(" (unverified)")});
        let actor =
            |unknown: &'static str| if users.is_empty() { unknown.into() } else { users.clone() };
        Explanation {
            summary: text!({actor("An unknown actor")} " force-deleted " {pods} "."),
            cause: text!({what_happened(incident)} " " {who}),
            short_cause: text!("forced by " {actor("an unknown actor")}),
            fix: advise(incident, &remedy),
            ..common
        }
    }
}

fn zero_in_spec(pods: &Text, common: Explanation) -> Explanation {
    Explanation {
        summary: text!("The spec of " {pods} " makes every delete a force delete."),
        cause: text!(
            "terminationGracePeriodSeconds is 0, so even a plain delete removes the pod before its containers have stopped."
        ),
        short_cause: text!("terminationGracePeriodSeconds is 0"),
        fix: Advice::without_command(
            "Set terminationGracePeriodSeconds in the pod template to the time that its containers need to stop; the default is 30. That starts a rollout.",
        ),
        ..common
    }
}

fn name_pods(incident: &Incident) -> Text {
    let Forced { pod, namespace, owner, .. } = &incident.first;
    match owner.as_deref().map(|owner| &owner.object) {
        Some(owner) if incident.count > 1 => {
            text!({Text::count(incident.count, "pod")} " of " {owner})
        }
        Some(owner) => {
            let owner = Text::in_namespace(owner.home(), format!("{} {}", owner.kind, owner.name));
            text!({pod} " of " {owner})
        }
        None if pod.name == "*" => text!("a collection of pods in " {Text::namespace(namespace)}),
        None => Text::and_others(pod, incident.count, "pod"),
    }
}

fn what_happened(incident: &Incident) -> Text {
    let forced = &incident.first;
    let request = match incident.requests().next().map(|blame| blame.route) {
        Some(DeleteRoute::Collection) => "A delete of a whole collection",
        Some(DeleteRoute::Eviction) => "An eviction",
        None if forced.evicted => "An eviction",
        _ => "A delete",
    };
    let what = match forced.reason {
        Reason::Escalated => "cut a graceful deletion short",
        _ => "removed the pod",
    };
    let nodes = match incident.nodes.len() {
        0 => text!("its node"),
        all => text!({agree(all as u64, "node ", "nodes ")} {Text::list(&incident.nodes)}),
    };
    let mut text = text!(
        {request} " with grace period 0 " {what} ", so its processes may still run on " {nodes} "."
    );
    if let Some(on_unready) = &incident.first_on_unready_node {
        let overdue = on_unready.was_due.and_then(|due| (on_unready.at - due).to_std().ok());
        let overdue = overdue.map(|late| text!(", and the pod's deletion was " {late} " overdue"));
        text.push(text!(" Node " {on_unready.node} " was not ready" {overdue} "."));
    }
    if forced.stateful {
        text.push(" Two pods may now share one identity and volume.");
    }
    if forced.sign == Sign::Request {
        text.push(" The log does not show whether the pod was running.");
    }
    text
}

/// `remedy` is for the pods whose node was ready.
fn advise(incident: &Incident, remedy: &Text) -> Advice {
    let text = match incident.on_unready_nodes {
        0 => text!({remedy} " " {CHECK_CONTAINERS}),
        all if all == incident.count => text!({CHECK_CONTAINERS} " " {FENCE}),
        _ => text!(
            {CHECK_CONTAINERS} " " {FENCE} " For the other pods: " {remedy}
        ),
    };
    match incident.first_on_unready_node.as_deref().unwrap_or(&incident.first).node.as_str() {
        "" => Advice::without_command(text),
        node => Advice::look(text, kubectl("", &["describe", &format!("nodes/{node}")])),
    }
}
