//! One finding's history: each time that it fired, and what it said at each change.

use maud::{Markup, html};

use super::times::{between, clock};
use crate::finding::{ChangeKind, Finding};
use crate::format;
use crate::outputs::record::{Change, Record};
use crate::outputs::{phrases, printable};

/// Newest first.
pub fn section(record: &Record) -> Markup {
    html! {
        @if record.episodes.len() > 1 {
            h2 #episodes { "Fired " (record.episodes.len() as u64 + record.episodes_omitted) " times" }
            ol.episodes {
                @for episode in record.episodes.iter().rev() {
                    li {
                        (clock(episode.since))
                        @match episode.ended {
                            Some(ended) => { ", for " (between(episode.since, ended)) }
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
