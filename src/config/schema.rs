//! The config file's JSON Schema. The manual's tables of keys are made from it, and the chart
//! refuses a config by it.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::load::{MAX_WRITES, TAKEN_LABELS};
use super::{Config, MAX_CHANGES};
use crate::finding::descriptor::Descriptor;

/// What `humantime` reads.
const DURATION: &str = concat!(
    r"^(0| *([0-9]+(\.[0-9]+)? *(nanos|nsec|ns|usec|us|µs|millis|msec|ms|seconds?|secs?|s|",
    r"minutes?|mins?|m|hours?|hrs?|h|days?|d|weeks?|wks?|w|months?|M|years?|yrs?|y) *)+)$"
);

pub fn schema(checks: &[&Descriptor]) -> Schema {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(durations_as_text));
    let mut schema = settings.into_generator().into_root_schema_for::<Config>();
    let constraints = constraints(checks).into_iter().chain(connection_constraints(&schema));
    for (key, constraint) in constraints {
        let pointer = format!("/properties/{}", key.replace('.', "/properties/"));
        let key = schema.pointer_mut(&pointer.replace("[]", "/items"));
        if let (Some(Value::Object(key)), Value::Object(constraint)) = (key, constraint) {
            key.extend(constraint);
        }
    }
    schema
}

/// What `validate` refuses, as far as a schema can say it.
fn constraints(checks: &[&Descriptor]) -> Vec<(String, Value)> {
    let names: Vec<&str> = checks.iter().map(|check| check.name).collect();
    let reasons: BTreeSet<&str> = checks.iter().flat_map(|check| check.reasons).copied().collect();
    let name_or_pattern = |known: Value| json!({"anyOf": [{"enum": known}, {"pattern": "[*?]"}]});
    let range = |least: u32, most: u32| json!({"minimum": least, "maximum": most});
    let label_name = json!({
        "pattern": "^[a-zA-Z][a-zA-Z0-9_]*$",
        "not": {"enum": TAKEN_LABELS.split(' ').collect::<Vec<_>>()},
    });
    let names_something = ["id", "check", "reason", "namespace", "kind", "name", "labels", "actor"]
        .map(|key| json!({"required": [key]}));
    // The parser takes `name: 123` and `legacy: true` for text.
    let scalar = json!({"type": ["string", "number", "boolean", "null"]});
    let not_zero = json!({"not": {"pattern": "^0+ *[a-zA-Z]*$"}});
    let constraints = [
        ("version", json!({"const": 1})),
        ("targetVersion", json!({"pattern": r"^v?[0-9]+\.[0-9]+([.+-].*)?$"})),
        ("checks", json!({"propertyNames": {"enum": names}})),
        ("teamLabels", json!({"propertyNames": label_name})),
        ("thresholds.rolloutStorm[].changes", range(2, MAX_CHANGES)),
        ("thresholds.writeLoop[].changes", range(3, MAX_WRITES)),
        ("thresholds.fight.changes", range(3, MAX_CHANGES)),
        ("thresholds.recreateLoop.changes", range(3, MAX_CHANGES)),
        ("thresholds.podChurn.changes", range(3, MAX_WRITES)),
        ("thresholds.growth.objects", json!({"minimum": 2})),
        ("thresholds.growth.replicaSets", json!({"minimum": 2})),
        ("thresholds.growth.failedPods", json!({"minimum": 2})),
        ("thresholds.growth.within", not_zero.clone()),
        ("thresholds.growth.replicaSetsWithin", not_zero),
        ("ignore[]", json!({"anyOf": names_something})),
        ("ignore[].id", json!({"pattern": "^[0-9a-f]{16}$"})),
        ("ignore[].check", name_or_pattern(json!(names))),
        ("ignore[].reason", name_or_pattern(json!(reasons))),
        ("ignore[].namespace", scalar.clone()),
        ("ignore[].name", scalar.clone()),
        ("ignore[].actor", scalar.clone()),
        ("ignore[].because", scalar),
        (
            "ignore[].labels",
            json!({"additionalProperties": {"type": ["string", "number", "boolean"]}}),
        ),
    ];
    constraints.map(|(key, constraint)| (key.to_owned(), constraint)).into()
}

/// Each wait is at least a second, and each size at least 1.
fn connection_constraints(schema: &Schema) -> Vec<(String, Value)> {
    let keys = schema.pointer("/properties/connection/properties").and_then(Value::as_object);
    let constrain = |(name, key): (&String, &Value)| {
        let constraint = match key["type"].as_str()? {
            "integer" => json!({"minimum": 1}),
            "string" => json!({"not": {"pattern": "^(0+ *[a-zA-Z]*|[0-9]{1,3} *[mnu]s)$"}}),
            _ => return None,
        };
        Some((format!("connection.{name}"), constraint))
    };
    keys.into_iter().flatten().filter_map(constrain).collect()
}

/// schemars describes a `Duration` as seconds and nanoseconds. The file has text such as `5m`.
fn durations_as_text(schema: &mut Schema) {
    if let Some(default) = schema.get_mut("default") {
        write_durations(default);
    }
    if schema.pointer("/properties/nanos").is_none() {
        return;
    }
    let is_optional = schema.get("type").is_some_and(Value::is_array);
    schema.remove("properties");
    schema.remove("required");
    let types = if is_optional { json!(["string", "null"]) } else { json!("string") };
    schema.insert("type".to_owned(), types);
    schema.insert("pattern".to_owned(), DURATION.into());
}

fn write_durations(value: &mut Value) {
    match value {
        Value::Object(fields) => match fields.get("secs").and_then(Value::as_u64) {
            Some(seconds) => {
                *value =
                    humantime::format_duration(Duration::from_secs(seconds)).to_string().into();
            }
            None => fields.values_mut().for_each(write_durations),
        },
        Value::Array(items) => items.iter_mut().for_each(write_durations),
        _ => {}
    }
}
