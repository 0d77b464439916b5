//! What a client's version lacks, put in terms that it has.

use mrtr_engine::{__private::Final, ProtocolVersion};
use rmcp::model::{ContentBlock, ErrorCode, ErrorData, ResourceContents, Tool};
use serde_json::{Value, json};

use crate::rejection::{Rejection, Status};

/// For a legacy version.
pub fn result(mut reply: Final, version: ProtocolVersion) -> Final {
    match &mut reply {
        Final::Tool(result) => {
            result.content.iter_mut().for_each(|block| content(block, version));
            if let Some(structured) = result.structured_content.take() {
                let is_understood = structured.is_object() && version >= ProtocolVersion::V2025_06_18;
                if !is_understood && !result.content.iter().any(|block| spells_out(block, &structured)) {
                    result.content.insert(0, ContentBlock::text(structured.to_string()));
                }
                result.structured_content = Some(structured).filter(Value::is_object);
            }
        }
        Final::Prompt(result) => result.messages.iter_mut().for_each(|message| content(&mut message.content, version)),
        Final::Resource(result) => (result.ttl_ms, result.cache_scope) = (None, None),
        Final::Error(_) => {}
    }
    reply
}

fn spells_out(block: &ContentBlock, value: &Value) -> bool {
    block.as_text().is_some_and(|text| serde_json::from_str::<Value>(&text.text).is_ok_and(|parsed| parsed == *value))
}

fn content(block: &mut ContentBlock, version: ProtocolVersion) {
    *block = match block {
        ContentBlock::ResourceLink(link) if version < ProtocolVersion::V2025_06_18 => {
            ContentBlock::text(format!("{}: {}", link.name, link.uri))
        }
        ContentBlock::Audio(audio) if version < ProtocolVersion::V2025_03_26 => {
            let (mime_type, blob) = (Some(audio.mime_type.clone()), std::mem::take(&mut audio.data));
            let uri = "about:audio".into();
            ContentBlock::resource(ResourceContents::BlobResourceContents { uri, mime_type, blob, meta: None })
        }
        _ => return,
    };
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
pub fn tool(mut tool: Tool, version: ProtocolVersion) -> Tool {
    tool.output_schema.take_if(|schema| version.is_legacy() && schema.get("type").is_none_or(|kind| kind != "object"));
    tool
}

/// The engine gives the legacy code for a resource that is not found, which 2026-07-28 forbids. A legacy client
/// takes any status but 200 for a fault of its whole session.
pub fn error(mut error: ErrorData, version: ProtocolVersion) -> Rejection {
    if version.is_legacy() {
        return Rejection::from(error).with_status(Status::Ok);
    }
    if error.code == ErrorCode::RESOURCE_NOT_FOUND {
        error.code = ErrorCode::INVALID_PARAMS;
    }
    error.into()
}
