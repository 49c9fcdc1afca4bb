//! One cluster, from its arrival in the kubeconfig to its deletion or the command's end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::arrivals::Arrival;
use super::deletion::{DeletionDetector, Gone, Hints};
use super::shared::Shared;
use crate::cli::flags::ReportFlags;
use crate::cli::run::watch::{self as steps, Watch};
use crate::cli::{Failure, unsettled};
use crate::daemon::session::SessionError;
use crate::finding::Finding;
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::k8s::clock::TIMESTAMP_ERROR;
use crate::model::coverage::{Gap, GapReason};
use crate::model::time::Wall;
use crate::sources::cluster::{
    Client, ConnectOptions, ContextDigest, KubeSystem, Presence, contexts,
};

const PROBE_EVERY: Duration = Duration::from_millis(250);
/// A cluster that answers for longer after its context was removed was not being deleted then.
const MAX_TEARDOWN: Duration = Duration::from_secs(120);
const IN_TEARDOWN: &str = "arose while the cluster was being deleted";
const DELETED_TOO_SOON: &str = "when the cluster was deleted; let the settle time pass before that, or shorten it with --settle";

pub struct WatchedCluster {
    /// Its context's name.
    pub name: String,
    pub arrived: Instant,
    /// `None` if it was never read.
    pub report: Option<Report>,
    pub gaps: Vec<Gap>,
}

pub struct Report {
    pub snapshot: Snapshot,
    /// From its arrival until it had been read.
    pub until_synced: Duration,
    pub watched: Duration,
    pub is_gone: bool,
}

impl WatchedCluster {
    /// A kubeconfig that was left unreadable may name any cluster.
    pub fn unnamed(cause: &str) -> Self {
        let gaps = vec![Gap::new("kubeconfig", GapReason::Unreadable, cause)];
        Self { name: String::new(), arrived: Instant::now(), report: None, gaps }
    }
}

/// `None` if an old address turns out to have no cluster of the command's.
pub async fn follow(shared: &Shared<'_>, arrival: Arrival) -> Option<WatchedCluster> {
    let name = arrival.context.clone();
    let mut watched = WatchedCluster { name, arrived: arrival.at, report: None, gaps: Vec::new() };
    let mut cause = "it was not reached in time".to_owned();
    let mut is_ours = !arrival.has_old_address;
    loop {
        let has_ended = shared.ending.borrow().is_some();
        let attempt = tokio::select! {
            attempt = attempt(shared, arrival.cluster, &mut is_ours) => attempt,
            () = shared.cut_short() => Ok(Attempt::Later),
        };
        match attempt {
            Ok(Attempt::Synced(synced)) => {
                match observe(shared, &arrival, *synced, &mut watched.gaps).await {
                    Ok(report) => watched.report = Some(report),
                    Err(error) => watched.gaps.push(unavailable(&watched.name, error.to_string())),
                }
                return Some(watched);
            }
            Ok(Attempt::Older) => {
                shared.arrivals.borrow_mut().dismiss(arrival.cluster);
                return None;
            }
            Ok(Attempt::Later) => {}
            Err(Failure(failure)) => cause = failure,
        }
        if has_ended || shared.arrivals.borrow().has_left_for_good(arrival.cluster, Instant::now())
        {
            break;
        }
        sleep(PROBE_EVERY).await;
    }
    let mut arrivals = shared.arrivals.borrow_mut();
    let mut gap = unavailable(&watched.name, format!("it was never read: {cause}"));
    if arrivals.left_at(arrival.cluster).is_some() {
        arrivals.release(arrival.cluster);
        // A kubeconfig is often written in steps, or edited once it is there.
        if arrivals.was_replaced(&arrival) {
            gap.reason = GapReason::NoSource;
            gap.detail = format!("its context was rewritten before it could be read: {cause}");
        }
    }
    watched.gaps.push(gap);
    is_ours.then_some(watched)
}

fn unavailable(name: &str, detail: String) -> Gap {
    Gap::new(format!("cluster {name}"), GapReason::Unavailable, detail)
}

enum Attempt {
    /// The kubeconfig does not name it just now.
    Later,
    Older,
    Synced(Box<Synced>),
}

struct Synced {
    client: Client,
    watch: Watch,
    detector: DeletionDetector,
    /// Why the audit log or the intake could not be started.
    no_requests: Option<Failure>,
}

async fn attempt(
    shared: &Shared<'_>,
    cluster: u64,
    is_ours: &mut bool,
) -> Result<Attempt, Failure> {
    let options = ConnectOptions::from(&shared.flags.cluster);
    let Some(context) = shared.arrivals.borrow().context_of(cluster) else {
        return Ok(Attempt::Later);
    };
    // The name may have passed to another cluster since the last look.
    let is_same = |known: &ContextDigest| known.name == context && known.cluster == cluster;
    if !contexts(&options)?.iter().any(is_same) {
        return Ok(Attempt::Later);
    }
    let client = Client::connect(ConnectOptions { context: Some(context), ..options }).await?;
    let kube_system = match client.presence(shared.config.connection.request_timeout).await {
        Presence::Answers(kube_system) => kube_system,
        Presence::Fails(cause) | Presence::Absent(cause) => {
            return Err(Failure(format!("{}: {cause}", client.server())));
        }
    };
    *is_ours |= is_younger_than_command(shared, &client, kube_system.as_ref());
    if !*is_ours {
        return Ok(Attempt::Older);
    }
    let namespaces = shared.flags.cluster.namespaces();
    let session = steps::session(client.clone(), &shared.config, namespaces.clone());
    let no_requests = shared.feed_requests_to(&session).await.err();
    let mut baseline = steps::baseline(&session, namespaces, shared.read_audit_logs()).await?;
    baseline.count_all_as_new();
    let detector =
        DeletionDetector::new(kube_system.map(|kube_system| kube_system.uid), Instant::now());
    let watch = Watch::new(session, baseline);
    Ok(Attempt::Synced(Box::new(Synced { client, watch, detector, no_requests })))
}

