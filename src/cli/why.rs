//! `plumbline why`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use tracing::Level;

use super::dump::Dump;
use super::{Exit, Failure, Outcome, block_on, output, progress};
use crate::cli::flags::Why;
use crate::config::Config;
use crate::context::Mode;
use crate::daemon::logging;
use crate::daemon::session::{Options, Session};
use crate::evidence::Investigation;
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::k8s::resources::{EVENTS, NAMESPACES, NODES, PODS};
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::cluster::Cluster;
use crate::model::coverage::GapReason;
use crate::model::facts::{Facts, Field, ObjectFacts, Query, Selector};
use crate::model::table::Entry;
use crate::model::time::Now;
use crate::model::uid::Uid;
use crate::outputs::terminal::Layout;
use crate::outputs::why::print::Answer;
use crate::outputs::why::{WhyReport, findings, target, users};
use crate::sources::cluster::Client;

/// For the reads that confirm suspicions and fetch their evidence.
const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_INVESTIGATION: Duration = Duration::from_secs(5);
const ONE_NAMESPACE: &str = "an object is in one namespace; give -n once";

/// The object that was asked about.
#[derive(Clone)]
struct Target {
    api: Arc<ApiType>,
    namespace: Name,
    name: Name,
}

pub fn run(flags: &Why) -> Outcome {
    logging::init(flags.log.log_format, Level::ERROR);
    let (resource, name) = target::split(&flags.object).map_err(Failure)?;
    let config = flags.config.load_for_one_report()?;
    let answer = if flags.from.is_empty() {
        block_on(ask_cluster(flags, config, resource, name))?
    } else {
        ask_dump(flags, config, resource, name)?
    };
    match flags.output.as_str() {
        "json" => output::print(&answer.json())?,
        _ => output::print(
            answer.text(Layout { verbose: flags.verbose, ..output::layout() }).as_bytes(),
        )?,
    }
    Ok(if answer.coverage.complete { Exit::Clean } else { Exit::Blind })
}

async fn ask_cluster(
    flags: &Why,
    mut config: Config,
    resource: &str,
    name: &str,
) -> Result<Answer, Failure> {
    // Only the suspicions about this object are worth waiting for, so they are settled below.
    let settle = config.settle.replace(Duration::ZERO).unwrap_or_default();
    let config = Arc::new(config);
    let client = Client::connect((&flags.cluster).into()).await?;
    let catalog = client.catalog(&config).await?;
    let api = target::resolve(&catalog, resource).map_err(Failure)?.clone();
    let namespaces = match &flags.cluster.namespaces()[..] {
        [] if api.namespaced => vec![client.default_namespace().into()],
        [_, _, ..] if api.namespaced => return Err(Failure(ONE_NAMESPACE.to_owned())),
        named if api.namespaced => named.to_vec(),
        // As in kubectl, -n means nothing here. Half a node's pods would be a wrong answer.
        _ if api.resource == NAMESPACES && crate::cli::flags::is_namespace(name) => {
            vec![name.into()]
        }
        _ => Vec::new(),
    };
    let namespace = namespaces.first().filter(|_| api.namespaced).cloned().unwrap_or_default();
    // PDBs select pods by their labels.
    let all_labels = api.resource == NODES;
    let target = Target { api, namespace, name: name.into() };
    let session =
        Session::start(client, Options { config, namespaces, all_labels, mode: Mode::OneLook });
    let pods = catalog.types().iter().find(|api| api.resource == PODS);
    progress::during(&session, async {
        session.ready().await?;
        let naming = pods_naming(&target, pods, &session).await;
        let first = look(&session, &target, naming.clone()).await?;
        let onset = first.findings.iter().map(|finding| finding.since).max();
        let age = onset.map(|since| (first.generated_at - since).to_std().unwrap_or_default());
        let Some(rest) = age.and_then(|age| settle.checked_sub(age)).filter(|rest| !rest.is_zero())
        else {
            return Ok(first);
        };
        tokio::time::sleep(rest).await;
        // An object that has gone meanwhile was only on its way out.
        let Ok(mut second) = look(&session, &target, naming).await else {
            return Ok(Answer { findings: Vec::new(), ..first });
        };
        second.findings.retain(|finding| first.findings.iter().any(|known| known.id == finding.id));
        Ok::<_, Failure>(second)
    })
    .await
}

async fn pods_naming(
    target: &Target,
    pods: Option<&Arc<ApiType>>,
    session: &Session,
) -> Option<HashSet<Uid>> {
    let field = users::field_for(&target.api.resource)?;
    let namespace = target.namespace.clone();
    let query = Query { api: pods?.clone(), namespace, selector: Selector::All };
    let Facts::Objects(all) = session.objects(&query).await.ok()? else { return None };
    let naming = all.iter().filter(|pod| pod.values(field).any(|used| *used == target.name));
    Some(naming.map(|pod| pod.uid).collect())
}

