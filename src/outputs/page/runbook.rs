//! `/runbooks/<AlertName>`, which alerts link to.

use maud::{PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::frame::{Frame, Page};
use crate::outputs::runbooks::{self, Runbook};

pub fn page(frame: Frame, runbook: Runbook) -> Page {
    let content = html! {
        p.back { a href=(frame.link("runbooks/")) { "← All runbooks" } }
        article.prose { (PreEscaped(to_html(runbook.markdown))) }
    };
    frame.page(200, runbook.alert, content)
}

pub fn index(frame: Frame, status: u16) -> Page {
    let content = html! {
        article.prose {
            h1 { "Runbooks" }
            @if status != 200 { p { "There is no runbook of that name." } }
            dl {
                @for runbook in runbooks::all() {
                    dt { a href=(frame.query.link(runbook.alert)) { (runbook.alert) } } dd { (runbook.title) }
                }
            }
        }
    };
    frame.page(status, "Runbooks", content)
}

/// A link to another page of the manual is not served here, and stays as its text.
fn to_html(markdown: &str) -> String {
    let mut unlinked = false;
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with("../") => {
                unlinked = true;
                None
            }
            Event::End(TagEnd::Link) if std::mem::take(&mut unlinked) => None,
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            other => Some(other),
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
