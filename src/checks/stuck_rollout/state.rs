//! When each workload last moved, which its status does not say.

use hashbrown::HashMap;

use crate::activity::{Change, EventType};
use crate::context::Context;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::workload::Workload;
use crate::sweep::Sweep;
use crate::waits::briefly_ready;

#[derive(Default)]
pub struct Progress(HashMap<Uid, Track>);

#[derive(Clone, Copy, Default)]
pub struct Track {
    pub moved: Option<Wall>,
    /// Since when it has had all its pods ready.
    pub finished: Option<Wall>,
    /// The pod whose crash loop it was last found stuck on.
    pub crash_looping_pod: Option<Uid>,
}

impl Progress {
    pub fn follow(&mut self, change: &Change, context: &Context) {
        let old = change.old.and_then(|old| old.workload());
        let Some((old, new)) = old.zip(change.new.workload()) else { return };
        if change.event_type == EventType::Deleted || !(old.is_unfinished() || new.is_unfinished())
        {
            return;
        }
        let position = |workload: &Workload| {
            let Workload { observed_generation, desired, updated, between_revisions, .. } =
                *workload;
            (observed_generation, desired, updated, between_revisions)
        };
        let track = self.0.entry(change.new.uid).or_default();
        let was_briefly_ready = (track.finished.take()).is_some_and(|since| {
            context.now.age_of(since) < briefly_ready(context) && !new.is_unobserved()
        });
        // A crash loop makes `ready` go up and down for ever, so it counts only when it first drops.
        let has_begun = !old.is_unfinished() && !was_briefly_ready;
        let has_advanced =
            !(old.is_unobserved() && new.is_unobserved()) && position(old) != position(new);
        if has_begun || has_advanced {
            *track = Track { moved: Some(context.now.wall), ..Track::default() };
        }
        if !new.is_unfinished() {
            track.finished = Some(context.now.wall);
        }
    }

    pub fn of(&self, workload: Uid) -> Track {
        self.0.get(&workload).copied().unwrap_or_default()
    }

    /// `otherwise` is kept for a workload that has not been seen to move.
    pub fn last_moved(&mut self, workload: Uid, otherwise: Wall) -> Wall {
        *self.0.entry(workload).or_default().moved.get_or_insert(otherwise)
    }

    pub fn note_crash_loop(&mut self, workload: Uid, pod: Option<Uid>) {
        self.0.entry(workload).or_default().crash_looping_pod = pod;
    }

    /// The workloads that were last found stuck on a crash loop, and may look finished for now.
    pub fn crash_looping(&self) -> impl Iterator<Item = Uid> {
        self.0.iter().filter(|(_, track)| track.crash_looping_pod.is_some()).map(|(uid, _)| *uid)
    }

    /// Forgets the workloads that are gone, or have stayed ready.
    pub fn expire(&mut self, is_unfinished: impl Fn(Uid) -> bool, sweep: &mut Sweep) {
        let briefly = briefly_ready(&sweep.context);
        self.0.retain(|uid, track| match track.finished {
            Some(since) if track.crash_looping_pod.is_some() => !sweep.is_older(since, briefly),
            Some(since) => sweep.context.now.age_of(since) < briefly,
            None => is_unfinished(*uid),
        });
    }
}
