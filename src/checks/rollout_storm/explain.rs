//! A storm in words. The paths of fields are named, never their values.

use std::collections::BTreeSet;

use strum::{IntoStaticStr, VariantNames};

use super::diagnose::{
    Driver, Owner, ReplicaFight, Rollbacks, Rollouts, Sides, Storm, relabelling, scaler,
};
use super::state::{Failure, Link, TimeSource, Trigger};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, ToText, text};
use crate::finding::{Confidence, Severity};
use crate::sweep::{Cause, Suspect, Symptom};

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    ConfigChurn,
    RevertFight,
    Reordering,
    ReplicaFight,
    TemplateChurn,
    RollbackLoop,
}

impl Cause for Rollouts<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        match self.driver {
            Driver::Reordering => Reason::Reordering,
            Driver::RollbackLoop(_) => Reason::RollbackLoop,
            Driver::ConfigChurn { .. } => Reason::ConfigChurn,
            Driver::RevertFight { .. } => Reason::RevertFight,
            Driver::Releases
            | Driver::Restarts { .. }
            | Driver::Relabelled { .. }
            | Driver::TemplateChurn => Reason::TemplateChurn,
        }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let mut explanation = self.explain_driver(suspect);
        let Explanation { cause, confidence, .. } = &mut explanation;
        if let Some(accounts) = self.writers.culprits.accounts() {
            cause.push(text!(" The audit log shows " {accounts} " writing it."));
        }
        if !self.writers.culprits.is_empty() && !self.writers.culprits.are_certain() {
            cause.push(text!(" " {self.writers.culprits.tell("writes it", false)}));
        }
        if self.count_with(TimeSource::Watched) < self.pattern.rollouts.len() {
            *confidence = Confidence::Inferred;
        }
        if self.count_with(TimeSource::Revision) > 0 {
            cause.push(" Rollouts that were not watched are counted from its revisions.");
        }
        if let undated @ 1.. = self.count_with(TimeSource::Unseen) {
            cause.push(text!(" For " {undated} " of the rollouts no time is known."));
        }
        if let Some((count @ 2.., reason)) = &self.storm.changes.commonest_event {
            cause.push(text!(" This also explains its " {count} " " {reason} " events."));
        }
        Explanation {
            summary: text!({suspect.object} " rolled " {self.storm.how_often(suspect)} ", " {self.because()} "."),
            actors: [&self.writers.actors[..], &self.instigators.actors].concat(),
            timeline: self.timeline.clone(),
            ..explanation
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        self.config_uid.into_iter().chain([self.storm.uid]).map(Symptom::Churn).collect()
    }
}