async fn look(
    session: &Session,
    target: &Target,
    naming: Option<HashSet<Uid>>,
) -> Result<Answer, Failure> {
    session.settled(MAX_WAIT).await?;
    let give_up = Instant::now() + MAX_INVESTIGATION;
    // Explaining a deletion asks for evidence, and one answer can call for another read.
    loop {
        let (target, naming) = (target.clone(), naming.clone());
        let looking = session.with_engine(move |engine, now| {
            let answer = engine.inspect(now, |sweep| {
                let (cluster, mut snapshot) = (sweep.context.cluster, engine.snapshot(now));
                // These are about evidence that only the checks use.
                snapshot.coverage.gaps.retain(|gap| gap.reason != GapReason::NoSource);
                match cluster.find_name(&target.api.resource, &target.namespace, &target.name) {
                    Some(entry) => {
                        Ok(answer(&sweep.investigate(), entry, snapshot, naming.as_ref()))
                    }
                    None => Err(not_found(&target, cluster, &snapshot)),
                }
            });
            (answer, engine.snapshot(now).is_investigating)
        });
        let (answer, is_investigating) = looking.await?;
        if !is_investigating || Instant::now() > give_up {
            return answer;
        }
        session.settled(Duration::from_millis(200)).await?;
    }
}

fn ask_dump(flags: &Why, config: Config, resource: &str, name: &str) -> Result<Answer, Failure> {
    let namespaces = flags.cluster.namespaces();
    // The type is known for certain only once the dump is read, and it can be read only once.
    let word = resource.to_lowercase();
    let may_be_config = ["cm", "configmap", "secret"].iter().any(|start| word.starts_with(start));
    let mut uses: Vec<(Field, Uid)> = Vec::new();
    let mut note_uses = |pod: &ObjectFacts| {
        let naming = pod.fields.iter().filter(|(_, used)| used == name);
        uses.extend(naming.map(|(field, _)| (*field, pod.uid)));
    };
    let on_facts = may_be_config.then_some(&mut note_uses as &mut dyn FnMut(&ObjectFacts));
    let dump = Dump::for_why(&flags.from, Arc::new(config), on_facts)?;

    let cluster = dump.engine.cluster();
    let api = target::resolve(&cluster.catalog, resource)
        .map_err(|_| Failure(format!("the dump has no resource type {resource:?}")))?;
    let entry = find_in_dump(cluster, api, &namespaces, name)?;
    let naming = users::field_for(&api.resource).map(|wanted| {
        uses.iter().filter(|(field, _)| *field == wanted).map(|(_, pod)| *pod).collect()
    });
    let snapshot = dump.snapshot();
    let now = Now::new(Duration::ZERO, snapshot.generated_at);
    let mut answer = dump
        .engine
        .inspect(now, |sweep| answer(&sweep.investigate(), entry, snapshot, naming.as_ref()));
    answer.dump = Some(dump.subject());
    Ok(answer)
}

/// A dump has no current namespace, so a name that only one namespace has needs no `-n`.
fn find_in_dump<'a>(
    cluster: &'a Cluster,
    api: &ApiType,
    namespaces: &[Name],
    name: &str,
) -> Result<Entry<'a>, Failure> {
    let resource = &api.resource;
    let wanted = match namespaces {
        [_, _, ..] if api.namespaced => return Err(Failure(ONE_NAMESPACE.to_owned())),
        named => named.first().filter(|_| api.namespaced),
    };
    let mut found: Vec<Entry> = cluster.entries(resource).collect();
    found.retain(|entry| {
        &*entry.object.name == name && wanted.is_none_or(|home| entry.object.namespace() == home)
    });
    found
        .sort_by_key(|entry| (entry.object.namespace(), std::cmp::Reverse(entry.object.created())));
    found.dedup_by_key(|entry| entry.object.namespace());
    let place = wanted.map(|home| format!(" in namespace {home}")).unwrap_or_default();
    match found[..] {
        [only] => Ok(only),
        [] => Err(Failure(format!("the dump has no {resource} {name:?}{place}"))),
        _ => {
            let homes = format::list(found.iter().map(|entry| entry.object.namespace()));
            Err(Failure(format!("the dump has {resource} {name:?} in {homes}; choose one with -n")))
        }
    }
}

fn answer<'a>(
    investigation: &Investigation<'a, '_>,
    entry: Entry<'a>,
    snapshot: Snapshot,
    naming: Option<&HashSet<Uid>>,
) -> Answer {
    Answer {
        version: 1,
        generated_at: snapshot.generated_at,
        why: WhyReport::about(investigation, entry, naming),
        findings: findings::about(
            investigation.context.cluster,
            investigation.index,
            entry,
            &snapshot,
        ),
        coverage: snapshot.coverage,
        dump: None,
    }
}

fn not_found(target: &Target, cluster: &Cluster, snapshot: &Snapshot) -> Failure {
    let Target { api, namespace, name } = target;
    let (resource, name) = (&api.resource, name.as_str());
    let gap = snapshot.coverage.gaps.iter().find(|gap| gap.resource == **resource);
    let place =
        if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
    Failure(match gap {
        Some(gap) => {
            format!("cannot look at {resource}{place} ({}): {}", gap.reason.name(), gap.detail)
        }
        None if *resource != EVENTS && cluster.coverage.is_listed(resource, namespace) => {
            format!("{resource} {name:?} not found{place}")
        }
        None => format!("Plumbline does not follow the owners of {resource}"),
    })
}