fn is_younger_than_command(
    shared: &Shared,
    client: &Client,
    kube_system: Option<&KubeSystem>,
) -> bool {
    let age = kube_system.map(|kube_system| client.clock().now().age_of(kube_system.created));
    age.is_some_and(|age| age <= shared.started.elapsed() + TIMESTAMP_ERROR)
}

async fn observe(
    shared: &Shared<'_>,
    arrival: &Arrival,
    Synced { client, mut watch, detector, no_requests }: Synced,
    gaps: &mut Vec<Gap>,
) -> Result<Report, SessionError> {
    gaps.extend(no_requests.map(|Failure(cause)| Gap::new("audit", GapReason::Unreadable, cause)));
    let synced = Instant::now();
    tracing::info!(context = arrival.context, "watching the new cluster");
    let to_the_end = async {
        let (ending, _) = watch.baseline.follow(&watch.session, shared.ended()).await;
        watch.settle(ending, &shared.config, shared.read_audit_logs()).await
    };
    let gone = tokio::select! {
        gone = wait_until_gone(shared, arrival.cluster, &client, detector) => Some(gone),
        settled = to_the_end => settled.map(|()| None)?,
        () = shared.cut_short() => None,
    };
    let until = gone.as_ref().map_or_else(Instant::now, |gone| gone.last_answer);
    let snapshot = if let Some(gone) = &gone {
        tracing::info!(context = arrival.context, "the cluster is gone");
        if gone.is_replaced || gone.context_removed.is_some() {
            shared.arrivals.borrow_mut().release(arrival.cluster);
        }
        if let Some((silence, cause)) = &gone.outage {
            let detail = format!(
                "it stopped answering {} before its context was removed or the command ended: {cause}",
                format::span(*silence)
            );
            gaps.push(unavailable(&arrival.context, detail));
        }
        sum_up_deleted(watch, gone, &shared.flags.report).await?
    } else {
        watch.sum_up(&shared.config, &shared.flags.report).await?
    };
    let (until_synced, watched) = (synced - arrival.at, until - synced);
    Ok(Report { snapshot, until_synced, watched, is_gone: gone.is_some() })
}

async fn wait_until_gone(
    shared: &Shared<'_>,
    cluster: u64,
    client: &Client,
    mut detector: DeletionDetector,
) -> Gone {
    loop {
        let presence = client.presence(shared.config.connection.request_timeout).await;
        let hints = Hints {
            context_removed: shared.arrivals.borrow().left_at(cluster),
            command_ended: shared.ending.borrow().map(|(_, at)| at),
            latest_arrival: shared.arrivals.borrow().latest,
        };
        if let Some(gone) = detector.note(presence, hints, Instant::now()) {
            return gone;
        }
        sleep(2 * PROBE_EVERY).await;
    }
}

async fn sum_up_deleted(
    mut watch: Watch,
    gone: &Gone,
    flags: &ReportFlags,
) -> Result<Snapshot, SessionError> {
    let mut last = watch.last_snapshot().await?;
    // What the teardown froze is no longer counted as pending, but will never be confirmed either.
    let suspects = watch.session.with_engine(|engine, _| engine.suspects().count()).await?;
    last.pending = suspects.saturating_sub(last.findings.len() + last.ignored.len());
    let now = watch.session.clock().now().wall;
    let wall = |moment: Instant| now - moment.elapsed();
    watch.baseline.excuse_teardown(&mut last, wall(gone.last_answer));
    let mut snapshot = watch.baseline.sum_up(&last);
    let began = gone.context_removed.filter(|removed| gone.last_answer - *removed <= MAX_TEARDOWN);
    if let Some(began) = began {
        ignore_since(&mut snapshot, wall(began));
    }
    let teardown = began.map_or(gone.last_answer, |began| began.min(gone.last_answer)).elapsed();
    let mut pending = watch.session.pending().await?;
    pending.retain(|pending| pending.age >= teardown);
    unsettled::add_gap(&mut snapshot, pending, flags, DELETED_TOO_SOON);
    Ok(snapshot)
}

fn ignore_since(snapshot: &mut Snapshot, teardown: Wall) {
    for late in snapshot.findings.extract_if(.., |finding| finding.since > teardown) {
        let ignored_because = Some(IN_TEARDOWN.to_owned());
        snapshot.ignored.push(Arc::new(Finding { ignored_because, ..Finding::clone(&late) }));
    }
}
