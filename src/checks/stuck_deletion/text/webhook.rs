//! A webhook that refuses what a deletion needs.

use super::explanation::{Explanation, describe, told};
use crate::checks::advice::{fix, kubectl, kubectl_on};
use crate::checks::stuck_deletion::cause::Need;
use crate::checks::stuck_deletion::webhook::Obstacle;
use crate::checks::stuck_deletion::words::Words;
use crate::checks::webhooks::{Mention, Webhook};
use crate::evidence::Investigation;
use crate::finding::{Fix, ObjectRef};
use crate::format::list;
use crate::model::table::Entry;

const LET_PASS: &str = "Read its log for the reason, and change what it objects to, or its rules so that this request passes. The deletion then goes on by itself.";

pub fn explain<'a>(
    held: Entry<'a>,
    obstacle: &Obstacle<'a>,
    need: &Need<'a>,
    report: Option<&Words>,
    investigation: &Investigation,
) -> Explanation<'a> {
    let need_text = match need {
        Need::Removal(name) => format!("needs an update that removes the finalizer {name}"),
        Need::CleanUp(name) => format!("waits for the controller of the finalizer {name}"),
        Need::Delete(entry) if entry.object.uid == held.object.uid => {
            "needs a last delete by its kubelet".to_owned()
        }
        Need::Delete(child) => {
            format!("needs the garbage collector to delete {}", ObjectRef::from(*child))
        }
        Need::Update(entry) if entry.object.uid == held.object.uid => {
            "needs an update that removes its finalizer".to_owned()
        }
        Need::Update(child) => {
            format!("needs the garbage collector to release {}", ObjectRef::from(*child))
        }
        Need::Emptying => "needs its objects to be deleted first".to_owned(),
    };
    let report = report
        .map(|words| format!(" As reported, {}.", told(words, investigation)))
        .unwrap_or_default();
    let look = |webhook: Option<Webhook>| {
        webhook.map_or_else(
            || describe(held),
            |webhook| kubectl_on("get", webhook.entry, &["-o", "yaml"]),
        )
    };
    let said = |headline: String, but: String, advice: Fix| {
        Explanation::new("webhook", headline, format!("{need_text}, {but}.{report}"), advice)
    };
    let explanation = match obstacle {
        Obstacle::Broken { webhook, fault, is_certain } => {
            let mut advice = webhook.fix(fault);
            if matches!(need, Need::Removal(_)) {
                advice.text += " Until then the finalizer cannot be removed by hand either. Its controller may have gone with the webhook.";
            }
            let explanation = said(format!("{} cannot be called", short(*webhook)), format!("but {webhook} cannot be called: {}", webhook.explain(fault)), advice);
            if *is_certain { explanation } else { explanation.inferred() }
        }
        Obstacle::Named(Mention::Denied { name, webhook }) => said(
            format!("webhook {name} denies a request"),
            format!("but {} denies the request", title(name, *webhook)),
            fix(LET_PASS, look(*webhook)),
        ),
        Obstacle::Named(Mention::PolicyDenied { name }) => said(
            format!("ValidatingAdmissionPolicy {name} denies a request"),
            format!("but ValidatingAdmissionPolicy {name} denies the request"),
            fix(
                "Change what the policy objects to, or its binding so that this request passes. The deletion then goes on by itself.",
                kubectl("", &["get", &format!("validatingadmissionpolicies/{name}"), "-o", "yaml"]),
            ),
        ),
        Obstacle::Named(Mention::Failed { name, webhook }) => said(
            format!("calls to webhook {name} fail"),
            format!("but the API server's call to {} failed", title(name, *webhook)),
            fix(unreachable(*webhook), look(*webhook)),
        ),
        Obstacle::Named(Mention::ConversionFailed { kind, webhook }) => said(
            format!("the conversion webhook of {kind} fails"),
            format!("but the API server's call to {} failed", webhook.map_or(format!("the conversion webhook of {kind}"), |webhook| webhook.to_string())),
            fix(unreachable(*webhook), look(*webhook)),
        ),
        Obstacle::Suspects(webhooks) => said(
            format!("{} may refuse a request", list(webhooks.iter().map(|webhook| short(*webhook)))),
            format!("which has not come, although Kubernetes normally sends it at once. The request must pass {}, which may deny it. No refusal was seen, so the sender may be down instead", list(webhooks)),
            fix(
                "Read the webhook's log, and the sender's (kube-controller-manager, or the kubelet for a pod's last delete), for a denial. If there is one, change the webhook so that this request passes: the same request by hand would be refused too.",
                look(webhooks.first().copied()),
            ),
        )
        .inferred(),
    };
    let child = match need {
        Need::Delete(entry) | Need::Update(entry) => Some(*entry),
        _ => None,
    };
    let blockers = obstacle.webhook().map(|webhook| webhook.entry).into_iter().chain(child);
    explanation.blocked_by(blockers.filter(|blocker| blocker.object.uid != held.object.uid))
}

fn short(webhook: Webhook) -> String {
    if webhook.is_conversion() {
        return format!("the conversion webhook of {}", webhook.entry.object.name);
    }
    format!("webhook {}", webhook.spec.name)
}

fn title(name: &str, webhook: Option<Webhook>) -> String {
    webhook.map_or_else(|| format!("webhook {name}"), |webhook| webhook.to_string())
}

fn unreachable(webhook: Option<Webhook>) -> &'static str {
    match webhook {
        Some(_) => {
            "Check that the webhook runs, that the API server can reach it, and that its certificate matches the caBundle. The deletion then goes on by itself."
        }
        None => {
            "Plumbline sees no such webhook now. If it has just been removed, the next attempt succeeds; if not, check that it runs and can be reached."
        }
    }
}
