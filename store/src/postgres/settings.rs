//! Where and how to connect, as a URL's parameters say.

use std::{num::NonZero, path::Path, time::Duration};

use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    tls,
    url::{Parameters, unusable},
};
use crate::StoreError;

const POOL_SIZE: usize = 8;

/// tokio-postgres gives these the meaning that libpq does.
const PASSED_ON: [&str; 12] = [
    "application_name",
    "channel_binding",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "options",
    "password",
    "sslnegotiation",
    "tcp_user_timeout",
    "user",
];

pub struct Settings {
    /// One for each host, in the URL's order. Never empty.
    pub hosts: Vec<Config>,
    pub tls: MakeRustlsConnect,
    pub connect_timeout: Option<Duration>,
    pub pool_size: usize,
}

fn parsed<T: std::str::FromStr>(name: &str, value: &str) -> Result<T, StoreError> {
    value.parse().map_err(|_| unusable(format!("the value of `{name}` is not valid")))
}

impl Settings {
    /// Blocks, since it reads certificates. `home` is where libpq would look for `.postgresql`.
    pub fn new(mut parameters: Parameters, home: Option<&Path>) -> Result<Self, StoreError> {
        let mut common = passed_on(&mut parameters)?;
        let (mode, tls) = tls::configure(&mut parameters, home)?;
        common.ssl_mode(mode);
        if parameters
            .take("target_session_attrs")
            .is_some_and(|value| !["any", "primary", "read-write"].contains(&&*value))
        {
            return Err(unusable("`target_session_attrs` must allow a primary, since a standby can be behind"));
        }
        common.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if parameters.take("gssencmode").is_some_and(|value| !["disable", "prefer"].contains(&&*value)) {
            return Err(unusable("`gssencmode` can be only disable or prefer, since GSSAPI is not supported"));
        }
        let seconds = parameters.take("connect_timeout").map(|value| parsed::<u16>("connect_timeout", &value));
        let pool_size = parameters.take("pool_max_conns").map(|value| parsed::<NonZero<u16>>("pool_max_conns", &value));
        let hosts = hosts(&mut parameters, &common);
        parameters.finish()?;
        Ok(Self {
            hosts: hosts?,
            tls,
            connect_timeout: seconds
                .transpose()?
                .filter(|seconds| *seconds > 0)
                .map(|seconds| Duration::from_secs(seconds.into())),
            pool_size: pool_size.transpose()?.map_or(POOL_SIZE, |size| size.get().into()),
        })
    }
}

