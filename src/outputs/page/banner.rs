//! The banner of a finding's page: whether it is firing, has ended or cannot be judged now.

use maud::{Markup, html};

use super::empty_list;
use super::markup::with_code;
use super::times::{between, clock};
use super::visibility::{self, Outage};
use crate::finding::snapshot::Snapshot;
use crate::finding::{EndReason, Finding, ObjectRef};
use crate::format;
use crate::model::catalog::split_api_version;
use crate::model::coverage::{Gap, GapReason};
use crate::outputs::record::{HistoryStatus, Unavailable};
use crate::outputs::{phrases, printable};

pub struct Banner {
    pub headline: String,
    /// The style sheet's name for its colour.
    pub tone: &'static str,
    pub explanation: Markup,
}

const FIRING: &str = "firing";
const OVER: &str = "over";
const UNSURE: &str = "unsure";
const BEYOND_LIMIT: &str = "Firing, but not kept";
const ONLY_COUNTED: &str =
    "Its check has more findings than limits.findingsPerCheck, and the rest are only counted.";
const NOT_SETTLED: &str = "Not settled yet";
const SETTLING: &str = "Plumbline suspects this fault now. It fires once it has lasted its settle time and a fresh read confirms it.";

impl Banner {
    fn new(headline: &str, tone: &'static str, explanation: Markup) -> Self {
        Self { headline: headline.to_owned(), tone, explanation }
    }

    /// For a finding of the snapshot.
    pub fn of_current(finding: &Finding, snapshot: &Snapshot) -> Self {
        if finding.ended.is_some() {
            return Self::ended(finding, snapshot);
        }
        if finding.stale {
            let known = "It is kept as firing, and may be over.";
            return Self::behind_gap(finding, snapshot, known).unwrap_or_else(|| {
                let explanation = html! { "What it rests on cannot be read now. " (known) (unreadable(snapshot)) };
                Self::new("Firing, not confirmed", UNSURE, explanation)
            });
        }
        let headline = match (&finding.ignored_because, snapshot.is_live) {
            (Some(_), _) => "Ignored",
            (None, true) => "Firing",
            (None, false) => "Found",
        };
        let explanation = html! {
            "It began at " (clock(finding.since)) "."
            @if let Some(because) = &finding.ignored_because { " It raises no alert: " (printable(because)) "." }
        };
        Self::new(
            headline,
            if finding.ignored_because.is_some() { UNSURE } else { FIRING },
            explanation,
        )
    }

    /// For a finding that only the history has.
    pub fn of_stored(finding: &Finding, snapshot: &Snapshot) -> Self {
        if is_unlisted(&finding.id, snapshot) {
            let explanation = html! { (ONLY_COUNTED) " Below is how it was last recorded." };
            return Self::new(BEYOND_LIMIT, FIRING, explanation);
        }
        if is_pending(&finding.id, snapshot) {
            let explanation = html! { (SETTLING) " Below is how it last fired." };
            return Self::new(NOT_SETTLED, UNSURE, explanation);
        }
        if finding.ended.is_some() {
            return Self::ended(finding, snapshot);
        }
        let known = "It was firing when it was last seen, and may be still.";
        if let Some(banner) = Self::behind_gap(finding, snapshot, known) {
            return banner;
        }
        let explanation = html! {
            "It was firing when Plumbline last stopped. Since the restart, Plumbline has neither confirmed it nor seen it end."
            (unreadable(snapshot))
        };
        Self::new(NOT_SETTLED, UNSURE, explanation)
    }

    fn ended(finding: &Finding, snapshot: &Snapshot) -> Self {
        let is_off = visibility::scope(snapshot).checks_off.contains(&finding.check);
        let (headline, tone) = match finding.ended_because {
            Some(EndReason::Fixed) => ("Ended: fixed", OVER),
            Some(EndReason::Superseded) => ("Not fixed: it goes on as another finding", UNSURE),
            Some(EndReason::Expired) => ("Ended: expired", OVER),
            Some(EndReason::Ignored) => ("Ended: ignored", UNSURE),
            Some(EndReason::CheckOff) if is_off => ("Its check is off", UNSURE),
            Some(EndReason::CheckOff) => ("Ended: its check was off", UNSURE),
            Some(EndReason::OutOfScope) => ("Ended: out of scope", UNSURE),
            Some(EndReason::Unknown) => ("Ended while Plumbline was down", OVER),
            None => ("Ended", OVER),
        };
        let is_behind_gap =
            Outage::of(snapshot).is_some() || !gaps_of(finding, snapshot).is_empty();
        let is_unwatched = is_off || is_behind_gap || !snapshot.ready;
        let explanation = html! {
            @if let Some(ended) = finding.ended {
                "This finding has ended, "
                @if finding.ended_because == Some(EndReason::Unknown) { "by " (clock(ended)) "." }
                @else { "at " (clock(ended)) ", after " (between(finding.since, ended)) "." }
            }
            @if let Some(detail) = &finding.ended_detail { " " (printable(detail)) }
            @for id in &finding.successors {
                @let known = snapshot.findings.iter().find(|it| it.id == *id);
                " " a href=(format!("./{id}")) { (printable(known.map_or(id, |it| &it.summary))) }
            }
            @if is_unwatched { " Whether the fault is there now is not known." }
        };
        Self::new(headline, if is_unwatched { UNSURE } else { tone }, explanation)
    }

