//! Which of a workload's actors has the id that names no actor.
//!
//! A finding starts before its actor is known, and a replica without an audit source never learns
//! it. So the first actor's id leaves the user out, and a late record gives no second alert. Every
//! other actor's id has the user in it. Who is first follows from the times of the deletes alone,
//! so that the daemon and `check` agree, in whatever order they learn of them.

use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::Name;
use crate::model::time::{Now, Wall};

/// An id passes from one known actor to another only after a pause this long.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Of deletes this close together, one whose record is still on its way is likely the same actor's.
const SAME_SWEEP: TimeDelta = TimeDelta::seconds(2);

#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    /// `None` if unknown.
    pub user: Option<Name>,
    pub first: Wall,
    pub last: Wall,
}

impl Holder {
    pub fn new(user: Option<Name>, at: Wall) -> Self {
        Self { user, first: at, last: at }
    }

    pub fn note(&mut self, at: Wall) {
        self.first = self.first.min(at);
        self.last = self.last.max(at);
    }

    /// `hold` is how long an incident is reported.
    pub fn yields_to(&self, claim: &Self, hold: Duration) -> bool {
        let are_known = self.user.is_some() && claim.user.is_some();
        let memory = if are_known { hold.max(REMEMBERED_FOR) } else { hold };
        let is_forgotten = |pause: TimeDelta| pause.to_std().is_ok_and(|pause| pause >= memory);
        let lead = self.first - claim.first + self.handicap() - claim.handicap();
        is_forgotten(claim.first - self.last) || (lead > TimeDelta::zero() && !is_forgotten(lead))
    }

    pub fn is_remembered(&self, now: Now, hold: Duration) -> bool {
        now.age_of(self.last) < hold.max(REMEMBERED_FOR)
    }

    fn handicap(&self) -> TimeDelta {
        if self.user.is_some() { TimeDelta::zero() } else { SAME_SWEEP }
    }
}
