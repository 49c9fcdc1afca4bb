//! How each observation changes the model, and what the checks hear of it.

use std::sync::Arc;
use std::time::Duration;

use super::{Engine, URGENT_SWEEP_AT_MOST_EVERY};
use crate::activity::limits::{Gaps, Limit, Manifests};
use crate::activity::{Change, EventType, Input};
use crate::checks::Wake;
use crate::context::{Context, Mode};
use crate::k8s::resources::PODS;
use crate::model::coverage::{SyncState, WatchTarget};
use crate::model::event::{Counted, Event};
use crate::model::marks::Marks;
use crate::model::object::Unread;
use crate::model::observation::{DISCOVERY, Item, Observation, RequestSource, WatchUpdate};
use crate::model::own::{OWN_NAME, is_own_change, is_own_report, own_write};
use crate::model::position::Unwatched;
use crate::model::request::{Action, Request};
use crate::model::time::{Now, Wall};

impl Engine {
    pub fn apply(&mut self, observation: Observation, now: Now) {
        match observation {
            Observation::Watch(target, event) => {
                return self.apply_watch_update(&target, event, now);
            }
            Observation::Request(request) => {
                let at = now.steady_at(request.completed);
                if own_write(&request).is_some_and(|it| {
                    self.own_requests.admits(&it.namespace, at, &mut self.counters)
                }) {
                    return;
                }
                let seen = match request.action {
                    Action::Write(_) | Action::Call(_) => &mut self.seen_writes,
                    _ => &mut self.seen_requests,
                };
                if request.id.is_none_or(|id| seen.insert(id, now.steady)) {
                    self.log_request(&request, now);
                    self.tell_checks(&Input::Request(&request), now);
                }
                // The intake's senders do not repeat what they have delivered.
                if let (Some(restart), Action::DeletePods(_)) = (&mut self.restart, &request.action)
                {
                    restart.save_soon();
                }
                return;
            }
            Observation::LogPosition(log, bookmarks) => {
                if let Some(restart) = &mut self.restart {
                    restart.note_log(log, bookmarks);
                }
                return;
            }
            Observation::Saved(object) => return self.evidence.save(object),
            Observation::SavedRequest(key, file) => return self.evidence.save_request(key, file),
            Observation::SharedUid(uid) => _ = self.cluster.shared_uids.insert(uid),
            Observation::Manifest(manifest) => {
                let dropped = self.cluster.old_apis.add_manifest(*manifest);
                Manifests::count_dropped(&mut self.counters, dropped, 0);
            }
            Observation::MemoryLow(memory) => self.shedding.shed(&mut self.cluster, memory),
            Observation::Answer(query, answer) => {
                let is_awaited = self
                    .evidence
                    .cache()
                    .is_some_and(|mut cache| cache.answer(&query, answer, now.steady));
                return self.wake(if is_awaited { Wake::Soon } else { Wake::Later });
            }
            Observation::Catalog(catalog) => {
                self.cluster.set_catalog(catalog);
                self.cluster.tidy();
                self.has_catalog = true;
                if let Some(mut cache) = self.evidence.cache() {
                    cache.note_discovery(now.steady);
                }
            }
            Observation::ServerCounts(counts) => {
                self.has_server_counts = true;
                self.tell_checks(&Input::ServerCounts(&counts), now);
            }
            Observation::RequestSource(RequestSource::Audit) => self.sources.audit = true,
            Observation::RequestSource(RequestSource::Admission) => self.sources.admission = true,
            Observation::GapOpened(gap)
                if self.gaps.len() < Gaps::ENTRIES || self.gaps.contains_key(&gap.resource) =>
            {
                self.gaps.insert(gap.resource.clone(), gap);
            }
            Observation::GapOpened(_) => Gaps::count_dropped(&mut self.counters, 1, 0),
            Observation::GapClosed(resource) => {
                if self.gaps.remove(&resource).is_none() {
                    return;
                }
            }
            // These two change the snapshot, and no verdict.
            Observation::Lost(source, detail) => {
                self.past_gaps.note_missed(&source, detail, now.steady);
                return self.wake(Wake::Soon);
            }
            Observation::Dropped(what, count) => {
                self.counters.skip(what, count as usize);
                return self.wake(Wake::Soon);
            }
        }
        self.ledger.note_discovery_failing(self.gaps.contains_key(DISCOVERY));
        self.wake_all(Wake::Soon);
    }

