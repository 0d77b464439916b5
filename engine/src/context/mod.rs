//! What handlers and resolvers hold: a way to their round, their request and their server.

mod proxy;
mod reading;
mod retries;
mod steps;
mod waits;

use std::{any::Any, fmt, sync::Arc};

use futures::future::BoxFuture;
use serde_json::{Map, Value};

use self::reading::Reading;
pub use self::waits::ExpectedEvent;
use crate::{
    content::ResourceContent,
    error::{Error, Result},
    fleet::{hub::Hub, listener},
    json::RawJson,
    log::format::Change,
    principal::Principal,
    protocol::{Capability, LogLevel, PROGRESS, ProtocolVersion},
    request::{Request, progress_in},
    runner::{Round, undo::Undoing},
};

/// What a context needs of its server. The server's module implements it, and adds `Context::server`.
pub trait Host: Any + Send + Sync {
    fn states(&self) -> Box<dyn Iterator<Item = &(dyn Any + Send + Sync)> + '_>;

    fn supports(&self, request: &Request, capability: Capability) -> bool;

    fn hub(&self) -> &Hub;

    fn is_shutting_down(&self) -> bool;
    fn has_tasks(&self) -> bool;

    fn read_resource<'a>(
        self: Arc<Self>,
        reader: &'a Context,
        uri: &'a str,
    ) -> BoxFuture<'a, Result<Vec<ResourceContent>>>;
}

/// What a handler or resolver can know of its request, and do in it. It is new for each request,
/// and never appears in a schema.
///
/// Each round runs the handler from the top, and finds steps, memos and questions by name.
///
/// ```
/// # use mrtr::{Context, Result};
/// # async fn quote() -> Result<u32> { Ok(5) }
/// # async fn pay_back(cents: u32, why: &str, key: &str) -> Result<String> { Ok(String::new()) }
/// async fn refund(ctx: Context) -> Result<String> {
///     let cents = ctx.memo("quote", quote).await?;
///     let why: String = ctx.elicit("why", format!("Why refund {cents} cents?")).await?;
///     ctx.step("refund", |step| pay_back(cents, &why, step.key())).await
/// }
/// # mrtr::Tool::new("refund", refund);
/// ```
#[derive(Clone)]
pub struct Context {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) request: Arc<Request>,
    /// The running round. A visibility predicate, a completion or an undo has none.
    round: Option<Arc<Round>>,
    /// Present while a resource is read through `Context::read_resource`.
    reading: Option<Arc<Reading>>,
    in_resolver: bool,
    /// Present in an undo.
    pub(crate) undoing: Option<Arc<Undoing>>,
}

/// Who is told of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audience {
    /// Every listener, on every replica.
    Everyone,
    /// The streams of the caller's principal or, with none, of its legacy session or stdio
    /// connection. An anonymous modern HTTP request has no streams of its own.
    Caller,
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("call_id", &self.call_id()).finish_non_exhaustive()
    }
}

impl Context {
    pub(crate) fn new(host: Arc<dyn Host>, request: Arc<Request>, round: Option<Arc<Round>>) -> Self {
        Self { host, request, round, reading: None, in_resolver: false, undoing: None }
    }

    pub(crate) fn for_undo(self, undoing: Undoing) -> Self {
        Self { undoing: Some(undoing.into()), ..self }
    }

    pub(crate) fn for_resolver(&self) -> Self {
        Self { in_resolver: true, ..self.clone() }
    }

    pub(crate) fn round(&self) -> Result<&Arc<Round>> {
        self.round.as_ref().ok_or_else(|| Error::new("Only a tool, prompt or resource can ask, or run a step."))
    }
}

/// # The request
impl Context {
    /// The JSON-RPC id, a number or a string. Each round of a modern call has its own.
    pub fn request_id(&self) -> Value {
        self.request.id.clone().into_json_value()
    }

    /// The call's id in traces and events, the same in every round. It is not the handle.
    /// A visibility predicate or a completion has none.
    pub fn call_id(&self) -> Option<&str> {
        let of_undo = self.undoing.as_ref().map(|undoing| undoing.call.as_str());
        of_undo.or(self.round.as_ref().map(|round| round.id.as_str()))
    }

    /// The version that the client speaks.
    pub fn protocol_version(&self) -> ProtocolVersion {
        self.request.version
    }

    /// The name that the client gives itself.
    pub fn client_name(&self) -> Option<&str> {
        self.request.client()["name"].as_str()
    }

    /// The version that the client gives itself.
    pub fn client_version(&self) -> Option<&str> {
        self.request.client()["version"].as_str()
    }

    /// The client's capabilities as it declared them.
    pub fn client_capabilities(&self) -> &Value {
        self.request.capabilities()
    }

    /// Whether this kind of question can be put to the client.
    pub fn client_supports(&self, capability: Capability) -> bool {
        self.host.supports(&self.request, capability)
    }

