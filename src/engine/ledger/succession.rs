//! Follows objects from one finding to the next, as findings merge, split or change their cause.
//!
//! The finding that takes an object over is a *successor*. It gets the start and the alert that the
//! object had. Until it fires, the finding before it is *held*, so that neither is interrupted.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::lifecycle::{Entry, Shared};
use crate::checks;
use crate::config::minutes;
use crate::context::Context;
use crate::finding::descriptor::DashboardTable;
use crate::finding::{Alert, Finding, Role, Severity, Share};
use crate::model::time::Wall;
use crate::waits::Root;

/// For a successor that is slow to settle.
const MAX_HOLD: Duration = minutes(15);
const MAX_SUCCESSORS: usize = 20;

/// An object, and the checks that tell of one kind of fault with it.
pub type Fault = (Option<DashboardTable>, u64);

pub fn fault(check: &str, object: u64) -> Fault {
    let table = checks::descriptor(check).map(|check| check.listing.table);
    // What a webhook holds up is stuck.
    (
        table.map(|it| if it == DashboardTable::Webhooks { DashboardTable::Stuck } else { it }),
        object,
    )
}

/// What a finding's objects are now, and the alerts that they have.
#[derive(Default)]
pub struct Alerts {
    shares: Box<[Share]>,
    /// Each object is in one of them. An `info` finding has them too, and they are never sent.
    pub all: Vec<Alert>,
    is_outdated: bool,
}

/// An alert with only those of its objects that its finding has lost.
struct Loose {
    /// `None` for one that the last process saved.
    from: Option<(u64, Wall)>,
    alert: Alert,
}

impl Alerts {
    /// A restored finding names only its first objects.
    pub fn restored(key: u64, finding: &Finding) -> Self {
        let others =
            finding.related.iter().filter(|it| matches!(it.role, Role::Sibling | Role::HeldUp));
        let mut share = Share::default();
        share.add(
            others.map(|it| &it.object).chain([&finding.object]).map(|it| Root::from(it).into()),
        );
        let alert = Alert { key, check: finding.check, severity: Severity::Info, share };
        Self { shares: Box::default(), all: vec![alert], is_outdated: true }
    }

    pub fn set_shares(&mut self, shares: &[Share]) {
        if *self.shares != *shares {
            (self.shares, self.is_outdated) = (shares.into(), true);
        }
    }

    /// Whether it has just the one alert that the finding itself describes.
    pub fn is_plain(&self, key: u64) -> bool {
        matches!(&self.all[..], [only] if only.key == key && only.share.object.is_none())
    }

    fn has(&self, object: u64) -> bool {
        self.shares.iter().any(|share| share.has(object))
    }

    /// Takes over those of its objects that have no alert here yet.
    fn adopt(&mut self, alert: &Alert) {
        let Some(share) = self.shares.iter().find(|it| it.team == alert.share.team) else { return };
        let is_free = |it: &u64| {
            share.has(*it)
                && !self.all.iter().any(|own| own.severity > Severity::Info && own.share.has(*it))
        };
        let objects = Vec::from_iter(alert.share.objects.iter().copied().filter(is_free));
        match self.all.iter_mut().find(|it| {
            (it.key, it.severity, &it.share.team) == (alert.key, alert.severity, &share.team)
        }) {
            Some(known) => known.share.add(objects),
            None if objects.is_empty() => {}
            None => {
                self.all.push(Alert { share: Share { objects, ..alert.share.clone() }, ..*alert })
            }
        }
        self.is_outdated = true;
    }

    /// Gives each team an alert of the finding's severity, and ends those that have no object left.
    /// `own` describes the finding. `is_held` tells the objects that a successor may yet take over.
    fn update(&mut self, own: &Alert, is_held: impl Fn(u64) -> bool) {
        let mut earlier = std::mem::take(&mut self.all);
        earlier.retain(|it| {
            it.severity == own.severity
                || (it.key != own.key && it.severity < own.severity && it.severity > Severity::Info)
        });
        for share in &self.shares {
            let mut alerts =
                Vec::from_iter(earlier.extract_if(.., |it| it.share.team == share.team));
            alerts
                .iter_mut()
                .for_each(|it| it.share.objects.retain(|it| share.has(*it) || is_held(*it)));
            // It takes the new objects, so that a finding that grows sends nothing.
            let rank = |it: &Alert| (it.share.objects.is_empty(), it.key != own.key);
            let leading = (0..alerts.len())
                .filter(|at| alerts[*at].severity == own.severity)
                .min_by_key(|at| rank(&alerts[*at]));
            let mut leading = leading.map_or_else(|| own.clone(), |at| alerts.remove(at));
            if leading.key == own.key {
                (leading.share.team, leading.share.object) =
                    (share.team.clone(), share.object.clone());
            }
            alerts.retain(|it| !it.share.objects.is_empty());
            leading.share.add(
                share
                    .objects
                    .iter()
                    .copied()
                    .filter(|it| !alerts.iter().any(|other| other.share.has(*it))),
            );
            self.all.extend(alerts.into_iter().chain([leading]));
        }
        earlier.iter_mut().for_each(|it| it.share.objects.retain(|it| is_held(*it)));
        self.all.extend(earlier.into_iter().filter(|it| !it.share.objects.is_empty()));
        self.all.shrink_to_fit();
        self.is_outdated =
            self.all.iter().flat_map(|it| &it.share.objects).any(|it| !self.has(*it));
    }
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
