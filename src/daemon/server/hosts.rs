//! The host names under which a loopback listener answers.
//!
//! Any web site can point its own name at 127.0.0.1, and have a visitor's browser read what is
//! served there (DNS rebinding). Such a request still carries the site's name.

use std::net::IpAddr;

use http::header::{ACCEPT_LANGUAGE, HOST, USER_AGENT};
use http::request::Parts;
use http::uri::Authority;
use wildmatch::WildMatch;

pub struct AllowedHosts(Vec<WildMatch>);

impl AllowedHosts {
    pub fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(&normalize(pattern))).collect())
    }

    /// A request that names no host is not a browser's.
    pub(super) fn allow(&self, request: &Parts) -> bool {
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
pub(super) fn is_from_browser(request: &Parts) -> bool {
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
