//! A pod waits for its kubelet, until that has stopped it and set its grace period to 0.

use super::refused::{self, Need};
use crate::evidence::Investigation;
use crate::evidence::statement::Statement;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::text;
use crate::k8s::resources::NODES;
use crate::model::Name;
use crate::model::table::Entry;
use crate::waits::Blocker;
use crate::waits::cause::{Precedence, Reason, RootCause, look_at};
use crate::waits::webhooks::{Call, Obstacle, Operation};

/// The kubelet's Events about a pod that it cannot stop or clean up after.
const FAILURES: &[&str] =
    &["FailedKillPod", "ExceededGracePeriod", "FailedUnMount", "FailedUnmapDevice"];
const READ_LOGS: &str = "Read the logs of the kubelet and the container runtime on that node. A force delete hides the pod and may leave it running.";

/// `None` unless it is a pod that a kubelet has yet to finish.
pub fn blocker<'a>(pod: Entry<'a>, investigation: &Investigation<'a, '_>) -> Option<Blocker<'a>> {
    let name = pod.object.pod()?.node.as_ref().filter(|_| pod.object.grace_seconds() != Some(0))?;
    let node = investigation.index.named(NODES, "", name);
    let is_down = match investigation.index.node(name) {
        Some(status) => !status.ready,
        None => node.is_none() && investigation.context.cluster.coverage.is_listed(NODES, ""),
    };
    Some(if is_down {
        Blocker::NodeUnresponsive { name, node }
    } else {
        Blocker::Kubelet { node: name }
    })
}

pub fn node_unresponsive<'a>(
    name: &Name,
    node: Option<Entry<'a>>,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    let (state, fix) = match node {
        Some(node) => {
            investigation.cite_condition_named(node, "Ready");
            let advice = "Bring the node back. If it is really shut down, taint it node.kubernetes.io/out-of-service or delete the Node, and the controller manager removes its pods. Do neither, and force no delete, while it may still be running them.";
            ("not ready", look_at(node, advice))
        }
        None => {
            let advice = "The controller manager removes the pods of a deleted Node within about a minute. Check that it runs, and read its log for errors of the pod garbage collector.";
            let on_node = format!("--field-selector=spec.nodeName={name}");
            let command = kubectl("", &["get", "pods", "--all-namespaces", &on_node]);
            ("gone", Advice::look(advice, command))
        }
    };
    RootCause::new(
        Reason::NodeUnresponsive,
        text!("node " {name} " is " {state}),
        text!("is on node " {name} ", whose kubelet cannot confirm that its containers have stopped."),
        fix,
    )
    .blocked_by(node)
}

pub fn diagnose<'a>(
    pod: Entry<'a>,
    node: &Name,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    if let Some(cause) = reported_failure(pod, node, investigation) {
        return cause;
    }
    if let Some(obstacle) = Obstacle::to(Call::on(Operation::Delete, pod), investigation)
        && (obstacle.is_broken() || pod.object.has_finished())
    {
        return refused::by(&obstacle, pod, Need::LastDelete, None, investigation);
    }
    RootCause::new(
        Reason::Unknown,
        text!("the kubelet on " {node} " has not finished the pod"),
        text!(
            "is past its grace period, but the kubelet on " {node}
            " has not confirmed that it stopped. A container or a volume unmount may hang there."
        ),
        look_at(pod, READ_LOGS),
    )
    .inferred()
}

pub fn reported_failure<'a>(
    pod: Entry,
    node: &Name,
    investigation: &mut Investigation,
) -> Option<RootCause<'a>> {
    let events = investigation.events(pod)?;
    let event = events.iter().find(|event| {
        FAILURES.contains(&event.reason.as_str())
            && event.last.is_none_or(|at| at >= pod.object.deletion_requested())
    })?;
    investigation.cite_event(event);
    let fails = text!("the kubelet on " {node} " fails to stop ");
    let cause = RootCause::new(
        Reason::ControllerWaiting,
        text!({fails} "the pod"),
        text!("is past its grace period, and " {fails} "it: " {Statement::Event(event.clone())} "."),
        look_at(pod, READ_LOGS),
    );
    let events = vec![(pod.object.uid, event.reason.clone())];
    Some(RootCause { events, ..cause }.with_precedence(Precedence::ReportedFailure))
}
