//! Splits a reply that arrives in pieces into lines of bounded length.

/// A line or a frame, or the start of one that is too long.
pub type Part<'a> = Result<&'a [u8], &'a [u8]>;

/// Holds only an unfinished line, so that an idle watch costs no memory.
pub struct ReplyLines {
    unfinished: Vec<u8>,
    too_long: bool,
    longest: usize,
}

impl ReplyLines {
    pub fn new(longest: usize) -> Self {
        Self { unfinished: Vec::new(), too_long: false, longest }
    }

    /// Calls `each` for every line that ends in `piece`.
    pub fn push_bytes(&mut self, mut piece: &[u8], mut each: impl FnMut(Part)) {
        while let Some(end) = memchr::memchr(b'\n', piece) {
            let tail = &piece[..end];
            piece = &piece[end + 1..];
            if self.unfinished.is_empty() && !self.too_long {
                each(if tail.len() > self.longest { Err(&tail[..self.longest]) } else { Ok(tail) });
            } else {
                self.keep(tail);
                let line = std::mem::take(&mut self.unfinished);
                each(if std::mem::take(&mut self.too_long) { Err(&line) } else { Ok(&line) });
            }
        }
        self.keep(piece);
    }

    fn keep(&mut self, part: &[u8]) {
        let room = self.longest - self.unfinished.len();
        self.too_long |= part.len() > room;
        self.unfinished.extend_from_slice(&part[..part.len().min(room)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_skipped_and_its_neighbours_are_kept_however_the_reply_is_cut() {
        for size in 1..30 {
            let (mut lines, mut seen) = (ReplyLines::new(5), Vec::new());
            for piece in b"one\nfar too long\nthree\nunend".chunks(size) {
                lines.push_bytes(piece, |line| {
                    seen.push(line.map(<[u8]>::to_vec).map_err(<[u8]>::to_vec))
                });
            }
            assert_eq!(seen, [Ok("one".into()), Err("far t".into()), Ok("three".into())]);
        }
    }
}