    fn apply_watch_update(&mut self, target: &Arc<WatchTarget>, event: WatchUpdate, now: Now) {
        if !self.shedding.admits(target, &event, &mut self.cluster, now.steady) {
            return;
        }
        let sync = match event {
            WatchUpdate::Listed(item) => {
                return self.apply_item(target, item, EventType::Listed, now);
            }
            WatchUpdate::Changed(item) => {
                return self.apply_item(target, item, EventType::Watched, now);
            }
            WatchUpdate::Deleted(item) => {
                return self.apply_item(target, item, EventType::Deleted, now);
            }
            WatchUpdate::Reached(position) => {
                if let Some(restart) = &mut self.restart {
                    restart.note_watch(target, position);
                }
                return;
            }
            WatchUpdate::Missed { from, to } => return self.note_missed(target, from, to, now),
            WatchUpdate::ListStarted => return self.cluster.start_list(target),
            WatchUpdate::ListDone => {
                self.cluster.finish_list(target);
                return self.wake_all(Wake::Later);
            }
            WatchUpdate::Undecodable => {
                self.cluster.coverage.state_mut(target).undecodable += 1;
                self.counters.skip("undecodable-objects", 1);
                return self.wake_all(Wake::Later);
            }
            WatchUpdate::Retired => {
                self.cluster.retire(target);
                return self.wake_all(Wake::Later);
            }
            WatchUpdate::Expected => {
                let state = self.cluster.coverage.state_mut(target);
                state.appeared = (self.ready && !state.listed).then_some(now.steady);
                return self.wake_all(Wake::Later);
            }
            WatchUpdate::Current => SyncState::Current,
            WatchUpdate::Blind(reason, detail) => SyncState::Blind(reason, detail),
        };
        if let Some(restart) = self.restart.as_mut().filter(|_| sync == SyncState::Current) {
            restart.end_replay(target);
        }
        let state = self.cluster.coverage.state_mut(target);
        if state.sync != sync {
            state.sync = sync;
            self.wake_all(Wake::Soon);
        }
    }

    /// What happened before the start concerns only the daemon: `run` judges its own command.
    fn note_missed(&mut self, target: &WatchTarget, from: Option<Wall>, to: Wall, now: Now) {
        if let Some(restart) = &mut self.restart {
            restart.end_replay(target);
        }
        if target.api.resource == PODS && (from.is_some() || self.restart.is_some()) {
            from.inspect(|from| self.past_gaps.note_missed_pods(*from, to, now.steady));
            let unwatched = Unwatched { namespace: target.namespace.clone(), from, to };
            self.tell_checks(&Input::Unwatched(&unwatched), now);
        }
    }

    fn apply_item(&mut self, target: &WatchTarget, item: Item, event_type: EventType, now: Now) {
        let restart = self.restart.as_mut().filter(|_| event_type != EventType::Listed);
        let now = restart.map_or(now, |restart| restart.time_of(target, &item, now));
        // An Event is in a table only for as long as it cannot be read.
        if let Item::Event(event) = &item
            && self.cluster.get(&target.api.resource, event.uid).is_some()
        {
            self.cluster.remove(target, event.uid);
            self.sweep_within(self.pause);
        }
        let (object, authorship) = match item {
            Item::Object(object, authorship) => (object, authorship),
            Item::Event(event) if event_type == EventType::Deleted => {
                return self.cluster.events.forget(event.uid);
            }
            Item::Event(event) => return self.apply_event(target, &event, event_type, now),
        };
        let is_evidence = self.evidence.cache().is_some_and(|mut cache| {
            cache.note_change(&target.api.resource, object.namespace(), &object.name)
        });
        let Self { cluster, config, scope, counters, .. } = self;
        let old = cluster.get(&target.api.resource, object.uid).map(|entry| entry.object);
        let change = Change {
            api: &target.api,
            old,
            new: &object,
            event_type,
            authorship: authorship.as_deref(),
            write: (authorship.as_deref())
                .filter(|_| event_type != EventType::Listed)
                .map(|authorship| &authorship.write),
        };
        let context = Context { cluster, config, scope, sources: self.sources, now };
        self.activity.journal.observe(&change, &context, counters);
        let unread = object.unread();
        let is_report = is_own_report(&target.api, &object);
        let is_own = is_report
            && event_type == EventType::Watched
            && change.write.is_some_and(is_own_change)
            && self.own_changes.admits(object.namespace(), now.steady, counters);
        let wake = match is_own || unread.is_some_and(Unread::is_total) {
            true => Wake::No,
            false => self.checks.observe(&Input::Object(change), &context, counters),
        };
        let marks = Marks::of(&object) | cluster.marks(&target.api.resource, object.uid);
        if unread.is_some() && old.is_none_or(|old| old.unread().is_none()) {
            counters.skip("undecodable-objects", 1);
        }
        if event_type == EventType::Deleted && target.api.resource == PODS && object.pod().is_none()
        {
            let (namespace, name) = (object.namespace(), &*object.name);
            let detail = format!(
                "{namespace}/{name} could not be read as it was deleted, so whether that was forced is unknown"
            );
            self.past_gaps.note_missed("pod-deletes", detail, now.steady);
        }
        let changed = if event_type == EventType::Deleted {
            cluster.remove(target, object.uid);
            true
        } else {
            let is_doubtful = cluster.doubts(&object);
            let mut writes = authorship.map(|authorship| authorship.old_writes).unwrap_or_default();
            writes.retain(|write| !(is_report && write.manager.as_deref() == Some(OWN_NAME)));
            cluster.old_apis.set_writes(&target.api.resource, object.uid, writes)
                | cluster.put(target, object, is_doubtful)
        };
        if changed {
            self.checks.note_change(&target.api.resource, marks);
        }
        self.wake(wake.max(Wake::Later.only_if(changed || is_evidence)));
    }

