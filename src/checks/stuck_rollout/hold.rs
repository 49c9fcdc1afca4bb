//! What holds up one pod, from its status, its Events and its PVCs.

use super::suspects::Rollout;
use crate::checks::Sweep;
use crate::evidence::Investigation;
use crate::finding::EvidenceSource;
use crate::k8s::resources::{NODES, PVCS};
use crate::model::Name;
use crate::model::event::Event;
use crate::model::facts::{ContainerFacts, Field, ObjectFacts, StatusCondition};
use crate::model::message::Message;
use crate::model::ownership::Index;
use crate::model::pod::{Phase, Pod};
use crate::model::table::Entry;

pub enum Hold<'a> {
    NodeDown(Entry<'a>),
    Terminating,
    /// No scheduler has given a verdict.
    NotScheduled,
    SchedulingGates,
    NoNodeFits,
    HostPortTaken,
    /// Anti-affinity or a spread constraint leaves no node, while pods of an earlier revision run.
    KeptApart,
    PvcMissing(Name),
    PvcPending(Entry<'a>),
    /// An older pod of the same workload has the volume, and stays until this one is ready.
    VolumeOfOldPod {
        pvc: Name,
        old_pod: Entry<'a>,
        is_observed: bool,
    },
    VolumeAttachedElsewhere,
    Mount,
    Sandbox,
    Image,
    /// A ConfigMap, Secret or setting that a container needs is missing or wrong.
    ContainerConfig,
    CrashLoop(Option<ContainerFacts>),
    InitContainer(Name),
    ReadinessGate,
    Probe,
    Unknown,
}

pub struct HeldPod<'a> {
    pub entry: Entry<'a>,
    pub hold: Hold<'a>,
    /// What the scheduler, the kubelet or a controller says of it.
    pub words: Message,
    pub facts: Option<ObjectFacts>,
    /// The reasons of its Warning Events.
    pub warnings: Vec<Name>,
}

pub fn down_node<'a>(pod: Entry, index: &Index<'a>) -> Option<Entry<'a>> {
    let name = pod.object.pod()?.node.as_deref()?;
    index.named(NODES, "", name).filter(|_| index.node(name).is_some_and(|node| !node.ready))
}

pub fn examine<'a>(
    entry: Entry<'a>,
    rollout: &Rollout<'a>,
    sweep: &Sweep<'a, '_>,
    investigation: &mut Investigation,
) -> Option<HeldPod<'a>> {
    let pod = entry.object.pod()?;
    let facts = investigation.object(entry);
    let events = investigation.events(entry).unwrap_or_default();
    let all_warnings = || events.iter().filter(|event| event.warning);
    let is_current = |event: &&Event| pod.node.is_none() || event.reason != "FailedScheduling";
    let warnings: Vec<&Event> = all_warnings().filter(is_current).collect();
    let index = sweep.index;
    let case = Case { entry, pod, facts: facts.as_ref(), warnings: &warnings, rollout, index };
    let (hold, words) = case.hold(investigation);
    if let Some(latest) = warnings.first().filter(|event| event.reason != "FailedScheduling") {
        investigation.cite_event(latest);
    }
    let warnings = all_warnings().map(|event| event.reason.clone()).collect();
    Some(HeldPod { entry, hold, words, facts, warnings })
}

struct Case<'a, 'c> {
    entry: Entry<'a>,
    pod: &'a Pod,
    facts: Option<&'c ObjectFacts>,
    /// Newest first.
    warnings: &'c [&'c Event],
    rollout: &'c Rollout<'a>,
    index: &'c Index<'a>,
}

