//! The page: pure functions from a snapshot and the history to markup.
//!
//! Every link is relative, so that it also works under a path prefix, as with `kubectl proxy`.

mod banner;
mod changes;
mod coverage;
mod detail;
mod drawing;
mod empty_list;
mod frame;
mod history;
mod list;
mod markup;
mod overview;
mod query;
mod runbook;
#[cfg(test)]
mod tests;
mod timeline;
mod times;
mod visibility;

use maud::html;

use super::{printable, runbooks};
use crate::finding::snapshot::Snapshot;
use crate::outputs::record::Records;
use frame::Frame;
pub use frame::Page;
use query::{Query, Selection};

/// No inline script or style, and nothing from elsewhere.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// Browsers must keep the icons, since a tab changes its icon when Plumbline no longer answers.
pub const ICON_TYPE: &str = "image/svg+xml";

/// `None` for a path that is not the page's.
pub fn route(snapshot: &Snapshot, records: &dyn Records, path: &str, query: &str) -> Option<Page> {
    let asset = |content_type, body: &str| Page::new(200, content_type, body);
    let selection = Selection::parse(query, snapshot);
    // Only a list is filtered. Elsewhere the query is the way back to one, and a bad one is dropped.
    let query = &if selection.is_ok() { Query::parse(query) } else { Query::default() };
    let top = Frame { snapshot, root: "./", query };
    let below = Frame { root: "../", ..top };
    // The links of a page are relative, so each page has one address.
    let redirect = |path: &str| Page {
        location: Some(query.link(path)),
        ..Page::new(308, "text/plain; charset=utf-8", "")
    };
    let segments: Vec<&str> = path.strip_prefix('/')?.split('/').collect();
    Some(match segments[..] {
        [""] => match selection {
            Err(why) => bad_filter(top, &why),
            Ok(selection) if snapshot.is_live && query.is_for_history() => {
                history::page(top, records, &selection)
            }
            Ok(selection) => overview::page(top, &selection),
        },
        ["findings", id] => detail::page(below, records, id),
        ["runbooks", ""] => runbook::index(below, 200),
        ["runbooks", alert] => match runbooks::of_alert(alert.trim_end_matches(".md")) {
            Some(found) => runbook::page(below, found),
            None => runbook::index(below, 404),
        },
        ["findings"] => redirect("./"),
        ["runbooks"] => redirect("runbooks/"),
        ["findings" | "runbooks", name, ""] => redirect(&format!("../{name}")),
        ["assets", "page.css"] => asset("text/css; charset=utf-8", include_str!("page.css")),
        ["assets", "page.js"] => asset("text/javascript; charset=utf-8", include_str!("page.js")),
        ["assets", "icon.svg"] => asset(ICON_TYPE, include_str!("icon.svg")),
        ["assets", "icon-alarm.svg"] => asset(ICON_TYPE, include_str!("icon-alarm.svg")),
        _ => return None,
    })
}

fn bad_filter(frame: Frame, why: &str) -> Page {
    let title = "This filter is not valid";
    let content = html! {
        section.empty { h1 { (title) } p { (printable(why)) } a href=(frame.root) { "All findings" } }
    };
    frame.page(400, title, content)
}
