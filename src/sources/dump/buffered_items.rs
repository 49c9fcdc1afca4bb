//! Buffers a list's items until its kind is known, which sorted output writes only after them.

use std::io::{self, BufReader, Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

/// Compressed, which is several gigabytes of a real list.
const MAX_BUFFERED: usize = 256 << 20;

/// In memory, so that no Secret reaches a disk.
pub struct BufferedItems(DeflateEncoder<Vec<u8>>);

impl BufferedItems {
    pub fn new() -> Self {
        Self(DeflateEncoder::new(Vec::new(), Compression::new(2)))
    }

    pub fn push(&mut self, json: &[u8], line: u64) -> io::Result<()> {
        if self.0.get_ref().len() > MAX_BUFFERED {
            let max = MAX_BUFFERED >> 20;
            let limit = format!("items without a kind exceed the limit of {max} MiB, compressed");
            return Err(io::Error::other(limit));
        }
        self.0.write_all(&line.to_le_bytes())?;
        self.0.write_all(&(json.len() as u64).to_le_bytes())?;
        self.0.write_all(json)
    }

    pub fn drain(self, mut take: impl FnMut(&[u8], u64)) -> io::Result<()> {
        let packed = self.0.finish()?;
        let mut items = BufReader::new(DeflateDecoder::new(&packed[..]));
        let (mut line, mut length, mut json) = ([0; 8], [0; 8], Vec::new());
        while items.read_exact(&mut line).is_ok() {
            items.read_exact(&mut length)?;
            json.clear();
            items.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut json)?;
            take(&json, u64::from_le_bytes(line));
        }
        Ok(())
    }
}
