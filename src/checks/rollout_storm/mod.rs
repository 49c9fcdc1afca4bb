//! Workloads that roll again and again, and what drives them.
//!
//! Event counts cannot show this: the client drops most of a fast storm's events, and one large
//! healthy rollout counts higher. Changes of the template are counted instead.
//!
//! ```text
//! watches ─ follow, pods ─┬─ History ─ diagnosis ─ text, replica_fight
//! revisions, templates ───┘    links and accounts add the trigger and the writers
//! ```

mod accounts;
mod config_churn;
mod diagnosis;
mod difference;
mod follow;
mod history;
mod links;
mod pods;
mod replica_fight;
mod report;
mod revisions;
mod saved;
mod sharers;
mod templates;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod trigger;

use hashbrown::{HashMap, HashSet};

use super::callers::Callers;
use super::{Change, Check, CheckEvent, Context, EventType, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::finding::descriptor::{DashboardTable, Descriptor, Interest, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::k8s::clock::WATCH_REORDERING;
use crate::k8s::resources::{CONFIG_MAPS, REPLICATORS, SECRETS, WORKLOADS};
use crate::model::object::Detail;
use crate::model::request::{Action, WriteRequest, WriteVerb};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::workload::Workload;
use accounts::Accounts;
use follow::Histories;
use history::History;
use report::{Draft, Storm, Witnesses};
use trigger::Link;

pub const CHECK: Descriptor = Descriptor {
    name: "rollout-storm",
    alert: "PlumblineRolloutStorm",
    title: "A workload that is rolled or scaled again and again",
    reasons: &[
        "config-churn",
        "revert-fight",
        "reordering",
        "replica-fight",
        "template-churn",
        "rollback-loop",
    ],
    nature: Nature::Storm,
    interests: &[Interest::Everything],
    tier: Tier::Cause,
    needs_time: Some(
        "past rollouts are read from revisions, which name no writer and show no fight over replicas",
    ),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRolloutStorm.md"),
    listing: Listing {
        finds: "A workload rolled over and over: the field, its writer and its trigger.",
        severities: "warning; info for releases",
        summary: "{object} is changed over and over",
        impact: "Its pods are replaced again and again.",
        table: DashboardTable::Storms,
        counted: "Changes",
        count_panel: Some(("Rollout storms", "Workloads that are changed over and over.")),
    },
};

#[derive(Default)]
pub struct RolloutStorm {
    histories: Histories,
    config_writes: links::Writes,
    accounts: Accounts,
    callers: Callers,
    /// A history may have changed since the last checkpoint.
    has_changed: bool,
}

impl Check for RolloutStorm {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        match check_event {
            CheckEvent::Object(change) => self.follow(change, context, counters),
            CheckEvent::Event { event, .. } => {
                let histories = &mut self.histories.by_uid;
                pods::note_warning(histories, event, context);
                if let Some(history) = event.regarding.uid.and_then(|uid| histories.get_mut(&uid)) {
                    history.loudest_event =
                        history.loudest_event.take().max(Some((event.count, event.reason.clone())));
                }
            }
            CheckEvent::Request(request) => {
                if let Action::Write(write) = &request.action
                    && self.may_roll(write, context)
                {
                    let (is_wanted, dropped) =
                        self.accounts.add(request, write, context.now.steady);
                    counters.drop_details("workload-writes", dropped);
                    return is_wanted;
                }
            }
            _ => {}
        }
        false
    }

    fn has_input(&self, context: &Context) -> bool {
        WORKLOADS.iter().chain(&REPLICATORS).any(|resource| context.cluster.has_any(resource))
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        saved::save(self, saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(self, restorer);
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        let now = context.now.steady;
        if !WORKLOADS.iter().any(|resource| context.cluster.coverage.is_behind(resource, "")) {
            self.histories.last_current = now;
        }
        self.has_changed |=
            !self.histories.unbridged.is_empty() || !self.histories.unlinked.is_empty();
        self.bridge(sweep);
        self.link(&context);
        let window = Storm::longest_window(&context);
        self.histories.by_uid.retain(|_, history| history.keep_within(window, now));
        let waiting = self.read_templates(sweep);
        self.keep_accounts(sweep);
        self.callers.forget_unused(now);

        let all = &self.histories.by_uid;
        let sharers = sharers::Sharers::new(context.cluster, all);
        let mut witnesses = Witnesses { accounts: &self.accounts, callers: &mut self.callers };
        for (&uid, history) in all {
            let is_rolling = history.custom.as_ref().is_none_or(|custom| !custom.is_not_rolling);
            if let Some(storm) = rollout_storm(history, &context).filter(|_| is_rolling)
                && let Some(mut draft) = Draft::open(&CHECK, None, (uid, history), sweep)
            {
                let trigger = text::describe(&mut draft, history, storm, &sharers, &mut witnesses);
                let config = trigger.and_then(|trigger| trigger.entry(sweep.index));
                draft.suspicion.explains.storming.extend(config.map(|config| config.object.uid));
                draft.suspicion.may_start = !waiting.contains(&uid);
                report(draft, uid, storm, sweep);
            }
            let reversals = history.reversals.iter().map(|scaling| scaling.at);
            if let Some(storm) = Storm::among(reversals, &context)
                && let Some(mut draft) =
                    Draft::open(&CHECK, Some(replica_fight::REASON), (uid, history), sweep)
            {
                replica_fight::describe(&mut draft, history, storm, &mut witnesses);
                report(draft, uid, storm, sweep);
            }
        }
    }
}

fn rollout_storm(history: &History, context: &Context) -> Option<Storm> {
    let rollouts = history.rollouts.iter().filter(|rollout| rollout.counts());
    Storm::among(rollouts.map(|rollout| rollout.at), context)
}

fn report(draft: Draft, uid: Uid, storm: Storm, sweep: &mut Sweep) {
    let (mut suspicion, context) = (draft.finish(), sweep.context);
    suspicion.explains.storming.push(uid);
    sweep.has_passed(storm.ends);
    suspicion.finding.expires = (!context.is_offline()).then(|| context.now.wall_at(storm.ends));
    sweep.report_written(suspicion);
}

fn workload<'a>(uid: Uid, context: &Context<'a>) -> Option<(Entry<'a>, &'a Workload)> {
    let entry = WORKLOADS.iter().find_map(|resource| context.cluster.get(resource, uid))?;
    Some((entry, entry.object.workload()?))
}

impl RolloutStorm {
    fn follow(&mut self, change: &Change, context: &Context, counters: &mut Counters) {
        let (histories, now) = (&mut self.histories, context.now.steady);
        self.has_changed |= histories.by_uid.contains_key(&change.new.uid)
            || matches!(change.new.detail, Detail::Workload(_) | Detail::Revision(_));
        match (&change.new.detail, change.event_type) {
            (Detail::Pod(pod), _) => {
                self.has_changed |=
                    pods::follow(&mut histories.by_uid, change, pod, context, counters);
            }
            (_, EventType::Deleted) => drop(histories.by_uid.remove(&change.new.uid)),
            (Detail::Workload(workload), _) => {
                histories.follow_workload(change, workload, context, counters);
                histories.follow_refusal(change, workload, now);
            }
            (Detail::Revision(revision), _) => {
                histories.follow_revision(change, revision, context, counters);
            }
            (Detail::Config(write), EventType::Watched) if change.old.is_some() => {
                let entry = Entry { api: change.api, object: change.new };
                counters.drop_details(
                    "config-writes",
                    self.config_writes.add(entry, write, now).into(),
                );
            }
            _ => histories.follow_custom_owner(change, context),
        }
    }

    /// Whether this request may have changed a workload, or a config that one follows.
    fn may_roll(&self, write: &WriteRequest, context: &Context) -> bool {
        let resource = write.resource.as_str();
        let is_followed = WORKLOADS.contains(&resource)
            || resource == CONFIG_MAPS
            || (resource == SECRETS && context.config.resources.watch_secrets)
            || self.histories.custom_resources.contains(resource);
        is_followed
            && write.succeeded()
            && matches!(write.verb, WriteVerb::Update | WriteVerb::Patch)
            && write.subresource != "status"
    }

    fn bridge(&mut self, sweep: &mut Sweep) {
        let (unbridged, context) = (std::mem::take(&mut self.histories.unbridged), sweep.context);
        if unbridged.is_empty() {
            return;
        }
        let all_revisions = revisions::by_workload(context.cluster, &unbridged);
        for uid in unbridged {
            let revisions = all_revisions.get(&uid).map_or(&[][..], Vec::as_slice);
            let known = self.histories.by_uid.get_mut(&uid);
            if let Some(history) = known.filter(|history| history.is_restored) {
                revisions::bridge_restart(history, revisions, &context);
            } else if let Some((entry, workload)) = workload(uid, &context) {
                if let Some(created) = entry.object.created() {
                    let history = self.histories.open(uid, sweep.counters);
                    let (namespace, name, resource) = entry.address();
                    history.address = accounts::address(resource, namespace, name);
                    revisions::bridge(history, created, workload, revisions, &context);
                }
            } else if let Some(first) = revisions.first()
                && let Some(history) =
                    self.histories.open_custom(first.object, context.cluster, sweep.counters)
            {
                revisions::bridge_custom(history, revisions, &context);
            }
            // Most workloads last rolled long ago, and must not take the room of those that did not.
            let (window, histories) = (Storm::longest_window(&context), &mut self.histories.by_uid);
            if histories
                .get_mut(&uid)
                .is_some_and(|history| !history.keep_within(window, context.now.steady))
            {
                histories.remove(&uid);
            }
        }
    }

    fn link(&mut self, context: &Context) {
        let Histories { by_uid, unlinked, .. } = &mut self.histories;
        if unlinked.is_empty() {
            return;
        }
        let recent = self.config_writes.recent();
        unlinked.retain(|uid| {
            let Some((history, (entry, workload))) =
                by_uid.get_mut(uid).zip(workload(*uid, context))
            else {
                return false;
            };
            let (mut previous, mut last_trigger) = (None, None);
            for rollout in &mut history.rollouts {
                if rollout.seen_at().is_some()
                    && !rollout.link.as_ref().is_some_and(|link| link.exact)
                {
                    let namespace = entry.object.namespace();
                    let link = recent.link(rollout, previous, namespace, &workload.template);
                    rollout.link = link.or(rollout.link.take());
                }
                if let Some(Link { trigger, .. }) = &mut rollout.link {
                    // Equal triggers share their names, which are then compared by address.
                    last_trigger.take_if(|last| last != trigger);
                    *trigger = last_trigger.get_or_insert_with(|| trigger.clone()).clone();
                }
                previous = Some(rollout.at);
            }
            previous.is_some_and(|latest| context.now.steady <= latest.plus(WATCH_REORDERING))
        });
    }

    /// Returns the storming workloads whose templates are worth waiting for.
    fn read_templates(&mut self, sweep: &mut Sweep) -> HashSet<Uid> {
        let (histories, context) = (&mut self.histories.by_uid, sweep.context);
        let is_unread = |history: &History| {
            history.rollouts.iter().any(|rollout| rollout.is_unread)
                && rollout_storm(history, &context).is_some()
        };
        let mut unread: HashSet<Uid> = histories
            .iter()
            .filter(|(_, history)| is_unread(history))
            .map(|(uid, _)| *uid)
            .collect();
        if unread.is_empty() {
            return unread;
        }
        self.has_changed = true;
        let all_revisions = revisions::by_workload(context.cluster, &unread);
        let last_writes = links::LastWrites::of(context.cluster);
        unread.retain(|uid| {
            let Some(history) = histories.get_mut(uid) else { return false };
            let revisions = all_revisions.get(uid).map_or(&[][..], Vec::as_slice);
            let is_waiting = templates::describe(history, revisions, sweep);
            if let Some((entry, _)) = workload(*uid, &context) {
                templates::link_unwatched(history, entry, &last_writes, sweep);
            }
            is_waiting
        });
        unread
    }

    fn keep_accounts(&mut self, sweep: &mut Sweep) {
        let now = sweep.context.now;
        if self.accounts.is_empty() {
            return;
        }
        let mut changes: HashMap<u64, Vec<Wall>> = HashMap::new();
        for history in self.histories.by_uid.values() {
            let rollouts = history.rollouts.iter().filter_map(|rollout| rollout.seen_at());
            let times = rollouts.chain(history.reversals.iter().map(|scaling| scaling.at));
            changes.entry(history.address).or_default().extend(times.map(|at| now.wall_at(at)));
            for link in history.rollouts.iter().filter_map(|rollout| rollout.link.as_ref()) {
                let times = changes.entry(link.trigger.address()).or_default();
                times.extend(link.at.map(|at| now.wall_at(at)));
            }
        }
        changes.retain(|_, times| !times.is_empty());
        sweep
            .counters
            .drop_details("workload-writes", self.accounts.keep_for(&changes, now.steady));
    }
}
