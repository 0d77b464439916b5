use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    ask::{Answerable, Completed, Confirmed, Elicit, Outcome},
    content::ResourceContent,
    error::{Error, Result},
    log::format::Change,
    principal::Principal,
    protocol::{Capability, LogLevel, ProtocolVersion},
    request::Request,
    round::{Round, Step},
    server::{Replica, Server},
};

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
    replica: Arc<Replica>,
    request: Arc<Request>,
    /// Absent in a visibility predicate or a completion.
    round: Option<Arc<Round>>,
    in_resolver: bool,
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

/// # Steps and questions
impl Context {
    pub(crate) fn in_round(round: &Arc<Round>, in_resolver: bool) -> Self {
        let call = &round.call;
        Self { replica: call.replica.clone(), request: call.request.clone(), round: Some(round.clone()), in_resolver }
    }

    pub(crate) fn outside_a_round(replica: &Arc<Replica>, request: &Arc<Request>) -> Self {
        Self { replica: replica.clone(), request: request.clone(), round: None, in_resolver: false }
    }

    fn round(&self) -> Result<&Round> {
        self.round.as_deref().ok_or_else(|| Error::new("Only a tool, prompt or resource can ask, or run a step."))
    }

    /// Runs an effect once. Whether it succeeds or fails, later rounds get its recorded result.
    ///
    /// An effect that a question may follow belongs in a step. Starting one makes the answers
    /// that the handler has been given final.
    ///
    /// A step that is dropped midway, by a timeout or `try_join!`, gives an "outcome unknown"
    /// error when it is reached again or, in a resumable tool, runs again with the same key. Do
    /// not keep one unfinished and unpolled: the round cannot suspend until it ends.
    pub async fn step<'a, T, F>(&'a self, name: impl Into<String>, effect: impl FnOnce(&'a Step) -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        self.round()?.step(name.into(), effect).await
    }

    /// Computes a value once and keeps it for later rounds: a quote, a random id, the time.
    /// Unlike a step, it makes no answer final, and simply runs again if it was dropped midway.
    pub async fn memo<T, F>(&self, name: impl Into<String>, compute: impl FnOnce() -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        self.round()?.memo(name.into(), compute).await
    }

    /// Asks any question. Unless it is accepted the call ends here, in a way that the handler
    /// cannot catch; [`ask_outcome`](Self::ask_outcome) lets the handler decide.
    ///
    /// While the question is open this never returns: the handler is dropped, and run again in the
    /// next round. It is an error inside a resolver, step or memo.
    pub async fn ask<T: Answerable>(&self, name: impl Into<String>, question: Elicit<T>) -> Result<T> {
        let outcome = self.round()?.ask(name.into(), question, true, self.in_resolver).await?;
        Ok(outcome.accepted().expect("any other outcome of a required question ends the call"))
    }

    /// Asks any question, and returns whatever comes of it.
    pub async fn ask_outcome<T: Answerable>(&self, name: impl Into<String>, question: Elicit<T>) -> Result<Outcome<T>> {
        self.round()?.ask(name.into(), question, false, self.in_resolver).await
    }

    /// [`ask`](Self::ask) with [`Elicit::form`].
    pub async fn elicit<T: Answerable + JsonSchema>(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
    ) -> Result<T> {
        self.ask(name, Elicit::form(message)).await
    }

    /// [`ask_outcome`](Self::ask_outcome) with [`Elicit::form`].
    pub async fn elicit_outcome<T: Answerable + JsonSchema>(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
    ) -> Result<Outcome<T>> {
        self.ask_outcome(name, Elicit::form(message)).await
    }

    /// [`ask`](Self::ask) with [`Elicit::confirm`].
    pub async fn confirm(&self, name: impl Into<String>, message: impl Into<String>) -> Result<Confirmed> {
        self.ask(name, Elicit::confirm(message)).await
    }

    /// [`ask_outcome`](Self::ask_outcome) with [`Elicit::confirm`].
    pub async fn confirm_outcome(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
    ) -> Result<Outcome<Confirmed>> {
        self.ask_outcome(name, Elicit::confirm(message)).await
    }

    /// [`ask`](Self::ask) with [`Elicit::url`]. Returns the completion's value.
    pub async fn elicit_url<T: DeserializeOwned + Send + 'static>(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
        url: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Result<T> {
        self.ask(name, Elicit::url(message, url)).await.map(|Completed(value)| value)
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
        self.round.as_ref().map(|round| round.id.as_str())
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
        self.replica.supports(&self.request, capability)
    }

    /// Who is calling, as your authentication layer said. There is none on stdio.
    pub fn principal(&self) -> Option<&Principal> {
        self.request.principal.as_ref()
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> &Map<String, Value> {
        &self.request.meta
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

    /// Whether the client has cancelled or gone. That never drops a running handler.
    pub fn is_cancelled(&self) -> bool {
        self.request.cancel.is_cancelled()
    }

    /// Waits until the client cancels or goes. Cancel-safe.
    pub async fn cancelled(&self) {
        self.request.cancel.cancelled().await;
    }

    /// Reports progress. It does nothing without a progress token, or for a value that is not
    /// greater than the last one of this request.
    pub async fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        self.request.report_progress(progress, total, message).await;
    }

    /// Sends a log message to the client, if it wants this level. A legacy client that has set
    /// none gets `Info` and above; a modern one gets nothing unless its request names a level.
    pub async fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.request.log(level, data.into()).await;
    }
}

/// # The server
impl Context {
    /// A handle to the server, to add or switch tools.
    pub fn server(&self) -> Server {
        Server(self.replica.clone())
    }

    /// The server's state or lifespan state of this type. Prefer a [`State`](crate::State)
    /// parameter, which `build()` checks.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.replica.state()
    }

    /// Reads a resource as this client would. One that asks a question gives an error.
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<ResourceContent>> {
        let depth = self.round.as_ref().map_or(0, |round| round.call.depth) + 1;
        self.replica.read_resource(self.request.clone(), uri, depth).await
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
        match (audience, crate::fleet::listener::audience_of(&self.request)) {
            (Audience::Everyone, _) => self.replica.hub.announce(change, None).await,
            (Audience::Caller, Some(caller)) => self.replica.hub.announce(change, Some(caller)).await,
            (Audience::Caller, None) => {}
        }
    }
}
