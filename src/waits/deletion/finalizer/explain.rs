//! The words and the advice for a finalizer that stays.

use serde_json::json;

use super::{Finalizer, Objection};
use crate::evidence::Investigation;
use crate::evidence::actor::Culprits;
use crate::evidence::cleanup::CleanupState;
use crate::evidence::controller::{AddedBy, Candidate, Runner};
use crate::evidence::vocabulary::shares_word;
use crate::finding::evidence::FullyRead;
use crate::finding::fix::{Advice, kubectl_on};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, HoldingFinalizer, Severity};
use crate::k8s::finalizers::domain;
use crate::k8s::resources::NAMESPACES;
use crate::model::table::Entry;
use crate::waits::cause::{Category, Precedence, Reason, RootCause, look_at};
use crate::waits::{Root, Waits};

const IF_STARTED: &str = "Its clean-up may delete what the object manages.";
const LEAVE: &str = "Leave the finalizer in place.";

impl<'a> Finalizer<'a> {
    pub(super) fn explain(
        &self,
        waits: &Waits<'a, '_>,
        investigation: &mut Investigation<'a, '_>,
    ) -> RootCause<'a> {
        let Self { entry, name, state, actor, .. } = self;
        let opening = text!("is held by the finalizer " {name} {self.origin()} ". ");
        let who = text!("Its controller" {actor.as_ref().map(|actor| text!(", " {actor} ","))});
        let says = state.statement().map(|statement| text!(": " {statement}));
        let workload = self.runner.as_ref().map(|runner| text!(" " {runner.describe()}));
        let namespace = investigation.index.named(NAMESPACES, "", entry.object.namespace());
        let is_namespace_deleted = namespace.is_some_and(|it| it.object.deletion.is_some());
        let read = investigation.fully_read();
        let not_removed = |text: Text| {
            let (category, fix) = self.advice(is_namespace_deleted, read);
            let headline = text!("finalizer " {name} " is not being removed");
            RootCause::new(Reason::Finalizer, headline, text, fix).in_category(category).inferred()
        };
        let cause = match state {
            CleanupState::Failing(_) => {
                let advice = text!("Resolve what the controller reports. " {LEAVE});
                RootCause::new(
                    Reason::ControllerWaiting,
                    text!("the controller of finalizer " {name} " reports a block or a failure"),
                    text!({opening} {who} " says" {says} "." {workload}),
                    look_at(*entry, advice),
                )
                .with_precedence(Precedence::ReportedFailure)
            }
            CleanupState::Working { last_seen, .. } => {
                let advice = text!("Wait, or read the controller's log. " {LEAVE});
                let cause = RootCause::new(
                    Reason::ControllerWaiting,
                    text!("the controller of finalizer " {name} " is still at work"),
                    text!(
                        {opening} {who} " reports no failure" {says} "."
                        {last_seen.map(|at| text!(" Its last sign was at " {at} "."))}
                        {self.awaited_child()} {workload}
                    ),
                    look_at(*entry, advice),
                );
                RootCause { severity: Severity::Info, ..cause }
                    .with_precedence(Precedence::ControllerWorks)
            }
            CleanupState::FellSilent { last_seen, .. } => {
                let since = match last_seen {
                    Some(at) => text!("It has given no sign since " {at} "."),
                    None => text!("Nothing shows when it last acted."),
                };
                not_removed(text!(
                    {opening} {who} " took up the deletion" {says} ". " {since} {workload}
                ))
                .with_precedence(Precedence::ControllerFellSilent)
            }
            CleanupState::Silent { .. } => {
                let is_abandoned = self.objection.is_none();
                not_removed(text!(
                    {opening} {self.silence(read)} {self.other_suspects()} {workload}
                ))
                .with_precedence(if is_abandoned {
                    Precedence::Ordinary
                } else {
                    Precedence::Last
                })
            }
        };
        let mut cause = RootCause {
            controller: self.runner.as_ref().and_then(|it| it.runner.workload()),
            short_cause: Some(text!("finalizer " {name})),
            actors: self.actors(),
            finalizer: Some(HoldingFinalizer {
                name: name.to_string(),
                controller: self.remover(),
            }),
            shared: self.silent_controller(),
            events: self.event_reasons.iter().map(|it| (entry.object.uid, it.clone())).collect(),
            ..cause
        };
        if let Some(Candidate { runner, .. }) =
            self.runner.as_ref().filter(|it| it.is_likely() && it.runner.is_stopped())
        {
            let own_fix = cause.fix.clone();
            cause.controller = None;
            waits.go_on_to(&mut cause, runner, investigation);
            if cause.fix != own_fix {
                cause.fix.text.push(text!(" The controller's clean-up may then delete what the object manages. " {LEAVE}));
            }
        }
        cause
    }

    /// One controller that has stopped leaves all of its finalizers, on objects of any kind. A field
    /// manager counts only if the finalizer bears its name, since a GitOps tool writes everyone's.
    fn silent_controller(&self) -> Option<Root> {
        let (AddedBy::Controller(manager) | AddedBy::Applier(manager)) = &self.controller.added_by
        else {
            return None;
        };
        let is_its = self.controller.builtin.is_none() && shares_word(manager, domain(self.name));
        (is_its && self.state.is_silent() && self.objection.is_some())
            .then(|| Root::named(&["controller", self.entry.object.namespace(), manager]))
    }

    /// Whoever only applied a manifest that has the finalizer is not its controller.
    fn remover(&self) -> Option<String> {
        let builtin = self.controller.builtin.map(|builtin| builtin.controller);
        builtin.or(self.actor.as_deref()).or(self.controller.manager.as_deref()).map(str::to_owned)
    }

    fn actors(&self) -> Vec<Actor> {
        let manager = self.controller.manager.as_ref();
        let first = match &self.controller.added_by {
            AddedBy::Controller(adder) => Some(adder),
            AddedBy::Applier(applier) => manager.or(Some(applier)),
            AddedBy::Tool(_) | AddedBy::Unknown => manager,
        };
        Culprits::of_managers(first.into_iter().chain(&self.actor)).actors()
    }

    fn origin(&self) -> Text {
        let Self { controller, actor, .. } = self;
        if let Some(builtin) = controller.builtin {
            return text!(", which " {builtin.controller} " removes when " {builtin.removed_when});
        }
        let status_writer = (controller.manager.as_ref())
            .filter(|manager| Some(*manager) != actor.as_ref())
            .map(|manager| text!(". " {manager} " writes its status"));
        match &controller.added_by {
            AddedBy::Controller(manager) => {
                text!(", which " {manager} " added")
            }
            AddedBy::Applier(manager) => text!(
                ", which " {manager} " wrote with the spec"
                {status_writer}
            ),
            AddedBy::Tool(tool) => {
                text!(", set through " {tool} {status_writer})
            }
            AddedBy::Unknown => text!({ status_writer }),
        }
    }

    fn silence(&self, read: Option<FullyRead>) -> Text {
        if let Some(Objection::NotItsTurn(other)) = self.objection {
            return text!(
                "Its controller may be waiting for that of " {other} "."
            );
        }
        let silence = if read.is_some() && self.runner.as_ref().is_some_and(Candidate::is_likely) {
            "Its controller has not acted since the deletion."
        } else if read.is_some() {
            "Its controller has given no sign since the deletion."
        } else {
            "Whether its controller runs could not be read."
        };
        let other_failure =
            self.state.statement().map(|failure| text!(" Perhaps unrelated: " {failure} "."));
        text!({silence} {other_failure})
    }

    fn awaited_child(&self) -> Option<Text> {
        let Some(Objection::Child(child)) = self.objection else { return None };
        Some(text!(" It may be waiting for its child " {child} "."))
    }

    fn other_suspects(&self) -> Text {
        let mut text = match &self.objection {
            Some(Objection::Writer(manager)) => {
                text!(" " {manager} " has written the object since the deletion.")
            }
            Some(Objection::UnseenWebhooks) => {
                text!(" Whether a webhook is in the way cannot be seen.")
            }
            _ => text!({ self.awaited_child() }),
        };
        if !self.webhooks.is_empty() {
            text.push(text!(
" Its removal must also pass " {Text::list(self.webhooks.iter().map(|it| it.short()))} ", which may refuse it."
            ));
        }
        text
    }

    fn advice(&self, is_namespace_deleted: bool, read: Option<FullyRead>) -> (Category, Advice) {
        let Self { entry, name, controller, runner, objection, has_children, .. } = self;
        let workload = runner.as_ref().and_then(|it| it.runner.entry());
        let whom = match controller.builtin {
            Some(builtin) => text!({ builtin.controller }),
            None => text!("the controller of " {Text::value(domain(name))}),
        };
        let may_be_deleted =
            is_namespace_deleted && controller.builtin.is_none() && runner.is_none();
        let is_deleted = runner
            .as_ref()
            .is_some_and(|it| it.is_likely() && matches!(it.runner, Runner::Deleted(_)));
        let mut text = text!(
            {if is_deleted { text!("Install " {whom} " again.") } else { text!("Check that " {whom} " runs.") }}
            {may_be_deleted.then_some(" It may have gone with this namespace.")}
            " " {IF_STARTED} " "
        );
        if let (None, Some(read)) = (objection, read) {
            text.push(text!(
                "If it is gone for good, remove the finalizer, which skips its clean-up"
                {has_children.then_some(" and deletes the object's children")} "."
            ));
            let (manager, has_children) = (controller.manager.clone(), *has_children);
            return (
                Category::AbandonedFinalizer { manager, has_children, is_namespace_deleted },
                Advice::destroy(text, removal_command(*entry, name), read),
            );
        }
        text.push(LEAVE);
        let fix = match workload {
            Some(workload) if workload.object.workload().is_some_and(|it| it.ready > 0) => {
                Advice::look(
                    text,
                    kubectl_on("logs", workload, &["--all-containers", "--tail=100"]),
                )
            }
            _ => look_at(workload.unwrap_or(*entry), text),
        };
        (Category::Other, fix)
    }
}

