//! `/?state=all`: what has fired over a span of time, filtered.

use chrono::TimeDelta;
use maud::{Markup, html};

use super::empty_list;
use super::frame::{Frame, Page};
use super::list::{self, Pager, ROWS_PER_PAGE, byline};
use super::markup::abridged;
use super::query::Selection;
use super::timeline::Axis;
use super::times::{clock, lasted};
use crate::finding::Finding;
use crate::format;
use crate::outputs::filter::Filter;
use crate::outputs::printable;
use crate::outputs::record::{HistoryStatus, Listing, Records, Unavailable};

const RANGES: [&str; 5] = ["1h", "6h", "24h", "7d", "30d"];
/// Of the axis, while the history is younger.
const MIN_SPAN: TimeDelta = TimeDelta::minutes(5);

pub fn page(frame: Frame, records: &dyn Records, selection: &Selection) -> Page {
    read(frame, records, selection).unwrap_or_else(|Unavailable(why)| {
        let title = "The history cannot be read";
        frame.page(503, title, html! { section.empty { h1 { (title) } p { (printable(&why)) } } })
    })
}

fn read(frame: Frame, records: &dyn Records, selection: &Selection) -> Result<Page, Unavailable> {
    let (query, filter, now) = (frame.query, &selection.filter, frame.snapshot.generated_at);
    let status = records.status().ok_or_else(|| Unavailable("none is kept".to_owned()))?;
    let (pager, listing) = read_page(records, selection)?;
    let until = filter.until.map_or(now, |until| until.min(now));
    let since = filter.since.unwrap_or(status.since.min(until - MIN_SPAN));
    let axis = Axis::covering(since.min(until), until, now);
    let buckets = records.timeline(filter, axis.from, axis.step, axis.columns)?;
    // A menu offers what the span has, whatever else is chosen.
    let choices = records.namespaces_and_teams(&Filter {
        state: filter.state,
        since: filter.since,
        until: filter.until,
        ..Filter::default()
    })?;
    let headline = format!("History: {}", format::count(listing.total as u64, "finding"));
    let content = html! {
        div.ranges { h1.heading { (headline) } (ranges(frame)) }
        (list::form(frame, choices))
        (axis.chart(&buckets, status.since, query))
        (extent(&status))
        @if listing.total == 0 {
            section.empty {
                h2 { "Nothing that was recorded matches" }
                @if let Some(reason) = empty_list::not_looked_at(frame) { p { (printable(&reason)) "." } }
                (empty_list::limits_of_view(frame.snapshot))
            }
        }
        (pager.links(query, "pages-above"))
        @for finding in &listing.findings { (row(frame, axis, finding)) }
        (pager.links(query, "pages-below"))
    };
    Ok(frame.page(200, &list::titled(&headline, query), content))
}

/// The total is known only from an answer, so a page beyond the end takes a second query.
fn read_page(
    records: &dyn Records,
    selection: &Selection,
) -> Result<(Pager, Listing), Unavailable> {
    let page_at = |pager: Pager| {
        records.list(&Filter {
            offset: pager.offset(),
            limit: Some(ROWS_PER_PAGE),
            ..selection.filter.clone()
        })
    };
    let asked = Pager::new(selection.page, u32::MAX as usize);
    let listing = page_at(asked)?;
    let pager = Pager::new(selection.page, listing.total);
    Ok((pager, if pager.offset() == asked.offset() { listing } else { page_at(pager)? }))
}

fn ranges(Frame { query, .. }: Frame) -> Markup {
    let open_ended = query.without(&["until"]);
    let is_range = |range: &str| query.get("since") == range && query.get("until").is_empty();
    html! {
        nav aria-label="State" {
            @for (state, name) in [("all", "Firing and ended"), ("ended", "Ended")] {
                a href=(query.with("state", state).link("./")) aria-current=[(query.get("state") == state).then_some("true")] { (name) }
            }
        }
        nav aria-label="Time range" {
            @for range in RANGES.into_iter().chain([""]) {
                a href=(open_ended.with("since", range).link("./")) aria-current=[is_range(range).then_some("true")] {
                    @if range.is_empty() { "All" } @else { (range) }
                }
            }
        }
    }
}

fn extent(status: &HistoryStatus) -> Markup {
    html! {
        p.extent #below-chart tabindex="-1" {
            "The history begins at " (clock(status.since)) "."
            @if !status.on_disk { " It is kept in memory, so a restart erases it." }
            " What fires is listed first, then what ended last."
        }
        @if let Some(missing) = &status.incomplete { p.limits { "It is incomplete: " (printable(missing)) "." } }
    }
}

fn row(frame: Frame, axis: Axis, finding: &Finding) -> Markup {
    html! {
        article.finding.episode.(finding.severity.name()).ended[finding.ended.is_some()]
            id={ "finding-" (finding.id) "-" (finding.since.timestamp()) } {
            (byline(frame, finding))
            h2 { a href=(frame.link(&format!("findings/{}", finding.id))) { (abridged(&finding.summary)) } }
            (axis.lane(finding))
            p.span {
                @match finding.ended {
                    Some(ended) => {
                        strong { "Ended" @if let Some(because) = finding.ended_because { ": " (because.name()) } }
                        " · from " (clock(finding.since)) (lasted(finding.since, ended, finding.ended_because))
                    }
                    None => {
                        strong { @if finding.stale { "Not confirmed" } @else { "Firing" } }
                        " · since " (clock(finding.since))
                    }
                }
            }
        }
    }
}
