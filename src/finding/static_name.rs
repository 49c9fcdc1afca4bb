//! Reads a check's or a reason's name back, also one that this release does not have.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::de::{Deserialize, Deserializer, Error};

/// Under its own name, serde would take it for a borrow of the input.
pub type StaticName = &'static str;

const MAX_NAMES: usize = 1000;
const MAX_LENGTH: usize = 100;

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<StaticName, D::Error> {
    static NAMES: Mutex<BTreeSet<StaticName>> = Mutex::new(BTreeSet::new());
    let name = String::deserialize(input)?;
    let mut names = NAMES.lock();
    if let Some(known) = names.get(name.as_str()) {
        return Ok(known);
    }
    if names.len() >= MAX_NAMES || name.len() > MAX_LENGTH {
        return Err(D::Error::custom("not the name of a check or a reason"));
    }
    let name: StaticName = name.leak();
    names.insert(name);
    Ok(name)
}