    fn behind_gap(finding: &Finding, snapshot: &Snapshot, known: &str) -> Option<Self> {
        if Outage::of(snapshot).is_some() {
            return Some(Self::new(
                "Cannot be seen now",
                UNSURE,
                html! { "The cluster cannot be read. " (known) },
            ));
        }
        let gap = *gaps_of(finding, snapshot).first()?;
        let explanation = html! {
            (known) " Plumbline cannot read " (printable(&phrases::place(gap)))
            @if let Some(since) = gap.since { " since " (clock(since)) }
            ": " (with_code(&gap.detail)) "."
        };
        Some(Self::new("Its type cannot be seen", UNSURE, explanation))
    }

    /// For an id that is neither in the snapshot nor in the history. An id does not show its check,
    /// so everything that could hide it is named.
    pub fn of_absent(
        id: &str,
        snapshot: &Snapshot,
        history: Result<Option<HistoryStatus>, Unavailable>,
    ) -> Self {
        if key_of(id).is_none() {
            let explanation = html! { p { "A finding's id has sixteen digits from 0 to f. The link may be cut off or mistyped." } };
            return Self::new("Not a finding's id", UNSURE, explanation);
        }
        if !snapshot.ready {
            let explanation = html! { p { "Plumbline is still reading the cluster." } };
            return Self::new("Not known yet", UNSURE, explanation);
        }
        if is_unlisted(id, snapshot) {
            return Self::new(BEYOND_LIMIT, FIRING, html! { p { (ONLY_COUNTED) } });
        }
        if is_pending(id, snapshot) {
            return Self::new(NOT_SETTLED, UNSURE, html! { p { (SETTLING) } });
        }
        let headline = if history.is_err() {
            "Not firing, and the history cannot be read"
        } else if !snapshot.coverage.complete {
            "Unknown id, or its type cannot be seen"
        } else if !visibility::scope(snapshot).checks_off.is_empty() {
            "Unknown id, or its check is off"
        } else if snapshot.is_live && !snapshot.settled {
            "Unknown id, or not settled yet"
        } else {
            "Unknown id"
        };
        let explanation = html! {
            p {
                @match history {
                    Ok(Some(history)) => {
                        "No finding with this id is firing, and none has ended since the history begins, at "
                        (clock(history.since)) ". It may be older, or from another cluster or replica."
                        @if !history.on_disk { " The history is kept in memory, so a restart erased any earlier one." }
                        @if let Some(missing) = &history.incomplete { " The history is incomplete: " (printable(missing)) "." }
                    }
                    Ok(None) => { "This report has no finding with this id, and has no history." }
                    Err(Unavailable(why)) => { "It may have ended. The history's error: " (printable(&why)) "." }
                }
            }
            (empty_list::limits_of_view(snapshot))
        };
        Self::new(headline, UNSURE, explanation)
    }
}

fn key_of(id: &str) -> Option<u64> {
    u64::from_str_radix(id, 16).ok().filter(|key| Finding::id_of(*key) == id)
}

pub fn is_unlisted(id: &str, snapshot: &Snapshot) -> bool {
    key_of(id).is_some_and(|key| snapshot.unlisted.iter().any(|unlisted| unlisted.key == key))
}

pub fn is_pending(id: &str, snapshot: &Snapshot) -> bool {
    key_of(id).is_some_and(|key| snapshot.pending_keys.contains(&key))
}

fn unreadable(snapshot: &Snapshot) -> String {
    let places = format::list(visibility::blind_spots(snapshot).map(phrases::place));
    if places.is_empty() { places } else { format!(" Cannot be read: {}.", printable(&places)) }
}

/// The gaps that hide the finding's object, or one that is related to it.
fn gaps_of<'a>(finding: &Finding, snapshot: &'a Snapshot) -> Vec<&'a Gap> {
    let objects = || finding.related.iter().map(|related| &related.object).chain([&finding.object]);
    let hides_finding = |gap: &&Gap| match gap.reason {
        GapReason::Excluded => hides(gap, &finding.object),
        reason => reason.is_blindness() && objects().any(|object| hides(gap, object)),
    };
    snapshot.coverage.gaps.iter().filter(hides_finding).collect()
}

/// A gap names a resource, and a finding a kind. An irregular plural is missed, which only makes the
/// wording more general.
fn hides(gap: &Gap, object: &ObjectRef) -> bool {
    let (plural, group) = gap.resource.split_once('.').unwrap_or((&gap.resource, ""));
    let kind = object.kind.to_lowercase();
    let plurals = [
        format!("{kind}s"),
        format!("{kind}es"),
        format!("{}ies", kind.trim_end_matches('y')),
        kind,
    ];
    group == split_api_version(&object.api_version).0
        && plurals.iter().any(|regular| regular == plural)
        && gap.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
}
