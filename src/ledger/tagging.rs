//! Gives a finding its team labels, and marks it if it is ignored.

use crate::checks::{Context, Suspicion};
use crate::finding::Finding;
use crate::model::cluster::NAMESPACES;
use crate::model::object::Family;
use crate::model::ownership::Index;

pub fn tag(suspicion: Suspicion, context: &Context, index: &Index) -> Finding {
    let Suspicion { mut finding, families, cluster_wide, .. } = suspicion;
    let config = context.config;
    let namespace = index.named(NAMESPACES, "", &finding.namespace).map(|it| &it.object.family);
    // The nearest comes first, so that a workload's label wins over its namespace's.
    let families: Vec<&Family> =
        families.iter().chain(namespace).filter(|_| !cluster_wide).map(|it| &**it).collect();
    let label = |key: &str| families.iter().find_map(|family| family.label(key));

    for (name, key) in &config.team_labels {
        finding.labels.extend(label(key).map(|value| (name.clone(), value.to_string())));
    }
    let today = context.now.wall.date_naive();
    let mut rules = config.ignore.iter().filter(|rule| !(cluster_wide && rule.names_objects()));
    let by_rule = rules.find(|rule| rule.matches(&finding, today, label));
    let names_check =
        |value: &str| value.split(',').any(|it| ["all", finding.check].contains(&it.trim()));
    let annotated =
        || families.iter().any(|family| family.ignore.as_deref().is_some_and(names_check));
    finding.ignored_because = match by_rule {
        Some(rule) => Some(rule.because.clone().unwrap_or_else(|| "an ignore rule".to_owned())),
        None => (config.ignore_annotation && annotated())
            .then(|| "the plumbline/ignore annotation".to_owned()),
    };
    finding
}
