//! The page: pure functions from a snapshot to markup.
//!
//! Every link is relative, so that it also works under a path prefix, as with `kubectl proxy`.

mod detail;
mod drawing;
mod frame;
mod overview;
mod runbook;

use maud::html;

use super::runbooks;
use crate::record::Records;
use crate::snapshot::Snapshot;
use frame::Frame;
pub use frame::Page;

/// No inline script or style, and nothing from elsewhere.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// `None` for a path that is not the page's.
pub fn route(snapshot: &Snapshot, _records: &dyn Records, path: &str, query: &str) -> Option<Page> {
    let asset =
        |content_type, body: &str| Page { status: 200, content_type, body: body.to_owned() };
    let below = Frame { snapshot, root: "../" };
    let segments: Vec<&str> = path.strip_prefix('/')?.split('/').collect();
    Some(match segments[..] {
        [""] => overview::page(Frame { snapshot, root: "./" }, query),
        ["findings", id] => {
            match snapshot.findings.iter().chain(&snapshot.ignored).find(|it| it.id == id) {
                Some(finding) => detail::page(below, finding),
                None => no_such_finding(below),
            }
        }
        ["runbooks", ""] => runbook::index(below, 200),
        ["runbooks", alert] => match runbooks::of_alert(alert.trim_end_matches(".md")) {
            Some(found) => runbook::page(below, found),
            None => runbook::index(below, 404),
        },
        ["assets", "page.css"] => asset("text/css; charset=utf-8", include_str!("page.css")),
        ["assets", "page.js"] => asset("text/javascript; charset=utf-8", include_str!("page.js")),
        ["assets", "icon.svg"] => asset("image/svg+xml", include_str!("icon.svg")),
        _ => return None,
    })
}

/// Someone has followed an alert's link, so say what its absence means.
fn no_such_finding(frame: Frame) -> Page {
    let (status, title, meaning) = if !frame.snapshot.ready {
        (503, "Not known yet", "Plumbline is still reading the cluster. Try again in a moment.")
    } else if !frame.snapshot.settled {
        (
            404,
            "Not firing yet",
            "Plumbline has only just started. If the fault is still there, it will show once it has lasted its settle time.",
        )
    } else if !frame.snapshot.omitted.is_empty() {
        (
            404,
            "Not among those kept",
            "This finding has ended, or it is one of those beyond limits.findingsPerCheck, which are only counted.",
        )
    } else {
        (
            404,
            "Not firing",
            "This finding has ended, or there never was one with this id. Plumbline keeps no history; its log and Prometheus do.",
        )
    };
    let content = html! {
        section.empty { h1 { (title) } p { (meaning) } a href=(frame.root) { "All findings" } }
    };
    frame.page(status, title, content)
}
