//! One way from an object down to its root cause.

use hashbrown::HashSet;

use super::cause::{Category, Reason, RootCause, look_at};
use super::{Blocker, Root, Wait, Waits};
use crate::evidence::Investigation;
use crate::evidence::controller::{Runner, State, behind_service};
use crate::finding::text::{Text, ToText, text};
use crate::finding::{Links, ObjectRef};
use crate::k8s::resources::PODS;
use crate::model::table::Entry;

/// Real chains have fewer than ten links.
const MAX_LINKS: usize = 24;

pub struct Chain<'a> {
    /// The object that it starts from.
    pub top: Entry<'a>,
    /// Each is waited for by the one before. The cause is about the last, or else about `top`.
    pub below: Vec<Entry<'a>>,
    pub cause: RootCause<'a>,
}

impl<'a> Chain<'a> {
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        [self.top].into_iter().chain(self.below.iter().copied())
    }

    pub fn bottom(&self) -> Entry<'a> {
        self.below.last().copied().unwrap_or(self.top)
    }

    pub fn links(&self) -> Links {
        self.cause.links(self.entries())
    }

    /// In sentences, of which the first has `subject` stand for the top.
    pub fn tell(&self, subject: impl ToText) -> Text {
        self.tell_from(0, subject)
    }

    /// The same from a lower link on.
    pub fn tell_from(&self, link: usize, subject: impl ToText) -> Text {
        let RootCause { text, is_sentence, .. } = &self.cause;
        let Some((bottom, between)) = self.below.get(link..).and_then(<[_]>::split_last) else {
            return text!({(!is_sentence).then(|| text!({subject} " "))} {text});
        };
        let through = Text::list(between.iter().map(|it| Text::kind_and_name(&(*it).into())));
        let through = (!between.is_empty()).then(|| text!(", through " {through} ","));
        text!({subject} " waits" {through} " for " {bottom} {if *is_sentence { ". " } else { ", which " }} {text})
    }
}

impl<'a> Waits<'a, '_> {
    /// Follows the first wait of each object. `None` if that leads to no cause.
    pub fn follow(
        &self,
        top: Entry<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) -> Option<Chain<'a>> {
        let above = self.path.borrow().len();
        let (mut entries, mut alike) = (vec![top], Vec::new());
        let cause = loop {
            let entry = entries.last().copied()?;
            if self.path.borrow().contains(&entry.object.uid) {
                break Some(cycle(entry));
            }
            self.path.borrow_mut().push(entry.object.uid);
            if let Some(cause) = within_its_deadline(entry, investigation) {
                break Some(cause);
            }
            match self.of(entry, investigation).first() {
                Some(Wait::Object(next)) if self.path.borrow().len() < MAX_LINKS => {
                    alike.extend(self.waiting_alike(entry, investigation));
                    entries.push(*next);
                }
                Some(Wait::Blocker(blocker)) => {
                    break self.diagnose((entry, *blocker), investigation);
                }
                _ => break None,
            }
        };
        // If what a custom resource owns shows no cause, its own status is all there is.
        let cause = cause.or_else(|| {
            let speaks =
                |it: &Entry| it.object.status().is_some() && !self.not_ready.has_rollout(*it);
            entries.truncate(entries.iter().rposition(speaks)? + 1);
            self.diagnose((*entries.last()?, Blocker::Status), investigation)
        });
        self.path.borrow_mut().truncate(above);
        let mut cause = cause?;
        cause.alike.extend(alike);
        Some(Chain { top, below: entries.split_off(1), cause })
    }

    /// Goes on from a cause to a workload that it needs and that does not run, and to why that is.
    /// The cause's text must have just named it.
    pub(super) fn go_on_to(
        &self,
        cause: &mut RootCause<'a>,
        runner: &Runner<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) {
        let Some(workload) = runner.workload() else { return };
        cause.root_cause = Some(text!({Text::kind_and_name(&workload)} " " {runner.describe()}));
        let down = runner.entry().filter(|_| runner.state() == State::Down);
        match down.and_then(|entry| self.follow(entry, investigation)) {
            Some(chain) => cause.go_on(chain),
            None => cause.below.push(workload),
        }
    }

    /// The same for what is behind the Service of a webhook or an APIService, if the cause ends there.
    pub fn with_backend(
        &self,
        mut cause: RootCause<'a>,
        investigation: &mut Investigation<'a, '_>,
    ) -> RootCause<'a> {
        let Some((service, pods)) = cause.backend.take() else { return cause };
        let Investigation { context, index, .. } = investigation;
        let runners = match pods.iter().find_map(|name| index.named(PODS, &service.namespace, name))
        {
            Some(pod) => vec![Runner::Workload(context.cluster.workload_or_self(pod))],
            None => behind_service(&service.namespace, &service.name, investigation),
        };
        if let [runner] = &runners[..]
            && runner.is_stopped()
        {
            cause
                .text
                .push(text!(" Behind the Service is " {runner} ", which " {runner.describe()} "."));
            self.go_on_to(&mut cause, runner, investigation);
        }
        cause
    }
}

impl<'a> RootCause<'a> {
    /// The deeper cause is the one to fix. This one's text must have just named the chain's top.
    pub(super) fn go_on(&mut self, chain: Chain<'a>) {
        self.text.push(text!(" " {chain.tell("It")}));
        self.below.extend(chain.entries().map(ObjectRef::from));
        self.alike.extend(chain.entries());
        let deeper = chain.cause;
        self.below.extend(deeper.below);
        self.alike.extend(deeper.alike);
        self.events.extend(deeper.events);
        self.root_cause = deeper.root_cause.or(Some(deeper.headline));
        self.shared = deeper.shared;
        self.fix = deeper.fix;
        if matches!(self.category, Category::AbandonedFinalizer { .. }) {
            self.category = Category::Other;
        }
    }

    /// `above` are the objects down to the one that it is about.
    pub fn links(&self, above: impl Iterator<Item = Entry<'a>>) -> Links {
        let mut seen = HashSet::new();
        let objects = above.map(ObjectRef::from).chain(self.below.iter().cloned());
        Links {
            objects: objects.filter(|object| seen.insert(Root::from(object))).collect(),
            root_cause: self.root_cause.as_ref().unwrap_or(&self.headline).clone(),
            controller: self.controller.clone(),
        }
    }
}

fn cycle<'a>(entry: Entry) -> RootCause<'a> {
    let advice = "If a webhook refuses its own pods, exempt their namespace with its namespaceSelector; otherwise remove one of the dependencies.";
    RootCause::new(
        Reason::Unknown,
        "they wait for each other in a cycle",
        "is already part of this chain: they wait in a cycle.",
        look_at(entry, advice),
    )
}

/// An object within its deadline is waiting, not stuck.
fn within_its_deadline<'a>(entry: Entry, investigation: &Investigation) -> Option<RootCause<'a>> {
    let due = entry.object.deletion.as_ref()?.deadline;
    (due >= investigation.context.now.wall).then(|| {
        let cause = RootCause::new(
            Reason::Unknown,
            "a deletion is within its grace period",
            text!("is being deleted, and has until " {due} " to stop."),
            look_at(entry, "Wait for its grace period to end."),
        );
        cause.in_category(Category::UnderWay)
    })
}
