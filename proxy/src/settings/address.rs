//! Where the proxy listens, and where others find it.

use std::net::{SocketAddr, ToSocketAddrs};

use mrtr_web::Url;

use super::{
    Place,
    shape::{File, Text},
    source::Source,
};
use crate::Error;

pub struct Listen {
    pub address: SocketAddr,
    pub place: Place,
    /// The file's `public_url`, or else the URL of `address`.
    pub public_url: PublicUrl,
    /// Whether any `Host` is allowed: callers are authenticated, or the names under which the proxy is reached are
    /// unknown.
    pub has_any_host: bool,
    pub origins: Vec<String>,
}

#[derive(Clone)]
pub struct PublicUrl {
    pub origin: String,
    /// Empty, or a slash and what follows it.
    pub path: String,
    is_loopback: bool,
}

const OPEN_TO_ALL: &str = "anyone who can reach it could call and confirm any tool. Add [[user]] or [jwt] or, if \
    something else lets only the right callers in, `allow_anonymous = true`";

impl Listen {
    pub(super) fn read(
        source: &Source,
        file: &File,
        public_url: Option<PublicUrl>,
        is_authenticated: bool,
    ) -> Result<Option<Self>, Error> {
        let Some(listen) = &file.listen else { return Ok(None) };
        // Prefer IPv4: `localhost` has an address of each kind, and every client tries that one.
        let address =
            listen.get_ref().trim().to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        let address =
            address.ok_or_else(|| source.mistake(listen, "write a host and a port, such as \"127.0.0.1:8000\""))?;
        let is_loopback = mrtr_web::is_loopback_address(address.ip());
        let exposing = match (&file.public_url, &public_url) {
            _ if !is_loopback => Some(listen),
            (Some(written), Some(url)) if !url.is_loopback => Some(written),
            _ => None,
        };
        if let Some(setting) = exposing.filter(|_| !is_authenticated && !file.allow_anonymous) {
            return Err(
                source.mistake(setting, format!("this is beyond loopback, and with no authentication {OPEN_TO_ALL}"))
            );
        }
        if address.port() == 0 && is_authenticated && public_url.is_none() {
            return Err(source.mistake(listen, "links and sign-in need a fixed port, so write one other than 0"));
        }
        let own = || PublicUrl { origin: format!("http://{address}"), path: String::new(), is_loopback };
        Ok(Some(Self {
            address,
            place: source.place(listen),
            has_any_host: is_authenticated || (!is_loopback && public_url.is_none()),
            public_url: public_url.unwrap_or_else(own),
            origins: file.origins.0.clone(),
        }))
    }
}

impl PublicUrl {
    /// Reads `public_url`, which may be written with the MCP endpoint's `/mcp` at its end.
    pub(super) fn read(source: &Source, written: &Text) -> Result<Self, Error> {
        let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && !mrtr_web::has_credentials(url);
        let url = mrtr_web::parse(written.get_ref()).ok().filter(is_plain);
        let url = url.ok_or_else(|| source.mistake(written, "write a URL such as \"https://mcp.example.com\""))?;
        let path = url.path().trim_end_matches('/');
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            path: path.strip_suffix("/mcp").unwrap_or(path).into(),
            is_loopback: mrtr_web::is_local(&url),
        })
    }

    pub fn of(&self, route: &str) -> String {
        format!("{}{}{route}", self.origin, self.path)
    }
}
