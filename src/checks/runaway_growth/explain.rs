//! Puts piles into words. No command deletes: nothing shows which of the objects are still needed.

use std::time::Duration;

use strum::{IntoStaticStr, VariantNames};

use super::diagnose::{
    Collisions, EVICTED, Eviction, Failures, Pace, Runaway, SlowLeak, failure, objects,
};
use super::leaks::{DAY, LATELY, Leak};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl, kubectl_on};
use crate::finding::text::{Text, ToText, text};
use crate::finding::{Confidence, Severity};
use crate::model::catalog::ApiType;
use crate::model::table::Entry;
use crate::sweep::{Cause, Suspect, Symptom};

/// The values of `status.reason` with which a kubelet rejects a pod, besides `OutOfcpu` and the like.
const REJECTIONS: [&str; 6] = [
    "NodeAffinity",
    "NodePorts",
    "UnexpectedAdmissionError",
    "TopologyAffinityError",
    "SysctlForbidden",
    "SMTAlignmentError",
];

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Children,
    Unowned,
    FailedPods,
    SlowLeak,
}

/// `1200 in 20m, about 60 a minute`.
impl ToText for Pace {
    fn add_to(&self, text: &mut Text) {
        let took = (self.to - self.from).to_std().unwrap_or_default().max(Duration::from_secs(1));
        let per_minute = self.objects as u64 * 60 / took.as_secs();
        text.push(text!({self.objects} " in " {took}));
        if took.as_secs() >= 60 && per_minute > 0 {
            text.push(text!(", about " {per_minute} " a minute"));
        }
    }
}

impl Cause for Runaway<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        if self.owners > 0 { Reason::Children } else { Reason::Unowned }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let mut explanation = match &self.collisions {
            Some(collisions) => self.explain_collisions(collisions),
            None => self.explain_loop(),
        };
        let pile = objects(suspect.count, self.first.api);
        explanation.summary = match (self.owners, self.first.object.namespace().as_str()) {
            (0, "") => text!({pile} " without an owner have piled up."),
            (0, namespace) => {
                text!({pile} " without an owner have piled up in namespace " {Text::namespace(namespace)} ".")
            }
            (owners, _) => {
                text!({pile} " have piled up under " {Text::and_others(&suspect.object, owners as u64, "owner")} ".")
            }
        };
        explanation.actors = self.creators.actors();
        if self.owners == 0 && explanation.actors.is_empty() {
            explanation.confidence = Confidence::Inferred;
            explanation.cause.push(
                " No field manager is known for them, so they may have more than one source.",
            );
        }
        if self.has_stopped {
            explanation.severity = Severity::Info;
            explanation.cause.push(text!(" The growth slowed or stopped at " {self.pace.to} "."));
        }
        explanation
    }

    fn explains(&self) -> Vec<Symptom> {
        self.symptoms.clone()
    }
}

impl Runaway<'_> {
    fn explain_loop(&self) -> Explanation {
        let (Entry { api, object }, creator) =
            (self.first, self.creators.short_names().unwrap_or("what creates them".into()));
        let (pattern, advice) = match self.owners {
            0 => (
                "Without an owner, the garbage collector never removes them.",
                text!("Stop " {creator} " first, or have it reuse or delete what it makes."),
            ),
            _ => (
                "Usually a controller does not recognise the child that it made.",
                text!("Read the owner's status and the log of " {creator} ", and stop the loop first."),
            ),
        };
        let created = match self.creators.is_empty() {
            true => text!("Something created " {self.pace} "."),
            false => self.creators.tell(text!("created " {self.pace}), false),
        };

        Explanation {
            cause: text!({created} " " {pattern}),
            short_cause: text!({api.kind} " objects pile up"),
            fix: list_by_age(
                text!({advice} " Then delete the objects that are not needed."),
                api,
                object.namespace(),
            ),
            ..Explanation::default()
        }
    }

    fn explain_collisions(&self, collisions: &Collisions) -> Explanation {
        let cleanup =
            "The Deployment then finishes its rollout, and prunes its old ReplicaSets by itself.";
        let (confidence, culprit, fix) = match collisions.webhooks.first() {
            Some(first) => (
                Confidence::Inferred,
                text!("They pass through " {Text::list(&collisions.webhooks)} ", which can change them."),
                Advice::look(
                    text!("Have the webhook change pods or Deployments, and leave ReplicaSets' templates alone. " {cleanup}),
                    first.show(),
                ),
            ),
            None => {
                let culprit = if collisions.are_webhooks_listed {
                    "No mutating webhook matches them now. A MutatingAdmissionPolicy, or a controller that edits ReplicaSets, has the same effect."
                } else {
                    "That is usually a mutating webhook on ReplicaSets; the webhook configurations are not in view."
                };
                let [deployment, replica_set] = [collisions.deployment, self.first]
                    .map(|it| format!("{}/{}", it.api.resource, it.object.name));
                let both = ["get", &deployment, &replica_set, "-o", "yaml"];
                let fix = Advice::look(
                    text!("Compare a ReplicaSet's template with the Deployment's, and stop what changes it. " {cleanup}),
                    kubectl(self.first.object.namespace(), &both),
                );
                (Confidence::default(), culprit.into(), fix)
            }
        };
        Explanation {
            confidence,
            cause: text!(
                "Its controller created " {self.pace} ", and status.collisionCount is " {collisions.count}
                ": each one differs from the Deployment's template once it is stored, so the controller makes another. " {culprit}
            ),
            short_cause: text!("new ReplicaSets differ from the template"),
            fix,
            ..Explanation::default()
        }
    }
}

