//! One finding's history: each time that it fired, and what it said at each change.

use maud::{Markup, html};

use super::markup::folded;
use super::times::{clock, lasted};
use crate::finding::{ChangeKind, Finding};
use crate::format;
use crate::outputs::names::Names;
use crate::outputs::record::{Change, Record};
use crate::outputs::{phrases, printable};

/// For an ended finding whose last state is not the one that is shown.
pub fn size_at_end(record: &Record) -> Markup {
    let end = record.changes.last().filter(|change| change.kind == ChangeKind::Ended);
    let largest = record.finding.count;
    html! {
        @if let Some(end) = end.filter(|end| record.finding.ended.is_some() && end.count < largest) {
            p.caveat #largest {
                span.tag { "at its largest" } " Its count was " (largest) " then, and " (end.count) " at its end."
            }
        }
    }
}

/// So that a finding's page has the name by which a search has found it.
fn also_had(Names { objects, namespaces, labels, actors, incomplete }: &Names) -> Markup {
    let sorts =
        [("Objects", objects), ("Namespaces", namespaces), ("Teams", labels), ("Actors", actors)];
    html! {
        h2 #also-had { "At other times it also had" }
        dl.facts.also-had {
            @for (sort, names) in sorts.into_iter().filter(|(_, names)| !names.is_empty()) {
                dt { (sort) } dd { (folded(names)) }
            }
        }
        @if *incomplete { p.caveat { "It had more, for which the history has no room." } }
    }
}

/// Newest first.
pub fn section(record: &Record) -> Markup {
    html! {
        @if !record.also_had.is_empty() { (also_had(&record.also_had)) }
        @if record.episodes.len() > 1 {
            h2 #episodes { "Fired " (record.episodes.len() as u64 + record.episodes_omitted) " times" }
            ol.episodes {
                @for episode in record.episodes.iter().rev() {
                    li {
                        (clock(episode.since))
                        @match episode.ended {
                            Some(ended) => { (lasted(episode.since, ended, episode.ended_because)) }
                            None => { ", not ended" }
                        }
                        @if let Some(because) = episode.ended_because { " " span.tag { (because.name()) } }
                    }
                }
                @if record.episodes_omitted > 0 { li { "and " (format::count(record.episodes_omitted, "earlier time")) } }
            }
        }
        @if !record.changes.is_empty() {
            h2 #changes { "History" }
            ol.changes {
                @for change in record.changes.iter().rev() { (entry(change, &record.finding)) }
                @if record.changes_omitted > 0 { li { (format::count(record.changes_omitted, "more change")) " not shown" } }
            }
        }
    }
}

fn entry(change: &Change, finding: &Finding) -> Markup {
    let word = match change.kind {
        ChangeKind::Started => "started",
        ChangeKind::Resumed => "confirmed after a restart",
        ChangeKind::Occurred => "happened again",
        ChangeKind::Changed => "changed",
        ChangeKind::Ended => "ended",
    };
    let line = html! {
        (clock(change.at)) " " strong { (word) }
        @if change.kind != ChangeKind::Ended {
            " " span.tag { (change.severity.name()) } " " span.tag { "count " (change.count) }
            @if change.stale { " " span.tag { "stale" } }
        }
    };
    html! {
        li id={ "change-" (change.at.timestamp()) "-" (change.kind as u8) "-" (change.count) } {
            @if change.kind == ChangeKind::Ended { (line) p { (printable(&change.summary)) } }
            @else {
                details {
                    summary { (line) }
                    p { (printable(&change.summary)) }
                    p { (printable(&change.cause)) }
                    ul {
                        @for evidence in &change.evidence { li { (printable(&phrases::evidence(evidence, finding))) } }
                        @for actor in &change.actors {
                            @let facts: Vec<_> = phrases::actor_facts(actor).iter().map(|(fact, value)| format!("{fact}: {value}")).collect();
                            li { (printable(&facts.join(", "))) }
                        }
                    }
                }
            }
        }
    }
}
