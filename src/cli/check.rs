//! `plumbline check`: one report, on the cluster or on what was saved from one.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::Level;

use super::runtime::StopSignals;
use super::{Failure, Outcome, block_on, deliver, namespaces, output, progress, unsettled};
use crate::cli::dump::Dump;
use crate::cli::flags::{Check, DEFAULT_LISTEN};
use crate::cli::progress::Progress;
use crate::config::Config;
use crate::context::Mode;
use crate::daemon::logging;
use crate::daemon::server::{self, AllowedHosts, Listeners, Site};
use crate::daemon::session::{Options, Session};
use crate::finding::Source;
use crate::finding::snapshot::Snapshot;
use crate::model::coverage::{Gap, GapReason};
use crate::model::observation::{Observation, RequestSource};
use crate::model::request::Calls;
use crate::outputs::printable;
use crate::outputs::text::RunSummary;
use crate::sources::cluster::Client;
use crate::sources::dump::read_audit;
use crate::sources::registry::Tracer;

const BATCH: usize = 1024;
/// Findings come worst first, so the images of the worst are traced.
const MAX_IMAGES: usize = 200;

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

    let mut manifests = None;
    let (mut snapshot, subject) = if flags.paths.is_empty() {
        block_on(look_at_cluster(flags, config))?
    } else {
        let paths = [&flags.paths[..], &flags.audit_logs].concat();
        let dump = Dump::for_checks(&paths, config, flags.cluster.namespaces())?;
        manifests = dump.manifests();
        (dump.snapshot(), dump.subject())
    };
    if flags.trace_source {
        block_on(async {
            trace_sources(&mut snapshot).await;
            Ok(())
        })?;
    }
    let exit = deliver::report(
        &snapshot,
        &RunSummary { subject, one_look: true, manifests },
        &flags.report,
    )?;
    if let Some(listener) = listener {
        let hosts = AllowedHosts::new(&flags.allowed_hosts);
        block_on(serve(listener, hosts, snapshot, client_timeout))?;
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
        add_audit_logs(&flags.audit_logs, &session).await?;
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
    let mut stop = StopSignals::listen()?;
    output::note(&format!(
        "The page is at http://{}/ until you press Ctrl-C.",
        listener.addresses.page
    ));
    let site = Site::fixed(Arc::new(snapshot));
    tokio::select! {
        () = stop.received() => Ok(()),
        Err(error) = server::serve(listener, hosts, site, timeout) => Err(error.into()),
    }
}

/// The logs are read once the cluster is, so that a request meets the objects that it names.
async fn add_audit_logs(paths: &[PathBuf], session: &Session) -> Result<(), Failure> {
    if paths.is_empty() {
        return Ok(());
    }
    let (paths, inbox) = (paths.to_vec(), session.inbox());
    inbox.send(vec![Observation::RequestSource(RequestSource::Audit)]).await?;
    session.ready().await?;
    let reading = tokio::task::spawn_blocking(move || {
        let mut batch = Vec::new();
        read_audit(&paths, Calls::Wasteful, &mut |observation| {
            batch.push(observation);
            if batch.len() >= BATCH {
                // A dead engine fails the last send too.
                let _ = inbox.blocking_send(std::mem::take(&mut batch));
            }
        })?;
        Ok(inbox.blocking_send(batch)?)
    });
    reading.await?
}

/// `--trace-source`: from each actor's image to its repository and commit. An image that cannot be
/// traced becomes a gap that says why.
async fn trace_sources(snapshot: &mut Snapshot) {
    let mut tracer = Tracer::default();
    let progress = Progress::default();
    let mut sources: BTreeMap<String, Option<Source>> = BTreeMap::new();
    let gaps = &mut snapshot.coverage.gaps;
    for actor in snapshot.findings.iter_mut().flat_map(|finding| &mut Arc::make_mut(finding).actors)
    {
        // Which of a pod's containers made the call is not always known.
        for image in actor.image.iter().flat_map(|all| all.split(", ")) {
            if !sources.contains_key(image) {
                progress.show(&format!("Tracing {}", printable(image)));
                let traced = if sources.len() < MAX_IMAGES {
                    tracer.trace(image).await.map_err(|error| (error.reason(), error.to_string()))
                } else {
                    Err((GapReason::Excluded, format!("only {MAX_IMAGES} images are traced")))
                };
                let gap =
                    |(reason, why)| gaps.push(Gap::new(format!("image {image}"), reason, why));
                sources.insert(image.to_owned(), traced.map_err(gap).ok());
            }
            actor.sources.extend(sources[image].clone());
        }
    }
    if sources.is_empty() {
        gaps.push(Gap::new("image sources", GapReason::NoSource, "no finding names an image"));
    }
    snapshot.coverage.complete &= !gaps.iter().any(|gap| gap.reason.is_blindness());
}
