//! Workloads whose controller has not seen their latest change.

use super::CHECK;
use super::collisions::is_colliding;
use super::progress::{Progress, has_not_moved};
use crate::checks::advice::{fix, kubectl};
use crate::checks::{Suspicion, Sweep};
use crate::finding::{Confidence, EvidenceSource};
use crate::format::and_others;
use crate::model::table::Entry;
use crate::model::workload::Workload;

/// With this many ignored at once, their controller is the one cause.
const CONTROLLER_DOWN: usize = 3;

pub fn report(unobserved: &[(Entry, &Workload)], progress: &mut Progress, sweep: &mut Sweep) {
    let context = sweep.context;
    let mut overdue = Vec::new();
    for (entry, workload) in unobserved {
        if is_colliding(*entry, workload, sweep) {
            continue;
        }
        let never_seen = entry.object.created().filter(|_| workload.observed_generation == 0);
        let since = progress.last_moved(entry.object.uid, never_seen.unwrap_or(context.now.wall));
        // A manifest that was never applied has no uid, and no controller to ignore it.
        if sweep.is_older(since, context.config.stuck_after) && entry.object.created().is_some() {
            overdue.push((*entry, *workload, since));
        }
    }
    let together = overdue.len() >= CONTROLLER_DOWN;
    for group in overdue.chunks(if together { usize::MAX } else { 1 }) {
        let Some(&(entry, workload, since)) = group.first() else { continue };
        let identity = if together { "controller".to_owned() } else { entry.object.uid_text() };
        let mut suspicion =
            Suspicion::about(&CHECK, "not-observed", &[&identity], entry, context.cluster);
        suspicion.covers(&group.iter().map(|(entry, ..)| *entry).collect::<Vec<_>>());
        suspicion.began = Some(since);
        suspicion.proofs = vec![has_not_moved(entry)];

        let Workload { generation, observed_generation, .. } = workload;
        let mut investigation = sweep.investigate();
        let text = format!("generation is {generation}, observedGeneration {observed_generation}");
        investigation.cite(EvidenceSource::Field, entry, text, None);
        suspicion.conclude(investigation);

        let finding = &mut suspicion.finding;
        let workloads = and_others(&finding.object, finding.count, "workload");
        finding.summary = format!("No controller is acting on {workloads}.");
        finding.cause = format!(
            "{} is at generation {generation}, but its controller has seen only {observed_generation}. kube-controller-manager is down, has no leader, or may not write the status.",
            finding.object
        );
        finding.confidence = Confidence::Inferred;
        finding.short_cause = "controller has not seen the change".to_owned();
        finding.fix = fix(
            "Check that kube-controller-manager runs and renews its lease, and read its log. The rollout goes on by itself once it does.",
            kubectl("kube-system", &["get", "lease", "kube-controller-manager", "-o", "yaml"]),
        );
        sweep.report_written(suspicion);
    }
}
