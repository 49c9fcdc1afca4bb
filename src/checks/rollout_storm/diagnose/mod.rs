//! What drives a storm, who takes part in it, and the evidence for both.

mod pattern;
mod sharers;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};

use chrono::SubsecRound;

use super::state::{
    Changes, CustomOwner, Failure, Link, Rollout, Scaling, TimeSource, Trigger, workload,
};
use crate::activity::{Account, Burst};
use crate::evidence::Investigation;
use crate::evidence::actor::{Clue, Culprits};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Certainty, EvidenceSource, Moment, ObjectRef, Role};
use crate::model::cluster::Cluster;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::workload::Writer;
use crate::sweep::Suspect;
pub use pattern::{Driver, Pattern, Rollbacks, Sides};
pub use sharers::Sharers;
pub use timeline::scaler;
use timeline::{second_of, timeline};

/// A workload whose changes have reached one of the rates.
#[derive(Clone, Copy)]
pub struct Storm<'a> {
    pub uid: Uid,
    pub owner: Owner<'a>,
    pub changes: &'a Changes,
    pub burst: Burst,
}

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Watched(Entry<'a>),
    /// Only its revisions are in view.
    Unwatched(&'a CustomOwner),
}

/// The cause of a storm of template changes.
pub struct Rollouts<'a> {
    pub storm: Storm<'a>,
    pub pattern: Pattern<'a>,
    pub driver: Driver<'a>,
    pub timeline: Vec<Moment>,
    /// Those who change the template.
    pub writers: Writers,
    /// Those whom they react to: the writers of the config, or of the workload's labels.
    pub instigators: Writers,
    /// The config's uid, if a config drives it and still exists.
    pub config_uid: Option<Uid>,
    /// See [`Sharers::beside`].
    pub sharers: [&'a [ObjectRef]; 2],
}

/// The cause of a storm of replica counts: writers that undo each other.
pub struct ReplicaFight<'a> {
    pub storm: Storm<'a>,
    pub timeline: Vec<Moment>,
    /// Each with its latest count.
    pub sides: Vec<(&'a Writer, i32, Writers)>,
}

/// Those who wrote an object.
#[derive(Default)]
pub struct Writers {
    pub actors: Vec<Actor>,
    pub culprits: Culprits,
}

impl<'a> Storm<'a> {
    /// `None` if the workload is gone.
    pub fn new(uid: Uid, changes: &'a Changes, burst: Burst, cluster: &'a Cluster) -> Option<Self> {
        let owner = match changes.custom.as_deref() {
            None => Owner::Watched(workload(uid, cluster)?.0),
            Some(custom) => cluster.find_uid(uid).map(Owner::Watched).or_else(|| {
                let is_lost = cluster.verdict(&custom.namespace, &custom.reference).is_lost();
                (!is_lost).then_some(Owner::Unwatched(custom))
            })?,
        };
        Some(Self { uid, owner, changes, burst })
    }

    /// Its controller's own count of templates, or 0.
    pub fn revision(self) -> u32 {
        let Owner::Watched(entry) = self.owner else { return 0 };
        entry.object.workload().map_or(0, |workload| workload.revision)
    }
}

impl<'a> Rollouts<'a> {
    pub fn diagnose(
        storm: Storm<'a>,
        sharers: &'a Sharers,
        suspect: &mut Suspect,
        investigation: &mut Investigation,
    ) -> Self {
        let (Storm { changes, burst, .. }, context) = (storm, investigation.context);
        let is_counted =
            |it: &&Rollout| it.counts() && burst.still_counts(it.at, context.now.steady);
        let pattern = Pattern::new(changes.rollouts.iter().filter(is_counted).collect(), changes);
        suspect.count = pattern.rollouts.len() as u64;
        let mut dated = pattern.rollouts.clone();
        dated.retain(|rollout| rollout.seen_at().is_some());
        let timeline = timeline(&dated, changes, suspect, investigation);

        let times = dated.iter().map(|rollout| context.now.wall_at(rollout.at));
        let writes = &investigation.activity.requests.writes;
        let accounts = writes.who(changes.address, false, times, &pattern.managers);
        let driver = pattern.driver(&accounts, &context);
        let action = match driver {
            Driver::Reordering => "reordered the list",
            _ => "rolled the workload",
        };
        let clues = managers(&pattern.managers).chain(indirect_clues(storm, &pattern));
        let writers = name_writers(None, action, clues, &accounts, suspect, investigation);

        let (mut instigators, mut config_uid, mut others) =
            (Writers::default(), None, [&[][..]; 2]);
        match &driver {
            Driver::ConfigChurn { trigger, links } => {
                let Trigger { namespace, config } = trigger;
                let entry =
                    investigation.index.named(config.kind.resource(), namespace, &config.name);
                config_uid = entry.map(|entry| entry.object.uid);
                let config = entry.map_or_else(|| trigger.object(), ObjectRef::from);
                instigators = name_editors(config, trigger, links, suspect, investigation);
                others = sharers.beside(&suspect.object, trigger);
                suspect.related.insert(0, trigger.object().in_role(Role::Trigger));
                suspect.mention(Role::SharesTrigger, others.into_iter().flatten().cloned());
            }
            Driver::RollbackLoop(rollbacks)
            | Driver::RevertFight { rollbacks: Some(rollbacks), .. } => {
                cite_failure(rollbacks.failure, changes, suspect, investigation);
            }
            Driver::Relabelled { manager, times } => {
                let wrote = relabelling(manager, *times);
                investigation.cite(EvidenceSource::Write, suspect.object.clone(), wrote, None);
                let clues = [Clue::Manager((*manager).into())];
                instigators =
                    name_writers(None, "wrote its labels", clues, &[], suspect, investigation);
            }
            _ => {}
        }
        if dated.len() < pattern.rollouts.len() {
            let text = match storm.revision() {
                0 => text!("it has had more templates than were seen"),
                number => text!("its controller has counted " {number} " templates"),
            };
            investigation.cite(EvidenceSource::Field, suspect.object.clone(), text, None);
        }
        Self { storm, pattern, driver, timeline, writers, instigators, config_uid, sharers: others }
    }

    pub fn count_with(&self, source: TimeSource) -> usize {
        self.pattern.rollouts.iter().filter(|rollout| rollout.time_source == source).count()
    }
}

impl<'a> ReplicaFight<'a> {
    pub fn diagnose(
        storm: Storm<'a>,
        suspect: &mut Suspect,
        investigation: &mut Investigation,
    ) -> Self {
        let (Storm { changes, burst, .. }, now) = (storm, investigation.context.now);
        let is_counted = |scaling: &&Scaling| burst.still_counts(scaling.at, now.steady);
        let reversals = Vec::from_iter(changes.reversals.iter().filter(is_counted));
        suspect.count = reversals.len() as u64;
        let timeline = timeline(&reversals, changes, suspect, investigation);

        let mut by_writer: BTreeMap<_, (&Writer, i32, Vec<Wall>)> = BTreeMap::new();
        for scaling in reversals {
            let Some(writer) = &scaling.writer else { continue };
            let key = (&writer.manager, writer.through_scale);
            let (_, to, times) = by_writer.entry(key).or_insert((writer, 0, Vec::new()));
            *to = scaling.to;
            times.push(now.wall_at(scaling.at));
        }
        let writes = &investigation.activity.requests.writes;
        let sides = by_writer.into_values().map(|(writer, to, times)| {
            let manager = Some(writer.manager.as_str()).filter(|manager| !manager.is_empty());
            let names = BTreeSet::from_iter(manager);
            let mut accounts = writes.who(changes.address, writer.through_scale, times, &names);
            if accounts.len() > 1 {
                accounts.clear();
            }
            let action = format!("set the replicas to {to}");
            (
                writer,
                to,
                name_writers(None, &action, managers(&names), &accounts, suspect, investigation),
            )
        });
        Self { storm, timeline, sides: sides.collect() }
    }
}

pub fn relabelling(manager: &str, times: usize) -> Text {
    text!({Text::value(manager)} " wrote its labels before " {times} " of the rollouts")
}

fn managers<'m>(names: &'m BTreeSet<&str>) -> impl Iterator<Item = Clue> + 'm {
    names.iter().map(|name| Clue::Manager((*name).into()))
}

