//! Label selectors, with keys and values hashed as an object's labels are.

use serde::Deserialize;

use crate::decode::json::{List, Text};
use crate::decode::tree::Tree;
use crate::k8s::selector::Requirement;
use crate::model::value_hash;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector<'a> {
    #[serde(borrow)]
    match_labels: Tree<'a>,
    match_expressions: List<Expression<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression<'a> {
    #[serde(borrow)]
    key: Text<'a>,
    operator: Text<'a>,
    values: Tree<'a>,
}

impl Selector<'_> {
    pub fn requirements(&self) -> Box<[Requirement<u32>]> {
        let hash = |value: &Tree| value_hash(value.scalar().unwrap_or_default());
        let labels = (self.match_labels.entries().iter())
            .map(|(key, value)| Requirement::label(value_hash(key), hash(value)));
        let expressions = self.match_expressions.iter().map(|term| {
            Requirement::expression(
                value_hash(&term.key),
                &term.operator,
                term.values.items().iter().map(hash),
            )
        });
        labels.chain(expressions).collect()
    }
}
