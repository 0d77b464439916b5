//! Lowering: rewriting a result, a question or an error in terms that the client's older version has.

use mrtr_engine::{__private::serving::Method, ProtocolVersion, RawJson, RawMembers};
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::{Value, json};

use crate::rejection::{Rejection, Status};

/// A call's result, for a legacy version. If it `may_be_relayed` from another server, its content is meant to stand by
/// itself, so structured content is added as text only where it would otherwise be lost.
pub fn result(result: &RawJson, method: Method, version: ProtocolVersion, may_be_relayed: bool) -> RawJson {
    let members = result.members();
    let lowered = match method {
        Method::CallTool => {
            let members = each_of(members, "content", version, |block| content(block, version));
            structured(members, version, may_be_relayed)
        }
        Method::GetPrompt => each_of(members, "messages", version, |message| {
            message.with("content", message.get("content").map(|block| content(block, version)))
        }),
        Method::ReadResource => without_cache_hints(members),
    };
    lowered.to_json()
}

pub fn without_cache_hints(members: RawMembers<'_>) -> RawMembers<'_> {
    members.retain(|key| !matches!(key, "ttlMs" | "cacheScope"))
}

/// Applies `lower` to each item of the list at `key`, for versions before 2025-06-18. Later ones have every kind of
/// content.
fn each_of<'a>(
    members: RawMembers<'a>,
    key: &'a str,
    version: ProtocolVersion,
    lower: impl Fn(RawJson) -> RawJson,
) -> RawMembers<'a> {
    match (version < ProtocolVersion::V2025_06_18).then(|| members.get(key).filter(RawJson::is_array)).flatten() {
        Some(list) => members.with(key, list.items().into_iter().map(lower).collect::<RawJson>()),
        None => members,
    }
}

fn structured(mut members: RawMembers<'_>, version: ProtocolVersion, may_be_relayed: bool) -> RawMembers<'_> {
    const KEY: &str = "structuredContent";
    if version >= ProtocolVersion::V2025_06_18 && members.text(KEY).is_some_and(|text| text.starts_with('{')) {
        return members;
    }
    let Some((_, value)) = members.iter().find(|(key, _)| key == KEY) else { return members };
    let mut blocks = members.get("content").map(|content| content.items()).unwrap_or_default();
    let can_do_without = may_be_relayed && !blocks.is_empty() && (value.is_object() || value.is_null());
    if !can_do_without && !spell_out(&blocks, &value) {
        blocks.insert(0, text(value.text()));
        members = members.with("content", RawJson::from_iter(blocks));
    }
    members.with(KEY, Some(value).filter(RawJson::is_object))
}

fn spell_out(blocks: &[RawJson], value: &RawJson) -> bool {
    let parse = |block: &RawJson| serde_json::from_str::<Value>(&block.get("text")?.string()?).ok();
    value.read::<Value>().is_ok_and(|value| blocks.iter().filter_map(parse).any(|parsed| parsed == value))
}

fn text(text: &str) -> RawJson {
    json!({"type": "text", "text": text}).into()
}

fn content(block: RawJson, version: ProtocolVersion) -> RawJson {
    let members = block.members();
    let member = |key| members.string(key).unwrap_or_default();
    match &*member("type") {
        "resource_link" => text(&format!("{}: {}", member("name"), member("uri"))),
        "audio" if version < ProtocolVersion::V2025_03_26 => {
            let resource = json!({"uri": "about:audio", "mimeType": member("mimeType"), "blob": member("data")});
            json!({"type": "resource", "resource": resource}).into()
        }
        _ => block.clone(),
    }
}

/// The parameters of a question to a legacy client.
pub fn question(params: &mut Value, version: ProtocolVersion) {
    if let Some(params) = params.as_object_mut().filter(|_| version < ProtocolVersion::V2025_11_25) {
        params.retain(|key, _| key != "mode");
    }
    if version < ProtocolVersion::V2025_03_26 {
        // A message for sampling cannot embed a resource, so the model can only be told what it is missing.
        let messages = params.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
        for message in messages.filter(|message| message["content"]["type"] == "audio") {
            message["content"] = json!({"type": "text", "text": "[Audio, which this client cannot take]"});
        }
    }
}

/// Before 2026-07-28 structured content is always an object, and clients refuse a list that says otherwise.
pub fn tool(tool: RawJson) -> RawJson {
    let is_of_an_object = |schema: RawJson| schema.members().string("type").as_deref() == Some("object");
    if tool.get("outputSchema").is_none_or(is_of_an_object) { tool } else { tool.with("outputSchema", None::<bool>) }
}

/// An error as this version has it. A legacy client always gets status 200, since it takes any other for a fault of its
/// whole session. A modern one gets another code for a resource that is not found, since the engine gives the legacy
/// code and 2026-07-28 forbids that.
pub fn error(mut error: ErrorData, version: ProtocolVersion) -> Rejection {
    if version.is_legacy() {
        return Rejection::from(error).with_status(Status::Ok);
    }
    if error.code == ErrorCode::RESOURCE_NOT_FOUND {
        error.code = ErrorCode::INVALID_PARAMS;
    }
    error.into()
}
