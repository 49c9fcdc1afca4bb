//! A finalizer that stays.

use super::explanation::{Explanation, describe, told};
use crate::checks::Sweep;
use crate::checks::advice::{destructive_fix, fix, kubectl_on};
use crate::checks::stuck_deletion::commands::remove_finalizer;
use crate::checks::stuck_deletion::controller::Origin;
use crate::checks::stuck_deletion::finalizer::{Finalizer, Objection};
use crate::checks::stuck_deletion::signs::Activity;
use crate::evidence::Investigation;
use crate::finding::{Actor, Fix, HoldingFinalizer, ObjectRef, Severity};
use crate::format::{list, time};
use crate::k8s::finalizers::domain;
use crate::k8s::resources::NAMESPACES;
use crate::model::table::Entry;

const IF_STARTED: &str = "A controller that is started again carries out the deletion, with all the clean-up that the finalizer stands for: it may delete what the object manages, in the cluster and outside. Make sure first that this is wanted.";
const IF_REMOVED: &str = "skips its clean-up, and can leave outside resources behind";

pub fn explain<'a>(
    sweep: &Sweep,
    held: Entry<'a>,
    finalizer: &Finalizer<'a>,
    investigation: &Investigation,
) -> Explanation<'a> {
    let Finalizer { name, activity, speaker, .. } = finalizer;
    let opening = format!("is held by the finalizer {name}{}", origin(finalizer));
    let who = speaker
        .as_ref()
        .map_or("Its controller".to_owned(), |speaker| format!("Its controller, {speaker},"));
    let said = activity.words().map(|words| told(words, investigation));
    let aside = said.as_ref().map(|said| format!(": {said}")).unwrap_or_default();
    let installed = installed(finalizer);
    let home = sweep.index.named(NAMESPACES, "", held.object.namespace());
    let is_home_going = home.is_some_and(|home| home.object.deletion.is_some());
    let muted = if is_home_going {
        " It cannot post Events, since the namespace is being deleted."
    } else {
        ""
    };
    let explanation = match activity {
        Activity::Failing(_) => Explanation::new(
            "controller-waiting",
            format!("the controller of finalizer {name} reports a block or a failure"),
            format!("{opening}. {who} reports a block or a failure{aside}.{installed}"),
            fix(
                "Resolve what the controller reports, and it finishes the deletion by itself. Leave the finalizer in place: it keeps data or outside resources from being lost. If the report does not change after that, check that the controller still runs.",
                describe(held),
            ),
        ),
        Activity::Working { last_sign, .. } => Explanation {
            severity: Severity::Info,
            ..Explanation::new(
                "controller-waiting",
                format!("the controller of finalizer {name} is still at work"),
                format!(
                    "{opening}. {who} has taken up the deletion and reports no failure{aside}.{}{installed}{}",
                    last_sign.map(|at| format!(" Its last sign was at {}.", time(at))).unwrap_or_default(), waited_for(finalizer)
                ),
                fix("Wait, or read the controller's log. Leave the finalizer in place: the clean-up is under way.", describe(held)),
            )
        },
        Activity::FellSilent { last_sign, .. } => Explanation::new(
            "finalizer",
            format!("finalizer {name} is not being removed"),
            format!(
                "{opening}. {who} took up the deletion{aside}. {} It may still be waiting, or may have stopped.{installed}",
                last_sign.map_or("Nothing shows when it last acted.".to_owned(), |at| format!("It has given no sign since {}.", time(at)))
            ),
            advice(held, finalizer, is_home_going),
        )
        .inferred(),
        Activity::Silent { .. } => Explanation::new(
            "finalizer",
            format!("finalizer {name} is not being removed"),
            format!("{opening}. {}{muted}{installed}{}", silence(finalizer, said, investigation), other_suspects(finalizer)),
            advice(held, finalizer, is_home_going),
        )
        .inferred(),
    };
    Explanation {
        short_cause: format!("finalizer {name}"),
        actors: actors(finalizer),
        finalizer: Some(HoldingFinalizer {
            name: name.to_string(),
            controller: remover(finalizer),
        }),
        ..explanation
    }
}

/// Whoever only applied a manifest that has the finalizer is not its controller.
fn remover(Finalizer { controller, speaker, .. }: &Finalizer) -> Option<String> {
    if let Some(builtin) = controller.builtin {
        return Some(builtin.controller.to_owned());
    }
    speaker.as_ref().or(controller.manager.as_ref()).map(ToString::to_string)
}

