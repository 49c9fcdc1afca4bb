//! What should be in the cluster, given the findings. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};
use kube::core::{ApiResource, GroupVersionKind};

use super::report::{ReportResult, message};
use super::tenant::{Notice, Tenant};
use crate::checks;
use crate::config::Config;
use crate::finding::snapshot::Snapshot;
use crate::finding::{Finding, ObjectRef, Severity};
use crate::k8s::resources::NAMESPACES;
use crate::model::catalog::{Catalog, Resolution};
use crate::model::cluster::Cluster;
use crate::model::own::{OWN_NAME, REPORT_APIS};
use crate::model::ownership::Index;
use crate::model::stable_hash;
use crate::model::uid::Uid;

pub const MAX_RESULTS: usize = 100;
/// So that one tenant's findings do not use up everyone's Events.
pub const MAX_EVENTS_PER_NAMESPACE: usize = 100;
pub const MAX_EVENTS: usize = 2000;
/// The API server refuses a longer note.
const MAX_NOTE: usize = 1024;

#[derive(Default)]
pub struct Plan {
    /// The namespaces of `-n`; empty for all.
    pub(super) scope: Vec<String>,
    /// Worst first.
    pub(super) events: Vec<PlannedEvent>,
    pub(super) events_left_out: u64,
    /// By namespace; the cluster's report is under the empty name.
    pub(super) reports: BTreeMap<String, Vec<ReportResult>>,
    /// The served report types. Findings go into those of the first group.
    pub(super) report_apis: Vec<ReportApi>,
    pub(super) terminating: BTreeSet<String>,
    pub(super) visibility: Visibility,
}

pub(super) struct PlannedEvent {
    /// The finding's id and the namespace.
    pub key: (String, String),
    /// The same in every replica.
    pub name: String,
    pub regarding: ObjectRef,
    pub reason: &'static str,
    pub is_warning: bool,
    pub is_stale: bool,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ReportApi {
    pub resource: ApiResource,
    pub namespaced: bool,
}

/// How far the absence of a finding can be trusted.
#[derive(Default)]
pub(super) struct Visibility {
    pub is_settled: bool,
    pub is_blind: bool,
    /// The kinds that cannot be listed, whether or not that alerts.
    pub unseen_kinds: BTreeSet<String>,
}

impl Plan {
    pub fn new(snapshot: &Snapshot, cluster: &Cluster, config: &Config) -> Self {
        let names = |terminating: bool| {
            let entries = cluster.entries(NAMESPACES);
            let entries =
                entries.filter(move |entry| entry.object.deletion.is_some() == terminating);
            entries.map(|entry| &*entry.object.name)
        };
        let scope = snapshot.scope.as_ref().map(|scope| scope.namespaces.clone());
        let mut planner = Planner {
            plan: Self {
                scope: scope.unwrap_or_default(),
                report_apis: report_apis(&cluster.catalog),
                terminating: names(true).map(String::from).collect(),
                visibility: visibility(snapshot, &cluster.catalog),
                ..Self::default()
            },
            cluster,
            index: Index::new(cluster),
            config,
            namespaces: &names(true).chain(names(false)).collect(),
            events_in: HashMap::new(),
            omitted: BTreeMap::new(),
        };
        snapshot.findings.iter().for_each(|finding| planner.add(finding));
        planner.finish(snapshot)
    }
}

struct Planner<'a> {
    plan: Plan,
    cluster: &'a Cluster,
    index: Index<'a>,
    config: &'a Config,
    /// Empty if they cannot be listed.
    namespaces: &'a HashSet<&'a str>,
    events_in: HashMap<String, usize>,
    omitted: BTreeMap<String, u64>,
}

