//! Callers of APIs that a coming release removes, or that are already gone.

mod diagnosis;
mod saved;
#[cfg(test)]
mod tests;
mod text;
mod usage;

use super::callers::Callers;
use super::{Check, CheckEvent, Context, Suspicion, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::descriptor::{DashboardTable, Descriptor, Listing, Nature};
use crate::finding::{Evidence, EvidenceSource, ObjectRef};
use crate::model::api_use::ApiName;
use crate::model::cluster::API_REQUEST_COUNTS;
use crate::model::request::{Action, Request, service_account};
use crate::snapshot::Counters;
use diagnosis::{Client, Diagnosis, Removal, discovery_followers};
use usage::{Source, Usage, Use};

pub const CHECK: Descriptor = Descriptor {
    name: "removed-api",
    alert: "PlumblineRemovedApi",
    title: "A client calls an API that Kubernetes removes",
    reasons: &["next-release", "later-release", "already-removed"],
    nature: Nature::Usage,
    needs_time: None,
    reads_api_use: true,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRemovedApi.md"),
    listing: Listing {
        finds: "The account, pod and image that call an API due for removal.",
        severities: "warning; info for a later release or a client that follows discovery",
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
                self.usage.add_call(request, call, context.config, counters)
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

    fn sweep(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        let mut uses = self.usage.current(&context);
        // A 404 before the removal means that the API is switched off, or not yet there.
        let server = context.cluster.catalog.server;
        uses.retain(|_, used| {
            !used.unserved || server.is_none_or(|server| server >= used.removed_in)
        });
        let followers = discovery_followers(&uses, &context);
        for ((api, user), used) in &uses {
            if used.source != Source::RequestCount {
                sweep.is_older(used.last, context.config.thresholds.api_use_window);
            }
            let client = match user.as_str() {
                "" => Client::Unknown,
                user if followers.contains(user) => {
                    Client::FollowsDiscovery(self.callers.trace(&used.caller, &context))
                }
                _ => Client::Fixed(self.callers.trace(&used.caller, &context)),
            };
            let diagnosis = Diagnosis { removal: Removal::of(used, &context), client };
            let suspicion = suspect(api, used, diagnosis, sweep);
            sweep.report(suspicion);
        }
        self.callers.forget_unused(context.now.steady);
    }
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
    text::describe(finding, api, used, &diagnosis);
    if let Client::Fixed(trace) | Client::FollowsDiscovery(trace) = diagnosis.client {
        suspicion.metas = trace.metas;
    }
    suspicion
}
