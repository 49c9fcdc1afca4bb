//! What `kubectl drain` would do with each pod of a node.
//!
//! Two parties decide. kubectl refuses some pods unless a flag allows them; the API server then
//! weighs each eviction against the PodDisruptionBudgets.

use hashbrown::HashMap;
use serde::Serialize;

use crate::finding::ObjectRef;
use crate::format;
use crate::k8s::resources::{
    DAEMON_SETS, JOBS, PDBS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS,
};
use crate::model::cluster::Cluster;
use crate::model::ownership::{Index, Owner, Verdict};
use crate::model::pdb::Pdb;
use crate::model::pod::{Phase, Pod};
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::model::value_hash;
use crate::waits::Eviction;

const FORCE: &str = "--force";
const IGNORE_DAEMON_SETS: &str = "--ignore-daemonsets";
const DELETE_EMPTY_DIR: &str = "--delete-emptydir-data";

#[derive(Debug, Serialize)]
pub struct Row {
    pub pod: ObjectRef,
    /// kubectl refuses the whole drain unless it has each of these flags.
    pub needs: Vec<&'static str>,
    /// What happens once it has them.
    pub outcome: Outcome,
    /// Whether a controller would make a new pod. Left out if that is unknown or beside the point.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<bool>,
    pub because: Vec<String>,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The server refuses the eviction, and the drain gives up.
    Fails,
    /// The drain retries for as long as a PDB says no.
    Blocked,
    /// It is evicted, but its node is not ready, so it stays Terminating and the drain waits.
    Stuck,
    Unknown,
    /// It is evicted, and nothing makes a new one.
    Lost,
    Evicted,
    /// It stays on the node.
    Skipped,
}

pub fn of(cluster: &Cluster, index: &Index, node: &str) -> Vec<Row> {
    let pods = cluster.entries(PODS).filter_map(|entry| Some((entry, entry.object.pod()?)));
    let mut pods: Vec<_> = pods.filter(|(_, pod)| pod.node.as_deref() == Some(node)).collect();
    pods.sort_by_key(|(entry, _)| (entry.object.namespace(), &entry.object.name));
    // Kubernetes itself removes the terminating pods of a node that is marked out of service.
    let is_unready = index.node(node).is_some_and(|node| !node.ready && !node.out_of_service);
    let mut drain = Drain { cluster, index, is_unready, charged: HashMap::new() };
    let mut rows: Vec<Row> = pods.into_iter().map(|(entry, pod)| drain.row(entry, pod)).collect();
    rows.sort_by_key(|row| (row.outcome, row.replaced != Some(false), row.needs.is_empty()));
    rows
}

struct Drain<'d, 'a> {
    cluster: &'d Cluster,
    index: &'d Index<'a>,
    is_unready: bool,
    /// How many evictions each PDB has been asked for.
    charged: HashMap<Uid, i32>,
}

impl Row {
    fn need(&mut self, flag: &'static str, because: impl Into<String>) {
        self.needs.push(flag);
        self.because.push(because.into());
    }

    fn end(&mut self, outcome: Outcome, because: impl Into<String>) {
        self.outcome = outcome;
        self.because.push(because.into());
    }
}

impl Drain<'_, '_> {
    fn row(&mut self, entry: Entry, pod: &Pod) -> Row {
        let mut row = Row {
            pod: entry.into(),
            needs: Vec::new(),
            outcome: Outcome::Evicted,
            replaced: None,
            because: Vec::new(),
        };
        let finished = pod.phase == Phase::Finished;
        if !finished {
            self.filter_daemon_set(entry, &mut row);
        }
        if row.outcome != Outcome::Evicted {
            return row;
        }
        if pod.common.mirror {
            row.end(Outcome::Skipped, "it mirrors a static pod");
        } else if finished {
            row.because.push("it has finished".to_owned());
        } else {
            // Without a grace period the server does not wait for the kubelet.
            let stays = self.is_unready && !pod.common.zero_grace;
            self.judge_replacement(entry, stays, &mut row);
            if pod.common.uses_empty_dir {
                row.need(DELETE_EMPTY_DIR, "its emptyDir data would be lost");
            }
            if pod.phase != Phase::Pending && entry.object.deletion.is_none() {
                self.weigh_pdbs(entry, &mut row);
            }
            if stays && row.outcome >= Outcome::Unknown {
                let why =
                    "the node is not ready, so the pod stays Terminating until its kubelet answers";
                row.end(Outcome::Stuck, why);
            }
            if row.outcome == Outcome::Evicted && row.replaced == Some(false) {
                row.outcome = Outcome::Lost;
            }
        }
        row
    }

