//! A diagnosis in words.

use super::diagnosis::{Diagnosis, Pattern};
use super::rate::Burst;
use super::suspect::{Address, Deed, FightShape, Source, Suspect};
use crate::checks::advice::{fix, kubectl};
use crate::checks::callers::Trace;
use crate::finding::{Confidence, Finding, Fix, Severity};
use crate::format::{count, list, span};
use crate::k8s::control_plane::service_account;
use crate::k8s::resources::SECRETS;
use crate::model::Name;
use crate::model::request::WriteVerb;

pub struct Case<'a> {
    pub suspect: &'a Suspect,
    pub diagnosis: &'a Diagnosis,
    /// One for each of the suspect's clients.
    pub traces: &'a [Trace],
    /// How many objects the finding covers.
    pub objects: u64,
    pub has_audit: bool,
}

struct Words {
    /// Completes "The object …".
    happened: String,
    cause: String,
    short_cause: String,
    advice: &'static str,
}

/// `130 times in 26s (5 a second)`.
pub fn how_often(burst: Burst) -> String {
    let per_second = 1.0 / burst.interval().as_secs_f64().max(0.001);
    let rate = match per_second {
        0.95.. => format!("{per_second:.0} a second"),
        0.016.. => format!("{:.0} a minute", per_second * 60.0),
        _ => format!("{:.0} an hour", per_second * 3600.0),
    };
    let lasted = span(burst.span().max(std::time::Duration::from_secs(1)));
    format!("{} in {lasted} ({rate})", count(burst.count as u64, "time"))
}

pub fn past_tense(deed: Deed) -> &'static str {
    match deed {
        Deed::Wrote => "wrote",
        Deed::Created => "created",
        Deed::Deleted => "deleted",
        Deed::Evicted => "evicted",
    }
}