/// For changes that leave no field manager behind, such as a reordering.
fn indirect_clues(storm: Storm, pattern: &Pattern) -> impl Iterator<Item = Clue> + use<> {
    let owner = match storm.owner {
        Owner::Watched(Entry { object, .. }) if storm.changes.custom.is_none() => (object
            .controller())
        .map(|owner| Clue::Owner(owner.clone(), object.namespace().clone(), Certainty::Probable)),
        _ => None,
    };
    pattern.recent_manager().cloned().map(Clue::RecentManager).into_iter().chain(owner)
}

/// `written` is what they wrote, if that is not the workload. Each account is cited, and its pod
/// and workload are listed as related.
fn name_writers(
    written: Option<&ObjectRef>,
    action: &str,
    clues: impl IntoIterator<Item = Clue>,
    accounts: &[Account],
    suspect: &mut Suspect,
    investigation: &mut Investigation,
) -> Writers {
    let mut clues = Vec::from_iter(clues);
    for Account { caller, changes, last } in accounts {
        let changes = Text::count(*changes as u64, "change");
        let text = text!({Text::user(&caller.user)} " wrote it at the time of " {changes});
        let object = written.unwrap_or(&suspect.object).clone();
        investigation.cite(EvidenceSource::Audit, object, text, Some(last.trunc_subsecs(0)));
        let trace = investigation.trace(caller);

        suspect.related.retain(|known| !trace.related.contains(known));
        suspect.related.extend(trace.related.clone());
        clues.push(Clue::Audit(trace));
    }
    let culprits = Culprits::from_clues(clues);
    let mut writers = Writers { actors: culprits.actors(), culprits };
    for actor in &mut writers.actors {
        actor.action = Some(action.to_owned());
        actor.target = written.map(ObjectRef::to_string);
    }
    writers
}

