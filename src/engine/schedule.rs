//! Which checks run in a sweep, and in what order.

use std::time::Duration;

use strum::VariantArray;

use crate::activity::Input;
use crate::checks::{Check, Registration, Wake};
use crate::config::Config;
use crate::context::Context;
use crate::finding::descriptor::{Descriptor, Interest, Tier};
use crate::finding::snapshot::Counters;
use crate::model::marks::Marks;
use crate::model::time::Steady;
use crate::sweep::{Outcome, Sweep, Versions};

/// A full sweep runs every check and keeps no finding unseen. It lets ignore rules expire and hourly
/// counts age, and bounds the harm of an interest that a check has failed to declare.
pub const FULL_SWEEP_EVERY: Duration = Duration::from_secs(60);

pub struct Schedule {
    slots: Vec<Slot>,
    pub versions: Versions,
    next_full: Steady,
}

struct Slot {
    registration: &'static Registration,
    check: Box<dyn Check>,
    is_on: bool,
    is_woken: bool,
    last: Outcome,
}

impl Schedule {
    pub fn new(config: &Config, checks: impl IntoIterator<Item = &'static Registration>) -> Self {
        let slots = checks.into_iter().map(|registration| Slot::new(registration, config));
        Self { slots: slots.collect(), versions: Versions::new(), next_full: Steady::default() }
    }

    pub fn reconfigure(&mut self, config: &Config) {
        // A check that is off neither sees nor expires anything, so it starts afresh.
        for slot in &mut self.slots {
            if !(slot.is_on && config.is_on(slot.registration.descriptor.name)) {
                *slot = Slot::new(slot.registration, config);
            }
        }
        self.wake_all();
    }

    /// With those that are off, so that a checkpoint forgets their state.
    pub fn all(&mut self) -> impl Iterator<Item = &mut Box<dyn Check>> {
        self.slots.iter_mut().map(|slot| &mut slot.check)
    }

    pub fn running(&mut self) -> impl Iterator<Item = (&'static Descriptor, &mut Box<dyn Check>)> {
        let slots = self.slots.iter_mut().filter(|slot| slot.is_on);
        slots.map(|slot| (slot.registration.descriptor, &mut slot.check))
    }

    /// The checks that are on.
    pub fn iter(&self) -> impl Iterator<Item = (&'static Descriptor, &dyn Check)> {
        let slots = self.slots.iter().filter(|slot| slot.is_on);
        slots.map(|slot| (slot.registration.descriptor, &*slot.check))
    }

    pub fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        let wakes = self.slots.iter_mut().filter(|slot| slot.is_on).map(|slot| {
            let wake = slot.check.observe(input, context, counters);
            slot.is_woken |= wake != Wake::No;
            wake
        });
        wakes.max().unwrap_or(Wake::No)
    }

    /// `marks` are those that the object had before the change, or has after it.
    pub fn note_change(&mut self, resource: &str, marks: Marks) {
        self.wake(|interest| match interest {
            Interest::Resources(resources) => resources.contains(&resource),
            Interest::Marked(mark) => marks.has(mark),
            Interest::Ownership => false,
        });
    }

    pub fn wake(&mut self, is_met: impl Fn(Interest) -> bool) {
        for slot in self.slots.iter_mut().filter(|slot| !slot.is_woken) {
            slot.is_woken = slot.registration.descriptor.interests.iter().copied().any(&is_met);
        }
    }

    /// For what any verdict may rest on: the config, the catalog, and which views are current.
    pub fn wake_all(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.is_woken = true);
        self.versions.clear();
        self.next_full = Steady::default();
    }

    /// Whether this sweep is a full one. `is_forced` makes it so.
    pub fn begin(&mut self, now: Steady, is_forced: bool) -> bool {
        let is_full = is_forced || self.next_full <= now;
        if is_full {
            self.next_full = now.plus(FULL_SWEEP_EVERY);
        }
        is_full
    }

    /// Returns the earliest of the checks' deadlines.
    pub fn run(&mut self, sweep: &mut Sweep, is_full: bool) -> Option<Steady> {
        let now = sweep.context.now.steady;
        let mut running = Vec::new();
        for slot in self.slots.iter_mut().filter(|slot| slot.is_on) {
            let is_due = std::mem::take(&mut slot.is_woken)
                || slot.last.follows_all_changes
                || slot.last.deadline.is_some_and(|deadline| deadline <= now);
            if is_due || is_full {
                slot.last = Outcome::default();
                running.push((slot, is_due));
            }
        }
        for &tier in Tier::VARIANTS {
            for (Slot { registration, check, last, .. }, is_due) in &mut running {
                let Descriptor { name, tiers, .. } = registration.descriptor;
                if tiers.contains(&tier) {
                    *last = sweep.run(name, tier, *last, |sweep| check.detect(sweep));
                    debug_assert!(
                        !cfg!(test) || *is_due || !last.has_reported,
                        "only a full sweep showed a suspect of {name}: an interest or a deadline is missing",
                    );
                }
            }
        }
        self.slots.iter().filter(|slot| slot.is_on).filter_map(|slot| slot.last.deadline).min()
    }
}

impl Slot {
    fn new(registration: &'static Registration, config: &Config) -> Self {
        let (check, is_on) = ((registration.create)(), config.is_on(registration.descriptor.name));
        Self { registration, check, is_on, is_woken: true, last: Outcome::default() }
    }
}
