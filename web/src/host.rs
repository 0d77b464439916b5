//! Hosts, and which of them are this machine.

use std::net::IpAddr;

use url::Host;

/// Reads `host` or `host:port`, as a browser would. Every character must belong to one of the two, so that neither
/// `localhost:1@elsewhere` nor `localhost/x` passes for `localhost`.
pub fn host_and_port(text: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = text.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((text, ""));
    let port = if port.is_empty() { None } else { Some(port.parse().ok()?) };
    Some((Host::parse(host).ok()?, port))
}

/// Whether the host is `localhost` or a loopback address. No other name counts, since DNS could lead it elsewhere.
pub fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => is_loopback_address((*address).into()),
        Host::Ipv6(address) => is_loopback_address((*address).into()),
    }
}

/// Whether the address is loopback, also where it is an IPv4 address written as IPv6.
pub fn is_loopback_address(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_the_same_in_a_header_and_in_a_url() {
        let judge = |text: &str| {
            let in_url = crate::parse(&format!("http://{text}/")).is_ok_and(|url| crate::is_local(&url));
            (host_and_port(text).is_some_and(|(host, _)| is_loopback(&host)), in_url)
        };
        for text in ["localhost", "LocalHost:80", "127.0.0.1:", "127.9.9.9", "127.1", "[::1]:1", "[::ffff:127.0.0.1]"] {
            assert_eq!(judge(text), (true, true), "{text}");
        }
        for text in ["localhost.example", "127.0.0.1.example", "0.0.0.0", "::1", "localhost:1@a", "localhost:x", ""] {
            assert_eq!(judge(text), (false, false), "{text}");
        }
        for text in ["localhost/x", "a@localhost", "localhost?", "localhost#", "localhost\\a", "local host"] {
            assert_eq!(host_and_port(text), None, "{text}");
        }
    }
}
