//! Many new Events from one source, each of which may occur only once.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::CHECK;
use super::text::source_name;
use super::window::Window;
use crate::checks::advice::{fix, kubectl};
use crate::checks::{Context, Suspicion, Sweep};
use crate::config::minutes;
use crate::finding::{Actor, ObjectRef};
use crate::model::Name;
use crate::model::bounded::make_room;
use crate::model::cluster::{EVENTS, PODS};
use crate::model::event::{Event, Regarding};
use crate::snapshot::Counters;
use crate::text::{count, span};

const MAX_SOURCES: usize = 1000;
const MAX_REASONS: usize = 16;
/// A large rollout or scale-up makes the scheduler and kubelets report on every new pod.
const POD_IS_NEW_FOR: std::time::Duration = minutes(5);

#[derive(Default)]
pub struct Floods(pub HashMap<Name, Source>);

pub struct Source {
    pub new_events: Window,
    pub example: Regarding,
    /// The latest Event of the commonest reason.
    pub typical: Event,
    /// Where its Events are stored, while that is one namespace.
    pub namespace: Option<Name>,
    pub reasons: BTreeMap<Name, u64>,
}

impl Floods {
    /// Returns whether the source is over the limit.
    pub fn add(&mut self, event: &Event, context: &Context, counters: &mut Counters) -> bool {
        if is_about_a_new_pod(event, context) {
            return false;
        }
        let thresholds = &context.config.thresholds;
        if !self.0.contains_key(&event.source) {
            let dropped = make_room(&mut self.0, MAX_SOURCES, |_, source| source.new_events.sum());
            let sums = dropped.iter().map(|(_, source)| source.new_events.sum());
            let notable = sums.filter(|sum| sum * 2 > thresholds.event_flood.into()).count();
            counters.drop("event-sources", notable);
            counters.skip("event-sources", dropped.len() - notable);
        }
        let source = self.0.entry(event.source.clone()).or_insert_with(|| Source {
            new_events: Window::default(),
            example: event.regarding.clone(),
            typical: event.clone(),
            namespace: Some(event.namespace.clone()),
            reasons: BTreeMap::new(),
        });
        source.new_events.add(1, context.now.steady, thresholds.event_flood_window);
        source.namespace.take_if(|it| *it != event.namespace);
        if source.reasons.len() < MAX_REASONS || source.reasons.contains_key(&event.reason) {
            *source.reasons.entry(event.reason.clone()).or_default() += 1;
        }
        if source.reasons.get(&event.reason) >= source.reasons.get(&source.typical.reason) {
            source.typical = event.clone();
        }
        source.new_events.sum() > thresholds.event_flood.into()
    }

    /// Returns the sources that flood.
    pub fn report(&mut self, sweep: &mut Sweep) -> HashSet<Name> {
        let (now, thresholds) = (sweep.context.now, &sweep.context.config.thresholds);
        let window = thresholds.event_flood_window;
        self.0.retain(|_, source| {
            source.new_events.expire(now.steady, window);
            source.new_events.sum() > 0
        });
        let mut flooding = HashSet::new();
        for (name, source) in &self.0 {
            let Some(ends) = source.new_events.above_until(thresholds.event_flood, window) else {
                continue;
            };
            sweep.has_passed(ends);
            flooding.insert(name.clone());
            let mut suspicion = source.suspicion(name, window);
            let mut investigation = sweep.investigate();
            investigation.cite_event(&source.typical);
            suspicion.conclude(investigation);
            suspicion.began = source.new_events.start().map(|start| now.wall_at(start));
            suspicion.finding.expires = Some(now.wall_at(ends));
            sweep.report(suspicion);
        }
        flooding
    }
}

fn is_about_a_new_pod(event: &Event, context: &Context) -> bool {
    let is_from_kubernetes = event.source == "kubelet"
        || event.source.contains("scheduler")
        || event.source.contains("-controller");
    let Some(uid) =
        event.regarding.uid.filter(|_| is_from_kubernetes && event.regarding.kind == "Pod")
    else {
        return false;
    };
    let pod = context.cluster.get(PODS, uid);
    pod.is_some_and(|it| {
        it.object.controller().is_some()
            && it.object.created().is_some_and(|at| context.now.age_of(at) < POD_IS_NEW_FOR)
    })
}

impl Source {
    fn suspicion(&self, name: &Name, window: std::time::Duration) -> Suspicion {
        let Regarding { api_version, kind, namespace, name: example, .. } = &self.example;
        let mut suspicion = Suspicion::new(
            &CHECK,
            "flood",
            &["flood", name],
            ObjectRef::new(api_version, kind, namespace, example),
        );
        let home = self.namespace.as_deref().unwrap_or_default();
        suspicion.cluster_wide = home.is_empty();
        suspicion.rests_on_resource(EVENTS, home);
        let finding = &mut suspicion.finding;
        finding.count = self.new_events.sum();
        let (source, commonest) = (source_name(&self.typical), &self.typical.reason);
        finding.summary = format!(
            "{source} wrote {} within {}.",
            count(finding.count, "new Event"),
            span(window)
        );
        finding.cause = format!(
            "Most have the reason {commonest}, on objects such as {}, and no rollout or scaling explains them. Each is stored in etcd for an hour, so this loads the API server and buries other events.",
            finding.object
        );
        finding.short_cause = format!("flood from {source}");
        finding.actors.extend((!name.is_empty()).then(|| Actor::manager(name)));
        let selector = format!("--field-selector=reason={commonest}");
        let everywhere: &[&str] = if home.is_empty() { &["--all-namespaces"] } else { &[] };
        finding.fix = fix(
            "Fix what it reports, or make it deduplicate and rate-limit its events. The EventRateLimit admission plugin protects the cluster meanwhile.",
            kubectl(home, &[&["get", "events", &selector], everywhere].concat()),
        );
        suspicion
    }
}
