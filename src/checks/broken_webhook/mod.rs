//! Admission and conversion webhooks that the API server cannot call.

#[cfg(test)]
mod tests;
mod text;
mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;

use super::webhooks::{Fault, Webhook, admission, conversions, has_configurations};
use super::{Check, Context, Proof, Suspicion, Sweep};
use crate::config::minutes;
use crate::evidence::Investigation;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::k8s::resources::{ENDPOINT_SLICES, SERVICES};
use crate::model::facts::Selector;
use crate::model::time::Wall;

pub const CHECK: Descriptor = Descriptor {
    name: "broken-webhook",
    alert: "PlumblineBrokenWebhook",
    title: "A webhook that the API server cannot call",
    reasons: &["no-service", "no-endpoints", "expired-ca"],
    nature: Nature::Condition(Onset::Since),
    interests: &[Interest::Everything],
    tier: Tier::Cause,
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineBrokenWebhook.md"),
    listing: Listing {
        finds: "An admission or conversion webhook that cannot be called, and what it intercepts.",
        severities: "warning; info with `failurePolicy: Ignore`",
        summary: "A webhook of {name} cannot be called",
        impact: "The API server refuses every request that needs this webhook.",
        table: DashboardTable::Webhooks,
        counted: "Webhooks",
        count_panel: Some(("Broken webhooks", "Webhook backends that cannot be called.")),
    },
};

const SETTLE: Duration = minutes(2);

#[derive(Default)]
pub struct BrokenWebhook {
    /// When each outage began, by [`backend`].
    began: HashMap<String, Wall>,
}

struct Broken<'a> {
    webhook: Webhook<'a>,
    fault: Fault,
}

impl Check for BrokenWebhook {
    fn has_input(&self, context: &Context) -> bool {
        has_configurations(context.cluster)
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let cluster = sweep.context.cluster;
        let mut backends: BTreeMap<String, Vec<Webhook>> = BTreeMap::new();
        for webhook in [admission(cluster), conversions(cluster)].concat() {
            // A manifest that was never applied intercepts nothing.
            if webhook.entry.object.created().is_some() {
                backends.entry(backend(webhook)).or_default().push(webhook);
            }
        }
        let began_before = std::mem::take(&mut self.began);
        for (backend, webhooks) in backends {
            // Nothing in the cluster changes when a certificate expires, so ask for a sweep then.
            for expiry in webhooks.iter().filter_map(|webhook| webhook.spec.ca_expires) {
                sweep.is_older(expiry, Duration::ZERO);
            }
            let began = began_before.get(&backend).copied();
            let Some(suspicion) = judge(&backend, &webhooks, began, sweep) else { continue };
            let dated = suspicion.began.filter(|_| !suspicion.awaits_evidence);
            self.began.extend(began.or(dated).map(|began| (backend, began)));
            sweep.report_written(suspicion);
        }
    }
}

/// The webhooks of one Service are one finding, as are those of one configuration that have URLs.
fn backend(webhook: Webhook) -> String {
    webhook.service().map_or_else(|| webhook.entry.object.uid_text(), |service| service.to_string())
}

fn judge(
    backend: &str,
    webhooks: &[Webhook],
    began: Option<Wall>,
    sweep: &mut Sweep,
) -> Option<Suspicion> {
    let context = sweep.context;
    let mut investigation = sweep.investigate();
    let broken = find_broken(webhooks, sweep, &mut investigation);
    let Some(lead) = broken.first() else {
        let is_unjudged = sweep.note_unjudged("webhooks", &investigation);
        return began
            .and_then(|_| undecided(backend, webhooks, &context, investigation, is_unjudged));
    };
    let entry = lead.webhook.entry;
    let dated = timing::unchanged_since(lead.webhook, &lead.fault, &context, &mut investigation);
    let began = began.or(dated).unwrap_or(context.now.wall);
    // The wait is kept here and not in the ledger, which dates only what the first sweep finds.
    let has_settled = sweep.is_older(began, context.settle(SETTLE));
    let is_due = has_settled && !timing::pods_are_rolling(lead.webhook, &lead.fault, sweep);
    if context.is_offline() && !is_due {
        return None;
    }

    let reason = lead.fault.reason();
    let mut suspicion = Suspicion::about(&CHECK, reason, &[backend], entry, context.cluster);
    suspicion.began = Some(began);
    suspicion.may_start = is_due;
    suspicion.proofs =
        vec![Proof::of_whole_object(entry, |known, fresh| known.detail == fresh.detail)];
    if let Some(service) = &lead.webhook.spec.service {
        suspicion.finding.namespace = service.namespace.to_string();
        suspicion.rests_on_resource(SERVICES, &service.namespace);
        if matches!(lead.fault, Fault::NoEndpoints(_)) {
            suspicion.rests_on_resource(ENDPOINT_SLICES, &service.namespace);
        }
    }
    for Broken { webhook, fault } in &broken {
        webhook.cite(fault, &mut investigation);
    }
    text::describe(&mut suspicion.finding, lead, &broken, sweep);
    suspicion.conclude(investigation);
    Some(suspicion)
}

/// Keeps a finding as it is while its Service cannot be read, or has just come back and is yet to be.
fn undecided(
    backend: &str,
    webhooks: &[Webhook],
    context: &Context,
    investigation: Investigation,
    is_unjudged: bool,
) -> Option<Suspicion> {
    let entry = webhooks.first()?.entry;
    let mut suspicion =
        Suspicion::about(&CHECK, "no-endpoints", &[backend], entry, context.cluster);
    suspicion.conclude(investigation);
    suspicion.awaits_evidence |= is_unjudged;
    suspicion.awaits_evidence.then_some(suspicion)
}

/// Those that refuse requests come first.
fn find_broken<'a>(
    webhooks: &[Webhook<'a>],
    sweep: &Sweep,
    investigation: &mut Investigation,
) -> Vec<Broken<'a>> {
    let catalog = &sweep.context.cluster.catalog;
    let mut broken = Vec::new();
    for &webhook in webhooks {
        let Some(fault) = webhook.health(sweep, investigation).fault() else { continue };
        let is_called = webhook.is_conversion() || !webhook.rules_in_effect(catalog).is_empty();
        if is_called && !(fault == Fault::NoService && finds_service(webhook, investigation)) {
            broken.push(Broken { webhook, fault });
        }
    }
    broken.sort_by_key(|broken| broken.webhook.spec.ignores_failure);
    broken
}

/// A fresh read, in case the watch has missed the Service.
fn finds_service(webhook: Webhook, investigation: &mut Investigation) -> bool {
    let Some(service) = &webhook.spec.service else { return false };
    let named = Selector::Named(service.name.clone());
    let found = investigation.objects(SERVICES, &service.namespace, named);
    found.is_some_and(|found| !found.is_empty())
}
