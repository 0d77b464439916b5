//! Parses Redis URLs. No error quotes a value, since it can be a password.
//!
//! The `redis` crate passes over the parameters that it does not know, such as those that ask for TLS or name a
//! database. So each is taken here, and any that is left over is refused.

use std::{collections::BTreeMap, fmt::Display};

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, RedisError};

use crate::StoreError;

pub type Address = (String, u16);

const FORM: &str = "write redis://[user][:password]@host[:port][/db] with special characters percent-encoded, or \
    rediss:// with the feature `redis-tls`";

/// Other clients' names for the same parameters.
const ALIASES: [(&str, &str); 3] = [("tls", "ssl"), ("user", "username"), ("pass", "password")];

pub fn refusal(why: impl Display) -> StoreError {
    StoreError::refused(format!("unusable Redis URL: {why}"))
}

/// The cause is left out, since it can quote the URL.
pub fn unusable(_: RedisError) -> StoreError {
    refusal(FORM)
}

/// It has no `Debug`, since it can hold the password.
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn add(&mut self, name: &str, value: &str) -> Result<(), StoreError> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, own)| own);
        match self.0.insert(name.into(), value.into()) {
            Some(earlier) if earlier != value => Err(refusal(format!("it gives `{}` two values", name.escape_debug()))),
            _ => Ok(()),
        }
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// An empty value is refused too, so that a template whose value went missing turns nothing off.
    pub fn take_switch(&mut self, name: &str) -> Result<Option<bool>, StoreError> {
        let read = |value: String| match &*value.to_ascii_lowercase() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(refusal(format!("`{name}` must be true or false"))),
        };
        self.take(name).map(read).transpose()
    }

    fn finish(self) -> Result<(), StoreError> {
        match self.0.first_key_value() {
            None => Ok(()),
            // A password with a bare `?` ends the URL early, and its rest would be quoted as a name.
            Some(_) if self.0.iter().any(|(name, value)| name.contains('@') || value.contains('@')) => {
                Err(refusal(FORM))
            }
            Some((name, _)) if name.starts_with("ssl_") && !cfg!(feature = "redis-tls") => {
                Err(refusal(format!("`{}` needs TLS, and mrtr's feature `redis-tls`", name.escape_debug())))
            }
            Some((name, _)) => Err(refusal(format!("the parameter `{}` is not supported", name.escape_debug()))),
        }
    }
}

pub fn parse(text: &str) -> Result<ConnectionInfo, StoreError> {
    let mut url = redis::parse_redis_url(text.trim()).ok_or_else(|| refusal(FORM))?;
    let mut parameters = Parameters(BTreeMap::new());
    url.query_pairs().try_for_each(|(name, value)| parameters.add(&name, &value))?;
    match url.fragment() {
        None => {}
        // This is the `redis` crate's own spelling.
        Some("insecure") => parameters.add("ssl_cert_reqs", "none")?,
        Some(_) => return Err(refusal(FORM)),
    }
    url.set_query(None);
    url.set_fragment(None);

    let (is_socket, has_tls) = (url.scheme().ends_with("unix"), matches!(url.scheme(), "rediss" | "valkeys"));
    match parameters.take_switch("ssl")? {
        Some(true) if is_socket => return Err(refusal("`ssl` is true, and a Unix socket has no TLS")),
        Some(true) if !cfg!(feature = "redis-tls") => return Err(refusal("`ssl` needs mrtr's feature `redis-tls`")),
        Some(true) => url.set_scheme("rediss").map_err(|()| refusal(FORM))?,
        Some(false) if has_tls => return Err(refusal("its scheme asks for TLS, and `ssl` is false")),
        Some(false) | None => {}
    }
    let has_database = !is_socket && !url.path().trim_matches('/').is_empty();
    let info = with_settings(url.into_connection_info().map_err(unusable)?, has_database, &mut parameters)?;
    #[cfg(feature = "redis-tls")]
    let info = super::tls::configure(info, &mut parameters)?;
    parameters.finish()?;
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    Ok(info.set_tcp_settings(tcp))
}

/// Adds the database, the login and the protocol. A parameter may repeat what the rest of the URL says, and no more.
fn with_settings(
    info: ConnectionInfo,
    has_database: bool,
    parameters: &mut Parameters,
) -> Result<ConnectionInfo, StoreError> {
    // The documented ACLs do not allow `CLIENT SETINFO`, and each try would be logged as a violation.
    let mut settings = info.redis_settings().clone().set_skip_set_lib_name();
    let database = has_database.then(|| settings.db().to_string());
    for (name, value) in
        [("db", database.as_deref()), ("username", settings.username()), ("password", settings.password())]
    {
        value.map(|value| parameters.add(name, value)).transpose()?;
    }
    if let Some(database) = parameters.take("db") {
        settings = settings.set_db(database.parse::<u32>().map_err(|_| refusal("`db` must be a number"))?.into());
    }
    if let Some(user) = parameters.take("username") {
        settings = settings.set_username(user);
    }
    if let Some(password) = parameters.take("password") {
        settings = settings.set_password(password);
    }
    let protocol = match parameters.take("protocol").as_deref() {
        None | Some("2" | "resp2") => ProtocolVersion::RESP2,
        Some("3" | "resp3") => ProtocolVersion::RESP3,
        Some(_) => return Err(refusal("`protocol` must be 2 or 3")),
    };
    Ok(info.set_redis_settings(settings.set_protocol(protocol)))
}

#[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
pub fn parse_all(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<ConnectionInfo>, StoreError> {
    urls.into_iter().map(|url| parse(url.as_ref())).collect()
}

pub fn host_and_port(address: &ConnectionAddr) -> Option<Address> {
    match address {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => Some((host.clone(), *port)),
        _ => None,
    }
}

/// The same settings, those of TLS included, for the server at this address.
pub fn moved_to(settings: &ConnectionInfo, address: &Address) -> ConnectionInfo {
    let mut target = settings.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut target {
        (*host, *port) = address.clone();
    }
    settings.clone().set_addr(target)
}
