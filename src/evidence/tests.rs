//! Which queries are sent, and when.

use std::sync::Arc;
use std::time::Duration;

use super::{Cache, Reread};
use crate::model::catalog::ApiType;
use crate::model::event::{Event, Regarding};
use crate::model::facts::{Facts, InvolvedObject, Query, Selector, Unreadable, keep_recent};
use crate::model::message::Message;
use crate::model::observation::SourceRequest;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;

fn at(second: u64) -> Steady {
    Steady::default().plus(Duration::from_secs(second))
}

fn query(selector: Selector) -> Query {
    Query {
        api: Arc::new(ApiType::new("", "v1", "Pod", "pods", true)),
        namespace: "a".into(),
        selector,
    }
}

fn named(name: &str) -> Query {
    query(Selector::Named(name.into()))
}

fn found() -> Result<Facts, Unreadable> {
    Ok(Facts::Objects([].into()))
}

/// Asks for these in one sweep, and gives the queries that are sent.
fn sweep(cache: &mut Cache, queries: &[Query], second: u64) -> Vec<Query> {
    queries.iter().for_each(|query| drop(cache.evidence(query, at(second))));
    cache.end_sweep(at(second));
    let query = |request| match request {
        SourceRequest::Query(query) => query,
        other => panic!("{other:?}"),
    };
    cache.take_requests().into_iter().map(query).collect()
}

fn event(reason: &str, warning: bool, second: u64) -> Event {
    let last = Some(Wall::UNIX_EPOCH + Duration::from_secs(second));
    Event {
        uid: Uid::of(reason),
        namespace: "a".into(),
        regarding: Regarding {
            api_version: "v1".into(),
            kind: "Pod".into(),
            namespace: "a".into(),
            name: "web".into(),
            uid: Some(Uid::of("web")),
        },
        reason: reason.into(),
        source: "kubelet".into(),
        warning,
        count: 1,
        is_series: false,
        first: last,
        last,
        is_readiness_probe: false,
        is_own: false,
        message: Message::default(),
    }
}

#[test]
fn a_finding_waits_four_seconds_for_a_server_that_does_not_answer() {
    let (mut cache, web) = (Cache::default(), [named("web")]);
    assert_eq!(sweep(&mut cache, &web, 0), web);
    assert!(cache.evidence(&web[0], at(3)).is_none() && cache.is_reading(at(3)));
    assert_eq!(cache.end_sweep(at(3)), Some(at(4)));
    assert!(matches!(cache.evidence(&web[0], at(4)), Some(Err(Unreadable::Waiting))));
    assert!(!cache.is_reading(at(4)));
    assert!(cache.answer(&web[0], found(), at(9)));
    assert!(matches!(cache.evidence(&web[0], at(9)), Some(Ok(_))));
}

#[test]
fn an_object_is_read_again_only_after_a_change_or_ten_minutes() {
    let (mut cache, web) = (Cache::default(), [named("web")]);
    sweep(&mut cache, &web, 0);
    cache.answer(&web[0], found(), at(0));
    assert!(!cache.note_change("pods", "a", "other") && !cache.note_change("pods", "b", "web"));
    assert_eq!(sweep(&mut cache, &web, 100), []);
    assert!(cache.note_change("pods", "a", "web"));
    assert_eq!(sweep(&mut cache, &web, 101), web);
    cache.answer(&web[0], found(), at(101));
    assert_eq!(sweep(&mut cache, &web, 700), []);
    assert_eq!(sweep(&mut cache, &web, 701), web);
}

#[test]
fn a_failed_request_keeps_the_last_answer_for_a_while_but_a_refusal_does_not() {
    for (failure, second, is_kept) in [
        (Unreadable::Failed, 600, true),
        (Unreadable::Failed, 800, false),
        (Unreadable::Forbidden, 600, false),
    ] {
        let (mut cache, web) = (Cache::default(), [named("web")]);
        sweep(&mut cache, &web, 0);
        cache.answer(&web[0], found(), at(0));
        sweep(&mut cache, &web, 600);
        cache.answer(&web[0], Err(failure), at(second));
        assert_eq!(cache.evidence(&web[0], at(second)).unwrap().is_ok(), is_kept, "{failure}");
        assert_eq!(sweep(&mut cache, &web, second + 19), []);
        assert_eq!(sweep(&mut cache, &web, second + 20), web);
    }
}

#[test]
fn ten_thousand_suspects_that_keep_changing_make_a_bounded_number_of_reads() {
    let mut cache = Cache::default();
    let names: Vec<String> = (0..10_000).map(|number| number.to_string()).collect();
    let queries: Vec<Query> = names.iter().map(|name| named(name)).collect();
    let mut reads = 0;
    for second in (0..700).step_by(10) {
        let sent = sweep(&mut cache, &queries, second);
        assert!(sent.len() <= 64);
        reads += sent.len();
        for query in &sent {
            cache.answer(query, found(), at(second));
            let Selector::Named(name) = &query.selector else { unreachable!() };
            cache.note_change("pods", "a", name);
        }
    }
    assert_eq!(reads, 4000);
    assert!(matches!(cache.evidence(&queries[9999], at(700)), Some(Err(Unreadable::TooMany))));
}

#[test]
fn records_are_all_sent_at_once_and_take_no_room_from_evidence() {
    let mut cache = Cache::default();
    let record = |number: u32| Selector::Record { name: number.to_string().into(), whole: false };
    let mut queries: Vec<Query> = (0..5000).map(record).map(query).collect();
    queries.iter().for_each(|query| drop(cache.reread(query, at(0))));
    assert_eq!(sweep(&mut cache, &[named("0")], 0).len(), 5001);
    assert!(cache.note_change("pods", "a", "0") && !cache.note_change("pods", "a", "1"));

    queries.truncate(1);
    cache.answer(&queries[0], Err(Unreadable::Failed), at(0));
    for (second, sent) in [(4, &[][..]), (5, &queries)] {
        assert!(matches!(cache.reread(&queries[0], at(second)), Reread::Awaited));
        assert_eq!(sweep(&mut cache, &[], second), sent);
    }
}

#[test]
fn the_watch_keeps_events_current_even_while_they_are_listed() {
    let mut cache = Cache::default();
    let web = InvolvedObject { uid: Uid::of("web"), kind: "Pod".into(), name: "web".into() };
    let events = [query(Selector::Events(Arc::new(web)))];
    sweep(&mut cache, &events, 0);
    assert!(cache.note_event(&event("During", true, 2)));
    cache.answer(&events[0], Ok(Facts::Events([event("Listed", true, 1)].into())), at(1));
    cache.note_event(&event("After", true, 3));
    let mut of_namesake = event("Earlier", true, 4);
    of_namesake.regarding.uid = Some(Uid::of("an earlier pod"));
    cache.note_event(&of_namesake);

    assert_eq!(sweep(&mut cache, &events, 5000), []);
    let Some(Ok(Facts::Events(kept))) = cache.evidence(&events[0], at(5000)) else {
        panic!("no Events")
    };
    assert_eq!(
        kept.iter().map(|event| &*event.reason).collect::<Vec<_>>(),
        ["After", "During", "Listed"]
    );
}

#[test]
fn routine_events_never_push_a_warning_out() {
    let mut kept = Vec::new();
    keep_recent(&mut kept, event("FailedMount", true, 5));
    keep_recent(&mut kept, event("FailedMount", true, 1));
    (10..20)
        .for_each(|second| keep_recent(&mut kept, event(&format!("Step{second}"), false, second)));
    assert_eq!(
        kept,
        [event("Step19", false, 19), event("Step18", false, 18), event("FailedMount", true, 5)]
    );
}
