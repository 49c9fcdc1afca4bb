//! The few bytes that an object's updates leave, until they show that it needs a history.

use std::time::Duration;

use super::managed_fields::ownership;
use crate::activity::Rank;
use crate::checks::write_loop::detect::rates;
use crate::config::Thresholds;
use crate::model::time::Steady;
use crate::model::write::Write;

pub struct LastUpdates {
    /// Of the last two, the earlier first. They are equal after one.
    pub times: [Steady; 2],
    has_two: bool,
    /// The last two states of who owns what, for the object and for its status.
    ownership: [[u32; 2]; 2],
    has_several_managers: bool,
    /// A hash of the resource and of the first writer, whose flood must push out no other's objects.
    writer: u32,
    /// How many updates by controllers have followed each other without a long pause, and in how
    /// many seconds.
    regular: (u8, u16),
}

/// What one more update shows.
#[derive(Default)]
pub struct Signs {
    /// It is the third in quick succession.
    pub is_quick: bool,
    /// The fields of the object, or of its status, are back with the managers that they had before.
    pub has_returned: [bool; 2],
    /// The mean interval, once a controller has written it often enough for a fight to be possible.
    pub interval: Option<Duration>,
}

impl LastUpdates {
    pub fn new(write: &Write, writer: u32, now: Steady) -> Self {
        Self {
            times: [now; 2],
            has_two: false,
            ownership: ownership(write).map(|state| [state; 2]),
            has_several_managers: write.managers.len() > 1,
            writer,
            regular: (0, 0),
        }
    }

    /// `is_by_controller`: it is not one of the writes that Kubernetes itself makes.
    pub fn add(
        &mut self,
        write: &Write,
        is_by_controller: bool,
        now: Steady,
        thresholds: &Thresholds,
    ) -> Signs {
        let is_quick = self.has_two && rates::is_quick(now.since(self.times[0]), thresholds);
        let mut signs = Signs { is_quick, ..Signs::default() };
        for (part, state) in ownership(write).into_iter().enumerate() {
            let states = &mut self.ownership[part];
            if states[1] != state {
                signs.has_returned[part] = states[0] == state;
                *states = [states[1], state];
            }
        }
        let (pause, fight) = (now.since(self.times[1]), rates::slow(thresholds.fight, thresholds));
        let (count, seconds) = self.regular;
        let longer = u16::try_from(u64::from(seconds) + pause.as_secs()).ok();
        self.regular = match longer.zip(count.checked_add(is_by_controller.into())) {
            Some((seconds, count)) if pause * fight.changes <= 2 * fight.within => (count, seconds),
            _ => (0, 0),
        };
        if let (count @ 2.., seconds) = self.regular
            && is_by_controller
            && u32::from(count) * 2 >= fight.changes
        {
            signs.interval = Some(Duration::from_secs(seconds.into()) / u32::from(count));
        }
        (self.times, self.has_two) = ([self.times[1], now], true);
        signs
    }

    pub fn rank(&self) -> Rank<(bool, u8, bool, bool)> {
        let has_changed_hands = self.ownership[0][0] != self.ownership[0][1];
        let rank =
            Rank::by((has_changed_hands, self.regular.0, self.has_two, self.has_several_managers));
        rank.matters_if(false).of_tenant(self.writer.to_le_bytes())
    }
}
