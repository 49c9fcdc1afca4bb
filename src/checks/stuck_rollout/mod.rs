//! Rollouts that have stopped, and workloads whose controller has not seen their latest change.

mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;
use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::config::minutes;
use crate::context::Context;
use crate::finding::Role;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::finding::text::text;
use crate::k8s::resources::{PODS, REPLICATORS, REVISIONS};
use crate::model::marks::Mark;
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::model::workload::{Pace, Workload};
use crate::sweep::{Proof, Suspect, Sweep, Timing};
use crate::waits::{Deletions, Rollout, Root, Waits};
use diagnose::{StuckWorkload, diagnose};
use explain::{NotObserved, Reason};
use state::Progress;

pub const CHECK: Descriptor = Descriptor {
    name: "stuck-rollout",
    alert: "PlumblineStuckRollout",
    title: "A rollout that has stopped making progress",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::Since),
    interests: &[Interest::Marked(Mark::Unfinished), Interest::Marked(Mark::CustomRevision)],
    tiers: &[Tier::Rollout],
    needs_time: Some("how long a controller has ignored a changed workload shows only over time"),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineStuckRollout.md"),
    listing: Listing {
        finds: "A rollout that has stopped, and what its pods wait for.",
        severities: "warning",
        summary: "The rollout of {object} is stuck",
        table: DashboardTable::Stuck,
        count_panel: Some(("Stuck rollouts", "Workloads whose rollout makes no progress.")),
    },
};

/// With this many workloads ignored at once, their controller is the one cause.
const CONTROLLER_DOWN: usize = 3;
/// A custom workload with no pods has failed to make any, or is scaled to zero. Only a read can
/// tell, which is worth it while its latest revision is this young.
const RECENT_REVISION: Duration = minutes(24 * 60);

#[derive(Default)]
pub struct StuckRollout {
    progress: Progress,
}

impl Check for StuckRollout {
    fn observe(&mut self, input: &Input, context: &Context, _: &mut Counters) -> Wake {
        if let Input::Object(change) = input {
            self.progress.follow(change, context);
        }
        Wake::No
    }

    fn has_input(&self, context: &Context) -> bool {
        context.cluster.has_workloads()
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let Context { cluster, config, .. } = sweep.context;
        let mut unfinished: HashMap<Uid, Entry> = (cluster.marked(Mark::Unfinished))
            .filter(|entry| is_active(*entry))
            .map(|entry| (entry.object.uid, entry))
            .collect();
        self.progress.expire(|uid| unfinished.contains_key(&uid), sweep);
        let crashing = self.progress.crash_looping().filter_map(|uid| cluster.find_uid(uid));
        unfinished.extend(crashing.filter(|it| is_active(*it)).map(|it| (it.object.uid, it)));

        let (mut unobserved, mut still) = (Vec::new(), custom_workloads(sweep));
        for entry in unfinished.into_values() {
            let Some(workload) = entry.object.workload() else { continue };
            let moved = self.progress.of(entry.object.uid).moved;
            if workload.is_unobserved() && workload.trouble.is_none() {
                unobserved.push((entry, workload));
            } else if workload.pace == Pace::Rolling
                && (workload.trouble.is_some()
                    || moved.is_none_or(|at| sweep.is_older(at, config.stuck_after)))
            {
                still.push(entry);
            }
        }
        unobserved.sort_unstable_by_key(|(entry, _)| entry.address());
        self.report_unobserved(&unobserved, sweep);
        // The namespace controller deletes pods before their workloads.
        still.retain(|entry| !sweep.index.is_being_deleted(*entry));
        still.sort_unstable_by_key(|entry| (entry.object.created(), entry.address()));
        self.report_stuck(&still, sweep);
    }
}

impl StuckRollout {
    fn report_stuck<'a>(&mut self, workloads: &[Entry<'a>], sweep: &mut Sweep<'a, '_>) {
        let waits = Waits::new(Deletions::new(sweep.context.cluster, None));
        let mut by_webhook = BTreeMap::new();
        for rollout in Rollout::of_each(sweep.context.cluster, workloads) {
            if rollout.workload.is_none() && !looks_unfinished(&rollout, &sweep.context) {
                continue;
            }
            let (entry, mut investigation) = (rollout.entry, sweep.investigate());
            let track = self.progress.of(entry.object.uid);
            let stuck = diagnose(rollout, track, &waits, sweep, &mut investigation);
            let crash_looping_pod = stuck.as_ref().and_then(StuckWorkload::crash_looping_pod);
            self.progress.note_crash_loop(entry.object.uid, crash_looping_pod);
            let Some(mut stuck) = stuck else {
                sweep.note_unjudged("rollouts", &investigation);
                continue;
            };
            // A webhook that cannot be called stops every workload alike, so they are one finding.
            // One that denies has judged each template by itself.
            let Some(webhook) = stuck.failing_webhook() else {
                let suspect = suspect(&stuck, &entry.object.uid_text(), sweep);
                sweep.report(suspect, &stuck, investigation);
                continue;
            };
            let (identity, events) =
                (format!("webhook {webhook}"), std::mem::take(&mut stuck.symptoms));
            let (first, _, workloads) =
                by_webhook.entry(identity).or_insert((stuck, investigation, Vec::new()));
            first.symptoms.extend(events);
            workloads.push(entry);
        }
        for (identity, (first, investigation, workloads)) in by_webhook {
            let mut suspect = suspect(&first, &identity, sweep);
            suspect.covers(&workloads);
            suspect.stands_for.extend(workloads.into_iter().map(Root::from));
            sweep.report(suspect, &first, investigation);
        }
    }

    fn report_unobserved(&mut self, unobserved: &[(Entry, &Workload)], sweep: &mut Sweep) {
        let Context { config, now, .. } = sweep.context;
        let mut overdue = Vec::new();
        for &(entry, workload) in unobserved {
            if is_colliding(entry, workload, sweep) {
                continue;
            }
            let never_seen = entry.object.created().filter(|_| workload.observed_generation == 0);
            let since = self.progress.last_moved(entry.object.uid, never_seen.unwrap_or(now.wall));
            // A manifest that was never applied has no controller to ignore it.
            if sweep.is_older(since, config.stuck_after) && entry.object.created().is_some() {
                overdue.push((entry, workload, since));
            }
        }
        let is_one = overdue.len() >= CONTROLLER_DOWN;
        for group in overdue.chunks(if is_one { usize::MAX } else { 1 }) {
            let Some(&(entry, workload, since)) = group.first() else { continue };
            let identity = if is_one { "controller".to_owned() } else { entry.object.uid_text() };
            let mut suspect = sweep.suspect(entry, &[&identity], Timing::Overdue);
            suspect.covers(&group.iter().map(|(entry, ..)| *entry).collect::<Vec<_>>());
            suspect.began = Some(since);
            suspect.confirm_by(has_not_moved(entry));
            let mut investigation = sweep.investigate();
            let generations = text!(
                "generation is " {workload.generation}
                ", observedGeneration " {workload.observed_generation}
            );
            investigation.cite_field(entry, generations);
            sweep.report(suspect, &NotObserved(workload), investigation);
        }
    }
}

