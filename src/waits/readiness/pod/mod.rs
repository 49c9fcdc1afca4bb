//! A pod that is not ready waits for its node, the scheduler, its volumes or its containers.

mod containers;
mod scheduling;
mod volumes;

use super::ending_with;
use super::job;
use super::workload::{Rollout, down_node, is_ready};
use crate::evidence::Investigation;
use crate::finding::ObjectRef;
use crate::finding::fix::Advice;
use crate::finding::text::{Text, text};
use crate::k8s::resources::JOBS;
use crate::model::event::Event;
use crate::model::facts::{Field, ObjectFacts};
use crate::model::message::Message;
use crate::model::pod::Pod;
use crate::model::table::Entry;
use crate::model::value_hash;
use crate::model::workload::WorkloadKind;
use crate::waits::cause::{Category, RootCause, look_at};

pub use volumes::{pending_pvcs, unbound_pvc};

const FAILED_SCHEDULING: &str = "FailedScheduling";

/// What is known of one pod of a rollout.
struct WaitingPod<'a, 'p> {
    entry: Entry<'a>,
    pod: &'a Pod,
    facts: Option<ObjectFacts>,
    /// Its Warning Events that may still hold, newest first.
    warnings: Vec<&'p Event>,
    /// The kubelet's last word is that it pulls an image.
    is_pulling: bool,
    rollout: &'p Rollout<'a>,
}

/// `None` if it is not a pod.
pub fn diagnose<'a>(
    entry: Entry<'a>,
    rollout: &Rollout<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let pod = entry.object.pod()?;
    if rollout.entry.api.resource == JOBS
        && let Some(cause) = job::kept_alive(rollout.entry, entry, investigation)
    {
        return Some(cause);
    }
    let facts = investigation.object(entry);
    let events = investigation.events(entry).unwrap_or_default();
    let all_warnings = || events.iter().filter(|event| event.warning);
    let may_hold = |event: &&Event| pod.node.is_none() || event.reason != FAILED_SCHEDULING;
    let warnings = all_warnings().filter(may_hold).collect();
    let is_pulling = events.first().is_some_and(|event| event.reason == "Pulling");
    let waiting = WaitingPod { entry, pod, facts, warnings, is_pulling, rollout };
    let mut cause = waiting.cause(investigation);
    if let Some(latest) = waiting.warnings.first().filter(|it| it.reason != FAILED_SCHEDULING) {
        investigation.cite_event(latest);
    }
    for other in &rollout.waiting {
        cause.events.extend(all_warnings().map(|event| (other.object.uid, event.reason.clone())));
    }
    // What another pod of the workload waits for is the same finding.
    cause.shared = Some(rollout.entry.into());
    Some(cause)
}

/// `state` completes a sentence about the pod, and `message` is what Kubernetes says of that.
fn held_up<'a>(
    obstacle: impl Into<Text>,
    state: impl Into<Text>,
    message: &Message,
    fix: Advice,
) -> RootCause<'a> {
    let headline = text!("pods held up by " {obstacle.into()});
    let text = text!({state.into()} {ending_with(message)});
    RootCause { headline, text, fix, ..RootCause::default() }
}

