//! What a finding says about a broken reference, and what it advises.

use super::diagnosis::{Diagnosis, Fault, OwnerState};
use crate::checks::advice::{destructive_fix, fix};
use crate::checks::references::{name_writer, why_misdirected, why_unresolvable, written_type};
use crate::checks::repairs::{Child, MAX_CHANGED, show_all};
use crate::finding::{Confidence, Finding, Fix, ObjectRef};
use crate::format::{agree, and_others, count};
use crate::model::cluster::Cluster;

const FIX_THE_WRITER: &str = "Fix the code or chart that writes it too, or it will come back.";
const SHOW_REFERENCES: [&str; 2] =
    ["-o", "custom-columns=KIND:.kind,NAME:.metadata.name,OWNERS:.metadata.ownerReferences"];

pub fn describe(finding: &mut Finding, diagnosis: &Diagnosis, cluster: &Cluster) {
    let (child, reference) = diagnosis.first;
    let (owner, written) = (diagnosis.named_owner(), written_type(reference));
    let children = names(&diagnosis.children);
    match (diagnosis.fault, diagnosis.owner) {
        (Fault::OtherNamespace | Fault::WrongIdentity, OwnerState::Alive(alive)) => {
            let why = why_misdirected(&cluster.catalog, reference, alive, child.object.namespace());
            finding.summary = format!(
                "{children} may be deleted by mistake: the garbage collector cannot find the living owner, {owner}."
            );
            finding.cause = format!(
                "The reference has the right uid, and still misses: {why}. The collector takes the owner for gone, and deletes a child that has no other."
            );
            finding.short_cause = format!("reference misses {} {}", owner.kind, owner.name);
        }
        (Fault::NamespacedOwner, _) => {
            finding.summary = format!(
                "{children} can never be garbage-collected: a cluster-scoped object cannot be owned by the namespaced {owner}."
            );
            finding.cause = "The collector looks for an owner in its child's namespace, and this child has none. It gives up, so the child outlives its owner, and a foreground deletion of the owner can hang.".to_owned();
            finding.short_cause = format!("cluster-scoped child of a namespaced {}", owner.kind);
        }
        (_, state) => {
            finding.summary = match state {
                OwnerState::Gone(_) => format!(
                    "{children} will never be garbage-collected, because of a broken reference to the deleted {owner}."
                ),
                _ => format!("{children} will be left behind when the owner, {owner}, is deleted."),
            };
            finding.cause = format!(
                "The owner reference says {written}, but {}. The garbage collector cannot resolve that type, so it will never delete {}, and it says so only in its own log.{}",
                why_unresolvable(&cluster.catalog, reference),
                agree(finding.count, "it", "them"),
                second_fault(&diagnosis.out_of_reach),
            );
            finding.short_cause = format!("{written} does not resolve");
        }
    }
    match diagnosis.owner {
        OwnerState::Alive(_) => {}
        OwnerState::Gone(_) => finding.cause.push_str(" No object has the owner's uid."),
        OwnerState::Unseen(meant) => {
            finding.confidence = Confidence::Inferred;
            finding.cause.push_str(&match meant {
                Some((api, _)) => format!(
                    " The type {} cannot be read, so the owner may be gone already.",
                    api.resource
                ),
                None => " No object with the owner's uid can be seen, so it may be gone already."
                    .to_owned(),
            });
            let unread =
                meant.map(|(api, why)| format!("{} could not be read: {why}.", api.resource));
            finding.unread_evidence.extend(unread);
        }
    }
    name_writer(finding, reference);
    finding.fix = advise(diagnosis, cluster);
}

fn names(children: &[Child]) -> String {
    let first = children.first().map(|(child, _)| ObjectRef::from(*child)).unwrap_or_default();
    and_others(&first, children.len() as u64, "object")
}

