//! A report as `openreports.io` and `wgpolicyk8s.io` define it. The fields used here are the same in both.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta, Resource};
use serde::{Deserialize, Serialize};

use super::tenant::Notice;
use crate::checks;
use crate::finding::{Finding, ObjectRef, Severity};
use crate::format::{agree, count, time};
use crate::model::own::OWN_NAME;
use crate::model::time::Wall;
use crate::outputs::printable;

const MAX_MESSAGE: usize = 2048;
const MAX_COMMAND: usize = 1024;
const MAX_RESOURCES: usize = 5;
/// The id of the result that counts the findings for which there is no room.
pub const OMITTED: &str = "omitted";
/// Worst first.
pub const SEVERITIES: [&str; 5] = ["critical", "high", "medium", "low", "info"];

/// Typed, because the reflector holds every report, and untyped JSON takes several times the memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    pub summary: BTreeMap<String, usize>,
    pub results: Vec<ReportResult>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportResult {
    pub source: String,
    pub policy: String,
    pub rule: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub category: String,
    pub result: String,
    pub severity: String,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ObjectReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Timestamp>,
    pub properties: Properties,
    /// This replica cannot see the finding's objects just now.
    #[serde(skip)]
    pub is_stale: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanos: i32,
}

/// The schema allows only strings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub id: String,
    /// Policy Reporter announces a result whenever this is new, and without it at each new wording.
    /// It also keys its database by it, so no two reports may share one.
    #[serde(rename = "resultID", skip_serializing_if = "String::is_empty")]
    pub result_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    /// The last hour in which some replica still had the finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<String>,
}

impl ReportResult {
    /// For the report of that namespace, or with an empty one for the cluster's.
    pub fn new(namespace: &str, finding: &Finding, notice: &Notice) -> Self {
        let (result, severity) = match finding.severity {
            Severity::Critical => ("fail", "critical"),
            Severity::Warning => ("fail", "medium"),
            Severity::Info => ("warn", "info"),
        };
        let category = checks::descriptor(finding.check).map(|check| check.category());
        let (message, has_fix) = message(notice, MAX_MESSAGE);
        let command =
            notice.command.clone().filter(|command| has_fix && command.len() <= MAX_COMMAND);
        Self {
            source: OWN_NAME.to_owned(),
            policy: finding.check.to_owned(),
            rule: finding.reason.to_owned(),
            category: category.unwrap_or_default().to_owned(),
            result: result.to_owned(),
            severity: severity.to_owned(),
            message,
            resources: notice.objects.iter().take(MAX_RESOURCES).map(reference).collect(),
            timestamp: Some(Timestamp { seconds: finding.since.timestamp(), nanos: 0 }),
            properties: Properties {
                id: finding.id.clone(),
                // With its severity, or a target that takes only critical results would miss a rise.
                result_id: result_id(
                    namespace,
                    &format!("{}.{}", finding.id, finding.severity.name()),
                ),
                count: notice.count.map(|count| count.to_string()),
                destructive: command.as_ref().map(|_| finding.fix.destructive.to_string()),
                command,
                expires: finding.expires.map(time),
                confirmed: None,
            },
            is_stale: finding.stale,
        }
    }

    pub fn omitted(namespace: &str, total: u64) -> Self {
        let message = format!(
            "{} {} left out of this report, which has room only for the worst. `plumbline check` lists them all.",
            count(total, "more finding"),
            agree(total, "is", "are")
        );
        let properties = Properties {
            id: OMITTED.to_owned(),
            result_id: result_id(namespace, OMITTED),
            count: Some(total.to_string()),
            ..Properties::default()
        };
        Self {
            source: OWN_NAME.to_owned(),
            policy: OWN_NAME.to_owned(),
            rule: OMITTED.to_owned(),
            result: "skip".to_owned(),
            severity: "info".to_owned(),
            message,
            properties,
            ..Self::default()
        }
    }

    /// For the older CRDs, which know neither `critical` nor `info`.
    pub fn with_older_severity(&self) -> Self {
        let severity = match &*self.severity {
            "critical" => "high",
            "info" => "low",
            other => other,
        };
        Self { severity: severity.to_owned(), ..self.clone() }
    }

    pub fn id(&self) -> &str {
        &self.properties.id
    }

    pub fn expires(&self) -> Option<Wall> {
        self.properties.expires.as_ref()?.parse().ok()
    }

    pub fn confirmed(&self) -> Option<Wall> {
        self.properties.confirmed.as_ref()?.parse().ok()
    }
}

impl Report {
    /// `metadata` is that of the report which it replaces, if there is one.
    pub fn new(api: &ApiResource, metadata: ObjectMeta, results: Vec<ReportResult>) -> Self {
        let total =
            |outcome: &str| results.iter().filter(|result| result.result == outcome).count();
        let summary = ["pass", "fail", "warn", "error", "skip"]
            .map(|outcome| (outcome.to_owned(), total(outcome)));
        let (api_version, kind) = (api.api_version.clone(), api.kind.clone());
        Self { api_version, kind, metadata, summary: summary.into(), results }
    }
}

fn result_id(namespace: &str, result: &str) -> String {
    let dot = if namespace.is_empty() { "" } else { "." };
    format!("{OWN_NAME}.{result}{dot}{namespace}")
}

pub fn reference(object: &ObjectRef) -> ObjectReference {
    // The name in an owner reference or an Event can have any length.
    let known = |text: &String| (!text.is_empty()).then(|| shortened(text, 256));
    ObjectReference {
        api_version: known(&object.api_version),
        kind: known(&object.kind),
        namespace: known(&object.namespace),
        name: known(&object.name),
        uid: known(&object.uid),
        ..ObjectReference::default()
    }
}

/// At most `max_bytes`, and whether the fix is in it. Half a fix could do harm, so it is never cut.
pub fn message(notice: &Notice, max_bytes: usize) -> (String, bool) {
    let account = printable(&format!("{} {}", notice.summary, notice.cause));
    let fix = printable(&notice.fix);
    if fix.is_empty() || account.len() + 1 + fix.len() > max_bytes {
        return (shortened(&account, max_bytes), false);
    }
    (format!("{account} {fix}"), true)
}

fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes - '…'.len_utf8())])
}

impl Resource for Report {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(api: &ApiResource) -> Cow<'_, str> {
        api.kind.as_str().into()
    }

    fn group(api: &ApiResource) -> Cow<'_, str> {
        api.group.as_str().into()
    }

    fn version(api: &ApiResource) -> Cow<'_, str> {
        api.version.as_str().into()
    }

    fn plural(api: &ApiResource) -> Cow<'_, str> {
        api.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
