//! Which of an object's Events are worth keeping.

use std::cmp::Reverse;

use crate::model::event::Event;

const MAX_WARNINGS: usize = 4;
const MAX_NORMAL: usize = 2;

/// Adds an Event to those of its object, which stay newest first with one for each reason.
/// Warnings have room of their own, so that routine Events cannot push a cause out.
pub fn keep_recent(events: &mut Vec<Event>, event: Event) {
    if event.is_own {
        return;
    }
    let is_same = |known: &Event| known.reason == event.reason && known.warning == event.warning;
    if events.iter().any(|known| is_same(known) && known.last > event.last) {
        return;
    }
    events.retain(|known| !is_same(known));
    events.insert(0, event);
    events.sort_by_key(|event| Reverse(event.last));
    let mut room = [MAX_NORMAL, MAX_WARNINGS];
    events.retain(|event| {
        let left = &mut room[usize::from(event.warning)];
        let fits = *left > 0;
        *left = left.saturating_sub(1);
        fits
    });
}
