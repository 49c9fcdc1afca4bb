//! Finds the audit records among a log's lines and values.

use std::io::{self, Read};

use super::exchange::RequestSink;
use super::record::{Records, has_mark};
use super::tally::Tally;
use crate::decode::json::lossy;
use crate::decode::stream::buffer::StreamBuffer;
use crate::decode::stream::split::{Consumer, Piece, split};

/// How the API server begins each line.
pub const RECORD_START: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/"#;

impl Tally {
    /// Reads a line that has audit records, complete or broken. Returns false for any other.
    pub fn read_line(&mut self, text: &[u8], line: u64, sink: RequestSink) -> bool {
        if self.records == 0 && !has_mark(text) {
            return false;
        }
        let text = lossy(text);
        // Tools put a time, a node or a file name in front.
        let Some(start) = text.find('{') else { return false };
        let (prefix, json) = (text[..start].trim(), text[start..].trim_end());
        if json == "{" || prefix.ends_with('[') {
            return false;
        }
        let before = *self;
        if !(Records { tally: self, line, sink }).read(json) {
            let begins_list =
                (json.ends_with('[') || json.ends_with("[{")) && !has_mark(json.as_bytes());
            let is_record = json.starts_with(RECORD_START) || self.records > 0 && !begins_list;
            if is_record {
                self.skip(line);
                // A server that was killed in the middle of a line goes on right behind it.
                if let Some(next @ 1..) = json.rfind(RECORD_START) {
                    Records { tally: self, line, sink }.read(&json[next..]);
                }
            }
        }
        *self != before
    }

    /// Reads a value that is an audit record or wraps some. Returns false for any other.
    pub fn read_value(&mut self, json: &[u8], line: u64, sink: RequestSink) -> bool {
        let before = *self;
        if has_mark(json) {
            Records { tally: self, line, sink }.read(&lossy(json));
        }
        *self != before
    }

    /// Reads a stream that should hold nothing but audit records. Returns why it ended early.
    pub fn read_stream(&mut self, source: &mut dyn Read, sink: RequestSink) -> io::Result<()> {
        let mut buffer = StreamBuffer::new(source);
        split(&mut buffer, &mut Log { tally: self, sink });
        buffer.failure.map_or(Ok(()), Err)
    }
}

struct Log<'a, 's> {
    tally: &'a mut Tally,
    sink: RequestSink<'s>,
}

impl Consumer for Log<'_, '_> {
    fn take_line(&mut self, text: &[u8], line: u64) -> bool {
        self.tally.read_line(text, line, self.sink)
    }

    fn take(&mut self, piece: Piece, line: u64) {
        match piece {
            Piece::Value(json) | Piece::Item(json) => {
                // The clouds mix other logs in, so JSON of another kind is no fault.
                if !self.tally.read_value(json, line, self.sink) && !is_json(json) {
                    self.tally.skip(line);
                }
            }
            Piece::Text(_) | Piece::Broken(_) => self.tally.skip(line),
            Piece::ListStart(_) | Piece::ListEnd(_) => {}
        }
    }
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}
