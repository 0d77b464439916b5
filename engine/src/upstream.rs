//! A server in front of another, as `mrtr proxy` is.
//!
//! Give [`ServerBuilder::upstream`](crate::ServerBuilder::upstream) an [`Upstream`], and whatever the server does not
//! have itself goes there as [text](RawJson). The upstream's tools get guards, questions, tasks and every guarantee,
//! like the server's own. Versions, sessions and transports stay the server's, so any client works with any upstream.
//!
//! ```
//! use mrtr::upstream::{Lookup, SharedTool, Upstream};
//! use mrtr::{Context, RawJson, Result, Server, Tool, ToolCall, ToolOutput};
//! # async fn send(method: &str, params: &RawJson) -> Result<RawJson> { Ok(params.clone()) }
//!
//! struct Warehouse;
//!
//! async fn call(call: ToolCall) -> Result<ToolOutput> {
//!     let params = call.params().expect("the tool is from JSON");
//!     send("tools/call", params).await.map(ToolOutput::from_json)
//! }
//!
//! impl Upstream for Warehouse {
//!     async fn tool(&self, lookup: Lookup<'_>) -> Result<Option<SharedTool>> {
//!         let tools = RawJson::from(send("tools/list", &"{}".parse()?).await?.get("tools")).items();
//!         let found = tools.into_iter().find(|tool| tool.members().string("name").as_deref() == Some(lookup.name()));
//!         Ok(found.map(|definition| Tool::from_json(definition, call).into()))
//!     }
//!
//!     async fn request(&self, method: &str, params: RawJson, _: &Context) -> Result<RawJson> {
//!         send(method, &params).await
//!     }
//! }
//!
//! let server = Server::builder("gate", "1.0").guard("operator", mrtr::confirm_destructive()).upstream(Warehouse);
//! # server.build()?;
//! # Ok::<(), mrtr::BuildError>(())
//! ```
//!
//! | To pass on | Use |
//! |---|---|
//! | A tool, from its entry in a list | `Tool::from_json`. Its arguments are neither cleaned nor checked, and `ToolCall::params` has their text. A parameter that MCP does not define is bound to the call with them |
//! | A result, or a JSON-RPC error | `ToolOutput::from_json`, `Error::from_json` |
//! | A question, from an entry of `inputRequests` | `Elicit::from_json`, whose answer is the client's whole result |
//! | A request's progress and logs | `Context::relay` |
//! | Changes, and logs that belong to no request | `Server::listeners`, which reaches the streams on this replica |
//!
//! An upstream never gets a method that could be mistaken for one of MCP's own, such as `Tools/Call` or `tasks/result`.
//! Errors, events and metrics use the name `*` for all of its prompts and resources.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use futures::{FutureExt, Stream, future::BoxFuture, stream};
use parking_lot::Mutex;

use crate::{
    context::Context,
    error::Result,
    fleet::{
        hub::Hub,
        listener::{Picking, audience, roots_key},
    },
    items::{Draft, Endpoint, Tool},
    json::RawJson,
    principal::Principal,
    protocol::ProtocolVersion,
};