impl<'a> WaitingPod<'a, '_> {
    fn cause(&self, investigation: &mut Investigation<'a, '_>) -> RootCause<'a> {
        if let Some(node) = down_node(self.entry, investigation.index) {
            investigation.cite_field(node, "It is not ready");
            let cause = held_up(
                "a node that is not ready",
                "cannot go on, since that node is not ready",
                &Message::default(),
                look_at(
                    node,
                    "Bring the node back. If it is gone for good, make sure that it is powered off, and then taint it node.kubernetes.io/out-of-service.",
                ),
            );
            return RootCause { below: vec![node.into()], ..cause.blocked_by([node]) };
        }
        let mut cause = match self.pod.node {
            None => scheduling::diagnose(self, investigation),
            Some(_) => containers::diagnose(self, investigation),
        };
        cause.fix.text.push(self.template_advice(&cause.category, investigation));
        cause
    }

    /// What to do if the pod template has a part in the fault.
    fn template_advice(
        &self,
        category: &Category,
        investigation: &mut Investigation,
    ) -> Option<&'static str> {
        let rollout = self.rollout;
        // `kubectl rollout undo` does not know other kinds, and an owner would revert it.
        let workload = rollout.workload.filter(|_| rollout.entry.object.controller().is_none())?;
        let is_stateful = workload.kind == WorkloadKind::StatefulSet;
        if is_stateful && self.has_earlier_template(investigation) {
            return Some(
                " This pod still has an earlier template, and a StatefulSet does not replace a pod that is not ready. If the current template fixes the fault, delete the pod.",
            );
        }
        let only_new_pods_fail = match workload.kind {
            WorkloadKind::Deployment => {
                rollout.pods.iter().all(|pod| rollout.is_in_newest_set(*pod) != is_ready(*pod))
            }
            _ => usize::try_from(workload.updated) == Ok(rollout.waiting.len()),
        };
        let can_go_back =
            rollout.revisions.len() > 1 && (!is_stateful || workload.between_revisions);
        let is_in_template =
            matches!(category, Category::Container | Category::InitContainer | Category::CrashLoop);
        (only_new_pods_fail && can_go_back && is_in_template).then_some(if is_stateful {
            " Only the new template's pods fail. To go back, use kubectl rollout undo, and then delete the waiting pod, which a StatefulSet does not replace by itself."
        } else {
            " Only the new template's pods fail. To go back, use kubectl rollout undo."
        })
    }

    fn has_earlier_template(&self, investigation: &mut Investigation) -> bool {
        let Some(set) = investigation.object(self.rollout.entry) else { return false };
        let label = value_hash("controller-revision-hash");
        let revision = self.facts.as_ref().and_then(|facts| facts.label(label));
        let wanted = set.field(Field::UpdateRevision).map(|name| value_hash(name));
        revision.zip(wanted).is_some_and(|(revision, wanted)| revision != wanted)
    }

    /// The other pods of the rollout that this one replaces, and that are not being deleted.
    fn old_pods(&self) -> impl Iterator<Item = Entry<'a>> {
        let is_new = self.rollout.is_in_newest_set(self.entry);
        self.rollout.pods.iter().copied().filter(move |other| {
            is_new && !self.rollout.is_in_newest_set(*other) && other.object.deletion.is_none()
        })
    }

    /// The reason that its status gives, such as `ImagePullBackOff`.
    fn reason(&self) -> Text {
        self.pod.common.waiting.as_ref().map_or(text!("the kubelet"), |reason| text!({ reason }))
    }

    /// Has the chain end at the ConfigMap or Secret of which the kubelet says that it is not found.
    fn lacking_config(&self, mut cause: RootCause<'a>, message: &Message) -> RootCause<'a> {
        let missing = [("configmap \"", "ConfigMap"), ("secret \"", "Secret")]
            .into_iter()
            .find_map(|(mark, kind)| {
                let (name, _) =
                    message.to_parse().split_once(mark)?.1.split_once("\" not found")?;
                let field = if kind == "Secret" { Field::UsedSecret } else { Field::UsedConfigMap };
                let name = self.facts.as_ref()?.values(field).find(|used| *used == name)?;
                Some(ObjectRef::new("v1", kind, self.entry.object.namespace(), name))
            });
        if let Some(missing) = missing {
            cause.root_cause = Some(text!({Text::kind_and_name(&missing)} " does not exist"));
            cause.fix.text =
                text!("Create " {missing} ", or correct its name in the pod template.");
            cause.below.push(missing);
        }
        cause
    }

    fn look(&self, advice: &'static str) -> Advice {
        look_at(self.entry, advice)
    }

    fn warning(&self, reasons: &[&str]) -> Option<&Event> {
        self.warnings.iter().copied().find(|event| reasons.contains(&event.reason.as_str()))
    }

    /// Returns its message.
    fn cite_warning(&self, reasons: &[&str], investigation: &mut Investigation) -> Option<Message> {
        let event = self.warning(reasons)?;
        investigation.cite_event(event);
        Some(event.message.clone())
    }
}
