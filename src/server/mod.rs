//! Plumbline's own HTTP routes.

mod api;
pub mod connections;
pub mod intake;
mod liveness;
mod site;

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

pub use site::Site;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct BindError {
    address: SocketAddr,
    cause: std::io::Error,
}

/// `[::]` stands for every address, also on a machine without IPv6.
pub fn bind(address: SocketAddr) -> Result<TcpListener, BindError> {
    let bound = TcpListener::bind(address).or_else(|error| {
        let is_taken = matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied);
        if address.ip() == Ipv6Addr::UNSPECIFIED && !is_taken {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port()))
        } else {
            Err(error)
        }
    });
    let ready = bound.and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    ready.map_err(|cause| BindError { address, cause })
}

/// `timeout` is how long a client may take to send a request.
pub async fn serve(
    listener: TcpListener,
    site: Site,
    timeout: Duration,
) -> std::io::Result<Infallible> {
    let (listener, site) = (tokio::net::TcpListener::from_std(listener)?, Arc::new(site));
    let answer = move |request: http::Request<_>| {
        let (site, (head, _)) = (site.clone(), request.into_parts());
        async move { site.answer(&head).await }
    };
    Ok(connections::serve(listener, timeout, |stream| async { Ok(stream) }, answer).await)
}
