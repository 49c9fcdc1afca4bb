//! Gives a finding its team labels, and marks it if it is ignored.

use crate::checks::{Context, Suspicion};
use crate::config::IN_BASELINE;
use crate::finding::Finding;
use crate::model::cluster::NAMESPACES;
use crate::model::object::SharedMeta;
use crate::model::ownership::Index;

pub fn tag(suspicion: Suspicion, context: &Context, index: &Index) -> Finding {
    let Suspicion { mut finding, metas, cluster_wide, .. } = suspicion;
    let config = context.config;
    let namespace = index.named(NAMESPACES, "", &finding.namespace).map(|it| &it.object.meta);
    // The nearest comes first, so that a workload's label wins over its namespace's.
    let metas: Vec<&SharedMeta> =
        metas.iter().chain(namespace).filter(|_| !cluster_wide).map(|it| &**it).collect();
    let label = |key: &str| metas.iter().find_map(|meta| meta.label(key));

    for (name, key) in &config.team_labels {
        finding.labels.extend(label(key).map(|value| (name.clone(), value.to_string())));
    }
    let today = context.now.wall.date_naive();
    let mut rules = config.ignore.iter().filter(|rule| !(cluster_wide && rule.names_objects()));
    let by_rule = rules.find(|rule| rule.matches(&finding, today, label));
    let names_check =
        |value: &str| value.split(',').any(|it| ["all", finding.check].contains(&it.trim()));
    let annotated =
        || metas.iter().any(|meta| meta.extras().ignore.as_deref().is_some_and(names_check));
    finding.ignored_because = match by_rule {
        Some(rule) => Some(rule.because.clone().unwrap_or_else(|| "an ignore rule".to_owned())),
        None if config.ignore_annotation && annotated() => {
            Some("the plumbline/ignore annotation".to_owned())
        }
        None => config.baseline.accepts(&finding).then(|| IN_BASELINE.to_owned()),
    };
    finding
}
