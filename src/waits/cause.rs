//! Why a blocker is there, and what to do about it.

use strum::{IntoStaticStr, VariantNames};

use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl_on};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Confidence, HoldingFinalizer, Severity};
use crate::model::Name;
use crate::model::table::Entry;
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
    /// Completes a sentence whose subject is the blocked object. For a workload it is a sentence.
    pub text: Text,
    pub fix: Advice,
    pub actors: Vec<Actor>,
    pub finalizer: Option<HoldingFinalizer>,
    /// The objects that are in the way.
    pub blockers: Vec<Entry<'a>>,
    /// The Events that it accounts for, by object and reason.
    pub events: Vec<(Uid, Name)>,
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
    /// A container of the pod has crashed and been restarted.
    CrashLoop,
    /// The API server cannot call this webhook to admit a new pod.
    FailingWebhook(Name),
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
    pub(super) fn new(
        reason: Reason,
        headline: impl Into<Text>,
        text: impl Into<Text>,
        fix: Advice,
    ) -> Self {
        Self { reason, headline: headline.into(), text: text.into(), fix, ..Self::default() }
    }

    pub(super) fn unknown(entry: Entry, remark: Option<Text>) -> Self {
        Self::new(
            Reason::Unknown,
            "nothing that Plumbline can see holds it",
            text!("waits for nothing that can be seen" {remark} "."),
            look_at(
                entry,
                "Read its status and conditions, check that kube-controller-manager runs, and look at the coverage gaps.",
            ),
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

    pub(super) fn in_category(self, category: Category) -> Self {
        Self { category, ..self }
    }

    pub(super) fn with_precedence(self, precedence: Precedence) -> Self {
        Self { precedence, ..self }
    }

    /// For the finding at the top of a chain, which has its own summary and leads up to `text`.
    pub fn explain(&self, summary: Text, lead: Text) -> Explanation {
        Explanation {
            severity: self.severity,
            confidence: self.confidence,
            summary,
            cause: text!({lead} {self.text}),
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
