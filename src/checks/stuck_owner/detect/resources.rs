//! Custom resources, by the verdict on their status.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

use super::{excuse_until_due, suspect};
use crate::checks::stuck_owner::explain::{Reason, Stuck, Subject};
use crate::checks::stuck_owner::state::Trouble;
use crate::finding::Severity;
use crate::finding::descriptor::Tier;
use crate::k8s::resources::{CRDS, EVENTS};
use crate::model::marks::Mark;
use crate::model::stable_hash;
use crate::model::status::{Health, Report, Status};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::sweep::{Proof, Sweep, Timing};
use crate::waits::{Category, Root, Wait, Waits};

/// Progress without a change gets this many times `stuckAfter`.
const PATIENCE_WITH_PROGRESS: u32 = 6;
/// One reason with more different messages than this is one cause, whose messages vary.
const MAX_GISTS: usize = 10;
/// The same failure in this many namespaces is one finding.
const WIDESPREAD: usize = 3;
/// Owners of owners; a cycle must end too.
const MAX_DEPTH: usize = 8;

/// A resource that has waited for long enough.
struct Overdue<'a> {
    entry: Entry<'a>,
    since: Wall,
    /// That of its last failure, while it is being tried again.
    health: Health,
    is_retrying: bool,
    /// How many custom resources lie below it in its chain.
    depth: usize,
    /// What the last of those reports: its kind with its reason, and the gist of its message.
    cause: (u64, u64),
}

pub fn report<'a>(
    troubles: &mut HashMap<Uid, Trouble>,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep<'a, '_>,
) {
    let mut overdue = find_overdue(troubles, waits, sweep);
    overdue.iter_mut().for_each(|it| descend(it, troubles, waits, sweep));
    let mut gists: HashMap<u64, HashSet<u64>> = HashMap::new();
    overdue.iter().for_each(|it| _ = gists.entry(it.cause.0).or_default().insert(it.cause.1));

    let mut namespaces: HashMap<(u64, u64), BTreeSet<&str>> = HashMap::new();
    let mut groups: BTreeMap<_, Vec<Overdue>> = BTreeMap::new();
    for mut member in overdue {
        if gists[&member.cause.0].len() > MAX_GISTS {
            member.cause.1 = 0;
        }
        let meta = &member.entry.object.meta;
        namespaces.entry(member.cause).or_default().insert(&meta.namespace);
        // One object's team or ignore annotation must not speak for another's.
        let team = (&meta.extras().labels, &meta.extras().ignore);
        groups
            .entry((member.cause, &meta.namespace, team, reason(member.health) as u8))
            .or_default()
            .push(member);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    let order = |it: &Overdue<'a>| (std::cmp::Reverse(it.depth), it.since, it.entry.address());
    groups.iter_mut().for_each(|members| members.sort_unstable_by_key(order));
    groups.sort_unstable_by_key(|members| members.first().map(order));
    for members in groups {
        let cause = members[0].cause;
        let is_widespread = namespaces[&cause].len() >= WIDESPREAD;
        report_group(
            &members,
            is_widespread.then(|| Root::named(&[&format!("{cause:?}")])),
            waits,
            sweep,
        );
    }
}

fn find_overdue<'a>(
    troubles: &mut HashMap<Uid, Trouble>,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep<'a, '_>,
) -> Vec<Overdue<'a>> {
    let (cluster, stuck_after) = (sweep.context.cluster, sweep.context.config.stuck_after);
    let (earlier, mut overdue) = (std::mem::take(troubles), Vec::new());
    let tables = cluster.tables().filter(|table| table.api.has_custom_status);
    for marked in tables.map(|table| table.marked(Mark::NotReady)) {
        let mut has_sibling = None;
        for entry in marked {
            // A manifest that was never applied has no controller.
            let Some((status, created)) = entry.object.status().zip(entry.object.created()) else {
                continue;
            };
            if status.health == Health::Absent
                && !*has_sibling
                    .get_or_insert_with(|| waits.not_ready.sibling_with_status(entry).is_some())
                || sweep.index.is_being_deleted(entry)
            {
                continue;
            }
            let known = earlier.get(&entry.object.uid).copied();
            let retry = known
                .filter(|it| it.retrying_since.is_some_and(|at| !sweep.is_older(at, stuck_after)));
            let trouble = retry.or_else(|| {
                let new = || Trouble::new(entry.object, status, began(status, created, sweep));
                Trouble::is_kept_for(status.health).then(|| known.unwrap_or_else(new))
            });
            troubles.extend(trouble.map(|trouble| (entry.object.uid, trouble)));
            let health =
                if retry.is_some() { Health::Failing } else { weigh(entry, status, sweep) };
            let since =
                trouble.map_or_else(|| began(status, created, sweep), |trouble| trouble.since);
            let patience = match (health, sweep.tier) {
                (Health::Progressing, Tier::Effect) => Some(PATIENCE_WITH_PROGRESS),
                // Its first turn is only for a claim that cannot be bound.
                (Health::Progressing, _) => {
                    (!waits.not_ready.children(entry).is_empty()).then_some(1)
                }
                (_, tier) => (tier == turn_of(health, status)).then_some(1),
            };
            if patience.is_some_and(|times| sweep.is_older(since, stuck_after * times)) {
                overdue.push(Overdue {
                    entry,
                    since,
                    health,
                    is_retrying: retry.is_some(),
                    depth: 0,
                    cause: (0, 0),
                });
            } else if health == Health::Failing && patience.is_some() {
                excuse_until_due(entry, since, sweep);
            }
        }
    }
    // A finalizer or a child shows that some controller has taken it up.
    let untouched = overdue.iter().filter(|it| it.health == Health::Absent);
    let children = cluster.children_of(untouched.map(|it| it.entry.object.uid));
    if !children.is_empty() {
        sweep.follow_all_changes();
    }
    overdue.retain(|Overdue { entry: Entry { object, .. }, .. }| {
        children
            .get(&object.uid)
            .is_none_or(|owned| owned.is_empty() && object.meta.finalizers.is_empty())
    });
    overdue
}

