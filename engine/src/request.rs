//! One request from a client, as the transport hands it over.

use std::{
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{ErrorData, RequestId};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    json::{Lazy, RawJson},
    principal::Principal,
    protocol::{Declared, LOG, LogLevel, PROGRESS, ProtocolVersion},
};

/// A client that leaves a notification unread for this long gets no more, so it cannot stall a round.
const UNREAD: Duration = Duration::from_secs(5);

/// How often a stream that waits for a person shows that it is alive.
pub const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// The way back to the client while its request is open.
#[doc(hidden)]
pub trait Link: Send + Sync + 'static {
    fn notify(&self, method: &str, params: RawJson) -> BoxFuture<'_, ()>;
}

/// What a legacy client said of itself in its handshake.
#[derive(Debug)]
#[doc(hidden)]
pub struct Hello {
    pub client: Lazy,
    pub capabilities: Lazy,
    declared: Declared,
}

impl Hello {
    /// Takes the JSON text of the client's description and of its capabilities.
    pub fn new(client: &str, capabilities: &str) -> Self {
        Self { client: Lazy::new(client), capabilities: Lazy::new(capabilities), declared: Declared::of(capabilities) }
    }
}

/// Where a client has said what it is and what it can do.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum Introduction {
    Handshake(Arc<Hello>),
    /// In the request's own `_meta`.
    Inline(Declared),
}

type CheckMirrors = fn(&Request, &[(String, Value)]) -> Result<(), ErrorData>;

#[doc(hidden)]
pub struct Request {
    pub id: RequestId,
    pub version: ProtocolVersion,
    pub introduction: Introduction,
    pub meta: Lazy,
    /// The parameters as the client wrote them, if the server [needs their
    /// text](crate::server::Replica::takes_raw_params).
    pub params: Option<RawJson>,
    pub cancel: CancellationToken,
    /// Present if its client may leave without meaning to cancel, as a legacy one may on HTTP. It fires only if the
    /// client says so.
    pub called_off: Option<CancellationToken>,
    pub principal: Option<Principal>,
    #[cfg(feature = "http")]
    pub http: Option<http::request::Parts>,
    /// The legacy session or stdio connection.
    pub connection: Option<Arc<str>>,
    /// What a legacy client last set, or a modern request names.
    pub log_level: Option<LogLevel>,
    /// False where an answer would have no way back.
    pub answerable: bool,
    /// Whether its client has the Tasks extension, and its transport the extension's methods.
    pub takes_tasks: bool,
    /// The transport's check of headers against arguments, for a tool that it could not find beforehand.
    pub check_mirrors: CheckMirrors,
    pub(crate) relayable: OnceLock<Arc<str>>,
    /// Every scope that its tool needs, once it has been refused for lacking one.
    pub lacking_scopes: OnceLock<Vec<String>>,
    client_channel: Arc<ClientChannel<dyn Link>>,
}

struct ClientChannel<L: ?Sized> {
    sent: Mutex<Sent>,
    link: L,
}

#[derive(Default)]
struct Sent {
    progress: Option<f64>,
    total: Option<f64>,
    /// Whether the client has stopped reading, or has had its response.
    is_closed: bool,
}

