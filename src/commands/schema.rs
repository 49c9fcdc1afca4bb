//! `plumbline schema`.

use super::{Exit, Outcome, output};
use crate::checks;
use crate::cli::{Schema, SchemaOf};
use crate::config;
use crate::report::json;

pub fn print(flags: &Schema) -> Outcome {
    let schema = match flags.document {
        SchemaOf::Config => config::schema(&checks::descriptors()),
        SchemaOf::Report => json::schema(),
    };
    output::print(&json::pretty(&schema))?;
    Ok(Exit::Clean)
}
