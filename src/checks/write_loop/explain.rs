//! A loop in words.

use super::detect::{Address, FightShape, Kind, Loop, Operation, Reason};
use super::diagnose::{Pattern, Verdict, how_often};
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Confidence, Severity};
use crate::k8s::control_plane::service_account;
use crate::k8s::resources::SECRETS;
use crate::model::request::WriteVerb;
use crate::sweep::{Cause, Suspect};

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
            Kind::RecreateLoop { may_be_deliberate } => self.recreate_loop(may_be_deliberate),
            Kind::PodChurn { size, is_eviction } => self.pod_churn(size, is_eviction),
            Kind::WastedWrites { verb, code } => self.wasted_writes(verb, code),
        };
        let others = (self.covered.len() > 1).then(|| {
            let others = Text::count(self.covered.len() as u64 - 1, "other object");
            text!(" The same goes for " {others} " of its kind.")
        });
        let is_seen = match self.lead.kind {
            Kind::Fight { shape: FightShape::Removal, .. } => {
                self.lead.managers.len().max(self.traces.len()) > 1
            }
            Kind::Fight { .. } => !self.diagnosis.fields.is_empty(),
            _ => true,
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

    fn accounts(&self, operations: &[Operation]) -> Option<Text> {
        let traced = self.lead.clients.iter().zip(&self.traces);
        let chosen = traced.filter(|(client, _)| operations.contains(&client.operation));
        list(chosen.map(|(_, trace)| text!({ trace })).collect())
    }

    fn requests(&self) -> Option<Text> {
        self.accounts(&[Operation::Update]).map(|it| text!(" The requests come from " {it} "."))
    }

    fn unknown_actor(&self) -> Text {
        if self.has_audit { "No audit record names who" } else { "Only an audit log can name who" }
            .into()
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
            happened: text!("was written " {how_often(self.lead.burst)} " by " {writer}),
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
        let removes = |remover: Text, restorer: Text| text!({remover} " removes " {paths} ", and " {restorer} " puts that back at once." {usually});
        let cause = match (shape, &self.lead.managers[..]) {
            (FightShape::Removal, [restorer, remover]) => {
                removes(Text::value(remover), Text::value(restorer))
            }
            (FightShape::Removal, _) if self.traces.len() > 1 => {
                removes("One client".into(), text!({ writers }))
            }
            (FightShape::Removal, _) => text!(
                {removes("Something".into(), text!({writers}))}
                " The server records no manager for a removal, so it may also be " {writers} " itself. "
                {self.unknown_actor()} " removes it."
            ),
            (FightShape::Mutual, _) if fields.is_empty() => {
                text!({writers} " take fields from each other in turn. The values could not be compared." {usually})
            }
            (FightShape::Mutual, _) => {
                text!({writers} " undo each other's changes to " {paths} "." {usually})
            }
            (FightShape::Turns, _) => {
                text!("Two clients each write it at once after the other. The audit records do not show which fields." {usually})
            }
        };
        let over = fields.iter().min().map(|field| text!(" over " {field}));
        Words {
            happened: text!("was changed back " {how_often(self.lead.burst)}),
            cause: text!({ cause } { self.requests() }),
            short_cause: text!("a fight" {over} " with " {writers}),
            advice: "Give the field one owner: take it out of what one side applies, or have that side ignore it.",
        }
    }

    fn recreate_loop(&self, may_be_deliberate: bool) -> Words {
        let manager = self.lead.managers.first().map(|manager| Text::value(manager));
        let creator = match (&manager, self.accounts(&[Operation::Create])) {
            (Some(manager), Some(account)) => text!({manager} " creates it, as " {account} "."),
            (Some(manager), None) => text!({manager} " creates it."),
            (None, Some(account)) => text!({account} " creates it."),
            (None, None) => text!("No manager is recorded for its creation."),
        };
        let deleter = self.accounts(&[Operation::Delete]).unwrap_or_else(|| self.unknown_actor());
        let doubt = may_be_deliberate.then_some(
            " It has no known owner, so a hook or a test may also make it anew on purpose.",
        );
        let account = self.lead.clients.iter().find(|it| it.operation == Operation::Create);
        let name = manager.or(account.map(|client| Text::user(&client.caller.user)));
        Words {
            happened: text!("was created anew " {how_often(self.lead.burst)}),
            cause: text!(
                {creator} " " {deleter} " deletes it."
                " Usually one controller prunes what another needs, or a controller replaces an object that never matches what it wants."
                {doubt}
            ),
            short_cause: text!("deleted and created again" {name.map(|name| text!(" by " {name}))}),
            advice: "Find out why the deleter takes it for unwanted: often two controllers use the same name, or it carries a label that one of them prunes by.",
        }
    }

    fn pod_churn(&self, size: usize, is_eviction: bool) -> Words {
        let (done, does) = if is_eviction { ("evicted", "evicts") } else { ("deleted", "deletes") };
        let actor = self.accounts(&[Operation::Evict, Operation::Delete]);
        let usually = if is_eviction {
            "Usually a descheduler or an autoscaler evicts a pod, and its replacement is no better by the same rule."
        } else {
            "Usually a controller or a script deletes pods that it takes for outdated or unhealthy, or other pods preempt them."
        };
        let (pods, by) =
            (Text::count(size as u64, "pod"), self.writers().map(|it| text!(" by " {it})));
        Words {
            happened: text!("has " {pods} " and lost one " {how_often(self.lead.burst)}),
            cause: text!(
                "Its pods are " {done} " and replaced, and no rollout, scaling or node explains it. "
                {actor.unwrap_or_else(|| self.unknown_actor())} " " {does} " them. " {usually}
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
        let (verb, user, account) =
            (verb.name(), self.writers(), self.accounts(&[Operation::Update]));
        Words {
            happened: text!("was written in vain " {how_often(self.lead.burst)} " by " {user}),
            cause: text!({account} " keeps sending a request to " {verb} " it, which " {outcome} ". " {usually}),
            short_cause: text!({verb} " by " {user} " " {short}),
            advice,
        }
    }

    fn command(&self) -> Text {
        let Address { resource, namespace, name } = &self.lead.address;
        let target = format!("{resource}/{name}");
        let selector = format!("--field-selector=metadata.name={name}");
        let logs = self.lead.clients.iter().zip(&self.traces).find_map(|(client, trace)| {
            let (namespace, _) = service_account(&client.caller.user)?;
            let pod = format!("pods/{}", trace.actor.pod.as_ref()?);
            Some(kubectl(namespace, &["logs", &pod, "--tail=50"]))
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

    /// A manager and an account are one actor if the user agent gave the manager its name, or if
    /// each is the only one that did that.
    fn actors(&self) -> Vec<Actor> {
        let Loop { managers, clients, kind, .. } = self.lead;
        let mut actors = Vec::from_iter(self.traces.iter().map(|trace| trace.actor.clone()));
        let writers = Vec::from_iter(
            clients.iter().enumerate().filter(|(_, client)| client.operation != Operation::Delete),
        );
        let is_only =
            managers.len() == 1 && writers.len() == 1 && !matches!(kind, Kind::Fight { .. });
        for manager in managers {
            match writers.iter().find(|(_, client)| is_only || client.caller.program() == *manager)
            {
                Some((position, _)) => actors[*position].manager = Some(manager.to_string()),
                None => {
                    actors.push(Actor { manager: Some(manager.to_string()), ..Actor::default() })
                }
            }
        }
        actors.dedup();
        actors
    }
}
