//! A workload's new pods are refused: by a webhook, a policy, a quota or another admission plugin.

use super::ending_with;
use super::workload::{FAILED_CREATE, Rollout};
use crate::evidence::Investigation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::k8s::resources::PODS;
use crate::model::Name;
use crate::model::message::Message;
use crate::model::table::Entry;
use crate::waits::Root;
use crate::waits::cause::{Category, RootCause, look_at};
use crate::waits::webhooks::{Call, CallError, Match, Mention, Obstacle, Operation, matching};

/// A controller's wait between retries grows to 1000 s.
const RETRIES: &str = " The controller retries within about 17 minutes.";

/// One of Kubernetes' or OpenShift's own admission plugins.
struct Plugin {
    /// Its error has one of these.
    phrases: &'static [&'static str],
    headline: &'static str,
    /// The subject of "refuses its new pods".
    subject: &'static str,
    advice: &'static str,
    /// The arguments of kubectl, if another object than the workload is worth a look.
    command: Option<[&'static str; 2]>,
}

const PLUGINS: [Plugin; 6] = [
    Plugin {
        phrases: &["exceeded quota"],
        headline: "quota refuses new pods",
        subject: "A quota",
        advice: "Raise the quota, or lower what the pods request.",
        command: Some(["describe", "resourcequotas"]),
    },
    Plugin {
        phrases: &["failed quota"],
        headline: "quota refuses new pods",
        subject: "A quota",
        advice: "Give every container the requests and limits that the quota counts.",
        command: Some(["describe", "resourcequotas"]),
    },
    Plugin {
        phrases: &[" usage per Container", " usage per Pod"],
        headline: "a LimitRange refuses new pods",
        subject: "A LimitRange",
        advice: "Bring the containers' requests and limits within its bounds.",
        command: Some(["describe", "limitranges"]),
    },
    Plugin {
        phrases: &["violates PodSecurity"],
        headline: "Pod Security refuses new pods",
        subject: "Pod Security admission",
        advice: "Make the pod template meet the level that the namespace enforces.",
        command: None,
    },
    Plugin {
        phrases: &["security context constraint"],
        headline: "no SCC admits new pods",
        subject: "Every SecurityContextConstraints that it may use",
        advice: "Change the pod's security context, or let its service account use an SCC that allows it.",
        command: None,
    },
    Plugin {
        phrases: &["error looking up service account"],
        headline: "its service account is missing",
        subject: "For lack of their service account, the API server",
        advice: "Create the service account, or correct serviceAccountName.",
        command: Some(["get", "serviceaccounts"]),
    },
];

const UNKNOWN_PLUGIN: Plugin = Plugin {
    phrases: &[],
    headline: "new pods are refused",
    subject: "The API server",
    advice: "Fix what the error in the workload's events names.",
    command: None,
};

/// `None` if no error is on record, and no broken webhook stands in for one.
pub fn diagnose<'a>(
    rollout: &Rollout<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let workload = rollout.entry;
    let obstacle = match &rollout.refusal {
        Some(error) => Obstacle::named_in(error, investigation),
        None => Some(broken_webhook(workload.object.namespace(), investigation)?),
    };
    let error = rollout.refusal.clone().unwrap_or_default();
    let mut cause = (obstacle.as_ref())
        .and_then(|obstacle| by_webhook(obstacle, &error, workload, investigation))
        .unwrap_or_else(|| by_plugin(&error, workload));
    // Beside a webhook's fault, the API server's long error adds nothing.
    let is_explained = matches!(cause.category, Category::FailingWebhook(_))
        && obstacle.is_some_and(|obstacle| obstacle.is_broken());
    cause.text.push(if is_explained { text!(".") } else { ending_with(&error) });
    let creators = rollout.newest_set().into_iter().chain([workload]);
    cause.events = creators.map(|creator| (creator.object.uid, FAILED_CREATE.into())).collect();
    Some(cause.inferred_if(error.is_empty()))
}

