//! The hosts to which plain HTTP is safe, because it never leaves this machine.

use std::net::IpAddr;

/// `host` is written as in a URL, so an IPv6 address is in brackets.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
