//! Investigates one hold on one object, and derives its cause.

mod contents;
mod storage;

use super::blockers::{DeletionBlockers, Hold, deadline};
use super::cause::{Cause, Need};
use super::finalizer::{self, Objection};
use super::refusals::Refusals;
use super::signs::{Activity, requested};
use super::unseen::UnseenWarnings;
use super::volumes::{self};
use super::webhook::{self, Obstacle};
use super::words::Words;
use crate::checks::Sweep;
use crate::checks::webhooks::{self, Call, Mention, Operation};
use crate::evidence::Investigation;
use crate::finding::{EvidenceSource, ObjectRef};
use crate::format::list;
use crate::k8s::control_plane::CONTROLLER_MANAGER;
use crate::k8s::finalizers::{ATTACHER, ORPHAN, SNAPSHOT_SOURCE};
use crate::k8s::resources::{CRDS, NAMESPACES, PVS, VOLUME_ATTACHMENTS};
use crate::model::Name;
use crate::model::pod::Phase;
use crate::model::table::Entry;

/// The kubelet's Events about a pod that it cannot stop or clean up after.
const KUBELET_FAILURES: &[&str] =
    &["FailedKillPod", "ExceededGracePeriod", "FailedUnMount", "FailedUnmapDevice"];

/// What is seen only as it happens.
#[derive(Default)]
pub struct Heard {
    pub refusals: Refusals,
    pub warnings: UnseenWarnings,
}

pub struct Diagnosis<'a, 's> {
    pub held: Entry<'a>,
    pub cause: Cause<'a>,
    pub investigation: Investigation<'a, 's>,
}

/// `None` if another hold on the object says all that there is to say.
pub fn diagnose<'a, 's>(
    sweep: &Sweep<'a, 's>,
    blockers: &DeletionBlockers<'a, 's>,
    heard: &Heard,
    held: Entry<'a>,
    hold: Hold<'a>,
) -> Option<Diagnosis<'a, 's>> {
    let mut inquiry = Inquiry { sweep, blockers, heard, held, investigation: sweep.investigate() };
    let cause = inquiry.cause(hold)?;
    let mut investigation = inquiry.investigation;
    if let Cause::Webhook { obstacle, .. } = &cause {
        obstacle.cite(&mut investigation);
    }
    let text = match &*held.object.meta.finalizers {
        [] => "deletionTimestamp is set".to_owned(),
        finalizers => format!("deletionTimestamp is set, and finalizers has {}", list(finalizers)),
    };
    investigation.cite(EvidenceSource::Field, held, text, Some(deadline(held)));
    Some(Diagnosis { held, cause, investigation })
}

struct Inquiry<'i, 'a, 's> {
    sweep: &'i Sweep<'a, 's>,
    blockers: &'i DeletionBlockers<'a, 's>,
    heard: &'i Heard,
    held: Entry<'a>,
    investigation: Investigation<'a, 's>,
}