/// Another server, as the one in front of it reaches it.
///
/// Outside a call's round, its futures are dropped if the client goes. A panic in one is an internal error.
pub trait Upstream: Send + Sync + 'static {
    /// Finds a tool that the server does not have itself. It is asked in every round, and for every poll of a task.
    ///
    /// Give the tool a [revision](Tool::revision) that changes with its definition, so that no approval outlives that.
    /// It cannot be [unattended](Tool::unattended), or have a switch.
    fn tool(&self, lookup: Lookup<'_>) -> impl Future<Output = Result<Option<SharedTool>>> + Send;

    /// Gives the result of a request for a list, a completion, a prompt or a resource, or of a method that mrtr does
    /// not know. `params` are as the client wrote them, `_meta` included. Pass a JSON-RPC error on with
    /// [`Error::from_json`](crate::Error::from_json).
    ///
    /// It is also told of a legacy session's `logging/setLevel`, whose result is not used.
    ///
    /// For `prompts/get` and `resources/read` it runs as a handler does, so it can ask and run steps. The server adds
    /// its own items to a list's last page. Its [visibility predicates](crate::ServerBuilder::visible) do not filter
    /// the upstream's lists.
    fn request(&self, method: &str, params: RawJson, ctx: &Context) -> impl Future<Output = Result<RawJson>> + Send;

    /// Its result of `initialize` or `server/discover`, whose name, capabilities, instructions and other members
    /// clients then get in place of the server's. By default there is none.
    fn hello(&self) -> Option<RawJson> {
        None
    }

    /// Whether any of its tools can be a [task](Tool::task), so that the server lists `wait_for_task`. It is asked
    /// once. By default none can.
    fn has_tasks(&self) -> bool {
        false
    }

    /// Learns that a caller is about to listen on this replica, to lists and to these resources. An error refuses a
    /// subscription to resources. Tell those who listen through [`Listeners`].
    fn listen(&self, caller: Option<&Principal>, resources: &[String]) -> impl Future<Output = Result<()>> + Send {
        _ = (caller, resources);
        async { Ok(()) }
    }

    /// Whether it is `mrtr proxy`'s. No promise. Its tools are then unattended, and no ending names a question or a
    /// step. The tool that it gives for an answer or a poll only stands in, and it is asked again before a round
    /// starts. [`has_tasks`](Self::has_tasks) is asked each time, and speaks for reviews too.
    #[doc(hidden)]
    fn is_proxy(&self) -> bool {
        false
    }

    /// The URL of the console in which callers confirm their own calls. No promise.
    #[doc(hidden)]
    fn console(&self) -> Option<String> {
        None
    }

    /// [`hello`](Self::hello), for one client. No promise.
    #[doc(hidden)]
    fn hello_to(&self, _: &Context) -> impl Future<Output = Option<RawJson>> + Send {
        async { self.hello() }
    }

    /// [`listen`](Self::listen), for one client. No promise.
    #[doc(hidden)]
    fn listen_for(&self, ctx: &Context, resources: &[String]) -> impl Future<Output = Result<()>> + Send {
        self.listen(ctx.principal(), resources)
    }
}

/// An [`Upstream`] that can be a trait object.
pub(crate) trait AnyUpstream: Send + Sync {
    fn tool<'a>(&'a self, lookup: Lookup<'a>) -> BoxFuture<'a, Result<Option<SharedTool>>>;
    fn request<'a>(&'a self, method: &'a str, params: RawJson, ctx: &'a Context) -> BoxFuture<'a, Result<RawJson>>;
    fn hello<'a>(&'a self, ctx: &'a Context) -> BoxFuture<'a, Option<RawJson>>;
    fn has_tasks(&self) -> bool;
    fn is_proxy(&self) -> bool;
    fn console(&self) -> Option<String>;
    fn listen<'a>(&'a self, ctx: &'a Context, resources: &'a [String]) -> BoxFuture<'a, Result<()>>;
}

impl<U: Upstream> AnyUpstream for U {
    fn tool<'a>(&'a self, lookup: Lookup<'a>) -> BoxFuture<'a, Result<Option<SharedTool>>> {
        Upstream::tool(self, lookup).boxed()
    }

    fn request<'a>(&'a self, method: &'a str, params: RawJson, ctx: &'a Context) -> BoxFuture<'a, Result<RawJson>> {
        Upstream::request(self, method, params, ctx).boxed()
    }

    fn hello<'a>(&'a self, ctx: &'a Context) -> BoxFuture<'a, Option<RawJson>> {
        self.hello_to(ctx).boxed()
    }

    fn is_proxy(&self) -> bool {
        Upstream::is_proxy(self)
    }

    fn console(&self) -> Option<String> {
        Upstream::console(self)
    }

    fn has_tasks(&self) -> bool {
        Upstream::has_tasks(self)
    }

    fn listen<'a>(&'a self, ctx: &'a Context, resources: &'a [String]) -> BoxFuture<'a, Result<()>> {
        self.listen_for(ctx, resources).boxed()
    }
}

/// Which tool is wanted, and for what.
#[derive(Clone, Copy, Debug)]
pub struct Lookup<'a> {
    pub(crate) name: &'a str,
    pub(crate) context: &'a Context,
    pub(crate) purpose: Purpose<'a>,
}

/// What a lookup is for. No promise.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub enum Purpose<'a> {
    NewCall,
    /// A request with a handle.
    Answer,
    /// A look at a task.
    Poll,
    /// A later round is about to start, of a call that began in this revision. Only the proxy is asked so.
    Run(Option<&'a str>),
}

