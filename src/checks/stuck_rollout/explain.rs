//! The words for a stuck rollout. Those for what it waits for are in `waits`.

use strum::{IntoStaticStr, VariantNames};

use super::diagnose::{StuckWorkload, WaitsFor};
use crate::finding::Confidence;
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl, kubectl_on};
use crate::finding::text::{Text, text};
use crate::model::workload::Workload;
use crate::sweep::{Cause, Suspect, Symptom};

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    DeadlineExceeded,
    ReplicaFailure,
    NoProgress,
    NotObserved,
}

impl Cause for StuckWorkload<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        match self.cause {
            WaitsFor::Admission(_) => Reason::ReplicaFailure,
            _ if self.is_past_deadline => Reason::DeadlineExceeded,
            _ => Reason::NoProgress,
        }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let summary = self.summary(suspect.count);
        let read_conditions = "Read its events and conditions.";
        let (short_cause, rest, advice, confidence) = match &self.cause {
            WaitsFor::Admission(chain) => {
                return chain.cause.explain(summary, chain.tell("It"), chain.links());
            }
            WaitsFor::Pod { pod, chain, tally } => {
                // A cause that is the node names it.
                let is_node = chain.cause.below.iter().any(|it| it.kind == "Node");
                let node = pod.object.pod().and_then(|pod| pod.node.as_ref()).filter(|_| !is_node);
                let place = node.map(|node| text!(" on node " {node}));
                let subject = text!({pod.api.kind} " " {pod.object.name} {place});
                let cause = text!("It has " {tally} ". " {chain.tell_from(1, subject)});
                return chain.cause.explain(summary, cause, chain.links());
            }
            WaitsFor::NextPod if self.rollout.workload.is_none() => (
                "no new pod is left",
                "None of its pods waits now, so its controller has removed the new ones or has made none.",
                read_conditions,
                Confidence::Inferred,
            ),
            WaitsFor::NextPod => (
                "no new pod is created",
                "None of its pods is seen waiting, so the next one is not being created.",
                read_conditions,
                Confidence::Inferred,
            ),
            WaitsFor::UnseenPods => (
                "its pods are not in view",
                "Its pods are not in view, so what they wait for is unknown.",
                "Read its events, and those of its pods.",
                Confidence::Observed,
            ),
        };
        Explanation {
            confidence,
            summary,
            cause: rest.into(),
            short_cause: short_cause.into(),
            fix: Advice::look(advice, kubectl_on("describe", self.rollout.entry, &[])),
            ..Explanation::default()
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        self.symptoms.clone()
    }
}

impl StuckWorkload<'_> {
    fn summary(&self, workloads: u64) -> Text {
        let entry = self.rollout.entry;
        if workloads > 1 {
            let all = Text::and_others(entry, workloads, "workload");
            return text!("One webhook stops the rollouts of " {all} ".");
        }
        let state =
            if self.is_past_deadline { "is past its progress deadline" } else { "is stuck" };
        let counts = self.rollout.workload.map(|Workload { updated, ready, desired, .. }| {
            let desired = Text::count((*desired).try_into().unwrap_or(0), "pod");
            text!(": " {updated} " of " {desired} " updated, " {ready} " ready")
        });
        text!("The rollout of " {entry} " " {state} {counts} ".")
    }
}

/// A workload whose controller has not seen its latest generation.
pub struct NotObserved<'a>(pub &'a Workload);

impl Cause for NotObserved<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::NotObserved
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let workloads = Text::and_others(&suspect.object, suspect.count, "workload");
        Explanation {
            confidence: Confidence::Inferred,
            summary: text!("No controller is acting on " {workloads} "."),
            cause: text!(
                {suspect.object} " is at generation " {self.0.generation}
                ", but its controller has seen only " {self.0.observed_generation}
                ". kube-controller-manager is down, has no leader, or may not write the status."
            ),
            short_cause: text!("controller has not seen the change"),
            fix: Advice::look(
                "Check that kube-controller-manager runs and renews its lease, and read its log.",
                kubectl("kube-system", &["get", "lease", "kube-controller-manager", "-o", "yaml"]),
            ),
            ..Explanation::default()
        }
    }
}
