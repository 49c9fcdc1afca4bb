//! Parses single fields of a record, in the forms that clouds and log shippers give them.

use serde::de::DeserializeOwned;

use crate::decode::json::Lazy;

/// AKS's command line gives a column's JSON as a string.
pub fn parse<T: DeserializeOwned>(field: Lazy) -> Option<T> {
    let json = field?.get();
    let within_string = || serde_json::from_str(&serde_json::from_str::<String>(json).ok()?).ok();
    serde_json::from_str(json).ok().or_else(within_string)
}

/// `None` only if the field is there and has the wrong shape.
pub fn or_empty<T: DeserializeOwned + Default>(field: Lazy) -> Option<T> {
    if is_absent(field) { Some(T::default()) } else { parse(field) }
}

/// AKS's command line has words of its own for an empty column.
pub fn is_absent(field: Lazy) -> bool {
    field.is_none_or(|raw| matches!(raw.get(), "\"\"" | "\"None\"" | "\"null\""))
}

/// Log pipelines rewrite numbers as strings, or with a fraction.
pub fn whole_number(value: &serde_json::Value) -> Option<i64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number.fract() == 0.0).then_some(number as i64)
}
