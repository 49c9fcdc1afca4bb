//! Makes one suspicion of all the deletions behind one blocker.

use hashbrown::HashSet;

use super::blockers::{DeletionBlockers, Hold, deadline};
use super::cause::Cause;
use super::chains::{End, Graph};
use super::diagnosis::{Diagnosis, Heard, diagnose};
use super::text;
use crate::checks::advice::related;
use crate::checks::{Proof, Suspicion, Sweep};
use crate::finding::descriptor::Descriptor;
use crate::finding::{MAX_RELATED, ObjectRef, Role, Severity};
use crate::format::{agree, and_others, count, time};
use crate::k8s::resources::CRDS;
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// How many of a finding's objects are investigated, and so how many its command can cover.
const MAX_INVESTIGATED: usize = 10;

pub struct Stuck<'k, 'a, 's> {
    pub check: &'static Descriptor,
    pub blockers: &'k DeletionBlockers<'a, 's>,
    pub heard: &'k Heard,
    pub graph: &'k Graph<'a>,
    pub overdue: &'k HashSet<Uid>,
}

impl<'a, 's> Stuck<'_, 'a, 's> {
    pub fn report(&self, sweep: &mut Sweep<'a, 's>, identity: &[&str], mut ends: Vec<End<'a>>) {
        // A hold that names a child says more than one that does not.
        ends.sort_by_key(|(held, hold)| {
            (held.api.resource != CRDS, matches!(hold, Hold::Collector { child: None }))
        });
        let investigated = ends.iter().take(MAX_INVESTIGATED);
        let mut diagnoses: Vec<_> = investigated
            .filter_map(|&(held, hold)| diagnose(sweep, self.blockers, self.heard, held, hold))
            .collect();
        diagnoses.sort_by_key(|diagnosis| diagnosis.cause.rank());
        let reasons: HashSet<_> =
            diagnoses.iter().flat_map(|diagnosis| diagnosis.cause.event_reasons()).collect();
        let Some(mut suspicion) = self.suspect(sweep, identity, &ends, &diagnoses) else { return };
        let explained = &mut suspicion.explains.events;
        for (held, _) in &ends {
            explained.extend(reasons.iter().map(|reason| (held.object.uid, reason.clone())));
        }
        for diagnosis in &diagnoses {
            // Its object cannot be listed, so a uid that the model has is someone else's.
            if let Cause::UnseenWarning(event) = &diagnosis.cause
                && let Some(uid) = event.regarding.uid
                && sweep.context.cluster.find_uid(uid).is_none()
            {
                explained.push((uid, event.reason.clone()));
            }
        }
        let mut kinds = HashSet::new();
        for Diagnosis { held, investigation, .. } in diagnoses {
            // Objects of one kind tell the same story, so one of each is cited.
            if kinds.insert(&held.api.resource) {
                suspicion.conclude(investigation);
            } else {
                suspicion.awaits_evidence |= investigation.finish().is_awaited;
            }
        }
        let mut cited = HashSet::new();
        suspicion
            .finding
            .evidence
            .retain(|evidence| cited.insert((evidence.object.clone(), evidence.text.clone())));
        sweep.report_written(suspicion);
    }

    fn suspect(
        &self,
        sweep: &Sweep<'a, 's>,
        identity: &[&str],
        ends: &[End<'a>],
        diagnoses: &[Diagnosis<'a, 's>],
    ) -> Option<Suspicion> {
        let (lead, others) = diagnoses.split_first()?;
        let end = lead.held;
        let explanation = text::explain(sweep, lead, others, ends.len());
        let chain = self.graph.chain(end, self.overdue);
        let (&top, below) = chain.split_first()?;
        let all = self.graph.above(ends.iter().map(|end| end.0), |uid| self.overdue.contains(&uid));
        let mut suspicion =
            Suspicion::about(self.check, explanation.reason, identity, top, sweep.context.cluster);
        suspicion.began = Some(deadline(top));
        suspicion.proofs = vec![Proof::terminating(top), Proof::terminating(end)];
        suspicion.metas.push(end.object.meta.clone());
        let is_local =
            ends.iter().all(|(held, _)| held.object.namespace() == end.object.namespace());
        if suspicion.finding.namespace.is_empty() && is_local {
            suspicion.finding.namespace = end.object.namespace().to_string();
        }
        suspicion.spans(&all);
        for blocker in &explanation.blockers {
            suspicion.rests_on(blocker.api, blocker.object.namespace());
        }

        let finding = &mut suspicion.finding;
        finding.count = all.len() as u64;
        // A long chain is told from its last links, where the cause is.
        let (untold, told) = below.split_at(below.len().saturating_sub(MAX_RELATED));
        finding.related.extend(related(Role::WaitsFor, told.iter().copied()));
        finding.related.extend(related(Role::Blocker, explanation.blockers));
        let on_chain: HashSet<Uid> = chain.iter().map(|link| link.object.uid).collect();
        let is_off_chain = |entry: &Entry| !on_chain.contains(&entry.object.uid);
        finding.related.extend(related(Role::Sibling, all.iter().copied().filter(is_off_chain)));
        let subject = and_others(&finding.object, finding.count, "object");
        let state = match explanation.severity {
            Severity::Info => agree(finding.count, "is slow to delete", "are slow to delete"),
            _ => "cannot finish deleting",
        };
        finding.summary = format!("{subject} {state}: {}.", explanation.headline);
        let mut links: String = told
            .iter()
            .map(|link| format!(" waits for {}, which", ObjectRef::from(*link)))
            .collect();
        if !untold.is_empty() {
            let objects = count(untold.len() as u64, "object");
            links.insert_str(0, &format!(" waits for a chain of {objects}, whose last one"));
        }
        finding.cause = format!(
            "{} was due to go at {}. It{links} {}",
            finding.object,
            time(deadline(top)),
            explanation.cause
        );
        finding.severity = explanation.severity;
        finding.short_cause = explanation.short_cause;
        finding.confidence = explanation.confidence;
        finding.finalizer = explanation.finalizer;
        finding.actors = explanation.actors;
        finding.fix = explanation.fix;
        Some(suspicion)
    }
}
