//! The report for people: findings, worst first, then what could not be seen, then the verdict.

use std::collections::BTreeMap;

use super::terminal::{Layout, Style, TextWriter};
use super::{gaps, phrases};
use crate::checks;
use crate::finding::snapshot::Snapshot;
use crate::finding::{Finding, Link, Role, Severity};
use crate::format;
use crate::model::time::Wall;

/// How the report came about.
pub struct RunSummary {
    /// What was looked at, as a sentence.
    pub subject: String,
    /// Nothing was watched for a while, so transitions went unseen.
    pub one_look: bool,
}

const INDENT: &str = "         ";

pub fn render(snapshot: &Snapshot, run: &RunSummary, layout: Layout) -> String {
    let mut writer = TextWriter::new(layout);
    if snapshot.findings.is_empty() && snapshot.coverage.complete {
        write_clean(&mut writer, snapshot, run);
        return writer.finish();
    }
    for finding in &snapshot.findings {
        writer.blank_line();
        write_finding(&mut writer, finding, snapshot.generated_at);
    }
    write_limits(&mut writer, snapshot, run);
    let style = match snapshot.findings.first() {
        Some(worst) => style(worst.severity),
        None => Style::Yellow,
    };
    writer.heading(style, &verdict(snapshot));
    writer.hang("", Style::Faint, &run.subject);
    if let Some(worst) = snapshot.findings.first() {
        let hint = format!("For a check's runbook: plumbline explain {}", worst.check);
        writer.hang("", Style::Faint, &hint);
    }
    writer.finish()
}

/// The verdict first, and what was not seen by name only.
fn write_clean(writer: &mut TextWriter, snapshot: &Snapshot, run: &RunSummary) {
    writer.heading(Style::Green, &verdict(snapshot));
    writer.hang("", Style::Faint, &run.subject);
    gaps::write_briefly(writer, &snapshot.coverage.gaps);
    if run.one_look {
        writer.hang("", Style::Faint, one_look_limit(snapshot));
    }
    write_terminating(writer, snapshot);
    write_left_out(writer, snapshot);
}

fn write_limits(writer: &mut TextWriter, snapshot: &Snapshot, run: &RunSummary) {
    write_terminating(writer, snapshot);
    write_left_out(writer, snapshot);
    gaps::write(writer, &snapshot.coverage.gaps, snapshot.is_of_dump());
    if run.one_look {
        write_needs_time(writer, snapshot);
    }
}

/// All but the findings and the verdict, without colour.
pub(super) fn notes(snapshot: &Snapshot, run: &RunSummary) -> String {
    let mut writer = TextWriter::new(Layout::PLAIN);
    writer.hang("", Style::Plain, &run.subject);
    write_limits(&mut writer, snapshot, run);
    writer.finish()
}

/// The whole report in a sentence or two.
pub fn verdict(snapshot: &Snapshot) -> String {
    let unread = !snapshot.coverage.complete && !snapshot.findings.is_empty();
    let caveat = if unread { " Not everything could be read." } else { "" };
    format!("{}.{caveat}", phrases::tally(snapshot))
}

/// One finding by itself, without colour.
pub fn finding(finding: &Finding, now: Wall) -> String {
    let mut writer = TextWriter::new(Layout::PLAIN);
    write_finding(&mut writer, finding, now);
    writer.finish()
}

fn style(severity: Severity) -> Style {
    match severity {
        Severity::Critical => Style::Red,
        Severity::Warning => Style::Yellow,
        Severity::Info => Style::Cyan,
    }
}

/// A finding's evidence, and what could not be read of it, for a log.
pub fn evidence_line(finding: &Finding) -> String {
    let evidence = finding.evidence.iter().map(|evidence| phrases::evidence(evidence, finding));
    let parts: Vec<String> = evidence.chain(finding.unread_evidence.iter().cloned()).collect();
    super::printable(&parts.join(" | "))
}

fn label(name: &str) -> String {
    format!("  {name:<7}")
}

pub(super) fn write_finding(writer: &mut TextWriter, finding: &Finding, now: Wall) {
    writer.line(&[
        (style(finding.severity), &format!("{:<9}", finding.severity.name().to_uppercase())),
        (Style::Bold, &finding.object.to_string()),
        (Style::Faint, &format!("  {} ({})", finding.check, finding.reason)),
    ]);
    writer.hang(&label("What"), Style::Plain, &finding.summary);
    writer.hang(&label("Cause"), Style::Plain, &finding.cause);
    write_chain(writer, &finding.chain);
    write_lines(writer, "Before", finding.before.iter().map(phrases::earlier_change));
    write_lines(writer, "Seen", finding.evidence.iter().map(|it| phrases::evidence(it, finding)));
    write_lines(writer, "Unread", finding.unread_evidence.iter().cloned());
    if let Some(file) = &finding.file {
        writer.hang(&label("File"), Style::Plain, file);
    }
    let related = phrases::beside_chain(finding);
    let groups = related.chunk_by(|a, b| a.role == b.role).map(|group| {
        let joint = if group[0].role == Role::WaitsFor { " -> " } else { ", " };
        let names: Vec<_> = group.iter().map(|it| it.object.to_string()).collect();
        format!("{}: {}", phrases::role(group[0].role), names.join(joint))
    });
    write_lines(writer, "With", groups);
    for actor in &finding.actors {
        for (index, (fact, value)) in phrases::actor_facts(actor).into_iter().enumerate() {
            let lead = label(if index == 0 { "Who" } else { "" });
            writer.line(&[(Style::Faint, &lead), (Style::Plain, &format!("{fact}: {value}"))]);
        }
    }
    // A finding that began during this run has no age worth showing.
    if now - finding.since > chrono::TimeDelta::minutes(1) {
        let since =
            format!("{}, {}", format::time(finding.since), phrases::ago(finding.since, now));
        writer.hang(&label("Since"), Style::Plain, &since);
    }
    for (_, meaning) in phrases::caveats(finding) {
        writer.hang(&label("Note"), Style::Plain, &meaning);
    }
    writer.hang(&label("Fix"), Style::Plain, &finding.fix.text);
    if finding.fix.destructive {
        writer.line(&[(Style::Plain, INDENT), (Style::Red, phrases::DESTRUCTIVE)]);
    }
    if let Some(command) = &finding.fix.command {
        writer.line(&[(Style::Plain, INDENT), (Style::Cyan, command)]);
    }
}

