//! Stops input that unpacks to far more than any real dump does.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use crate::files::too_large;

/// Audit logs shrink to a fiftieth at best. One layer of gzip can reach a thousandth.
const MAX_EXPANSION: u64 = 500;
const ALWAYS_ALLOWED: u64 = 64 << 20;

/// Counts the bytes of one file on disk against all that is unpacked from it, at any depth.
pub struct DecompressionLimit {
    /// A zip's entries may overlap, so that its bytes are read many times.
    length: u64,
    packed: Cell<u64>,
    unpacked: Cell<u64>,
}

impl DecompressionLimit {
    pub fn new(length: Option<u64>) -> Self {
        Self { length: length.unwrap_or(u64::MAX), packed: Cell::new(0), unpacked: Cell::new(0) }
    }

    pub fn packed<R>(&self, source: R) -> Counted<'_, R> {
        Counted { source, limit: self, count: &self.packed }
    }

    pub fn unpacked<R>(&self, source: R) -> Counted<'_, R> {
        Counted { source, limit: self, count: &self.unpacked }
    }

    pub fn check(&self) -> io::Result<()> {
        let allowed = self.packed.get().min(self.length).saturating_mul(MAX_EXPANSION);
        if self.unpacked.get().saturating_sub(ALWAYS_ALLOWED) > allowed {
            let limit =
                format!("it unpacks to more than the limit of {MAX_EXPANSION} times its size");
            return Err(too_large(&limit));
        }
        Ok(())
    }
}

pub struct Counted<'a, R> {
    source: R,
    limit: &'a DecompressionLimit,
    count: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.limit.check()?;
        let count = self.source.read(buffer)?;
        self.count.set(self.count.get() + count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Counted<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.source.seek(to)
    }
}

/// Fails once a number of bytes, which the caller can reset, has been read.
pub struct ByteLimited<'a, R> {
    pub source: R,
    pub left: &'a Cell<u64>,
}

impl<R: Read> Read for ByteLimited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or_else(|| too_large("a header in it is too long"))?);
        Ok(count)
    }
}

/// Fails if the source ends before its declared length.
pub struct ExactLength<R> {
    pub source: R,
    pub left: u64,
}

impl<R: Read> Read for ExactLength<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.source.read(buffer)? {
            0 if self.left > 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            count => {
                self.left = self.left.saturating_sub(count as u64);
                Ok(count)
            }
        }
    }
}
