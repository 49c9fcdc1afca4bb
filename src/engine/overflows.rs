//! Turns what a full table left out into a gap.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::coverage::{Gap, GapReason};
use crate::model::time::Steady;
use crate::snapshot::{Counters, Loss};

#[derive(Default)]
pub struct Overflows(BTreeMap<&'static str, Overflow>);

struct Overflow {
    loss: Loss,
    latest: Steady,
}

impl Overflows {
    /// A gap lasts for `hold`, as the incident that it may stand for would have.
    pub fn update(&mut self, counters: &mut Counters, hold: Duration, now: Steady) {
        self.0.retain(|_, overflow| now.since(overflow.latest) <= hold);
        for (what, loss) in std::mem::take(&mut counters.overflows) {
            self.0.insert(what, Overflow { loss, latest: now });
        }
    }

    pub fn gaps<'a>(&'a self, counters: &'a Counters) -> impl Iterator<Item = Gap> + 'a {
        self.0.iter().map(|(what, overflow)| {
            let count = counters.dropped.get(what).copied().unwrap_or_default();
            let (reason, effect) = match overflow.loss {
                Loss::Findings => (GapReason::Capped, "findings may be missing"),
                Loss::Details => (GapReason::Excluded, "a finding may lack its actor or trigger"),
            };
            let detail = format!("a full table has left out {count} of them, so {effect}");
            Gap::new(*what, reason, detail)
        })
    }
}