    /// kubectl looks the DaemonSet up by name, and never compares the uid.
    fn filter_daemon_set(&self, entry: Entry, row: &mut Row) {
        let controller = entry.object.controller();
        let Some(owner) =
            controller.filter(|it| it.kind == "DaemonSet" && it.api_version == "apps/v1")
        else {
            return;
        };
        let (namespace, name) = (entry.object.namespace(), &owner.name);
        if self.index.named(DAEMON_SETS, namespace, name).is_some() {
            row.need(IGNORE_DAEMON_SETS, format!("it belongs to DaemonSet {name}"));
            row.outcome = Outcome::Skipped;
        } else if self.cluster.coverage.is_listed(DAEMON_SETS, namespace) {
            row.needs.push(FORCE);
        } else {
            row.end(Outcome::Unknown, "DaemonSets could not be read");
        }
    }

    fn judge_replacement(&self, entry: Entry, stays: bool, row: &mut Row) {
        let Some(reference) = entry.object.controller() else {
            row.replaced = Some(false);
            return match &entry.object.meta.extras().former_controller {
                Some(former) => {
                    row.need(FORCE, format!("it has lost its controller, {}", former.name))
                }
                None => row.need(FORCE, "it has no controller"),
            };
        };
        let (replaced, state) = match self.cluster.verdict(entry.object.namespace(), reference) {
            Verdict::Present(owner) if owner.object.deletion.is_some() => {
                (Some(false), "is being deleted")
            }
            Verdict::Present(owner) => match owner.api.resource.as_str() {
                STATEFUL_SETS if stays => (Some(false), "makes no new one until this one is gone"),
                STATEFUL_SETS | REPLICA_SETS | REPLICATION_CONTROLLERS => {
                    (Some(true), "makes a new one")
                }
                JOBS => (Some(true), "makes a new one, if its backoff limit allows"),
                _ => (None, "controls it, and may or may not make a new one"),
            },
            Verdict::Absent(_) | Verdict::Frozen(_, Owner::Gone(_)) => (Some(false), "is gone"),
            Verdict::Misdirected(_) | Verdict::Frozen(_, Owner::Alive(_)) => {
                (None, "exists, but the reference to it is broken")
            }
            Verdict::Unknown | Verdict::Frozen(_, Owner::Unknown) => (None, "was not read"),
        };
        row.replaced = replaced;
        row.because.push(format!("{} {} {state}", reference.kind, reference.name));
    }

    fn weigh_pdbs(&mut self, entry: Entry, row: &mut Row) {
        let namespace = entry.object.namespace();
        if !self.cluster.coverage.is_listed(PDBS, namespace) {
            return row.end(Outcome::Unknown, "PodDisruptionBudgets could not be read");
        }
        let labels = entry.object.meta.extras().labels.iter();
        let labels =
            Vec::from_iter(labels.map(|(key, value)| (value_hash(key), value_hash(value))));
        let (named, pdb) = match Eviction::of(entry, &labels, self.cluster) {
            Eviction::Free => return,
            Eviction::Charged(named, pdb) => (named, pdb),
            Eviction::Ambiguous(budgets) => {
                let names = format::list(budgets.iter().map(|it| &it.object.name));
                return row
                    .end(Outcome::Fails, format!("PDBs {names} select it, and only one may"));
            }
        };
        let Pdb { disruptions_allowed, healthy, wanted_healthy, .. } = *pdb;
        let name = &named.object.name;
        let charged = self.charged.entry(named.object.uid).or_default();
        *charged += 1;
        if !pdb.observed {
            row.end(Outcome::Blocked, format!("PDB {name} has not been processed yet"));
        } else if disruptions_allowed <= 0 {
            let counts = format!("{healthy} healthy, {wanted_healthy} needed");
            row.end(Outcome::Blocked, format!("PDB {name} allows no disruption ({counts})"));
        } else if *charged > disruptions_allowed {
            let pace = format!("PDB {name} lets {disruptions_allowed} go at a time");
            row.because.push(format!("{pace}, so it waits until a replacement is ready"));
        }
    }
}
