//! A finding as text: its headline, cause and fix, and below them what it rests on.

use std::collections::BTreeSet;

use super::phrases;
use super::terminal::{Layout, Style, TextWriter};
use crate::finding::{Finding, Link, Role, Severity};
use crate::format;
use crate::model::time::Wall;

const INDENT: &str = "         ";
/// With the rest of a report that has no warning, they fit on one screen.
const MAX_INFO_LINES: usize = 12;

/// One finding by itself, in full and without colour.
pub fn finding(finding: &Finding, now: Wall) -> String {
    let mut writer = TextWriter::new(Layout::IN_FULL);
    write_finding(&mut writer, finding, now, &mut BTreeSet::new());
    writer.finish()
}

pub fn write_all<'a>(
    writer: &mut TextWriter,
    findings: impl Iterator<Item = &'a Finding>,
    now: Wall,
) {
    let (in_full, folded): (Vec<_>, Vec<_>) =
        findings.partition(|it| it.severity > Severity::Info || writer.is_verbose());
    let mut unread = BTreeSet::new();
    for finding in in_full {
        writer.blank_line();
        write_finding(writer, finding, now, &mut unread);
    }
    write_folded(writer, &folded);
}

/// A line for each object, such as an API that has several callers.
fn write_folded(writer: &mut TextWriter, findings: &[&Finding]) {
    let mut groups: Vec<(&Finding, u64)> = Vec::new();
    for finding in findings {
        match groups
            .iter_mut()
            .find(|(it, _)| (it.check, &it.object) == (finding.check, &finding.object))
        {
            Some((_, more)) => *more += 1,
            None => groups.push((finding, 0)),
        }
    }
    if groups.is_empty() {
        return;
    }
    writer.blank_line();
    for (first, more) in groups.iter().take(MAX_INFO_LINES) {
        let more = if *more > 0 { format!(" And {more} more like it.") } else { String::new() };
        writer.line(&[
            (Style::Cyan, "INFO     "),
            (Style::Plain, &first.summary),
            (Style::Faint, &more),
        ]);
    }
    let rest: u64 = groups.iter().skip(MAX_INFO_LINES).map(|(_, more)| more + 1).sum();
    let rest = if rest > 0 { format!("And {rest} more. ") } else { String::new() };
    writer.hang(INDENT, Style::Faint, &format!("{rest}-v shows info findings in full."));
}

/// `unread` has what the findings before it could not read, which is not said again.
fn write_finding<'a>(
    writer: &mut TextWriter,
    finding: &'a Finding,
    now: Wall,
    unread: &mut BTreeSet<&'a str>,
) {
    let severity = format!("{:<9}", finding.severity.name().to_uppercase());
    let tag = format!("{} ({})", finding.check, finding.reason);
    writer.headline((style(finding.severity), &severity), &finding.summary, &tag);
    writer.hang(&label("Cause"), Style::Plain, &finding.cause);
    writer.hang(&label("Fix"), Style::Plain, &finding.fix.text);
    if finding.fix.destructive {
        writer.line(&[(Style::Plain, INDENT), (Style::Red, phrases::DESTRUCTIVE)]);
    }
    if let Some(command) = &finding.fix.command {
        writer.line(&[(Style::Plain, INDENT), (Style::Cyan, command)]);
    }
    let is_verbose = writer.is_verbose();
    let words = [&finding.summary, &finding.cause].into_iter().flat_map(|it| it.split(' '));
    let said = BTreeSet::from_iter(words.map(|it| it.trim_matches(['(', ')', ',', '.', ':'])));
    let is_new = |fact: &str| is_verbose || !fact.split(' ').all(|word| said.contains(word));

    write_chain(writer, &finding.chain);
    write_lines(writer, "Before", finding.before.iter().map(phrases::earlier_change));
    write_lines(writer, "Seen", finding.evidence.iter().map(|it| phrases::evidence(it, finding)));
    let own = finding.unread_evidence.iter().filter(|it| unread.insert(it) || is_verbose);
    write_lines(writer, "Unread", own.cloned());
    write_lines(writer, "File", finding.file.iter().cloned());
    let mut related = phrases::beside_chain(finding);
    related.retain(|it| is_new(&it.object.to_string()));
    let groups = related.chunk_by(|a, b| a.role == b.role).map(|group| {
        let joint = if group[0].role == Role::WaitsFor { " -> " } else { ", " };
        let names: Vec<_> = group.iter().map(|it| it.object.to_string()).collect();
        format!("{}: {}", phrases::role(group[0].role), names.join(joint))
    });
    write_lines(writer, "With", groups);
    for actor in &finding.actors {
        let facts = phrases::actor_facts(actor);
        if facts.iter().any(|(fact, value)| is_new(value) && (is_verbose || *fact != "did")) {
            // The name tells whose facts follow.
            let is_needed =
                |at: usize| at == 0 && (finding.actors.len() > 1 || actor.action.is_some());
            let shown =
                facts.iter().enumerate().filter(|(at, (_, value))| is_needed(*at) || is_new(value));
            write_lines(writer, "Who", shown.map(|(_, (fact, value))| format!("{fact}: {value}")));
        }
    }
    // A finding that began during this run has no age worth showing.
    if now - finding.since > chrono::TimeDelta::minutes(1) {
        let since =
            format!("{}, {}", format::time(finding.since), phrases::ago(finding.since, now));
        writer.hang(&label("Since"), Style::Plain, &since);
    }
    write_lines(writer, "Note", phrases::caveats(finding).into_iter().map(|(_, meaning)| meaning));
}

pub fn style(severity: Severity) -> Style {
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
