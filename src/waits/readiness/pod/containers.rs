//! A pod that has a node waits for its containers to start and to become ready.

use super::{WaitingPod, held_up, volumes};
use crate::evidence::Investigation;
use crate::finding::fix::{Advice, kubectl_on};
use crate::finding::text::{Text, text};
use crate::model::facts::ContainerFacts;
use crate::model::message::Message;
use crate::model::pod::Phase;
use crate::waits::cause::{Category, RootCause};

const CRASH_LOOP: &str = "CrashLoopBackOff";

pub(super) fn diagnose<'a>(
    pod: &WaitingPod<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let reason = pod.pod.common.waiting.as_deref().unwrap_or_default();
    let container = worst_container(pod, reason);
    let (state, advice) = match reason {
        _ if reason.contains("Image") => (
            "cannot pull its image",
            "Check the image's name and tag, the pull secret, and that the node reaches the registry.",
        ),
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => (
            "cannot create or start a container",
            "Create the ConfigMap, Secret or key that the container needs, or correct its command or security context.",
        ),
        CRASH_LOOP => return crash_loop(pod, container, investigation),
        "" if container.is_some_and(|container| is_between_crashes(pod, container)) => {
            return crash_loop(pod, container, investigation);
        }
        "" if pod.pod.phase == Phase::Running => return not_ready(pod, investigation),
        _ => return not_started(pod, investigation),
    };
    let message = container.map(|it| cite(pod, it, investigation)).unwrap_or_default();
    let cause = held_up(pod.reason(), state, &message, pod.look(advice));
    pod.lacking_config(cause.in_category(Category::Container), &message)
}

/// The one that waits for this reason, or else the one that has restarted most. The facts can be a
/// few seconds behind the reason.
fn worst_container<'p>(pod: &'p WaitingPod, reason: &str) -> Option<&'p ContainerFacts> {
    pod.facts.as_ref()?.containers.iter().rev().max_by_key(|container| {
        (!reason.is_empty() && container.waiting == reason, !container.is_ready, container.restarts)
    })
}

fn is_between_crashes(pod: &WaitingPod, container: &ContainerFacts) -> bool {
    let is_known = pod.rollout.crash_looping_pod == Some(pod.entry.object.uid);
    let backs_off = pod.warning(&["BackOff"]).is_some();
    container.restarts > 1 && (!container.is_running || backs_off || is_known)
}

/// Returns the container's message, unless that only repeats its reason.
fn cite(
    pod: &WaitingPod,
    container: &ContainerFacts,
    investigation: &mut Investigation,
) -> Message {
    let ContainerFacts { name, waiting, message, restarts, .. } = container;
    let text = text!(
        "Container " {name} " has restartCount " {restarts}
        {(!waiting.is_empty()).then(|| text!(" and waits with " {waiting}))}
        {text!(": " {message}).beside(message)}
    );
    investigation.cite_field(pod.entry, text);
    if waiting == CRASH_LOOP { Message::default() } else { message.clone() }
}

fn crash_loop<'a>(
    pod: &WaitingPod,
    container: Option<&ContainerFacts>,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    let Some(container @ ContainerFacts { name, restarts, last_exit, .. }) = container else {
        let fix = pod.look("Read the log of its last run, with kubectl logs --previous.");
        return held_up(CRASH_LOOP, "keeps crashing", &Message::default(), fix)
            .in_category(Category::Container);
    };
    let since = pod.entry.object.created().map(|at| text!(" since it was made at " {at}));
    let count = Text::count((*restarts).into(), "restart");
    let state = text!(
        "keeps crashing" {(*restarts > 0).then(|| text!(", with " {count} {since}))}
        {last_exit.as_ref().map(|it| text!(". Its last exit code was " {it.code} " (" {it.reason} ")"))}
    );
    let logs = kubectl_on("logs", pod.entry, &[&format!("--container={name}"), "--previous"]);
    let fix = Advice::look("Read the log of its last run.", logs);
    held_up(CRASH_LOOP, state, &cite(pod, container, investigation), fix)
        .in_category(if *restarts > 0 { Category::CrashLoop } else { Category::Container })
}

fn not_started<'a>(
    pod: &WaitingPod<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let mut containers = pod.facts.iter().flat_map(|facts| &facts.containers);
    if let Some(init) = containers.find(|it| it.is_init && it.is_running && !it.is_ready) {
        let logs = kubectl_on("logs", pod.entry, &[&format!("--container={}", init.name)]);
        return held_up(
            "an init container",
            text!("waits for its init container " {init.name}),
            &Message::default(),
            Advice::look("Read that container's log.", logs),
        )
        .in_category(Category::InitContainer);
    }
    // The sandbox comes after the volumes, so its failure shows that they are mounted.
    if let Some(message) = pod.cite_warning(&["FailedCreatePodSandBox"], investigation) {
        let advice = "Check the node's network plugin and container runtime, and whether it has run out of addresses.";
        return held_up(
            "a sandbox that is not created",
            "gets no sandbox",
            &message,
            pod.look(advice),
        );
    }
    volumes::blocks_start(pod, investigation).unwrap_or_else(|| {
        let message = pod.warnings.first().map(|event| event.message.clone()).unwrap_or_default();
        let fix = pod.look("Read the pod's events, and the kubelet's log on its node.");
        let category = if pod.is_pulling { Category::UnderWay } else { Category::Other };
        held_up(pod.reason(), "has not started", &message, fix).in_category(category)
    })
}

fn not_ready<'a>(pod: &WaitingPod, investigation: &mut Investigation) -> RootCause<'a> {
    let ready = pod.facts.as_ref().and_then(|facts| facts.condition("Ready"));
    if let Some(ready) = ready.filter(|ready| ready.reason == "ReadinessGatesNotReady") {
        investigation.cite_condition(pod.entry, ready);
        let fix = pod.look("Check the controller that sets the gate's condition.");
        return held_up("a readiness gate", "waits for a readiness gate", &ready.message, fix);
    }
    let message = pod.cite_warning(&["Unhealthy", "ProbeError"], investigation).unwrap_or_default();
    held_up(
        "a readiness probe that does not pass",
        "runs, but a startup or readiness probe does not pass",
        &message,
        pod.look("Check the probe's port and path, and the container's log."),
    )
    .in_category(Category::Container)
    .inferred_if(message.is_empty())
}
