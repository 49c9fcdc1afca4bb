//! `run --ephemeral-cluster`: watches each cluster that the command adds to the kubeconfig.
//!
//! ```text
//! kubeconfig ──▶ arrivals ──▶ a life for each cluster, ended by its lookout ──▶ summary
//! ```

mod arrivals;
mod life;
mod lookout;
mod stage;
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
use life::Life;
use stage::Stage;

const READ_KUBECONFIG_EVERY: Duration = Duration::from_millis(100);
const NO_CLUSTER: &str = "no cluster of the command's was watched, so nothing was checked";

pub async fn run(flags: &Run, config: Arc<Config>) -> Result<(Ending, Outcome), Failure> {
    let options = ConnectOptions::from(&flags.cluster);
    let arrivals = Arrivals::new(&contexts(&options)?, options.context.clone());
    let mut signals = Signals::listen()?;
    let stage = Stage {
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
        stage.ending.send_replace(Some((ending, Instant::now())));
        signals.stop().await;
        stage.is_cut_short.send_replace(true);
        std::future::pending::<Result<Vec<Life>, Failure>>().await
    };
    let lives = tokio::select! {
        failed = waiting => failed?,
        lives = follow_clusters(&stage, &options) => lives,
    };
    let (ending, ended_at) = stage.ended().await;
    let has_watched = lives.iter().any(|life| life.report.is_some());
    let (snapshot, subject) =
        summary::sum_up(lives, &stage.config, ended_at - stage.started, ending.code);
    let verdict =
        deliver::report(&snapshot, &RunSummary { subject, one_look: false }, &flags.report);
    if verdict.is_ok() && !has_watched {
        return Ok((ending, Err(Failure(NO_CLUSTER.to_owned()))));
    }
    Ok((ending, verdict))
}

/// Until the command and every cluster's watch have ended. In the order of their arrival.
async fn follow_clusters(stage: &Stage<'_>, options: &ConnectOptions) -> Vec<Life> {
    let (mut following, mut lives) = (FuturesUnordered::new(), Vec::<Life>::new());
    loop {
        // Asked first, so that the kubeconfig is read once more after the command's last write.
        let has_ended = stage.ending.borrow().is_some();
        match contexts(options) {
            Ok(contexts) => {
                let arrived = stage.arrivals.borrow_mut().look(&contexts, Instant::now());
                following.extend(arrived.into_iter().map(|arrival| life::follow(stage, arrival)));
            }
            // It may be half written.
            Err(error) => stage.arrivals.borrow_mut().unreadable = Some(error.0),
        }
        if has_ended && following.is_empty() {
            lives.sort_by_key(|life| life.arrived);
            lives.extend(stage.arrivals.borrow().unreadable.as_deref().map(Life::unnamed));
            return lives;
        }
        tokio::select! {
            Some(life) = following.next() => lives.extend(life),
            () = tokio::time::sleep(READ_KUBECONFIG_EVERY) => {}
        }
    }
}