/// An empty namespace stands for all.
fn list_by_age(advice: Text, api: &ApiType, namespace: &str) -> Advice {
    let mut arguments = vec!["get", &api.resource, "--sort-by=.metadata.creationTimestamp"];
    arguments.extend((api.namespaced && namespace.is_empty()).then_some("--all-namespaces"));
    Advice::look(advice, kubectl(namespace, &arguments))
}

impl Cause for SlowLeak<'_, '_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::SlowLeak
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Leak { total, leaked, from, to, gained, has_one_owner, .. } = *self.leak;
        let (api, took) = (self.oldest.api, (to - from).to_std().unwrap_or_default());
        let place = match (has_one_owner, self.leak.namespaces.len(), suspect.namespace.as_str()) {
            (true, ..) => text!(" under " {suspect.object}),
            (_, several @ 2.., _) => text!(" in " {several} " namespaces"),
            (.., "") => Text::default(),
            (.., namespace) => text!(" in namespace " {Text::namespace(namespace)}),
        };
        let per_day = (gained as f64 / LATELY.min(took).div_duration_f64(DAY)).ceil() as u64;
        let creates = match self.creators.is_empty() {
            true => text!("Something creates about " {per_day} " a day."),
            false => self.creators.tell(text!("creates about " {per_day} " a day"), false),
        };
        let unexplained = match (self.are_pods_listed, total - leaked) {
            (false, _) => text!(" The input has no pods, which might account for some."),
            (true, 0) => text!(" No pod, node or volume that exists accounts for them."),
            (true, others) => {
                text!(" No pod, node or volume that exists accounts for them, apart from " {others} " more.")
            }
        };
        let (kept, advice) = match self.oldest.object.meta.owners.is_empty() {
            true => (
                " Without an owner, the garbage collector never removes them.",
                " give each an owner reference, or delete it when it is done with it.",
            ),
            false => (
                " They stay for as long as their owner does.",
                " keep fewer, through a history limit or a time to live.",
            ),
        };
        let creator = self.creators.short_names().unwrap_or("what creates them".into());
        Explanation {
            severity: self.severity,
            confidence: Confidence::Inferred,
            summary: text!({objects(suspect.count, api)} " have piled up" {place} " over " {took} ", and still grow."),
            cause: text!({ creates } { unexplained } { kept }),
            short_cause: text!({api.kind} " objects leak"),
            fix: list_by_age(
                text!("Have " {creator} {advice} " Then delete the old ones that are not needed."),
                api,
                &suspect.namespace,
            ),
            actors: self.creators.actors(),
            ..Explanation::default()
        }
    }
}

impl Failures<'_> {
    fn is_rejection(&self) -> bool {
        self.reason.starts_with("OutOf") || REJECTIONS.contains(&self.reason.as_str())
    }

    /// Whether the node has a part in it, and is not just where the pods happened to run.
    pub fn involves_node(&self) -> bool {
        self.is_rejection() || (self.reason == EVICTED && self.eviction == Eviction::NodePressure)
    }
}

impl Cause for Failures<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::FailedPods
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let (pattern, advice) = match self.reason.as_str() {
            "" => ("", "Read the log of one of the pods."),
            EVICTED if self.eviction == Eviction::OwnStorageLimit => (
                " Each pod exceeds its own limit for ephemeral storage or for an emptyDir. The node is not at fault.",
                "Raise that limit in the pod template, or make the pods write less.",
            ),
            EVICTED if self.eviction == Eviction::NodePressure => (
                " The kubelet evicts them because its node runs short of memory or disk.",
                "Read which resource ran short, and set the pods' requests to what they use, or free the node.",
            ),
            EVICTED => (
                " The kubelet evicts pods when its node runs short of memory or disk, or when they exceed a storage limit.",
                "Read the status message of one of the pods, which tells which it was.",
            ),
            _ if self.is_rejection() => (
                " The kubelet rejects each pod that it is given, and the controller makes another at once.",
                "See whether the template sets spec.nodeName, which bypasses the scheduler, and whether the node has what the pod asks for.",
            ),
            _ => ("", "Read the status message of one of the pods."),
        };
        let place = match self.main_node {
            Some((node, pods)) => text!(", " {pods} " of them on node " {node}),
            None if self.nodes == 0 => Text::default(),
            None => text!(", on " {Text::count(self.nodes as u64, "node")}),
        };
        let pace = self.pace.map(|pace| text!(" It made " {pace} "."));
        Explanation {
            summary: text!({suspect.object} " keeps " {Text::count(suspect.count, "Failed pod")} "."),
            cause: text!("They failed with " {failure(self.reason)} {place} "." {pace} {pattern}),
            short_cause: text!("pods fail with " {failure(self.reason)}),
            fix: Advice::look(
                text!({advice} " Delete the Failed pods only after that."),
                kubectl_on("describe", self.oldest, &[]),
            ),
            ..Explanation::default()
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        self.symptoms.clone()
    }
}
