//! The owner tree, the chain, a fight and the storm's timeline.
//!
//! Trees are nested lists that the style sheet joins with lines, so they wrap on a narrow screen
//! and a screen reader can walk them.

use maud::{Markup, html};

use crate::finding::descriptor::Nature;
use crate::finding::{Actor, Finding, MAX_RELATED, Moment, ObjectRef, Related, Role};
use crate::outputs::{phrases, printable};
use crate::{checks, format};

/// ```text
/// who wrote the trigger
/// owner, trigger or workload
/// ├─ the finding's object
/// │  └─ what it waits for, link by link
/// │     └─ the blocker, the callers or the actors; or the finalizer
/// │                                                   └─ its controller
/// └─ the others like it
/// ```
pub fn relations(finding: &Finding) -> Markup {
    if is_acted_on_repeatedly(finding) {
        return actors_above_object(finding);
    }
    let has_holders = finding.finalizer.is_some() || !finding.also_held_by.is_empty();
    if finding.related.is_empty() && !has_holders && finding.chain.len() < 2 {
        return html! {};
    }
    let with = |roles: &[Role]| -> Vec<&Related> {
        phrases::beside_chain(finding).into_iter().filter(|it| roles.contains(&it.role)).collect()
    };
    let above = with(&[Role::Owner, Role::Trigger, Role::Workload]);
    let unlisted = finding.count.saturating_sub(MAX_RELATED as u64 + 1);
    // A finding that an earlier release stored has its links among the related objects.
    let mut chain = Vec::from_iter(with(&[Role::WaitsFor]).into_iter().map(|it| node(finding, it)));
    if let [_, between @ .., last] = &finding.chain[..] {
        chain.extend(between.iter().map(|link| named("", &link.object, "waited for")));
        chain.push(named("culprit", &last.object, &last.waits_for));
    }
    let below = (chain.into_iter().rev())
        .fold(chain_end(finding), |rest, link| html! { li { (link) (branch(rest)) } });
    let other_holders = html! {
        @for holder in &finding.also_held_by { li { (non_object("culprit", "also held by", holder, "")) } }
    };
    let children = html! {
        li { (named("focus", &finding.object, "")) (branch(html! { (below) (other_holders) })) }
        @for other in with(&[Role::Sibling, Role::HeldUp, Role::SharesTrigger]) { li { (node(finding, other)) } }
        @if with(&[Role::Sibling]).len() >= MAX_RELATED && unlisted > 0 {
            li { span.node.more { (finding.count) " in all" } }
        }
    };
    html! {
        ul.tree aria-label="How the objects relate" {
            @match above.split_last() {
                Some((parent, others)) => {
                    @for other in others { li { (writers(finding, other)) (node(finding, other)) } }
                    li { (writers(finding, parent)) (node(finding, parent)) (branch(children)) }
                }
                None => { (children) }
            }
            @for other in with(&[Role::Replacement]) { li { (node(finding, other)) } }
        }
    }
}

/// As in a fight or a loop: its actors are the whole cause.
fn is_acted_on_repeatedly(finding: &Finding) -> bool {
    checks::descriptor(finding.check).is_some_and(|check| check.nature == Nature::Storm)
        && finding.chain.len() < 2
        && finding.related.iter().all(|related| related.role == Role::Sibling)
        && !finding.actors.is_empty()
        && finding.actors.iter().all(|actor| actor.target.is_none())
}

/// ```text
/// one writer     the other
///     ↓              ↓
/// the object, and what happens to it
/// the others like it
/// ```
fn actors_above_object(finding: &Finding) -> Markup {
    html! {
        figure.tree.fight aria-label="Who acts on the object" {
            ul.sides { @for actor in &finding.actors { li { (actor_node("culprit", actor)) } } }
            (named("focus", &finding.object, &finding.short_cause))
            @for other in &finding.related { (node(finding, other)) " " }
        }
    }
}

