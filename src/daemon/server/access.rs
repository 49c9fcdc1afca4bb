//! Serves the site, and decides which of its routes a request may reach.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use http::StatusCode;
use http::request::Parts;
use tokio::net::TcpListener;

use super::client::Client;
use super::connections;
use super::hosts::{AllowedHosts, is_from_browser};
use super::listeners::{Addresses, Listeners};
use super::site::{self, Site, SiteResponse};

/// `timeout` is how long a client may take to send a request.
pub async fn serve(
    Listeners { addresses, sockets }: Listeners,
    hosts: AllowedHosts,
    site: Site,
    timeout: Duration,
) -> std::io::Result<Infallible> {
    let shared = Arc::new((site, hosts));
    let answer = move |request: http::Request<_>, client: Arc<Client>| {
        let (shared, (head, _)) = (shared.clone(), request.into_parts());
        async move {
            let (site, hosts) = &*shared;
            match refusal(&head, client.dialled, addresses, hosts) {
                Some(refusal) => refusal,
                None => site.answer(&head, client).await,
            }
        }
    };
    let mut serving = Vec::new();
    for socket in sockets {
        let (socket, plain) = (TcpListener::from_std(socket)?, |stream| async { Ok(stream) });
        serving.push(Box::pin(connections::serve(socket, timeout, plain, answer.clone())));
    }
    Ok(select_all(serving).await.0)
}

fn refusal(
    request: &Parts,
    dialled: SocketAddr,
    addresses: Addresses,
    hosts: &AllowedHosts,
) -> Option<SiteResponse> {
    let metrics_only = addresses.metrics.filter(|_| addresses.is_for_metrics(dialled));
    let may_be_rebound = match request.uri.path() {
        site::HEALTH | site::READINESS => false,
        // A scraper may use any name, but the metrics name objects too.
        site::METRICS => is_from_browser(request),
        _ if metrics_only.is_some() => {
            let port = addresses.page.port();
            let way = format!(
                "This address serves only /metrics, /healthz and /readyz. The page is at {}.\n\
                 In a cluster, run `kubectl port-forward POD {port}` and open http://localhost:{port}/, \
                 or set the chart's page.exposed.\n",
                addresses.page
            );
            return Some(site::text(StatusCode::NOT_FOUND, way));
        }
        _ => true,
    };
    let is_loopback = metrics_only.unwrap_or(addresses.page).ip().to_canonical().is_loopback();
    (may_be_rebound && is_loopback && !hosts.allow(request)).then(|| {
        let why = "This host name is not allowed. Use localhost, or start Plumbline with --allow-host NAME.\n";
        site::text(StatusCode::FORBIDDEN, why)
    })
}