impl Rollouts<'_> {
    /// The end of the summary.
    fn because(&self) -> Text {
        Text::from(match &self.driver {
            Driver::Reordering => "though only the order of a list changed",
            Driver::RollbackLoop(_) => {
                "because a template that fails is tried and rolled back, over and over"
            }
            Driver::Releases => "as its image moved to new versions",
            Driver::ConfigChurn { trigger, links } => {
                let probably = (!is_exact(links)).then_some("probably ");
                return text!({probably} "because " {trigger.object()} " keeps changing");
            }
            Driver::RevertFight { .. } => "because its template is changed and changed back",
            Driver::Restarts { .. } | Driver::Relabelled { .. } | Driver::TemplateChurn => {
                "because its template keeps changing"
            }
        })
    }

    fn explain_driver(&self, suspect: &Suspect) -> Explanation {
        let culprits = &self.writers.culprits;
        let named =
            self.managers().or_else(|| culprits.accounts()).or_else(|| culprits.short_names());
        let writers = named.clone().unwrap_or_else(|| text!("the workload's writer"));
        match &self.driver {
            Driver::Reordering => {
                let unnamed = named.is_none().then_some(" A reordering records no field manager, so only an audit log can name it.");
                Explanation {
                    cause: text!("The same items come in another order each time, in " {self.paths()} ". Kubernetes counts that as a new template. The writer probably builds the list from a map." {unnamed}),
                    short_cause: text!("order of " {self.main_path()}),
                    fix: Advice::look(text!("Have " {writers} " sort the list."), self.storm.show_managers(suspect)),
                    ..Explanation::default()
                }
            }
            Driver::RollbackLoop(Rollbacks { times, failure }) => Explanation {
                cause: text!({writers} " went to a template whose " {pods_fail(failure)} ", and back to one that works, " {Text::count(*times as u64, "time")} ". They differ in " {self.paths()} "."),
                short_cause: text!("rolled back after " {failure.reason}),
                fix: Advice::look(
                    text!("Correct the failing version where " {writers} " reads it from, or limit its retries. A rollback by hand does not end the loop."),
                    kubectl(&suspect.object.namespace, &["get", "events", "--field-selector", "type=Warning"]),
                ),
                ..Explanation::default()
            },
            Driver::Releases => Explanation {
                severity: Severity::Info,
                short_cause: text!("new images"),
                ..self.churn(text!("If these are releases, nothing is wrong. Otherwise find what sets the image."), suspect)
            },
            Driver::ConfigChurn { trigger, links } => self.config_churn(trigger, links),
            Driver::RevertFight { sides, rollbacks } => {
                let (remark, advice) = revert_fight(*sides, &writers);
                let failure = (rollbacks.as_ref())
                    .map(|it| text!(" In one of the states its " {pods_fail(it.failure)} "."));
                Explanation {
                    cause: text!("The template keeps returning to an earlier state, in " {self.change()} "." {remark} {failure}),
                    short_cause: text!({self.main_path()} " goes back and forth"),
                    fix: Advice::look(advice, self.storm.show_managers(suspect)),
                    ..Explanation::default()
                }
            }
            Driver::Restarts { is_by_kubectl: false } => self.churn(
                text!("Each change is a restart that " {writers} " asks for. Find what it reacts to, such as a secret that is renewed, and make that happen less often or stop it from causing a restart."),
                suspect,
            ),
            Driver::Restarts { is_by_kubectl: true } => self.churn(
                text!("Something keeps running kubectl rollout restart. Find that script or job, in the audit log if need be, and fix what it works around."),
                suspect,
            ),
            Driver::Relabelled { manager, times } => {
                let (wrote, manager) = (relabelling(manager, *times), Text::value(manager));
                let churn = self.churn(
                    text!("Stop " {manager} " from labelling this workload, or have " {writers} " accept those labels."),
                    suspect,
                );
                Explanation {
                    confidence: Confidence::Inferred,
                    cause: text!({churn.cause} " " {wrote} ", so " {writers} " probably takes them for a change to undo."),
                    short_cause: text!("rolled after " {manager} " writes its labels"),
                    ..churn
                }
            }
            Driver::TemplateChurn => self.churn(
                text!("Have " {writers} " change the template only when something has really changed: a timestamp, a random value or a Secret's version in it rolls every pod."),
                suspect,
            ),
        }
    }

    fn churn(&self, advice: Text, suspect: &Suspect) -> Explanation {
        let command = match self.storm.changes.custom {
            Some(_) => self.storm.show_managers(suspect),
            None => kubectl(
                &suspect.object.namespace,
                &["rollout", "history", &self.storm.target(suspect)],
            ),
        };
        Explanation {
            cause: text!("The changes are in " {self.change()} "."),
            short_cause: text!({self.main_path()} " keeps changing"),
            fix: Advice::look(advice, command),
            ..Explanation::default()
        }
    }

    fn config_churn(&self, trigger: &Trigger, links: &[&Link]) -> Explanation {
        let Trigger { namespace, config } = trigger;
        let managers = BTreeSet::from_iter(links.iter().filter_map(|link| link.manager.as_ref()));
        let editors = match (list_of_any(managers), self.instigators.culprits.accounts()) {
            (Some(managers), Some(accounts)) => Some(text!({managers} ", as " {accounts} ",")),
            (managers, accounts) => managers.or(accounts),
        };
        let by = editors.as_ref().map(|editors| text!(" by " {editors}));
        let editors = editors.unwrap_or_else(|| text!("whatever writes it"));
        let (confidence, tie) = if is_exact(links) {
            (Confidence::Observed, "The template carries its resourceVersion")
        } else {
            (Confidence::Inferred, "The template uses it, and changed just afterwards")
        };
        let shared = list_of_any(self.sharers.into_iter().flatten())
            .map(|sharers| text!(" It is shared with " {sharers} "."));
        let (kind, target) =
            (config.kind.kind(), format!("{}/{}", config.kind.resource(), config.name));
        let writes = r#"jsonpath={range .metadata.managedFields[*]}{.time} {.manager}{"\n"}{end}"#;
        Explanation {
            confidence,
            cause: text!({trigger.object()} " was changed" {by} " before " {links.len()} " of the rollouts. " {tie} ", in " {self.change()} "." {shared}),
            short_cause: text!({kind} " " {Text::in_namespace(namespace, config.name.to_string())} " keeps changing"),
            fix: Advice::look(
                text!("Stop " {editors} " from rewriting the " {kind} ", or split it."),
                kubectl(namespace, &["get", &target, "--show-managed-fields", "-o", writes]),
            ),
            ..Explanation::default()
        }
    }

    fn main_path(&self) -> Text {
        self.pattern.paths.first().map_or_else(|| text!("the template"), |path| Text::value(path))
    }

    fn paths(&self) -> Text {
        let paths = list_of_any(self.pattern.paths.iter().copied().map(Text::value));
        paths.unwrap_or_else(|| text!("fields that are not known"))
    }

    fn managers(&self) -> Option<Text> {
        list_of_any(self.pattern.managers.iter().copied().map(Text::value))
    }

    /// `field X, written by Y`.
    fn change(&self) -> Text {
        text!({self.paths()} {self.managers().map(|managers| text!(", written by " {managers}))})
    }
}