impl Planner<'_> {
    fn add(&mut self, finding: &Finding) {
        let mut concerned: BTreeSet<&str> = finding.namespaces.iter().map(String::as_str).collect();
        concerned.extend(Some(finding.object.home()).filter(|name| !name.is_empty()));
        let open: Vec<&str> = concerned.iter().copied().filter(|name| self.is_open(name)).collect();
        for &namespace in &open {
            let notice = self.notice(namespace, finding);
            self.add_result(namespace, finding, &notice);
            self.add_event(namespace, finding, &notice);
        }
        if !self.plan.scope.is_empty() {
            return;
        }
        let is_one_tenants = !finding.object.namespace.is_empty() && concerned.len() == 1;
        if !is_one_tenants || open.is_empty() {
            self.add_result("", finding, &Notice::unabridged(finding));
        }
        // This Event is stored in `default`, whose readers need not be operators.
        if finding.object.home().is_empty() {
            let mut notice = self.notice("", finding);
            notice.objects.retain(|object| *object == finding.object);
            self.add_event("", finding, &notice);
        }
    }

    fn notice(&self, namespace: &str, finding: &Finding) -> Notice {
        let gets_messages = self.config.evidence.messages;
        Tenant { namespace, namespaces: self.namespaces, gets_messages }.notice(finding)
    }

    /// Whether the namespace is ours to write to, and takes new objects.
    fn is_open(&self, namespace: &str) -> bool {
        let Plan { scope, terminating, .. } = &self.plan;
        (scope.is_empty() || scope.iter().any(|name| name == namespace))
            && (self.namespaces.is_empty() || self.namespaces.contains(namespace))
            && !terminating.contains(namespace)
    }

    fn add_result(&mut self, namespace: &str, finding: &Finding, notice: &Notice) {
        if !self.config.publish.policy_reports {
            return;
        }
        let results = self.plan.reports.entry(namespace.to_owned()).or_default();
        if results.len() < MAX_RESULTS {
            results.push(ReportResult::new(namespace, finding, notice));
        } else {
            *self.omitted.entry(namespace.to_owned()).or_default() += 1;
        }
    }

    fn add_event(&mut self, namespace: &str, finding: &Finding, notice: &Notice) {
        if !self.config.publish.events {
            return;
        }
        let Some(regarding) = self.event_target(namespace, notice) else { return };
        let in_namespace = self.events_in.entry_ref(namespace).or_default();
        if *in_namespace >= MAX_EVENTS_PER_NAMESPACE || self.plan.events.len() >= MAX_EVENTS {
            self.plan.events_left_out += 1;
            return;
        }
        *in_namespace += 1;
        // An Event's note cannot be changed, so a new diagnosis needs a new Event.
        let identity = [&*regarding.uid, finding.reason, finding.severity.name()].join("/");
        let signature = format!(" (finding {})", finding.id);
        self.plan.events.push(PlannedEvent {
            key: (finding.id.clone(), namespace.to_owned()),
            name: format!(
                "{OWN_NAME}.{}.{:08x}",
                finding.id,
                stable_hash(identity.as_bytes()) as u32
            ),
            regarding,
            reason: checks::descriptor(finding.check).map_or("Plumbline", |check| check.alert),
            is_warning: finding.severity > Severity::Info,
            is_stale: finding.stale,
            note: message(notice, MAX_NOTE - signature.len()).0 + &signature,
        });
    }

    /// The first object that can still be described: a force-deleted pod is gone, but its workload
    /// is not. Failing that the first of all, whose Event `kubectl get events` shows.
    fn event_target(&self, namespace: &str, notice: &Notice) -> Option<ObjectRef> {
        let objects = || notice.objects.iter().filter(|object| object.namespace == namespace);
        let living = objects().find_map(|object| self.find(object));
        living.or_else(|| objects().next().filter(|_| !namespace.is_empty()).cloned())
    }

    fn find(&self, object: &ObjectRef) -> Option<ObjectRef> {
        let entry = if object.uid.is_empty() {
            let Resolution::Served(api) =
                self.cluster.catalog.resolve(&object.api_version, &object.kind)
            else {
                return None;
            };
            self.index.named(&api.resource, &object.namespace, &object.name)
        } else {
            self.cluster.find_uid(Uid::of(&object.uid))
        };
        // An owner reference's uid may belong to an object of another namespace.
        entry.map(ObjectRef::from).filter(|found| found.namespace == object.namespace)
    }

    /// Counts the findings that the daemon itself holds only as a number.
    fn finish(mut self, snapshot: &Snapshot) -> Plan {
        let mut unlisted: BTreeMap<&str, u64> = BTreeMap::new();
        for (key, total) in &snapshot.tally {
            *unlisted.entry(&key.namespace).or_default() += total;
        }
        for finding in &snapshot.findings {
            unlisted.entry(&finding.namespace).and_modify(|total| *total = total.saturating_sub(1));
        }
        for (namespace, total) in unlisted.into_iter().filter(|(_, total)| *total > 0) {
            self.plan.events_left_out += total;
            let report = if self.is_open(namespace) { namespace } else { "" };
            if !report.is_empty() || self.plan.scope.is_empty() {
                *self.omitted.entry(report.to_owned()).or_default() += total;
            }
        }
        for (namespace, total) in self.omitted {
            let result = ReportResult::omitted(&namespace, total);
            self.plan.reports.entry(namespace).or_default().push(result);
        }
        self.plan
    }
}

fn report_apis(catalog: &Catalog) -> Vec<ReportApi> {
    let mut served = Vec::new();
    for known in REPORT_APIS {
        let types = catalog.types().iter();
        for api in
            types.filter(|api| api.group == known.group && known.plurals.contains(&&*api.plural))
        {
            let Some(version) = known.versions.iter().find(|version| api.serves(version)) else {
                continue;
            };
            let kind = GroupVersionKind::gvk(known.group, version, &api.kind);
            let resource = ApiResource::from_gvk_with_plural(&kind, &api.plural);
            served.push(ReportApi { resource, namespaced: api.namespaced });
        }
    }
    served
}

fn visibility(snapshot: &Snapshot, catalog: &Catalog) -> Visibility {
    let gaps: HashSet<&str> = snapshot
        .coverage
        .gaps
        .iter()
        .filter(|gap| gap.reason.hides_resource())
        .map(|gap| gap.resource.as_str())
        .collect();
    let unseen = catalog.types().iter().filter(|api| gaps.contains(api.resource.as_str()));
    Visibility {
        is_settled: snapshot.settled,
        is_blind: snapshot.blindness.matters,
        unseen_kinds: unseen.map(|api| api.kind.to_string()).collect(),
    }
}