fn chain_end(finding: &Finding) -> Markup {
    let with = |role| phrases::beside_chain(finding).into_iter().filter(move |it| it.role == role);
    html! {
        @for blocker in with(Role::Blocker) { li { (node(finding, blocker)) } }
        @for caller in with(Role::Caller) { li { (node(finding, caller)) } }
        @if let Some(finalizer) = &finding.finalizer {
            li {
                (non_object("culprit", "finalizer", &finalizer.name, "holds it"))
                ul { li {
                    @match &finalizer.controller {
                        Some(name) => { (non_object("culprit", "controller", name, "has not removed it")) }
                        None => { (non_object("lost", "controller", "", "not known")) }
                    }
                } }
            }
        } @else {
            @for actor in finding.actors.iter().filter(|actor| actor.target.is_none()) {
                li { (actor_node("", actor)) }
            }
        }
    }
}

/// Those who acted on this object, and through it on the finding's own.
fn writers(finding: &Finding, written: &Related) -> Markup {
    let target = Some(written.object.to_string());
    html! {
        @for actor in finding.actors.iter().filter(|actor| actor.target == target) {
            div.writer { (actor_node("culprit", actor)) }
        }
    }
}

fn actor_node(class: &str, actor: &Actor) -> Markup {
    let names = [("user", &actor.user), ("manager", &actor.manager), ("agent", &actor.user_agent)];
    let known = names.into_iter().find_map(|(label, name)| Some((label, name.as_deref()?)));
    let (label, name) = known.unwrap_or(("actor", actor.pod.as_deref().unwrap_or("not known")));
    // Two sides of a fight may use one account.
    let manager = actor.user.as_ref().and(actor.manager.as_ref()).map(|name| format!("as {name}"));
    non_object(class, label, name, &actor.action.clone().or(manager).unwrap_or_default())
}

/// A finalizer, a controller or an actor.
fn non_object(class: &str, label: &str, name: &str, note: &str) -> Markup {
    html! {
        span.node.party.(class) {
            span.sort { (label) } " " strong { (printable(name)) }
            @if !note.is_empty() { " " em { (printable(note)) } }
        }
    }
}

fn branch(items: Markup) -> Markup {
    html! { @if !items.0.is_empty() { ul { (items) } } }
}

fn node(finding: &Finding, related: &Related) -> Markup {
    let lost_owner = checks::descriptor(finding.check).and_then(|check| check.lost_owner);
    let (class, note) = match (related.role, lost_owner) {
        (Role::Owner, Some(caption)) => ("lost", caption(finding.reason)),
        (Role::WaitsFor, _) => ("", "waited for"),
        (Role::Blocker, _) => ("culprit", "blocker"),
        (Role::Caller, _) => ("culprit", "caller"),
        (Role::Trigger, _) => ("culprit", "trigger"),
        (role, _) => ("", phrases::role(role)),
    };
    named(class, &related.object, note)
}

fn named(class: &str, object: &ObjectRef, note: &str) -> Markup {
    html! {
        span.node.(class) {
            span.kind { (printable(&object.kind)) } " "
            span.name {
                @if !object.namespace.is_empty() { (printable(&object.namespace)) "/" }
                strong { (printable(&object.name)) }
            }
            @if !note.is_empty() { " " em { (printable(note)) } }
        }
    }
}

/// A strip on which the rhythm shows, and below it each moment in words.
pub fn timeline(moments: &[Moment]) -> Markup {
    let times = || moments.iter().map(|moment| moment.at);
    let (Some(first), Some(last)) = (times().min(), times().max()) else { return html! {} };
    let length = (last - first).num_milliseconds().max(1) as f64;
    let along = |moment: &Moment| {
        format!("{:.2}%", 1.5 + 97.0 * (moment.at - first).num_milliseconds() as f64 / length)
    };
    let span = format::span((last - first).to_std().unwrap_or_default());
    let caption = format!("{} in {span}", format::count(moments.len() as u64, "change"));
    html! {
        figure.timeline {
            svg role="img" aria-label=(caption) width="100%" height="36" {
                line x1="0" x2="100%" y1="18" y2="18" {}
                @for moment in moments {
                    circle cx=(along(moment)) cy="18" r="6" { title { (printable(&moment.what)) } }
                }
            }
            figcaption {
                span { (first.format("%H:%M:%S")) } span { (caption) } span { (last.format("%H:%M:%S UTC")) }
            }
        }
        ol.moments {
            @for moment in moments {
                li {
                    time datetime=(format::time(moment.at)) { (moment.at.format("%H:%M:%S")) }
                    span { (printable(&moment.what)) }
                }
            }
        }
    }
}
