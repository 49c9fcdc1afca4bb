//! Serves the site, and decides which of its routes a request may reach.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use http::StatusCode;
use http::header::{self, ACCEPT_LANGUAGE, HOST, HeaderValue, USER_AGENT};
use http::request::Parts;
use http::uri::Authority;
use tokio::net::TcpListener;
use wildmatch::WildMatch;

use super::client::Client;
use super::connections;
use super::listeners::{Addresses, Listeners};
use super::response::{Response, text};
use super::site::{self, Site};
use crate::outputs::page;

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
            with_browser_headers(match refusal(&head, client.dialled, addresses, hosts) {
                Some(refusal) => refusal,
                None => site.answer(&head, client).await,
            })
        }
    };
    let mut serving = Vec::new();
    for socket in sockets {
        let (socket, plain) = (TcpListener::from_std(socket)?, |stream| async { Ok(stream) });
        serving.push(Box::pin(connections::serve(socket, timeout, plain, answer.clone())));
    }
    Ok(select_all(serving).await.0)
}

fn with_browser_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    let is_icon = headers.get(header::CONTENT_TYPE).is_some_and(|it| it == page::ICON_TYPE);
    for (name, value) in [
        (header::CACHE_CONTROL, if is_icon { "max-age=31536000" } else { "no-store" }),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(
    request: &Parts,
    dialled: SocketAddr,
    addresses: Addresses,
    hosts: &AllowedHosts,
) -> Option<Response> {
    let metrics_only = addresses.metrics.filter(|_| addresses.is_for_metrics(dialled));
    let may_be_rebound = match request.uri.path() {
        site::HEALTH | site::READINESS => false,
        // A scraper may use any name, but the metrics name objects too.
        site::METRICS => is_from_browser(request),
        _ if metrics_only.is_some() => {
            let port = addresses.page.port();
            let advice = format!(
                "This address serves only /metrics, /healthz and /readyz. The page is at {}.\n\
                 In a cluster, run `kubectl port-forward POD {port}` and open http://localhost:{port}/, \
                 or set the chart's page.exposed.",
                addresses.page
            );
            return Some(text(StatusCode::NOT_FOUND, advice));
        }
        _ => true,
    };
    let is_loopback = metrics_only.unwrap_or(addresses.page).ip().to_canonical().is_loopback();
    (may_be_rebound && is_loopback && !hosts.allow(request)).then(|| {
        let why = "This host name is not allowed. Use localhost, or start Plumbline with --allow-host NAME.";
        text(StatusCode::FORBIDDEN, why)
    })
}

/// The host names under which a loopback listener answers.
///
/// Any web site can point its own name at 127.0.0.1, and have a visitor's browser read what is
/// served there (DNS rebinding). Such a request still carries the site's name.
pub struct AllowedHosts(Vec<WildMatch>);

impl AllowedHosts {
    pub fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(&normalize(pattern))).collect())
    }

    /// A request that names no host is not a browser's.
    fn allow(&self, request: &Parts) -> bool {
        let is_allowed = |authority: &Authority| {
            let host = normalize(authority.host());
            host == "localhost"
                || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
                || self.0.iter().any(|pattern| pattern.matches(&host))
        };
        let mut headers = request.headers.get_all(HOST).iter();
        request.uri.authority().is_none_or(is_allowed)
            && headers.all(|host| host.as_bytes().try_into().is_ok_and(|host| is_allowed(&host)))
    }
}

/// A script can change these headers, but cannot remove them. Prometheus sends neither.
fn is_from_browser(request: &Parts) -> bool {
    let agent = request.headers.get(USER_AGENT);
    request.headers.contains_key(ACCEPT_LANGUAGE)
        || agent.is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"))
}

fn normalize(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_the_allowed_names_pass_on_any_port() {
        let hosts = AllowedHosts::new(&["Page.example".into(), "plumbline.*.example".into()]);
        let allows = |target: &str, host: &str| {
            let request = http::Request::get(target).header(HOST, host).body(()).unwrap();
            hosts.allow(&request.into_parts().0)
        };
        for host in [
            "localhost",
            "LOCALHOST.:8080",
            "127.0.0.1:9753",
            "127.3.2.1",
            "[::1]:9753",
            "[::ffff:127.0.0.1]",
            "page.example:443",
            "plumbline.east.example",
        ] {
            assert!(allows("/", host), "{host}");
        }
        for host in [
            "other.example",
            "localhost.other.example",
            "127.0.0.1.other.example:9753",
            "page.example.other.example",
            "a.page.example",
            "localhost@other.example",
            "192.0.2.1",
            "local host",
        ] {
            assert!(!allows("/", host), "{host}");
        }
        assert!(!allows("http://other.example/", "localhost"));
    }
}
