//! The API server's audit settings.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub enum AuditLevel {
    Metadata,
    Request,
    RequestResponse,
}

impl AuditLevel {
    /// Every request is logged: writes at this level, reads at Metadata.
    pub(crate) fn policy(self) -> Value {
        json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "verbs": ["get", "list", "watch"]}, {"level": format!("{self:?}")}],
        })
    }
}

/// Where the API server sends audit records. It sends the token only over HTTPS.
#[derive(Clone)]
pub struct AuditWebhook {
    pub url: String,
    pub token: Option<String>,
    pub ca_pem: Option<String>,
}
