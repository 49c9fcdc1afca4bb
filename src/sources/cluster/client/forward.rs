//! Lets kube's own API use our connections and credentials. Only publishing does, and so this is
//! the one way by which a request other than a GET can leave.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use tokio::time::timeout;

use super::connections::Connections;
use super::failure::{Failure, Phase, TransportError};
use super::meters::Meters;
use super::renewal::{Reason, Renewer};

/// Waits at most `limit` for the reply to begin. A refusal is a reply like any other.
pub async fn forward(
    renewer: &Arc<Renewer>,
    meters: &Meters,
    request: Request<Body>,
    limit: Duration,
) -> Result<Response<Body>, Failure> {
    let (verb, target) = (verb(&request), request.uri().to_string());
    let sending = async {
        let connections = renewer.connections().await;
        let connections =
            connections.map_err(|error| TransportError::new(Phase::Credentials, error))?;
        let Connections { pooled, single_use, .. } = &*connections;
        let client = if verb == "watch" { single_use } else { pooled };
        client.send(request).await.map_err(Failure::from)
    };
    let response = timeout(limit, sending).await.unwrap_or(Err(Failure::Silent(limit)));
    let status = response.as_ref().map(Response::status).ok();
    let code = status.as_ref().map_or("none", StatusCode::as_str);
    meters.request(verb, code);
    tracing::debug!(verb, target, code, "request");
    if status == Some(StatusCode::UNAUTHORIZED) {
        let _ = timeout(limit, renewer.renew(Reason::Rejected)).await;
    }
    response
}

fn verb(request: &Request<Body>) -> &'static str {
    match *request.method() {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        _ if request.uri().query().is_some_and(|query| query.contains("watch=true")) => "watch",
        _ => "list",
    }
}