/// By the cluster's own timestamps.
fn began(status: &Status, created: Wall, sweep: &Sweep) -> Wall {
    let (stated, written) = (status.report().and_then(Report::since), status.written.wall());
    match status.health {
        Health::Absent => created,
        Health::Progressing => stated.max(written).unwrap_or(created).max(created),
        Health::Unobserved if stated.is_none() && !sweep.context.is_offline() => {
            sweep.context.now.wall
        }
        Health::Unobserved => stated.unwrap_or(created),
        _ => stated.or(written).unwrap_or(created),
    }
}

/// A condition that `kubectl get` shows is no lesser one.
fn weigh(entry: Entry, status: &Status, sweep: &Sweep) -> Health {
    let Some(Report::Condition(condition)) =
        status.report().filter(|_| status.health == Health::PartlyFailing)
    else {
        return status.health;
    };
    let crd = sweep.index.named(CRDS, "", &entry.api.resource).and_then(|crd| crd.object.crd());
    let is_shown = crd.is_some_and(|crd| crd.shown_conditions.contains(&condition.kind));
    if is_shown { Health::Failing } else { Health::PartlyFailing }
}

fn turn_of(health: Health, status: &Status) -> Tier {
    // `stuck-rollout` has the pods of whatever copies a Deployment.
    let is_rollout =
        status.report().is_some_and(|it| it.names() == ["Progressing", "ProgressDeadlineExceeded"]);
    match health {
        Health::Failing | Health::Unready | Health::Unobserved | Health::Absent if !is_rollout => {
            Tier::Owner
        }
        _ => Tier::Effect,
    }
}

fn reason(health: Health) -> Reason {
    match health {
        Health::Absent | Health::Unobserved => Reason::NotReconciled,
        Health::Progressing => Reason::NotReady,
        _ => Reason::Failing,
    }
}