fn origin(Finalizer { controller, speaker, .. }: &Finalizer) -> String {
    if let Some(builtin) = controller.builtin {
        return format!(", which {} removes when {}", builtin.controller, builtin.removed_when);
    }
    let status_writer =
        controller.manager.as_ref().filter(|manager| Some(*manager) != speaker.as_ref());
    let status_writer = status_writer
        .map(|manager| format!(". {manager} writes the object's status"))
        .unwrap_or_default();
    match &controller.origin {
        Origin::Added(manager) => format!(", which {manager} added and has not removed"),
        Origin::WithSpec(manager) => format!(
            ", which {manager} wrote along with the spec, perhaps from a manifest{status_writer}"
        ),
        Origin::Tool(tool) => {
            format!(", which came from a manifest or a command, through {tool}{status_writer}")
        }
        Origin::Unrecorded => status_writer,
    }
}

fn actors(Finalizer { controller, speaker, .. }: &Finalizer) -> Vec<Actor> {
    let adder = match &controller.origin {
        Origin::Added(manager) => Some(manager),
        Origin::WithSpec(manager) => controller.manager.as_ref().or(Some(manager)),
        Origin::Tool(_) | Origin::Unrecorded => controller.manager.as_ref(),
    };
    let speaker = speaker.as_ref().filter(|speaker| Some(*speaker) != adder);
    adder.into_iter().chain(speaker).map(|manager| Actor::manager(manager)).collect()
}

fn silence(finalizer: &Finalizer, said: Option<String>, investigation: &Investigation) -> String {
    if let Some(Objection::NotItsTurn(other)) = finalizer.objection {
        return format!(
            "Its controller has given no sign, and may be waiting for that of {other}, which has."
        );
    }
    let silence = if investigation.is_complete() {
        "No condition, Event or write shows that its controller has acted since the deletion. It may be down or uninstalled, or may fail and say so only in its log."
    } else {
        "Nothing that could be read shows whether its controller is running."
    };
    match said {
        Some(said) => format!(
            "{silence} The object also has a failure that is older, or from another source: {said}."
        ),
        None => silence.to_owned(),
    }
}

fn installed(finalizer: &Finalizer) -> String {
    let Some(workload) = finalizer.workload else { return String::new() };
    let state = match workload.object.workload() {
        Some(status) if status.ready > 0 => "is running",
        Some(status) if status.desired == 0 => "is scaled to zero",
        _ => "has no ready pod",
    };
    format!(" {}, which has the controller's name, {state}.", ObjectRef::from(workload))
}

fn waited_for(finalizer: &Finalizer) -> String {
    let Some(Objection::Child(child)) = finalizer.objection else { return String::new() };
    format!(" It may be waiting for {}, a child that is being deleted too.", ObjectRef::from(child))
}

fn other_suspects(finalizer: &Finalizer) -> String {
    let mut text = match &finalizer.objection {
        Some(Objection::Writer(manager)) => {
            format!(" {manager} has written the object since the deletion.")
        }
        Some(Objection::UnseenWebhooks) => {
            " Whether a webhook is in the way cannot be seen.".to_owned()
        }
        _ => waited_for(finalizer),
    };
    if !finalizer.webhooks.is_empty() {
        text += &format!(
            " The update that removes it must also pass {}, which may refuse it.",
            list(&finalizer.webhooks)
        );
    }
    text
}

fn advice(held: Entry, finalizer: &Finalizer, is_home_going: bool) -> Fix {
    let Finalizer { name, controller, objection, .. } = finalizer;
    let whom = match (controller.builtin, &controller.manager) {
        (Some(builtin), _) => builtin.controller.to_owned(),
        (None, Some(manager)) => {
            format!("the controller of {}, which writes as {manager},", domain(name))
        }
        (None, None) => format!("the controller of {}", domain(name)),
    };
    let lost = if controller.builtin.is_none() && finalizer.workload.is_none() && is_home_going {
        " If it ran in this namespace, it was deleted with it."
    } else {
        ""
    };
    let text = format!("Check that {whom} runs, and read its log.{lost} {IF_STARTED}");
    let Some(objection) = objection else {
        let children =
            if finalizer.has_children { " The objects that it owns are then deleted." } else { "" };
        return destructive_fix(
            format!(
                "{text} As a last resort, if the controller is gone for good, remove the finalizer, as the command does: that {IF_REMOVED}.{children}"
            ),
            remove_finalizer(held, name),
        );
    };
    let warning = match objection {
        Objection::Guard => {
            "Leave the finalizer in place: it keeps data or outside resources from being lost."
                .to_owned()
        }
        _ => format!(
            "The evidence does not justify removing the finalizer by hand, which {IF_REMOVED}."
        ),
    };
    let command = match finalizer.workload {
        Some(workload) if workload.object.workload().is_some_and(|status| status.ready > 0) => {
            kubectl_on("logs", workload, &["--all-containers", "--tail=100"])
        }
        Some(workload) => describe(workload),
        None => describe(held),
    };
    fix(format!("{text} {warning}"), command)
}
