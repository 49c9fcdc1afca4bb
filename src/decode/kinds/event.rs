//! Events, in the shape of either of their two API groups.

use serde::Deserialize;

use crate::decode::json::{OrEmpty, Stamp, Text};
use crate::decode::metadata::Metadata;
use crate::decode::protobuf::{Field, Protobuf, ProtobufResult, message};
use crate::model::catalog::ApiType;
use crate::model::event::{Event, Regarding};
use crate::model::message::Message;
use crate::model::own::is_own_event;
use crate::model::uid::Uid;

/// OpenShift's kubelet writes one of the last two beside each of the first.
const PROBE_FAILURES: [&str; 3] = ["Unhealthy", "ProbeError", "TerminatingPodProbeError"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawEvent<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(alias = "regarding")]
    involved_object: OrEmpty<Reference<'a>>,
    reason: Text<'a>,
    #[serde(alias = "note")]
    message: Text<'a>,
    #[serde(rename = "type")]
    kind: Text<'a>,
    #[serde(alias = "deprecatedSource")]
    source: OrEmpty<Source<'a>>,
    #[serde(alias = "reportingController")]
    reporting_component: Text<'a>,
    #[serde(alias = "deprecatedCount")]
    count: OrEmpty<i64>,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Stamp,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Stamp,
    event_time: Stamp,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference<'a> {
    #[serde(borrow)]
    api_version: Text<'a>,
    kind: Text<'a>,
    namespace: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source<'a> {
    #[serde(borrow)]
    component: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    count: OrEmpty<i64>,
    last_observed_time: Stamp,
}

// The numbers of the core group, which is the one that is watched.
message!(RawEvent { metadata = 1, involved_object = 2, reason = 3, message = 4, source = 5,
    first_timestamp = 6, last_timestamp = 7, count = 8, kind = 9, event_time = 10, series = 11,
    reporting_component = 14 });
message!(Reference { kind = 1, namespace = 2, name = 3, uid = 4, api_version = 5 });
message!(Source { component = 1 });

impl Protobuf<'_> for Series {
    fn merge(&mut self, series: Field) -> ProtobufResult {
        *self = Self { count: series.get(1)?, last_observed_time: series.get(2)? };
        Ok(())
    }
}

impl<'a> RawEvent<'a> {
    pub fn split(self, api: &ApiType) -> (Metadata<'a>, Event) {
        let about = &self.involved_object;
        let count = self.series.as_ref().map_or(0, |series| *series.count).max(*self.count);
        let first = self.first_timestamp.time().or_else(|| self.event_time.time());
        let last = self.series.as_ref().and_then(|series| series.last_observed_time.time());
        let probe = |kind: &str| self.message.contains(kind);
        let (namespace, name) = (self.metadata.namespace.name(), &self.metadata.name);
        let mut regarding = Regarding {
            api_version: about.api_version.name(),
            kind: about.kind.name(),
            namespace: about.namespace.name(),
            name: about.name.name(),
            uid: (!about.uid.is_empty()).then(|| Uid::of(&about.uid)),
        };
        if !regarding.is_within_reach_of(&namespace) {
            let (api_version, kind, namespace) = ("v1".into(), "Event".into(), namespace.clone());
            regarding = Regarding { api_version, kind, namespace, name: name.name(), uid: None };
        }
        let source = self.source.component.name_if_any();
        let source = source.unwrap_or_else(|| self.reporting_component.name());
        let event = Event {
            uid: self.metadata.identity(api).0,
            namespace,
            regarding,
            reason: self.reason.name(),
            is_own: is_own_event(name, &source, &self.reason, count),
            source,
            warning: &*self.kind == "Warning",
            count: count.clamp(1, u32::MAX.into()) as u32,
            is_series: self.series.is_some(),
            first,
            last: (last.or_else(|| self.last_timestamp.time()).or(first))
                .or_else(|| self.metadata.creation_timestamp.time()),
            is_readiness_probe: PROBE_FAILURES.contains(&&*self.reason)
                && (probe("Readiness probe") || probe("Startup probe")),
            message: Message::new(&self.message),
        };
        (self.metadata, event)
    }
}
