//! Whether the garbage collector is working, behind, or stalled.
//!
//! It deletes about 20 children a second, so a large cascade leaves sound orphans for minutes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::orphans::Orphans;
use super::refusal::Refusal;
use super::{CHECK, SETTLE};
use crate::checks::advice::{fix, kubectl};
use crate::checks::references::cite_reference;
use crate::checks::{Change, Context, Suspicion, Sweep};
use crate::finding::{Confidence, Role, Severity};
use crate::format::count;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;

/// Fewer lost owners than this may each have a cause of their own.
const STALL_OWNERS: usize = 3;
/// Within one namespace it takes more, since a policy there could refuse them all.
const STALL_OWNERS_IN_ONE_NAMESPACE: usize = 10;
/// How many owners' children a webhook must cover to be blamed for a stall. Each may cost a read.
const MAX_EXAMPLES: usize = 10;
const BACKLOG_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Collector {
    /// Since when each owner with soundly referring children has been missing.
    lost: HashMap<Uid, Steady>,
    last_collection: Option<Steady>,
    /// The last collection of a child that had been waiting for long.
    last_late_collection: Option<Steady>,
    /// The last collection before the stall. Kept, so that a delete by hand does not end the stall.
    stalled_after: Option<Option<Steady>>,
}

impl Collector {
    pub fn on_event(&mut self, change: &Change, context: &Context) {
        let Some(owner) = change.new.meta.owners.first().filter(|_| change.starts_deletion())
        else {
            return;
        };
        let now = context.now.steady;
        if matches!(
            context.cluster.verdict(change.new.namespace(), owner),
            crate::model::ownership::Verdict::Absent(_)
        ) {
            self.last_collection = Some(now);
            if self
                .lost
                .get(&owner.uid)
                .is_some_and(|since| now.since(*since) >= context.settle(SETTLE) / 2)
            {
                self.last_late_collection = Some(now);
            }
        }
    }

    pub fn has_backlog(&self, sweep: &mut Sweep) -> bool {
        let pause = sweep.context.settle(SETTLE).min(BACKLOG_PAUSE);
        self.last_late_collection.is_some_and(|at| !sweep.has_passed(at.plus(pause)))
    }

    /// Whether this owner's soundly referring children have waited for the settle time.
    pub fn is_overdue(&self, owner: Uid, sweep: &mut Sweep) -> bool {
        let (settle, is_offline) = (sweep.context.settle(SETTLE), sweep.context.is_offline());
        self.lost
            .get(&owner)
            .is_some_and(|since| is_offline || sweep.has_passed(since.plus(settle)))
    }

    /// Reports a stall if there is one, and returns the owners that it accounts for.
    pub fn review<'a>(
        &mut self,
        groups: &BTreeMap<Uid, Orphans<'a>>,
        sweep: &mut Sweep<'a, '_>,
    ) -> HashSet<Uid> {
        let context = sweep.context;
        let (now, settle) = (context.now.steady, context.settle(SETTLE));
        let sound = || groups.iter().filter(|(_, it)| it.flaw.is_none());
        self.lost =
            sound().map(|(uid, _)| (*uid, self.lost.get(uid).copied().unwrap_or(now))).collect();

        let after = self.stalled_after.unwrap_or(self.last_collection);
        let since = |uid: &Uid| self.lost.get(uid).copied().unwrap_or(now);
        let waiting: Vec<_> = sound().filter(|(uid, _)| Some(since(uid)) > after).collect();
        // An owner that went a moment ago says nothing of the collector yet.
        let mut has_waited =
            |uid, span| context.is_offline() || sweep.has_passed(since(uid).plus(span));
        let telling: Vec<_> = waiting
            .iter()
            .filter(|(uid, _)| has_waited(uid, (settle / 4).min(BACKLOG_PAUSE)))
            .collect();
        let namespaces: BTreeSet<_> =
            telling.iter().map(|(_, it)| it.first.object.namespace()).collect();
        let enough =
            if namespaces.len() > 1 { STALL_OWNERS } else { STALL_OWNERS_IN_ONE_NAMESPACE };
        let oldest =
            telling.iter().min_by_key(|(uid, _)| since(uid)).filter(|_| telling.len() >= enough);
        let Some((oldest_uid, oldest)) = oldest else {
            self.stalled_after = None;
            return HashSet::new();
        };
        let settled = has_waited(oldest_uid, settle);
        let mut suspicion = stall(oldest, &waiting, settled, sweep);
        suspicion.began = Some(context.now.wall_at(since(oldest_uid)));
        suspicion.may_start = settled;
        self.stalled_after = settled.then_some(after);
        let is_ignored = !sweep.report_written(suspicion);
        waiting.into_iter().filter(|_| !is_ignored).map(|(uid, _)| *uid).collect()
    }
}

fn stall<'a>(
    oldest: &Orphans<'a>,
    waiting: &[(&Uid, &Orphans<'a>)],
    is_overdue: bool,
    sweep: &Sweep<'a, '_>,
) -> Suspicion {
    let context = &sweep.context;
    let mut children: Vec<Entry> = waiting.iter().flat_map(|(_, it)| it.entries()).collect();
    children.sort_unstable_by_key(|it| it.address());
    let first = children.first().copied().unwrap_or(oldest.first);
    let reason = "collector-stalled";
    let mut suspicion = Suspicion::about(&CHECK, reason, &[reason], first, context.cluster);
    let has_first = |orphans: &&Orphans| {
        orphans.children.iter().any(|(child, _)| child.object.uid == first.object.uid)
    };
    let example = waiting.iter().map(|(_, orphans)| *orphans).find(has_first).unwrap_or(oldest);
    suspicion.finding.related.push(example.owner().in_role(Role::Owner));
    suspicion.covers(&children);
    oldest.ground(&mut suspicion);
    let mut investigation = sweep.investigate();
    cite_reference((example.first, example.reference), &mut investigation);
    let refusal = if is_overdue {
        let others: Vec<_> =
            waiting.iter().map(|(_, orphans)| orphans.first).take(MAX_EXAMPLES).collect();
        Refusal::of(example.first, &others, sweep, &mut investigation)
    } else {
        Refusal::Unknown
    };
    suspicion.conclude(investigation);
    suspicion.finding.evidence.push(example.absence(context));
    suspicion.finding.related.extend(refusal.blocker());
    let namespaces: BTreeSet<_> = children.iter().map(|it| it.object.namespace()).collect();
    let finding = &mut suspicion.finding;
    finding.severity = Severity::Critical;
    finding.confidence = Confidence::Inferred;
    finding.summary = format!(
        "The garbage collector is not working: {} of {} remain in {}.",
        count(finding.count, "child object"),
        count(waiting.len() as u64, "deleted owner"),
        count(namespaces.len() as u64, "namespace"),
    );
    let why = match &refusal {
        Refusal::Unknown => "The controller manager is down, its collector waits for an API that it cannot list, or an admission policy or webhook refuses its deletes.".to_owned(),
        _ => refusal.explain(example.first),
    };
    finding.cause = format!(
        "Their references are sound, and nothing has been collected since those owners went. {why}"
    );
    finding.short_cause = "garbage collector is not working".to_owned();
    finding.fix = match &refusal {
        Refusal::Broken(webhook, fault) => webhook.fix(fault),
        _ => fix(
            "Check that kube-controller-manager runs, and read its log for garbage collector errors. An unavailable APIService, which the command shows, or a CRD with a dead conversion webhook is the usual cause. The children go by themselves once it works.",
            kubectl("", &["get", "apiservices"]),
        ),
    };
    suspicion
}
