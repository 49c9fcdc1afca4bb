//! Ties the daemon's history to its cluster, so that one cluster's past never joins another's.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::Failure;
use crate::daemon::session::{Options, Session};
use crate::finding::snapshot::Snapshot;
use crate::model::Name;
use crate::model::identity::ClusterIdentity;
use crate::outputs::history::{History, Restored};
use crate::sources::cluster::Client;

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// Another cluster can take the address while the daemon runs.
const VERIFY_EVERY: Duration = Duration::from_secs(300);
/// How often to ask again once all else can be read.
const LAST_ATTEMPTS: u32 = 5;

pub type Snapshots = watch::Sender<Arc<Snapshot>>;

/// What the last process left. A stored history waits until the cluster has been identified.
pub async fn restore(
    history: &History,
    client: &Client,
    options: Options,
    snapshots: &Snapshots,
) -> Result<Restored, Failure> {
    let failed = |error| Failure(format!("the history cannot be restored: {error}"));
    if history.was_claimed() {
        let cluster = match client.identity(&options.namespaces).await {
            Some(cluster) => cluster,
            None => await_cluster(client, options, snapshots).await,
        };
        history.claim(cluster).await.map_err(failed)?;
    }
    history.restored().await.map_err(failed)
}

/// Meanwhile a session with no restored state tells the outputs why the cluster cannot be read.
async fn await_cluster(
    client: &Client,
    options: Options,
    snapshots: &Snapshots,
) -> ClusterIdentity {
    let namespaces = options.namespaces.clone();
    let session = Session::start(client.clone(), options);
    let asking = async {
        let mut attempts = 0;
        while attempts < LAST_ATTEMPTS {
            tokio::time::sleep(RETRY_EVERY).await;
            if let Some(cluster) = client.identity(&namespaces).await {
                return cluster;
            }
            attempts += u32::from(session.snapshots().borrow().ready);
        }
        ClusterIdentity { server: client.server().to_owned(), ..ClusterIdentity::default() }
    };
    let only_gaps = |snapshot: Arc<Snapshot>| {
        let mut snapshot = Arc::unwrap_or_clone(snapshot);
        snapshot.ready = false;
        snapshot.findings.clear();
        snapshot.ignored.clear();
        Arc::new(snapshot)
    };
    tokio::select! {
        cluster = asking => cluster,
        never = relay(&session, snapshots, only_gaps) => match never {},
    }
}

/// Hands a session's snapshots to the outputs, which outlive it.
pub async fn relay(
    session: &Session,
    to: &Snapshots,
    shown: impl Fn(Arc<Snapshot>) -> Arc<Snapshot>,
) -> Infallible {
    let mut from = session.snapshots();
    loop {
        let snapshot = from.borrow_and_update().clone();
        to.send_replace(shown(snapshot));
        if from.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

/// Records which cluster a new file belongs to, and sets the file aside if that changes.
pub async fn keep_claimed(history: &History, client: &Client, namespaces: &[Name]) -> Infallible {
    if !history.is_durable() {
        return std::future::pending().await;
    }
    let mut is_claimed = history.was_claimed();
    loop {
        if is_claimed {
            tokio::time::sleep(VERIFY_EVERY).await;
        }
        if let Some(cluster) = client.identity(namespaces).await {
            is_claimed |= history.claim(cluster).await.is_ok();
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}
