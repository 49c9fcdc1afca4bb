//! Gives a finding its team labels, and marks it if it is ignored.

use super::{Context, Suspicion, Sweep};
use crate::config::IN_BASELINE;
use crate::finding::Finding;
use crate::model::Name;
use crate::model::cluster::NAMESPACES;
use crate::model::object::SharedMeta;
use crate::model::ownership::Index;

pub fn tag(suspicion: Suspicion, context: &Context, index: &Index) -> Finding {
    let metas = metas(&suspicion, index);
    let team_labels = context.config.team_labels.iter();
    let labels =
        team_labels.filter_map(|(name, key)| Some((name.clone(), label(&metas, key)?.to_string())));
    Finding {
        labels: labels.collect(),
        ignored_because: ignored_because(&suspicion, context, index),
        ..suspicion.finding
    }
}

pub fn ignored_because(suspicion: &Suspicion, context: &Context, index: &Index) -> Option<String> {
    let accepted = || {
        let (baseline, finding) = (&context.config.baseline, &suspicion.finding);
        let as_wider =
            |id: &String| baseline.accepts(&Finding { id: id.clone(), ..finding.clone() });
        let is_accepted = baseline.accepts(finding) || suspicion.wider_id.iter().any(as_wider);
        is_accepted.then(|| IN_BASELINE.to_owned())
    };
    by_rule_or_annotation(suspicion, context, index).or_else(accepted)
}

impl Sweep<'_, '_> {
    /// An ignored finding stands for no other. One that a baseline accepts does: its effects are
    /// accepted with it.
    pub fn is_ignored(&self, suspicion: &Suspicion) -> bool {
        by_rule_or_annotation(suspicion, &self.context, self.index).is_some()
    }
}

fn by_rule_or_annotation(
    suspicion: &Suspicion,
    context: &Context,
    index: &Index,
) -> Option<String> {
    let (finding, config, metas) = (&suspicion.finding, context.config, metas(suspicion, index));
    let today = context.now.wall.date_naive();
    let mut rules =
        config.ignore.iter().filter(|rule| !(suspicion.cluster_wide && rule.names_objects()));
    let by_rule = rules.find(|rule| {
        suspicion.ids().any(|id| rule.matches(finding, id, today, |key| label(&metas, key)))
    });
    let names_check =
        |value: &str| value.split(',').any(|it| ["all", finding.check].contains(&it.trim()));
    let annotated =
        || metas.iter().any(|meta| meta.extras().ignore.as_deref().is_some_and(names_check));
    match by_rule {
        Some(rule) => Some(rule.because.clone().unwrap_or_else(|| "an ignore rule".to_owned())),
        None if config.ignore_annotation && annotated() => {
            Some("the plumbline/ignore annotation".to_owned())
        }
        None => None,
    }
}

/// The nearest comes first, so that a workload's label wins over its namespace's.
fn metas<'a, 'c: 'a>(suspicion: &'a Suspicion, index: &Index<'c>) -> Vec<&'a SharedMeta> {
    let namespace = index.named(NAMESPACES, "", &suspicion.finding.namespace);
    let metas = suspicion.metas.iter().chain(namespace.map(|it| &it.object.meta));
    metas.filter(|_| !suspicion.cluster_wide).map(|it| &**it).collect()
}

fn label<'a>(metas: &[&'a SharedMeta], key: &str) -> Option<&'a Name> {
    metas.iter().find_map(|meta| meta.label(key))
}
