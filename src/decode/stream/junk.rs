//! Ends a stream that goes on and on without data. A stream of data may have any length.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

/// Four times the largest object.
const MAX_BYTES: usize = 64 << 20;
/// A line or a value takes about as long to look at as this many bytes.
const BYTES_PER_PIECE: usize = 64;

/// How much has been read since the last object or audit record. Clones share the count.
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