impl<'a> Inquiry<'_, 'a, '_> {
    fn cause(&mut self, hold: Hold<'a>) -> Option<Cause<'a>> {
        let held = self.held;
        if held.api.resource == PVS {
            // Its hold rests on these reads, so the finding waits for them and names what fails.
            volumes::volume(held, self.sweep.index, &mut self.investigation);
        }
        Some(match hold {
            Hold::Finalizer(name)
                if held.api.resource == VOLUME_ATTACHMENTS && name.starts_with(ATTACHER) =>
            {
                self.attached(held)
            }
            Hold::Finalizer(name) if name == SNAPSHOT_SOURCE => {
                self.snapshot_source().or_else(|| self.finalizer(name))?
            }
            Hold::Finalizer(name) => self.finalizer(name)?,
            Hold::SpecFinalizer(name) => {
                self.cite_field(held, format!("spec.finalizers has {name}"));
                Cause::SpecFinalizer(name)
            }
            Hold::UnseenFinalizer(status) => {
                self.cite_condition(held, "NamespaceContentRemaining");
                self.cite_condition(held, "NamespaceFinalizersRemaining");
                Cause::UnseenFinalizer(status)
            }
            Hold::ContentFailure(failure) => {
                let report = self.cite_condition(held, "NamespaceDeletionContentFailure");
                match webhook::named_in(failure, self.sweep, &mut self.investigation) {
                    Some(obstacle) => Cause::Webhook { obstacle, need: Need::Emptying, report },
                    None => Cause::ContentFailure(failure),
                }
            }
            Hold::BrokenReference { child, reference } => {
                let (api_version, kind, name) =
                    (&reference.api_version, &reference.kind, &reference.name);
                self.cite_field(
                    child,
                    format!("ownerReferences names {api_version} {kind} {name}"),
                );
                Cause::BrokenReference { child, reference }
            }
            Hold::UnavailableApi(service) => {
                self.cite_condition(held, "NamespaceDeletionDiscoveryFailure");
                if let Some(service) = service {
                    self.cite_condition(service, "Available");
                }
                Cause::UnavailableApi(service)
            }
            Hold::NodeUnresponsive { name, node } => {
                if let Some(node) = node {
                    self.cite_condition(node, "Ready");
                }
                Cause::NodeUnresponsive { name, node }
            }
            Hold::Mounted { .. } => self.mounted(),
            Hold::Bound { pvc } => {
                if let Some(pvc) = pvc {
                    self.cite_field(held, format!("spec.claimRef names {}", ObjectRef::from(pvc)));
                }
                Cause::Bound { pvc }
            }
            Hold::Attached { attachment, .. } => self.attached(attachment),
            Hold::Collector { child } => self.collector(child),
            Hold::Kubelet { node } => self.kubelet(node),
            Hold::Unknown if held.api.resource == CRDS => self.instances(),
            Hold::Unknown => self.unknown(),
        })
    }

    fn finalizer(&mut self, name: &'a Name) -> Option<Cause<'a>> {
        let (sweep, held) = (self.sweep, self.held);
        let mut finalizer = finalizer::diagnose(
            sweep,
            self.blockers,
            &self.heard.refusals,
            held,
            name,
            &mut self.investigation,
        )?;
        if let Activity::Failing(words) = &finalizer.activity {
            let named = words
                .message()
                .and_then(|message| webhook::named_in(message, sweep, &mut self.investigation));
            return Some(match named {
                Some(obstacle) => Cause::Webhook {
                    obstacle,
                    need: match words {
                        Words::Refusal(_) => Need::Removal(name),
                        _ => Need::CleanUp(name),
                    },
                    report: Some(words.clone()),
                },
                None => Cause::Finalizer(Box::new(finalizer)),
            });
        }
        if let Some(Hold::Kubelet { node }) = self.blockers.kubelet(held)
            && let cause @ Cause::Kubelet { failure: Some(_), .. } = self.kubelet(node)
        {
            return Some(cause);
        }
        // The controller manager is seldom down, and nothing else keeps it from its finalizers.
        let is_prompt = finalizer
            .controller
            .builtin
            .is_some_and(|builtin| builtin.controller == CONTROLLER_MANAGER);
        match self.in_the_way(Call::on(Operation::Update, held)) {
            Some(obstacle) if obstacle.is_broken() || is_prompt => {
                return Some(Cause::Webhook { obstacle, need: Need::Removal(name), report: None });
            }
            Some(obstacle) if matches!(finalizer.activity, Activity::Silent { .. }) => {
                obstacle.cite(&mut self.investigation);
                if let Obstacle::Suspects(suspects) = obstacle {
                    finalizer.webhooks = suspects;
                }
            }
            _ => {}
        }
        let is_clear = finalizer.webhooks.is_empty();
        let is_read = self.investigation.is_complete();
        let sees_webhooks = webhooks::are_all_seen(sweep.context.cluster);
        finalizer.objection = (finalizer.objection.take())
            .or((!is_clear).then_some(Objection::Webhook))
            .or((!sees_webhooks).then_some(Objection::UnseenWebhooks))
            .or((!is_read).then_some(Objection::Unread));
        Some(Cause::Finalizer(Box::new(finalizer)))
    }

    fn collector(&mut self, child: Option<Entry<'a>>) -> Cause<'a> {
        let held = self.held;
        let kept =
            self.blockers.children(held).next().filter(|_| held.object.has_finalizer(ORPHAN));
        let (call, need) = match (child, kept) {
            (Some(child), _) => (Call::on(Operation::Delete, child), Need::Delete(child)),
            (None, Some(child)) => (Call::on(Operation::Update, child), Need::Update(child)),
            (None, None) => (Call::on(Operation::Update, held), Need::Update(held)),
        };
        let target = child.or(kept).unwrap_or(held);
        let refusal = self
            .heard
            .refusals
            .of(target, requested(held))
            .filter(|refusal| refusal.is_by_controller_manager);
        let Some(refusal) = refusal else {
            return match self.in_the_way(call) {
                Some(obstacle) => Cause::Webhook { obstacle, need, report: None },
                None => Cause::Collector { child, refusal: None },
            };
        };
        let words = Words::Refusal(refusal.clone());
        words.cite(target, &mut self.investigation);
        match webhook::named_in(&refusal.message, self.sweep, &mut self.investigation) {
            None | Some(Obstacle::Named(Mention::PolicyDenied { .. })) => {
                Cause::Collector { child, refusal: Some(words) }
            }
            Some(obstacle) => Cause::Webhook { obstacle, need, report: Some(words) },
        }
    }

    fn kubelet(&mut self, node: &'a Name) -> Cause<'a> {
        let held = self.held;
        let events = self.investigation.events(held).unwrap_or_default();
        let failure = events.iter().find(|event| {
            KUBELET_FAILURES.contains(&event.reason.as_str())
                && event.last.is_none_or(|at| at >= requested(held))
        });
        if let Some(event) = failure {
            self.investigation.cite_event(event);
            return Cause::Kubelet { node, failure: Some(Words::Event(event.clone())) };
        }
        // The kubelet ends a pod with a delete of its own.
        match self.in_the_way(Call::on(Operation::Delete, held)) {
            Some(obstacle) if obstacle.is_broken() || has_finished(held) => {
                Cause::Webhook { obstacle, need: Need::Delete(held), report: None }
            }
            _ => Cause::Kubelet { node, failure: None },
        }
    }

    fn in_the_way(&mut self, call: Call) -> Option<Obstacle<'a>> {
        webhook::in_the_way(call, self.sweep, &mut self.investigation)
    }

    /// Unless it is one of a namespace's that says that all is well.
    fn cite_condition(&mut self, entry: Entry, kind: &str) -> Option<Words> {
        let facts = self.investigation.object(entry)?;
        let condition = facts.condition(kind)?;
        if entry.api.resource == NAMESPACES && condition.status != "True" {
            return None;
        }
        self.investigation.cite_condition(entry, condition);
        Some(Words::Condition(condition.clone()))
    }

    fn cite_field(&mut self, entry: Entry, text: String) {
        self.investigation.cite(EvidenceSource::Field, entry, text, None);
    }
}

pub fn has_finished(pod: Entry) -> bool {
    pod.object.pod().is_some_and(|pod| pod.phase == Phase::Finished)
}
