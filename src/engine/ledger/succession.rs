//! Follows objects from one finding to the next, as findings merge, split or change their cause.
//!
//! The finding that takes an object over is a *successor*. It gets the start and the alert that the
//! object had. Until it fires, the finding before it is *held*, so that neither is interrupted.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::alerts::{Fault, fault};
use super::lifecycle::{Entry, Shared};
use crate::config::minutes;
use crate::context::Context;
use crate::finding::{Alert, Severity, Share};
use crate::model::time::Wall;

/// For a successor that is slow to settle.
const MAX_HOLD: Duration = minutes(15);
const MAX_SUCCESSORS: usize = 20;

/// An alert with only those of its objects that its finding has lost.
struct Loose {
    /// `None` for one that the last process saved.
    from: Option<(u64, Wall)>,
    alert: Alert,
}

/// Call it once every check has reported, before the entries hear of the sweep's end.
pub fn hand_over(entries: &mut HashMap<u64, Entry>, shared: &mut Shared, context: &Context) {
    let saved = shared.saved_alerts.iter().map(|alert| Loose { from: None, alert: alert.clone() });
    let lost = entries.iter().flat_map(|(key, entry)| loose_alerts(*key, entry, shared, context));
    let loose = Vec::from_iter(saved.chain(lost));
    let mut held = std::mem::take(&mut shared.at_fault);
    let mut successors: HashMap<u64, BTreeSet<u64>> = HashMap::new();
    for (position, heir) in find_successors(&loose, entries, &mut held, context) {
        let (Loose { from, alert }, Some(entry)) = (&loose[position], entries.get_mut(&heir))
        else {
            continue;
        };
        let Some(firing) = entry.firing_mut() else {
            from.inspect(|(key, _)| _ = successors.entry(*key).or_default().insert(heir));
            continue;
        };
        if let Some((key, since)) = *from {
            successors.entry(key).or_default().insert(heir);
            firing.keep_start(heir, since, &mut shared.cap);
        }
        if alert.severity > Severity::Info {
            entry.alerts.adopt(alert);
        }
    }

    for (key, entry) in entries.iter_mut() {
        let (check, is_reported) = (entry.check, entry.is_reported);
        let is_held = |object| held.contains(&fault(check, object));
        entry.is_held = false;
        if let Some(severity) = entry.firing().filter(|_| is_reported).map(|it| it.tally.severity) {
            let alerts = &mut entry.alerts;
            if alerts.is_outdated || alerts.all.iter().map(|it| it.severity).max() != Some(severity)
            {
                alerts.update(
                    &Alert { key: *key, check, severity, share: Share::default() },
                    is_held,
                );
                shared.has_new_alerts |= alerts.all.iter().any(|it| it.key != *key);
            }
        } else if !is_reported && may_be_succeeded(entry, shared, context) {
            let has_held = |alert: &Alert| alert.share.objects.iter().any(|it| is_held(*it));
            entry.is_held = entry.alerts.all.iter().any(has_held);
            if entry.is_held {
                entry.alerts.all.retain(has_held);
                entry.alerts.is_outdated = true;
            }
            if let Some(episode) = entry.episode_mut() {
                episode.successors.extend(successors.remove(key).unwrap_or_default());
                while episode.successors.len() > MAX_SUCCESSORS {
                    episode.successors.pop_last();
                }
            }
        }
    }
    if shared.has_settled {
        shared.saved_alerts = Vec::new();
    }
}

/// Not if it was never shown, has run its time, or cannot be seen just now.
fn may_be_succeeded(entry: &Entry, shared: &Shared, context: &Context) -> bool {
    let soon = context.now.wall + Duration::from_secs(1);
    entry.episode().is_some_and(|it| it.continued_by(soon).is_some())
        && context.config.is_on(entry.check)
        && (entry.is_reported || !entry.is_hidden(shared, context))
}

fn loose_alerts(key: u64, entry: &Entry, shared: &Shared, context: &Context) -> Vec<Loose> {
    let may_have_lost =
        !entry.is_reported || (entry.alerts.is_outdated && entry.firing().is_some());
    let episode =
        entry.episode().filter(|_| may_have_lost && may_be_succeeded(entry, shared, context));
    let Some(episode) = episode else { return Vec::new() };
    let loose = entry.alerts.all.iter().map(|alert| {
        let mut alert = alert.clone();
        alert.share.objects.retain(|it| !(entry.is_reported && entry.alerts.has(*it)));
        alert.share.object = alert.share.object.or_else(|| Some(Box::new(episode.object()?)));
        Loose { from: Some((key, episode.since())), alert }
    });
    loose.filter(|it| !it.alert.share.objects.is_empty()).collect()
}

/// Pairs the position of each loose alert with the keys that now have one of its objects. Of `held`
/// it leaves the objects that have no successor yet, with those whose successor has still to settle.
fn find_successors(
    loose: &[Loose],
    entries: &HashMap<u64, Entry>,
    held: &mut HashSet<Fault>,
    context: &Context,
) -> BTreeSet<(usize, u64)> {
    let mut wanted: HashMap<Fault, Vec<usize>> = HashMap::new();
    for (position, Loose { alert, .. }) in loose.iter().enumerate() {
        let (family, _) = fault(alert.check, 0);
        alert
            .share
            .objects
            .iter()
            .for_each(|it| wanted.entry((family, *it)).or_default().push(position));
    }
    let (mut pairs, mut taken) = (BTreeSet::new(), Vec::new());
    for (key, entry) in entries.iter().filter(|(_, it)| it.is_reported && !wanted.is_empty()) {
        let (family, _) = fault(entry.check, 0);
        let is_settling =
            entry.wait().is_some_and(|it| context.now.steady.since(it.first_suspected) < MAX_HOLD);
        for object in entry.alerts.shares.iter().flat_map(|share| &share.objects) {
            let Some(positions) = wanted.get(&(family, *object)) else { continue };
            if is_settling {
                held.insert((family, *object));
            } else {
                taken.push((family, *object));
                pairs.extend(positions.iter().map(|position| (*position, *key)));
            }
        }
    }
    taken.iter().for_each(|it| _ = held.remove(it));
    pairs
}
