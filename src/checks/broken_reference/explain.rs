//! What a finding says about a broken reference, and what it advises.

use strum::{IntoStaticStr, VariantNames};

use super::diagnose::{Broken, Collected, Fault, OwnerState};
use crate::evidence::references::{name_writer, why_misdirected, why_unresolvable, written_type};
use crate::evidence::repairs::{Child, MAX_CHANGED, show_all};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, When, text};
use crate::finding::{Confidence, Severity};
use crate::format::agree;
use crate::sweep::{Cause, Suspect};

const SHOW_REFERENCES: [&str; 2] =
    ["-o", "custom-columns=KIND:.kind,NAME:.metadata.name,OWNERS:.metadata.ownerReferences"];
const SHOW_IDENTITY: &str = "jsonpath={.apiVersion} {.kind} {.metadata.name} {.metadata.uid}";

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    UnresolvableType,
    WrongScope,
    WrongIdentity,
    DeletedByCollector,
}

impl Cause for Broken<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        match self.fault {
            Fault::UnresolvableType => Reason::UnresolvableType,
            Fault::WrongIdentity => Reason::WrongIdentity,
            Fault::OtherNamespace | Fault::NamespacedOwner => Reason::WrongScope,
        }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let (child, reference) = self.first;
        let (owner, children) = (self.named_owner(), names(&self.children));
        let (summary, mut cause, short_cause) = match self.fault {
            Fault::OtherNamespace | Fault::WrongIdentity => {
                let why = why_misdirected(reference, &owner, child.object.namespace());
                (
                    text!({children} " may be deleted by mistake: the garbage collector cannot find the living owner, " {owner} "."),
                    text!("The reference has the right uid, and still misses: " {why} ". The collector takes the owner for gone, and deletes a child that has no other."),
                    text!("reference misses " {Text::kind_and_name(&owner)}),
                )
            }
            Fault::NamespacedOwner => (
                text!({children} " can never be garbage-collected: a cluster-scoped object cannot be owned by the namespaced " {owner} "."),
                text!(
                    "The collector looks for an owner in its child's namespace, and this child has none. It gives up, so the child outlives its owner, and a foreground deletion of the owner can hang."
                ),
                text!("cluster-scoped child of a namespaced " {owner.kind}),
            ),
            Fault::UnresolvableType => {
                let summary = match self.owner {
                    OwnerState::Gone(_) => {
                        text!({children} " will never be garbage-collected, because of a broken reference to the deleted " {owner} ".")
                    }
                    _ => {
                        text!({children} " will be left behind when the owner, " {owner} ", is deleted.")
                    }
                };
                let (written, them) = (written_type(reference), agree(suspect.count, "it", "them"));
                let why = why_unresolvable(&self.cluster.catalog, reference);
                let cause = text!(
                    "The owner reference says " {written} ", but " {why} ". The garbage collector cannot resolve that type, "
                    "so it will never delete " {them} ", and it says so only in its own log." {further_faults(&self.out_of_reach)}
                );
                (summary, cause, text!({written} " does not resolve"))
            }
        };
        cause.push(match self.owner {
            OwnerState::Alive(_) => Text::default(),
            OwnerState::Gone(_) => text!(" No object has the owner's uid."),
            OwnerState::Unseen(Some((api, _))) => {
                text!(" The type " {api.resource} " cannot be read, so the owner may be gone already.")
            }
            OwnerState::Unseen(None) => {
                text!(" No object with the owner's uid can be seen, so it may be gone already.")
            }
        });
        let mut explanation =
            Explanation { summary, cause, short_cause, fix: self.advise(), ..Default::default() };
        if let OwnerState::Unseen(_) = self.owner {
            explanation.confidence = Confidence::Inferred;
        }
        name_writer(&mut explanation, reference);
        explanation
    }
}

