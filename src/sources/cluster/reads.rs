//! Answers the engine's confirming reads and its queries for evidence, together at
//! a rate that a troubled server can bear.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::Either;
use futures_util::stream::FuturesUnordered;
use hashbrown::{HashMap, HashSet};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::client::{Failure, Request};
use super::facts;
use super::list::List;
use super::lock::lock;
use super::shared::Shared;
use super::versions;
use crate::decode::Decoded;
use crate::decode::api::list_page::Objects;
use crate::model::Name;
use crate::model::observation::{Answer, Item, Observation, Read};

const BETWEEN_READS: Duration = Duration::from_millis(50);
const READS_AT_ONCE: usize = 4;
const MAX_WAITING_PER_RESOURCE: usize = 200_000;
/// From this many on, one list may answer them all …
const FEWEST_FOR_A_LIST: usize = 16;
/// … if it is not longer than this for each read that it saves.
const OBJECTS_PER_SAVED_READ: usize = 100;
const ANSWERS_PER_BATCH: usize = 256;
/// The scope of the reads that a list has failed to answer. No namespace has this name.
const SINGLY: Name = arcstr::literal!("(singly)");

#[derive(Default)]
pub struct Queue {
    /// Resources take turns, so that a flood in one does not hold up the others.
    lanes: Mutex<VecDeque<Lane>>,
    filled: Notify,
}

struct Lane {
    /// The resource, the namespace of its watch, and whether whole objects are wanted.
    key: (Name, Name, bool),
    reads: HashSet<Read>,
    /// How many objects a list would hold.
    size: usize,
}

impl Queue {
    /// Returns false if there is no room.
    pub fn push(&self, read: Read, scope: Name, size: usize) -> bool {
        let (mut lanes, key) = (lock(&self.lanes), (read.api.resource.clone(), scope, read.whole));
        match lanes.iter_mut().find(|lane| lane.key == key) {
            Some(lane) if lane.reads.len() >= MAX_WAITING_PER_RESOURCE => return false,
            Some(lane) => drop(lane.reads.insert(read)),
            None => lanes.push_back(Lane { key, reads: [read].into(), size }),
        }
        self.filled.notify_one();
        true
    }

    /// Reads of one resource that one list should answer.
    async fn next(&self) -> Vec<Read> {
        loop {
            if let Some(reads) = self.take() {
                return reads;
            }
            self.filled.notified().await;
        }
    }

    fn take(&self) -> Option<Vec<Read>> {
        let mut lanes = lock(&self.lanes);
        let mut lane = lanes.pop_front()?;
        let waiting = lane.reads.len();
        let is_many = waiting >= FEWEST_FOR_A_LIST && waiting * OBJECTS_PER_SAVED_READ >= lane.size;
        let reads =
            lane.reads.extract_if(|_| true).take(if is_many { waiting } else { 1 }).collect();
        if !lane.reads.is_empty() {
            lanes.push_back(lane);
        }
        Some(reads)
    }
}

pub async fn run(shared: &Shared, queue: &Queue, queries: &facts::Queue) {
    let (mut running, mut next_at) = (FuturesUnordered::new(), Instant::now());
    // These wait for changes, so they must not hold up the reads.
    let mut watching = FuturesUnordered::new();
    loop {
        let paced = async move {
            sleep_until(next_at).await;
            tokio::select! {
                reads = queue.next() => Either::Left(reads),
                queries = queries.next() => Either::Right(queries),
            }
        };
        tokio::select! {
            work = paced, if running.len() < READS_AT_ONCE => {
                next_at = Instant::now() + BETWEEN_READS;
                match work {
                    Either::Left(reads) => running.push(Either::Left(answer(shared, queue, reads))),
                    Either::Right(queries) if queries.iter().any(versions::is_asked_by) => {
                        for query in queries {
                            watching.push(versions::answer(shared, query, watching.len()));
                        }
                    }
                    Either::Right(queries) => running.push(Either::Right(facts::answer(shared, queries))),
                }
            }
            Some(()) = running.next() => {}
            Some(()) = watching.next() => {}
        }
    }
}

async fn answer(shared: &Shared, queue: &Queue, reads: Vec<Read>) {
    let mut waiting: HashMap<(Name, Name), Read> = HashMap::new();
    let mut answers = Vec::new();
    for read in reads {
        let namespace = if read.api.namespaced { read.namespace.clone() } else { Name::new() };
        // The same object asked for in two ways. The engine asks again.
        let twin = waiting.insert((namespace, read.name.clone()), read);
        answers.extend(twin.map(|read| Observation::Answer(read, Answer::Failed)));
    }
    let is_batch = waiting.len() > 1;
    let outcome = look_up(shared, &mut waiting).await;
    for read in waiting.into_values() {
        let answer = match outcome {
            Ok(Skipped(0)) => Answer::Absent,
            // It may be the object that could not be read, so ask for it by name.
            Ok(_) if is_batch && queue.push(read.clone(), SINGLY, usize::MAX) => continue,
            Ok(_) if !is_batch => Answer::Unusable,
            Err(ref failure) if !is_batch && failure.is_bad_request() => Answer::Unusable,
            _ => Answer::Failed,
        };
        answers.push(Observation::Answer(read, answer));
        if answers.len() >= ANSWERS_PER_BATCH {
            shared.tell(std::mem::take(&mut answers)).await;
        }
    }
    shared.tell(answers).await;
}

struct Skipped(usize);

/// Answers for the objects that it finds, and takes them out of `waiting`.
async fn look_up(
    shared: &Shared,
    waiting: &mut HashMap<(Name, Name), Read>,
) -> Result<Skipped, Failure> {
    let Some(first) = waiting.values().next().cloned() else { return Ok(Skipped(0)) };
    let in_one_namespace = waiting.values().all(|read| read.namespace == first.namespace);
    let namespace = if in_one_namespace { first.namespace.as_str() } else { "" };
    let (request, decoder) = (Request::list(&first.api, namespace, first.whole), shared.decoder());
    let list = |request| {
        List::new(&shared.client, request, Objects(&decoder, &first.api), shared.settings())
    };
    let mut list = match waiting.len() {
        1 => list(request.named(&first.name)),
        _ => list(request).in_turn(&shared.list_turns).await,
    };
    let mut skipped = 0;
    while let Some(items) = list.batch().await? {
        let mut answers = Vec::new();
        for item in items {
            let Some(Decoded { item: Item::Object(object, _), .. }) = item else {
                skipped += 1;
                continue;
            };
            let read = waiting.remove(&(object.namespace().clone(), Name::from(&*object.name)));
            answers.extend(
                read.map(|read| Observation::Answer(read, Answer::Found(Box::new(object)))),
            );
        }
        shared.tell(answers).await;
    }
    Ok(Skipped(skipped))
}
