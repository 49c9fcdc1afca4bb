//! A custom resource waits for what it owns that is not ready, or else for its controller.

use crate::evidence::Investigation;
use crate::evidence::actor::Culprits;
use crate::evidence::controller::{Candidate, State, Subject};
use crate::evidence::status::speaks_of_readiness;
use crate::finding::fix::{Advice, kubectl_on};
use crate::finding::text::{Text, text};
use crate::k8s::finalizers::is_client_tool;
use crate::model::Name;
use crate::model::status::{Health, Report, Status};
use crate::model::table::Entry;
use crate::waits::cause::{Category, Reason, RootCause, look_at};
use crate::waits::webhooks::Obstacle;
use crate::waits::{Blocker, Wait, Waits};

/// `children` are those that are not ready.
pub fn waits<'a>(status: &Status, children: &[Entry<'a>]) -> Option<Wait<'a>> {
    if status.health.is_settled() {
        return None;
    }
    let [_, reason] = status.report().map(Report::names).unwrap_or_default();
    let message = status.report().and_then(Report::message).map_or("", |it| it.to_parse());
    // A failure of its own, such as a bad spec, is not mended by a pod that becomes ready.
    let waits_for_any = || match status.health {
        Health::Progressing | Health::Unready => true,
        Health::Failing => {
            message.is_empty() || [reason, message].into_iter().any(speaks_of_readiness)
        }
        _ => false,
    };
    let rank = |child: &Entry| match child.object.status().map(|it| it.health) {
        Some(Health::Failing | Health::Unready) if status.health != Health::Unobserved => Some(0),
        None if waits_for_any() => Some(1),
        Some(Health::Unobserved | Health::Progressing) if waits_for_any() => Some(2),
        _ => None,
    };
    let ranked = children.iter().filter_map(|child| Some((rank(child)?, *child)));
    let child = ranked.min_by_key(|(rank, child)| (*rank, child.address()));
    Some(child.map_or(Wait::Blocker(Blocker::Status), |(_, child)| Wait::Object(child)))
}

pub fn diagnose<'a>(
    waits: &Waits<'a, '_>,
    entry: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let status = entry.object.status()?;
    let (mut cause, manager) = match status.report() {
        Some(report) => {
            investigation.cite_report(entry, report);
            (reported(entry, status.health, report), status.writer().cloned())
        }
        None => untouched(entry, waits.not_ready.sibling_with_status(entry)?, investigation),
    };
    if status.health == Health::RunFailed {
        return Some(cause);
    }
    let message = status.report().and_then(Report::message);
    if let Some(obstacle) = message.and_then(|it| Obstacle::named_in(it, investigation))
        && let Obstacle::Broken { webhook, fault, .. } = &obstacle
    {
        obstacle.cite(investigation);
        cause.text.push(text!(" The call fails because " {webhook.explain(fault)} "."));
        return Some(RootCause { fix: webhook.fix(fault), ..cause }.behind(&obstacle));
    }
    let subject = Subject::of_status(entry.api, manager.clone());
    let controller = waits.controllers.find(&subject, entry.object.namespace(), investigation).best;
    match controller.as_ref().filter(|found| found.runner.workload().is_some()) {
        Some(found) => cause.actors.push(found.actor(manager.as_deref())),
        None => cause.actors.extend(Culprits::of_managers(&manager).actors()),
    }
    let is_silent = matches!(status.health, Health::Absent | Health::Unobserved);
    match controller {
        Some(found) if found.is_likely() && found.runner.is_stopped() => {
            cause.text.push(text!(" " {found.describe()}));
            cause.fix = restore(entry, &found);
            waits.go_on_to(&mut cause, &found.runner, investigation);
            cause.category = Category::ControllerStopped;
        }
        Some(found) if is_silent => {
            cause.text.push(text!(" " {found.describe()}));
            cause.controller = found.runner.workload();
            if let Some(running) =
                found.runner.entry().filter(|_| found.runner.state() == State::Running)
            {
                let advice = "Read its log. If that shows no work on this object, check which namespaces and labels it watches; if those fit, its watch has stopped, and a restart starts it again.";
                cause.fix = Advice::look(
                    advice,
                    kubectl_on("logs", running, &["--all-containers", "--tail=100"]),
                );
            }
        }
        // The cause stays within the object's namespace, so that its tenant may read it.
        Some(found) => {
            cause.fix.text.push(text!(" " {found.describe()}));
            cause.controller = found.runner.workload();
        }
        None => {}
    }
    Some(cause)
}

fn reported<'a>(entry: Entry, health: Health, report: &Report) -> RootCause<'a> {
    let headline = match (report, report.names()) {
        (Report::Lag { .. }, _) => text!("its controller has not seen its latest change"),
        (Report::Condition(condition), _) => {
            let reason = (!condition.reason.is_empty()).then(|| text!(" (" {condition.reason} ")"));
            text!({condition.kind} {(!condition.status.is_empty()).then(|| text!(" is " {condition.status}))} {reason})
        }
        (_, [path, ""]) => text!({Text::value(path)} " is set"),
        (_, [path, value]) => text!({Text::value(path)} " is " {Text::value(value)}),
    };
    let (text, advice) = match (health, report) {
        (_, Report::Lag { generation, observed, .. }) => (
            text!("is at generation " {generation} ", and its controller has seen only " {observed} "."),
            CHECK_CONTROLLER,
        ),
        (Health::RunFailed, _) => (
            text!("has finished, and " {report} "."),
            "It is over, and nothing retries it. Fix what it reports before the next run.",
        ),
        (Health::Progressing, _) => (
            text!("reports no failure, and " {report} "."),
            "If that takes longer than it should, read its Events and its controller's log.",
        ),
        _ => (text!("reports that " {report} "."), "Fix what it reports."),
    };
    RootCause::new(Reason::Unknown, headline, text, look_at(entry, advice))
}

const CHECK_CONTROLLER: &str =
    "Check that its controller runs and watches this object's namespace, and read its log.";

/// Returns the writer of the sibling's status too.
fn untouched<'a>(
    entry: Entry,
    sibling: Entry,
    investigation: &mut Investigation,
) -> (RootCause<'a>, Option<Name>) {
    investigation.cite_field(entry, "It has no status");
    let facts = investigation.object(sibling);
    let write = facts
        .as_ref()
        .and_then(|it| it.last_write(|it| it.wrote_status && !is_client_tool(&it.manager)));
    write.inspect(|write| investigation.cite_write(sibling, write));
    let writer = write.map(|write| write.manager.clone());
    let who = writer.as_ref().map_or(text!("a controller"), |writer| text!({ writer }));
    let cause = RootCause::new(
        Reason::Unknown,
        "no controller has touched it",
        text!("has no status, although " {who} " has written that of " {sibling} "."),
        look_at(entry, CHECK_CONTROLLER),
    );
    (cause.inferred(), writer)
}

fn restore(entry: Entry, controller: &Candidate) -> Advice {
    let advice = match controller.runner.state() {
        State::Gone => {
            "Install the controller again if its resources are still wanted. Until then no change to them has any effect."
        }
        State::ScaledToZero => {
            "Scale the controller up again, unless it was stopped on purpose. It then applies every change that was made meanwhile."
        }
        _ => "Get the controller's pods ready.",
    };
    look_at(controller.runner.entry().unwrap_or(entry), advice)
}
