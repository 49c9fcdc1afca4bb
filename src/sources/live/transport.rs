//! Connections to the API server, made to cost little: there is one for every watch.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{HeaderValue, USER_AGENT};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::failure::{ConnectError, root_cause};

const AGENT: &str = concat!("plumbline/", env!("CARGO_PKG_VERSION"));
/// A connection keeps the largest buffer that it has ever needed, and hyper would allow 400 KB.
const LARGEST_BUFFER: usize = 32 << 10;
const READ_AHEAD: usize = 64 << 10;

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
    let sockets = tcp.map_response(|socket: TokioIo<TcpStream>| {
        TokioIo::new(Socket { stream: socket.into_inner(), unread: Bytes::new() })
    });
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(LARGEST_BUFFER)
        .build::<_, Body>(config.rustls_https_connector_with_connector(sockets)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// rustls asks for 4 KB at a time, a system call each. This reads ahead, and unlike a `BufReader`
/// holds no memory while it is idle.
struct Socket {
    stream: TcpStream,
    unread: Bytes,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            ready!(self.stream.poll_read_ready(context))?;
            let mut fresh = Vec::with_capacity(READ_AHEAD);
            ready!(pin!(self.stream.read_buf(&mut fresh)).poll(context))?;
            self.unread = fresh.into();
        }
        // Taking all of it frees the buffer.
        let count = self.unread.len().min(out.remaining());
        let rest =
            if count < self.unread.len() { self.unread.slice(count..) } else { Bytes::new() };
        out.put_slice(&std::mem::replace(&mut self.unread, rest)[..count]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    /// Sent one by one, TLS records would each wait for the last one's acknowledgement.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
