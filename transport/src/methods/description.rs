//! What a server says of itself, or of its upstream, in each era.

use mrtr_engine::{
    __private::{TASKS, serving::Replica},
    ProtocolVersion, RawJson,
};
use serde_json::json;

use super::results::SERVER_INFO;
use crate::lower;

/// The result of `server/discover`.
pub fn discovery(replica: &Replica, versions: &[ProtocolVersion]) -> RawJson {
    let (description, info) = describe(replica, replica.has_tasks());
    let meta = RawJson::from(description.get("_meta")).with(SERVER_INFO, info);
    let versions: RawJson = versions.iter().map(|version| RawJson::from(version.as_str())).collect();
    description.members().with("supportedVersions", versions).with("_meta", meta).to_json()
}

/// The result of `initialize`.
pub fn handshake(replica: &Replica, version: ProtocolVersion) -> RawJson {
    let (description, info) = describe(replica, false);
    let members = lower::without_cache_hints(description.members());
    members.with("protocolVersion", version.as_str()).with("serverInfo", info).to_json()
}

/// The description that both eras share, and apart from it the server's name and version.
fn describe(replica: &Replica, has_tasks: bool) -> (RawJson, Option<RawJson>) {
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
    let description = replica.upstreams_description().unwrap_or_else(|| own().into());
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
