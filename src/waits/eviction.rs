//! A node that is drained or deleted waits for its pods, and an eviction for a PodDisruptionBudget.

use super::cause::{Reason, RootCause, look_at};
use super::{Blocker, Wait, Waits};
use crate::evidence::Investigation;
use crate::finding::ObjectRef;
use crate::finding::text::{Text, text};
use crate::k8s::resources::PDBS;
use crate::model::cluster::Cluster;
use crate::model::facts::Unreadable;
use crate::model::marks::Mark;
use crate::model::pdb::Pdb;
use crate::model::pod::{Phase, Readiness};
use crate::model::table::Entry;

/// The labels of each cost a read.
const MAX_PODS_READ: usize = 40;
const MAX_UNREADY_READ: usize = 10;

/// What the API server makes of a request to evict a pod.
pub enum Eviction<'a> {
    /// No budget has a say.
    Free,
    /// It passes if the budget allows a disruption.
    Charged(Entry<'a>, &'a Pdb),
    /// It always fails, since only one budget may select a pod.
    Ambiguous(Vec<Entry<'a>>),
}

impl<'a> Eviction<'a> {
    /// Takes the hashes of the pod's labels.
    pub fn of(entry: Entry, labels: &[(u32, u32)], cluster: &'a Cluster) -> Self {
        let mut covering: Vec<_> =
            budgets_beside(entry, cluster).filter(|(_, pdb)| pdb.covers(labels)).collect();
        covering.sort_by_key(|(it, _)| &it.object.name);
        let (named, pdb) = match covering[..] {
            [] => return Self::Free,
            [only] => only,
            _ => return Self::Ambiguous(covering.into_iter().map(|(it, _)| it).collect()),
        };
        let is_met = pdb.wanted_healthy > 0 && pdb.healthy >= pdb.wanted_healthy;
        let is_unready = entry.object.pod().is_some_and(|pod| pod.readiness != Readiness::Ready);
        if is_unready && (pdb.lets_unready_go || is_met) {
            Self::Free
        } else {
            Self::Charged(named, pdb)
        }
    }

    fn is_refused(&self) -> bool {
        match self {
            Self::Free => false,
            Self::Charged(_, pdb) => pdb.disruptions_allowed <= 0,
            Self::Ambiguous(_) => true,
        }
    }
}

fn budgets_beside<'a>(
    pod: Entry,
    cluster: &'a Cluster,
) -> impl Iterator<Item = (Entry<'a>, &'a Pdb)> {
    let nearby =
        cluster.entries(PDBS).filter(move |it| it.object.namespace() == pod.object.namespace());
    nearby.filter_map(|entry| Some((entry, entry.object.pdb()?)))
}

/// Of a node that is cordoned or being deleted. A deletion waits for the pods that are stopping too.
pub(super) fn waits<'a>(
    waits: &Waits<'a, '_>,
    node: Entry,
    investigation: &mut Investigation<'a, '_>,
) -> Vec<Wait<'a>> {
    let (pods, is_deleted) = (waits.not_ready.pods_on(node), node.object.deletion.is_some());
    let may_read = !is_deleted || waits.deletions.may_read(node);
    let blocker = may_read.then(|| blocker(pods, investigation)).flatten();
    let stopping = pods.iter().filter(|pod| is_deleted && pod.object.deletion.is_some());
    blocker.into_iter().chain(stopping.copied().map(Wait::Object)).collect()
}

