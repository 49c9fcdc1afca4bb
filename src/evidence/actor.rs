//! Who did it? Ranks the clues, and names each program once, with how sure that is.

use std::collections::BTreeSet;

use super::Investigation;
use super::controller::{Controllers, Subject, named_after};
use crate::activity::Trace;
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Certainty, ObjectRef, Related, Role};
use crate::k8s::control_plane::{program, tool};
use crate::k8s::pruners::Pruner;
use crate::model::Name;
use crate::model::catalog::Resolution;
use crate::model::object::OwnerRef;

/// Something that points to who did one thing. The strongest come first.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a few are made for a finding, and none is kept")]
pub enum Clue {
    /// The caller in an audit record.
    Audit(Trace),
    /// The field manager that the server recorded for the write, or the source of an Event for
    /// writing that Event.
    Manager(Name),
    /// A mutating webhook that an audit record shows to have changed the object.
    Mutation(Name),
    /// The source of an Event that tells of it.
    Event(Name),
    /// The only field manager whose time moved with the write.
    RecentManager(Name),
    /// The object has the label of a tool that did not write it.
    Label(&'static Pruner, Certainty),
    /// The controller of the object's owner, in that namespace.
    Owner(OwnerRef, Name, Certainty),
    /// The only other field manager that has ever written the object.
    OtherManager(Name),
    /// A mutating webhook whose rules match the write.
    Webhook(Name),
}

/// The programs that did one thing, as far as the clues tell.
#[derive(Clone, Debug, Default)]
pub struct Culprits(Vec<Culprit>);

#[derive(Clone, Debug)]
struct Culprit {
    clue: Clue,
    actor: Actor,
    /// Its workload, if that was found from other clues than an account.
    workload: Option<ObjectRef>,
}

impl Clue {
    /// The records have the same rank, since each may show another program.
    fn rank(&self) -> u8 {
        match self {
            Self::Audit(_) | Self::Manager(_) | Self::Mutation(_) => 0,
            Self::Event(_) => 1,
            Self::RecentManager(_) => 2,
            Self::Label(..) => 3,
            Self::Owner(..) => 4,
            Self::OtherManager(_) => 5,
            Self::Webhook(_) => 6,
        }
    }

    /// How sure it is, and the words after "going by". `None` for a record.
    fn doubt(&self) -> Option<(Certainty, Text)> {
        Some(match self {
            Self::Audit(_) | Self::Manager(_) | Self::Mutation(_) => return None,
            Self::Event(_) => (Certainty::Probable, text!("its Events")),
            Self::RecentManager(_) => (Certainty::Probable, text!("the times in managedFields")),
            Self::Label(pruner, certainty) => (*certainty, text!("the label " {pruner.key})),
            Self::Owner(.., certainty) => (*certainty, text!("the owner reference")),
            Self::OtherManager(_) => (Certainty::Possible, text!("managedFields")),
            Self::Webhook(_) => (Certainty::Possible, text!("its rules")),
        })
    }

    /// The name that the program has chosen for itself.
    fn manager(&self) -> Option<&str> {
        match self {
            Self::Audit(_) => None,
            Self::Label(pruner, _) => Some(pruner.manager),
            Self::Owner(owner, ..) => owner.writer.as_deref(),
            Self::Manager(name)
            | Self::Mutation(name)
            | Self::Event(name)
            | Self::RecentManager(name)
            | Self::OtherManager(name)
            | Self::Webhook(name) => Some(name),
        }
    }
}

impl Culprits {
    /// Only the strongest clues count. An account and a field manager are one program if its user
    /// agent gave the manager its name, or if each is the only one.
    pub fn from_clues(clues: impl IntoIterator<Item = Clue>) -> Self {
        let mut clues = Vec::from_iter(clues);
        let strongest = clues.iter().map(Clue::rank).min();
        clues.retain(|clue| Some(clue.rank()) == strongest);
        let (accounts, mut others): (Vec<Clue>, Vec<Clue>) =
            clues.into_iter().partition(|clue| matches!(clue, Clue::Audit(_)));
        let mut seen = BTreeSet::new();
        others.retain(|clue| seen.insert(clue.manager().map(str::to_owned)));
        let mut all = Vec::from_iter(accounts.into_iter().map(Culprit::new));
        all.dedup_by(|one, other| one.actor == other.actor);
        let are_both_alone = all.len() == 1 && others.len() == 1;
        for other in others.into_iter().map(Culprit::new) {
            let is_its_account = |account: &&mut Culprit| {
                let (agent, manager) = (&account.actor.user_agent, other.clue.manager());
                let is_named_so = manager.map(tool) == Some(tool(program(agent.as_deref())));
                account.actor.manager.is_none() && (are_both_alone || is_named_so)
            };
            match all.iter_mut().find(is_its_account) {
                Some(account) => account.actor.manager = other.actor.manager,
                None => all.push(other),
            }
        }
        Self(all)
    }

