//! A loop in words.

use super::detect::{Address, FightShape, Kind, Loop, Reason};
use super::diagnose::{Pattern, Verdict};
use crate::evidence::actor::Clue;
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Confidence, Severity};
use crate::k8s::control_plane::{is_component, service_account};
use crate::k8s::resources::SECRETS;
use crate::model::request::WriteVerb;
use crate::sweep::{Cause, Suspect, Symptom};

struct Words {
    /// Completes "The object …".
    happened: Text,
    cause: Text,
    short_cause: Text,
    advice: &'static str,
}

impl Cause for Verdict<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        self.lead.kind.into()
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Words { happened, cause, short_cause, advice } = match self.lead.kind {
            Kind::HotLoop { .. } => self.hot_loop(),
            Kind::Fight { shape, .. } => self.fight(shape),
            Kind::RecreateLoop { has_rival, .. } => self.recreate_loop(has_rival),
            Kind::PodChurn { size, is_eviction } => self.pod_churn(size, is_eviction),
            Kind::WastedWrites { verb, code } => self.wasted_writes(verb, code),
        };
        let others = (self.covered.len() > 1).then(|| {
            let others = Text::count(self.covered.len() as u64 - 1, "other object");
            text!(" The same goes for " {others} " of its kind.")
        });
        let is_seen = match self.lead.kind {
            Kind::Fight { shape: FightShape::Removal, .. } => {
                self.lead.managers.len().max(self.lead.clients.len()) > 1
            }
            Kind::Fight { .. } => !self.diagnosis.fields.is_empty(),
            _ => self.parts.removers.is_empty() || self.parts.removers.are_certain(),
        };
        let is_fault = self.diagnosis.is_fault;
        Explanation {
            severity: if is_fault && !self.awaits_versions {
                Severity::Warning
            } else {
                Severity::Info
            },
            confidence: if is_fault && is_seen {
                Confidence::Observed
            } else {
                Confidence::Inferred
            },
            summary: text!({suspect.object} " " {happened} "." {others}),
            cause,
            short_cause,
            fix: Advice::look(advice, self.command()),
            actors: self.actors(),
            ..Explanation::default()
        }
    }

    fn explains(&self) -> Vec<Symptom> {
        self.symptoms.clone()
    }
}

fn list(mut names: Vec<Text>) -> Option<Text> {
    names.dedup();
    Some(Text::list(names)).filter(|list| !list.is_empty())
}

