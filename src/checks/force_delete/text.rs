//! What a finding says about a force delete, and what it advises.

use super::book::{Blame, Incident};
use super::diagnosis::Diagnosis;
use super::forced::{Forced, Reason, Sign};
use crate::checks::advice::{fix, kubectl};
use crate::checks::callers::Trace;
use crate::finding::{Evidence, EvidenceSource, Finding, Fix, ObjectRef};
use crate::format::{agree, and_others, count, list, span, time};
use crate::model::request::{DeleteRoute, Grace};

const UNSET_THE_GRACE: &str =
    "to leave the grace period unset, so that the pod gets the time that its spec asks for.";
const CHECK_CONTAINERS: &str = "Make sure that the containers have really stopped.";
const FENCE: &str = "On a node that does not answer, a graceful delete never ends. The safe way is to power the node off or fence it, and only then to taint it node.kubernetes.io/out-of-service=nodeshutdown:NoExecute; Kubernetes then deletes its pods and detaches their volumes.";

pub fn describe(
    finding: &mut Finding,
    incident: &Incident,
    owner: Option<&ObjectRef>,
    diagnosis: Diagnosis,
) {
    let pods = name_pods(incident, owner);
    finding.confidence = diagnosis.confidence(incident);
    finding.evidence = evidence(incident);
    finding.fix = advise(incident, &diagnosis);
    let who = match diagnosis {
        Diagnosis::ZeroInSpec => {
            finding.summary = format!("The spec of {pods} makes every delete a force delete.");
            finding.cause = "terminationGracePeriodSeconds is 0, so even a plain delete removes the pod before its containers have stopped. Whoever deleted it is not at fault.".to_owned();
            finding.short_cause = "terminationGracePeriodSeconds is 0".to_owned();
            return;
        }
        Diagnosis::Person(blame, trace) | Diagnosis::Automation(blame, trace) => {
            let came = if blame.contested { "probably came" } else { "came" };
            let sentence = format!("The request {came} from {}.", trace.describe());
            finding.related.extend(trace.related);
            finding.actors.push(trace.actor);
            sentence
        }
        Diagnosis::Claimed(traces) => {
            let names = list(traces.iter().map(Trace::describe));
            for trace in traces {
                finding.related.extend(trace.related);
                finding.actors.push(trace.actor);
            }
            format!("The admission webhook was told of {names}. That is unverified: anyone who can reach it can send a review.")
        }
        Diagnosis::NotRecorded => "No audit or admission record of the request has arrived, so the actor is unknown; check that the audit policy logs pod deletes.".to_owned(),
        Diagnosis::NoRequestSource => "A watch never says who: to learn the actor, give Plumbline --audit-log, the audit intake or the admission webhook.".to_owned(),
    };
    let claimed = list(incident.claims.iter().map(|claim| claim.caller.effective_user()));
    let claimed = (!claimed.is_empty()).then(|| format!("{claimed} (unverified)"));
    let user = incident.user().map(|user| user.as_str()).or(claimed.as_deref());
    finding.summary = format!("{} force-deleted {pods}.", user.unwrap_or("An unknown actor"));
    finding.cause = format!("{} {who}", what_happened(incident));
    finding.short_cause = format!("forced by {}", user.unwrap_or("an unknown actor"));
}

fn name_pods(incident: &Incident, owner: Option<&ObjectRef>) -> String {
    let Forced { pod, namespace, .. } = &incident.first;
    match owner {
        Some(owner) if incident.count > 1 => format!("{} of {owner}", count(incident.count, "pod")),
        Some(owner) => format!("{pod} of {} {}", owner.kind, owner.name),
        None if pod.name == "*" => format!("a collection of pods in {namespace}"),
        None => and_others(pod, incident.count, "pod"),
    }
}

