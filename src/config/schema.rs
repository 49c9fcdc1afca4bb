//! The config file's JSON Schema. The manual's tables of keys are made from it.

use std::time::Duration;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Config;

pub fn schema() -> Schema {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(durations_as_text));
    settings.into_generator().into_root_schema_for::<Config>()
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
