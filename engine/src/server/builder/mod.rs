mod assembly;

use std::{fmt, sync::Arc, time::Duration};

use mrtr_store::{Bus, MemoryStore, Store};

use super::{ClientTest, Visibility, lifecycle::Lifespan};
use crate::{
    audit::Sink,
    context::Context,
    error::{Error, Result},
    handler::{AnyValue, Extractors, Handler, Provisions, Resolver, ResolverOutput, Type, Verdict},
    item::Item,
    items::{Draft, Prompt, Resource, Tool},
    limits::Limits,
    log::format::ReviewState,
    machine::Retention,
    observe::Event,
    protocol::Capability,
    report::{ErrorMap, Notifier, Observer, ReceiverCode},
    timing::{Timing, milliseconds},
    upstream::{AnyUpstream, Upstream},
};

/// Puts a [`Server`](super::Server) together. Nothing is checked until [`build`](Self::build).
#[must_use]
pub struct ServerBuilder {
    name: String,
    version: String,
    instructions: Option<String>,
    store: Arc<dyn Store>,
    bus: Arc<dyn Bus>,
    is_store_trusted: bool,
    timing: Timing,
    limits: Limits,
    retention: Retention,
    anonymous_urls: bool,
    drafts: Vec<Draft>,
    upstream: Option<Arc<dyn AnyUpstream>>,
    provisions: Provisions,
    states: Vec<AnyValue>,
    lifespans: Vec<Lifespan>,
    observers: Vec<Observer>,
    map_error: Option<ErrorMap>,
    sinks: Vec<ReceiverCode>,
    notifiers: Vec<ReceiverCode>,
    audits_every_call: bool,
    blocks_of: Option<String>,
    visibility: Vec<Visibility>,
    ignored_capabilities: Vec<(Capability, ClientTest)>,
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}

/// # What the server offers
impl ServerBuilder {
    pub(super) fn new(name: String, version: String) -> Self {
        let memory = Arc::new(MemoryStore::new());
        Self {
            name,
            version,
            instructions: None,
            store: memory.clone(),
            bus: memory,
            is_store_trusted: false,
            timing: Timing {
                ttl: Duration::from_secs(15 * 60),
                task_ttl: Duration::from_secs(24 * 60 * 60),
                task_wait: Duration::from_secs(25),
                review_ttl: Duration::from_secs(24 * 60 * 60),
                lease: Duration::from_secs(15),
                url_wait: Duration::from_secs(30),
                session_ttl: Duration::from_secs(24 * 60 * 60),
                shutdown_deadline: Duration::from_secs(25),
                list_cache: Duration::ZERO,
            },
            limits: Limits::default(),
            retention: Retention { history_ms: 7 * 24 * 60 * 60 * 1000, history_calls: 10_000 },
            anonymous_urls: false,
            drafts: Vec::new(),
            upstream: None,
            provisions: Provisions::default(),
            states: Vec::new(),
            lifespans: Vec::new(),
            observers: Vec::new(),
            map_error: None,
            sinks: Vec::new(),
            notifiers: Vec::new(),
            audits_every_call: false,
            blocks_of: None,
            visibility: Vec::new(),
            ignored_capabilities: Vec::new(),
        }
    }

    /// Tells the model how to use the server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.drafts.push(tool.0);
        self
    }

    /// Adds a prompt.
    pub fn prompt(mut self, prompt: Prompt) -> Self {
        self.drafts.push(prompt.0);
        self
    }

    /// Adds a resource or a resource template.
    pub fn resource(mut self, resource: Resource) -> Self {
        self.drafts.push(resource.0);
        self
    }

    /// Puts the server in front of [another](crate::upstream), which gets every request that it has nothing of its own
    /// for.
    pub fn upstream(self, upstream: impl Upstream) -> Self {
        Self { upstream: Some(Arc::new(upstream)), ..self }
    }

    /// Adds a value for [`State<T>`](crate::State), one for each type.
    pub fn state<T: Clone + Send + Sync + 'static>(mut self, state: T) -> Self {
        self.provisions.states.push(Type::of::<T>());
        self.states.push(Arc::new(state));
        self
    }

    /// Adds a value for [`State<T>`](crate::State) that `start` makes before the first request, and
    /// that `stop` cleans up at shutdown, after the last round. Lifespans start in order and stop
    /// in reverse.
    ///
    /// ```
    /// # #[derive(Clone)] struct Pool;
    /// # impl Pool { async fn open() -> mrtr::Result<Self> { Ok(Self) } async fn close(self) {} }
    /// let server = mrtr::Server::builder("shop", "1.0").lifespan(Pool::open, Pool::close);
    /// ```
    pub fn lifespan<T, Start, Stop>(
        mut self,
        start: impl Fn() -> Start + Send + Sync + 'static,
        stop: impl Fn(T) -> Stop + Send + Sync + 'static,
    ) -> Self
    where
        T: Clone + Send + Sync + 'static,
        Start: Future<Output = Result<T>> + Send + 'static,
        Stop: Future<Output = ()> + Send + 'static,
    {
        self.provisions.states.push(Type::of::<T>());
        self.lifespans.push(Lifespan::new(start, stop));
        self
    }

    /// Adds a resolver for every handler that takes its type as [`Resolve`](crate::Resolve) or
    /// [`Outcome`](crate::Outcome). If it asks, `name` is the question's name.
    pub fn resolver<P, H>(mut self, name: impl Into<String>, resolver: H) -> Self
    where
        H: Handler<P>,
        H::Output: ResolverOutput,
        P: Extractors,
    {
        self.provisions.resolvers.push(Resolver::new(name.into(), resolver).into());
        self
    }

    /// For tests: puts this in the place of every resolver of its type, the server's and handlers' own.
    pub fn replace_resolver<P, H>(mut self, name: impl Into<String>, resolver: H) -> Self
    where
        H: Handler<P>,
        H::Output: ResolverOutput,
        P: Extractors,
    {
        // The planner takes the first of a type, and the one that was added last should win.
        self.provisions.replacements.insert(0, Resolver::new(name.into(), resolver).into());
        self
    }
}