impl<'a> Lookup<'a> {
    /// The name that the client gave.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Who is calling.
    pub fn caller(&self) -> Option<&'a Principal> {
        self.context.principal()
    }

    /// Whether the lookup is for a call's first round. Any other request may need only a reply that is already kept, so
    /// answer its lookup from memory when the upstream is down or busy.
    pub fn is_new_call(&self) -> bool {
        self.purpose == Purpose::NewCall
    }

    #[doc(hidden)]
    pub fn purpose(&self) -> Purpose<'a> {
        self.purpose
    }

    #[doc(hidden)]
    pub fn context(&self) -> &'a Context {
        self.context
    }
}

/// A [`Tool`] for one server. Its clones share the work of building it, so keep one for as long as its definition
/// holds.
#[derive(Clone)]
pub struct SharedTool(Arc<Building>);

struct Building {
    draft: Mutex<Option<Draft>>,
    built: OnceLock<Result<Arc<Endpoint>, String>>,
}

impl From<Tool> for SharedTool {
    fn from(tool: Tool) -> Self {
        Self(Arc::new(Building { draft: Mutex::new(Some(tool.0)), built: OnceLock::new() }))
    }
}

impl SharedTool {
    pub(crate) fn build(&self, build: impl FnOnce(Draft) -> Result<Endpoint, String>) -> Result<Arc<Endpoint>, String> {
        let draft = || self.0.draft.lock().take().ok_or("an earlier try to build it has panicked");
        self.0.built.get_or_init(|| build(draft()?).map(Arc::new)).clone()
    }
}

impl fmt::Debug for SharedTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTool").finish_non_exhaustive()
    }
}

/// The streams on one replica that wait for notifications; see [`Server::listeners`](crate::Server::listeners).
#[derive(Clone)]
pub struct Listeners(pub(crate) Arc<Hub>, pub(crate) Option<Arc<Picking>>);

/// Which of the [`Listeners`] are meant.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Whose<'a> {
    /// All of them, whoever they belong to.
    Everyone,
    /// Those of this principal.
    Caller(&'a Principal),
}

impl Whose<'_> {
    fn audience(self) -> Option<String> {
        match self {
            Self::Everyone => None,
            Self::Caller(caller) => audience(Some(caller), None),
        }
    }
}

impl Listeners {
    /// Passes on a notification that belongs to no request, and never waits.
    ///
    /// A change goes to the streams that want it. Any other notification goes to legacy sessions, and a log message
    /// only if it passes their level. A stream that is 64 notifications behind loses the other notifications, and gets
    /// changes without any extra parameters.
    pub fn relay(&self, whose: Whose<'_>, method: &str, params: Option<RawJson>) {
        self.0.listeners.relay((whose.audience(), self.1.as_deref()), method, params.into());
    }

    /// Those whose clients' versions and relayable capabilities pass a test. No promise.
    #[doc(hidden)]
    #[must_use]
    pub fn only(&self, picks: impl Fn(ProtocolVersion, &Arc<str>) -> bool + Send + Sync + 'static) -> Self {
        Self(self.0.clone(), Some(Arc::new(picks)))
    }

    /// Asks a legacy session outside any call. `None` if it has no stream on this replica that takes questions. No
    /// promise.
    #[doc(hidden)]
    pub fn ask(
        &self,
        session: &str,
        request: &RawJson,
    ) -> Option<impl Future<Output = Option<Result<RawJson, String>>> + use<>> {
        Some(self.0.listeners.ask(session, request)?.map(Result::ok))
    }

    /// Gives an item whenever a client of this principal may have changed its roots, on any replica. No promise.
    #[doc(hidden)]
    pub fn changes_of_roots(&self, caller: &Principal) -> impl Stream<Item = ()> + use<> {
        stream::unfold(self.0.watch(roots_key(caller)), async |watch| Some((watch.signalled().await, watch)))
    }

    /// Whether there is any stream.
    pub fn any(&self, whose: Whose<'_>) -> bool {
        self.0.listeners.any((whose.audience(), self.1.as_deref()))
    }

    /// The resources that the streams are subscribed to.
    pub fn resources(&self, whose: Whose<'_>) -> BTreeSet<String> {
        self.0.listeners.resources((whose.audience(), self.1.as_deref()))
    }
}

impl fmt::Debug for Listeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listeners").finish_non_exhaustive()
    }
}
