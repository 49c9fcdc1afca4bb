//! A line of words for each of a storm's rollouts.

use std::rc::Rc;

use super::difference::Touched;
use super::history::{History, Rollout};
use crate::finding::EvidenceSource;
use crate::format::list;
use crate::model::time::Steady;

/// For those whose time was seen. A storm repeats itself, so most share the words of the one before.
pub fn moments(rollouts: &[&Rollout], history: &History) -> Vec<(Steady, EvidenceSource, Rc<str>)> {
    let mut previous: Option<(&Rollout, Rc<str>)> = None;
    let mut moments = Vec::with_capacity(rollouts.len());
    for &rollout in rollouts {
        let Some(at) = rollout.seen_at() else { continue };
        let source =
            if rollout.revision.is_some() { EvidenceSource::Field } else { EvidenceSource::Write };
        previous.take_if(|(previous, _)| !reads_alike(previous, rollout));
        let (_, words) = previous.get_or_insert_with(|| (rollout, words(rollout, history).into()));
        moments.push((at, source, words.clone()));
    }
    moments
}

fn touched(rollout: &Rollout) -> &[Touched] {
    rollout.difference.as_ref().map_or(&[], |difference| &difference.touched)
}

/// Compares all that [`words`] uses.
fn reads_alike<'a>(one: &'a Rollout, other: &'a Rollout) -> bool {
    let fields = |rollout: &'a Rollout| {
        touched(rollout)
            .iter()
            .map(|touched| (touched.key, &touched.field, touched.value.is_some()))
    };
    let cause = |rollout: &'a Rollout| {
        (rollout.returned, rollout.link.as_ref().map(|link| (&link.trigger, &link.manager)))
    };
    fields(one).eq(fields(other)) && cause(one) == cause(other)
}

fn words(rollout: &Rollout, history: &History) -> String {
    let Some(first) = touched(rollout).first() else {
        let what = if rollout.returned {
            "went back to an earlier revision"
        } else {
            "got a new revision"
        };
        return what.to_owned();
    };
    let paths = list(touched(rollout).iter().filter_map(|touched| history.path_of(touched)));
    let verb = if first.value.is_some() { "changed" } else { "removed" };
    let manager = first.field.as_ref().and_then(|field| field.manager.as_ref());
    let by = manager.map_or(String::new(), |manager| format!(" by {manager}"));
    let after = rollout.link.as_ref().map_or(String::new(), |link| {
        let (kind, name) = (link.trigger.config.kind.kind(), &link.trigger.config.name);
        match &link.manager {
            Some(editor) => format!(", after {editor} changed {kind} {name}"),
            None => format!(", after {kind} {name} changed"),
        }
    });
    format!("{} {verb}{by}{after}", if paths.is_empty() { "a field" } else { &paths })
}