/// One that every new pod of the namespace has to pass. It explains pods that are missing with no
/// error on record, as in a dump without Events.
fn broken_webhook<'a>(
    namespace: &str,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Obstacle<'a>> {
    let catalog = &investigation.context.cluster.catalog;
    let pods = catalog.types().iter().find(|api| api.resource == PODS)?;
    let mut webhooks = matching(Call::to(Operation::Create, pods, namespace), investigation);
    webhooks.retain(|(webhook, verdict)| *verdict == Match::Yes && !webhook.spec.ignores_failure);
    Obstacle::among(webhooks, investigation).filter(Obstacle::is_broken)
}

fn by_plugin<'a>(error: &Message, workload: Entry) -> RootCause<'a> {
    let is_named = |plugin: &Plugin| plugin.phrases.iter().any(|phrase| error.contains(phrase));
    let plugin = PLUGINS.into_iter().find(is_named).unwrap_or(UNKNOWN_PLUGIN);
    let advice = text!({plugin.advice} {RETRIES});
    let fix = match plugin.command {
        Some(arguments) => Advice::look(advice, kubectl(workload.object.namespace(), &arguments)),
        None => look_at(workload, advice),
    };
    let text = text!({plugin.subject} " refuses its new pods");
    // Such as `exceeded quota: small, requested: …`. It holds up every workload of the namespace alike.
    let quota = error
        .before_reason()
        .split_once("exceeded quota: ")
        .and_then(|(_, rest)| rest.split_once(','));
    let quota =
        quota.map(|(name, _)| Root::named(&["ResourceQuota", workload.object.namespace(), name]));
    RootCause { shared: quota, ..refused(text!({ plugin.headline }), text, fix) }
}

/// `None` for a conversion webhook, which no pod has to pass.
fn by_webhook<'a>(
    obstacle: &Obstacle<'a>,
    error: &Message,
    workload: Entry,
    investigation: &mut Investigation,
) -> Option<RootCause<'a>> {
    let failing = |name: &Name, text: Text, fix: Advice| {
        refused(text!("webhook " {name} " cannot be called"), text, fix)
            .in_category(Category::FailingWebhook(name.clone()))
    };
    let cannot_call = "New pods are refused because the API server cannot call ";
    let cause = match obstacle {
        Obstacle::Broken { webhook, fault, .. } if !webhook.is_conversion() => {
            obstacle.cite(investigation);
            let mut fix = webhook.fix(fault);
            fix.text.push(RETRIES);
            let text = text!({cannot_call} {webhook} ": " {webhook.explain(fault)});
            failing(&webhook.spec.name, text, fix)
        }
        Obstacle::Named(Mention::Failed { name, is_removed: true, .. }) => failing(
            name,
            text!(
                "New pods were refused because the API server could not call webhook " {name}
                ", which has since been removed"
            ),
            look_at(workload, "Wait: the controller retries by itself, within about 17 minutes."),
        ),
        Obstacle::Named(mention @ Mention::Failed { name, webhook, .. }) => {
            let configurations = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
            let (advice, command) = match webhook {
                Some(webhook) => (CallError::of(error).advice(), webhook.show()),
                None => (
                    "Find the webhook's configuration, and restore what stands behind it.",
                    kubectl("", &["get", configurations]),
                ),
            };
            let fix = Advice::look(text!({advice} {RETRIES}), command);
            failing(name, text!({cannot_call} {mention}), fix)
        }
        Obstacle::Named(mention @ Mention::Denied { name, .. }) => refused(
            text!("webhook " {name} " denies new pods"),
            text!("Its new pods are denied by " {mention}),
            look_at(
                workload,
                "Change the pod template to satisfy it. The workload's events give its reason.",
            ),
        ),
        Obstacle::Named(mention @ Mention::PolicyDenied { name }) => refused(
            text!("policy " {name} " denies new pods"),
            text!("Its new pods are denied by " {mention}),
            Advice::look(
                "Change the pod template to satisfy the policy.",
                kubectl("", &["get", &format!("validatingadmissionpolicies/{name}"), "-o", "yaml"]),
            ),
        ),
        _ => return None,
    };
    Some(cause.blocked_by(obstacle.webhook().map(|webhook| webhook.entry)).behind(obstacle))
}

fn refused<'a>(headline: Text, text: Text, fix: Advice) -> RootCause<'a> {
    RootCause { headline, text, fix, is_sentence: true, ..RootCause::default() }
}
