//! Finds the webhook or policy in one of the API server's errors, which controllers pass on.

use super::webhook::{Webhook, admission, are_all_seen, conversions};
use crate::finding::text::{Text, ToText, text};
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::message::Message;

/// Its names are those of objects, so they may be shown even where the message may not.
#[derive(Clone, Debug)]
pub enum Mention<'a> {
    /// The call failed. There is no webhook if it has been removed since, or is not in view.
    Failed { name: Name, webhook: Option<Webhook<'a>>, is_removed: bool },
    /// It answered, and refused.
    Denied { name: Name, webhook: Option<Webhook<'a>> },
    /// Objects of this kind could not be converted.
    ConversionFailed { kind: Name, webhook: Option<Webhook<'a>> },
    /// A ValidatingAdmissionPolicy refused.
    PolicyDenied { name: Name },
}

impl<'a> Mention<'a> {
    pub fn webhook(&self) -> Option<Webhook<'a>> {
        match self {
            Self::Failed { webhook, .. }
            | Self::Denied { webhook, .. }
            | Self::ConversionFailed { webhook, .. } => *webhook,
            Self::PolicyDenied { .. } => None,
        }
    }

    /// The webhook, if it is known and the call to it failed.
    pub fn failing(&self) -> Option<Webhook<'a>> {
        self.webhook().filter(|_| !matches!(self, Self::Denied { .. }))
    }
}

/// The webhook with its configuration, if that is known; otherwise the name in the error.
impl ToText for Mention<'_> {
    fn add_to(&self, text: &mut Text) {
        text.push(match (self.webhook(), self) {
            (Some(webhook), _) => text!({ webhook }),
            (_, Self::Failed { name, .. } | Self::Denied { name, .. }) => text!("webhook " {name}),
            (_, Self::ConversionFailed { kind, .. }) => text!("the conversion webhook of " {kind}),
            (_, Self::PolicyDenied { name }) => text!("ValidatingAdmissionPolicy " {name}),
        });
    }
}

pub fn named_in<'a>(cluster: &'a Cluster, message: &Message) -> Option<Mention<'a>> {
    let text = message.before_reason();
    if let Some(name) = name_between(text, "failed calling webhook \"", "\"") {
        let is_removed =
            are_all_seen(cluster) && admission(cluster).iter().all(|it| it.spec.name != name);
        let webhook = by_name(cluster, name, text);
        return Some(Mention::Failed { name: name.into(), webhook, is_removed });
    }
    if let Some(name) = name_between(text, "admission webhook \"", "\" denied") {
        return Some(Mention::Denied { name: name.into(), webhook: by_name(cluster, name, text) });
    }
    if let Some(name) = name_between(text, "ValidatingAdmissionPolicy '", "'") {
        return Some(Mention::PolicyDenied { name: name.into() });
    }
    // As in "conversion webhook for example.com/v1, Kind=Widget failed".
    let (_, rest) = text.split_once("conversion webhook for ")?;
    let (group, _) = rest.split_once('/')?;
    let kind = name_between(rest, "Kind=", " ")?;
    let api = cluster.catalog.types().iter().find(|api| api.group == group && api.kind == kind);
    let webhook = conversions(cluster)
        .into_iter()
        .find(|webhook| api.is_some_and(|api| *api.resource == *webhook.entry.object.name));
    Some(Mention::ConversionFailed { kind: kind.into(), webhook })
}

fn name_between<'t>(text: &'t str, before: &str, after: &str) -> Option<&'t str> {
    let (name, _) = text.split_once(before)?.1.split_once(after)?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
    (is_name && !name.is_empty()).then_some(name)
}

/// A name is unique only within its configuration. Namesakes with different Services are told
/// apart by the Service in the message, or not at all.
fn by_name<'a>(cluster: &'a Cluster, name: &str, text: &str) -> Option<Webhook<'a>> {
    let mut namesakes = admission(cluster);
    namesakes.retain(|webhook| webhook.spec.name == name);
    let first = *namesakes.first()?;
    if namesakes.iter().all(|webhook| webhook.spec.service == first.spec.service) {
        return Some(first);
    }
    namesakes.into_iter().find(|webhook| {
        let service = webhook.spec.service.as_ref();
        service.is_some_and(|to| text.contains(&format!("//{}.{}.svc", to.name, to.namespace)))
    })
}
