//! Admission and conversion webhooks that the API server cannot call.

mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hashbrown::HashMap;
use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::context::Context;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::finding::{ObjectRef, Role, Severity};
use crate::k8s::resources::{
    CRDS, ENDPOINT_SLICES, MUTATING_WEBHOOKS, SERVICES, VALIDATING_WEBHOOKS,
};
use crate::model::time::Wall;
use crate::sweep::{Proof, Suspect, Sweep, Timing};
use crate::waits::webhooks::{Fault, Webhook, admission, conversions, has_configurations};
use crate::waits::{Deletions, Root, Waits};
use diagnose::{Broken, Outage, SETTLE, diagnose};
use explain::Reason;
use state::{Errors, Failure};

pub const CHECK: Descriptor = Descriptor {
    name: "broken-webhook",
    alert: "PlumblineBrokenWebhook",
    title: "A webhook that the API server cannot call",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::Since),
    // Once there is a webhook it is investigated, so the check follows its Service too.
    interests: &[Interest::Resources(&[MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, CRDS])],
    tiers: &[Tier::Cause],
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineBrokenWebhook.md"),
    listing: Listing {
        finds: "An admission or conversion webhook that cannot be called, and what it intercepts.",
        severities: "warning; critical if it stops pods across namespaces; info with `failurePolicy: Ignore`",
        summary: "A webhook of {name} cannot be called",
        table: DashboardTable::Webhooks,
        count_panel: Some(("Broken webhooks", "Webhook backends that cannot be called.")),
    },
};

#[derive(Default)]
pub struct BrokenWebhook {
    /// When each outage began, by [`backend`].
    began: HashMap<String, Wall>,
    errors: Errors,
}

impl Check for BrokenWebhook {
    fn observe(&mut self, input: &Input, _: &Context, counters: &mut Counters) -> Wake {
        Wake::Later.only_if(self.errors.observe(input, counters))
    }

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
        if backends.is_empty() {
            return;
        }
        let waits = Waits::new(Deletions::new(cluster, None));
        let mut failures: BTreeMap<String, Vec<Failure>> = BTreeMap::new();
        for failure in self.errors.failures(sweep.context.settle(SETTLE), sweep) {
            failures.entry(backend(failure.webhook)).or_default().push(failure);
        }
        for (backend, webhooks) in backends {
            // Nothing in the cluster changes when a certificate expires, so ask for a sweep then.
            for expiry in webhooks.iter().filter_map(|webhook| webhook.spec.ca_expires) {
                sweep.is_older(expiry, Duration::ZERO);
            }
            let began = began_before.get(&backend).copied();
            let began = judge(
                &backend,
                &webhooks,
                failures.remove(&backend).unwrap_or_default(),
                began,
                &waits,
                sweep,
            );
            self.began.extend(began.map(|began| (backend, began)));
        }
    }
}

/// The webhooks of one Service are one finding, as are those of one configuration that have URLs.
fn backend(webhook: Webhook) -> String {
    webhook.service().map_or_else(|| webhook.entry.object.uid_text(), |service| service.to_string())
}

/// Reports a backend's outage, if it has one, and returns when that began once that is known.
fn judge<'a>(
    backend: &str,
    webhooks: &[Webhook<'a>],
    failures: Vec<Failure<'a>>,
    began: Option<Wall>,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep<'a, '_>,
) -> Option<Wall> {
    let context = sweep.context;
    let mut investigation = sweep.investigate();
    let Some(outage) = diagnose(webhooks, failures, waits, &mut investigation) else {
        let is_unjudged = sweep.note_unjudged("webhooks", &investigation);
        // A finding stays while its Service cannot be read, or is back and yet to be read.
        let began = began.filter(|_| is_unjudged || investigation.is_awaited())?;
        let suspect = sweep.suspect(webhooks.first()?.entry, &[backend], Timing::Overdue);
        sweep.leave_undecided(suspect, Reason::NoEndpoints);
        return Some(began);
    };
    let since = began.or(outage.since).unwrap_or(context.now.wall);
    // The wait is kept here and not in the ledger, which dates only what the first sweep finds.
    let is_due = sweep.is_older(since, context.settle(SETTLE))
        && outage.rolling_until.is_none_or(|until| sweep.has_passed(until));
    if context.is_offline() && !is_due {
        return None;
    }
    let mut suspect = suspect_of(backend, &outage, sweep);
    suspect.began = Some(since);
    suspect.may_start = is_due;
    let is_dated = !investigation.is_awaited();
    sweep.report(suspect, &outage, investigation);
    began.or(is_dated.then_some(since))
}

fn suspect_of(backend: &str, outage: &Outage, sweep: &Sweep) -> Suspect {
    let Broken { webhook, fault, .. } = outage.first();
    let mut suspect = sweep.suspect(webhook.entry, &[backend], Timing::Overdue);
    suspect.count = outage.broken.len() as u64;
    suspect.confirm_by(Proof::of_whole_object(webhook.entry, |known, fresh| {
        known.detail == fresh.detail
    }));
    if let Some(service) = &webhook.spec.service {
        suspect.namespace = service.namespace.to_string();
        suspect.rests_on_resource(SERVICES, &service.namespace);
        if matches!(fault, Fault::NoEndpoints(_)) {
            suspect.rests_on_resource(ENDPOINT_SLICES, &service.namespace);
        }
    }
    let mut others: BTreeSet<ObjectRef> =
        outage.broken.iter().map(|broken| broken.webhook.entry.into()).collect();
    others.remove(&suspect.object);
    suspect.mention(Role::Sibling, others);
    let service = webhook.service().filter(|_| !matches!(fault, Fault::ExpiredCa(_)));
    suspect.mention(Role::Blocker, service);
    suspect.mention(Role::Blocker, outage.pods.iter().copied());
    suspect.mention(Role::HeldUp, outage.held_up.iter().copied());
    suspect.namespaces.extend(outage.held_up.iter().map(|it| it.object.namespace().to_string()));
    // Another webhook of the same configuration may have a Service that works.
    let links = outage.root.below.iter().skip(usize::from(webhook.spec.service.is_some()));
    suspect.stands_for.extend(links.map(Root::from));
    suspect.accepted_as = Some(Severity::Warning);
    suspect
}