impl Cause for ReplicaFight<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        Reason::ReplicaFight
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let claims = self.sides.iter().map(|(writer, to, named)| {
            let account = named.culprits.accounts().map(|account| text!(", as " {account} ","));
            text!({scaler(writer)} {account} " sets spec.replicas to " {to})
        });
        let mut writers = Vec::from_iter(self.sides.iter().map(|(writer, ..)| *writer));
        writers.dedup_by_key(|writer| writer.manager.clone());
        let names = writers
            .iter()
            .map(|it| if it.manager.is_empty() { scaler(it) } else { text!({ it.manager }) });
        let unnamed = (writers.iter().any(|writer| writer.manager.is_empty()))
            .then_some(" A write of 0 through /scale records no manager.");
        Explanation {
            summary: text!("The replicas of " {suspect.object} " were reversed " {self.storm.how_often(suspect)} ", because two writers disagree."),
            cause: text!("Each undoes the other: " {Text::list(claims)} "." {unnamed}),
            short_cause: text!({Text::list(names)} " fight over replicas"),
            fix: Advice::look(
                "Let one of them own the count. Taking replicas out of a manifest can drop it to 1 for a moment.",
                self.storm.show_managers(suspect),
            ),
            actors: self.sides.iter().flat_map(|(.., named)| named.actors.clone()).collect(),
            timeline: self.timeline.clone(),
            ..Explanation::default()
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        vec![Symptom::Churn(self.storm.uid)]
    }
}

impl Storm<'_> {
    /// `5 times within 30m`.
    fn how_often(&self, suspect: &Suspect) -> Text {
        text!({Text::count(suspect.count, "time")} " within " {self.burst.window})
    }

    fn target(&self, suspect: &Suspect) -> String {
        let resource = match self.owner {
            Owner::Watched(entry) => &entry.api.resource,
            Owner::Unwatched(custom) => &custom.resource,
        };
        format!("{resource}/{}", suspect.object.name)
    }

    fn show_managers(&self, suspect: &Suspect) -> Text {
        let target = self.target(suspect);
        kubectl(&suspect.object.namespace, &["get", &target, "--show-managed-fields", "-o", "yaml"])
    }
}

fn list_of_any<T: ToText>(items: impl IntoIterator<Item = T>) -> Option<Text> {
    Some(Text::list(items)).filter(|list| !list.is_empty())
}

fn is_exact(links: &[&Link]) -> bool {
    links.iter().any(|link| link.exact)
}

fn pods_fail(Failure { reason, .. }: &Failure) -> Text {
    if *reason == Failure::REFUSED {
        text!("pods are refused")
    } else if *reason == Failure::NEVER_READY {
        text!("pods never become ready")
    } else {
        text!("pods fail with " {reason})
    }
}

/// A remark for the cause, and the advice.
fn revert_fight(sides: Sides, writers: &Text) -> (&'static str, Text) {
    let one_owner = text!("Give the field one owner, or make both writers agree on its value.");
    match sides {
        Sides::One => (
            " Both states come from the same writer.",
            text!("Find why " {writers} " wants two states: two copies of it may run, or two of its sources may describe this workload."),
        ),
        Sides::Several => ("", one_owner),
        Sides::OneRemoves => {
            (" Something removes it again, and a removal records no manager.", one_owner)
        }
        Sides::Unknown => ("", text!("Find who writes each state, and give the field one owner.")),
    }
}
