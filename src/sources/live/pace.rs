//! Lets what the watches send gather in their sockets for a moment.
//!
//! Waking for an event costs several times as much as reading it, and a large cluster sends
//! hundreds a second. So the thread rests before it listens again, as a network card holds back
//! its interrupts. The first event after a quiet spell is still read at once.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const LONG_REST: Duration = Duration::from_millis(50);
/// Gathers a few packets of a list, and hardly slows a round trip.
const SHORT_REST: Duration = Duration::from_millis(1);
/// With this much in one go, a socket's buffer may have filled up and stalled the server.
const FLOOD: usize = 32 << 10;

static AWAITED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static READ_SINCE_REST: Cell<usize> = const { Cell::new(0) };
}

/// Held while an answer is due.
pub struct Hurry(());

impl Hurry {
    pub fn begin() -> Self {
        AWAITED.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Hurry {
    fn drop(&mut self) {
        AWAITED.fetch_sub(1, Ordering::Relaxed);
    }
}

pub fn note_read(bytes: usize) {
    READ_SINCE_REST.set(READ_SINCE_REST.get().saturating_add(bytes));
}

/// For a runtime to call when it has nothing left to do. It blocks the thread.
pub fn rest() {
    let is_flooded = READ_SINCE_REST.take() >= FLOOD;
    let is_hurried = is_flooded || AWAITED.load(Ordering::Relaxed) > 0;
    std::thread::sleep(if is_hurried { SHORT_REST } else { LONG_REST });
}