impl<'a> Case<'a, '_> {
    fn hold(&self, investigation: &mut Investigation) -> (Hold<'a>, Message) {
        if let Some(node) = down_node(self.entry, self.index) {
            investigation.cite(EvidenceSource::Field, node, "It is not ready".to_owned(), None);
            return (Hold::NodeDown(node), Message::default());
        }
        if self.entry.object.deletion.is_some() {
            return (Hold::Terminating, self.cite_warning(&["FailedKillPod"], investigation));
        }
        if self.pod.node.is_none() {
            return self.unscheduled(investigation);
        }
        let reason = self.pod.common.waiting.as_deref().unwrap_or_default();
        let container = self.container(reason);
        let mut cite_container = |hold| (hold, self.cite_container(container, investigation));
        let is_between_crashes = reason.is_empty()
            && container.is_some_and(|container| self.is_between_crashes(container));
        match reason {
            _ if reason.contains("Image") => cite_container(Hold::Image),
            "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
                cite_container(Hold::ContainerConfig)
            }
            _ if reason == "CrashLoopBackOff" || is_between_crashes => {
                cite_container(Hold::CrashLoop(container.cloned()))
            }
            "" if self.pod.phase == Phase::Running => self.unready(investigation),
            _ => self.not_started(investigation),
        }
    }

    fn is_between_crashes(&self, container: &ContainerFacts) -> bool {
        let is_known = self.rollout.track.crash_looping_pod == Some(self.entry.object.uid);
        let backs_off = self.warning(&["BackOff"]).is_some();
        container.restarts > 1 && (!container.is_running || backs_off || is_known)
    }

    /// The one that waits for this reason, or else the one that has restarted most. The facts can
    /// be a few seconds behind the reason.
    fn container(&self, reason: &str) -> Option<&ContainerFacts> {
        self.facts?.containers.iter().rev().max_by_key(|container| {
            (
                !reason.is_empty() && container.waiting == reason,
                !container.is_ready,
                container.restarts,
            )
        })
    }

    fn cite_container(
        &self,
        container: Option<&ContainerFacts>,
        investigation: &mut Investigation,
    ) -> Message {
        let Some(ContainerFacts { name, waiting, message, restarts, .. }) = container else {
            return Message::default();
        };
        let mut text = format!("Container {name} has restartCount {restarts}");
        if !waiting.is_empty() {
            text += &format!(" and waits with {waiting}");
        }
        text.extend(investigation.quote(message).map(|words| format!(": {words}")));
        investigation.cite(EvidenceSource::Field, self.entry, text, None);
        // This one only repeats the reason.
        if waiting == "CrashLoopBackOff" { Message::default() } else { message.clone() }
    }

    fn unscheduled(&self, investigation: &mut Investigation) -> (Hold<'a>, Message) {
        let condition = self.facts.and_then(|facts| facts.condition("PodScheduled"));
        let event = self.warning(&["FailedScheduling"]);
        let words =
            [condition.map(|condition| &condition.message), event.map(|event| &event.message)];
        let words = words.into_iter().flatten().find(|words| !words.is_empty());
        let words = words.map(without_preemption).unwrap_or_default();
        if let Some(condition) = condition {
            let message = without_preemption(&condition.message);
            investigation
                .cite_condition(self.entry, &StatusCondition { message, ..condition.clone() });
        }
        if let Some(event) = event {
            let message = without_preemption(&event.message);
            investigation.cite_event(&Event { message, ..event.clone() });
        }
        // A PVC that waits for its first consumer is Pending too while no node fits the pod.
        let blames_pvc = words.to_parse().to_lowercase().contains("persistentvolumeclaim")
            || words.contains("VolumeBinding");
        if words.contains("ReadWriteOncePod")
            && let Some((pvc, old_pod)) = self.pvc_of_old_pod()
        {
            return (Hold::VolumeOfOldPod { pvc, old_pod, is_observed: true }, words);
        }
        if blames_pvc && let Some(hold) = self.unbound_pvc(&words, investigation) {
            return (hold, words);
        }
        let hold = match self.pod.common.waiting.as_deref() {
            Some("SchedulingGated") => Hold::SchedulingGates,
            None if words.is_empty() => Hold::NotScheduled,
            _ if words.contains("didn't have free ports") => Hold::HostPortTaken,
            _ if self.is_kept_apart(&words) => Hold::KeptApart,
            _ => Hold::NoNodeFits,
        };
        (hold, words)
    }

    fn is_kept_apart(&self, words: &Message) -> bool {
        let is_old =
            |pod: &Entry| !self.rollout.is_in_newest_set(*pod) && pod.object.deletion.is_none();
        (words.contains("anti-affinity") || words.contains("topology spread"))
            && self.rollout.is_in_newest_set(self.entry)
            && self.rollout.pods.iter().any(is_old)
    }

    fn unbound_pvc(&self, words: &Message, investigation: &mut Investigation) -> Option<Hold<'a>> {
        for name in self.entry.object.claims() {
            let Some(pvc) = self.index.named(PVCS, self.entry.object.namespace(), &name) else {
                if words.contains(&format!("\"{name}\" not found")) {
                    return Some(Hold::PvcMissing(name));
                }
                continue;
            };
            let phase = investigation.object(pvc).and_then(|facts| facts.phase);
            if phase.is_some_and(|phase| phase == "Pending") {
                investigation.cite(EvidenceSource::Field, pvc, "Its phase is Pending", None);
                let events = investigation.events(pvc).unwrap_or_default();
                if let Some(event) = events.iter().find(|event| event.warning).or(events.first()) {
                    investigation.cite_event(event);
                }
                return Some(Hold::PvcPending(pvc));
            }
        }
        None
    }

    fn not_started(&self, investigation: &mut Investigation) -> (Hold<'a>, Message) {
        let containers = self.facts.iter().flat_map(|facts| &facts.containers);
        let mut running = containers
            .filter(|container| container.is_init && container.is_running && !container.is_ready);
        if let Some(init) = running.next() {
            return (Hold::InitContainer(init.name.clone()), Message::default());
        }
        // The sandbox comes after the volumes, so its failure shows that they are mounted.
        if self.warning(&["FailedCreatePodSandBox"]).is_some() {
            return (Hold::Sandbox, self.cite_warning(&["FailedCreatePodSandBox"], investigation));
        }
        let attach = self.warning(&["FailedAttachVolume"]);
        if attach.is_some_and(|event| event.message.contains("Multi-Attach")) {
            let hold = match self.pvc_of_old_pod() {
                Some((pvc, old_pod)) => Hold::VolumeOfOldPod { pvc, old_pod, is_observed: true },
                None => Hold::VolumeAttachedElsewhere,
            };
            return (hold, self.cite_warning(&["FailedAttachVolume"], investigation));
        }
        // The Multi-Attach Event is written once, and expires after an hour.
        if attach.is_none()
            && let Some(hold) = self.volume_on_another_node(investigation)
        {
            return (hold, Message::default());
        }
        for reason in ["FailedAttachVolume", "FailedMount", "FailedMapVolume"] {
            if self.warning(&[reason]).is_some() {
                return (Hold::Mount, self.cite_warning(&[reason], investigation));
            }
        }
        (
            Hold::Unknown,
            self.warnings.first().map(|event| event.message.clone()).unwrap_or_default(),
        )
    }

    fn volume_on_another_node(&self, investigation: &mut Investigation) -> Option<Hold<'a>> {
        let (pvc, old_pod) = self.pvc_of_old_pod()?;
        let mount = self.warning(&["FailedMount"]);
        let has_other_cause = mount.is_some_and(|event| event.message.contains("MountVolume."));
        if has_other_cause || old_pod.object.pod()?.node == self.pod.node {
            return None;
        }
        let entry = self.index.named(PVCS, self.entry.object.namespace(), &pvc)?;
        if !investigation.object(entry)?.values(Field::AccessMode).eq(["ReadWriteOnce"]) {
            return None;
        }
        let text = "Its only access mode is ReadWriteOnce".to_owned();
        investigation.cite(EvidenceSource::Field, entry, text, None);
        Some(Hold::VolumeOfOldPod { pvc, old_pod, is_observed: false })
    }

    /// A PVC that this pod shares with a running pod of an earlier revision.
    fn pvc_of_old_pod(&self) -> Option<(Name, Entry<'a>)> {
        if !self.rollout.is_in_newest_set(self.entry) {
            return None;
        }
        let mut old_pods = self.rollout.pods.iter().filter(|other| {
            !self.rollout.is_in_newest_set(**other) && other.object.deletion.is_none()
        });
        old_pods.find_map(|old| {
            old.object.pod().filter(|pod| pod.phase == Phase::Running)?;
            let is_shared = |claim: &Name| self.entry.object.claims().any(|own| own == *claim);
            Some((old.object.claims().find(is_shared)?, *old))
        })
    }

    fn unready(&self, investigation: &mut Investigation) -> (Hold<'a>, Message) {
        let ready = self.facts.and_then(|facts| facts.condition("Ready"));
        match ready.filter(|ready| ready.reason == "ReadinessGatesNotReady") {
            Some(ready) => {
                investigation.cite_condition(self.entry, ready);
                (Hold::ReadinessGate, ready.message.clone())
            }
            None => (Hold::Probe, self.cite_warning(&["Unhealthy", "ProbeError"], investigation)),
        }
    }

    fn warning(&self, reasons: &[&str]) -> Option<&Event> {
        self.warnings.iter().copied().find(|event| reasons.contains(&event.reason.as_str()))
    }

    fn cite_warning(&self, reasons: &[&str], investigation: &mut Investigation) -> Message {
        let Some(event) = self.warning(reasons) else { return Message::default() };
        investigation.cite_event(event);
        event.message.clone()
    }
}

/// The scheduler goes on to say what it tried next, which only repeats its reason.
fn without_preemption(message: &Message) -> Message {
    let text = message.to_parse();
    let marks = [" preemption:", " no new claims to deallocate"];
    let end = marks.iter().filter_map(|mark| text.find(mark)).min().unwrap_or(text.len());
    Message::new(text[..end].trim_end_matches(['.', ',', ' ']))
}
