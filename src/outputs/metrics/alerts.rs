//! The series that the alert rules read: one for each alert, and one with its text.

use super::series::{Labels, Scrape};
use crate::finding::snapshot::Snapshot;
use crate::finding::{Actor, Alert, EvidenceSource, Finding, Severity, Share};
use crate::model::id_hash;
use crate::outputs::shown;
use crate::{format, metrics};

/// Some hosted Prometheus services refuse a label value of a kibibyte.
const MAX_TEXT_BYTES: usize = 960;
/// In all, beyond one for each named finding.
const MAX_FURTHER_ALERTS: usize = 200;

/// An alert that began with an earlier finding goes on even if the present one has no name.
pub fn collect(scrape: &mut Scrape, snapshot: &Snapshot, named: &[&Finding], unnamed: &[&Finding]) {
    let mut room = MAX_FURTHER_ALERTS;
    let all = named.iter().map(|it| (it, true)).chain(unnamed.iter().map(|it| (it, false)));
    for (finding, is_named) in all.filter(|(it, _)| it.severity > Severity::Info) {
        let share = Share { team: finding.labels.clone(), ..Share::default() };
        let plain = [Alert { key: 0, check: finding.check, severity: finding.severity, share }];
        let known = snapshot.alerts.get(&finding.id);
        for (position, alert) in known.map_or(&plain[..], Vec::as_slice).iter().enumerate() {
            let id = known.map_or_else(|| finding.id.clone(), |_| Finding::id_of(alert.key));
            let is_further = position > 0 || !is_named;
            if (is_named || id != finding.id) && (!is_further || room > 0) {
                room -= usize::from(is_further);
                add(scrape, &id, alert, finding);
            }
        }
    }
}

fn add(scrape: &mut Scrape, id: &str, alert: &Alert, finding: &Finding) {
    let (object, namespace) = match alert.share.object.as_deref() {
        Some(object) if *object != finding.object => (object, object.home()),
        _ => (&finding.object, finding.namespace.as_str()),
    };
    let full_name = object.to_string();
    let own = [
        ("id", id),
        ("check", alert.check),
        ("reason", finding.reason),
        ("severity", alert.severity.name()),
        ("namespace", namespace),
        ("kind", &object.kind),
        ("name", &object.name),
        ("full_name", &full_name),
        ("cause", &finding.short_cause),
    ];
    let team = alert.share.team.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let identity =
        [id, alert.severity.name()].into_iter().chain(team.clone().flat_map(<[&str; 2]>::from));
    let alert_id = Finding::id_of(id_hash(&Vec::from_iter(identity)));
    let labels = own.into_iter().chain(team).chain([("alert_id", alert_id.as_str())]);
    scrape.flag(&metrics::ALERT, &Vec::from_iter(labels), true);
    text(scrape, &[("id", id), ("check", alert.check), ("namespace", &finding.namespace)], finding);
}

/// All of a text or none, since a warning may come last. Nobody should paste a destructive command
/// from a chat message, without the evidence beside it.
fn text(scrape: &mut Scrape, identity: &Labels, finding: &Finding) {
    let fits = |text: &&str| text.len() <= MAX_TEXT_BYTES;
    let is_intact = |command: &&str| fits(command) && command.chars().all(|it| shown(it) == it);
    let mut fix = Some(finding.fix.text.as_str()).filter(fits).unwrap_or_default().to_owned();
    let command = finding.fix.command.as_deref().filter(is_intact);
    let command = command.filter(|_| !finding.fix.destructive && !fix.is_empty());
    if finding.fix.command.is_some() && command.is_none() && !fix.is_empty() {
        fix += " The command is on the finding's page.";
    }
    let actors = format::list(finding.actors.iter().filter_map(name_of));
    let texts = [("command", command), ("evidence", own_words(finding)), ("actors", Some(&actors))];
    let texts = texts.map(|(name, text)| (name, text.filter(fits).unwrap_or_default()));
    scrape.text(&metrics::FIX, &[identity, &[("fix", fix.as_str())], &texts].concat());
}

/// What a controller says of the object that is nearest to the root cause.
fn own_words(finding: &Finding) -> Option<&str> {
    let said = || {
        let all = finding.evidence.iter();
        all.filter(|it| matches!(it.source, EvidenceSource::Condition | EvidenceSource::Event))
    };
    let mut links = finding.chain.iter().rev();
    let nearest = links.find_map(|link| said().find(|it| it.object == link.object));
    Some(&nearest.or_else(|| said().next())?.text)
}

fn name_of(actor: &Actor) -> Option<String> {
    let name = actor.user.as_ref().or(actor.manager.as_ref()).or(actor.workload.as_ref())?;
    let doubt = actor.certainty.map(|it| it.adverb()).or(actor.unverified.then_some("unverified"));
    let notes = Vec::from_iter(doubt.into_iter().chain(actor.action.as_deref()));
    Some(if notes.is_empty() { name.clone() } else { format!("{name} ({})", notes.join(" ")) })
}
