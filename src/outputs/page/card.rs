//! A finding in a list, and the line above it.

use maud::{Markup, html};

use super::frame::Frame;
use super::times::age;
use crate::finding::Finding;
use crate::format;
use crate::outputs::{phrases, printable};

pub fn card(frame: Frame, finding: &Finding) -> Markup {
    html! {
        article.finding.(finding.severity.name()) id={ "finding-" (finding.id) } {
            (byline(frame, finding))
            h2 { a href=(frame.link(&format!("findings/{}", finding.id))) { (printable(&finding.summary)) } }
            p.cause { (printable(&finding.cause)) }
            @if finding.namespaces.len() > 1 {
                p.concerns { "Concerns the namespaces " (printable(&format::list(&finding.namespaces))) "." }
            }
        }
    }
}

/// Its severity, check, team, caveats and age.
pub fn byline(frame: Frame, finding: &Finding) -> Markup {
    let narrowed = |key, value: &str| frame.query.with(key, value).link(frame.root);
    html! {
        p.byline {
            span.severity { (finding.severity.name()) }
            a.check href=(narrowed("check", finding.check)) { (finding.check) }
            span { (finding.reason) }
            @for (name, value) in &finding.labels {
                a.team href=(narrowed("label", &format!("{name}={value}"))) { (printable(name)) ": " (printable(value)) }
            }
            @for (word, meaning) in phrases::caveats(finding) {
                span.tag title=(printable(&meaning)) { (word) }
            }
            span.age { (age(finding.since, frame.snapshot)) }
        }
    }
}
