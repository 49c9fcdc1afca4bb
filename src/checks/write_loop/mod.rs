//! Controllers that never come to rest.
//!
//! ```text
//! watch ─┬─ updates ─────── hot-loop, fight ───┐
//!        ├─ recreations ─── recreate-loop ─────┤
//!        └─ churn ───────── pod-churn ─────────┼─ Suspect ─ report ─ diagnosis ─ text
//! audit ─── log ─────────── wasted-writes ─────┘
//! ```
//!
//! An audit log also names the accounts, and stands in for the watch where there is none.

mod attribution;
mod audit;
mod bounded;
mod churn;
mod control_plane;
mod diagnosis;
mod fight;
mod log;
mod rate;
mod recreations;
mod report;
mod saved;
mod suspect;
#[cfg(test)]
mod tests;
mod text;
mod updates;
mod writers;

use std::time::Duration;

use hashbrown::HashMap;

use super::{Change, Check, CheckEvent, Context, EventType, Mode, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::finding::descriptor::{DashboardTable, Descriptor, Interest, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::LEASES;
use crate::model::Name;
use crate::model::coverage::SyncState;
use crate::model::request::{Action, Request, WriteRequest};
use crate::model::time::Steady;
use suspect::{Address, Suspect, Symptom, key_of};

pub const CHECK: Descriptor = Descriptor {
    name: "write-loop",
    alert: "PlumblineWriteLoop",
    title: "A controller that never comes to rest",
    reasons: &["hot-loop", "fight", "recreate-loop", "pod-churn", "wasted-writes"],
    nature: Nature::Storm,
    interests: &[Interest::Everything],
    tier: Tier::Symptom,
    needs_time: Some("one look shows no loop; an audit log shows who writes, but not which fields"),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineWriteLoop.md"),
    listing: Listing {
        finds: "An object that is rewritten, fought over or recreated without end: the writer and the field.",
        severities: "warning; info if it cannot be told from real progress or from deploys",
        summary: "{object} never comes to rest",
        impact: "The writes load the API server and etcd, and wake every controller that watches the object.",
        table: DashboardTable::Loops,
        counted: "Changes measured",
        count_panel: Some(("Write loops", "Controllers that never come to rest.")),
    },
};

/// For this long, a watch that has reopened may still be delivering what it missed.
const CATCHING_UP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct WriteLoop {
    updates: updates::Updates,
    recreations: recreations::Recreations,
    churn: churn::Churn,
    audit: audit::Audit,
    writers: writers::Writers,
    reporter: report::Reporter,
    first_sweep: Option<Steady>,
    has_news: bool,
    /// Since the last checkpoint.
    has_changed: bool,
    /// For each resource whose watch has been behind, since when it is current again.
    recovered: HashMap<Name, Option<Steady>>,
}

impl Check for WriteLoop {
    fn on_event(&mut self, event: &CheckEvent, context: &Context, counters: &mut Counters) -> bool {
        match event {
            CheckEvent::Object(change) => {
                self.has_news |= self.on_change(change, context, counters);
                false
            }
            CheckEvent::Request(request @ Request { action: Action::Write(write), .. }) => {
                self.on_request(request, write, context, counters)
            }
            _ => false,
        }
    }

    /// A dump's objects show no writes.
    fn has_input(&self, context: &Context) -> bool {
        context.scope.mode == Mode::Live || context.sources.audit
    }

    fn has_news(&self) -> bool {
        self.has_news
    }

    fn save(&mut self, saver: &mut Saver, context: &Context) {
        saved::save(self, saver, context);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(self, restorer);
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        self.has_news = false;
        let context = sweep.context;
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        self.note_coverage(&context);
        self.updates.expire(now, thresholds);
        self.recreations.expire(now, thresholds.recreate_loop.within);
        self.churn.update(sweep);
        if context.scope.mode == Mode::Live {
            self.audit.expire(now, audit::window(thresholds));
            if let Some(moment) = self.audit.next_verdict() {
                sweep.has_passed(moment);
            }
        }

        let mut suspects = self.updates.suspects(thresholds);
        suspects.iter_mut().for_each(|suspect| self.add_clients(suspect));
        suspects.extend(self.recreations.suspects(
            thresholds.recreate_loop,
            sweep,
            |address, burst| {
                self.audit
                    .log_of(address)
                    .map(|log| log.creators_and_deleters(burst))
                    .unwrap_or_default()
            },
        ));
        suspects.extend(self.churn.suspects(sweep));
        suspects.extend(self.audit.suspects(thresholds, |address| self.watched(address, &context)));
        suspects
            .retain(|suspect| is_current(suspect, &context) && !is_rollout_storm(suspect, sweep));
        self.reporter.report(&CHECK, suspects, sweep);
    }
}

impl WriteLoop {
    /// Returns whether the object may be in a loop.
    fn on_change(&mut self, change: &Change, context: &Context, counters: &mut Counters) -> bool {
        let (resource, now) = (&change.api.resource, context.now.steady);
        let Some(write) = change.write else {
            if !self.audit.is_empty() {
                self.audit.note_listing(key_of(change), now);
            }
            return false;
        };
        let is_deletion = change.event_type == EventType::Deleted || change.starts_deletion();
        let recorded = || {
            updates::recent_writer(write, context.now)
                .filter(|_| !is_deletion)
                .map(|entry| entry.manager.clone())
        };
        if resource == LEASES {
            self.writers.count(resource, recorded(), now, counters);
            return false;
        }
        self.has_changed = true;
        let key = key_of(change);
        if change.starts_deletion() {
            self.churn.note_deletion(key, change, context, counters);
            self.recreations.note_deletion(key, change);
        }
        if change.event_type == EventType::Deleted {
            self.updates.note_deletion(key, now);
        }
        if is_deletion || change.old.is_none() {
            self.writers.count(resource, recorded(), now, counters);
            self.audit.note_change(key, now);
            if !is_deletion && change.new.pod().is_some() {
                self.churn.note_creation(change.new, context);
            }
            return !is_deletion && self.recreations.note_creation(key, change, context, counters);
        }
        if change.new.pod().is_none() {
            self.churn.note_update(change, now);
        }
        let is_backlog = self
            .recovered
            .get(resource)
            .is_some_and(|since| since.is_none_or(|since| now.since(since) < CATCHING_UP));
        let is_backlog =
            is_backlog || context.cluster.coverage.is_behind(resource, change.new.namespace());
        let update = self.updates.note(key, change, write, is_backlog, context, counters);
        self.audit.note_change(key, update.at);
        self.writers.count(resource, update.manager, now, counters);
        self.updates.is_busy(key, &context.config.thresholds)
    }

    fn on_request(
        &mut self,
        request: &Request,
        write: &WriteRequest,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (now, wanted) = (context.now.steady, &context.scope.namespaces);
        let mut at = context.now.steady_at(request.completed);
        let is_in_scope = wanted.is_empty() || wanted.contains(&write.namespace);
        if write.name.is_empty() || !is_in_scope {
            return false;
        }
        if context.scope.mode == Mode::Live {
            if now.since(at) > audit::window(&context.config.thresholds) {
                return false;
            }
            at = at.min(now);
            self.churn.note_request(write, &request.caller, at);
        }
        self.has_changed = true;
        self.audit.note(write, &request.caller, at, &self.updates, context, counters)
    }

    fn note_coverage(&mut self, context: &Context) {
        let (coverage, now) = (&context.cluster.coverage, context.now.steady);
        self.first_sweep.get_or_insert(now);
        self.recovered.retain(|resource, since| {
            since.get_or_insert(now);
            coverage.has(resource)
        });
        let behind = coverage.iter().filter(|(_, _, state)| state.sync != SyncState::Current);
        self.recovered.extend(behind.map(|(resource, ..)| (resource.clone(), None)));
    }

    /// The time in which a watch has shown every change at that address, if there is a watch.
    fn watched(&self, address: &Address, context: &Context) -> Option<(Steady, Steady)> {
        let is_watched = context.scope.mode == Mode::Live
            && context.cluster.coverage.is_listed(&address.resource, &address.namespace);
        let now = context.now.steady;
        let recovered = self.recovered.get(&address.resource).map(|since| since.unwrap_or(now));
        is_watched.then(|| (recovered.or(self.first_sweep).unwrap_or(now), now))
    }

    fn add_clients(&self, suspect: &mut Suspect) {
        let Some(log) = self.audit.log_of(&suspect.address) else { return };
        suspect.clients = match suspect.symptom {
            Symptom::Hot { is_status, .. } => log.writers(suspect.burst, is_status, false),
            Symptom::Fight { is_status, .. } => log.writers(suspect.burst, is_status, true),
            _ => return,
        };
    }
}

/// Every loop in a saved log is reported, unless `--since` limits that.
/// Beside a live cluster, those of the last while are.
fn is_current(suspect: &Suspect, context: &Context) -> bool {
    let now = context.now.steady;
    match context.scope.mode {
        Mode::Live => suspect.burst.ends > now,
        Mode::OneLook => now.since(suspect.burst.last) < context.config.thresholds.incident_hold,
        Mode::Offline => {
            context.config.since.is_none_or(|since| now.since(suspect.burst.last) <= since)
        }
    }
}

/// The writes to a workload in a rollout storm, and to what it owns, are that finding's evidence.
fn is_rollout_storm(suspect: &Suspect, sweep: &Sweep) -> bool {
    if matches!(suspect.symptom, Symptom::Wasted { .. }) {
        return false;
    }
    let Address { resource, namespace, name } = &suspect.address;
    let Some(entry) = sweep.index.named(resource, namespace, name) else { return false };
    let mut chain = std::iter::once(entry).chain(sweep.context.cluster.controllers(entry.object));
    chain.any(|entry| sweep.is_explained(&crate::sweep::Symptom::Churn(entry.object.uid)))
}