fn write_lines(writer: &mut TextWriter, name: &str, lines: impl Iterator<Item = String>) {
    for (index, line) in lines.enumerate() {
        writer.hang(&label(if index == 0 { name } else { "" }), Style::Plain, &line);
    }
}

/// A chain of one link would only repeat the cause.
fn write_chain(writer: &mut TextWriter, chain: &[Link]) {
    const MAX_INDENTED: usize = 8;
    let [first, rest @ .., last] = chain else { return };
    writer.line(&[(Style::Faint, &label("Chain")), (Style::Plain, &first.object.to_string())]);
    for (depth, link) in rest.iter().chain([last]).enumerate() {
        let lead = format!("{INDENT}{}└─ ", "   ".repeat(depth.min(MAX_INDENTED)));
        writer.line(&[(Style::Faint, &lead), (Style::Plain, &link.object.to_string())]);
    }
}

fn write_terminating(writer: &mut TextWriter, snapshot: &Snapshot) {
    const MAX_SHOWN: usize = 50;
    if !snapshot.terminating.is_empty() {
        writer.heading(Style::Bold, "Still terminating at the end");
    }
    for terminating in snapshot.terminating.iter().take(MAX_SHOWN) {
        let line = match &terminating.finalizers[..] {
            [] => terminating.object.to_string(),
            finalizers => format!("{}, held by {}", terminating.object, format::list(finalizers)),
        };
        writer.hang("  - ", Style::Plain, &line);
    }
    if let Some(more @ 1..) = snapshot.terminating.len().checked_sub(MAX_SHOWN) {
        writer.hang("  - ", Style::Plain, &format!("and {more} more, which -o json lists"));
    }
}

fn write_left_out(writer: &mut TextWriter, snapshot: &Snapshot) {
    let mut ignored: BTreeMap<&str, u64> = BTreeMap::new();
    for finding in &snapshot.ignored {
        *ignored.entry(finding.ignored_because.as_deref().unwrap_or_default()).or_default() += 1;
    }
    let findings = |count: &u64| format::count(*count, "finding");
    let mut lines = Vec::new();
    lines.extend(ignored.iter().map(|(why, count)| format!("{} ignored: {why}", findings(count))));
    let omitted = snapshot.omitted.iter();
    lines.extend(omitted.map(|(check, count)| format!("{} of {check} not shown", findings(count))));
    if snapshot.pending > 0 {
        let suspicions = format::count(snapshot.pending as u64, "suspicion");
        lines.push(format!("{suspicions} not yet settled or confirmed"));
    }
    let off = checks::descriptors().into_iter().filter(|it| !snapshot.checks.contains(&it.name));
    lines.extend(off.map(|check| format!("{} is switched off in the config", check.name)));
    if !lines.is_empty() {
        writer.heading(Style::Bold, "Left out");
    }
    for line in lines {
        writer.hang("  - ", Style::Plain, &line);
    }
}

fn write_needs_time(writer: &mut TextWriter, snapshot: &Snapshot) {
    let on = checks::descriptors().into_iter().filter(|it| snapshot.checks.contains(&it.name));
    let limits: Vec<_> = on.filter_map(|check| Some((check.name, check.needs_time?))).collect();
    if limits.is_empty() {
        return;
    }
    // Whoever reads a dump or a namespace is seldom the one who could set up a watch.
    let is_scoped = snapshot.scope.as_ref().is_some_and(|scope| !scope.namespaces.is_empty());
    if is_scoped || snapshot.is_of_dump() {
        return writer.hang("", Style::Faint, one_look_limit(snapshot));
    }
    writer.heading(Style::Bold, "Needs time, so use plumbline watch or plumbline run");
    for (check, limit) in limits {
        writer.hang("  - ", Style::Faint, &format!("{check}: {limit}"));
    }
}

fn one_look_limit(snapshot: &Snapshot) -> &'static str {
    if snapshot.is_of_dump() {
        "A dump shows one moment, so faults that show only over time may be missed."
    } else {
        "Needs time: faults that show only over time need plumbline watch or plumbline run."
    }
}