fn name_editors(
    config: ObjectRef,
    trigger: &Trigger,
    links: &[&Link],
    suspect: &mut Suspect,
    investigation: &mut Investigation,
) -> Writers {
    let now = investigation.context.now;
    let names = links.iter().filter_map(|link| link.manager.as_deref()).collect();
    let times = links.iter().filter_map(|link| Some(now.wall_at(link.at?)));
    let accounts =
        investigation.activity.requests.writes.who(trigger.address(), false, times, &names);
    let action = format!("changed {config}");
    let editors =
        name_writers(Some(&config), &action, managers(&names), &accounts, suspect, investigation);
    if let Some(Link { manager, at: Some(at), .. }) = links.last() {
        let text = manager.as_ref().map_or(text!("it was written"), |it| text!({it} " wrote it"));
        investigation.cite(
            EvidenceSource::Write,
            config,
            text,
            Some(second_of(*at, investigation)),
        );
    }
    editors
}

fn cite_failure(
    failure: &Failure,
    changes: &Changes,
    suspect: &Suspect,
    investigation: &mut Investigation,
) {
    let Failure { reason, pod, at } = failure;
    let (source, text) = match pod {
        None => (EvidenceSource::Condition, text!("ReplicaFailure was True")),
        Some(pod) if *reason == Failure::NEVER_READY => (
            EvidenceSource::Field,
            text!("its pod " {pod} " was deleted before it had ever been ready"),
        ),
        Some(pod) => (EvidenceSource::Field, text!("its pod " {pod} " waited with " {reason})),
    };
    investigation.cite(source, suspect.object.clone(), text, Some(second_of(*at, investigation)));
    let mut failed_pods =
        changes.rollouts.iter().filter_map(|it| it.failure.as_ref()?.pod.as_ref());
    if let Some(event) = &changes.pod_warning
        && failed_pods.any(|pod| *pod == event.regarding.name)
    {
        investigation.cite_event(event);
    }
}
