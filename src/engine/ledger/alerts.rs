//! The alerts of one finding: one for each team, and those that it has taken over.

use crate::checks;
use crate::finding::descriptor::DashboardTable;
use crate::finding::{Alert, Finding, Role, Severity, Share};
use crate::waits::Root;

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
    pub shares: Box<[Share]>,
    /// Each object is in one of them. An `info` finding has them too, and they are never sent.
    pub all: Vec<Alert>,
    pub is_outdated: bool,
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

    pub fn has(&self, object: u64) -> bool {
        self.shares.iter().any(|share| share.has(object))
    }

    /// Takes over those of its objects that have no alert here yet.
    pub fn adopt(&mut self, alert: &Alert) {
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
    pub fn update(&mut self, own: &Alert, is_held: impl Fn(u64) -> bool) {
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
