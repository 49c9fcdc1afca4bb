//! Bounds the memory of responses that clients have yet to take, at the cost of the slowest clients.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::client::Client;

const MAX_BYTES: usize = 8 << 20;
/// A download of any size survives another client's request, even while a third is served.
const ALWAYS_KEPT: usize = 2;
/// Nothing is sent during a rendering. This pause tells the clients that read from those that do not.
const TIME_TO_READ: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Unsent(Mutex<Vec<Weak<Body>>>);

struct Body {
    bytes: Vec<u8>,
    client: Arc<Client>,
}

/// The connection drops it once the body is sent.
struct Sending(Arc<Body>);

impl AsRef<[u8]> for Sending {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl Unsent {
    pub fn track(&self, mut bytes: Vec<u8>, client: Arc<Client>) -> Bytes {
        bytes.shrink_to_fit();
        client.note_activity();
        let body = Arc::new(Body { bytes, client });
        let mut bodies = self.0.lock();
        bodies.retain(|body| body.strong_count() > 0);
        bodies.push(Arc::downgrade(&body));
        Bytes::from_owner(Sending(body))
    }

    /// Refusing the new request instead would let clients that never read stop every scrape.
    pub async fn make_room(&self) {
        if self.idlest_beyond(MAX_BYTES).is_empty() {
            return;
        }
        tokio::time::sleep(TIME_TO_READ).await;
        if !self.idlest_beyond(MAX_BYTES).is_empty() {
            // Down to half, so that not every request of a crowd has to pause.
            self.idlest_beyond(MAX_BYTES / 2).iter().for_each(|client| client.evict());
            tokio::task::yield_now().await;
        }
    }

    /// The clients whose bodies do not fit, if those that read most recently come first.
    fn idlest_beyond(&self, limit: usize) -> Vec<Arc<Client>> {
        let mut bodies = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        bodies.sort_by_cached_key(|body| Reverse(body.client.last_active()));
        let mut total = 0;
        let fitting = bodies.iter().take_while(|body| {
            total += body.bytes.len();
            total <= limit
        });
        let kept = fitting.count().max(ALWAYS_KEPT);
        bodies.iter().skip(kept).map(|body| body.client.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Which clients are evicted, if they got bodies of these sizes in turn and then the first read on.
    async fn evicted(mebibytes: &[usize]) -> Vec<usize> {
        let (unsent, mut sending) = (Unsent::default(), Vec::new());
        for size in mebibytes {
            let client = Arc::new(Client::new(([127, 0, 0, 1], 9753).into()));
            sending.push((unsent.track(vec![0; size << 20], client.clone()), client));
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        sending[0].1.note_activity();
        unsent.make_room().await;
        (0..sending.len()).filter(|at| sending[*at].1.evicted().now_or_never().is_some()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_clients_that_have_not_read_for_longest_give_way() {
        assert_eq!(evicted(&[1; 8]).await, [0; 0]);
        assert_eq!(evicted(&[1; 9]).await, [1, 2, 3, 4, 5]);
        assert_eq!(evicted(&[20, 1]).await, [0; 0]);
        assert_eq!(evicted(&[20, 20, 20]).await, [1]);
    }
}
