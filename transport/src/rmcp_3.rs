//! mrtr tools inside a server that is written with version 3 of rmcp.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use mrtr_engine::{
    __private::serving::{
        Declared, Final, Hello, Interruption, Introduction, Lazy, Link, Method, Offer, Replica, Reply, Request,
        Response, Resume, Target,
    },
    LogLevel, ProtocolVersion, RawJson, Server,
};
use rmcp::{
    ErrorData, Peer, RoleServer, ServiceError,
    handler::server::tool::{ToolCallContext, ToolRoute, ToolRouter},
    model::{
        CallToolResponse, CallToolResult, CustomNotification, CustomRequest, InputRequiredResult, ServerNotification,
        ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    bridge::{Askable, Heard},
    message::Question,
    methods,
};

/// The server's tools as they are now, to merge with your own: `Self::tool_router() +
/// mrtr::rmcp_3::tool_router(&server)`.
///
/// Calls get every guarantee, guard, scope, switch and visibility predicate. Parsing, lists, sessions
/// and shutdown stay your server's: it lists hidden and switched-off tools too, refuses a lack of scope
/// with a JSON-RPC error and no 403, and should call [`Server::shutdown`] before it exits.
///
/// Your server has the `tasks/*` methods too, so every client follows these tools' tasks with `wait_for_task`.
///
/// A legacy client is asked through your server's own session, so on a fleet it needs sticky
/// routing by `Mcp-Session-Id`. Do not use rmcp's `SessionStore` for that: request ids restart on
/// each replica, so that one question's answer can reach another.
pub fn tool_router<S: Send + Sync + 'static>(server: &Server) -> ToolRouter<S> {
    let readable = |tool: RawJson| {
        tool.read::<rmcp::model::Tool>().inspect_err(|error| tracing::warn!(%error, "rmcp cannot list a tool")).ok()
    };
    server.__replica().tools().into_iter().filter_map(readable).fold(ToolRouter::new(), |router, tool| {
        let replica = server.__replica().clone();
        router.with_route(ToolRoute::new_dyn(tool, move |call: ToolCallContext<'_, S>| {
            let target = Target {
                method: Method::CallTool,
                name: call.name.into(),
                arguments: call.arguments.unwrap_or_default(),
            };
            let responses = call.input_responses.into_iter().flatten();
            let responses = responses.map(|(name, result)| (name, Response::Result(result))).collect();
            let resume = call.request_state.map(|handle| Resume { handle, responses, times_out: false });
            Box::pin(call_tool(replica.clone(), call.request_context, target, resume))
        }))
    })
}

async fn call_tool(
    replica: Arc<Replica>,
    context: RequestContext<RoleServer>,
    target: Target,
    resume: Option<Resume>,
) -> Result<CallToolResponse, ErrorData> {
    let (client, request) = (Client(context.peer.clone()), Arc::new(request(context)));
    match methods::reply(Offer { replica: &replica, request: &request }, &client, target, resume).await {
        Reply::Final(Final::Result(result)) => Ok(result.json.read::<CallToolResult>().map_err(beyond_rmcp)?.into()),
        Reply::Final(Final::Error(error)) => Err(error),
        Reply::Task(_) => unreachable!("no request that comes this way takes tasks"),
        Reply::InputRequired { handle, requests } => {
            let requests: rmcp::model::InputRequests = serde_json::from_value(json!(requests)).map_err(beyond_rmcp)?;
            Ok(InputRequiredResult::new((!requests.is_empty()).then_some(requests), Some(handle)).into())
        }
    }
}

fn beyond_rmcp(error: serde_json::Error) -> ErrorData {
    ErrorData::internal_error(format!("The tool ran, and rmcp's types cannot hold its reply: {error}"), None)
}

fn request(mut context: RequestContext<RoleServer>) -> Request {
    let (meta, handshake) = (Value::Object(context.meta.0.0), context.peer.peer_info());
    let negotiated = handshake.as_ref().map(|handshake| handshake.protocol_version.as_str());
    let named = meta["io.modelcontextprotocol/protocolVersion"].as_str().or(negotiated);
    // Without a version, the specification has servers assume this one.
    let version = named.and_then(|named| named.parse().ok()).unwrap_or(ProtocolVersion::V2025_03_26);
    let introduction = match handshake.filter(|_| version.is_legacy()) {
        Some(handshake) => {
            let (client, capabilities) = (json!(handshake.client_info), json!(handshake.capabilities));
            Introduction::Handshake(Hello::new(&client.to_string(), &capabilities.to_string()).into())
        }
        None => Introduction::Inline(Declared::of(&meta["io.modelcontextprotocol/clientCapabilities"].to_string())),
    };
    let mut request = Request::new(context.id, version, introduction, context.ct, Client(context.peer));
    request.meta = Lazy::new(&meta.to_string());
    request.log_level = LogLevel::deserialize(&meta["io.modelcontextprotocol/logLevel"]).ok();
    if let Some(parts) = context.extensions.remove::<http::request::Parts>() {
        request.answerable = !version.is_legacy() || parts.headers.contains_key(crate::http::SESSION_HEADER);
        request.principal = parts.extensions.get().cloned();
        request.http = Some(parts);
    }
    request
}

struct Client(Peer<RoleServer>);

impl Link for Client {
    fn notify(&self, method: &str, params: RawJson) -> BoxFuture<'_, ()> {
        let notification = ServerNotification::CustomNotification(CustomNotification::new(method, params.read().ok()));
        self.0.send_notification(notification).map(drop).boxed()
    }
}

impl Askable for Client {
    async fn ask(&self, question: Question, interruption: impl Future<Output = Interruption> + Send) -> Heard {
        let params = Some(question.params).filter(|params| !params.is_null());
        let question = ServerRequest::CustomRequest(CustomRequest::new(question.method, params));
        let Ok(mut asking) = self.0.send_cancellable_request(question, PeerRequestOptions::no_options()).await else {
            return Heard::Nothing(Interruption::Cancelled);
        };
        tokio::select! {
            biased;
            response = &mut asking.rx => match response {
                Ok(Ok(result)) => Heard::Response(Response::Result(json!(result)), None),
                Ok(Err(ServiceError::McpError(error))) => Heard::Response(Response::Error(error.message.into()), None),
                Ok(Err(_)) | Err(_) => Heard::Nothing(Interruption::Cancelled),
            },
            // This branch is polled second, so that an answer which came just before the input closed still counts.
            why = interruption => {
                asking.cancel(Some(why.to_string())).await.ok();
                Heard::Nothing(why)
            }
        }
    }

    async fn session_lost(&self) {
        std::future::pending().await
    }
}
