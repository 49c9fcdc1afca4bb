//! Chooses a proxy by Go's rules, which kubectl follows.
//!
//! hyper-util's `Matcher` follows curl's: in `NO_PROXY` it knows no port and no `*.example.com`, and
//! its `*` leaves out a server that is given by its address.

use std::net::IpAddr;

use ipnet::IpNet;
use kube::config::Cluster;

use super::address::Address;
use super::failure::ConnectError;
use super::kubeconfig::Entry;

const NOT_A_PROXY: &str = "is not a valid http, https or socks5 URL";

/// `environment` gives a variable's value.
pub fn choose(
    cluster: &Entry<Cluster>,
    server: &Address,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Address>, ConnectError> {
    // The kubeconfig's own proxy has no exceptions.
    if let Some(url) = &cluster.value.proxy_url {
        return parse(url).map(Some).ok_or_else(|| cluster.error("proxy-url", NOT_A_PROXY));
    }
    let variable = |name: &str| {
        let values = [environment(name), environment(&name.to_lowercase())];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let name = if server.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let Some(url) = variable(name) else { return Ok(None) };
    if is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) {
        return Ok(None);
    }
    parse(&url).map(Some).ok_or_else(|| ConnectError(format!("{name} {NOT_A_PROXY}")))
}

fn parse(url: &str) -> Option<Address> {
    Address::parse(url)
        .filter(|proxy| matches!(proxy.scheme(), "http" | "https" | "socks5" | "socks5h"))
}

/// An entry that makes no sense matches nothing.
fn is_exempt(server: &Address, no_proxy: &str) -> bool {
    let (host, ip) = (server.host().to_lowercase(), server.ip());
    if server.is_loopback() {
        return true;
    }
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (name, port) = split_port(entry);
        if !port.is_empty() && port.parse() != Ok(server.port()) {
            return false;
        }
        match ip {
            Some(ip) => name.parse().is_ok_and(|listed: IpAddr| listed.to_canonical() == ip),
            None => is_in_domain(&host, name),
        }
    };
    no_proxy.to_lowercase().split(',').map(str::trim).any(|entry| entry == "*" || matches(entry))
}

fn split_port(entry: &str) -> (&str, &str) {
    let is_bare_ipv6 = entry.parse::<IpAddr>().is_ok();
    let (name, port) = entry.rsplit_once(':').filter(|_| !is_bare_ipv6).unwrap_or((entry, ""));
    (name.trim_matches(['[', ']']), port)
}

/// `example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only those.
fn is_in_domain(host: &str, entry: &str) -> bool {
    let domain = entry.strip_prefix("*.").or(entry.strip_prefix('.')).unwrap_or(entry);
    !domain.is_empty() && (host == entry || host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let mut cluster = Entry::<Cluster>::default();
        cluster.value.proxy_url = (!proxy_url.is_empty()).then(|| proxy_url.into());
        let environment = |wanted: &str| {
            variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string())
        };
        let proxy = choose(&cluster, &Address::parse(server).unwrap(), environment).unwrap()?;
        Some(format!("{} {} {}", proxy.scheme(), proxy.host(), proxy.port()))
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("localhost:6443", "", true),
            ("127.0.0.2:6443", "", true),
            ("[::1]:6443", "", true),
            ("api.example.com", "", false),
            ("api.example.com", "a,*", true),
            ("api.example.com", ",, <local>,:443,.,*.,a/b", false),
            ("api.example.com", ",<local>, Example.COM ,", true),
            ("example.com", "example.com", true),
            ("example.com", ".example.com,*.example.com", false),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com", true),
            ("notexample.com", "example.com", false),
            ("api.example.com", "example.com:443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("192.0.2.1:6443", "192.0.2.1", true),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1:443,192.0.2.10,2.1", false),
            ("192.0.2.1:6443", "192.0.2.9/24", true),
            ("192.0.2.1:6443", "198.51.100.0/24", false),
            ("[2001:db8::1]:6443", "2001:db8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "2001:db8::/32", true),
        ] {
            let variables = [("HTTPS_PROXY", "proxy:3128"), ("no_proxy", no_proxy)];
            let proxy = chosen(&format!("https://{server}"), "", &variables);
            assert_eq!(proxy.is_none(), is_direct, "{server} with NO_PROXY={no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfig_comes_first_and_then_the_variable_for_the_servers_scheme() {
        let both = [("HTTPS_PROXY", ""), ("https_proxy", "a:1"), ("HTTP_PROXY", "https://b")];
        assert_eq!(chosen("https://api", "", &both).unwrap(), "http a 1");
        assert_eq!(chosen("http://api", "", &both).unwrap(), "https b 443");
        assert_eq!(chosen("https://api", "", &both[2..]), None);
        let own = chosen("https://localhost", "socks5://u:p@c", &[("NO_PROXY", "*"), both[1]]);
        assert_eq!(own.unwrap(), "socks5 c 1080");
    }
}