/// For the children that a corrected type would not help.
fn second_fault(out_of_reach: &[Child]) -> String {
    let (cluster_scoped, elsewhere): (Vec<Child>, Vec<Child>) =
        out_of_reach.iter().partition(|(child, _)| child.object.namespace().is_empty());
    let mut text = String::new();
    if !cluster_scoped.is_empty() {
        text += &format!(
            " There is a second fault: a cluster-scoped object cannot have a namespaced owner, so {} would leak even with the right type.",
            names(&cluster_scoped)
        );
    }
    if !elsewhere.is_empty() {
        text += &format!(
            " There is a {} fault: an owner must be in its child's namespace, so with the right type the collector would delete {} at once.",
            if cluster_scoped.is_empty() { "second" } else { "third" },
            names(&elsewhere)
        );
    }
    text
}

fn advise(diagnosis: &Diagnosis, cluster: &Cluster) -> Fix {
    let mut sentences = what_is_needed(diagnosis);
    let repairs = &diagnosis.repairs;
    let Some(command) = repairs.command(cluster) else {
        if repairs.len() > MAX_CHANGED {
            sentences.push("There are too many children to repair with one command.".to_owned());
        }
        let (command, sentence) = show_all(&diagnosis.entries(), &SHOW_REFERENCES);
        sentences.push(sentence);
        return fix(sentences.join(" "), command);
    };
    let mut acts = Vec::new();
    if repairs.target.is_some() {
        acts.push("stops unless the owner exists with that uid".to_owned());
    }
    if !repairs.to_correct.is_empty() {
        acts.push(format!("corrects {}", names(&repairs.to_correct)));
    }
    if !repairs.to_remove.is_empty() {
        acts.push(format!("removes the reference from {}", names(&repairs.to_remove)));
    }
    sentences.push(format!("The command {}.", acts.join(", then ")));
    let untouched = (diagnosis.children.len() - repairs.len()) as u64;
    if untouched > 0 {
        sentences.push(format!("The command leaves {} alone.", count(untouched, "other object")));
    }
    if repairs.to_remove.is_empty() {
        return fix(sentences.join(" "), command);
    }
    destructive_fix(sentences.join(" "), command)
}

fn what_is_needed(diagnosis: &Diagnosis) -> Vec<String> {
    let has_reachable = diagnosis.out_of_reach.len() < diagnosis.children.len();
    let correction = match diagnosis.owner {
        OwnerState::Gone(_) => {
            return vec![format!(
                "Remove the reference, and the child's other owners decide when it goes: if none of them exists, that is at once. {FIX_THE_WRITER}"
            )];
        }
        OwnerState::Alive(owner) if owner.object.deletion.is_some() => format!(
            "The owner is being deleted, so a corrected reference gets its child deleted at once. Correct it only if you want that. {FIX_THE_WRITER}"
        ),
        OwnerState::Alive(owner) => format!(
            "The reference should say apiVersion {}, kind {}, name {}. {FIX_THE_WRITER}",
            owner.api.api_version(),
            owner.api.kind,
            owner.object.name
        ),
        OwnerState::Unseen(Some((api, _))) => format!(
            "Going by discovery, the reference should say apiVersion {}, kind {}. Correct it only while the owner exists, or the child is deleted at once. {FIX_THE_WRITER}",
            api.api_version(),
            api.kind
        ),
        OwnerState::Unseen(None) => format!(
            "Find the object that has the owner's uid, and put its apiVersion and kind into the reference. If it is gone, a corrected reference gets the child deleted at once. {FIX_THE_WRITER}"
        ),
    };
    let mut sentences = Vec::from_iter(has_reachable.then_some(correction));
    if !diagnosis.out_of_reach.is_empty() {
        sentences.push(format!(
            "No reference can tie {} to this owner. Have the owner's controller clean up through a finalizer or a label instead; until then, delete by hand when the owner goes.",
            names(&diagnosis.out_of_reach)
        ));
    }
    sentences
}
