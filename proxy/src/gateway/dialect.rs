//! How the proxy speaks to the upstream for one client: in that client's era if the upstream has it, and with those of
//! its capabilities that can be relayed.

use std::sync::Arc;

use http::HeaderValue;
use mrtr::{Context, Principal, ProtocolVersion, relayable_on};
use mrtr_client::{Callers, Connector};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use crate::settings::Upstream;

/// A client, as far as that matters to the upstream.
#[derive(Clone)]
pub struct Party {
    pub version: ProtocolVersion,
    /// Those that can be relayed, as JSON.
    pub capabilities: Arc<str>,
    /// Its name and version.
    pub info: Option<(String, String)>,
}

/// Clients of one dialect can share a connection.
#[derive(Clone, PartialEq)]
pub enum Dialect {
    /// Each request says what its own client can do.
    Modern,
    /// The handshake has asked for this version, and declared these capabilities.
    Legacy(ProtocolVersion, Arc<str>),
}

/// Which dialects the upstream can be given.
pub struct Eras {
    pinned: Option<ProtocolVersion>,
    /// Present once it has turned out to lack an era, with the version to ask for instead.
    instead: Mutex<Option<ProtocolVersion>>,
}

impl Party {
    pub fn of(ctx: &Context) -> Self {
        let info = ctx.client_name().zip(ctx.client_version()).map(|(name, version)| (name.into(), version.into()));
        Self { version: ctx.protocol_version(), capabilities: ctx.relayable_capabilities(), info }
    }

    /// The client that has sent this first message. If that cannot be read, one that prefers the legacy era.
    pub fn of_first(message: &[u8]) -> Self {
        let message: Value = serde_json::from_slice(message).unwrap_or_default();
        let (params, meta) = (&message["params"], &message["params"]["_meta"]);
        let (version, declared, info) = match meta.get("io.modelcontextprotocol/clientCapabilities") {
            _ if message["method"] == "initialize" => {
                let wished = params["protocolVersion"].as_str().and_then(|version| version.parse().ok());
                (
                    wished.unwrap_or(ProtocolVersion::NEWEST_LEGACY).min(ProtocolVersion::NEWEST_LEGACY),
                    &params["capabilities"],
                    &params["clientInfo"],
                )
            }
            Some(declared) => (ProtocolVersion::MODERN, declared, &meta["io.modelcontextprotocol/clientInfo"]),
            None => return Self { version: ProtocolVersion::NEWEST_LEGACY, ..Self::able() },
        };
        let info =
            info["name"].as_str().zip(info["version"].as_str()).map(|(name, version)| (name.into(), version.into()));
        Self { version, capabilities: relayable_on(version, declared), info }
    }

    /// One that is offered every tool that needs a person or a model.
    pub fn able() -> Self {
        let declared = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}});
        Self {
            version: ProtocolVersion::MODERN,
            capabilities: relayable_on(ProtocolVersion::MODERN, &declared),
            info: None,
        }
    }

    /// The connector for this client's connection, which belongs to `owner` if it is a principal's own.
    pub fn connector(&self, settings: &Upstream, dialect: &Dialect, owner: Option<&Principal>) -> Connector {
        let mut capabilities: Value = serde_json::from_str(&self.capabilities).expect("they are JSON");
        // The proxy itself says so when another client takes the connection up.
        capabilities.get_mut("roots").into_iter().for_each(|roots| roots["listChanged"] = true.into());
        let is_own = settings.callers.are_one();
        let info = self.info.as_ref().filter(|_| is_own).map(|(name, version)| (name.as_str(), version.as_str()));
        let (name, version) = info.unwrap_or(("mrtr-proxy", env!("CARGO_PKG_VERSION")));
        let connector = settings.connector.clone().raw_capabilities(capabilities).name(name, version);
        let connector = connector.relaying_for(if is_own { Callers::One } else { Callers::Several });
        let connector = match (settings.protocol, dialect) {
            (Some(pinned), _) => connector.version(pinned),
            (None, Dialect::Legacy(version, _)) => connector.preferring(*version),
            (None, Dialect::Modern) => connector,
        };
        let names = [
            (&settings.user_header, owner.map(Principal::user)),
            (&settings.tenant_header, owner.and_then(Principal::tenant)),
        ];
        let names = names.into_iter().filter_map(|(header, name)| header.clone().zip(name));
        names.fold(connector, |connector, (header, name)| connector.header(header, header_value(name)))
    }
}

/// A name can hold anything, and a header loses the spaces at its ends and takes a comma for a list.
fn header_value(name: &str) -> HeaderValue {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b',');
    utf8_percent_encode(name, ESCAPED).to_string().try_into().expect("it is visible ASCII")
}

impl Eras {
    pub fn new(pinned: Option<ProtocolVersion>) -> Self {
        Self { pinned, instead: Mutex::default() }
    }

    pub fn dialect(&self, version: ProtocolVersion, capabilities: &Arc<str>) -> Dialect {
        let instead = self.instead.lock().filter(|instead| instead.is_legacy() != version.is_legacy());
        match self.pinned.or(instead).unwrap_or(version) {
            version if version.is_legacy() => Dialect::Legacy(version, capabilities.clone()),
            _ => Dialect::Modern,
        }
    }

    /// Learns from a handshake that began in one dialect, and agreed on this version.
    pub fn learn(&self, tried: &Dialect, agreed: ProtocolVersion) {
        match (tried, agreed.is_legacy()) {
            (Dialect::Modern, true) => *self.instead.lock() = Some(ProtocolVersion::NEWEST_LEGACY),
            (Dialect::Legacy(..), false) => *self.instead.lock() = Some(ProtocolVersion::MODERN),
            _ => {}
        }
    }
}
