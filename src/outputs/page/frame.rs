//! What every page has: the header, what is wrong with its view of the cluster, and the coverage.

use maud::{DOCTYPE, Markup, html};

use super::coverage;
use super::markup::with_code;
use super::query::Query;
use super::times::{between, clock};
use super::visibility::{self, Outage};
use crate::finding::snapshot::Snapshot;
use crate::format;
use crate::outputs::printable;

pub const ALARM_ICON: &str = "assets/icon-alarm.svg";

pub struct Page {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
    /// For a redirect: where to, relative to the address that was asked for.
    pub location: Option<String>,
}

impl Page {
    pub fn new(status: u16, content_type: &'static str, body: impl Into<String>) -> Self {
        Self { status, content_type, body: body.into(), location: None }
    }
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub snapshot: &'a Snapshot,
    /// The relative path from this page to `/`.
    pub root: &'static str,
    pub query: &'a Query,
}

impl Frame<'_> {
    /// A link to a path below `/` that keeps the filter.
    pub fn link(self, path: &str) -> String {
        self.query.link(&format!("{}{path}", self.root))
    }

    pub fn page(self, status: u16, title: &str, content: Markup) -> Page {
        let Self { snapshot, root, .. } = self;
        let outage = Outage::of(snapshot);
        let generated = snapshot.is_live.then(|| format::time(snapshot.generated_at));
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title {
                        @if let Some(outage) = outage { (outage.headline) " · " }
                        @if snapshot.is_of_dump() { "Dump · " }
                        (printable(title)) " · Plumbline"
                    }
                    link rel="icon" href={ (root) @if outage.is_some() { (ALARM_ICON) } @else { "assets/icon.svg" } };
                    link rel="stylesheet" href={ (root) "assets/page.css" };
                    script defer src={ (root) "assets/page.js" } {}
                }
                body.outdated[outage.is_some()] data-generated=[generated] data-ready[snapshot.ready] {
                    a.skip href="#content" { "Skip to the content" }
                    header.top { div.bar {
                        a.brand href=(root) { img src={ (root) "assets/icon.svg" } alt=""; "Plumbline" }
                        (self.tabs())
                        (self.coverage_badge(outage))
                    } }
                    @if snapshot.is_live { (self.alarms(outage)) } @else { (self.not_live_notice()) }
                    div.columns {
                        main #content tabindex="-1" { (content) }
                        (coverage::panel(snapshot, root))
                    }
                }
            }
        };
        Page::new(status, "text/html; charset=utf-8", markup)
    }

    fn tabs(self) -> Markup {
        let Self { root, query, .. } = self;
        let firing = query.without(&["state", "since", "until", "ignored", "page"]);
        let current = |is_history: bool| {
            (root == "./" && query.is_for_history() == is_history).then_some("page")
        };
        html! {
            nav aria-label="Site" {
                a href=(firing.link(root)) aria-current=[current(false)] { "Findings" }
                @if self.snapshot.is_live {
                    a href=(firing.with("state", "all").link(root)) aria-current=[current(true)] { "History" }
                }
                a href=(self.link("runbooks/")) { "Runbooks" }
                a href=(query.of_filter().link(&format!("{root}api/v1/findings"))) { "JSON" }
            }
        }
    }

    /// It stays at the top of the window, however far the page is scrolled.
    fn coverage_badge(self, outage: Option<Outage>) -> Markup {
        let snapshot = self.snapshot;
        let blind = visibility::blind_spots(snapshot).count() as u64;
        let is_limited = !visibility::limits(snapshot).is_empty();
        html! {
            @if let Some(outage) = outage { a.sight.blind href="#outage" { (outage.headline) } }
            @else if !snapshot.ready { a.sight.blind href="#coverage" { "Still reading" } }
            @else if blind > 0 { a.sight.blind href="#coverage" { (format::count(blind, "blind spot")) } }
            @else if snapshot.is_of_dump() {
                a.sight.partial href="#coverage" { @if is_limited { "Not all is in the dump" } @else { "A dump, not live" } }
            }
            @else if is_limited { a.sight.partial href="#coverage" { "Partial view" } }
            @else if !snapshot.is_live { a.sight.partial href="#coverage" { "One look, not live" } }
            @else { a.sight href="#coverage" { "No blind spots" } }
        }
    }

    fn alarms(self, outage: Option<Outage>) -> Markup {
        let now = self.snapshot.generated_at;
        html! {
            div.alarms {
                // The script fills this in. Its icon is loaded now, while Plumbline can serve it.
                div.alarm #lost hidden {
                    img src={ (self.root) (ALARM_ICON) } alt="";
                    p { strong role="alert" {} " · this page has had no update since " (clock(now)) " " span.age {} }
                    p { span.cause {} " What follows is out of date. The page keeps trying." }
                }
                @if let Some(outage) = outage {
                    div.alarm #outage {
                        p {
                            strong role="alert" { (outage.headline) }
                            @if let Some(since) = outage.since { " since " (clock(since)) " (" (between(since, now)) ")" }
                        }
                        p.cause { (with_code(outage.cause)) }
                        p {
                            @if self.snapshot.ready { "What follows is what was known then. " }
                            "Plumbline keeps trying. "
                            a href={ (self.root) "runbooks/PlumblineBlind" } { "What to do" }
                        }
                    }
                }
            }
            noscript { p.occasion { "Without JavaScript this page does not update itself. It is from " (clock(now)) "." } }
        }
    }

    /// For a page that will never change.
    fn not_live_notice(self) -> Markup {
        let scope = visibility::scope(self.snapshot);
        html! {
            p.occasion {
                @if self.snapshot.is_of_dump() {
                    strong { "A dump" }
                    @if let Some(time) = scope.time { " of " (clock(time)) } @else { " of unknown time" }
                    ", not the live cluster. Read from " code { (printable(&format::list(&scope.files))) } "."
                } @else {
                    strong { "One look" } " at the cluster, at " (clock(self.snapshot.generated_at))
                    ". This page is not updated; that of " code { "plumbline watch" } " is."
                }
            }
        }
    }
}
