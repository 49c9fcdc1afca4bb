//! The reflector's state machine, as tables.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

use super::state::State::{self, *};
use super::state::{Context, Effect, Event, step};
use super::view::GRACE;
use crate::config::Connection;
use crate::decode::api::status::Status;
use crate::model::coverage::GapReason;
use crate::sources::cluster::client::Failure;

const RELIST: u64 = 6 * 3600;
const SILENT: Failure = Failure::Silent(Duration::from_secs(15));
static NOW: LazyLock<Instant> = LazyLock::new(Instant::now);

fn context() -> Context {
    let settings = Connection::default();
    Context { now: *NOW, settings, random: 1.0, has_listed: true, is_syncing: false }
}

fn after(seconds: u64) -> Instant {
    *NOW + Duration::from_secs(seconds)
}

fn refused(code: u16) -> Failure {
    Failure::Refused(Status { code, ..Status::default() })
}

fn watch_failed(failure: Failure) -> Event {
    Event::WatchFailed { failure, was_healthy: false }
}

fn watching(version: &str, relist_in: u64, failures: u32) -> State {
    Watching { resource_version: version.into(), relist_at: after(relist_in), failures, stalls: 0 }
}

fn resuming(version: &str, failures: u32) -> State {
    Resuming { resource_version: version.into(), failures }
}

fn replaying(version: &str) -> State {
    Replaying { resource_version: version.into(), failures: 0 }
}

fn relisting(version: &str) -> State {
    Relisting { resource_version: version.into() }
}

fn seeking(failures: u32) -> State {
    Seeking { resource_version: "7".into(), failures }
}

fn pausing(millis: u64, then: State) -> State {
    let until = *NOW + Duration::from_millis(millis);
    BackingOff { until, is_forbidden: false, then: then.into() }
}

fn every_state() -> [State; 6] {
    let backing_off = pausing(500, watching("7", 60, 1));
    let listing = Listing { failures: 0 };
    [listing, resuming("7", 0), watching("7", 60, 0), relisting("7"), replaying("7"), backing_off]
}

fn counts(effects: &[Effect]) -> usize {
    let is_count = |effect: &&Effect| matches!(effect, Effect::Count(_) | Effect::CountFailure(_));
    effects.iter().filter(is_count).count()
}

#[test]
fn routine_steps_have_no_effect() {
    let listed = |version: &str| Event::Listed(version.into());
    let outage = |version: Option<&str>| Outage { resource_version: version.map(String::from) };
    let table = [
        (State::start(None), listed("7"), watching("7", RELIST, 0)),
        (State::start(Some("7".into())), listed("7"), watching("7", RELIST, 0)),
        // A list that works does not end the backoff of a watch that does not.
        (Listing { failures: 3 }, listed("7"), watching("7", RELIST, 3)),
        (watching("7", 60, 0), Event::Advanced("9".into()), watching("9", 60, 0)),
        (watching("7", 60, 2), Event::WatchEnded, watching("7", 60, 0)),
        (watching("7", 0, 0), Event::WatchEnded, relisting("7")),
        (watching("7", 60, 0), Event::RelistWanted, relisting("7")),
        (watching("7", RELIST, 0), Event::Skipped, watching("7", 300, 0)),
        (watching("7", 60, 0), Event::Skipped, watching("7", 60, 0)),
        (relisting("7"), listed("7"), watching("7", RELIST, 0)),
        (relisting("7"), Event::ListFailed(refused(410)), seeking(0)),
        (seeking(0), Event::Sought(Some(90)), resuming("90", 1)),
        (pausing(500, resuming("7", 1)), Event::PauseOver, resuming("7", 1)),
        (pausing(500, watching("7", 60, 1)), Event::RelistWanted, pausing(500, relisting("7"))),
        (outage(Some("7")), Event::RelistWanted, outage(Some("7"))),
        (outage(Some("7")), Event::OutageEnded, pausing(500, replaying("7"))),
        (outage(None), Event::OutageEnded, pausing(500, Listing { failures: 0 })),
        (replaying("7"), Event::Advanced("9".into()), replaying("9")),
        (replaying("9"), Event::WatchEnded, resuming("9", 0)),
    ];
    for (state, event, expected) in table {
        let row = format!("{state:?} on {event:?}");
        assert_eq!(step(state, event, &context()), (expected, Vec::new()), "{row}");
    }
}

#[test]
fn a_failure_is_counted_and_drops_the_resource_version_only_if_that_is_to_blame() {
    let list_failed = |code| Event::ListFailed(refused(code));
    let listing = |failures| Listing { failures };
    let broke_late = Event::WatchFailed { failure: Failure::ClosedEarly, was_healthy: true };
    let table = [
        (watching("7", 60, 0), watch_failed(refused(410)), pausing(500, listing(1))),
        (watching("7", 60, 0), watch_failed(refused(404)), pausing(500, listing(1))),
        (watching("7", 60, 0), watch_failed(refused(500)), pausing(500, watching("7", 60, 1))),
        (watching("7", 60, 3), watch_failed(refused(500)), pausing(4000, listing(4))),
        (watching("7", 60, 9), watch_failed(refused(429)), pausing(30_000, watching("7", 60, 10))),
        (watching("7", 60, 9), watch_failed(SILENT), pausing(30_000, watching("7", 60, 10))),
        (watching("7", 60, 9), broke_late, pausing(500, watching("7", 60, 1))),
        (replaying("7"), watch_failed(refused(410)), pausing(500, listing(1))),
        (relisting("7"), list_failed(503), watching("7", 300, 0)),
        (relisting("7"), list_failed(429), watching("7", 300, 0)),
        (relisting("7"), Event::ListFailed(SILENT), watching("7", 300, 0)),
        (relisting("7"), list_failed(400), pausing(500, listing(1))),
        (resuming("7", 0), list_failed(503), pausing(500, resuming("7", 1))),
        (resuming("7", 3), list_failed(504), pausing(4000, listing(4))),
        (resuming("7", 0), list_failed(410), pausing(500, listing(1))),
        (listing(1), list_failed(500), pausing(1000, listing(2))),
    ];
    for (state, event, expected) in table {
        let row = format!("{state:?} on {event:?}");
        let (next, effects) = step(state, event, &context());
        assert_eq!((next, counts(&effects)), (expected, 1), "{row}");
    }
}

