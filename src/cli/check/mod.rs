//! `plumbline check`: one report, on the cluster or on what was saved from one.

mod saved;
mod trace;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::Level;

use super::signals::Stop;
use super::{Failure, Outcome, block_on, deliver, namespaces, output, progress, unsettled};
use crate::checks::Mode;
use crate::cli::flags::{Check, DEFAULT_LISTEN};
use crate::config::Config;
use crate::daemon::logging;
use crate::daemon::server::{self, AllowedHosts, Listeners, Site};
use crate::daemon::session::{Options, Session};
use crate::finding::snapshot::Snapshot;
use crate::outputs::text::Occasion;
use crate::sources::cluster::Client;

pub fn run(flags: &Check) -> Outcome {
    logging::init(flags.log.log_format, Level::ERROR);
    let mut config = flags.config.load_for_one_report()?;
    config.since = flags.since;
    config.thresholds.incident_hold = flags.since.unwrap_or(config.thresholds.incident_hold);
    let config = Arc::new(config);
    let inputs = flags.paths.iter().chain(&flags.audit_logs).chain(flags.config.files());
    deliver::prepare(&flags.report, inputs.map(PathBuf::as_path))?;
    let listener = flags.serve.then(|| bind(flags.listen)).transpose()?;
    let client_timeout = config.connection.client_timeout;

    let (mut snapshot, subject) = if flags.paths.is_empty() {
        block_on(look_at_cluster(flags, config))?
    } else {
        let paths = [&flags.paths[..], &flags.audit_logs].concat();
        saved::look_at(&paths, config, flags.cluster.namespaces())?
    };
    if flags.trace_source {
        block_on(async {
            trace::add_sources(&mut snapshot).await;
            Ok(())
        })?;
    }
    let exit = deliver::report(&snapshot, &Occasion { subject, one_look: true }, &flags.report)?;
    if let Some(listener) = listener {
        block_on(serve(
            listener,
            AllowedHosts::new(&flags.allowed_hosts),
            snapshot,
            client_timeout,
        ))?;
    }
    Ok(exit)
}

async fn look_at_cluster(
    flags: &Check,
    config: Arc<Config>,
) -> Result<(Snapshot, String), Failure> {
    let client = Client::connect((&flags.cluster).into()).await?;
    let (server, timeout) = (client.server().to_owned(), unsettled::timeout(&config));
    let scope = namespaces::choose(&flags.cluster, &client, &config).await;
    let namespaces = scope.namespaces.clone();
    let session = Session::start(
        client,
        Options { config: config.clone(), namespaces, all_labels: false, mode: Mode::OneLook },
    );
    let snapshot = progress::during(&session, async {
        saved::add_audit_logs(&flags.audit_logs, &session).await?;
        session.ready().await?;
        // The first lists are consistent reads. A verdict that has to wait rests on the watches.
        let first = session.settled(Duration::ZERO).await?;
        session.settled(timeout).await?;
        if first.pending > 0 {
            session.begin_catching_up();
            session.caught_up().await;
        }
        Ok::<_, Failure>(session.last_snapshot().await?)
    });
    let mut snapshot = snapshot.await?;
    let mut pending = session.pending().await?;
    pending.retain(|pending| unsettled::is_overdue(pending, &config));
    unsettled::add_gap(&mut snapshot, pending, &flags.report, unsettled::TIMED_OUT);
    let missing = namespaces::missing(&session, scope.namespaces.clone()).await?;
    namespaces::add_gaps(&mut snapshot, &missing);
    let subject = format!("Read {} from {server}.", progress::objects(&snapshot));
    let subject = scope.explain(&mut snapshot, subject);
    Ok((snapshot, subject))
}

/// A daemon on the same machine may hold the usual port.
fn bind(asked: Option<SocketAddr>) -> Result<Listeners, Failure> {
    let any_port = |_| Listeners::bind((Ipv4Addr::LOCALHOST, 0).into(), None);
    Ok(match asked {
        Some(address) => Listeners::bind(address, None)?,
        None => Listeners::bind(DEFAULT_LISTEN.parse()?, None).or_else(any_port)?,
    })
}

async fn serve(
    listener: Listeners,
    hosts: AllowedHosts,
    snapshot: Snapshot,
    timeout: Duration,
) -> Result<(), Failure> {
    let mut stop = Stop::listen()?;
    output::note(&format!(
        "The page is at http://{}/ until you press Ctrl-C.",
        listener.addresses.page
    ));
    let site = Site::fixed(Arc::new(snapshot));
    tokio::select! {
        () = stop.asked() => Ok(()),
        Err(error) = server::serve(listener, hosts, site, timeout) => Err(error.into()),
    }
}
