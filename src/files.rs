//! Reads files that should be small, and refuses one that is endless, such as a device or a pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// Far above any real kubeconfig, token, key or bundle of certificates.
pub const MAX_CREDENTIALS: u64 = 16 << 20;

pub fn read(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    limited(File::open(path)?, max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Fails with [`ErrorKind::FileTooLarge`] where `Read::take` would pass for the end.
pub fn limited(source: impl Read, max_bytes: u64) -> impl Read {
    Limited { source: source.take(max_bytes.saturating_add(1)), max_bytes }
}

struct Limited<R> {
    source: io::Take<R>,
    max_bytes: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        if self.source.limit() > 0 {
            return Ok(count);
        }
        let limit = format!("it is larger than {} MiB", self.max_bytes >> 20);
        Err(io::Error::new(ErrorKind::FileTooLarge, limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_is_read_and_one_byte_more_is_refused() {
        let read =
            |length| io::copy(&mut limited(io::repeat(0).take(length), 1 << 20), &mut io::sink());
        assert_eq!(read(1 << 20).unwrap(), 1 << 20);
        assert_eq!(read((1 << 20) + 1).unwrap_err().to_string(), "it is larger than 1 MiB");
    }
}