    pub fn of_managers<'n>(names: impl IntoIterator<Item = &'n Name>) -> Self {
        Self::from_clues(names.into_iter().filter(|it| !it.is_empty()).cloned().map(Clue::Manager))
    }

    /// Looks for the workload of each that has no account. That may read Leases and roles.
    pub fn with_workloads(mut self, investigation: &mut Investigation) -> Self {
        for Culprit { clue, actor, workload } in &mut self.0 {
            let runner = match &*clue {
                Clue::Audit(_) | Clue::Mutation(_) | Clue::Webhook(_) => None,
                Clue::Owner(owner, namespace, _) => {
                    let catalog = &investigation.context.cluster.catalog;
                    let Resolution::Served(api) = catalog.resolve(&owner.api_version, &owner.kind)
                    else {
                        continue;
                    };
                    let subject = Subject::of_status(api, owner.writer.clone());
                    let found = Controllers::default().find(&subject, namespace, investigation);
                    found.best.filter(|best| best.is_likely()).map(|best| best.runner)
                }
                other => other.manager().and_then(|manager| named_after(manager, investigation)),
            };
            *workload = runner.and_then(|runner| runner.entry()).map(ObjectRef::from);
            if let Some(found) = workload {
                actor.workload = Some(format!("{}/{}", found.kind, found.name));
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a record names them.
    pub fn are_certain(&self) -> bool {
        self.0.first().is_some_and(|first| first.actor.certainty.is_none())
    }

    pub fn clue(&self) -> Option<&Clue> {
        self.0.first().map(|first| &first.clue)
    }

    /// Without one that is known only as the controller of an owner.
    pub fn actors(&self) -> Vec<Actor> {
        let has_name = |it: &&Actor| {
            it.user.is_some()
                || it.manager.is_some()
                || it.workload.is_some()
                || it.certainty.is_none()
        };
        self.0.iter().map(|culprit| &culprit.actor).filter(has_name).cloned().collect()
    }

    /// For a finding whose actors have several parts. One that has an earlier part too is listed once.
    pub fn add_to(&self, actors: &mut Vec<Actor>, action: &str) {
        for actor in self.actors() {
            match actors.iter_mut().find(|known| is_one_program(known, &actor)) {
                Some(known) => known.workload = known.workload.take().or(actor.workload),
                None => actors.push(Actor { action: Some(action.to_owned()), ..actor }),
            }
        }
    }

    pub fn has_one_of(&self, others: &Self) -> bool {
        self.0
            .iter()
            .any(|own| others.0.iter().any(|other| is_one_program(&own.actor, &other.actor)))
    }

    /// Those that an audit log names, each with its pod and workload.
    pub fn accounts(&self) -> Option<Text> {
        let traces = self.0.iter().filter_map(|culprit| match &culprit.clue {
            Clue::Audit(trace) => Some(text!({ trace })),
            _ => None,
        });
        let mut names = Vec::from_iter(traces);
        names.dedup();
        (!names.is_empty()).then(|| Text::list(names))
    }

    /// Their pods and workloads.
    pub fn related(&self) -> impl Iterator<Item = Related> {
        self.0.iter().flat_map(|culprit| match &culprit.clue {
            Clue::Audit(trace) => trace.related.clone(),
            _ => Vec::from_iter(culprit.workload.clone().map(|it| it.in_role(Role::Caller))),
        })
    }

    /// Each with all that is known of it. `None` if there is no clue.
    pub fn names(&self) -> Option<Text> {
        (!self.is_empty()).then(|| Text::list(self.0.iter().map(Culprit::name)))
    }

    /// Each by one name, which does not change with its pod.
    pub fn short_names(&self) -> Option<Text> {
        (!self.is_empty()).then(|| Text::list(self.0.iter().map(Culprit::short_name)))
    }

    /// `X deletes it.`, or `X probably deletes it, going by its Events.` It asks for an audit log
    /// only if there is no clue.
    pub fn tell(&self, does: impl Into<Text>, has_audit: bool) -> Text {
        let does = does.into();
        match self.names() {
            Some(names) => self.tell_of(names.capitalized(), does),
            None if has_audit => text!("No audit record names who " {does} "."),
            None => text!("Only an audit log can name who " {does} "."),
        }
    }

    /// The same, where they have been named before.
    pub fn tell_of(&self, subject: Text, does: impl Into<Text>) -> Text {
        let does = does.into();
        match self.clue().and_then(Clue::doubt) {
            None => text!({subject} " " {does} "."),
            Some((certainty, clue)) => {
                text!({subject} " " {certainty.adverb()} " " {does} ", going by " {clue} ".")
            }
        }
    }
}

fn is_one_program(one: &Actor, other: &Actor) -> bool {
    match (&one.user, &other.user) {
        (Some(_), Some(_)) => (&one.user, &one.user_agent) == (&other.user, &other.user_agent),
        _ => one.manager.is_some() && one.manager == other.manager,
    }
}

impl Culprit {
    fn new(clue: Clue) -> Self {
        let actor = match &clue {
            Clue::Audit(trace) => trace.actor.clone(),
            other => Actor {
                manager: other.manager().map(str::to_owned),
                certainty: other.doubt().map(|(certainty, _)| certainty),
                ..Actor::default()
            },
        };
        Self { clue, actor, workload: None }
    }

    fn short_name(&self) -> Text {
        match (&self.actor.manager, &self.clue) {
            (Some(name), Clue::Mutation(_) | Clue::Webhook(_)) => text!("Webhook " {name}),
            (Some(manager), _) => text!({ manager }),
            (None, Clue::Owner(owner, ..)) => {
                text!("the controller of " {owner.kind} " " {owner.name})
            }
            (None, _) => Text::user(self.actor.user.as_deref().unwrap_or_default()),
        }
    }

    fn name(&self) -> Text {
        let workload = self.workload.as_ref().map(|workload| text!(" (" {workload} ")"));
        match (&self.clue, &self.actor.manager) {
            (Clue::Audit(trace), Some(manager)) => text!({manager} " as " {trace}),
            (Clue::Audit(trace), None) => text!({ trace }),
            (Clue::Owner(owner, ..), Some(manager)) => {
                text!({manager} {workload} ", the controller of " {owner.kind} " " {owner.name} ",")
            }
            _ => text!({ self.short_name() } { workload }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::text::Reader;
    use crate::k8s::pruners::PRUNERS;

    fn account(user: &str, agent: &str) -> Clue {
        let actor =
            Actor { user: Some(user.into()), user_agent: Some(agent.into()), ..Actor::default() };
        Clue::Audit(Trace { actor, ..Trace::default() })
    }

    fn told(clues: Vec<Clue>) -> String {
        let reader = Reader { is_live: true, gets_command: true, gets_messages: true };
        Culprits::from_clues(clues).tell("does it", false).render(reader)
    }

    #[test]
    fn the_strongest_clue_decides_and_only_none_asks_for_an_audit_log() {
        let mut clues = vec![
            Clue::Webhook("injector".into()),
            Clue::Label(&PRUNERS[3], Certainty::Probable),
            Clue::Event("evictor".into()),
            account("robot", "a/1"),
        ];
        for expected in [
            "robot does it.",
            "evictor probably does it, going by its Events.",
            "kustomize-controller probably does it, going by the label kustomize.toolkit.fluxcd.io/name.",
            "Webhook injector possibly does it, going by its rules.",
            "Only an audit log can name who does it.",
        ] {
            assert_eq!(told(clues.clone()), expected);
            clues.pop();
        }
    }

    #[test]
    fn an_account_and_a_manager_are_one_program_only_if_something_ties_them() {
        let manager = |name: &str| Clue::Manager(name.into());
        assert_eq!(told(vec![manager("x"), manager("x"), account("a", "y/1")]), "x as a does it.");
        let two = vec![manager("x"), manager("helm"), account("a", "y/1"), account("b", "Helm/3")];
        assert_eq!(told(two), "a, helm as b and x does it.");
    }
}
