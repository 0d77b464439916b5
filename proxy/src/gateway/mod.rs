//! The upstream, as the engine reaches it.
//!
//! | File | Job |
//! |---|---|
//! | `pool.rs` | Which connection is a caller's, how many there are, and when one ends |
//! | `dialect.rs`, `audience.rs` | The era and the capabilities that one is started with, and its clients |
//! | `connection.rs`, `live.rs` | Starting one, again after a pause, and noticing that it no longer works |
//! | `token.rs`, `readiness.rs` | The token from a command, and `/ready` |
//! | `catalog.rs`, `lookup.rs` | The tools that it has listed, and when it is asked again |
//! | `guard.rs` | The policy, applied to a call |
//! | `changes.rs` | What it says apart from any request |
//! | `call.rs` | A call's rounds, and a modern upstream's questions |
//! | `questions.rs` | A legacy upstream's questions |
//! | `exchange.rs` | One request, with its progress, its timeout and its cancellation |
//! | `translate.rs` | What differs between the client's era and the upstream's |
//! | `trouble.rs` | Why there is no reply, in words for the model and for the operator |

mod audience;
mod call;
mod catalog;
mod changes;
mod connection;
mod dialect;
mod exchange;
mod guard;
mod live;
mod lookup;
mod pool;
mod questions;
mod readiness;
mod token;
mod translate;
mod trouble;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::OptionFuture;
use mrtr::{
    Context, Error, RawJson, Result, ServerBuilder, State, Tool, ToolCall, ToolOutput,
    upstream::{Listeners, Lookup, Purpose, SharedTool, Upstream},
};
use parking_lot::RwLock;
use tokio::time::{Instant, timeout};

use self::{
    call::Call,
    catalog::Definition,
    exchange::Patience,
    guard::{APPROVAL, guard},
    pool::Pool,
    readiness::Readiness,
};
pub use self::{dialect::Party, trouble::Trouble};
use crate::{
    name::Name,
    policy::{Policy, explain::Listed},
    settings::{self, Settings},
};

/// How long a handshake waits for its own connection to start, before it is given what another has said.
const SLOW_START: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Gateway {
    pool: Arc<Pool>,
    shared: Arc<Shared>,
}

struct Shared {
    policy: RwLock<Arc<Policy>>,
    /// It stays set through a reload, since tasks may still be waiting.
    has_tasks: AtomicBool,
    /// Present if another upstream could take the name that its calls are stored under.
    stored_as: OnceLock<Name>,
    readiness: Readiness,
    console: Option<String>,
}

impl Gateway {
    /// One for each upstream that is served.
    pub fn all(settings: &Settings) -> Vec<Self> {
        let new = |(upstream, policy): &(settings::Upstream, Arc<Policy>)| {
            let console = settings.listen.as_ref().map(|listen| listen.public_url.of("/console"));
            let (policy, has_tasks) = (policy.clone().into(), policy.has_tasks().into());
            let shared =
                Shared { policy, has_tasks, stored_as: OnceLock::new(), readiness: Readiness::default(), console };
            Self { pool: Pool::new(upstream.clone()), shared: shared.into() }
        };
        settings.upstreams.iter().map(new).collect()
    }

    pub fn settings(&self) -> &settings::Upstream {
        &self.pool.settings
    }

    pub fn label(&self) -> String {
        self.pool.settings.label()
    }

    fn policy(&self) -> Arc<Policy> {
        self.shared.policy.read().clone()
    }

    /// Each call's next round goes by this one.
    pub fn take_up(&self, policy: Arc<Policy>) {
        let gains_tasks = policy.has_tasks() && !self.shared.has_tasks.swap(true, Relaxed);
        *self.shared.policy.write() = policy;
        for connection in self.pool.all().iter().filter(|_| gains_tasks) {
            connection.audience.tell("notifications/tools/list_changed", None);
        }
    }

    async fn has_its_name(&self) -> bool {
        OptionFuture::from(self.shared.stored_as.get().map(Name::holds)).await.unwrap_or(true)
    }

    /// As any connection has last listed them.
    pub fn tools(&self) -> Option<Vec<Listed>> {
        let listing = self.pool.last.lock().listing.clone()?;
        Some(listing.definitions().map(Definition::describe).collect())
    }

    /// Reaches the upstream before any caller does, as it would for this client.
    pub async fn survey(&self, party: Party) -> Result<(), Trouble> {
        self.pool.list(&self.pool.spare(|| party), Instant::now()).await.map(drop)
    }

