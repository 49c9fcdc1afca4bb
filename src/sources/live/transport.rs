//! Joins kube's TLS and credentials to connections that cost little: every watch has its own.

use http::header::{HeaderValue, USER_AGENT};
use hyper_util::client::legacy::connect::HttpConnector;
use kube::client::{Body, ConfigExt};
use tower::ServiceBuilder;

use super::failure::{ConnectError, root_cause};
use super::http1::Pool;

const AGENT: &str = concat!("plumbline/", env!("CARGO_PKG_VERSION"));

pub async fn build(mut config: kube::Config) -> Result<kube::Client, ConnectError> {
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
    let runs_plugin = config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some();
    let build = move || {
        // Only kube's own stack knows proxies, and when a plugin's certificate expires.
        let needs_stock = runs_plugin || config.proxy_url.is_some();
        let built = if needs_stock { config.try_into() } else { direct(config) };
        built.map_err(|error| root_cause(&error))
    };
    let built = if runs_plugin {
        tokio::task::spawn_blocking(build).await.unwrap_or_else(|error| Err(error.to_string()))
    } else {
        build()
    };
    built.map_err(|cause| ConnectError(format!("the credentials cannot be used: {cause}")))
}

fn direct(config: kube::Config) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let (connector, pool) = (config.rustls_https_connector_with_connector(tcp)?, Pool::default());
    let http = tower::service_fn(move |request: http::Request<Body>| {
        pool.clone().get(connector.clone(), request.into_parts().0)
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