fn passed_on(parameters: &mut Parameters) -> Result<Config, StoreError> {
    let mut text = String::from("application_name=mrtr");
    for name in PASSED_ON {
        // libpq has another name for this one.
        let value = parameters.take(if name == "keepalives_retries" { "keepalives_count" } else { name });
        if let Some(value) = value {
            let pair = format!(" {name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
            parsed::<Config>(name, &pair)?;
            text += &pair;
        }
    }
    parsed("the URL", &text)
}

fn hosts(parameters: &mut Parameters, common: &Config) -> Result<Vec<Config>, StoreError> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"]
        .map(|name| parameters.take(name).map_or(Vec::new(), |list| list.split(',').map(String::from).collect()));
    let names = if names.is_empty() { &addresses } else { &names };
    if names.is_empty() || names.iter().any(String::is_empty) {
        return Err(unusable("it names no host; for a Unix socket, add ?host=/its/folder"));
    }
    if ![0, 1, names.len()].contains(&ports.len()) || ![0, names.len()].contains(&addresses.len()) {
        return Err(unusable("`host`, `hostaddr` and `port` are lists of different lengths"));
    }
    let host = |(index, name): (usize, &String)| {
        let mut config = common.clone();
        config.host(name);
        if let Some(port) = ports.get(index).or(ports.first()).filter(|port| !port.is_empty()) {
            config.port(parsed("port", port)?);
        }
        match addresses.get(index) {
            Some(address) => _ = config.hostaddr(parsed("hostaddr", address)?),
            // Postgres has no TLS on a Unix socket, and libpq ignores `sslmode` there.
            None if name.starts_with('/') => _ = config.ssl_mode(SslMode::Disable),
            None => {}
        }
        Ok(config)
    };
    names.iter().enumerate().map(host).collect()
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    fn settings(url: &str, variables: &[(&str, &str)]) -> Result<Settings, StoreError> {
        let variable =
            |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
        Settings::new(Parameters::parse(url, variable)?, None)
    }

    fn refusal(url: &str, variables: &[(&str, &str)]) -> String {
        format!("{:?}", settings(url, variables).err().unwrap_or_else(|| panic!("{url} was accepted")))
    }

    #[test]
    fn each_host_gets_its_port_and_the_common_parts() {
        let url =
            " PostgreSQL://a%40b:p%2F'\\%20@s?@one,[::1]:6432,%2Frun/my%20db?sslmode=require&options=-c%20x%3Dy&\n";
        let hosts = settings(url, &[]).unwrap().hosts;
        let places: Vec<_> =
            hosts.iter().map(|host| (host.get_hosts(), host.get_ports(), host.get_ssl_mode())).collect();
        assert_eq!(places[0], (&[Host::Tcp("one".into())][..], &[][..], SslMode::Require));
        assert_eq!(places[1], (&[Host::Tcp("::1".into())][..], &[6432][..], SslMode::Require));
        assert_eq!(places[2].2, SslMode::Disable);
        for host in hosts {
            assert_eq!((host.get_user(), host.get_password()), (Some("a@b"), Some(&b"p/'\\ @s?"[..])));
            assert_eq!((host.get_dbname(), host.get_options()), (Some("my db"), Some("-c x=y")));
        }
    }

    #[test]
    fn the_query_outranks_the_rest_of_the_url_and_that_the_environment() {
        let variables = [("PGUSER", "c"), ("PGPASSWORD", "secret"), ("PGDATABASE", "c"), ("PGSSLMODE", "require")];
        let host = &settings("postgres://h/b?user=me@server&port=1", &variables).unwrap().hosts[0];
        assert_eq!((host.get_user(), host.get_dbname(), host.get_ports()), (Some("me@server"), Some("b"), &[1][..]));
        assert_eq!((host.get_password(), host.get_ssl_mode()), (Some(&b"secret"[..]), SslMode::Require));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (query, named) in [
            ("sslcrl=list", "`sslcrl` (or the variable PGSSLCRL) is not supported"),
            ("pgbouncer=true", "`pgbouncer` is not supported"),
            ("sslmode=verify", "sslmode"),
            ("sslmode=", "sslmode"),
            ("sslmode=verify-ca", "sslrootcert"),
            ("sslmode=verify-full", "sslrootcert=system"),
            ("sslmode=require&sslrootcert=system", "verify-full"),
            ("sslmode=require&sslrootcert=no-such-file", "sslrootcert"),
            ("sslcert=alone", "sslkey"),
            ("gssencmode=require", "gssencmode"),
            ("channel_binding=yes", "channel_binding"),
            ("target_session_attrs=standby", "target_session_attrs"),
            ("connect_timeout=soon", "connect_timeout"),
            ("pool_max_conns=0", "pool_max_conns"),
            ("port=70000", "port"),
            ("port=1,2", "lengths"),
        ] {
            let refusal = refusal(&format!("postgres://u:hunter2@h/db?{query}"), &[]);
            assert!(refusal.contains(named) && !refusal.contains("hunter2"), "{query}: {refusal}");
        }
        assert!(refusal("postgres://h", &[("PGREQUIREAUTH", "scram-sha-256")]).contains("PGREQUIREAUTH"));
        assert!(refusal("postgres:///db", &[]).contains("no host"));
    }

    #[test]
    fn a_password_that_is_not_encoded_is_never_quoted() {
        for url in [
            "postgres://u:hunter/hunter@h/db",
            "postgres://u:12/hunter@h/db",
            "postgres://u:12/x?hunter=hunter@h/db",
            "postgres://u:x@hunter/x?hunter=hunter@h/db",
            "postgres://h?password=hunter@hunter",
            "postgres://h/db?password=hunter&hunter",
            "postgres://u:hunter%ff@h",
            "postgres://u:hunter",
            "host=h password=hunter",
            "mysql://u:hunter@h",
        ] {
            let refusal = refusal(url, &[]);
            assert!(refusal.contains("percent-encoded") && !refusal.contains("hunter"), "{url}: {refusal}");
        }
    }
}
