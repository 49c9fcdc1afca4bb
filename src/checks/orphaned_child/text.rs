//! What a finding says about the children of a lost owner, and what it advises.

use super::diagnosis::{Diagnosis, Obstacle, Remedy};
use super::orphans::Orphans;
use super::refusal::Refusal;
use crate::checks::Context;
use crate::checks::advice::{destructive_fix, fix, kubectl_on};
use crate::checks::references::{name_writer, why_unresolvable, written_type};
use crate::checks::repairs::{delete_all, show_all};
use crate::finding::{Confidence, Finding, Fix, ObjectRef};
use crate::format::{agree, and_others};

pub fn describe(
    finding: &mut Finding,
    orphans: &Orphans,
    diagnosis: &Diagnosis,
    context: &Context,
) {
    let (reference, owner) = (orphans.reference, orphans.owner());
    let children = and_others(&finding.object, finding.count, "object");
    let [have, belong, their] = [("has", "have"), ("belongs", "belong"), ("its", "their")]
        .map(|(one, many)| agree(finding.count, one, many));
    let why = why_they_remain(orphans, diagnosis, context);
    if let Some(replacement) = diagnosis.replacement {
        finding.summary = format!(
            "{children} still {belong} to an earlier {owner}, which was deleted and created again."
        );
        finding.cause = format!(
            "The reference has the uid {}, and the new owner has {}. {why}",
            reference.uid_text(),
            replacement.object.uid_text()
        );
        finding.short_cause = format!("{} {} was replaced", owner.kind, owner.name);
    } else {
        finding.summary = format!("{children} {have} outlived {their} owner, {owner}.");
        finding.cause = format!("The owner no longer exists. {why}");
        finding.short_cause = format!("{} {} is gone", owner.kind, owner.name);
    }
    match &diagnosis.obstacle {
        Obstacle::Refused(_) if context.is_offline() => {
            finding.confidence = Confidence::Inferred;
            finding
                .cause
                .push_str(" A dump is not taken in one instant, so check that this still holds.");
        }
        Obstacle::Refused(Refusal::Asked(_)) => finding.confidence = Confidence::Inferred,
        Obstacle::Refused(_) => {}
        _ => name_writer(finding, reference),
    }
    finding.fix = advise(orphans, diagnosis, context);
}

fn why_they_remain(orphans: &Orphans, diagnosis: &Diagnosis, context: &Context) -> String {
    let them = agree(orphans.children.len() as u64, "it", "them");
    let written = written_type(orphans.reference);
    let why = match &diagnosis.obstacle {
        Obstacle::WrongType => format!(
            "The garbage collector will never delete {them}: the owner reference says {written}, but {}.",
            why_unresolvable(&context.cluster.catalog, orphans.reference)
        ),
        Obstacle::UnservedKind => format!(
            "The cluster does not serve {written}, as when a CRD is deleted before the garbage collector has caught up, so the collector will never delete {them}."
        ),
        Obstacle::NamespacedOwner => {
            return format!(
                "The garbage collector will never delete {them}: a cluster-scoped object cannot have a namespaced owner."
            );
        }
        Obstacle::Refused(refusal) => format!(
            "The reference is sound, so the garbage collector should have deleted {them}. {}",
            refusal.explain(orphans.first)
        ),
    };
    match cluster_scoped(diagnosis) {
        Some(children) => format!(
            "{why} There is a second fault: a cluster-scoped object cannot have a namespaced owner, so {children} would leak with any reference."
        ),
        None => why,
    }
}

fn cluster_scoped(diagnosis: &Diagnosis) -> Option<String> {
    let first = ObjectRef::from(*diagnosis.cluster_scoped.first()?);
    Some(and_others(&first, diagnosis.cluster_scoped.len() as u64, "object"))
}

fn advise(orphans: &Orphans, diagnosis: &Diagnosis, context: &Context) -> Fix {
    let entries = orphans.entries();
    let them = agree(entries.len() as u64, "it", "them");
    let look = |advice: &str| {
        let (command, shows) = show_all(&entries, &["-o", "wide"]);
        fix(format!("{advice} {shows}"), command)
    };
    if let Remedy::Adopt(repairs) = &diagnosis.remedy {
        let advice = "Point the reference at the new owner, type and uid in one step, and fix whatever writes it. Correcting the type alone gets the child deleted at once.";
        let Some(command) = repairs.command(context.cluster) else { return look(advice) };
        let reach = match entries.len() - repairs.len() {
            0 => String::new(),
            _ => format!(
                " It covers {} of the {} children: no reference can tie the others to this owner, so delete those by hand when it goes.",
                repairs.len(),
                entries.len()
            ),
        };
        return fix(
            format!("{advice} The command does that if the new owner still exists.{reach}"),
            command,
        );
    }
    if let Remedy::Delete = diagnosis.remedy
        && let Some(command) = delete_all(&entries, &orphans.reference.uid_text())
    {
        let advice = format!(
            "Nothing runs there any more, so delete {them}, as the command does; a finished pod's logs go with it. The command stops if an owner has changed since."
        );
        return destructive_fix(advice, command);
    }
    match &diagnosis.obstacle {
        Obstacle::Refused(Refusal::Broken(webhook, fault)) => {
            let Fix { text, command, destructive } = webhook.fix(fault);
            Fix { text: format!("{text} The collector then deletes {them}."), command, destructive }
        }
        Obstacle::Refused(_) if context.is_offline() => look(&format!(
            "If this still holds, find out what refuses the delete. To keep {them}, remove the reference first."
        )),
        Obstacle::Refused(_) => fix(
            format!(
                "Find out what refuses the delete: the command is a dry run, which deletes nothing, and its error names the policy or webhook. If it passes, check that kube-controller-manager runs. The collector deletes {them} as soon as it can; to keep {them}, remove the reference first."
            ),
            kubectl_on("delete", orphans.first, &["--dry-run=server"]),
        ),
        _ => look(&format!(
            "Check for data or live work there, then delete {them}, or remove the reference to keep {them}. Do not repair the reference unless you want that delete: it gets the child deleted at once."
        )),
    }
}
