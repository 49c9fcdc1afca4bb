//! PVCs that a pod waits for. One that no pod uses may be Pending on purpose, and is mentioned only
//! if it names a class or a volume that it cannot have.

use std::collections::BTreeMap;

use hashbrown::HashSet;

use super::{after_rollouts, excuse_until_due, is_queued, not_ready, note_no_cause, suspect};
use crate::checks::stuck_owner::explain::{Reason, Stuck, Subject};
use crate::finding::{Role, Severity};
use crate::k8s::resources::{PODS, PVCS};
use crate::model::object::PendingPvc;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::sweep::{Proof, Sweep};
use crate::waits::{Category, Root, Wait, Waits, missing_class};

struct Waiting<'a> {
    since: Wall,
    pvc: Entry<'a>,
    pod: Option<Entry<'a>>,
}

pub fn report<'a>(waits: &Waits<'a, '_>, sweep: &mut Sweep<'a, '_>) {
    let mut groups: BTreeMap<_, Vec<Waiting>> = BTreeMap::new();
    for (pvc, pod) in candidates(waits, sweep) {
        let created = pvc.object.created().max(pod.and_then(|pod| pod.object.created()));
        let Some((claim, since)) = pvc.object.pending_pvc().zip(created) else { continue };
        if !sweep.is_older(since, after_rollouts(&sweep.context)) {
            pod.inspect(|_| excuse_until_due(pvc, since, sweep));
            continue;
        }
        if pod.is_some_and(is_queued) || pvc.object.deletion.is_some() || sweep.leave_to_root(pvc) {
            sweep.follow_all_changes();
            continue;
        }
        let own = claim.names_volume.then_some(pvc.object.uid);
        let kind = (&claim.class, claim.has_node, claim.has_data_source, own, pod.is_some());
        groups.entry((pvc.object.namespace(), kind)).or_default().push(Waiting { since, pvc, pod });
    }
    let mut groups = Vec::from_iter(groups.into_values());
    let order = |it: &Waiting<'a>| {
        (it.pod.is_none(), it.since, it.pvc.address(), it.pod.map(Entry::address))
    };
    groups.iter_mut().for_each(|alike| alike.sort_unstable_by_key(order));
    groups.sort_unstable_by_key(|alike| alike.first().map(order));
    groups.iter().for_each(|alike| report_alike(alike, waits, sweep));
}

/// Each Pending PVC with each pod that uses it.
fn candidates<'a>(
    waits: &Waits<'a, '_>,
    sweep: &Sweep<'a, '_>,
) -> Vec<(Entry<'a>, Option<Entry<'a>>)> {
    let mut pending = not_ready(PVCS, sweep);
    let pods = if pending.is_empty() { Vec::new() } else { not_ready(PODS, sweep) };
    let used = pods.into_iter().flat_map(|pod| {
        waits.pending_pvcs(pod, sweep.index).into_iter().map(move |pvc| (pvc, Some(pod)))
    });
    let used = Vec::from_iter(used);
    let uids = HashSet::<Uid>::from_iter(used.iter().map(|(pvc, _)| pvc.object.uid));
    let investigation = sweep.investigate();
    let has_fault =
        |pvc: &PendingPvc| pvc.names_volume || missing_class(pvc, &investigation).is_some();
    pending.retain(|it| {
        !uids.contains(&it.object.uid) && it.object.pending_pvc().is_some_and(has_fault)
    });
    used.into_iter().chain(pending.into_iter().map(|pvc| (pvc, None))).collect()
}

fn report_alike<'a>(alike: &[Waiting<'a>], waits: &Waits<'a, '_>, sweep: &mut Sweep<'a, '_>) {
    let Some(&Waiting { since, pvc, pod }) = alike.first() else { return };
    let mut investigation = sweep.investigate();
    let is_it = |wait: &Wait| matches!(wait, Wait::Object(it) if it.object.uid == pvc.object.uid);
    let is_awaited = pod.is_none_or(|pod| waits.of(pod, &mut investigation).iter().any(is_it));
    let chain = is_awaited.then(|| waits.follow(pvc, &mut investigation)).flatten();
    let Some(chain) = chain.filter(|chain| chain.cause.category != Category::UnderWay) else {
        return note_no_cause(pvc, "PVCs", &investigation, sweep);
    };
    let distinct = |pick: &dyn Fn(&Waiting<'a>) -> Option<Entry<'a>>| {
        let mut seen = HashSet::new();
        Vec::from_iter(alike.iter().filter_map(pick).filter(|it| seen.insert(it.object.uid)))
    };
    let (pvcs, pods) = (distinct(&|it| Some(it.pvc)), distinct(&|it| it.pod));
    let others = [&pvcs[..], &pods].concat();
    let stuck = Stuck {
        subject: Subject::Claim { pod },
        reason: Reason::Unbound,
        severity: if pod.is_some() { Severity::Warning } else { Severity::Info },
        chain,
        others,
    };
    let mut suspect = suspect(&stuck, &pvcs, since, sweep);
    suspect.stands_for.extend(pods.iter().copied().map(Root::from));
    suspect
        .metas
        .extend(pod.into_iter().flat_map(|it| sweep.context.cluster.metas_above(it.object)));
    suspect.relate(Role::HeldUp, pods);
    suspect.confirm_by(Proof::of_whole_object(pvc, |_, fresh| fresh.pending_pvc().is_some()));
    sweep.report(suspect, &stuck, investigation);
}