/// The first of a node's pods that no eviction can remove.
fn blocker<'a>(pods: &[Entry<'a>], investigation: &mut Investigation<'a, '_>) -> Option<Wait<'a>> {
    let cluster = investigation.context.cluster;
    let is_evicted = |Entry { object, .. }: &Entry| {
        object.deletion.is_none()
            && object.controller().is_none_or(|owner| owner.kind != "DaemonSet")
            && object.pod().is_some_and(|pod| pod.is_live() && pod.phase != Phase::Pending)
    };
    let ranked = pods.iter().copied().filter(is_evicted).filter_map(|pod| {
        let is_used_up = budgets_beside(pod, cluster).any(|(_, pdb)| pdb.disruptions_allowed <= 0);
        (is_used_up || budgets_beside(pod, cluster).nth(1).is_some()).then_some((!is_used_up, pod))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, pod)| (*rank, pod.address()));
    // All are asked for at once, so that they are read together.
    let refused = ranked.iter().take(MAX_PODS_READ).filter(|(_, pod)| {
        investigation
            .labels(*pod)
            .is_some_and(|labels| Eviction::of(*pod, &labels, cluster).is_refused())
    });
    let first =
        Vec::from_iter(refused).first().map(|&&(_, pod)| Wait::Blocker(Blocker::Eviction { pod }));
    if first.is_none() && ranked.get(MAX_PODS_READ).is_some_and(|(is_unlikely, _)| !is_unlikely) {
        investigation.note_failure(PDBS.into(), Unreadable::TooMany);
    }
    first
}

pub fn diagnose<'a>(
    waits: &Waits<'a, '_>,
    pod: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let cluster = investigation.context.cluster;
    let keeps = text!("keeps " {pod} ", which cannot be evicted: ");
    let cause = |headline: Text, rest: Text, budgets: &[Entry<'a>], advice: Text| {
        let fix = look_at(budgets.first().copied().unwrap_or(pod), advice);
        let text = text!({keeps} {headline} {rest} ".");
        let below =
            [pod].into_iter().chain(budgets.first().copied()).map(ObjectRef::from).collect();
        RootCause { below, ..RootCause::new(Reason::ControllerWaiting, headline, text, fix) }
            .blocked_by(budgets.iter().copied())
    };
    let (entry, pdb) = match Eviction::of(pod, &investigation.labels(pod)?, cluster) {
        Eviction::Free => return None,
        Eviction::Charged(entry, pdb) => (entry, pdb),
        Eviction::Ambiguous(budgets) => {
            investigation.cite_field(pod, text!({Text::list(&budgets)} " select it"));
            let advice =
                text!("Narrow their selectors, or delete one, so that only one selects each pod.");
            return Some(cause(
                text!("more than one PodDisruptionBudget selects it"),
                Text::default(),
                &budgets,
                advice,
            ));
        }
    };
    let since =
        investigation.cite_condition_named(entry, "DisruptionAllowed").and_then(|it| it.since);
    let counts = text!({pdb.healthy} " healthy and " {pdb.wanted_healthy} " needed");
    investigation.cite_field(entry, text!("It allows no disruption, with " {counts}));
    let advice = match entry.object.controller() {
        Some(owner) => {
            text!("The budget belongs to " {owner.kind} " " {owner.name} ". Add a replica there, or have its controller move the pod, as by a switchover.")
        }
        None => text!(
            "Add a replica, or relax the budget. Deleting the pod causes the outage that the budget prevents."
        ),
    };
    let headline = text!("PodDisruptionBudget " {entry.object.name} " allows no disruption");
    let mut cause =
        RootCause { since, ..cause(headline, text!(", with " {counts}), &[entry], advice) };

    let nearby = cluster
        .marked(Mark::NotReady)
        .filter(|it| it.object.pod().is_some() && it.object.namespace() == pod.object.namespace());
    let mut nearby: Vec<Entry> = nearby.collect();
    let workload = |pod: &Entry| cluster.workload_uid(pod.object);
    nearby.sort_by_key(|it| (workload(it) != workload(&pod), it.address()));
    let mut nearby = nearby.into_iter().take(MAX_UNREADY_READ);
    if let Some(unready) =
        nearby.find(|it| investigation.labels(*it).is_some_and(|labels| pdb.covers(&labels)))
    {
        cause.text.push(text!(" " {unready} " is not ready, which uses up the budget."));
        match waits.follow(unready, investigation) {
            Some(chain) => cause.go_on(chain),
            None => cause.below.push(unready.into()),
        }
        cause.fix.text.push(" The drain goes on once that pod is ready.");
    }
    Some(cause)
}
