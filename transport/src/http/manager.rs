//! rmcp's session manager, over sessions in the store.
//!
//! rmcp's own keeps a worker for each session and numbers its requests from 0 on every replica, so
//! on a fleet one question's answer could reach another. Here nothing outlives its request.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use futures::{Stream, StreamExt, channel::mpsc};
use mrtr_engine::__private::{Failure, Replica};
use parking_lot::Mutex;
use rmcp::{
    Peer, RoleServer, Service,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, GetMeta, JsonRpcError, JsonRpcMessage,
        JsonRpcRequest, ServerJsonRpcMessage, ServerResult,
    },
    service::{RequestContext, serve_directly},
    transport::{
        sink_stream::SinkStreamTransport,
        streamable_http_server::session::{ServerSseMessage, SessionId, SessionManager},
    },
};
use tokio_util::sync::CancellationToken;

use super::{
    mailbox::{self, Mailbox},
    relay::{Outbox, Relay},
    session::{Session, Sessions},
};
use crate::{binding::Binding, exchange, subscriptions};

/// The id that the layer in front gives a session that is unknown, or someone else's.
pub const UNKNOWN: &str = "unknown";

type Pipe =
    SinkStreamTransport<mpsc::UnboundedSender<ServerJsonRpcMessage>, mpsc::UnboundedReceiver<ClientJsonRpcMessage>>;
type PipeEnds = (mpsc::UnboundedSender<ClientJsonRpcMessage>, mpsc::UnboundedReceiver<ServerJsonRpcMessage>);

fn pipe() -> (Pipe, PipeEnds) {
    let ((to_server, from_client), (to_client, from_server)) = (mpsc::unbounded(), mpsc::unbounded());
    (SinkStreamTransport::new(to_client, from_client), (to_server, from_server))
}

pub struct Manager {
    replica: Arc<Replica>,
    /// Between `create_session` and `initialize_session`, which rmcp calls back to back.
    handshakes: Mutex<HashMap<SessionId, PipeEnds>>,
    /// A request's context must have a peer, and only a service can make one. Ours talk through
    /// their `Relay`, so they share one that is closed, and a waiting call costs no service loop.
    unused_peer: OnceLock<Peer<RoleServer>>,
}

impl Manager {
    pub fn new(replica: Arc<Replica>) -> Self {
        Self { replica, handshakes: Mutex::default(), unused_peer: OnceLock::new() }
    }

    fn unused_peer(&self) -> Peer<RoleServer> {
        let make = || serve_directly(Binding::new(self.replica.clone()), pipe().0, None).peer().clone();
        self.unused_peer.get_or_init(make).clone()
    }
}

fn http_extension<T: Clone + Send + Sync + 'static>(request: &ClientRequest) -> Option<T> {
    request.extensions().get::<http::request::Parts>()?.extensions.get().cloned()
}

impl SessionManager for Manager {
    type Error = Failure;
    type Transport = Pipe;

    async fn create_session(&self) -> Result<(SessionId, Pipe), Failure> {
        let (id, (transport, ends)) = (SessionId::from(uuid::Uuid::new_v4().to_string()), pipe());
        self.handshakes.lock().insert(id.clone(), ends);
        Ok((id, transport))
    }

