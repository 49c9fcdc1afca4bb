//! The addresses at which the page and the metrics are served.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct BindError {
    address: SocketAddr,
    cause: io::Error,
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

pub struct Listeners {
    pub addresses: Addresses,
    pub(super) sockets: Vec<TcpListener>,
}

#[derive(Clone, Copy)]
pub struct Addresses {
    pub page: SocketAddr,
    /// For the metrics and the probes alone.
    pub metrics: Option<SocketAddr>,
}

impl Listeners {
    /// The kernel gives a port either to every address or to single ones. So where one address
    /// includes the other they share a socket, and [`Addresses::is_for_metrics`] tells them apart.
    pub fn bind(page: SocketAddr, metrics: Option<SocketAddr>) -> Result<Self, BindError> {
        let open = |address| {
            let socket = bind(address)?;
            let bound = socket.local_addr().map_err(|cause| BindError { address, cause })?;
            Ok((socket, bound))
        };
        let (sockets, page, metrics) = match metrics {
            Some(address) if address == page && page.port() != 0 => {
                let cause = io::Error::other("--listen and --metrics-listen must differ");
                return Err(BindError { address, cause });
            }
            Some(metrics) if includes(metrics, page) => (vec![bind(metrics)?], page, Some(metrics)),
            Some(metrics) if includes(page, metrics) => (vec![bind(page)?], page, Some(metrics)),
            _ => {
                let (socket, page) = open(page)?;
                let (second, metrics) = metrics.map(open).transpose()?.unzip();
                ([socket].into_iter().chain(second).collect(), page, metrics)
            }
        };
        Ok(Self { addresses: Addresses { page, metrics }, sockets })
    }
}

impl Addresses {
    /// Of two addresses that both lead there, the narrower one decides.
    pub(super) fn is_for_metrics(self, dialled: SocketAddr) -> bool {
        let dialled = SocketAddr::new(dialled.ip().to_canonical(), dialled.port());
        let is_at = |address: SocketAddr| {
            (address.ip().to_canonical(), address.port()) == (dialled.ip(), dialled.port())
                || includes(address, dialled)
        };
        // A proxy or a port-forward that dials `localhost` may get either.
        let localhost = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
        let is_page = is_at(self.page)
            || dialled.port() == self.page.port()
                && [self.page, dialled].iter().all(|address| localhost.contains(&address.ip()));
        let metrics = self.metrics.filter(|metrics| is_at(*metrics));
        metrics.is_some_and(|metrics| !(is_page && includes(metrics, self.page)))
    }
}

fn includes(wide: SocketAddr, narrow: SocketAddr) -> bool {
    wide.port() == narrow.port()
        && wide.port() != 0
        && wide.ip().is_unspecified()
        && (wide.is_ipv6() || narrow.is_ipv4())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_belongs_to_the_narrowest_address_that_it_matches() {
        for (page, metrics, dialled, is_for_metrics) in [
            ("127.0.0.1:1", "[::]:1", "[::ffff:127.0.0.1]:1", false),
            ("127.0.0.1:1", "[::]:1", "127.0.0.1:1", false),
            ("127.0.0.1:1", "[::]:1", "[::1]:1", false),
            ("127.0.0.1:1", "[::]:1", "[::ffff:192.0.2.1]:1", true),
            ("127.0.0.1:1", "[::]:1", "[2001:db8::1]:1", true),
            ("127.0.0.1:1", "[::]:1", "[::ffff:127.0.0.2]:1", true),
            ("127.0.0.1:1", "0.0.0.0:1", "192.0.2.1:1", true),
            ("127.0.0.1:1", "192.0.2.1:1", "192.0.2.1:1", true),
            ("127.0.0.1:1", "192.0.2.1:1", "127.0.0.1:1", false),
            ("127.0.0.1:1", "[::1]:1", "[::1]:1", true),
            ("127.0.0.1:1", "[::]:2", "[::ffff:127.0.0.1]:2", true),
            ("[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1", true),
            ("[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.2]:1", false),
            ("[::]:1", "[::]:2", "[2001:db8::1]:1", false),
        ] {
            let addresses =
                Addresses { page: page.parse().unwrap(), metrics: metrics.parse().ok() };
            let actual = addresses.is_for_metrics(dialled.parse().unwrap());
            assert_eq!(actual, is_for_metrics, "{page} {metrics} {dialled}");
        }
    }
}