/// It tests the uid first, so that running it again cannot hit a new object of the same name.
fn removal_command(entry: Entry, name: &str) -> Text {
    let is_same = json!({"op": "test", "path": "/metadata/uid", "value": entry.object.uid_text()});
    let steps = |position: &str, value: &str| {
        let path = format!("/metadata/finalizers/{position}");
        let test = json!({"op": "test", "path": path, "value": value});
        format!(",{test},{}", json!({"op": "remove", "path": path}))
    };
    if entry.object.meta.finalizers.first().is_some_and(|first| first == name) {
        let patch = format!("[{is_same}{}]", steps("0", name));
        return kubectl_on("patch", entry, &["--type=json", "-p", &patch]);
    }
    // Its position moves when a finalizer before it goes, and a custom resource takes no patch
    // that removes by value. So the patch is made from the object as it is then.
    let template = format!(
        "go-template=[{is_same}{{{{range $i,$f:=.metadata.finalizers}}}}{{{{if eq $f {}}}}}{}{{{{end}}}}{{{{end}}}}]",
        json!(name),
        steps("{{$i}}", "{{$f}}")
    );
    let patch = kubectl_on("get", entry, &["-o", &template]);
    text!({kubectl_on("patch", entry, &["--type=json", "-p"])} " \"$(" {patch} ")\"")
}