    /// The pipe closes on return, which ends rmcp's worker.
    async fn initialize_session(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, Failure> {
        let broken = || Failure::new("The handshake failed.");
        let (to_server, mut from_server) = self.handshakes.lock().remove(id).ok_or_else(broken)?;
        let JsonRpcMessage::Request(JsonRpcRequest {
            request: request @ ClientRequest::InitializeRequest(initialize),
            id: request_id,
            ..
        }) = &message
        else {
            return Err(broken());
        };
        let (hello, principal, request_id) =
            (exchange::hello(&initialize.params), http_extension(request), request_id.clone());
        to_server.unbounded_send(message).map_err(|_| broken())?;
        let response = from_server.next().await.ok_or_else(broken)?;
        if let JsonRpcMessage::Response(rmcp::model::JsonRpcResponse {
            result: ServerResult::InitializeResult(result),
            ..
        }) = &response
        {
            let (key, version) =
                (Sessions(&self.replica).key(id), exchange::parse_version(result.protocol_version.as_str()));
            match Sessions(&self.replica).describe(&hello) {
                Ok(client) => Sessions(&self.replica).open(&key, principal.as_ref(), version, client).await?,
                Err(failure) => return Ok(ServerJsonRpcMessage::error(failure.into(), Some(request_id))),
            }
        }
        Ok(response)
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool, Failure> {
        Ok(&**id != UNKNOWN)
    }

    /// rmcp also calls this when the handshake's worker ends, so DELETE is left to the layer in front.
    async fn close_session(&self, _: &SessionId) -> Result<(), Failure> {
        Ok(())
    }

    async fn create_stream(
        &self,
        _: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Failure> {
        let no_session = || Failure::new("The request does not belong to a legacy session.");
        let JsonRpcMessage::Request(JsonRpcRequest { id, mut request, .. }) = message else { return Err(no_session()) };
        let session: Arc<Session> = http_extension(&request).ok_or_else(no_session)?;
        let (replica, cancel) = (self.replica.clone(), CancellationToken::new());
        let (outbox, stream) = Outbox::new(cancel.clone());
        let watch = replica.hub.watch(session.key.to_string());
        let relay =
            Relay::new(session.clone(), Mailbox::new(replica.clone(), &session.key, &id, cancel.clone()), outbox);

        let mut context = RequestContext::new(id.clone(), self.unused_peer());
        context.ct = cancel.clone();
        context.meta = std::mem::take(request.get_meta_mut());
        context.extensions = std::mem::take(request.extensions_mut());
        context.extensions.insert(relay.clone());
        tokio::spawn(async move {
            let binding = Binding::new(replica.clone());
            let following_its_session = async {
                Sessions(&replica).follow(&session.key, &watch, None).await;
                relay.session_lost.cancel();
                std::future::pending().await
            };
            let response = tokio::select! {
                biased;
                never = following_its_session => never,
                result = binding.handle_request(request, context) => match result {
                    Ok(result) => ServerJsonRpcMessage::response(result, id),
                    Err(error) => ServerJsonRpcMessage::error(error, Some(id)),
                },
            };
            Box::pin(relay.finish((!cancel.is_cancelled()).then_some(response))).await;
        });
        Ok(stream)
    }

    async fn accept_message(&self, id: &SessionId, message: ClientJsonRpcMessage) -> Result<(), Failure> {
        let (replica, key) = (&self.replica, Sessions(&self.replica).key(id));
        match message {
            JsonRpcMessage::Response(response) => {
                Box::pin(mailbox::post_response(
                    replica,
                    &key,
                    &response.id,
                    Ok(serde_json::json!(response.result).to_string()),
                ))
                .await
            }
            JsonRpcMessage::Error(JsonRpcError { id: Some(id), error, .. }) => {
                Box::pin(mailbox::post_response(replica, &key, &id, Err(error.message.into()))).await
            }
            JsonRpcMessage::Notification(message) => match &message.notification {
                ClientNotification::CancelledNotification(cancelled)
                    if let Some(request) = &cancelled.params.request_id =>
                {
                    Box::pin(mailbox::post_cancellation(replica, &key, request)).await
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Failure> {
        let (replica, key) = (self.replica.clone(), Sessions(&self.replica).key(id));
        let watch = replica.hub.watch(key.clone());
        let session =
            || async { Sessions(&replica).read(&key).await?.ok_or_else(|| Failure::new("The session has ended.")) };
        let Session { principal, key: connection, filter, .. } = session().await?;
        let listening = replica.hub.listeners.listen(principal.as_ref(), Some(connection), filter)?;
        // A subscription made between that read and the listener's registration was heard by nobody.
        listening.catch_up(&session().await?.filter);
        let gone = CancellationToken::new();
        let (outbox, stream) = Outbox::new(gone.clone());
        tokio::spawn(gone.run_until_cancelled_owned(async move {
            let forwarding = async {
                while let Some(change) = listening.next().await {
                    outbox.send(ServerJsonRpcMessage::notification(subscriptions::notification(change))).await;
                }
            };
            tokio::select! {
                () = forwarding => {}
                () = Sessions(&replica).follow(&key, &watch, Some(&listening)) => {}
            }
        }));
        Ok(stream)
    }

    /// Events have no ids, so there is nothing to replay.
    async fn resume(
        &self,
        id: &SessionId,
        _: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Failure> {
        self.create_standalone_stream(id).await
    }
}
