//! Fixtures that never ask.

use std::time::Duration;

use mrtr::{
    Args, Audience, Content, Context, Error, LogLevel, Message, Prompt, Resource, ResourceContent, Result, Tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const PIXEL: &[u8] = include_bytes!("pixel.png");
const SILENCE: &[u8] = include_bytes!("silence.wav");
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Deserialize, JsonSchema)]
struct Two {
    arg1: String,
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embedded {
    resource_uri: String,
}

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: String,
}

fn image() -> Content {
    Content::image(PIXEL, "image/png")
}

fn embedded(uri: &str, mime_type: &str, text: impl Into<String>) -> Content {
    Content::resource(uri, ResourceContent::text(text).with_mime_type(mime_type))
}

async fn mixed() -> Vec<Content> {
    let data = embedded(
        "test://mixed-content-resource",
        "application/json",
        json!({"test": "data", "value": 123}).to_string(),
    );
    vec!["Multiple content types test:".into(), image(), data]
}

async fn logging(ctx: Context) -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        ctx.log(LogLevel::Info, message).await;
        tokio::time::sleep(PAUSE).await;
    }
    "Logged"
}

async fn progress(ctx: Context) -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        ctx.report_progress(done, Some(100.0), None).await;
        tokio::time::sleep(PAUSE).await;
    }
    "Done"
}

async fn error() -> Result<()> {
    Err(Error::new("This tool intentionally returns an error for testing"))
}

/// Its keywords must all reach the client.
fn schema_of_2020_12() -> Value {
    let text = json!({"type": "string"});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": text, "city": text}}},
        "properties": {
            "name": text,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": text,
            "email": text,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    })
}

pub fn tools() -> Vec<Tool> {
    let with_headers =
        json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    vec![
        Tool::new("test_simple_text", || async { "This is a simple text response for testing." }),
        Tool::new("test_image_content", || async { image() }),
        Tool::new("test_audio_content", || async { Content::audio(SILENCE, "audio/wav") }),
        Tool::new("test_embedded_resource", || async {
            embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.")
        }),
        Tool::new("test_multiple_content_types", mixed),
        Tool::new("test_tool_with_logging", logging),
        Tool::new("test_logging_tool", logging),
        Tool::new("test_tool_with_progress", progress),
        Tool::new("test_error_handling", error),
        Tool::new("test_custom_headers", |Args(arguments): Args<Value>| async move { arguments.to_string() })
            .input_schema(with_headers),
        Tool::new("json_schema_2020_12_tool", || async { "Received" }).input_schema(schema_of_2020_12()),
        Tool::new("test_trigger_tool_change", |ctx: Context| async move {
            ctx.notify_tools_changed(Audience::Everyone).await
        }),
        Tool::new("test_trigger_prompt_change", |ctx: Context| async move {
            ctx.notify_prompts_changed(Audience::Everyone).await
        }),
    ]
}

pub fn prompts() -> Vec<Prompt> {
    vec![
        Prompt::new("test_simple_prompt", || async { "This is a simple prompt for testing." }),
        Prompt::new("test_prompt_with_arguments", |Args(Two { arg1, arg2 }): Args<Two>| async move {
            format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
        })
        .complete("arg1", |completion, _| async move {
            Ok(["paris", "park", "party"]
                .into_iter()
                .filter(|word| word.starts_with(completion.typed()))
                .map(Into::into)
                .collect())
        }),
        Prompt::new("test_prompt_with_embedded_resource", |Args(args): Args<Embedded>| async move {
            let resource = embedded(&args.resource_uri, "text/plain", "Embedded resource content for testing.");
            vec![Message::user(resource), Message::user("Please process the embedded resource above.")]
        }),
        Prompt::new("test_prompt_with_image", || async {
            vec![Message::user(image()), Message::user("Please analyze the image above.")]
        }),
    ]
}

pub fn resources() -> Vec<Resource> {
    vec![
        Resource::new("test://static-text", "text", || async { "This is the content of the static text resource." })
            .mime_type("text/plain"),
        Resource::new("test://static-binary", "binary", || async { PIXEL.to_vec() }).mime_type("image/png"),
        Resource::new("test://watched-resource", "watched", || async { "Watched" }).mime_type("text/plain"),
        Resource::template("test://template/{id}/data", "data", |Args(Id { id }): Args<Id>| async move {
            json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}).to_string()
        })
        .mime_type("application/json"),
    ]
}
