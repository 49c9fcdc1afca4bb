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

    fn explain(&self, _: &Suspect) -> Explanation {
        let (child, reference) = self.first;
        let (owner, children) = (self.named_owner(), names(&self.children));
        let (summary, mut cause, short_cause) = match self.fault {
            Fault::OtherNamespace | Fault::WrongIdentity => {
                let why = why_misdirected(reference, &owner, child.object.namespace());
                (
                    text!({children} " may be deleted by mistake: the garbage collector cannot find the living owner, " {owner} "."),
                    text!("The reference has the right uid, and still misses: " {why} "."),
                    text!("reference misses " {Text::kind_and_name(&owner)}),
                )
            }
            Fault::NamespacedOwner => (
                text!({children} " can never be garbage-collected when the owner, " {owner} ", goes."),
                text!("A cluster-scoped object cannot have a namespaced owner."),
                text!("cluster-scoped child of a namespaced " {owner.kind}),
            ),
            Fault::UnresolvableType => {
                let summary = match self.owner {
                    OwnerState::Gone(_) => {
                        text!({children} " will never be garbage-collected, although " {owner} " is gone.")
                    }
                    _ => {
                        text!({children} " will be left behind when the owner, " {owner} ", is deleted.")
                    }
                };
                let written = written_type(reference);
                let why = why_unresolvable(&self.cluster.catalog, reference);
                let cause = text!(
                    "The owner reference says " {written} ", but " {why} "." {further_faults(&self.out_of_reach)}
                );
                (summary, cause, text!({written} " does not resolve"))
            }
        };
        cause.push(match self.owner {
            OwnerState::Alive(_) | OwnerState::Gone(_) => Text::default(),
            OwnerState::Unseen(Some((api, _))) => {
                text!(" The owner's type " {api.resource} " cannot be read.")
            }
            OwnerState::Unseen(None) => {
                text!(" The owner is not in view, and may be gone.")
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
                let too_many =
                    (repairs.len() > MAX_CHANGED).then_some(" They are too many for one command.");
                show_all(text!({ needed } { too_many }), &self.entries(), &SHOW_REFERENCES)
            }
        }
    }

    fn what_is_needed(&self) -> Text {
        const FIX_THE_WRITER: &str = " Fix whatever writes it, too.";
        let correction = match self.owner {
            OwnerState::Gone(_) => {
                return text!("Remove the reference. If the child's other owners are gone too, it is deleted at once." {FIX_THE_WRITER});
            }
            OwnerState::Alive(owner) if owner.object.deletion.is_some() => text!(
                "The owner is being deleted, so a corrected reference gets its child deleted at once."
            ),
            OwnerState::Alive(owner) => {
                let name =
                    Text::in_namespace(owner.object.namespace(), owner.object.name.to_string());
                text!("The reference should say apiVersion " {owner.api.api_version()} ", kind " {owner.api.kind} ", name " {name} ".")
            }
            OwnerState::Unseen(Some((api, _))) => text!(
                "The reference should say apiVersion " {api.api_version()} ", kind " {api.kind} ". "
                "If the owner is gone, that gets the child deleted at once."
            ),
            OwnerState::Unseen(None) => text!(
                "Correct the reference's apiVersion and kind. If the owner is gone, that gets the child deleted at once."
            ),
        };
        let mut needed = Text::default();
        if self.out_of_reach.len() < self.children.len() {
            needed.push(
                text!({ correction } { self.out_of_reach.is_empty().then_some(FIX_THE_WRITER) }),
            );
        }
        if !self.out_of_reach.is_empty() {
            needed.push(text!(
                " Clean up " {names(&self.out_of_reach)} " through a finalizer instead."
            ));
        }
        needed
    }

    /// Only what goes beyond, or falls short of, correcting every reference.
    fn what_the_command_does(&self) -> Text {
        let to_remove = &self.repairs.to_remove;
        let removes = (!to_remove.is_empty() && !matches!(self.owner, OwnerState::Gone(_)))
            .then(|| text!(" The command removes " {agree(to_remove.len() as u64, "that reference", "those references")} "."));
        let untouched = (self.children.len() - self.repairs.len()) as u64;
        let rest = (untouched > 0).then(
            || text!(" The command leaves " {Text::count(untouched, "other object")} " alone."),
        );
        text!({removes} {rest})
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
        " Being cluster-scoped, " {names(&cluster_scoped)} " would leak anyway."
        ));
    }
    if !elsewhere.is_empty() {
        faults.push(text!(
        " With the right type, " {names(&elsewhere)} " would be deleted."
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
            text!(
                "with the owner's present apiVersion, kind, name and uid, and fix whatever writes the reference."
            )
        } else {
            text!("without this reference, and clean up through a finalizer instead.")
        };
        let children = Text::and_others(self.child, suspect.count, "object");
        let their = agree(suspect.count, "its", "their");
        let target = format!("{}/{}", self.resource, owner.name);
        let mut explanation = Explanation {
            severity: Severity::Critical,
            confidence: self.incident.confidence,
            summary: text!("The garbage collector deleted " {children} " although " {their} " owner, " {owner} ", is alive."),
            cause: text!("The owner reference is wrong: " {why} "."),
            short_cause: text!("faulty reference to " {Text::kind_and_name(owner)}),
            fix: Advice::look(
                text!("Create the child again " {advice}),
                kubectl(&owner.namespace, &["get", &target, "-o", SHOW_IDENTITY]),
            ),
            ..Explanation::default()
        };
        name_writer(&mut explanation, self.reference);
        explanation
    }
}
