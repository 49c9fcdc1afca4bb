//! `plumbline schema`.

use super::{Exit, Outcome, output};
use crate::checks;
use crate::cli::flags::{Schema, SchemaOf};
use crate::config;
use crate::outputs::json;

pub fn print(flags: &Schema) -> Outcome {
    let schema = match flags.document {
        SchemaOf::Config => config::schema(&checks::descriptors()),
        SchemaOf::Report => json::schema(),
    };
    output::print(&json::pretty(&schema))?;
    Ok(Exit::Clean)
}
