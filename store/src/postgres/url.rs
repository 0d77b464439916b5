//! From a URL, and libpq's environment variables, to parameters by name.
//!
//! tokio-postgres has a parser too, but it rejects the parameters that verify a server, and its
//! errors can quote a part of a password that was not percent-encoded.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::StoreError;

/// What libpq reads where the URL is silent. Those that ask for protection that we cannot give are
/// here too, so that they are refused like their parameters and never ignored.
const VARIABLES: [(&str, &str); 25] = [
    ("PGAPPNAME", "application_name"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGDATABASE", "dbname"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGOPTIONS", "options"),
    ("PGPASSWORD", "password"),
    ("PGPORT", "port"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSERVICE", "service"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGUSER", "user"),
];

/// It has no `Debug`, since it holds the password.
pub struct Parameters(BTreeMap<String, String>);

/// `why` may name a parameter, and never quotes a value.
pub fn unusable(why: impl std::fmt::Display) -> StoreError {
    StoreError::lasting(format!("unusable Postgres URL: {why}"))
}

fn malformed() -> StoreError {
    unusable(
        "write postgres://[user[:password]@]host[:port][/database][?name=value&…] with special characters \
         percent-encoded",
    )
}

fn decode(text: &str) -> Result<String, StoreError> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or_else(malformed)
}

/// Splits `host`, `host:port`, `[address]` or `[address]:port`.
fn host_and_port(text: &str) -> Option<(&str, &str)> {
    let (host, port) = match text.strip_prefix('[').map(|rest| rest.split_once(']')) {
        Some(Some((address, ""))) => (address, ""),
        Some(bracketed) => bracketed.and_then(|(address, rest)| Some((address, rest.strip_prefix(':')?)))?,
        None => text.split_once(':').unwrap_or((text, "")),
    };
    port.bytes().all(|byte| byte.is_ascii_digit()).then_some((host, port))
}

impl Parameters {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, StoreError> {
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(malformed)?;
        if !["postgres", "postgresql"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err(malformed());
        }
        // As in libpq, a password can hold a bare `?` but not a bare `/`.
        let (credentials, rest) = match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => ("", rest),
        };
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (addresses, database) = rest.split_once('/').unwrap_or((rest, ""));
        // These are the marks of a URL that was split in the wrong place. Going on could send a part
        // of the password out as a name, and bring it back in an error.
        if user.contains('?') || database.contains('@') || query.split('&').any(has_a_stray_at) {
            return Err(malformed());
        }
        let (hosts, ports): (Vec<_>, Vec<_>) =
            addresses.split(',').map(host_and_port).collect::<Option<_>>().ok_or_else(malformed)?;

        let mut parameters = Self(BTreeMap::new());
        for (name, parameter) in VARIABLES {
            parameters.set(parameter, variable(name).unwrap_or_default());
        }
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        for (name, value) in
            [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
        {
            parameters.set(name, decode(value)?);
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            match (&*decode(name)?, decode(value)?) {
                // libpq accepts this spelling from JDBC.
                ("ssl", value) if value == "true" => parameters.set("sslmode", "require".into()),
                // A template whose value went missing must not quietly turn verification off.
                ("sslmode", value) if value.is_empty() => return Err(unusable("`sslmode` is empty")),
                (name, value) => parameters.set(name, value),
            }
        }
        Ok(parameters)
    }

    fn set(&mut self, name: &str, value: String) {
        if !value.is_empty() {
            self.0.insert(name.into(), value);
        }
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Fails if a parameter has not been taken, since ignoring it could leave out a protection.
    pub fn finish(self) -> Result<(), StoreError> {
        let Some(name) = self.0.keys().next() else { return Ok(()) };
        let variable = VARIABLES.iter().find(|(_, parameter)| parameter == name);
        let also = variable.map(|(variable, _)| format!(" (or the variable {variable})")).unwrap_or_default();
        Err(unusable(format!("the parameter `{}`{also} is not supported", name.escape_debug())))
    }
}

/// Whether a pair of the query has an `@` that suggests a badly split URL. One is fine in the value of a known
/// parameter, as in `user=me@server`.
fn has_a_stray_at(pair: &str) -> bool {
    let name = pair.split('=').next().unwrap_or_default();
    pair.contains('@') && VARIABLES.iter().all(|(_, parameter)| *parameter != name)
}
