//! What is no data: the lines that end up around kubectl's output, and a stream without end.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use crate::model::coverage::GapReason;

/// What kubectl, a shell or a ticket puts around the data, and that says nothing about it.
pub fn is_noise(line: &[u8]) -> bool {
    let starts = ["Warning:", "WARNING:", "No resources found", "---", "```", "#", "$ "];
    let is_klog = matches!(line, [b'I' | b'W' | b'E', a, b, c, d, b' ', ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_digit()));
    is_klog || starts.iter().any(|start| line.starts_with(start.as_bytes()))
}

/// An error from kubectl, which means that its output is incomplete.
pub fn kubectl_error(line: &[u8]) -> Option<GapReason> {
    let starts = |start: &str| line.starts_with(start.as_bytes());
    if starts("Error from server (Forbidden)") {
        return Some(GapReason::Forbidden);
    }
    let others = ["Error from server", "error: ", "Unable to connect"];
    others.into_iter().any(starts).then_some(GapReason::Unavailable)
}

/// Four times the largest object.
const MAX_BYTES: usize = 64 << 20;
/// A line or a value takes about as long to look at as this many bytes.
const BYTES_PER_PIECE: usize = 64;

/// Ends a stream that goes on and on without data. It counts what has been read since the last
/// object or audit record, and clones share the count.
#[derive(Clone, Default)]
pub struct JunkLimit(Rc<Cell<usize>>);

impl JunkLimit {
    /// `pieces` are lines or values.
    pub fn add(&self, bytes: usize, pieces: usize) {
        self.0.set(self.0.get().saturating_add(bytes + pieces * BYTES_PER_PIECE));
    }

    pub fn note_data(&self) {
        self.0.set(0);
    }

    pub fn check(&self) -> io::Result<()> {
        if self.0.get() <= MAX_BYTES {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it goes on without an object or an audit record beyond the limit of {} MiB or a million lines",
            MAX_BYTES >> 20
        )))
    }
}
