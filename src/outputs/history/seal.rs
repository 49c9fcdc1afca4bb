//! A record as it is stored: a JSON object whose first field is a checksum, since SQLite does not
//! notice a changed byte. Earlier releases wrote none, and pass over the field.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::error::Result;
use crate::model::stable_hash;

const START: &str = r#"{"checksum":""#;
/// Sixteen hex digits, a quote and a comma.
const CHECKSUM_LENGTH: usize = 18;

pub struct Unsealed<T> {
    pub value: T,
    /// If so, an earlier release wrote it, and its messages are not masked.
    pub lacks_checksum: bool,
}

/// The checksum also covers `context`, which is stored elsewhere.
pub fn seal(value: &impl Serialize, context: &[u8]) -> Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(match json.strip_prefix('{') {
        Some(fields) => [START, &checksum(fields.as_bytes(), context), fields].concat(),
        None => json,
    })
}

/// `None` if it is damaged.
pub fn unseal<T: DeserializeOwned>(stored: &[u8], context: &[u8]) -> Option<Unsealed<T>> {
    let sealed = stored.strip_prefix(START.as_bytes());
    if let Some(sealed) = sealed {
        let (claimed, fields) = sealed.split_at_checked(CHECKSUM_LENGTH)?;
        if claimed != checksum(fields, context).as_bytes() {
            return None;
        }
    }
    Some(Unsealed { value: serde_json::from_slice(stored).ok()?, lacks_checksum: sealed.is_none() })
}

fn checksum(fields: &[u8], context: &[u8]) -> String {
    format!("{:016x}\",", xxh3_64_with_seed(fields, stable_hash(context)))
}
