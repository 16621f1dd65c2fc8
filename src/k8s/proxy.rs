//! Which proxy leads to the API server, by Go's rules. reqwest's and kube's each differ from those over
//! loopback, ports, leading dots or subdomains.

use std::{env, net::IpAddr};

use ipnet::IpNet;
use reqwest::Url;

use super::ConnectError;
use crate::util::transport::Proxy;

/// The kubeconfig's `proxy-url`, else what the variables say. `NO_PROXY` is only about those.
pub(super) fn select(proxy_url: Option<String>, server: &Url) -> Result<Option<Proxy>, ConnectError> {
    let (host, port) = (server.host_str().unwrap_or_default(), server.port_or_known_default());
    let (_, exceptions) = variable("NO_PROXY").unwrap_or_default();
    let from_variable = variable(&format!("{}_PROXY", server.scheme().to_uppercase()))
        .filter(|_| !is_direct(host, port.unwrap_or_default(), &exceptions));
    let named = proxy_url.map(|url| ("proxy-url".into(), url)).or(from_variable);
    named.map(|(name, url)| Proxy::parse(&url).map_err(|cause| ConnectError::Proxy(name, cause))).transpose()
}

/// The name and value of the upper-case variable, else of the lower-case one.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_lowercase()].into_iter().find_map(|name| {
        let value = env::var_os(&name).filter(|value| !value.is_empty())?;
        Some((name, value.to_string_lossy().into_owned()))
    })
}

fn is_direct(host: &str, port: u16, exceptions: &str) -> bool {
    let (host, ip) = (host.to_lowercase(), address(host));
    let covers = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (name, only_port) = match entry.rsplit_once(':') {
            Some(parts) if address(entry).is_none() => parts,
            _ => (entry, ""),
        };
        let is_named = if ip.is_some() { address(name) == ip } else { is_in_domain(&host, name) };
        entry == "*" || is_named && (only_port.is_empty() || only_port == port.to_string())
    };
    host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || exceptions.to_lowercase().split(',').map(str::trim).any(covers)
}

/// `corp.test` is that name and all below it. `.corp.test` and `*.corp.test` are only those below.
fn is_in_domain(host: &str, domain: &str) -> bool {
    match domain.strip_prefix("*.").or(domain.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}"))),
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let cases: [(&str, &[&str], &[&str]); 7] = [
            (
                "API.corp.test",
                &[
                    "*",
                    "corp.test",
                    ".corp.test",
                    "*.corp.test",
                    "api.CORP.test",
                    "a, corp.test:6443 ,",
                    "a b,,*",
                ],
                &[
                    "",
                    ",",
                    "orp.test",
                    ".api.corp.test",
                    "*corp.test",
                    "corp.test:443",
                    ":6443",
                    "a corp.test",
                ],
            ),
            ("api.test.", &["test."], &[",", "test"]),
            (
                "10.1.2.3",
                &["*", "10.1.2.3", "10.1.2.3:6443", "10.0.0.0/8", "10.9.9.9/8", "::ffff:10.1.2.3"],
                &["10.1.2.3:443", "10.0.0.0/16", "10.0.0.0/33", "2.3", ".3", "10.*"],
            ),
            (
                "[fd00::1]",
                &["fd00:0::1", "[FD00::1]:6443", "fd00::/8"],
                &["[fd00::1]:443", "fd00::2", "0.0.0.0/0"],
            ),
            ("localhost", &[""], &[]),
            ("127.8.9.1", &[""], &[]),
            ("[::1]", &[""], &[]),
        ];
        for (host, direct, proxied) in cases {
            for list in direct.iter().chain(proxied) {
                assert_eq!(is_direct(host, 6443, list), direct.contains(list), "{host} with {list:?}");
            }
        }
    }
}
