//! The URL of a server or a proxy, with the user and password taken out of it.
//!
//! The `url` crate would drop `:443` and put the host in lower case. The address as it was typed is
//! part of a cluster's stored identity.

use std::net::IpAddr;

use http::Uri;
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub struct Address {
    /// Has a scheme and a host, and is safe to show.
    pub url: Uri,
    pub login: Option<(String, String)>,
}

impl Address {
    /// With no scheme it is `http`, as in Go.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let rest = rest.split(['?', '#']).next()?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let url: Uri = format!("{}://{host}/{path}", scheme.to_ascii_lowercase()).parse().ok()?;
        // What stands in a port's place may be the start of a password with a slash in it.
        let has_valid_port = url.port_u16().is_some() || url.host()? == host.trim_end_matches(':');
        if url.host()?.is_empty() || !has_valid_port {
            return None;
        }
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        Some(Self { url, login: (!login.is_empty()).then(|| (decode(user), decode(password))) })
    }

    pub fn scheme(&self) -> &str {
        self.url.scheme_str().unwrap_or_default()
    }

    /// An IPv6 address comes without its brackets.
    pub fn host(&self) -> &str {
        self.url.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host().parse().ok().map(|ip: IpAddr| ip.to_canonical())
    }

    pub fn is_loopback(&self) -> bool {
        self.host().eq_ignore_ascii_case("localhost")
            || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    pub fn port(&self) -> u16 {
        self.url.port_u16().unwrap_or(match self.scheme() {
            "http" => 80,
            "https" => 443,
            _ => 1080,
        })
    }
}