    pub async fn is_ready(&self) -> bool {
        self.shared.readiness.check(&self.pool).await
    }

    pub fn install(&self, server: ServerBuilder, name: Option<Name>) -> ServerBuilder {
        name.into_iter().for_each(|name| _ = self.shared.stored_as.set(name));
        server.state(self.clone()).guard(APPROVAL, guard).upstream(self.clone())
    }

    /// For once the server is built.
    pub fn start(&self, listeners: Listeners) {
        self.pool.start(listeners);
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    fn tool_of(policy: &Policy, definition: &Definition, named: &str) -> Tool {
        let revision: Arc<str> = named.into();
        let handler = move |call: ToolCall, ctx: Context, State(gateway): State<Self>| {
            let revision = revision.clone();
            async move { gateway.call_tool(&call, &revision, &ctx).await.map(ToolOutput::from_json) }
        };
        let is_task = policy.makes_task(&definition.name);
        let tool = Tool::from_json(definition.json.clone(), handler)
            .revision(named)
            .notice_repeats(is_task || policy.may_ask(definition.subject()));
        let tool = policy.secrets_of(&definition.name).fold(tool, Tool::secret_argument);
        if is_task { tool.task() } else { tool }
    }

    async fn call_tool(&self, call: &ToolCall, revision: &str, ctx: &Context) -> Result<RawJson> {
        let (name, params) = (call.tool().name(), call.params().expect("the tool is from JSON"));
        let policy = self.policy();
        let is_approved = policy.may_ask_about(call.tool().into(), call.arguments());
        let patience =
            Patience { is_timed: !policy.makes_task(name), outlasts_cancellation: is_approved || ctx.is_task() };
        let approved = is_approved.then_some((name, revision));
        Call { pool: &self.pool, ctx, method: "tools/call", approved, patience }.relay(params).await
    }
}

impl Upstream for Gateway {
    async fn tool(&self, lookup: Lookup<'_>) -> Result<Option<SharedTool>> {
        let policy = self.policy();
        let found = lookup::find(&self.pool, &policy, lookup).await;
        let found =
            found.map_err(|trouble| Error::new(format!("{} This request ran nothing.", trouble.for_model())))?;
        Ok(found.map(|found| match lookup.purpose() {
            Purpose::Run(Some(own)) if own != found.revision && found.has_revision(own) => {
                Self::tool_of(&policy, &found, own).into()
            }
            _ => {
                let mut made = found.tool.lock();
                made.take_if(|(under, _)| !Arc::ptr_eq(under, &policy));
                made.get_or_insert_with(|| (policy.clone(), Self::tool_of(&policy, &found, &found.revision).into()))
                    .1
                    .clone()
            }
        }))
    }

    async fn request(&self, method: &str, params: RawJson, ctx: &Context) -> Result<RawJson> {
        let call = Call { pool: &self.pool, ctx, method, approved: None, patience: Patience::USUAL };
        match method {
            "prompts/get" | "resources/read" => call.relay(&params).await,
            "logging/setLevel" => {
                let level = RawJson::from(params.get("level")).read()?;
                self.pool.connect(ctx).await?.1.lower_log_level(level).await;
                Ok(params)
            }
            _ => {
                // What the client is about to see is what its next call must find.
                if method == "tools/list" {
                    self.pool.of(ctx).catalog.outdate();
                }
                call.relay_once(&params).await
            }
        }
    }

    fn hello(&self) -> Option<RawJson> {
        self.pool.last.lock().hello.clone()
    }

    async fn hello_to(&self, ctx: &Context) -> Option<RawJson> {
        let Ok(Ok((_, live))) = timeout(SLOW_START, self.pool.connect(ctx)).await else { return self.hello() };
        ctx.session().into_iter().for_each(|_| live.desk.note(ctx));
        live.client.hello()
    }

    fn is_proxy(&self) -> bool {
        true
    }

    fn console(&self) -> Option<String> {
        self.shared.console.clone()
    }

    fn has_tasks(&self) -> bool {
        self.shared.has_tasks.load(Relaxed)
    }

    async fn listen_for(&self, ctx: &Context, resources: &[String]) -> Result<()> {
        let subscribing = async {
            let (_, live) = self.pool.connect(ctx).await?;
            live.desk.note(ctx);
            live.changes.subscribe(resources).await
        };
        subscribing.await.map_err(|trouble| match trouble {
            Trouble::Client(mrtr_client::Error::Refused(error)) => Error::from_json(&error),
            other => other.into(),
        })
    }
}
