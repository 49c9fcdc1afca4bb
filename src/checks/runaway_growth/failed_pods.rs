//! Workloads that keep many Failed pods. Pod garbage collection starts only at 12,500 of them.

use std::collections::BTreeMap;

use super::crowds::crowds;
use super::piles::rate;
use crate::checks::advice::{fix, kubectl_on, related};
use crate::checks::{Suspicion, Sweep};
use crate::finding::descriptor::Descriptor;
use crate::finding::{EvidenceSource, ObjectRef, Role};
use crate::format::count;
use crate::k8s::resources::{NODES, PODS};
use crate::model::Name;
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// What `status.reason` says of who ended a pod.
#[derive(Clone, Copy)]
enum Cause {
    /// The kubelet did not admit it.
    Rejected,
    Evicted,
    /// It has no reason: its own containers failed.
    Containers,
    Other,
}

impl Cause {
    fn of(reason: &str) -> Self {
        match reason {
            "" => Self::Containers,
            "Evicted" => Self::Evicted,
            "NodeAffinity"
            | "NodePorts"
            | "UnexpectedAdmissionError"
            | "TopologyAffinityError"
            | "SysctlForbidden"
            | "SMTAlignmentError" => Self::Rejected,
            _ if reason.starts_with("OutOf") => Self::Rejected,
            _ => Self::Other,
        }
    }

    /// What usually lies behind it, and what to do.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Rejected => (
                " The kubelet rejects each pod that it is given, and the controller makes another at once.",
                "See whether the template sets spec.nodeName, which bypasses the scheduler, and whether the node has what the pod asks for.",
            ),
            Self::Evicted => (
                " The kubelet evicts pods when its node runs short of memory or disk, or when they exceed a storage limit.",
                "Read which resource ran short, and correct the pods' limits or free the node.",
            ),
            Self::Containers => ("", "Read the log of one of the pods."),
            Self::Other => ("", "Read the status message of one of the pods."),
        }
    }
}

pub fn find(check: &Descriptor, sweep: &mut Sweep) -> Vec<Suspicion> {
    let (cluster, growth) = (sweep.context.cluster, &sweep.context.config.thresholds.growth);
    let Some(pods) = cluster.table(PODS) else { return Vec::new() };
    let piles = crowds(pods, growth.failed_pods as usize, |entry| {
        let reason = entry
            .object
            .pod()?
            .common
            .failure
            .as_ref()
            .filter(|_| entry.object.deletion.is_none())?;
        Some((cluster.workload_uid(entry.object)?, reason))
    });
    let without_reason = piles.keys().filter(|(_, reason)| reason.is_empty());
    let mut sizes: BTreeMap<Uid, usize> = without_reason.map(|(uid, _)| (*uid, 0)).collect();
    if !sizes.is_empty() {
        for uid in pods.entries().filter_map(|pod| cluster.workload_uid(pod.object)) {
            sizes.entry(uid).and_modify(|size| *size += 1);
        }
    }
    // Among a large workflow's thousands of pods, some fail in the ordinary course of things.
    let is_ordinary =
        |uid: Uid, failed: usize| sizes.get(&uid).is_some_and(|size| *size > failed * 2);
    (piles.iter())
        .filter(|((uid, reason), failed)| !(reason.is_empty() && is_ordinary(*uid, failed.len())))
        .filter_map(|((_, reason), failed)| describe(check, reason, failed, sweep))
        .collect()
}

fn describe(
    check: &Descriptor,
    reason: &Name,
    failed: &[Entry],
    sweep: &Sweep,
) -> Option<Suspicion> {
    let (cluster, limit) =
        (sweep.context.cluster, sweep.context.config.thresholds.growth.failed_pods);
    let (&oldest, newest) = failed.first().zip(failed.last())?;
    let workload = cluster.workload_of(oldest.object);
    let named = ObjectRef::named_by(oldest.object.controller()?, oldest.object.namespace());
    let object = workload.map_or(named, ObjectRef::from);
    let identity = ["failed-pods", &object.uid, reason];
    let mut suspicion =
        Suspicion::about(check, "failed-pods", &identity, workload.unwrap_or(oldest), cluster);
    suspicion.rests_on(oldest.api, oldest.object.namespace());
    suspicion.began =
        failed.get((limit as usize).saturating_sub(1)).and_then(|pod| pod.object.created());

    let with = if reason.is_empty() {
        "a failed container".to_owned()
    } else {
        format!("reason {reason}")
    };
    let mut investigation = sweep.investigate();
    let events = investigation.events(oldest).unwrap_or_default();
    if let Some(warning) = events.iter().find(|event| event.warning) {
        investigation.cite_event(warning);
    }
    let text = format!("is Failed with {with}, the oldest of {}", failed.len());
    investigation.cite(EvidenceSource::Field, oldest, text, None);

    let mut nodes: BTreeMap<&Name, usize> = BTreeMap::new();
    for node in failed.iter().filter_map(|pod| pod.object.pod()?.node.as_ref()) {
        *nodes.entry(node).or_default() += 1;
    }
    let commonest = nodes.iter().find(|(_, pods)| **pods * 2 > failed.len());
    let place = match commonest {
        Some((node, pods)) => format!(", {pods} of them on node {node}"),
        None if nodes.is_empty() => String::new(),
        None => format!(", on {}", count(nodes.len() as u64, "node")),
    };
    let times = oldest.object.created().zip(newest.object.created());
    let pace = times
        .map_or(String::new(), |(from, to)| format!(" It made {}.", rate(failed.len(), from, to)));
    let (pattern, advice) = Cause::of(reason).words();

    let finding = &mut suspicion.finding;
    finding.count = failed.len() as u64;
    finding.summary = format!("{object} keeps {}.", count(finding.count, "Failed pod"));
    finding.object = object;
    finding.namespace = oldest.object.namespace().to_string();
    finding.cause = format!("They failed with {with}{place}.{pace}{pattern}");
    finding.short_cause = format!("pods fail with {with}");
    let node = commonest.and_then(|(node, _)| sweep.index.named(NODES, "", node));
    finding.related.extend(related(Role::Blocker, node));
    finding.fix = fix(
        format!(
            "{advice} Delete the Failed pods only after that: they are the evidence, and more would follow."
        ),
        kubectl_on("describe", oldest, &[]),
    );
    suspicion.conclude(investigation);
    Some(suspicion)
}