impl Case<'_> {
    pub fn render(&self, finding: &mut Finding) {
        let words = match self.diagnosis {
            Diagnosis::Hot { pattern, fields } => self.hot_loop(*pattern, fields),
            Diagnosis::Fight { shape, fields, .. } => self.fight(*shape, fields),
            Diagnosis::Recreated { may_be_deliberate } => self.recreated(*may_be_deliberate),
            Diagnosis::Churn { size, evicted } => self.churn(*size, *evicted),
            Diagnosis::Wasted { verb, code } => self.wasted(*verb, *code),
        };
        finding.summary = format!("{} {}.", finding.object, words.happened);
        if self.objects > 1 {
            let others = count(self.objects - 1, "other object");
            finding.summary += &format!(" The same goes for {others} of its kind.");
        }
        finding.cause = words.cause;
        finding.short_cause = words.short_cause;
        finding.fix = self.fix(words.advice);
        finding.severity =
            if self.diagnosis.is_fault() { Severity::Warning } else { Severity::Info };
        let is_inferred = match self.diagnosis {
            Diagnosis::Fight { shape: FightShape::Removal, .. } => {
                self.suspect.managers.len().max(self.traces.len()) < 2
            }
            Diagnosis::Fight { fields, .. } => fields.is_empty(),
            _ => false,
        };
        if is_inferred || !self.diagnosis.is_fault() {
            finding.confidence = Confidence::Inferred;
        }
    }

    /// The managers, or else the accounts.
    fn writers(&self) -> Option<String> {
        let Suspect { managers, clients, .. } = self.suspect;
        let users = clients.iter().map(|client| &client.caller.user);
        let mut names: Vec<&Name> =
            if managers.is_empty() { users.collect() } else { managers.iter().collect() };
        names.dedup();
        Some(list(names)).filter(|names| !names.is_empty())
    }

    fn accounts(&self, deeds: &[Deed]) -> Option<String> {
        let traced = self.suspect.clients.iter().zip(self.traces);
        let chosen = traced.filter(|(client, _)| deeds.contains(&client.deed));
        let mut accounts: Vec<String> = chosen.map(|(_, trace)| trace.describe()).collect();
        accounts.dedup();
        Some(list(accounts)).filter(|names| !names.is_empty())
    }

    fn requests(&self) -> String {
        let accounts = self.accounts(&[Deed::Wrote]);
        accounts.map(|accounts| format!(" The requests come from {accounts}.")).unwrap_or_default()
    }

    fn unknown_actor(&self) -> &'static str {
        if self.has_audit { "No audit record names who" } else { "Only an audit log can name who" }
    }

    fn hot_loop(&self, pattern: Pattern, fields: &[Name]) -> Words {
        let writer = self.writers().unwrap_or_else(|| "an unrecorded manager".to_owned());
        let (paths, changes) = (list(fields), if fields.len() == 1 { "changes" } else { "change" });
        const COMPARE_FIRST: &str = "Make the controller compare before it writes, and write only when something has really changed.";
        let (cause, advice) = match pattern {
            Pattern::Timestamps => (
                format!("Only {paths} {changes}. Usually a controller stamps the time at every reconcile, and its own write starts the next one."),
                "Make the controller keep the old time unless something else has changed. For conditions, meta.SetStatusCondition does that.",
            ),
            Pattern::Reordering => (
                format!("The items of {paths} change their order. Usually the list is built from a map, whose order is random."),
                "Make the controller sort the list before it compares and writes it.",
            ),
            Pattern::Flipping => (
                format!("Values go back and forth in {paths}. Usually two steps of a reconcile disagree, or two copies of a controller run at once."),
                "Make the controller work out the final value and write it once. Check that only one copy of it is running.",
            ),
            Pattern::NewValues => (
                format!("Each write puts a new value into {paths}. Usually a controller generates or counts something at every reconcile, and its own write starts the next one."),
                "Make the controller keep the value that is there while it is still valid.",
            ),
            Pattern::Progress => (
                format!("The writes put new values into {paths}. That may be real progress, or a loop that counts or quotes something new each time."),
                "Nothing needs doing if it ends when the work does. If it goes on, make the controller report less often.",
            ),
            Pattern::Nothing => (
                "Nothing changes but managedFields. Usually an apply sends empty or defaulted fields, which the server takes for a change.".to_owned(),
                "Make the controller leave empty and defaulted fields out of what it applies.",
            ),
            Pattern::SecretData => (
                "Its metadata stays the same, and its data is never read. Usually a controller generates a new password or certificate at every reconcile.".to_owned(),
                "Make the controller keep the data that is there while it is still valid.",
            ),
            Pattern::Unknown { may_be_progress } => {
                let unknown = match self.suspect.seen_in {
                    Source::AuditLog(_) => "The audit records do not show which fields change, if any.",
                    Source::Watch { .. } => "Too few of its versions could be read to name the fields.",
                };
                let doubt = if may_be_progress { " At this rate it may also be reporting real progress." } else { "" };
                (format!("{unknown} Usually a controller's own write starts its next reconcile.{doubt}"), COMPARE_FIRST)
            }
        };
        Words {
            happened: format!("was written {} by {writer}", how_often(self.suspect.burst)),
            cause: cause + &self.requests(),
            short_cause: format!(
                "{writer} keeps rewriting {}",
                fields.iter().min().map_or("it", Name::as_str)
            ),
            advice,
        }
    }

    fn fight(&self, shape: FightShape, fields: &[Name]) -> Words {
        let writers = self.writers().unwrap_or_default();
        let paths = if fields.is_empty() { "some of its fields".to_owned() } else { list(fields) };
        let usually = "Usually two controllers, or a controller and a deployment tool, each hold their own value to be right.";
        let cause = match (shape, &self.suspect.managers[..]) {
            (FightShape::Removal, [restorer, remover]) => format!(
                "{remover} removes {paths}, and {restorer} puts that back at once. {usually}"
            ),
            (FightShape::Removal, _) if self.traces.len() > 1 => format!(
                "One client removes {paths}, and {writers} puts that back at once. {usually}"
            ),
            (FightShape::Removal, _) => format!(
                "Something removes {paths}, and {writers} puts that back at once. {usually} The server records no manager for a removal, so it may also be {writers} itself. {} removes it.",
                self.unknown_actor()
            ),
            (FightShape::Mutual, _) if fields.is_empty() => format!(
                "{writers} take fields from each other in turn. The values could not be compared. {usually}"
            ),
            (FightShape::Mutual, _) => {
                format!("{writers} undo each other's changes to {paths}. {usually}")
            }
            (FightShape::Turns, _) => format!(
                "Two clients each write it at once after the other. The audit records do not show which fields. {usually}"
            ),
        };
        let over = fields.iter().min().map(|field| format!(" over {field}")).unwrap_or_default();
        Words {
            happened: format!("was changed back {}", how_often(self.suspect.burst)),
            cause: cause + &self.requests(),
            short_cause: format!("a fight{over} with {writers}"),
            advice: "Give the field one owner: take it out of what one side applies, or have that side ignore it.",
        }
    }

    fn recreated(&self, may_be_deliberate: bool) -> Words {
        let manager = self.suspect.managers.first().map(Name::to_string);
        let creator = match (&manager, self.accounts(&[Deed::Created])) {
            (Some(manager), Some(account)) => format!("{manager} creates it, as {account}."),
            (Some(manager), None) => format!("{manager} creates it."),
            (None, Some(account)) => format!("{account} creates it."),
            (None, None) => "No manager is recorded for its creation.".to_owned(),
        };
        let deleter = match self.accounts(&[Deed::Deleted]) {
            Some(account) => format!("{account} deletes it."),
            None => format!("{} deletes it.", self.unknown_actor()),
        };
        let doubt = if may_be_deliberate {
            " It has no known owner, so a hook or a test may also make it anew on purpose."
        } else {
            ""
        };
        let first_creator = self.suspect.clients.iter().find(|client| client.deed == Deed::Created);
        let name = manager.or_else(|| Some(first_creator?.caller.user.to_string()));
        Words {
            happened: format!("was created anew {}", how_often(self.suspect.burst)),
            cause: format!(
                "{creator} {deleter} Usually one controller prunes what another needs, or a controller replaces an object that never matches what it wants.{doubt}"
            ),
            short_cause: format!(
                "deleted and created again{}",
                name.map(|name| format!(" by {name}")).unwrap_or_default()
            ),
            advice: "Find out why the deleter takes it for unwanted: often two controllers use the same name, or it carries a label that one of them prunes by.",
        }
    }

    fn churn(&self, size: usize, evicted: usize) -> Words {
        let is_eviction = evicted * 2 > self.suspect.burst.count;
        let (done, does) = if is_eviction { ("evicted", "evicts") } else { ("deleted", "deletes") };
        let actor = match self.accounts(&[Deed::Evicted, Deed::Deleted]) {
            Some(account) => format!("{account} {does} them."),
            None => format!("{} {does} them.", self.unknown_actor()),
        };
        let usually = if is_eviction {
            "Usually a descheduler or an autoscaler evicts a pod, and its replacement is no better by the same rule."
        } else {
            "Usually a controller or a script deletes pods that it takes for outdated or unhealthy, or other pods preempt them."
        };
        Words {
            happened: format!(
                "has {} and lost one {}",
                count(size as u64, "pod"),
                how_often(self.suspect.burst)
            ),
            cause: format!(
                "Its pods are {done} and replaced, and no rollout, scaling or node explains it. {actor} {usually}"
            ),
            short_cause: format!(
                "pods {done} over and over{}",
                self.writers().map(|name| format!(" by {name}")).unwrap_or_default()
            ),
            advice: "Change the rule that picks these pods, or the workload, so that a new pod satisfies it.",
        }
    }

    fn wasted(&self, verb: WriteVerb, code: u16) -> Words {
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
            ..300 => (
                format!("is answered with {code} and changes nothing"),
                "changes nothing".to_owned(),
            ),
            _ => (format!("is refused with {code}"), format!("gets {code}")),
        };
        let (verb, user) = (verb.name(), self.writers().unwrap_or_default());
        let account = self.accounts(&[Deed::Wrote]).unwrap_or_default();
        Words {
            happened: format!("was written in vain {} by {user}", how_often(self.suspect.burst)),
            cause: format!(
                "{account} keeps sending a request to {verb} it, which {outcome}. {usually}"
            ),
            short_cause: format!("{verb} by {user} {short}"),
            advice,
        }
    }

    /// Every command only looks.
    fn fix(&self, advice: &str) -> Fix {
        let Address { resource, namespace, name } = &self.suspect.address;
        let (target, selector) =
            (format!("{resource}/{name}"), format!("--field-selector=metadata.name={name}"));
        let calling_pod =
            self.suspect.clients.iter().zip(self.traces).find_map(|(client, trace)| {
                let (namespace, _) = service_account(&client.caller.user)?;
                Some(kubectl(
                    namespace,
                    &["logs", &format!("pods/{}", trace.actor.pod.as_ref()?), "--tail=50"],
                ))
            });
        let command = match self.diagnosis {
            Diagnosis::Churn { .. } => calling_pod.unwrap_or_else(|| {
                kubectl(namespace, &["get", "events", "--field-selector=involvedObject.kind=Pod"])
            }),
            Diagnosis::Wasted { .. } => {
                calling_pod.unwrap_or_else(|| kubectl(namespace, &["get", resource, &selector]))
            }
            Diagnosis::Recreated { .. } => kubectl(
                namespace,
                &["get", resource, &selector, "--watch", "--output-watch-events"],
            ),
            _ if resource == SECRETS => kubectl(namespace, &["get", &target, "--watch"]),
            _ => kubectl(
                namespace,
                &["get", &target, "--watch", "-o", "yaml", "--show-managed-fields"],
            ),
        };
        fix(advice, command)
    }
}
