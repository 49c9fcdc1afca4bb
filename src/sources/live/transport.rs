//! Connections to the API server, made to cost little: there is one for every watch.

use http::header::{HeaderValue, USER_AGENT};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::failure::{ConnectError, root_cause};

const AGENT: &str = concat!("plumbline/", env!("CARGO_PKG_VERSION"));
/// A connection keeps the largest buffer that it has ever needed, and hyper would allow 400 KB.
const LARGEST_BUFFER: usize = 32 << 10;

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
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(LARGEST_BUFFER)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
