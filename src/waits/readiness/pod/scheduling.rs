//! A pod waits for the scheduler to give it a node.

use super::{FAILED_SCHEDULING, WaitingPod, held_up, volumes};
use crate::evidence::Investigation;
use crate::model::event::Event;
use crate::model::facts::StatusCondition;
use crate::model::message::Message;
use crate::waits::cause::{Category, RootCause};
use crate::waits::webhooks::{CallError, Obstacle};

pub(super) fn diagnose<'a>(
    pod: &WaitingPod<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let message = &cite_scheduler(pod, investigation);
    if let Some(cause) = volumes::blocks_scheduling(pod, message) {
        return cause;
    }
    if pod.pod.common.is_binding_refused
        && let Some(obstacle) = Obstacle::named_in(message, investigation)
    {
        let fix = match &obstacle {
            Obstacle::Broken { webhook, fault, .. } => webhook.fix(fault),
            _ => pod.look(CallError::of(message).advice()),
        };
        obstacle.cite(investigation);
        return held_up("a webhook", "cannot be bound to a node", message, fix).behind(&obstacle);
    }
    let keeps_pods_apart = message.contains("anti-affinity") || message.contains("topology spread");
    match pod.pod.common.waiting.as_deref() {
        Some("SchedulingGated") => held_up(
            "SchedulingGated",
            "has scheduling gates",
            message,
            pod.look("Find out why the controller that owns the gate has not removed it."),
        )
        .in_category(Category::UnderWay),
        None if message.is_empty() => held_up(
            "the scheduler",
            "has had no verdict from a scheduler",
            message,
            pod.look("Check that the scheduler in the pod's schedulerName runs."),
        )
        .inferred(),
        _ if message.contains("didn't have free ports") => held_up(
            "a host port in use",
            "needs a host port that is taken",
            message,
            pod.look(
                "Free the port or choose another. If an old pod of this workload has it, set maxSurge to 0 and maxUnavailable to 1 or more, so that it stops first.",
            ),
        ),
        _ if keeps_pods_apart && pod.old_pods().next().is_some() => held_up(
            "anti-affinity or topology spread",
            "fits no node while the old pods run",
            message,
            pod.look(
                "If the rule keeps this workload's own pods apart, an old pod must stop first: set maxUnavailable to 1 or more, or add pod-template-hash to the rule's matchLabelKeys. Otherwise add a node that fits.",
            ),
        ),
        _ => held_up(
            "Unschedulable",
            "fits no node",
            message,
            pod.look(
                "Add or free a node that fits, or change the pod's requests, affinity or tolerations.",
            ),
        ),
    }
}

/// Returns its reason: from the pod's condition, or else from its Event.
fn cite_scheduler(pod: &WaitingPod, investigation: &mut Investigation) -> Message {
    let mut messages = Vec::new();
    if let Some(condition) = pod.facts.as_ref().and_then(|facts| facts.condition("PodScheduled")) {
        let message = without_preemption(&condition.message);
        messages.push(message.clone());
        investigation.cite_condition(pod.entry, &StatusCondition { message, ..condition.clone() });
    }
    if let Some(event) = pod.warning(&[FAILED_SCHEDULING]) {
        let message = without_preemption(&event.message);
        messages.push(message.clone());
        investigation.cite_event(&Event { message, ..event.clone() });
    }
    messages.into_iter().find(|message| !message.is_empty()).unwrap_or_default()
}

/// The scheduler goes on to say what it tried next, which only repeats its reason.
fn without_preemption(message: &Message) -> Message {
    let text = message.to_parse();
    let marks = [" preemption:", " no new claims to deallocate"];
    let end = marks.iter().filter_map(|mark| text.find(mark)).min().unwrap_or(text.len());
    Message::new(text[..end].trim_end_matches(['.', ',', ' ']))
}
