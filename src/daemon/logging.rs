//! The log, on standard error.

use std::collections::BTreeMap;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::time::ChronoUtc;
use tracing_subscriber::prelude::*;

use crate::checks;
use crate::engine::ledger::Transition;
use crate::finding::ChangeKind;
use crate::finding::descriptor::Nature;
use crate::finding::{Actor, EndReason, Finding, Role};
use crate::model::coverage::{Gap, GapReason};
use crate::outputs::{finding_text, printable};

/// When the server goes away, every resource has the same gap.
const MAX_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// `PLUMBLINE_LOG` replaces the default level.
pub fn init(format: LogFormat, default: Level) {
    let asked = std::env::var("PLUMBLINE_LOG").ok().filter(|level| !level.is_empty());
    let level = asked.as_deref().map_or(Ok(default.into()), str::parse::<LevelFilter>);
    // Libraries are silent at every level: some of them log whole replies.
    let ours = Targets::new().with_target("plumbline", *level.as_ref().unwrap_or(&default.into()));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(ChronoUtc::new("%Y-%m-%dT%H:%M:%S%.3fZ".to_owned()))
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let _ = tracing_subscriber::registry().with(ours).with(lines).try_init();
    if level.is_err() {
        tracing::warn!("PLUMBLINE_LOG must be off, error, warn, info, debug or trace");
    }
}

pub fn transition(transition: &Transition) {
    let Some(kind) = transition.kind else { return };
    let finding = &*transition.tracked.finding;
    let Finding { id, check, reason, severity, count, .. } = finding;
    let (severity, object) = (severity.name(), printable(&finding.object.to_string()));
    let namespace = joined(finding.namespaces.iter().cloned());
    let labels = joined(finding.labels.iter().map(|(name, value)| format!("{name}={value}")));
    let actor = joined(finding.actors.iter().filter_map(actor_name));
    let is_incident =
        checks::descriptor(check).is_some_and(|check| check.nature == Nature::Incident);
    let message = match kind {
        ChangeKind::Started => "finding started",
        ChangeKind::Resumed => "finding goes on after the restart",
        ChangeKind::Occurred => "incident occurred again",
        // Its actor is often learnt after the line for the occurrence.
        ChangeKind::Changed if is_incident => "incident changed",
        ChangeKind::Changed => {
            return tracing::debug!(
                id,
                check,
                reason,
                severity,
                object,
                count,
                actor,
                "finding changed"
            );
        }
        ChangeKind::Ended => {
            let because = finding.ended_because.map(EndReason::name);
            let detail = finding.ended_detail.as_deref().map(printable);
            return tracing::info!(
                id,
                check,
                reason,
                severity,
                object,
                namespace,
                labels,
                because,
                detail,
                "finding ended"
            );
        }
    };
    let (summary, cause) = (printable(&finding.summary), printable(&finding.cause));
    let siblings = finding.related.iter().filter(|related| related.role == Role::Sibling);
    let others =
        joined(siblings.map(|sibling| sibling.object.name.clone())).filter(|_| is_incident);
    let evidence = Some(finding_text::evidence_line(finding)).filter(|line| !line.is_empty());
    tracing::info!(
        id,
        check,
        reason,
        severity,
        object,
        count,
        namespace,
        labels,
        actor,
        others,
        summary,
        cause,
        evidence,
        "{message}"
    );
}

/// The best identity that is known of it.
fn actor_name(actor: &Actor) -> Option<String> {
    let name =
        [&actor.user, &actor.manager, &actor.user_agent].into_iter().find_map(Clone::clone)?;
    Some(if actor.unverified { format!("{name} (unverified)") } else { name })
}

fn joined(names: impl Iterator<Item = String>) -> Option<String> {
    Some(printable(&names.collect::<Vec<_>>().join(","))).filter(|line| !line.is_empty())
}

/// Logs the gaps that open and close.
#[derive(Default)]
pub struct GapLog(BTreeMap<String, GapReason>);

impl GapLog {
    pub fn update(&mut self, gaps: &[Gap]) {
        let mut before = std::mem::take(&mut self.0);
        let mut opened: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
        for gap in gaps.iter().filter(|gap| gap.reason != GapReason::Excluded) {
            let place = gap.namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
            let name = format!("{}{place}", gap.resource);
            let known = before.remove(&name);
            if gap.reason == GapReason::Syncing {
                // No news by itself, nor the end of an earlier gap.
                self.0.extend(known.map(|reason| (name, reason)));
                continue;
            }
            if known != Some(gap.reason) {
                opened.entry((gap.reason.name(), &gap.detail)).or_default().push(name.clone());
            }
            self.0.insert(name, gap.reason);
        }
        for ((reason, detail), names) in opened {
            let (resources, detail) = (some_of(&names), printable(detail));
            tracing::warn!(resources, reason, detail, "gap in coverage");
        }
        if !before.is_empty() {
            let names: Vec<String> = before.into_keys().collect();
            tracing::info!(resources = some_of(&names), "gap closed");
        }
    }
}

fn some_of(names: &[String]) -> String {
    let (named, others) = names.split_at(names.len().min(MAX_NAMED));
    let rest =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    printable(&(named.join(", ") + &rest))
}
