//! Puts a storm of rollouts into words. Paths are named, never values.

use std::collections::BTreeSet;

use super::config_churn;
use super::diagnosis::{Cause, Pattern, Rollbacks, Sides, diagnose};
use super::history::{Failure, History, Rollout, Timing};
use super::pods::{NEVER_READY, REFUSED};
use super::report::{Draft, Storm, Witnesses, Words};
use super::sharers::Sharers;
use super::timeline;
use super::trigger::Trigger;
use crate::checks::advice::{fix, kubectl};
use crate::finding::{Confidence, EvidenceSource, Severity};
use crate::format::{count, list, span};
use crate::model::time::Steady;

/// The parts that most causes are told with.
struct Phrases<'a> {
    /// The commonest changed path.
    path: &'a str,
    paths: String,
    /// `field X, written by Y`.
    change: String,
    /// Managers, or else accounts.
    writers: Option<String>,
}

/// Returns the config that triggers the storm, if one does.
pub fn describe<'h>(
    draft: &mut Draft,
    history: &'h History,
    storm: Storm,
    sharers: &Sharers,
    witnesses: &mut Witnesses,
) -> Option<&'h Trigger> {
    let context = draft.context;
    let is_recent = |rollout: &&Rollout| rollout.counts() && storm.holds(rollout.at, &context);
    let mut rollouts = Vec::from_iter(&history.rollouts);
    rollouts.retain(is_recent);
    let pattern = Pattern::new(rollouts, history);
    let seen = pattern.rollouts.iter().filter_map(|rollout| rollout.seen_at());
    let times = seen.map(|at| context.now.wall_at(at));
    let accounts = witnesses.accounts.behind(history.address, false, times, &pattern.managers);
    let shares: Vec<usize> = accounts.iter().map(|account| account.changes).collect();
    let is_storm = |times: &[Steady]| Storm::among(times.iter().copied(), &context).is_some();
    let cause = diagnose(&pattern, &shares, is_storm);

    draft.tell_of(&timeline::moments(&pattern.rollouts, history));
    let action = match cause {
        Cause::Reordering => "reordered the list",
        _ => "rolled the workload",
    };
    let writers = (&pattern.managers, &accounts[..]);
    let accounts = draft.name_writers(draft.workload(), action, writers, witnesses.callers);
    let words =
        words(&cause, &Phrases::new(&pattern, &accounts), draft, history, sharers, witnesses);

    let finding = &mut draft.suspicion.finding;
    finding.reason = words.reason;
    finding.count = pattern.rollouts.len() as u64;
    let (rolled, window) = (count(finding.count, "time"), span(storm.rate.within));
    finding.summary =
        format!("{} rolled {rolled} within {window}, {}.", finding.object, words.because);
    finding.cause = words.cause;
    finding.short_cause = words.short_cause;
    finding.fix = words.fix;
    if !accounts.is_empty() {
        finding.cause +=
            &format!(" The audit log shows {} writing it at those times.", list(&accounts));
    }
    note_unwatched(draft, &pattern);
    if let Some((highest, reason)) =
        history.loudest_event.as_ref().filter(|(highest, _)| *highest > 1)
    {
        draft.suspicion.finding.cause +=
            &format!(" This also explains its {highest} {reason} events.");
    }
    if let Cause::ConfigChurn { trigger, .. } = cause { Some(trigger) } else { None }
}

impl<'a> Phrases<'a> {
    fn new(pattern: &Pattern<'a>, accounts: &[String]) -> Self {
        let path = pattern.paths.first().copied();
        let paths = path.map_or("fields that are not known".to_owned(), |_| list(&pattern.paths));
        let managers = (!pattern.managers.is_empty()).then(|| list(&pattern.managers));
        let by =
            managers.as_ref().map_or(String::new(), |managers| format!(", written by {managers}"));
        Self {
            path: path.unwrap_or("the template"),
            change: format!("{paths}{by}"),
            paths,
            writers: managers.or_else(|| (!accounts.is_empty()).then(|| list(accounts))),
        }
    }
}