/// # Policy
impl ServerBuilder {
    /// Adds a guard: a resolver that runs for every tool, usually takes a
    /// [`ToolCall`](crate::ToolCall), and returns a [`Verdict`]. Guards, and the resolvers that
    /// they take, run in every round and settle before any other resolver starts. They take the
    /// server's resolver for a type wherever there is one, never a tool's override.
    pub fn guard<P, H>(mut self, name: impl Into<String>, guard: H) -> Self
    where
        H: Handler<P, Output = Result<Verdict>>,
        P: Extractors,
    {
        self.provisions.guards.push(Resolver::guard(name.into(), guard).into());
        self
    }

    /// Shows a caller only the items for which every such predicate holds. To that caller the
    /// others do not exist: not in lists, not in calls, and not for a handle given out earlier.
    ///
    /// ```
    /// let server = mrtr::Server::builder("shop", "1.0")
    ///     .visible(|item, ctx| !item.is_destructive() || ctx.principal().is_some_and(|p| p.user() == "root"));
    /// ```
    pub fn visible(mut self, predicate: impl Fn(&Item, &Context) -> bool + Send + Sync + 'static) -> Self {
        self.visibility.push(Box::new(predicate));
        self
    }

    /// Treats clients whose name and version pass the test as lacking a capability: for hosts that
    /// declare it and then decline everything unseen. A capability can never be added this way.
    ///
    /// The specification discourages changing behaviour by a client's name, which it merely claims.
    pub fn ignore_capability(
        mut self,
        capability: Capability,
        of_client: impl Fn(&str, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.ignored_capabilities.push((capability, Box::new(of_client)));
        self
    }

    /// With `true`, the default, every tool [notices repeats](Tool::notice_repeats) unless it is told not to. With
    /// `false`, only resumable tools and tasks do.
    pub fn notice_repeats(mut self, of_every_tool: bool) -> Self {
        self.provisions.ignores_repeats = !of_every_tool;
        self
    }

    /// Has tools refuse arguments that do not fit their schema as they were sent.
    ///
    /// Otherwise, where the schema leaves no doubt, a number, boolean, list or object that was sent
    /// as text is taken, and so is `null` for an absent field.
    pub fn strict_arguments(mut self) -> Self {
        self.provisions.has_strict_arguments = true;
        self
    }

    /// Lets a call with no principal ask by URL. Whoever has that URL can then complete it, so a
    /// completion proves no person.
    pub fn allow_anonymous_url_completion(mut self) -> Self {
        self.anonymous_urls = true;
        self
    }

    /// Chooses what the client is told of an error that `?` converted, or of a panic. `None` keeps
    /// the plain message. The error goes to the trace either way.
    ///
    /// ```
    /// let server = mrtr::Server::builder("shop", "1.0")
    ///     .map_error(|error| error.downcast_ref::<std::num::ParseIntError>().map(|_| "Not a number.".into()));
    /// ```
    pub fn map_error(mut self, map: impl Fn(&Error) -> Option<String> + Send + Sync + 'static) -> Self {
        self.map_error = Some(Box::new(map));
        self
    }

    /// Adds an observer of [`Event`]s. It runs inside the request, so it should not block.
    pub fn observe(mut self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.observers.push(Box::new(observer));
        self
    }
}

/// # Reviews and audit
impl ServerBuilder {
    /// Lets tools have confirmations [reviewed](crate::Elicit::reviewed_by). Any call can then become a task, so the
    /// server lists `wait_for_task`.
    pub fn reviews(mut self) -> Self {
        self.provisions.has_reviews = true;
        self
    }

