//! Why the API server refuses a workload's new pods, from the error that its controller passes on.

use crate::checks::Sweep;
use crate::checks::webhooks::{self, Call, Fault, Match, Mention, Operation, Webhook};
use crate::evidence::Investigation;
use crate::k8s::resources::PODS;
use crate::model::message::Message;

pub enum Refusal<'a> {
    WebhookFails {
        name: String,
        state: WebhookState<'a>,
    },
    WebhookDenies {
        name: String,
        webhook: Option<Webhook<'a>>,
    },
    PolicyDenies {
        name: String,
    },
    QuotaExceeded,
    /// A quota demands requests or limits that the template lacks.
    QuotaNeedsResources,
    LimitRange,
    PodSecurity,
    SecurityContextConstraints,
    NoServiceAccount,
    Other,
}

pub enum WebhookState<'a> {
    Broken(Webhook<'a>, Fault),
    /// Its configuration shows no fault.
    Unexplained(Webhook<'a>),
    Removed,
    Unseen,
}

/// The words of Kubernetes' and OpenShift's own admission plugins.
const PLUGINS: [(&str, Refusal); 7] = [
    ("exceeded quota", Refusal::QuotaExceeded),
    ("failed quota", Refusal::QuotaNeedsResources),
    (" usage per Container", Refusal::LimitRange),
    (" usage per Pod", Refusal::LimitRange),
    ("violates PodSecurity", Refusal::PodSecurity),
    ("security context constraint", Refusal::SecurityContextConstraints),
    ("error looking up service account", Refusal::NoServiceAccount),
];

pub fn classify<'a>(
    message: &Message,
    sweep: &Sweep<'a, '_>,
    investigation: &mut Investigation,
) -> Refusal<'a> {
    match webhooks::named_in(sweep.context.cluster, message) {
        Some(Mention::Failed { name, webhook }) => {
            let state = state_of(&name, webhook, sweep, investigation);
            Refusal::WebhookFails { name, state }
        }
        Some(Mention::Denied { name, webhook }) => Refusal::WebhookDenies { name, webhook },
        Some(Mention::PolicyDenied { name }) => Refusal::PolicyDenies { name },
        Some(Mention::ConversionFailed { .. }) | None => (PLUGINS.into_iter())
            .find(|(words, _)| message.contains(words))
            .map_or(Refusal::Other, |(_, refusal)| refusal),
    }
}

/// For pods that are missing with no error on record, as in a dump without Events: a broken
/// webhook that every new pod of the namespace has to pass.
pub fn by_broken_webhook<'a>(
    namespace: &str,
    sweep: &Sweep<'a, '_>,
    investigation: &mut Investigation,
) -> Option<Refusal<'a>> {
    let pods = sweep.context.cluster.catalog.types().iter().find(|api| api.resource == PODS)?;
    let call = Call::to(Operation::Create, pods, namespace);
    webhooks::matching(call, sweep, investigation).into_iter().find_map(|(webhook, verdict)| {
        if verdict != Match::Yes || webhook.spec.ignores_failure {
            return None;
        }
        let fault = webhook.health(sweep, investigation).fault()?;
        webhook.cite(&fault, investigation);
        let name = webhook.spec.name.to_string();
        Some(Refusal::WebhookFails { name, state: WebhookState::Broken(webhook, fault) })
    })
}

fn state_of<'a>(
    name: &str,
    webhook: Option<Webhook<'a>>,
    sweep: &Sweep,
    investigation: &mut Investigation,
) -> WebhookState<'a> {
    let cluster = sweep.context.cluster;
    let Some(webhook) = webhook else {
        let is_removed = webhooks::are_all_seen(cluster)
            && webhooks::admission(cluster).iter().all(|other| other.spec.name != name);
        return if is_removed { WebhookState::Removed } else { WebhookState::Unseen };
    };
    let Some(fault) = webhook.health(sweep, investigation).fault() else {
        return WebhookState::Unexplained(webhook);
    };
    webhook.cite(&fault, investigation);
    WebhookState::Broken(webhook, fault)
}
