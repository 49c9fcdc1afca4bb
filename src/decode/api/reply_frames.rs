//! Splits a reply that arrives in pieces into frames, each led by its length in four bytes.

use super::reply_lines::Part;

/// Holds only an unfinished frame, so that an idle watch costs no memory.
pub struct ReplyFrames {
    unfinished: Vec<u8>,
    /// What is yet to come of a frame that is too long.
    skipping: usize,
    longest: usize,
}

impl ReplyFrames {
    pub fn new(longest: usize) -> Self {
        Self { unfinished: Vec::new(), skipping: 0, longest }
    }

    /// Calls `each` for every frame that ends in `piece`, and with the start of one that is too
    /// long as an error.
    pub fn push_bytes(&mut self, piece: &[u8], each: impl FnMut(Part)) {
        if self.unfinished.is_empty() {
            self.unfinished = self.split(piece, each).to_vec();
        } else {
            let mut joined = std::mem::take(&mut self.unfinished);
            joined.extend_from_slice(piece);
            let rest = self.split(&joined, each);
            self.unfinished = if rest.len() == joined.len() { joined } else { rest.to_vec() };
        }
    }

    /// Gives what is left over.
    fn split<'a>(&mut self, mut bytes: &'a [u8], mut each: impl FnMut(Part)) -> &'a [u8] {
        loop {
            let skipped = self.skipping.min(bytes.len());
            (self.skipping, bytes) = (self.skipping - skipped, &bytes[skipped..]);
            let Some((length, rest)) = bytes.split_first_chunk() else { return bytes };
            let length = u32::from_be_bytes(*length) as usize;
            if length > self.longest {
                let Some(start) = rest.get(..self.longest) else { return bytes };
                each(Err(start));
                (self.skipping, bytes) = (length, rest);
            } else if let Some((frame, rest)) = rest.split_at_checked(length) {
                each(Ok(frame));
                bytes = rest;
            } else {
                return bytes;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_frame_is_skipped_and_its_neighbours_are_kept_however_the_reply_is_cut() {
        let reply = b"\0\0\0\x03one\0\0\0\x0cfar too long\0\0\0\x05three\0\0\0\x05une";
        for size in 1..=reply.len() {
            let (mut frames, mut seen) = (ReplyFrames::new(5), Vec::new());
            for piece in reply.chunks(size) {
                frames.push_bytes(piece, |frame| {
                    seen.push(frame.map(<[u8]>::to_vec).map_err(<[u8]>::to_vec))
                });
            }
            assert_eq!(seen, [Ok("one".into()), Err("far t".into()), Ok("three".into())]);
        }
    }
}
