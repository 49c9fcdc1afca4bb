//! The watches on single objects that the made-up cluster serves, as an API server would.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::objects::Obj;
use crate::decode::versions::{Comparison, Progress};
use crate::model::facts::{Facts, Query};
use crate::model::observation::Observation;
use crate::model::time::{Now, Steady};
use crate::model::versions::Sample;

/// How long a watch lasts, and how far back the server can replay.
const LIFE: Duration = Duration::from_secs(280);

#[derive(Default)]
pub struct VersionWatches {
    /// Each version that was put with a resourceVersion.
    versions: Vec<(Steady, Obj)>,
    open: Vec<Watch>,
}

struct Watch {
    query: Query,
    comparison: Comparison,
    until: Steady,
}

impl VersionWatches {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Obj> {
        self.versions.iter().map(|(_, version)| version)
    }

    pub fn next_version(&self) -> String {
        (self.versions.len() + 1).to_string()
    }

    /// Returns the first answer.
    pub fn open(&mut self, query: Query, sample: &Sample, now: Now) -> Observation {
        let until = now.steady.plus(sample.patience.unwrap_or(LIFE));
        let mut watch = Watch { comparison: Comparison::new(&query.api, sample), query, until };
        let own = Vec::from_iter(self.versions.iter().filter(|(_, it)| watch.is_on(it)));
        let number = |it: &Obj| it.text("/metadata/resourceVersion").parse().ok();
        let mut first = own.partition_point(|(_, it)| number(it) <= sample.after);
        let asked_for = first.checked_sub(1).map(|last| own[last].0);
        if asked_for.is_none_or(|at| now.steady.since(at) > LIFE) {
            first = own.len().saturating_sub(1);
        }
        let is_open = own[first..].iter().all(|(_, version)| watch.add(version, now));
        let answer = watch.answer();
        self.open.extend(is_open.then_some(watch));
        answer
    }

    /// Returns the answers of the watches on it.
    pub fn add(&mut self, version: &Obj, now: Now) -> Vec<Observation> {
        let mut answers = Vec::new();
        self.versions.push((now.steady, version.clone()));
        self.open.retain(|watch| watch.until > now.steady);
        self.open.retain_mut(|watch| {
            if !watch.is_on(version) {
                return true;
            }
            let is_open = watch.add(version, now);
            answers.push(watch.answer());
            is_open
        });
        answers
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }
}

impl Watch {
    fn is_on(&self, object: &Obj) -> bool {
        let Query { api, namespace, selector, .. } = &self.query;
        object.name() == selector.name()
            && object.text("/kind") == api.kind
            && object.text("/metadata/namespace") == *namespace
    }

    /// Returns whether it wants more.
    fn add(&mut self, version: &Obj, now: Now) -> bool {
        let event = json!({"type": "MODIFIED", "object": version.0}).to_string();
        self.comparison.add_event(event.as_bytes(), now.wall) == Progress::WantsMore
    }

    fn answer(&self) -> Observation {
        let diff = Arc::new(self.comparison.diff(false));
        Observation::Answer(self.query.clone(), Ok(Facts::Versions(diff)))
    }
}
