//! Parses Redis URLs. No error quotes a URL, since it can hold a password.

use redis::{ConnectionInfo, IntoConnectionInfo, RedisError};

use crate::StoreError;

#[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
pub type Address = (String, u16);

/// The cause is left out, since it can quote the URL, and the URL can hold a password.
pub fn unusable(_: RedisError) -> StoreError {
    StoreError::refused(
        "unusable Redis URL; write redis://[user][:password]@host[:port][/db] with special characters \
         percent-encoded, or rediss:// with the feature `redis-tls`",
    )
}

pub fn parse(url: &str) -> Result<ConnectionInfo, StoreError> {
    let info = url.trim().into_connection_info().map_err(unusable)?;
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    // The documented ACLs do not allow `CLIENT SETINFO`, and each try would be logged as a violation.
    let settings = info.redis_settings().clone().set_skip_set_lib_name();
    Ok(info.set_tcp_settings(tcp).set_redis_settings(settings))
}

#[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
pub fn parse_all(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<ConnectionInfo>, StoreError> {
    urls.into_iter().map(|url| parse(url.as_ref())).collect()
}

#[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
pub fn host_and_port(address: &redis::ConnectionAddr) -> Option<Address> {
    use redis::ConnectionAddr::{Tcp, TcpTls};
    match address {
        Tcp(host, port) | TcpTls { host, port, .. } => Some((host.clone(), *port)),
        _ => None,
    }
}
