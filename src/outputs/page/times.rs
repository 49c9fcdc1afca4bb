//! Times and ages. All are in UTC, as the findings' own sentences and the log have them.

use maud::{Markup, html};

use crate::config::values::parse_duration;
use crate::finding::EndReason;
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::model::time::Wall;
use crate::outputs::phrases;

const CLOCK: &str = "%Y-%m-%d %H:%M:%S UTC";

pub fn clock(wall: Wall) -> Markup {
    html! { time datetime=(format::time(wall)) { (wall.format(CLOCK)) } }
}

pub fn between(earlier: Wall, later: Wall) -> String {
    format::span((later - earlier).to_std().unwrap_or_default())
}

/// Follows an episode's start. An end that was not seen gives no length, which would count the time
/// for which Plumbline was down.
pub fn lasted(since: Wall, ended: Wall, because: Option<EndReason>) -> Markup {
    html! {
        @if because == Some(EndReason::Unknown) { ", until some time before " (clock(ended)) }
        @else { ", for " (between(since, ended)) }
    }
}

/// A filter's `since` or `until`, in words.
pub fn bound(value: &str) -> String {
    match value.parse::<Wall>() {
        Ok(wall) => wall.format(CLOCK).to_string(),
        Err(_) if parse_duration(value).is_ok() => format!("{value} ago"),
        Err(_) => value.to_owned(),
    }
}

/// "Ago" would be wrong on a page that does not move with the time.
pub fn age(then: Wall, snapshot: &Snapshot) -> Markup {
    let span = between(then, snapshot.generated_at);
    let is_dated = snapshot.scope.as_ref().is_some_and(|scope| scope.time.is_some());
    html! {
        time datetime=(format::time(then)) title=(then.format(CLOCK)) {
            @if snapshot.is_live { (phrases::ago(then, snapshot.generated_at)) }
            @else if !snapshot.is_of_dump() { (span) " before this report" }
            @else if is_dated { (span) " before the dump" }
            @else { "age unknown" }
        }
    }
}
