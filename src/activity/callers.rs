//! Follows a service account on to its pod, workload and image.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::identity::Identity;
use super::pod_finder::{PodFinder, PodKey};
use crate::context::Context;
use crate::finding::text::{Text, ToText, text};
use crate::finding::{Actor, ObjectRef, Related, Role};
use crate::k8s::control_plane::{program, service_account};
use crate::k8s::resources::PODS;
use crate::model::Name;
use crate::model::object::SharedMeta;
use crate::model::request::Caller;
use crate::model::table::Entry;
use crate::model::time::Steady;

/// Tracing may read every pod, so in a cluster larger than this an answer is used for a while.
const FEW_PODS: usize = 2000;
const REUSE_FOR: Duration = Duration::from_secs(30);
const FORGET_AFTER: Duration = Duration::from_secs(300);

/// A caller, with what the cluster shows of where it runs.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub actor: Actor,
    pub related: Vec<Related>,
    pub metas: Vec<Arc<SharedMeta>>,
}

/// A user, its pod and its user agent.
type Key = (Name, Option<Name>, Option<Name>);

/// The traces that findings have asked for lately, each with the time of its look-up.
#[derive(Default)]
pub struct Callers {
    traces: RefCell<HashMap<Key, (Steady, Trace)>>,
    pods: RefCell<PodFinder>,
}

impl Callers {
    pub fn trace(&self, caller: &Caller, context: &Context) -> Trace {
        let mut trace = match caller.impersonating {
            // The pod of a proxy says nothing about the person behind it.
            Some(_) if Identity::of(caller, context.config) == Identity::Person => Trace::default(),
            _ => self.of_account(caller, context),
        };
        trace.actor.user = Some(caller.user.to_string());
        trace.actor.unverified = caller.is_unverified;
        trace.actor.user_agent = caller.agent.as_ref().map(Name::to_string);
        trace.actor.impersonating = caller.impersonating.as_ref().map(Name::to_string);
        trace
    }

    fn of_account(&self, caller: &Caller, context: &Context) -> Trace {
        let now = context.now.steady;
        let key = (caller.user.clone(), caller.pod.clone(), caller.agent.clone());
        let (mut traces, pods) = (self.traces.borrow_mut(), &mut *self.pods.borrow_mut());
        let (at, trace) =
            traces.entry(key).or_insert_with(|| (now, look_up(caller, pods, context)));
        if *at < now && (context.cluster.count(PODS) <= FEW_PODS || now.since(*at) >= REUSE_FOR) {
            let fresh = look_up(caller, pods, context);
            *at = now;
            // The calling pod may be gone by now; what was learnt of it still holds.
            if fresh.actor.image.is_some() || trace.actor.image.is_none() {
                *trace = fresh;
            }
        }
        trace.clone()
    }

    pub fn forget_unused(&mut self, now: Steady) {
        self.pods.take();
        self.traces.get_mut().retain(|_, (at, _)| now.since(*at) < FORGET_AFTER);
    }
}

fn look_up(caller: &Caller, finder: &mut PodFinder, context: &Context) -> Trace {
    let mut trace = Trace::default();
    let Some((namespace, account)) = service_account(&caller.user) else { return trace };
    let cluster = context.cluster;
    let mut find = |key, value| finder.find(key, namespace, value, context);
    let named = caller.pod.as_deref().and_then(|name| find(PodKey::Name, name).pop());
    let pods = named.map_or_else(|| find(PodKey::Account, account), |pod| vec![pod]);
    trace.actor.pod = caller.pod.as_ref().map(Name::to_string);
    let Some(&first) = pods.iter().min_by_key(|pod| pod.address()) else { return trace };

    // The account alone points to a workload only if no other one runs under it.
    let workload_uid = |it: &Entry| cluster.workload_or_self(*it).object.uid;
    if pods.iter().any(|it| workload_uid(it) != workload_uid(&first)) {
        return trace;
    }
    if pods.len() == 1 && (caller.pod.is_none() || named.is_some()) {
        trace.actor.pod = Some(first.object.name.to_string());
        trace.related.push(ObjectRef::from(first).in_role(Role::Caller));
    }
    if let Some(workload) = cluster.workload_of(first.object) {
        trace.actor.workload = Some(format!("{}/{}", workload.api.kind, workload.object.name));
        trace.related.push(ObjectRef::from(workload).in_role(Role::Caller));
    }
    trace.metas = cluster.metas_above(first.object);
    let image =
        |it: &Entry| calling_image(&it.object.pod()?.common.images, caller.agent.as_deref());
    trace.actor.image =
        image(&first).filter(|one| pods.iter().all(|it| image(it).as_ref() == Some(one)));
    trace
}

/// With several containers, the one whose image is named as the client is; else all of them.
fn calling_image(images: &[Name], agent: Option<&str>) -> Option<String> {
    let program = program(agent);
    let mut distinct: Vec<&str> = Vec::new();
    for image in images {
        if !distinct.contains(&image.as_str()) {
            distinct.push(image);
        }
    }
    let is_named = |image: &&str| !program.is_empty() && image.contains(program);
    let named: Vec<&str> = distinct.iter().copied().filter(is_named).collect();
    match named[..] {
        [only] => Some(only.to_owned()),
        _ => (!distinct.is_empty()).then(|| distinct.join(", ")),
    }
}

/// `system:serviceaccount:a:b (pod c, Deployment/d)`, or `alice (through system:…:proxy)`. The
/// image is long, and is left to the finding's actor.
impl ToText for Trace {
    fn add_to(&self, text: &mut Text) {
        let Actor { user, impersonating, pod, workload, .. } = &self.actor;
        let user = user.as_deref().unwrap_or_default();
        let (namespace, _) = service_account(user).unwrap_or_default();
        let named = |name: &String| Text::in_namespace(namespace, name.clone());
        let details = [
            impersonating.as_ref().map(|_| text!("through " {Text::user(user)})),
            pod.as_ref().map(|pod| text!("pod " {named(pod)})),
            workload.as_ref().map(named),
        ];
        let details = Text::join(details.into_iter().flatten(), ", ");
        text.push(Text::user(impersonating.as_deref().unwrap_or(user)));
        text.push((!details.is_empty()).then(|| text!(" (" {details} ")")));
    }
}
