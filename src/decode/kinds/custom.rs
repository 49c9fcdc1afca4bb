//! Custom resources. A status can have any shape and size, so it is read one level at a time, and
//! only as far as its verdict needs.

use std::borrow::Cow;

use chrono::Datelike;
use serde::Deserialize;

use crate::decode::json::{RawJson, Text};
use crate::decode::metadata::Metadata;
use crate::evidence::status::{
    Condition, Field, Section, Writes, asks_to_rest, classify, holds_error,
};
use crate::k8s::finalizers::is_client_tool;
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::object::Detail;
use crate::model::status::{Health, Status};
use crate::model::time::Wall;

const MAX_DEPTH: usize = 3;
const MAX_SECTIONS: usize = 64;
/// A larger part of a spec or a status is data, and holds no switch or phase.
const MAX_NESTED_BYTES: usize = 64 << 10;
/// An earlier time is a placeholder, such as the default in a CRD's schema.
const FIRST_YEAR: i32 = 2014;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawCustom<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: RawJson<'a>,
    status: RawJson<'a>,
}

impl<'a> RawCustom<'a> {
    pub fn split(self, api: &ApiType) -> (Metadata<'a>, Detail) {
        let (status, writes) = (section("status", self.status), self.writes());
        let (mut health, mut report) = match self.is_status_empty(&status) {
            true => (Health::Absent, None),
            false => classify(api, &status, || nested(self.status), writes),
        };
        if !health.is_settled() && health != Health::RunFailed && self.is_asked_to_rest() {
            (health, report) = (Health::Resting, None);
        }
        let status = Status {
            health,
            written: writes.status.into(),
            generation: writes.generation.unwrap_or(0) as u16,
            reported: report.map(|report| Box::new((report, self.status_writer()))),
        };
        (self.metadata, Detail::Custom(status))
    }

    /// A Go client sends the zero value of each field when it creates an object.
    fn is_status_empty(&self, status: &Section) -> bool {
        let is_zero = |(_, value): &(Text, RawJson)| {
            matches!(value.0, b"null" | b"\"\"" | b"0" | b"false" | b"{}" | b"[]")
        };
        status.conditions.is_empty()
            && status.fields.iter().all(|field| matches!(&*field.value, "" | "0" | "false"))
            && self.status.items().is_empty()
            && self.status.entries().iter().all(is_zero)
    }

    fn writes(&self) -> Writes {
        let entries = || self.metadata.managed_fields.iter();
        let of_status = || entries().filter(|entry| entry.wrote_status());
        let of_spec = entries().filter(|entry| entry.fields.has_spec);
        Writes {
            generation: self.metadata.generation,
            spec: of_spec.filter_map(|entry| entry.time.time()).max(),
            status: of_status().filter_map(|entry| entry.time.time()).max(),
            has_subresource: of_status().any(|entry| !entry.subresource.is_empty()),
        }
    }

    fn status_writer(&self) -> Option<Name> {
        let entries = self.metadata.managed_fields.iter();
        let writers = entries.filter(|it| it.wrote_status() && !is_client_tool(&it.manager));
        writers.max_by_key(|entry| entry.time.0)?.manager.name_if_any()
    }

    fn is_asked_to_rest(&self) -> bool {
        let rests = |map: RawJson| fields(&map.entries()).iter().any(asks_to_rest);
        // Such as `runPolicy.suspend`. Any other part that is switched off leaves the rest running.
        let is_policy = |key: &str| ["Policy", "lifecycle"].iter().any(|end| key.ends_with(end));
        let entries = self.spec.entries();
        let mut policies = entries.iter().filter(|(key, _)| is_policy(key));
        self.metadata.annotations.asks_to_pause()
            || rests(self.spec)
            || policies.any(|(_, policy)| rests(*policy))
    }
}

fn section<'a>(path: &str, json: RawJson<'a>) -> Section<'a> {
    // The whole status may be one word.
    if let Some(value) = json.scalar() {
        let fields = vec![Field { key: "status".into(), value }];
        return Section { path: String::new(), conditions: Vec::new(), fields };
    }
    let entries = json.entries();
    Section { path: path.to_owned(), conditions: conditions(&entries), fields: fields(&entries) }
}

fn conditions<'a>(entries: &[(Text<'a>, RawJson<'a>)]) -> Vec<Condition<'a>> {
    let Some((_, all)) = entries.iter().find(|(key, _)| **key == *"conditions") else {
        return Vec::new();
    };
    let listed = all.items().into_iter().map(|item| (Cow::default(), item));
    let by_type = all.entries().into_iter().map(|(kind, item)| (kind.into(), item));
    listed.chain(by_type).filter_map(|(kind, item)| condition(kind, item)).collect()
}

fn condition<'a>(kind: Cow<'a, str>, json: RawJson<'a>) -> Option<Condition<'a>> {
    let mut condition = Condition { kind, ..Condition::default() };
    for (key, value) in json.entries() {
        let Some(value) = value.scalar() else { continue };
        match &*key {
            "type" => condition.kind = value,
            "status" => condition.status = value,
            "reason" => condition.reason = value,
            "message" => condition.message = value,
            "severity" => condition.severity = value,
            "observedGeneration" => condition.observed_generation = value.parse().ok(),
            "lastTransitionTime" => condition.since = time(&value),
            _ => {}
        }
    }
    (!condition.kind.is_empty()).then_some(condition)
}

fn time(text: &str) -> Option<Wall> {
    Text::lossy(text.as_bytes()).time().filter(|time| time.year() >= FIRST_YEAR)
}

fn fields<'a>(entries: &[(Text<'a>, RawJson<'a>)]) -> Vec<Field<'a>> {
    let field = |(key, json): &(Text<'a>, RawJson<'a>)| {
        let value = json.scalar().or_else(|| holds_error(key).then(|| json.message())?)?;
        Some(Field { key: key.clone().into(), value })
    };
    entries.iter().filter_map(field).collect()
}

/// The maps within a status. Of those in a list only the conditions and the health count, since a
/// list of phases is most often a history.
fn nested(status: RawJson<'_>) -> Vec<Section<'_>> {
    let (mut sections, mut level) = (Vec::new(), vec![("status".to_owned(), status, false)]);
    for _ in 0..MAX_DEPTH {
        let mut below = Vec::new();
        for (path, json, is_listed) in &level {
            let items = json.items().into_iter().map(|item| (path.clone(), item, true));
            let entries = json.entries().into_iter().filter(|(key, _)| **key != *"conditions");
            let entries =
                entries.map(|(key, value)| (format!("{path}.{}", &*key), value, *is_listed));
            let is_part = |(path, json, _): &(String, RawJson, bool)| {
                json.is_container() && json.0.len() <= MAX_NESTED_BYTES && !path.ends_with("Spec")
            };
            below.extend(items.chain(entries).filter(is_part));
            below.truncate(MAX_SECTIONS);
        }
        sections.extend(below.iter().map(|(path, json, is_listed)| {
            let mut section = section(path, *json);
            section.fields.retain(|field| !is_listed || field.key.starts_with("health"));
            section
        }));
        level = below;
    }
    sections
}
