//! A reflector keeps the engine's copy of one resource up to date. Here it takes a [`step`], and
//! carries out the effects.

use tokio::time::Instant;

use super::state::{Context, Effect, Event, step};
use super::view::View;
use super::watches::{Handle, Watches};
use crate::decode::Decoded;
use crate::model::observation::{Item, WatchUpdate};
use crate::model::position::{LastChange, WatchPosition};
use crate::model::time::Wall;
use crate::sources::cluster::shared::Shared;

pub struct Reflector<'a> {
    pub shared: &'a Shared,
    pub watches: &'a Watches,
    pub handle: &'a Handle,
    /// When the view of an earlier process was last known to be current.
    pub saved_as_of: Option<Wall>,
}

impl Reflector<'_> {
    /// When the view was last known to be current. `None` if there has been none.
    pub fn as_of(&self) -> Option<Wall> {
        let view = self.handle.view.borrow();
        if !view.freshness.has_listed || view.lags_behind().is_some() {
            return self.saved_as_of;
        }
        Some(self.wall_at(view.freshness.as_of))
    }

    pub fn wall_at(&self, moment: Instant) -> Wall {
        self.shared.client.clock().now().wall - moment.elapsed()
    }

    /// `current_at` is when etcd was known to be at that version, if ever.
    pub fn reached(
        &self,
        resource_version: &str,
        current_at: Option<Instant>,
        last_change: Option<LastChange>,
    ) -> WatchUpdate {
        let current_at = current_at.map(|moment| self.wall_at(moment)).max(self.as_of());
        let position = WatchPosition {
            resource_version: resource_version.to_owned(),
            current_at: current_at.unwrap_or_default(),
            last_change,
        };
        // Nobody waits for this, so nobody is woken.
        self.handle.view.send_if_modified(|view| {
            view.position = Some(Box::new(position.clone()));
            false
        });
        WatchUpdate::Reached(position)
    }

    pub fn apply(&self, event: Event) {
        let (handle, meters) = (self.handle, self.shared.client.meters());
        let resource = handle.target.api.resource.as_str();
        if let Event::ListFailed(failure) | Event::WatchFailed { failure, .. } = &event {
            tracing::debug!(resource, cause = failure.to_string(), "a list or watch failed");
        }
        let is_break = match &event {
            Event::ListFailed(failure) | Event::WatchFailed { failure, .. } => {
                failure.suggests_outage()
            }
            event => matches!(event, Event::OutageBegan(_)),
        };
        if is_break {
            handle.view.send_modify(View::note_break);
        }
        let context = {
            let view = handle.view.borrow();
            Context {
                now: Instant::now(),
                settings: self.shared.settings(),
                random: fastrand::f64(),
                has_listed: view.freshness.has_listed,
                is_syncing: view.is_syncing(),
            }
        };
        let mut state = handle.state.lock();
        let (next, effects) = step(state.clone(), event, &context);
        *state = next;
        drop(state);
        for effect in effects {
            match effect {
                Effect::Count(reason) => meters.restart(reason),
                Effect::CountFailure(failure) => meters.restart_after(&failure),
                Effect::Gap { reason, detail, grace } => {
                    handle.view.send_modify(|view| view.close(reason, detail, grace));
                }
                Effect::Heartbeat => self.shared.link.request_heartbeat(),
                Effect::Discover => self.watches.triggers.discover(),
            }
        }
    }
}

/// Gives the object's resourceVersion.
pub fn push(
    updates: &mut Vec<WatchUpdate>,
    decoded: Option<Decoded>,
    update: fn(Item) -> WatchUpdate,
) -> Option<String> {
    if decoded.is_none() {
        updates.push(WatchUpdate::Undecodable);
    }
    let Decoded { item, resource_version, .. } = decoded?;
    updates.push(update(item));
    Some(resource_version)
}