/// Goes down through the custom resources that it waits for, which takes no read.
fn descend<'a>(
    member: &mut Overdue<'a>,
    troubles: &HashMap<Uid, Trouble>,
    waits: &Waits<'a, '_>,
    sweep: &Sweep<'a, '_>,
) {
    let (mut bottom, mut investigation) = (member.entry, sweep.investigate());
    while let Some(&Wait::Object(next)) = waits.of(bottom, &mut investigation).first() {
        if next.object.status().is_none()
            || next.object.deletion.is_some()
            || member.depth >= MAX_DEPTH
        {
            member.depth += 1;
            member.cause = (stable_hash(bottom.object.uid_text().as_bytes()), 0);
            return;
        }
        (bottom, member.depth) = (next, member.depth + 1);
    }
    let Some(status) = bottom.object.status() else { return };
    let known = troubles.get(&bottom.object.uid).copied();
    let Trouble { names, gist, .. } =
        known.unwrap_or_else(|| Trouble::new(bottom.object, status, member.since));
    // Each run fails in its own words, and none of them is stuck.
    let gist = if status.health == Health::RunFailed { 0 } else { gist };
    member.cause = (stable_hash(bottom.api.resource.as_bytes()) ^ names, gist);
}

fn report_group<'a>(
    members: &[Overdue<'a>],
    widespread: Option<Root>,
    waits: &Waits<'a, '_>,
    sweep: &mut Sweep<'a, '_>,
) {
    let entries = Vec::from_iter(members.iter().map(|member| member.entry));
    let Some(&Overdue { entry, health, .. }) = members.iter().find(|member| !member.is_retrying)
    else {
        let mut suspect =
            sweep.suspect(entries[0], &[&entries[0].object.uid_text()], Timing::Overdue);
        suspect.stands_for.extend(entries.iter().copied().map(Root::from).chain(widespread));
        return sweep.leave_undecided(suspect, Reason::Failing);
    };
    let mut investigation = sweep.investigate();
    let Some(chain) = waits.follow(entry, &mut investigation) else { return };
    let is_stopped = chain.cause.category == Category::ControllerStopped;
    let report = entry.object.status().and_then(Status::report);
    let is_undated =
        matches!(report, Some(Report::Lag { changed: None, .. })) && sweep.context.is_offline();
    let (reason, is_warning) = match health {
        Health::Progressing if chain.cause.category == Category::Unbound => (Reason::Unbound, true),
        Health::Progressing if sweep.tier == Tier::Owner => return,
        Health::Absent => (Reason::NotReconciled, is_stopped),
        Health::Unobserved => (Reason::NotReconciled, is_stopped || !is_undated),
        health => (reason(health), matches!(health, Health::Failing | Health::Unready)),
    };
    report.inspect(|report| investigation.cite_report(entry, report));
    let is_known =
        chain.cause.below.iter().map(Root::from).chain(widespread).any(|root| sweep.has_root(root));
    if is_warning && !is_known && chain.below.is_empty() && sweep.context.cluster.has_any(EVENTS) {
        let events = investigation.events(entry).unwrap_or_default();
        events.iter().find(|event| event.warning).inspect(|event| investigation.cite_event(event));
    }
    let severity = if is_warning { Severity::Warning } else { Severity::Info };
    let members_to_explain = if is_warning { entries.clone() } else { Vec::new() };
    let stuck = Stuck {
        subject: Subject::Resource(health),
        reason,
        severity,
        chain,
        others: members_to_explain,
    };
    let mut suspect = suspect(&stuck, &entries, members[0].since, sweep);
    suspect.waits_for.extend(widespread);
    suspect.stands_for.extend(widespread);
    suspect.confirm_by(Proof::of_whole_object(entry, |_, fresh| {
        fresh.status().is_some_and(|status| !status.health.is_settled())
    }));
    sweep.report(suspect, &stuck, investigation);
}
