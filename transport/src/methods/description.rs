//! What a server says of itself, or of its upstream, in each era.

use mrtr_engine::{
    __private::{TASKS, serving::Offer},
    ProtocolVersion, RawJson,
};
use serde_json::json;

use super::results::SERVER_INFO;
use crate::{lower, terms::Handshake};

/// The result of `server/discover`.
pub async fn discovery(offer: Offer<'_>, versions: &[ProtocolVersion]) -> RawJson {
    let (description, info) = describe(offer, offer.replica.has_tasks()).await;
    let meta = RawJson::from(description.get("_meta")).with(SERVER_INFO, info);
    let versions: RawJson = versions.iter().map(|version| RawJson::from(version.as_str())).collect();
    description.members().with("supportedVersions", versions).with("_meta", meta).to_json()
}

/// The result of `initialize`.
pub async fn handshake(offer: Offer<'_>, Handshake { version, hello }: Handshake) -> RawJson {
    let request = &offer.request.introduced_by(version, hello).into();
    let (description, info) = describe(Offer { request, ..offer }, false).await;
    let members = lower::without_cache_hints(description.members());
    members.with("protocolVersion", version.as_str()).with("serverInfo", info).to_json()
}

/// The description that both eras share, and apart from it the server's name and version.
async fn describe(offer: Offer<'_>, has_tasks: bool) -> (RawJson, Option<RawJson>) {
    // Every capability is declared, since anything can be added while the server runs.
    let own = || {
        json!({"capabilities": {
            "completions": {},
            "logging": {},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "tools": {"listChanged": true},
        }})
    };
    let (replica, description) = (offer.replica, offer.upstreams_description().await.unwrap_or_else(|| own().into()));
    let members = description.members();
    let info = members.get("_meta").and_then(|meta| meta.get(SERVER_INFO)).or_else(|| members.get("serverInfo"));
    let capabilities = with_tasks(&members.get("capabilities").into(), has_tasks);
    let members = members.retain(|key| !matches!(key, "protocolVersion" | "supportedVersions" | "serverInfo"));
    let instructions = replica.instructions().map(RawJson::from).or_else(|| members.get("instructions"));
    let description = members.with("capabilities", capabilities).with("instructions", instructions).to_json();
    (description, info.or_else(|| replica.signature().get(SERVER_INFO)))
}

/// Declares the Tasks extension only if this server has it, and drops whatever the upstream declares of tasks in either
/// era.
fn with_tasks(capabilities: &RawJson, has_tasks: bool) -> RawJson {
    let extensions = RawJson::from(capabilities.get("extensions"));
    let extensions = extensions.members().with(TASKS, has_tasks.then(|| json!({})));
    let extensions = (!extensions.is_empty()).then(|| extensions.to_json());
    capabilities.members().retain(|key| key != "tasks").with("extensions", extensions).to_json()
}
