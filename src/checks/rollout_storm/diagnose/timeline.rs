//! A line for each of a storm's latest changes.

use chrono::SubsecRound;

use crate::checks::rollout_storm::state::{Changes, Link, Rollout, Scaling, Trigger};
use crate::evidence::Investigation;
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, MAX_RELATED, Moment};
use crate::model::time::{Steady, Wall};
use crate::model::workload::Writer;
use crate::sweep::Suspect;

/// How many of them are evidence too.
const CITED: usize = 2;

/// A rollout or a scaling.
pub trait Step {
    fn at(&self) -> Steady;

    fn describe(&self, changes: &Changes) -> (EvidenceSource, Text);

    /// A storm repeats itself, so most steps can share the words of the one before.
    fn reads_as<'a>(&'a self, _other: &'a Self) -> bool {
        false
    }
}

/// Also dates the suspect, and cites the latest steps.
pub fn timeline<S: Step>(
    steps: &[&S],
    changes: &Changes,
    suspect: &mut Suspect,
    investigation: &mut Investigation,
) -> Vec<Moment> {
    let context = investigation.context;
    let latest = |number: usize| &steps[steps.len().saturating_sub(number)..];
    suspect.began = steps.first().map(|step| context.now.wall_at(step.at()));
    for step in latest(CITED) {
        let ((source, text), at) = (step.describe(changes), second_of(step.at(), investigation));
        investigation.cite(source, suspect.object.clone(), text, Some(at));
    }
    let mut moments = Vec::new();
    for alike in latest(MAX_RELATED).chunk_by(|one, next| one.reads_as(next)) {
        let what = alike[0].describe(changes).1.render(context.audience().reader());
        let times = alike.iter().map(|step| second_of(step.at(), investigation));
        moments.extend(times.map(|at| Moment { at, what: what.clone() }));
    }
    moments
}

pub fn second_of(at: Steady, investigation: &Investigation) -> Wall {
    investigation.context.now.wall_at(at).trunc_subsecs(0)
}

impl Step for Rollout {
    fn at(&self) -> Steady {
        self.at
    }

    fn describe(&self, changes: &Changes) -> (EvidenceSource, Text) {
        let source =
            if self.revision.is_some() { EvidenceSource::Field } else { EvidenceSource::Write };
        let Some(first) = self.fields().first() else {
            let what = if self.returned {
                "went back to an earlier revision"
            } else {
                "got a new revision"
            };
            return (source, what.into());
        };
        let paths = self.fields().iter().filter_map(|changed| changes.path_of(changed));
        let paths = Text::list(paths.map(Text::value));
        let paths = if paths.is_empty() { text!("a field") } else { paths };
        let verb = if first.value.is_some() { " changed" } else { " removed" };
        let by =
            first.field.as_ref().and_then(|field| Some(text!(" by " {field.manager.as_ref()?})));
        let after =
            self.link.as_ref().map(|Link { trigger: Trigger { config, .. }, manager, .. }| {
                let config = text!({config.kind.kind()} " " {config.name});
                match manager {
                    Some(editor) => text!(", after " {editor} " changed " {config}),
                    None => text!(", after " {config} " changed"),
                }
            });
        (source, text!({ paths } { verb } { by } { after }))
    }

    fn reads_as<'a>(&'a self, other: &'a Self) -> bool {
        let fields = |it: &'a Self| {
            it.fields().iter().map(|changed| (changed.key, &changed.field, changed.value.is_some()))
        };
        let cause = |it: &'a Self| {
            (it.returned, it.link.as_ref().map(|link| (&link.trigger, &link.manager)))
        };
        fields(self).eq(fields(other)) && cause(self) == cause(other)
    }
}

impl Step for Scaling {
    fn at(&self) -> Steady {
        self.at
    }

    fn describe(&self, _: &Changes) -> (EvidenceSource, Text) {
        let writer = self.writer.as_ref().map(scaler);
        (EvidenceSource::Write, text!({writer} " set replicas from " {self.from} " to " {self.to}))
    }
}

/// The writer of a replica count.
pub fn scaler(writer: &Writer) -> Text {
    if writer.manager.is_empty() {
        return text!("a client of /scale");
    }
    text!({ writer.manager } { writer.through_scale.then_some(" (through /scale)") })
}