fn suspect(stuck: &StuckWorkload, identity: &str, sweep: &Sweep) -> Suspect {
    let Rollout { entry, ref waiting, .. } = *stuck.rollout;
    let mut suspect = sweep.suspect(entry, &[identity], Timing::Overdue);
    suspect.began = stuck.began;
    suspect.confirm_by(has_not_moved(entry));
    if stuck.rollout.refusal.is_none() || stuck.rollout.are_pods_seen(sweep.context.cluster) {
        suspect.rests_on_resource(PODS, entry.object.namespace());
    }
    suspect.waits_for.push(entry.into());
    suspect.stands_for.push(entry.into());
    stuck.cause.chain().inspect(|chain| suspect.follows(chain));
    let blockers = stuck.cause.root().into_iter().flat_map(|cause| &cause.blockers);
    suspect.relate(Role::Blocker, blockers.chain(waiting).copied());
    suspect
}

fn is_active(Entry { object, .. }: Entry) -> bool {
    object.deletion.is_none() && object.workload().is_some_and(|it| it.pace != Pace::Held)
}

/// Whatever else controls ReplicaSets or ReplicationControllers, such as an Argo Rollout.
fn custom_workloads<'a>(sweep: &Sweep<'a, '_>) -> Vec<Entry<'a>> {
    let cluster = sweep.context.cluster;
    let mut owners: HashMap<Uid, Option<Entry>> = HashMap::new();
    let tables = REPLICATORS.into_iter().filter_map(|resource| cluster.table(resource));
    for set in tables.flat_map(|table| table.marked(Mark::CustomRevision)) {
        let Some(owner) = set.object.controller() else { continue };
        owners.entry(owner.uid).or_insert_with(|| cluster.owner(set.object.namespace(), owner));
        // Only its pods show that it is unfinished.
        sweep.follow_all_changes();
    }
    let owners = owners.into_values().flatten();
    owners.filter(|it| it.object.workload().is_none() && it.object.deletion.is_none()).collect()
}

/// The model has no status of a custom workload, so its pods decide whether that is read.
fn looks_unfinished(rollout: &Rollout, context: &Context) -> bool {
    if rollout.pods.is_empty() {
        let created = rollout.newest_set().and_then(|set| set.object.created());
        return created.is_some_and(|at| context.now.age_of(at) < RECENT_REVISION);
    }
    !rollout.waiting.is_empty() || !rollout.pods.iter().all(|pod| rollout.is_in_newest_set(*pod))
}

/// After a hash collision a controller keeps making revisions, and never notes the generation.
fn is_colliding(entry: Entry, workload: &Workload, sweep: &mut Sweep) -> bool {
    if workload.collisions == 0 {
        return false;
    }
    sweep.follow_all_changes();
    let Context { cluster, config, .. } = sweep.context;
    let created: Vec<_> = (REVISIONS.into_iter().flat_map(|resource| cluster.entries(resource)))
        .filter(|it| it.object.controller().is_some_and(|owner| owner.uid == entry.object.uid))
        .filter_map(|revision| revision.object.created())
        .collect();
    let has_many = workload.has_collided(created.len())
        && created.len() >= config.thresholds.growth.replica_sets as usize;
    has_many || created.iter().max().is_some_and(|at| !sweep.is_older(*at, config.stuck_after))
}

/// A fresh read shows the rollout where the model has it.
fn has_not_moved(entry: Entry) -> Proof {
    if entry.object.workload().is_none() {
        return Proof::unchanged(entry);
    }
    Proof::of_whole_object(entry, |known, fresh| {
        let progress = |workload: &Workload| {
            let Workload { generation, observed_generation, updated, .. } = *workload;
            let has_trouble = workload.trouble.is_some();
            (generation, observed_generation, updated, workload.is_unfinished(), has_trouble)
        };
        fresh.workload().map(progress) == known.workload().map(progress)
    })
}
