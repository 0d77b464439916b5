//! From one URL with several hosts to the URLs that Sentinel and Cluster are given. Credentials are
//! passed on still percent-encoded.

use crate::{RedisStore, StoreError};

struct Parts<'a> {
    /// `redis` or `rediss`.
    scheme: &'a str,
    /// Empty, or ending in `@`.
    credentials: &'a str,
    hosts: Vec<&'a str>,
    path: &'a str,
    query: &'a str,
}

/// `rest` is what follows the colon of the scheme `kind`.
fn split<'a>(kind: &'a str, rest: &'a str) -> Option<Parts<'a>> {
    let rest = rest.strip_prefix("//")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let hosts: Vec<_> = hosts.split(',').map(str::trim).collect();
    // A later `@` means that a password was cut short, and that its rest would be taken for a name.
    let is_sound = !hosts.contains(&"") && !path.contains('@') && !query.contains('@');
    is_sound.then_some(Parts {
        scheme: kind.split_once('+')?.0,
        credentials,
        hosts,
        path: path.trim_end_matches('/'),
        query,
    })
}

#[cfg(feature = "redis-sentinel")]
pub async fn sentinel(kind: &str, rest: &str) -> Result<RedisStore, StoreError> {
    let (sentinels, primary) = sentinel_urls(kind, rest).ok_or_else(|| {
        StoreError::lasting(
            "unusable Sentinel URL; write redis+sentinel://[user:password@]host[:port],host[:port]/service[/db]\
             [?sentinel_username=…&sentinel_password=…] with special characters percent-encoded",
        )
    })?;
    RedisStore::connect_sentinel(sentinels, primary).await
}

#[cfg(feature = "redis-sentinel")]
fn sentinel_urls(kind: &str, rest: &str) -> Option<(Vec<String>, String)> {
    let Parts { scheme, credentials, hosts, path, query } = split(kind, rest).filter(|parts| !parts.path.is_empty())?;
    let (mut user, mut password) = ("", "");
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=')? {
            ("sentinel_username", value) => user = value,
            ("sentinel_password", value) => password = value,
            _ => return None,
        }
    }
    // These characters are valid in a query, but would end the credentials part of a URL.
    let escape = |text: &str| text.replace('/', "%2F").replace('?', "%3F").replace('#', "%23").replace(':', "%3A");
    let own = if query.is_empty() { String::new() } else { format!("{}:{}@", escape(user), escape(password)) };
    let sentinel = |host: &str| {
        let has_port = host.contains(':') && !host.ends_with(']');
        format!("{scheme}://{own}{host}{}", if has_port { "" } else { ":26379" })
    };
    Some((hosts.into_iter().map(sentinel).collect(), format!("{scheme}://{credentials}{path}")))
}

#[cfg(feature = "redis-cluster")]
pub async fn cluster(kind: &str, rest: &str) -> Result<RedisStore, StoreError> {
    let parts = split(kind, rest).filter(|parts| matches!(parts.path, "" | "0") && parts.query.is_empty());
    let Parts { scheme, credentials, hosts, .. } = parts.ok_or_else(|| {
        StoreError::lasting(
            "unusable Cluster URL; write redis+cluster://[user:password@]host[:port],host[:port] with special \
             characters percent-encoded, and no database or parameters",
        )
    })?;
    let nodes: Vec<_> = hosts.iter().map(|host| format!("{scheme}://{credentials}{host}")).collect();
    RedisStore::connect_cluster(nodes).await
}

#[cfg(all(test, feature = "redis-sentinel"))]
mod tests {
    use super::*;

    #[test]
    fn sentinels_and_data_nodes_each_get_their_own_credentials() {
        let urls = sentinel_urls("rediss+sentinel", "//u:p%40,@a, b:1,[::1]/Shop/2?sentinel_password=s/t").unwrap();
        assert_eq!(urls.0, ["rediss://:s%2Ft@a:26379", "rediss://:s%2Ft@b:1", "rediss://:s%2Ft@[::1]:26379"]);
        assert_eq!(urls.1, "rediss://u:p%40,@Shop/2");
    }
}
