//! Lenient splitting of JSON and YAML files into values of bounded size.

pub mod buffer;
pub mod junk;
pub mod scan;
pub mod split;
pub mod yaml;
mod yaml_to_json;
