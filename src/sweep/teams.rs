//! Which teams a suspect's objects belong to.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Suspect, SweepInput};
use crate::finding::{ObjectRef, Role, Share};
use crate::k8s::resources::NAMESPACES;
use crate::model::object::SharedMeta;
use crate::waits::Root;

type Team = BTreeMap<String, String>;

/// The nearest label counts, so that a workload's wins over its namespace's.
fn team_of(metas: &[Arc<SharedMeta>], namespace: &str, input: &SweepInput) -> Team {
    let team_labels = input.context.config.team_labels.iter();
    let labels = team_labels.filter_map(|(name, key)| {
        let home = || input.index.named(NAMESPACES, "", namespace)?.object.meta.label(key);
        let value = metas.iter().find_map(|meta| meta.label(key)).or_else(home)?;
        Some((name.clone(), value.to_string()))
    });
    labels.collect()
}

/// The team of the whole, and each team's share. What spans namespaces has a team only if they all
/// have the same. What is in no namespace and has no label goes with the whole.
pub fn divide(suspect: &Suspect, input: &SweepInput) -> (Team, Vec<Share>) {
    let (cluster, has_teams) =
        (input.context.cluster, !input.context.config.team_labels.is_empty());
    let own = team_of(&suspect.metas, &suspect.namespace, input);
    let (mut shares, mut homeless) = (BTreeMap::<Team, Share>::new(), Vec::new());
    let mut add =
        |team: Team, home: &str, root: Option<Root>, object: &dyn Fn() -> Option<ObjectRef>| {
            if team.is_empty() && (home.is_empty() || !suspect.cluster_wide) {
                return homeless.extend(root.map(u64::from));
            }
            let first = || Share { object: object().map(Box::new), ..Share::default() };
            shares.entry(team).or_insert_with(first).objects.extend(root.map(u64::from));
        };
    add(own.clone(), &suspect.namespace, Some(Root::from(&suspect.object)), &|| None);
    for (root, resource, uid) in &suspect.at_fault {
        match has_teams.then(|| cluster.get(resource, *uid)).flatten() {
            Some(entry) => {
                let home = if *resource == NAMESPACES {
                    &*entry.object.name
                } else {
                    entry.object.namespace()
                };
                let team = team_of(&cluster.metas_above(entry.object), home, input);
                add(team, home, Some(*root), &|| Some(entry.into()));
            }
            None => add(Team::new(), "", Some(*root), &|| None),
        }
    }
    if suspect.at_fault.is_empty() {
        // Its objects are not in the model, so only their namespaces tell.
        for sibling in
            suspect.related.iter().filter(|it| it.role == Role::Sibling).map(|it| &it.object)
        {
            let team = if suspect.cluster_wide {
                team_of(&[], sibling.home(), input)
            } else {
                own.clone()
            };
            add(team, sibling.home(), Some(sibling.into()), &|| Some(sibling.clone()));
        }
        for home in suspect
            .namespaces
            .iter()
            .filter(|it| suspect.cluster_wide && has_teams && **it != suspect.namespace)
        {
            add(team_of(&[], home, input), home, None, &|| {
                Some(ObjectRef::new("v1", "Namespace", "", home))
            });
        }
    }
    let whole = match (suspect.cluster_wide, shares.len()) {
        (false, _) => own,
        (true, 1) => shares.keys().next().cloned().unwrap_or_default(),
        (true, _) => Team::new(),
    };
    if !homeless.is_empty() || shares.len() == 1 && shares.contains_key(&whole) {
        let share = shares.entry(whole.clone()).or_default();
        share.object = None;
        share.objects.append(&mut homeless);
    }
    let shares = shares.into_iter().map(|(team, share)| {
        let mut sorted = Share { team, object: share.object, objects: Vec::new() };
        sorted.add(share.objects);
        sorted
    });
    (whole, shares.collect())
}
