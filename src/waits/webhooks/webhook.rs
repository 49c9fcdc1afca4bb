//! The webhooks that the cluster's configurations and CRDs declare.

use crate::finding::ObjectRef;
use crate::finding::fix::kubectl_on;
use crate::finding::text::{Text, ToText, text};
use crate::k8s::resources::{CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use crate::model::cluster::Cluster;
use crate::model::object::Detail;
use crate::model::table::Entry;
use crate::model::webhook::WebhookSpec;

#[derive(Clone, Copy, Debug)]
pub struct Webhook<'a> {
    /// Its webhook configuration, or its CRD.
    pub entry: Entry<'a>,
    pub spec: &'a WebhookSpec,
}

impl Webhook<'_> {
    pub fn is_conversion(self) -> bool {
        self.entry.api.resource == CRDS
    }

    /// Its Service, whether or not that exists.
    pub fn service(self) -> Option<ObjectRef> {
        let service = self.spec.service.as_ref()?;
        Some(ObjectRef::new("v1", "Service", &service.namespace, &service.name))
    }

    /// `webhook a.example.com`, without its configuration.
    pub fn short(self) -> Text {
        if self.is_conversion() {
            return text!("the conversion webhook of " {Text::value(&self.entry.object.name)});
        }
        text!("webhook " {self.spec.name})
    }

    /// The command that shows its configuration.
    pub fn show(self) -> Text {
        kubectl_on("get", self.entry, &["-o", "yaml"])
    }
}

/// `webhook a.example.com of ValidatingWebhookConfiguration a`, or `the conversion webhook of …`.
impl ToText for Webhook<'_> {
    fn add_to(&self, text: &mut Text) {
        let name =
            if self.is_conversion() { text!("the conversion webhook") } else { self.short() };
        text.push(text!({name} " of " {self.entry}));
    }
}

/// In the order in which the API server calls them: mutating first, and by configuration name.
pub fn admission(cluster: &Cluster) -> Vec<Webhook<'_>> {
    [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].map(|resource| held_by(cluster, resource)).concat()
}

/// Whether the input has any of the resources that can hold a webhook.
pub fn has_configurations(cluster: &Cluster) -> bool {
    [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, CRDS].iter().any(|resource| cluster.has_any(resource))
}

pub fn conversions(cluster: &Cluster) -> Vec<Webhook<'_>> {
    held_by(cluster, CRDS)
}

/// For a resource such as `widgets.example.com`, which is its CRD's name too. A CRD with only one
/// version in use has none, since its webhook is never called.
pub fn conversion_of<'a>(cluster: &'a Cluster, resource: &str) -> Option<Webhook<'a>> {
    webhooks_of(cluster.find_name(CRDS, "", resource)?).next()
}

/// Whether every admission webhook is in view, so that finding none means that there is none.
pub fn are_all_seen(cluster: &Cluster) -> bool {
    [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS]
        .iter()
        .all(|resource| cluster.coverage.is_listed(resource, ""))
}

fn held_by<'a>(cluster: &'a Cluster, resource: &str) -> Vec<Webhook<'a>> {
    let mut webhooks: Vec<_> = cluster.entries(resource).flat_map(webhooks_of).collect();
    webhooks.sort_by_key(|webhook| &*webhook.entry.object.name);
    webhooks
}

fn webhooks_of(entry: Entry<'_>) -> impl Iterator<Item = Webhook<'_>> {
    let specs: &[WebhookSpec] = match &entry.object.detail {
        Detail::Webhooks(specs) => specs,
        Detail::Crd(crd) => crd.conversion.as_slice(),
        _ => &[],
    };
    specs.iter().map(move |spec| Webhook { entry, spec })
}
