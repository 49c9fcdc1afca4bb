//! Asks for the versions of looping objects, and keeps what their comparison has shown.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use crate::checks::write_loop::detect::{Address, Kind, Loop, Source};
use crate::config::minutes;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::k8s::resources::has_derived_status;
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::time::Steady;
use crate::model::versions::{SAMPLE_SIZE, Sample, VersionDiff};

const SAMPLE_AGAIN: Duration = minutes(5);
/// Fewer show no pattern.
const ENOUGH_VERSIONS: usize = 5;
/// A loop with a longer interval may not show enough versions in the life of one watch.
const SLOW_INTERVAL: Duration = Duration::from_secs(15);
const MAX_PATIENCE: Duration = minutes(12 * 60);

/// The objects whose versions are being compared.
#[derive(Default)]
pub struct Samples {
    /// By the key of the address, and whether each version is a new object.
    all: HashMap<(u64, bool), Sampled>,
    /// What the comparisons of this sweep have shown to be fought over, by the key of the address.
    pub verdicts: Vec<(u64, Vec<Name>)>,
}

#[derive(Clone)]
pub struct Sampled {
    sample: Sample,
    pub asked: Steady,
    /// The latest that had enough versions.
    pub diff: Option<Arc<VersionDiff>>,
    /// Versions are arriving, but there are too few so far.
    pub is_growing: bool,
    is_used: bool,
}

impl Samples {
    /// `None` for a loop that has no versions to compare.
    pub fn read(&mut self, found: &Loop, investigation: &mut Investigation) -> Option<Sampled> {
        let (Address { resource, namespace, .. }, sample) = (&found.address, sample_of(found)?);
        let (api, now) =
            (api_of(resource, &investigation.context)?, investigation.context.now.steady);
        let sampled =
            self.all.entry((found.address.key(), sample.uid.is_none())).or_insert_with(|| {
                Sampled {
                    sample: sample.clone(),
                    asked: now,
                    diff: None,
                    is_growing: false,
                    is_used: true,
                }
            });
        let asked = &sampled.sample;
        let is_due = now.since(sampled.asked) >= asked.patience.unwrap_or(SAMPLE_AGAIN)
            && asked.after != sample.after;
        if is_due || (asked.uid, asked.versions) != (sample.uid, sample.versions) {
            (sampled.sample, sampled.asked) = (sample, now);
        }
        let answer = investigation.versions(api, namespace, sampled.sample.clone());
        let (is_answered, enough) =
            (answer.is_some(), ENOUGH_VERSIONS.min(sampled.sample.versions));
        sampled.diff = answer.filter(|it| it.versions >= enough).or(sampled.diff.take());
        sampled.is_growing = is_answered && sampled.diff.is_none() && enough > 1;
        sampled.is_used = true;
        Some(sampled.clone())
    }

    /// Call it at the end of each sweep.
    pub fn forget_unused(&mut self) {
        self.all.retain(|_, sampled| std::mem::take(&mut sampled.is_used));
    }
}

fn sample_of(found: &Loop) -> Option<Sample> {
    let Source::Watch { uid, recent_version, .. } = found.source else { return None };
    let (Address { resource, name, .. }, interval) = (&found.address, found.burst.interval());
    let patience = (found.is_slow || interval > SLOW_INTERVAL)
        .then(|| (interval * 2 * SAMPLE_SIZE as u32).clamp(SAMPLE_AGAIN, MAX_PATIENCE));
    let (uid, skips_status, versions) = match found.kind {
        Kind::HotLoop { is_status, .. } | Kind::Fight { is_status, .. } => {
            (Some(uid), !is_status && has_derived_status(resource), SAMPLE_SIZE)
        }
        Kind::RecreateLoop { .. } if found.hints.follows_input => (None, true, ENOUGH_VERSIONS),
        // One shows its labels.
        Kind::RecreateLoop { .. } => (None, true, 1),
        Kind::PodChurn { .. } | Kind::WastedWrites { .. } => return None,
    };
    Some(Sample {
        uid,
        name: name.clone(),
        after: recent_version,
        skips_status,
        versions,
        patience,
    })
}

pub fn api_of<'a>(resource: &str, context: &Context<'a>) -> Option<&'a Arc<ApiType>> {
    context.cluster.catalog.types().iter().find(|api| api.resource == resource)
}
