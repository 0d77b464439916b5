//! One request from a client, as the transport hands it over.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{CustomNotification, JsonObject, RequestId, ServerNotification};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    principal::Principal,
    protocol::{LogLevel, ProtocolVersion},
};

/// A client that leaves a notification unread for this long gets no more, so it cannot stall a round.
const UNREAD: Duration = Duration::from_secs(5);

/// How often a stream that waits for a person shows that it is alive.
pub const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// The way back to the client while its request is open.
#[doc(hidden)]
pub trait Link: Send + Sync + 'static {
    fn notify(&self, notification: ServerNotification) -> BoxFuture<'_, ()>;
}

/// What a legacy client said of itself in its handshake.
#[derive(Debug)]
#[doc(hidden)]
pub struct Hello {
    pub client: Value,
    pub capabilities: Value,
}

#[doc(hidden)]
pub struct Request {
    pub id: RequestId,
    pub version: ProtocolVersion,
    pub meta: JsonObject,
    pub cancel: CancellationToken,
    pub hello: Option<Arc<Hello>>,
    pub principal: Option<Principal>,
    #[cfg(feature = "http")]
    pub http: Option<http::request::Parts>,
    /// The legacy session or stdio connection.
    pub connection: Option<Arc<str>>,
    /// What a legacy client last set.
    pub log_level: Option<LogLevel>,
    /// False where an answer would have no way back.
    pub answerable: bool,
    link: Box<dyn Link>,
    sent: Mutex<Sent>,
}

#[derive(Default)]
struct Sent {
    progress: Option<f64>,
    total: Option<f64>,
    unread: bool,
}

impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Request {
    pub fn new(
        id: RequestId,
        version: ProtocolVersion,
        meta: JsonObject,
        cancel: CancellationToken,
        link: impl Link,
    ) -> Self {
        Self {
            id,
            version,
            meta,
            cancel,
            hello: None,
            principal: None,
            #[cfg(feature = "http")]
            http: None,
            connection: None,
            log_level: None,
            answerable: true,
            link: Box::new(link),
            sent: Mutex::default(),
        }
    }

    fn meta(&self, key: &str) -> &Value {
        self.meta.get(key).unwrap_or(&Value::Null)
    }

    pub(crate) fn client(&self) -> &Value {
        self.hello.as_ref().map_or_else(|| self.meta("io.modelcontextprotocol/clientInfo"), |hello| &hello.client)
    }

    pub(crate) fn capabilities(&self) -> &Value {
        let declared_here = || self.meta("io.modelcontextprotocol/clientCapabilities");
        self.hello.as_ref().map_or_else(declared_here, |hello| &hello.capabilities)
    }

    pub(crate) async fn notify(&self, method: &str, params: Value) {
        if self.sent.lock().unread {
            return;
        }
        let notification = ServerNotification::CustomNotification(CustomNotification::new(method, Some(params)));
        if tokio::time::timeout(UNREAD, self.link.notify(notification)).await.is_err() {
            self.sent.lock().unread = true;
        }
    }

    pub(crate) async fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        let token = self.meta("progressToken");
        {
            // The specification wants every value greater than the one before, and each round
            // of a legacy request reports from the top again.
            let mut sent = self.sent.lock();
            if token.is_null() || !progress.is_finite() || sent.progress.is_some_and(|last| progress <= last) {
                return;
            }
            (sent.progress, sent.total) = (Some(progress), total);
        }
        let mut params = json!({"progressToken": token, "progress": progress});
        if let Some(total) = total.filter(|total| total.is_finite()) {
            params["total"] = total.into();
        }
        if let Some(message) = message {
            params["message"] = message.into();
        }
        self.notify("notifications/progress", params).await;
    }

    /// Progress too small to get in the handler's way, for clients that reset their timers on it.
    pub async fn report_waiting(&self) {
        let (progress, total) = {
            let sent = self.sent.lock();
            let last = sent.progress.unwrap_or(0.0);
            ((last + 1e-6).max(last.next_up()), sent.total)
        };
        self.report_progress(progress, total.filter(|total| *total >= progress), Some("Waiting for an answer")).await;
    }

    pub(crate) async fn log(&self, level: LogLevel, data: Value) {
        let wanted = match self.version.is_legacy() {
            true => Some(self.log_level.unwrap_or(LogLevel::Info)),
            false => LogLevel::deserialize(self.meta("io.modelcontextprotocol/logLevel")).ok(),
        };
        if wanted.is_some_and(|least| level >= least) {
            self.notify("notifications/message", json!({"level": level, "data": data})).await;
        }
    }
}