fn what_happened(incident: &Incident) -> String {
    let forced = &incident.first;
    let request = match incident.requests().next().map(|blame| blame.route) {
        Some(DeleteRoute::Collection) => "A delete of a whole collection",
        Some(DeleteRoute::Eviction) => "An eviction",
        None if forced.evicted => "An eviction",
        _ => "A delete",
    };
    let what = match forced.reason {
        Reason::Escalated => "cut a graceful deletion short",
        _ => "removed the pod without waiting for the kubelet",
    };
    let nodes = match incident.nodes.len() {
        0 => "its node".to_owned(),
        all => format!("{} {}", agree(all as u64, "node", "nodes"), list(&incident.nodes)),
    };
    let mut text = format!(
        "{request} with grace period 0 {what}, last at {}, so its processes may still run on {nodes}.",
        time(incident.last)
    );
    if let Some(stranded) = &incident.first_on_unready_node {
        let overdue = stranded.was_due.and_then(|due| (stranded.at - due).to_std().ok());
        let overdue =
            overdue.map(|late| format!(", and the pod's deletion was {} overdue", span(late)));
        text += &format!(" Node {} was not ready{}.", stranded.node, overdue.unwrap_or_default());
    }
    if forced.stateful {
        text += " The StatefulSet starts its replacement at once: two pods may now share one identity and volume.";
    }
    if forced.sign == Sign::Request {
        text += " The log does not show whether the pod was running; for a finished or unscheduled one this is harmless.";
    }
    text
}

fn advise(incident: &Incident, diagnosis: &Diagnosis) -> Fix {
    let on_ready_node = match diagnosis {
        Diagnosis::ZeroInSpec => {
            let text = "Set terminationGracePeriodSeconds in the pod template to the time that its containers need to stop; the default is 30. That starts a rollout.";
            return Fix { text: text.to_owned(), ..Fix::default() };
        }
        Diagnosis::Person(..) => {
            "A person may choose this. Without --force and --grace-period, the pod gets the time that its spec asks for.".to_owned()
        }
        Diagnosis::Automation(..) => format!("Change that client {UNSET_THE_GRACE}"),
        Diagnosis::Claimed(_) => format!("Confirm the client, and change it {UNSET_THE_GRACE}"),
        Diagnosis::NotRecorded | Diagnosis::NoRequestSource => {
            format!("Find the client, and change it {UNSET_THE_GRACE}")
        }
    };
    let text = match incident.on_unready_nodes {
        0 => format!("{on_ready_node} {CHECK_CONTAINERS}"),
        all if all == incident.count => format!("{CHECK_CONTAINERS} {FENCE}"),
        _ => format!(
            "{CHECK_CONTAINERS} {FENCE} Other pods were on nodes that were ready. {on_ready_node}"
        ),
    };
    let node = &incident.first_on_unready_node.as_deref().unwrap_or(&incident.first).node;
    if node.is_empty() {
        return Fix { text, ..Fix::default() };
    }
    fix(text, kubectl("", &["describe", &format!("nodes/{node}")]))
}

fn evidence(incident: &Incident) -> Vec<Evidence> {
    let forced = &incident.first;
    let of_pod = |source, text, at| Evidence {
        source,
        object: forced.pod.clone(),
        text,
        at: Some(at),
        file: None,
    };
    let unready = incident.first_on_unready_node.as_ref().map(|stranded| Evidence {
        object: ObjectRef::new("v1", "Node", "", &stranded.node),
        ..of_pod(EvidenceSource::Condition, "Ready was not True".to_owned(), stranded.at)
    });
    let requests = incident
        .requests()
        .map(|blame| of_pod(EvidenceSource::Audit, request_text(blame), blame.received));
    let state = match (forced.sign, forced.reason) {
        (Sign::Request | Sign::RequestAndPod, _) => None,
        (Sign::State, _) => Some("It has deletionGracePeriodSeconds 0, and has not finished"),
        (Sign::Step, Reason::ZeroInSpec) => {
            Some("It was deleted with terminationGracePeriodSeconds 0")
        }
        (Sign::Step, _) => Some("deletionGracePeriodSeconds became 0 before the pod had finished"),
    };
    let state = state.map(|text| of_pod(EvidenceSource::Field, text.to_owned(), forced.at));
    unready.into_iter().chain(requests).chain(state).collect()
}

fn request_text(blame: &Blame) -> String {
    let request = match blame.route {
        DeleteRoute::Direct => "a delete",
        DeleteRoute::Eviction => "an eviction",
        DeleteRoute::Collection => "a delete of its collection",
    };
    let grace = match blame.grace {
        Grace::Zero => " with grace period 0",
        Grace::NotZero | Grace::Unseen => "; the record shows no grace period",
    };
    let source = if blame.caller.is_unverified { "An unverified review says that " } else { "" };
    format!("{source}{} sent {request}{grace}", blame.caller.effective_user())
}
