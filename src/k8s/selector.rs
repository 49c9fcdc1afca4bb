//! Label selectors.

/// One term of a label selector. `T` is the form in which labels are kept: as text, or hashed.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Requirement<T> {
    pub key: T,
    /// Empty for `Exists` and `DoesNotExist`.
    pub values: Box<[T]>,
    /// `NotIn` or `DoesNotExist`.
    pub is_negated: bool,
}

impl<T: PartialEq> Requirement<T> {
    /// An entry of `matchLabels`.
    pub fn label(key: T, value: T) -> Self {
        Self { key, values: [value].into(), is_negated: false }
    }

    /// An entry of `matchExpressions`.
    pub fn expression(key: T, operator: &str, values: impl Iterator<Item = T>) -> Self {
        let is_negated = matches!(operator, "NotIn" | "DoesNotExist");
        Self { key, values: values.collect(), is_negated }
    }

    /// `value` is that of the label with this key, if the object has one.
    pub fn accepts(&self, value: Option<&T>) -> bool {
        let is_met =
            value.is_some_and(|value| self.values.is_empty() || self.values.contains(value));
        is_met != self.is_negated
    }
}

/// Whether an object with these labels, as keys and values, meets every term.
pub fn selects<T: PartialEq>(selector: &[Requirement<T>], labels: &[(T, T)]) -> bool {
    let label = |key: &T| labels.iter().find(|(own, _)| own == key).map(|(_, value)| value);
    selector.iter().all(|term| term.accepts(label(&term.key)))
}
