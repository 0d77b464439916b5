//! What has to change between a client and the upstream: what belongs to one connection, or to one era.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mrtr::{Capability, Context, Error, LogLevel, ProtocolVersion, RawJson, RawMembers};
use serde_json::{Value, json};

use crate::policy::fold_case;

/// Error codes, as JSON.
pub const METHOD_NOT_FOUND: &str = "-32601";
pub const UNSUPPORTED_VERSION: &str = "-32022";

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const PROGRESS_TOKEN: &str = "progressToken";

/// A call's parameters, without those that are about the client's own rounds, and without any that a parser which
/// ignores case could take for the name or the arguments that the rules have judged.
pub fn first_round(params: &RawJson) -> RawMembers<'_> {
    params.members().retain(|key| {
        matches!(key, "name" | "arguments" | "uri" | "_meta")
            || !matches!(
                &*fold_case(key),
                "name" | "arguments" | "uri" | "_meta" | "requeststate" | "inputresponses" | "task"
            )
    })
}

/// The parameters, with a `_meta` for an upstream of this version.
pub fn params(method: &str, params: &RawMembers<'_>, ctx: &Context, version: ProtocolVersion) -> RawJson {
    let given = RawJson::from(params.get("_meta"));
    let meta = with_own_token(given.members(), method);
    let meta = match version.is_legacy() {
        true => meta.retain(|key| !matches!(key, VERSION | CAPABILITIES | CLIENT | LOG_LEVEL)),
        false => with_client(meta, ctx),
    };
    params.clone().with("_meta", (!meta.is_empty()).then(|| meta.to_json())).to_json()
}

/// Two clients can choose the same token. A call always has one, since progress is what extends its timeout.
fn with_own_token<'a>(meta: RawMembers<'a>, method: &str) -> RawMembers<'a> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let is_wanted =
        meta.text(PROGRESS_TOKEN).is_some() || matches!(method, "tools/call" | "prompts/get" | "resources/read");
    meta.with(PROGRESS_TOKEN, is_wanted.then(|| NEXT.fetch_add(1, Relaxed)))
}

/// A modern upstream learns what this client can do, less what cannot pass the proxy.
fn with_client<'a>(meta: RawMembers<'a>, ctx: &Context) -> RawMembers<'a> {
    if !ctx.protocol_version().is_legacy() {
        // A task's round that no request has started has no `_meta`.
        let Some(declared) = meta.get(CAPABILITIES) else {
            return meta.with(CAPABILITIES, ctx.client_capabilities().clone());
        };
        return if declared.text().contains("tasks") {
            meta.with(CAPABILITIES, without_tasks(&declared))
        } else {
            meta
        };
    }
    let can_be_asked = |kind: &str| match kind {
        "elicitation" => ctx.client_supports(Capability::Form) || ctx.client_supports(Capability::Url),
        "sampling" => ctx.client_supports(Capability::Sampling),
        "roots" => ctx.client_supports(Capability::Roots),
        _ => true,
    };
    let declared = without_tasks(&ctx.client_capabilities().clone().into());
    let client = ctx.client_name().map(|name| json!({"name": name, "version": ctx.client_version()}));
    meta.with(CAPABILITIES, declared.members().retain(can_be_asked).to_json())
        .with(CLIENT, client)
        // A modern server logs only if it is asked to, and a legacy one unless it is asked not to.
        .with(LOG_LEVEL, json!(ctx.log_level().unwrap_or(LogLevel::Info)))
}

/// A client's polls of tasks are the proxy's to answer, so the upstream must not hand any out.
fn without_tasks(capabilities: &RawJson) -> RawJson {
    let extensions = capabilities.get("extensions").map(|all| all.with("io.modelcontextprotocol/tasks", Value::Null));
    capabilities.members().retain(|key| key != "tasks").with("extensions", extensions).to_json()
}

/// The upstream's JSON-RPC error, unless its code would mean something else to this client.
pub fn error(error: &RawJson, method: &str, client: ProtocolVersion) -> Error {
    let members = error.members();
    let with_code = |code: i64| Error::from_json(&error.with("code", json!(code)));
    let names_a_resource = || members.get("data").is_some_and(|data| data.get("uri").is_some());
    match (members.text("code").unwrap_or_default(), client.is_legacy()) {
        // These are about the headers and the version of the proxy's own request.
        ("-32020" | UNSUPPORTED_VERSION, _) => with_code(-32603),
        // A lack of a capability has no code before 2026-07-28, and the model should read it.
        ("-32021", true) => Error::new(members.string("message").unwrap_or_default()),
        // 2026-07-28 has no error that asks to open a page, and has given up the code for a missing resource.
        ("-32042", false) => with_code(-32603),
        ("-32602", true) if method == "resources/read" && names_a_resource() => with_code(-32002),
        _ => Error::from_json(error),
    }
}
