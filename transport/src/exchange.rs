//! One request, from rmcp's terms into the engine's, and the way back to its client.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use mrtr_engine::{
    __private::{Final, Hello, Interruption, Link, Method, Offer, Replica, Reply, Request, Response, Resume, Target},
    LogLevel, ProtocolVersion,
};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleServer, ServiceError,
    model::{
        CallToolResponse, InitializeRequestParams, InputRequiredResult, InputResponses, JsonObject, ServerNotification,
        ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use serde_json::json;

use crate::bridge::{self, Askable, Heard};

/// What a stdio connection remembers between requests.
#[derive(Debug)]
pub struct Connection {
    pub id: Arc<str>,
    pub log_level: Mutex<Option<LogLevel>>,
}

#[derive(Clone)]
pub enum Client {
    /// Reached through rmcp.
    Peer(Peer<RoleServer>),
    /// A legacy HTTP client, whose answers may arrive at any replica.
    #[cfg(feature = "http")]
    Relayed(Arc<crate::http::Relay>),
}

impl Link for Client {
    fn notify(&self, notification: ServerNotification) -> BoxFuture<'_, ()> {
        match self {
            Self::Peer(peer) => peer.send_notification(notification).map(drop).boxed(),
            #[cfg(feature = "http")]
            Self::Relayed(relay) => relay.send(rmcp::model::ServerJsonRpcMessage::notification(notification)).boxed(),
        }
    }
}

impl Askable for Client {
    async fn ask(&self, question: ServerRequest, interruption: impl Future<Output = Interruption> + Send) -> Heard {
        match self {
            Self::Peer(peer) => Box::pin(ask_peer(peer, question, interruption)).await,
            #[cfg(feature = "http")]
            Self::Relayed(relay) => relay.ask(question, interruption).await,
        }
    }

    async fn session_lost(&self) {
        match self {
            Self::Peer(_) => std::future::pending().await,
            #[cfg(feature = "http")]
            Self::Relayed(relay) => relay.session_lost.cancelled().await,
        }
    }
}

async fn ask_peer(
    peer: &Peer<RoleServer>,
    question: ServerRequest,
    interruption: impl Future<Output = Interruption>,
) -> Heard {
    let Ok(mut asking) = peer.send_cancellable_request(question, PeerRequestOptions::no_options()).await else {
        return Heard::Nothing(Interruption::Cancelled);
    };
    tokio::select! {
        biased;
        response = &mut asking.rx => match response {
            Ok(Ok(result)) => Heard::Response(Response::Result(json!(result))),
            Ok(Err(ServiceError::McpError(error))) => Heard::Response(Response::Error(error.message.into())),
            Ok(Err(_)) | Err(_) => Heard::Nothing(Interruption::Cancelled),
        },
        // Second, so that an answer which came just before the input closed still counts.
        why = interruption => {
            asking.cancel(Some(why.to_string())).await.ok();
            Heard::Nothing(why)
        }
    }
}

pub fn hello(handshake: &InitializeRequestParams) -> Hello {
    Hello { client: json!(handshake.client_info), capabilities: json!(handshake.capabilities) }
}

pub fn parse_version(named: &str) -> ProtocolVersion {
    // Without a version, the specification has servers assume this one.
    named.parse().unwrap_or(ProtocolVersion::V2025_03_26)
}

fn version(context: &RequestContext<RoleServer>) -> ProtocolVersion {
    match context.meta.get("io.modelcontextprotocol/protocolVersion").and_then(|version| version.as_str()) {
        Some(named) => parse_version(named),
        None => {
            parse_version(context.peer.peer_info().as_ref().map_or("", |handshake| handshake.protocol_version.as_str()))
        }
    }
}

pub struct Exchange<'a> {
    pub replica: &'a Arc<Replica>,
    pub request: Arc<Request>,
    /// Only a legacy client is ever asked directly.
    pub legacy: Option<Client>,
}

impl<'a> Exchange<'a> {
    pub fn new(
        replica: &'a Arc<Replica>,
        connection: Option<&Connection>,
        context: RequestContext<RoleServer>,
    ) -> Self {
        #[cfg(feature = "http")]
        let mut context = context;
        #[cfg(feature = "http")]
        let (parts, relay) = (
            context.extensions.remove::<http::request::Parts>(),
            context.extensions.remove::<Arc<crate::http::Relay>>(),
        );

        let (version, hello, client) = match version(&context) {
            #[cfg(feature = "http")]
            _ if let Some(relay) = relay => {
                (relay.session.version, Some(relay.session.hello.clone()), Client::Relayed(relay))
            }
            version => {
                let handshake = version.is_legacy().then(|| context.peer.peer_info()).flatten();
                (version, handshake.map(|handshake| Arc::new(hello(&handshake))), Client::Peer(context.peer))
            }
        };
        let legacy = version.is_legacy().then(|| client.clone());
        let mut request = Request::new(context.id, version, context.meta.0.0, context.ct, client);
        request.hello = hello;
        if let Some(connection) = connection {
            (request.connection, request.log_level) = (Some(connection.id.clone()), *connection.log_level.lock());
        }
        #[cfg(feature = "http")]
        if let Some(parts) = parts {
            if let Some(Client::Relayed(relay)) = &legacy {
                (request.connection, request.log_level) = (Some(relay.session.key.clone()), relay.session.log_level);
            }
            request.answerable = legacy.is_none() || parts.headers.contains_key(crate::http::SESSION_HEADER);
            request.principal = parts.extensions.get().cloned();
            request.http = Some(parts);
        }
        Self { replica, request: Arc::new(request), legacy }
    }

    pub fn offer(&self) -> Offer<'_> {
        Offer { replica: self.replica, request: &self.request }
    }

    /// One round for a modern client, and the whole call for a legacy one. Responses that come
    /// with no handle answer no question that was asked, and are dropped here.
    pub async fn call(self, target: Target, handle: Option<String>, responses: Option<InputResponses>) -> Reply {
        if let Some(client) = &self.legacy {
            return Box::pin(bridge::call(self.offer(), client, target)).await.into();
        }
        let responses = responses.into_iter().flatten().map(|(name, result)| (name, Response::Result(result)));
        let resume = handle.map(|handle| Resume { handle, responses: responses.collect() });
        self.offer().call(target, resume).await
    }

    pub async fn call_tool(
        self,
        name: String,
        arguments: Option<JsonObject>,
        handle: Option<String>,
        responses: Option<InputResponses>,
    ) -> Result<CallToolResponse, ErrorData> {
        let target = Target { method: Method::CallTool, name, arguments: arguments.unwrap_or_default() };
        respond(self.call(target, handle, responses).await, |reply| match reply {
            Final::Tool(result) => result.into(),
            _ => unreachable!("a tool's result is a tool's"),
        })
    }
}

/// A reply in rmcp's terms. `result` converts the kind of result that the request's method has.
pub fn respond<R: From<InputRequiredResult>>(reply: Reply, result: impl FnOnce(Final) -> R) -> Result<R, ErrorData> {
    match reply {
        Reply::Final(Final::Error(error)) => Err(error),
        Reply::Final(reply) => Ok(result(reply)),
        Reply::InputRequired { handle, requests } => {
            Ok(InputRequiredResult::new((!requests.is_empty()).then_some(requests), Some(handle)).into())
        }
    }
}
