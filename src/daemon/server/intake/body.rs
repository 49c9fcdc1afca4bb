//! Reads request bodies within a budget of memory that they share.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{Semaphore, SemaphorePermit};

/// For a handshake, a request's headers, and its body.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Kept whatever happens, so that an admission review can be answered.
const ALWAYS_KEPT: usize = 1024;
/// A sender that is cut off while it writes never sees the response, so this much more is read.
const MAX_DISCARDED: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyError {
    TooLarge,
    /// Other requests have used up the budget.
    Busy,
    /// The sender stalled or went away.
    Broken,
}

pub struct MemoryBudget {
    max_bytes: usize,
    free: Semaphore,
}

pub struct Received<'a> {
    /// Only the start, if there is an error.
    pub bytes: Vec<u8>,
    pub error: Option<BodyError>,
    share: Option<SemaphorePermit<'a>>,
}

impl MemoryBudget {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, free: Semaphore::new(max_bytes) }
    }

    pub async fn receive(&self, mut body: impl Body<Data = Bytes> + Unpin) -> Received<'_> {
        let mut received = Received { bytes: Vec::new(), error: None, share: None };
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let reading = async {
            let mut length = 0;
            while length <= self.max_bytes + MAX_DISCARDED
                && let Some(frame) = body.frame().await
            {
                let data = frame.ok()?.into_data().unwrap_or_default();
                length += data.len();
                self.keep(&mut received, &data, length.max(declared));
                if declared > self.max_bytes + MAX_DISCARDED {
                    break;
                }
            }
            Some(())
        };
        if !matches!(tokio::time::timeout(REQUEST_TIMEOUT, reading).await, Ok(Some(()))) {
            let is_large = declared > self.max_bytes;
            received.error.get_or_insert(if is_large {
                BodyError::TooLarge
            } else {
                BodyError::Broken
            });
        }
        received
    }

    fn keep<'a>(&'a self, received: &mut Received<'a>, data: &[u8], length: usize) {
        if length > self.max_bytes {
            received.error = Some(BodyError::TooLarge);
        } else if received.error.is_none() {
            match (self.free.try_acquire_many(data.len() as u32), &mut received.share) {
                (Ok(more), Some(share)) => share.merge(more),
                (Ok(first), share) => *share = Some(first),
                (Err(_), _) => received.error = Some(BodyError::Busy),
            }
        }
        received.bytes.extend_from_slice(data);
        if received.error.is_some() {
            received.bytes.truncate(ALWAYS_KEPT);
            received.bytes.shrink_to_fit();
            received.share = None;
        }
    }
}
