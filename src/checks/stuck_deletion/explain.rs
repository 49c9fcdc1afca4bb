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
        let lead = match self.links.len() as u64 {
            0 => text!("It "),
            1 => text!("It waits for " {self.bottom} ", which "),
            all => {
                text!("It waits, through " {Text::count(all - 1, "object")} ", for " {self.bottom} ", which ")
            }
        };
        let links = self.cause.links([self.top].into_iter().chain(named.iter().copied()));
        let mut explanation = self.cause.explain(summary, text!({lead} {self.cause.text}), links);
        self.deleter.add_to(&mut explanation.actors, "asked for the deletion");
        if (1..self.ends.len()).contains(&self.covered.len()) {
            let reach =
                text!(" The command covers " {self.covered.len()} " of the " {self.ends.len()} ".");
            explanation.fix.text.push(reach.only(When::WithCommand));
        }
        explanation
    }

    fn explains(&self) -> Vec<Symptom> {
        self.symptoms.clone()
    }
}
