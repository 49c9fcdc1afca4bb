//! A suspect's team labels, and whether a rule or an annotation ignores it.

use std::collections::BTreeMap;

use super::{Suspect, SweepInput, teams};
use crate::config::Identifiers;
use crate::finding::{Actor, Finding, Share};
use crate::k8s::resources::NAMESPACES;

#[derive(Debug, Default)]
pub struct Tags {
    pub labels: BTreeMap<String, String>,
    pub shares: Vec<Share>,
    /// A baseline is not asked here: the effects of a finding that it accepts are accepted with it.
    pub ignored_because: Option<String>,
}

impl Tags {
    pub fn of(suspect: &Suspect, reason: &str, actors: &[Actor], input: &SweepInput) -> Self {
        let (config, today) = (input.context.config, input.context.now.wall.date_naive());
        let Suspect { check, object, namespace, cluster_wide, .. } = suspect;
        let home = input.index.named(NAMESPACES, "", namespace).map(|it| &it.object.meta);
        let metas = || suspect.metas.iter().chain(home).filter(|_| !cluster_wide);
        let label = |key: &str| metas().find_map(|meta| meta.label(key));

        let mut rules = config.ignore.iter().filter(|it| !(*cluster_wide && it.names_objects()));
        let rule = rules.find(|rule| {
            suspect.keys().map(Finding::id_of).any(|id| {
                let finding = Identifiers { id: &id, check, reason, namespace, object, actors };
                rule.matches(&finding, today, label)
            })
        });
        let names_check =
            |value: &str| value.split(',').any(|it| ["all", check].contains(&it.trim()));
        let is_annotated =
            || metas().any(|it| it.extras().ignore.as_deref().is_some_and(names_check));
        let ignored_because = match rule {
            Some(rule) => Some(rule.because.as_deref().unwrap_or("an ignore rule")),
            None if config.ignore_annotation && is_annotated() => {
                Some("the plumbline/ignore annotation")
            }
            None => None,
        };
        let (labels, shares) = teams::divide(suspect, input);
        Self { labels, shares, ignored_because: ignored_because.map(str::to_owned) }
    }
}