/// The progress and the total in a notification's parameters.
pub fn progress_in(params: &RawJson) -> Option<(f64, Option<f64>)> {
    let members = params.members();
    let number = |key| members.text(key)?.parse().ok();
    Some((number("progress")?, number("total")))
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
        introduction: Introduction,
        cancel: CancellationToken,
        link: impl Link,
    ) -> Self {
        Self {
            id,
            version,
            introduction,
            meta: Lazy::default(),
            params: None,
            check_mirrors: |_, _| Ok(()),
            cancel,
            called_off: None,
            principal: None,
            #[cfg(feature = "http")]
            http: None,
            connection: None,
            log_level: None,
            answerable: true,
            takes_tasks: false,
            lacking_scopes: OnceLock::new(),
            relayable: OnceLock::new(),
            client_channel: Arc::new(ClientChannel { sent: Mutex::default(), link }),
        }
    }

    /// The same request, from a principal whose scopes or groups have changed.
    pub(crate) fn renewed(&self, principal: Principal) -> Self {
        let mut renewed = self.cancelled_by(self.cancel.clone());
        #[cfg(feature = "http")]
        if let Some(parts) = &mut renewed.http {
            parts.extensions.insert(principal.clone());
        }
        (renewed.principal, renewed.params) = (Some(principal), self.params.clone());
        renewed.called_off = self.called_off.clone();
        renewed
    }

    /// An `initialize`, as a request of the session that it opens.
    pub fn introduced_by(&self, version: ProtocolVersion, hello: Arc<Hello>) -> Self {
        let introduction = Introduction::Handshake(hello);
        Self { version, introduction, answerable: true, ..self.cancelled_by(self.cancel.clone()) }
    }

    /// A copy of the request that is cancelled by `cancel`, and not by its client's leaving.
    pub(crate) fn cancelled_by(&self, cancel: CancellationToken) -> Self {
        Self {
            id: self.id.clone(),
            introduction: self.introduction.clone(),
            meta: Lazy::new(self.meta.text()),
            params: None,
            cancel,
            called_off: None,
            #[cfg(feature = "http")]
            http: self.http.clone(),
            principal: self.principal.clone(),
            connection: self.connection.clone(),
            lacking_scopes: OnceLock::new(),
            relayable: OnceLock::new(),
            client_channel: self.client_channel.clone(),
            ..*self
        }
    }

    /// Fires when the client says that it cancels, or leaves in a way that means so.
    pub(crate) fn calling_off(&self) -> &CancellationToken {
        self.called_off.as_ref().unwrap_or(&self.cancel)
    }

    /// Stops all further notifications. None may follow the response, and a task's round outlasts that response.
    pub(crate) fn close_client_channel(&self) {
        self.client_channel.sent.lock().is_closed = true;
    }

    pub(crate) fn meta(&self) -> &Map<String, Value> {
        static NONE: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        self.meta.get().as_object().unwrap_or(&NONE)
    }

    pub(crate) fn client(&self) -> &Value {
        match &self.introduction {
            Introduction::Handshake(hello) => hello.client.get(),
            Introduction::Inline(_) => &self.meta.get()["io.modelcontextprotocol/clientInfo"],
        }
    }

    pub(crate) fn capabilities(&self) -> &Value {
        match &self.introduction {
            Introduction::Handshake(hello) => hello.capabilities.get(),
            Introduction::Inline(_) => &self.meta.get()["io.modelcontextprotocol/clientCapabilities"],
        }
    }

    pub(crate) fn declared(&self) -> Declared {
        match &self.introduction {
            Introduction::Handshake(hello) => hello.declared,
            Introduction::Inline(declared) => *declared,
        }
    }

    pub(crate) async fn notify(&self, method: &str, params: RawJson) {
        let ClientChannel { sent, link } = &*self.client_channel;
        // The specification allows no further message for a request that is cancelled.
        if sent.lock().is_closed || self.cancel.is_cancelled() {
            return;
        }
        if tokio::time::timeout(UNREAD, link.notify(method, params)).await.is_err() {
            sent.lock().is_closed = true;
        }
    }

    /// Records this progress and returns the client's progress token. Returns `None` if there is no token, or the value
    /// may not be sent.
    fn advance_progress(&self, progress: f64, total: Option<f64>) -> Option<&Value> {
        let (token, mut sent) = (&self.meta.get()["progressToken"], self.client_channel.sent.lock());
        // The specification wants every value greater than the one before, and each round
        // of a legacy request reports from the top again.
        if token.is_null() || !progress.is_finite() || sent.progress.is_some_and(|last| progress <= last) {
            return None;
        }
        (sent.progress, sent.total) = (Some(progress), total);
        Some(token)
    }

    /// Sends another server's notification, if the client wants it. Progress goes under the client's own token.
    pub(crate) async fn relay(&self, method: &str, params: RawJson) {
        match method {
            PROGRESS => {
                let token = progress_in(&params).and_then(|(progress, total)| self.advance_progress(progress, total));
                if let Some(token) = token {
                    self.notify(PROGRESS, params.with("progressToken", token.clone())).await;
                }
            }
            LOG if self.log_level.is_none() && !self.version.is_legacy() => {}
            LOG if !LogLevel::admits(self.log_level, &params) => {}
            // Only 2025-11-25 has this.
            "notifications/elicitation/complete" if self.version != ProtocolVersion::V2025_11_25 => {}
            _ => self.notify(method, params).await,
        }
    }

    pub(crate) async fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        let Some(token) = self.advance_progress(progress, total) else { return };
        let mut params = json!({"progressToken": token, "progress": progress});
        if let Some(total) = total.filter(|total| total.is_finite()) {
            params["total"] = total.into();
        }
        if let Some(message) = message {
            params["message"] = message.into();
        }
        self.notify(PROGRESS, params.into()).await;
    }

    /// Reports a tiny step of progress, for clients that reset their timers on progress. It is small enough that the
    /// handler's next report is still greater.
    pub async fn report_waiting(&self) {
        let (progress, total) = {
            let sent = self.client_channel.sent.lock();
            let last = sent.progress.unwrap_or(0.0);
            ((last + 1e-6).max(last.next_up()), sent.total)
        };
        self.report_progress(progress, total.filter(|total| *total >= progress), Some("Waiting for an answer")).await;
    }

    pub(crate) async fn log(&self, level: LogLevel, data: Value) {
        let wanted = self.log_level.or(self.version.is_legacy().then_some(LogLevel::Info));
        if wanted.is_some_and(|least| level >= least) {
            self.notify(LOG, json!({"level": level, "data": data}).into()).await;
        }
    }
}
