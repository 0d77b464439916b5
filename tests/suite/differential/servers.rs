//! One small server, written twice. Whatever rmcp leaves to a handler is done here as the specification asks,
//! so that a difference is one between the libraries.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler, model,
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use serde::de::DeserializeOwned;

use super::request::Endpoint;
use crate::support::*;

pub const REQUEST_BYTES: usize = 64 << 10;
const NAMES: [&str; 3] = ["ada", "alan", "grace"];

fn suggest(typed: &str) -> Vec<String> {
    NAMES.into_iter().filter(|name| name.starts_with(typed)).map(String::from).collect()
}

fn sum_schema() -> Value {
    let integer = json!({"type": "integer"});
    json!({"type": "object", "properties": {"a": integer, "b": integer}, "required": ["a", "b"]})
}

fn route_schema() -> Value {
    json!({"type": "object", "properties": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "shard": {"type": "integer", "x-mcp-header": "Shard"},
    }})
}

#[derive(Deserialize, JsonSchema)]
struct Sum {
    a: i32,
    b: i32,
}

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

pub fn ours() -> Endpoint {
    let sum = Tool::new("sum", |Args(Sum { a, b }): Args<Sum>| async move { (a + b).to_string() });
    let greet = Prompt::new("greet", |Args(Person { name }): Args<Person>| async move { format!("Greet {name}.") })
        .complete("name", |completion, _| async move { Ok(suggest(completion.typed())) });
    let person = |Args(Person { name }): Args<Person>| async move { name };
    let server = Server::builder("twin", "1.0")
        .instructions("Add numbers.")
        .limits(Limits::default().request_bytes(REQUEST_BYTES))
        .tool(Tool::new("route", || async { "routed" }).input_schema(route_schema()))
        .tool(sum.input_schema(sum_schema()))
        .prompt(greet)
        .resource(Resource::new("note://today", "today", || async { "Rain." }).mime_type("text/plain"))
        .resource(Resource::template("person://{name}", "person", person).mime_type("text/plain"));
    let service = HttpService::new(server.build().unwrap());
    Endpoint::new(service.allow_host("mcp.example").allow_host("port.example:8443").allow_origin("https://app.example"))
}

pub fn theirs() -> Endpoint {
    let loopback = ["localhost", "127.0.0.1", "[::1]"];
    let origins = loopback.into_iter().flat_map(|host| [format!("http://{host}:*"), format!("https://{host}:*")]);
    let config = StreamableHttpServerConfig::default()
        .with_max_request_body_bytes(REQUEST_BYTES)
        .with_allowed_hosts(["localhost", "127.0.0.1", "::1", "mcp.example", "port.example:8443"])
        .with_allowed_origins(origins.chain(["https://app.example:443".into()]));
    Endpoint::new(StreamableHttpService::new(|| Ok(Twin), Arc::new(LocalSessionManager::default()), config))
}

struct Twin;

type Asked = RequestContext<RoleServer>;
type Page = Option<model::PaginatedRequestParams>;
type Served<T> = std::result::Result<T, ErrorData>;

fn typed<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn invalid() -> ErrorData {
    ErrorData::invalid_params("invalid", None)
}

fn only_page<T: DeserializeOwned>(page: Page, list: Value) -> Served<T> {
    if page.is_some_and(|page| page.cursor.is_some()) { Err(invalid()) } else { Ok(typed(list)) }
}

fn tools() -> [Value; 2] {
    [json!({"name": "route", "inputSchema": route_schema()}), json!({"name": "sum", "inputSchema": sum_schema()})]
}

#[expect(deprecated, reason = "legacy clients still set a log level and subscribe")]
impl ServerHandler for Twin {
    fn get_info(&self) -> model::ServerConfig {
        let capabilities = json!({
            "completions": {},
            "logging": {},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "tools": {"listChanged": true},
        });
        model::ServerConfig::new(typed(capabilities))
            .with_server_info(model::Implementation::new("twin", "1.0"))
            .with_instructions("Add numbers.")
    }

    fn get_tool(&self, name: &str) -> Option<model::Tool> {
        tools().into_iter().find(|tool| tool["name"] == name).map(typed)
    }

    async fn list_tools(&self, page: Page, _: Asked) -> Served<model::ListToolsResult> {
        only_page(page, json!({"tools": tools()}))
    }

    async fn list_prompts(&self, page: Page, _: Asked) -> Served<model::ListPromptsResult> {
        only_page(page, json!({"prompts": [{"name": "greet", "arguments": [{"name": "name", "required": true}]}]}))
    }

    async fn list_resources(&self, page: Page, _: Asked) -> Served<model::ListResourcesResult> {
        only_page(page, json!({"resources": [{"name": "today", "uri": "note://today", "mimeType": "text/plain"}]}))
    }

    async fn list_resource_templates(&self, page: Page, _: Asked) -> Served<model::ListResourceTemplatesResult> {
        let template = json!({"name": "person", "uriTemplate": "person://{name}", "mimeType": "text/plain"});
        only_page(page, json!({"resourceTemplates": [template]}))
    }

    async fn call_tool(&self, call: model::CallToolRequestParams, _: Asked) -> Served<model::CallToolResponse> {
        let text = |text: &str| vec![model::ContentBlock::text(text)];
        let result = match (&*call.name, serde_json::from_value(json!(call.arguments))) {
            ("route", _) => model::CallToolResult::success(text("routed")),
            ("sum", Ok(Sum { a, b })) => model::CallToolResult::success(text(&(a + b).to_string())),
            ("sum", Err(error)) => model::CallToolResult::error(text(&error.to_string())),
            _ => return Err(invalid()),
        };
        Ok(result.into())
    }

    async fn get_prompt(&self, get: model::GetPromptRequestParams, _: Asked) -> Served<model::GetPromptResponse> {
        let person = serde_json::from_value(json!(get.arguments)).ok().filter(|_| get.name == "greet");
        let Person { name } = person.ok_or_else(invalid)?;
        let message = json!({"role": "user", "content": {"type": "text", "text": format!("Greet {name}.")}});
        Ok(typed::<model::GetPromptResult>(json!({"messages": [message]})).into())
    }

    async fn read_resource(
        &self,
        read: model::ReadResourceRequestParams,
        _: Asked,
    ) -> Served<model::ReadResourceResponse> {
        let text = if read.uri == "note://today" { Some("Rain.") } else { read.uri.strip_prefix("person://") };
        let text = text.ok_or_else(|| ErrorData::resource_not_found("not found", None))?;
        let contents = json!([{"uri": read.uri, "mimeType": "text/plain", "text": text}]);
        Ok(typed::<model::ReadResourceResult>(json!({"contents": contents})).into())
    }

    async fn complete(&self, asked: model::CompleteRequestParams, _: Asked) -> Served<model::CompleteResult> {
        if json!(asked.r#ref)["name"] != "greet" {
            return Err(invalid());
        }
        let values = suggest(&asked.argument.value);
        Ok(typed(json!({"completion": {"values": values, "total": values.len(), "hasMore": false}})))
    }

    async fn set_level(&self, _: model::SetLevelRequestParams, _: Asked) -> Served<()> {
        Ok(())
    }

    async fn subscribe(&self, _: model::SubscribeRequestParams, _: Asked) -> Served<()> {
        Ok(())
    }

    async fn unsubscribe(&self, _: model::UnsubscribeRequestParams, _: Asked) -> Served<()> {
        Ok(())
    }

    fn accepted_subscription_filter(&self, wanted: &model::SubscriptionFilter) -> Option<model::SubscriptionFilter> {
        Some(wanted.clone())
    }
}
