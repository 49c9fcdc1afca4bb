//! What the list of findings and the history share: the filter form, the pager and the cards.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::frame::Frame;
use super::markup::abridged;
use super::query::Query;
use super::times::{age, bound};
use super::visibility;
use crate::finding::{EndReason, Finding};
use crate::format;
use crate::outputs::names::{self, CLUSTER_SCOPED, Names};
use crate::outputs::{phrases, printable};

pub const ROWS_PER_PAGE: usize = 100;

/// `stored` adds to the choices, which otherwise come from what is firing.
pub fn form(frame: Frame, stored: Names) -> Markup {
    let Frame { snapshot, query, .. } = frame;
    let scope = visibility::scope(snapshot);
    let Names { mut namespaces, mut labels, .. } = stored;
    namespaces.extend(scope.namespaces.iter().cloned().chain([CLUSTER_SCOPED.to_owned()]));
    for key in snapshot.tally.keys() {
        namespaces.insert(key.namespace.clone());
        labels.extend(key.labels.iter().map(names::label));
    }
    for finding in snapshot.findings.iter().chain(&snapshot.ignored) {
        namespaces.extend(finding.namespaces.iter().cloned());
        labels.extend(finding.labels.iter().map(names::label));
    }
    let checks = snapshot.checks.iter().chain(&scope.checks_off).copied().collect();
    html! {
        // A browser that restored the fields after Back would make them disagree with the list.
        form.filters action="./" role="search" autocomplete="off" {
            label.search {
                span.hidden { "Search" }
                input type="search" name="q" value=(query.get("q")) placeholder="Search for a name, a user, an image or any text";
            }
            (choice("Check", "check", query, checks))
            (choice("Namespace", "namespace", query, namespaces.iter().map(String::as_str).collect()))
            @if !labels.is_empty() || !query.get("label").is_empty() {
                (choice("Team", "label", query, labels.iter().map(String::as_str).collect()))
            }
            @for (key, value) in without_a_field(query) { input type="hidden" name=(key) value=(value); }
            button { "Filter" }
            // Without the script, Back can still bring up a choice that the list does not follow.
            span.unapplied { "Not applied yet" }
            @if query.narrows() {
                span.applied { "Showing " (printable(&in_words(query))) ". " a href=(query.cleared().link("./")) { "Clear" } }
            }
        }
    }
}

/// The parameters that the form must pass on. A field shows only the first value of its key.
fn without_a_field(query: &Query) -> impl Iterator<Item = (&str, &str)> {
    let mut fields = BTreeSet::from(["q", "check", "namespace", "label"]);
    query.pairs().filter(move |(key, _)| *key != "page" && !fields.remove(*key))
}

fn choice<'a>(title: &str, key: &str, query: &'a Query, mut values: BTreeSet<&'a str>) -> Markup {
    // A link may name a namespace that has no finding; the form must still show that it applies.
    let chosen = query.get(key);
    values.insert(chosen);
    values.remove("");
    html! {
        label id={ "choice-" (key) } {
            (title)
            select name=(key) {
                option value="" selected[chosen.is_empty()] { "All" }
                @for value in values {
                    option value=(value) selected[value == chosen] { (printable(&value_in_words(key, value))) }
                }
            }
        }
    }
}

fn value_in_words(key: &str, value: &str) -> String {
    match (key, value) {
        ("namespace", CLUSTER_SCOPED) => "(cluster-scoped)".to_owned(),
        ("q", _) => format!("“{value}”"),
        ("since", _) => format!("from {}", bound(value)),
        ("until", _) => format!("until {}", bound(value)),
        _ => value.to_owned(),
    }
}

fn in_words(query: &Query) -> String {
    let words: Vec<String> =
        query.narrowing().map(|(key, value)| value_in_words(key, value)).collect();
    words.join(", ")
}

/// `No findings · payments, team=shop`, for the tab.
pub fn titled(headline: &str, query: &Query) -> String {
    if query.narrows() { format!("{headline} · {}", in_words(query)) } else { headline.to_owned() }
}

/// Which part of a list is shown.
#[derive(Clone, Copy)]
pub struct Pager {
    /// Counted from 1.
    page: usize,
    total: usize,
}

impl Pager {
    /// A list can shrink under an open page, so a page beyond its end stands for the last.
    pub fn new(page: usize, total: usize) -> Self {
        Self { page: page.clamp(1, total.div_ceil(ROWS_PER_PAGE).max(1)), total }
    }

    pub fn offset(self) -> usize {
        (self.page - 1) * ROWS_PER_PAGE
    }

    pub fn links(self, query: &Query, id: &str) -> Markup {
        let Self { page, total } = self;
        let pages = total.div_ceil(ROWS_PER_PAGE);
        let turned = |page: usize| query.with("page", &page.to_string()).link("./");
        html! {
            @if pages > 1 {
                nav.pages id=(id) aria-label="Pages" {
                    @if page > 1 { a.previous rel="prev" href=(turned(page - 1)) { "← Previous" } }
                    span { (self.offset() + 1) "–" (total.min(page * ROWS_PER_PAGE)) " of " (total) }
                    @if page < pages { a.next rel="next" href=(turned(page + 1)) { "Next →" } }
                }
            }
        }
    }
}

pub fn card(frame: Frame, finding: &Finding) -> Markup {
    html! {
        article.finding.(finding.severity.name()) id={ "finding-" (finding.id) } {
            (byline(frame, finding))
            h2 { a href=(frame.link(&format!("findings/{}", finding.id))) { (abridged(&finding.summary)) } }
            p.cause { (abridged(&finding.cause)) }
            @if finding.namespaces.len() > 1 {
                p.concerns { "Concerns the namespaces " (printable(&format::list(&finding.namespaces))) "." }
            }
        }
    }
}

/// The line above a finding: its severity, check, team, caveats and age.
pub fn byline(frame: Frame, finding: &Finding) -> Markup {
    let narrowed = |key, value: &str| frame.query.with(key, value).link(frame.root);
    html! {
        p.byline {
            span.severity { (finding.severity.name()) }
            a.check href=(narrowed("check", finding.check)) { (finding.check) }
            span { (finding.reason) }
            @for (name, value) in &finding.labels {
                a.team href=(narrowed("label", &names::label((name, value)))) { (printable(name)) ": " (printable(value)) }
            }
            // The age says that it has ended.
            @for (word, meaning) in phrases::caveats(finding).into_iter().filter(|(word, _)| *word != "ended") {
                span.tag title=(printable(&meaning)) { (word) }
            }
            span.age {
                @if finding.ended_because == Some(EndReason::Unknown) { "end noticed " }
                @else if finding.ended.is_some() { "ended " }
                (age(finding.ended.unwrap_or(finding.since), frame.snapshot))
            }
        }
    }
}