fn words(
    cause: &Cause,
    phrases: &Phrases,
    draft: &mut Draft,
    history: &History,
    sharers: &Sharers,
    witnesses: &mut Witnesses,
) -> Words {
    let Phrases { path, paths, change, .. } = phrases;
    let writers = phrases.writers.as_deref().unwrap_or("the workload's writer");
    let churn = |draft: &Draft, advice: String| Words {
        reason: "template-churn",
        because: "because its template keeps changing".to_owned(),
        cause: format!("The changes are in {change}."),
        short_cause: format!("{path} keeps changing"),
        fix: match history.custom {
            Some(_) => fix(advice, draft.show_managers()),
            None => fix(advice, draft.kubectl(&["rollout", "history"], &[])),
        },
    };
    match cause {
        Cause::Reordering => {
            let unnamed = match phrases.writers {
                Some(_) => "",
                None => " A reordering records no field manager, so only an audit log can name it.",
            };
            Words {
                reason: "reordering",
                because: "though only the order of a list changed".to_owned(),
                cause: format!(
                    "The same items come in another order each time, in {paths}. Kubernetes counts that as a new template. The writer probably builds the list from a map.{unnamed}"
                ),
                short_cause: format!("order of {path}"),
                fix: fix(format!("Have {writers} sort the list."), draft.show_managers()),
            }
        }
        Cause::RollbackLoop(rollbacks) => {
            let failure = cite_failure(rollbacks, draft, history);
            Words {
                reason: "rollback-loop",
                because: "because a template that fails is tried and rolled back, over and over".to_owned(),
                cause: format!(
                    "{writers} went to a template whose {failure}, and back to one that works, {}. They differ in {paths}.",
                    count(rollbacks.times as u64, "time")
                ),
                short_cause: format!("rolled back after {}", rollbacks.failure.reason),
                fix: fix(
                    format!(
                        "Correct the failing version where {writers} reads it from, or limit its retries. A rollback by hand does not end the loop."
                    ),
                    kubectl(&draft.suspicion.finding.object.namespace, &["get", "events", "--field-selector", "type=Warning"]),
                ),
            }
        }
        Cause::Releases => {
            draft.suspicion.finding.severity = Severity::Info;
            let advice = "If these are releases, nothing is wrong. Otherwise find what sets the image.";
            Words {
                because: "as its image moved to new versions".to_owned(),
                short_cause: "new images".to_owned(),
                ..churn(draft, advice.to_owned())
            }
        }
        Cause::ConfigChurn { trigger, links } => {
            config_churn::words((trigger, links), change, draft, sharers, witnesses)
        }
        Cause::RevertFight { sides, rollbacks } => {
            let (remark, advice) = revert_fight(*sides, writers);
            let failure = rollbacks.as_ref().map_or(String::new(), |rollbacks| {
                format!(" In one of the states its {}.", cite_failure(rollbacks, draft, history))
            });
            Words {
                reason: "revert-fight",
                because: "because its template is changed and changed back".to_owned(),
                cause: format!("The template keeps returning to an earlier state, in {change}.{remark}{failure}"),
                short_cause: format!("{path} goes back and forth"),
                fix: fix(advice, draft.show_managers()),
            }
        }
        Cause::Restarts => churn(
            draft,
            "Something keeps running kubectl rollout restart. Find that script or job, in the audit log if need be, and fix what it works around.".to_owned(),
        ),
        Cause::Relabelled { manager, times } => {
            let wrote = format!("{manager} wrote its labels before {times} of the rollouts");
            draft.cite(EvidenceSource::Write, wrote.clone(), None);
            let writers_of_labels = (&BTreeSet::from([*manager]), &[][..]);
            draft.name_writers(draft.workload(), "wrote its labels", writers_of_labels, witnesses.callers);
            draft.suspicion.finding.confidence = Confidence::Inferred;
            let mut words = churn(draft, format!(
                "Stop {manager} from labelling this workload, or have {writers} accept those labels."
            ));
            words.cause += &format!(" {wrote}, so {writers} probably takes them for a change to undo.");
            words.short_cause = format!("rolled after {manager} writes its labels");
            words
        }
        Cause::TemplateChurn => churn(draft, format!(
            "Have {writers} change the template only when something has really changed: a timestamp, a random value or a Secret's version in it rolls every pod."
        )),
    }
}

/// A remark for the cause, and the advice.
fn revert_fight(sides: Sides, writers: &str) -> (&'static str, String) {
    let one_owner = "Give the field one owner: have the other writer ignore it, or make both agree on its value.";
    match sides {
        Sides::One => (
            " Both states come from the same writer.",
            format!(
                "Find why {writers} wants two states: two copies of it may run, or two of its sources may describe this workload."
            ),
        ),
        Sides::Several => ("", one_owner.to_owned()),
        Sides::OneRemoves => (
            " Something removes it again, and a removal records no manager; that is often a GitOps tool or an operator that restores its own version.",
            one_owner.to_owned(),
        ),
        Sides::Unknown => {
            ("", "Find who writes each state, and give the field one owner.".to_owned())
        }
    }
}

/// Returns what the pods do, such as `pods fail with ImagePullBackOff`.
fn cite_failure(rollbacks: &Rollbacks, draft: &mut Draft, history: &History) -> String {
    let Failure { reason, pod, at } = rollbacks.failure;
    let (phrase, seen) = match pod {
        _ if *reason == REFUSED => {
            ("pods are refused".to_owned(), "ReplicaFailure was True".to_owned())
        }
        Some(pod) if *reason == NEVER_READY => (
            "pods never become ready".to_owned(),
            format!("its pod {pod} was deleted before it had ever been ready"),
        ),
        _ => (
            format!("pods fail with {reason}"),
            format!("its pod {} waited with {reason}", pod.as_deref().unwrap_or_default()),
        ),
    };
    let source = if pod.is_some() { EvidenceSource::Field } else { EvidenceSource::Condition };
    draft.cite(source, seen, Some(draft.wall(*at)));
    let failures = history.rollouts.iter().filter_map(|rollout| rollout.failure.as_ref());
    let mut failed_pods = failures.filter_map(|failure| failure.pod.as_ref());
    if let Some(event) = &history.pod_warning
        && failed_pods.any(|pod| *pod == event.regarding.name)
    {
        draft.investigation.cite_event(event);
    }
    phrase
}

fn note_unwatched(draft: &mut Draft, pattern: &Pattern) {
    let with = |timing| pattern.rollouts.iter().filter(|rollout| rollout.timing == timing).count();
    let (dated, undated) = (with(Timing::Revision), with(Timing::Unseen));
    let finding = &mut draft.suspicion.finding;
    if dated + undated > 0 {
        finding.confidence = Confidence::Inferred;
    }
    if dated > 0 {
        finding.cause += " Rollouts that were not watched are counted from its revisions.";
    }
    if undated > 0 {
        finding.cause += &format!(" For {undated} of the rollouts no time is known.");
        let workload = draft.entry.and_then(|entry| entry.object.workload());
        let text = match workload.map(|workload| workload.revision) {
            Some(number @ 1..) => format!("its controller has counted {number} templates"),
            _ => "it has had more templates than were seen".to_owned(),
        };
        draft.cite(EvidenceSource::Field, text, None);
    }
}
