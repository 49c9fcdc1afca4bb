//! Findings as the JSON report gives them, and a way to pick some.

use serde_json::Value;
use std::fmt;
use std::ops::Deref;

/// One entry of the report's `findings`. Index it like the JSON value that it is.
#[derive(Clone, PartialEq)]
pub struct Finding(pub Value);

impl Deref for Finding {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#}", self.0)
    }
}

impl Finding {
    /// The findings of a JSON report.
    #[track_caller]
    pub fn all_in(report: &Value) -> Vec<Self> {
        report["findings"]
            .as_array()
            .expect("the report has no findings list")
            .iter()
            .cloned()
            .map(Self)
            .collect()
    }

    /// The string at a JSON pointer such as `/object/name`, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether its severity is above `info`.
    pub fn is_warning(&self) -> bool {
        self["severity"] != "info"
    }

    /// Whether an actor has this value in a field such as `user` or `manager`.
    pub fn has_actor(&self, field: &str, value: &str) -> bool {
        self["actors"].as_array().into_iter().flatten().any(|actor| actor[field] == value)
    }

    /// Whether this is its object or a related one.
    pub fn involves(&self, kind: &str, name: &str) -> bool {
        self.objects().any(|object| object["kind"] == kind && object["name"] == name)
    }

    /// Its object, then the related ones.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        std::iter::once(&self["object"]).chain(self["related"].as_array().into_iter().flatten())
    }

    /// Whether the summary, the cause or the fix has these words.
    pub fn says(&self, words: &str) -> bool {
        ["/summary", "/cause", "/fix/text", "/fix/command"]
            .iter()
            .any(|field| self.text(field).contains(words))
    }
}

/// Picks findings. Every condition must hold; the default picks all.
#[derive(Clone, Debug, Default)]
pub struct Query(Vec<Condition>);

#[derive(Clone, Debug)]
enum Condition {
    Equals(&'static str, Value),
    Namespace(String),
    Involves(String, String),
    Actor(&'static str, String),
    Says(String),
}

impl Query {
    pub fn check(check: &str) -> Self {
        Self::default().field("/check", check)
    }

    fn and(mut self, condition: Condition) -> Self {
        self.0.push(condition);
        self
    }

    /// The value at a JSON pointer.
    pub fn field(self, pointer: &'static str, value: impl Into<Value>) -> Self {
        self.and(Condition::Equals(pointer, value.into()))
    }

    pub fn reason(self, reason: &str) -> Self {
        self.field("/reason", reason)
    }

    pub fn severity(self, severity: &str) -> Self {
        self.field("/severity", severity)
    }

    pub fn count(self, count: u64) -> Self {
        self.field("/count", count)
    }

    /// The name of its object.
    pub fn name(self, name: &str) -> Self {
        self.field("/object/name", name)
    }

    /// Its object is in this namespace, or is this Namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.and(Condition::Namespace(namespace.into()))
    }

    /// See [`Finding::involves`].
    pub fn involving(self, kind: &str, name: &str) -> Self {
        self.and(Condition::Involves(kind.into(), name.into()))
    }

    /// See [`Finding::has_actor`].
    pub fn actor(self, field: &'static str, value: &str) -> Self {
        self.and(Condition::Actor(field, value.into()))
    }

    /// See [`Finding::says`].
    pub fn saying(self, words: &str) -> Self {
        self.and(Condition::Says(words.into()))
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        let object = &finding["object"];
        self.0.iter().all(|condition| match condition {
            Condition::Equals(pointer, value) => finding.pointer(pointer) == Some(value),
            Condition::Namespace(name) => {
                object["namespace"] == *name
                    || (object["kind"] == "Namespace" && object["name"] == *name)
            }
            Condition::Involves(kind, name) => finding.involves(kind, name),
            Condition::Actor(field, value) => finding.has_actor(field, value),
            Condition::Says(words) => finding.says(words),
        })
    }
}
