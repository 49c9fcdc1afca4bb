//! Finds out whether the API server and etcd are there, which an idle watch cannot tell.

use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::verifier::probe;
use super::watches::{Handle, Watches};
use crate::k8s::resources::EVENTS;
use crate::model::Name;
use crate::sources::cluster::backoff::Backoff;
use crate::sources::cluster::client::{Failure, Request};
use crate::sources::cluster::shared::cannot_read;

/// One failure may be one connection's, or one resource's.
const FAILURES_FOR_AN_OUTAGE: u32 = 2;
/// During an outage nothing else calls the server, so this one can afford to be eager.
const MAX_PAUSE: Duration = Duration::from_secs(4);
const MIN_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(watches: &Watches) {
    let (shared, link) = (&watches.shared, &watches.shared.link);
    let (mut backoff, mut resources_in_turn) = (Backoff::default(), RoundRobin::default());
    // The resource whose read failed last.
    let mut failed: Option<Name> = None;
    loop {
        if backoff.failures == 0 {
            sleep(MIN_PAUSE).await;
            let rest = shared.settings().heartbeat_every.saturating_sub(MIN_PAUSE);
            let _ = timeout(rest, link.heartbeat_requested()).await;
        }
        let handle =
            resources_in_turn.next(watches.handles(), failed.as_ref().filter(|_| link.is_up()));
        let resource = handle.as_ref().map(|handle| handle.target.api.resource.clone());
        let outcome = send_heartbeat(watches, handle.as_deref()).await;
        let Some(failure) = outcome.err().filter(Failure::suggests_outage) else {
            backoff = Backoff::default();
            resources_in_turn.readable = resource;
            let failed = failed.take();
            if link.end_outage() {
                tracing::info!(server = shared.client.server(), "the API server answers again");
                continue;
            }
            for handle in watches.handles() {
                if failed.as_ref() == Some(&handle.target.api.resource) {
                    handle.probe_wanted.notify_one();
                }
            }
            continue;
        };
        failed = resource;
        let pause = backoff.after(&failure, MAX_PAUSE);
        if backoff.failures == FAILURES_FOR_AN_OUTAGE {
            link.begin_outage(cannot_read(&shared.client, &failure));
        }
        if matches!(failure, Failure::Silent(_)) {
            // The idle connections are likely to be as dead as this one.
            let _ = timeout(MAX_PAUSE, shared.client.renew()).await;
        }
        sleep(pause).await;
    }
}

/// Takes the core resources in turn, since each may be stored in an etcd of its own.
#[derive(Default)]
struct RoundRobin {
    turn: usize,
    /// The resource whose read worked last.
    readable: Option<Name>,
}

impl RoundRobin {
    /// After a read of `failed`, it gives another resource, and if it can, one that was readable.
    fn next(
        &mut self,
        mut handles: Vec<Arc<Handle>>,
        failed: Option<&Name>,
    ) -> Option<Arc<Handle>> {
        handles.retain(|handle| {
            let api = &handle.target.api;
            api.group.is_empty() && handle.revision().is_some() && Some(&api.resource) != failed
        });
        let was_readable =
            |handle: &&Arc<Handle>| self.readable.as_ref() == Some(&handle.target.api.resource);
        if let Some(handle) = failed.and(handles.iter().find(was_readable)) {
            return Some(handle.clone());
        }
        // They are sorted by resource. Each round takes another of a resource's namespaces.
        let resources: Vec<_> =
            handles.chunk_by(|a, b| a.target.api.resource == b.target.api.resource).collect();
        let turn = self.turn;
        self.turn = turn.wrapping_add(1);
        let namespaces = resources.get(turn.checked_rem(resources.len())?)?;
        namespaces.get(turn / resources.len() % namespaces.len()).cloned()
    }
}

/// Reads through to etcd where it may: a server that has lost etcd keeps its watches open.
async fn send_heartbeat(watches: &Watches, handle: Option<&Handle>) -> Result<(), Failure> {
    let shared = &watches.shared;
    let Some(handle) = handle else {
        let (request, timeout) = (Request::get("/version"), shared.settings().request_timeout);
        return shared.client.document::<IgnoredAny>(&request, timeout).await.map(drop);
    };
    let (asked, reached) = (Instant::now(), handle.revision());
    let Some(present) = probe(shared, &handle.target).await? else { return Ok(()) };
    // Events often have an etcd of their own, whose revisions say nothing of the others.
    if handle.target.api.resource != EVENTS {
        shared.link.note_revision(asked, present);
    }
    if Some(present) < reached {
        watches.note_restore(None).await;
    }
    Ok(())
}
