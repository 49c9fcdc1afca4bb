//! `run --ephemeral-cluster`: watches each cluster that the command adds to the kubeconfig.
//!
//! ```text
//! kubeconfig ──▶ arrivals ──▶ each cluster is watched until its deletion ──▶ summary
//! ```

mod arrivals;
mod cluster;
mod deletion;
mod shared;
mod summary;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::child::{self, Ending, Signals};
use crate::cli::flags::Run;
use crate::cli::{Failure, Outcome, deliver};
use crate::config::Config;
use crate::outputs::text::RunSummary;
use crate::sources::cluster::{ConnectOptions, contexts};
use arrivals::Arrivals;
use cluster::WatchedCluster;
use shared::Shared;

const READ_KUBECONFIG_EVERY: Duration = Duration::from_millis(100);
const NO_CLUSTER: &str = "no cluster of the command's was watched, so nothing was checked";

pub async fn run(flags: &Run, config: Arc<Config>) -> Result<(Ending, Outcome), Failure> {
    let options = ConnectOptions::from(&flags.cluster);
    let arrivals = Arrivals::new(&contexts(&options)?, options.context.clone());
    let mut signals = Signals::listen()?;
    let shared = Shared {
        flags,
        config,
        started: Instant::now(),
        arrivals: RefCell::new(arrivals),
        ending: Default::default(),
        is_cut_short: Default::default(),
        requests: Default::default(),
    };
    let child = child::start(&flags.command)?;
    let waiting = async {
        let ending = child::wait(child, &mut signals).await?;
        shared.ending.send_replace(Some((ending, Instant::now())));
        signals.stop().await;
        shared.is_cut_short.send_replace(true);
        std::future::pending::<Result<Vec<WatchedCluster>, Failure>>().await
    };
    let clusters = tokio::select! {
        failed = waiting => failed?,
        clusters = follow_clusters(&shared, &options) => clusters,
    };
    let (ending, ended_at) = shared.ended().await;
    let has_watched = clusters.iter().any(|watched| watched.report.is_some());
    let (snapshot, subject) =
        summary::sum_up(clusters, &shared.config, ended_at - shared.started, ending.code);
    let verdict =
        deliver::report(&snapshot, &RunSummary { subject, ..RunSummary::default() }, &flags.report);
    if verdict.is_ok() && !has_watched {
        return Ok((ending, Err(Failure(NO_CLUSTER.to_owned()))));
    }
    Ok((ending, verdict))
}

/// Until the command and every cluster's watch have ended. In the order of their arrival.
async fn follow_clusters(shared: &Shared<'_>, options: &ConnectOptions) -> Vec<WatchedCluster> {
    let (mut following, mut clusters) = (FuturesUnordered::new(), Vec::<WatchedCluster>::new());
    loop {
        // Asked first, so that the kubeconfig is read once more after the command's last write.
        let has_ended = shared.ending.borrow().is_some();
        match contexts(options) {
            Ok(contexts) => {
                let arrived = shared.arrivals.borrow_mut().update(&contexts, Instant::now());
                following
                    .extend(arrived.into_iter().map(|arrival| cluster::follow(shared, arrival)));
            }
            // It may be half written.
            Err(error) => shared.arrivals.borrow_mut().unreadable = Some(error.0),
        }
        if has_ended && following.is_empty() {
            clusters.sort_by_key(|watched| watched.arrived);
            clusters.extend(
                shared.arrivals.borrow().unreadable.as_deref().map(WatchedCluster::unnamed),
            );
            return clusters;
        }
        tokio::select! {
            Some(watched) = following.next() => clusters.extend(watched),
            () = tokio::time::sleep(READ_KUBECONFIG_EVERY) => {}
        }
    }
}
