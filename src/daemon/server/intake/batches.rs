//! Decodes audit batches one at a time, since a small one can unpack to 64 MiB.
//!
//! It has a thread of its own. The allocator keeps freed memory apart for each thread, so a pool's
//! threads would each come to hold what the largest batch needs.

use std::io::ErrorKind;

use flate2::bufread::MultiGzDecoder;
use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot};

use super::body::BodyError;
use crate::decode::audit::Tally;
use crate::decode::stream::buffer::GZIP_MAGIC;
use crate::files::limited;
use crate::model::observation::Observation;

const MAX_UNPACKED: u64 = 64 << 20;

type Decoded = Result<(Vec<Observation>, Tally), BodyError>;
type Job = (Vec<u8>, oneshot::Sender<Decoded>);

pub struct BatchDecoder(Mutex<mpsc::Sender<Job>>);

/// Hold it until the decoded batch has been handed on.
pub struct Turn<'a>(MutexGuard<'a, mpsc::Sender<Job>>);

impl BatchDecoder {
    /// The thread ends when this is dropped.
    pub fn start() -> Self {
        let (jobs, mut queue) = mpsc::channel::<Job>(1);
        std::thread::spawn(move || {
            while let Some((bytes, reply)) = queue.blocking_recv() {
                let _ = reply.send(decode(&bytes));
            }
        });
        Self(Mutex::new(jobs))
    }

    pub async fn turn(&self) -> Turn<'_> {
        Turn(self.0.lock().await)
    }
}

impl Turn<'_> {
    pub async fn decode(&self, bytes: Vec<u8>) -> Decoded {
        let (reply, decoded) = oneshot::channel();
        let _ = self.0.send((bytes, reply)).await;
        decoded.await.unwrap_or(Err(BodyError::Broken))
    }
}

fn decode(mut bytes: &[u8]) -> Decoded {
    let (mut requests, mut tally) = (Vec::new(), Tally::default());
    let mut keep = |request| requests.push(Observation::Request(Box::new(request)));
    let outcome = if bytes.starts_with(GZIP_MAGIC) {
        tally.read_stream(&mut limited(MultiGzDecoder::new(bytes), MAX_UNPACKED), &mut keep)
    } else {
        tally.read_stream(&mut bytes, &mut keep)
    };
    match outcome.map_err(|error| error.kind()) {
        Ok(()) => {}
        Err(ErrorKind::FileTooLarge) => return Err(BodyError::TooLarge),
        Err(_) => tally.skipped = tally.skipped.max(1),
    }
    Ok((requests, tally))
}
