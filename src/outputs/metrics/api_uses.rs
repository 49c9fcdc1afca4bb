//! The uses of APIs that each Kubernetes release removes.

use std::collections::BTreeMap;

use super::series::{OTHER, Scrape};
use crate::finding::snapshot::Snapshot;
use crate::metrics;

/// As many again may follow without their namespace. The rest keep only their release.
const MAX_SERIES: usize = 500;
/// However little room the scrape has left.
const MIN_SERIES: usize = 10;

/// The earliest releases come first, and so keep their labels. The sums are exact at any size.
/// No alert ends when one of these series does, so they take the room that the others left.
pub fn collect(scrape: &mut Scrape, snapshot: &Snapshot) {
    let mut series: BTreeMap<Vec<(&str, &str)>, u64> = BTreeMap::new();
    let releases: BTreeMap<_, _> = snapshot
        .api_uses
        .keys()
        .map(|(used, _)| (used.release, used.release.to_string()))
        .collect();
    let room = (scrape.room().saturating_sub(2 * releases.len()) / 2).clamp(MIN_SERIES, MAX_SERIES);
    for ((used, group), count) in &snapshot.api_uses {
        let Some(release) = releases.get(&used.release) else { continue };
        let own = |api, namespace| {
            vec![("removed_in", release.as_str()), ("api", api), ("namespace", namespace)]
        };
        let teams = group.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let teams: Vec<_> =
            teams.filter(|(name, _)| !metrics::API_USES.labels.contains(name)).collect();
        let whole = [own(used.api.as_str(), group.namespace.as_str()), teams.clone()].concat();
        let of_team = [own(used.api.as_str(), OTHER), teams].concat();
        let labels = if series.len() < room || series.contains_key(&whole) {
            whole
        } else if series.len() < 2 * room || series.contains_key(&of_team) {
            of_team
        } else {
            own(OTHER, OTHER)
        };
        *series.entry(labels).or_default() += count;
    }
    for (labels, count) in &series {
        scrape.count(&metrics::API_USES, labels, *count);
    }
    for (release, name) in &releases {
        scrape.count(&metrics::API_REMOVAL, &[("removed_in", name)], release.minor.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Finding;
    use crate::finding::snapshot::{BlockedRelease, TallyKey};
    use crate::k8s::release::Release;

    #[test]
    fn the_series_are_bounded_and_their_sum_is_exact() {
        let mut snapshot = Snapshot::default();
        for serial in 0..5000 {
            let labels = [("team", format!("team-{serial}")), ("api", "taken".to_owned())];
            let finding = Finding {
                namespace: format!("namespace-{serial}"),
                labels: labels.map(|(name, value)| (name.to_owned(), value)).into(),
                ..Finding::default()
            };
            let blocked = BlockedRelease { release: Release::v1(25), api: "cronjobs".to_owned() };
            snapshot.api_uses.insert((blocked, TallyKey::of(&finding)), 2);
        }
        let mut scrape = Scrape::default();
        collect(&mut scrape, &snapshot);
        let families = scrape.into_families();
        let uses = families.iter().find(|family| family.name() == metrics::API_USES.name).unwrap();
        let series = uses.get_metric();
        assert_eq!(series.len(), 2 * MAX_SERIES + 1);
        assert_eq!(series.iter().map(|one| one.get_gauge().get_value()).sum::<f64>(), 10_000.0);
        assert!(series.iter().all(|one| one.get_label().len() <= 4));
    }
}
