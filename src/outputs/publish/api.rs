//! What Events and reports share: kube's client, the pace of writes, and the check of permissions.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};
use kube::client::Body;
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use crate::config;
use crate::format::list;
use crate::model::own::OWN_NAME;
use crate::model::time::Wall;
use crate::sources::cluster::{Client, ConnectError};

/// How many writes are made before the plan is looked at again.
pub const MAX_WRITES_PER_ROUND: usize = 10;
const PAUSE_AFTER_WRITE: Duration = Duration::from_millis(200);
/// What refused one write will probably refuse the next.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub settings: config::Connection,
}

/// Why a request failed. It never quotes the server, whose message can quote an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("the API server answered 409 Conflict")]
    Conflict,
    #[error("the API server answered 404 Not Found")]
    NotFound,
    #[error("the namespace is terminating")]
    Terminating,
    #[error("the role, a quota or an admission policy forbids it (403)")]
    Forbidden,
    #[error("its CRD does not allow a result's severity (422)")]
    UnknownSeverity,
    #[error("{0}")]
    Other(String),
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::Service(cause) => return Self::Other(cause.to_string()),
            _ => return Self::Other("the reply is cut off, or cannot be decoded".to_owned()),
        };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        match status.code {
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => Self::Terminating,
            403 => Self::Forbidden,
            404 => Self::NotFound,
            409 => Self::Conflict,
            422 if causes.any(|cause| cause.field.ends_with(".severity")) => Self::UnknownSeverity,
            code => Self::Other(format!("the API server answered {code}")),
        }
    }
}

impl Connection {
    /// By the server's clock, which replicas share.
    pub fn now(&self) -> Wall {
        self.client.clock().now().wall
    }

    pub fn kube(&self) -> kube::Client {
        self.kube_with(Ok)
    }

    /// kube's API over Plumbline's connections, with each request's body passed through `edit`.
    pub fn kube_with(
        &self,
        edit: impl Fn(Vec<u8>) -> serde_json::Result<Vec<u8>> + Clone + Send + 'static,
    ) -> kube::Client {
        let connection = self.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (Self { client, settings }, edit) = (connection.clone(), edit.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect_bytes().await?.to_vec();
                let request = http::Request::from_parts(head, Body::from(edit(body)?));
                let response = client.forward(request, settings.request_timeout).await;
                response.map_err(|failure| BoxError::from(ConnectError(failure.to_string())))
            }
        });
        kube::Client::new(service, "default")
    }

    /// Sends one request, and then waits as long as the rate limit asks.
    pub async fn paced<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, RequestError> {
        let outcome = match timeout(self.settings.request_timeout, request).await {
            Ok(outcome) => outcome.map_err(RequestError::from),
            Err(_) => Err(RequestError::Other("no answer came".to_owned())),
        };
        let has_failed = matches!(outcome, Err(RequestError::Forbidden | RequestError::Other(_)));
        sleep(if has_failed { PAUSE_AFTER_FAILURE } else { PAUSE_AFTER_WRITE }).await;
        outcome
    }
}

/// Verbs on one resource, in one namespace or with an empty one in all.
#[derive(Clone, PartialEq, Eq)]
pub struct Permission {
    pub verbs: &'static [&'static str],
    pub group: String,
    pub plural: String,
    pub namespace: String,
}

/// Asks the server what is allowed, so that a missing permission shows before the first finding.
/// Writes are tried all the same: they may be allowed in some namespaces.
#[derive(Default)]
pub struct AccessCheck {
    asked: Vec<Permission>,
    missing: Option<String>,
    again_at: Option<Instant>,
}

impl AccessCheck {
    /// A sentence on the first permission that is missing.
    pub async fn missing(
        &mut self,
        connection: &Connection,
        needed: Vec<Permission>,
    ) -> Option<String> {
        if self.asked != needed || self.again_at.is_some_and(|moment| moment <= Instant::now()) {
            let answer = first_missing(connection, &needed).await;
            let is_settled = answer == Ok(None);
            self.again_at =
                (!is_settled).then(|| Instant::now() + connection.settings.longest_backoff);
            self.missing = answer.unwrap_or_else(|_| self.missing.take());
            self.asked = needed;
        }
        self.missing.clone()
    }

    /// After a 403.
    pub fn ask_again(&mut self) {
        self.again_at.get_or_insert_with(Instant::now);
    }
}

async fn first_missing(
    connection: &Connection,
    needed: &[Permission],
) -> Result<Option<String>, RequestError> {
    let reviews: Api<SelfSubjectAccessReview> = Api::all(connection.kube());
    for Permission { verbs, group, plural, namespace } in needed {
        let mut denied = Vec::new();
        for verb in *verbs {
            let attributes = ResourceAttributes {
                verb: Some((*verb).to_owned()),
                group: Some(group.clone()),
                resource: Some(plural.clone()),
                namespace: Some(namespace.clone()),
                name: (*verb == "update").then(|| OWN_NAME.to_owned()),
                ..Default::default()
            };
            let spec = SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes),
                ..Default::default()
            };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            let review = connection.paced(reviews.create(&PostParams::default(), &review)).await?;
            if !review.status.is_some_and(|status| status.allowed) {
                denied.push(verb);
            }
        }
        if !denied.is_empty() {
            let place =
                if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            return Ok(Some(format!(
                "this account may not {} {plural}.{group}{place}; the chart grants that when its config has this setting",
                list(denied)
            )));
        }
    }
    Ok(None)
}
