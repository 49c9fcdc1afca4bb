//! The wording that the reports for people have in common.

use crate::finding::snapshot::Snapshot;
use crate::finding::{
    Actor, Confidence, EarlierChange, Evidence, Finding, ObjectRef, Related, Role, Severity,
};
use crate::format;
use crate::model::coverage::{Gap, GapReason};
use crate::model::time::Wall;

pub const WORST_FIRST: [Severity; 3] = [Severity::Critical, Severity::Warning, Severity::Info];

/// Exact, whatever the cap on findings.
pub fn total(snapshot: &Snapshot, severity: Severity) -> u64 {
    snapshot.tally.iter().filter(|(key, _)| key.severity == severity).map(|(_, count)| count).sum()
}

/// `3 findings: 1 critical, 2 warning`.
pub fn tally(snapshot: &Snapshot) -> String {
    let totals = WORST_FIRST.map(|severity| (severity, total(snapshot, severity)));
    let some = totals.iter().filter(|(_, total)| *total > 0);
    let parts: Vec<_> = some.map(|(it, total)| format!("{total} {}", it.name())).collect();
    match totals.iter().map(|(_, total)| total).sum() {
        0 if snapshot.coverage.complete => "No findings".to_owned(),
        0 => "No findings in what could be read".to_owned(),
        all => format!("{}: {}", format::count(all, "finding"), parts.join(", ")),
    }
}

pub fn ago(then: Wall, now: Wall) -> String {
    match (now - then).to_std() {
        Ok(age) if !age.is_zero() => format!("{} ago", format::span(age)),
        _ => "just now".to_owned(),
    }
}

/// What qualifies a finding, each as a word and its meaning.
pub fn caveats(finding: &Finding) -> Vec<(&'static str, String)> {
    let mut caveats = Vec::new();
    if finding.confidence == Confidence::Inferred {
        caveats.push(("inferred", "The cause is deduced from the evidence, not seen.".to_owned()));
    }
    if finding.stale {
        caveats.push(("stale", "What it rests on cannot be read now; it may be over.".to_owned()));
    }
    if let Some(ended) = finding.ended {
        caveats.push(("ended", format!("It was over by {}.", format::time(ended))));
    }
    if let Some(because) = &finding.ignored_because {
        caveats.push(("ignored", because.clone()));
    }
    caveats
}

/// What is known of an actor, from the identity down to the source code.
pub fn actor_facts(actor: &Actor) -> Vec<(&'static str, &str)> {
    let facts = [
        (if actor.unverified { "unverified user" } else { "user" }, actor.user.as_ref()),
        ("acting as", actor.impersonating.as_ref()),
        ("manager", actor.manager.as_ref()),
        ("agent", actor.user_agent.as_ref()),
        ("pod", actor.pod.as_ref()),
        ("workload", actor.workload.as_ref()),
        ("image", actor.image.as_ref()),
        ("did", actor.action.as_ref()),
    ];
    let sources = actor.sources.iter().flat_map(|it| {
        let one_of_several = Some(&it.image).filter(|_| Some(&it.image) != actor.image.as_ref());
        [
            ("source of", one_of_several),
            ("repository", it.repository.as_ref()),
            ("commit", it.commit.as_ref()),
        ]
    });
    let known =
        facts.into_iter().chain(sources).filter_map(|(label, it)| Some((label, it?.as_str())));
    known.chain(actor.certainty.map(|it| ("how sure", it.adverb()))).collect()
}

pub fn role(role: Role) -> &'static str {
    match role {
        Role::Owner => "owner",
        Role::Replacement => "has the name now",
        Role::Sibling => "likewise",
        Role::WaitsFor => "waits for",
        Role::Blocker => "held by",
        Role::HeldUp => "holds up",
        Role::Workload => "workload",
        Role::Trigger => "trigger",
        Role::SharesTrigger => "same trigger",
        Role::Caller => "called by",
    }
}

/// `Pod a/web, 2026-01-31T12:00:00Z: Warning BackOff from kubelet: …`.
pub fn evidence(evidence: &Evidence, finding: &Finding) -> String {
    let at = evidence.at.map(|at| format!(", {}", format::time(at))).unwrap_or_default();
    let other_file = evidence.file.as_ref().filter(|_| evidence.file != finding.file);
    let file = other_file.map(|file| format!(" (in {file})")).unwrap_or_default();
    format!("{}{at}{file}: {}", evidence.object, evidence.text)
}

/// `Deployment ops/web: deleted at 2026-01-31T12:00:00Z by alice`.
pub fn earlier_change(EarlierChange { object, what, at, by }: &EarlierChange) -> String {
    let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    format!("{object}: {what} at {}{by}", format::time(*at))
}

/// The related objects that neither the finding nor its chain shows already.
pub fn beside_chain(finding: &Finding) -> Vec<&Related> {
    let is_link = |object: &ObjectRef| finding.chain.iter().any(|link| link.object == *object);
    finding
        .related
        .iter()
        .filter(|it| !is_link(&it.object) && it.object != finding.object)
        .collect()
}

pub const DESTRUCTIVE: &str = "This command is destructive.";

pub fn place(gap: &Gap) -> String {
    match &gap.namespace {
        Some(namespace) => format!("{} in {namespace}", gap.resource),
        None => gap.resource.clone(),
    }
}

/// As many names as fit in about a line, and a count of the rest.
pub fn first_of(names: &[String]) -> String {
    const WIDTH: usize = 90;
    let widths = names.iter().scan(0, |width, name| {
        *width += name.len() + ", ".len();
        Some(*width)
    });
    let fitting = widths.take_while(|width| *width <= WIDTH).count().max(1);
    match names.len().saturating_sub(fitting) {
        0 | 1 => names.join(", "),
        more => format!("{} and {more} more", names[..fitting].join(", ")),
    }
}

/// Gaps that are reported together.
pub struct GapGroup {
    pub reason: GapReason,
    pub places: String,
    /// The same, with the end of a long list only counted.
    pub first_places: String,
    pub detail: String,
}

/// A role that lacks fifty resources, or a server that is down, is reported once.
pub fn gap_groups(gaps: &[Gap]) -> Vec<GapGroup> {
    const MAX_LISTED_SEPARATELY: usize = 3;
    let is_summarized = |reason: GapReason| {
        reason.is_from_api_server()
            && gaps.iter().filter(|it| it.reason == reason).nth(MAX_LISTED_SEPARATELY).is_some()
    };
    let mut groups: Vec<(&Gap, bool, Vec<String>)> = Vec::new();
    for gap in gaps {
        let alike = groups.iter_mut().find(|(first, summarized, _)| {
            first.reason == gap.reason && (*summarized || first.detail == gap.detail)
        });
        match alike {
            Some((_, _, places)) => places.push(place(gap)),
            None => groups.push((gap, is_summarized(gap.reason), vec![place(gap)])),
        }
    }
    let to_group = |(first, summarized, places): (&Gap, bool, Vec<String>)| GapGroup {
        reason: first.reason,
        places: places.join(", "),
        first_places: first_of(&places),
        detail: format!("{}{}", if summarized { "for the first: " } else { "" }, first.detail),
    };
    groups.into_iter().map(to_group).collect()
}
