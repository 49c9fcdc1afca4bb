//! Clients that load the API server with requests that get them nowhere. Only an audit log shows
//! reads.

mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use chrono::SubsecRound;
use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::{Burst, Identity, Input};
use crate::checkpoint::{Restorer, Saver};
use crate::context::{Context, Mode};
use crate::evidence::actor::{Clue, Culprits};
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::finding::text::text;
use crate::finding::{EvidenceSource, ObjectRef};
use crate::k8s::control_plane::service_account;
use crate::k8s::finalizers::is_client_tool;
use crate::model::Name;
use crate::model::request::{Action, Request, Waste};
use crate::sweep::{Sweep, Symptom, Timing};
use explain::{Reason, Storm};
use state::{Repeats, State};

pub const CHECK: Descriptor = Descriptor {
    name: "request-storm",
    alert: "PlumblineRequestStorm",
    title: "A client that lists, watches or is refused without a pause",
    reasons: Reason::VARIANTS,
    nature: Nature::Storm,
    interests: &[],
    tiers: &[Tier::Symptom],
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRequestStorm.md"),
    listing: Listing {
        finds: "In an audit log: list loops, watch loops and refused requests, with the account, workload and image.",
        severities: "warning; info for a person's own tool",
        summary: "{object} floods the API server with requests",
        table: DashboardTable::Loops,
        count_panel: None,
    },
};

#[derive(Default)]
pub struct RequestStorm(State);

impl Check for RequestStorm {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        let Input::Request(request @ Request { action: Action::Call(call), .. }) = input else {
            return Wake::No;
        };
        Wake::Later.only_if(self.0.add(request, call, context, counters))
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        self.0.expire(&context);
        // The pods of one account are one finding, and so is a list that follows each short watch.
        let mut groups: BTreeMap<_, Vec<(&Repeats, Burst)>> = BTreeMap::new();
        for repeats in self.0.repeats.values().filter(|repeats| !repeats.is_survey()) {
            let Some(burst) = repeats.storm.filter(|burst| burst.is_reported(&context)) else {
                continue;
            };
            let (user, is_refused) = (&repeats.caller.user, repeats.waste == Waste::Refused);
            if !(is_refused && sweep.is_explained(&Symptom::Refusals(user.clone()))) {
                let resource = repeats.targets.first().filter(|_| !is_refused).map(|(_, it)| it);
                groups.entry((user, resource)).or_default().push((repeats, burst));
            }
        }
        for ((user, resource), mut all) in groups {
            let worst = all.iter().map(|(repeats, _)| repeats.waste).max();
            all.retain(|(repeats, _)| Some(repeats.waste) == worst);
            all.sort_by_key(|(repeats, burst)| (burst.first, &repeats.source, &repeats.namespace));
            report(&[user, resource.map_or("", Name::as_str)], &all, sweep);
        }
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        self.0.save(saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.0 = State::restore(restorer);
    }

    fn has_input(&self, context: &Context) -> bool {
        context.sources.audit
    }
}

/// The first of `all` has gone on longest.
fn report(identity: &[&str], all: &[(&Repeats, Burst)], sweep: &mut Sweep) {
    let (context, now) = (sweep.context, sweep.context.now);
    let Some(&(repeats, mut burst)) = all.first() else { return };
    for (_, other) in &all[1..] {
        burst.count += other.count;
        (burst.last, burst.ends) = (burst.last.max(other.last), burst.ends.max(other.ends));
    }
    let caller = &repeats.caller;
    let object = match service_account(&caller.user) {
        Some((namespace, name)) => ObjectRef::new("v1", "ServiceAccount", namespace, name),
        None if caller.user.is_empty() => ObjectRef::new("", "User", "", "unauthenticated"),
        None => ObjectRef::new("", "User", "", &caller.user),
    };
    let expires = (context.scope.mode == Mode::Live).then(|| now.wall_at(burst.ends));
    let mut suspect = sweep.suspect_named(object, identity, Timing::Happened { expires }, &[]);
    let last = now.wall_at(burst.last).trunc_subsecs(0);
    (suspect.count, suspect.began) = (burst.count, Some(now.wall_at(burst.first)));
    suspect.ended = (burst.ends <= now.steady).then_some(last);

    let mut investigation = sweep.investigate();
    let trace = investigation.trace(caller);
    (suspect.metas, suspect.related) = (trace.metas.clone(), trace.related.clone());
    let from = (!repeats.source.is_empty()).then(|| text!(", from " {repeats.source}));
    let seen = text!("The latest request" {from});
    investigation.cite(EvidenceSource::Audit, suspect.object.clone(), seen, Some(last));
    let is_by_hand = Identity::of(caller, context.config) == Identity::Person
        && is_client_tool(caller.program());
    let storm = Storm {
        repeats,
        burst,
        clients: all.len(),
        is_by_hand,
        caller: Culprits::from_clues([Clue::Audit(trace)]),
    };
    sweep.report(suspect, &storm, investigation);
}