impl Broken<'_> {
    fn advise(&self) -> Advice {
        let (needed, repairs) = (self.what_is_needed(), &self.repairs);
        let with_command =
            || text!({needed} {self.what_the_command_does().only(When::WithCommand)});
        match (repairs.command(self.cluster), self.read) {
            (Some(command), _) if repairs.to_remove.is_empty() => {
                Advice::repair(with_command(), command)
            }
            (Some(command), Some(read)) => Advice::destroy(with_command(), command, read),
            _ => {
                let too_many = (repairs.len() > MAX_CHANGED)
                    .then_some(" There are too many children to repair with one command.");
                show_all(text!({ needed } { too_many }), &self.entries(), &SHOW_REFERENCES)
            }
        }
    }

    fn what_is_needed(&self) -> Text {
        const FIX_THE_WRITER: &str =
            " Fix the code or chart that writes it too, or it will come back.";
        let correction = match self.owner {
            OwnerState::Gone(_) => {
                return text!("Remove the reference, and the child's other owners decide when it goes: if none of them exists, that is at once." {FIX_THE_WRITER});
            }
            OwnerState::Alive(owner) if owner.object.deletion.is_some() => text!(
                "The owner is being deleted, so a corrected reference gets its child deleted at once. Correct it only if you want that."
            ),
            OwnerState::Alive(owner) => {
                let name =
                    Text::in_namespace(owner.object.namespace(), owner.object.name.to_string());
                text!("The reference should say apiVersion " {owner.api.api_version()} ", kind " {owner.api.kind} ", name " {name} ".")
            }
            OwnerState::Unseen(Some((api, _))) => text!(
                "Going by discovery, the reference should say apiVersion " {api.api_version()} ", kind " {api.kind} ". "
                "Correct it only while the owner exists, or the child is deleted at once."
            ),
            OwnerState::Unseen(None) => text!(
                "Find the object that has the owner's uid, and put its apiVersion and kind into the reference. If it is gone, a corrected reference gets the child deleted at once."
            ),
        };
        let mut needed = Text::default();
        if self.out_of_reach.len() < self.children.len() {
            needed.push(text!({ correction } { FIX_THE_WRITER }));
        }
        if !self.out_of_reach.is_empty() {
            needed.push(text!(
                " No reference can tie " {names(&self.out_of_reach)} " to this owner. Have the owner's controller clean up "
                "through a finalizer or a label instead; until then, delete by hand when the owner goes."
            ));
        }
        needed
    }

    fn what_the_command_does(&self) -> Text {
        let (to_correct, to_remove) = (&self.repairs.to_correct, &self.repairs.to_remove);
        let steps = [
            self.repairs
                .target
                .as_ref()
                .map(|_| text!("stops unless the owner exists with that uid")),
            (!to_correct.is_empty()).then(|| text!("corrects " {names(to_correct)})),
            (!to_remove.is_empty())
                .then(|| text!("removes the reference from " {names(to_remove)})),
        ];
        let untouched = (self.children.len() - self.repairs.len()) as u64;
        let rest = (untouched > 0).then(
            || text!(" The command leaves " {Text::count(untouched, "other object")} " alone."),
        );
        text!(" The command " {Text::join(steps.into_iter().flatten(), ", then ")} "." {rest})
    }
}

fn names(children: &[Child]) -> Text {
    Text::and_others(children.first().map(|(child, _)| *child), children.len() as u64, "object")
}

/// For the children that a corrected type would not help.
fn further_faults(out_of_reach: &[Child]) -> Text {
    let (cluster_scoped, elsewhere): (Vec<Child>, Vec<Child>) =
        out_of_reach.iter().partition(|(child, _)| child.object.namespace().is_empty());
    let mut faults = Text::default();
    if !cluster_scoped.is_empty() {
        faults.push(text!(
            " There is a second fault: a cluster-scoped object cannot have a namespaced owner, "
            "so " {names(&cluster_scoped)} " would leak even with the right type."
        ));
    }
    if !elsewhere.is_empty() {
        let ordinal = if cluster_scoped.is_empty() { "second" } else { "third" };
        faults.push(text!(
            " There is a " {ordinal} " fault: an owner must be in its child's namespace, "
            "so with the right type the collector would delete " {names(&elsewhere)} " at once."
        ));
    }
    faults
}

impl Cause for Collected<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::DeletedByCollector
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let (owner, namespace) = (&self.incident.owner, self.incident.meta.namespace.as_str());
        let written_uid = self.reference.uid_text();
        let why = if written_uid == owner.uid {
            why_misdirected(self.reference, owner, namespace)
        } else {
            text!("it has the uid " {written_uid} ", while the owner of that name has " {owner.uid} ", as after a restore or a re-creation")
        };
        let advice = if ["", namespace].contains(&owner.namespace.as_str()) {
            let prints = text!(" The command prints those four.").only(When::WithCommand);
            text!("with the owner's present apiVersion, kind, name and uid, and fix whatever writes the reference." {prints})
        } else {
            text!(
                "without this reference, and have the owner's controller clean up through a finalizer or a label instead."
            )
        };
        let children = Text::and_others(self.child, suspect.count, "object");
        let their = agree(suspect.count, "its", "their");
        let target = format!("{}/{}", self.resource, owner.name);
        let mut explanation = Explanation {
            severity: Severity::Critical,
            confidence: self.incident.confidence,
            summary: text!("The garbage collector deleted " {children} " although " {their} " owner, " {owner} ", is alive."),
            cause: text!("The owner reference is wrong: " {why} ". The collector took the owner for gone."),
            short_cause: text!("faulty reference to " {Text::kind_and_name(owner)}),
            fix: Advice::look(
                text!("Create the child again " {advice} " Until then every such child is deleted as it appears."),
                kubectl(&owner.namespace, &["get", &target, "-o", SHOW_IDENTITY]),
            ),
            ..Explanation::default()
        };
        name_writer(&mut explanation, self.reference);
        explanation
    }
}