    /// Who is calling, as your verifier or authentication layer said. On stdio there is none, unless it is served with
    /// one.
    pub fn principal(&self) -> Option<&Principal> {
        self.request.principal.as_ref()
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> &Map<String, Value> {
        self.request.meta()
    }

    /// The HTTP headers; absent on stdio. A header is the client's input, and never an identity.
    #[cfg(feature = "http")]
    pub fn headers(&self) -> Option<&http::HeaderMap> {
        self.request.http.as_ref().map(|parts| &parts.headers)
    }

    /// What your middleware put in the HTTP request; absent on stdio.
    #[cfg(feature = "http")]
    pub fn extensions(&self) -> Option<&http::Extensions> {
        self.request.http.as_ref().map(|parts| &parts.extensions)
    }

    /// Whether the client has cancelled or disconnected, or an operator has revoked the call. None of these drops a
    /// running handler.
    ///
    /// A [task](crate::Tool::task) is not cancelled when its client disconnects. A task that is not resumable is also
    /// cancelled when its replica shuts down.
    pub fn is_cancelled(&self) -> bool {
        self.request.cancel.is_cancelled() || self.round.as_ref().is_some_and(|round| round.stop.is_cancelled())
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled) holds. Cancel-safe.
    pub async fn cancelled(&self) {
        match &self.round {
            Some(round) => _ = self.request.cancel.run_until_cancelled(round.stop.cancelled()).await,
            None => self.request.cancel.cancelled().await,
        }
    }

    /// Whether the call has become a [task](crate::Tool::task).
    pub fn is_task(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.is_task())
    }

    /// Whether the replica has begun to shut down. A task can tell by this why it [is cancelled](Self::is_cancelled),
    /// and go on until the [deadline](crate::ServerBuilder::shutdown_deadline) if that is better than stopping.
    pub fn is_shutting_down(&self) -> bool {
        self.host.is_shutting_down()
    }

    /// Reports progress. It does nothing without a progress token, or for a value that is not
    /// greater than the last one of this request.
    ///
    /// A [task](crate::Tool::task) needs no token: its latest report is its `statusMessage`.
    pub async fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        if let Some(round) = &self.round {
            round.note_progress(progress, total, message);
        }
        self.request.report_progress(progress, total, message).await;
    }

    /// Sends a log message to the client, if it wants this level. A legacy client that has set
    /// none gets `Info` and above; a modern one gets nothing unless its request names a level.
    pub async fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.request.log(level, data.into()).await;
    }

    /// The least level of log message that the client has asked for.
    pub fn log_level(&self) -> Option<LogLevel> {
        self.request.log_level
    }

    /// Passes on a notification that [another server](crate::upstream) has sent for this request.
    ///
    /// Progress gets the client's own token, and counts as if [reported](Self::report_progress). A log message must
    /// pass the client's level; a legacy client that has set none gets all.
    pub async fn relay(&self, method: &str, params: Option<RawJson>) {
        let params = RawJson::from(params);
        if let Some(round) = self.round.as_ref().filter(|round| round.is_task() && method == PROGRESS)
            && let Some((progress, total)) = progress_in(&params)
        {
            round.note_progress(progress, total, params.members().string("message").as_deref());
        }
        match self.round_past_its_request() {
            Some(round) => self.host.hub().relay(round.address.key(), method, &params).await,
            None => self.request.relay(method, params).await,
        }
    }
}

/// # The server
impl Context {
    /// The server's state or lifespan state of this type. Prefer a [`State`](crate::State)
    /// parameter, which `build()` checks.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.host.states().find_map(|state| state.downcast_ref())
    }

    /// Reads a resource as this client would. Its steps and memos are part of this call, and run once
    /// for each read. One that asks a question gives an error.
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<ResourceContent>> {
        self.host.clone().read_resource(self, uri).await
    }

    /// Announces that the list of tools has changed.
    pub async fn notify_tools_changed(&self, audience: Audience) {
        self.notify(Change::Tools, audience).await;
    }

    /// Announces that the list of prompts has changed.
    pub async fn notify_prompts_changed(&self, audience: Audience) {
        self.notify(Change::Prompts, audience).await;
    }

    /// Announces that the list of resources has changed.
    pub async fn notify_resources_changed(&self, audience: Audience) {
        self.notify(Change::Resources, audience).await;
    }

    /// Announces to a resource's subscribers that it has changed.
    pub async fn notify_resource_updated(&self, uri: impl Into<String>, audience: Audience) {
        self.notify(Change::Resource(uri.into()), audience).await;
    }

    async fn notify(&self, change: Change, audience: Audience) {
        match (audience, listener::audience(self.principal(), self.request.connection.as_deref())) {
            (Audience::Everyone, _) => self.host.hub().announce(change, None).await,
            (Audience::Caller, Some(caller)) => self.host.hub().announce(change, Some(caller)).await,
            (Audience::Caller, None) => {}
        }
    }
}