    /// Has it share the blocks of all servers that are given this name. For `mrtr proxy`, and no promise.
    #[doc(hidden)]
    pub fn blocks_of(self, name: impl Into<String>) -> Self {
        Self { blocks_of: Some(name.into()), ..self }
    }

    /// How long a review stays open, and how long its approval can then be left unused. The default is 24 hours.
    pub fn review_ttl(mut self, ttl: Duration) -> Self {
        self.timing.review_ttl = ttl;
        self
    }

    /// Adds a notifier, which is told of each new review and of its decision. Give every replica the same ones, in the
    /// same order: a call records by position which have been told.
    pub fn notify(mut self, notifier: impl Notifier) -> Self {
        let notifier = Arc::new(notifier);
        self.notifiers.push(ReceiverCode::Notifier(Box::new(move |notice| {
            let notifier = notifier.clone();
            Box::pin(async move {
                match notice.state() {
                    ReviewState::Open => notifier.notify(notice).await,
                    _ => notifier.notify_of_decision(notice).await,
                }
            })
        })));
        self
    }

    /// Adds an [audit](crate::audit) sink. A handler gets an answer only after every sink has taken its record.
    pub fn audit(mut self, sink: impl Sink) -> Self {
        let sink = Arc::new(sink);
        self.sinks.push(ReceiverCode::Sink(Box::new(move |record| {
            let sink = sink.clone();
            Box::pin(async move { sink.record(record).await })
        })));
        self
    }

    /// Has the sinks get every call of a tool, even one that needs no approval. Its handler waits for the record,
    /// unless the tool is marked read-only.
    pub fn audit_every_call(mut self) -> Self {
        self.audits_every_call = true;
        self
    }
}

/// # Store, times and limits
impl ServerBuilder {
    /// Sets what the replicas share. The default is a [`MemoryStore`] of this server's own.
    pub fn store(self, store: impl Store + Bus) -> Self {
        let both = Arc::new(store);
        Self { store: both.clone(), bus: both, ..self }
    }

    /// Sets a store and a bus that are different things.
    pub fn store_and_bus(self, store: impl Store, bus: impl Bus) -> Self {
        Self { store: Arc::new(store), bus: Arc::new(bus), ..self }
    }

    /// Takes the store never to lose a write that it has acknowledged, whatever its epoch says.
    ///
    /// Otherwise a call that waits through a failover, or a restart of Redis, is confirmed a second
    /// time. With this it is not, and an approval whose claim the store does lose can run twice. Any store that
    /// can fail over can lose one, also Postgres with synchronous replication.
    pub fn trust_store(self) -> Self {
        Self { is_store_trusted: true, ..self }
    }

    /// How long a question waits for its answer, and a reply is kept, unless the tool has
    /// [its own](Tool::ttl). The default is 15 minutes.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.timing.ttl = ttl;
        self
    }

    /// How long a [task](Tool::task) is kept after its last round, with its questions or its result, unless
    /// the tool has [its own](Tool::ttl) time to live. The default is 24 hours.
    pub fn task_ttl(mut self, ttl: Duration) -> Self {
        self.timing.task_ttl = ttl;
        self
    }

    /// How long one request of a client without the Tasks extension waits for a [task's](Tool::task)
    /// result. Keep it below your clients' and proxies' timeouts. The default is 25 seconds.
    pub fn task_wait(mut self, wait: Duration) -> Self {
        self.timing.task_wait = wait;
        self
    }

    /// How long [operators](crate::oversight::Operator) see a call after it has ended. The default is 7 days. A call
    /// whose outcome is unknown stays for 30 days, or until it is settled.
    pub fn history_ttl(mut self, ttl: Duration) -> Self {
        self.retention.history_ms = milliseconds(ttl).min(1 << 40);
        self
    }

    /// How many of the newest ended calls operators see. The default is 10,000. Those that began within the
    /// [time to live](Self::ttl) are shown beyond that.
    pub fn history_calls(mut self, calls: usize) -> Self {
        self.retention.history_calls = calls as u64;
        self
    }

    /// How long a running round may be silent before it counts as interrupted. It sends a
    /// heartbeat every third of this. The default is 15 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.timing.lease = lease;
        self
    }

    /// How long one retry waits for a URL question's completion. The default is 30 seconds.
    pub fn url_wait(mut self, wait: Duration) -> Self {
        self.timing.url_wait = wait;
        self
    }

    /// How long a legacy session lasts unused. The default is 24 hours.
    pub fn session_ttl(mut self, ttl: Duration) -> Self {
        self.timing.session_ttl = ttl;
        self
    }

    /// How long a shutdown waits for running rounds. The default is 25 seconds.
    pub fn shutdown_deadline(mut self, deadline: Duration) -> Self {
        self.timing.shutdown_deadline = deadline;
        self
    }

    /// Lets modern clients cache lists and `server/discover` for this long. The default is not at all.
    pub fn cache_lists_for(mut self, time: Duration) -> Self {
        self.timing.list_cache = time;
        self
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}