impl Verdict<'_> {
    /// The managers, or else the accounts.
    fn writers(&self) -> Option<Text> {
        let Loop { managers, clients, .. } = self.lead;
        if managers.is_empty() {
            return list(clients.iter().map(|client| Text::user(&client.caller.user)).collect());
        }
        list(managers.iter().map(|manager| Text::value(manager)).collect())
    }

    /// The summary has named the managers already.
    fn requests(&self) -> Option<Text> {
        self.parts.writers.accounts().map(|it| text!(" The requests come from " {it} "."))
    }

    fn hot_loop(&self) -> Words {
        let writer = self.writers().unwrap_or_else(|| "an unrecorded manager".into());
        let fields = &self.diagnosis.fields;
        let paths = Text::list(fields);
        let changes = if fields.len() == 1 { "changes" } else { "change" };
        let (cause, advice) = match self.diagnosis.pattern {
            Some(Pattern::Timestamps) => (
                text!("Only " {paths} " " {changes} ". Usually a controller stamps the time at every reconcile, and its own write starts the next one."),
                "Make the controller keep the old time unless something else has changed. For conditions, meta.SetStatusCondition does that.",
            ),
            Some(Pattern::Reordering) => (
                text!("The items of " {paths} " change their order. Usually the list is built from a map, whose order is random."),
                "Make the controller sort the list before it compares and writes it.",
            ),
            Some(Pattern::Flipping) => (
                text!("Values go back and forth in " {paths} ". Usually two steps of a reconcile disagree, or two copies of a controller run at once."),
                "Make the controller work out the final value and write it once. Check that only one copy of it is running.",
            ),
            Some(Pattern::NewValues) => (
                text!("Each write puts a new value into " {paths} ". Usually a controller generates or counts something at every reconcile, and its own write starts the next one."),
                "Make the controller keep the value that is there while it is still valid.",
            ),
            Some(Pattern::Progress) => (
                text!("The writes put new values into " {paths} ". That may be real progress, or a loop that counts or quotes something new each time."),
                "Nothing needs doing if it ends when the work does. If it goes on, make the controller report less often.",
            ),
            Some(Pattern::Nothing) => (
                text!(
                    "Nothing changes but managedFields. Usually an apply sends empty or defaulted fields, which the server takes for a change."
                ),
                "Make the controller leave empty and defaulted fields out of what it applies.",
            ),
            Some(Pattern::SecretData) => (
                text!(
                    "Its metadata stays the same, and its data is never read. Usually a controller generates a new password or certificate at every reconcile."
                ),
                "Make the controller keep the data that is there while it is still valid.",
            ),
            None => {
                let unknown = match self.lead.uid() {
                    Some(_) => "Too few of its versions could be read to name the fields.",
                    None => "The audit records do not show which fields change, if any.",
                };
                let doubt = (!self.diagnosis.is_fault)
                    .then_some(" At this rate it may also be reporting real progress.");
                (
                    text!({unknown} " Usually a controller's own write starts its next reconcile." {doubt}),
                    "Make the controller compare before it writes, and write only when something has really changed.",
                )
            }
        };
        let field = fields.iter().min().map_or("it".into(), |field| Text::value(field));
        Words {
            happened: text!("was written " {self.lead.burst} " by " {writer}),
            cause: text!({ cause } { self.requests() }),
            short_cause: text!({writer} " keeps rewriting " {field}),
            advice,
        }
    }

    fn fight(&self, shape: FightShape) -> Words {
        let (writers, fields) = (self.writers(), &self.diagnosis.fields);
        let paths =
            if fields.is_empty() { "some of its fields".into() } else { Text::list(fields) };
        let usually = " Usually two controllers, or a controller and a deployment tool, each hold their own value to be right.";
        let mut advice = "Give the field one owner: take it out of what one side applies, or have that side ignore it.";
        let cause = match shape {
            FightShape::Removal => return self.removal(paths),
            FightShape::Returning => {
                advice = "Look for a second copy or install of that controller, and remove it or give each its own class, namespace or selector. If there is only one, make it work out one value.";
                text!("Its writes put the same values into " {paths} " in turn, and change nothing else for good. Usually two copies of a controller each hold their own value to be right.")
            }
            FightShape::Mutual if fields.is_empty() => {
                text!({writers} " take fields from each other in turn. The values could not be compared." {usually})
            }
            FightShape::Mutual => {
                text!({writers} " undo each other's changes to " {paths} "." {usually})
            }
            FightShape::Turns => {
                text!("Two clients each write it at once after the other. The audit records do not show which fields." {usually})
            }
        };
        self.fight_words(text!({ cause } { self.requests() }), advice)
    }

    fn fight_words(&self, cause: Text, advice: &'static str) -> Words {
        let over = self.diagnosis.fields.iter().min().map(|field| text!(" over " {field}));
        let by = matches!(self.lead.kind, Kind::Fight { shape: FightShape::Returning, .. })
            .then(|| text!(" by " {self.writers()}));
        let doubt = (self.lead.is_slow && !self.diagnosis.is_fault)
            .then_some(" One side is a deployment tool, so each round may be a deploy.");
        Words {
            happened: text!("was changed back " {self.lead.burst} {by}),
            cause: text!({ cause } { doubt }),
            short_cause: text!("a fight" {over} " with " {self.writers()}),
            advice,
        }
    }

    fn removal(&self, paths: Text) -> Words {
        let (removers, restorer) = (&self.parts.removers, self.lead.managers.first());
        let puts_back = |name: Option<Text>| text!(" " {name} " puts that back at once.");
        let cause = if !removers.is_empty() {
            text!({removers.tell(text!("removes " {paths}), self.has_audit)} {puts_back(self.parts.writers.names())})
        } else if self.lead.clients.len() > 1 {
            text!("One client removes " {paths} "." {puts_back(self.writers())} {self.requests()})
        } else {
            let itself = restorer.filter(|it| !is_component(it)).map(|it| {
                text!(" The server records no manager for a removal, so it may also be " {it} " itself.")
            });
            text!("Something removes " {paths} "." {puts_back(self.writers())} {itself} " " {removers.tell("removes it", self.has_audit)})
        };
        let advice = "Have the side that removes it keep the fields that it does not set: patch the object or use server-side apply, and do not replace it whole. A deployment tool can be told to ignore the field.";
        self.fight_words(cause, advice)
    }

    fn recreate_loop(&self, has_rival: bool) -> Words {
        let (writers, removers, mutators) =
            (&self.parts.writers, &self.parts.removers, &self.parts.mutators);
        let creates = match writers.is_empty() {
            true => text!("No manager is recorded for its creation."),
            false => writers.tell("creates it", self.has_audit),
        };
        let is_own_doing = !has_rival && writers.has_one_of(removers);
        let deletes = match is_own_doing {
            true => removers.tell_of("It".into(), "deletes it too"),
            false => removers.tell("deletes it", self.has_audit),
        };
        let (why, advice) = match removers.clue() {
            _ if !mutators.is_empty() => (
                text!(" " {mutators.tell("changes each new one", false)} " It may then never match what its controller wants."),
                "Exempt the object from that webhook, or have its controller accept what the webhook adds.",
            ),
            Some(Clue::Label(..)) => (
                text!(" Such a tool prunes what has its label and is not in its source."),
                "Keep the tool's label off the object, or have the tool leave the object out of its pruning.",
            ),
            _ if is_own_doing => (
                text!(" Usually a controller replaces an object that never matches what it wants."),
                "Read the controller's log for the difference that it sees. Often that is a field which the API server or a webhook fills in.",
            ),
            _ => (
                text!(" Usually one controller prunes what another needs."),
                "Find out why the deleter takes it for unwanted: often two controllers use the same name, or it carries a label that one of them prunes by.",
            ),
        };
        let doubt = match (self.diagnosis.is_fault, self.lead.hints.follows_input) {
            (true, _) => "",
            (false, true) => {
                " Its controller's resources changed as often, so each round may be real work."
            }
            (false, false) => {
                " It has no known owner, so a hook or a test may also make it anew on purpose."
            }
        };
        Words {
            happened: text!("was created anew " {self.lead.burst}),
            cause: text!({creates} " " {deletes} {why} {doubt}),
            short_cause: text!("deleted and created again" {writers.short_names().map(|name| text!(" by " {name}))}),
            advice,
        }
    }

    fn pod_churn(&self, size: usize, is_eviction: bool) -> Words {
        let (done, does) = if is_eviction { ("evicted", "evicts") } else { ("deleted", "deletes") };
        let usually = if is_eviction {
            "Usually a descheduler or an autoscaler evicts a pod, and its replacement is no better by the same rule."
        } else {
            "Usually a controller or a script deletes pods that it takes for outdated or unhealthy, or other pods preempt them."
        };
        let (pods, by) = (
            Text::count(size as u64, "pod"),
            self.parts.removers.short_names().map(|it| text!(" by " {it})),
        );
        Words {
            happened: text!("has " {pods} " and lost one " {self.lead.burst}),
            cause: text!(
                "Its pods are " {done} " and replaced, and no rollout, scaling or node explains it. "
                {self.parts.removers.tell(text!({does} " them"), self.has_audit)} " " {usually}
            ),
            short_cause: text!("pods " {done} " over and over" {by}),
            advice: "Change the rule that picks these pods, or the workload, so that a new pod satisfies it.",
        }
    }

    fn wasted_writes(&self, verb: WriteVerb, code: u16) -> Words {
        let (usually, advice) = match (verb, code) {
            (_, ..300) => (
                "Usually a controller writes at every reconcile without comparing, and requeues itself at once.",
                "Make the controller compare before it writes, and requeue after a delay.",
            ),
            (WriteVerb::Create, 409) => (
                "The object exists already. Usually the controller's cache does not hold it, or it never looks.",
                "Make the controller read the object before it creates it, and check that its cache's selectors match the object.",
            ),
            (_, 409) => (
                "That is a conflict. Usually the controller retries with the same stale copy, or another manager owns the field.",
                "Make the controller read the object again before it retries, and back off.",
            ),
            (_, 401 | 403) => (
                "Usually the account lacks a permission, or a quota or an admission policy refuses the write.",
                "Read the refusal in the client's log and remove its cause. Make the client back off.",
            ),
            (_, 404) => (
                "The object or its type does not exist. Usually the controller takes that for a failure and retries.",
                "Make the controller treat NotFound as final.",
            ),
            _ => (
                "Usually the client retries a request that cannot succeed, without backing off.",
                "Read the refusal in the client's log and remove its cause. Make the client back off.",
            ),
        };
        let (outcome, short) = match code {
            ..300 => {
                (text!("is answered with " {code} " and changes nothing"), text!("changes nothing"))
            }
            _ => (text!("is refused with " {code}), text!("gets " {code})),
        };
        let (verb, user, account) = (verb.name(), self.writers(), self.parts.writers.accounts());
        Words {
            happened: text!("was written in vain " {self.lead.burst} " by " {user}),
            cause: text!({account} " keeps sending a request to " {verb} " it, which " {outcome} ". " {usually}),
            short_cause: text!({verb} " by " {user} " " {short}),
            advice,
        }
    }

    fn command(&self) -> Text {
        let Address { resource, namespace, name } = &self.lead.address;
        let target = format!("{resource}/{name}");
        let selector = format!("--field-selector=metadata.name={name}");
        let logs = self.actors().into_iter().find_map(|actor| {
            let (namespace, _) = service_account(actor.user.as_ref()?)?;
            Some(kubectl(
                namespace,
                &["logs", &format!("pods/{}", actor.pod.as_ref()?), "--tail=50"],
            ))
        });
        let get = |arguments: &[&str]| kubectl(namespace, &[&["get"], arguments].concat());
        match self.lead.kind {
            Kind::PodChurn { .. } => {
                logs.unwrap_or_else(|| get(&["events", "--field-selector=involvedObject.kind=Pod"]))
            }
            Kind::WastedWrites { .. } => logs.unwrap_or_else(|| get(&[resource, &selector])),
            Kind::RecreateLoop { .. } => {
                get(&[resource, &selector, "--watch", "--output-watch-events"])
            }
            _ if resource == SECRETS => get(&[&target, "--watch"]),
            _ => get(&[&target, "--watch", "-o", "yaml", "--show-managed-fields"]),
        }
    }

    fn actors(&self) -> Vec<Actor> {
        let mut actors = self.parts.writers.actors();
        let removes = match self.lead.kind {
            Kind::Fight { .. } => "removes the fields",
            Kind::PodChurn { .. } => "removes the pods",
            _ => "deletes it",
        };
        self.parts.removers.add_to(&mut actors, removes);
        self.parts.mutators.add_to(&mut actors, "changes it in admission");
        actors
    }
}
