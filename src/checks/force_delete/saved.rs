//! What a checkpoint holds of force deletes.

use std::cmp::Reverse;
use std::time::Duration;

use hashbrown::HashSet;

use super::ForceDelete;
use super::book::{self, Incident};
use super::diagnosis::severity;
use super::requests::Delete;
use crate::checkpoint::{Restorer, Saver};
use crate::checks::Context;
use crate::k8s::resources::PODS;

const INCIDENTS: &str = "force-delete/incidents";
const HOLDERS: &str = "force-delete/holders";
const FRESH: &str = "force-delete/fresh";
const OPEN: &str = "force-delete/open";
const KEPT: &str = "force-delete/kept";
const REQUESTS: &str = "force-delete/requests";
const LOGGED: &str = "force-delete/logged";
const UNWATCHED: &str = "force-delete/unwatched";

/// A watch that is current is seldom further behind a request.
const AHEAD_OF_WATCH: Duration = Duration::from_secs(60);

pub fn save(check: &mut ForceDelete, saver: &mut Saver, context: &Context) {
    if saver.wants(&mut check.incidents.has_changed) {
        let book = &check.incidents.closed;
        let mut incidents = Vec::from_iter(book.incidents.values());
        incidents.sort_by_cached_key(|incident| Reverse(severity(incident, context.config)));
        saver.put(INCIDENTS, incidents);
        saver.put(HOLDERS, &book.holders);
    }
    if saver.wants(&mut check.has_changed) {
        saver.put(FRESH, &check.fresh);
        saver.put(OPEN, &check.open);
        saver.put(KEPT, &check.kept);
        saver.put(REQUESTS, needed_requests(check, context));
        saver.put(LOGGED, &check.logged.waiting);
        saver.put(UNWATCHED, &check.logged.unwatched);
    }
}

/// Most requests are a kubelet's last delete of a pod that the watch has shown to end gracefully.
fn needed_requests<'a>(check: &'a ForceDelete, context: &Context) -> Vec<&'a Delete> {
    let undecided = check.fresh.iter().chain(&check.open);
    let names: HashSet<&str> = undecided.map(|forced| forced.pod.name.as_str()).collect();
    let is_needed = |request: &&Delete| {
        request.delete.name.as_deref().is_none_or(|name| names.contains(name))
            || context.now.steady.since(request.arrived) < AHEAD_OF_WATCH
            || !context.cluster.coverage.has(PODS)
            || context.cluster.coverage.is_behind(PODS, &request.delete.namespace)
    };
    check.deletes.iter().chain(check.claims.iter()).filter(is_needed).collect()
}

pub fn restore(check: &mut ForceDelete, restorer: &mut Restorer) {
    let incidents: Vec<Incident> = restorer.take(INCIDENTS);
    let keyed =
        |incident: Incident| (book::key(&incident.first, incident.blame.as_ref()), incident);
    check.incidents.closed.incidents = incidents.into_iter().map(keyed).collect();
    check.incidents.closed.holders = restorer.take(HOLDERS);
    check.fresh = restorer.take(FRESH);
    check.open = restorer.take(OPEN);
    check.kept = restorer.take(KEPT);
    for request in restorer.take::<Vec<Delete>>(REQUESTS) {
        check.add_request(request);
    }
    check.stopped_at = restorer.saved_at;
    check.logged.waiting = restorer.take(LOGGED);
    check.logged.unwatched = restorer.take(UNWATCHED);
}
