//! Parses single fields of a record, in the forms that clouds and log shippers give them.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::decode::json::Lazy;

/// AKS's command line gives a column's JSON as a string.
pub fn parse<T: DeserializeOwned>(field: Lazy) -> Option<T> {
    borrow(field, &mut String::new())
}

/// The same without a copy. `unescaped` holds the JSON if it came as a string.
pub fn borrow<'a, T: Deserialize<'a>>(field: Lazy<'a>, unescaped: &'a mut String) -> Option<T> {
    let json = field?.get();
    if let Ok(value) = serde_json::from_str(json) {
        return Some(value);
    }
    *unescaped = serde_json::from_str(json).ok()?;
    serde_json::from_str(unescaped).ok()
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
