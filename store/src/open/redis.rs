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
    /// Empty, or from the `?` or `#` on.
    parameters: &'a str,
}

/// `rest` is what follows the colon of the scheme `kind`.
fn split<'a>(kind: &'a str, rest: &'a str) -> Option<Parts<'a>> {
    let rest = rest.strip_prefix("//")?;
    let (rest, parameters) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let hosts: Vec<_> = hosts.split(',').map(str::trim).collect();
    // A later `@` means that a password was cut short, and that its rest would be taken for a name.
    let is_sound = !hosts.contains(&"") && !path.contains('@') && !parameters.contains('@');
    is_sound.then_some(Parts {
        scheme: kind.split_once('+')?.0,
        credentials,
        hosts,
        path: path.trim_end_matches('/'),
        parameters,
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
    let Parts { scheme, credentials, hosts, path, parameters } =
        split(kind, rest).filter(|parts| !parts.path.is_empty())?;
    // A password in the query may have a bare `#`, so only this fragment is one.
    let (query, fragment) = parameters.split_at(parameters.strip_suffix("#insecure").unwrap_or(parameters).len());
    let (mut user, mut password, mut of_both, mut of_primary) = ("", "", Vec::new(), Vec::new());
    for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=')? {
            ("sentinel_username", value) => user = value,
            ("sentinel_password", value) => password = value,
            (name, _) if name == "tls" || name.starts_with("ssl") => of_both.push(pair),
            _ => of_primary.push(pair),
        }
    }
    let ending = |pairs: &[&str]| format!("{}{}{fragment}", if pairs.is_empty() { "" } else { "?" }, pairs.join("&"));
    // These characters are valid in a query, but would end the credentials part of a URL.
    let escape = |text: &str| text.replace('/', "%2F").replace('?', "%3F").replace('#', "%23").replace(':', "%3A");
    let own = if user.is_empty() && password.is_empty() {
        String::new()
    } else {
        format!("{}:{}@", escape(user), escape(password))
    };
    let sentinel = |host: &str| {
        let has_port = host.contains(':') && !host.ends_with(']');
        format!("{scheme}://{own}{host}{}{}", if has_port { "" } else { ":26379" }, ending(&of_both))
    };
    let primary = format!("{scheme}://{credentials}{path}{}", ending(&[&of_both[..], &of_primary].concat()));
    Some((hosts.into_iter().map(sentinel).collect(), primary))
}

#[cfg(feature = "redis-cluster")]
pub async fn cluster(kind: &str, rest: &str) -> Result<RedisStore, StoreError> {
    let parts = split(kind, rest).filter(|parts| matches!(parts.path, "" | "0"));
    let Parts { scheme, credentials, hosts, path, parameters } = parts.ok_or_else(|| {
        StoreError::lasting(
            "unusable Cluster URL; write redis+cluster://[user:password@]host[:port],host[:port] with special \
             characters percent-encoded, and no database",
        )
    })?;
    let nodes: Vec<_> = hosts.iter().map(|host| format!("{scheme}://{credentials}{host}/{path}{parameters}")).collect();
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

    #[test]
    fn the_sentinels_share_only_the_parameters_of_tls() {
        let urls = sentinel_urls("redis+sentinel", "//a/shop?db=2&ssl=true&password=p#insecure").unwrap();
        assert_eq!(urls.0, ["redis://a:26379?ssl=true#insecure"]);
        assert_eq!(urls.1, "redis://shop?ssl=true&db=2&password=p#insecure");
    }
}
