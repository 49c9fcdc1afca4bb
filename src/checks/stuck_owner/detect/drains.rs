//! Cordoned nodes that keep a pod which no eviction can remove.

use super::{not_ready, note_no_cause, suspect};
use crate::activity::What;
use crate::checks::stuck_owner::explain::{Reason, Stuck, Subject};
use crate::evidence::Investigation;
use crate::evidence::vocabulary::Words;
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, Severity};
use crate::k8s::clock::CLOCK_SKEW;
use crate::k8s::resources::{NODES, PDBS, PODS};
use crate::model::pod::Disruption;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::sweep::{Proof, Sweep};
use crate::waits::Waits;

pub fn report<'a>(waits: &Waits<'a, '_>, sweep: &mut Sweep<'a, '_>) {
    let (context, mut nodes) = (sweep.context, not_ready(NODES, sweep));
    nodes.sort_unstable_by_key(|node| node.address());
    for node in nodes {
        let seen = sweep.activity.journal.last(node, What::Cordoned).map(|noted| noted.at);
        if seen.is_some_and(|at| !sweep.is_older(at, context.config.stuck_after)) {
            continue;
        }
        let mut investigation = sweep.investigate();
        let Some(chain) = waits.follow(node, &mut investigation) else {
            note_no_cause(node, "drains", &investigation, sweep);
            continue;
        };
        let cordoned =
            seen.or_else(|| investigation.object(node)?.last_write(|it| it.wrote_spec)?.at);
        let since =
            cordoned.max(chain.cause.since).or(node.object.created()).unwrap_or(context.now.wall);
        if !sweep.is_older(since, context.config.stuck_after) {
            continue;
        }
        let was_tried =
            was_drain_tried(node, cordoned.unwrap_or_default(), waits, &mut investigation);
        let severity = if was_tried { Severity::Warning } else { Severity::Info };
        let stuck = Stuck {
            subject: Subject::Node,
            reason: Reason::DrainBlocked,
            severity,
            chain,
            others: Vec::new(),
        };
        let mut suspect = suspect(&stuck, &[node], since, sweep);
        // It concerns those whose budget it is.
        suspect.namespace =
            stuck.chain.cause.below.first().map(|pod| pod.namespace.clone()).unwrap_or_default();
        for resource in [PODS, PDBS] {
            suspect.rests_on_resource(resource, &suspect.namespace.clone());
        }
        suspect.confirm_by(Proof::of_whole_object(node, |_, fresh| {
            fresh.node().is_some_and(|it| it.is_closed())
        }));
        sweep.report(suspect, &stuck, investigation);
    }
}

/// Cites what shows it. `kubectl drain` itself leaves no trace but its evictions.
fn was_drain_tried<'a>(
    node: Entry<'a>,
    cordoned: Wall,
    waits: &Waits<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> bool {
    let (journal, pods) = (&investigation.activity.journal, waits.not_ready.pods_on(node));
    let is_since = |at: Wall| at + CLOCK_SKEW >= cordoned;
    let mut refusals =
        pods.iter().filter_map(|pod| Some((*pod, journal.last(*pod, What::EvictionRefused)?)));
    if let Some((pod, refusal)) = refusals.find(|(_, refusal)| is_since(refusal.at)) {
        let by = refusal.by.as_ref().map(|user| text!(" by " {Text::user(user)}));
        investigation.cite(
            EvidenceSource::Audit,
            pod,
            text!("Its eviction" {by} " was refused"),
            None,
        );
        return true;
    }
    let is_evicted = |pod: &Entry| {
        pod.object.deletion.is_some()
            && pod.object.pod().is_some_and(|it| it.disruption == Disruption::Eviction)
    };
    let sign = if node.object.node().is_some_and(|node| node.has_drain_taint) {
        Some("An autoscaler has tainted it for removal")
    } else {
        let has_evicted = journal.last(node, What::PodEvicted).is_some_and(|it| is_since(it.at));
        (has_evicted || pods.iter().any(is_evicted))
            .then_some("Other pods have been evicted from it since it was cordoned")
    };
    if let Some(sign) = sign {
        investigation.cite_field(node, sign);
        return true;
    }
    let events = investigation.events(node).unwrap_or_default();
    let of_drain = events.iter().find(|event| {
        event.last.is_none_or(is_since)
            && Words::of(&event.reason).has(&[&["drain", "scale down "]])
    });
    of_drain.inspect(|event| investigation.cite_event(event)).is_some()
}
