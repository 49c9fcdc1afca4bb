//! Why a blocker is there, and what to do about it.

use strum::{IntoStaticStr, VariantNames};

use super::Root;
use super::webhooks::{Fault, Obstacle, Webhook};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl_on};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Confidence, HoldingFinalizer, Links, ObjectRef, Severity};
use crate::k8s::finalizers::FOREGROUND;
use crate::model::Name;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;

#[derive(Default)]
pub struct RootCause<'a> {
    pub reason: Reason,
    pub category: Category,
    pub precedence: Precedence,
    pub severity: Severity,
    pub confidence: Confidence,
    /// A clause, such as "node a is not ready".
    pub headline: Text,
    /// For a metric's label, where the headline would not do.
    pub short_cause: Option<Text>,
    /// Completes a sentence whose subject is the blocked object.
    pub text: Text,
    pub fix: Advice,
    pub actors: Vec<Actor>,
    pub finalizer: Option<HoldingFinalizer>,
    /// The objects that are in the way.
    pub blockers: Vec<Entry<'a>>,
    /// The Events that it accounts for, by object and reason.
    pub events: Vec<(Uid, Name)>,
    /// `text` is a sentence of its own.
    pub is_sentence: bool,
    /// Where the chain goes on below the blocked object. These need not exist.
    pub below: Vec<ObjectRef>,
    /// For the last of those, where the headline is about the blocked object.
    pub root_cause: Option<Text>,
    /// What else it holds up in the same way, such as the other pods of a workload.
    pub alike: Vec<Entry<'a>>,
    /// What it has in common with other causes, if that is no object.
    pub shared: Option<Root>,
    /// The workload of its controller, if that runs.
    pub controller: Option<ObjectRef>,
    /// Since when it has held, if it says so itself.
    pub since: Option<Wall>,
    /// A Service without a ready endpoint, and the pods behind it, which the walk has yet to follow.
    pub(super) backend: Option<(ObjectRef, Vec<Name>)>,
}

/// Why a deletion does not finish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Finalizer,
    ControllerWaiting,
    Webhook,
    BrokenReference,
    UnavailableApi,
    NodeUnresponsive,
    VolumeInUse,
    VolumeAttached,
    Collector,
    #[default]
    Unknown,
}

/// The causes that a check treats specially. Two that are equal get the same advice, so one
/// finding can join their commands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Category {
    #[default]
    Other,
    /// The evidence allows removing it by hand.
    AbandonedFinalizer {
        manager: Option<Name>,
        has_children: bool,
        is_namespace_deleted: bool,
    },
    /// Only finished pods use the PVC, and they can be deleted.
    FinishedPods,
    BrokenReference(Repair),
    /// A container of the pod cannot be started, or does not become ready.
    Container,
    /// An init container of the pod still runs.
    InitContainer,
    /// A container of the pod has crashed and been restarted.
    CrashLoop,
    /// The API server cannot call this webhook to admit a new pod.
    FailingWebhook(Name),
    /// A PVC cannot be provisioned or bound.
    Unbound,
    /// A Job's own containers have ended, and another keeps its pod alive.
    Sidecar {
        since: Option<Wall>,
    },
    /// The controller's workload is deleted, scaled to zero or down.
    ControllerStopped,
    /// Something is under way or queued, and reports no failure.
    UnderWay,
}

/// What to do with a broken owner reference, which may or may not name the blocked object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    RemoveFromItself,
    Remove { names_blocked: bool },
    Correct { names_blocked: bool },
    CorrectByHand,
}

/// Of several objects behind one blocker, the one whose cause comes first here leads the finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Webhook,
    ReportedFailure,
    InUse,
    ControllerWorks,
    ControllerFellSilent,
    SuspectedWebhook,
    #[default]
    Ordinary,
    /// Another object may have the same cause with more to offer: a command, or a child to name.
    Last,
}

impl<'a> RootCause<'a> {
    pub fn new(
        reason: Reason,
        headline: impl Into<Text>,
        text: impl Into<Text>,
        fix: Advice,
    ) -> Self {
        Self { reason, headline: headline.into(), text: text.into(), fix, ..Self::default() }
    }

    pub(super) fn unknown(entry: Entry, remark: Option<Text>) -> Self {
        let in_foreground = entry
            .object
            .has_finalizer(FOREGROUND)
            .then_some("still has the garbage collector's finalizer foregroundDeletion, and ");
        Self::new(
            Reason::Unknown,
            "nothing that Plumbline can see holds it",
            text!({in_foreground} "waits for nothing that can be seen" {remark} "."),
            look_at(entry, "Read its conditions, and check that kube-controller-manager runs."),
        )
        .inferred()
    }

    pub(super) fn inferred(self) -> Self {
        self.inferred_if(true)
    }

    pub(super) fn inferred_if(self, is_inferred: bool) -> Self {
        if is_inferred { Self { confidence: Confidence::Inferred, ..self } } else { self }
    }

    pub(super) fn blocked_by(self, blockers: impl IntoIterator<Item = Entry<'a>>) -> Self {
        Self { blockers: blockers.into_iter().collect(), ..self }
    }

    /// Has the chain go on to a webhook that cannot be called, if that is surely in the way.
    pub(super) fn behind(self, obstacle: &Obstacle) -> Self {
        match obstacle {
            Obstacle::Broken { webhook, fault, is_certain: true } => {
                self.behind_webhook(*webhook, Some(fault))
            }
            Obstacle::Named(mention) => match mention.failing() {
                Some(webhook) => self.behind_webhook(webhook, None),
                None => self,
            },
            _ => self,
        }
    }

    pub fn behind_webhook(mut self, webhook: Webhook, fault: Option<&Fault>) -> Self {
        let service = webhook.service();
        if let (Some(service), Some(Fault::NoEndpoints(pods))) = (&service, fault) {
            self.backend = Some((service.clone(), pods.clone()));
        }
        self.root_cause = fault.map(|fault| webhook.explain(fault));
        self.below.extend([Some(webhook.entry.into()), service].into_iter().flatten());
        self
    }

    pub(super) fn in_category(self, category: Category) -> Self {
        Self { category, ..self }
    }

    pub(super) fn with_precedence(self, precedence: Precedence) -> Self {
        Self { precedence, ..self }
    }

    /// For the finding at the top of a chain, which has its own summary, and a cause that leads up to `text`.
    pub fn explain(&self, summary: Text, cause: Text, links: Links) -> Explanation {
        Explanation {
            links,
            severity: self.severity,
            confidence: self.confidence,
            summary,
            cause,
            short_cause: self.short_cause.as_ref().unwrap_or(&self.headline).clone(),
            fix: self.fix.clone(),
            actors: self.actors.clone(),
            finalizer: self.finalizer.clone(),
            ..Explanation::default()
        }
    }
}

/// Advice whose command describes the object.
pub(super) fn look_at(entry: Entry, text: impl Into<Text>) -> Advice {
    Advice::look(text, kubectl_on("describe", entry, &[]))
}
