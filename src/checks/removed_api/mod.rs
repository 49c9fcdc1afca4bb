//! Use of APIs that a coming release removes, that are already gone, or that are deprecated.
//!
//! ```text
//! usage            calls: audit logs, APIRequestCounts and the API server's metrics
//! writers          objects' own records: managedFields and last-applied
//! manifests        objects in files
//! stored_versions  CRDs whose objects need a migration
//! ```

mod diagnosis;
mod fate;
mod manifests;
mod overlap;
#[cfg(test)]
mod record_tests;
mod saved;
mod stored_versions;
#[cfg(test)]
mod tests;
mod text;
mod usage;
mod writers;
mod writers_text;

use std::collections::{BTreeMap, BTreeSet};

use super::advice::related;
use super::callers::Callers;
use super::{Check, CheckEvent, Context, Suspicion, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::finding::descriptor::{DashboardTable, Descriptor, Interest, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::finding::{Actor, Evidence, EvidenceSource, MAX_RELATED, ObjectRef, Role};
use crate::k8s::control_plane::service_account;
use crate::k8s::resources::{API_REQUEST_COUNTS, CRDS};
use crate::model::Name;
use crate::model::api_use::ApiName;
use crate::model::request::{Action, Request};
use diagnosis::{Client, Diagnosis, Removal, discovery_followers};
use fate::Fate;
use overlap::Overlap;
use usage::{Source, Usage, Use, Uses};
use writers::Writes;

pub const CHECK: Descriptor = Descriptor {
    name: "removed-api",
    alert: "PlumblineRemovedApi",
    title: "A client calls an API that Kubernetes removes",
    reasons: &[
        "next-release",
        "later-release",
        "already-removed",
        "manifest",
        "deprecated-version",
        "stored-version",
    ],
    nature: Nature::Usage,
    interests: &[Interest::Everything],
    tier: Tier::Cause,
    needs_time: None,
    reads_api_use: true,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRemovedApi.md"),
    listing: Listing {
        finds: "The clients, field managers and manifests that use an API due for removal, and CRDs that need a storage migration.",
        severities: "warning; info for a later release, a deprecation, a stored version, or a client that follows discovery",
        summary: "A client{ in namespace} still calls {name}",
        impact: "The client breaks on a Kubernetes release that no longer serves this API.",
        table: DashboardTable::ApiUse,
        counted: "Uses",
        count_panel: None,
    },
};

#[derive(Default)]
pub struct RemovedApi {
    usage: Usage,
    callers: Callers,
}

impl Check for RemovedApi {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        match check_event {
            CheckEvent::Request(request @ Request { action: Action::CallApi(call), .. }) => {
                self.usage.add_call(request, call, context, counters)
            }
            CheckEvent::ServerCounts(counts) => {
                self.usage.add_reading(counts, context);
                true
            }
            _ => false,
        }
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        saved::save(&mut self.usage, saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(&mut self.usage, restorer);
    }

    fn has_input(&self, context: &Context) -> bool {
        context.cluster.old_apis.has_any() || context.cluster.count(CRDS) > 0
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        let uses = self.current_uses(sweep);
        let followers = discovery_followers(&uses, &context);
        let all_writes = writers::find(sweep);
        let overlap = Overlap::new(&uses, &followers);
        let mut by_caller: BTreeMap<(&ApiName, &Name), Vec<&Writes>> = BTreeMap::new();
        let mut has_writer = BTreeSet::new();
        for writes in &all_writes {
            if let Some(user) = overlap.user_of(writes) {
                by_caller.entry((&writes.api, user)).or_default().push(writes);
                continue;
            }
            let unnamed = uses.get(&(writes.api.clone(), Name::new()));
            has_writer.extend((!writes.is_leftover).then_some(&writes.api));
            if let Some(suspicion) =
                suspect_writer(writes, unnamed.filter(|_| !writes.is_leftover), sweep)
            {
                sweep.report_written(suspicion);
            }
        }
        for ((api, user), used) in &uses {
            if used.source != Source::RequestCount {
                sweep.is_older(used.last, context.config.thresholds.api_use_window);
            }
            let client = match user.as_str() {
                "" if has_writer.contains(api) => continue,
                "" => Client::Unknown,
                user if followers.contains(user) => {
                    Client::FollowsDiscovery(self.callers.trace(&used.caller, &context))
                }
                _ => Client::Fixed(self.callers.trace(&used.caller, &context)),
            };
            let diagnosis = Diagnosis { removal: Removal::of_use(used, &context), client };
            let mut suspicion = suspect(api, used, diagnosis, sweep);
            if let Some(own_writes) = by_caller.get(&(api, user)) {
                add_writes(&mut suspicion, own_writes, sweep);
            }
            sweep.report_written(suspicion);
        }
        self.callers.forget_unused(context.now.steady);
        manifests::report(&CHECK, sweep);
        stored_versions::report(&CHECK, sweep);
    }
}

impl RemovedApi {
    fn current_uses(&mut self, sweep: &Sweep) -> Uses {
        let server = sweep.context.cluster.catalog.server;
        let mut uses = self.usage.current(&sweep.context);
        uses.retain(|(api, user), used| match used.removed_in {
            // A 404 before the removal means that the API is switched off, or not yet there.
            Some(release) => !used.unserved || server.is_none_or(|server| server >= release),
            // An audit record says that the API is deprecated, and an APIRequestCount does not.
            None => {
                used.source == Source::Audit || (!user.is_empty() && Fate::of(api, sweep).is_some())
            }
        });
        uses
    }
}

fn suspect_writer(writes: &Writes, unnamed: Option<&Use>, sweep: &Sweep) -> Option<Suspicion> {
    let (first, name) = (writes.entries().next()?, writes.api.to_string());
    let namespace = first.object.namespace();
    let removal = if writes.is_leftover {
        Removal::Past
    } else {
        Removal::of(writes.fate.removed_in, &sweep.context)
    };
    let manager = writes.manager.map_or("", Name::as_str);
    let team = writers::team_of(&first.object.meta, sweep).join(",");
    let identity = [name.as_str(), "manager", manager, namespace, &team];
    let object = ObjectRef::new(&writes.api.api_version(), "API", "", &name);
    let mut suspicion = Suspicion::new(&CHECK, removal.reason_of_record(), &identity, object);
    suspicion.began = writes.times().min();
    suspicion.metas = sweep.context.cluster.metas_above(first.object);
    suspicion.rests_on(first.api, namespace);
    let mut investigation = sweep.investigate();
    writers_text::cite(writes, &mut investigation);
    suspicion.conclude(investigation);

    let finding = &mut suspicion.finding;
    finding.namespace = namespace.to_string();
    finding.count = writes.objects.len() as u64;
    finding.file = finding.evidence.iter().find_map(|cited| cited.file.clone());
    finding.related.extend(related(Role::Sibling, writes.entries()));
    let blocked = writes.fate.removed_in.filter(|_| !writes.is_leftover);
    finding.blocks_release = blocked.map(|release| release.to_string());
    writers_text::describe(finding, writes, first, removal, unnamed);
    Some(suspicion)
}

/// Makes a caller's finding stand for what it wrote too, so that those namespaces see it.
fn add_writes(suspicion: &mut Suspicion, all: &[&Writes], sweep: &Sweep) {
    let mut investigation = sweep.investigate();
    for writes in all.iter().take(MAX_RELATED) {
        writers_text::cite(writes, &mut investigation);
    }
    suspicion.conclude(investigation);
    let finding = &mut suspicion.finding;
    let entries = || all.iter().flat_map(|writes| writes.entries());
    finding.related.extend(related(Role::Sibling, entries()));
    finding.namespaces.extend(entries().map(|entry| entry.object.namespace().to_string()));
    // A person has no namespace, but what they wrote may have one.
    if finding.namespace.is_empty() && finding.namespaces.len() == 1 {
        finding.namespace.extend(finding.namespaces.first().map(String::as_str));
    }
    let managers: BTreeSet<&Name> = all.iter().filter_map(|writes| writes.manager).collect();
    finding.actors.extend(managers.into_iter().take(MAX_RELATED).map(|name| Actor::manager(name)));
}

fn suspect(api: &ApiName, used: &Use, diagnosis: Diagnosis, sweep: &Sweep) -> Suspicion {
    let (name, user) = (api.to_string(), used.caller.effective_user());
    let object = ObjectRef::new(&api.api_version(), "API", "", &name);
    let mut suspicion =
        Suspicion::new(&CHECK, diagnosis.removal.reason(), &[&name, user], object.clone());
    suspicion.began = Some(used.first);
    let text = text::evidence(used);
    let of_api = |source, at| Evidence { source, object, text: text.clone(), at, file: None };
    match used.source {
        Source::Audit => {
            suspicion.finding.evidence.push(of_api(EvidenceSource::Audit, Some(used.last)))
        }
        Source::ServerMetric => {
            suspicion.finding.evidence.push(of_api(EvidenceSource::Field, None))
        }
        Source::RequestCount => {
            let mut investigation = sweep.investigate();
            if let Some(counts) = sweep.index.named(API_REQUEST_COUNTS, "", &name) {
                investigation.cite(EvidenceSource::Field, counts, text.clone(), None);
            }
            suspicion.conclude(investigation);
            suspicion.rests_on_resource(API_REQUEST_COUNTS, "");
        }
    }
    let finding = &mut suspicion.finding;
    finding.count = used.requests;
    finding.namespace =
        service_account(user).map(|(namespace, _)| namespace.to_owned()).unwrap_or_default();
    let breaks = !matches!(diagnosis.client, Client::FollowsDiscovery(_));
    finding.blocks_release = used.removed_in.filter(|_| breaks).map(|release| release.to_string());
    text::describe(finding, api, used, &diagnosis, &fate::change(api, sweep));
    if let Client::Fixed(trace) | Client::FollowsDiscovery(trace) = diagnosis.client {
        suspicion.metas = trace.metas;
    }
    suspicion
}
