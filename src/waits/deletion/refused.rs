//! A webhook or an admission policy stands in the way of a request that a deletion needs.

use crate::evidence::Investigation;
use crate::evidence::statement::Statement;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::model::Name;
use crate::model::table::Entry;
use crate::waits::cause::{Precedence, Reason, RootCause, look_at};
use crate::waits::webhooks::{CallError, Mention, Obstacle};

/// The request that a deletion needs.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// The update that removes this finalizer.
    Removal(&'a Name),
    /// What this finalizer's controller does to clean up.
    Cleanup(&'a Name),
    /// The delete with which the kubelet ends a pod.
    LastDelete,
    /// The update with which the control plane removes its own finalizer.
    Finalize,
    DeleteChild(Entry<'a>),
    /// The update that takes a child's owner reference away.
    ReleaseChild(Entry<'a>),
    /// The deletion of everything in a namespace, or of a CRD's objects.
    Emptying,
}

/// `report` is the error that names the webhook, if there is one.
pub fn by<'a>(
    obstacle: &Obstacle<'a>,
    entry: Entry,
    need: Need<'a>,
    report: Option<&Statement>,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    obstacle.cite(investigation);
    let (needs, child) = match need {
        Need::Removal(name) => (text!("needs an update that removes the finalizer " {name}), None),
        Need::Cleanup(name) => (text!("waits for the controller of the finalizer " {name}), None),
        Need::LastDelete => (text!("needs a last delete by its kubelet"), None),
        Need::Finalize => (text!("needs an update that removes its finalizer"), None),
        Need::DeleteChild(child) => {
            (text!("needs the garbage collector to delete " {child}), Some(child))
        }
        Need::ReleaseChild(child) => {
            (text!("needs the garbage collector to release " {child}), Some(child))
        }
        Need::Emptying => (text!("needs its objects to be deleted first"), None),
    };
    let webhook = obstacle.webhook();
    let look = |text: &'static str| match webhook {
        Some(webhook) => Advice::look(text, webhook.show()),
        None => look_at(entry, text),
    };
    let call_failed =
        |mention: &Mention| text!("but the API server's call to " {mention} " failed");
    let error = report.and_then(Statement::message).map_or(CallError::Other, CallError::of);
    let check_reachable = look(match webhook {
        Some(_) => error.advice(),
        None => {
            "No such webhook is in view. Unless it was just removed, check that it can be reached."
        }
    });
    let (headline, but, fix) = match obstacle {
        Obstacle::Broken { webhook, fault, .. } => {
            let mut fix = webhook.fix(fault);
            if matches!(need, Need::Removal(_)) {
                fix.text.push(" Until then the finalizer cannot be removed by hand either.");
            }
            let but = text!("but " {webhook} " cannot be called: " {webhook.explain(fault)});
            (text!({webhook.short()} " cannot be called"), but, fix)
        }
        Obstacle::Named(mention @ Mention::Denied { name, .. }) => (
            text!("webhook " {name} " denies a request"),
            text!("but " {mention} " denies the request"),
            look("Change what it objects to, or its rules so that this request passes."),
        ),
        Obstacle::Named(mention @ Mention::PolicyDenied { name }) => (
            text!({mention} " denies a request"),
            text!("but " {mention} " denies the request"),
            Advice::look(
                "Change what the policy objects to, or its binding so that this request passes.",
                kubectl("", &["get", &format!("validatingadmissionpolicies/{name}"), "-o", "yaml"]),
            ),
        ),
        Obstacle::Named(mention @ Mention::Failed { name, .. }) => {
            (text!("calls to webhook " {name} " fail"), call_failed(mention), check_reachable)
        }
        Obstacle::Named(mention @ Mention::ConversionFailed { kind, .. }) => {
            let headline = text!("the conversion webhook of " {kind} " fails");
            (headline, call_failed(mention), check_reachable)
        }
        Obstacle::Suspects(webhooks) => (
            text!({Text::list(webhooks.iter().map(|it| it.short()))} " may refuse a request"),
            text!(
                "which must pass " {Text::list(webhooks)} ". No refusal was seen, so its sender may be down instead"
            ),
            look(
                "Look for a denial in the webhook's log, and change the webhook so that this request passes.",
            ),
        ),
    };
    let reported = report.map(|report| text!(" As reported, " {report} "."));
    let text = text!({needs} ", " {but} "." {reported});
    let event = report.and_then(Statement::event);
    let events = event.iter().map(|event| (entry.object.uid, event.reason.clone())).collect();
    let blockers = webhook.map(|webhook| webhook.entry).into_iter().chain(child);
    let cause = RootCause { events, ..RootCause::new(Reason::Webhook, headline, text, fix) }
        .blocked_by(blockers.filter(|blocker| blocker.object.uid != entry.object.uid))
        .behind(obstacle);
    match obstacle {
        Obstacle::Suspects(_) => cause.with_precedence(Precedence::SuspectedWebhook).inferred(),
        Obstacle::Broken { is_certain: false, .. } => {
            cause.with_precedence(Precedence::Webhook).inferred()
        }
        _ => cause.with_precedence(Precedence::Webhook),
    }
}
