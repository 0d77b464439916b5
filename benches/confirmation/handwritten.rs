//! The least that a careful rmcp user writes: a sealed `requestState` that expires and is bound to
//! the arguments, JSON responses, and no store. A resent approval runs again.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::serve::ListenerExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::RequestContext,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde_json::json;

static CODEC: LazyLock<RequestStateCodec> = LazyLock::new(|| RequestStateCodec::try_new([7; 32]).unwrap());
static FORM: LazyLock<ElicitationSchema> = LazyLock::new(|| {
    let options = json!([{"const": "no", "title": "No"}, {"const": "yes", "title": "Yes"}]);
    let properties = json!({"confirm": {"type": "string", "title": "Confirm", "oneOf": options}});
    serde_json::from_value(json!({"type": "object", "properties": properties, "required": ["confirm"]})).unwrap()
});

struct Handwritten;

impl ServerHandler for Handwritten {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let invalid = |message| ErrorData::invalid_params(message, None);
        let id = params.arguments.as_ref().and_then(|arguments| arguments.get("id")?.as_str());
        let id = id.filter(|_| params.name == "delete_records").ok_or_else(|| invalid("bad call"))?;
        let Some(state) = &params.request_state else {
            context
                .client_capabilities()
                .and_then(|declared| declared.elicitation)
                .ok_or_else(|| invalid("cannot ask"))?;
            let (message, requested_schema) = (format!("Delete 10 rows from {id}?"), FORM.clone());
            let question = ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
                meta: None,
                message,
                requested_schema,
            });
            let state = CODEC
                .seal_with(b"10", &SealOptions::new().associated_data(id.as_bytes()).ttl(Duration::from_secs(900)));
            return Ok(InputRequiredResult::new(
                Some([("approval".into(), InputRequest::Elicitation(question))].into()),
                Some(state),
            )
            .into());
        };
        CODEC.open_with(state, id.as_bytes()).map_err(|_| invalid("bad state"))?;
        let answer = params.input_responses.as_ref().and_then(|responses| responses.get("approval"));
        Ok(match answer.is_some_and(|answer| answer["action"] == "accept" && answer["content"]["confirm"] == "yes") {
            true => CallToolResult::success(vec![ContentBlock::text("deleted 10")]).into(),
            false => CallToolResult::error(vec![ContentBlock::text("declined")]).into(),
        })
    }
}

pub async fn serve(address: SocketAddr) -> mrtr::Result<()> {
    let config = StreamableHttpServerConfig::default().with_json_response(true).with_legacy_session_mode(false);
    let service = StreamableHttpService::new(|| Ok(Handwritten), Arc::new(NeverSessionManager::default()), config);
    let listener = tokio::net::TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
    Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
}
