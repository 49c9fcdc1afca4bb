//! Which Events a healthy cluster writes, and how many of them.

use std::time::Duration;

use hashbrown::HashMap;

use crate::activity::{Change, EventType};
use crate::config::minutes;
use crate::context::Context;
use crate::k8s::resources::PODS;
use crate::model::Name;
use crate::model::event::Event;
use crate::model::object::Object;
use crate::model::time::Steady;

/// Normal Events that come with pods as they start and end.
const OF_PODS: &str = "Scheduled Pulling Pulled Created Started Killing AddedInterface \
    SuccessfulAttachVolume SawCompletedJob Completed ExternalProvisioning WaitForFirstConsumer";
/// Those of an autoscaler, a CronJob, a load balancer that follows its nodes, and the heartbeats of
/// common controllers.
const OF_CONTROLLERS: &str = "SuccessfulRescale JobAlreadyActive LeaderElection \
    EnsuringLoadBalancer EnsuredLoadBalancer UpdatedLoadBalancer Sync Synced \
    ReconciliationSucceeded ArtifactUpToDate";
/// A large rollout or scale-up makes the scheduler and kubelets report on every new pod.
const POD_IS_NEW_FOR: Duration = minutes(5);
/// A container has four Events as it starts, and a pod changes at least three times meanwhile.
const EVENTS_PER_CHANGE: f64 = 10.0;
/// Events follow their change late if images are large or their sender holds them back.
const HALF_LIFE: Duration = minutes(2);

fn is_normal_among(reasons: &str, event: &Event) -> bool {
    !event.warning && reasons.split(' ').any(|reason| event.reason == reason)
}

/// A healthy cluster repeats it on one object at any rate.
pub fn is_routine(event: &Event) -> bool {
    // A CronJob's controller says this on each pass while a Job started by hand is running.
    event.is_readiness_probe
        || event.reason == "UnexpectedJob"
        || is_normal_among(OF_PODS, event)
        || is_normal_among(OF_CONTROLLERS, event)
}

/// What workload controllers write as they roll or scale.
pub fn is_progress(reason: &str) -> bool {
    ["ScalingReplicaSet", "SuccessfulCreate", "SuccessfulDelete"].contains(&reason)
}

/// How many new Events the recent changes to each namespace's pods still account for.
#[derive(Default)]
pub struct PodActivity(HashMap<Name, Allowance>);

struct Allowance {
    events: f64,
    at: Steady,
}

impl Allowance {
    fn left(&mut self, now: Steady) -> &mut f64 {
        if now > self.at {
            self.events *= 0.5_f64.powf(now.since(self.at).div_duration_f64(HALF_LIFE));
            self.at = now;
        }
        &mut self.events
    }
}

impl PodActivity {
    pub fn note(&mut self, change: &Change, context: &Context) {
        let (pod, now) = (change.new, context.now.steady);
        if pod.pod().is_some()
            && !context.is_offline()
            && (change.event_type != EventType::Listed || is_new(pod, context))
        {
            let allowance = self.0.entry(pod.namespace().clone());
            *allowance.or_insert(Allowance { events: 0.0, at: now }).left(now) += EVENTS_PER_CHANGE;
        }
    }

    /// Whether pods that come and go account for this new Event.
    pub fn explains(&mut self, event: &Event, context: &Context) -> bool {
        if !(is_normal_among(OF_PODS, event)
            || is_progress(&event.reason)
            || event.is_readiness_probe
            || is_about_a_new_pod(event, context))
        {
            return false;
        }
        let (coverage, namespace) = (&context.cluster.coverage, &event.regarding.namespace);
        // Without a view of the pods, a rollout cannot be ruled out.
        if !coverage.has(PODS) || coverage.is_behind(PODS, namespace) {
            return true;
        }
        let left = self.0.get_mut(namespace).map(|allowance| allowance.left(context.now.steady));
        left.filter(|left| **left >= 1.0).map(|left| *left -= 1.0).is_some()
    }

    pub fn expire(&mut self, now: Steady) {
        self.0.retain(|_, allowance| *allowance.left(now) >= 1.0);
    }
}

fn is_new(pod: &Object, context: &Context) -> bool {
    pod.created().is_some_and(|at| context.now.age_of(at) < POD_IS_NEW_FOR)
}

fn is_about_a_new_pod(event: &Event, context: &Context) -> bool {
    let is_from_kubernetes = event.source == "kubelet"
        || event.source.contains("scheduler")
        || event.source.contains("-controller");
    let uid = event.regarding.uid.filter(|_| is_from_kubernetes && event.regarding.kind == "Pod");
    let pod = uid.and_then(|uid| context.cluster.get(PODS, uid));
    pod.is_some_and(|it| it.object.controller().is_some() && is_new(it.object, context))
}
