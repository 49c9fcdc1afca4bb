//! The states of a suspect pod's containers.

use super::json::{RawJson, Text};
use super::tree::Tree;
use crate::model::facts::{ContainerFacts, Exit};
use crate::model::message::Message;

const MAX_CONTAINERS: usize = 32;

/// Init containers come first.
pub fn container_facts(pod_status: RawJson) -> Vec<ContainerFacts> {
    let status: Tree = pod_status.parse().unwrap_or_default();
    let list = |key| status.get(key).map(Tree::items).unwrap_or_default().iter();
    let init = list("initContainerStatuses").map(|status| container(status, true));
    let main = list("containerStatuses").map(|status| container(status, false));
    init.chain(main).take(MAX_CONTAINERS).collect()
}

fn container(status: &Tree, is_init: bool) -> ContainerFacts {
    let state = |key| status.get("state")?.get(key);
    let waiting = |key| state("waiting").map(|waiting| text(waiting, key)).unwrap_or_default();
    let ended = state("terminated").or_else(|| status.get("lastState")?.get("terminated"));
    ContainerFacts {
        name: text(status, "name").name(),
        is_init,
        is_running: state("running").is_some(),
        is_ready: &*text(status, "ready") == "true",
        restarts: text(status, "restartCount").parse().unwrap_or(0),
        waiting: waiting("reason").name(),
        message: Message::new(&waiting("message")),
        last_exit: ended.and_then(exit),
    }
}

/// Without its message, which can be the end of the container's log.
fn exit(state: &Tree) -> Option<Exit> {
    let times = text(state, "startedAt").time().zip(text(state, "finishedAt").time());
    Some(Exit {
        code: text(state, "exitCode").parse().ok()?,
        reason: text(state, "reason").name(),
        ran_for: times.and_then(|(started, finished)| (finished - started).to_std().ok()),
    })
}

fn text<'t>(tree: &'t Tree, key: &str) -> Text<'t> {
    Text::lossy(tree.get(key).and_then(Tree::scalar).unwrap_or_default().as_bytes())
}
