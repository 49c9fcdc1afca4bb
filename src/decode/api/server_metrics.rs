//! The use of deprecated APIs, from the API server's own `/metrics`.

use std::collections::BTreeMap;

use crate::k8s::control_plane::Component;
use crate::k8s::release::Release;
use crate::k8s::removals::is_unstable;
use crate::model::Name;
use crate::model::api_use::{ApiName, ServerCount};

/// Several times what a large cluster serves.
const MAX_APIS: usize = 5000;
const MAX_VERBS: usize = 20;

#[derive(Default)]
pub struct ServerMetrics {
    removals: BTreeMap<ApiName, Release>,
    /// They come before the removals, so all are kept that could have one.
    totals: BTreeMap<ApiName, BTreeMap<Name, u64>>,
    is_api_server: bool,
}

impl ServerMetrics {
    pub fn read_line(&mut self, line: &[u8]) {
        if let Some(rest) = line.strip_prefix(b"apiserver_request_total{") {
            self.is_api_server = true;
            Sample::parse(rest).and_then(|sample| self.add_total(&sample));
        } else if let Some(rest) = line.strip_prefix(b"apiserver_requested_deprecated_apis{") {
            Sample::parse(rest).and_then(|sample| self.add_removal(&sample));
        }
    }

    fn add_total(&mut self, sample: &Sample) -> Option<()> {
        let version = sample.label("version")?;
        // OpenShift's label, for the controllers that call whatever discovery offers.
        let follows_discovery = sample.label("system_client").is_some_and(|client| {
            matches!(
                Component::named(client),
                Some(Component::ControllerManager | Component::PolicyController)
            )
        });
        if follows_discovery || !is_unstable(version) {
            return None;
        }
        let api = sample.api()?;
        if self.totals.len() < MAX_APIS || self.totals.contains_key(&api) {
            let (verbs, verb) = (self.totals.entry(api).or_default(), sample.label("verb")?);
            if verbs.len() < MAX_VERBS {
                let total = verbs.entry(verb.to_lowercase().into()).or_default();
                *total = total.saturating_add(sample.value as u64);
            }
        }
        Some(())
    }

    fn add_removal(&mut self, sample: &Sample) -> Option<()> {
        let release = sample.label("removed_release")?.parse().ok()?;
        if self.removals.len() < MAX_APIS && sample.value > 0.0 {
            self.removals.insert(sample.api()?, release);
        }
        Some(())
    }

    /// `None` if these were not an API server's metrics, and so say nothing.
    pub fn finish(mut self) -> Option<Vec<ServerCount>> {
        let counts = self.removals.into_iter().map(|(api, removed_in)| {
            let by_verb = self.totals.remove(&api).into_iter().flatten().collect();
            ServerCount { api, removed_in, by_verb }
        });
        self.is_api_server.then(|| counts.collect())
    }
}

struct Sample<'a> {
    labels: &'a str,
    value: f64,
}

impl<'a> Sample<'a> {
    /// From after the opening brace.
    fn parse(rest: &'a [u8]) -> Option<Self> {
        let (labels, value) = str::from_utf8(rest).ok()?.rsplit_once("\"}")?;
        Some(Self { labels, value: value.split_whitespace().next()?.parse().ok()? })
    }

    /// The values that are read here are names of APIs, which need no escapes.
    fn label(&self, name: &str) -> Option<&'a str> {
        self.labels.split("\",").find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\""))
    }

    fn api(&self) -> Option<ApiName> {
        Some(ApiName {
            group: self.label("group").unwrap_or_default().into(),
            version: self.label("version")?.into(),
            resource: self.label("resource")?.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(page: &str) -> Option<Vec<ServerCount>> {
        let mut metrics = ServerMetrics::default();
        page.lines().for_each(|line| metrics.read_line(line.trim().as_bytes()));
        metrics.finish()
    }

    #[test]
    fn totals_are_added_up_by_verb_for_apis_with_a_removal() {
        let counts = read(
            r#"apiserver_request_total{code="200",group="batch",resource="cronjobs",subresource="",verb="LIST",version="v1beta1"} 1.5e+06
            apiserver_request_total{code="404",group="batch",resource="cronjobs",subresource="status",verb="LIST",version="v1beta1"} 2
            apiserver_request_total{code="200",group="batch",resource="cronjobs",verb="LIST",version="v1"} 9
            apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
            apiserver_requested_deprecated_apis{group="batch",removed_release="1.25",resource="cronjobs",subresource="",version="v1beta1"} 1"#,
        );
        let api = ApiName::parse("cronjobs.v1beta1.batch").unwrap();
        let by_verb = vec![("list".into(), 1_500_002)];
        assert_eq!(counts, Some(vec![ServerCount { api, removed_in: Release::v1(25), by_verb }]));
    }

    #[test]
    fn a_proxys_own_metrics_are_not_taken_for_a_clean_record() {
        assert_eq!(read("go_goroutines 7"), None);
    }
}
