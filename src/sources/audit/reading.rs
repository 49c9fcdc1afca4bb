//! Reads what is new in one file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use flate2::bufread::MultiGzDecoder;

use crate::decode::audit::{RequestSink, Tally};
use crate::decode::stream::buffer::GZIP_MAGIC;
use crate::model::position::Bookmark;
use crate::model::stable_hash;

/// A record has its audit id within its first bytes, and a time near its end.
const FINGERPRINT_BYTES: usize = 1024;
const SEARCH_STEP: u64 = 64 << 10;

pub struct Reading {
    pub bookmark: Bookmark,
    pub tally: Tally,
    /// False while the last line is still being written. What came before an error has been read.
    pub is_finished: io::Result<bool>,
}

/// Goes on from the furthest of the `known` bookmarks that fits the file.
pub fn read<'a>(
    file: &File,
    known: impl Iterator<Item = &'a Bookmark>,
    is_idle: bool,
    sink: RequestSink,
) -> io::Result<Reading> {
    let mut magic = [0; GZIP_MAGIC.len()];
    let is_gzip = file.read_exact_at(&mut magic, 0).is_ok() && magic == GZIP_MAGIC;
    let content = Content { file, is_gzip };
    let head = content.head()?;
    let mut known: Vec<&Bookmark> = known.filter(|bookmark| bookmark.head == head).collect();
    known.sort_by_key(|bookmark| std::cmp::Reverse(bookmark.offset));
    let (mut source, had_records) =
        match known.into_iter().find_map(|bookmark| content.resume(bookmark)) {
            Some(resumed) => resumed,
            None => (content.open_at(0)?, false),
        };

    let length = file.metadata()?.len();
    let end = if is_gzip || is_idle {
        u64::MAX
    } else {
        end_of_complete_lines(file, source.offset, length)?
    };
    let mut tally = Tally::default();
    let fresh = end.saturating_sub(source.offset);
    let outcome = tally.read_stream(&mut source.by_ref().take(fresh), sink);
    let (offset, tail) = (source.offset, stable_hash(&source.tail));
    let bookmark = Bookmark { head, offset, tail, has_records: had_records || tally.records > 0 };
    Ok(Reading { bookmark, tally, is_finished: outcome.map(|()| end >= length) })
}

/// Where the last complete line ends. The writer may be in the middle of the next.
fn end_of_complete_lines(file: &File, start: u64, mut end: u64) -> io::Result<u64> {
    while end > start {
        let from = end.saturating_sub(SEARCH_STEP).max(start);
        let mut piece = vec![0; (end - from) as usize];
        file.read_exact_at(&mut piece, from)?;
        if let Some(at) = memchr::memrchr(b'\n', &piece) {
            return Ok(from + at as u64 + 1);
        }
        end = from;
    }
    Ok(start)
}

#[derive(Clone, Copy)]
struct Content<'a> {
    file: &'a File,
    is_gzip: bool,
}

impl<'a> Content<'a> {
    /// With the bytes before `offset` already noted. Stops early if the content is shorter.
    fn open_at(self, offset: u64) -> io::Result<Tracked<'a>> {
        let mut file = self.file;
        let start = if self.is_gzip { 0 } else { offset.saturating_sub(FINGERPRINT_BYTES as u64) };
        file.seek(SeekFrom::Start(start))?;
        let source: Box<dyn Read> = if self.is_gzip {
            Box::new(MultiGzDecoder::new(BufReader::new(file)))
        } else {
            Box::new(file)
        };
        let mut tracked = Tracked { source, offset: start, tail: Vec::new() };
        io::copy(&mut tracked.by_ref().take(offset - start), &mut io::sink())?;
        Ok(tracked)
    }

    fn head(self) -> io::Result<u64> {
        let start = self.open_at(0)?.take(FINGERPRINT_BYTES as u64);
        let mut line = Vec::new();
        // An error here comes again when the content is read, after what precedes it.
        let _ = io::BufRead::read_until(&mut BufReader::new(start), b'\n', &mut line);
        Ok(stable_hash(&line))
    }

    fn resume(self, bookmark: &Bookmark) -> Option<(Tracked<'a>, bool)> {
        let source = self.open_at(bookmark.offset).ok()?;
        let fits = source.offset == bookmark.offset && stable_hash(&source.tail) == bookmark.tail;
        fits.then_some((source, bookmark.has_records))
    }
}

/// Notes how far it has read, and the last bytes.
struct Tracked<'a> {
    source: Box<dyn Read + 'a>,
    offset: u64,
    tail: Vec<u8>,
}

impl Read for Tracked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.offset += count as u64;
        self.tail.extend_from_slice(&buffer[count.saturating_sub(FINGERPRINT_BYTES)..count]);
        self.tail.drain(..self.tail.len().saturating_sub(FINGERPRINT_BYTES));
        Ok(count)
    }
}
