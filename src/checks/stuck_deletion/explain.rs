//! Tells a chain from its top down to its cause, whose own words are in `waits`.

use super::diagnose::Stuck;
use crate::finding::Severity;
use crate::finding::explanation::Explanation;
use crate::finding::text::{Text, When, text};
use crate::format::agree;
use crate::sweep::{Cause, Suspect, Symptom};
use crate::waits::Reason;

impl Cause for Stuck<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        self.cause.reason
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let state = match self.cause.severity {
            Severity::Info => agree(suspect.count, "is slow to delete", "are slow to delete"),
            _ => "cannot finish deleting",
        };
        let subject = Text::and_others(self.top, suspect.count, "object");
        let summary = text!({subject} " " {state} ": " {self.cause.headline} ".");

        let named = self.named_links();
        let unnamed = (self.links.len() - named.len()) as u64;
        let mut lead =
            text!({self.top} " was due to go at " {self.top.object.deletion_due()} ". It ");
        if unnamed > 0 {
            let objects = Text::count(unnamed, "object");
            lead.push(text!("waits for a chain of " {objects} ", whose last one "));
        }
        named.iter().for_each(|link| lead.push(text!("waits for " {link} ", which ")));

        let links = self.cause.links([self.top].into_iter().chain(named.iter().copied()));
        let mut explanation = self.cause.explain(summary, text!({lead} {self.cause.text}), links);
        self.deleter.add_to(&mut explanation.actors, "asked for the deletion");
        if (1..self.ends.len()).contains(&self.covered.len()) {
            let mut covered = self.covered.clone();
            covered.dedup_by_key(|entry| entry.object.uid);
            let reach = text!(
                " The command covers " {self.covered.len()} " of the " {self.ends.len()} ", for "
                {Text::list(covered)} "; the finding then moves on to the rest."
            );
            explanation.fix.text.push(reach.only(When::WithCommand));
        }
        explanation
    }

    fn explains(&self) -> Vec<Symptom> {
        self.symptoms.clone()
    }
}
