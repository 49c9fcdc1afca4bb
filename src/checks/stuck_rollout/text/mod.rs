//! The words and the fix for each diagnosis.

mod held;
mod refused;
mod wording;

use std::collections::BTreeMap;

use super::diagnosis::{Cause, Stall};
use super::hold::Hold;
use super::refusal::{Refusal, WebhookState};
use super::suspects::Rollout;
use crate::checks::advice::{fix, kubectl_on, related};
use crate::evidence::Investigation;
use crate::finding::{Confidence, Finding, ObjectRef, Role};
use crate::format::{and_others, count, list, time};
use crate::model::message::Message;
use crate::model::table::Entry;
use crate::model::workload::Workload;
use held::{held, template_advice};
use refused::{refused, webhook_fails};
use wording::wording;

pub fn describe(finding: &mut Finding, stall: &Stall, investigation: &Investigation) {
    let Rollout { entry, waiting, .. } = stall.rollout;
    finding.summary = summary(&finding.object, stall);
    let stuck = match stall.began {
        Some(began) => format!("It has been stuck since {}", time(began)),
        None => "It is stuck".to_owned(),
    };
    let look = |text| fix(text, kubectl_on("describe", *entry, &[]));
    let (wording, words) = match &stall.cause {
        // The API server's error is long, and adds nothing to the fault.
        Cause::Refused(
            Refusal::WebhookFails { name, state: state @ WebhookState::Broken(..) },
            _,
        ) => (webhook_fails(name, state, *entry), Message::default()),
        Cause::Refused(refusal, words) => (refused(refusal, *entry), words.clone()),
        Cause::Held(pod, template) => {
            let mut wording = held(pod, stall.rollout);
            wording.cause = format!("{stuck}, with {}. {}", tally(stall), wording.cause);
            wording.fix.text += template_advice(*template, stall.rollout);
            (wording, pod.words.clone())
        }
        Cause::NoPodWaits if stall.rollout.workload.is_none() => {
            let cause = format!(
                "{stuck}. None of its pods waits now, so its controller has removed the new ones or has made none"
            );
            (
                wording("no new pod is left", cause, look("Read its events and conditions.")),
                Message::default(),
            )
        }
        Cause::NoPodWaits => {
            let cause = format!(
                "{stuck}, and none of its pods is seen waiting, so the next one is not being created"
            );
            (
                wording("no new pod is created", cause, look("Read its events and conditions.")),
                Message::default(),
            )
        }
        Cause::PodsUnseen => {
            let cause =
                format!("{stuck}. Its pods are not in view, so what they wait for is unknown");
            (
                wording(
                    "its pods are not in view",
                    cause,
                    look("Read its events, and those of its pods."),
                ),
                Message::default(),
            )
        }
    };
    finding.cause = match investigation.quote(&words) {
        Some(words) => format!("{}: {}.", wording.cause, words.trim_end_matches(['.', ' ', '\n'])),
        None => format!("{}.", wording.cause),
    };
    finding.short_cause = wording.short_cause;
    finding.fix = wording.fix;
    finding.confidence = confidence(&stall.cause);
    finding
        .related
        .extend(related(Role::Blocker, blocker(&stall.cause).iter().chain(waiting).copied()));
}

/// For the finding of the first workload, once it counts them all.
pub fn describe_group(finding: &mut Finding) {
    if finding.count > 1 {
        let workloads = and_others(&finding.object, finding.count, "workload");
        finding.summary = format!("One webhook stops the rollouts of {workloads}.");
    }
}

fn summary(object: &ObjectRef, stall: &Stall) -> String {
    let state = if stall.is_past_deadline { "is past its progress deadline" } else { "is stuck" };
    let Some(Workload { updated, ready, desired, .. }) = stall.rollout.workload else {
        return format!("The rollout of {object} {state}.");
    };
    let desired = count((*desired).try_into().unwrap_or(0), "pod");
    format!("The rollout of {object} {state}: {updated} of {desired} updated, {ready} ready.")
}

fn tally(stall: &Stall) -> String {
    let mut pods_with: BTreeMap<&str, u64> = BTreeMap::new();
    stall.waits.iter().for_each(|wait| *pods_with.entry(wait).or_default() += 1);
    list(pods_with.iter().map(|(wait, pods)| format!("{} held up by {wait}", count(*pods, "pod"))))
}

fn confidence(cause: &Cause) -> Confidence {
    match cause {
        Cause::NoPodWaits => Confidence::Inferred,
        Cause::Refused(_, error) if error.is_empty() => Confidence::Inferred,
        Cause::Held(pod, _) => match pod.hold {
            Hold::VolumeOfOldPod { is_observed: false, .. } | Hold::NotScheduled => {
                Confidence::Inferred
            }
            Hold::Probe if pod.words.is_empty() => Confidence::Inferred,
            _ => Confidence::Observed,
        },
        Cause::Refused(..) | Cause::PodsUnseen => Confidence::Observed,
    }
}

fn blocker<'a>(cause: &Cause<'a>) -> Option<Entry<'a>> {
    match cause {
        Cause::Held(pod, _) => match pod.hold {
            Hold::NodeDown(entry)
            | Hold::PvcPending(entry)
            | Hold::VolumeOfOldPod { old_pod: entry, .. } => Some(entry),
            _ => None,
        },
        Cause::Refused(Refusal::WebhookDenies { webhook, .. }, _) => {
            webhook.map(|webhook| webhook.entry)
        }
        Cause::Refused(Refusal::WebhookFails { state, .. }, _) => match state {
            WebhookState::Broken(webhook, _) | WebhookState::Unexplained(webhook) => {
                Some(webhook.entry)
            }
            WebhookState::Removed | WebhookState::Unseen => None,
        },
        _ => None,
    }
}