    fn apply_event(
        &mut self,
        target: &WatchTarget,
        event: &Event,
        event_type: EventType,
        now: Now,
    ) {
        if self.evidence.note_event(event) {
            self.sweep_within(self.pause);
        }
        self.activity.deleters.add_event(event, &mut self.counters);
        let before = self.cluster.put_event(target, event);
        let watched = event_type == EventType::Watched;
        // A relist shows what a known Event's count has risen by while the watch was broken.
        let is_recent = |last| now.age_of(last) < self.config.thresholds.event_window;
        let is_relisted =
            self.scope.mode == Mode::Live && before.is_some() && event.last.is_some_and(is_recent);
        let (rise, took) =
            if watched || is_relisted { rise(event, before, now) } else { (0, Duration::ZERO) };
        // Storms are measured on the share of it that fell within their window.
        let over = took.min(self.config.thresholds.event_window);
        let share = if took > over { over.div_duration_f64(took) } else { 1.0 };
        let recent = (f64::from(rise) * share).ceil() as u32;
        let total = if event.warning {
            &mut self.counters.warning_events
        } else {
            &mut self.counters.normal_events
        };
        if !event.is_own {
            *total += u64::from(if before.is_some() { rise } else { recent });
        }
        let is_new = watched && before.is_none();
        self.tell_checks(&Input::Event { event, rise: recent, over, is_new }, now);
    }

    fn log_request(&mut self, request: &Request, now: Now) {
        let Self { cluster, config, scope, counters, .. } = self;
        let context = Context { cluster, config, scope, sources: self.sources, now };
        self.activity.journal.add_request(request, counters);
        self.activity.deleters.add_request(request, counters);
        if self.activity.requests.add(request, &context, counters) {
            self.sweep_within(self.pause);
        }
    }

    fn tell_checks(&mut self, input: &Input, now: Now) {
        let Self { cluster, config, scope, counters, .. } = self;
        let context = Context { cluster, config, scope, sources: self.sources, now };
        let wake = self.checks.observe(input, &context, counters);
        self.wake(wake);
    }

    fn wake(&mut self, wake: Wake) {
        match wake {
            Wake::No => {}
            Wake::Later => self.sweep_within(self.pause),
            Wake::Soon => self.sweep_within(URGENT_SWEEP_AT_MOST_EVERY),
        }
    }

    /// For a change that any verdict may rest on.
    fn wake_all(&mut self, wake: Wake) {
        self.checks.wake_all();
        self.wake(wake);
    }
}

/// How much an Event's count has risen, and in what time.
///
/// One write can carry many occurrences. A series is written every half hour, client-go's spam filter
/// lets one write through in five minutes, and an Event that expired comes back with its whole count.
fn rise(event: &Event, before: Option<Counted>, now: Now) -> (u32, Duration) {
    let Some(before) = before else {
        return (event.count, event.first.map(|first| now.age_of(first)).unwrap_or_default());
    };
    let earlier =
        chrono::DateTime::from_timestamp(before.last.into(), 0).filter(|_| before.last > 0);
    let took = event.last.zip(earlier).and_then(|(last, earlier)| (last - earlier).to_std().ok());
    (event.count.saturating_sub(before.count), took.unwrap_or_default())
}