#[test]
fn a_failure_opens_a_gap_at_once_only_if_it_is_certain_or_holds_up_the_first_sync() {
    let at_once = Duration::ZERO;
    let table = [
        (false, 0, refused(500), Some((GapReason::Unavailable, GRACE))),
        (false, 0, refused(410), Some((GapReason::Syncing, GRACE))),
        (false, 0, refused(401), Some((GapReason::Unauthorized, GRACE))),
        (false, 0, refused(403), Some((GapReason::Forbidden, at_once))),
        (false, 0, SILENT, Some((GapReason::Unavailable, at_once))),
        (true, 0, refused(500), None),
        (true, 3, refused(500), Some((GapReason::Unavailable, at_once))),
        (true, 0, refused(403), Some((GapReason::Forbidden, at_once))),
    ];
    for (is_syncing, failures, failure, expected) in table {
        let row = format!("{is_syncing} {failures} {failure:?}");
        let context = Context { is_syncing, ..context() };
        let (_, effects) = step(Listing { failures }, Event::ListFailed(failure), &context);
        let gap = effects.into_iter().find_map(|effect| match effect {
            Effect::Gap { reason, grace, .. } => Some((reason, grace)),
            _ => None,
        });
        assert_eq!(gap, expected, "{row}");
    }
}

#[test]
fn a_failure_prompts_the_task_that_can_explain_it() {
    let effects = |code| step(watching("7", 60, 0), watch_failed(refused(code)), &context()).1;
    assert!(effects(503).contains(&Effect::Heartbeat));
    assert!(effects(404).contains(&Effect::Discover));
    assert!(!effects(429).contains(&Effect::Heartbeat));
}

#[test]
fn what_was_never_allowed_is_asked_for_slowly() {
    let context = Context { has_listed: false, ..context() };
    let (next, _) = step(State::start(None), Event::ListFailed(refused(403)), &context);
    let then = Listing { failures: 5 }.into();
    assert_eq!(next, BackingOff { until: after(8), is_forbidden: true, then });
}

#[test]
fn a_saved_version_is_given_up_only_if_no_newer_one_has_the_same_objects() {
    let saved = Outage { resource_version: Some("7".into()) };
    let table = [
        (resuming("7", 0), Event::ListFailed(refused(410)), seeking(0)),
        (seeking(0), Event::Sought(Some(90)), resuming("90", 1)),
        (seeking(1), Event::Sought(Some(7)), Listing { failures: 0 }),
        (seeking(0), Event::Sought(None), Listing { failures: 0 }),
        (seeking(4), Event::Sought(Some(90)), Listing { failures: 0 }),
        (seeking(0), watch_failed(refused(410)), pausing(500, Listing { failures: 1 })),
        (seeking(0), watch_failed(refused(503)), pausing(500, seeking(1))),
        (saved, Event::OutageEnded, pausing(500, resuming("7", 0))),
    ];
    for (state, event, expected) in table {
        let row = format!("{state:?} on {event:?}");
        let (next, _) = step(state, event, &Context { has_listed: false, ..context() });
        assert_eq!(next, expected, "{row}");
    }
}

#[test]
fn an_outage_keeps_the_resource_version_of_every_state_and_a_contradiction_drops_it() {
    for state in every_state() {
        let resource_version = state.resource_version().map(String::from);
        let (next, effects) = step(state.clone(), Event::OutageBegan("gone".into()), &context());
        assert_eq!((&next, counts(&effects)), (&Outage { resource_version }, 1));
        let (next, _) = step(next, Event::Contradicted, &context());
        assert_eq!(next, Outage { resource_version: None });
        let (next, effects) = step(state, Event::Contradicted, &context());
        assert_eq!((next, counts(&effects)), (Listing { failures: 0 }, 1));
    }
}

#[test]
fn a_stalled_watch_is_reopened_several_times_before_its_events_are_given_up() {
    let stall = |state| step(state, Event::Stalled, &context());
    let mut state = watching("7", 60, 0);
    for _ in 0..8 {
        let (next, effects) = stall(state);
        assert_eq!((next.resource_version(), effects), (Some("7"), vec![Effect::Count("silent")]));
        state = next;
    }
    let (recovered, _) = step(state.clone(), Event::Advanced("9".into()), &context());
    assert_eq!(recovered, watching("9", 60, 0));
    assert_eq!(stall(state), (Listing { failures: 0 }, vec![Effect::Count("out-of-step")]));
}
