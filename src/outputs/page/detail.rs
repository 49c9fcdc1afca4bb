//! `/findings/<id>`: all that is known of one finding, firing or not.

use maud::{Markup, html};

use super::banner::{Banner, is_pending, is_unlisted};
use super::frame::{Frame, Page};
use super::list::byline;
use super::markup::{abridged, folded};
use super::times::clock;
use super::{changes, drawing};
use crate::checks;
use crate::finding::Finding;
use crate::outputs::record::Records;
use crate::outputs::{phrases, printable};

pub fn page(frame: Frame, records: &dyn Records, id: &str) -> Page {
    let snapshot = frame.snapshot;
    let current =
        snapshot.findings.iter().chain(&snapshot.ignored).find(|finding| finding.id == id);
    let record = records.record(id);
    let stored = record.as_ref().ok().and_then(Option::as_ref);
    let (finding, banner) = match (current, stored) {
        (Some(finding), _) => (finding, Banner::of_current(finding, snapshot)),
        (None, Some(stored)) => (&stored.finding, Banner::of_stored(&stored.finding, snapshot)),
        (None, None) => {
            let history = record.map(|_| records.status());
            let status = if is_unlisted(id, snapshot) || is_pending(id, snapshot) {
                200
            } else if snapshot.ready && history.is_ok() {
                404
            } else {
                503
            };
            let Banner { headline, explanation, .. } = Banner::of_absent(id, snapshot, history);
            let content = html! { (back(frame)) section.empty { h1 { (headline) } (explanation) } };
            return frame.page(status, &headline, content);
        }
    };
    let content = html! {
        (back(frame))
        article.finding.whole.(finding.severity.name()) {
            (byline(frame, finding))
            h1 { (abridged(&finding.summary)) }
            p.standing.(banner.tone) { strong { (banner.headline) } " " span { (banner.explanation) } }
            @if let Some(stored) = stored { (changes::size_at_end(stored)) }
            (diagnosis(finding))
            (fix(frame, finding, current.is_some() && finding.ended.is_none() && !finding.stale))
            (timeline_and_actors(finding))
            @if let Some(stored) = stored { (changes::section(stored)) }
            h2 #details { "Details" }
            (details(finding))
        }
    };
    let title = format!("{} · {}: {}", banner.headline, finding.check, finding.object);
    frame.page(200, &title, content)
}

fn back(frame: Frame) -> Markup {
    let list = if frame.query.is_for_history() { "History" } else { "All findings" };
    html! { p.back { a href=(frame.link("")) { "← " (list) @if frame.query.narrows() { " (filtered)" } } } }
}

fn diagnosis(finding: &Finding) -> Markup {
    // The banner already shows stale, ended and ignored.
    let caveats = phrases::caveats(finding);
    let others = caveats.iter().filter(|(word, _)| !["stale", "ended", "ignored"].contains(word));
    html! {
        h2 #cause { "Cause" }
        p { (printable(&finding.cause)) }
        @for (word, meaning) in others { p.caveat { span.tag { (word) } " " (printable(meaning)) } }
        (drawing::relations(finding))
        @if !finding.before.is_empty() {
            h2 #before { "Before it began" }
            ul.evidence {
                @for change in &finding.before { li { (printable(&phrases::earlier_change(change))) } }
            }
        }
        @if !finding.evidence.is_empty() {
            h2 #evidence { "Evidence" }
            ul.evidence {
                @for evidence in &finding.evidence { li { (printable(&phrases::evidence(evidence, finding))) } }
            }
        }
        @for sentence in &finding.unread_evidence {
            p.caveat { span.tag { "unread" } " " (printable(sentence)) }
        }
    }
}

fn fix(frame: Frame, finding: &Finding, is_current: bool) -> Markup {
    html! {
        h2 #fix { "Fix" }
        @if !is_current {
            p.caveat.old { span.tag { "old advice" } " It is from when the finding was firing. Check that it still applies before you run anything." }
        }
        p.advice { (printable(&finding.fix.text)) }
        @if finding.fix.destructive { p.caveat { span.tag { "destructive" } " " (phrases::DESTRUCTIVE) } }
        @if let Some(command) = &finding.fix.command {
            div.command { pre { code { (printable(command)) } } button aria-live="polite" { "Copy" } }
        }
        @if let Some(check) = checks::descriptor(finding.check) {
            p.runbook { a href=(frame.link(&format!("runbooks/{}", check.alert))) { "Runbook: " (check.title) } }
        }
    }
}

fn timeline_and_actors(finding: &Finding) -> Markup {
    html! {
        @if !finding.timeline.is_empty() {
            h2 #timeline { "Timeline" }
            (drawing::timeline(&finding.timeline))
        }
        @if !finding.actors.is_empty() { h2 #who { "Who" } }
        @for actor in &finding.actors {
            dl.actor.facts {
                @for (fact, value) in phrases::actor_facts(actor) {
                    dt { (fact) } dd { code { (printable(value)) } }
                }
            }
        }
    }
}

fn details(finding: &Finding) -> Markup {
    let object = &finding.object;
    let known =
        [("API version", &object.api_version), ("Uid", &object.uid), ("Finding", &finding.id)];
    html! {
        dl.facts {
            dt { "Object" } dd { (printable(&object.to_string())) }
            @for (name, value) in known.into_iter().filter(|(_, value)| !value.is_empty()) {
                dt { (name) } dd { code { (printable(value)) } }
            }
            @if let Some(file) = &finding.file { dt { "File" } dd { code { (printable(file)) } } }
            @if !finding.namespaces.is_empty() {
                dt { "Namespaces" } dd { (folded(&finding.namespaces)) }
            }
            dt { "Count" } dd { (finding.count) }
            dt { "Since" } dd { (clock(finding.since)) }
            @if let Some(expires) = finding.expires { dt { "Ends if quiet" } dd { (clock(expires)) } }
            @for (name, value) in &finding.labels { dt { (printable(name)) } dd { (printable(value)) } }
        }
    }
}
