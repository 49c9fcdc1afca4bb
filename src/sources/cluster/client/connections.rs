//! Builds kube's clients from its own layers, over hyper's connectors.
//!
//! kube's ready-made stack takes neither TLS settings nor a limit on reusing connections.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use http::header::{HeaderValue, USER_AGENT};
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::Builder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{AuthInfo, Cluster};
use tokio::net::TcpStream;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::address::Address;
use super::credentials::Credentials;
use super::failure::{ConnectError, ProxyError};
use super::kubeconfig::{Entry, Selected};
use super::{proxy, tls};

const AGENT: &str = concat!("plumbline/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Load balancers forget a silent connection after a minute, some without a word.
const MAX_IDLE: Duration = Duration::from_secs(50);
/// A burst of requests, as after an outage, would otherwise leave hundreds with their buffers.
const MAX_IDLE_CONNECTIONS: usize = 8;
/// A connection keeps its largest buffer for as long as it lasts.
const MAX_READ_BUFFER: usize = 64 << 10;
/// Hundreds of watches each hold one. A reply's head must fit, as it must in nginx by default.
const WATCH_READ_BUFFER: usize = 4 << 10;

/// Opens a stream to the server, directly or through a proxy.
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

pub struct Connections {
    pub pooled: kube::Client,
    /// For watches. A load balancer keeps an open connection on its API server, even on one that
    /// has lost etcd. So each watch makes a new connection, which ends with it.
    pub single_use: kube::Client,
    pub credentials: Arc<Credentials>,
}

pub fn server(cluster: &Entry<Cluster>) -> Result<Address, ConnectError> {
    let text =
        cluster.value.server.as_ref().ok_or_else(|| cluster.error("server", "is not set"))?;
    let server = Address::parse(text).ok_or_else(|| cluster.error("server", "is not a URL"))?;
    let Cluster { certificate_authority: file, certificate_authority_data: data, .. } =
        &cluster.value;
    let lacks_https = !text.contains("://") && (file.is_some() || data.is_some());
    if lacks_https || !matches!(server.scheme(), "http" | "https") {
        return Err(cluster.error("server", "must begin with https://"));
    }
    Ok(server)
}

/// `kept` are credentials that need not be loaded again.
pub async fn build(
    selected: Selected,
    kept: Option<Arc<Credentials>>,
) -> Result<Connections, ConnectError> {
    let Selected { context, cluster, mut user, .. } = selected;
    let (server, fields) = (server(&cluster)?, &cluster.value);
    // A proxy injected into every pod is for the way out of the cluster.
    let environment = |name: &str| std::env::var(name).ok().filter(|_| context.is_some());
    let proxy = proxy::choose(&cluster, &server, environment)?;
    let ca_pem = cluster.ca_pem()?;
    let name = fields.tls_server_name.clone().map(ServerName::try_from).transpose();
    let name = name.map_err(|_| cluster.error("tls-server-name", "is not a host name"))?;

    // Plain HTTP gets credentials only on loopback, and where the kubeconfig spells the scheme out.
    let has_scheme = fields.server.as_ref().is_some_and(|url| url.contains("://"));
    if !has_scheme || (server.scheme() == "http" && !server.is_loopback()) {
        user.value = AuthInfo::default();
    }
    if let Some((username, password)) = server.login.clone() {
        user.value.username = Some(username).filter(|name| !name.is_empty());
        user.value.password = Some(password.into());
    }
    let mut config = kube::Config::new(server.url.clone());
    config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
    config.auth_info = user.value.clone();
    let headers = config.extra_headers_layer();
    let headers = headers.map_err(|_| user.error("an impersonation field", "has a line break"))?;
    let credentials = match kept {
        Some(kept) => kept,
        None => Arc::new(Credentials::load(user, fields, ca_pem.as_deref()).await?),
    };

    let uses_tls = proxy.iter().chain([&server]).any(|address| address.scheme() == "https");
    let tls = tls::config(&cluster, ca_pem.as_deref(), credentials.certificate.clone(), uses_tls)?;
    let connector = secure(dialer(proxy, &tls, &name), &tls, &name);
    let client = |builder: &Builder| {
        let http = builder.build::<_, Body>(connector.clone());
        // It has no retry layer, which would hide failures, and no tracing layer.
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(credentials.header.as_ref())
            .layer(&headers)
            .map_err(BoxError::from)
            .service(http);
        kube::Client::new(service, &config.default_namespace)
    };
    let builder = || Builder::new(TokioExecutor::new());
    let pooled = client(
        builder()
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(MAX_IDLE)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .http1_max_buf_size(MAX_READ_BUFFER),
    );
    let single_use =
        client(builder().pool_max_idle_per_host(0).http1_read_buf_exact_size(WATCH_READ_BUFFER));
    Ok(Connections { pooled, single_use, credentials })
}

fn secure<C>(
    inner: C,
    tls: &ClientConfig,
    name: &Option<ServerName<'static>>,
) -> HttpsConnector<C> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = name {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
    }
    builder.enable_http1().wrap_connector(inner)
}

/// As in kubectl, an `https` proxy is verified with the cluster's TLS settings.
fn dialer(
    proxy: Option<Address>,
    tls: &ClientConfig,
    name: &Option<ServerName<'static>>,
) -> Dialer {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = proxy else {
        return Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    };
    let place = format!("{}:{}", proxy.url.host().unwrap_or_default(), proxy.port());
    // hyper knows no default port for SOCKS.
    let url = format!("{}://{place}", proxy.scheme()).parse().unwrap_or(proxy.url.clone());
    let name_proxy = move |source: BoxError| BoxError::from(ProxyError { place, source });
    if proxy.scheme().starts_with("socks") {
        let mut socks = SocksV5::new(url, tcp);
        if let Some((user, password)) = proxy.login {
            socks = socks.with_auth(user, password);
        }
        let socks = socks.map_response(MaybeHttpsStream::Http);
        return Dialer::new(socks.map_err(|error| name_proxy(error.into())));
    }
    let mut tunnel = Tunnel::new(url, secure(tcp, tls, name));
    let login = proxy.login.map(|(user, password)| format!("{user}:{password}"));
    let header = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
    if let Some(header) = header.and_then(|header| header.try_into().ok()) {
        tunnel = tunnel.with_auth(header);
    }
    Dialer::new(tunnel.map_err(|error| name_proxy(error.into())))
}
