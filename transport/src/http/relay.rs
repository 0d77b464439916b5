//! The response stream of one legacy request, whose answers may arrive at any replica.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::{Stream, StreamExt};
use mrtr_engine::__private::{Interruption, trouble};
use rmcp::{
    model::{CustomNotification, RequestId, ServerJsonRpcMessage, ServerNotification, ServerRequest},
    transport::streamable_http_server::session::ServerSseMessage,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::{mailbox::Mailbox, session::Session};
use crate::bridge::Heard;

/// The sending end of a stream of events.
pub struct Outbox(mpsc::Sender<Option<ServerSseMessage>>);

impl Outbox {
    /// `gone` is cancelled when the stream is dropped.
    pub fn new(gone: CancellationToken) -> (Self, impl Stream<Item = ServerSseMessage> + Send + Sync + use<>) {
        let (sender, receiver) = mpsc::channel(8);
        let until_closed =
            ReceiverStream::new(receiver).scan(gone.drop_guard(), |_, message| std::future::ready(message));
        (Self(sender), until_closed)
    }

    pub fn send(&self, message: ServerJsonRpcMessage) -> impl Future<Output = ()> {
        let message = ServerSseMessage::from_message(message);
        async { _ = self.0.send(Some(message)).await }
    }

    /// Ends the stream, even if a handler has kept its context.
    async fn close(&self) {
        self.0.send(None).await.ok();
    }
}

pub struct Relay {
    pub session: Arc<Session>,
    /// Cancelled when the session is found to be gone from the store.
    pub session_lost: CancellationToken,
    mailbox: Mailbox,
    outbox: Outbox,
    has_asked: AtomicBool,
}

impl Relay {
    pub fn new(session: Arc<Session>, mailbox: Mailbox, outbox: Outbox) -> Arc<Self> {
        Arc::new(Self {
            session,
            session_lost: CancellationToken::new(),
            mailbox,
            outbox,
            has_asked: AtomicBool::new(false),
        })
    }

    pub fn send(&self, message: ServerJsonRpcMessage) -> impl Future<Output = ()> {
        self.outbox.send(message)
    }

    pub async fn ask(&self, question: ServerRequest, interruption: impl Future<Output = Interruption>) -> Heard {
        self.has_asked.store(true, Ordering::Relaxed);
        let id = match Box::pin(self.mailbox.expect()).await {
            Ok(id) => id,
            Err(error) => return Heard::Nothing(Interruption::StoreFailed(trouble(&error))),
        };
        let asking = async {
            self.send(ServerJsonRpcMessage::request(question, RequestId::String(id.as_str().into()))).await;
            self.mailbox.response(&id).await
        };
        tokio::select! {
            biased;
            why = interruption => {
                let params = serde_json::json!({"requestId": id, "reason": why.to_string()});
                let withdrawal = CustomNotification::new("notifications/cancelled", Some(params));
                self.send(ServerJsonRpcMessage::notification(ServerNotification::CustomNotification(withdrawal))).await;
                Heard::Nothing(why)
            }
            response = asking => Heard::Response(response),
        }
    }

    /// A cancelled request gets no response.
    pub async fn finish(&self, response: Option<ServerJsonRpcMessage>) {
        if let Some(response) = response {
            self.send(response).await;
        }
        self.outbox.close().await;
        if self.has_asked.load(Ordering::Relaxed) {
            self.mailbox.close().await;
        }
    }
}
