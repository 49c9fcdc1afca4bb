//! A Job's pod that cannot end: its own containers have, and another keeps it alive.

use crate::evidence::Investigation;
use crate::evidence::vocabulary::Words;
use crate::finding::text::{Text, text};
use crate::model::facts::{ContainerFacts, Field};
use crate::model::pod::Phase;
use crate::model::table::Entry;
use crate::waits::cause::{Category, Reason, RootCause, look_at};

/// In the name of a container that serves the others, and never ends by itself.
const SIDECARS: &[&str] = &["proxy", "sidecar", "envoy", "fluent", "tunnel ", "daprd ", "dind "];

/// `None` unless such a container runs, and nothing else does.
pub fn kept_alive<'a>(
    job: Entry,
    pod: Entry,
    investigation: &mut Investigation,
) -> Option<RootCause<'a>> {
    pod.object.pod().filter(|it| it.phase == Phase::Running && it.common.waiting.is_none())?;
    let facts = investigation.object(pod)?;
    let containers = facts.containers.iter().filter(|container| !container.is_init);
    let (running, ended): (Vec<&ContainerFacts>, Vec<_>) = containers.partition(|it| it.is_running);
    let last =
        ended.iter().filter_map(|it| Some((*it, it.last_exit.as_ref()?))).max_by_key(|it| it.1.at);
    let ((container, exit), template) =
        (last.filter(|_| !running.is_empty())?, investigation.object(job)?);
    let is_own =
        |it: &ContainerFacts| template.values(Field::ContainerName).any(|name| *name == it.name);
    let is_sidecar = |it: &ContainerFacts| !is_own(it) || Words::of(&it.name).has(&[SIDECARS]);
    if !running.iter().all(|it| is_sidecar(it)) || !ended.iter().any(|it| is_own(it)) {
        return None;
    }
    let is_injected = !running.iter().any(|it| is_own(it));
    let names = Text::list(running.iter().map(|it| &it.name));
    investigation.cite_field(pod, text!("Container " {container.name} " ended with exit code " {exit.code} ", and " {names} " still runs"));
    let advice = if is_injected {
        "Have its injector add it as a native sidecar, an init container with restartPolicy Always, or switch injection off for this Job. To end this run, stop that container."
    } else {
        "If it only serves the others, make it a native sidecar, an init container with restartPolicy Always, which the kubelet stops when they have ended. Stopping it then ends this run."
    };
    let cause = RootCause::new(
        Reason::Unknown,
        text!("container " {names} " keeps the pod alive"),
        text!(
            "cannot finish: its container " {container.name} " ended" {exit.at.map(|at| text!(" at " {at}))} ", but "
            {is_injected.then_some("the injected ")} {names} " keeps running."
        ),
        look_at(pod, advice),
    );
    Some(cause.in_category(Category::Sidecar { since: exit.at }).inferred_if(!is_injected))
}
